/* Adaptive pooling and upsampling, one axis at a time. Positions are worked out in integers, so they are exact. */
#include "base/integer.h"
#include "nn/check.h"
#include "tenon/nn.h"

/* i * factor + offset, for i from 0 to count - 1. */
static tn_array *positions(tn_array *x, int64_t count, int64_t factor, int64_t offset) {
    return tn_add_scalar(tn_mul_scalar(tn_arange(tn_context_of(x), TN_I64, count), (double)factor), (double)offset);
}

static tn_array *divide(tn_array *x, int64_t divisor) {
    return tn_div(x, tn_scalar_like(x, (double)divisor));
}

static bool check_size(const char *operation, tn_array *x, tn_dims *size) {
    if (!nn_is_image(operation, x))
        return false;
    tn_dims lengths = nn_lengths(x, 2, tn_rank(x));
    return nn_spread(operation, x, "input's size", &lengths, 0, 1) && nn_spread(operation, x, "size", size, 0, 1);
}

/* Window i runs from floor(i * length / count) up to ceil((i + 1) * length / count). */
static tn_array *pool_uneven_axis(tn_array *x, int axis, int64_t count, bool average) {
    int64_t length = tn_dim(x, axis), widest = min64(ceil_div(length, count) + 1, length);
    int rank = tn_rank(x) + 1;
    tn_array *starts = nn_align(divide(positions(x, count, length, 0), count), 0, 2);
    tn_array *ends = nn_align(divide(positions(x, count, length, length + count - 1), count), 0, 2);
    tn_array *places = tn_add(starts, positions(x, widest, 1, 0));
    tn_array *windows = tn_gather(x, tn_minimum(places, tn_add_scalar(ends, -1)), axis);
    if (!average)
        return tn_max(windows, TN_DIMS(axis + 1), false);
    windows = tn_where(nn_align(tn_less(places, ends), axis, rank), windows, tn_scalar_like(x, 0));
    tn_array *sizes = tn_cast(tn_reshape(tn_sub(ends, starts), TN_DIMS(count)), tn_type(x));
    return tn_div(tn_sum(windows, TN_DIMS(axis + 1), false), nn_align(sizes, axis, rank - 1));
}

static tn_array *adaptive_pool(const char *operation, tn_array *x, tn_dims size, bool average) {
    if (!check_size(operation, x, &size))
        return NULL;
    if (average)
        x = nn_as_real(x);
    tn_dims window = size;
    bool global = true, pools = false;
    for (int i = 0; x && i < size.count; i++) {
        if (tn_dim(x, 2 + i) % size.at[i] != 0)
            x = pool_uneven_axis(x, 2 + i, size.at[i], average);
        window.at[i] = tn_dim(x, 2 + i) / size.at[i];
        global = global && size.at[i] == 1;
        pools = pools || window.at[i] > 1;
    }
    if (!pools)
        return x;
    if (global)
        return average ? tn_global_avg_pool(x) : tn_global_max_pool(x);
    return average ? tn_avg_pool(x, window, NULL) : tn_max_pool(x, window, NULL);
}

tn_array *tn_adaptive_max_pool(tn_array *x, tn_dims size) {
    return adaptive_pool("adaptive_max_pool", x, size, false);
}

tn_array *tn_adaptive_avg_pool(tn_array *x, tn_dims size) {
    return adaptive_pool("adaptive_avg_pool", x, size, true);
}

static tn_array *nearest_axis(tn_array *x, int axis, int64_t count) {
    int64_t length = tn_dim(x, axis);
    if (count % length != 0)
        return tn_gather(x, divide(positions(x, count, length, 0), count), axis);
    /* As a broadcast, a whole factor has a plain sum for its gradient. */
    tn_dims shape = tn_shape(x), split = dims_insert(shape, axis + 1, 1);
    x = tn_reshape(x, split);
    split.at[axis + 1] = count / length;
    shape.at[axis] = count;
    return tn_reshape(tn_broadcast(x, split), shape);
}

static tn_array *linear_axis(tn_array *x, int axis, int64_t count, bool corners) {
    int64_t length = tn_dim(x, axis), unit = corners ? max64(count - 1, 1) : 2 * count;
    tn_array *scaled = corners ? positions(x, count, length - 1, 0) : positions(x, count, 2 * length, length - count);
    scaled = tn_maximum(scaled, tn_scalar_like(scaled, 0));
    tn_array *below = divide(scaled, unit);
    tn_array *above = tn_minimum(tn_add_scalar(below, 1), tn_scalar_like(below, (double)(length - 1)));
    tn_array *rest = tn_rem(scaled, tn_scalar_like(scaled, (double)unit));
    tn_array *share = divide(tn_cast(rest, tn_type(x) == TN_F64 ? TN_F64 : TN_F32), unit);
    share = nn_align(tn_cast(share, tn_type(x)), axis, tn_rank(x));
    tn_array *low = tn_gather(x, below, axis);
    return tn_add(low, tn_mul(share, tn_sub(tn_gather(x, above, axis), low)));
}

tn_array *tn_upsample(tn_array *x, tn_dims size, tn_interpolation interpolation) {
    if (!check_size("upsample", x, &size))
        return NULL;
    if ((unsigned)interpolation > TN_LINEAR_CORNERS)
        return nn_fail(tn_context_of(x), "upsample: there is no interpolation %d", (int)interpolation);
    for (int i = 0; x && i < size.count; i++)
        x = interpolation == TN_NEAREST
                ? nearest_axis(x, 2 + i, size.at[i])
                : linear_axis(nn_as_real(x), 2 + i, size.at[i], interpolation == TN_LINEAR_CORNERS);
    return x;
}
