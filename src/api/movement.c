#include "api/internal.h"
#include "base/integer.h"

#include <inttypes.h>
#include <stdlib.h>

tn_array *tn_reshape(tn_array *x, tn_dims shape) {
    if (!x || !check_dims(owner(x), "reshape", shape))
        return NULL;
    tn_dims solved = shape;
    int unknown = 0;
    while (unknown < shape.count && shape.at[unknown] != -1)
        unknown++;
    if (unknown < shape.count)
        solved.at[unknown] = 1;
    if (!check_shape(owner(x), "reshape", solved))
        return NULL;
    int64_t known = dims_product(&solved, 0, solved.count);
    if (unknown < shape.count && known)
        solved.at[unknown] = x->size / known;
    if (dims_product(&solved, 0, solved.count) != x->size || (unknown < shape.count && !known))
        return refuse(owner(x), "reshape: the shape %s does not fit %s", dims_text(x->shape).text,
                      dims_text(shape).text);
    return node_reshape(x, solved);
}

tn_array *tn_permute(tn_array *x, tn_dims order) {
    if (!x || !check_dims(owner(x), "permute", order))
        return NULL;
    tn_dims solved = order;
    unsigned seen = 0;
    for (int i = 0; i < order.count; i++) {
        solved.at[i] += order.at[i] < 0 ? x->shape.count : 0;
        seen |= solved.at[i] >= 0 && solved.at[i] < x->shape.count ? 1u << solved.at[i] : 0;
    }
    if (order.count != x->shape.count || seen != (1u << order.count) - 1)
        return refuse(owner(x), "permute: %s is not an order of the axes of shape %s", dims_text(order).text,
                      dims_text(x->shape).text);
    return node_permute(x, solved);
}

tn_array *tn_transpose(tn_array *x, int axis_a, int axis_b) {
    if (!check_axis("transpose", x, &axis_a) || !check_axis("transpose", x, &axis_b))
        return NULL;
    tn_dims order = identity_order(x->shape.count);
    order.at[axis_a] = axis_b;
    order.at[axis_b] = axis_a;
    return node_permute(x, order);
}

tn_array *tn_broadcast(tn_array *x, tn_dims shape) {
    return x && check_shape(owner(x), "broadcast", shape) ? fit_to("broadcast", x, x->type, shape) : NULL;
}

typedef struct Range {
    int64_t start, step, count;
} Range;

static Range python_range(int64_t length, int64_t start, int64_t stop, int64_t step) {
    int64_t low = step < 0 ? -1 : 0, high = length + low;
    step = clamp64(step, -length - 1, length + 1);
    start = clamp64(start < 0 ? start + length : start, low, high);
    stop = clamp64(stop < 0 ? stop + length : stop, low, high);
    return (Range){start, step, max64(0, step > 0 ? ceil_div(stop - start, step) : ceil_div(start - stop, -step))};
}

tn_array *tn_slice(tn_array *x, int axis, int64_t start, int64_t stop, int64_t step) {
    if (!check_axis("slice", x, &axis))
        return NULL;
    if (!step)
        return refuse(owner(x), "slice: the step is 0");
    Range range = python_range(x->shape.at[axis], start, stop, step);
    return node_slice(x, axis, range.start, range.step, range.count);
}

tn_array *tn_replace_slice(tn_array *x, tn_dims starts, tn_dims stops, tn_dims steps, tn_array *value) {
    const char *name = "replace_slice";
    if (!check_pair(name, x, value))
        return NULL;
    if (starts.count < 0 || starts.count > x->shape.count || stops.count != starts.count ||
        (steps.count && steps.count != starts.count))
        return refuse(owner(x), "%s: %d starts, %d stops and %d steps do not fit the shape %s", name, starts.count,
                      stops.count, steps.count, dims_text(x->shape).text);
    Range ranges[TN_MAX_RANK];
    tn_dims shape = x->shape;
    for (int axis = 0; axis < starts.count; axis++) {
        if (steps.count && !steps.at[axis])
            return refuse(owner(x), "%s: the step is 0", name);
        ranges[axis] = python_range(shape.at[axis], starts.at[axis], stops.at[axis], steps.count ? steps.at[axis] : 1);
        shape.at[axis] = ranges[axis].count;
    }
    value = fit_to(name, value, x->type, shape);
    Node *inside = tn_full(owner(x), TN_BOOL, shape, 1);
    for (int axis = 0; axis < starts.count; axis++) {
        value = node_pad(value, axis, ranges[axis].start, ranges[axis].step, x->shape.at[axis], 0);
        inside = node_pad(inside, axis, ranges[axis].start, ranges[axis].step, x->shape.at[axis], 0);
    }
    return node_where(inside, value, x);
}

static bool check_parts(tn_array *const *parts, int count, int axis, tn_dtype *type) {
    int64_t length = 0;
    for (int i = 0; i < count; i++) {
        if (!check_pair("concat", parts[0], parts[i]))
            return false;
        tn_dims shape = parts[i]->shape;
        length += shape.at[axis];
        shape.at[axis] = parts[0]->shape.at[axis];
        if (!dims_equal(shape, parts[0]->shape) || length > MAX_ELEMENTS)
            return refuse(owner(parts[0]), "concat: the shapes %s and %s do not join along axis %d",
                          dims_text(parts[0]->shape).text, dims_text(parts[i]->shape).text, axis);
        *type = common_type(*type, parts[i]->type);
    }
    return true;
}

tn_array *tn_concat(tn_array *const *parts, int count, int axis) {
    if (!parts || count < 1 || !check_axis("concat", parts[0], &axis))
        return NULL;
    tn_dtype type = parts[0]->type;
    if (!check_parts(parts, count, axis, &type))
        return NULL;
    Node **cast = malloc((size_t)count * sizeof(Node *));
    if (!cast) {
        error_out_of_memory(parts[0]->graph->error);
        return NULL;
    }
    for (int i = 0; i < count; i++)
        cast[i] = node_cast(parts[i], type);
    Node *joined = node_concat(cast, count, axis);
    free(cast);
    return joined;
}

static bool within_limit(int64_t value) {
    return value >= -MAX_ELEMENTS && value <= MAX_ELEMENTS;
}

tn_array *tn_pad(tn_array *x, int axis, int64_t before, int64_t after, double value) {
    if (!check_axis("pad", x, &axis))
        return NULL;
    int64_t length = x->shape.at[axis];
    if (!within_limit(before) || !within_limit(after) || length + before + after < 0)
        return refuse(owner(x), "pad: can't add %" PRId64 " and %" PRId64 " to axis %d of the shape %s", before, after,
                      axis, dims_text(x->shape).text);
    int64_t first = max64(-before, 0), kept = max64(0, length - first + min64(after, 0));
    return node_pad(node_slice(x, axis, first, 1, kept), axis, max64(before, 0), 1, length + before + after, value);
}

tn_array *tn_unfold(tn_array *x, int axis, int64_t size, int64_t stride, int64_t dilation) {
    if (!check_axis("unfold", x, &axis))
        return NULL;
    int64_t length = x->shape.at[axis];
    if (x->shape.count == TN_MAX_RANK)
        return refuse(owner(x), "unfold: the result would have more than %d axes", TN_MAX_RANK);
    if (size < 1 || stride < 1 || dilation < 1 || !length || size - 1 > (length - 1) / dilation)
        return refuse(owner(x),
                      "unfold: windows of %" PRId64 " with stride %" PRId64 " and dilation %" PRId64
                      " do not fit axis %d of the shape %s",
                      size, stride, dilation, axis, dims_text(x->shape).text);
    return node_move_axis(node_unfold(x, axis, size, min64(stride, length), size > 1 ? dilation : 1), axis + 1,
                          x->shape.count);
}

static Node *checked(const char *name, Node *indices, int64_t length) {
    if (!indices || !check_integers(name, indices) || !check_shape(owner(indices), name, TN_DIMS(length)))
        return NULL;
    return graph_node(indices->graph, OP_CHECK_INDEX, indices->type, indices->shape, &indices, 1,
                      &(Attributes){.length = length});
}

tn_array *tn_check_indices(tn_array *indices, int64_t length) {
    return checked("check_indices", indices, length);
}

static Node *gather(Node *x, Node *indices, int axis) {
    /* Every index misses an empty axis, and the check says so; one element gives the gather something to miss. */
    return node_gather(x && !x->shape.at[axis] ? node_pad(x, axis, 0, 1, 1, 0) : x, indices, axis);
}

tn_array *tn_gather(tn_array *x, tn_array *indices, int axis) {
    if (!check_pair("gather", x, indices) || !check_axis("gather", x, &axis))
        return NULL;
    if (x->shape.count - 1 + indices->shape.count > TN_MAX_RANK)
        return refuse(owner(x), "gather: the shapes %s and %s give more than %d axes", dims_text(x->shape).text,
                      dims_text(indices->shape).text, TN_MAX_RANK);
    tn_dims picked = x->shape, spread = x->shape, result = dims_remove(x->shape, axis);
    for (int i = 0; i < spread.count; i++)
        spread.at[i] = 1;
    picked.at[axis] = spread.at[axis] = indices->size;
    for (int i = 0; i < indices->shape.count; i++)
        result = dims_insert(result, axis + i, indices->shape.at[i]);
    indices = node_broadcast(node_reshape(checked("gather", indices, x->shape.at[axis]), spread), picked);
    return node_reshape(gather(x, indices, axis), result);
}

tn_array *tn_gather_along(tn_array *x, tn_array *indices, int axis) {
    const char *name = "gather_along";
    if (!check_pair(name, x, indices) || !check_axis(name, x, &axis))
        return NULL;
    tn_dims source = x->shape, picked;
    source.at[axis] = indices->shape.at[axis];
    if (indices->shape.count != source.count || !common_shape(source, indices->shape, &picked))
        return refuse(owner(x), "%s: the shapes %s and %s differ outside axis %d", name, dims_text(x->shape).text,
                      dims_text(indices->shape).text, axis);
    source = picked;
    source.at[axis] = x->shape.at[axis];
    indices = node_broadcast(checked(name, indices, source.at[axis]), picked);
    return gather(node_broadcast(x, source), indices, axis);
}

/* 0, 1, ..., count - 1 along an axis of x, plus `sign` times where a slice starts. */
static Node *counted_from(const char *name, const Node *x, int axis, Node *start, int64_t length, int sign) {
    if (start->size != 1 || length < 0 || length > x->shape.at[axis])
        return refuse(owner(x),
                      "%s: a start of shape %s and a length of %" PRId64 " do not fit axis %d of the shape %s", name,
                      dims_text(start->shape).text, length, axis, dims_text(x->shape).text);
    tn_dims line = x->shape;
    for (int i = 0; i < line.count; i++)
        line.at[i] = i != axis ? 1 : sign > 0 ? length : line.at[i];
    tn_dtype type = x->shape.at[axis] < 1 << 30 ? TN_I32 : TN_I64;
    start = node_cast(checked(name, node_reshape(start, TN_NO_DIMS), x->shape.at[axis] - length + 1), type);
    return tn_add(node_reshape(node_iota(x->graph, type, line.at[axis]), line), sign > 0 ? start : tn_neg(start));
}

tn_array *tn_slice_at(tn_array *x, int axis, tn_array *start, int64_t length) {
    if (!check_pair("slice_at", x, start) || !check_axis("slice_at", x, &axis))
        return NULL;
    tn_dims shape = x->shape;
    shape.at[axis] = length;
    return gather(x, node_broadcast(counted_from("slice_at", x, axis, start, length, 1), shape), axis);
}

tn_array *tn_replace_at(tn_array *x, int axis, tn_array *start, tn_array *value) {
    const char *name = "replace_at";
    if (!check_pair(name, x, start) || !check_pair(name, x, value) || !check_axis(name, x, &axis))
        return NULL;
    if (value->shape.count != x->shape.count)
        return refuse(owner(x), "%s: the shapes %s and %s differ in rank", name, dims_text(x->shape).text,
                      dims_text(value->shape).text);
    tn_dims shape = x->shape;
    int64_t length = shape.at[axis] = value->shape.at[axis];
    Node *source = counted_from(name, x, axis, start, length, -1);
    Node *inside =
        tn_and(tn_less_equal(node_like(source, 0), source), tn_less(source, node_like(source, (double)length)));
    value = gather(fit_to(name, value, x->type, shape), node_broadcast(source, x->shape), axis);
    return node_where(node_broadcast(inside, x->shape), value, x);
}

tn_array *tn_scatter_add(tn_array *values, tn_array *indices, int axis, int64_t length) {
    const char *name = "scatter_add";
    if (!check_pair(name, values, indices) || !check_axis(name, values, &axis))
        return NULL;
    tn_dims shape;
    if (indices->shape.count != values->shape.count || !common_shape(values->shape, indices->shape, &shape))
        return refuse(owner(values), "%s: the shapes %s and %s do not match", name, dims_text(values->shape).text,
                      dims_text(indices->shape).text);
    indices = node_broadcast(checked(name, indices, length), shape);
    return node_scatter(node_broadcast(values, shape), indices, axis, length);
}
