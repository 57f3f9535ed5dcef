#include "nn/check.h"
#include "tenon/nn.h"

tn_array *tn_flatten(tn_array *x) {
    if (!nn_has_rank("flatten", x, 1, TN_MAX_RANK, "[batch, ...]"))
        return NULL;
    tn_dims shape = tn_shape(x);
    return tn_reshape(x, TN_DIMS(shape.at[0], dims_stride(&shape, 0)));
}

tn_array *tn_dense(tn_array *x, tn_array *weight, tn_array *bias) {
    int64_t inputs = tn_dim(x, -1), outputs = tn_dim(weight, 0);
    if (!nn_given("dense", x, "weight", weight) || !nn_has_rank("dense", x, 1, TN_MAX_RANK, "[..., in]") ||
        !nn_fits("dense", x, "weight", weight, TN_DIMS(outputs, inputs)) ||
        !nn_fits("dense", x, "bias", bias, TN_DIMS(outputs)))
        return NULL;
    tn_dims shape = tn_shape(x);
    shape.at[shape.count - 1] = outputs;
    /* One tall product, and not a batch of short ones. */
    tn_array *rows = tn_reshape(x, TN_DIMS(dims_product(&shape, 0, shape.count - 1), inputs));
    tn_array *y = tn_matmul(rows, tn_transpose(weight, 0, 1));
    return tn_reshape(bias ? tn_add(y, bias) : y, shape);
}

static tn_array *lined_up(tn_array *x, const char *what, tn_array *other, int axis) {
    bool fits = axis + tn_rank(other) <= tn_rank(x);
    for (int i = 0; fits && i < tn_rank(other); i++)
        fits = tn_dim(other, i) == 1 || tn_dim(other, i) == tn_dim(x, axis + i);
    if (!fits)
        return nn_fail(tn_context_of(x), "scale_bias: a %s of shape %s doesn't line up with shape %s from axis %d",
                       what, dims_text(tn_shape(other)).text, dims_text(tn_shape(x)).text, axis);
    return nn_align(other, axis, tn_rank(x));
}

tn_array *tn_scale_bias(tn_array *x, tn_array *scale, tn_array *bias, int axis) {
    if (!nn_find_axis("scale_bias", x, &axis))
        return NULL;
    tn_array *y = scale ? tn_mul(x, lined_up(x, "scale", scale, axis)) : x;
    return bias ? tn_add(y, lined_up(x, "bias", bias, axis)) : y;
}
