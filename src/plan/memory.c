/* Where each value lies. */
#include "base/integer.h"
#include "plan/passes.h"

#include <limits.h>
#include <stdlib.h>

enum { FULL_ALIGNMENT = 16, TRIED_SLOTS = 1024 };

static Buffer *new_buffer(Plan *plan, Storage *storage, size_t bytes) {
    Buffer *buffer = ARENA_NEW(&plan->arena, Buffer, 1);
    *buffer = (Buffer){.storage = storage, .bytes = bytes, .first_launch = INT_MAX, .slot = -1};
    LIST_PUSH(&plan->arena, plan->buffers, buffer);
    return buffer;
}

static void place_within(Value *part, const Value *whole, int64_t row, int64_t first_row) {
    part->buffer = whole->buffer;
    part->has_offset = whole->buffer->has_parts = true;
    part->offset = whole->offset + first_row * row;
    part->alignment = gcd64(whole->alignment, row);
}

static Value *locate(Plan *plan, Node *node) {
    Value *value = value_of(plan, node);
    if (value->buffer)
        return value;
    int64_t row = dims_stride(&node->shape, 0), first_row = 0;
    if (node->op == OP_SLICE && is_in_place(node)) {
        place_within(value, locate(plan, under_reshapes(node->inputs[0])), row, node->attr.start);
        return value;
    }
    value->buffer = new_buffer(plan, node->attr.is_padded ? NULL : node->storage, stored_bytes(plan, node));
    value->buffer->is_array = node->op == OP_STORED;
    value->alignment = FULL_ALIGNMENT;
    for (int i = 0; i < node->input_count && is_in_place(node); i++) {
        place_within(value_of(plan, node->inputs[i]), value, row, first_row);
        first_row += node->inputs[i]->shape.at[0];
    }
    return value;
}

static void mark_descendants(Plan *plan, Task *task) {
    TaskList found = {0};
    plan->visits++;
    LIST_PUSH(&plan->arena, found, task);
    for (int next = 0; next < found.count; next++)
        for (int i = 0; i < found.at[next]->feeds.count; i++) {
            Task *fed = found.at[next]->feeds.at[i];
            if (fed->visit != plan->visits)
                LIST_PUSH(&plan->arena, found, fed);
            fed->visit = plan->visits;
        }
}

/* The other tasks that read a stored array's old contents; false if `writer` can't overwrite them as it goes. */
static bool list_readers(Plan *plan, const Task *writer, const Node *target, TaskList *readers) {
    const Buffer *buffer = value_of(plan, target)->buffer;
    /* The plain form of a reducing task makes two passes, and the second would see what the first wrote. */
    bool safe = true, passes_twice = task_reductions(writer) && target->size == writer->size;
    for (int i = 0; i < plan->tasks.count; i++) {
        Task *task = plan->tasks.at[i];
        for (int j = 0; j < task->inputs.count; j++) {
            const Input *input = &task->inputs.at[j];
            if (value_of(plan, input->node)->buffer != buffer)
                continue;
            if (task == writer)
                safe &= input->in_step && input->node == target && !passes_twice;
            else
                LIST_PUSH(&plan->arena, *readers, task);
        }
    }
    return safe;
}

static Node *add_copy_task(Plan *plan, Node *source) {
    Node *copy = unique_copy(plan, source);
    Task *task = task_create(plan, &task_map, copy->size);
    grow_values(plan);
    *value_of(plan, copy) = (Value){.materialised = true, .stored_type = copy->type, .task = task};
    LIST_PUSH(&plan->arena, task->members, ((Member){.node = copy, .written = true}));
    LIST_PUSH(&plan->arena, task->inputs, ((Input){.node = source, .in_step = true}));
    task_needs(plan, task, locate(plan, source)->task);
    return copy;
}

static bool is_whole_scratch(const Plan *plan, const Node *node) {
    const Buffer *buffer = value_of(plan, node)->buffer;
    return buffer && !buffer->is_array && !buffer->has_parts && !list_has(plan->packs, node);
}

/* Tasks that read an array's new value, such as a cache with one more row, find it in the array itself. */
static void write_once(Plan *plan, Task *writer, const Node *root) {
    Node *source = under_reshapes(root->inputs[0]);
    Value *value = value_of(plan, source);
    if (writer->kind != &task_map || value->task != writer || !is_whole_scratch(plan, source) ||
        value->stored_type != root->type || value->prerounded)
        return;
    value->buffer = value_of(plan, root)->buffer;
    for (int i = 0; i < writer->members.count; i++)
        writer->members.at[i].written &= writer->members.at[i].node != root;
}

static void place_assignment(Plan *plan, Node *root, Node *target) {
    TaskList readers = {0};
    Task *writer = value_of(plan, root)->task;
    Buffer *buffer = locate(plan, target)->buffer;
    bool direct = list_readers(plan, writer, target, &readers);
    if (readers.count)
        mark_descendants(plan, writer);
    for (int i = 0; i < readers.count; i++)
        direct &= readers.at[i]->visit != plan->visits;
    Node *last = direct ? root : add_copy_task(plan, root);
    Value *value = value_of(plan, last);
    value->buffer = buffer;
    value->alignment = FULL_ALIGNMENT;
    for (int i = 0; i < readers.count; i++)
        task_needs(plan, value->task, readers.at[i]);
    if (direct)
        write_once(plan, writer, root);
}

/* Whether a task's last member is computed in a pass that reads each input only where it writes. */
static bool ends_as_map(const Task *task) {
    const Member *last = &task->members.at[task->members.count - 1];
    bool is_map = task->kind->streams && last->stage == STAGE_WIDE && last->phase == task_phases(task) - 1;
    for (int i = 0; i < task->members.count; i++)
        is_map &= task->members.at[i].stage == STAGE_WIDE || task->members.at[i].phase < last->phase;
    return is_map;
}

/* Such a task may write its last result over an input that nothing else reads. */
static void overwrite_input(Plan *plan, const Task *task) {
    const Node *result = task->members.at[task->members.count - 1].node;
    Value *value = value_of(plan, result);
    for (int i = 0; i < task->inputs.count && ends_as_map(task) && is_whole_scratch(plan, result); i++) {
        const Input *input = &task->inputs.at[i];
        const Value *old = value_of(plan, input->node);
        if (input->in_step && is_whole_scratch(plan, input->node) && old->buffer->readers == 1 &&
            old->stored_type == value->stored_type && old->buffer->bytes == value->buffer->bytes) {
            old->buffer->readers = value->buffer->readers;
            value->buffer = old->buffer;
            return;
        }
    }
}

void plan_buffers(Plan *plan) {
    for (int i = 0; i < plan->root_targets.count; i++)
        value_of(plan, plan->root_targets.at[i])->stored_type = plan->root_targets.at[i]->type;
    for (int i = 0; i < plan->tasks.count; i++)
        for (int j = 0; j < plan->tasks.at[i]->inputs.count; j++)
            locate(plan, plan->tasks.at[i]->inputs.at[j].node)->buffer->readers++;
    int tasks = plan->tasks.count;
    for (int i = 0; i < plan->roots.count; i++)
        place_assignment(plan, plan->roots.at[i], plan->root_targets.at[i]);
    for (int i = 0; i < tasks; i++)
        overwrite_input(plan, plan->tasks.at[i]);
    for (int i = 0; i < plan->tasks.count; i++)
        for (int j = 0; j < plan->tasks.at[i]->members.count && plan->tasks.at[i]->kind->waits_for_groups; j++)
            locate(plan, plan->tasks.at[i]->members.at[j].node);
}

static void note_use(Plan *plan, const Node *node, int launch) {
    Buffer *buffer = value_of(plan, node)->buffer;
    buffer->first_launch = (int)min64(buffer->first_launch, launch);
    buffer->last_launch = launch;
}

static int largest_first(const void *a, const void *b) {
    const Buffer *first = *(Buffer *const *)a, *second = *(Buffer *const *)b;
    if (first->bytes != second->bytes)
        return first->bytes > second->bytes ? -1 : 1;
    return first->first_launch != second->first_launch ? first->first_launch - second->first_launch
                                                       : first->last_launch - second->last_launch;
}

static void find_lifetimes(Plan *plan) {
    for (int launch = 0; launch < plan->launches.count; launch++)
        for (int i = 0; i < plan->launches.at[launch].tasks.count; i++) {
            const Task *task = plan->launches.at[launch].tasks.at[i];
            for (int j = 0; j < task->inputs.count; j++)
                note_use(plan, task->inputs.at[j].node, launch);
            for (int j = 0; j < task->members.count; j++)
                if (task->members.at[j].written) {
                    note_use(plan, task->members.at[j].node, launch);
                    value_of(plan, task->members.at[j].node)->buffer->lasts = task->prepares;
                }
        }
    /* Padded arrays are copied in before the first launch, and out after the last. */
    for (int i = 0; i < plan->stored.count; i++) {
        Buffer *buffer = value_of(plan, plan->stored.at[i])->buffer;
        if (buffer && buffer->readers)
            buffer->first_launch = 0;
    }
    for (int i = 0; i < plan->root_targets.count; i++)
        note_use(plan, plan->root_targets.at[i], plan->launches.count);
}

typedef LIST(const Buffer *) Tenants; /* of a slot, in order of time */

/* Adds a buffer to a slot, unless their lives overlap. */
static bool move_in(Plan *plan, Tenants *tenants, const Buffer *buffer) {
    int place = 0;
    for (int end = tenants->count; place < end;) {
        int middle = (place + end) / 2;
        if (tenants->at[middle]->last_launch < buffer->first_launch)
            place = middle + 1;
        else
            end = middle;
    }
    if (tenants->count && (buffer->lasts || tenants->at[0]->lasts ||
                           (place < tenants->count && tenants->at[place]->first_launch <= buffer->last_launch)))
        return false;
    LIST_PUSH(&plan->arena, *tenants, buffer);
    for (int i = tenants->count - 1; i > place; i--)
        tenants->at[i] = tenants->at[i - 1];
    tenants->at[place] = buffer;
    return true;
}

/* From the largest down, each buffer takes the smallest slot that is free throughout its life. A long sequence has
 * thousands of slots, so only the smallest are tried. */
void plan_slots(Plan *plan) {
    find_lifetimes(plan);
    if (plan->buffers.count)
        qsort(plan->buffers.at, (size_t)plan->buffers.count, sizeof(Buffer *), largest_first);
    Tenants *tenants = ARENA_NEW(&plan->arena, Tenants, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count; i++) {
        Buffer *buffer = plan->buffers.at[i];
        if (buffer->storage || buffer->first_launch == INT_MAX)
            continue;
        for (int slot = plan->slots.count - 1; slot >= max64(plan->slots.count - TRIED_SLOTS, 0) && buffer->slot < 0;
             slot--)
            buffer->slot = move_in(plan, &tenants[slot], buffer) ? slot : -1;
        if (buffer->slot < 0) {
            buffer->slot = plan->slots.count;
            LIST_PUSH(&plan->arena, plan->slots, ((Slot){buffer->bytes, buffer->lasts}));
            LIST_PUSH(&plan->arena, tenants[buffer->slot], buffer);
        }
    }
}
