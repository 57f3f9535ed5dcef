/* Orders tasks into launches. A launch costs as much as a small task, so those wait until something needs one of them,
 * and then all that are ready share a launch. */
#include "base/integer.h"
#include "plan/passes.h"

enum { MOST_TASKS = 24 };

typedef struct Queue {
    Plan *plan;
    TaskList small, large; /* that are ready */
    int64_t small_bytes, small_limit;
} Queue;

static bool is_small(const Queue *queue, const Task *task) {
    const Target *target = &queue->plan->target;
    return target->fuses && task->kind->streams && !(target->barriers_apart && task->kind->has_barriers) &&
           task_bytes(queue->plan, task) <= queue->small_limit;
}

static void make_ready(Queue *queue, Task *task) {
    TaskList *list = is_small(queue, task) ? &queue->small : &queue->large;
    queue->small_bytes += list == &queue->small ? task_bytes(queue->plan, task) : 0;
    LIST_PUSH(&queue->plan->arena, *list, task);
    int place = list->count - 1;
    for (; place > 0 && list->at[place - 1]->position < task->position; place--)
        list->at[place] = list->at[place - 1];
    list->at[place] = task;
}

static Buffer *input_buffer(const Plan *plan, const Task *task, int input) {
    return value_of(plan, task->inputs.at[input].node)->buffer;
}

static void add_launch(Queue *queue, Launch launch) {
    LIST_PUSH(&queue->plan->arena, queue->plan->launches, launch);
    for (int i = 0; i < launch.tasks.count; i++) {
        Task *task = launch.tasks.at[i];
        task->waiting = -1;
        for (int j = 0; j < task->inputs.count; j++)
            input_buffer(queue->plan, task, j)->reads_left--;
        for (int j = 0; j < task->feeds.count; j++)
            if (--task->feeds.at[j]->waiting == 0)
                make_ready(queue, task->feeds.at[j]);
    }
}

static void launch_small_tasks(Queue *queue) {
    Plan *plan = queue->plan;
    Launch launch = {0};
    int arguments = 0;
    while (queue->small.count && launch.tasks.count < MOST_TASKS) {
        Task *task = queue->small.at[queue->small.count - 1];
        arguments += task_arguments(plan, task);
        if (launch.tasks.count && arguments > plan->target.max_arguments)
            break;
        LIST_PUSH(&plan->arena, launch.tasks, task);
        queue->small.count--;
        queue->small_bytes -= task_bytes(plan, task);
    }
    add_launch(queue, launch);
}

/* Whether the buffers that only this task has yet to read outweigh those that it writes. */
static bool frees_memory(const Plan *plan, const Task *task) {
    int64_t freed = 0;
    for (int i = 0; i < task->inputs.count; i++) {
        const Buffer *buffer = input_buffer(plan, task, i);
        freed += !buffer->storage && buffer->reads_left == 1 ? (int64_t)buffer->bytes : 0;
    }
    for (int i = 0; i < task->members.count; i++)
        if (task->members.at[i].written)
            freed -= (int64_t)value_of(plan, task->members.at[i].node)->buffer->bytes;
    return freed > 0;
}

/* The earliest large task. On a CPU, one that frees memory goes first, such as finding a pool's winners. */
static Task *take_large_task(Queue *queue) {
    TaskList *large = &queue->large;
    int chosen = large->count - 1;
    for (int i = chosen; i >= 0 && queue->plan->target.is_cpu; i--)
        if (large->at[i]->kind->streams && frees_memory(queue->plan, large->at[i])) {
            chosen = i;
            break;
        }
    Task *task = large->at[chosen];
    for (large->count--; chosen < large->count; chosen++)
        large->at[chosen] = large->at[chosen + 1];
    return task;
}

static bool only_repacks(const Plan *plan, const Task *task) {
    bool repacks = true;
    for (int i = 0; i < task->members.count && repacks; i++)
        repacks = !task->members.at[i].written || list_has(plan->packs, task->members.at[i].node);
    for (int i = 0; i < task->inputs.count && repacks; i++) {
        const Node *input = task->inputs.at[i].node;
        const Task *source = value_of(plan, input)->task;
        repacks = source ? source->prepares
                         : input->op == OP_STORED && !input->attr.is_padded && !list_has(plan->root_targets, input);
    }
    return repacks;
}

/* Orders the tasks that prepare, or the others, which wait once more to be let in. */
static void order_phase(Queue *queue, bool prepares) {
    TaskList tasks = queue->plan->tasks;
    for (int i = tasks.count - 1; i >= 0; i--)
        if (tasks.at[i]->prepares == prepares && --tasks.at[i]->waiting == 0)
            make_ready(queue, tasks.at[i]);
    for (int first = 0; queue->small.count || queue->large.count;) {
        while (first < tasks.count && (tasks.at[first]->waiting < 0 || is_small(queue, tasks.at[first])))
            first++;
        bool large_is_due = first < tasks.count && tasks.at[first]->waiting == 0;
        if (queue->small.count && (!large_is_due || queue->small_bytes > 8 * queue->small_limit)) {
            launch_small_tasks(queue);
            continue;
        }
        Launch launch = {0};
        Task *task = take_large_task(queue);
        LIST_PUSH(&queue->plan->arena, launch.tasks, task);
        add_launch(queue, launch);
    }
}

void plan_order(Plan *plan) {
    Queue queue = {.plan = plan, .small_limit = plan->target.is_cpu ? 4 << 20 : 40 << 20};
    for (int i = 0; i < plan->tasks.count; i++) {
        plan->tasks.at[i]->waiting = plan->tasks.at[i]->needs.count + 1;
        plan->tasks.at[i]->prepares = only_repacks(plan, plan->tasks.at[i]);
        for (int j = 0; j < plan->tasks.at[i]->inputs.count; j++)
            input_buffer(plan, plan->tasks.at[i], j)->reads_left++;
    }
    order_phase(&queue, true);
    order_phase(&queue, false);
}
