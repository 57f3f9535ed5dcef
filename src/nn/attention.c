/* Attention is built from primitives here, and tn_matmul recognises it. */
#include "nn/attention.h"
#include "base/integer.h"
#include "nn/check.h"
#include "tenon/nn.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_POSITIONS = 1 << 29 };

tn_array *nn_softmax_or_zeros(tn_array *scores) {
    tn_array *largest = tn_max(tn_stop_gradient(scores), TN_DIMS(-1), true), *zero = tn_scalar_like(scores, 0);
    tn_array *blind = tn_equal(largest, tn_scalar_like(scores, -INFINITY));
    return tn_where(blind, zero, tn_softmax(tn_where(blind, zero, scores), -1));
}

tn_array *nn_share_heads(tn_array *x, int64_t heads) {
    int64_t batch = tn_dim(x, 0), own = tn_dim(x, 1), time = tn_dim(x, 2), size = tn_dim(x, 3);
    if (own == heads)
        return x;
    x = tn_broadcast(tn_reshape(x, TN_DIMS(batch, own, 1, time, size)),
                     TN_DIMS(batch, own, heads / max64(own, 1), time, size));
    return tn_reshape(x, TN_DIMS(batch, heads, time, size));
}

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

static tn_array *within_reach(tn_array *scores, const tn_attention_options *options) {
    tn_context *context = tn_context_of(scores);
    tn_array *keys = tn_arange(context, TN_I32, tn_dim(scores, 3));
    tn_array *queries = nn_align(tn_arange(context, TN_I32, tn_dim(scores, 2)), 0, 2);
    queries = options->past ? tn_add_scalar(queries, (double)options->past) : queries;
    if (options->causal)
        scores = masked(scores, tn_less_equal(keys, queries));
    else if (options->window)
        scores = masked(scores, tn_less(keys, tn_add_scalar(queries, (double)options->window)));
    return options->window ? masked(scores, tn_less(queries, tn_add_scalar(keys, (double)options->window))) : scores;
}

static bool arguments_fit(tn_array *query, tn_array *key, tn_array *value, const tn_attention_options *options) {
    const char *name = "attention", *fault = NULL;
    if (!nn_given(name, query, "key", key) || !nn_given(name, query, "value", value) ||
        !nn_has_rank(name, query, 3, 3, "[batch, time, width]") || !split_heads(query, options->heads))
        return false;
    if (options->key_heads < 1 || options->heads % options->key_heads)
        fault = "the key heads must divide the heads";
    else if (min64(options->window, options->past) < 0 || max64(options->window, options->past) > MOST_POSITIONS)
        fault = "the window and the past must be from 0 to 2^29";
    else if (!isfinite(options->scale))
        fault = "the scale must be finite";
    else if (options->dropout != 0 && !options->params)
        fault = "dropout needs params, for its random numbers";
    if (fault) {
        nn_fail(tn_context_of(query), "%s: %s", name, fault);
        return false;
    }
    int64_t batch = tn_dim(query, 0), keys = tn_dim(key, 1),
            width = tn_dim(query, 2) / options->heads * options->key_heads;
    return nn_fits(name, query, "key", key, TN_DIMS(batch, keys, width)) &&
           nn_fits(name, query, "value", value, TN_DIMS(batch, keys, tn_dim(value, 2)));
}

static tn_array *attend(tn_array *query, tn_array *key, tn_array *value, const tn_attention_options *options) {
    if (!arguments_fit(query, key, value, options))
        return NULL;
    query = split_heads(query, options->heads);
    key = nn_share_heads(split_heads(key, options->key_heads), options->heads);
    value = nn_share_heads(split_heads(value, options->key_heads), options->heads);
    double scale = options->scale != 0 ? options->scale : 1 / sqrt((double)tn_dim(query, 3));
    tn_array *scores = within_reach(tn_mul_scalar(tn_matmul(query, tn_transpose(key, 2, 3)), scale), options);
    scores = options->mask ? masked(scores, options->mask) : scores;
    tn_array *shares = options->mask || options->window ? nn_softmax_or_zeros(scores) : tn_softmax(scores, -1);
    shares = options->dropout != 0 && shares ? tn_dropout(options->params, shares, options->dropout) : shares;
    tn_array *mixed = tn_transpose(tn_matmul(shares, value), 1, 2);
    return tn_reshape(mixed, TN_DIMS(tn_dim(mixed, 0), tn_dim(mixed, 1), options->heads * tn_dim(mixed, 3)));
}

tn_array *tn_attention(tn_array *query, tn_array *key, tn_array *value, int64_t heads, tn_array *mask, bool causal) {
    return attend(query, key, value,
                  &(tn_attention_options){.heads = heads, .key_heads = heads, .mask = mask, .causal = causal});
}

tn_array *tn_attention_with(tn_array *query, tn_array *key, tn_array *value, const tn_attention_options *given) {
    tn_attention_options options = {0};
    if (!given || given->size < sizeof given->size || given->size > sizeof options)
        return nn_fail(tn_context_of(query), "attention: set the `size` of tn_attention_options to its sizeof");
    memcpy(&options, given, given->size);
    options.key_heads = options.key_heads ? options.key_heads : options.heads;
    return attend(query, key, value, &options);
}
