/* A model of a GPU's time for a matrix product. It only has to rank schedules. */
#ifndef TENON_PLAN_COST_H
#define TENON_PLAN_COST_H

#include "plan/target.h"

double gpu_cycles(const Target *target, const GemmProblem *problem, const GemmSchedule *schedule);

#endif
