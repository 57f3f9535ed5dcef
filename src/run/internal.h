/* What the runtime's files share. Functions that take a `trouble` put failures there: most are mended by a restart or a
 * lower rung, and the user never sees them. */
#ifndef TENON_RUN_INTERNAL_H
#define TENON_RUN_INTERNAL_H

#include "graph/history.h"
#include "kernels/kernel.h"
#include "run/runtime.h"

/* Device memory, in pieces below the driver's limit on one allocation. */
typedef struct Memory {
    size_t bytes;
    OclBuffer **pieces; /* NULL until allocated */
} Memory;

/* Scratch memory lasts only within a run, so executables share it. */
typedef struct Scratch {
    Memory memory;
    int users;
    const Executable *taken_by;
    bool lasts;     /* as a pack, and so is shared only with equal packs */
    uint64_t stamp; /* of the pack that it holds, or 0 */
    struct Scratch *next;
} Scratch;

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

enum { CAUSE_BYTES = 320 };

/* A source that has met the driver. */
typedef struct Compiled {
    uint64_t key;
    OclProgram *program; /* NULL if it has been released */
    int64_t built_as;    /* how many were built before it */
    enum { VERDICT_NONE, VERDICT_GOOD, VERDICT_BAD } verdict;
    bool counted, counted_bad; /* among the kernels in use, and among the fallbacks */
    int failed_launches;
    char cause[CAUSE_BYTES];
    struct Compiled *next;
} Compiled;

/* One launch, or one visit to the host. */
typedef struct Unit {
    TaskList tasks;
    Rung rung;
    Kernel kernel;
    Compiled *compiled;
    OclKernel *bound;
    bool is_probe;           /* of what a driver offers, and so checked at every sample, however long that takes */
    const char *demoted_for; /* why it left the first rung, if it did */
} Unit;
typedef LIST(Unit) UnitList;

/* An output that is copied to the host as soon as a unit has written it. */
typedef struct Tap {
    Storage *storage;
    int after_unit;
    OclDownload *download;
} Tap;

struct Executable {
    Runtime *runtime;
    int references;
    Plan *plan;  /* NULL on the host, */
    Node **ends; /* where these are the values, then the targets */
    int count;
    Arena arena;
    UnitList units;
    Scratch **slots;
    int64_t evictions; /* the runtime's, when its kernels were last given their stored arrays; -1 for never */
    int64_t runs;
    double first_run; /* its time */
    Tap *taps;
    int tap_count;
    bool tapping;   /* while executable_run_and_read queues its run */
    bool is_shared; /* by runs on other arrays, each of which holds its own and puts them into the plan */
    bool ready;     /* its units are checked, and bound to memory */
    Executable *next, **link;
};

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

typedef struct KnownPlan KnownPlan;

enum { MOST_SPARES = 64, COMPILED_BUCKETS = 1024, LONG_RUN_STEPS = 20, LONG_RUN_SECONDS = 60 };

struct Runtime {
    Error *error;
    OclNotifier notifier;
    OclDevice *device; /* NULL on the host */
    char name[128];
    const Card *card; /* the device's own, which the target's is unless another is forced */
    Target target;
    bool strict, shuffles_probed;
    uint64_t probed;         /* instructions */
    char hardware[512];      /* for runtime_hardware */
    char *tuning_report;     /* or NULL */
    double long_run_seconds; /* after which tuning is suggested */
    bool suggested_tuning;
    bool borrowed_queue; /* which can't be replaced, so there is no journal */
    bool broken;         /* the device must be restarted before its next use */
    Error last_failure;
    Journal journal;
    Storage *storages;
    Executable *executables;
    Scratch *scratch;
    KnownPlan *plans;           /* the latest first, */
    History *histories;         /* and likewise */
    Memory spares[MOST_SPARES]; /* of small arrays that are gone, the oldest first */
    int spare_count;
    int64_t versions, evictions;
    Compiled *compiled[COMPILED_BUCKETS];
    int64_t programs_built;
    int rungs_reported;
    int64_t ticket; /* the last that a launch was given */
    int64_t fallbacks, kernels, plans_made, recoveries, bytes, peak_bytes;
};

void runtime_notice(Runtime *runtime, const char *format, ...) PRINTF_LIKE(2, 3);
void count_bytes(Runtime *runtime, int64_t change);

/* target.c */
void target_describe(Runtime *runtime);
void remember_schedule(Runtime *runtime, const GemmProblem *problem, const GemmSchedule *schedule);

/* probe.c: settles which of the card's features this driver gives, the first time that a precision could use them
 * for products in `types`, which has a bit for each. */
void target_probe(Runtime *runtime, tn_precision precision, unsigned types);

/* memory.c */
tn_status memory_allocate(Runtime *runtime, Memory *memory, Error *trouble);
void memory_free(Runtime *runtime, Memory *memory);
/* Frees it, or keeps it for the next array of its size: a driver takes longer to allocate than to run a small kernel.
 */
void memory_spare(Runtime *runtime, Memory *memory);
void memory_free_spares(Runtime *runtime);
tn_status memory_read(Runtime *runtime, const Memory *memory, size_t offset, void *data, size_t bytes, Error *trouble);
tn_status memory_write(Runtime *runtime, const Memory *memory, size_t offset, const void *data, size_t bytes, bool wait,
                       Error *trouble);
tn_status memory_copy(Runtime *runtime, const Memory *to, const Memory *from, size_t bytes, Error *trouble);
/* Fills it with copies of a block. */
tn_status memory_repeat(Runtime *runtime, const Memory *memory, const void *block, size_t bytes, Error *trouble);

/* Between numbers and a planned value's elements as they lie in memory, from element `first` on. */
void value_encode(const Value *value, const Scalar *numbers, int count, void *data, int64_t first);
void value_decode(const Value *value, const void *data, int64_t first, Scalar *numbers, int count);

/* storage.c */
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

/* journal.c */
typedef tn_status (*Action)(void *argument, Error *trouble);
/* Brings the device up to date and calls `action`, which may be NULL. After a failure it restarts and tries again. */
tn_status with_recovery(Runtime *runtime, Action action, void *argument);
/* Records an entry and queues it. It takes over `data` and `storages`. */
tn_status journal_add(Runtime *runtime, Entry entry);
tn_status journal_checkpoint(Runtime *runtime);
void journal_clear(Runtime *runtime);
/* Drops all that lives on the device, and replaces its context; failing that, moves to the host. */
void device_restart(Runtime *runtime);

/* ladder.c */
/* Gives each unit a kernel that builds and computes rightly, or the host. Units may split. */
tn_status ladder_settle(Runtime *runtime, Arena *arena, const Plan *plan, UnitList *units, Error *trouble);
/* The same for the units' present rungs only: each ends with a verdict. */
tn_status ladder_judge(Runtime *runtime, Arena *arena, const Plan *plan, UnitList units, Error *trouble);
void ladder_blame(Runtime *runtime, Compiled *compiled, const Error *trouble);
void ladder_release_programs(Runtime *runtime);

/* trial.c: a unit's kernel on made-up data of its own. */
typedef struct Trial Trial;
tn_status trial_begin(Runtime *runtime, Arena *arena, const Plan *plan, const Unit *unit, Trial **made, Error *trouble);
/* Runs it, and compares samples with the host. A wrong result is TN_ERROR_NUMERIC. */
tn_status trial_check(Trial *trial, Error *trouble);
void trial_end(Trial *trial);
/* The seconds that one launch of a checked unit takes, among others. */
tn_status trial_time(Runtime *runtime, const Plan *plan, const Unit *unit, double *seconds, Error *trouble);
tn_status time_launches(Runtime *runtime, OclKernel *bound, const Kernel *kernel, double *seconds, Error *trouble);

/* executable.c */
typedef const Memory *(*MemoryOf)(const Buffer *buffer, void *user);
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
void executable_point_at(Executable *executable, Storage *const *storages);
/* On storages[positions[i]]. */
tn_status executable_run_on(Executable *executable, Storage *const *storages, const int *positions);
double scratch_bytes(const Plan *plan);
void executable_unbind(Executable *executable);
void executable_unreference(Executable *executable);

/* packs.c */
bool is_evictable(const Plan *plan, const Node *stored);
/* Before a plan's packs are allocated. */
tn_status packs_make_room(Runtime *runtime, const Plan *plan);
/* Gives slots the packs that other executables have made already. */
void packs_find_shared(Executable *executable);
tn_status pack_if_due(Executable *executable, Unit *unit, bool carefully, Error *trouble);

/* plans.c */
void plans_forget(Runtime *runtime);

/* tune.c: notes a run, and after many on an untuned card, says once that tuning may help. */
void suggest_tuning(Executable *executable);

/* taps.c */
void taps_start(const Executable *executable, int after_unit);
void taps_release(Executable *executable);

/* on_host.c */
tn_status run_tasks_on_host(Runtime *runtime, const Plan *plan, TaskList tasks, MemoryOf memory_of, void *user,
                            Error *trouble);

static inline bool unit_prepares(const Unit *unit) {
    return unit->tasks.at[0]->prepares;
}

#endif
