/* Writes the statements that compute a task's nodes at given positions, each distinct expression once. */
#ifndef TENON_KERNELS_EMITTER_H
#define TENON_KERNELS_EMITTER_H

#include "base/text.h"
#include "kernels/index.h"
#include "kernels/kernel.h"

/* A value in the kernel: a vector, or a scalar that is the same for all lanes. Reals of 16 bits are held as float, and
 * u8 and bool (0 or 1) as int. */
typedef struct Operand {
    const char *text;
    int lanes;
} Operand;

/* How the kernel's parameters reach a value. */
typedef struct Parameter {
    const Node *node;
    const char *pointer, *offset; /* `pointer` is numbered if there are several pieces; `offset` may be NULL */
    int pieces;
} Parameter;

/* What all the tasks of a kernel share. */
struct Program {
    Arena *arena;
    const Plan *plan;
    Rung rung;
    int group_size;
    LIST(Parameter) parameters;
    const char *declarations, *names; /* of the parameters, with commas */
    int64_t scratch_bytes;            /* of local memory, for reductions */
    const Instruction *instruction;   /* that it multiplies with, or NULL */
    bool uses_f64, uses_pairs, uses_own_math, uses_fast_math, uses_dialect, shuffles, prefetches;
};

typedef struct Known {
    uint64_t key;
    Operand operand;
} Known;

struct Emitter {
    Program *program;
    Arena *arena;
    const Task *task;
    Algebra algebra;
    Text code;
    int lanes, depth, names;
    int phase;       /* of the task, whose pass is being written */
    int scattered;   /* vectors that had to be put together lane by lane */
    bool prefetches; /* loads and stores, for a CPU that can't follow so many streams by itself */
    Index lane;
    LIST(Known) known; /* in the open blocks */
    LIST(int) block_starts;
};

Emitter *emitter_create(Program *program, const Task *task, int lanes);
#define FORMAT(emitter, ...) arena_printf((emitter)->arena, __VA_ARGS__)
void emit_line(Emitter *e, const char *format, ...) PRINTF_LIKE(2, 3);
/* Writes the format and "{". What is computed inside is forgotten at the block's end. */
void emit_open(Emitter *e, const char *format, ...) PRINTF_LIKE(2, 3);
void emit_close(Emitter *e);
const char *fresh_name(Emitter *e, const char *prefix);
/* A constant with this value, which is declared unless an equal one is in scope. */
const char *bind(Emitter *e, const char *type, const char *expression);
bool recall(const Emitter *e, uint64_t key, Operand *operand);
void remember(Emitter *e, uint64_t key, Operand operand);

/* "float4" and the like. */
const char *vector_name(Emitter *e, const char *scalar, int lanes);
const char *component(Emitter *e, const char *vector, int lanes, int lane);
const char *value_type(Emitter *e, tn_dtype type, int lanes);
const char *memory_type(tn_dtype type);
/* "int", or "long" if `limit` needs it. */
const char *counter_type(int64_t limit);
const char *index_text(Emitter *e, Index x);
/* The position of each lane of vector number `vector`. */
Index lanes_of(Emitter *e, Index vector);
/* The operand as a vector of `lanes`. */
const char *spread(Emitter *e, Operand x, tn_dtype type, int lanes);
const char *literal(Emitter *e, tn_dtype type, Scalar value);

/* A node's value at a position. Where `mask`, which may be NULL, is false, it has any value but reads nothing amiss. */
Operand emit_value(Emitter *e, const Node *node, Index position, const char *mask);
/* Declares that a node's value at a position is at hand. */
void provide_value(Emitter *e, const Node *node, Index position, Operand value);
/* Computes, then stores, the task's written members: those of the present phase's wide stage, or all the others. */
void emit_members(Emitter *e, bool wide, Index position);

/* operators.c */
Operand emit_operation(Emitter *e, Op op, tn_dtype type, Operand a, Operand b);
Operand emit_cast(Emitter *e, Operand x, tn_dtype from, tn_dtype to);
Operand emit_select(Emitter *e, tn_dtype type, Operand condition, Operand a, Operand b);
/* Rounds reals to bf16, in the upper halves of unsigned integers. */
const char *emit_bf16_bits(Emitter *e, Operand x);

/* transform.c: one element, for the plain rung. */
Operand emit_transformed(Emitter *e, const Node *node, Index position);

/* totals.c */
typedef struct Total {
    const Node *node;     /* a reduction that needs it */
    int power;            /* of the offsets from `pivot` that it sums; 0 if it combines the elements themselves */
    Operand value, pivot; /* the skeleton declares these */
} Total;
typedef LIST(Total) TotalList;
void add_totals(Arena *arena, TotalList *totals, const Node *node);
TotalList task_totals(Arena *arena, const Task *task, int phase);
Operand total_combine(Emitter *e, const Total *total, Operand a, Operand b);
/* Takes in the element at a position. */
void total_accumulate(Emitter *e, const Total *total, Index position, const char *mask);
/* A reduction's value from the finished totals of run number `run`. */
Operand total_result(Emitter *e, TotalList totals, const Node *node, Index run);
/* Declares that the present phase's reductions are at hand. */
void provide_totals(Emitter *e, TotalList totals, Index position, Index run);

/* views.c */
typedef struct ViewSource {
    Index position;
    const char *condition; /* under which the view shows its input; NULL for always */
    bool splits_lanes;     /* the condition differs among lanes, and so is not given */
} ViewSource;
ViewSource view_source(Emitter *e, const Node *view, Index position);
/* Adds the condition 0 <= x < count to `source`, and gives x under it. */
Index within(Emitter *e, ViewSource *source, Index x, int64_t count);
const char *both(Emitter *e, const char *a, const char *b);

/* A position as [outer, at, inner] around an axis of `length`, whose stride is `stride`. */
typedef struct Around {
    Index outer, at, inner;
} Around;
Around split_around(Emitter *e, Index position, int64_t length, int64_t stride);
Index join_around(Emitter *e, Around parts, int64_t length, int64_t stride);
/* Where a position of a concatenation lies in its part number `part`, if it does. */
ViewSource part_source(Emitter *e, const Node *concat, int part, Index position);

/* memory.c */
const Parameter *parameter_of(const Emitter *e, const Node *node);
const char *pointer_to(Emitter *e, const Node *node, const char *position);
/* Whether `lanes` elements from `first` lie on a boundary of their size. */
bool is_aligned(const Emitter *e, const Node *node, Index first, int lanes);
/* Gives false if the lanes must be loaded one by one. */
bool emit_load(Emitter *e, const Node *node, Index position, const char *mask, Operand *value);
/* Likewise for a concatenation whose parts all lie in memory alike: one load, from the part that has the position. */
bool emit_joined_load(Emitter *e, const Node *concat, Index position, const char *mask, Operand *value);
/* Likewise for the lanes of an OP_UNPACK, from whole words. */
bool emit_unpacked_load(Emitter *e, const Node *unpack, Index position, const char *mask, Operand *value);
/* A vector rounded to a 16-bit type by the conversions that stores use; NULL where those don't take pairs. */
const char *emit_rounded_pairs(Emitter *e, tn_dtype type, Operand x);
void emit_store(Emitter *e, const Node *node, Index position, Operand value);

#endif
