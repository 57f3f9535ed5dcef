/* Windows, Fourier transforms and mel filters. A transform is a product with its matrix. */
#include "formats/onnx/operator.h"

#include <math.h>

#define TURN 6.283185307179586

enum { MAX_TRANSFORM = 1 << 13 /* its matrix has the square of this */ };

static int64_t read_length(Call *call, int index, const char *name, int64_t otherwise, int64_t limit) {
    int64_t length = call_read_int(call, index, otherwise);
    if (length < 1)
        CALL_MALFORMED(call, "%s must be given, and positive", name);
    if (length > limit)
        CALL_UNSUPPORTED(call, "%s is %lld, and more than %lld is not supported", name, (long long)length,
                         (long long)limit);
    return length;
}

/* A table as an output of the type that the node asks for. */
static tn_array *table_output(Call *call, Reals table, tn_dims shape) {
    call->type = call_type(call, "output_datatype", ONNX_FLOAT);
    tn_array *like = tn_full(call->job.context, onnx_type_info(call->type).carrier, TN_NO_DIMS, 0);
    return call_converted(call, call_real_array(call, table.at, shape, like));
}

static tn_array *cosine_window(Call *call, double constant, double first, double second) {
    Reals window = call_new_reals(call, read_length(call, 0, "size", 0, MAX_HOST_COUNT));
    double period = (double)max64(window.count - !call_int(call, "periodic", 1), 1);
    for (int64_t i = 0; i < window.count; i++)
        window.at[i] = constant - first * cos(TURN * (double)i / period) + second * cos(2 * TURN * (double)i / period);
    return table_output(call, window, TN_DIMS(window.count));
}

static tn_array *hann_window(Call *call) {
    return cosine_window(call, 0.5, 0.5, 0);
}

static tn_array *hamming_window(Call *call) {
    double alpha = call->opset < 29 ? 25.0 / 46 : 0.54;
    return cosine_window(call, call_real(call, "alpha", alpha), call_real(call, "beta", 1 - alpha), 0);
}

static tn_array *blackman_window(Call *call) {
    return cosine_window(call, 0.42, 0.5, 0.08);
}

/* The first `bins` of a transform of `length` points, without scaling. x is [..., points, 1 or 2]. */
static tn_array *transform(Call *call, tn_array *x, int64_t length, int64_t bins, bool inverse) {
    int last = tn_rank(call_check(call, x)) - 1;
    if (!is_real_array(x) || (tn_dim(x, last) != 1 && tn_dim(x, last) != 2))
        CALL_MALFORMED(call, "the signal must hold reals, with 1 or 2 of them on its last axis");
    Reals circle = call_new_reals(call, 2 * length);
    for (int64_t i = 0; i < length; i++) {
        circle.at[i] = cos(TURN * (double)i / (double)length);
        circle.at[length + i] = sin(TURN * (double)i / (double)length) * (inverse ? 1 : -1);
    }
    x = tn_slice(x, last - 1, 0, length, 1);
    tn_array *points = along_axis(tn_arange(call->job.context, TN_I32, tn_dim(x, last - 1)), 0, 2);
    tn_array *angles = with_number(tn_rem, tn_mul(points, tn_arange(call->job.context, TN_I32, bins)), (double)length);
    tn_array *cosines = tn_gather(call_real_array(call, circle.at, TN_DIMS(length), x), angles, 0);
    tn_array *sines = tn_gather(call_real_array(call, circle.at + length, TN_DIMS(length), x), angles, 0);
    tn_array *parts[] = {tn_matmul(take_at(x, last, 0), cosines), tn_matmul(take_at(x, last, 0), sines)};
    if (tn_dim(x, last) == 2) {
        parts[0] = tn_sub(parts[0], tn_matmul(take_at(x, last, 1), sines));
        parts[1] = tn_add(parts[1], tn_matmul(take_at(x, last, 1), cosines));
    }
    for (int i = 0; i < 2; i++)
        parts[i] = insert_axis(call, call_check(call, parts[i]), last);
    return call_check(call, tn_concat(parts, 2, last));
}

/* The real signal of half a spectrum, in which a bin also stands for its mirror image. */
static tn_array *real_signal(Call *call, tn_array *half, int64_t length) {
    half = call_check(call, tn_slice(half, -2, 0, length / 2 + 1, 1));
    tn_array *doubled = tn_mul_scalar(positions_along(half, tn_rank(half) - 2), 2);
    tn_array *mirrored = with_number(tn_not_equal, with_number(tn_rem, doubled, (double)length), 0);
    return tn_slice(transform(call, tn_where(mirrored, tn_add(half, half), half), length, length, true), -1, 0, 1, 1);
}

static tn_array *dft(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, TN_MAX_RANK);
    int last = tn_rank(x) - 1;
    int axis = call_axis(call, call->opset < 20 ? call_int(call, "axis", 1) : call_read_int(call, 2, -2), last + 1);
    if (axis == last)
        CALL_MALFORMED(call, "the last axis holds real and imaginary parts, and can't be transformed");
    bool inverse = call_int(call, "inverse", 0) != 0, half = call_int(call, "onesided", 0) != 0;
    int64_t points = tn_dim(x, axis);
    int64_t length = read_length(call, 1, "dft_length", half && inverse ? 2 * (points - 1) : points, MAX_TRANSFORM);
    x = move_axis(x, axis, last - 1);
    x = half && inverse ? real_signal(call, x, length)
                        : transform(call, x, length, half ? length / 2 + 1 : length, inverse);
    return move_axis(call_check(call, inverse ? with_number(tn_div, x, (double)length) : x), last - 1, axis);
}

static tn_array *stft(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, 3), *window = call_has_input(call, 2) ? call_ranked(call, 2, 1, 1) : NULL;
    x = tn_rank(x) == 2 ? insert_axis(call, x, 2) : x; /* PyTorch leaves out the axis of parts */
    int64_t step = read_length(call, 1, "frame_step", 0, INT32_MAX);
    int64_t length = read_length(call, 3, "frame_length", window ? tn_size(window) : tn_dim(x, 1), MAX_TRANSFORM);
    if (window && tn_size(window) != length)
        CALL_MALFORMED(call, "the window's length is not frame_length");
    tn_array *frames = tn_unfold(x, 1, length, step, 1);
    frames = tn_transpose(window ? tn_mul(frames, window) : frames, 2, 3);
    return transform(call, frames, length, call_int(call, "onesided", 1) ? length / 2 + 1 : length, false);
}

/* The triangles' corners lie on whole bins, and the last falls short of the upper edge, as in ONNX Runtime. */
static tn_array *mel_weights(Call *call) {
    int64_t bands = read_length(call, 0, "num_mel_bins", 0, MAX_HOST_COUNT);
    int64_t length = read_length(call, 1, "dft_length", 0, MAX_HOST_COUNT), bins = length / 2 + 1;
    double rate = (double)read_length(call, 2, "sample_rate", 0, INT64_MAX);
    double low = log1p(call_read_real(call, 3, NAN) / 700), high = log1p(call_read_real(call, 4, NAN) / 700);
    Reals weights = call_new_reals(call, bins * bands);
    for (int64_t band = 0; band < bands; band++) {
        int64_t corners[3];
        for (int i = 0; i < 3; i++) {
            double hertz = 700 * expm1(low + (high - low) * (double)(band + i) / (double)(bands + 2));
            double bin = floor((double)(length + 1) * hertz / rate);
            if (!(low <= high && bin >= 0 && bin < (double)bins))
                CALL_MALFORMED(call, "the edges must rise, and lie between 0 and half the sample rate");
            corners[i] = (int64_t)bin;
        }
        for (int64_t bin = corners[0]; bin < corners[2]; bin++) {
            int64_t foot = corners[bin < corners[1] ? 0 : 2];
            weights.at[bin * bands + band] = (double)(bin - foot) / (double)(corners[1] - foot);
        }
        weights.at[corners[1] * bands + band] = 1;
    }
    return table_output(call, weights, TN_DIMS(bins, bands));
}

const Operator signal_operators[] = {
    {"HannWindow", hann_window, .attributes = "output_datatype periodic"},
    {"HammingWindow", hamming_window, .attributes = "alpha beta output_datatype periodic"},
    {"BlackmanWindow", blackman_window, .attributes = "output_datatype periodic"},
    {"DFT", dft, "axis inverse onesided", .flags = TAKES_SETTINGS},
    {"STFT", stft, "onesided", .flags = TAKES_SETTINGS},
    {"MelWeightMatrix", mel_weights, "output_datatype", .flags = TAKES_SETTINGS},
    {.name = NULL},
};
