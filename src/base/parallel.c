#include "base/parallel.h"

#include "base/integer.h"
#include "base/os.h"

#include <string.h>

enum { LEAST_COPIED_BYTES = 1 << 20, MOST_COPIERS = 4 };

typedef struct Loop {
    LoopBody body;
    void *argument;
    Monitor *monitor;
    int64_t next, end; /* a failure lowers `end` to its index */
    Error error;
} Loop;

static void work(void *argument) {
    Loop *loop = argument;
    Error error = {0};
    monitor_lock(loop->monitor);
    while (loop->next < loop->end) {
        int64_t index = loop->next++;
        monitor_unlock(loop->monitor);
        tn_status status = loop->body(loop->argument, index, &error);
        monitor_lock(loop->monitor);
        if (status != TN_OK && index < loop->end) {
            loop->end = index;
            loop->error = error;
        }
    }
    monitor_unlock(loop->monitor);
}

tn_status parallel_for(int64_t count, LoopBody body, void *argument, Error *error) {
    Loop loop = {.body = body, .argument = argument, .monitor = monitor_create(), .end = count};
    if (!loop.monitor)
        return error_out_of_memory(error);
    Thread *threads[MOST_THREADS];
    int64_t helpers = min64(min64(os_core_count(), count), MOST_THREADS) - 1;
    for (int64_t i = 0; i < helpers; i++)
        threads[i] = thread_start(work, &loop);
    work(&loop);
    for (int64_t i = 0; i < helpers; i++)
        if (threads[i])
            thread_join(threads[i]);
    monitor_free(loop.monitor);
    return loop.end == count ? TN_OK : error_set(error, loop.error.status, "%s", loop.error.message);
}

typedef struct Copy {
    char *to;
    const char *from;
    int64_t bytes, share;
} Copy;

static tn_status copy_share(void *argument, int64_t index, Error *error) {
    (void)error;
    const Copy *copy = argument;
    int64_t first = index * copy->share;
    memcpy(copy->to + first, copy->from + first, (size_t)min64(copy->share, copy->bytes - first));
    return TN_OK;
}

void parallel_copy(void *to, const void *from, size_t bytes) {
    Copy copy = {to, from, (int64_t)bytes, max64(ceil_div((int64_t)bytes, MOST_COPIERS), LEAST_COPIED_BYTES)};
    if (parallel_for(ceil_div(copy.bytes, copy.share), copy_share, &copy, &(Error){0}))
        memcpy(to, from, bytes);
}
