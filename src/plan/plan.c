#include "base/integer.h"
#include "plan/passes.h"

#include <stdlib.h>

Node *unique_copy(Plan *plan, Node *node) {
    return graph_node(&plan->graph, OP_COPY, node->type, node->shape, &node, 1,
                      &(Attributes){.identity = plan->graph.created + 1});
}

void grow_values(Plan *plan) {
    while (plan->values.count < plan->graph.created)
        LIST_PUSH(&plan->arena, plan->values, (Value){0});
}

bool list_has(NodeList list, const Node *node) {
    for (int i = 0; i < list.count; i++)
        if (list.at[i] == node)
            return true;
    return false;
}

Task *task_create(Plan *plan, const TaskKind *kind, int64_t size) {
    Task *task = ARENA_NEW(&plan->arena, Task, 1);
    *task = (Task){.kind = kind, .size = size, .position = plan->tasks.count};
    LIST_PUSH(&plan->arena, plan->tasks, task);
    return task;
}

void task_needs(Plan *plan, Task *task, Task *earlier) {
    if (!earlier || earlier == task)
        return;
    for (int i = 0; i < task->needs.count; i++)
        if (task->needs.at[i] == earlier)
            return;
    LIST_PUSH(&plan->arena, task->needs, earlier);
    LIST_PUSH(&plan->arena, earlier->feeds, task);
}

int task_reductions(const Task *task) {
    int count = 0;
    for (int i = 0; i < task->members.count; i++)
        count += task->members.at[i].stage == STAGE_REDUCTION;
    return count;
}

int task_phases(const Task *task) {
    int last = 0;
    for (int i = 0; i < task->members.count; i++)
        last = (int)max64(last, task->members.at[i].phase);
    return last + 1;
}

bool task_reads(const Task *task, const Node *node) {
    for (int i = 0; i < task->inputs.count; i++)
        if (task->inputs.at[i].node == node)
            return true;
    return false;
}

bool task_approximates(const Plan *plan, const Task *task) {
    bool rounds = false;
    for (int i = 0; i < task->inputs.count + task->members.count; i++) {
        const Node *node =
            i < task->inputs.count ? task->inputs.at[i].node : task->members.at[i - task->inputs.count].node;
        rounds |= node->size == task->size && value_of(plan, node)->stored_type != node->type;
    }
    return rounds && !plan->target.is_cpu;
}

static int value_arguments(const Plan *plan, const Node *node) {
    const Value *value = value_of(plan, node);
    return (int)min64(ceil_div((int64_t)value->buffer->bytes, plan->target.piece_bytes), 1 << 16) + value->has_offset;
}

int task_arguments(const Plan *plan, const Task *task) {
    int count = 0;
    for (int i = 0; i < task->inputs.count; i++)
        count += value_arguments(plan, task->inputs.at[i].node);
    for (int i = 0; i < task->members.count; i++)
        count += task->members.at[i].written ? value_arguments(plan, task->members.at[i].node) : 0;
    return count;
}

int64_t task_bytes(const Plan *plan, const Task *task) {
    size_t bytes = 0;
    for (int i = 0; i < task->inputs.count; i++) {
        const Node *input = task->inputs.at[i].node;
        /* A gather or slice reads only part of a much larger array. */
        bool is_sampled = !task->kind->reads_memory && input->size > SHORT_REDUCTION * task->size;
        bytes += stored_bytes(plan, input) / (is_sampled ? (size_t)(input->size / task->size) : 1);
    }
    for (int i = 0; i < task->members.count; i++)
        bytes += task->members.at[i].written ? stored_bytes(plan, task->members.at[i].node) : 0;
    return (int64_t)bytes;
}

static bool fill_or_escape(Plan *plan, bool (*fill)(Plan *plan, void *argument), void *argument) {
    jmp_buf escape;
    plan->arena.escape = plan->graph.escape = &escape;
    if (setjmp(escape)) {
        plan->arena.escape = plan->graph.escape = NULL;
        return false;
    }
    bool is_filled = fill(plan, argument);
    plan->arena.escape = plan->graph.escape = NULL;
    return is_filled;
}

Plan *plan_build(const Target *target, tn_precision precision, bool (*fill)(Plan *plan, void *argument), void *argument,
                 Error *error) {
    Plan *plan = malloc(sizeof *plan);
    if (!plan)
        return NULL;
    *plan = (Plan){.graph = {.error = error, .simplifies = true}, .target = *target, .precision = precision};
    if (fill_or_escape(plan, fill, argument))
        return plan;
    plan_free(plan);
    return NULL;
}

typedef struct Work {
    const Assignment *assignments;
    int count;
} Work;

static bool run_passes(Plan *plan, void *argument) {
    const Work *work = argument;
    plan_lower(plan, work->assignments, work->count);
    plan_fuse(plan, plan_materialise(plan));
    plan_buffers(plan);
    plan_order(plan);
    plan_slots(plan);
    return true;
}

tn_status plan_create(const Assignment *assignments, int count, const Target *target, tn_precision precision,
                      Plan **plan, Error *error) {
    *plan = plan_build(target, precision, run_passes, &(Work){assignments, count}, error);
    return *plan ? TN_OK : error_out_of_memory(error);
}

void plan_point_at(Plan *plan, Storage *const *storages) {
    for (int i = 0; i < plan->stored.count; i++) {
        Buffer *buffer = value_of(plan, plan->stored.at[i])->buffer;
        plan->stored.at[i]->storage = storages[i];
        if (buffer && buffer->storage)
            buffer->storage = storages[i];
    }
}

void plan_free(Plan *plan) {
    if (!plan)
        return;
    graph_free(&plan->graph);
    arena_free(&plan->arena);
    free(plan);
}
