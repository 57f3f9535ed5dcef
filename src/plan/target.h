/* A device as the planner and the kernel generator see it: plain data, so that they can plan for one that is absent. */
#ifndef TENON_PLAN_TARGET_H
#define TENON_PLAN_TARGET_H

#include "hardware/hardware.h"
#include "tenon/array.h"

/* C[G, M, N] = A[G, M, K] B[G, N, K]. Compared as bytes, so it has no padding. */
typedef struct GemmProblem {
    int64_t groups, rows, columns, depth;
    int32_t type;                 /* of both operands in memory */
    int32_t operands;             /* what the precision allows an instruction to take, if the target has one for that */
    int32_t a_along_k, b_along_k; /* whether neighbours in memory differ in K, and not in M or N */
    int32_t window_size;          /* of a convolution, which rereads an operand that often */
    int32_t role;
} GemmProblem;

enum { CONSUMERS = 2 };

typedef struct GemmSchedule {
    const Instruction *instruction;
    int tile_m, tile_n, tile_k; /* a work-group's share of C, and its step along K */
    int part_m, part_n;         /* the share of those who issue an instruction together */
    int stages;                 /* tiles of K in local memory */
    int splits;                 /* parts of K, summed by a later kernel */
    int producers;              /* warp groups that only stage, for CONSUMERS that only multiply; 0 if all do both */
} GemmSchedule;

typedef enum Choice { CHOICE_BY_COST, CHOICE_NEVER, CHOICE_ALWAYS } Choice;

enum { FUSION_ATTENTION = 1, FUSION_WINOGRAD = 2, FUSION_RECURRENT = 4 };

/* Each field is part of a saved plan's key, in run/saved_plan.c. */
typedef struct Target {
    const Card *card;
    uint64_t instructions; /* a bit for each row that may be used */
    bool is_cpu, has_f64;
    bool shuffles, converts_pairs; /* the card's dialect works for these */
    bool fuses;                    /* false only to test fusion against its absence */
    unsigned fusions;              /* a bit for each, until one of its kernels fails on this driver */
    bool is_forced;                /* by a test or a user: its best instruction is used even where slower */
    bool has_table;                /* of shipped schedules; false to test the cost model alone */
    bool emulates;       /* the dialect and its instructions are written in plain OpenCL C, to test them anywhere */
    bool barriers_apart; /* GPU schedules on a CPU driver: PoCL miscompiles barriers within branches */
    Choice winograd;
    int compute_units, vector_width, group_size, max_arguments;
    int64_t local_bytes;
    int64_t piece_bytes; /* a larger buffer is held in pieces of this size, a power of two */
    /* A schedule that tuning found for this problem. May be NULL. */
    bool (*recall)(void *user, const GemmProblem *problem, GemmSchedule *schedule);
    void *user;
} Target;

/* The member that names a family, with a driver on which everything works. */
Target target_of_card(const Card *card);
/* The best instruction that is made for these operands, or NULL. */
const Instruction *target_instruction(const Target *target, Operands operands);
/* The best of those that one sub-group issues. */
const Instruction *target_sub_group_instruction(const Target *target, Operands operands);
static inline bool is_exact_precision(tn_precision precision) {
    return precision == TN_PRECISION_FP32 || precision == TN_PRECISION_FP64;
}
/* The operands that a precision allows for a product in `type`. Those of 16 bits lose nothing on matrix units. */
Operands operands_of(tn_precision precision, tn_dtype type);

static inline uint64_t instruction_bit(const Instruction *instruction) {
    return UINT64_C(1) << instruction_row(instruction);
}

#endif
