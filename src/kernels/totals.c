/* What a kernel accumulates for its reductions. A mean and a variance share two sums: of the elements' offsets from a
 * pivot, and of the offsets' squares. The pivot is the first element of the run, so both stay small where the mean is
 * large, and one pass is as accurate as two. */
#include "graph/scalar.h"
#include "kernels/emitter.h"

#include <inttypes.h>

static int find_total(TotalList totals, const Node *node, int power) {
    int i = 0;
    while (i < totals.count && !(totals.at[i].power == power &&
                                 (power ? totals.at[i].node->inputs[0] == node->inputs[0] : totals.at[i].node == node)))
        i++;
    return i;
}

void add_totals(Arena *arena, TotalList *totals, const Node *node) {
    for (int power = op_is_moment(node->op); power <= (node->op == OP_VARIANCE ? 2 : op_is_moment(node->op)); power++)
        if (find_total(*totals, node, power) == totals->count)
            LIST_PUSH(arena, *totals, ((Total){.node = node, .power = power}));
}

TotalList task_totals(Arena *arena, const Task *task, int phase) {
    TotalList totals = {0};
    for (int i = 0; i < task->members.count; i++)
        if (task->members.at[i].stage == STAGE_REDUCTION && task->members.at[i].phase == phase)
            add_totals(arena, &totals, task->members.at[i].node);
    return totals;
}

Operand total_combine(Emitter *e, const Total *total, Operand a, Operand b) {
    return emit_operation(e, reduction_combiner(total->node->op), total->node->type, a, b);
}

void total_accumulate(Emitter *e, const Total *total, Index position, const char *mask) {
    tn_dtype type = total->node->type;
    Operand term = emit_value(e, total->node->inputs[0], position, mask);
    term = total->power ? emit_operation(e, OP_SUB, type, term, total->pivot) : term;
    term = total->power == 2 ? emit_operation(e, OP_MUL, type, term, term) : term;
    emit_line(e, "%s = %s;", total->value.text, total_combine(e, total, total->value, term).text);
}

Operand total_result(Emitter *e, TotalList totals, const Node *node, Index run) {
    const Total *first = &totals.at[find_total(totals, node, op_is_moment(node->op))];
    if (!first->power)
        return first->value;
    tn_dtype type = node->type;
    int64_t length = node->inputs[0]->shape.at[1], whole = reduction_run(node), last = (length - 1) / whole;
    Operand share = {literal(e, type, (Scalar){.real = 1 / (double)(length - last * whole)}), 1};
    if (last && length % whole)
        share = emit_select(e, type, (Operand){FORMAT(e, "%s == %" PRId64, index_text(e, run), last), 1}, share,
                            (Operand){literal(e, type, (Scalar){.real = 1 / (double)whole}), 1});
    Operand shift = emit_operation(e, OP_MUL, type, first->value, share);
    if (node->op == OP_MEAN)
        return emit_operation(e, OP_ADD, type, first->pivot, shift);
    Operand square = emit_operation(e, OP_MUL, type, totals.at[find_total(totals, node, 2)].value, share);
    Operand variance = emit_operation(e, OP_SUB, type, square, emit_operation(e, OP_MUL, type, shift, shift));
    return emit_operation(e, OP_MAXIMUM, type, variance, (Operand){literal(e, type, (Scalar){0}), 1});
}

void provide_totals(Emitter *e, TotalList totals, Index position, Index run) {
    for (int i = 0; i < e->task->members.count; i++) {
        const Node *node = e->task->members.at[i].node;
        if (e->task->members.at[i].stage == STAGE_REDUCTION && e->task->members.at[i].phase == e->phase)
            provide_value(e, node, position, total_result(e, totals, node, run));
    }
}
