#include "nn/norm.h"

#include "base/integer.h"
#include "graph/build.h"
#include "nn/check.h"
#include "nn/params.h"
#include "tenon/nn.h"

#include <inttypes.h>
#include <math.h>

static bool has_channels(const char *operation, tn_array *x) {
    return nn_has_rank(operation, x, 2, TN_MAX_RANK, "[batch, channels, ...]");
}

static bool affine_fits(const char *operation, tn_array *x, tn_array *weight, tn_array *bias, tn_dims shape) {
    return nn_fits(operation, x, "weight", weight, shape) && nn_fits(operation, x, "bias", bias, shape);
}

static bool statistics_fit(tn_array *x, tn_array *mean, tn_array *variance) {
    tn_dims shape = TN_DIMS(tn_dim(x, 1));
    return nn_given("batch_norm", x, "mean", mean) && nn_given("batch_norm", x, "variance", variance) &&
           has_channels("batch_norm", x) && nn_fits("batch_norm", x, "mean", mean, shape) &&
           nn_fits("batch_norm", x, "variance", variance, shape);
}

tn_array *tn_batch_norm(tn_array *x, tn_array *mean, tn_array *variance, tn_array *weight, tn_array *bias,
                        double epsilon) {
    if (!statistics_fit(x, mean, variance) || !affine_fits("batch_norm", x, weight, bias, tn_shape(mean)))
        return NULL;
    tn_array *scale = tn_rsqrt(tn_add_scalar(variance, epsilon));
    if (weight)
        scale = tn_mul(scale, weight);
    tn_array *offset = tn_mul(mean, scale);
    tn_array *shift = bias ? tn_sub(bias, offset) : tn_neg(offset);
    return shift ? tn_scale_bias(x, scale, shift, 1) : NULL;
}

/* A padded batch is rare, and takes two passes. */
static Statistics masked_statistics(tn_array *x, tn_dims axes, tn_array *mask, double per_example) {
    tn_array *counts = nn_align(mask, 0, tn_rank(x)), *zero = tn_scalar_like(x, 0);
    tn_array *count = tn_mul_scalar(tn_sum(tn_cast(mask, tn_type(x)), TN_NO_DIMS, false), per_example);
    tn_array *share = tn_div(tn_scalar_like(count, 1), tn_clamp(count, 1, INFINITY));
    tn_array *origin = tn_stop_gradient(tn_mul(tn_sum(tn_where(counts, x, zero), axes, false), share));
    tn_array *offsets = tn_where(counts, tn_sub(x, nn_align(origin, 1, tn_rank(x))), zero);
    tn_array *shift = tn_mul(tn_sum(offsets, axes, false), share);
    tn_array *mean_square = tn_mul(tn_sum(tn_square(offsets), axes, false), share);
    return (Statistics){tn_add(origin, shift), tn_relu(tn_sub(mean_square, tn_square(shift))), count};
}

Statistics batch_statistics(tn_array *x, tn_array *mask) {
    x = tn_type(x) == TN_F64 ? x : tn_cast(x, TN_F32);
    if (!x)
        return (Statistics){0};
    tn_dims axes = nn_axes(1, tn_rank(x));
    axes.at[0] = 0;
    int64_t count = tn_size(x) / max64(tn_dim(x, 1), 1), per_example = count / max64(tn_dim(x, 0), 1);
    if (mask)
        return masked_statistics(x, axes, mask, (double)per_example);
    Statistics batch = {.count = tn_scalar_like(x, (double)count)};
    batch.variance = tn_moments(x, axes, &batch.mean);
    return batch;
}

static tn_status move_towards(tn_params *params, tn_array *running, tn_array *value, tn_array *share) {
    tn_array *before = params_pending(params, running);
    return tn_params_update(params, running, tn_add(before, tn_mul(tn_sub(value, before), share)));
}

tn_array *tn_running_batch_norm(tn_params *params, tn_array *x, tn_array *mean, tn_array *variance, tn_array *weight,
                                tn_array *bias, double momentum, double epsilon) {
    if (!params)
        return nn_fail(tn_context_of(x), "batch_norm: a null handle was given for the parameter set");
    if (!tn_params_training(params) && params_is_folded(params, mean))
        return tn_scale_bias(x, NULL, bias, 1);
    if (!tn_params_training(params) || params_is_frozen(params, mean))
        return tn_batch_norm(x, mean, variance, weight, bias, epsilon);
    if (!statistics_fit(x, mean, variance))
        return NULL;
    Statistics batch = batch_statistics(x, params_mask(params, tn_dim(x, 0)));
    tn_array *unbias = tn_div(batch.count, tn_clamp(tn_add_scalar(batch.count, -1), 1, INFINITY));
    /* A batch that is all padding moves nothing. */
    tn_array *share = tn_mul_scalar(tn_clamp(batch.count, 0, 1), momentum);
    if (move_towards(params, mean, batch.mean, share) != TN_OK ||
        move_towards(params, variance, tn_mul(batch.variance, unbias), share) != TN_OK)
        return NULL;
    tn_dtype type = tn_type(tn_sub(x, tn_scalar_like(mean, 0)));
    return tn_cast(tn_batch_norm(x, batch.mean, batch.variance, weight, bias, epsilon), type);
}

static tn_array *centred(tn_array *x, tn_dims axes) {
    return tn_sub(x, tn_mean(x, axes, true));
}

/* The squares of 16-bit numbers overflow, so they are taken in f32. */
static tn_array *over_root_mean_square(tn_array *x, tn_dims axes, double epsilon) {
    tn_array *wide = widened(x);
    tn_array *factor = tn_rsqrt(tn_add_scalar(tn_mean(tn_square(wide), axes, true), epsilon));
    return tn_cast(tn_mul(wide, factor), tn_type(x));
}

static tn_array *standardised(tn_array *x, tn_dims axes, double epsilon) {
    return over_root_mean_square(centred(x, axes), axes, epsilon);
}

tn_array *tn_layer_norm(tn_array *x, int axis, tn_array *weight, tn_array *bias, double epsilon) {
    if (!nn_find_axis("layer_norm", x, &axis) ||
        !affine_fits("layer_norm", x, weight, bias, nn_lengths(x, axis, tn_rank(x))))
        return NULL;
    return tn_scale_bias(standardised(x, nn_axes(axis, tn_rank(x)), epsilon), weight, bias, axis);
}

tn_array *tn_rms_norm(tn_array *x, int axis, tn_array *weight, double epsilon) {
    if (!nn_find_axis("rms_norm", x, &axis) ||
        !nn_fits("rms_norm", x, "weight", weight, nn_lengths(x, axis, tn_rank(x))))
        return NULL;
    return tn_scale_bias(over_root_mean_square(nn_as_real(x), nn_axes(axis, tn_rank(x)), epsilon), weight, NULL, axis);
}

tn_array *tn_group_norm(tn_array *x, int64_t groups, tn_array *weight, tn_array *bias, double epsilon) {
    int64_t batch = tn_dim(x, 0), channels = tn_dim(x, 1);
    if (!has_channels("group_norm", x) || !affine_fits("group_norm", x, weight, bias, TN_DIMS(channels)))
        return NULL;
    if (groups < 1 || channels % groups != 0)
        return nn_fail(tn_context_of(x), "group_norm: the channels of shape %s don't divide into %" PRId64 " groups",
                       dims_text(tn_shape(x)).text, groups);
    tn_array *grouped = tn_reshape(x, TN_DIMS(batch, groups, tn_size(x) / max64(batch, 1) / groups));
    return tn_scale_bias(tn_reshape(standardised(grouped, TN_DIMS(2), epsilon), tn_shape(x)), weight, bias, 1);
}

tn_array *tn_local_response_norm(tn_array *x, int64_t size, double alpha, double beta, double k) {
    if (!has_channels("local_response_norm", x))
        return NULL;
    if (size < 1)
        return nn_fail(tn_context_of(x), "local_response_norm: the size must be positive, not %" PRId64, size);
    tn_array *squares = tn_pad(tn_square(nn_as_real(x)), 1, size / 2, (size - 1) / 2, 0);
    tn_array *sums = tn_sum(tn_unfold(squares, 1, size, 1, 1), TN_DIMS(-1), false);
    return tn_mul(x, tn_pow_scalar(tn_add_scalar(tn_mul_scalar(sums, alpha / (double)size), k), -beta));
}

tn_array *tn_mean_variance_norm(tn_array *x, tn_dims axes, double epsilon) {
    tn_array *offsets = centred(x, axes);
    tn_array *variance = tn_mean(tn_square(offsets), axes, true);
    /* The root's slope is infinite at 0, which a constant input would reach. */
    tn_array *zero = tn_scalar_like(variance, 0), *constant = tn_equal(variance, zero);
    tn_array *deviation = tn_where(constant, zero, tn_sqrt(tn_where(constant, tn_scalar_like(variance, 1), variance)));
    return tn_div(offsets, tn_add_scalar(deviation, epsilon));
}
