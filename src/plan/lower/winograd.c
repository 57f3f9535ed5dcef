/* Convolutions by Winograd's algorithm: transforms of tiles around a batch of matrix products, with a quarter of the
 * arithmetic for 3 by 3 filters and a sixth for 5 by 5, but more passes over memory. It is for f32 without matrix
 * units, where arithmetic is the limit and the type has bits to spare. graph/winograd.h has the formulas. */
#include "graph/winograd.h"
#include "base/integer.h"
#include "plan/lower/contraction.h"
#include "plan/schedule/cost.h"
#include "plan/schedule/schedule.h"

#include <math.h>

/* The model must promise this much, as the algorithm also costs memory, kernels and a little accuracy. */
#define WORTHWHILE 0.85

/* In a CPU's fused kernel: the tiles that a weight gradient sums at once, and what a core's caches are taken to hold
 * of transformed tiles, of sums that it adds to, and of filters that it only reads. */
enum { SUMMED_TILES = 12, TILE_BYTES = 320 << 10, SUM_BYTES = 640 << 10, FILTER_BYTES = 1280 << 10 };

/* A correlation of stride 1: for the input's gradient, of the output's gradient with the flipped filters. */
typedef struct Tiling {
    Contraction products; /* of the transformed tiles */
    Role source;          /* the activation that is swept */
    Sweep sweeps[2];
    int64_t points, size, outputs, tiles, in_planes, out_planes;
    GemmSchedule fused; /* without an instruction unless the whole is one kernel */
} Tiling;

static Tiling tiling_of(const Contraction *c, int64_t points) {
    bool backward = c->role == ROLE_X;
    Tiling t = {.products = *c,
                .source = backward ? ROLE_Y : ROLE_X,
                .points = points,
                .size = c->forward[0].size,
                .outputs = points - c->forward[0].size + 1,
                .tiles = c->batch,
                .in_planes = backward ? c->out_planes : c->in_planes,
                .out_planes = backward ? c->in_planes : c->out_planes};
    t.products.window_size = 1;
    for (int axis = 0; axis < 2; axis++) {
        const Sweep *forward = &c->forward[axis];
        t.sweeps[axis] =
            backward ? (Sweep){t.size, 1, 1, t.size - 1 - forward->padding, c->in_lengths[axis]} : *forward;
        t.tiles *= ceil_div(t.sweeps[axis].outputs, t.outputs);
    }
    return t;
}

static double cycles_of(const Contraction *c, int64_t groups, int64_t rows, int64_t depth, int64_t columns) {
    bool sums_rows = c->role == ROLE_W;
    GemmProblem problem = problem_of(c, sums_rows ? TN_DIMS(groups, columns, rows) : TN_DIMS(groups, rows, depth),
                                     !sums_rows, sums_rows ? depth : columns, c->role == ROLE_Y);
    GemmSchedule candidates[MAX_CANDIDATES];
    schedule_candidates(&c->plan->target, &problem, candidates);
    return product_cycles(&fitted_coefficients, &c->plan->target, &problem, candidates);
}

static double tiled_cycles(const Tiling *t) {
    const Target *target = &t->products.plan->target;
    double area = (double)(t->points * t->points), cycles = 0;
    double sizes[] = {(area + (double)(t->outputs * t->outputs)) * (double)(t->tiles * t->in_planes),
                      (area + (double)(t->outputs * t->outputs)) * (double)(t->tiles * t->out_planes),
                      (area + (double)(t->size * t->size)) * (double)(t->in_planes * t->out_planes)};
    /* The transformed tiles stay well within one allocation, which is commonly a quarter of the memory. */
    if (4 * (sizes[0] + sizes[1] + sizes[2]) > (double)target->piece_bytes / 2)
        return INFINITY;
    for (int i = 0; i < COUNT_OF(sizes); i++)
        cycles += pass_cycles(&fitted_coefficients, target, 4 * sizes[i]);
    return cycles + cycles_of(&t->products, t->points * t->points, t->tiles, t->in_planes, t->out_planes);
}

/* A block of tiles is the rows of a register tile, or for a weight gradient one step of its depth. */
static GemmSchedule fused_schedule(const Tiling *t) {
    const Target *target = &t->products.plan->target;
    bool sums_tiles = t->products.role == ROLE_W, is_wide = target->vector_width >= 16;
    int lanes = target->vector_width, rows = sums_tiles ? (is_wide ? 8 : 4) : (is_wide ? 12 : 6);
    int columns = (sums_tiles ? t->in_planes : t->out_planes) % (2 * lanes) ? lanes : 2 * lanes;
    int64_t cell = t->points * t->points * (int64_t)sizeof(float), splits = sums_tiles ? 2 * target->compute_units : 1;
    int64_t held = sums_tiles ? SUMMED_TILES * (t->in_planes + t->out_planes) : rows * (t->in_planes + columns);
    int64_t matrices = cell * t->in_planes * t->out_planes;
    if (!target->is_cpu || !target->fuses || !(target->fusions & FUSION_WINOGRAD) || lanes < 4 || t->in_planes % 16 ||
        t->out_planes % 16 || cell * held > TILE_BYTES || matrices > (sums_tiles ? SUM_BYTES : FILTER_BYTES) ||
        splits * matrices > target->piece_bytes || t->tiles > INT32_MAX / 2)
        return (GemmSchedule){0};
    return (GemmSchedule){t->products.instruction,
                          rows,
                          columns,
                          sums_tiles ? SUMMED_TILES : (int)t->in_planes,
                          rows,
                          columns,
                          1,
                          (int)splits,
                          0};
}

/* A tile's transforms take about two vector operations for each cell and point. */
static double fused_cycles(const Tiling *t, const GemmSchedule *s) {
    const Target *target = &t->products.plan->target;
    int64_t items = s->splits > 1 ? s->splits : ceil_div(t->tiles, s->tile_m), area = t->points * t->points;
    double planes = (double)(t->in_planes + t->out_planes), matrix = (double)(t->in_planes * t->out_planes);
    double operations = (double)(area * t->tiles) * (1.5 * matrix + 2 * (double)t->points * planes);
    double elements = planes * (double)(t->outputs * t->outputs * t->tiles) + 2 * matrix * (double)(area * s->splits);
    return operations / target->vector_width / 2 / (double)items * (double)ceil_div(items, target->compute_units) +
           pass_cycles(&fitted_coefficients, target, 4 * elements);
}

static Node *tile_products(const Tiling *t, Node *a, bool a_along_k, Node *b, bool b_along_k) {
    const Contraction *c = &t->products;
    if (!t->fused.instruction)
        return multiply(c, a, a_along_k, b, b_along_k);
    Gemm gemm = {problem_of(c, a->shape, a_along_k, b->shape.at[1], b_along_k), t->fused,
                 c->role == ROLE_W ? FUSED_LAST : FUSED_WITHIN};
    return multiply_as(c, a, b, gemm);
}

static Node *transform(const Tiling *t, Transform kind, int64_t size, tn_dims shape, Node *const *inputs, int count) {
    /* Tiles are transformed again for the weights' gradient, as keeping them would treble a net's memory. */
    Attributes attr = {.transform = kind, .length = t->points, .step = size, .role = t->products.role};
    if (t->fused.instruction && kind != TRANSFORM_FILTER && kind != TRANSFORM_FILTER_GRADIENT)
        attr.fusion = kind == TRANSFORM_OUTPUT ? FUSED_LAST : FUSED_WITHIN;
    return graph_node(inputs[0]->graph, OP_TRANSFORM, TN_F32, shape, inputs, count, &attr);
}

/* [points * points, tiles, C] */
static Node *spread_tiles(const Tiling *t, Transform kind, Node *tiles) {
    int64_t count = tiles->shape.at[0], planes = tiles->shape.at[3];
    Node *spread = transform(t, kind, t->points, TN_DIMS(t->points, t->points, count, planes), &tiles, 1);
    return node_reshape(spread, TN_DIMS(t->points * t->points, count, planes));
}

/* The reverse of that layout, as a view. */
static Node *gather_tiles(const Tiling *t, Node *spread) {
    return node_reshape(node_move_axis(spread, 0, 1),
                        TN_DIMS(spread->shape.at[1], t->points, t->points, spread->shape.at[2]));
}

static Node *windows(const Contraction *c, Role role, const Sweep *sweeps) {
    Node *x = in_memory(placed_in_order(c->by_role[role], channels_last(2)));
    return windows_of(pad_for_sweeps(x, sweeps, 2), sweeps, 2);
}

/* An activation's transformed tiles: those that overlap under the filter, or those of the output. */
static Node *activation_tiles(const Tiling *t, Role role, Transform kind) {
    int64_t size = kind == TRANSFORM_INPUT ? t->points : t->outputs;
    Sweep sweeps[2];
    for (int axis = 0; axis < 2; axis++)
        sweeps[axis] = (Sweep){size, t->outputs, 1, kind == TRANSFORM_INPUT ? t->sweeps[axis].padding : 0,
                               ceil_div(t->sweeps[axis].outputs, t->outputs)};
    Node *x = windows(&t->products, role, sweeps);
    x = node_reshape(x, TN_DIMS(t->tiles, size, size, x->shape.at[3]));
    /* With an odd number of tiles, a tile's cells fall into different sets of a CPU's caches. */
    return spread_tiles(t, kind,
                        node_pad(x, 0, 0, 1, t->tiles | (t->products.plan->target.is_cpu && !t->fused.instruction), 0));
}

static Placed correlate(const Tiling *t) {
    const Contraction *c = &t->products;
    bool backward = c->role == ROLE_X;
    Placed weights = *c->by_role[ROLE_W];
    weights.node = in_memory(weights.node);
    Node *w = placed_in_order(&weights, window_then_planes(2));
    w = node_reshape(w, dims_remove(w->shape, 0));
    for (int axis = 1; axis <= 2 && backward; axis++)
        w = node_slice(w, axis, t->size - 1, -1, t->size);
    /* The fused kernel reads vectors of the planes that it gives. */
    bool transposes = t->fused.instruction && !backward, along_k = !transposes && !backward;
    Node *filters = spread_tiles(t, TRANSFORM_FILTER, transposes ? node_permute(w, TN_DIMS(3, 1, 2, 0)) : w);
    LIST_PUSH(&c->plan->arena, c->plan->packs, under_reshapes(filters));
    Node *products = tile_products(t, activation_tiles(t, t->source, TRANSFORM_INPUT), true,
                                   along_k ? filters : node_move_axis(filters, 1, 2), along_k);
    int64_t depth = t->size * t->size * t->in_planes;
    tn_dims shape = TN_DIMS(c->batch, t->sweeps[0].outputs, t->sweeps[1].outputs, t->out_planes);
    Node *inputs[] = {node_slice(gather_tiles(t, products), 0, 0, 1, t->tiles),
                      node_reshape(windows(c, t->source, t->sweeps), TN_DIMS(dims_product(&shape, 0, 3), depth)),
                      node_reshape(backward ? node_permute(w, TN_DIMS(3, 1, 2, 0)) : w, TN_DIMS(t->out_planes, depth))};
    Node *y = transform(t, TRANSFORM_OUTPUT, t->outputs, shape, inputs, COUNT_OF(inputs));
    return (Placed){.node = node_reshape(y, dims_insert(shape, 3, 1)), .order = channels_last(2)};
}

static Placed weight_gradient(const Tiling *t) {
    Node *x = node_move_axis(activation_tiles(t, ROLE_X, TRANSFORM_INPUT), 1, 2);
    Node *y = node_move_axis(activation_tiles(t, ROLE_Y, TRANSFORM_OUTPUT_GRADIENT), 1, 2);
    Node *tiles = gather_tiles(t, tile_products(t, y, false, x, false));
    tn_dims shape = TN_DIMS(t->out_planes, t->size, t->size, t->in_planes);
    Node *w = transform(t, TRANSFORM_FILTER_GRADIENT, t->size, shape, &tiles, 1);
    return (Placed){.node = node_reshape(w, dims_insert(shape, 0, 1)), .order = window_then_planes(2)};
}

static bool applies(const Contraction *c) {
    bool fits = c->spatial == 2 && c->groups == 1 && c->operand_type == TN_F32 &&
                c->instruction->operands == OPERANDS_PLAIN && (c->forward[0].size == 3 || c->forward[0].size == 5);
    for (int axis = 0; axis < 2 && fits; axis++)
        fits = c->forward[axis].size == c->forward[0].size && c->forward[axis].stride == 1 &&
               c->forward[axis].dilation == 1;
    return fits;
}

Placed lower_winograd(const Contraction *c) {
    const Target *target = &c->plan->target;
    if (target->winograd == CHOICE_NEVER || !applies(c))
        return (Placed){0};
    /* A work-item holds a whole tile. */
    bool has_room = target->is_cpu || target->card->registers >= 2 * MOST_POINTS * MOST_POINTS;
    Tiling t = tiling_of(c, c->forward[0].size == 5 && has_room ? MOST_POINTS : 6);
    int64_t rows = c->batch * t.sweeps[0].outputs * t.sweeps[1].outputs;
    GemmSchedule fused = fused_schedule(&t);
    double apart = tiled_cycles(&t), together = fused.instruction ? fused_cycles(&t, &fused) : INFINITY;
    if (target->winograd == CHOICE_ALWAYS || together < apart)
        t.fused = fused;
    if (target->winograd != CHOICE_ALWAYS &&
        !(fmin(apart, together) < WORTHWHILE * cycles_of(c, 1, rows, c->window_size * t.in_planes, t.out_planes)))
        return (Placed){0};
    return c->role == ROLE_W ? weight_gradient(&t) : correlate(&t);
}
