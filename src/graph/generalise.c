#include "graph/generalise.h"

#include "base/integer.h"
#include "graph/attention.h"
#include "graph/recurrent.h"
#include "graph/scalar.h"

#include <math.h>

typedef struct Rewrite {
    const Bounds *bounds;
    Node **made, **stand_ins; /* by place */
    int *bands;               /* likewise: where an attention's `behind` and `ahead` are among the run-time values */
} Rewrite;

static bool is_attention(const Node *node) {
    return node->op == OP_COMPOSITE && !node->attr.cell;
}

RunTimeValues run_time_values(const Bounds *bounds, const History *history, const Structure *structure) {
    Arena *arena = bounds->arena;
    RunTimeValues values = {0};
    for (int i = 0; i < history->length_count; i++)
        LIST_PUSH(arena, values, (int32_t)(extent_bound(bounds->extents[i]) - history->lengths[i].value));
    for (int i = 0; i < structure->nodes.count; i++)
        for (int side = 0; side < 2 && is_attention(structure->nodes.at[i]); side++) {
            const Attributes *attr = &structure->nodes.at[i]->attr;
            LIST_PUSH(arena, values, (int32_t)(side ? attr->ahead : attr->behind));
        }
    return values;
}

/* ---- Positions and masks ---- */

static Node *input_of(const Rewrite *r, const Node *node, int input) {
    return r->made[node->inputs[input]->place];
}

static bool varies_along(const Rewrite *r, const Node *node, int axis) {
    return extent_varies(axis_extent(r->bounds, node, axis));
}

static tn_dims with_length(tn_dims shape, int axis, int64_t length) {
    shape.at[axis] = length;
    return shape;
}

/* 0, 1, ... along one axis, in an array whose other axes have length 1. */
static Node *counting(const Rewrite *r, tn_dims shape, int axis, tn_dtype type) {
    for (int i = 0; i < shape.count; i++)
        shape.at[i] = i == axis ? shape.at[i] : 1;
    return node_reshape(node_iota(r->bounds->graph, type, shape.at[axis]), shape);
}

/* x is padded as `like` is. Sets its padding along some axes. */
static Node *masked(const Rewrite *r, Node *x, const Node *like, uint32_t axes, Scalar fill) {
    for (int axis = 0; x && axis < like->shape.count; axis++) {
        Extent extent = axis_extent(r->bounds, like, axis);
        if (!(axes >> axis & 1) || !extent_varies(extent))
            continue;
        Node *holds = holds_elements(r->bounds, extent, counting(r, x->shape, axis, TN_I32));
        x = node_where(node_broadcast(holds, x->shape), x, node_const(x->graph, x->type, x->shape, fill));
    }
    return x;
}

static Node *masked_input(const Rewrite *r, const Node *node, int input, uint32_t axes) {
    return masked(r, input_of(r, node, input), node->inputs[input], axes, (Scalar){0});
}

static Node *repad_axis(const Rewrite *r, Node *x, int axis, Extent from, Extent to) {
    return x ? repad(r->bounds, x, dims_product(&x->shape, 0, axis), from, to,
                     with_length(x->shape, axis, extent_bound(to)))
             : NULL;
}

/* Operations that count along an axis need its padding at the end. */
static Node *packed(const Rewrite *r, Node *x, const Node *like, int axis) {
    Extent extent = axis_extent(r->bounds, like, axis);
    return extent_varies(extent) ? repad_axis(r, x, axis, extent, extent_packed(r->bounds->arena, extent)) : x;
}

static Node *unpacked(const Rewrite *r, Node *x, const Node *like, int axis) {
    Extent extent = axis_extent(r->bounds, like, axis);
    x = resize_axis(x, axis, extent_bound(extent));
    return extent_varies(extent) ? repad_axis(r, x, axis, extent_packed(r->bounds->arena, extent), extent) : x;
}

/* The same, with `fill` in all the padding. */
static Node *packed_and_masked(const Rewrite *r, Node *x, const Node *like, int axis, Scalar fill) {
    x = packed(r, x, like, axis);
    if (!x || !varies_along(r, like, axis))
        return x;
    Node *place = counting(r, x->shape, axis, TN_I32);
    Node *holds = node_binary(OP_LESS, place, extent_length(r->bounds, axis_extent(r->bounds, like, axis), place));
    return node_where(node_broadcast(holds, x->shape), x, node_const(x->graph, x->type, x->shape, fill));
}

/* ---- Movement ---- */

static Node *rewrite_broadcast(const Rewrite *r, const Node *node) {
    const Node *source = node->inputs[0];
    Node *x = input_of(r, node, 0);
    for (int axis = 0; axis < node->shape.count; axis++) {
        bool is_same = r->bounds->axes[source->place][axis] == r->bounds->axes[node->place][axis];
        if (!is_same)
            x = source->shape.at[axis] == 1 ? resize_axis(x, axis, 1)
                                            : unpacked(r, packed(r, x, source, axis), node, axis);
    }
    return node_broadcast(x, padded_shape(r->bounds, node));
}

static Node *start_of(const Rewrite *r, const Node *view, Node *place) {
    Node *stand_in = r->stand_ins[view->place];
    return stand_in && place ? node_broadcast(stand_in, place->shape) : node_like(place, (double)view->attr.start);
}

static Node *rewrite_slice(const Rewrite *r, const Node *node) {
    int axis = node->attr.axis;
    int64_t start = node->attr.start, step = node->attr.step;
    tn_dims shape = padded_shape(r->bounds, node);
    Node *x = packed(r, input_of(r, node, 0), node->inputs[0], axis);
    if (x && !r->stand_ins[node->place] && step > 0)
        return node_slice(x, axis, start, step, min64(shape.at[axis], ceil_div(x->shape.at[axis] - start, step)));
    Node *place = counting(r, shape, axis, number_type(node));
    Node *source = node_add(node_mul(place, node_like(place, (double)step)), start_of(r, node, place));
    return node_gather(x, node_broadcast(source, shape), axis);
}

static Node *rewrite_pad(const Rewrite *r, const Node *node) {
    const Attributes *attr = &node->attr;
    const Node *source = node->inputs[0];
    int axis = attr->axis;
    tn_dims shape = padded_shape(r->bounds, node);
    Node *x = packed_and_masked(r, input_of(r, node, 0), source, axis, attr->value);
    if (!x)
        return NULL;
    if (!r->stand_ins[node->place])
        return graph_node(x->graph, OP_PAD, x->type, shape, &x, 1, attr);
    Node *place = counting(r, shape, axis, number_type(node)), *step = node_like(place, (double)attr->step);
    Node *offset = node_binary(OP_SUB, place, start_of(r, node, place)), *from = node_binary(OP_DIV, offset, step);
    Node *inside = node_binary(OP_AND, node_binary(OP_LESS_EQUAL, node_like(place, 0), from),
                               node_binary(OP_LESS, from, node_like(place, (double)x->shape.at[axis])));
    inside = node_binary(OP_AND, inside, node_binary(OP_EQUAL, node_mul(from, step), offset));
    return node_where(node_broadcast(inside, shape), node_gather(x, node_broadcast(from, shape), axis),
                      node_const(x->graph, x->type, shape, attr->value));
}

/* What the windows of a padded array span. */
static int64_t windows_span(const Node *node, tn_dims windows) {
    int axis = node->attr.axis;
    return (windows.at[axis] - 1) * node->attr.step + (windows.at[axis + 1] - 1) * node->attr.dilation + 1;
}

static Node *rewrite_unfold(const Rewrite *r, const Node *node) {
    int axis = node->attr.axis;
    tn_dims shape = padded_shape(r->bounds, node);
    Node *x = resize_axis(packed(r, input_of(r, node, 0), node->inputs[0], axis), axis, windows_span(node, shape));
    return unpacked(r, node_unfold(x, axis, shape.at[axis + 1], node->attr.step, node->attr.dilation), node, axis + 1);
}

static Node *rewrite_fold(const Rewrite *r, const Node *node) {
    int axis = node->attr.axis;
    Node *x = input_of(r, node, 0);
    for (int i = axis; i <= axis + 1; i++)
        x = packed_and_masked(r, x, node->inputs[0], i, (Scalar){0});
    return x ? node_fold(x, axis, windows_span(node, x->shape), node->attr.step, node->attr.dilation) : NULL;
}

/* The padded parts are joined, and each position then skips the padding that lies before it. */
static Node *rewrite_concat(const Rewrite *r, const Node *node) {
    int axis = node->attr.axis;
    tn_dims shape = padded_shape(r->bounds, node);
    Node **parts = ARENA_NEW(r->bounds->arena, Node *, node->input_count);
    Node *place = counting(r, shape, axis, TN_I32), *source = place;
    Node *scalar = node_const(r->bounds->graph, TN_I32, TN_NO_DIMS, (Scalar){0}), *end = scalar;
    for (int i = 0; i < node->input_count; i++) {
        Extent extent = axis_extent(r->bounds, node->inputs[i], axis);
        parts[i] = packed(r, input_of(r, node, i), node->inputs[i], axis);
        Node *length = extent_length(r->bounds, extent, scalar);
        end = node_add(end, length);
        if (!place || !extent_varies(extent) || i == node->input_count - 1)
            continue;
        Node *gap = node_binary(OP_SUB, node_like(scalar, (double)extent_bound(extent)), length);
        source = node_where(node_binary(OP_LESS, place, node_broadcast(end, place->shape)), source,
                            node_add(source, node_broadcast(gap, place->shape)));
    }
    Node *joined = node_concat(parts, node->input_count, axis);
    return source == place ? joined : node_gather(joined, node_broadcast(source, shape), axis);
}

static Node *rewrite_gather(const Rewrite *r, const Node *node) {
    Node *x = packed_and_masked(r, input_of(r, node, 0), node->inputs[0], node->attr.axis, (Scalar){0});
    return node_gather(x, input_of(r, node, 1), node->attr.axis);
}

static Node *rewrite_scatter(const Rewrite *r, const Node *node) {
    int axis = node->attr.axis;
    return node_scatter(masked_input(r, node, 0, 1u << axis), input_of(r, node, 1), axis,
                        padded_shape(r->bounds, node).at[axis]);
}

/* ---- Reductions and contractions ---- */

/* Offsets from the first element lose nothing to a large mean. */
static Node *rewrite_moment(const Rewrite *r, const Node *node, Extent reduced) {
    uint32_t axes = node->attr.axes;
    Node *x = widened(input_of(r, node, 0)), *centre = x;
    for (int axis = 0; axis < node->shape.count; axis++)
        centre = axes >> axis & 1 ? resize_axis(centre, axis, 1) : centre;
    for (int power = 1; x; power++) {
        Node *terms = node_binary(OP_SUB, x, node_broadcast(centre, x->shape));
        terms = masked(r, power == 1 ? terms : node_mul(terms, terms), node->inputs[0], axes, (Scalar){0});
        Node *mean =
            node_binary(OP_DIV, node_reduce(OP_SUM, terms, axes, x->type), extent_length(r->bounds, reduced, centre));
        centre = power == 1 ? node_add(centre, mean) : mean;
        if (power == (node->op == OP_MEAN ? 1 : 2))
            return node_cast(centre, node->type);
    }
    return NULL;
}

static Node *rewrite_reduction(const Rewrite *r, const Node *node) {
    const Node *source = node->inputs[0];
    uint32_t axes = node->attr.axes;
    Extent reduced = {0};
    for (int axis = 0; axis < source->shape.count; axis++)
        if (axes >> axis & 1)
            extent_append(r->bounds->arena, &reduced, axis_extent(r->bounds, source, axis));
    if (!extent_varies(reduced))
        return node_reduce(node->op, input_of(r, node, 0), axes, node->type);
    if (op_is_moment(node->op))
        return rewrite_moment(r, node, reduced);
    Node *x = masked(r, input_of(r, node, 0), source, axes, reduction_identity(node->op, source->type));
    if (!op_finds_position(node->op))
        return node_reduce(node->op, x, axes, node->type);
    return node_cast(exact_positions(r->bounds, reduced, node_reduce(node->op, x, axes, TN_I32)), node->type);
}

/* The rows at the end of a matrix product that are all padding; NULL if there never are any. */
static Node *spare_rows(const Rewrite *r, const Node *node) {
    Extent rows = axis_extent(r->bounds, node, 0);
    if (node->shape.count > 3 || node->attr.role == ROLE_W || !rows.count || rows.at->length == FIXED)
        return NULL;
    Node *stride = node_const(r->bounds->graph, TN_I32, TN_NO_DIMS, (Scalar){extent_bound(rows) / rows.at->bound});
    return node_mul(run_time_value(r->bounds, rows.at->length, stride), stride);
}

/* Both operands need zeros where they are summed over, as the padding may hold NaN. */
static Node *rewrite_contraction(const Rewrite *r, const Node *node) {
    Node *in[3] = {NULL, NULL, spare_rows(r, node)};
    for (int i = 0; i < 2; i++) {
        Role role = (Role)(i + (i >= node->attr.role));
        int summed = node->attr.role == ROLE_W ? 0 : role == ROLE_W && node->attr.role == ROLE_X ? 1 : 2;
        in[i] = masked_input(r, node, i, 1u << summed);
        for (int axis = 3; axis < node->shape.count; axis++)
            in[i] = packed_and_masked(r, in[i], node->inputs[i], axis, (Scalar){0});
    }
    Node *y = graph_node(r->bounds->graph, OP_CONTRACT, node->type, padded_shape(r->bounds, node), in, in[2] ? 3 : 2,
                         &node->attr);
    for (int axis = 3; axis < node->shape.count; axis++)
        y = unpacked(r, y, node, axis);
    return y;
}

/* ---- Composites ---- */

static Node *exact_line(const Rewrite *r, const Node *node, int axis) {
    tn_dims shape = padded_shape(r->bounds, node);
    Node *line = exact_positions(r->bounds, axis_extent(r->bounds, node, axis), counting(r, shape, axis, TN_I32));
    return node_broadcast(line, shape);
}

/* A band keeps its width only among lengths that change together. Otherwise it becomes part of the bias. */
static Node *rewrite_band(const Rewrite *r, const Node *node, Node *bias, Attributes *attr) {
    const Node *scores = node->inputs[COMPOSITE_BIAS];
    const int *lengths = r->bounds->axes[scores->place];
    bool keeps = lengths[2] == lengths[3] && axis_extent(r->bounds, scores, 2).count == 1;
    for (int side = 0; side < 2 && bias; side++) {
        int64_t *reach = side ? &attr->ahead : &attr->behind;
        bool is_open = *reach >= scores->shape.at[2 + side] - !keeps;
        if (!is_open && keeps)
            continue;
        *reach = bias->shape.at[2 + side];
        Node *distance = node_binary(OP_SUB, exact_line(r, scores, 2 + side), exact_line(r, scores, 3 - side));
        Node *sees =
            node_binary(OP_LESS_EQUAL, distance, run_time_value(r->bounds, r->bands[node->place] + side, distance));
        bias = is_open ? bias : node_where(sees, bias, node_like(bias, -INFINITY));
    }
    return bias;
}

/* Padded queries and keys see nothing and are seen by nothing. A gradient's inputs are masked as the output's are, so
 * that the two still meet in the plan. */
static Node *rewrite_attention(const Rewrite *r, const Node *node, Node **inputs) {
    const Node *scores = node->inputs[COMPOSITE_BIAS];
    if (varies_along(r, node->inputs[COMPOSITE_QUERY], 3) || varies_along(r, node->inputs[COMPOSITE_VALUE], 3))
        return inputs[COMPOSITE_PLAIN];
    Attributes attr = node->attr;
    if (varies_along(r, scores, 2) || varies_along(r, scores, 3)) {
        Node *bias = rewrite_band(r, node, inputs[COMPOSITE_BIAS], &attr);
        inputs[COMPOSITE_BIAS] = masked(r, bias, scores, 3u << 2, (Scalar){.real = -INFINITY});
        for (int i = COMPOSITE_FACTOR; i < node->input_count && i <= COMPOSITE_SLOPE; i++)
            if (i != COMPOSITE_FACTOR || !node_is_const(inputs[i], 1))
                inputs[i] = masked_input(r, node, i, 3u << 2);
    }
    return graph_node(node->graph, OP_COMPOSITE, node->type, padded_shape(r->bounds, node), inputs, node->input_count,
                      &attr);
}

/* Examples pass through a loop apart. */
static bool only_batch_varies(const Rewrite *r, const Node *loop) {
    return !varies_along(r, loop, 0) && !varies_along(r, loop, 2);
}

/* ---- The walk ---- */

static bool touches_padding(const Rewrite *r, const Node *node) {
    bool touches = false;
    for (int i = -1; r->bounds->axes && i < node->input_count && !touches; i++) {
        const Node *end = i < 0 ? node : node->inputs[i];
        for (int axis = 0; axis < end->shape.count; axis++)
            touches |= extent_varies(r->bounds->extents[r->bounds->axes[end->place][axis]]);
    }
    return touches;
}

static Extent whole_extent(const Rewrite *r, const Node *node) {
    return extent_of(r->bounds, node, 0, node->shape.count);
}

/* The operations that count along one axis of their result. */
static Node *rewrite_along_axis(const Rewrite *r, const Node *node) {
    static Node *(*const rewrites[])(const Rewrite *, const Node *) = {
        [OP_SLICE] = rewrite_slice, [OP_PAD] = rewrite_pad,       [OP_UNFOLD] = rewrite_unfold,
        [OP_FOLD] = rewrite_fold,   [OP_CONCAT] = rewrite_concat, [OP_SCATTER] = rewrite_scatter};
    return unpacked(r, rewrites[node->op](r, node), node, node->attr.axis);
}

static Node *rewrite_padded(const Rewrite *r, const Node *node, Node **inputs) {
    const Bounds *bounds = r->bounds;
    tn_dims shape = padded_shape(bounds, node);
    if (op_is_reduction(node->op))
        return rewrite_reduction(r, node);
    if (is_attention(node))
        return rewrite_attention(r, node, inputs);
    switch (node->op) {
    case OP_IOTA:
        return node_cast(exact_positions(bounds, whole_extent(r, node), counting(r, shape, 0, TN_I32)), node->type);
    case OP_RESHAPE: return repad(bounds, inputs[0], 1, whole_extent(r, node->inputs[0]), whole_extent(r, node), shape);
    case OP_BROADCAST: return rewrite_broadcast(r, node);
    case OP_GATHER: return rewrite_gather(r, node);
    case OP_CONTRACT: return rewrite_contraction(r, node);
    default: break;
    }
    if (node->op >= OP_SLICE && node->op <= OP_FOLD)
        return rewrite_along_axis(r, node);
    if (node->op == OP_COMPOSITE && !only_batch_varies(r, node))
        return inputs[COMPOSITE_PLAIN];
    return graph_node(node->graph, node->op, node->type, shape, inputs, node->input_count, &node->attr);
}

static Node *rewrite_node(const Rewrite *r, Node *node) {
    Node *stand_in = r->stand_ins[node->place], **inputs = ARENA_NEW(r->bounds->arena, Node *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = input_of(r, node, i);
    if (node->op == OP_CHECK_INDEX) /* by now, an assignment of its own */
        return inputs[0];
    if (stand_in && node->op == OP_CONST)
        return node_broadcast(stand_in, padded_shape(r->bounds, node));
    if (stand_in || touches_padding(r, node))
        return rewrite_padded(r, node, inputs);
    return graph_node(node->graph, node->op, node->type, node->shape, inputs, node->input_count, &node->attr);
}

/* Between a stored array's elements, which lie in a row, and its padded form. */
static Node *repad_stored(const Rewrite *r, Node *x, const Node *stored, bool packs) {
    Extent padded = whole_extent(r, stored), row = extent_packed(r->bounds->arena, padded);
    return extent_varies(padded) && x ? repad(r->bounds, x, 1, packs ? padded : row, packs ? row : padded, x->shape)
                                      : x;
}

bool generalise(const Bounds *bounds, const Structure *structure, Node *const *stand_ins, Assignment *assignments,
                int count, Node **stored) {
    NodeList order = structure->order;
    Rewrite r = {bounds, ARENA_NEW(bounds->arena, Node *, order.count), ARENA_NEW(bounds->arena, Node *, order.count),
                 ARENA_NEW(bounds->arena, int, order.count)};
    Node **targets = ARENA_NEW(bounds->arena, Node *, order.count);
    for (int i = 0; i < structure->numbers.count; i++)
        r.stand_ins[structure->numbers.at[i]->place] = node_reshape(stand_ins[i], TN_NO_DIMS);
    for (int64_t i = structure->nodes.count - 1, end = tn_size(bounds->values); i >= 0; i--)
        if (is_attention(structure->nodes.at[i]))
            r.bands[structure->nodes.at[i]->place] = (int)(end -= 2);
    for (int i = 0; i < structure->stored.count; i++) {
        Node *node = structure->stored.at[i];
        stored[i] = targets[node->place] =
            touches_padding(&r, node)
                ? graph_node(node->graph, OP_STORED, node->type, padded_shape(bounds, node), NULL, 0,
                             &(Attributes){.identity = node->graph->created, .is_padded = true})
                : node;
    }
    for (int place = 0; place < order.count; place++) {
        Node *node = order.at[place];
        r.made[place] = node->op == OP_STORED ? repad_stored(&r, targets[place], node, false) : rewrite_node(&r, node);
        if (!r.made[place])
            return false;
    }
    bool made = true;
    for (int i = 0; i < count; i++) {
        Node *target = assignments[i].target;
        assignments[i] =
            (Assignment){targets[target->place], repad_stored(&r, r.made[assignments[i].value->place], target, true)};
        made &= assignments[i].value != NULL;
    }
    return made;
}
