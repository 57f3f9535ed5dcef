/* The ladder's last rung: a task's inputs come to the host, and its results go back. */
#include "graph/scalar.h"
#include "host/host.h"
#include "run/executable.h"
#include "run/memory.h"
#include "run/storage.h"

#include <stdlib.h>

typedef struct Visit {
    Runtime *runtime;
    const Plan *plan;
    const Task *task;
    MemoryOf memory_of;
    void *user;
    Error *trouble;
    const void **inputs;
} Visit;

static bool is_encoded(const Value *value, const Node *node) {
    return value->stored_type != node->type || value->prerounded;
}

static void convert(const Value *from_format, const void *from, const Value *to_format, void *to, int64_t count) {
    Scalar block[256];
    for (int64_t first = 0; first < count; first += 256) {
        int taken = count - first < 256 ? (int)(count - first) : 256;
        value_decode(from_format, from, first, block, taken);
        value_encode(to_format, block, taken, to, first);
    }
}

static tn_status fetch(Arena *arena, const Visit *visit, const Node *node, const void **data) {
    const Value *value = value_of(visit->plan, node);
    const Storage *storage = value->buffer->storage;
    size_t bytes = stored_bytes(visit->plan, node), offset = (size_t)value->offset * tn_dtype_size(value->stored_type);
    if (storage && storage->host && !storage->changed) {
        *data = (const char *)storage->host + offset;
        return TN_OK;
    }
    void *raw = arena_alloc(arena, bytes, 1);
    void *wide = is_encoded(value, node) ? arena_alloc(arena, node_bytes(node), 1) : raw;
    tn_status status =
        memory_read(visit->runtime, visit->memory_of(value->buffer, visit->user), offset, raw, bytes, visit->trouble);
    if (wide != raw)
        convert(value, raw, &(Value){.stored_type = node->type}, wide, node->size);
    *data = wide;
    return status;
}

static tn_status send(const Visit *visit, const Node *node, void *data) {
    const Value *value = value_of(visit->plan, node);
    if (is_encoded(value, node))
        convert(&(Value){.stored_type = node->type}, data, value, data, node->size);
    return memory_write(visit->runtime, visit->memory_of(value->buffer, visit->user),
                        (size_t)value->offset * tn_dtype_size(value->stored_type), data,
                        stored_bytes(visit->plan, node), true, visit->trouble);
}

static const void *fetched(const Node *node, void *user) {
    const Visit *visit = user;
    for (int i = 0; i < visit->task->inputs.count; i++)
        if (visit->task->inputs.at[i].node == node)
            return visit->inputs[i];
    return NULL;
}

static tn_status run_task(Arena *arena, void *argument) {
    Visit *visit = argument;
    const Task *task = visit->task;
    NodeList outputs = {0};
    for (int i = 0; i < task->members.count; i++)
        if (task->members.at[i].written)
            LIST_PUSH(arena, outputs, task->members.at[i].node);
    void **results = ARENA_NEW(arena, void *, outputs.count);
    visit->inputs = ARENA_NEW(arena, const void *, task->inputs.count);
    tn_status status = TN_OK;
    for (int i = 0; i < task->inputs.count && !status; i++)
        status = fetch(arena, visit, task->inputs.at[i].node, &visit->inputs[i]);
    if (!status)
        status = host_evaluate(outputs.at, results, outputs.count, fetched, visit, visit->trouble);
    for (int i = 0; i < outputs.count; i++) {
        status = status ? status : send(visit, outputs.at[i], results[i]);
        free(results[i]);
    }
    return status;
}

tn_status run_tasks_on_host(Runtime *runtime, const Plan *plan, TaskList tasks, MemoryOf memory_of, void *user,
                            Error *trouble) {
    tn_status status = TN_OK;
    for (int i = 0; i < tasks.count && !status; i++)
        status = arena_call(run_task, &(Visit){runtime, plan, tasks.at[i], memory_of, user, trouble, NULL}, trouble);
    return status;
}
