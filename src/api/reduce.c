#include "api/internal.h"
#include "base/integer.h"
#include "tenon/nn.h"

static Node *reduce(const char *name, Op op, Node *x, tn_dims axes, bool keep) {
    if (!x || !check_dims(owner(x), name, axes))
        return NULL;
    uint32_t mask = axes.count ? 0 : (1u << x->shape.count) - 1;
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)clamp64(axes.at[i], INT32_MIN, INT32_MAX);
        if (!check_axis(name, x, &axis))
            return NULL;
        if (mask >> axis & 1)
            return refuse(owner(x), "%s: the axes %s name one axis twice", name, dims_text(axes).text);
        mask |= 1u << axis;
    }
    tn_dims kept = {0};
    for (int axis = 0; axis < x->shape.count; axis++) {
        if (!(mask >> axis & 1))
            dims_append(&kept, x->shape.at[axis]);
        else if (!x->shape.at[axis] && op_finds_position(op))
            return refuse(owner(x), "%s: axis %d of the shape %s is empty", name, axis, dims_text(x->shape).text);
    }
    Node *result = node_reduce(op, x, mask, op_finds_position(op) ? TN_I64 : x->type);
    return keep ? result : node_reshape(result, kept);
}

static Node *accumulate(const char *name, Op op, Node *x, tn_dims axes, bool keep) {
    return reduce(name, op, tn_type(x) == TN_BOOL || tn_type(x) == TN_U8 ? node_cast(x, TN_I64) : x, axes, keep);
}

tn_array *tn_sum(tn_array *x, tn_dims axes, bool keep) {
    return accumulate("sum", OP_SUM, x, axes, keep);
}

tn_array *tn_prod(tn_array *x, tn_dims axes, bool keep) {
    return accumulate("prod", OP_PRODUCT, x, axes, keep);
}

tn_array *tn_mean(tn_array *x, tn_dims axes, bool keep) {
    Node *sum = reduce("mean", OP_SUM, tn_type(x) == TN_F64 ? x : node_cast(x, TN_F32), axes, keep);
    if (!sum)
        return NULL;
    double share = sum->size ? (double)sum->size / (double)x->size : 0;
    return node_cast(tn_mul_scalar(sum, share), type_is_real(x->type) ? x->type : TN_F32);
}

tn_array *tn_moments(tn_array *x, tn_dims axes, tn_array **mean) {
    x = widened(as_real(x));
    if (mean)
        *mean = reduce("moments", OP_MEAN, x, axes, false);
    return reduce("moments", OP_VARIANCE, x, axes, false);
}

tn_array *tn_max(tn_array *x, tn_dims axes, bool keep) {
    return reduce("max", OP_MAX, x, axes, keep);
}

tn_array *tn_min(tn_array *x, tn_dims axes, bool keep) {
    return reduce("min", OP_MIN, x, axes, keep);
}

tn_array *tn_argmax(tn_array *x, tn_dims axes, bool keep) {
    return reduce("argmax", OP_ARGMAX, x, axes, keep);
}

tn_array *tn_argmin(tn_array *x, tn_dims axes, bool keep) {
    return reduce("argmin", OP_ARGMIN, x, axes, keep);
}
