/* Plans and their kernels as bytes, for a later process. The bytes are this build's own structures, so they make sense
 * only under their key, which covers the planner's source. Arenas have an escape. */
#ifndef TENON_RUN_SAVED_PLAN_H
#define TENON_RUN_SAVED_PLAN_H

#include "graph/structure.h"
#include "plan/plan.h"

/* All that a plan follows from, but for the schedules that tuning has found. */
typedef struct PlanOrigin {
    const Target *target;
    tn_precision precision;
    Key key;
    NodeList stored; /* of the assignments' graph */
} PlanOrigin;

PlanOrigin plan_origin(Arena *arena, const Assignment *assignments, int count, const Target *target,
                       tn_precision precision);
/* Of a plan that has its kernels, and has not run. */
Text plan_save(Arena *arena, const PlanOrigin *origin, Plan *plan);
/* NULL if the bytes have another key, tuning would now answer otherwise, or memory is short. */
Plan *plan_load(const PlanOrigin *origin, const void *bytes, Error *error);

#endif
