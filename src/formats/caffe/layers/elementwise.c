/* Layers that map each element, or normalise it by its neighbours, without weights. */
#include "formats/caffe/layer.h"

#include <math.h>

enum { ELTWISE_PRODUCT, ELTWISE_SUM, ELTWISE_MAX };

static double option(const Layer *layer, const char *name) {
    return pb_real(layer->options, name);
}

static void build_abs(Layer *layer) {
    layer->tops[0] = tn_abs(layer->bottoms[0]);
}

static void build_sigmoid(Layer *layer) {
    layer->tops[0] = tn_sigmoid(layer->bottoms[0]);
}

static void build_tanh(Layer *layer) {
    layer->tops[0] = tn_tanh(layer->bottoms[0]);
}

static void build_bnll(Layer *layer) {
    layer->tops[0] = tn_softplus(layer->bottoms[0]);
}

static void build_relu(Layer *layer) {
    double slope = option(layer, "negative_slope");
    layer->tops[0] = slope == 0 ? tn_relu(layer->bottoms[0]) : tn_leaky_relu(layer->bottoms[0], slope);
}

static void build_elu(Layer *layer) {
    layer->tops[0] = tn_elu(layer->bottoms[0], option(layer, "alpha"));
}

static void build_swish(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    layer->tops[0] = tn_mul(x, tn_sigmoid(tn_mul_scalar(x, option(layer, "beta"))));
}

static void build_threshold(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    layer->tops[0] = tn_cast(tn_greater(x, tn_scalar_like(x, option(layer, "threshold"))), tn_type(x));
}

static void build_clip(Layer *layer) {
    layer_read_field_148(layer);
    REQUIRE(layer, pb_has(layer->options, "min") && pb_has(layer->options, "max"), "it needs a min and a max");
    layer->tops[0] = tn_clamp(layer->bottoms[0], option(layer, "min"), option(layer, "max"));
}

static tn_array *shifted_and_scaled(const Layer *layer) {
    return tn_add_scalar(tn_mul_scalar(layer->bottoms[0], option(layer, "scale")), option(layer, "shift"));
}

static double log_of_base(Layer *layer) {
    double base = option(layer, "base");
    REQUIRE(layer, base == -1 || (base > 0 && isfinite(base)), "its base must be positive, or -1 for e");
    return base == -1 ? 1 : log(base);
}

static void build_power(Layer *layer) {
    tn_array *x = shifted_and_scaled(layer);
    double power = option(layer, "power");
    if (power == 0)
        layer->tops[0] = tn_broadcast(tn_scalar_like(x, 1), tn_shape(x));
    else
        layer->tops[0] = power == 1 ? x : tn_pow_scalar(x, power);
}

static void build_exp(Layer *layer) {
    layer->tops[0] = tn_exp(tn_mul_scalar(shifted_and_scaled(layer), log_of_base(layer)));
}

static void build_log(Layer *layer) {
    REQUIRE(layer, log_of_base(layer) != 0, "its base can't be 1");
    layer->tops[0] = tn_mul_scalar(tn_log(shifted_and_scaled(layer)), 1 / log_of_base(layer));
}

static void build_dropout(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    double ratio = option(layer, "dropout_ratio");
    REQUIRE(layer, ratio >= 0 && ratio < 1, "its dropout_ratio must be at least 0, and below 1");
    layer->tops[0] = x;
    if (!layer->training || ratio == 0)
        return;
    tn_array *dropped = tn_less(layer_random(layer, tn_shape(x), false), tn_scalar_like(x, ratio));
    layer->tops[0] = tn_where(dropped, tn_scalar_like(x, 0), tn_mul_scalar(x, 1 / (1 - ratio)));
}

static void build_eltwise(Layer *layer) {
    int64_t operation = pb_int(layer->options, "operation");
    size_t factors = pb_count(layer->options, "coeff");
    REQUIRE(layer, !factors || factors == (size_t)layer->bottom_count, "it needs one coeff for each bottom");
    REQUIRE(layer, !factors || operation != ELTWISE_PRODUCT, "coeff goes with SUM only");
    tn_array *result = NULL;
    for (int i = 0; i < layer->bottom_count; i++) {
        layer_match_shapes(layer, 0, i);
        tn_array *x = layer->bottoms[i];
        if (factors && operation == ELTWISE_SUM)
            x = tn_mul_scalar(x, pb_real_at(layer->options, "coeff", (size_t)i));
        if (i == 0)
            result = x;
        else if (operation == ELTWISE_MAX) /* a tie's gradient goes to the second bottom, as in Caffe */
            result = tn_where(i == 1 ? tn_less_equal(result, x) : tn_less(result, x), x, result);
        else
            result = operation == ELTWISE_PRODUCT ? tn_mul(result, x) : tn_add(result, x);
    }
    layer->tops[0] = result;
}

static void build_softmax(Layer *layer) {
    layer->tops[0] = tn_softmax(layer->bottoms[0], layer_axis(layer, layer->bottoms[0], "axis"));
}

static void build_mvn(Layer *layer) {
    tn_array *rows = layer_rows(layer->bottoms[0], pb_bool(layer->options, "across_channels") ? 1 : 2);
    rows = pb_bool(layer->options, "normalize_variance") ? tn_mean_variance_norm(rows, TN_DIMS(1), option(layer, "eps"))
                                                         : tn_sub(rows, tn_mean(rows, TN_DIMS(1), true));
    layer->tops[0] = tn_reshape(rows, tn_shape(layer->bottoms[0]));
}

const LayerKind caffe_elementwise_layers[] = {
    {"AbsVal", "", {1, 1}, {1, 1}, .build = build_abs},
    {"BNLL", "", {1, 1}, {1, 1}, .build = build_bnll},
    {"Clip", "clip_param", {1, 1}, {1, 1}, .build = build_clip},
    {"Dropout", "dropout_param", {1, 1}, {1, 1}, .build = build_dropout},
    {"Eltwise", "eltwise_param", {2, MANY}, {1, 1}, .build = build_eltwise},
    {"ELU", "elu_param", {1, 1}, {1, 1}, .build = build_elu},
    {"Exp", "exp_param", {1, 1}, {1, 1}, .build = build_exp},
    {"Log", "log_param", {1, 1}, {1, 1}, .build = build_log},
    {"MVN", "mvn_param", {1, 1}, {1, 1}, .build = build_mvn},
    {"Power", "power_param", {1, 1}, {1, 1}, .build = build_power},
    {"ReLU", "relu_param", {1, 1}, {1, 1}, .build = build_relu},
    {"Sigmoid", "", {1, 1}, {1, 1}, .build = build_sigmoid},
    {"Softmax", "softmax_param", {1, 1}, {1, 1}, .build = build_softmax},
    {"Swish", "swish_param", {1, 1}, {1, 1}, .build = build_swish},
    {"TanH", "", {1, 1}, {1, 1}, .build = build_tanh},
    {"Threshold", "threshold_param", {1, 1}, {1, 1}, .build = build_threshold},
    {0}};
