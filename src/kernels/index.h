/* Positions as sums of multiples of atoms with known ranges. Views take positions apart and put them together again;
 * most of that cancels here, and what is left shows whether a vector's lanes are neighbours in memory. */
#ifndef TENON_KERNELS_INDEX_H
#define TENON_KERNELS_INDEX_H

#include "base/arena.h"

/* What a position depends on. */
enum { USES_LANE = 1, USES_GUARD = 2, USES_ROW = 4, USES_DEPTH = 8 };

typedef struct Atom Atom;
typedef struct Term {
    const Atom *atom;
    int64_t factor;
} Term;

/* Terms are in the order of their atoms' ids. */
typedef struct Index {
    int64_t constant;
    const Term *terms;
    int count;
} Index;

typedef enum AtomKind {
    ATOM_VARIABLE,
    ATOM_QUOTIENT,
    ATOM_REMAINDER,
    ATOM_GUARDED /* its operand, which is in range only where some condition holds */
} AtomKind;

struct Atom {
    AtomKind kind;
    int id;
    unsigned uses;
    int64_t low, high, divisor;
    Index operand;
    const char *name; /* of a variable */
    int known_lane;   /* 1 more than the lane last asked for, */
    Index at_lane;    /* and the atom's value there */
};

/* Start from {.arena = ...}. The arena has an escape. */
typedef struct Algebra {
    Arena *arena;
    LIST(Atom *) atoms;
} Algebra;

static inline Index index_constant(int64_t value) {
    return (Index){.constant = value};
}
/* A variable in [0, count). */
Index index_variable(Algebra *algebra, const char *name, int64_t count, unsigned uses);
/* a * factor + b */
Index index_combine(Algebra *algebra, Index a, int64_t factor, Index b);
/* These round down, and take a positive divisor. */
Index index_quotient(Algebra *algebra, Index x, int64_t divisor);
Index index_remainder(Algebra *algebra, Index x, int64_t divisor);
/* x, taken to lie in [0, count). */
Index index_guarded(Algebra *algebra, Index x, int64_t count);
/* x for one lane. */
Index index_at_lane(Algebra *algebra, Index x, int lane);

int64_t index_low(Index x);
int64_t index_high(Index x);
unsigned index_uses(Index x);
uint64_t index_hash(Index x);
/* A number that divides every value of x; 0 if x is always 0. */
int64_t index_alignment(Index x);
/* Whether x is `first` plus the lane, with `first` the same for all lanes. */
bool index_is_contiguous(Algebra *algebra, Index x, Index *first);

#endif
