/* Reads batches ahead of the caller. The threads share each batch, so memory doesn't grow with their number. */
#include "api/context.h"
#include "base/integer.h"
#include "base/os.h"
#include "base/parallel.h"
#include "data/set.h"

#include <stdlib.h>
#include <string.h>

enum { SLOT_COUNT = 4, MOST_BATCH = 1 << 24, CACHED_RUN = 16 };

typedef struct Slot {
    char *inputs, *targets;
    int64_t done; /* examples tried */
} Slot;

struct tn_loader {
    tn_data *data;
    int64_t batch;
    size_t input_bytes, target_bytes;
    Thread *threads[MOST_THREADS];
    int thread_count;
    Monitor *monitor; /* guards what follows */
    Slot slots[SLOT_COUNT];
    int64_t next;     /* the first example that no thread has taken */
    int64_t end;      /* lowered by a failure to the example that failed */
    int64_t handed;   /* batches given to the caller */
    int64_t released; /* batches that it is done with */
    bool stopping;
    Error error;
};

static int64_t batch_end(const tn_loader *loader, int64_t batch) {
    return min64((batch + 1) * loader->batch, loader->data->count);
}

/* Returns the example that failed, or `end`. */
static int64_t read_run(const tn_loader *loader, const Slot *slot, int64_t first, int64_t end, Error *error) {
    for (int64_t i = first; i < end; i++) {
        size_t place = (size_t)(i % loader->batch);
        if (set_read_example(loader->data, i, slot->inputs + place * loader->input_bytes,
                             slot->targets + place * loader->target_bytes, error) != TN_OK)
            return i;
    }
    return end;
}

/* A thread takes one picture to decode, but several to copy, as that is over before another thread could wake. */
static int64_t run_end(const tn_loader *loader, int64_t first) {
    const tn_data *data = loader->data;
    int64_t most = batch_end(loader, first / loader->batch), end = first + 1;
    if (!set_is_costly(data))
        return most;
    while (end < min64(most, first + CACHED_RUN) && picture_cache_has(data->cache, set_source_index(data, end)))
        end++;
    return end;
}

/* Takes some examples and reads them. The monitor is held before and after. */
static void work_once(tn_loader *loader) {
    int64_t first = loader->next, batch = first / loader->batch;
    int64_t end = run_end(loader, first);
    Slot *slot = &loader->slots[batch % SLOT_COUNT];
    Error error;
    error_clear(&error);
    loader->next = end;
    monitor_unlock(loader->monitor);
    int64_t reached = read_run(loader, slot, first, end, &error);
    monitor_lock(loader->monitor);
    if (reached < end && reached < loader->end) {
        loader->end = reached;
        loader->error = error;
    }
    slot->done += end - first;
    if (batch * loader->batch + slot->done >= min64(batch_end(loader, batch), loader->end))
        monitor_wake_all(loader->monitor);
}

static void work(void *argument) {
    tn_loader *loader = argument;
    monitor_lock(loader->monitor);
    while (!loader->stopping && loader->next < loader->end) {
        if (loader->next / loader->batch < loader->released + SLOT_COUNT)
            work_once(loader);
        else
            monitor_wait(loader->monitor);
    }
    monitor_unlock(loader->monitor);
}

static bool start(tn_loader *loader, int threads) {
    loader->input_bytes = tn_data_input_bytes(loader->data);
    loader->target_bytes = set_target_bytes(loader->data);
    loader->end = loader->data->count;
    loader->monitor = monitor_create();
    if (!loader->monitor)
        return false;
    for (int i = 0; i < SLOT_COUNT && i * loader->batch < loader->end; i++) {
        loader->slots[i].inputs = calloc((size_t)loader->batch, loader->input_bytes);
        loader->slots[i].targets = calloc((size_t)loader->batch, loader->target_bytes + 1);
        if (!loader->slots[i].inputs || !loader->slots[i].targets)
            return false;
    }
    int64_t useful = set_is_costly(loader->data) ? MOST_THREADS : SLOT_COUNT - 1;
    for (int64_t left = min64(threads ? threads : os_core_count(), useful); left > 0; left--)
        if ((loader->threads[loader->thread_count] = thread_start(work, loader)))
            loader->thread_count++;
    return loader->thread_count > 0;
}

tn_loader *tn_loader_start(const tn_data *data, const int64_t *indices, int64_t count, int64_t batch, int threads) {
    if (data && (batch < 1 || batch > MOST_BATCH || threads < 0)) {
        error_set(context_error(data->context), TN_ERROR_ARGUMENT,
                  "a loader needs a batch of 1 to %d examples, and 0 threads or more", MOST_BATCH);
        return NULL;
    }
    tn_data *listed = tn_data_subset(data, indices, count);
    if (!listed)
        return NULL;
    tn_loader *loader = calloc(1, sizeof *loader);
    if (loader) {
        loader->data = listed;
        loader->batch = batch;
        if (start(loader, threads))
            return loader;
        tn_loader_free(loader);
    } else {
        tn_data_free(listed);
    }
    error_set(context_error(data->context), TN_ERROR_MEMORY, "the host lacks memory for batches of %lld examples",
              (long long)batch);
    return NULL;
}

/* Waits until every example of the batch that was or will be taken is read. Returns whether all of them succeeded. */
static bool wait_for_batch(tn_loader *loader, int64_t batch) {
    const Slot *slot = &loader->slots[batch % SLOT_COUNT];
    int64_t first = batch * loader->batch, end = batch_end(loader, batch);
    while (first + slot->done < min64(end, max64(loader->next, loader->end)))
        monitor_wait(loader->monitor);
    return loader->end >= end;
}

int64_t tn_loader_next(tn_loader *loader, const void **inputs, const void **targets) {
    if (!loader)
        return -1;
    int64_t batch = loader->handed, count = batch_end(loader, batch) - batch * loader->batch;
    if (count <= 0)
        return 0;
    monitor_lock(loader->monitor);
    if (loader->released < batch) {
        loader->slots[loader->released++ % SLOT_COUNT].done = 0;
        monitor_wake_all(loader->monitor);
    }
    bool whole = wait_for_batch(loader, batch);
    if (!whole)
        error_set(context_error(loader->data->context), loader->error.status, "%s", loader->error.message);
    monitor_unlock(loader->monitor);
    if (!whole)
        return -1;
    loader->handed++;
    const Slot *slot = &loader->slots[batch % SLOT_COUNT];
    size_t unused = (size_t)(loader->batch - count);
    memset(slot->inputs + (size_t)count * loader->input_bytes, 0, unused * loader->input_bytes);
    memset(slot->targets + (size_t)count * loader->target_bytes, 0, unused * loader->target_bytes);
    if (inputs)
        *inputs = slot->inputs;
    if (targets)
        *targets = slot->targets;
    return count;
}

void tn_loader_free(tn_loader *loader) {
    if (!loader)
        return;
    if (loader->monitor) {
        monitor_lock(loader->monitor);
        loader->stopping = true;
        monitor_wake_all(loader->monitor);
        monitor_unlock(loader->monitor);
        for (int i = 0; i < loader->thread_count; i++)
            thread_join(loader->threads[i]);
        monitor_free(loader->monitor);
    }
    for (int i = 0; i < SLOT_COUNT; i++) {
        free(loader->slots[i].inputs);
        free(loader->slots[i].targets);
    }
    tn_data_free(loader->data);
    free(loader);
}
