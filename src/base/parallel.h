/* A loop over all cores. */
#ifndef TENON_BASE_PARALLEL_H
#define TENON_BASE_PARALLEL_H

#include "base/error.h"

#include <stddef.h>

enum { MOST_THREADS = 256 };

typedef tn_status (*LoopBody)(void *argument, int64_t index, Error *error);

/* Runs `body` for each index below `count`, until one fails. The failure reported is that of the lowest index. */
tn_status parallel_for(int64_t count, LoopBody body, void *argument, Error *error);
/* A large memcpy, which one core of a server does at a fraction of the memory's speed. */
void parallel_copy(void *to, const void *from, size_t bytes);

#endif
