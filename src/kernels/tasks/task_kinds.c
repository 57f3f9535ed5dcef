#include "base/integer.h"
#include "plan/task_kind.h"

/* The first that takes a node; the last takes any. */
static const TaskKind *const task_kinds[] = {&task_winograd,    &task_winograd_sums, &task_reduce,    &task_scatter,
                                             &task_matvec,      &task_gemm,          &task_transform, &task_attention,
                                             &task_correlation, &task_recurrent,     &task_map};

const TaskKind *kind_of(const Node *node) {
    int row = 0;
    while (row < COUNT_OF(task_kinds) - 1 && !task_kinds[row]->is_anchor(node))
        row++;
    return task_kinds[row];
}

const TaskKind *kind_at(int row) {
    return task_kinds[row];
}

int kind_row(const TaskKind *kind) {
    int row = 0;
    while (task_kinds[row] != kind)
        row++;
    return row;
}
