/* Maps: each element has one owner, and work-items share nothing, so memory sets the speed. It emits
 *
 *     i = group * GROUP_SIZE + item;          on a CPU, a loop over a span of i
 *     if (i < vectors)
 *         out[i] = formula(i);                for each written member, all loads before any store
 *
 * The plain rung treats every task so, one element at a time, as that asks the least of a compiler. */
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

enum { CPU_ELEMENTS = 1 << 13, PLAIN_GROUPS = 1024 };

int64_t open_each(Emitter *e, int64_t count, int64_t span, Index *i) {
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

/* The condition, if all that a task writes is where(condition, anything, what lies there already). */
static const Node *changed_where(const Plan *plan, const Task *task) {
    const Node *written = NULL;
    for (int i = 0; i < task->members.count; i++) {
        if (task->members.at[i].written && written)
            return NULL;
        written = task->members.at[i].written ? task->members.at[i].node : written;
    }
    const Node *where = written && written->op == OP_COPY ? under_reshapes(written->inputs[0]) : written;
    if (!where || where->op != OP_WHERE || task_reads(task, where))
        return NULL;
    const Node *old = under_reshapes(where->inputs[2]);
    bool stays = old->op == OP_STORED && value_of(plan, old)->buffer == value_of(plan, written)->buffer;
    return stays ? where->inputs[0] : NULL;
}

static int64_t write_map(Emitter *e) {
    if (e->task->size % e->lanes)
        return 0;
    Index i;
    int64_t groups = open_each(e, e->task->size / e->lanes, CPU_ELEMENTS / e->lanes, &i);
    const Node *condition = changed_where(e->program->plan, e->task);
    Operand changes = condition ? emit_value(e, condition, lanes_of(e, i), NULL) : (Operand){0};
    if (changes.lanes == 1)
        emit_open(e, "if (%s)", changes.text);
    emit_members(e, true, lanes_of(e, i));
    if (changes.lanes == 1)
        emit_close(e);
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

static bool takes_any_reduction(const Plan *plan, const Task *task, const Node *node) {
    (void)plan;
    (void)task;
    return !op_finds_position(node->op);
}

const TaskKind task_map = {.name = "map",
                           .streams = true,
                           .has_epilogue = true,
                           .takes_reduction = takes_any_reduction,
                           .has_elements = true,
                           .write_body = write_map};
