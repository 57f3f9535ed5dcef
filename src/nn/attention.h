/* The parts of attention that importers need too. */
#ifndef TENON_NN_ATTENTION_H
#define TENON_NN_ATTENTION_H

#include "tenon/array.h"

/* Along the last axis. A query that may attend to nothing gets zeros, where a plain softmax would give NaN. */
tn_array *nn_softmax_or_zeros(tn_array *scores);
/* Repeats each head of [batch, key heads, time, size] for its group of the queries' `heads`. */
tn_array *nn_share_heads(tn_array *x, int64_t heads);

#endif
