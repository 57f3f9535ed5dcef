/* The runtime's own state. Functions in this folder that take a `trouble` put failures there: most are mended by a
 * restart or a lower rung, and the user never sees them. */
#ifndef TENON_RUN_STATE_H
#define TENON_RUN_STATE_H

#include "graph/history.h"
#include "run/executable.h"
#include "run/journal.h"

typedef struct KnownPlan KnownPlan;

enum { MOST_SPARES = 64, MOST_PROGRAMS = 1024, COMPILED_BUCKETS = 1024, LONG_RUN_STEPS = 20, LONG_RUN_SECONDS = 60 };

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
    int64_t versions, allocations;
    Compiled *compiled[COMPILED_BUCKETS];
    int64_t programs_built, most_programs;
    int rungs_reported;
    int64_t ticket; /* the last that a launch was given */
    int64_t fallbacks, kernels, plans_made, plans_read, recoveries, bytes, peak_bytes;
};

void runtime_notice(Runtime *runtime, const char *format, ...) PRINTF_LIKE(2, 3);
void count_bytes(Runtime *runtime, int64_t change);

/* target.c */
void target_describe(Runtime *runtime);
void remember_schedule(Runtime *runtime, const GemmProblem *problem, const GemmSchedule *schedule);

/* probe.c: settles which of the card's features this driver gives, the first time that a precision could use them
 * for products in `types`, which has a bit for each. */
void target_probe(Runtime *runtime, tn_precision precision, unsigned types);
tn_status target_probe_for(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision);

/* planning.c */
double scratch_bytes(const Plan *plan);
tn_status lack_of_memory(const Runtime *runtime, const Plan *plan, Error *error);
tn_status plan_for_device(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                          Plan **plan);

/* plans.c */
void plans_forget(Runtime *runtime);

#endif
