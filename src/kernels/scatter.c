/* Scatter-add without atomics, so that results repeat. */
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

/* A work-item owns a range of one column's targets, and passes over all of the column's indices. */
static int64_t write_scatter(Emitter *e) {
    const Node *node = e->task->anchor;
    const Target *target = &e->program->plan->target;
    int axis = node->attr.axis;
    int64_t length = node->shape.at[axis], count = node->inputs[0]->shape.at[axis];
    int64_t stride = dims_stride(&node->shape, axis), columns = node->size / length / e->lanes;
    if (stride % e->lanes)
        return 0;
    int64_t wanted = (int64_t)target->compute_units * (target->is_cpu ? 4 : 512);
    int64_t span = ceil_div(length, clamp64(wanted / columns, 1, length)), ranges = ceil_div(length, span);
    Index i;
    int64_t groups = open_each(e, columns * ranges, 1, &i);
    Around parts = split_around(e, lanes_of(e, i), ranges, stride);
    emit_line(e,
              "long low = (long)(%s) * %" PRId64 ", high = low + %" PRId64 " < %" PRId64 " ? low + %" PRId64
              " : %" PRId64 ";",
              index_text(e, parts.at), span, span, length, span, length);
    Index owned = index_variable(&e->algebra, "target", length, 0);
    Index place = join_around(e, (Around){parts.outer, owned, parts.inner}, length, stride);
    emit_open(e, "for (long target = low; target < high; target++)");
    emit_store(e, node, place, (Operand){literal(e, node->type, (Scalar){0}), 1});
    emit_close(e);
    emit_open(e, "for (%s j = 0; j < %" PRId64 "; j++)", counter_type(count), count);
    parts.at = index_variable(&e->algebra, "j", count, 0);
    Index source = join_around(e, parts, count, stride);
    Operand index = emit_value(e, node->inputs[1], source, NULL), sum;
    emit_line(e, "long target = %s;", index.text);
    emit_open(e, "if (target >= low && target < high)");
    if (index.lanes > 1 || !emit_load(e, node, place, NULL, &sum))
        return 0;
    emit_store(e, node, place,
               emit_operation(e, OP_ADD, node->type, sum, emit_value(e, node->inputs[0], source, NULL)));
    for (int block = 0; block < 3; block++)
        emit_close(e);
    return groups;
}

static bool is_scatter(const Node *node) {
    return node->op == OP_SCATTER;
}

const TaskKind task_scatter = {.name = "scatter", .is_anchor = is_scatter, .write_body = write_scatter};
