/* Scatter-add without atomics, so that results repeat. Each target has one owner, which looks through all the indices.
 * It emits
 *
 *     out[low..high] = 0;
 *     for (j = 0; j < count; j++)
 *         if (low <= index(j) < high)
 *             out[index(j)] += value(j);
 *
 * For whole rows on a GPU, a work-group owns the range and shares the search. */
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

enum { MARKED = 8192, GROUPS_FOR_UNIT = 8 };

/* Whether whole rows are scattered, as in an embedding's gradient. */
static bool moves_rows(const Node *node) {
    const Node *indices = under_reshapes(node->inputs[1]);
    return dims_product(&node->shape, 0, node->attr.axis) == 1 && indices->op == OP_BROADCAST &&
           indices->inputs[0]->size == node->inputs[0]->shape.at[node->attr.axis] &&
           dims_equal(indices->shape, node->inputs[1]->shape) &&
           indices->inputs[0]->shape.at[node->attr.axis] == indices->inputs[0]->size;
}

/* Opens a loop over a work-item's vectors of a row, and gives their place in it. */
static Index open_columns(Emitter *e, int64_t width) {
    emit_open(e, "for (int column = item; column < %" PRId64 "; column += %d)", width / e->lanes,
              e->program->group_size);
    return lanes_of(e, index_variable(&e->algebra, "column", width / e->lanes, 0));
}

/* A work-group owns a range of rows. Its work-items share the search for the indices in that range, and mark them as
 * bits; then they add those rows in order. Beyond clearing the result, the cost is in step with the indices. */
static int64_t write_row_scatter(Emitter *e, int64_t length, int64_t count, int64_t width) {
    const Node *node = e->task->anchor;
    int items = e->program->group_size;
    int64_t span = ceil_div(length, (int64_t)e->program->plan->target.compute_units * GROUPS_FOR_UNIT);
    e->program->scratch_bytes = MARKED / 8;
    emit_line(e, "local uint *marks = (local uint *)scratch;");
    emit_line(e, "long low = (long)group * %" PRId64 ", high = min(low + %" PRId64 ", %" PRId64 "L);", span, span,
              length);
    Index owned = index_variable(&e->algebra, "target", length, 0), source = index_variable(&e->algebra, "j", count, 0);
    emit_open(e, "for (long target = low; target < high; target++)");
    emit_store(e, node, index_combine(&e->algebra, owned, width, open_columns(e, width)),
               (Operand){literal(e, node->type, (Scalar){0}), 1});
    emit_close(e);
    emit_close(e);
    emit_open(e, "for (int first = 0; first < %" PRId64 "; first += %d)", count, MARKED);
    emit_line(e, "barrier(CLK_LOCAL_MEM_FENCE);");
    emit_open(e, "for (int word = item; word < %d; word += %d)", MARKED / 32, items);
    emit_line(e, "uint bits = 0;");
    emit_open(e, "for (int j = first + 32 * word; j < min(first + 32 * word + 32, %" PRId64 "); j++)", count);
    Index start = index_combine(&e->algebra, source, width, index_constant(0));
    emit_line(e, "long target = %s;", emit_value(e, node->inputs[1], start, NULL).text);
    emit_line(e, "bits |= (uint)(target >= low && target < high) << j %% 32;");
    emit_close(e);
    emit_line(e, "marks[word] = bits;");
    emit_close(e);
    emit_line(e, "barrier(CLK_LOCAL_MEM_FENCE);");
    emit_open(e, "for (int word = 0; word < %" PRId64 "; word++)", ceil_div(min64(count, MARKED), 32));
    emit_open(e, "for (uint bits = marks[word]; bits; bits &= bits - 1)");
    emit_line(e, "int j = first + 32 * word + 31 - clz(bits & -bits);");
    emit_line(e, "long target = %s;", emit_value(e, node->inputs[1], start, NULL).text);
    Index column = open_columns(e, width), place = index_combine(&e->algebra, owned, width, column);
    Operand sum;
    if (!emit_load(e, node, place, NULL, &sum))
        return 0;
    emit_store(e, node, place,
               emit_operation(e, OP_ADD, node->type, sum,
                              emit_value(e, node->inputs[0], index_combine(&e->algebra, source, width, column), NULL)));
    for (int block = 0; block < 4; block++)
        emit_close(e);
    return ceil_div(length, span);
}

/* A work-item owns a range of one column's targets, and passes over all of the column's indices. */
static int64_t write_scatter(Emitter *e) {
    const Node *node = e->task->anchor;
    const Target *target = &e->program->plan->target;
    int axis = node->attr.axis;
    int64_t length = node->shape.at[axis], count = node->inputs[0]->shape.at[axis];
    int64_t stride = dims_stride(&node->shape, axis), columns = node->size / length / e->lanes;
    if (stride % e->lanes)
        return 0;
    if (!target->is_cpu && e->program->rung == RUNG_TUNED && moves_rows(node) && stride >= 32 && count < INT32_MAX / 2)
        return write_row_scatter(e, length, count, stride);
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

const TaskKind task_scatter = {
    .name = "scatter", .is_anchor = is_scatter, .has_elements = true, .write_body = write_scatter};
