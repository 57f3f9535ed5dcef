/* Launches, and the checked kernels that they get. */
#ifndef TENON_RUN_LADDER_H
#define TENON_RUN_LADDER_H

#include "kernels/kernel.h"
#include "run/runtime.h"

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
    int64_t *allocations;    /* that its arguments were last set to; drivers take their time over each */
    bool is_probe;           /* of what a driver offers, and so checked at every sample, however long that takes */
    const char *demoted_for; /* why it left the first rung, if it did */
} Unit;
typedef LIST(Unit) UnitList;

/* Gives each unit a kernel that builds and computes rightly, or the host. Units may split. */
tn_status ladder_settle(Runtime *runtime, Arena *arena, const Plan *plan, UnitList *units, Error *trouble);
/* The same for the units' present rungs only: each ends with a verdict. */
tn_status ladder_judge(Runtime *runtime, Arena *arena, const Plan *plan, UnitList units, Error *trouble);
void ladder_blame(Runtime *runtime, Compiled *compiled, const Error *trouble);
void ladder_release_programs(Runtime *runtime);

static inline Unit unit_of(const Launch *launch) {
    return (Unit){.tasks = launch->tasks, .kernel = launch->kernel ? *launch->kernel : (Kernel){0}};
}
static inline bool unit_prepares(const Unit *unit) {
    return unit->tasks.at[0]->prepares;
}

#endif
