/* Where a view's element comes from: a position in its input, and for padding the condition under which it is there.
 * Only that condition is emitted here; the position stays algebra until a load needs it. */
#include "kernels/emitter.h"

#include <inttypes.h>

Around split_around(Emitter *e, Index position, int64_t length, int64_t stride) {
    Algebra *algebra = &e->algebra;
    Index row = index_quotient(algebra, position, stride);
    Around parts;
    parts.outer = index_quotient(algebra, row, length);
    parts.at = index_remainder(algebra, row, length);
    parts.inner = index_remainder(algebra, position, stride);
    return parts;
}

Index join_around(Emitter *e, Around parts, int64_t length, int64_t stride) {
    return index_combine(&e->algebra, index_combine(&e->algebra, parts.outer, length, parts.at), stride, parts.inner);
}

const char *both(Emitter *e, const char *a, const char *b) {
    return a && b ? bind(e, "int", FORMAT(e, "%s & %s", a, b)) : a ? a : b;
}

Index within(Emitter *e, ViewSource *source, Index x, int64_t count) {
    Index block = index_quotient(&e->algebra, x, count);
    if (!block.count && !block.constant)
        return x;
    if (index_uses(block) & USES_LANE) {
        source->splits_lanes = true;
    } else {
        const char *first = index_text(e, index_at_lane(&e->algebra, x, 0));
        const char *type = counter_type(index_high(x) - index_low(x) + count);
        source->condition =
            both(e, source->condition, bind(e, "int", FORMAT(e, "(u%s)(%s) < %" PRId64 "u", type, first, count)));
    }
    return index_guarded(&e->algebra, x, count);
}

/* Which of `count` multiples of `step` a distance is. */
static Index multiple(Emitter *e, ViewSource *source, Index distance, int64_t step, int64_t count) {
    Algebra *algebra = &e->algebra;
    if (step < 0)
        return multiple(e, source, index_combine(algebra, distance, -1, index_constant(0)), -step, count);
    within(e, source, index_remainder(algebra, distance, step), 1);
    return within(e, source, index_quotient(algebra, distance, step), count);
}

static Index strided_source(Emitter *e, const Node *view, Index position) {
    const tn_dims *shape = &view->inputs[0]->shape;
    Index source = index_constant(0);
    for (int axis = view->shape.count - 1; axis >= 0; axis--) {
        int from = view->op == OP_PERMUTE ? view->attr.order[axis] : axis;
        if (shape->at[from] == 1)
            continue;
        Index row = index_quotient(&e->algebra, position, dims_stride(&view->shape, axis));
        source = index_combine(&e->algebra, index_remainder(&e->algebra, row, view->shape.at[axis]),
                               dims_stride(shape, from), source);
    }
    return source;
}

static Index overlap_source(Emitter *e, ViewSource *source, const Node *view, Index j, Index term) {
    Algebra *algebra = &e->algebra;
    const Attributes *attr = &view->attr;
    const int64_t *lengths = &view->inputs[0]->shape.at[attr->axis];
    Index k = term, window;
    if (attr->dilation == 1) {
        k = within(e, source, index_combine(algebra, term, attr->step, index_remainder(algebra, j, attr->step)),
                   lengths[1]);
        window =
            within(e, source, index_combine(algebra, term, -1, index_quotient(algebra, j, attr->step)), lengths[0]);
    } else {
        window = multiple(e, source, index_combine(algebra, term, -attr->dilation, j), attr->step, lengths[0]);
    }
    return index_combine(algebra, window, lengths[1], k);
}

ViewSource view_source(Emitter *e, const Node *view, Index position) {
    Algebra *algebra = &e->algebra;
    ViewSource source = {.position = position};
    if (view->op == OP_PERMUTE || view->op == OP_BROADCAST)
        source.position = strided_source(e, view, position);
    if (view->op <= OP_BROADCAST)
        return source;
    const Attributes *attr = &view->attr;
    const int64_t *own = &view->shape.at[attr->axis], *lengths = &view->inputs[0]->shape.at[attr->axis];
    bool has_window = view->op == OP_UNFOLD || view->op == OP_OVERLAP;
    int64_t stride = dims_stride(&view->shape, attr->axis + has_window), length = lengths[0];
    Around parts = split_around(e, position, own[has_window], stride);
    Index k = parts.at;
    if (has_window) {
        parts.at = index_remainder(algebra, parts.outer, own[0]);
        parts.outer = index_quotient(algebra, parts.outer, own[0]);
    }
    if (view->op == OP_SLICE) {
        parts.at = index_combine(algebra, parts.at, attr->step, index_constant(attr->start));
    } else if (view->op == OP_PAD) {
        Index distance = index_combine(algebra, parts.at, 1, index_constant(-attr->start));
        parts.at = multiple(e, &source, distance, attr->step, length);
    } else if (view->op == OP_UNFOLD) {
        parts.at =
            index_combine(algebra, parts.at, attr->step, index_combine(algebra, k, attr->dilation, index_constant(0)));
    } else {
        parts.at = overlap_source(e, &source, view, parts.at, k);
        length *= lengths[1];
    }
    source.position = join_around(e, parts, length, stride);
    return source;
}

ViewSource part_source(Emitter *e, const Node *concat, int part, Index position) {
    int axis = concat->attr.axis;
    int64_t stride = dims_stride(&concat->shape, axis), length = concat->inputs[part]->shape.at[axis], start = 0;
    for (int i = 0; i < part; i++)
        start += concat->inputs[i]->shape.at[axis];
    Around parts = split_around(e, position, concat->shape.at[axis], stride);
    ViewSource source = {0};
    parts.at = within(e, &source, index_combine(&e->algebra, parts.at, 1, index_constant(-start)), length);
    source.position = join_around(e, parts, length, stride);
    return source;
}
