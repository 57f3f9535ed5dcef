/* A loop over all cores. */
#ifndef TENON_DATA_PARALLEL_H
#define TENON_DATA_PARALLEL_H

#include "base/error.h"

enum { DATA_MAX_THREADS = 256 };

typedef tn_status (*LoopBody)(void *argument, int64_t index, Error *error);

/* Runs `body` for each index below `count`, until one fails. The failure reported is that of the lowest index. */
tn_status parallel_for(int64_t count, LoopBody body, void *argument, Error *error);

#endif
