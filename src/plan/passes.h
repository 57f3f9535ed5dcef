/* The planner's passes, in order. Failures jump to the escape of the plan's arena. */
#ifndef TENON_PLAN_PASSES_H
#define TENON_PLAN_PASSES_H

#include "plan/plan.h"

void plan_lower(Plan *plan, const Assignment *assignments, int count);
/* Gives the materialised nodes, oldest first. */
NodeList plan_materialise(Plan *plan);
void plan_fuse(Plan *plan, NodeList materialised);
/* Gives each value its buffer. An assignment overwrites its target where that is safe, and is copied there otherwise.
 */
void plan_buffers(Plan *plan);
void plan_order(Plan *plan);
void plan_slots(Plan *plan);

/* A copy that is distinct from every other node. */
Node *unique_copy(Plan *plan, Node *node);
bool list_has(NodeList list, const Node *node);

Task *task_create(Plan *plan, const TaskKind *kind, int64_t size);
/* Makes `task` wait for `earlier`, which may be NULL or itself. */
void task_needs(Plan *plan, Task *task, Task *earlier);
/* The kernel arguments that a task takes at most. */
int task_arguments(const Plan *plan, const Task *task);

#endif
