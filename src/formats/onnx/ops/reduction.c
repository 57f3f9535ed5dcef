/* Reductions and running totals. */
#include "api/context.h"
#include "formats/onnx/operator.h"

#include <math.h>

static tn_array *sum_of_sizes(tn_array *x, tn_dims axes, bool keep) {
    return tn_sum(tn_abs(x), axes, keep);
}

static tn_array *sum_of_squares(tn_array *x, tn_dims axes, bool keep) {
    return tn_sum(tn_square(x), axes, keep);
}

/* Integers would turn into f32, which can't hold them all. */
static tn_array *as_real(tn_array *x) {
    return is_real_array(x) ? x : tn_cast(x, TN_F64);
}

static tn_array *mean(tn_array *x, tn_dims axes, bool keep) {
    return tn_mean(as_real(x), axes, keep);
}

static tn_array *euclidean_norm(tn_array *x, tn_dims axes, bool keep) {
    return tn_sqrt(sum_of_squares(as_real(x), axes, keep));
}

static tn_array *log_sum(tn_array *x, tn_dims axes, bool keep) {
    return tn_log(tn_sum(as_real(x), axes, keep));
}

static tn_array *log_sum_exp(tn_array *x, tn_dims axes, bool keep) {
    x = as_real(x);
    if (tn_size(x) == 0)
        return log_sum(x, axes, keep);
    tn_array *top = tn_stop_gradient(tn_max(x, axes, true));
    top = where_else(with_number(tn_less, tn_abs(top), INFINITY), top, 0);
    tn_array *rest = log_sum(tn_exp(tn_sub(x, top)), axes, keep);
    return tn_add(rest, tn_reshape(top, tn_shape(rest)));
}

/* The extreme of no elements is the far end of the type's range. */
static tn_array *pad_empty_axes(Call *call, tn_array *x, tn_dims axes, bool for_maximum) {
    TypeInfo info = onnx_type_info(call->type);
    double top = call->type == ONNX_BOOL ? 2 : ldexp(1, info.bits - info.is_signed);
    double value = for_maximum ? (info.is_signed ? -top : 0) : top - 1;
    for (int i = 0; i < axes.count; i++)
        if (tn_dim(x, (int)axes.at[i]) == 0)
            x = tn_pad(x, (int)axes.at[i], 0, 1, info.is_real ? copysign(INFINITY, value) : value);
    return x;
}

static tn_array *reduce(Call *call) {
    tn_array *x = call_input(call, 0);
    tn_dims axes = call_axes(call, call_list(call, "axes", 1), tn_rank(x));
    if (axes.count == 0 && call_int(call, "noop_with_empty_axes", 0))
        return call->known->reduce(insert_axis(call, x, 0), TN_DIMS(0), false);
    axes = axes.count ? axes : axis_range(0, tn_rank(x));
    if (call->known->reduce == tn_max || call->known->reduce == tn_min)
        x = pad_empty_axes(call, x, axes, call->known->reduce == tn_max);
    return call->known->reduce(x, axes, call_int(call, "keepdims", 1) != 0);
}

static tn_array *find_extreme(Call *call) {
    tn_array *x = call_input(call, 0);
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    bool keep = call_int(call, "keepdims", 1) != 0;
    call->type = ONNX_INT64;
    if (!call_int(call, "select_last_index", 0))
        return call->known->reduce(x, TN_DIMS(axis), keep);
    tn_array *from_end = call->known->reduce(tn_slice(x, axis, -1, INT64_MIN, -1), TN_DIMS(axis), keep);
    return tn_add_scalar(tn_neg(from_end), (double)(tn_dim(x, axis) - 1));
}

static tn_array *accumulate(Call *call) {
    tn_array *x = call_input(call, 0);
    call_value(call, 1);
    int axis = call_axis(call, call_read_int(call, 1, 0), tn_rank(x));
    int direction = call_int(call, "reverse", 0) ? -1 : 1;
    bool multiplies = call->known->binary == tn_mul;
    if (call_int(call, "exclusive", 0) && tn_dim(x, axis) > 0)
        x = tn_pad(x, axis, direction, -direction, multiplies);
    return running_total(x, axis, direction, multiplies);
}

/* Each round doubles the number of elements that a position has taken in. */
static tn_array *running_log_sum_exp(Call *call) {
    tn_array *x = call_input(call, 0);
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    for (int64_t reach = 1; reach < tn_dim(x, axis); reach *= 2) {
        tn_array *earlier = tn_pad(tn_slice(x, axis, 0, -reach, 1), axis, reach, 0, -INFINITY);
        /* Equal infinities have no difference. */
        tn_array *gap = where_else(tn_not_equal(x, earlier), tn_abs(tn_sub(x, earlier)), 0);
        x = tn_add(tn_maximum(x, earlier), tn_log1p(tn_exp(tn_neg(gap))));
    }
    return x;
}

#define REDUCE(name, function)                                                                                         \
    { name, reduce, "axes keepdims noop_with_empty_axes", .reduce = (function) }

const Operator reduction_operators[] = {
    REDUCE("ReduceSum", tn_sum),
    REDUCE("ReduceMean", mean),
    REDUCE("ReduceProd", tn_prod),
    REDUCE("ReduceMax", tn_max),
    REDUCE("ReduceMin", tn_min),
    REDUCE("ReduceL1", sum_of_sizes),
    REDUCE("ReduceL2", euclidean_norm),
    REDUCE("ReduceSumSquare", sum_of_squares),
    REDUCE("ReduceLogSum", log_sum),
    REDUCE("ReduceLogSumExp", log_sum_exp),
    {"LogCumSumExp", running_log_sum_exp, .attributes = "axis"},
    {"ArgMax", find_extreme, "axis keepdims select_last_index", .reduce = tn_argmax},
    {"ArgMin", find_extreme, "axis keepdims select_last_index", .reduce = tn_argmin},
    {"CumSum", accumulate, "exclusive reverse", .binary = tn_add},
    {"CumProd", accumulate, "exclusive reverse", .binary = tn_mul},
    {.name = NULL},
};
