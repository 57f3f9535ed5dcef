/* Skeletons in which each element has one owner, and work-items share nothing. */
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

enum { CPU_ELEMENTS = 1 << 13, PLAIN_GROUPS = 1024 };

/* Opens a block that runs for each `i` below `count`; a CPU's work-item takes `span` of them. */
static int64_t open_each(Emitter *e, int64_t count, int64_t span, Index *i) {
    int group_size = e->program->group_size;
    const char *type = counter_type(count + span + group_size);
    *i = index_variable(&e->algebra, "i", count, 0);
    if (group_size > 1) {
        emit_line(e, "%s i = (%s)group * %d + item;", type, type, group_size);
        emit_open(e, "if (i < %" PRId64 ")", count);
        return ceil_div(count, group_size);
    }
    emit_line(e,
              "%s first = (%s)group * %" PRId64 ", end = first + %" PRId64 " < %" PRId64 " ? first + %" PRId64
              " : %" PRId64 ";",
              type, type, span, span, count, span, count);
    /* The vectors are chosen already, and a compiler's own attempts take long. */
    if (e->lanes > 1)
        emit_line(e, "#pragma unroll 1");
    emit_open(e, "for (%s i = first; i < end; i++)", type);
    return ceil_div(count, span);
}

int64_t write_map(Emitter *e) {
    if (e->task->size % e->lanes)
        return 0;
    Index i;
    int64_t groups = open_each(e, e->task->size / e->lanes, CPU_ELEMENTS / e->lanes, &i);
    emit_members(e, true, lanes_of(e, i));
    emit_close(e);
    return groups;
}

/* A work-item finds the position of the largest or smallest element of one whole run. */
int64_t write_search(Emitter *e) {
    Index i;
    int64_t groups = open_each(e, e->task->anchor->size, 16, &i);
    emit_members(e, false, i);
    emit_close(e);
    return groups;
}

/* A work-item owns a range of one column's targets, and passes over all of the column's indices: no atomics. */
int64_t write_scatter(Emitter *e) {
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

int64_t write_plain(Emitter *e) {
    int64_t largest = 1;
    for (int wide = 1; wide >= 0; wide--) {
        int64_t size = 0;
        for (int i = 0; i < e->task->members.count; i++) {
            const Member *member = &e->task->members.at[i];
            size = member->written && (member->stage == STAGE_WIDE) == wide ? member->node->size : size;
        }
        if (!size)
            continue;
        emit_open(e, "for (%s i = get_global_id(0); i < %" PRId64 "; i += get_global_size(0))", counter_type(size),
                  size);
        emit_members(e, wide, index_variable(&e->algebra, "i", size, 0));
        emit_close(e);
        largest = max64(largest, size);
    }
    return min64(ceil_div(largest, e->program->group_size), PLAIN_GROUPS);
}
