#include "plan/schedule/schedule.h"

#include "base/integer.h"
#include "plan/schedule/cost.h"
#include "plan/schedule/tuned.h"

#include <math.h>

/* A running sum in f32 drifts once it dwarfs its terms. */
enum { LONGEST_SUM = 1 << 16 };

typedef struct Ranking {
    GemmSchedule *schedules;
    double cycles[MAX_CANDIDATES];
    int count;
} Ranking;

typedef struct Tile {
    int m, n, part_m, part_n, stages;
} Tile;

/* Each list ends with zeros. */
static const Tile item_tiles[] = {{128, 128, 8, 8, 2}, {128, 128, 16, 8, 2}, {256, 64, 16, 8, 2},
                                  {128, 64, 8, 8, 2},  {64, 128, 8, 8, 2},   {256, 64, 8, 8, 2},
                                  {256, 32, 8, 8, 2},  {128, 64, 8, 4, 2},   {128, 32, 8, 4, 2},
                                  {64, 64, 8, 4, 2},   {64, 64, 4, 4, 2},    {128, 16, 4, 4, 2},
                                  {32, 64, 4, 4, 2},   {64, 32, 4, 4, 2},    {32, 32, 4, 4, 2},
                                  {128, 8, 4, 4, 2},   {16, 16, 4, 4, 1},    {0}};
static const Tile async_tiles[] = {
    {128, 128, 64, 64, 3}, {128, 256, 64, 64, 3}, {256, 128, 64, 64, 3}, {128, 128, 64, 32, 3},
    {256, 64, 64, 64, 2},  {128, 64, 64, 32, 3},  {64, 128, 32, 64, 3},  {64, 64, 32, 32, 4},
    {128, 32, 32, 32, 3},  {256, 32, 64, 32, 3},  {128, 16, 32, 16, 3},  {64, 32, 16, 32, 4},
    {32, 64, 32, 16, 4},   {32, 32, 16, 16, 4},   {64, 16, 16, 16, 4},   {0}};
static const Tile fragment_tiles[] = {{256, 128, 64, 64, 2}, {256, 128, 64, 32, 2}, {256, 128, 32, 32, 2},
                                      {256, 128, 32, 16, 2}, {128, 128, 64, 64, 2}, {128, 128, 64, 32, 2},
                                      {128, 128, 32, 64, 2}, {128, 128, 32, 32, 2}, {256, 64, 64, 32, 2},
                                      {256, 64, 32, 32, 2},  {128, 64, 64, 32, 2},  {128, 64, 32, 32, 2},
                                      {64, 128, 32, 32, 2},  {128, 64, 32, 16, 2},  {64, 128, 32, 16, 2},
                                      {64, 64, 32, 32, 2},   {64, 64, 32, 16, 2},   {128, 32, 32, 32, 2},
                                      {128, 32, 32, 16, 2},  {128, 128, 16, 16, 2}, {128, 64, 16, 16, 2},
                                      {64, 64, 16, 16, 2},   {64, 32, 16, 16, 2},   {32, 64, 16, 16, 2},
                                      {32, 32, 16, 16, 2},   {64, 16, 16, 16, 2},   {0}};
static const Tile warp_group_tiles[] = {{128, 128, 64, 128, 3},
                                        {128, 256, 64, 256, 4},
                                        {256, 128, 128, 128, 4},
                                        {128, 192, 64, 192, 4},
                                        {128, 64, 64, 64, 3},
                                        {128, 64, 64, 64, 4},
                                        {64, 128, 64, 128, 4},
                                        {64, 64, 64, 64, 4},
                                        {128, 32, 64, 32, 3},
                                        {128, 96, 64, 96, 3},
                                        {0}};

/* With producers. A tile that is one part goes to one consumer, and the two take turns. */
static const Tile pipelined_tiles[] = {{128, 192, 128, 192, 4}, {128, 128, 128, 128, 5},
                                       {256, 64, 256, 64, 4},   {192, 64, 192, 64, 5},
                                       {128, 96, 128, 96, 6},   {128, 256, 64, 256, 4},
                                       {256, 128, 128, 128, 4}, {128, 192, 64, 192, 4},
                                       {128, 160, 64, 160, 4},  {0}};

static int element_bytes(const GemmProblem *problem) {
    return (int)tn_dtype_size((tn_dtype)problem->type);
}

int64_t schedule_chunk(const GemmProblem *problem, const GemmSchedule *schedule) {
    return round_up(ceil_div(problem->depth, schedule->splits), schedule->tile_k);
}

int64_t schedule_tiles(const GemmProblem *p, const GemmSchedule *s) {
    return p->groups * ceil_div(p->rows, s->tile_m) * ceil_div(p->columns, s->tile_n);
}

int schedule_tile_items(const GemmSchedule *s) {
    int parts = s->tile_m / s->part_m * (s->tile_n / s->part_n);
    return s->instruction->scope == SCOPE_CORE ? 1 : parts * s->instruction->lanes;
}

int schedule_active_tiles(const GemmSchedule *s) {
    return s->producers ? CONSUMERS * s->instruction->lanes / schedule_tile_items(s) : 0;
}

int schedule_group_size(const GemmSchedule *s) {
    return s->producers ? (s->producers + CONSUMERS) * s->instruction->lanes : schedule_tile_items(s);
}

Panels schedule_panels(const GemmProblem *p, const GemmSchedule *s) {
    const Instruction *instruction = s->instruction;
    int bytes = instruction->operands == OPERANDS_PLAIN ? (int)max64(element_bytes(p), 4) : element_bytes(p);
    if (instruction->scope == SCOPE_ITEM)
        return (Panels){bytes, 1, 4 * bytes};
    return (Panels){bytes, instruction->a.load == LOAD_BLOCK ? instruction->k : 16 / bytes, 32};
}

int64_t schedule_stage_bytes(const GemmProblem *p, const GemmSchedule *s) {
    if (s->instruction->staging == STAGING_REGISTERS) {
        Panels panels = schedule_panels(p, s);
        return (int64_t)s->tile_k * (s->tile_m + s->tile_n) * panels.element_bytes +
               (int64_t)s->tile_k / panels.depth * 2 * panels.gap_bytes;
    }
    /* Across K, rows come in blocks of 128 bytes. */
    int64_t block = 128 / element_bytes(p);
    int64_t rows = round_up(s->tile_m, p->a_along_k ? 1 : block) + round_up(s->tile_n, p->b_along_k ? 1 : block);
    return s->instruction->staging == STAGING_NONE ? 0 : rows * s->tile_k * element_bytes(p);
}

int schedule_transposed_rows(const GemmProblem *p, const GemmSchedule *s) {
    return s->instruction->only_along_k ? !p->a_along_k * s->tile_m + !p->b_along_k * s->tile_n : 0;
}

/* A work-group's registers for one operand's runs on their way to local memory. A run has an address, a short one more
 * to test, and one that waits in registers its words and its place. */
static int staging_registers(const Card *card, const GemmProblem *p, const GemmSchedule *s, bool is_b) {
    bool units = uses_matrix_units(s->instruction);
    int64_t line = (is_b ? p->b_along_k : p->a_along_k) ? p->depth : is_b ? p->columns : p->rows;
    line /= line % p->window_size ? 1 : p->window_size;
    int longest = (int)min64(units ? 8 : 4, 16 / element_bytes(p));
    int run = card->is_timed ? longest : (int)min64(line & -line, longest);
    int held = (int)ceil_div((int64_t)run * element_bytes(p), 4) + 1 + units;
    int each = 2 + (run < longest) + (s->instruction->staging == STAGING_REGISTERS ? held : 0);
    return (is_b ? s->tile_n : s->tile_m) * s->tile_k / run * each;
}

int schedule_registers(const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    const Instruction *instruction = s->instruction;
    int items = schedule_group_size(s), bytes = element_bytes(p), words = p->type == TN_F64 ? 2 : 1;
    int sums = s->part_m * s->part_n / instruction->lanes * words;
    /* One operand's fragments stay, while the other's pass by. */
    int a = instruction->a.elements * bytes / 4, b = instruction->b.elements * bytes / 4;
    int fragments = (int)min64(s->part_m / instruction->m * a + b, s->part_n / instruction->n * b + a);
    if (instruction->scope != SCOPE_SUB_GROUP)
        fragments = instruction->scope == SCOPE_ITEM
                        ? (s->part_m + s->part_n) * words + (instruction->sums_in_f16 ? sums / 2 : 0)
                        : 0;
    int waiting = instruction->scope != SCOPE_WARP_GROUP
                      ? staging_registers(target->card, p, s, false) + staging_registers(target->card, p, s, true)
                      : schedule_transposed_rows(p, s) * s->tile_k * bytes / 4;
    return sums + fragments + (int)ceil_div(waiting, items) + target->card->spare_registers;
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

/* Matrices are loaded four words at a time. */
static bool loads_whole(const GemmProblem *p, const Layout *layout, int blocks) {
    return layout->load != LOAD_MATRICES || blocks * layout->elements * element_bytes(p) % 16 == 0;
}

/* A producer only starts copies, of 4 bytes or more. The largest parts leave it too few registers for a convolution's
 * addresses, or for a second producer; and the compiler refuses an instruction that is wider than the registers it
 * starts with. */
static bool suits_producers(const GemmProblem *p, const GemmSchedule *s) {
    const Instruction *instruction = s->instruction;
    bool is_large = s->part_m * s->part_n > 128 * instruction->lanes;
    bool copies_pairs = (p->a_along_k ? p->depth : p->rows) % 2 == 0 && (p->b_along_k ? p->depth : p->columns) % 2 == 0;
    return instruction->scope == SCOPE_WARP_GROUP && !instruction->only_along_k && s->stages > 1 && copies_pairs &&
           CONSUMERS * instruction->lanes % schedule_tile_items(s) == 0 && !(is_large && p->window_size > 1) &&
           (s->producers == 1 || (s->producers == 2 && !is_large && s->part_n <= 192));
}

static bool suits_instruction(const GemmProblem *p, const GemmSchedule *s) {
    const Instruction *instruction = s->instruction;
    if (s->producers && !suits_producers(p, s))
        return false;
    /* Transposed operands come in blocks of tile_k rows; transposing six measured far slower than four or eight. */
    if (instruction->scope == SCOPE_WARP_GROUP)
        return s->tile_k * element_bytes(p) == 128 &&
               (p->b_along_k || !instruction->only_along_k || s->tile_n / s->tile_k != 6);
    return s->part_m % instruction->m == 0 && s->part_n % instruction->n == 0 && s->tile_k % instruction->k == 0 &&
           loads_whole(p, &instruction->a, s->part_m / instruction->m) &&
           loads_whole(p, &instruction->b, s->part_n / instruction->n);
}

/* Bytes are read from their pack, in whole parts. */
static bool fills_columns(const GemmProblem *p, const GemmSchedule *s) {
    return s->instruction->operands != OPERANDS_BYTES || p->columns % s->part_n == 0;
}

static bool fits(const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    const Instruction *instruction = s->instruction;
    if (!(target->instructions & instruction_bit(instruction)) || instruction->scope == SCOPE_CORE)
        return target->instructions & instruction_bit(instruction) && fills_columns(p, s);
    /* Portable kernels keep to the local memory that drivers report. */
    int64_t room = uses_matrix_units(instruction) ? target->local_bytes : min64(target->local_bytes, 48 << 10);
    int registers = instruction->registers ? instruction->registers : target->card->registers;
    return suits_instruction(p, s) && schedule_group_size(s) <= target->group_size &&
           s->stages * schedule_stage_bytes(p, s) <= room && schedule_registers(target, p, s) <= registers;
}

/* Ranks a schedule with its best split of K, and with twice that. Gives false if it doesn't fit. */
static bool rank_splits(Ranking *ranking, const Target *target, const GemmProblem *p, GemmSchedule s) {
    if (!fits(target, p, &s))
        return false;
    GemmSchedule best = s;
    double fewest = INFINITY;
    int64_t most =
        min64(ceil_div(p->depth, 2 * (int64_t)s.tile_k), 8 * (int64_t)target->compute_units / schedule_tiles(p, &s));
    int64_t least = min64(ceil_div(p->depth, LONGEST_SUM), 1 << 16);
    for (s.splits = (int)least; s.splits <= max64(most, least); s.splits += 1 + s.splits / 256) {
        double cycles = product_cycles(&fitted_coefficients, target, p, &s);
        if (cycles < fewest) {
            fewest = cycles;
            best = s;
        }
    }
    if (!s.producers)
        best.stages = (int)min64(best.stages, max64(ceil_div(schedule_chunk(p, &best), s.tile_k) + 1, 2));
    rank(ranking, &best, fewest);
    if (best.splits > 1 && 2 * (int64_t)best.splits <= most) {
        best.splits *= 2;
        rank(ranking, &best, product_cycles(&fitted_coefficients, target, p, &best));
    }
    return true;
}

/* Ranks the deepest step that fits. Where registers stage it, half that depth saves registers, and is ranked too. */
static void rank_tile(Ranking *ranking, const Target *target, const GemmProblem *p, const Instruction *instruction,
                      const Tile *tile) {
    int depth = uses_matrix_units(instruction)           ? 128 / element_bytes(p)
                : p->type == TN_F64 || tile->stages == 1 ? 8
                                                         : 16;
    GemmSchedule s = {instruction, tile->m, tile->n, depth, tile->part_m, tile->part_n, tile->stages, 1, 0};
    /* Operands that are transposed wait in registers, and need a stage less. */
    s.stages -= schedule_transposed_rows(p, &s) == s.tile_m + s.tile_n;
    bool ranked = rank_splits(ranking, target, p, s);
    s.tile_k /= 2;
    if (s.tile_k < 8 || (ranked && instruction->staging == STAGING_ASYNC))
        return;
    if (!rank_splits(ranking, target, p, s) && !ranked && instruction->staging == STAGING_ASYNC && --s.stages > 1)
        rank_splits(ranking, target, p, s);
}

/* The parts along the columns that the busiest core gets. */
static int64_t busiest_share(const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    return ceil_div(schedule_tiles(p, s), target->compute_units) * (s->tile_n / s->part_n);
}

/* A register tile of `vectors` columns of vectors, with as many rows as the registers allow. */
static GemmSchedule vector_schedule(const Target *target, const GemmProblem *p, const Instruction *instruction,
                                    int vectors) {
    int lanes = target->vector_width / (p->type == TN_F64 ? 2 : 1), registers = target->vector_width >= 16 ? 24 : 12;
    lanes = (int)clamp64(power_of_two_above(p->columns), 2, max64(lanes, 2));
    GemmSchedule s = {instruction, .tile_k = 256 * instruction->k, .part_n = lanes * vectors, .stages = 1};
    int64_t row_parts = ceil_div(p->rows, min64(registers / vectors, 10));
    s.part_m = (int)ceil_div(p->rows, row_parts);
    int64_t column_parts = ceil_div(p->columns, s.part_n), wanted = 4 * (int64_t)target->compute_units;
    s.tile_n = s.part_n * (int)ceil_div(column_parts, ceil_div(column_parts * s.part_n, 256));
    s.tile_m = s.part_m * (int)ceil_div(row_parts, ceil_div(p->rows, 256));
    while (schedule_tiles(p, &s) * max64(p->depth / 2048, 1) < wanted && s.tile_n > s.part_n)
        s.tile_n = s.part_n * (int)ceil_div(s.tile_n / s.part_n, 2);
    /* A narrower tile reads A more often, so it must even out the cores by 5%. */
    for (GemmSchedule narrower = s; 2 * (narrower.tile_n -= s.part_n) > s.tile_n;)
        if (20 * busiest_share(target, p, &narrower) < 19 * busiest_share(target, p, &s))
            s = narrower;
    while (schedule_tiles(p, &s) * max64(p->depth / 2048, 1) < wanted && s.tile_m > 4 * s.part_m)
        s.tile_m = s.part_m * (int)ceil_div(s.tile_m / s.part_m, 2);
    s.splits = (int)clamp64(ceil_div(2 * wanted, schedule_tiles(p, &s)), 1, max64(p->depth / 2048, 1));
    return s;
}

static void rank_instruction(Ranking *ranking, const Target *target, const GemmProblem *p,
                             const Instruction *instruction) {
    if (instruction->scope == SCOPE_CORE) {
        for (int vectors = 1; vectors <= (target->vector_width >= 16 ? 4 : 3); vectors++) {
            GemmSchedule s = vector_schedule(target, p, instruction, vectors);
            if (fills_columns(p, &s))
                rank(ranking, &s, product_cycles(&fitted_coefficients, target, p, &s));
        }
        return;
    }
    const Tile *tile = instruction->scope == SCOPE_ITEM         ? item_tiles
                       : instruction->scope == SCOPE_WARP_GROUP ? warp_group_tiles
                       : instruction->staging == STAGING_ASYNC  ? async_tiles
                                                                : fragment_tiles;
    for (; tile->m; tile++)
        rank_tile(ranking, target, p, instruction, tile);
    /* A convolution's addresses can be too much for one producer. */
    for (tile = pipelined_tiles; tile->m && instruction->scope == SCOPE_WARP_GROUP; tile++)
        for (int producers = 1; producers <= 1 + (p->window_size > 1); producers++)
            rank_splits(ranking, target, p,
                        (GemmSchedule){instruction, tile->m, tile->n, 128 / element_bytes(p), tile->part_m,
                                       tile->part_n, tile->stages, 1, producers});
}

int schedule_candidates(const Target *target, const GemmProblem *problem, GemmSchedule *candidates) {
    Ranking ranking = {.schedules = candidates};
    for (int i = 0; i < MOST_OFFERS && !(target->is_forced && ranking.count); i++) {
        const char *name = target->card->offers[i].name;
        const Instruction *instruction = instruction_find(name, (Operands)problem->operands);
        instruction = instruction ? instruction : instruction_find(name, OPERANDS_PLAIN);
        if (instruction && target->instructions & instruction_bit(instruction))
            rank_instruction(&ranking, target, problem, instruction);
    }
    /* One work-item to a group needs nothing of a device. */
    if (!ranking.count)
        rank_instruction(&ranking, target, problem, instruction_find("vectors", OPERANDS_PLAIN));
    return ranking.count;
}

GemmSchedule schedule_choose(const Target *target, const GemmProblem *problem) {
    GemmSchedule candidates[MAX_CANDIDATES];
    if (target->recall && target->recall(target->user, problem, candidates) && fits(target, problem, candidates))
        return candidates[0];
    if (!target->has_table || !tuned_lookup(target->card, problem, candidates) || !fits(target, problem, candidates))
        schedule_candidates(target, problem, candidates);
    return candidates[0];
}

GemmSchedule schedule_conservative(const Target *target, const GemmProblem *problem, const GemmSchedule *planned) {
    GemmSchedule s = *planned;
    if (s.instruction->scope == SCOPE_CORE) {
        s.instruction = instruction_find("vectors", OPERANDS_PLAIN);
        s.tile_n = s.part_n = (int)clamp64(power_of_two_above(problem->columns), 2, 8);
        return s;
    }
    s = (GemmSchedule){
        instruction_find("fma", OPERANDS_PLAIN), s.tile_m, 32, 8, s.tile_m >= 64 ? 8 : 4, 4, 1, s.splits, 0};
    while (s.tile_n > 4 && schedule_group_size(&s) > min64(target->group_size, 64))
        s.tile_n /= 2;
    return s;
}
