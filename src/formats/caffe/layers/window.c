/* Layers that slide a window: convolution, pooling and their kin. */
#include "formats/caffe/layer.h"

#include "base/integer.h"

#include <float.h>
#include <math.h>

enum { POOL_MAX, POOL_AVERAGE, POOL_STOCHASTIC };
enum { ROUND_FLOOR = 1, WITHIN_CHANNEL = 1, MAX_GEOMETRY = 1 << 24, MAX_PYRAMID = 16 };

/* Each list has a number for every spatial axis; those axes are the last. */
typedef struct Windows {
    int first_axis;
    tn_dims input, kernel, stride, pad, dilation, output;
} Windows;

/* ---- Geometry ---- */

static Windows windows_after(tn_array *x, int channel_axis) {
    return (Windows){.first_axis = channel_axis + 1, .input = shape_part(tn_shape(x), channel_axis + 1, tn_rank(x))};
}

static tn_dims repeated(int64_t value, int count) {
    tn_dims list = {.count = count};
    for (int i = 0; i < count; i++)
        list.at[i] = value;
    return list;
}

/* An option given once, for each axis, or as STEM_h and STEM_w. Only padding may be 0. */
static tn_dims spatial_option(Layer *layer, const char *name, const char *stem, int axes, int64_t initial) {
    const char *height = arena_printf(&layer->caffe->scratch, "%s_h", stem);
    const char *width = arena_printf(&layer->caffe->scratch, "%s_w", stem);
    size_t count = pb_count(layer->options, name);
    REQUIRE(layer, count <= 1 || count == (size_t)axes, "it needs one %s, or one for each of %d axes", stem, axes);
    tn_dims list = repeated(initial, axes);
    for (size_t i = 0; count && i < (size_t)axes; i++)
        list.at[i] = pb_int_at(layer->options, name, count > 1 ? i : 0);
    if (pb_has(layer->options, height) || pb_has(layer->options, width)) {
        REQUIRE(layer, axes == 2 && !count, "%s and %s need two spatial axes, and no %s", height, width, name);
        list = TN_DIMS(pb_int(layer->options, height), pb_int(layer->options, width));
    }
    for (int i = 0; i < axes; i++)
        REQUIRE(layer, list.at[i] >= (initial != 0) && list.at[i] <= MAX_GEOMETRY,
                "it needs a %s from %d to %d on each axis", *name == '#' ? stem : name, initial != 0, MAX_GEOMETRY);
    return list;
}

static void read_geometry(Layer *layer, Windows *windows, const char *dilation) {
    int axes = windows->input.count;
    windows->kernel = pb_bool(layer->options, "global_pooling")
                          ? windows->input
                          : spatial_option(layer, "kernel_size", "kernel", axes, -1);
    windows->stride = spatial_option(layer, "stride", "stride", axes, 1);
    windows->pad = spatial_option(layer, "pad", "pad", axes, 0);
    windows->dilation = spatial_option(layer, dilation, "dilation", axes, 1);
}

static int64_t extent(const Windows *windows, int i) {
    return (windows->kernel.at[i] - 1) * windows->dilation.at[i] + 1;
}

static void set_output(Layer *layer, Windows *windows, int i, int64_t length) {
    REQUIRE(layer, length > 0, "the spatial size %s is too small for its kernel %s", dims_text(windows->input).text,
            dims_text(windows->kernel).text);
    windows->output.at[i] = length;
    windows->output.count = windows->input.count;
}

static void count_windows(Layer *layer, Windows *windows, bool round_up) {
    bool padded = !dims_equal(windows->pad, repeated(0, windows->pad.count));
    for (int i = 0; i < windows->input.count; i++) {
        int64_t stride = windows->stride.at[i], end = windows->input.at[i] + windows->pad.at[i];
        int64_t steps = (round_up ? ceil_div : floor_div)(end + windows->pad.at[i] - extent(windows, i), stride);
        set_output(layer, windows, i, steps + 1 - (round_up && padded && steps * stride >= end));
    }
}

/* How far the last window reaches beyond the input. */
static int64_t overhang(const Windows *windows, int i) {
    return (windows->output.at[i] - 1) * windows->stride.at[i] + extent(windows, i) - windows->pad.at[i] -
           windows->input.at[i];
}

/* x as [..., outputs..., kernel...]. */
static tn_array *unfold(tn_array *x, const Windows *windows, double fill) {
    for (int i = 0; i < windows->input.count; i++)
        x = tn_pad(x, windows->first_axis + i, windows->pad.at[i], max64(overhang(windows, i), 0), fill);
    for (int i = 0; i < windows->input.count; i++)
        x = tn_unfold(x, windows->first_axis + i, windows->kernel.at[i], windows->stride.at[i],
                      windows->dilation.at[i]);
    return x;
}

/* The shape of a result with this many channels. */
static tn_dims output_shape(Layer *layer, tn_array *x, const Windows *windows, int64_t channels) {
    tn_dims front = shape_part(tn_shape(x), 0, windows->first_axis);
    front.at[front.count - 1] = channels;
    return shape_checked(layer->caffe, shape_join(layer->caffe, front, windows->output));
}

/* ---- Convolution ---- */

static Windows convolution_windows(Layer *layer, bool transposed) {
    layer_refuse_fusion(layer);
    Windows windows = windows_after(layer->bottoms[0], layer_axis(layer, layer->bottoms[0], "axis"));
    read_geometry(layer, &windows, "dilation");
    for (int i = 0; transposed && i < windows.input.count; i++)
        set_output(layer, &windows, i,
                   windows.stride.at[i] * (windows.input.at[i] - 1) + extent(&windows, i) - 2 * windows.pad.at[i]);
    if (!transposed)
        count_windows(layer, &windows, false);
    return windows;
}

/* As [batch, channels, ...], with at least one spatial axis. */
static tn_array *as_batch(Layer *layer, tn_array *x, int channel_axis) {
    tn_dims shape = tn_shape(x), batch = TN_DIMS(shape_size(shape_part(shape, 0, channel_axis)));
    batch = shape_join(layer->caffe, batch, shape_part(shape, channel_axis, shape.count));
    return tn_reshape(x, batch.count > 2 ? batch : TN_DIMS(batch.at[0], batch.at[1], 1));
}

static void convolve(Layer *layer, bool transposed) {
    REQUIRE(layer, layer->bottom_count == layer->top_count, "it needs a top for each bottom");
    Windows windows = convolution_windows(layer, transposed);
    int axis = windows.first_axis - 1;
    int64_t in = tn_dim(layer->bottoms[0], axis), out = layer_outputs(layer), groups = pb_int(layer->options, "group");
    REQUIRE(layer, groups > 0 && in % groups == 0 && out % groups == 0,
            "its group must divide the %lld channels and the %lld outputs", (long long)in, (long long)out);
    tn_dims shape = output_shape(layer, layer->bottoms[0], &windows, out);
    tn_dims channels = transposed ? TN_DIMS(in, out / groups) : TN_DIMS(out, in / groups);
    tn_array *weight = layer_blob(layer, shape_join(layer->caffe, channels, windows.kernel), "weight_filler", 0);
    tn_array *bias = pb_bool(layer->options, "bias_term") ? layer_blob(layer, TN_DIMS(out), "bias_filler", 0) : NULL;
    tn_conv_options options = {
        .stride = windows.stride, .padding = windows.pad, .dilation = windows.dilation, .groups = groups};
    for (int i = 0; i < layer->bottom_count; i++) {
        layer_match_shapes(layer, 0, i);
        tn_array *x = as_batch(layer, layer->bottoms[i], axis);
        tn_array *y = (transposed ? tn_conv_transpose : tn_conv)(x, as_batch(layer, weight, 1), &options);
        layer->tops[i] = tn_reshape(tn_scale_bias(y, NULL, bias, 1), shape);
        layer->operations += 2 * (double)tn_size(transposed ? x : y) * (double)tn_dim(layer_rows(weight, 1), 1);
    }
}

static void build_convolution(Layer *layer) {
    convolve(layer, false);
}

static void build_deconvolution(Layer *layer) {
    convolve(layer, true);
}

static void build_im2col(Layer *layer) {
    Caffe *caffe = layer->caffe;
    tn_array *x = layer->bottoms[0];
    Windows windows = convolution_windows(layer, false);
    int first = windows.first_axis, rank = tn_rank(x);
    tn_dims shape = output_shape(layer, x, &windows, tn_dim(x, first - 1) * shape_size(windows.kernel));
    shape_join(caffe, tn_shape(x), windows.kernel); /* checks the rank */
    tn_dims order = shape_join(caffe, nn_axes(0, first), nn_axes(rank, rank + windows.kernel.count));
    order = shape_join(caffe, order, nn_axes(first, rank));
    layer->tops[0] = tn_reshape(tn_permute(unfold(x, &windows, 0), order), shape);
}

/* ---- Pooling ---- */

/* The axes of an unfolded array that run within a window. */
static tn_dims kernel_axes(const Windows *windows) {
    int end = windows->first_axis + windows->input.count;
    return nn_axes(end, end + windows->input.count);
}

/* From each window of `values`, the element at which `scores` is largest. Both are unfolded. */
static tn_array *pick(Layer *layer, tn_array *values, tn_array *scores, const Windows *windows) {
    tn_array *places = tn_argmax(scores, kernel_axes(windows), false);
    caffe_check(layer->caffe);
    tn_array *rows = layer_rows(tn_broadcast(values, tn_shape(scores)), tn_rank(places));
    return tn_reshape(tn_gather_along(rows, tn_reshape(places, TN_DIMS(tn_size(places), 1)), 1), tn_shape(places));
}

/* Training draws an element with odds in proportion to its value, by a race of exponential clocks. Testing gives the
 * expectation of that. */
static tn_array *stochastic_pool(Layer *layer, tn_array *x, const Windows *windows) {
    tn_array *values = unfold(x, windows, 0), *zero = tn_scalar_like(x, 0);
    if (layer->training) {
        tn_array *clocks = tn_neg(tn_log(layer_random(layer, tn_shape(values), false)));
        return pick(layer, values, tn_div(values, clocks), windows);
    }
    tn_array *sum = tn_sum(values, kernel_axes(windows), false);
    return tn_where(tn_greater(sum, zero), tn_div(tn_sum(tn_square(values), kernel_axes(windows), false), sum), zero);
}

static tn_array *pool(Layer *layer, tn_array *x, Windows *windows, int64_t method, bool round_up) {
    int axis = windows->first_axis - 1;
    REQUIRE(layer, windows->input.count > 0, "the shape %s has no spatial axes", dims_text(tn_shape(x)).text);
    for (int i = 0; i < windows->input.count; i++)
        REQUIRE(layer, windows->pad.at[i] < extent(windows, i), "its padding must be smaller than its kernel");
    count_windows(layer, windows, round_up);
    tn_dims shape = output_shape(layer, x, windows, tn_dim(x, axis));
    shape_join(layer->caffe, shape, windows->kernel); /* checks the rank of the windows */
    if (method == POOL_STOCHASTIC)
        return stochastic_pool(layer, x, windows);
    tn_pool_options options = {
        .stride = windows->stride, .padding = windows->pad, .dilation = windows->dilation, .round_up = round_up};
    tn_array *y =
        (method == POOL_AVERAGE ? tn_avg_pool : tn_max_pool)(as_batch(layer, x, axis), windows->kernel, &options);
    /* Without padding, Caffe keeps a last window that lies wholly outside. */
    for (int i = 0; i < windows->input.count; i++)
        y = tn_pad(y, 2 + i, 0, windows->output.at[i] - tn_dim(y, 2 + i), method == POOL_AVERAGE ? 0 : -FLT_MAX);
    return tn_reshape(y, shape);
}

static void build_pooling(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    Windows windows = windows_after(x, layer_axis(layer, x, "axis"));
    /* In a binary net, field 13 is master's round_mode if it can be, and else the OpenCL branch's dilation. */
    int64_t field_13 = pb_int(layer->options, "#13");
    size_t values = pb_count(layer->options, "#13");
    bool dilates = values > 1 || field_13 > 1 || (values && windows.input.count != 2);
    bool floors = pb_int(layer->options, "round_mode") == ROUND_FLOOR || (field_13 == ROUND_FLOOR && !dilates);
    read_geometry(layer, &windows, dilates ? "#13" : "dilation");
    layer->tops[0] = pool(layer, x, &windows, pb_int(layer->options, "pool"), !floors);
    if (layer->top_count == 1)
        return;
    REQUIRE(layer, pb_int(layer->options, "pool") == POOL_MAX, "only MAX pooling has a second top");
    tn_dims plane = shape_join(layer->caffe, repeated(1, windows.first_axis), windows.input);
    tn_array *places = tn_reshape(tn_arange(layer->caffe->context, tn_type(x), shape_size(plane)), plane);
    layer->tops[1] = pick(layer, unfold(places, &windows, -1), unfold(x, &windows, -INFINITY), &windows);
}

static Windows image_windows(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    REQUIRE(layer, tn_rank(x) == 4 && tn_dim(x, 2) > 0 && tn_dim(x, 3) > 0,
            "it needs [batch, channels, height, width], not %s", dims_text(tn_shape(x)).text);
    Windows windows = windows_after(x, 1);
    windows.kernel = windows.stride = windows.pad = windows.dilation = TN_DIMS(1, 1);
    return windows;
}

static void build_spp(Layer *layer) {
    int64_t height = pb_int(layer->options, "pyramid_height");
    REQUIRE(layer, height >= 1 && height <= MAX_PYRAMID, "its pyramid_height must be from 1 to %d", MAX_PYRAMID);
    tn_array *levels[MAX_PYRAMID];
    for (int level = 0; level < height; level++) {
        Windows windows = image_windows(layer);
        for (int i = 0; i < 2; i++) {
            windows.kernel.at[i] = windows.stride.at[i] = ceil_div(windows.input.at[i], 1 << level);
            windows.pad.at[i] = ((windows.kernel.at[i] << level) - windows.input.at[i] + 1) / 2;
        }
        levels[level] = pool(layer, layer->bottoms[0], &windows, pb_int(layer->options, "pool"), true);
        levels[level] = height > 1 ? layer_rows(levels[level], 1) : levels[level];
    }
    layer->tops[0] = tn_concat(levels, (int)height, 1);
}

static void build_lrn(Layer *layer) {
    layer_refuse_fusion(layer);
    tn_array *x = layer->bottoms[0];
    int64_t size = pb_int(layer->options, "local_size");
    double alpha = pb_real(layer->options, "alpha"), beta = pb_real(layer->options, "beta");
    REQUIRE(layer, size % 2 == 1 && size <= MAX_GEOMETRY, "its local_size must be odd, and below %d", MAX_GEOMETRY);
    Windows windows = image_windows(layer);
    if (pb_int(layer->options, "norm_region") != WITHIN_CHANNEL) {
        layer->tops[0] = tn_local_response_norm(x, size, alpha, beta, pb_real(layer->options, "k"));
        return;
    }
    windows.kernel = repeated(size, 2);
    windows.pad = repeated(size / 2, 2);
    tn_array *energy = tn_add_scalar(tn_mul_scalar(pool(layer, tn_square(x), &windows, POOL_AVERAGE, false), alpha), 1);
    layer->tops[0] = tn_mul(x, tn_pow_scalar(energy, -beta));
}

const LayerKind caffe_window_layers[] = {
    {"Convolution", "convolution_param", {1, MANY}, {1, MANY}, .build = build_convolution},
    {"Deconvolution", "convolution_param", {1, MANY}, {1, MANY}, .build = build_deconvolution},
    {"Im2col", "convolution_param", {1, 1}, {1, 1}, .build = build_im2col},
    {"LRN", "lrn_param", {1, 1}, {1, 1}, .build = build_lrn},
    {"Pooling", "pooling_param", {1, 1}, {1, 2}, .build = build_pooling},
    {"SPP", "spp_param", {1, 1}, {1, 1}, .build = build_spp},
    {0}};
