#include "base/integer.h"
#include "plan/task_kind.h"

/* The first that takes a node. */
static const TaskKind *const task_kinds[] = {&task_winograd,    &task_winograd_sums, &task_reduce,    &task_scatter,
                                             &task_matvec,      &task_gemm,          &task_transform, &task_attention,
                                             &task_correlation, &task_recurrent};

const TaskKind *kind_of(const Node *node) {
    for (int i = 0; i < COUNT_OF(task_kinds); i++)
        if (task_kinds[i]->is_anchor(node))
            return task_kinds[i];
    return &task_map;
}
