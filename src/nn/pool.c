/* Pooling with windows of one size. */
#include "base/integer.h"
#include "nn/check.h"
#include "tenon/nn.h"

#include <math.h>

/* The windows along one axis. The last may reach `overhang` beyond the padding. */
typedef struct Windows {
    int64_t length, size, stride, dilation, before, after, overhang;
} Windows;

static bool spread_options(const char *operation, tn_array *x, tn_dims *window, tn_pool_options *options) {
    if (options->stride.count == 0)
        options->stride = *window;
    if (options->padding_after.count == 0)
        options->padding_after = options->padding;
    return nn_is_image(operation, x) && nn_spread(operation, x, "window", window, 0, 1) &&
           nn_spread(operation, x, "stride", &options->stride, 1, 1) &&
           nn_spread(operation, x, "padding", &options->padding, 0, 0) &&
           nn_spread(operation, x, "padding", &options->padding_after, 0, 0) &&
           nn_spread(operation, x, "dilation", &options->dilation, 1, 1);
}

static bool place_windows(const char *operation, tn_array *x, tn_dims window, const tn_pool_options *given,
                          Windows *axes) {
    tn_pool_options options = given ? *given : (tn_pool_options){0};
    if (!spread_options(operation, x, &window, &options))
        return false;
    for (int i = 0; i < window.count; i++) {
        Windows w = {.length = tn_dim(x, 2 + i),
                     .size = window.at[i],
                     .stride = options.stride.at[i],
                     .dilation = options.dilation.at[i],
                     .before = options.padding.at[i],
                     .after = options.padding_after.at[i]};
        int64_t room = w.before + w.length + w.after - (w.dilation * (w.size - 1) + 1);
        int64_t last_start = floor_div(room, w.stride) * w.stride;
        if (options.round_up && last_start < room && last_start + w.stride < w.before + w.length)
            last_start += w.stride;
        if (last_start < 0) {
            nn_fail(tn_context_of(x), "%s: the window %s is larger than the input, of shape %s", operation,
                    dims_text(window).text, dims_text(tn_shape(x)).text);
            return false;
        }
        w.overhang = max64(last_start - room, 0);
        axes[i] = w;
    }
    return true;
}

/* x with a new last axis for each spatial axis, over the elements of a window. */
static tn_array *unfold_windows(tn_array *x, const Windows *axes, double fill) {
    int count = tn_rank(x) - 2;
    for (int i = 0; i < count; i++)
        x = tn_pad(x, 2 + i, axes[i].before, axes[i].after + axes[i].overhang, fill);
    for (int i = 0; i < count; i++)
        x = tn_unfold(x, 2 + i, axes[i].size, axes[i].stride, axes[i].dilation);
    return x;
}

static tn_dims window_axes(const tn_array *x) {
    return nn_axes(tn_rank(x), 2 * tn_rank(x) - 2);
}

tn_array *tn_max_pool(tn_array *x, tn_dims window, const tn_pool_options *options) {
    Windows axes[MAX_SPATIAL_AXES] = {0};
    if (!place_windows("max_pool", x, window, options, axes))
        return NULL;
    return tn_max(unfold_windows(x, axes, -INFINITY), window_axes(x), false);
}

/* How many elements of each window count towards its mean. */
static tn_array *window_counts(tn_array *like, Windows w, bool exclude_padding) {
    tn_array *ones = tn_full(tn_context_of(like), tn_type(like), TN_DIMS(w.length), 1);
    ones = tn_pad(tn_pad(ones, 0, w.before, w.after, exclude_padding ? 0 : 1), 0, 0, w.overhang, 0);
    return tn_clamp(tn_sum(tn_unfold(ones, 0, w.size, w.stride, w.dilation), TN_DIMS(1), false), 1, INFINITY);
}

tn_array *tn_avg_pool(tn_array *x, tn_dims window, const tn_pool_options *options) {
    Windows axes[MAX_SPATIAL_AXES] = {0};
    if (!place_windows("avg_pool", x, window, options, axes))
        return NULL;
    bool exclude_padding = options && options->exclude_padding;
    tn_array *y = tn_sum(unfold_windows(nn_as_real(x), axes, 0), window_axes(x), false);
    double divisor = 1;
    for (int i = 0; i < tn_rank(x) - 2; i++) {
        if (axes[i].overhang || (exclude_padding && (axes[i].before || axes[i].after)))
            y = tn_div(y, nn_align(window_counts(y, axes[i], exclude_padding), 2 + i, tn_rank(x)));
        else
            divisor *= (double)axes[i].size;
    }
    return tn_mul_scalar(y, 1 / divisor);
}

tn_array *tn_global_max_pool(tn_array *x) {
    return nn_is_image("global_max_pool", x) ? tn_max(x, nn_axes(2, tn_rank(x)), true) : NULL;
}

tn_array *tn_global_avg_pool(tn_array *x) {
    return nn_is_image("global_avg_pool", x) ? tn_mean(x, nn_axes(2, tn_rank(x)), true) : NULL;
}
