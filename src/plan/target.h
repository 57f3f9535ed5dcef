/* A device as the planner and the kernel generator see it: plain data, so that their tests need no device. */
#ifndef TENON_PLAN_TARGET_H
#define TENON_PLAN_TARGET_H

#include "tenon/array.h"

/* The inner loops of a matrix product. */
typedef enum GemmForm {
    GEMM_VECTORS, /* CPU: one work-item for each tile, with vector registers */
    GEMM_FMA,     /* any GPU: local memory and register tiles */
    GEMM_MMA,     /* NVIDIA, from capability 8.0: a warp's matrix instruction */
    GEMM_WGMMA    /* NVIDIA, capability 9.0: four warps' asynchronous matrix instruction */
} GemmForm;

/* C[G, M, N] = A[G, M, K] B[G, N, K]. Hashed as bytes, so it has no padding. */
typedef struct GemmProblem {
    int64_t groups, rows, columns, depth;
    int32_t type;                 /* of both operands in memory */
    int32_t best_form;            /* the most that the device and the precision allow */
    int32_t a_along_k, b_along_k; /* whether neighbours in memory differ in K, and not in M or N */
    int32_t taps;                 /* of a convolution's window, which rereads an operand that often */
    int32_t role;
} GemmProblem;

typedef struct GemmSchedule {
    int32_t form;
    int32_t tile_m, tile_n, tile_k; /* a work-group's share of C, and its step along K */
    int32_t part_m, part_n;         /* the share of one warp, of four (wgmma), or of one work-item's registers */
    int32_t stages;                 /* tiles of K in flight */
    int32_t splits;                 /* parts of K, summed by a later kernel */
    int32_t through_l1;             /* whether copies to local memory also fill the first-level cache */
} GemmSchedule;

typedef struct Target {
    bool is_cpu, has_f64;
    bool fuses;          /* false only to test fusion against its absence */
    bool insists;        /* on its best form, even where a lower one would be faster, so that tests reach it */
    bool emulates_units; /* matrix instructions are written in plain OpenCL C, to test them on any device */
    bool barriers_apart; /* GPU schedules on a CPU driver: PoCL miscompiles barriers within branches */
    GemmForm best_form;
    int compute_units, vector_width, group_size, max_arguments, capability;
    int64_t local_bytes;
    int64_t piece_bytes; /* a larger buffer is held in pieces of this size, a power of two */
    /* A schedule that tuning found for this problem. May be NULL. */
    bool (*recall)(void *user, const GemmProblem *problem, GemmSchedule *schedule);
    void *user;
} Target;

#endif
