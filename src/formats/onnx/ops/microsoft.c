/* The operators of the domain com.microsoft that ONNX Runtime's quantisers write. */
#include "formats/onnx/ops/quantization.h"

#include "graph/build.h"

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

static int read_bits(Call *call) {
    int64_t bits = call_int(call, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        CALL_UNSUPPORTED(call, "weights of %lld bits are not supported; these are: 2 4 8", (long long)bits);
    return (int)bits;
}

/* The first `width` numbers along the last axis, which share bytes from the lowest bits up, less `zero`. */
static tn_array *split_bytes(Call *call, int index, tn_array *bytes, int64_t width, int zero) {
    if (call->inputs[index]->type != ONNX_UINT8)
        CALL_MALFORMED(call, "input %d must be uint8", index);
    int bits = read_bits(call), last = tn_rank(bytes) - 1;
    tn_dims shape = tn_shape(bytes);
    shape.at[last] *= 8 / bits;
    return call_check(call, tn_slice(node_unpack(bytes, TN_F32, shape, bits, false, zero), last, 0, width, 1));
}

/* As in_blocks, for numbers that share bytes. Each block starts with a new byte. */
static tn_array *unpacked(Call *call, int index, int64_t rows, int64_t blocks, int64_t width, int zero) {
    tn_array *bytes = in_blocks(call, index, rows, blocks, ceil_div(width, 8 / read_bits(call)));
    return split_bytes(call, index, bytes, width, zero);
}

/* Without zero points, the zero of packed numbers is in the middle of their range. */
static int implied_zero(Call *call, int zero_index) {
    return call_has_input(call, zero_index) ? 0 : 1 << (read_bits(call) - 1);
}

static tn_array *matmul_n_bits(Call *call) {
    enum { DATA, WEIGHT, SCALES, ZERO_POINTS, GROUPS, BIAS };
    int64_t depth = call_positive(call, "K"), rows = call_positive(call, "N");
    int64_t block = call_positive(call, "block_size"), blocks = ceil_div(depth, block);
    tn_array *x = call_ranked(call, DATA, 1, TN_MAX_RANK), *scales = in_blocks(call, SCALES, rows, blocks, 1);
    tn_array *steps = unpacked(call, WEIGHT, rows, blocks, block, implied_zero(call, ZERO_POINTS)), *zeros = NULL;
    if (call_has_input(call, ZERO_POINTS))
        zeros = call->inputs[ZERO_POINTS]->type == ONNX_UINT8
                    ? tn_transpose(unpacked(call, ZERO_POINTS, rows, 1, blocks, 0), 1, 2)
                    : in_blocks(call, ZERO_POINTS, rows, blocks, 1);
    if (call_has_input(call, GROUPS)) { /* each position names its block */
        tn_array *groups = tn_slice(call_ranked(call, GROUPS, 1, 1), 0, 0, depth, 1);
        steps = tn_slice(tn_reshape(steps, TN_DIMS(rows, blocks * block, 1)), 1, 0, depth, 1);
        scales = tn_gather(scales, groups, 1);
        zeros = zeros ? tn_gather(zeros, groups, 1) : NULL;
    }
    steps = zeros ? tn_sub(steps, zeros) : steps;
    tn_array *weight = tn_slice(tn_reshape(tn_mul(steps, scales), TN_DIMS(rows, -1)), 1, 0, depth, 1);
    tn_array *y = tn_matmul(x, tn_transpose(weight, 0, 1));
    return call_has_input(call, BIAS) ? tn_add(y, call_input(call, BIAS)) : y;
}

/* Only uint8 holds several numbers in an element. */
static tn_array *gather_blocks(Call *call) {
    enum { DATA, INDICES, SCALES, ZERO_POINTS };
    tn_array *levels = call_ranked(call, DATA, 1, TN_MAX_RANK);
    int rank = tn_rank(levels), axis = call_axis(call, call_int(call, "quantize_axis", 1), rank);
    int gathered = call_axis(call, call_int(call, "gather_axis", 0), rank);
    int64_t block = call_has_attribute(call, "block_size") ? call_positive(call, "block_size") : 128;
    bool packed = call->inputs[DATA]->type == ONNX_UINT8;
    levels =
        packed ? split_bytes(call, DATA, levels, INT64_MAX, implied_zero(call, ZERO_POINTS)) : call_numbers(call, DATA);
    tn_array *scales = call_input(call, SCALES), *steps = tn_cast(levels, tn_type(scales));
    if (call_has_input(call, ZERO_POINTS)) {
        tn_array *zeros = call_ranked(call, ZERO_POINTS, rank, rank);
        zeros = packed
                    ? split_bytes(call, ZERO_POINTS, zeros, tn_dim(call_ranked(call, SCALES, rank, rank), rank - 1), 0)
                    : call_numbers(call, ZERO_POINTS);
        steps = tn_sub(steps, quantized_by_blocks(call, ZERO_POINTS, zeros, levels, axis, block));
    }
    call->type = call->inputs[SCALES]->type;
    tn_array *table = tn_mul(steps, quantized_by_blocks(call, SCALES, scales, levels, axis, block));
    return tn_gather(table, wrap_indices(call, call_input(call, INDICES), tn_dim(levels, gathered)), gathered);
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

static tn_array *average_pool(Call *call) {
    tn_array *x = reals_at(call, 0);
    int channels = call_int(call, "channels_last", 0) ? tn_rank(call_ranked(call, 0, 3, 5)) - 1 : 1;
    x = channels == 1 ? x : move_axis(x, channels, 1);
    return levels_by(call, move_axis(call_check(call, call_average_pool(call, x)), 1, channels), 3);
}

static tn_array *where(Call *call) {
    call->type = call_value(call, 1)->type;
    return levels_by(call, tn_where(call_input(call, 0), reals_at(call, 1), reals_at(call, 4)), 7);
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
    bool transposed = call_int(call, "transB", 0) != 0;
    tn_array *a = quantized_steps(call, 0, 2, 0), *b = quantized_steps(call, 3, 5, !transposed);
    tn_array *sums =
        tn_matmul(call_int(call, "transA", 0) ? tn_transpose(a, 0, 1) : a, transposed ? tn_transpose(b, 0, 1) : b);
    sums = quantized_sums(call, sums, 3, 5);
    sums = call_check(call, call_has_input(call, 6) ? tn_add(tn_cast(sums, TN_I32), call_input(call, 6)) : sums);
    tn_array *factor = tn_mul(quantized_setting(call, 1, NULL, 0), quantized_setting(call, 4, sums, 1));
    tn_array *y = tn_mul(sums, tn_mul_scalar(factor, call_real(call, "alpha", 1)));
    call->type = call_has_input(call, 7) ? call_value(call, 8)->type : ONNX_FLOAT;
    return call_has_input(call, 7) ? levels_by(call, y, 7) : y;
}

/* ---- LSTM ---- */

/* A scale or zero point for each direction, or for each of its columns, shaped to broadcast against the weight. */
static tn_array *by_direction(Call *call, int index, const tn_array *weight) {
    tn_array *values = call_ranked(call, index, 1, 2);
    int64_t directions = tn_dim(weight, 0), columns = tn_rank(values) == 2 ? tn_dim(weight, 2) : 1;
    if (tn_dim(values, 0) != directions || tn_size(values) != directions * columns)
        CALL_MALFORMED(call, "input %d has the shape %s, which doesn't fit weights of %s", index,
                       dims_text(tn_shape(values)).text, dims_text(tn_shape(weight)).text);
    return tn_reshape(values, TN_DIMS(directions, 1, columns));
}

/* An LSTM on the weights that the levels stand for. ONNX Runtime also rounds inputs and states to 8 bits, in a way
 * that the operator's definition leaves open; here they stay real. */
static tn_array *lstm(Call *call) {
    for (int index = 1, scale = 8; index <= 2; index++, scale += 2) {
        call_ranked(call, index, 3, 3);
        tn_array *levels = tn_cast(call_numbers(call, index), TN_F32);
        tn_array *steps = tn_sub(call_check(call, levels), by_direction(call, scale + 1, levels));
        tn_array *weight = tn_transpose(tn_cast(tn_mul(steps, by_direction(call, scale, levels)), TN_F32), 1, 2);
        call->inputs[index] = value_of_array(call->build, weight, ONNX_FLOAT, call->origin);
    }
    return call_lstm(call);
}

const Operator microsoft_operators[] = {
    /* accuracy_level only allows less accuracy. */
    {"MatMulNBits", matmul_n_bits, "K N accuracy_level bits block_size", .flags = TAKES_SETTINGS},
    {"GatherBlockQuantized", gather_blocks, "bits block_size gather_axis quantize_axis", .flags = TAKES_SETTINGS},
    {"QuantizeLinear", quantize_linear, "axis", .flags = TAKES_SETTINGS},
    {"DequantizeLinear", dequantize_linear, "axis", .flags = TAKES_SETTINGS},
    {"QGemm", gemm, "alpha transA transB", .flags = TAKES_SETTINGS},
    {"QLinearAdd", binary, .flags = TAKES_SETTINGS, .binary = tn_add},
    {"QLinearMul", binary, .flags = TAKES_SETTINGS, .binary = tn_mul},
    {"QLinearSigmoid", unary, .flags = TAKES_SETTINGS, .unary = tn_sigmoid},
    {"QLinearLeakyRelu", leaky_relu, "alpha", .flags = TAKES_SETTINGS},
    {"QLinearGlobalAveragePool", global_average, "channels_last", .flags = TAKES_SETTINGS},
    {"QLinearAveragePool", average_pool, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
     .flags = TAKES_SETTINGS},
    {"QLinearWhere", where, .flags = TAKES_SETTINGS},
    {"QLinearSoftmax", softmax, "axis opset", .flags = TAKES_SETTINGS},
    {"QLinearConcat", concat, "axis", .flags = TAKES_SETTINGS},
    {"DynamicQuantizeLSTM", lstm,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget", .flags = TAKES_SETTINGS},
    {.name = NULL},
};
