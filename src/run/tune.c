/* The search for faster schedules. A schedule shapes the plan around it, so each round plans the whole step again, with
 * new candidates for the products that promise most; the round's kernels then build in parallel, and each is checked
 * before it is timed. The cost model was fitted on another card, so the search learns how far off it is for each tile,
 * from all products together, and favours tiles that it knows little about. */
#include "base/hash.h"
#include "base/integer.h"
#include "base/number.h"
#include "base/os.h"
#include "plan/schedule/cost.h"
#include "plan/schedule/schedule.h"
#include "plan/schedule/tuned.h"
#include "run/executable.h"
#include "run/journal.h"
#include "run/ladder.h"
#include "run/state.h"
#include "run/trial.h"

#include <math.h>
#include <stdlib.h>

#define REPORT_MARK "# Tuning by Tenon "
#define LEAST_GAIN 0.98
#define OPTIMISM 0.35 /* how much better than predicted an untried tile may be, as a logarithm */
enum { PRODUCTS_IN_ROUND = 16 };

/* What is known of a tile shape, whatever the product and its splits. */
typedef struct TileRecord {
    GemmSchedule schedule;
    double bias, residuals; /* logarithms of measured over predicted time */
    int timings, picks;
} TileRecord;

typedef struct Candidate {
    GemmSchedule schedule;
    int tile;
    double predicted; /* the logarithm of the model's cycles */
    double kernel,
        seconds; /* for one use: of its kernel, and with adding up the splits; 0 if untried, infinite if bad */
} Candidate;

typedef struct Tuning {
    GemmProblem problem;
    Candidate candidates[MAX_CANDIDATES + 1]; /* first, the one in use */
    int count, uses, best, next;              /* `next` is this round's, or -1 */
    double bias, promise;
} Tuning;

typedef struct Search {
    Runtime *runtime;
    const Assignment *assignments;
    int count, improved;
    tn_precision precision;
    double seconds;
    Arena *arena;
    LIST(Tuning) tunings;
    LIST(TileRecord) tiles;
    Plan *plan;
    Error *trouble;
} Search;

static Tuning *find_tuning(const Search *search, const GemmProblem *problem) {
    for (int i = 0; i < search->tunings.count; i++)
        if (!memcmp(&search->tunings.at[i].problem, problem, sizeof *problem))
            return &search->tunings.at[i];
    return NULL;
}

static bool same_schedule(const GemmSchedule *a, const GemmSchedule *b) {
    return !strcmp(schedule_text(a).text, schedule_text(b).text);
}

static void add_candidate(Search *search, Tuning *tuning, const GemmSchedule *schedule) {
    TileRecord tile = {.schedule = *schedule};
    tile.schedule.splits = tile.schedule.stages = 1;
    int number = 0;
    while (number < search->tiles.count && !same_schedule(&search->tiles.at[number].schedule, &tile.schedule))
        number++;
    if (number == search->tiles.count)
        LIST_PUSH(search->arena, search->tiles, tile);
    double cycles = product_cycles(&fitted_coefficients, &search->runtime->target, &tuning->problem, schedule);
    tuning->candidates[tuning->count++] = (Candidate){.schedule = *schedule, .tile = number, .predicted = log(cycles)};
}

static void add_tuning(Search *search, const Gemm *gemm) {
    Tuning tuning = {.problem = gemm->problem};
    GemmSchedule candidates[MAX_CANDIDATES];
    int count = schedule_candidates(&search->runtime->target, &gemm->problem, candidates);
    add_candidate(search, &tuning, &gemm->schedule);
    for (int i = 0; i < count; i++)
        if (!same_schedule(&candidates[i], &gemm->schedule))
            add_candidate(search, &tuning, &candidates[i]);
    LIST_PUSH(search->arena, search->tunings, tuning);
}

static bool was_timed(const Candidate *candidate) {
    return candidate->seconds > 0 && isfinite(candidate->seconds);
}

/* Splits the model's errors into a share for each product and one for each tile, by averaging each in turn. */
static void learn_biases(Search *search) {
    for (int pass = 0; pass < 8; pass++) {
        for (int i = 0; i < search->tiles.count; i++)
            search->tiles.at[i].residuals = search->tiles.at[i].timings = search->tiles.at[i].picks = 0;
        for (Tuning *t = search->tunings.at; t < search->tunings.at + search->tunings.count; t++) {
            double sum = 0;
            int timed = 0;
            for (const Candidate *c = t->candidates; c < t->candidates + t->count; c++) {
                sum += was_timed(c) ? log(c->seconds) - c->predicted - search->tiles.at[c->tile].bias : 0;
                timed += was_timed(c);
            }
            t->bias = timed ? sum / timed : 0;
            for (const Candidate *c = t->candidates; c < t->candidates + t->count; c++) {
                search->tiles.at[c->tile].residuals += was_timed(c) ? log(c->seconds) - c->predicted - t->bias : 0;
                search->tiles.at[c->tile].timings += was_timed(c) && timed > 1;
            }
        }
        for (int i = 0; i < search->tiles.count; i++)
            search->tiles.at[i].bias = search->tiles.at[i].residuals / (search->tiles.at[i].timings + 1);
    }
}

/* Finds a product's most promising untried candidate, and the seconds of a step that it might save. */
static int best_untried(const Search *search, Tuning *tuning) {
    int chosen = -1;
    double least = INFINITY;
    for (int i = 0; i < tuning->count; i++) {
        const TileRecord *tile = &search->tiles.at[tuning->candidates[i].tile];
        double hope = tuning->candidates[i].predicted + tile->bias - OPTIMISM / sqrt(1 + tile->timings + tile->picks);
        if (tuning->candidates[i].seconds == 0 && hope < least) {
            least = hope;
            chosen = i;
        }
    }
    /* A soft threshold, since a candidate that is predicted to lose narrowly may yet win. */
    double seconds = tuning->candidates[tuning->best].seconds, margin = log(seconds) - least - tuning->bias;
    tuning->promise = isfinite(seconds) ? tuning->uses * seconds * log1p(exp(8 * margin)) : INFINITY;
    return chosen;
}

/* Gives false when all candidates have been tried. */
static bool choose_round(Search *search) {
    learn_biases(search);
    for (int i = 0; i < search->tunings.count; i++)
        search->tunings.at[i].next = -1;
    int picked = 0;
    for (; picked < PRODUCTS_IN_ROUND; picked++) {
        Tuning *most = NULL;
        for (Tuning *t = search->tunings.at; t < search->tunings.at + search->tunings.count; t++)
            if (t->next < 0 && best_untried(search, t) >= 0 && (!most || t->promise > most->promise))
                most = t;
        if (!most)
            break;
        most->next = best_untried(search, most);
        search->tiles.at[most->candidates[most->next].tile].picks++;
    }
    return picked > 0;
}

static bool this_rounds_schedule(void *argument, const GemmProblem *problem, GemmSchedule *schedule) {
    const Tuning *tuning = find_tuning(argument, problem);
    if (tuning)
        *schedule = tuning->candidates[max64(tuning->next, 0)].schedule;
    return tuning;
}

/* What adding up the parts of K will cost, which is in other kernels. */
static double split_seconds(const Target *target, const Gemm *gemm, const Node *product) {
    double bytes_per_second = target->compute_units * 1e9 * target->card->memory_bytes_per_cycle;
    double launch = gemm->problem.role == ROLE_W ? 0 : 5e-6;
    return product->shape.at[0] > 1 ? launch + (double)node_bytes(product) / bytes_per_second : 0;
}

static Tuning *tuning_of(const Search *search, const Unit *unit) {
    return find_tuning(search, &gemm_of(search->plan, unit->tasks.at[0]->anchor)->problem);
}

static tn_status time_round(Arena *arena, void *argument) {
    Search *search = argument;
    const Plan *plan = search->plan;
    UnitList units = {0};
    for (int i = 0; i < plan->launches.count; i++) {
        Unit unit = {.tasks = plan->launches.at[i].tasks};
        if (unit.tasks.at[0]->kind == &task_gemm && tuning_of(search, &unit)->next >= 0) {
            tuning_of(search, &unit)->uses++;
            LIST_PUSH(arena, units, unit);
        }
    }
    double *times = ARENA_NEW(arena, double, units.count);
    tn_status status = ladder_judge(search->runtime, arena, plan, units, search->trouble);
    for (int i = 0; i < units.count && !status; i++) {
        const Node *product = units.at[i].tasks.at[0]->anchor;
        for (int earlier = 0; earlier < i && times[i] == 0; earlier++)
            times[i] = units.at[earlier].compiled == units.at[i].compiled ? times[earlier] : 0;
        if (units.at[i].compiled->verdict != VERDICT_GOOD)
            times[i] = INFINITY;
        else if (times[i] == 0)
            status = trial_time(search->runtime, plan, &units.at[i], &times[i], search->trouble);
        Tuning *tuning = tuning_of(search, &units.at[i]);
        Candidate *candidate = &tuning->candidates[tuning->next];
        candidate->kernel += times[i] / tuning->uses;
        candidate->seconds += (times[i] + split_seconds(&plan->target, gemm_of(plan, product), product)) / tuning->uses;
    }
    return status;
}

static tn_status run_round(void *argument, Error *trouble) {
    Search *search = argument;
    Target target = search->runtime->target;
    if (!search->runtime->device)
        return TN_OK;
    if (search->tunings.count) {
        target.recall = this_rounds_schedule;
        target.user = search;
    }
    search->trouble = trouble;
    tn_status status =
        plan_create(search->assignments, search->count, &target, search->precision, &search->plan, trouble);
    for (int i = 0; !status && i < search->plan->gemms.count; i++)
        if (search->plan->gemms.at[i].schedule.splits && !find_tuning(search, &search->plan->gemms.at[i].problem))
            add_tuning(search, &search->plan->gemms.at[i]);
    Tuning *end = search->tunings.at + search->tunings.count;
    for (Tuning *t = search->tunings.at; t < end; t++)
        if (t->next >= 0)
            t->candidates[t->next].seconds = t->candidates[t->next].kernel = t->uses = 0;
    status = status ? status : arena_call(time_round, search, trouble);
    for (Tuning *t = search->tunings.at; t < end && !status; t++) {
        Candidate *candidate = &t->candidates[max64(t->next, 0)];
        candidate->seconds = candidate->seconds > 0 ? candidate->seconds : INFINITY; /* if the plan left it out */
        t->best = candidate->seconds < t->candidates[t->best].seconds ? (int)(candidate - t->candidates) : t->best;
    }
    plan_free(search->plan);
    return status;
}

static void keep_winner(Search *search, const Tuning *tuning, Text *report) {
    Runtime *runtime = search->runtime;
    for (const Candidate *c = tuning->candidates; c < tuning->candidates + tuning->count; c++)
        if (was_timed(c))
            text_printf(report, "%s%s %s : %s : %s us, %s in all\n",
                        runtime->target.card == runtime->card ? "" : "forced-", runtime->target.card->name,
                        problem_text(&tuning->problem).text, schedule_text(&c->schedule).text,
                        number_fixed(1e6 * c->kernel, 1).text, number_fixed(1e6 * c->seconds, 1).text);
    bool wins = tuning->candidates[tuning->best].seconds < LEAST_GAIN * tuning->candidates[0].seconds;
    if (isfinite(tuning->candidates[tuning->best].seconds))
        remember_schedule(runtime, &tuning->problem, &tuning->candidates[wins ? tuning->best : 0].schedule);
    search->improved += wins;
}

static tn_status run_search(Arena *arena, void *argument) {
    Search *search = argument;
    Runtime *runtime = search->runtime;
    search->arena = arena;
    double start = os_seconds(), last_round = 0;
    for (bool first = true; first || (os_seconds() - start + last_round / 2 < search->seconds && choose_round(search));
         first = false) {
        double began = os_seconds();
        tn_status status = with_recovery(runtime, run_round, search);
        if (status || !runtime->device)
            return status;
        last_round = first ? 0 : os_seconds() - began;
    }
    const OclInfo *info = ocl_info(runtime->device);
    Text report = {.arena = arena};
    text_printf(&report, "%s" REPORT_MARK "%s, %d compute units, %d KiB local: %s, driver %s\n",
                runtime->tuning_report ? runtime->tuning_report : "", TN_VERSION, runtime->target.compute_units,
                (int)(runtime->target.local_bytes >> 10), info->name, info->driver);
    for (int i = 0; i < search->tunings.count; i++)
        keep_winner(search, &search->tunings.at[i], &report);
    free(runtime->tuning_report);
    runtime->tuning_report = strdup(text_string(&report));
    return runtime->tuning_report ? TN_OK : error_out_of_memory(runtime->error);
}

tn_status runtime_tune(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                       double seconds, int *improved) {
    Search search = {
        .runtime = runtime, .assignments = assignments, .count = count, .precision = precision, .seconds = seconds};
    tn_status status = arena_call(run_search, &search, runtime->error);
    *improved = search.improved;
    plans_forget(runtime);
    return status;
}

tn_status runtime_save_tuning(Runtime *runtime, const char *path) {
    MappedFile old = {0};
    bool exists = os_path_kind(path) != PATH_MISSING;
    if (exists && os_map_file(path, &old, runtime->error))
        return TN_ERROR_FILE;
    AtomicFile *file = NULL;
    if (old.size && (old.size < strlen(REPORT_MARK) || memcmp(old.data, REPORT_MARK, strlen(REPORT_MARK)) != 0))
        error_set(runtime->error, TN_ERROR_FILE, "%s holds something other than tuning results; name another file",
                  path);
    else
        file = atomic_file_open(path, runtime->error);
    if (file && old.size)
        atomic_file_write(file, old.data, old.size);
    if (file && runtime->tuning_report)
        atomic_file_write(file, runtime->tuning_report, strlen(runtime->tuning_report));
    if (exists)
        os_unmap_file(&old);
    tn_status status = file ? atomic_file_commit(file, runtime->error) : TN_ERROR_FILE;
    if (!status && runtime->tuning_report)
        *runtime->tuning_report = 0;
    return status;
}

static bool is_tuned(const Plan *plan) {
    GemmSchedule schedule;
    bool tuned = !plan->gemms.count;
    for (int i = 0; i < plan->gemms.count && !tuned; i++)
        tuned = plan->target.recall(plan->target.user, &plan->gemms.at[i].problem, &schedule);
    return tuned || tuned_has_card(plan->target.card);
}

void suggest_tuning(Executable *executable) {
    Runtime *runtime = executable->runtime;
    if (!runtime->device || runtime->target.is_cpu || runtime->suggested_tuning)
        return;
    double now = os_seconds();
    executable->first_run = executable->runs++ ? executable->first_run : now;
    if (executable->runs < LONG_RUN_STEPS || now - executable->first_run < runtime->long_run_seconds)
        return;
    runtime->suggested_tuning = true;
    uint64_t key = hash_string(0, "suggested tuning");
    char said = 1;
    if (is_tuned(executable->plan) || ocl_recall(runtime->device, key, &said, 1))
        return;
    ocl_remember(runtime->device, key, &said, 1);
    runtime_notice(runtime, "this card has not been tuned: `tenon tune NET`, with this run's --batch, --input and "
                            "--precision, takes a minute and may speed up every later run");
}
