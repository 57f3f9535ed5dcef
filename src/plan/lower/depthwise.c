/* Convolutions with one plane in each group. As products and short sums, with vectors across the groups, they fuse with
 * their neighbours. But that loads each element once for each weight, so filters of stride 1 get a kernel of their own:
 * on a GPU from 3x3 up, and on a CPU if they are large. */
#include "base/integer.h"
#include "plan/lower/contraction.h"

enum { SMALL_WINDOW = 8, MOST_SEPARATE_SUMS = 25, LEAST_BAND = 96, BAND_ITEMS = 4096 };

/* [rows, window_size, G] */
static Node *depthwise_windows(const Contraction *c, Role role, const Sweep *sweeps) {
    Node *x = placed_in_order(c->by_role[role], channels_last(c->spatial));
    x = node_move_axis(windows_of(pad_for_sweeps(x, sweeps, c->spatial), sweeps, c->spatial), 0, 3);
    return node_reshape(x, dims_remove(x->shape, 2));
}

/* Sums windows [rows, window_size, G] times filters [G, phases, window_size], as [rows, phases, G]. */
static Node *weighted_sum(const Contraction *c, Node *windows, Node *filters) {
    int64_t rows = windows->shape.at[0], phases = filters->shape.at[1], window_size = filters->shape.at[2];
    tn_dims shape = TN_DIMS(rows, phases, window_size, c->groups);
    Node *x = node_broadcast(node_reshape(windows, TN_DIMS(rows, 1, window_size, c->groups)), shape);
    Node *w = node_broadcast(in_memory(node_move_axis(filters, 0, 2)), shape);
    note_pack(c, w);
    Node *terms = node_reshape(node_mul(widened(x), widened(w)), TN_DIMS(rows * phases, window_size, c->groups));
    Node *sum = lower_rows(c->plan, OP_SUM, terms, terms->type, NULL);
    return node_reshape(node_cast(sum, c->type), TN_DIMS(rows, phases, c->groups));
}

static Node *sum_over_rows(const Contraction *c, Node *x, Node *y) {
    Node *terms = node_mul(widened(x), widened(y));
    terms = node_reshape(terms, TN_DIMS(1, x->shape.at[0], dims_stride(&x->shape, 0)));
    return node_cast(lower_rows(c->plan, OP_SUM, terms, terms->type, NULL), c->type);
}

/* A sum for each weight: they fuse into one pass, which reads the output's gradient once. */
static Placed weight_gradient(const Contraction *c) {
    Node *x = depthwise_windows(c, ROLE_X, c->forward), *w;
    Node *y = node_reshape(placed_in_order(c->by_role[ROLE_Y], channels_last(c->spatial)),
                           TN_DIMS(x->shape.at[0], 1, c->groups));
    if (c->window_size <= MOST_SEPARATE_SUMS) {
        Node *sums[MOST_SEPARATE_SUMS];
        for (int cell = 0; cell < c->window_size; cell++)
            sums[cell] = sum_over_rows(c, node_slice(x, 1, cell, 1, 1), y);
        w = node_concat(sums, (int)c->window_size, 1);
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
    Node *w = backward_weights(c, phases, placed_in_order(c->by_role[ROLE_W], window_then_planes(c->spatial)));
    w = node_reshape(w, TN_DIMS(c->groups, w->shape.at[1], w->shape.at[3]));
    return node_move_axis(weighted_sum(c, depthwise_windows(c, ROLE_Y, phases->sweeps), w), 2, 0);
}

/* [batch, S, S, G] */
static Node *planes_in_memory(const Contraction *c, Role role, const Sweep *sweeps) {
    Node *x = in_memory(placed_in_order(c->by_role[role], channels_last(2)));
    x = sweeps ? pad_for_sweeps(x, sweeps, 2) : x;
    return node_reshape(x, dims_remove(x->shape, 4));
}

static Node *correlate(const Contraction *c, Node *x, Node *filters) {
    tn_dims shape = x->shape;
    for (int axis = 1; axis <= 2; axis++)
        shape.at[axis] -= filters->shape.at[axis] - 1;
    return graph_node(x->graph, OP_CORRELATE, c->type == TN_F64 ? TN_F64 : TN_F32, shape, (Node *[]){x, filters}, 2,
                      NULL);
}

/* A weight gradient has few results, so on a GPU each band of an example's rows gives its own, until the device is
 * full. */
static Node *correlate_in_bands(const Contraction *c, Node *x, Node *y) {
    int64_t height = y->shape.at[1], rows = height, size = c->forward[0].size;
    int64_t wanted = c->plan->target.is_cpu ? 0 : (int64_t)BAND_ITEMS * c->plan->target.compute_units;
    for (int64_t fewer = rows - 1;
         fewer * y->shape.at[2] >= LEAST_BAND && c->batch * (height / rows) * size * c->groups < wanted; fewer--)
        rows = height % fewer ? rows : fewer;
    int64_t bands = c->batch * (height / rows);
    x = node_reshape(node_unfold(x, 1, rows + size - 1, rows, 1),
                     TN_DIMS(bands, rows + size - 1, x->shape.at[2], c->groups));
    return correlate(c, x, node_reshape(y, TN_DIMS(bands, rows, y->shape.at[2], c->groups)));
}

/* Every pass is a correlation of planes. For the weights, each example's output gradient is its filter. */
static Placed lower_large(const Contraction *c) {
    tn_dims filter = TN_DIMS(c->forward[0].size, c->forward[1].size, c->groups);
    if (c->role == ROLE_W) {
        Node *parts = correlate_in_bands(c, planes_in_memory(c, ROLE_X, c->forward), planes_in_memory(c, ROLE_Y, NULL));
        Node *sum = lower_rows(c->plan, OP_SUM,
                               node_reshape(parts, TN_DIMS(1, parts->shape.at[0], dims_stride(&parts->shape, 0))),
                               parts->type, NULL);
        return (Placed){.node = node_reshape(node_cast(sum, c->type), dims_insert(dims_insert(filter, 0, 1), 0, 1)),
                        .order = TN_DIMS(1, 2, 3, 4, 0)};
    }
    Node *w = in_memory(node_reshape(placed_in_order(c->by_role[ROLE_W], TN_DIMS(1, 2, 3, 4, 0)), filter));
    note_pack(c, w);
    Sweep sweeps[2] = {c->forward[0], c->forward[1]};
    for (int axis = 0; axis < 2 && c->role == ROLE_X; axis++) {
        w = node_slice(w, axis, sweeps[axis].size - 1, -1, sweeps[axis].size);
        sweeps[axis].padding = sweeps[axis].size - 1 - sweeps[axis].padding;
        sweeps[axis].outputs = c->in_lengths[axis];
    }
    Node *x = planes_in_memory(c, c->role == ROLE_X ? ROLE_Y : ROLE_X, sweeps);
    Node *y = node_cast(correlate(c, x, node_broadcast(w, dims_insert(filter, 0, c->batch))), c->type);
    return (Placed){.node = node_reshape(y, dims_insert(y->shape, 4, 1)), .order = channels_last(2)};
}

Placed lower_depthwise(const Contraction *c) {
    bool is_large = c->spatial == 2 && c->window_size > (c->plan->target.is_cpu ? SHORT_REDUCTION : SMALL_WINDOW);
    for (int axis = 0; axis < c->spatial; axis++)
        is_large &= c->forward[axis].stride == 1 && c->forward[axis].dilation == 1;
    if (is_large)
        return lower_large(c);
    if (c->role != ROLE_Y)
        return c->role == ROLE_W ? weight_gradient(c) : lower_by_phases(c, input_gradient);
    Placed result = {.order = channels_last(c->spatial)};
    Node *w = placed_in_order(c->by_role[ROLE_W], window_then_planes(c->spatial));
    tn_dims shape = TN_DIMS(c->batch, c->groups, 1);
    for (int axis = 0; axis < c->spatial; axis++)
        shape = dims_insert(shape, 1 + axis, c->forward[axis].outputs);
    w = node_reshape(w, TN_DIMS(c->groups, 1, c->window_size));
    result.node = node_reshape(weighted_sum(c, depthwise_windows(c, ROLE_X, c->forward), w), shape);
    return result;
}
