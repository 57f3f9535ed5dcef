/* A unit's kernel on made-up data of its own. */
#ifndef TENON_RUN_TRIAL_H
#define TENON_RUN_TRIAL_H

#include "run/ladder.h"

typedef struct Trial Trial;
tn_status trial_begin(Runtime *runtime, Arena *arena, const Plan *plan, const Unit *unit, Trial **made, Error *trouble);
/* Runs it, and compares samples with the host. A wrong result is TN_ERROR_NUMERIC. */
tn_status trial_check(Trial *trial, Error *trouble);
void trial_end(Trial *trial);
/* The seconds that one launch of a checked unit takes, among others. */
tn_status trial_time(Runtime *runtime, const Plan *plan, const Unit *unit, double *seconds, Error *trouble);
tn_status time_launches(Runtime *runtime, OclKernel *bound, const Kernel *kernel, double *seconds, Error *trouble);

#endif
