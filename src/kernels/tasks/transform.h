/* The steps of Winograd's transforms, for one tile of a vector of channels. */
#ifndef TENON_KERNELS_TASKS_TRANSFORM_H
#define TENON_KERNELS_TASKS_TRANSFORM_H

#include "graph/winograd.h"
#include "kernels/emitter.h"

/* Where the cells of a tile come from, or go: the node's input or result, or else a private array of vectors. */
typedef struct Cells {
    const char *array; /* or NULL */
    int64_t pitch;     /* between its cells */
} Cells;

/* Only a result that is spread out can go to an array. */
void emit_tile_transform(Emitter *e, const Node *node, Index tile, Index channel, Cells from, Cells to);

#endif
