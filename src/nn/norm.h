/* Batch statistics, for layers that keep their own running averages. */
#ifndef TENON_NN_NORM_H
#define TENON_NN_NORM_H

#include "tenon/array.h"

typedef struct Statistics {
    tn_array *mean, *variance; /* for each channel; the variance is the biased one */
    tn_array *count;           /* of the numbers behind each */
} Statistics;

/* Of x, [batch, channels, ...], in f32 or f64. `mask` is NULL, or from params_mask. */
Statistics batch_statistics(tn_array *x, tn_array *mask);

#endif
