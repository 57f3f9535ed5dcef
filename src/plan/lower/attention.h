/* When attention gets kernels of its own, and their sizes. Each work-group owns some rows, which are queries, or for
 * the keys' gradient keys, and streams all rows of the other kind past them. */
#ifndef TENON_PLAN_LOWER_ATTENTION_H
#define TENON_PLAN_LOWER_ATTENTION_H

#include "graph/attention.h"
#include "plan/lower/lower.h"

enum { MOST_HEAD_SIZE = 256, ROW_GAP_BYTES = 16 };

typedef struct AttentionSchedule {
    const Instruction *instruction; /* NULL if nothing fits */
    int items;                      /* in a work-group */
    int part, parts;                /* own rows that are masked together, and how many of those a work-group has */
    int tile, chunk;                /* streamed rows that are staged at once, and that are multiplied at once */
    int span; /* columns of the result that a work-group sums; where that isn't all, others find the same scores */
    /* With a warp group's instruction only: */
    int stages, registers; /* tiles in local memory; a limit that lets more work-groups share a compute unit */
} AttentionSchedule;

/* For a node of either kind, whose head size and type count. */
AttentionSchedule attention_schedule(const Plan *plan, const Node *node, AttentionPart part);
/* The local memory of one stage: two tiles of rows, and two numbers for each row. */
int64_t attention_stage_bytes(const AttentionSchedule *schedule, int64_t head_size);

bool attention_is_fused(const Plan *plan, const Node *composite);
/* `placed` is by each node's place. */
Placed lower_attention(Plan *plan, const Node *composite, const Placed *placed);

#endif
