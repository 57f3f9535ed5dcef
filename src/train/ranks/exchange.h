/* Sums gradients over the ranks. They leave the device in buckets, last layers first, while the backward pass goes on,
 * and a second step applies the sums. */
#ifndef TENON_TRAIN_RANKS_EXCHANGE_H
#define TENON_TRAIN_RANKS_EXCHANGE_H

#include "tenon/optimizer.h"
#include "train/ranks/group.h"

/* The gradients of the parameters from `first` to `last` that learn, flattened, from the last to the first. */
typedef struct Bucket {
    int first, last;
    tn_array *summed;
} Bucket;

/* Start with the first four fields set, and zeros. */
typedef struct Exchange {
    tn_group *group;
    tn_params *params;
    tn_optimizer *optimizer;
    bool as_bf16;

    Bucket *buckets;
    tn_array **outgoing; /* this rank's part of each */
    int count;
    int64_t bytes; /* in all buckets */
    tn_step *apply;
} Exchange;

/* Makes `step` fill the buckets with the gradients of `loss`. Several steps may do so. */
tn_status exchange_add_gradients(Exchange *exchange, tn_step *step, tn_array *loss);
/* Runs such a step, sums the buckets, and queues the update. */
tn_status exchange_run(Exchange *exchange, tn_step *step);
void exchange_close(Exchange *exchange);

#endif
