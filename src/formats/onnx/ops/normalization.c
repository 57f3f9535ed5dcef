/* Normalisation. Statistics are taken in f32 or better, which is all that `stash_type` may ask for. */
#include "formats/onnx/operator.h"

static double epsilon(Call *call) {
    return call_real(call, "epsilon", 1e-5);
}

static tn_array *variance_about(tn_array *x, tn_array *mean, tn_dims axes) {
    return tn_mean(tn_square(tn_sub(x, mean)), axes, true);
}

static tn_array *blend(tn_array *running, tn_array *current, double momentum) {
    return tn_add(tn_mul_scalar(running, momentum), tn_mul_scalar(current, 1 - momentum));
}

static tn_array *batch_statistics_norm(Call *call, tn_array *x, double momentum) {
    tn_dims axes = axis_range(1, tn_rank(x));
    axes.at[0] = 0;
    tn_array *mean = tn_mean(x, axes, true), *variance = tn_reshape(variance_about(x, mean, axes), TN_DIMS(-1));
    mean = tn_reshape(mean, TN_DIMS(-1));
    call_output(call, 1, blend(call_input(call, 3), mean, momentum), call_value(call, 3)->type);
    call_output(call, 2, blend(call_input(call, 4), variance, momentum), call_value(call, 4)->type);
    return tn_batch_norm(x, mean, variance, call_input(call, 1), call_input(call, 2), epsilon(call));
}

/* Whether training may update the input. A statistic that two nodes share can't follow both. */
static bool is_own_statistic(Call *call, int index) {
    const Value *value = call_value(call, index);
    return value->weight && value->weight->uses == 1 && tn_is_stored(call_input(call, index));
}

/* In a single run the node's own mode counts; otherwise, that of the parameter set. */
static tn_array *batch_norm(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, TN_MAX_RANK), *weight = call_input(call, 1), *bias = call_input(call, 2);
    tn_array *mean = call_input(call, 3), *variance = call_input(call, 4);
    double momentum = call_real(call, "momentum", 0.9);
    if (!call_int(call, "spatial", 1))
        CALL_UNSUPPORTED(call, "spatial=0 is not supported");
    if (call->build->pass->once && (call->opset < 14 ? call_wants_output(call, 1) : call_int(call, "training_mode", 0)))
        return batch_statistics_norm(call, x, momentum);
    for (int i = 1; i < call->output_count; i++)
        call->outputs[i] = call->inputs[i % 2 ? 3 : 4];
    if (call->build->frozen_statistics || !is_own_statistic(call, 3) || !is_own_statistic(call, 4))
        return tn_batch_norm(x, mean, variance, weight, bias, epsilon(call));
    return tn_running_batch_norm(call->build->pass->params, x, mean, variance, weight, bias, 1 - momentum,
                                 epsilon(call));
}

static tn_array *instance_norm(Call *call) {
    tn_array *x = call_ranked(call, 0, 3, TN_MAX_RANK);
    return tn_group_norm(x, tn_dim(x, 1), call_input(call, 1), call_input(call, 2), epsilon(call));
}

/* Before opset 21, the scale and bias are for each group. */
static tn_array *for_each_channel(Call *call, int index, int64_t channels) {
    tn_array *values = call_input(call, index);
    int64_t count = tn_size(values);
    if (count == channels || count == 0)
        return values;
    return tn_reshape(tn_broadcast(tn_reshape(values, TN_DIMS(count, 1)), TN_DIMS(count, channels / count)),
                      TN_DIMS(channels));
}

static tn_array *group_norm(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, TN_MAX_RANK);
    return tn_group_norm(x, call_positive(call, "num_groups"),
                         call_check(call, for_each_channel(call, 1, tn_dim(x, 1))),
                         call_check(call, for_each_channel(call, 2, tn_dim(x, 1))), epsilon(call));
}

static tn_array *layer_norm(Call *call) {
    tn_array *x = call_input(call, 0);
    int axis = call_axis(call, call_int(call, "axis", -1), tn_rank(x));
    if (call->output_count > 1) {
        tn_dims axes = axis_range(axis, tn_rank(x));
        tn_array *mean = tn_mean(x, axes, true);
        OnnxType type = call_type(call, "stash_type", ONNX_FLOAT);
        call_output(call, 1, mean, type);
        call_output(call, 2, tn_rsqrt(tn_add_scalar(variance_about(x, mean, axes), epsilon(call))), type);
    }
    tn_array *y = tn_mul(tn_layer_norm(x, axis, NULL, NULL, epsilon(call)), call_input(call, 1));
    return call_has_input(call, 2) ? tn_add(y, call_input(call, 2)) : y;
}

static tn_array *rms_norm(Call *call) {
    tn_array *x = call_input(call, 0);
    int axis = call_axis(call, call_int(call, "axis", -1), tn_rank(x));
    call->type = call_value(call, 1)->type;
    return tn_mul(tn_rms_norm(x, axis, NULL, epsilon(call)), call_input(call, 1));
}

static tn_array *lp_norm(Call *call) {
    tn_array *x = call_input(call, 0);
    tn_dims axis = TN_DIMS(call_axis(call, call_int(call, "axis", -1), tn_rank(x)));
    int64_t order = call_int(call, "p", 2);
    if (order != 1 && order != 2)
        CALL_MALFORMED(call, "attribute 'p' must be 1 or 2");
    tn_array *total = tn_sum(order == 1 ? tn_abs(x) : tn_square(x), axis, true);
    total = where_else(with_number(tn_not_equal, total, 0), total, 1);
    return tn_div(x, order == 1 ? total : tn_sqrt(total));
}

static tn_array *mean_variance_norm(Call *call) {
    tn_array *x = call_input(call, 0);
    Ints axes = call_has_attribute(call, "axes") ? call_ints(call, "axes") : (Ints){(int64_t[]){0, 2, 3}, 3};
    return tn_mean_variance_norm(x, call_axes(call, axes, tn_rank(x)), call_real(call, "epsilon", 1e-9));
}

/* An even window leans towards the later channels, the other way from PyTorch's. */
static tn_array *local_response_norm(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, TN_MAX_RANK);
    int64_t size = call_positive(call, "size");
    x = size % 2 ? x : tn_slice(x, 1, -1, INT64_MIN, -1);
    x = tn_local_response_norm(x, size, call_real(call, "alpha", 1e-4), call_real(call, "beta", 0.75),
                               call_real(call, "bias", 1));
    return size % 2 ? x : tn_slice(x, 1, -1, INT64_MIN, -1);
}

const Operator normalization_operators[] = {
    {"BatchNormalization", batch_norm, .attributes = "epsilon momentum spatial training_mode is_test"},
    {"InstanceNormalization", instance_norm, .attributes = "epsilon"},
    {"GroupNormalization", group_norm, .attributes = "epsilon num_groups stash_type"},
    {"LayerNormalization", layer_norm, .attributes = "axis epsilon stash_type"},
    {"RMSNormalization", rms_norm, .attributes = "axis epsilon stash_type"},
    {"LpNormalization", lp_norm, .attributes = "axis p"},
    {"MeanVarianceNormalization", mean_variance_norm, .attributes = "axes epsilon"},
    {"LRN", local_response_norm, .attributes = "alpha beta bias size"},
    {.name = NULL},
};
