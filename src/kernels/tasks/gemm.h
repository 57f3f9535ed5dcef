/* What the parts of the matrix product's generator share. */
#ifndef TENON_KERNELS_TASKS_GEMM_H
#define TENON_KERNELS_TASKS_GEMM_H

#include "kernels/skeletons.h"

typedef struct Product {
    Program *program;
    const Task *task;
    const GemmProblem *problem;
    GemmSchedule schedule;
    Text *source;
} Product;

/* A coordinate that the skeleton passes in elements, as the position of each lane. */
Index coordinate(Emitter *e, const char *name, int64_t length, bool has_lanes, unsigned uses);
/* The width of a CPU's vectors in this product. */
int register_lanes(const Product *product);

/* These write the functions that tiles/tile.cl lists. */
void write_locator(const Product *product, int input);
/* In place of B's, for a CPU. */
void write_loader(const Product *product);
/* Gives the width of the vectors that are finished at once. */
int write_epilogue(const Product *product);

#endif
