/* Which numbers and lengths have changed among the graphs of one skeleton. No front end has to say what may vary: axes
 * that have always been equally long share a Length, and one that has changed is taken to change again. This only
 * guides what is generalised, so a coincidence can cost a plan, but never a result. */
#ifndef TENON_GRAPH_HISTORY_H
#define TENON_GRAPH_HISTORY_H

#include "graph/structure.h"

enum { FIRST_SHAPES = 3 };

typedef struct Number {
    Scalar value;
    bool varies;
} Number;

typedef struct Length {
    int64_t value, largest;
    uint64_t changes; /* a hash of them, or 0: lengths with the same changes keep their distance */
} Length;

typedef struct History {
    Key skeleton, latest, first[FIRST_SHAPES]; /* the others are structures' keys */
    int first_count, length_count;
    Number *numbers; /* as in the structure */
    int *axes;       /* the Length of each axis of each of its nodes, in order */
    Length *lengths;
    struct History *next;
} History;

/* NULL without memory. Note its first structure next. */
History *history_create(const Structure *structure);
void history_free(History *history);
/* Takes in another graph of the skeleton. The arena has an escape, which leaves the history as it was. */
void history_note(Arena *arena, History *history, const Structure *structure);

/* Whether the latest graph is one of so many shapes that it should share a plan with others. */
bool history_wants_bounds(const History *history, const Structure *structure);

#endif
