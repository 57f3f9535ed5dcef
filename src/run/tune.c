/* The search for faster schedules. A schedule shapes the plan around it, so each round plans the whole step again, with
 * every product's next candidate; the round's kernels then build in parallel, and each is checked before it is timed.
 */
#include "base/os.h"
#include "plan/schedule.h"
#include "run/internal.h"

#include <math.h>
#include <string.h>

#define LEAST_GAIN 0.98

typedef struct Contest {
    GemmProblem problem;
    GemmSchedule entrants[MAX_CANDIDATES + 1]; /* first, the one in use */
    double seconds[MAX_CANDIDATES + 1];        /* summed over the step's uses; infinite if it failed */
    int count, uses;
} Contest;

typedef struct Search {
    Runtime *runtime;
    const Assignment *assignments;
    int count, round, improved;
    tn_precision precision;
    double seconds;
    Arena *arena;
    LIST(Contest) contests;
    Plan *plan;
    Error *trouble;
} Search;

static Contest *find_contest(const Search *search, const GemmProblem *problem) {
    for (int i = 0; i < search->contests.count; i++)
        if (schedule_key(&search->contests.at[i].problem) == schedule_key(problem))
            return &search->contests.at[i];
    return NULL;
}

static void open_contest(Search *search, const Gemm *gemm) {
    Contest contest = {.problem = gemm->problem, .entrants = {gemm->schedule}, .count = 1};
    GemmSchedule candidates[MAX_CANDIDATES];
    int count = schedule_candidates(&search->runtime->target, &gemm->problem, candidates);
    for (int i = 0; i < count; i++)
        if (memcmp(&candidates[i], &gemm->schedule, sizeof gemm->schedule) != 0)
            contest.entrants[contest.count++] = candidates[i];
    LIST_PUSH(search->arena, search->contests, contest);
}

static bool choose_entrant(void *argument, const GemmProblem *problem, GemmSchedule *schedule) {
    const Search *search = argument;
    const Contest *contest = find_contest(search, problem);
    if (contest)
        *schedule = contest->entrants[search->round < contest->count ? search->round : 0];
    return contest;
}

/* What adding up the parts of K will cost, which is in other kernels. */
static double split_seconds(const Target *target, const Gemm *gemm, const Node *product) {
    double bytes_per_second = target->compute_units * (target->is_cpu ? 5e9 : 20e9);
    double launch = gemm->problem.role == ROLE_W ? 0 : 5e-6;
    return product->shape.at[0] > 1 ? launch + (double)node_bytes(product) / bytes_per_second : 0;
}

static tn_status time_round(Arena *arena, void *argument) {
    Search *search = argument;
    const Plan *plan = search->plan;
    UnitList units = {0};
    for (int i = 0; i < plan->launches.count; i++) {
        TaskList tasks = plan->launches.at[i].tasks;
        if (tasks.at[0]->kind == TASK_GEMM &&
            search->round < find_contest(search, &gemm_of(plan, tasks.at[0]->anchor)->problem)->count)
            LIST_PUSH(arena, units, ((Unit){.tasks = tasks}));
    }
    double *times = ARENA_NEW(arena, double, units.count);
    tn_status status = ladder_judge(search->runtime, arena, plan, units, search->trouble);
    for (int i = 0; i < units.count && !status; i++) {
        const Node *product = units.at[i].tasks.at[0]->anchor;
        const Gemm *gemm = gemm_of(plan, product);
        for (int earlier = 0; earlier < i && !times[i]; earlier++)
            times[i] = units.at[earlier].compiled == units.at[i].compiled ? times[earlier] : 0;
        if (units.at[i].compiled->verdict != VERDICT_GOOD)
            times[i] = INFINITY;
        else if (!times[i])
            status = trial_time(search->runtime, plan, &units.at[i], &times[i], search->trouble);
        find_contest(search, &gemm->problem)->seconds[search->round] +=
            times[i] + split_seconds(&plan->target, gemm, product);
    }
    return status;
}

static tn_status run_round(void *argument, Error *trouble) {
    Search *search = argument;
    Target target = search->runtime->target;
    if (!search->runtime->device)
        return TN_OK;
    if (search->round) {
        target.recall = choose_entrant;
        target.user = search;
    }
    search->trouble = trouble;
    tn_status status =
        plan_create(search->assignments, search->count, &target, search->precision, &search->plan, trouble);
    for (int i = 0; !status && i < search->plan->gemms.count; i++)
        if (!find_contest(search, &search->plan->gemms.at[i].problem))
            open_contest(search, &search->plan->gemms.at[i]);
    for (int i = 0; i < search->contests.count; i++) {
        search->contests.at[i].seconds[search->round] = 0;
        search->contests.at[i].uses = 0;
    }
    for (int i = 0; !status && i < search->plan->gemms.count; i++)
        find_contest(search, &search->plan->gemms.at[i].problem)->uses++;
    status = status ? status : arena_call(time_round, search, trouble);
    plan_free(search->plan);
    return status;
}

/* With TENON_TUNE_LOG set, every timing is a notice, from which bench/tuned_table.py makes the shipped table. */
static void log_entrant(Runtime *runtime, const Contest *contest, int entrant) {
    const GemmProblem *p = &contest->problem;
    const GemmSchedule *s = &contest->entrants[entrant];
    runtime_notice(runtime, "timed %d: %lld %lld %lld %lld %d %d %d %d %d %d: %d %d %d %d %d %d %d %d %d: %lld ns",
                   runtime->target.capability, (long long)p->groups, (long long)p->rows, (long long)p->columns,
                   (long long)p->depth, p->type, p->best_form, p->a_along_k, p->b_along_k, p->taps, p->role, s->form,
                   s->tile_m, s->tile_n, s->tile_k, s->part_m, s->part_n, s->stages, s->splits, s->through_l1,
                   (long long)fmin(contest->seconds[entrant] * 1e9 / contest->uses, 1e15));
}

static void crown(Search *search, const Contest *contest) {
    int best = 0;
    for (int i = 0; i < contest->count && contest->seconds[i] > 0; i++) {
        best = contest->seconds[i] < contest->seconds[best] ? i : best;
        if (os_environment("TENON_TUNE_LOG"))
            log_entrant(search->runtime, contest, i);
    }
    if (contest->seconds[best] < LEAST_GAIN * contest->seconds[0]) {
        ocl_remember(search->runtime->device, schedule_key(&contest->problem), &contest->entrants[best],
                     sizeof(GemmSchedule));
        search->improved++;
    }
}

static tn_status run_search(Arena *arena, void *argument) {
    Search *search = argument;
    search->arena = arena;
    double start = os_seconds(), last_round = 0;
    for (; search->round <= MAX_CANDIDATES && os_seconds() - start + last_round / 2 < search->seconds;
         search->round++) {
        double began = os_seconds();
        tn_status status = with_recovery(search->runtime, run_round, search);
        if (status)
            return status;
        last_round = os_seconds() - began;
    }
    for (int i = 0; i < search->contests.count && search->runtime->device; i++)
        crown(search, &search->contests.at[i]);
    return TN_OK;
}

tn_status runtime_tune(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                       double seconds, int *improved) {
    Search search = {
        .runtime = runtime, .assignments = assignments, .count = count, .precision = precision, .seconds = seconds};
    tn_status status = arena_call(run_search, &search, runtime->error);
    *improved = search.improved;
    return status;
}
