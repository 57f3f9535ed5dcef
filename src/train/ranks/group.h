/* What ranks do together. Every rank makes the same calls in the same order; a NULL group is one rank. */
#ifndef TENON_TRAIN_RANKS_GROUP_H
#define TENON_TRAIN_RANKS_GROUP_H

#include "base/error.h"
#include "tenon/group.h"

/* Ends the message of a failure that may come of tasks that were not meant to train together. */
#define APART_HINT "; for a separate training in each task, pass --independent"

/* Replaces `values` (TN_F32, TN_F64 or TN_BF16) with their sums over all ranks. */
tn_status group_sum(tn_group *group, void *values, int64_t count, tn_dtype dtype, Error *error);
/* Gives every rank the first one's bytes. */
tn_status group_broadcast(tn_group *group, void *data, size_t bytes, Error *error);
/* Makes every rank fail if any holds an error. */
tn_status group_share_error(tn_group *group, Error *error);

/* A rank's part of `count` things. */
typedef struct Share {
    int64_t first, count;
} Share;
Share group_share(const tn_group *group, int64_t count);

#endif
