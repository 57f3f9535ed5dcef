/* A plan that is bound to kernels and memory. */
#ifndef TENON_RUN_EXECUTABLE_H
#define TENON_RUN_EXECUTABLE_H

#include "run/ladder.h"
#include "run/memory.h"

/* Scratch memory lasts only within a run, so executables share it. */
typedef struct Scratch {
    Memory memory;
    int users;
    const Executable *taken_by;
    bool lasts;     /* as a pack, and so is shared only with equal packs */
    uint64_t stamp; /* of the pack that it holds, or 0 */
    struct Scratch *next;
} Scratch;

/* An output that is copied to the host as soon as a unit has written it. */
typedef struct Readback {
    Storage *storage;
    int after_unit;
    OclDownload *download;
} Readback;

struct Executable {
    Runtime *runtime;
    int references;
    Plan *plan;  /* NULL on the host, */
    Node **ends; /* where these are the values, then the targets */
    int count;
    Arena arena;
    UnitList units;
    Scratch **slots;
    int64_t runs;
    double first_run; /* its time */
    Readback *readbacks;
    int readback_count;
    bool reads_back; /* while executable_run_and_read queues its run */
    bool is_shared;  /* by runs on other arrays, each of which holds its own and puts them into the plan */
    bool ready;      /* its units are checked, and bound to memory */
    Executable *next, **link;
};

tn_status bind_kernel(Runtime *runtime, const Unit *unit, MemoryOf memory_of, void *user, OclKernel **kernel,
                      Error *trouble);
tn_status launch_kernel(Runtime *runtime, OclKernel *bound, const Kernel *kernel, Error *trouble);
/* Checks and binds its units, unless that is done. An Action. */
tn_status executable_prepare(void *argument, Error *trouble);
void scratch_take(Executable *executable, int slot, Scratch *scratch);
tn_status enqueue_unit(Executable *executable, Unit *unit, bool carefully, Error *trouble);
tn_status executable_enqueue(Executable *executable, bool carefully, Error *trouble);
/* Lets go of its arrays. It then runs only on those that each run names, in the order of its plan's. */
void executable_share(Executable *executable);
/* On storages[positions[i]]. */
tn_status executable_run_on(Executable *executable, Storage *const *storages, const int *positions);
void executable_unbind(Executable *executable);
void executable_unreference(Executable *executable);

/* packs.c */
bool is_evictable(const Plan *plan, const Node *stored);
/* Before a plan's packs are allocated. */
tn_status packs_make_room(Runtime *runtime, const Plan *plan);
/* Gives slots the packs that other executables have made already. */
void packs_find_shared(Executable *executable);
tn_status pack_if_due(Executable *executable, Unit *unit, bool carefully, Error *trouble);

/* tune.c: notes a run, and after many on an untuned card, says once that tuning may help. */
void suggest_tuning(Executable *executable);

/* readback.c */
void readbacks_start(const Executable *executable, int after_unit);
void readbacks_release(Executable *executable);

/* on_host.c */
tn_status run_tasks_on_host(Runtime *runtime, const Plan *plan, TaskList tasks, MemoryOf memory_of, void *user,
                            Error *trouble);

#endif
