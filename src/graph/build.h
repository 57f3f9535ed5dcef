/* Node constructors: the shape rules. Callers have checked the arguments. A NULL input gives NULL. */
#ifndef TENON_GRAPH_BUILD_H
#define TENON_GRAPH_BUILD_H

#include "graph/node.h"

Node *node_const(Graph *graph, tn_dtype type, tn_dims shape, Scalar value);
/* A constant with the type and shape of `like`. */
Node *node_like(Node *like, double value);
Node *node_iota(Graph *graph, tn_dtype type, int64_t count);
bool node_is_const(const Node *node, double value);
/* Whether a node is one constant, though it may have been repeated or cast. */
bool node_find_constant(const Node *node, double *value);

Node *node_unary(Op op, Node *x);
Node *node_cast(Node *x, tn_dtype type);
/* Arithmetic on 16-bit numbers is done in f32. */
static inline Node *widened(Node *x) {
    return x && type_is_half(x->type) ? node_cast(x, TN_F32) : x;
}
Node *node_binary(Op op, Node *a, Node *b);
Node *node_where(Node *condition, Node *a, Node *b);
static inline Node *node_add(Node *a, Node *b) {
    return node_binary(OP_ADD, a, b);
}
static inline Node *node_mul(Node *a, Node *b) {
    return node_binary(OP_MUL, a, b);
}

Node *node_reshape(Node *x, tn_dims shape);
Node *node_permute(Node *x, tn_dims order);
/* Moves one axis to another position. */
Node *node_move_axis(Node *x, int from, int to);
/* Adds leading axes as needed. */
Node *node_broadcast(Node *x, tn_dims shape);
Node *node_slice(Node *x, int axis, int64_t start, int64_t step, int64_t length);
Node *node_pad(Node *x, int axis, int64_t start, int64_t step, int64_t length, double fill);
Node *node_unfold(Node *x, int axis, int64_t size, int64_t step, int64_t dilation);
Node *node_fold(Node *x, int axis, int64_t length, int64_t step, int64_t dilation);
/* `parts` is used as scratch. */
Node *node_concat(Node **parts, int count, int axis);
Node *node_gather(Node *x, Node *indices, int axis);
Node *node_scatter(Node *values, Node *indices, int axis, int64_t length);
/* The integers of 2, 4 or 8 bits that u8 holds, less the integer `zero`, as reals. `bytes` may have some to spare. */
Node *node_unpack(Node *bytes, tn_dtype type, tn_dims shape, int bits, bool is_signed, int zero);

/* `type` is the result's, which differs from x's only for positions. */
Node *node_reduce(Op op, Node *x, uint32_t axes, tn_dtype type);
Node *node_contract(Role role, Node *first, Node *second, tn_dims shape, const Geometry *geometry);

tn_dims node_order(const Node *permute);
tn_dims inverse_order(tn_dims order);
tn_dims identity_order(int rank);

#endif
