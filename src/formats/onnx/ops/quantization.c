/* Quantised operators. Levels stay f32 from one to the next, and weights stay formulas of their packed bytes. */
#include "formats/onnx/ops/quantization.h"

#include "formats/onnx/ops/integer_product.h"

#include <math.h>

enum { BYTE_TERM = 255 * 128, DEEPEST_IN_I32 = INT32_MAX / BYTE_TERM };

tn_array *quantized_by_blocks(Call *call, int index, tn_array *values, const tn_array *x, int axis, int64_t block) {
    tn_dims needed = tn_shape(x);
    needed.at[axis] = ceil_div(needed.at[axis], block);
    if (!dims_equal(needed, tn_shape(values)))
        CALL_MALFORMED(call, "input %d has the shape %s, but blocks of %lld need %s", index,
                       dims_text(tn_shape(values)).text, (long long)block, dims_text(needed).text);
    int64_t outer = length_of_axes(values, 0, axis), inner = length_of_axes(values, axis + 1, needed.count);
    int64_t blocks = needed.at[axis], length = tn_dim(x, axis);
    block = min64(block, length);
    values = tn_broadcast(tn_reshape(values, TN_DIMS(outer, blocks, 1, inner)), TN_DIMS(outer, blocks, block, inner));
    needed.at[axis] = blocks * block;
    return tn_slice(tn_reshape(values, needed), axis, 0, length, 1);
}

tn_array *quantized_setting(Call *call, int index, tn_array *x, int64_t axis) {
    tn_array *values = call_numbers(call, index);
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
    tn_array *x = call_numbers(call, index);
    if (!is_real_array(x))
        x = call_check(call, tn_cast(x, onnx_is_small_integer(call->inputs[index]->type) ? TN_F32 : TN_I32));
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
    call->is_whole = true;
    return tn_clamp(where_else(tn_equal(levels, levels), levels, 0), info.is_signed ? -top : 0, top - 1);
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

/* The range of an input of 8 bits or fewer: that of its type, or of its contents if it is a constant list or small. */
static void find_range(Call *call, int index, int64_t *low, int64_t *high) {
    const Value *value = call_value(call, index);
    TypeInfo info = onnx_type_info(value->type);
    if (!onnx_is_small_integer(value->type))
        CALL_MALFORMED(call, "input %d is %s, but must hold integers of 8 bits or fewer", index, info.name);
    *high = (1 << (info.bits - info.is_signed)) - 1;
    *low = info.is_signed ? -*high - 1 : 0;
    bool is_known = value->origin == FROM_CONSTANTS && value->contents && (!value->costly || value->shape.count == 1);
    int64_t count = is_known ? shape_count(value->shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t element = element_as_int(value->contents, info.carrier, i);
        *low = i ? min64(*low, element) : element;
        *high = i ? max64(*high, element) : element;
    }
}

static int64_t most_steps(Call *call, int index, int zero_index) {
    int64_t low, high, lowest_zero = 0, highest_zero = 0;
    find_range(call, index, &low, &high);
    if (call_has_input(call, zero_index)) {
        if (call->inputs[zero_index]->type != call->inputs[index]->type)
            CALL_MALFORMED(call, "input %d and its zero point differ in type", index);
        find_range(call, zero_index, &lowest_zero, &highest_zero);
    }
    return max64(max64(high - lowest_zero, highest_zero - low), 1);
}

tn_array *quantized_sums(Call *call, tn_array *product, int second, int second_zero) {
    int64_t largest_term = most_steps(call, 0, 2) * most_steps(call, second, second_zero);
    return call_check(call, integer_product(call, product, largest_term));
}

static tn_array *conv_sums(Call *call, int second, int second_zero) {
    tn_array *x = quantized_steps(call, 0, 2, 1), *weight = quantized_steps(call, second, second_zero, 0);
    return quantized_sums(call, call_convolve(call, x, weight), second, second_zero);
}

static bool has_only_zeros(Call *call, int index) {
    int64_t low = 0, high = 0;
    if (call_has_input(call, index) && call->inputs[index]->type == ONNX_INT8)
        find_range(call, index, &low, &high);
    return (!call_has_input(call, index) || call->inputs[index]->type == ONNX_INT8) && !low && !high;
}

/* Unsigned levels times signed weights stay a product of bytes, from which the levels' zero point is taken after. */
static tn_array *matmul_sums(Call *call, int second, int second_zero) {
    tn_array *a = call_numbers(call, 0), *b = call_numbers(call, second);
    bool is_of_bytes = call->inputs[0]->type == ONNX_UINT8 && call->inputs[second]->type == ONNX_INT8 &&
                       call->inputs[second]->origin == FROM_WEIGHTS && has_only_zeros(call, second_zero) &&
                       is_real_array(b) && tn_rank(a) > 1 && tn_rank(b) > 1 && tn_dim(b, -2) <= DEEPEST_IN_I32;
    if (!is_of_bytes) {
        tn_array *product = tn_matmul(quantized_steps(call, 0, 2, -2), quantized_steps(call, second, second_zero, -1));
        return quantized_sums(call, product, second, second_zero);
    }
    most_steps(call, 0, 2); /* for its checks */
    tn_array *sums =
        call_check(call, integer_product(call, tn_matmul(tn_cast(tn_cast(a, TN_U8), TN_F32), b), BYTE_TERM));
    if (!call_has_input(call, 2))
        return sums;
    tn_dtype type = tn_type(sums);
    return tn_sub(
        sums, tn_mul(tn_cast(quantized_setting(call, 2, a, -2), type), tn_sum(tn_cast(b, type), TN_DIMS(-2), true)));
}

static tn_array *integer_matmul(Call *call) {
    call->type = ONNX_INT32;
    call->is_whole = true;
    return matmul_sums(call, 1, 3);
}

static tn_array *integer_conv(Call *call) {
    call->type = ONNX_INT32;
    call->is_whole = true;
    return conv_sums(call, 1, 3);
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
    bool has_reals = onnx_type_info(call->inputs[0]->type).is_real || onnx_type_info(call->inputs[3]->type).is_real;
    tn_array *sums = has_reals ? tn_matmul(quantized_steps(call, 0, 2, -2), quantized_steps(call, 3, 5, -1))
                               : matmul_sums(call, 3, 5);
    return requantize(call, sums, -2, -1);
}

static tn_array *quantized_conv(Call *call) {
    tn_array *sums = conv_sums(call, 3, 5);
    if (call_has_input(call, 8))
        sums = tn_add(tn_cast(sums, TN_I32), quantized_setting(call, 8, sums, 1));
    return requantize(call, sums, 1, 1);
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
