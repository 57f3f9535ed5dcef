/* Activations with settings, the softmax family and dropout. */
#include "formats/onnx/operator.h"

#include <math.h>

static tn_array *leaky_relu(Call *call) {
    return tn_leaky_relu(call_input(call, 0), call_real(call, "alpha", 0.01));
}

static tn_array *prelu(Call *call) {
    tn_array *x = call_input(call, 0), *slope = call_input(call, 1);
    if (call->opset < 7 && tn_rank(slope) == 1 && tn_rank(x) > 1)
        slope = along_axis(slope, 1, tn_rank(x));
    return tn_where(with_number(tn_greater, x, 0), x, tn_mul(x, slope));
}

static tn_array *elu(Call *call) {
    return tn_elu(call_input(call, 0), call_real(call, "alpha", 1));
}

static tn_array *selu(Call *call) {
    return tn_mul_scalar(tn_elu(call_input(call, 0), call_real(call, "alpha", 1.67326319217681884765625)),
                         call_real(call, "gamma", 1.05070102214813232421875));
}

static tn_array *celu(Call *call) {
    tn_array *x = call_input(call, 0);
    double alpha = call_real(call, "alpha", 1);
    tn_array *below = tn_mul_scalar(tn_expm1(tn_mul_scalar(tn_clamp(x, -INFINITY, 0), 1 / alpha)), alpha);
    return tn_where(with_number(tn_greater, x, 0), x, below);
}

static tn_array *gelu(Call *call) {
    tn_array *x = call_input(call, 0);
    if (call_choice(call, "approximate", "none tanh") == 0)
        return tn_gelu(x);
    tn_array *cubic = tn_mul(x, tn_add_scalar(tn_mul_scalar(tn_square(x), 0.044715), 1));
    return tn_mul(x, tn_sigmoid(tn_mul_scalar(cubic, 2 * 0.7978845608028654))); /* (1 + tanh z) / 2 = sigmoid 2z */
}

static tn_array *swish(Call *call) {
    tn_array *x = call_input(call, 0);
    return tn_mul(x, tn_sigmoid(tn_mul_scalar(x, call_real(call, "alpha", 1))));
}

static tn_array *mish(Call *call) {
    tn_array *x = call_input(call, 0);
    return tn_mul(x, tn_tanh(tn_softplus(x)));
}

static tn_array *ramp(tn_array *x, double slope, double offset) {
    return tn_clamp(tn_add_scalar(tn_mul_scalar(x, slope), offset), 0, 1);
}

static tn_array *hard_sigmoid(Call *call) {
    return ramp(call_input(call, 0), call_real(call, "alpha", 0.2), call_real(call, "beta", 0.5));
}

static tn_array *hard_swish(Call *call) {
    tn_array *x = call_input(call, 0);
    return tn_mul(x, ramp(x, 1.0 / 6, 0.5));
}

static tn_array *softsign(Call *call) {
    tn_array *x = call_input(call, 0);
    return tn_div(x, tn_add_scalar(tn_abs(x), 1));
}

static tn_array *thresholded_relu(Call *call) {
    tn_array *x = call_input(call, 0);
    return where_else(with_number(tn_greater, x, call_real(call, "alpha", 1)), x, 0);
}

static tn_array *shrink(Call *call) {
    tn_array *x = call_input(call, 0);
    x = is_real_array(x) ? x : tn_cast(x, TN_F64);
    double bias = call_real(call, "bias", 0), limit = call_real(call, "lambd", 0.5);
    return tn_where(with_number(tn_less, x, -limit), tn_add_scalar(x, bias),
                    where_else(with_number(tn_greater, x, limit), tn_add_scalar(x, -bias), 0));
}

/* Before opset 13, these work on all the axes from `axis` on at once. */
static tn_array *over_classes(Call *call, tn_array *(*function)(tn_array *, int)) {
    tn_array *x = call_input(call, 0);
    int rank = tn_rank(x), axis = call_axis(call, call_int(call, "axis", call->opset < 13 ? 1 : -1), rank);
    if (tn_size(x) == 0)
        return x;
    if (call->opset >= 13 || axis == rank - 1)
        return function(x, axis);
    return tn_reshape(function(tn_reshape(x, TN_DIMS(length_of_axes(x, 0, axis), -1)), 1), tn_shape(x));
}

static tn_array *first_maximum(tn_array *x, int axis) {
    return tn_equal(positions_along(x, axis), tn_argmax(x, TN_DIMS(axis), true));
}

static tn_array *softmax(Call *call) {
    return over_classes(call, tn_softmax);
}

static tn_array *log_softmax(Call *call) {
    return over_classes(call, tn_log_softmax);
}

static tn_array *hardmax(Call *call) {
    return over_classes(call, first_maximum);
}

/* It acts when the model is being trained, whatever mode it was exported in. */
static tn_array *dropout(Call *call) {
    tn_array *x = call_input(call, 0);
    tn_params *params = call->build->pass->params;
    double rate = call->opset < 12 ? call_real(call, "ratio", 0.5) : call_read_real(call, 1, 0.5);
    if (call->build->pass->once && rate != 0 && call_read_int(call, 2, 0))
        CALL_UNSUPPORTED(call,
                         "training_mode is on, so the result would be random; export the model in evaluation mode");
    tn_array *y = tn_params_training(params) && call->origin == FROM_INPUTS ? tn_dropout(params, x, rate) : x;
    if (call_wants_output(call, 1))
        call_output(call, 1, tn_or(with_number(tn_not_equal, y, 0), tn_equal(x, y)),
                    call->opset < 10 ? call->type : ONNX_BOOL);
    return y;
}

static tn_array *gated(Call *call, tn_array *gate) {
    if (!dims_equal(call_value(call, 0)->shape, call_value(call, 1)->shape))
        CALL_MALFORMED(call, "its two inputs must have one shape");
    return tn_mul(gate, call_input(call, 1));
}

static tn_array *gated_gelu(Call *call) {
    return gated(call, gelu(call));
}

static tn_array *gated_swish(Call *call) {
    return gated(call, swish(call));
}

const Operator activation_operators[] = {
    {"LeakyRelu", leaky_relu, .attributes = "alpha"},
    {"PRelu", .build = prelu},
    {"Elu", elu, .attributes = "alpha"},
    {"Selu", selu, .attributes = "alpha gamma"},
    {"Celu", celu, .attributes = "alpha"},
    {"GeGLU", gated_gelu, .attributes = "approximate"},
    {"SwiGLU", gated_swish, .attributes = "alpha"},
    {"Gelu", gelu, .attributes = "approximate"},
    {"Swish", swish, .attributes = "alpha"},
    {"Mish", .build = mish},
    {"HardSigmoid", hard_sigmoid, .attributes = "alpha beta"},
    {"HardSwish", .build = hard_swish},
    {"Softsign", .build = softsign},
    {"ThresholdedRelu", thresholded_relu, .attributes = "alpha"},
    {"Shrink", shrink, .attributes = "bias lambd"},
    {"Softmax", softmax, .attributes = "axis"},
    {"LogSoftmax", log_softmax, .attributes = "axis"},
    {"Hardmax", hardmax, .attributes = "axis"},
    {"Dropout", dropout, "ratio seed", .flags = TAKES_SETTINGS},
    {.name = NULL},
};
