/* No kernel runs on a user's data before it has built, launched and agreed with the host on this driver. One that
 * doesn't is replaced, alone, by the next rung. Verdicts are remembered. */
#include "run/ladder.h"
#include "run/memory.h"
#include "run/state.h"
#include "run/trial.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct SavedVerdict {
    int32_t good;
    char cause[CAUSE_BYTES];
} SavedVerdict;

static void reject(Compiled *compiled, const char *what, const char *detail) {
    compiled->verdict = VERDICT_BAD;
    snprintf(compiled->cause, sizeof compiled->cause, "%s%s%s", what, *detail ? ": " : "", detail);
}

static void save_verdict(Runtime *runtime, const Compiled *compiled) {
    SavedVerdict saved = {.good = compiled->verdict == VERDICT_GOOD};
    snprintf(saved.cause, sizeof saved.cause, "%s", compiled->cause);
    ocl_remember(runtime->device, compiled->key, &saved, sizeof saved);
}

/* One failure may be chance. */
void ladder_blame(Runtime *runtime, Compiled *compiled, const Error *trouble) {
    if (++compiled->failed_launches == 1)
        return;
    reject(compiled, "it can't be launched", trouble->message);
    runtime->journal.failures = runtime->journal.failures > 0; /* those were the kernel's, not the device's */
}

void ladder_release_programs(Runtime *runtime) {
    for (int i = 0; i < COMPILED_BUCKETS; i++)
        for (Compiled *compiled = runtime->compiled[i]; compiled; compiled = compiled->next) {
            if (compiled->program)
                ocl_program_release(runtime->device, compiled->program);
            compiled->program = NULL;
        }
}

/* A kernel holds on to its program, so those in use stay. The others come back from the disk cache if need be. */
static void release_old_programs(Runtime *runtime) {
    for (int i = 0; i < COMPILED_BUCKETS; i++)
        for (Compiled *compiled = runtime->compiled[i]; compiled; compiled = compiled->next)
            if (compiled->program && compiled->built_as < runtime->programs_built - runtime->most_programs) {
                ocl_program_release(runtime->device, compiled->program);
                compiled->program = NULL;
            }
}

static Compiled *find_compiled(Runtime *runtime, Arena *arena, uint64_t key) {
    Compiled **bucket = &runtime->compiled[key % COMPILED_BUCKETS], *compiled = *bucket;
    while (compiled && compiled->key != key)
        compiled = compiled->next;
    if (compiled)
        return compiled;
    compiled = malloc(sizeof *compiled);
    if (!compiled)
        longjmp(*arena->escape, 1);
    *compiled = (Compiled){.key = key, .next = *bucket};
    SavedVerdict saved;
    if (ocl_recall(runtime->device, key, &saved, sizeof saved)) {
        compiled->verdict = saved.good ? VERDICT_GOOD : VERDICT_BAD;
        snprintf(compiled->cause, sizeof compiled->cause, "%.*s", CAUSE_BYTES - 1, saved.cause);
    }
    return *bucket = compiled;
}

static void generate(Runtime *runtime, Arena *arena, const Plan *plan, Unit *unit) {
    if (!unit->kernel.source)
        unit->kernel = kernel_generate_kept(arena, plan, unit->tasks, unit->rung);
    unit->compiled = find_compiled(runtime, arena, unit->kernel.key);
    if (!unit->kernel.source)
        reject(unit->compiled, "it exceeds the device's limits", "");
    else if (unit->kernel.uses_f64 && !runtime->target.has_f64)
        reject(unit->compiled, "the device has no f64", "");
}

static void build_missing(Runtime *runtime, Arena *arena, UnitList units) {
    LIST(OclBuild) builds = {0};
    LIST(Compiled *) built = {0};
    for (int i = 0; i < units.count; i++) {
        const Unit *unit = &units.at[i];
        bool wanted = unit->rung != RUNG_HOST && unit->compiled->verdict != VERDICT_BAD && !unit->compiled->program;
        for (int j = 0; j < built.count && wanted; j++)
            wanted = built.at[j] != unit->compiled;
        if (!wanted)
            continue;
        LIST_PUSH(arena, built, unit->compiled);
        LIST_PUSH(arena, builds,
                  ((OclBuild){.source = unit->kernel.source,
                              .group_size = unit->kernel.group_size,
                              .items = unit->kernel.items}));
    }
    if (builds.count)
        ocl_build(runtime->device, builds.at, builds.count);
    for (int i = 0; i < builds.count; i++) {
        built.at[i]->program = builds.at[i].program;
        built.at[i]->built_as = runtime->programs_built++;
        if (builds.at[i].program)
            continue;
        /* One that built before may only have met a sick context. */
        bool is_news = built.at[i]->verdict == VERDICT_NONE && builds.at[i].failure.status != TN_ERROR_MEMORY;
        reject(built.at[i], "it does not build", builds.at[i].failure.message);
        if (is_news)
            save_verdict(runtime, built.at[i]);
    }
}

static bool still_works(Runtime *runtime) {
    Error trouble = {0};
    Memory memory = {.bytes = 1};
    char byte = 0;
    bool works = !ocl_finish(runtime->device, &trouble) && !memory_allocate(runtime, &memory, &trouble) &&
                 !memory_write(runtime, &memory, 0, "x", 1, true, &trouble) &&
                 !memory_read(runtime, &memory, 0, &byte, 1, &trouble);
    memory_free(runtime, &memory);
    return works && byte == 'x';
}

typedef struct Examination {
    Runtime *runtime;
    const Plan *plan;
    const Unit *unit;
    Error *failure;
} Examination;

static tn_status examine_once(Arena *arena, void *argument) {
    const Examination *e = argument;
    Trial *trial = NULL;
    tn_status status = trial_begin(e->runtime, arena, e->plan, e->unit, &trial, e->failure);
    if (!status)
        status = trial_check(trial, e->failure);
    trial_end(trial);
    return status;
}

/* Fails only if the device needs a restart, or lacks memory. */
static tn_status examine(Runtime *runtime, const Plan *plan, const Unit *unit, Error *trouble) {
    Compiled *compiled = unit->compiled;
    while (compiled->verdict == VERDICT_NONE) {
        Error failure = {0};
        tn_status status = arena_call(examine_once, &(Examination){runtime, plan, unit, &failure}, &failure);
        if (!status)
            compiled->verdict = VERDICT_GOOD;
        else if (status == TN_ERROR_NUMERIC)
            reject(compiled, "it computes wrongly", failure.message);
        else if (status != TN_ERROR_MEMORY)
            ladder_blame(runtime, compiled, &failure);
        bool is_sick = status == TN_ERROR_DEVICE && !still_works(runtime);
        if (compiled->verdict != VERDICT_NONE && !is_sick)
            save_verdict(runtime, compiled);
        if (status == TN_ERROR_MEMORY || is_sick)
            return error_set(trouble, status, "%s", failure.message);
    }
    return TN_OK;
}

tn_status ladder_judge(Runtime *runtime, Arena *arena, const Plan *plan, UnitList units, Error *trouble) {
    /* Earlier work must not be able to fail during a trial, and be put down to the wrong kernel. */
    tn_status status = TN_OK;
    bool settled = false;
    for (int i = 0; i < units.count; i++)
        if (units.at[i].rung != RUNG_HOST && !units.at[i].compiled)
            generate(runtime, arena, plan, &units.at[i]);
    build_missing(runtime, arena, units);
    for (int i = 0; i < units.count && !status; i++) {
        if (units.at[i].rung == RUNG_HOST || units.at[i].compiled->verdict != VERDICT_NONE)
            continue;
        status = settled ? TN_OK : ocl_finish(runtime->device, trouble);
        settled = true;
        status = status ? status : examine(runtime, plan, &units.at[i], trouble);
    }
    return status;
}

static void step_down(Runtime *runtime, Arena *arena, Unit unit, UnitList *next) {
    if (!unit.demoted_for) {
        unit.demoted_for = unit.compiled->cause;
        runtime->fallbacks += !unit.compiled->counted_bad;
        unit.compiled->counted_bad = true;
    }
    bool splits = unit.tasks.count > 1;
    Rung rung = splits ? RUNG_TUNED : unit.kernel.uses_f64 && !runtime->target.has_f64 ? RUNG_HOST : unit.rung + 1;
    for (int i = 0; i < unit.tasks.count; i++)
        LIST_PUSH(arena, *next,
                  ((Unit){.tasks = {unit.tasks.at + i, 1, 1}, .rung = rung, .demoted_for = unit.demoted_for}));
}

/* One notice for the worst step down so far, however many kernels take it. */
static void report(Runtime *runtime, Arena *arena, const Plan *plan, UnitList units) {
    static const char *const outcomes[] = {"apart from its neighbours", "in a conservative form", "in a plain form",
                                           "on the host"};
    const Unit *worst = NULL;
    int demoted = 0;
    for (int i = 0; i < units.count; i++) {
        const Unit *unit = &units.at[i];
        demoted += unit->demoted_for != NULL;
        worst = unit->demoted_for && (!worst || unit->rung > worst->rung) ? unit : worst;
        if (unit->rung != RUNG_HOST && !unit->compiled->counted) {
            unit->compiled->counted = true;
            runtime->kernels++;
        }
    }
    if (!worst || (int)worst->rung < runtime->rungs_reported)
        return;
    runtime->rungs_reported = (int)worst->rung + 1;
    runtime_notice(runtime, "%d of %d kernels run more slowly than planned; \"%s\" runs %s, as %s", demoted,
                   units.count, describe_tasks(arena, plan, worst->tasks), outcomes[worst->rung], worst->demoted_for);
}

tn_status ladder_settle(Runtime *runtime, Arena *arena, const Plan *plan, UnitList *units, Error *trouble) {
    if (runtime->programs_built > runtime->most_programs)
        release_old_programs(runtime);
    for (bool settled = false; !settled;) {
        tn_status status = ladder_judge(runtime, arena, plan, *units, trouble);
        if (status)
            return status;
        UnitList next = {0};
        settled = true;
        for (int i = 0; i < units->count; i++) {
            const Unit *unit = &units->at[i];
            if (unit->rung == RUNG_HOST || unit->compiled->verdict == VERDICT_GOOD) {
                LIST_PUSH(arena, next, *unit);
                continue;
            }
            if (runtime->strict)
                return error_set(trouble, TN_ERROR_DEVICE, "strict mode: the kernel \"%s\" can't run as planned, as %s",
                                 describe_tasks(arena, plan, unit->tasks), unit->compiled->cause);
            step_down(runtime, arena, *unit, &next);
            settled = false;
        }
        *units = next;
    }
    report(runtime, arena, plan, *units);
    return TN_OK;
}
