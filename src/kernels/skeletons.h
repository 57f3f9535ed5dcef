/* The loops around a task's values. Each writes to the emitter, and gives the number of work-groups that it needs; the
 * code finds its place in the variables `group` and `item`. */
#ifndef TENON_KERNELS_SKELETONS_H
#define TENON_KERNELS_SKELETONS_H

#include "kernels/emitter.h"

/* These give 0 if the emitter's lanes don't suit the task. */
int64_t write_map(Emitter *e);
int64_t write_reduce(Emitter *e);
int64_t write_search(Emitter *e);
int64_t write_scatter(Emitter *e);
int64_t write_plain(Emitter *e);

/* Writes a whole program but its first lines, and sets the group size. Gives 0 if it can't. */
int64_t write_gemm(Program *program, const Task *task, Text *source);

/* The widest vector that a task's memory calls for. */
int widest_lanes(const Program *program, const Task *task);

/* The .cl files of this folder. */
extern const char skeleton_pairs[], skeleton_own_math[], skeleton_gemm[], skeleton_gemm_vectors[], skeleton_gemm_fma[],
    skeleton_gemm_units[], skeleton_units_tiles[], skeleton_units_ptx[], skeleton_units_emulated[];

#endif
