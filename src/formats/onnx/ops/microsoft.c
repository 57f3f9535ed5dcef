/* The operators of the domain com.microsoft that ONNX Runtime's quantisers write. */
#include "formats/onnx/ops/quantization.h"

/* ---- Weights in blocks ---- */

/* An input as [rows, blocks, width], whatever shape it is stored in. */
static tn_array *in_blocks(Call *call, int index, int64_t rows, int64_t blocks, int64_t width) {
    tn_array *x = call_input(call, index);
    tn_dims shape = TN_DIMS(rows, blocks, width);
    if (tn_size(x) != shape_count(shape))
        CALL_MALFORMED(call, "input %d has the shape %s, but N, K, bits and block_size ask for %s", index,
                       dims_text(tn_shape(x)).text, dims_text(shape).text);
    return call_check(call, tn_reshape(x, shape));
}

/* Likewise for numbers that share bytes, from the lowest bits up. Each block starts with a new byte. */
static tn_array *unpacked(Call *call, int index, int64_t rows, int64_t blocks, int64_t width, int bits) {
    if (call_value(call, index)->type != ONNX_UINT8)
        CALL_MALFORMED(call, "input %d must be uint8", index);
    int count = 8 / bits;
    int64_t size = ceil_div(width, count);
    tn_array *bytes = insert_axis(call, tn_cast(in_blocks(call, index, rows, blocks, size), TN_I32), 3), *parts[4];
    for (int i = 0; i < count; i++)
        parts[i] = with_number(tn_and, with_number(tn_div, bytes, 1 << (i * bits)), (1 << bits) - 1);
    return tn_slice(tn_reshape(tn_concat(parts, count, 3), TN_DIMS(rows, blocks, size * count)), 2, 0, width, 1);
}

static tn_array *matmul_n_bits(Call *call) {
    enum { DATA, WEIGHT, SCALES, ZERO_POINTS, GROUPS, BIAS };
    int64_t depth = call_positive(call, "K"), rows = call_positive(call, "N"), bits = call_int(call, "bits", 4);
    int64_t block = call_positive(call, "block_size"), blocks = ceil_div(depth, block);
    if (bits != 2 && bits != 4 && bits != 8)
        CALL_UNSUPPORTED(call, "weights of %lld bits are not supported; these are: 2 4 8", (long long)bits);
    tn_array *x = call_ranked(call, DATA, 1, TN_MAX_RANK), *scales = in_blocks(call, SCALES, rows, blocks, 1);
    tn_array *levels = unpacked(call, WEIGHT, rows, blocks, block, (int)bits);
    tn_array *zeros = tn_broadcast(tn_scalar_like(scales, 1 << (bits - 1)), tn_shape(scales));
    if (call_has_input(call, ZERO_POINTS))
        zeros = call->inputs[ZERO_POINTS]->type == ONNX_UINT8
                    ? tn_transpose(unpacked(call, ZERO_POINTS, rows, 1, blocks, (int)bits), 1, 2)
                    : in_blocks(call, ZERO_POINTS, rows, blocks, 1);
    if (call_has_input(call, GROUPS)) { /* each position names its block */
        tn_array *groups = tn_slice(call_ranked(call, GROUPS, 1, 1), 0, 0, depth, 1);
        levels = tn_slice(tn_reshape(levels, TN_DIMS(rows, blocks * block, 1)), 1, 0, depth, 1);
        scales = tn_gather(scales, groups, 1);
        zeros = tn_gather(zeros, groups, 1);
    }
    tn_array *weight = tn_slice(tn_reshape(tn_mul(tn_sub(levels, zeros), scales), TN_DIMS(rows, -1)), 1, 0, depth, 1);
    tn_array *y = tn_matmul(x, tn_transpose(weight, 0, 1));
    return call_has_input(call, BIAS) ? tn_add(y, call_input(call, BIAS)) : y;
}

/* ---- Operators on triples of values, scale and zero point ---- */

static tn_array *reals_at(Call *call, int index) {
    return call_check(call,
                      tn_mul(quantized_steps(call, index, index + 2, 1), quantized_setting(call, index + 1, NULL, 0)));
}

/* The result, by the scale at `index` and the zero point after it. */
static tn_array *levels_by(Call *call, tn_array *y, int index) {
    return quantized_levels(call, tn_div(call_check(call, y), quantized_setting(call, index, NULL, 0)),
                            call_has_input(call, index + 1) ? quantized_setting(call, index + 1, NULL, 0) : NULL);
}

static tn_array *unary(Call *call) {
    return levels_by(call, call->known->unary(reals_at(call, 0)), 3);
}

static tn_array *binary(Call *call) {
    return levels_by(call, call->known->binary(reals_at(call, 0), reals_at(call, 3)), 6);
}

static tn_array *leaky_relu(Call *call) {
    tn_array *x = reals_at(call, 0);
    return levels_by(call, tn_where(with_number(tn_less, x, 0), tn_mul_scalar(x, call_real(call, "alpha", 0.01)), x),
                     3);
}

static tn_array *global_average(Call *call) {
    int rank = tn_rank(call_ranked(call, 0, 3, TN_MAX_RANK)), first = call_int(call, "channels_last", 0) ? 1 : 2;
    return levels_by(call, tn_mean(reals_at(call, 0), axis_range(first, first + rank - 2), true), 3);
}

static tn_array *softmax(Call *call) {
    tn_array *x = reals_at(call, 0);
    int axis = call_axis(call, call_int(call, "axis", -1), tn_rank(x));
    if (call_int(call, "opset", 13) >= 13)
        return levels_by(call, tn_softmax(x, axis), 3);
    tn_array *rows = tn_reshape(x, TN_DIMS(length_of_axes(x, 0, axis), length_of_axes(x, axis, tn_rank(x))));
    return levels_by(call, tn_reshape(tn_softmax(rows, 1), tn_shape(x)), 3);
}

static tn_array *concat(Call *call) {
    call->type = call_value(call, 2)->type;
    int count = call->input_count / 3;
    tn_array **parts = ARENA_NEW(call->job.arena, tn_array *, count);
    for (int i = 0; i < count; i++)
        parts[i] = reals_at(call, 2 + 3 * i);
    int axis = call_axis(call, call_int(call, "axis", 0), call->inputs[2]->shape.count);
    return levels_by(call, tn_concat(parts, count, axis), 0);
}

/* Without a scale for it, the result is real. */
static tn_array *gemm(Call *call) {
    call_ranked(call, 0, 2, 2);
    call_ranked(call, 3, 2, 2);
    bool turned = call_int(call, "transB", 0) != 0;
    tn_array *a = quantized_steps(call, 0, 2, 0), *b = quantized_steps(call, 3, 5, !turned);
    tn_array *sums =
        tn_matmul(call_int(call, "transA", 0) ? tn_transpose(a, 0, 1) : a, turned ? tn_transpose(b, 0, 1) : b);
    sums = call_check(call, call_has_input(call, 6) ? tn_add(sums, call_input(call, 6)) : sums);
    tn_array *factor = tn_mul(quantized_setting(call, 1, NULL, 0), quantized_setting(call, 4, sums, 1));
    tn_array *y = tn_mul(sums, tn_mul_scalar(factor, call_real(call, "alpha", 1)));
    call->type = call_has_input(call, 7) ? call_value(call, 8)->type : ONNX_FLOAT;
    return call_has_input(call, 7) ? levels_by(call, y, 7) : y;
}

const Operator microsoft_operators[] = {
    /* accuracy_level only allows less accuracy. */
    {"MatMulNBits", matmul_n_bits, "K N accuracy_level bits block_size", .flags = TAKES_SETTINGS},
    {"QuantizeLinear", quantize_linear, "axis", .flags = TAKES_SETTINGS},
    {"DequantizeLinear", dequantize_linear, "axis", .flags = TAKES_SETTINGS},
    {"QGemm", gemm, "alpha transA transB", .flags = TAKES_SETTINGS},
    {"QLinearAdd", binary, .flags = TAKES_SETTINGS, .binary = tn_add},
    {"QLinearMul", binary, .flags = TAKES_SETTINGS, .binary = tn_mul},
    {"QLinearSigmoid", unary, .flags = TAKES_SETTINGS, .unary = tn_sigmoid},
    {"QLinearLeakyRelu", leaky_relu, "alpha", .flags = TAKES_SETTINGS},
    {"QLinearGlobalAveragePool", global_average, "channels_last", .flags = TAKES_SETTINGS},
    {"QLinearSoftmax", softmax, "axis opset", .flags = TAKES_SETTINGS},
    {"QLinearConcat", concat, "axis", .flags = TAKES_SETTINGS},
    {.name = NULL},
};
