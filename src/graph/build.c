#include "graph/build.h"

#include "graph/scalar.h"

Node *node_const(Graph *graph, tn_dtype type, tn_dims shape, Scalar value) {
    return graph_node(graph, OP_CONST, type, shape, NULL, 0, &(Attributes){.value = value});
}

Node *node_like(Node *like, double value) {
    return like ? node_const(like->graph, like->type, like->shape, scalar_of(like->type, value)) : NULL;
}

Node *node_iota(Graph *graph, tn_dtype type, int64_t count) {
    return graph_node(graph, OP_IOTA, type, TN_DIMS(count), NULL, 0, NULL);
}

bool node_is_const(const Node *node, double value) {
    return node && node->op == OP_CONST && scalar_real(node->attr.value, node->type) == value;
}

static const Node *under_repeats(const Node *node) {
    while (node->op == OP_BROADCAST || node->op == OP_RESHAPE)
        node = node->inputs[0];
    return node;
}

bool node_find_constant(const Node *node, double *value) {
    const Node *outer = under_repeats(node), *inner = outer->op == OP_CAST ? under_repeats(outer->inputs[0]) : outer;
    if (inner->op == OP_CONST)
        *value = scalar_real(scalar_cast(inner->attr.value, inner->type, node->type), node->type);
    return inner->op == OP_CONST;
}

static bool foldable(const Node *node) {
    return node->op == OP_CONST && node->graph->simplifies;
}

static Node *fold_constants(Op op, tn_dtype type, Node *a, Node *b) {
    Scalar result;
    scalars_apply(op, a->type, &a->attr.value, &b->attr.value, &result, 1);
    return node_const(a->graph, type, a->shape, scalar_cast(result, type, type));
}

Node *node_unary(Op op, Node *x) {
    if (!x)
        return NULL;
    return foldable(x) ? fold_constants(op, x->type, x, x) : graph_node(x->graph, op, x->type, x->shape, &x, 1, NULL);
}

Node *node_cast(Node *x, tn_dtype type) {
    if (!x || x->type == type)
        return graph_hold(x);
    if (foldable(x))
        return node_const(x->graph, type, x->shape, scalar_cast(x->attr.value, x->type, type));
    return graph_node(x->graph, OP_CAST, type, x->shape, &x, 1, NULL);
}

Node *node_binary(Op op, Node *a, Node *b) {
    if (!a || !b)
        return NULL;
    tn_dtype type = op_is_comparison(op) ? TN_BOOL : a->type;
    if (foldable(a) && foldable(b))
        return fold_constants(op, type, a, b);
    if (foldable(b) && (((op == OP_MUL || op == OP_DIV) && node_is_const(b, 1)) ||
                        ((op == OP_ADD || op == OP_SUB) && node_is_const(b, 0))))
        return a;
    if (foldable(a) && ((op == OP_MUL && node_is_const(a, 1)) || (op == OP_ADD && node_is_const(a, 0))))
        return b;
    return graph_node(a->graph, op, type, a->shape, (Node *[]){a, b}, 2, NULL);
}

Node *node_where(Node *condition, Node *a, Node *b) {
    if (!condition || !a || !b)
        return NULL;
    if (foldable(condition))
        return condition->attr.value.integer ? a : b;
    return graph_node(a->graph, OP_WHERE, a->type, a->shape, (Node *[]){condition, a, b}, 3, NULL);
}

/* A view that has no elements of its own, and so is constant if its input is. */
static Node *rearranged(Op op, Node *x, tn_dims shape, const Attributes *attr) {
    if (foldable(x))
        return node_const(x->graph, x->type, shape, x->attr.value);
    return graph_node(x->graph, op, x->type, shape, &x, 1, attr);
}

Node *node_reshape(Node *x, tn_dims shape) {
    if (x && x->op == OP_RESHAPE && x->graph->simplifies)
        x = x->inputs[0];
    if (!x || dims_equal(x->shape, shape))
        return graph_hold(x);
    return rearranged(OP_RESHAPE, x, shape, NULL);
}

tn_dims node_order(const Node *permute) {
    tn_dims order = {0};
    for (int axis = 0; axis < permute->shape.count; axis++)
        dims_append(&order, permute->attr.order[axis]);
    return order;
}

tn_dims inverse_order(tn_dims order) {
    tn_dims inverse = {.count = order.count};
    for (int axis = 0; axis < order.count; axis++)
        inverse.at[order.at[axis]] = axis;
    return inverse;
}

tn_dims identity_order(int rank) {
    tn_dims order = {0};
    for (int axis = 0; axis < rank; axis++)
        dims_append(&order, axis);
    return order;
}

Node *node_permute(Node *x, tn_dims order) {
    if (!x || dims_equal(order, identity_order(order.count)))
        return graph_hold(x);
    if (x->op == OP_PERMUTE && x->graph->simplifies) {
        for (int axis = 0; axis < order.count; axis++)
            order.at[axis] = (int64_t)x->attr.order[order.at[axis]];
        x = x->inputs[0];
    }
    Attributes attr = {0};
    tn_dims shape = {0};
    bool moves_data = false;
    int64_t last_long_axis = -1;
    for (int axis = 0; axis < order.count; axis++) {
        attr.order[axis] = (int8_t)order.at[axis];
        dims_append(&shape, x->shape.at[order.at[axis]]);
        if (shape.at[axis] > 1) {
            moves_data |= order.at[axis] < last_long_axis;
            last_long_axis = order.at[axis];
        }
    }
    /* Broadcasting last shows the planner which elements repeat. */
    if (x->op == OP_BROADCAST && x->graph->simplifies)
        return node_broadcast(node_permute(x->inputs[0], order), shape);
    return moves_data ? rearranged(OP_PERMUTE, x, shape, &attr) : node_reshape(x, shape);
}

Node *node_move_axis(Node *x, int from, int to) {
    return x ? node_permute(x, dims_insert(dims_remove(identity_order(x->shape.count), from), to, from)) : NULL;
}

Node *node_broadcast(Node *x, tn_dims shape) {
    if (!x)
        return NULL;
    tn_dims ranked = x->shape;
    while (ranked.count < shape.count)
        ranked = dims_insert(ranked, 0, 1);
    x = node_reshape(x, ranked);
    return !x || dims_equal(ranked, shape) ? x : rearranged(OP_BROADCAST, x, shape, NULL);
}

static tn_dims with_length(tn_dims shape, int axis, int64_t length) {
    shape.at[axis] = length;
    return shape;
}

Node *node_slice(Node *x, int axis, int64_t start, int64_t step, int64_t length) {
    step = length > 1 ? step : 1;
    if (!x || (start == 0 && step == 1 && length == x->shape.at[axis]))
        return graph_hold(x);
    return rearranged(OP_SLICE, x, with_length(x->shape, axis, length),
                      &(Attributes){.axis = axis, .start = start, .step = step});
}

Node *node_pad(Node *x, int axis, int64_t start, int64_t step, int64_t length, double fill) {
    if (!x)
        return NULL;
    step = x->shape.at[axis] > 1 ? step : 1;
    if (step == 1 && start <= 0 && length - start <= x->shape.at[axis])
        return node_slice(x, axis, -start, 1, length);
    Attributes attr = {.axis = axis, .start = start, .step = step, .value = scalar_of(x->type, fill)};
    if (!x->size)
        return node_const(x->graph, x->type, with_length(x->shape, axis, length), attr.value);
    return graph_node(x->graph, OP_PAD, x->type, with_length(x->shape, axis, length), &x, 1, &attr);
}

Node *node_unfold(Node *x, int axis, int64_t size, int64_t step, int64_t dilation) {
    if (!x)
        return NULL;
    int64_t count = (x->shape.at[axis] - (size - 1) * dilation - 1) / step + 1;
    tn_dims shape = dims_insert(with_length(x->shape, axis, count), axis + 1, size);
    if (x->graph->simplifies && size == 1)
        return node_reshape(node_slice(x, axis, 0, step, count), shape);
    if (x->graph->simplifies && dilation == 1 && (step == size || count == 1))
        return node_reshape(node_slice(x, axis, 0, 1, count * size), shape);
    return rearranged(OP_UNFOLD, x, shape, &(Attributes){.axis = axis, .step = step, .dilation = dilation});
}

Node *node_fold(Node *x, int axis, int64_t length, int64_t step, int64_t dilation) {
    if (!x)
        return NULL;
    return graph_node(x->graph, OP_FOLD, x->type, with_length(dims_remove(x->shape, axis + 1), axis, length), &x, 1,
                      &(Attributes){.axis = axis, .step = step, .dilation = dilation});
}

Node *node_concat(Node **parts, int count, int axis) {
    int kept = 0;
    int64_t length = 0;
    for (int i = 0; i < count; i++) {
        if (!parts[i])
            return NULL;
        length += parts[i]->shape.at[axis];
        if (parts[i]->shape.at[axis])
            parts[kept++] = parts[i];
    }
    if (kept <= 1)
        return graph_hold(parts[0]);
    return graph_node(parts[0]->graph, OP_CONCAT, parts[0]->type, with_length(parts[0]->shape, axis, length), parts,
                      kept, &(Attributes){.axis = axis});
}

Node *node_gather(Node *x, Node *indices, int axis) {
    if (!x || !indices)
        return NULL;
    return graph_node(x->graph, OP_GATHER, x->type, indices->shape, (Node *[]){x, indices}, 2,
                      &(Attributes){.axis = axis});
}

Node *node_scatter(Node *values, Node *indices, int axis, int64_t length) {
    if (!values || !indices)
        return NULL;
    tn_dims shape = with_length(values->shape, axis, length);
    if (!values->size)
        return node_const(values->graph, values->type, shape, (Scalar){0});
    return graph_node(values->graph, OP_SCATTER, values->type, shape, (Node *[]){values, indices}, 2,
                      &(Attributes){.axis = axis});
}

Node *node_unpack(Node *bytes, tn_dtype type, tn_dims shape, int bits, bool is_signed, int zero) {
    bytes = bytes ? node_reshape(bytes, TN_DIMS(bytes->size)) : NULL;
    int sign = is_signed << (bits - 1);
    Attributes attr = {.step = bits, .start = sign, .value = {.real = sign + zero}};
    tn_dims row = TN_DIMS(dims_product(&shape, 0, shape.count));
    return bytes ? node_reshape(graph_node(bytes->graph, OP_UNPACK, type, row, &bytes, 1, &attr), shape) : NULL;
}

Node *node_reduce(Op op, Node *x, uint32_t axes, tn_dtype type) {
    if (!x)
        return NULL;
    tn_dims shape = x->shape;
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] == 1)
            axes &= ~(1u << axis);
        if (axes >> axis & 1)
            shape.at[axis] = 1;
    }
    if (op_finds_position(op) && (!axes || !x->size))
        return node_const(x->graph, type, shape, (Scalar){0});
    if (!axes && op != OP_VARIANCE)
        return graph_hold(x);
    if (!axes || !x->size)
        return node_const(x->graph, type, shape, reduction_identity(op, type));
    return graph_node(x->graph, op, type, shape, &x, 1, &(Attributes){.axes = axes});
}

Node *node_contract(Role role, Node *first, Node *second, tn_dims shape, const Geometry *geometry) {
    if (!first || !second)
        return NULL;
    if (!first->size || !second->size)
        return node_const(first->graph, first->type, shape, (Scalar){0});
    return graph_node(first->graph, OP_CONTRACT, first->type, shape, (Node *[]){first, second}, 2,
                      &(Attributes){.role = role, .geometry = *geometry});
}
