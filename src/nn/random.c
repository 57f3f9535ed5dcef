/* Dropout and augmentation. */
#include "nn/check.h"
#include "tenon/nn.h"

static bool has_params(const char *operation, tn_params *params, tn_array *x) {
    if (!params || !x)
        nn_fail(x ? tn_context_of(x) : tn_params_context(params), "%s: a null handle was given", operation);
    return params && x;
}

/* One number in [0, 1) for each example, shaped to broadcast against x. */
static tn_array *draw_for_examples(tn_params *params, tn_array *x) {
    int64_t batch = tn_dim(x, 0);
    return nn_align(tn_random_uniform(tn_params_keys(params, batch), TN_DIMS(batch)), 0, tn_rank(x));
}

tn_array *tn_dropout(tn_params *params, tn_array *x, double rate) {
    if (!has_params("dropout", params, x) || !nn_has_rank("dropout", x, 1, TN_MAX_RANK, "[batch, ...]"))
        return NULL;
    if (!(rate >= 0 && rate <= 1))
        return nn_fail(tn_context_of(x), "dropout: the rate must be from 0 to 1");
    if (!tn_params_training(params) || rate == 0)
        return x;
    tn_array *draws = tn_random_uniform(tn_params_keys(params, tn_dim(x, 0)), tn_shape(x));
    tn_array *kept = tn_mul_scalar(x, rate < 1 ? 1 / (1 - rate) : 0);
    return tn_where(tn_less(draws, tn_scalar_like(draws, rate)), tn_scalar_like(kept, 0), kept);
}

static tn_array *crop_axis(tn_params *params, tn_array *x, int axis, int64_t size) {
    int64_t slack = tn_dim(x, axis) - size;
    if (!tn_params_training(params) || slack == 0)
        return tn_slice(x, axis, slack / 2, slack / 2 + size, 1);
    tn_array *starts = tn_cast(tn_mul_scalar(draw_for_examples(params, x), (double)(slack + 1)), TN_I32);
    tn_array *places = nn_align(tn_arange(tn_context_of(x), TN_I32, size), axis, tn_rank(x));
    return tn_gather_along(x, tn_add(starts, places), axis);
}

tn_array *tn_random_crop(tn_params *params, tn_array *x, tn_dims size) {
    if (!has_params("random_crop", params, x) || !nn_is_image("random_crop", x) ||
        !nn_spread("random_crop", x, "size", &size, 0, 1))
        return NULL;
    for (int i = 0; i < size.count; i++)
        if (size.at[i] > tn_dim(x, 2 + i))
            return nn_fail(tn_context_of(x), "random_crop: the size %s is larger than the input, of shape %s",
                           dims_text(size).text, dims_text(tn_shape(x)).text);
    for (int i = 0; x && i < size.count; i++)
        x = crop_axis(params, x, 2 + i, size.at[i]);
    return x;
}

tn_array *tn_random_shift(tn_params *params, tn_array *x, int64_t limit) {
    tn_dims limits = TN_DIMS(limit);
    if (!has_params("random_shift", params, x) || !nn_is_image("random_shift", x) ||
        !nn_spread("random_shift", x, "limit", &limits, 0, 0))
        return NULL;
    for (int axis = 2; tn_params_training(params) && axis < tn_rank(x); axis++)
        x = crop_axis(params, tn_pad(x, axis, limit, limit, 0), axis, tn_dim(x, axis));
    return x;
}

tn_array *tn_random_flip(tn_params *params, tn_array *x, int axis) {
    if (!has_params("random_flip", params, x) || !nn_find_axis("random_flip", x, &axis))
        return NULL;
    if (axis == 0)
        return nn_fail(tn_context_of(x), "random_flip: axis 0 counts the examples, and can't be flipped");
    if (!tn_params_training(params))
        return x;
    tn_array *draws = draw_for_examples(params, x);
    return tn_where(tn_less(draws, tn_scalar_like(draws, 0.5)), tn_slice(x, axis, -1, INT64_MIN, -1), x);
}
