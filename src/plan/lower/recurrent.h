/* When a recurrent layer is one kernel. A tile is 16 examples by 16 units of one step, with all their gates. A
 * work-group keeps the weights of its units in registers, and takes a tile for each of its shares of the batch. */
#ifndef TENON_PLAN_LOWER_RECURRENT_H
#define TENON_PLAN_LOWER_RECURRENT_H

#include "graph/recurrent.h"
#include "plan/lower/lower.h"

enum { LOOP_TILE = 16 };

/* NULL if the target has none that the kernel can use. */
const Instruction *loop_instruction(const Plan *plan);
bool recurrent_is_fused(const Plan *plan, const Node *composite);
/* `placed` is by each node's place. */
Placed lower_recurrent(Plan *plan, const Node *composite, const Placed *placed);

#endif
