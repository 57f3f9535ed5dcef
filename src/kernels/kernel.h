/* From tasks to OpenCL C. Each source is one kernel, named "run", launched in one dimension. */
#ifndef TENON_KERNELS_KERNEL_H
#define TENON_KERNELS_KERNEL_H

#include "plan/plan.h"

/* Ways to run a task, from the fastest to the one that asks least of a driver. */
typedef enum Rung {
    RUNG_TUNED,
    RUNG_CONSERVATIVE, /* small groups, no vendor instructions, few builtins */
    RUNG_PLAIN,        /* scalar loops in few groups, with no local memory, barriers or functions */
    RUNG_HOST
} Rung;

/* A piece of a buffer, or without one, a number. */
typedef struct Argument {
    const Buffer *buffer;
    int64_t number;
} Argument;

typedef struct Kernel {
    const char *source; /* NULL if the rung can't do these tasks */
    uint64_t key;       /* a hash of the rung, and of the source or else the description */
    size_t items, group_size;
    LIST(Argument) arguments;
    const Instruction *instruction; /* that it multiplies with, or NULL */
    bool uses_f64;
    bool takes_ticket; /* as its last argument: see TaskKind */
} Kernel;

/* `rung` is not RUNG_HOST, and only RUNG_TUNED takes several tasks. The arena has an escape. */
Kernel kernel_generate(Arena *arena, const Plan *plan, TaskList tasks, Rung rung);

/* The same, with only the kernel left in the arena: generating makes much garbage. */
Kernel kernel_generate_kept(Arena *arena, const Plan *plan, TaskList tasks, Rung rung);
/* Gives each launch its kernel, in the plan's own arena. Equal sources are one string. */
tn_status kernels_generate(Plan *plan, Error *error);

/* A kernel of 16 times `rounds` instructions and nothing else, whose work-items each write a vector of `width`. */
const char *ceiling_source(Arena *arena, const Plan *plan, const Instruction *instruction, int width, int rounds);

/* A line for people, such as "gemm 1x128x64x576 mma 128x64". */
const char *describe_tasks(Arena *arena, const Plan *plan, TaskList tasks);
const char *rung_name(Rung rung);

#endif
