#include "plan/schedule.h"

#include "base/integer.h"
#include "plan/cost.h"

#include <math.h>
#include <string.h>

typedef struct Ranking {
    GemmSchedule *schedules;
    double cycles[MAX_CANDIDATES];
    int count;
} Ranking;

typedef struct Tile {
    int m, n, part_m, part_n, stages;
} Tile;

static const Tile fma_tiles[] = {{128, 128, 8, 8, 2}, {128, 128, 16, 8, 2}, {256, 64, 16, 8, 2}, {128, 64, 8, 8, 2},
                                 {64, 128, 8, 8, 2},  {256, 64, 8, 8, 2},   {256, 32, 8, 8, 2},  {128, 32, 8, 4, 2},
                                 {64, 64, 8, 4, 2},   {64, 64, 4, 4, 2},    {128, 16, 4, 4, 2},  {32, 64, 4, 4, 2},
                                 {64, 32, 4, 4, 2},   {32, 32, 4, 4, 2},    {128, 8, 4, 4, 2},   {16, 16, 4, 4, 1}};
static const Tile mma_tiles[] = {
    {128, 128, 64, 64, 3}, {128, 256, 64, 64, 3}, {256, 128, 64, 64, 3}, {128, 128, 64, 32, 3}, {256, 64, 64, 64, 2},
    {128, 64, 64, 32, 3},  {64, 128, 32, 64, 3},  {64, 64, 32, 32, 4},   {128, 32, 32, 32, 3},  {256, 32, 64, 32, 3},
    {128, 16, 32, 16, 3},  {64, 32, 16, 32, 4},   {32, 64, 32, 16, 4},   {32, 32, 16, 16, 4},   {64, 16, 16, 16, 4}};
static const Tile wgmma_tiles[] = {{128, 128, 64, 128, 3}, {128, 256, 64, 256, 4}, {256, 128, 128, 128, 4},
                                   {128, 192, 64, 192, 4}, {128, 64, 64, 64, 3},   {128, 64, 64, 64, 4},
                                   {64, 128, 64, 128, 4},  {64, 64, 64, 64, 4},    {128, 32, 64, 32, 3},
                                   {128, 96, 64, 96, 3}};

static const struct {
    int capability;
    GemmProblem problem;
    GemmSchedule schedule;
} shipped[] = {
#include "plan/tuned.inc"
};

static int64_t element_bytes(const GemmProblem *problem) {
    return (int64_t)tn_dtype_size((tn_dtype)problem->type);
}

int64_t schedule_chunk(const GemmProblem *problem, const GemmSchedule *schedule) {
    return round_up(ceil_div(problem->depth, schedule->splits), schedule->tile_k);
}

int schedule_group_size(const GemmSchedule *s) {
    int parts = s->tile_m / s->part_m * (s->tile_n / s->part_n);
    return s->form == GEMM_VECTORS ? 1 : parts * (s->form == GEMM_WGMMA ? 128 : s->form == GEMM_MMA ? 32 : 1);
}

int64_t schedule_local_bytes(const GemmProblem *problem, const GemmSchedule *s) {
    if (s->form == GEMM_FMA)
        return (int64_t)s->stages * s->tile_k * (s->tile_m + s->tile_n + 8) * max64(element_bytes(problem), 4);
    /* Rows have 128 bytes, whichever way they run. */
    int64_t rows = round_up(s->tile_m, problem->a_along_k ? 1 : s->tile_k) +
                   round_up(s->tile_n, problem->b_along_k ? 1 : s->tile_k);
    return s->form == GEMM_VECTORS ? 0 : s->stages * rows * 128;
}

int64_t schedule_tiles(const GemmProblem *p, const GemmSchedule *s) {
    return p->groups * ceil_div(p->rows, s->tile_m) * ceil_div(p->columns, s->tile_n);
}

static void rank(Ranking *ranking, const GemmSchedule *schedule, double cycles) {
    int place = ranking->count;
    while (place > 0 && ranking->cycles[place - 1] > cycles)
        place--;
    if (place == MAX_CANDIDATES)
        return;
    ranking->count += ranking->count < MAX_CANDIDATES;
    for (int i = ranking->count - 1; i > place; i--) {
        ranking->schedules[i] = ranking->schedules[i - 1];
        ranking->cycles[i] = ranking->cycles[i - 1];
    }
    ranking->schedules[place] = *schedule;
    ranking->cycles[place] = cycles;
}

static bool fits(const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    if (s->form == GEMM_VECTORS)
        return true;
    /* Operands across K come in blocks of tile_k rows; turning six blocks measured far slower than four or eight. */
    if (s->form == GEMM_WGMMA && !p->b_along_k && (s->tile_n % s->tile_k || s->tile_n / s->tile_k == 6))
        return false;
    /* The portable form keeps to the local memory that drivers report. */
    int64_t room = s->form == GEMM_FMA ? min64(target->local_bytes, 48 << 10) : target->local_bytes;
    return schedule_group_size(s) <= target->group_size && schedule_local_bytes(p, s) <= room &&
           (p->type != TN_F64 || s->part_m * s->part_n <= 32);
}

/* Ranks a tile with its best split of K. */
static void rank_tile(Ranking *ranking, const Target *target, const GemmProblem *p, GemmForm form, Tile tile) {
    int tile_k = form == GEMM_FMA ? (p->type == TN_F64 || tile.stages == 1 ? 8 : 16) : 128 / (int)element_bytes(p);
    GemmSchedule s = {form, tile.m, tile.n, tile_k, tile.part_m, tile.part_n, tile.stages, 1, 0}, best = s;
    /* Operands that are turned wait in registers, and need a stage less. */
    s.stages -= form == GEMM_WGMMA && p->type == TN_F32 && !p->a_along_k && !p->b_along_k;
    if (!fits(target, p, &s))
        return;
    double fewest = INFINITY;
    int64_t most =
        min64(ceil_div(p->depth, 2 * (int64_t)tile_k), 8 * (int64_t)target->compute_units / schedule_tiles(p, &s));
    for (s.splits = 1; s.splits <= max64(most, 1); s.splits++) {
        double cycles = gpu_cycles(target, p, &s);
        if (cycles < fewest) {
            fewest = cycles;
            best = s;
        }
    }
    best.stages = (int32_t)min64(best.stages, max64(ceil_div(schedule_chunk(p, &best), tile_k) + 1, 2));
    rank(ranking, &best, fewest);
    if (best.splits > 1 && 2 * (int64_t)best.splits <= most) {
        best.splits *= 2;
        rank(ranking, &best, gpu_cycles(target, p, &best));
    }
}

/* A register tile of `vectors` columns of vectors, with as many rows as the registers allow. */
static GemmSchedule vector_schedule(const Target *target, const GemmProblem *p, int vectors) {
    int lanes = target->vector_width / (p->type == TN_F64 ? 2 : 1), registers = target->vector_width >= 16 ? 24 : 12;
    lanes = (int)clamp64(power_of_two_above(p->columns), 2, max64(lanes, 2));
    GemmSchedule s = {.form = GEMM_VECTORS, .tile_k = 256, .part_n = lanes * vectors, .stages = 1, .splits = 1};
    int64_t row_parts = ceil_div(p->rows, min64(registers / vectors, 10));
    s.part_m = (int32_t)ceil_div(p->rows, row_parts);
    int64_t column_parts = ceil_div(p->columns, s.part_n), wanted = 4 * (int64_t)target->compute_units;
    s.tile_n = s.part_n * (int32_t)ceil_div(column_parts, ceil_div(column_parts * s.part_n, 256));
    s.tile_m = s.part_m * (int32_t)ceil_div(row_parts, ceil_div(p->rows, 256));
    while (schedule_tiles(p, &s) * max64(p->depth / 2048, 1) < wanted && s.tile_n > s.part_n)
        s.tile_n = s.part_n * (int32_t)ceil_div(s.tile_n / s.part_n, 2);
    while (schedule_tiles(p, &s) * max64(p->depth / 2048, 1) < wanted && s.tile_m > 4 * s.part_m)
        s.tile_m = s.part_m * (int32_t)ceil_div(s.tile_m / s.part_m, 2);
    s.splits = (int32_t)clamp64(ceil_div(2 * wanted, schedule_tiles(p, &s)), 1, max64(p->depth / 2048, 1));
    return s;
}

static void rank_vector_schedules(Ranking *ranking, const Target *target, const GemmProblem *p) {
    for (int vectors = 1; vectors <= (target->vector_width >= 16 ? 4 : 3); vectors++) {
        GemmSchedule s = vector_schedule(target, p, vectors);
        double area = (double)(round_up(p->rows, s.part_m) * round_up(p->columns, s.part_n));
        rank(ranking, &s, area * (1 + 0.5 / vectors + 0.5 / s.part_m));
    }
}

int schedule_candidates(const Target *target, const GemmProblem *problem, GemmSchedule *candidates) {
    Ranking ranking = {.schedules = candidates};
    for (int i = 0; i < COUNT_OF(wgmma_tiles) && problem->best_form >= GEMM_WGMMA; i++)
        rank_tile(&ranking, target, problem, GEMM_WGMMA, wgmma_tiles[i]);
    bool warps = problem->best_form >= GEMM_MMA && !(target->insists && ranking.count);
    for (int i = 0; i < COUNT_OF(mma_tiles) && warps; i++)
        rank_tile(&ranking, target, problem, GEMM_MMA, mma_tiles[i]);
    bool portable = problem->best_form >= GEMM_FMA && !ranking.count;
    for (int i = 0; i < COUNT_OF(fma_tiles) && portable; i++)
        rank_tile(&ranking, target, problem, GEMM_FMA, fma_tiles[i]);
    if (!ranking.count)
        rank_vector_schedules(&ranking, target, problem);
    return ranking.count;
}

GemmSchedule schedule_choose(const Target *target, const GemmProblem *problem) {
    GemmSchedule candidates[MAX_CANDIDATES];
    if (target->recall && target->recall(target->user, problem, candidates) && fits(target, problem, candidates))
        return candidates[0];
    for (int i = 0; i < COUNT_OF(shipped); i++)
        if (shipped[i].capability == target->capability && !memcmp(&shipped[i].problem, problem, sizeof *problem) &&
            fits(target, problem, &shipped[i].schedule))
            return shipped[i].schedule;
    schedule_candidates(target, problem, candidates);
    return candidates[0];
}

GemmSchedule schedule_conservative(const Target *target, const GemmProblem *problem, const GemmSchedule *planned) {
    GemmSchedule s = *planned;
    if (s.form == GEMM_VECTORS) {
        s.tile_n = s.part_n = (int32_t)clamp64(power_of_two_above(problem->columns), 2, 8);
        return s;
    }
    s = (GemmSchedule){GEMM_FMA, s.tile_m, 32, 8, s.tile_m >= 64 ? 8 : 4, 4, 1, s.splits, 0};
    while (s.tile_n > 4 && schedule_group_size(&s) > min64(target->group_size, 64))
        s.tile_n /= 2;
    return s;
}
