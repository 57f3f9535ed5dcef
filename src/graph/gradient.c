#include "graph/gradient.h"

#include "base/half.h"
#include "graph/attention.h"
#include "graph/build.h"
#include "graph/recurrent.h"

#include <stdlib.h>

static Node *sub(Node *a, Node *b) {
    return node_binary(OP_SUB, a, b);
}
static Node *divide(Node *a, Node *b) {
    return node_binary(OP_DIV, a, b);
}
static Node *neg(Node *x) {
    return node_unary(OP_NEG, x);
}
static Node *plus(Node *x, double number) {
    return node_add(x, node_like(x, number));
}
static Node *times(Node *x, double number) {
    return node_mul(x, node_like(x, number));
}
static Node *only_where(Node *condition, Node *x) {
    return node_where(condition, x, node_like(x, 0));
}
static Node *is_zero(Node *x) {
    return node_binary(OP_EQUAL, x, node_like(x, 0));
}

static Node *unary_gradient(Node *y, Node *g) {
    Node *x = y->inputs[0];
    switch (y->op) {
    case OP_NEG: return neg(g);
    case OP_ABS:
        return node_where(node_binary(OP_LESS, x, node_like(x, 0)), neg(g),
                          only_where(node_binary(OP_LESS, node_like(x, 0), x), g));
    case OP_SQRT: return divide(times(g, 0.5), y);
    case OP_EXP: return node_mul(g, y);
    case OP_EXPM1: return node_mul(g, plus(y, 1));
    case OP_LOG: return divide(g, x);
    case OP_LOG1P: return divide(g, plus(x, 1));
    case OP_SIN: return node_mul(g, node_unary(OP_COS, x));
    case OP_COS: return neg(node_mul(g, node_unary(OP_SIN, x)));
    case OP_TANH: return node_mul(g, sub(node_like(y, 1), node_mul(y, y)));
    case OP_SIGMOID: return node_mul(g, node_mul(y, sub(node_like(y, 1), y)));
    case OP_ERF: return node_mul(g, times(node_unary(OP_EXP, neg(node_mul(x, x))), 1.1283791670955126));
    default: return node_cast(g, x->type);
    }
}

/* Whether a node is one constant that keeps its value in every storage type. */
static bool is_short_constant(const Node *node) {
    double value;
    return node_find_constant(node, &value) && bf16_to_float(float_to_bf16((float)value)) == value &&
           f16_to_float(float_to_f16((float)value)) == value;
}

static Node *extremum_gradient(Node *y, Node *g, int input) {
    Node *own = y->inputs[input], *other = y->inputs[1 - input];
    /* Asking the result lets a rectifier's input stay out of memory. */
    bool bounded = is_short_constant(other);
    Node *tested = bounded ? y : own;
    Node *wins = y->op == OP_MAXIMUM ? node_binary(OP_LESS, other, tested) : node_binary(OP_LESS, tested, other);
    if (bounded)
        return only_where(wins, g);
    return node_where(wins, g, only_where(node_binary(OP_EQUAL, own, other), times(g, 0.5)));
}

static Node *binary_gradient(Node *y, Node *g, int input) {
    Node *a = y->inputs[0], *b = y->inputs[1];
    switch (y->op) {
    case OP_ADD: return g;
    case OP_SUB: return input ? neg(g) : g;
    case OP_MUL: return node_mul(g, input ? a : b);
    case OP_DIV: return input ? neg(divide(node_mul(g, y), b)) : divide(g, b);
    case OP_REM: return input ? node_mul(g, node_unary(OP_ROUND, divide(sub(y, a), b))) : g;
    case OP_POW:
        return node_where(
            is_zero(input ? a : b), node_like(g, 0),
            node_mul(g, input ? node_mul(y, node_unary(OP_LOG, a)) : node_mul(b, node_binary(OP_POW, a, plus(b, -1)))));
    case OP_ATAN2: return divide(node_mul(g, input ? neg(a) : b), node_add(node_mul(a, a), node_mul(b, b)));
    default: return extremum_gradient(y, g, input);
    }
}

static Node *movement_gradient(Node *y, Node *g) {
    Node *x = y->inputs[0];
    const Attributes *attr = &y->attr;
    int axis = attr->axis;
    uint32_t repeated = 0;
    switch (y->op) {
    case OP_RESHAPE: return node_reshape(g, x->shape);
    case OP_PERMUTE: return node_permute(g, inverse_order(node_order(y)));
    case OP_BROADCAST:
        for (int i = 0; i < x->shape.count; i++)
            repeated |= (uint32_t)(x->shape.at[i] == 1) << i;
        return node_reduce(OP_SUM, g, repeated, x->type);
    case OP_SLICE: return node_pad(g, axis, attr->start, attr->step, x->shape.at[axis], 0);
    case OP_PAD: return node_slice(g, axis, attr->start, attr->step, x->shape.at[axis]);
    case OP_UNFOLD: return node_fold(g, axis, x->shape.at[axis], attr->step, attr->dilation);
    case OP_FOLD: return node_unfold(g, axis, x->shape.at[axis + 1], attr->step, attr->dilation);
    case OP_GATHER: return node_scatter(g, y->inputs[1], axis, x->shape.at[axis]);
    default: return node_gather(g, y->inputs[1], axis);
    }
}

/* For each element, the product of the others, without dividing by zero. */
static Node *other_factors(Node *y) {
    Node *x = y->inputs[0], *zero = is_zero(x), *nonzero = node_where(zero, node_like(x, 1), x);
    Node *own_zeros = node_cast(zero, TN_I32);
    Node *zeros = node_broadcast(node_reduce(OP_SUM, own_zeros, y->attr.axes, TN_I32), x->shape);
    Node *product = node_broadcast(node_reduce(OP_PRODUCT, nonzero, y->attr.axes, x->type), x->shape);
    return only_where(node_binary(OP_EQUAL, zeros, own_zeros), divide(product, nonzero));
}

static Node *reduction_gradient(Node *y, Node *g) {
    Node *x = y->inputs[0], *spread = node_broadcast(g, x->shape);
    if (y->op == OP_SUM)
        return spread;
    double share = (double)y->size / (double)x->size;
    if (y->op == OP_MEAN)
        return node_broadcast(times(g, share), x->shape);
    if (y->op == OP_VARIANCE)
        return node_mul(node_broadcast(times(g, 2 * share), x->shape),
                        sub(x, node_broadcast(node_reduce(OP_MEAN, x, y->attr.axes, x->type), x->shape)));
    if (y->op == OP_PRODUCT)
        return node_mul(spread, other_factors(y));
    tn_dims window = x->shape;
    for (int axis = 0; axis < window.count; axis++)
        window.at[axis] = y->attr.axes >> axis & 1 ? window.at[axis] : 1;
    int64_t length = x->size / y->size;
    tn_dtype type = length <= UINT8_MAX ? TN_U8 : length <= INT32_MAX ? TN_I32 : TN_I64;
    Node *winner = node_reduce(y->op == OP_MAX ? OP_ARGMAX : OP_ARGMIN, x, y->attr.axes, type);
    Node *position = node_reshape(node_iota(x->graph, type, length), window);
    return only_where(node_binary(OP_EQUAL, node_broadcast(winner, x->shape), node_broadcast(position, x->shape)),
                      spread);
}

/* The three roles are the derivatives of one form that is linear in X, W and Y. */
static Node *contraction_gradient(Node *y, Node *g, int input) {
    Node *by_role[3];
    int wanted = input + (input >= y->attr.role);
    for (int role = 0; role < 3; role++)
        by_role[role] = role == y->attr.role ? g : y->inputs[role - (role > y->attr.role)];
    return node_contract((Role)wanted, by_role[wanted == ROLE_X ? ROLE_W : ROLE_X],
                         by_role[wanted == ROLE_Y ? ROLE_W : ROLE_Y], y->inputs[input]->shape, &y->attr.geometry);
}

/* `offset` is where a part of a concatenation starts. */
static Node *input_gradient(Node *y, Node *g, int input, int64_t offset) {
    if (y->op == OP_WHERE)
        return input == 1 ? only_where(y->inputs[0], g) : node_where(y->inputs[0], node_like(g, 0), g);
    if (op_is_elementwise(y->op))
        return y->input_count == 1 ? unary_gradient(y, g) : binary_gradient(y, g, input);
    if (y->op == OP_COMPOSITE)
        return (y->attr.cell ? recurrent_gradient : composite_gradient)(y, g, input);
    if (y->op == OP_CONCAT)
        return node_slice(g, y->attr.axis, offset, 1, y->inputs[input]->shape.at[y->attr.axis]);
    if (op_is_reduction(y->op))
        return reduction_gradient(y, g);
    return y->op == OP_CONTRACT ? contraction_gradient(y, g, input) : movement_gradient(y, g);
}

static int by_start(const void *a, const void *b) {
    int64_t first = (*(Node *const *)a)->attr.start, second = (*(Node *const *)b)->attr.start;
    return (first > second) - (first < second);
}

static Node *zeros_along(const Node *like, int axis, int64_t length) {
    tn_dims shape = like->shape;
    shape.at[axis] = length;
    return node_const(like->graph, like->type, shape, (Scalar){0});
}

/* The gradients of an array's slices are joined, as adding them would take time quadratic in their number. */
static NodeList join_slices(Arena *arena, NodeList terms) {
    NodeList pads = {0}, rest = {0}, parts = {0};
    for (int i = 0; i < terms.count; i++) {
        Node *term = terms.at[i];
        bool joins = term->op == OP_PAD && term->attr.step == 1 && term->attr.value.real == 0 &&
                     (!pads.count || pads.at[0]->attr.axis == term->attr.axis);
        NodeList *list = joins ? &pads : &rest;
        LIST_PUSH(arena, *list, term);
    }
    if (pads.count < 2)
        return terms;
    qsort(pads.at, (size_t)pads.count, sizeof(Node *), by_start);
    int axis = pads.at[0]->attr.axis;
    int64_t end = 0;
    for (int i = 0; i < pads.count; i++) {
        Node *pad = pads.at[i];
        if (pad->attr.start < end) {
            LIST_PUSH(arena, rest, pad);
            continue;
        }
        LIST_PUSH(arena, parts, zeros_along(pad, axis, pad->attr.start - end));
        LIST_PUSH(arena, parts, pad->inputs[0]);
        end = pad->attr.start + pad->inputs[0]->shape.at[axis];
    }
    LIST_PUSH(arena, parts, zeros_along(pads.at[0], axis, pads.at[0]->shape.at[axis] - end));
    LIST_PUSH(arena, rest, node_concat(parts.at, parts.count, axis));
    return rest;
}

/* Whether a term is a weight's gradient from so few examples that they are less to hold than it is to add up. */
static bool is_thin_product(const Node *term) {
    return term->op == OP_CONTRACT && term->attr.role == ROLE_W && term->shape.count == 3 &&
           term->inputs[0]->size + term->inputs[1]->size < term->size;
}

/* A weight that serves every step of a sequence gets its gradient from one product over all their examples. */
static NodeList join_products(Arena *arena, NodeList terms) {
    NodeList rest = {0}, operands[2] = {{0}, {0}};
    for (int i = terms.count - 1; i >= 0; i--) {
        if (!is_thin_product(terms.at[i]))
            LIST_PUSH(arena, rest, terms.at[i]);
        for (int side = 0; side < 2 && is_thin_product(terms.at[i]); side++)
            LIST_PUSH(arena, operands[side], terms.at[i]->inputs[side]);
    }
    if (operands[0].count <= FEW_PARTS)
        return terms;
    LIST_PUSH(arena, rest,
              node_contract(ROLE_W, node_concat(operands[0].at, operands[0].count, 0),
                            node_concat(operands[1].at, operands[1].count, 0), terms.at[0]->shape,
                            &(Geometry){{0}, {0}, {0}}));
    return rest;
}

static Node *total(Arena *arena, NodeList terms) {
    terms = join_slices(arena, join_products(arena, terms));
    Node *sum = terms.at[0];
    for (int i = 1; i < terms.count; i++)
        sum = node_add(sum, terms.at[i]);
    return sum;
}

static bool blocks_gradient(const Node *node, void *user) {
    (void)user;
    return node->op == OP_STOP_GRADIENT || node->op == OP_FLOOR || node->op == OP_ROUND || !type_is_real(node->type);
}

static bool in_order(NodeList order, const Node *node) {
    return node->place < order.count && order.at[node->place] == node;
}

static bool *find_dependents(Arena *arena, NodeList order, Node *const *values, int count) {
    bool *depends = ARENA_NEW(arena, bool, order.count);
    for (int i = 0; i < count; i++)
        if (in_order(order, values[i]))
            depends[values[i]->place] = true;
    for (int place = 0; place < order.count; place++) {
        Node *node = order.at[place];
        for (int i = 0; i < node->input_count && !blocks_gradient(node, NULL); i++)
            depends[place] |= depends[node->inputs[i]->place];
    }
    return depends;
}

/* The inputs that a composite's gradient passes to, a bit for each: its primitives, or what they are made from. */
static unsigned composite_route(const Node *node, const bool *depends, Node *const *values, int count) {
    if (node->attr.cell)
        return is_loop_gradient(node) ? 1u << COMPOSITE_PLAIN : ~1u;
    bool is_plain = is_attention_gradient(node) || depends[node->inputs[COMPOSITE_FACTOR]->place];
    for (int i = 0; i < count && !is_plain; i++)
        is_plain = composite_hides(node, values[i]);
    return is_plain ? 1u << COMPOSITE_PLAIN : ~0u << COMPOSITE_BIAS;
}

static bool differentiate(Arena *arena, Node *scalar, Node *const *values, int count, Node **gradients) {
    NodeList order = graph_order(arena, &scalar, 1, blocks_gradient, NULL);
    bool *depends = find_dependents(arena, order, values, count);
    NodeList *terms = ARENA_NEW(arena, NodeList, order.count);
    Node **totals = ARENA_NEW(arena, Node *, order.count), *seed = node_like(scalar, 1);
    if (!seed)
        return false;
    LIST_PUSH(arena, terms[scalar->place], seed);
    for (int place = order.count - 1; place >= 0; place--) {
        Node *y = order.at[place];
        if (!terms[place].count)
            continue;
        totals[place] = total(arena, terms[place]);
        if (!totals[place])
            return false;
        int64_t offset = 0;
        unsigned route = y->op == OP_COMPOSITE ? composite_route(y, depends, values, count) : 0;
        for (int i = 0; i < y->input_count && !blocks_gradient(y, NULL); i++) {
            Node *x = y->inputs[i];
            if (depends[x->place] && (!route || route >> i & 1)) {
                Node *term = input_gradient(y, totals[place], i, offset);
                if (!term)
                    return false;
                LIST_PUSH(arena, terms[x->place], term);
            }
            offset += y->op == OP_CONCAT ? x->shape.at[y->attr.axis] : 0;
        }
    }
    for (int i = 0; i < count; i++) {
        Node *found = in_order(order, values[i]) ? totals[values[i]->place] : NULL;
        gradients[i] = found ? graph_hold(found) : node_like(values[i], 0);
        if (!gradients[i])
            return false;
    }
    return true;
}

typedef struct Request {
    Node *scalar, *const *values, **gradients;
    int count;
} Request;

static tn_status answer(Arena *arena, void *argument) {
    Request *request = argument;
    return differentiate(arena, request->scalar, request->values, request->count, request->gradients) ? TN_OK
                                                                                                      : TN_ERROR_MEMORY;
}

tn_status graph_gradients(Node *scalar, Node *const *values, int count, Node **gradients) {
    return arena_call(answer, &(Request){scalar, values, gradients, count}, scalar->graph->error);
}
