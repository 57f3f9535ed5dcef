/* A convolution's operands as views. */
#include "base/integer.h"
#include "plan/contraction.h"

tn_dims channels_last(int spatial) {
    tn_dims order = TN_DIMS(0);
    for (int axis = 0; axis < spatial; axis++)
        dims_append(&order, 3 + axis);
    dims_append(&order, 1);
    dims_append(&order, 2);
    return order;
}

tn_dims taps_then_planes(int spatial) {
    return dims_insert(dims_remove(identity_order(spatial + 3), 2), spatial + 2, 2);
}

Node *pad_for_sweeps(Node *x, const Sweep *sweeps, int spatial) {
    for (int axis = 0; axis < spatial; axis++) {
        const Sweep *s = &sweeps[axis];
        x = node_pad(x, 1 + axis, s->padding, 1, (s->outputs - 1) * s->stride + (s->size - 1) * s->dilation + 1, 0);
    }
    return x;
}

Node *windows_of(Node *padded, const Sweep *sweeps, int spatial) {
    int64_t rows = padded->shape.at[0], taps = 1;
    tn_dims order = TN_DIMS(2 * spatial + 1, 0);
    for (int axis = spatial - 1; axis >= 0; axis--) {
        padded = node_unfold(padded, 1 + axis, sweeps[axis].size, sweeps[axis].stride, sweeps[axis].dilation);
        rows *= sweeps[axis].outputs;
        taps *= sweeps[axis].size;
    }
    for (int part = 0; part < 2; part++)
        for (int axis = 0; axis < spatial; axis++)
            dims_append(&order, 1 + 2 * axis + part);
    dims_append(&order, 2 * spatial + 2);
    Node *x = node_permute(padded, order);
    return node_reshape(x, TN_DIMS(x->shape.at[0], rows, taps, x->shape.at[order.count - 1]));
}

/* Input q * stride + r gets tap r + padding + t * stride from output q - t. The sweep runs over t, downwards. */
Node *backward_weights(const Contraction *c, Node *weights) {
    int64_t taps = 1, phases = 1;
    for (int axis = c->spatial - 1; axis >= 0; axis--) {
        const Sweep *forward = &c->forward[axis], *backward = &c->backward[axis];
        int64_t count = c->phases[axis], size = backward->size;
        if (count > 1) {
            int64_t first = forward->padding + (backward->padding - size + 1) * count;
            weights = node_pad(weights, 2 + axis, -first, forward->dilation, size * count, 0);
        }
        tn_dims shape = dims_insert(weights->shape, 2 + axis, size);
        shape.at[3 + axis] = count;
        weights = node_slice(node_reshape(weights, shape), 2 + axis, size - 1, -1, size);
        taps *= size;
        phases *= count;
    }
    tn_dims order = TN_DIMS(0), shape = weights->shape;
    for (int axis = 0; axis < c->spatial; axis++)
        dims_append(&order, 3 + 2 * axis);
    dims_append(&order, shape.count - 1);
    for (int axis = 0; axis < c->spatial; axis++)
        dims_append(&order, 2 + 2 * axis);
    dims_append(&order, 1);
    return node_reshape(node_permute(weights, order),
                        TN_DIMS(shape.at[0], phases, shape.at[shape.count - 1], taps, shape.at[1]));
}

Node *interleave_phases(const Contraction *c, Node *result) {
    int spatial = c->spatial;
    tn_dims split = TN_DIMS(c->groups, c->batch), order = TN_DIMS(1), merged = TN_DIMS(c->batch);
    for (int axis = 0; axis < spatial; axis++) {
        split.at[2 + axis] = c->backward[axis].outputs;
        split.at[2 + spatial + axis] = c->phases[axis];
        dims_append(&order, 2 + axis);
        dims_append(&order, 2 + spatial + axis);
        dims_append(&merged, c->backward[axis].outputs * c->phases[axis]);
    }
    split.count += 2 * spatial;
    dims_append(&split, c->in_planes);
    dims_append(&order, 0);
    dims_append(&order, split.count - 1);
    dims_append(&merged, c->groups);
    dims_append(&merged, c->in_planes);
    Node *x = node_reshape(node_permute(node_reshape(result, split), order), merged);
    for (int axis = 0; axis < spatial; axis++) {
        const Sweep *forward = &c->forward[axis];
        bool spreads = forward->size == 1;
        x = node_pad(x, 1 + axis, spreads ? -forward->padding : 0, spreads ? forward->stride : 1, c->in_lengths[axis],
                     0);
    }
    return x;
}
