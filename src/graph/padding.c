/* Formulas that tell a padded array's elements from its padding, and move them from one padding to another. */
#include "base/integer.h"
#include "graph/bounds.h"
#include "graph/build.h"

Node *run_time_value(const Bounds *bounds, int index, Node *like) {
    Node *value = node_reshape(node_slice(bounds->values, 0, index, 1, 1), TN_NO_DIMS);
    return like ? node_broadcast(node_cast(value, like->type), like->shape) : NULL;
}

static Node *factor_length(const Bounds *bounds, Factor factor, Node *like) {
    if (factor.length == FIXED || !like)
        return node_like(like, (double)factor.value);
    Node *bound = node_const(bounds->graph, TN_I32, TN_NO_DIMS, (Scalar){factor.bound});
    Node *length = node_binary(OP_SUB, bound, run_time_value(bounds, factor.length, bound));
    return node_broadcast(node_cast(length, like->type), like->shape);
}

Node *extent_length(const Bounds *bounds, Extent extent, Node *like) {
    Node *product = extent.count ? factor_length(bounds, extent.at[0], like) : node_like(like, 1);
    for (int i = 1; i < extent.count; i++)
        product = node_mul(product, factor_length(bounds, extent.at[i], like));
    return product;
}

static bool is_packed(Extent extent) {
    return extent.count <= 1 || (extent.count == 2 && extent.at[1].length == FIXED);
}

static Node *coordinate(Extent extent, int factor, Node *positions) {
    int64_t stride = extent_bound((Extent){extent.at + factor + 1, extent.count - factor - 1, 0});
    Node *quotient = node_binary(OP_DIV, positions, node_like(positions, (double)stride));
    return factor ? node_binary(OP_REM, quotient, node_like(positions, (double)extent.at[factor].bound)) : quotient;
}

Node *exact_positions(const Bounds *bounds, Extent extent, Node *positions) {
    if (is_packed(extent))
        return positions;
    Node *exact = coordinate(extent, 0, positions);
    for (int i = 1; i < extent.count; i++)
        exact =
            node_add(node_mul(exact, factor_length(bounds, extent.at[i], positions)), coordinate(extent, i, positions));
    return exact;
}

static Node *padded_positions(const Bounds *bounds, Extent extent, Node *exact) {
    if (is_packed(extent))
        return exact;
    Node *padded = node_like(exact, 0);
    for (int64_t i = extent.count - 1, stride = 1; i >= 0; stride *= extent.at[i--].bound) {
        Node *length = i ? factor_length(bounds, extent.at[i], exact) : NULL;
        padded = node_add(padded,
                          node_mul(i ? node_binary(OP_REM, exact, length) : exact, node_like(exact, (double)stride)));
        exact = node_binary(OP_DIV, exact, length);
    }
    return padded;
}

Node *holds_elements(const Bounds *bounds, Extent extent, Node *positions) {
    Node *holds = NULL;
    for (int i = 0, tests = 0; i < extent.count; i++) {
        if (extent.at[i].length == FIXED)
            continue;
        Node *test =
            node_binary(OP_LESS, coordinate(extent, i, positions), factor_length(bounds, extent.at[i], positions));
        holds = tests++ ? node_binary(OP_AND, holds, test) : test;
    }
    return holds;
}

Node *resize_axis(Node *x, int axis, int64_t length) {
    return node_pad(x, axis, 0, 1, length, 0);
}

/* Takes what two extents share off their starts or ends, and gives its bound. */
static int64_t take_common(Extent *sides, bool from_end) {
    int64_t taken = 1;
    while (sides[0].count && sides[1].count) {
        Factor *a = sides[0].at + from_end * (sides[0].count - 1), *b = sides[1].at + from_end * (sides[1].count - 1);
        int64_t common = gcd64(a->bound, b->bound);
        if (a->length != b->length || a->length == UNTOLD || (a->length == FIXED && common == 1))
            break;
        taken *= common;
        for (int side = 0; side < 2; side++) {
            Factor *factor = side ? b : a;
            factor->value = factor->bound /= common;
            if (factor->bound == 1)
                sides[side] = (Extent){sides[side].at + !from_end, sides[side].count - 1, 0};
        }
    }
    return taken;
}

/* What lies inside the part that differs moves as whole rows. */
Node *repad(const Bounds *bounds, Node *x, int64_t outer, Extent from, Extent to, tn_dims shape) {
    Extent sides[2] = {{0}, {0}};
    extent_append(bounds->arena, &sides[0], from);
    extent_append(bounds->arena, &sides[1], to);
    outer *= take_common(sides, false);
    take_common(sides, true);
    int64_t had = extent_bound(sides[0]), wanted = extent_bound(sides[1]);
    bool moves = !is_packed(sides[0]) || !is_packed(sides[1]);
    if (!x || (!moves && had == wanted))
        return node_reshape(x, shape);
    int64_t inner = x->size / outer / had;
    x = node_reshape(x, TN_DIMS(outer, had, inner));
    if (!moves)
        return node_reshape(resize_axis(x, 1, wanted), shape);
    Node *exact = exact_positions(bounds, sides[1], node_iota(bounds->graph, TN_I32, wanted));
    Node *sources = node_reshape(padded_positions(bounds, sides[0], exact), TN_DIMS(wanted, 1));
    return node_reshape(node_gather(x, node_broadcast(sources, TN_DIMS(outer, wanted, inner)), 1), shape);
}
