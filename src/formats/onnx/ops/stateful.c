/* Operators that take the state of a sequence so far, and give the next. */
#include "formats/onnx/operator.h"

#include <math.h>

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };
enum { GATED = 1, DELTA = 2 };

/* An input of [batch, time, heads * width] as [batch, time, heads * repeats, width]. */
static tn_array *by_heads(Call *call, int index, int64_t heads, int64_t repeats) {
    tn_array *x = call_ranked(call, index, 3, 3), *query = call_input(call, QUERY);
    int64_t batch = tn_dim(query, 0), time = tn_dim(query, 1), width = tn_dim(x, 2) / heads;
    if (tn_dim(x, 0) != batch || tn_dim(x, 1) != time || width == 0 || width * heads != tn_dim(x, 2))
        CALL_MALFORMED(call, "input %d has the shape %s, which doesn't fit the query and %lld heads", index,
                       dims_text(tn_shape(x)).text, (long long)heads);
    x = tn_broadcast(tn_reshape(x, TN_DIMS(batch, time, heads, 1, width)), TN_DIMS(batch, time, heads, repeats, width));
    return call_check(call, tn_reshape(x, TN_DIMS(batch, time, heads * repeats, width)));
}

/* The state in input `index`, or zeros. */
static tn_array *past_state(Call *call, int index, tn_dims shape) {
    if (!call_has_input(call, index))
        return call_check(call, tn_full(call->job.context, tn_type(call_input(call, 0)), shape, 0));
    if (!dims_equal(call->inputs[index]->shape, shape))
        CALL_MALFORMED(call, "past_state has the shape %s, but needs %s", dims_text(call->inputs[index]->shape).text,
                       dims_text(shape).text);
    return call_input(call, index);
}

/* Joins steps along a new second axis. `like` has the shape of one. */
static tn_array *join_steps(Call *call, tn_array **steps, int64_t count, tn_array *like) {
    for (int64_t i = 0; i < count; i++)
        steps[i] = insert_axis(call, call_check(call, steps[i]), 1);
    return count ? tn_concat(steps, (int)count, 1) : tn_slice(insert_axis(call, like, 1), 1, 0, 0, 1);
}

static tn_array *linear_attention(Call *call) {
    static const int rules[] = {GATED | DELTA, 0, GATED, DELTA};
    int rule = rules[call_choice(call, "update_rule", "gated_delta linear gated delta")];
    if (call_has_input(call, DECAY) != !!(rule & GATED) || call_has_input(call, BETA) != !!(rule & DELTA))
        CALL_MALFORMED(call, "decay must come with the gated rules only, and beta with the delta rules only");
    int64_t query_heads = call_positive(call, "q_num_heads"), key_heads = call_positive(call, "kv_num_heads");
    int64_t heads = call_int(call, "v_num_heads", 0) ? call_positive(call, "v_num_heads") : key_heads;
    if (query_heads % key_heads || heads % key_heads || (heads != key_heads && query_heads != key_heads))
        CALL_MALFORMED(call, "one of q_num_heads and v_num_heads must equal kv_num_heads, and the other be a multiple");
    tn_array *query = by_heads(call, QUERY, query_heads, heads / key_heads);
    tn_array *key = by_heads(call, KEY, key_heads, heads / key_heads), *value = by_heads(call, VALUE, heads, 1);
    tn_array *decay = rule & GATED ? tn_exp(by_heads(call, DECAY, heads, 1)) : NULL;
    tn_array *beta = rule & DELTA ? insert_axis(call, call_ranked(call, BETA, 3, 3), 3) : NULL;
    int64_t batch = tn_dim(key, 0), time = tn_dim(key, 1), width = tn_dim(key, 3), group = query_heads / key_heads;
    query = tn_reshape(query, TN_DIMS(batch, time, heads, group, width));
    tn_array *state = past_state(call, PAST_STATE, TN_DIMS(batch, heads, width, tn_dim(value, 3)));
    build_spend(call->build, time);
    tn_array **outputs = ARENA_NEW(call->job.arena, tn_array *, time);
    tn_array **states = ARENA_NEW(call->job.arena, tn_array *, time);
    for (int64_t t = 0; t < time; t++) {
        build_spend(call->build, 0);
        tn_array *row = insert_axis(call, take_at(key, 1, t), 2), *news = insert_axis(call, take_at(value, 1, t), 2);
        state = decay ? tn_mul(state, insert_axis(call, take_at(decay, 1, t), 3)) : state;
        news = beta ? tn_mul(insert_axis(call, take_at(beta, 1, t), 3), tn_sub(news, tn_matmul(row, state))) : news;
        states[t] = state = call_check(call, tn_add(state, tn_mul(tn_transpose(row, 2, 3), news)));
        outputs[t] = tn_matmul(take_at(query, 1, t), state);
    }
    OnnxType state_type = call_has_input(call, PAST_STATE) ? call->inputs[PAST_STATE]->type : call->type;
    call_output(call, 1, state, state_type);
    if (call_wants_output(call, 2))
        call_output(call, 2, join_steps(call, states, time, state), state_type);
    double scale = call_real(call, "scale", 0);
    tn_array *y = tn_mul_scalar(join_steps(call, outputs, time, state), scale != 0 ? scale : 1 / sqrt((double)width));
    return tn_reshape(y, TN_DIMS(batch, time, tn_dim(value, 3) * heads * group));
}

static tn_array *causal_conv(Call *call) {
    tn_array *x = call_ranked(call, 0, 3, 3), *weight = call_ranked(call, 1, 3, 3);
    int64_t dilation = call_has_attribute(call, "dilation") ? call_positive(call, "dilation") : 1;
    int64_t channels = tn_dim(x, 1), length = tn_dim(x, 2), window_size = tn_dim(weight, 2);
    if (tn_dim(weight, 0) != channels || tn_dim(weight, 1) != 1 || window_size < 1 || window_size > INT32_MAX)
        CALL_MALFORMED(call, "the weight has the shape %s, but needs one filter for each of %lld channels",
                       dims_text(tn_shape(weight)).text, (long long)channels);
    tn_array *past = past_state(call, 3, TN_DIMS(tn_dim(x, 0), channels, (window_size - 1) * dilation));
    tn_array *whole = tn_concat((tn_array *[]){past, x}, 2, 2);
    call_output(call, 1, tn_slice(whole, 2, length, INT64_MAX, 1), call->type);
    tn_conv_options options = {.dilation = TN_DIMS(dilation), .groups = channels};
    tn_array *y = tn_size(x) ? tn_conv(whole, weight, &options) : x;
    y = call_has_input(call, 2) ? tn_scale_bias(y, NULL, call_input(call, 2), 1) : y;
    return call_choice(call, "activation", "none silu swish") ? tn_silu(y) : y;
}

/* Each place of the cache looks up its update, so the write positions need not be known on the host. */
static tn_array *tensor_scatter(Call *call) {
    tn_array *cache = call_ranked(call, 0, 2, TN_MAX_RANK);
    int rank = tn_rank(cache), axis = call_axis(call, call_int(call, "axis", -2), rank);
    tn_array *update = call_ranked(call, 1, rank, rank);
    int64_t length = tn_dim(cache, axis), count = tn_dim(update, axis);
    tn_dims expected = tn_shape(cache);
    expected.at[axis] = min64(count, length);
    if (axis == 0 || !dims_equal(expected, tn_shape(update)))
        CALL_MALFORMED(call, "an update of %s doesn't fit a cache of %s along axis %d",
                       dims_text(tn_shape(update)).text, dims_text(tn_shape(cache)).text, axis);
    bool circular = call_choice(call, "mode", "linear circular") != 0;
    if (count == 0)
        return cache;
    tn_array *places = positions_along(cache, axis);
    if (call_has_input(call, 2)) {
        tn_array *starts = along_axis(call_input(call, 2), 0, rank);
        places = tn_sub(places, circular ? starts : tn_check_indices(starts, length - count + 1));
    }
    places = circular ? wrap_indices(call, with_number(tn_rem, places, (double)length), length) : places;
    tn_array *inside = tn_and(with_number(tn_greater_equal, places, 0), with_number(tn_less, places, (double)count));
    return tn_where(inside, tn_gather_along(update, where_else(inside, places, 0), axis), cache);
}

const Operator stateful_operators[] = {
    {"LinearAttention", linear_attention,
     .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {"CausalConvWithState", causal_conv, .attributes = "activation dilation"},
    {"TensorScatter", tensor_scatter, .attributes = "axis mode"},
    {.name = NULL},
};
