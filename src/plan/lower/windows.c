/* A convolution's operands as views. */
#include "base/integer.h"
#include "plan/lower/contraction.h"

tn_dims channels_last(int spatial) {
    tn_dims order = TN_DIMS(0);
    for (int axis = 0; axis < spatial; axis++)
        dims_append(&order, 3 + axis);
    dims_append(&order, 1);
    dims_append(&order, 2);
    return order;
}

tn_dims window_then_planes(int spatial) {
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
    int64_t rows = padded->shape.at[0], window_size = 1;
    tn_dims order = TN_DIMS(2 * spatial + 1, 0);
    for (int axis = spatial - 1; axis >= 0; axis--) {
        padded = node_unfold(padded, 1 + axis, sweeps[axis].size, sweeps[axis].stride, sweeps[axis].dilation);
        rows *= sweeps[axis].outputs;
        window_size *= sweeps[axis].size;
    }
    for (int part = 0; part < 2; part++)
        for (int axis = 0; axis < spatial; axis++)
            dims_append(&order, 1 + 2 * axis + part);
    dims_append(&order, 2 * spatial + 2);
    Node *x = node_permute(padded, order);
    return node_reshape(x, TN_DIMS(x->shape.at[0], rows, window_size, x->shape.at[order.count - 1]));
}

Node *backward_weights(const Contraction *c, const Phases *phases, Node *weights) {
    int64_t window_size = 1, count = 1;
    for (int axis = c->spatial - 1; axis >= 0; axis--) {
        int64_t size = phases->sweeps[axis].size, step = phases->weight_steps[axis];
        weights =
            node_slice(weights, 2 + axis, phases->first_weights[axis], 1, (size - 1) * step + phases->counts[axis]);
        weights =
            node_slice(node_unfold(weights, 2 + axis, phases->counts[axis], step, 1), 2 + axis, size - 1, -1, size);
        window_size *= size;
        count *= phases->counts[axis];
    }
    tn_dims order = TN_DIMS(0), shape = weights->shape;
    for (int axis = 0; axis < c->spatial; axis++)
        dims_append(&order, 3 + 2 * axis);
    dims_append(&order, shape.count - 1);
    for (int axis = 0; axis < c->spatial; axis++)
        dims_append(&order, 2 + 2 * axis);
    dims_append(&order, 1);
    return node_reshape(node_permute(weights, order),
                        TN_DIMS(shape.at[0], count, shape.at[shape.count - 1], window_size, shape.at[1]));
}

/* A filter of one weight reaches one phase, whose gradient is spread out afterwards. */
static int64_t phases_along(const Sweep *forward) {
    return forward->size == 1 ? 1 : forward->stride;
}

/* Input q * stride + phase gets weight j from output q + (phase + padding - j * dilation) / stride, where that divides.
 */
static void find_phase(const Contraction *c, int axis, int64_t phase, Phases *phases) {
    const Sweep *f = &c->forward[axis];
    int64_t common = gcd64(f->stride, f->dilation), step = f->stride / common, first = 0;
    while (first < min64(step, f->size) && (phase + f->padding - first * f->dilation) % f->stride)
        first++;
    int64_t size = first < min64(step, f->size) ? ceil_div(f->size - first, step) : 0, apart = f->dilation / common;
    int64_t padding = size ? (size - 1) * apart - (phase + f->padding - first * f->dilation) / f->stride : 0;
    phases->sweeps[axis] = f->size == 1 ? (Sweep){1, 1, 1, 0, f->outputs}
                                        : (Sweep){size, 1, apart, padding, ceil_div(c->in_lengths[axis], f->stride)};
    phases->first_weights[axis] = f->size == 1 ? 0 : first;
    phases->weight_steps[axis] = step;
    phases->counts[axis] = 1;
}

static bool continues(const Contraction *c, int axis, int64_t phase, const Phases *group) {
    Phases next = *group;
    find_phase(c, axis, phase, &next);
    const Sweep *a = &group->sweeps[axis], *b = &next.sweeps[axis];
    return a->size == b->size && a->padding == b->padding &&
           (!a->size || next.first_weights[axis] == group->first_weights[axis] + group->counts[axis]);
}

/* [G, batch, O..., phases..., C], with the groups of phases along the axes before `axis` chosen. No weight is padding,
 * which would waste work, and carry a NaN to inputs that never met it. */
static Node *join_phases(const Contraction *c, Node *(*gradient)(const Contraction *, const Phases *), Phases phases,
                         int axis) {
    if (axis == c->spatial) {
        tn_dims shape = TN_DIMS(c->groups, c->batch);
        bool has_weights = true;
        for (int i = 0; i < 2 * c->spatial; i++) {
            dims_append(&shape, i < c->spatial ? phases.sweeps[i].outputs : phases.counts[i - c->spatial]);
            has_weights &= phases.sweeps[i % c->spatial].size > 0;
        }
        dims_append(&shape, c->in_planes);
        return has_weights ? node_reshape(gradient(c, &phases), shape)
                           : node_const(&c->plan->graph, c->type, shape, (Scalar){0});
    }
    NodeList parts = {0};
    for (int64_t phase = 0, all = phases_along(&c->forward[axis]); phase < all; phase += phases.counts[axis]) {
        find_phase(c, axis, phase, &phases);
        while (phase + phases.counts[axis] < all && continues(c, axis, phase + phases.counts[axis], &phases))
            phases.counts[axis]++;
        Node *part = join_phases(c, gradient, phases, axis + 1);
        LIST_PUSH(&c->plan->arena, parts, part);
    }
    return node_concat(parts.at, parts.count, 2 + c->spatial + axis);
}

Placed lower_by_phases(const Contraction *c, Node *(*gradient)(const Contraction *c, const Phases *phases)) {
    int spatial = c->spatial;
    Node *x = join_phases(c, gradient, (Phases){0}, 0);
    tn_dims order = TN_DIMS(1), merged = TN_DIMS(c->batch);
    for (int axis = 0; axis < spatial; axis++) {
        dims_append(&order, 2 + axis);
        dims_append(&order, 2 + spatial + axis);
        dims_append(&merged, x->shape.at[2 + axis] * x->shape.at[2 + spatial + axis]);
    }
    dims_append(&order, 0);
    dims_append(&order, x->shape.count - 1);
    dims_append(&merged, c->groups);
    dims_append(&merged, c->in_planes);
    x = node_reshape(node_permute(x, order), merged);
    for (int axis = 0; axis < spatial; axis++) {
        const Sweep *forward = &c->forward[axis];
        bool spreads = forward->size == 1;
        x = node_pad(x, 1 + axis, spreads ? -forward->padding : 0, spreads ? forward->stride : 1, c->in_lengths[axis],
                     0);
    }
    return (Placed){.node = x, .order = channels_last(spatial)};
}
