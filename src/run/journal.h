/* Recovery from a failed launch or a lost device. */
#ifndef TENON_RUN_JOURNAL_H
#define TENON_RUN_JOURNAL_H

#include "run/runtime.h"

/* A run, or a write of `data`. */
typedef struct Entry {
    Executable *executable;
    Storage **storages; /* for a shared one */
    Storage *storage;
    void *data;
    Refill refill; /* if not NULL, `data` is only its recipe */
} Entry;

/* All that has happened since the stored arrays were last copied to the host. */
typedef struct Journal {
    Entry *entries;
    int count, capacity, cursor; /* entries before the cursor are queued on the device */
    int64_t first_number;
    size_t held_bytes;              /* of data and of abandoned arrays */
    const void *lent, *lent_recipe; /* within storage_stream: the data that this recipe would make */
    int orphans;
    double began, next_pace;
    int stride;   /* after a failure: entries between checkpoints, which doubles; else 0 */
    int failures; /* since the last checkpoint */
} Journal;

typedef tn_status (*Action)(void *argument, Error *trouble);
/* Brings the device up to date and calls `action`, which may be NULL. After a failure it restarts and tries again. */
tn_status with_recovery(Runtime *runtime, Action action, void *argument);
/* Records an entry and queues it. It takes over `data` and `storages`. */
tn_status journal_add(Runtime *runtime, Entry entry);
tn_status journal_checkpoint(Runtime *runtime);
void journal_clear(Runtime *runtime);
/* Drops all that lives on the device, and replaces its context; failing that, moves to the host. */
void device_restart(Runtime *runtime);

#endif
