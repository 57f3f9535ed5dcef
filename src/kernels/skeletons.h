/* What the kinds of task share as they write the loops around a task's values. */
#ifndef TENON_KERNELS_SKELETONS_H
#define TENON_KERNELS_SKELETONS_H

#include "kernels/emitter.h"

/* Opens a block that runs for each `i` below `count`; a CPU's work-item takes `span` of them. Gives the work-groups. */
int64_t open_each(Emitter *e, int64_t count, int64_t span, Index *i);
/* Any task, one element at a time. */
int64_t write_plain(Emitter *e);
/* The widest vector that a task's memory calls for. */
int widest_lanes(const Program *program, const Task *task);

/* gemm.c: a contraction's pass, for people. */
const char *pass_name(Role role);
double product_operations(const Task *task);

/* preamble.c: what a program's kernel comes after. */
void write_preamble(const Program *program, const char *description, Text *source);
/* An instruction's shape, layouts and spelling. */
void write_instruction(Program *program, const Instruction *instruction, Text *source);

/* warp_group.c: defines the macro `name`(a, b, d, adds), in which `adds` is 0 or 1, and an operand in local memory is
 * a descriptor. */
typedef struct WarpGroupCall {
    const char *name;
    int width;
    bool a_in_registers, transposes_a, transposes_b;
} WarpGroupCall;
void write_warp_group_call(Text *source, const Instruction *instruction, WarpGroupCall call);

typedef struct Definition {
    const char *name;
    int64_t value;
} Definition;
void write_definitions(Text *source, const Definition *definitions, int count);

#endif
