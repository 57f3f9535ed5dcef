/* Quantised operators. They give the specified results, but are no faster than the ones on reals. */
#include "formats/onnx/ops/quantization.h"

#include <math.h>

tn_array *quantized_by_blocks(Call *call, int index, tn_array *values, const tn_array *x, int axis, int64_t block) {
    tn_dims needed = tn_shape(x);
    needed.at[axis] = ceil_div(needed.at[axis], block);
    if (!dims_equal(needed, tn_shape(values)))
        CALL_MALFORMED(call, "input %d has the shape %s, but blocks of %lld need %s", index,
                       dims_text(tn_shape(values)).text, (long long)block, dims_text(needed).text);
    tn_array *positions = tn_arange(call->job.context, TN_I64, tn_dim(x, axis));
    return tn_gather(values, with_number(tn_div, positions, (double)block), axis);
}

tn_array *quantized_setting(Call *call, int index, tn_array *x, int64_t axis) {
    tn_array *values = call_input(call, index);
    if (tn_size(values) == 1)
        return tn_reshape(values, TN_NO_DIMS);
    if (!x)
        CALL_MALFORMED(call, "input %d must be one number, but has the shape %s", index,
                       dims_text(tn_shape(values)).text);
    int along = call_axis(call, axis, tn_rank(x));
    if (call_int(call, "block_size", 0))
        return quantized_by_blocks(call, index, values, x, along, call_positive(call, "block_size"));
    if (tn_rank(values) != 1)
        return values;
    if (tn_size(values) != tn_dim(x, along))
        CALL_MALFORMED(call, "input %d has %lld numbers, but needs 1, or one for each of the %lld along axis %d", index,
                       (long long)tn_size(values), (long long)tn_dim(x, along), along);
    return along_axis(values, along, tn_rank(x));
}

tn_array *quantized_steps(Call *call, int index, int zero_index, int64_t axis) {
    tn_array *x = call_input(call, index);
    x = is_real_array(x) ? x : tn_cast(x, TN_I32);
    return call_has_input(call, zero_index) ? tn_sub(x, quantized_setting(call, zero_index, x, axis)) : x;
}

tn_array *quantized_levels(Call *call, tn_array *scaled, tn_array *zero_point) {
    TypeInfo info = onnx_type_info(call->type);
    if (info.is_real && info.bits < 16)
        return call_converted(call, zero_point ? tn_add(scaled, zero_point) : scaled);
    if (info.is_real || info.bits > 16)
        CALL_UNSUPPORTED(call, "quantising to %s is not supported", info.name);
    double top = ldexp(1, info.bits - info.is_signed);
    tn_array *levels = zero_point ? tn_add(tn_round(scaled), zero_point) : tn_round(scaled);
    return tn_clamp(levels, info.is_signed ? -top : 0, top - 1);
}

tn_array *quantize_linear(Call *call) {
    tn_array *x = call_input(call, 0);
    int64_t axis = call_int(call, "axis", 1);
    call->type = call_has_input(call, 2) ? call->inputs[2]->type : call_type(call, "output_dtype", ONNX_UINT8);
    tn_array *scaled = tn_div(tn_cast(x, TN_F32), quantized_setting(call, 1, x, axis));
    tn_dtype precision = onnx_type_info(call_type(call, "precision", call->inputs[1]->type)).carrier;
    if (precision == TN_F16 || precision == TN_BF16)
        scaled = tn_cast(tn_cast(scaled, precision), TN_F32);
    return quantized_levels(call, scaled, call_has_input(call, 2) ? quantized_setting(call, 2, x, axis) : NULL);
}

tn_array *dequantize_linear(Call *call) {
    int64_t axis = call_int(call, "axis", 1);
    tn_array *x = quantized_steps(call, 0, 2, axis);
    call->type = call_type(call, "output_dtype", call_value(call, 1)->type);
    return tn_mul(x, quantized_setting(call, 1, x, axis));
}

static tn_array *quantize_dynamically(Call *call) {
    tn_array *x = call_input(call, 0);
    tn_array *low = tn_clamp(tn_min(x, TN_NO_DIMS, false), -INFINITY, 0);
    tn_array *span = tn_sub(tn_clamp(tn_max(x, TN_NO_DIMS, false), 0, INFINITY), low);
    tn_array *scale = where_else(with_number(tn_greater, span, 0), with_number(tn_div, span, 255), 1);
    call->type = ONNX_UINT8;
    tn_array *zero_point = quantized_levels(call, tn_div(tn_neg(low), scale), NULL);
    call_output(call, 1, scale, ONNX_FLOAT);
    call_output(call, 2, zero_point, ONNX_UINT8);
    return quantized_levels(call, tn_div(x, scale), zero_point);
}

static tn_array *integer_matmul(Call *call) {
    call->type = ONNX_INT32;
    return tn_matmul(quantized_steps(call, 0, 2, -2), quantized_steps(call, 1, 3, -1));
}

/* Sums of 8-bit products soon outgrow the integers that f32 holds. */
static tn_array *exact_convolution(Call *call, tn_array *x, tn_array *weight) {
    bool fits = length_of_axes(weight, 1, tn_rank(weight)) <= (1 << 24) / (255 * 255);
    return call_check(call, tn_cast(call_convolve(call, tn_cast(x, fits ? TN_F32 : TN_F64), weight), TN_I32));
}

static tn_array *integer_conv(Call *call) {
    call->type = ONNX_INT32;
    return exact_convolution(call, quantized_steps(call, 0, 2, 1), quantized_steps(call, 1, 3, 0));
}

/* The inputs are two triples of values, scale and zero point, then the result's scale and zero point. */
static tn_array *requantize(Call *call, tn_array *sums, int64_t first_axis, int64_t second_axis) {
    call_check(call, sums);
    tn_array *factor =
        tn_mul(quantized_setting(call, 1, sums, first_axis), quantized_setting(call, 4, sums, second_axis));
    factor = tn_div(factor, quantized_setting(call, 6, sums, first_axis));
    call->type = call_value(call, 7)->type;
    return quantized_levels(call, tn_mul(sums, factor), quantized_setting(call, 7, sums, first_axis));
}

static tn_array *quantized_matmul(Call *call) {
    return requantize(call, tn_matmul(quantized_steps(call, 0, 2, -2), quantized_steps(call, 3, 5, -1)), -2, -1);
}

static tn_array *quantized_conv(Call *call) {
    tn_array *sums = exact_convolution(call, quantized_steps(call, 0, 2, 1), quantized_steps(call, 3, 5, 0));
    return requantize(call, call_has_input(call, 8) ? tn_add(sums, quantized_setting(call, 8, sums, 1)) : sums, 1, 1);
}

#define CONV "auto_pad dilations group kernel_shape pads strides"

const Operator quantization_operators[] = {
    {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate", .flags = TAKES_SETTINGS},
    {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype", .flags = TAKES_SETTINGS},
    {"DynamicQuantizeLinear", .build = quantize_dynamically},
    {"MatMulInteger", .build = integer_matmul},
    {"ConvInteger", integer_conv, .attributes = CONV},
    {"QLinearMatMul", quantized_matmul, .flags = TAKES_SETTINGS},
    {"QLinearConv", quantized_conv, CONV, .flags = TAKES_SETTINGS},
    {.name = NULL},
};
