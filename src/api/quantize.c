/* Weights of 8 or 4 bits, with a scale for each group of a row. */
#include "api/internal.h"

#include <inttypes.h>

static bool check_bits(const char *name, const Node *x, int bits) {
    return x && ((bits == 4 || bits == 8) || refuse(owner(x), "%s: weights have 8 or 4 bits, not %d", name, bits));
}

static Node *in_groups(Node *x, int64_t groups) {
    return tn_reshape(x, TN_DIMS(tn_dim(x, 0), groups, -1));
}

/* With 16 levels, the odd one out counts: the weight of the largest size gets it, whatever its sign. */
static Node *scales_for(Node *groups, int bits) {
    Node *high = tn_max(groups, TN_DIMS(2), false), *low = tn_min(groups, TN_DIMS(2), false);
    Node *extreme = tn_where(tn_less(tn_neg(low), high), high, low);
    return bits == 4 ? tn_mul_scalar(extreme, -0.125) : tn_div(tn_abs(extreme), tn_scalar_like(extreme, 127));
}

tn_array *tn_quantize(tn_array *weights, int bits, int64_t group, tn_array **scales) {
    if (!check_bits("quantize", weights, bits))
        return NULL;
    int64_t length = tn_dim(weights, 1), top = 1 << (bits - 1);
    group = group ? group : length;
    if (!scales || weights->shape.count != 2 || !weights->size || !type_is_real(weights->type) || group < 1 ||
        length % group || length * bits % 8)
        return refuse(
            owner(weights),
            "quantize: it needs a place for the scales, and a real matrix whose rows are whole bytes and whole "
            "groups of %" PRId64 ", not %s %s",
            group, tn_dtype_name(weights->type), dims_text(weights->shape).text);
    Node *groups = in_groups(widened(weights), length / group);
    *scales = node_cast(scales_for(groups, bits), weights->type);
    Node *steps = in_groups(widened(*scales), length / group);
    Node *levels = tn_round(tn_div(groups, tn_where(steps, steps, tn_scalar_like(steps, 1))));
    levels = tn_cast(tn_clamp(levels, (double)-top, (double)top - 1), TN_I32);
    levels = in_groups(tn_and(levels, tn_scalar_like(levels, 2 * (double)top - 1)), length * bits / 8);
    if (bits == 4)
        levels = tn_add(tn_slice(levels, 2, 0, 1, 1), tn_mul_scalar(tn_slice(levels, 2, 1, 2, 1), 16));
    return tn_reshape(tn_cast(levels, TN_U8), TN_DIMS(tn_dim(weights, 0), -1));
}

tn_array *tn_dequantize(tn_array *levels, tn_array *scales, int bits) {
    if (!check_pair("dequantize", levels, scales) || !check_bits("dequantize", levels, bits))
        return NULL;
    tn_dims shape = TN_DIMS(tn_dim(levels, 0), tn_dim(levels, 1) * 8 / bits);
    if (levels->type != TN_U8 || !type_is_real(scales->type) || levels->shape.count != 2 || scales->shape.count != 2 ||
        !levels->size || !scales->size || scales->shape.at[0] != shape.at[0] || shape.at[1] % scales->shape.at[1])
        return refuse(owner(levels), "dequantize: %s levels %s of %d bits do not fit %s scales %s",
                      tn_dtype_name(levels->type), dims_text(levels->shape).text, bits, tn_dtype_name(scales->type),
                      dims_text(scales->shape).text);
    int64_t groups = scales->shape.at[1];
    Node *steps = node_unpack(levels, scales->type, shape, bits, true, 0);
    return tn_reshape(tn_mul(in_groups(steps, groups), in_groups(scales, groups)), shape);
}
