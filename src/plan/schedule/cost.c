/* Work-groups run on a compute unit in rounds, as many at once as its registers and local memory hold. A round takes
 * the sum of its groups' busy times, but no less than one group takes alone. */
#include "plan/schedule/cost.h"

#include "base/integer.h"
#include "graph/node.h"
#include "plan/schedule/schedule.h"

#include <math.h>

enum { MOST_RESIDENTS = 8, LINE_BYTES = 128, ADDRESS_REGISTERS = 56, RESERVED_LOCAL_BYTES = 1024 };

const Coefficients fitted_coefficients = {
#define COEFFICIENT(name, value, meaning) .name = (value),
#include "plan/schedule/coefficients.inc"
#undef COEFFICIENT
};

/* A work-group's cycles: as its share of a busy compute unit, and when nothing else hides its waits. */
typedef struct Cycles {
    double busy, alone;
} Cycles;

static double element_bytes(const GemmProblem *p) {
    return (double)tn_dtype_size((tn_dtype)p->type);
}

static int64_t residents(const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    int64_t items = schedule_group_size(s);
    /* A compiler that has registers to spare takes them; Intel's gives each thread all that it may have. */
    int64_t held = ((int64_t)s->tile_m * s->tile_n + (int64_t)s->tile_k * schedule_transposed_rows(p, s)) / items;
    int64_t registers = s->instruction->registers ? s->instruction->registers
                                                  : min64(held + ADDRESS_REGISTERS, target->card->registers);
    int64_t local =
        ((int64_t)target->card->unit_local_kib << 10) / (s->stages * schedule_stage_bytes(p, s) + RESERVED_LOCAL_BYTES);
    return clamp64(min64(local, target->card->unit_registers / (registers * items)), 1, MOST_RESIDENTS);
}

static Cycles item_cycles(const Coefficients *c, double rate, const GemmProblem *p, const GemmSchedule *s,
                          double steps) {
    double area = (double)s->tile_m * s->tile_n, edges = (double)s->tile_m + s->tile_n,
           own = area / schedule_group_size(s);
    double busy =
        s->tile_k * (area / rate * (c->item_arithmetic + c->item_reads * (1.0 / s->part_m + 1.0 / s->part_n)) +
                     edges * (c->item_copy + (p->window_size > 1) * c->item_window_copy));
    double alone = c->item_unhidden * busy + c->item_step_wait + c->item_serial * s->tile_k * own;
    return (Cycles){steps * busy + c->item_store * area, steps * alone + c->item_store_wait * own + c->item_start};
}

static Cycles unit_cycles(const Coefficients *c, double rate, const GemmProblem *p, const GemmSchedule *s,
                          double steps) {
    const Instruction *instruction = s->instruction;
    double area = (double)s->tile_m * s->tile_n, edges = (double)s->tile_m + s->tile_n, items = schedule_group_size(s);
    double lines = s->tile_k * element_bytes(p) / LINE_BYTES, windows = p->window_size > 1 ? s->tile_m : 0;
    bool through_registers = instruction->staging == STAGING_REGISTERS;
    double arithmetic = area * s->tile_k / rate *
                        (instruction->scope == SCOPE_WARP_GROUP ? c->warp_group_arithmetic : c->sub_group_arithmetic);
    double copies = lines * (c->line_copy * edges + c->line_window_copy * windows +
                             c->line_through_registers * (through_registers ? edges : schedule_transposed_rows(p, s)));
    double reads = (instruction->scope == SCOPE_SUB_GROUP) * c->fragment_read * lines * items / instruction->k *
                   ((double)s->part_m / instruction->m * instruction->a.elements +
                    (double)s->part_n / instruction->n * instruction->b.elements);
    double busy = hypot(hypot(arithmetic, copies), reads);
    double alone = busy + c->unit_step_wait + through_registers * c->unit_fetch_wait +
                   lines * (c->line_issue * edges + c->line_window_issue * windows) / items;
    return (Cycles){steps * busy + c->unit_store * area,
                    steps * alone + c->unit_store_wait * area / items + c->unit_start};
}

/* One work-group takes a compute unit's tiles in turn. Two consumers with a tile each hide each other's stores. */
static double pipeline_cycles(const Coefficients *c, const Target *target, const GemmProblem *p,
                              const GemmSchedule *s) {
    int64_t chunk = schedule_chunk(p, s), splits = ceil_div(p->depth, chunk);
    double tiles = (double)ceil_div(schedule_tiles(p, s) * splits, target->compute_units);
    double area = (double)s->tile_m * s->tile_n, edges = (double)s->tile_m + s->tile_n;
    double arithmetic = c->pipeline_arithmetic * area * s->tile_k / card_rate(target->card, s->instruction);
    double reads = area / s->part_n + area / s->instruction->m;
    /* A weight gradient's windows change with every line, and the others' only with every step. */
    double windows = p->window_size == 1 ? 0
                     : p->role == ROLE_W ? c->producer_window_line * s->tile_k
                                         : c->producer_window_row * s->tile_m;
    double issue = (c->producer_line * edges + windows) / s->producers;
    double products = (double)ceil_div(min64(chunk, p->depth), s->tile_k) *
                      hypot(hypot(arithmetic, c->pipeline_copy * edges + c->pipeline_read * reads), issue);
    double store =
        area / schedule_tile_items(s) * (p->role == ROLE_W && splits == 1 ? c->consumer_update : c->consumer_store);
    double rest = schedule_active_tiles(s) > 1 ? fmax(products, (products + store) / 2) : products + store;
    return c->pipeline_start + products + store + (tiles - 1) * rest;
}

static double work_group_cycles(const Coefficients *c, const Target *target, const GemmProblem *p,
                                const GemmSchedule *s) {
    int64_t chunk = schedule_chunk(p, s), room = residents(target, p, s);
    int64_t load = ceil_div(schedule_tiles(p, s) * ceil_div(p->depth, chunk), target->compute_units);
    int64_t rounds = load / room;
    double steps = (double)ceil_div(min64(chunk, p->depth), s->tile_k), rate = card_rate(target->card, s->instruction);
    Cycles group = (uses_matrix_units(s->instruction) ? unit_cycles : item_cycles)(c, rate, p, s, steps);
    return (double)rounds * fmax((double)room * group.busy, group.alone) +
           (load % room ? fmax((double)(load % room) * group.busy, group.alone) : 0);
}

/* A core starts two vector multiply-adds in a cycle. */
static double core_cycles(const Coefficients *c, const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    double vectors = (double)ceil_div(s->part_n, target->vector_width);
    double parts = (double)p->groups * (double)ceil_div(p->rows, s->part_m) * (double)ceil_div(p->columns, s->part_n);
    return parts * (double)p->depth * (s->part_m * vectors + c->core_loads * (s->part_m + vectors)) / 2 /
           s->instruction->k / target->compute_units;
}

static double memory_cycles(const Coefficients *c, const Target *target, double bytes) {
    return c->memory * bytes / target->card->memory_bytes_per_cycle / target->compute_units;
}

double kernel_cycles(const Coefficients *c, const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    double a = (double)p->rows * (double)p->depth, b = (double)p->columns * (double)p->depth;
    *(p->role == ROLE_W && p->rows <= p->columns ? &b : &a) /= p->window_size;
    double memory =
        memory_cycles(c, target, (double)p->groups * (a + b + (double)p->rows * (double)p->columns) * element_bytes(p));
    double work = (s->instruction->scope == SCOPE_CORE ? core_cycles
                   : s->producers                      ? pipeline_cycles
                                                       : work_group_cycles)(c, target, p, s);
    /* Near the larger of the two, as they mostly overlap. */
    return cbrt(work * work * work + memory * memory * memory);
}

double product_cycles(const Coefficients *c, const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    double cycles = kernel_cycles(c, target, p, s), splits = (double)ceil_div(p->depth, schedule_chunk(p, s));
    if (splits == 1)
        return cycles;
    /* A weight gradient's parts are added in a launch that happens anyway. */
    double partials = splits * (double)p->groups * (double)p->rows * (double)p->columns;
    return cycles + c->partial_sum * partials / target->compute_units + (p->role == ROLE_W ? 0 : c->launch);
}

double pass_cycles(const Coefficients *c, const Target *target, double bytes) {
    return memory_cycles(c, target, bytes) + c->launch;
}
