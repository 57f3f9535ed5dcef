/* A stored array's contents, on the device and as the host last saw them. */
#ifndef TENON_RUN_STORAGE_H
#define TENON_RUN_STORAGE_H

#include "run/memory.h"

struct Storage {
    Runtime *runtime;
    int references;
    Memory memory;
    void *host;       /* the contents when the journal began; NULL for zeros */
    void *fresh;      /* the next `host`, while a checkpoint is being taken */
    bool uploaded;    /* the device holds the contents as of the journal's cursor */
    bool changed;     /* by journal entries before the cursor, so `host` is behind */
    int64_t last_use; /* the number of the last journal entry that uses it */
    int64_t version;  /* changes with the contents, to a number that no array has had */
    bool evicted;     /* from the device, and so not counted */
    bool abandoned;   /* its array is gone, and only the journal needs it */
    int source;       /* scratch for plans.c */
    Storage *next, **link;
};

void storage_unreference(Storage *storage);
/* Notes that the device holds new contents. */
void storage_touch(Storage *storage);
tn_status storage_upload(Storage *storage, Error *trouble);
/* Frees its memory on the device, if the host has the same contents. */
void storage_evict(Storage *storage);
/* Makes `host` point at memory, if it stood for zeros. */
tn_status storage_on_host(Storage *storage, Error *error);
/* Runs assignments with the host interpreter, on storage whose `host` is current. */
tn_status assign_on_host(Node *const *values, Node *const *targets, int count, Error *error);

#endif
