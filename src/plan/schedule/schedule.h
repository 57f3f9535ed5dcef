/* Instructions and tile sizes for matrix products: from tuning, else the shipped table, else the cost model. */
#ifndef TENON_PLAN_SCHEDULE_SCHEDULE_H
#define TENON_PLAN_SCHEDULE_SCHEDULE_H

#include "plan/target.h"

enum { MAX_CANDIDATES = 48 };

GemmSchedule schedule_choose(const Target *target, const GemmProblem *problem);
/* The schedules that the model likes best, best first. Gives their number, which is at least 1. */
int schedule_candidates(const Target *target, const GemmProblem *problem, GemmSchedule *candidates);
/* A modest schedule without vendor instructions, whose results lie in memory as those of `planned` do. */
GemmSchedule schedule_conservative(const Target *target, const GemmProblem *problem, const GemmSchedule *planned);

/* The length of each part of K. */
int64_t schedule_chunk(const GemmProblem *problem, const GemmSchedule *schedule);
/* Tiles of C, for each part of K. */
int64_t schedule_tiles(const GemmProblem *problem, const GemmSchedule *schedule);
/* The work-items that share a tile; how many tiles a producer serves at once, or 0; and all of a work-group. */
int schedule_tile_items(const GemmSchedule *schedule);
int schedule_active_tiles(const GemmSchedule *schedule);
int schedule_group_size(const GemmSchedule *schedule);

/* How a tile lies in local memory when it is staged through registers. */
typedef struct Panels {
    int element_bytes, depth, gap_bytes;
} Panels;
Panels schedule_panels(const GemmProblem *problem, const GemmSchedule *schedule);
/* The local memory that holds one tile of each operand. */
int64_t schedule_stage_bytes(const GemmProblem *problem, const GemmSchedule *schedule);
/* The rows of both tiles that a copy engine can't stage, as they must be transposed in registers. */
int schedule_transposed_rows(const GemmProblem *problem, const GemmSchedule *schedule);
/* A work-item's registers in the main loop: an estimate, on the high side. */
int schedule_registers(const Target *target, const GemmProblem *problem, const GemmSchedule *schedule);

#endif
