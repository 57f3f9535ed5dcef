/* Layers that keep their weights in a parameter set. Each creates them in PyTorch's order. */
#include "base/integer.h"
#include "nn/check.h"
#include "nn/init.h"
#include "nn/params.h"
#include "tenon/nn.h"

#include <inttypes.h>

#define NORM_MOMENTUM 0.1

static const tn_init ZEROS = {TN_INIT_CONSTANT, 0, 0}, ONES = {TN_INIT_CONSTANT, 1, 0};

/* A layer's own parameter NAME.part */
static tn_array *part(tn_params *params, const char *name, const char *part_name, tn_dims shape, tn_init init) {
    tn_params_enter(params, name, -1);
    tn_array *array = tn_param(params, part_name, shape, init);
    tn_params_leave(params);
    return array;
}

static bool can_build(const char *operation, tn_params *params, tn_array *x, int least_rank) {
    if (!params || !x) {
        nn_fail(x ? tn_context_of(x) : tn_params_context(params), "%s: a null handle was given", operation);
        return false;
    }
    return nn_has_rank(operation, x, least_rank, TN_MAX_RANK, least_rank > 1 ? "[batch, channels, ...]" : "[..., in]");
}

static bool is_count(const char *operation, tn_params *params, const char *what, int64_t count) {
    if (count < 1 || count > INT32_MAX)
        nn_fail(params->context, "%s: the %s must be from 1 to 2^31 - 1, not %" PRId64, operation, what, count);
    return count >= 1 && count <= INT32_MAX;
}

typedef struct Weights {
    tn_array *weight, *bias;
} Weights;

/* `weight` is NULL if either can't be had. */
static Weights linear_weights(tn_params *params, const char *name, tn_dims shape, int64_t outputs, bool biased) {
    Weights weights = {part(params, name, "weight", shape, params->init), NULL};
    if (!weights.weight || !biased)
        return weights;
    int64_t fan_in = tn_size(weights.weight) / max64(shape.at[0], 1);
    tn_init init = params->init.kind == TN_INIT_DEFAULT ? init_for_fan_in(fan_in) : ZEROS;
    weights.bias = part(params, name, "bias", TN_DIMS(outputs), init);
    return weights.bias ? weights : (Weights){0};
}

/* Likewise. They start as the identity. */
static Weights affine_weights(tn_params *params, const char *name, tn_dims shape) {
    Weights weights = {part(params, name, "weight", shape, ONES), NULL};
    weights.bias = weights.weight ? part(params, name, "bias", shape, ZEROS) : NULL;
    return weights.bias ? weights : (Weights){0};
}

tn_array *tn_layer_dense(tn_params *params, const char *name, tn_array *x, int64_t outputs, bool bias) {
    if (!can_build("dense", params, x, 1) || !is_count("dense", params, "number of outputs", outputs))
        return NULL;
    Weights weights = linear_weights(params, name, TN_DIMS(outputs, tn_dim(x, -1)), outputs, bias);
    return tn_dense(x, weights.weight, weights.bias);
}

static tn_array *convolve(tn_params *params, const char *name, tn_array *x, int64_t channels, tn_dims kernel,
                          const tn_conv_options *options, bool bias, bool transposed) {
    const char *operation = transposed ? "conv_transpose" : "conv";
    if (!can_build(operation, params, x, 2) || !nn_is_image(operation, x) ||
        !is_count(operation, params, "number of channels", channels) ||
        !nn_spread(operation, x, "kernel", &kernel, 0, 1))
        return NULL;
    int64_t groups = options && options->groups ? options->groups : 1, inputs = tn_dim(x, 1);
    if (groups < 1 || inputs % groups != 0 || channels % groups != 0)
        return nn_fail(params->context,
                       "%s: the channels of shape %s and the %" PRId64 " outputs don't divide into %" PRId64 " groups",
                       operation, dims_text(tn_shape(x)).text, channels, groups);
    tn_dims shape = transposed ? TN_DIMS(inputs, channels / groups) : TN_DIMS(channels, inputs / groups);
    for (int i = 0; i < kernel.count; i++)
        shape.at[shape.count++] = kernel.at[i];
    Weights weights = linear_weights(params, name, shape, channels, bias);
    tn_array *y = transposed ? tn_conv_transpose(x, weights.weight, options) : tn_conv(x, weights.weight, options);
    return tn_scale_bias(y, NULL, weights.bias, 1);
}

tn_array *tn_layer_conv(tn_params *params, const char *name, tn_array *x, int64_t channels, tn_dims kernel,
                        const tn_conv_options *options, bool bias) {
    return convolve(params, name, x, channels, kernel, options, bias, false);
}

tn_array *tn_layer_conv_transpose(tn_params *params, const char *name, tn_array *x, int64_t channels, tn_dims kernel,
                                  const tn_conv_options *options, bool bias) {
    return convolve(params, name, x, channels, kernel, options, bias, true);
}

tn_array *tn_layer_batch_norm(tn_params *params, const char *name, tn_array *x) {
    if (!can_build("batch_norm", params, x, 2))
        return NULL;
    tn_dims shape = TN_DIMS(tn_dim(x, 1));
    Weights affine = affine_weights(params, name, shape);
    if (!affine.weight)
        return NULL;
    tn_params_enter(params, name, -1);
    tn_array *mean = tn_buffer(params, "running_mean", shape, 0);
    tn_array *variance = tn_buffer(params, "running_var", shape, 1);
    tn_params_leave(params);
    return tn_running_batch_norm(params, x, mean, variance, affine.weight, affine.bias, NORM_MOMENTUM, NORM_EPSILON);
}

tn_array *layer_norm_with_params(tn_params *params, const char *name, tn_array *x, double epsilon) {
    if (!can_build("layer_norm", params, x, 1))
        return NULL;
    Weights affine = affine_weights(params, name, TN_DIMS(tn_dim(x, -1)));
    return affine.weight ? tn_layer_norm(x, -1, affine.weight, affine.bias, epsilon) : NULL;
}

tn_array *tn_layer_layer_norm(tn_params *params, const char *name, tn_array *x) {
    return layer_norm_with_params(params, name, x, NORM_EPSILON);
}

tn_array *tn_layer_group_norm(tn_params *params, const char *name, tn_array *x, int64_t groups) {
    if (!can_build("group_norm", params, x, 2))
        return NULL;
    Weights affine = affine_weights(params, name, TN_DIMS(tn_dim(x, 1)));
    return affine.weight ? tn_group_norm(x, groups, affine.weight, affine.bias, NORM_EPSILON) : NULL;
}

tn_array *tn_layer_scale_bias(tn_params *params, const char *name, tn_array *x, int axis, int count) {
    if (!can_build("scale_bias", params, x, 1) || !nn_find_axis("scale_bias", x, &axis))
        return NULL;
    if (count < 0 || count > tn_rank(x) - axis)
        return nn_fail(params->context, "scale_bias: shape %s doesn't have %d axes from axis %d on",
                       dims_text(tn_shape(x)).text, count, axis);
    Weights affine = affine_weights(params, name, nn_lengths(x, axis, axis + count));
    return affine.weight ? tn_scale_bias(x, affine.weight, affine.bias, axis) : NULL;
}

tn_array *tn_layer_prelu(tn_params *params, const char *name, tn_array *x) {
    if (!can_build("prelu", params, x, 2))
        return NULL;
    return tn_prelu(x, part(params, name, "weight", TN_DIMS(tn_dim(x, 1)), (tn_init){TN_INIT_CONSTANT, 0.25, 0}));
}

tn_array *tn_layer_embedding(tn_params *params, const char *name, tn_array *indices, int64_t count, int64_t width) {
    if (!can_build("embedding", params, indices, 0) || !is_count("embedding", params, "number of rows", count) ||
        !is_count("embedding", params, "width", width))
        return NULL;
    return tn_gather(part(params, name, "weight", TN_DIMS(count, width), (tn_init){TN_INIT_NORMAL, 0, 1}), indices, 0);
}

static bool recurrent_weights(const char *operation, tn_params *params, const char *name, tn_array *x, int64_t width,
                              int gates, tn_recurrent_weights *weights) {
    if (!can_build(operation, params, x, 0) || !nn_has_rank(operation, x, 3, 3, "[time, batch, in]") ||
        !is_count(operation, params, "width", width))
        return false;
    tn_init init = init_for_fan_in(width);
    weights->input = part(params, name, "weight_ih_l0", TN_DIMS(gates * width, tn_dim(x, 2)), init);
    weights->hidden = part(params, name, "weight_hh_l0", TN_DIMS(gates * width, width), init);
    weights->input_bias = part(params, name, "bias_ih_l0", TN_DIMS(gates * width), init);
    weights->hidden_bias = part(params, name, "bias_hh_l0", TN_DIMS(gates * width), init);
    return weights->input_bias && weights->hidden_bias;
}

tn_array *tn_layer_lstm(tn_params *params, const char *name, tn_array *x, int64_t width, tn_recurrent_state *state) {
    tn_recurrent_weights weights;
    return recurrent_weights("lstm", params, name, x, width, 4, &weights) ? tn_lstm(x, &weights, state) : NULL;
}

tn_array *tn_layer_gru(tn_params *params, const char *name, tn_array *x, int64_t width, tn_recurrent_state *state) {
    tn_recurrent_weights weights;
    return recurrent_weights("gru", params, name, x, width, 3, &weights) ? tn_gru(x, &weights, state) : NULL;
}

tn_array *tn_layer_attention(tn_params *params, const char *name, tn_array *x, int64_t heads, bool causal) {
    if (!can_build("attention", params, x, 0) || !nn_has_rank("attention", x, 3, 3, "[batch, time, width]"))
        return NULL;
    int64_t width = tn_dim(x, 2);
    tn_init xavier = {.kind = TN_INIT_XAVIER_UNIFORM};
    tn_array *in_weight = part(params, name, "in_proj_weight", TN_DIMS(3 * width, width), xavier);
    tn_array *in_bias = part(params, name, "in_proj_bias", TN_DIMS(3 * width), ZEROS);
    tn_array *out_weight = part(params, name, "out_proj.weight", TN_DIMS(width, width), init_for_fan_in(width));
    tn_array *out_bias = part(params, name, "out_proj.bias", TN_DIMS(width), ZEROS);
    if (!in_bias || !out_bias)
        return NULL;
    tn_array *projected = tn_dense(x, in_weight, in_bias), *thirds[3];
    for (int i = 0; i < 3; i++)
        thirds[i] = tn_slice(projected, 2, i * width, (i + 1) * width, 1);
    return tn_dense(tn_attention(thirds[0], thirds[1], thirds[2], heads, NULL, causal), out_weight, out_bias);
}
