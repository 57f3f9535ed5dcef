/* The contents of stored arrays. They start on the host, and go to the device when a run needs them. */
#include "run/storage.h"
#include "host/host.h"
#include "run/journal.h"
#include "run/memory.h"
#include "run/state.h"

#include <stdlib.h>
#include <string.h>

static void set_evicted(Storage *storage, bool evicted) {
    if (storage->evicted != evicted && !storage->abandoned)
        count_bytes(storage->runtime, (evicted ? -1 : 1) * (int64_t)storage->memory.bytes);
    storage->evicted = evicted;
}

void storage_touch(Storage *storage) {
    storage->uploaded = storage->changed = true;
    storage->version = ++storage->runtime->versions;
    set_evicted(storage, false);
}

void storage_evict(Storage *storage) {
    if (storage->changed)
        return;
    memory_free(storage->runtime, &storage->memory);
    storage->uploaded = false;
    set_evicted(storage, true);
}

static tn_status wrap(Runtime *runtime, Storage *storage, void *buffer) {
    if (!runtime->borrowed_queue)
        return error_set(runtime->error, TN_ERROR_ARGUMENT, "from_buffer: needs a context from tn_open_queue");
    if (storage->memory.bytes > (size_t)runtime->target.piece_bytes)
        return error_set(runtime->error, TN_ERROR_ARGUMENT, "from_buffer: the limit on this device is %lld bytes",
                         (long long)runtime->target.piece_bytes);
    storage->memory.pieces = calloc(2, sizeof(OclBuffer *));
    storage->memory.allocation = ++storage->runtime->allocations;
    if (!storage->memory.pieces)
        return error_out_of_memory(runtime->error);
    storage_touch(storage);
    return ocl_buffer_wrap(runtime->device, buffer, storage->memory.bytes, storage->memory.pieces, runtime->error);
}

tn_status storage_create(Runtime *runtime, size_t bytes, void *buffer, Storage **storage) {
    Storage *made = *storage = malloc(sizeof *made);
    if (!made)
        return error_out_of_memory(runtime->error);
    *made = (Storage){.runtime = runtime,
                      .references = 1,
                      .memory = {.bytes = bytes},
                      .version = ++runtime->versions,
                      .next = runtime->storages,
                      .link = &runtime->storages};
    if (made->next)
        made->next->link = &made->next;
    runtime->storages = made;
    count_bytes(runtime, (int64_t)bytes);
    tn_status status = buffer ? wrap(runtime, made, buffer) : TN_OK;
    if (status)
        storage_release(made);
    return status;
}

void storage_unreference(Storage *storage) {
    if (--storage->references)
        return;
    *storage->link = storage->next;
    if (storage->next)
        storage->next->link = storage->link;
    memory_spare(storage->runtime, &storage->memory);
    free(storage->host);
    free(storage);
}

void storage_release(Storage *storage) {
    Runtime *runtime = storage->runtime;
    set_evicted(storage, true);
    storage->abandoned = true;
    if (storage->references > 1) {
        /* A replay would upload it again. */
        runtime->journal.held_bytes += storage->host ? storage->memory.bytes : 0;
        if (runtime->journal.cursor == runtime->journal.count && !runtime->broken)
            memory_spare(runtime, &storage->memory);
    }
    storage_unreference(storage);
}

tn_status storage_on_host(Storage *storage, Error *error) {
    if (!storage->host)
        storage->host = calloc(storage->memory.bytes + 1, 1);
    return storage->host ? TN_OK
                         : error_set(error, TN_ERROR_MEMORY, "the host lacks memory for an array of %zu bytes",
                                     storage->memory.bytes);
}

tn_status storage_upload(Storage *storage, Error *trouble) {
    static const char zeros[1 << 12];
    Runtime *runtime = storage->runtime;
    if (storage->uploaded)
        return TN_OK;
    tn_status status = memory_allocate(runtime, &storage->memory, trouble);
    if (!status)
        status = storage->host
                     ? memory_write(runtime, &storage->memory, 0, storage->host, storage->memory.bytes, true, trouble)
                     : memory_repeat(runtime, &storage->memory, zeros, sizeof zeros, trouble);
    storage->uploaded = !status;
    set_evicted(storage, false);
    return status;
}

tn_status storage_write(Storage *storage, const void *data) {
    Runtime *runtime = storage->runtime;
    size_t bytes = storage->memory.bytes;
    if (runtime->borrowed_queue && storage->uploaded) {
        storage_touch(storage);
        return memory_write(runtime, &storage->memory, 0, data, bytes, true, runtime->error);
    }
    if (storage->last_use >= runtime->journal.first_number) {
        void *copy = malloc(bytes);
        return copy ? journal_add(runtime, (Entry){.storage = storage, .data = memcpy(copy, data, bytes)})
                    : error_out_of_memory(runtime->error);
    }
    tn_status status = storage_on_host(storage, runtime->error);
    if (!status) {
        memcpy(storage->host, data, bytes);
        storage->uploaded = false;
        storage->version = ++runtime->versions;
    }
    return status;
}

tn_status storage_stream(Storage *storage, const void *data, Refill refill, void *recipe) {
    Runtime *runtime = storage->runtime;
    Journal *journal = &runtime->journal;
    if (!runtime->device || runtime->borrowed_queue || storage->memory.bytes > (size_t)runtime->target.piece_bytes) {
        free(recipe);
        return storage_write(storage, data);
    }
    journal->lent = data;
    journal->lent_recipe = recipe;
    tn_status status = journal_add(runtime, (Entry){.storage = storage, .data = recipe, .refill = refill});
    journal->lent = journal->lent_recipe = NULL;
    return status;
}

typedef struct Reading {
    Storage *storage;
    void *data;
} Reading;

static tn_status read_current(void *argument, Error *trouble) {
    const Reading *reading = argument;
    Storage *storage = reading->storage;
    if (storage->changed)
        return memory_read(storage->runtime, &storage->memory, 0, reading->data, storage->memory.bytes, trouble);
    if (storage->host)
        memcpy(reading->data, storage->host, storage->memory.bytes);
    else
        memset(reading->data, 0, storage->memory.bytes);
    return TN_OK;
}

tn_status storage_read(Storage *storage, void *data) {
    return with_recovery(storage->runtime, read_current, &(Reading){storage, data});
}

typedef struct HostWork {
    Node *const *values, *const *targets;
    int count;
    void *data; /* receives the one value, if there are no targets */
    Error *error;
    const void **contents; /* by place */
} HostWork;

static const void *stored_contents(const Node *node, void *work) {
    return node->storage ? ((HostWork *)work)->contents[node->place] : NULL;
}

static tn_status find_contents(Arena *arena, HostWork *work) {
    NodeList order = graph_value_order(arena, work->values, work->count, NULL, NULL);
    work->contents = ARENA_NEW(arena, const void *, order.count);
    tn_status status = TN_OK;
    for (int place = 0; place < order.count && !status; place++) {
        Storage *storage = order.at[place]->storage;
        if (!storage)
            continue;
        bool is_behind = !work->targets && (storage->changed || storage->runtime->broken);
        bool is_padded = order.at[place]->attr.is_padded;
        void *copy = is_behind || is_padded ? arena_alloc(arena, node_bytes(order.at[place]) + 1, 1) : NULL;
        status = is_behind ? storage_read(storage, copy) : storage_on_host(storage, work->error);
        if (is_padded && !status)
            memcpy(copy, storage->host, storage->memory.bytes);
        work->contents[place] = copy ? copy : storage->host;
    }
    return status;
}

static tn_status work_on_host(Arena *arena, void *argument) {
    HostWork *work = argument;
    void **results = ARENA_NEW(arena, void *, work->count);
    tn_status status = find_contents(arena, work);
    if (!status)
        status = host_evaluate(work->values, results, work->count, stored_contents, work, work->error);
    for (int i = 0; i < work->count && !status; i++) {
        if (work->targets) {
            free(work->targets[i]->storage->host);
            work->targets[i]->storage->host = results[i];
        } else {
            memcpy(work->data, results[i], node_bytes(work->values[i]));
            free(results[i]);
        }
    }
    return status;
}

tn_status assign_on_host(Node *const *values, Node *const *targets, int count, Error *error) {
    return arena_call(work_on_host, &(HostWork){.values = values, .targets = targets, .count = count, .error = error},
                      error);
}

tn_status runtime_read_on_host(Runtime *runtime, Node *value, void *data) {
    return arena_call(work_on_host, &(HostWork){.values = &value, .count = 1, .data = data, .error = runtime->error},
                      runtime->error);
}
