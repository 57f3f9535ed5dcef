/* Attention and rotary position embeddings. */
#include "nn/attention.h"
#include "formats/onnx/operator.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS };
enum { SCORES_OUTPUT = 3 };

/* An input as [batch, heads, time, width], from that or from [batch, time, heads * width]. */
static tn_array *by_heads(Call *call, int index, const char *heads_attribute) {
    tn_array *x = call_ranked(call, index, 3, 4);
    if (tn_rank(x) == 4)
        return x;
    int64_t heads = call_positive(call, heads_attribute);
    x = tn_reshape(x, TN_DIMS(tn_dim(x, 0), tn_dim(x, 1), heads, tn_dim(x, 2) / heads));
    return call_check(call, tn_transpose(x, 1, 2));
}

/* The reverse, for a result that takes the form of the first input. */
static tn_array *as_first_input(Call *call, tn_array *y) {
    if (call->inputs[0]->shape.count == 4)
        return y;
    return tn_reshape(tn_transpose(y, 1, 2), TN_DIMS(tn_dim(y, 0), tn_dim(y, 2), tn_dim(y, 1) * tn_dim(y, 3)));
}

/* Keys or values, after their past, and with one head for each of the query's. */
static tn_array *memory(Call *call, int index, int past_index, int64_t heads) {
    tn_array *x = by_heads(call, index, "kv_num_heads");
    if (call_has_input(call, past_index))
        x = tn_concat((tn_array *[]){call_input(call, past_index), x}, 2, 2);
    call_output(call, index, x, call->inputs[index]->type);
    return nn_share_heads(call_check(call, x), heads);
}

static tn_array *mask_scores(Call *call, tn_array *scores) {
    if (call_has_input(call, MASK)) {
        tn_array *mask = call_input(call, MASK);
        bool allows = tn_type(mask) == TN_BOOL;
        if (call->opset >= 24 && tn_dim(mask, -1) < tn_dim(scores, 3))
            mask = tn_pad(mask, -1, 0, tn_dim(scores, 3) - tn_dim(mask, -1), allows ? 0 : -INFINITY);
        scores = allows ? where_else(mask, scores, -INFINITY) : tn_add(scores, mask);
    }
    call_check(call, scores);
    tn_array *keys = positions_along(scores, 3), *queries = positions_along(scores, 2);
    if (call_has_input(call, PAST_KEY))
        queries = tn_add_scalar(queries, (double)tn_dim(call_input(call, PAST_KEY), 2));
    if (call_has_input(call, KEY_LENGTHS)) {
        tn_array *lengths = along_axis(call_input(call, KEY_LENGTHS), 0, 4);
        queries = tn_add(queries, tn_add_scalar(lengths, (double)-tn_dim(scores, 2)));
        scores = where_else(tn_less(keys, lengths), scores, -INFINITY);
    }
    int64_t left = call_int(call, "left_window_size", -1), right = call_int(call, "right_window_size", -1);
    if (left >= 0)
        scores = where_else(tn_less_equal(queries, tn_add_scalar(keys, (double)min64(left, MAX_ELEMENTS))), scores,
                            -INFINITY);
    if (right >= 0)
        scores = where_else(tn_less_equal(keys, tn_add_scalar(queries, (double)min64(right, MAX_ELEMENTS))), scores,
                            -INFINITY);
    return call_int(call, "is_causal", 0) ? where_else(tn_less_equal(keys, queries), scores, -INFINITY) : scores;
}

static tn_array *attention(Call *call) {
    tn_array *query = by_heads(call, QUERY, "q_num_heads");
    tn_array *key = memory(call, KEY, PAST_KEY, tn_dim(query, 1));
    tn_array *value = memory(call, VALUE, PAST_VALUE, tn_dim(query, 1));
    double scale = call_real(call, "scale", 1 / sqrt((double)tn_dim(query, 3))), cap = call_real(call, "softcap", 0);
    tn_array *raw = tn_mul_scalar(tn_matmul(query, tn_transpose(key, 2, 3)), scale);
    tn_array *capped = cap > 0 ? tn_mul_scalar(tn_tanh(tn_mul_scalar(raw, 1 / cap)), cap) : raw;
    tn_array *masked = mask_scores(call, call_check(call, capped));
    tn_array *weights = masked == capped ? tn_softmax(masked, 3) : nn_softmax_or_zeros(masked);
    tn_array *stages[] = {raw, capped, masked, weights};
    call_output(call, SCORES_OUTPUT, stages[clamp64(call_int(call, "qk_matmul_output_mode", 0), 0, 3)], call->type);
    return as_first_input(call, call_check(call, tn_matmul(weights, value)));
}

/* Cosines or sines as [batch, 1, time, pairs]. */
static tn_array *angles(Call *call, int index) {
    tn_array *table = call_input(call, index);
    table = call_has_input(call, 3) ? tn_gather(table, call_input(call, 3), 0) : table;
    return insert_axis(call, call_check(call, table), 1);
}

static tn_array *rotary_embedding(Call *call) {
    tn_array *x = by_heads(call, 0, "num_heads"), *cosines = angles(call, 1), *sines = angles(call, 2);
    int64_t width = tn_dim(x, 3), rotated = clamp64(call_int(call, "rotary_embedding_dim", 0), 0, width);
    rotated = rotated ? rotated : width;
    bool interleaved = call_int(call, "interleaved", 0) != 0;
    tn_array *first = interleaved ? tn_slice(x, 3, 0, rotated, 2) : tn_slice(x, 3, 0, rotated / 2, 1);
    tn_array *second = interleaved ? tn_slice(x, 3, 1, rotated, 2) : tn_slice(x, 3, rotated / 2, rotated, 1);
    int pair_axis = 3 + interleaved;
    tn_array *halves[] = {insert_axis(call, tn_sub(tn_mul(cosines, first), tn_mul(sines, second)), pair_axis),
                          insert_axis(call, tn_add(tn_mul(sines, first), tn_mul(cosines, second)), pair_axis)};
    tn_array *parts[] = {
        tn_reshape(tn_concat(halves, 2, pair_axis), TN_DIMS(tn_dim(x, 0), tn_dim(x, 1), tn_dim(x, 2), rotated)),
        tn_slice(x, 3, rotated, width, 1)};
    return as_first_input(call, call_check(call, tn_concat(parts, 2, 3)));
}

const Operator attention_operators[] = {
    {"Attention", attention,
     .attributes = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision "
                   "left_window_size right_window_size"},
    {"RotaryEmbedding", rotary_embedding, "interleaved num_heads rotary_embedding_dim", .flags = TAKES_SETTINGS},
    {.name = NULL},
};
