/* The constants are cycles, fitted to about 2,400 timings of convolutions' products on an NVIDIA H200. */
#include "plan/cost.h"

#include "base/integer.h"
#include "graph/node.h"
#include "plan/schedule.h"

#include <math.h>

/* A work-group's cycles: as its share of a busy compute unit, and when nothing else hides its waits. */
typedef struct Cycles {
    double busy, alone;
} Cycles;

/* The rows of both tiles that pass through registers to be turned. */
static int turned_rows(const GemmProblem *p, const GemmSchedule *s) {
    return s->form == GEMM_WGMMA && p->type == TN_F32 ? !p->a_along_k * s->tile_m + !p->b_along_k * s->tile_n : 0;
}

/* Work-groups that fit a compute unit at once, by local memory and by registers. */
static int64_t residents(const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    int64_t items = schedule_group_size(s);
    int64_t registers = min64(((int64_t)s->tile_m * s->tile_n + 32 * (int64_t)turned_rows(p, s)) / items + 56, 255);
    int64_t local = max64(target->local_bytes, 64 << 10) / (schedule_local_bytes(p, s) + 1024);
    return clamp64(min64(local, 65536 / (registers * items)), 1, 8);
}

/* One tile of K. */
static Cycles step_cycles(const GemmProblem *p, const GemmSchedule *s) {
    double area = (double)s->tile_m * s->tile_n, edges = (double)s->tile_m + s->tile_n, items = schedule_group_size(s);
    double windowed = p->taps > 1;
    if (s->form == GEMM_FMA) {
        double busy = s->tile_k * (area / 128 * (1 + 1.46 * (1.0 / s->part_m + 1.0 / s->part_n)) +
                                   edges * (0.014 + 0.003 * windowed));
        return (Cycles){busy, 1.2 * busy + 850 + 0.3 * s->tile_k * area / items};
    }
    double arithmetic = area / (s->form == GEMM_WGMMA ? 32 : 15.4);
    double busy = hypot(arithmetic, 1.9 * edges + 1.5 * windowed * s->tile_m + 0.45 * turned_rows(p, s));
    return (Cycles){busy, busy + 110 + 124 * (edges + 0.6 * windowed * s->tile_m) / items};
}

/* Reading each operand once, and writing the result. */
static double memory_cycles(const Target *target, const GemmProblem *p) {
    double a = (double)p->rows * (double)p->depth, b = (double)p->columns * (double)p->depth;
    *(p->role == ROLE_W && p->rows <= p->columns ? &b : &a) /= p->taps;
    return (double)p->groups * (a + b + (double)p->rows * (double)p->columns) *
           (double)tn_dtype_size((tn_dtype)p->type) / (19.0 * target->compute_units);
}

double gpu_cycles(const Target *target, const GemmProblem *p, const GemmSchedule *s) {
    int64_t chunk = schedule_chunk(p, s), splits = ceil_div(p->depth, chunk), room = residents(target, p, s);
    int64_t load = ceil_div(schedule_tiles(p, s) * splits, target->compute_units), rounds = load / room;
    double steps = (double)ceil_div(min64(chunk, p->depth), s->tile_k), area = (double)s->tile_m * s->tile_n;
    bool has_units = s->form != GEMM_FMA;
    Cycles step = step_cycles(p, s);
    double busy = steps * step.busy + area * (has_units ? 0.24 : 0.07);
    double alone =
        steps * step.alone + (has_units ? 64 : 47) * area / schedule_group_size(s) + (has_units ? 1500 : 3100);
    double cycles = (double)rounds * fmax((double)room * busy, alone);
    cycles += load % room ? fmax((double)(load % room) * busy, alone) : 0;
    cycles = cbrt(pow(cycles, 3) + pow(memory_cycles(target, p), 3));
    if (splits == 1)
        return cycles;
    /* A weight gradient's parts are added in a launch that happens anyway. */
    double partials = (double)splits * (double)p->groups * (double)p->rows * (double)p->columns;
    return cycles + 0.3 * partials / target->compute_units + (p->role == ROLE_W ? 0 : 8800);
}
