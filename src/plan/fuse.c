/* Groups materialised nodes into tasks. A node joins the task that computes what it reads position by position, or a
 * task that passes over the same data. The plan's tasks stay in an order in which they can run. */
#include "base/integer.h"
#include "plan/passes.h"

enum { MOST_MEMBERS = 32, SIBLING_REACH = 8 };
/* A GPU has time for one function, such as GELU's, while it waits for memory. */
enum { RECOMPUTED_ON_CPU = 6, RECOMPUTED_ON_GPU = 24 };

typedef enum Access { ACCESS_ANYWHERE, ACCESS_IN_STEP, ACCESS_BY_ROW, ACCESSES } Access;

typedef struct Walk {
    Plan *plan;
    int *seen; /* by node id and access */
    int stamp;
    const Task *task;    /* whose members are looked through, or NULL */
    NodeList recomputed; /* materialised nodes that are looked through too */
    InputList inputs;
    NodeList pooled;   /* what the short reductions on the way have read */
    Task **pooled_by;  /* by node id: the first task with a short reduction of that node */
    int *last_readers; /* by node id: a task's position */
} Walk;

static void add_input(Plan *plan, InputList *inputs, Input input) {
    for (int i = 0; i < inputs->count; i++)
        if (inputs->at[i].node == input.node) {
            inputs->at[i].in_step &= input.in_step;
            inputs->at[i].by_row &= input.by_row;
            return;
        }
    LIST_PUSH(&plan->arena, *inputs, input);
}

static bool repeats_along_rows(const Node *node) {
    const tn_dims *shape = &node->inputs[0]->shape;
    int axis = 0;
    while (axis < shape->count && shape->at[axis] == node->shape.at[axis])
        axis++;
    return node->op == OP_BROADCAST && dims_product(shape, axis, shape->count) == 1;
}

static Access access_through(const Node *node, Access access) {
    if (op_is_elementwise(node->op) || node->op == OP_RESHAPE || kind_of(node) == &task_reduce)
        return access;
    return access != ACCESS_ANYWHERE && node->input_count && repeats_along_rows(node) ? ACCESS_BY_ROW : ACCESS_ANYWHERE;
}

static void walk_inputs(Walk *walk, const Node *node, Access access) {
    if (is_short_reduction(node) && access == ACCESS_IN_STEP)
        LIST_PUSH(&walk->plan->arena, walk->pooled, node->inputs[0]);
    access = access_through(node, access);
    for (int i = 0; i < node->input_count; i++) {
        Node *input = node->inputs[i];
        const Value *value = value_of(walk->plan, input);
        if (walk->seen[ACCESSES * input->id + access] == walk->stamp)
            continue;
        walk->seen[ACCESSES * input->id + access] = walk->stamp;
        if (!value->materialised || list_has(walk->recomputed, input))
            walk_inputs(walk, input, access);
        else if (!walk->task || value->task != walk->task)
            add_input(walk->plan, &walk->inputs, (Input){input, access == ACCESS_IN_STEP, access == ACCESS_BY_ROW});
    }
}

static void begin_walk(Walk *walk, const Task *task) {
    walk->stamp++;
    walk->task = task;
    walk->inputs = (InputList){0};
    walk->pooled.count = 0;
}

static void list_writers(Plan *plan, Node *node, TaskList *writers) {
    for (int i = 0; i < node->input_count && is_in_place(node); i++)
        list_writers(plan, under_reshapes(node->inputs[i]), writers);
    if (value_of(plan, node)->task)
        LIST_PUSH(&plan->arena, *writers, value_of(plan, node)->task);
}

/* Marks what `task` needs, as far back as `earliest`, and says whether that is among them. */
static bool reaches(Plan *plan, Task *task, const Task *earliest, TaskList *stack) {
    stack->count = 0;
    LIST_PUSH(&plan->arena, *stack, task);
    while (stack->count) {
        Task *next = stack->at[--stack->count];
        if (next == earliest)
            return true;
        if (next->position < earliest->position || next->visit == plan->visits)
            continue;
        next->visit = plan->visits;
        for (int i = 0; i < next->needs.count; i++)
            LIST_PUSH(&plan->arena, *stack, next->needs.at[i]);
    }
    return false;
}

/* Moves what `inputs` need to before `task`, unless some of that needs the task. */
static bool make_room(Plan *plan, Task *task, InputList inputs) {
    TaskList *scratch = &plan->scratch, writers = {0};
    int last = task->position;
    plan->visits++;
    for (int i = 0; i < inputs.count; i++) {
        writers.count = 0;
        list_writers(plan, inputs.at[i].node, &writers);
        bool indirect = is_in_place(inputs.at[i].node);
        for (int j = 0; j < writers.count; j++) {
            if ((indirect || writers.at[j] != task) && reaches(plan, writers.at[j], task, scratch))
                return false;
            last = (int)max64(last, writers.at[j]->position);
        }
    }
    scratch->count = 0;
    int next = task->position;
    for (int i = next; i <= last; i++) {
        Task *other = plan->tasks.at[i];
        if (other->visit == plan->visits)
            plan->tasks.at[other->position = next++] = other;
        else
            LIST_PUSH(&plan->arena, *scratch, other);
    }
    for (int i = 0; i < scratch->count; i++)
        plan->tasks.at[scratch->at[i]->position = next++] = scratch->at[i];
    return true;
}

static const Member *member_of(const Task *task, const Node *node) {
    int i = 0;
    while (task->members.at[i].node != node)
        i++;
    return &task->members.at[i];
}

/* Whether each of a task's reductions is of one whole row, which its work-items can pass over again. */
static bool reduces_rows(const Task *task) {
    const Node *anchor = task->anchor;
    return task->kind == &task_reduce && !op_finds_position(anchor->op) && !anchor->attr.chunk &&
           anchor->inputs[0]->shape.at[2] == 1;
}

static int phase_in(const Plan *plan, const Task *task, InputList inputs) {
    int phase = 0;
    for (int i = 0; i < inputs.count; i++)
        if (value_of(plan, inputs.at[i].node)->task == task)
            phase = (int)max64(phase, member_of(task, inputs.at[i].node)->phase + inputs.at[i].by_row);
    return phase;
}

static int64_t domain_of(const Node *node) {
    return kind_of(node) == &task_reduce ? node->inputs[0]->size : node->size;
}

/* The stage in which a task could compute a node, or -1. */
static int joining_stage(const Plan *plan, const Task *task, const Node *node, InputList inputs) {
    bool reads_wide = false, reads_reduced = false;
    for (int i = 0; i < inputs.count; i++) {
        if (value_of(plan, inputs.at[i].node)->task != task)
            continue;
        bool is_wide = member_of(task, inputs.at[i].node)->stage == STAGE_WIDE;
        if (!inputs.at[i].in_step && !(inputs.at[i].by_row && !is_wide && reduces_rows(task)))
            return -1;
        *(is_wide || inputs.at[i].by_row ? &reads_wide : &reads_reduced) = true;
    }
    int arguments = task->members.count + task->inputs.count + inputs.count;
    if (!task->kind->has_epilogue || task->members.count >= MOST_MEMBERS || arguments >= plan->target.max_arguments / 2)
        return -1;
    if (task->kind == &task_reduce && list_has(plan->packs, task->anchor)) /* it would no longer last */
        return -1;
    if (reads_reduced)
        return !reads_wide && task->kind == &task_reduce && kind_of(node) == &task_map ? STAGE_AFTER : -1;
    if (domain_of(node) != task->size)
        return -1;
    if (kind_of(node) == &task_map)
        return STAGE_WIDE;
    return task->kind->takes_reduction && task->kind->takes_reduction(plan, task, node) ? STAGE_REDUCTION : -1;
}

static void add_member(Plan *plan, Task *task, Node *node, Stage stage, InputList inputs) {
    if (!task->anchor && kind_of(node) != &task_map) {
        task->kind = kind_of(node);
        task->anchor = node;
    }
    Member member = {.node = node, .stage = stage, .phase = phase_in(plan, task, inputs)};
    member.written = task->kind->waits_for_groups;
    LIST_PUSH(&plan->arena, task->members, member);
    value_of(plan, node)->task = task;
    TaskList writers = {0};
    for (int i = 0; i < inputs.count; i++)
        if (value_of(plan, inputs.at[i].node)->task != task) {
            add_input(plan, &task->inputs, inputs.at[i]);
            list_writers(plan, inputs.at[i].node, &writers);
        }
    for (int i = 0; i < writers.count; i++)
        task_needs(plan, task, writers.at[i]);
}

static bool try_joining(Plan *plan, Task *task, Node *node, InputList inputs) {
    int stage = task ? joining_stage(plan, task, node, inputs) : -1;
    if (stage < 0 || !make_room(plan, task, inputs))
        return false;
    add_member(plan, task, node, (Stage)stage, inputs);
    return true;
}

/* Whether a task reads a large input of a node too, or for reductions, one from the same source. */
static bool is_sibling(const Plan *plan, const Task *task, const Node *node, InputList inputs) {
    if (task->kind != kind_of(node) || task->size != domain_of(node))
        return false;
    for (int i = 0; i < inputs.count; i++)
        for (int j = 0; j < task->inputs.count && inputs.at[i].node->size >= task->size; j++) {
            const Task *source = value_of(plan, inputs.at[i].node)->task;
            if (inputs.at[i].node == task->inputs.at[j].node ||
                (task->kind == &task_reduce && source && source == value_of(plan, task->inputs.at[j].node)->task))
                return true;
        }
    return false;
}

/* Whether one of the two copies a formula that the other sums, as for a product and a bias behind several slices. */
static bool shares_formula(const Task *task, const Node *node) {
    const Node *first = task->members.at[0].node;
    return ((first->op == OP_COPY && node->op == OP_SUM) || (first->op == OP_SUM && node->op == OP_COPY)) &&
           under_reshapes(first->inputs[0]) == under_reshapes(node->inputs[0]) &&
           under_reshapes(node->inputs[0])->op == OP_CONCAT;
}

/* A pool's winners are found with its maxima, so that its input need not be kept. */
static bool join_some_task(Walk *walk, Node *node, InputList inputs) {
    Plan *plan = walk->plan;
    Task *producer = NULL;
    for (int i = 0; i < inputs.count; i++) {
        Task *task = value_of(plan, inputs.at[i].node)->task;
        task = task && (inputs.at[i].in_step || (inputs.at[i].by_row && reduces_rows(task))) ? task : NULL;
        producer = task && (!producer || task->position > producer->position) ? task : producer;
    }
    if (try_joining(plan, producer, node, inputs) ||
        (is_short_reduction(node) && try_joining(plan, walk->pooled_by[node->inputs[0]->id], node, inputs)))
        return true;
    for (int i = plan->tasks.count - 1; i >= max64(plan->tasks.count - SIBLING_REACH, 0); i--)
        if ((is_sibling(plan, plan->tasks.at[i], node, inputs) || shares_formula(plan->tasks.at[i], node)) &&
            try_joining(plan, plan->tasks.at[i], node, inputs))
            return true;
    return false;
}

static void place_node(Walk *walk, Node *node) {
    Plan *plan = walk->plan;
    const TaskKind *kind = kind_of(node);
    begin_walk(walk, NULL);
    walk_inputs(walk, node, ACCESS_IN_STEP);
    for (int i = 0; i < plan->tasks.count && kind->also_computes; i++)
        if (plan->tasks.at[i]->kind == kind && kind->also_computes(plan->tasks.at[i]->anchor, node)) {
            add_member(plan, plan->tasks.at[i], node, STAGE_AFTER, walk->inputs);
            return;
        }
    if (!plan->target.fuses || !kind->streams || !join_some_task(walk, node, walk->inputs))
        add_member(plan, task_create(plan, &task_map, domain_of(node)), node,
                   kind == &task_reduce ? STAGE_REDUCTION : STAGE_WIDE, walk->inputs);
    for (int i = 0; i < walk->pooled.count; i++)
        if (!walk->pooled_by[walk->pooled.at[i]->id])
            walk->pooled_by[walk->pooled.at[i]->id] = value_of(plan, node)->task;
}

static bool is_large(const Node *leaf, const Node *node) {
    return 16 * leaf->size > node->size;
}

static bool is_cheap(const Plan *plan, const Node *node) {
    return op_is_elementwise(node->op) &&
           value_of(plan, node)->operations <= (plan->target.is_cpu ? RECOMPUTED_ON_CPU : RECOMPUTED_ON_GPU);
}

/* An activation is cheaper to compute again than to read, when the task reads its source anyway. */
static bool follows_from_inputs(const Plan *plan, const Task *task, const Node *node) {
    NodeList leaves = value_of(plan, node)->leaves;
    bool follows = false;
    for (int i = 0; i < leaves.count; i++)
        if (is_large(leaves.at[i], node)) {
            if (!task_reads(task, leaves.at[i]) || leaves.at[i]->size != node->size)
                return false;
            follows = true;
        }
    return follows;
}

/* The one large array from which a reducing task made an activation on its way, or NULL. Lists the steps between. */
static Node *sole_source(Plan *plan, Node *node, NodeList *steps) {
    const Value *value = value_of(plan, node);
    Node *source = NULL;
    LIST_PUSH(&plan->arena, *steps, node);
    for (int i = 0; i < value->leaves.count; i++) {
        Node *leaf = value->leaves.at[i];
        if (!is_large(leaf, node))
            continue;
        if (value_of(plan, leaf)->task == value->task)
            leaf = is_cheap(plan, leaf) && steps->count < 2 ? sole_source(plan, leaf, steps) : NULL;
        if (!leaf || leaf->size != node->size || (source && leaf != source))
            return NULL;
        source = leaf;
    }
    return source;
}

/* A GPU as soon reads an activation's source instead, if that must be kept for a later task anyway. */
static void note_recomputed(Walk *walk, const Task *task, Node *node) {
    Plan *plan = walk->plan;
    const Value *value = value_of(plan, node);
    NodeList steps = {0};
    if (follows_from_inputs(plan, task, node)) {
        LIST_PUSH(&plan->arena, walk->recomputed, node);
    } else if (!plan->target.is_cpu && value->task->kind == &task_reduce && task_phases(value->task) == 1) {
        const Node *source = sole_source(plan, node, &steps);
        if (source && walk->last_readers[source->id] >= task->position &&
            value_of(plan, source)->stored_type == value->stored_type)
            for (int i = 0; i < steps.count; i++)
                LIST_PUSH(&plan->arena, walk->recomputed, steps.at[i]);
    }
}

static void settle_inputs(Walk *walk, Task *task) {
    Plan *plan = walk->plan;
    walk->recomputed = (NodeList){0};
    for (int i = 0; i < task->inputs.count && plan->target.fuses; i++)
        if (task->inputs.at[i].in_step && is_cheap(plan, task->inputs.at[i].node))
            note_recomputed(walk, task, task->inputs.at[i].node);
    if (!walk->recomputed.count)
        return;
    begin_walk(walk, task);
    for (int i = 0; i < task->members.count; i++)
        walk_inputs(walk, task->members.at[i].node, ACCESS_IN_STEP);
    task->inputs = walk->inputs;
}

static void mark_written(Plan *plan, Node *node) {
    Task *task = value_of(plan, node)->task;
    for (int i = 0; i < node->input_count && is_in_place(node); i++)
        mark_written(plan, under_reshapes(node->inputs[i]));
    for (int i = 0; task && i < task->members.count; i++)
        task->members.at[i].written |= task->members.at[i].node == node;
}

void plan_fuse(Plan *plan, NodeList materialised) {
    Walk walk = {.plan = plan,
                 .seen = ARENA_NEW(&plan->arena, int, ACCESSES * plan->graph.created),
                 .last_readers = ARENA_NEW(&plan->arena, int, plan->graph.created),
                 .pooled_by = ARENA_NEW(&plan->arena, Task *, plan->graph.created)};
    for (int i = 0; i < materialised.count; i++)
        if (materialised.at[i]->op != OP_STORED && !is_in_place(materialised.at[i]))
            place_node(&walk, materialised.at[i]);
    for (int i = 0; i < plan->tasks.count; i++)
        for (int j = 0; j < plan->tasks.at[i]->inputs.count; j++)
            walk.last_readers[plan->tasks.at[i]->inputs.at[j].node->id] = i;
    for (int i = 0; i < plan->tasks.count; i++) {
        Task *task = plan->tasks.at[i];
        settle_inputs(&walk, task);
        for (int j = 0; j < task->inputs.count; j++)
            mark_written(plan, task->inputs.at[j].node);
    }
    for (int i = 0; i < plan->roots.count; i++)
        mark_written(plan, plan->roots.at[i]);
}
