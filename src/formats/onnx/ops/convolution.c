/* Convolution and pooling. */
#include "formats/onnx/operator.h"

#include <math.h>

typedef enum AutoPad { PAD_AS_GIVEN, PAD_NONE, PAD_SAME_UPPER, PAD_SAME_LOWER } AutoPad;

/* Each list has a number for each spatial axis. */
typedef struct Window {
    tn_dims size, stride, dilation, before, after;
    AutoPad auto_pad;
} Window;

/* Part `part` of an attribute that has `parts` numbers for each of `axes` axes, none below `least`. */
static tn_dims spatial_list(Call *call, const char *name, int axes, int part, int parts, int64_t least) {
    Ints given = call_ints(call, name);
    if (given.count && given.count != (int64_t)axes * parts)
        CALL_MALFORMED(call, "attribute '%s' needs %d numbers", name, axes * parts);
    tn_dims list = {.count = axes};
    for (int i = 0; i < axes; i++) {
        list.at[i] = given.count ? given.at[part * axes + i] : least;
        if (list.at[i] < least || list.at[i] > MAX_HOST_COUNT)
            CALL_MALFORMED(call, "attribute '%s' is out of range", name);
    }
    return list;
}

static int64_t reach(const Window *window, int i) {
    return (window->size.at[i] - 1) * window->dilation.at[i] + 1;
}

static void share_padding(Window *window, int i, int64_t total) {
    int64_t half = floor_div(total, 2);
    window->before.at[i] = window->auto_pad == PAD_SAME_UPPER ? half : total - half;
    window->after.at[i] = total - window->before.at[i];
}

/* The size comes from `weight`, if there is one. */
static Window read_window(Call *call, tn_array *x, tn_array *weight) {
    int axes = tn_rank(x) - 2;
    if (!weight && !call_has_attribute(call, "kernel_shape"))
        CALL_MALFORMED(call, "attribute 'kernel_shape' is missing");
    Window window = {spatial_list(call, "kernel_shape", axes, 0, 1, 1),
                     spatial_list(call, "strides", axes, 0, 1, 1),
                     spatial_list(call, "dilations", axes, 0, 1, 1),
                     spatial_list(call, "pads", axes, 0, 2, 0),
                     spatial_list(call, "pads", axes, 1, 2, 0),
                     (AutoPad)call_choice(call, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")};
    for (int i = 0; i < axes; i++) {
        window.size.at[i] = weight ? min64(tn_dim(weight, 2 + i), INT32_MAX) : window.size.at[i];
        int64_t length = tn_dim(x, 2 + i), stride = window.stride.at[i];
        int64_t needed = (ceil_div(length, stride) - 1) * stride + reach(&window, i) - length;
        if (window.auto_pad != PAD_AS_GIVEN)
            share_padding(&window, i, window.auto_pad == PAD_NONE ? 0 : max64(needed, 0));
    }
    return window;
}

static tn_array *images(Call *call) {
    return call_ranked(call, 0, 3, 5);
}

/* ---- Convolution ---- */

static tn_conv_options conv_options(Call *call, const Window *window) {
    int64_t groups = call_has_attribute(call, "group") ? call_positive(call, "group") : 1;
    return (tn_conv_options){window->stride, window->before, window->after, window->dilation, .groups = groups};
}

tn_array *call_convolve(Call *call, tn_array *x, tn_array *weight) {
    images(call);
    Window window = read_window(call, call_check(call, x), call_check(call, weight));
    tn_conv_options options = conv_options(call, &window);
    return tn_conv(x, weight, &options);
}

static tn_array *add_bias(Call *call, tn_array *y) {
    return call_has_input(call, 2) ? tn_scale_bias(y, NULL, call_input(call, 2), 1) : y;
}

static tn_array *conv(Call *call) {
    return add_bias(call, call_convolve(call, call_input(call, 0), call_input(call, 1)));
}

/* Here padding is cut off the result. Where the result must grow instead, that is left to a step of its own. */
static tn_array *conv_transpose(Call *call) {
    tn_array *x = images(call), *weight = call_input(call, 1);
    Window window = read_window(call, x, weight);
    int axes = window.size.count;
    tn_dims extra = spatial_list(call, "output_padding", axes, 0, 1, 0);
    Ints wanted = call_ints(call, "output_shape");
    if (wanted.count && (wanted.count < axes || shape_count(call_dims(call, wanted)) < 0))
        CALL_MALFORMED(call, "attribute 'output_shape' needs %d lengths", axes);
    bool plain = true;
    for (int i = 0; i < axes; i++) {
        int64_t length = min64(tn_dim(x, 2 + i), INT32_MAX), stride = window.stride.at[i];
        int64_t full = (length - 1) * stride + reach(&window, i) + extra.at[i];
        if (wanted.count || window.auto_pad >= PAD_SAME_UPPER) {
            int64_t excess = full - (wanted.count ? wanted.at[wanted.count - axes + i] : length * stride);
            share_padding(&window, i, max64(excess, 0));
            extra.at[i] += max64(-excess, 0);
        }
        plain &= extra.at[i] < stride;
    }
    tn_conv_options options = conv_options(call, &window);
    if (plain)
        options.output_padding = extra;
    else
        options.padding_after = (tn_dims){.count = axes};
    tn_array *y = tn_conv_transpose(x, weight, &options);
    for (int i = 0; i < axes && !plain; i++)
        y = tn_pad(y, 2 + i, 0, extra.at[i] - window.after.at[i], 0);
    return add_bias(call, y);
}

/* ---- Pooling ---- */

static tn_pool_options pool_options(Call *call, const Window *window) {
    return (tn_pool_options){window->stride,
                             window->before,
                             window->after,
                             window->dilation,
                             .round_up = call_int(call, "ceil_mode", 0) && window->auto_pad == PAD_AS_GIVEN,
                             .exclude_padding = !call_int(call, "count_include_pad", 0)};
}

/* The windows behind `pooled`, whose elements run along a new last axis. */
static tn_array *windows_of(Call *call, tn_array *x, const Window *window, const tn_array *pooled, double filler) {
    tn_dims shape = tn_shape(pooled);
    for (int i = 0; i < window->size.count; i++) {
        int64_t needed = (shape.at[2 + i] - 1) * window->stride.at[i] + reach(window, i);
        x = tn_pad(x, 2 + i, window->before.at[i], needed - window->before.at[i] - tn_dim(x, 2 + i), filler);
        x = call_check(call, tn_unfold(x, 2 + i, window->size.at[i], window->stride.at[i], window->dilation.at[i]));
    }
    call_append(call, &shape, shape_count(window->size));
    return tn_reshape(x, shape);
}

/* Each element's place in memory, with the spatial axes in row-major or column-major order. */
static tn_array *flat_positions(tn_array *x, bool column_major) {
    tn_dims order = axis_range(0, tn_rank(x));
    for (int axis = 2; column_major && axis < order.count; axis++)
        order.at[axis] = order.count + 1 - axis;
    tn_dims stored = tn_shape(tn_permute(x, order));
    return tn_permute(tn_reshape(tn_arange(tn_context_of(x), TN_I64, tn_size(x)), stored), order);
}

static tn_array *max_pool(Call *call) {
    tn_array *x = images(call);
    x = is_real_array(x) ? x : tn_cast(x, TN_F32);
    Window window = read_window(call, x, NULL);
    tn_pool_options options = pool_options(call, &window);
    tn_array *y = call_check(call, tn_max_pool(x, window.size, &options));
    if (call_wants_output(call, 1)) {
        tn_array *positions = flat_positions(x, call_int(call, "storage_order", 0) != 0);
        tn_array *best = tn_argmax(windows_of(call, x, &window, y, -INFINITY), TN_DIMS(-1), true);
        tn_array *found = tn_gather_along(windows_of(call, positions, &window, y, 0), best, -1);
        call_output(call, 1, tn_reshape(found, tn_shape(y)), ONNX_INT64);
    }
    return y;
}

tn_array *call_average_pool(Call *call, tn_array *x) {
    images(call);
    Window window = read_window(call, call_check(call, x), NULL);
    tn_pool_options options = pool_options(call, &window);
    return tn_avg_pool(x, window.size, &options);
}

static tn_array *average_pool(Call *call) {
    return call_average_pool(call, call_input(call, 0));
}

static tn_array *norm_over(Call *call, tn_array *x, tn_dims axes, bool keep) {
    double order = (double)call_int(call, "p", 2);
    return tn_pow_scalar(tn_sum(tn_pow_scalar(tn_abs(x), order), axes, keep), 1 / order);
}

static tn_array *lp_pool(Call *call) {
    tn_array *x = images(call), *pooled = call_check(call, average_pool(call));
    Window window = read_window(call, x, NULL);
    return norm_over(call, windows_of(call, x, &window, pooled, 0), TN_DIMS(-1), false);
}

static tn_array *global_pool(Call *call) {
    tn_array *x = call_ranked(call, 0, 3, TN_MAX_RANK);
    tn_dims axes = axis_range(2, tn_rank(x));
    return call->known->reduce ? call->known->reduce(x, axes, true) : norm_over(call, x, axes, true);
}

/* Windows that overlap name the same element with the same value, so the mean of those is taken. */
static tn_array *max_unpool(Call *call) {
    tn_array *x = call_ranked(call, 0, 3, 2 + TN_MAX_RANK / 2),
             *positions = tn_reshape(call_input(call, 1), TN_DIMS(tn_size(x)));
    Window window = read_window(call, x, NULL);
    tn_dims shape = tn_shape(x);
    for (int i = 0; i < window.size.count; i++)
        shape.at[2 + i] = (min64(shape.at[2 + i], INT32_MAX) - 1) * window.stride.at[i] + window.size.at[i] -
                          window.before.at[i] - window.after.at[i];
    tn_dims wanted = call_has_input(call, 2) ? call_dims(call, call_read_ints(call, 2)) : shape;
    if (shape_count(wanted) != shape_count(shape))
        CALL_UNSUPPORTED(call, "an output_shape other than %s is not supported, as runtimes disagree on its meaning",
                         dims_text(shape).text);
    x = tn_reshape(x, tn_shape(positions));
    tn_array *counts =
        tn_scatter_add(tn_broadcast(tn_scalar_like(x, 1), tn_shape(x)), positions, 0, shape_count(shape));
    return tn_reshape(tn_div(tn_scatter_add(x, positions, 0, shape_count(shape)), tn_clamp(counts, 1, INFINITY)),
                      wanted);
}

#define WINDOW "auto_pad dilations kernel_shape pads strides"

const Operator convolution_operators[] = {
    {"Conv", conv, .attributes = WINDOW " group"},
    {"ConvTranspose", conv_transpose, .attributes = WINDOW " group output_padding output_shape"},
    {"MaxPool", max_pool, .attributes = WINDOW " ceil_mode storage_order"},
    {"AveragePool", average_pool, .attributes = WINDOW " ceil_mode count_include_pad"},
    {"LpPool", lp_pool, .attributes = WINDOW " ceil_mode p"},
    {"GlobalAveragePool", global_pool, .reduce = tn_mean},
    {"GlobalMaxPool", global_pool, .reduce = tn_max},
    {"GlobalLpPool", global_pool, .attributes = "p"},
    {"MaxUnpool", max_unpool, .attributes = "kernel_shape pads strides"},
    {.name = NULL},
};
