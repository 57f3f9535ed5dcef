/* Keeps ranks in step: the same run at the start, and the same weights after each epoch. */
#ifndef TENON_TRAIN_RANKS_LOCKSTEP_H
#define TENON_TRAIN_RANKS_LOCKSTEP_H

#include "tenon/params.h"
#include "train/ranks/group.h"

/* Something that all ranks must have alike. */
typedef struct Trait {
    const char *name; /* a plural */
    uint64_t hash;
} Trait;

/* Fails on all ranks, naming the first trait that differs. */
tn_status lockstep_check(tn_group *group, const Trait *traits, int count, Error *error);
/* Of the entries' names, shapes and types, and which of them learn. */
uint64_t lockstep_hash_shapes(const tn_params *params);
/* Gives all ranks the first one's weights and running statistics. */
tn_status lockstep_copy(tn_group *group, const tn_params *params);

#endif
