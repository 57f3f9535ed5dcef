/* Tile sizes for matrix products: from tuning, else from the shipped table, else from a model of the device. */
#ifndef TENON_PLAN_SCHEDULE_H
#define TENON_PLAN_SCHEDULE_H

#include "plan/target.h"

enum { MAX_CANDIDATES = 24 };

GemmSchedule schedule_choose(const Target *target, const GemmProblem *problem);
/* The schedules that the model likes best, best first. Gives their number, which is at least 1. */
int schedule_candidates(const Target *target, const GemmProblem *problem, GemmSchedule *candidates);
/* A modest schedule without vendor instructions, whose results lie in memory as those of `planned` do. */
GemmSchedule schedule_conservative(const Target *target, const GemmProblem *problem, const GemmSchedule *planned);

/* The length of each part of K. */
int64_t schedule_chunk(const GemmProblem *problem, const GemmSchedule *schedule);
/* Tiles of C, for each part of K. */
int64_t schedule_tiles(const GemmProblem *problem, const GemmSchedule *schedule);
int schedule_group_size(const GemmSchedule *schedule);
/* The local memory that holds tiles of both operands. */
int64_t schedule_local_bytes(const GemmProblem *problem, const GemmSchedule *schedule);

#endif
