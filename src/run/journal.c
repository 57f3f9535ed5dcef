/* Recovery from a failed launch or a lost device. The host keeps each stored array as it was at the last checkpoint,
 * and a journal of the runs and writes since. After a failure, the journal is played again on a new context, so no step
 * is lost or applied twice. Checkpoints are spaced to cost about a hundredth of the time. */
#include "run/journal.h"
#include "base/integer.h"
#include "base/os.h"
#include "run/executable.h"
#include "run/ladder.h"
#include "run/memory.h"
#include "run/state.h"
#include "run/storage.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ENTRIES = 1 << 13, MOST_ORPHANS = 64, FAILURES_BEFORE_HOST = 12 };
#define SHORTEST_INTERVAL 2.0
#define COPY_BYTES_PER_SECOND 2e9
#define PACE_SECONDS 0.02

static void release_entry(Entry entry) {
    for (int i = 0; entry.storages && i < entry.executable->plan->stored.count; i++)
        storage_unreference(entry.storages[i]);
    free((void *)entry.storages);
    if (entry.executable)
        executable_unreference(entry.executable);
    else
        storage_unreference(entry.storage);
    free(entry.data);
}

static void drop_entries(Journal *journal, int count) {
    for (int i = 0; i < count; i++)
        release_entry(journal->entries[i]);
    if (count < journal->count)
        memmove(journal->entries, journal->entries + count, (size_t)(journal->count - count) * sizeof(Entry));
    journal->count -= count;
    journal->first_number += count;
    journal->cursor = journal->orphans = journal->failures = 0;
    journal->held_bytes = 0;
}

void journal_clear(Runtime *runtime) {
    drop_entries(&runtime->journal, runtime->journal.count);
}

/* The copies replace the old ones only once all have arrived. */
static tn_status take_checkpoint(void *argument, Error *trouble) {
    Runtime *runtime = argument;
    Journal *journal = &runtime->journal;
    tn_status status = runtime->device ? ocl_finish(runtime->device, trouble) : TN_OK;
    for (Storage *storage = runtime->storages; storage && !status; storage = storage->next) {
        if (!storage->changed || (storage->abandoned && storage->last_use < journal->first_number + journal->cursor))
            continue;
        storage->fresh = malloc(storage->memory.bytes + 1);
        status = storage->fresh
                     ? memory_read(runtime, &storage->memory, 0, storage->fresh, storage->memory.bytes, trouble)
                     : error_out_of_memory(trouble);
    }
    for (Storage *storage = runtime->storages; storage; storage = storage->next) {
        bool replaces = storage->fresh && !status;
        free(replaces ? storage->host : storage->fresh);
        storage->host = replaces ? storage->fresh : storage->host;
        storage->changed &= !replaces;
        storage->fresh = NULL;
    }
    if (!status) {
        drop_entries(journal, journal->cursor);
        journal->stride = journal->stride < MOST_ENTRIES ? 2 * journal->stride : 0;
    }
    return status;
}

static tn_status apply_write(Runtime *runtime, Entry entry, const void *data, Error *trouble) {
    Storage *storage = entry.storage;
    Memory *memory = &storage->memory;
    if (!runtime->device) {
        tn_status status = storage_on_host(storage, trouble);
        if (!status)
            memcpy(storage->host, data, memory->bytes);
        return status;
    }
    storage_touch(storage);
    tn_status status = memory_allocate(runtime, memory, trouble);
    if (status)
        return status;
    return entry.refill ? ocl_upload(runtime->device, memory->pieces[0], data, memory->bytes, trouble)
                        : memory_write(runtime, memory, 0, data, memory->bytes, false, trouble);
}

static tn_status apply(Runtime *runtime, Entry entry, Error *trouble) {
    const Journal *journal = &runtime->journal;
    if (entry.storages)
        plan_point_at(entry.executable->plan, entry.storages);
    /* Waiting for each launch shows which one fails. */
    if (entry.executable)
        return executable_enqueue(entry.executable, journal->failures > 0, trouble);
    if (!entry.refill || entry.data == journal->lent_recipe)
        return apply_write(runtime, entry, entry.refill ? journal->lent : entry.data, trouble);
    void *data = malloc(entry.storage->memory.bytes);
    tn_status status = data ? entry.refill(entry.data, data, trouble) : error_out_of_memory(trouble);
    status = status ? status : apply_write(runtime, entry, data, trouble);
    free(data);
    return status;
}

static tn_status catch_up(Runtime *runtime, Error *trouble) {
    Journal *journal = &runtime->journal;
    while (journal->cursor < journal->count) {
        tn_status status = apply(runtime, journal->entries[journal->cursor], trouble);
        if (status)
            return status;
        journal->cursor++;
        if (!runtime->device || (journal->stride && journal->cursor >= journal->stride))
            status = take_checkpoint(runtime, trouble);
        if (status)
            return status;
    }
    return TN_OK;
}

void device_restart(Runtime *runtime) {
    Error trouble = {0};
    ocl_finish(runtime->device, &trouble);
    for (Executable *executable = runtime->executables; executable; executable = executable->next)
        executable_unbind(executable);
    for (Storage *storage = runtime->storages; storage; storage = storage->next) {
        memory_free(runtime, &storage->memory);
        storage->uploaded = storage->changed = false;
    }
    memory_free_spares(runtime);
    ladder_release_programs(runtime);
    runtime->broken = false;
    runtime->journal.cursor = 0;
    error_clear(&trouble);
    if (runtime->journal.failures < FAILURES_BEFORE_HOST && !ocl_reopen(runtime->device, &trouble))
        return;
    runtime_notice(runtime, "the device keeps failing (%s); the work goes on on the host, more slowly",
                   trouble.status ? trouble.message : runtime->last_failure.message);
    ocl_close(runtime->device);
    runtime->device = NULL;
    runtime->fallbacks++;
}

/* Whether a failure is worth a restart. */
static bool may_recover(Runtime *runtime, const Error *trouble, int *lacks_of_memory) {
    *lacks_of_memory += trouble->status == TN_ERROR_MEMORY;
    if (!runtime->device || runtime->borrowed_queue || runtime->strict || *lacks_of_memory > 2 ||
        (trouble->status != TN_ERROR_DEVICE && trouble->status != TN_ERROR_MEMORY) || ocl_is_inherited(runtime->device))
        return false;
    if (trouble->status == TN_ERROR_DEVICE && !runtime->recoveries++)
        runtime_notice(runtime, "the device failed (%s); going on from the last good state", trouble->message);
    runtime->journal.failures++;
    runtime->journal.stride = 1;
    return true;
}

tn_status with_recovery(Runtime *runtime, Action action, void *argument) {
    for (int lacks_of_memory = 0;;) {
        Error trouble;
        error_clear(&trouble);
        if (runtime->broken && !ocl_is_inherited(runtime->device))
            device_restart(runtime);
        tn_status status = catch_up(runtime, &trouble);
        if (!status && action)
            status = action(argument, &trouble);
        if (!status)
            return TN_OK;
        runtime->last_failure = trouble;
        runtime->broken = runtime->device && !runtime->borrowed_queue;
        if (!may_recover(runtime, &trouble, &lacks_of_memory))
            return error_set(runtime->error, status, "%s", trouble.message);
    }
}

tn_status journal_checkpoint(Runtime *runtime) {
    return with_recovery(runtime, take_checkpoint, runtime);
}

static tn_status refuse_refill(const void *recipe, void *data, Error *error) {
    (void)recipe, (void)data;
    return error_set(error, TN_ERROR_DEVICE, "the device failed during training, and its batches are gone");
}

void runtime_end_streams(Runtime *runtime) {
    Journal *journal = &runtime->journal;
    bool has_recipes = false;
    for (int i = 0; i < journal->count; i++)
        has_recipes |= journal->entries[i].refill != NULL;
    if (has_recipes && journal_checkpoint(runtime))
        for (int i = 0; i < journal->count; i++)
            journal->entries[i].refill = journal->entries[i].refill ? refuse_refill : NULL;
    if (runtime->device)
        ocl_end_uploads(runtime->device);
}

static bool checkpoint_is_due(const Runtime *runtime, double now) {
    const Journal *journal = &runtime->journal;
    if (journal->count >= MOST_ENTRIES || journal->orphans >= MOST_ORPHANS)
        return true;
    if (now - journal->began < SHORTEST_INTERVAL && journal->held_bytes < 32 << 20)
        return false;
    size_t changed = 0;
    for (const Storage *storage = runtime->storages; storage; storage = storage->next)
        changed += storage->changed && !storage->abandoned ? storage->memory.bytes : 0;
    return journal->held_bytes > 4 * changed || now - journal->began > 100 * (double)changed / COPY_BYTES_PER_SECOND;
}

static tn_status pace(void *argument, Error *trouble) {
    Runtime *runtime = argument;
    return runtime->device ? ocl_pace(runtime->device, trouble) : TN_OK;
}

static bool append(Journal *journal, Entry entry, double now) {
    if (journal->count == journal->capacity) {
        Entry *grown = realloc(journal->entries, (size_t)(2 * journal->capacity + 16) * sizeof *grown);
        if (!grown)
            return false;
        journal->entries = grown;
        journal->capacity = 2 * journal->capacity + 16;
    }
    int64_t number = journal->first_number + journal->count;
    journal->began = journal->count ? journal->began : now;
    journal->entries[journal->count++] = entry;
    if (entry.storage) {
        entry.storage->references++;
        entry.storage->last_use = number;
        journal->held_bytes += entry.refill ? 0 : entry.storage->memory.bytes;
        return true;
    }
    entry.executable->references++;
    for (int i = 0; i < entry.executable->plan->stored.count; i++) {
        Storage *storage = entry.storages ? entry.storages[i] : entry.executable->plan->stored.at[i]->storage;
        storage->last_use = number;
        storage->references += entry.storages != NULL;
    }
    return true;
}

tn_status journal_add(Runtime *runtime, Entry entry) {
    Journal *journal = &runtime->journal;
    double now = os_seconds();
    tn_status status = journal->count && checkpoint_is_due(runtime, now) ? journal_checkpoint(runtime) : TN_OK;
    if (status || !append(journal, entry, now)) {
        free(entry.data);
        free((void *)entry.storages);
        return status ? status : error_out_of_memory(runtime->error);
    }
    /* Pacing keeps the queue short, so that progress and interrupts are prompt. */
    bool paces = entry.executable && (now >= journal->next_pace || journal->count % 64 == 0);
    status = with_recovery(runtime, paces ? pace : NULL, runtime);
    journal->next_pace = paces ? now + PACE_SECONDS : journal->next_pace;
    if (status && journal->count) {
        if (runtime->broken && !ocl_is_inherited(runtime->device))
            device_restart(runtime);
        release_entry(journal->entries[--journal->count]);
        journal->cursor = (int)min64(journal->cursor, journal->count);
    }
    return status;
}
