/* Convolutions with one plane in each group are bound by memory, not arithmetic. As products and short sums, with
 * vectors across the groups, they fuse with their neighbours. */
#include "plan/contraction.h"

enum { MOST_SEPARATE_TAPS = 25 };

/* [rows, taps, G] */
static Node *depthwise_windows(const Contraction *c, Role role, const Sweep *sweeps) {
    Node *x = placed_in_order(c->by_role[role], channels_last(c->spatial));
    x = node_move_axis(windows_of(pad_for_sweeps(x, sweeps, c->spatial), sweeps, c->spatial), 0, 3);
    return node_reshape(x, dims_remove(x->shape, 2));
}

/* Sums windows [rows, taps, G] times filters [G, phases, taps], as [rows, phases, G]. */
static Node *weighted_sum(const Contraction *c, Node *windows, Node *filters) {
    int64_t rows = windows->shape.at[0], phases = filters->shape.at[1], taps = filters->shape.at[2];
    tn_dims shape = TN_DIMS(rows, phases, taps, c->groups);
    Node *x = node_broadcast(node_reshape(windows, TN_DIMS(rows, 1, taps, c->groups)), shape);
    Node *w = node_broadcast(in_memory(node_move_axis(filters, 0, 2)), shape);
    note_pack(c, w);
    Node *terms = node_reshape(node_mul(widened(x), widened(w)), TN_DIMS(rows * phases, taps, c->groups));
    Node *sum = lower_rows(c->plan, OP_SUM, terms, terms->type, NULL);
    return node_reshape(node_cast(sum, c->type), TN_DIMS(rows, phases, c->groups));
}

static Node *sum_over_rows(const Contraction *c, Node *x, Node *y) {
    Node *terms = node_mul(widened(x), widened(y));
    terms = node_reshape(terms, TN_DIMS(1, x->shape.at[0], dims_stride(&x->shape, 0)));
    return node_cast(lower_rows(c->plan, OP_SUM, terms, terms->type, NULL), c->type);
}

/* A sum for each tap: they fuse into one pass, which reads the output's gradient once. */
static Placed weight_gradient(const Contraction *c) {
    Node *x = depthwise_windows(c, ROLE_X, c->forward), *w;
    Node *y = node_reshape(placed_in_order(c->by_role[ROLE_Y], channels_last(c->spatial)),
                           TN_DIMS(x->shape.at[0], 1, c->groups));
    if (c->taps <= MOST_SEPARATE_TAPS) {
        Node *sums[MOST_SEPARATE_TAPS];
        for (int tap = 0; tap < c->taps; tap++)
            sums[tap] = sum_over_rows(c, node_slice(x, 1, tap, 1, 1), y);
        w = node_concat(sums, (int)c->taps, 1);
    } else {
        w = sum_over_rows(c, x, node_broadcast(y, x->shape));
    }
    tn_dims shape = TN_DIMS(1, 1, c->groups), order = TN_DIMS(1, 2, 0);
    for (int axis = 0; axis < c->spatial; axis++) {
        shape = dims_insert(shape, 2 + axis, c->forward[axis].size);
        order = dims_insert(order, 2 + axis, 3 + axis);
    }
    return (Placed){.node = node_reshape(w, shape), .order = order};
}

static Node *input_gradient(const Contraction *c, const Phases *phases) {
    Node *w = backward_weights(c, phases, placed_in_order(c->by_role[ROLE_W], taps_then_planes(c->spatial)));
    w = node_reshape(w, TN_DIMS(c->groups, w->shape.at[1], w->shape.at[3]));
    return node_move_axis(weighted_sum(c, depthwise_windows(c, ROLE_Y, phases->sweeps), w), 2, 0);
}

Placed lower_depthwise(const Contraction *c) {
    if (c->role != ROLE_Y)
        return c->role == ROLE_W ? weight_gradient(c) : lower_by_phases(c, input_gradient);
    Placed result = {.order = channels_last(c->spatial)};
    Node *w = placed_in_order(c->by_role[ROLE_W], taps_then_planes(c->spatial));
    tn_dims shape = TN_DIMS(c->batch, c->groups, 1);
    for (int axis = 0; axis < c->spatial; axis++)
        shape = dims_insert(shape, 1 + axis, c->forward[axis].outputs);
    w = node_reshape(w, TN_DIMS(c->groups, 1, c->taps));
    result.node = node_reshape(weighted_sum(c, depthwise_windows(c, ROLE_X, c->forward), w), shape);
    return result;
}
