#include "graph/attention.h"
#include "nn/check.h"
#include "tenon/nn.h"

#include <inttypes.h>
#include <math.h>

/* [batch, time, width] to [batch, heads, time, width / heads] */
static tn_array *split_heads(tn_array *x, int64_t heads) {
    if (heads < 1 || tn_dim(x, 2) % heads != 0)
        return nn_fail(tn_context_of(x), "attention: the width of shape %s doesn't divide among %" PRId64 " heads",
                       dims_text(tn_shape(x)).text, heads);
    return tn_transpose(tn_reshape(x, TN_DIMS(tn_dim(x, 0), tn_dim(x, 1), heads, tn_dim(x, 2) / heads)), 1, 2);
}

static tn_array *masked(tn_array *scores, tn_array *mask) {
    mask = tn_broadcast(mask, tn_shape(scores));
    return nn_is_real(mask) ? tn_add(scores, mask) : tn_where(mask, scores, tn_scalar_like(scores, -INFINITY));
}

static tn_array *causal_mask(tn_array *query, tn_array *key) {
    tn_context *context = tn_context_of(query);
    return tn_less_equal(tn_arange(context, TN_I32, tn_dim(key, 1)),
                         nn_align(tn_arange(context, TN_I32, tn_dim(query, 1)), 0, 2));
}

/* A query that may attend to nothing gets zeros, where a plain softmax would give NaN. */
static tn_array *softmax_or_zeros(tn_array *scores) {
    tn_array *largest = tn_max(tn_stop_gradient(scores), TN_DIMS(-1), true), *zero = tn_scalar_like(scores, 0);
    tn_array *blind = tn_equal(largest, tn_scalar_like(scores, -INFINITY));
    return tn_where(blind, zero, tn_softmax(tn_where(blind, zero, scores), -1));
}

tn_array *tn_attention(tn_array *query, tn_array *key, tn_array *value, int64_t heads, tn_array *mask, bool causal) {
    int64_t batch = tn_dim(query, 0), keys = tn_dim(key, 1);
    if (!nn_given("attention", query, "key", key) || !nn_given("attention", query, "value", value) ||
        !nn_has_rank("attention", query, 3, 3, "[batch, time, width]") ||
        !nn_fits("attention", query, "key", key, TN_DIMS(batch, keys, tn_dim(query, 2))) ||
        !nn_fits("attention", query, "value", value, TN_DIMS(batch, keys, tn_dim(value, 2))))
        return NULL;
    Attention a = {split_heads(query, heads), split_heads(key, heads), split_heads(value, heads), .causal = causal};
    a.scale = 1 / sqrt((double)tn_dim(a.query, 3));
    tn_array *scores = tn_mul_scalar(tn_matmul(a.query, tn_transpose(a.key, 2, 3)), a.scale);
    if (causal)
        scores = masked(scores, causal_mask(query, key));
    tn_array *shares = mask ? softmax_or_zeros(masked(scores, mask)) : tn_softmax(scores, -1);
    tn_array *mixed = tn_matmul(shares, a.value);
    if (mask && mixed) {
        tn_array *hidden = tn_scalar_like(scores, -INFINITY);
        a.bias = tn_broadcast(nn_is_real(mask) ? tn_cast(mask, tn_type(shares))
                                               : tn_where(mask, tn_scalar_like(hidden, 0), hidden),
                              tn_shape(shares));
    }
    bool has_one_type =
        tn_type(query) == tn_type(mixed) && tn_type(key) == tn_type(mixed) && tn_type(value) == tn_type(mixed);
    mixed = tn_transpose(has_one_type && mixed ? node_attention(&a, shares, mixed) : mixed, 1, 2);
    return tn_reshape(mixed, TN_DIMS(batch, tn_dim(query, 1), tn_dim(value, 2)));
}
