/* Contractions as matrix products. */
#include "base/integer.h"
#include "plan/lower/contraction.h"
#include "plan/schedule/schedule.h"

#include <string.h>

/* An operand that meets this many rows of the other is worth a pass of its own. */
enum { OFTEN = 1024 };
enum { RECENT = 8, FEW_ROWS = 4, FEW_FOR_PACK = 512, LARGE_WEIGHTS = 1 << 16 };
enum { WORTH_A_LAUNCH = 1 << 23, MANY_COLUMNS = 1 << 15 };

/* A run of a loop's steps, which lie in memory as operands do. */
static bool is_run_of_steps(Node *node) {
    node = under_reshapes(node);
    return node->op == OP_SLICE && !is_in_place(node) && node->attr.axis == 0 && node->attr.step == 1 &&
           node->inputs[0]->op == OP_RECURRENT;
}

Node *as_operand(const Contraction *c, Node *node, Width width) {
    if (is_run_of_steps(node))
        return node;
    Node *held = in_memory(node);
    if (c->operand_type == node->type)
        return held;
    if (held != node || width != WIDTH_NARROW || is_in_place(under_reshapes(node)))
        held = shared_copy(node, true);
    LIST_PUSH(&c->plan->arena, c->plan->narrow, under_reshapes(held));
    return held;
}

/* Small weights stay small: what is unpacked lasts only until its product is done. */
void note_pack(const Contraction *c, Node *weights) {
    if (c->by_role[ROLE_W] && c->by_role[ROLE_W]->is_unpacked)
        return;
    for (weights = under_views(weights); weights->op == OP_COPY; weights = under_views(weights->inputs[0]))
        LIST_PUSH(&c->plan->arena, c->plan->packs, weights);
}

GemmProblem problem_of(const Contraction *c, tn_dims a, bool a_along_k, int64_t columns, bool b_along_k) {
    return (GemmProblem){.groups = a.at[0],
                         .rows = a.at[1],
                         .columns = columns,
                         .depth = a.at[2],
                         .type = c->operand_type,
                         .operands = c->instruction->operands,
                         .a_along_k = a_along_k,
                         .b_along_k = b_along_k,
                         .window_size = (int32_t)min64(c->window_size, INT32_MAX),
                         .role = c->role};
}

/* The steps of a sequence repeat a few products, and ranking schedules takes longer than all else in a step. */
static GemmSchedule schedule_of(const Plan *plan, const GemmProblem *problem) {
    for (int i = (int)max64(plan->gemms.count - RECENT, 0); i < plan->gemms.count; i++)
        if (!plan->gemms.at[i].fusion && plan->gemms.at[i].schedule.splits &&
            !memcmp(&plan->gemms.at[i].problem, problem, sizeof *problem))
            return plan->gemms.at[i].schedule;
    return schedule_choose(&plan->target, problem);
}

static Node *sum_of_splits(const Contraction *c, Node *product, int64_t splits, tn_dims shape) {
    Node *parts = node_reshape(product, TN_DIMS(1, splits, product->size / splits));
    return node_reshape(node_cast(lower_rows(c->plan, OP_SUM, parts, product->type, NULL), c->type), shape);
}

Node *multiply_as(const Contraction *c, Node *a, Node *b, Gemm gemm) {
    Plan *plan = c->plan;
    const GemmProblem *p = &gemm.problem;
    int64_t chunk = schedule_chunk(p, &gemm.schedule), splits = ceil_div(p->depth, chunk);
    tn_dtype type = c->type == TN_F64 ? TN_F64 : TN_F32;
    Node *product = graph_node(&plan->graph, OP_GEMM, type, TN_DIMS(splits, p->groups, p->rows, p->columns),
                               (Node *[]){a, b, c->spare_rows}, c->spare_rows ? 3 : 2,
                               &(Attributes){.chunk = chunk,
                                             .gemm = plan->gemms.count,
                                             .unpacks = c->unpacks,
                                             .in_columns = c->in_columns,
                                             .fusion = (int16_t)gemm.fusion});
    LIST_PUSH(&plan->arena, plan->gemms, gemm);
    if (c->role != ROLE_W && (c->spatial || c->operand_type != c->type))
        note_pack(c, b);
    if (splits == 1 && c->role == ROLE_X && c->spatial && c->type != c->operand_type)
        LIST_PUSH(&plan->arena, plan->narrow, product);
    return sum_of_splits(c, product, splits, TN_DIMS(p->groups, p->rows, p->columns));
}

Node *multiply(const Contraction *c, Node *a, bool a_along_k, Node *b, bool b_along_k) {
    GemmProblem problem = problem_of(c, a->shape, a_along_k, b->shape.at[1], b_along_k);
    return multiply_as(c, a, b, (Gemm){problem, schedule_of(c->plan, &problem), FUSED_NOT});
}

/* Some instructions take operands at full speed only along K, and vectors transpose B only in whole squares. Is a copy
 * worth it? */
static bool wants_relayout(const Contraction *c, const Node *b, bool along_k, int64_t rows) {
    if (c->plan->target.is_cpu)
        return along_k && rows >= 512 && b->shape.at[2] % 4 && !c->unpacks;
    return c->instruction->only_along_k && !along_k && c->role != ROLE_W && rows >= OFTEN && b->shape.at[2] % 4 == 0;
}

static Node *multiply_weights(const Contraction *c, Node *a, bool a_along_k, Node *b, bool b_along_k) {
    if (!wants_relayout(c, b, b_along_k, a->shape.at[1]))
        return multiply(c, a, a_along_k, b, b_along_k);
    b = b_along_k ? node_move_axis(as_operand(c, shared_copy(node_move_axis(b, 1, 2), true), WIDTH_NARROW), 1, 2)
                  : as_operand(c, shared_copy(b, true), WIDTH_NARROW);
    return multiply(c, a, a_along_k, b, !b_along_k);
}

/* An operand without spatial axes is used as it lies. `axes` are its G, its M or N, and its K. */
static Placed as_it_lies(const Contraction *c, Role role, tn_dims axes, bool *along_k) {
    Placed held = *c->by_role[role];
    int last = 2;
    while (last > 0 && held.node->shape.at[last] == 1)
        last--;
    if (held.order.at[last] == axes.at[0] && held.node->size > held.node->shape.at[last]) {
        held.node = placed_in_order(&held, axes);
        held.order = axes;
        last = 2;
    }
    *along_k = held.order.at[last] == axes.at[2];
    return held;
}

static Node *matrix_operand(const Contraction *c, Role role, tn_dims axes, bool *along_k) {
    const int64_t meetings[] = {[ROLE_X] = c->out_planes, [ROLE_W] = c->batch, [ROLE_Y] = c->in_planes};
    Placed held = as_it_lies(c, role, axes, along_k);
    /* A stored array can't be prerounded, and rounding it in each tile slows the copy engine. */
    if (c->instruction->operands == OPERANDS_TF32 && c->instruction->staging == STAGING_ASYNC &&
        meetings[role] >= OFTEN && under_reshapes(held.node)->op == OP_STORED &&
        (*along_k || !c->instruction->only_along_k))
        held.node = shared_copy(held.node, true);
    held.node = as_operand(c, held.node, held.width);
    return placed_in_order(&held, axes);
}

/* With a few rows, tiles are mostly empty, and splitting the depth costs a launch. A GPU has registers for fewer rows
 * where its vectors run along the columns. */
static bool is_thin(const Contraction *c, bool b_along_k) {
    int64_t depth = c->role == ROLE_Y ? c->in_planes : c->out_planes;
    return c->plan->target.fuses && c->batch <= (c->plan->target.is_cpu || !b_along_k ? FEW_ROWS : 2 * FEW_ROWS) &&
           depth > SHORT_REDUCTION && depth <= 1 << 16;
}

/* With few rows, a CPU waits for its weights unless each vector's column of them is one stream. That takes a pack, and
 * so is for weights that the plan leaves alone. */
static bool wants_columns(const Contraction *c, const Node *b) {
    const Node *stored = under_views(c->by_role[ROLE_W]->node);
    return c->plan->target.is_cpu && stored->op == OP_STORED && !stored->attr.is_padded && c->batch <= FEW_FOR_PACK &&
           b->size >= LARGE_WEIGHTS && b->shape.at[1] % c->plan->target.vector_width == 0 &&
           !list_has(c->plan->root_targets, stored);
}

static Node *in_columns(const Contraction *c, Node *b) {
    const int64_t *shape = b->shape.at, lanes = c->plan->target.vector_width;
    Node *columns = node_move_axis(node_reshape(b, TN_DIMS(shape[0], shape[1] / lanes, lanes, shape[2])), 2, 3);
    columns = as_operand(c, shared_copy(columns, true), WIDTH_NARROW);
    note_pack(c, columns);
    return node_reshape(node_move_axis(columns, 3, 2), b->shape);
}

/* Where large weights lie across the depth and have few columns, a GPU needs parts of the depth to read whole lines. */
static int64_t thin_splits(const Contraction *c, const Node *b, bool b_along_k) {
    if (c->plan->target.is_cpu || b_along_k || b->size < (c->plan->target.is_forced ? LARGE_WEIGHTS : WORTH_A_LAUNCH))
        return 1;
    return gcd64(b->shape.at[2], min64(power_of_two_above(MANY_COLUMNS / (b->size / b->shape.at[2])), 16));
}

/* [G, lines, K] as [splits * G, lines, K / splits]. */
static Node *split_depth(Node *x, int64_t splits) {
    const int64_t *shape = x->shape.at;
    if (splits == 1)
        return x;
    x = node_move_axis(node_reshape(x, TN_DIMS(shape[0], shape[1], splits, shape[2] / splits)), 2, 0);
    return node_reshape(x, TN_DIMS(splits * shape[0], shape[1], shape[2] / splits));
}

/* A is read by every work-group, and needs neither the operands' type nor a layout of its own but rows. */
static Node *multiply_thin(const Contraction *c, Node *a, Node *b, bool b_along_k) {
    Plan *plan = c->plan;
    tn_dims shape = TN_DIMS(a->shape.at[0], a->shape.at[1], b->shape.at[1]);
    tn_dtype type = c->type == TN_F64 ? TN_F64 : TN_F32;
    int64_t splits = thin_splits(c, b, b_along_k);
    note_pack(c, b);
    a = split_depth(in_memory(a), splits);
    GemmProblem p = problem_of(c, a->shape, true, b->shape.at[1], b_along_k);
    GemmSchedule schedule = {target_instruction(&plan->target, OPERANDS_PLAIN), .tile_m = (int)p.rows};
    Node *product = graph_node(
        &plan->graph, OP_GEMM, type, TN_DIMS(1, p.groups, p.rows, p.columns), (Node *[]){a, split_depth(b, splits)}, 2,
        &(Attributes){.chunk = p.depth, .gemm = plan->gemms.count, .is_thin = true, .unpacks = c->unpacks});
    LIST_PUSH(&plan->arena, plan->gemms, ((Gemm){p, schedule, FUSED_NOT}));
    return sum_of_splits(c, product, splits, shape);
}

static Placed lower_matrix_product(Contraction *c) {
    bool a_along_k, b_along_k;
    if (c->role == ROLE_W) {
        Node *a = matrix_operand(c, ROLE_Y, TN_DIMS(1, 2, 0), &a_along_k);
        Node *b = matrix_operand(c, ROLE_X, TN_DIMS(1, 2, 0), &b_along_k);
        if (c->by_role[ROLE_X]->meets_transposed)
            return (Placed){.node = multiply(c, b, b_along_k, a, a_along_k), .order = TN_DIMS(0, 2, 1)};
        return (Placed){.node = multiply(c, a, a_along_k, b, b_along_k), .order = TN_DIMS(0, 1, 2)};
    }
    bool forward = c->role == ROLE_Y;
    tn_dims axes = forward ? TN_DIMS(0, 1, 2) : TN_DIMS(0, 2, 1);
    Placed weights = as_it_lies(c, ROLE_W, axes, &b_along_k);
    bool thin = is_thin(c, b_along_k);
    /* A GPU's tiles are copied as they lie, so there small weights are unpacked first. */
    c->unpacks = weights.is_unpacked && (thin || c->plan->target.is_cpu);
    /* A thin product reads B once, so a copy pays only if it is narrower, and lasts. */
    bool in_place = c->unpacks || (thin && (c->operand_type == c->type || under_views(weights.node)->op != OP_STORED));
    if (forward)
        c->by_role[ROLE_X]->meets_transposed = !b_along_k;
    Role rows = forward ? ROLE_X : ROLE_Y;
    Node *b = placed_in_order(&weights, axes);
    Node *of_bytes =
        weights.is_unpacked ? multiply_bytes(c, placed_in_order(c->by_role[rows], TN_DIMS(1, 0, 2)), b) : NULL;
    if (of_bytes)
        return (Placed){.node = of_bytes, .order = TN_DIMS(1, 0, 2)};
    c->in_columns = !thin && !in_place && wants_columns(c, b);
    if (c->in_columns) {
        b = in_columns(c, b);
        b_along_k = false;
    } else if (!in_place) {
        b = matrix_operand(c, ROLE_W, axes, &b_along_k);
    }
    if (thin)
        return (Placed){.node = multiply_thin(c, placed_in_order(c->by_role[rows], TN_DIMS(1, 0, 2)), b, b_along_k),
                        .order = TN_DIMS(1, 0, 2)};
    Node *a = matrix_operand(c, rows, TN_DIMS(1, 0, 2), &a_along_k);
    return (Placed){.node = multiply_weights(c, a, a_along_k, b, b_along_k), .order = TN_DIMS(1, 0, 2)};
}

/* GPUs copy 16 aligned bytes at a time, or for few planes 8 or 4, so planes are padded to that. */
static int64_t padded_planes(const Contraction *c, int64_t planes) {
    int64_t element = (int64_t)tn_dtype_size(c->operand_type);
    return c->plan->target.is_cpu
               ? planes
               : round_up(planes, clamp64(power_of_two_above(planes * element), max64(element, 4), 16) / element);
}

/* In a first layer with a stride, neighbouring pixels can make up the 16 bytes. Gives how many, or 1. */
static int64_t pixels_in_copy(const Contraction *c) {
    const Sweep *last = &c->forward[c->spatial - 1];
    int64_t pixels = 16 / (padded_planes(c, c->in_planes) * (int64_t)tn_dtype_size(c->operand_type));
    bool pairs =
        c->instruction->staging == STAGING_ASYNC && c->role != ROLE_X && c->groups == 1 && pixels > 1 && last->size > 1;
    return pairs && last->stride % pixels == 0 && last->dilation == 1 ? pixels : 1;
}

/* The forward sweeps, with the last one widened to whole copies. */
static void widen_sweeps(const Contraction *c, Sweep *sweeps) {
    for (int axis = 0; axis < c->spatial; axis++)
        sweeps[axis] = c->forward[axis];
    sweeps[c->spatial - 1].size = round_up(c->forward[c->spatial - 1].size, pixels_in_copy(c));
}

static Node *pad_last_axis(Node *x, int64_t length) {
    return node_pad(x, x->shape.count - 1, 0, 1, length, 0);
}

static bool adds_zeros(const Node *padded, const Node *x) {
    while (padded != x && padded->op == OP_SLICE)
        padded = padded->inputs[0];
    return padded != x;
}

/* An activation's windows, as [G, rows, window_size * planes]. */
static Node *window_operand(const Contraction *c, Role role, const Sweep *sweeps) {
    const Placed *placed = c->by_role[role];
    Node *x = placed_in_order(placed, channels_last(c->spatial));
    x = pad_last_axis(x, padded_planes(c, x->shape.at[x->shape.count - 1]));
    /* The CPU's inner loop has no tests, nor has a copy of several pixels, so there an image's border is real. */
    Node *padded = pad_for_sweeps(x, sweeps, c->spatial);
    if ((c->plan->target.is_cpu && adds_zeros(padded, x)) || (role == ROLE_X && pixels_in_copy(c) > 1))
        padded = as_operand(c, padded, placed->width);
    else
        padded = pad_for_sweeps(as_operand(c, x, placed->width), sweeps, c->spatial);
    x = windows_of(padded, sweeps, c->spatial);
    return node_reshape(x, TN_DIMS(x->shape.at[0], x->shape.at[1], x->shape.at[2] * x->shape.at[3]));
}

/* [G, Co, K..., Ci], which serves both the forward and the backward pass. */
static Node *packed_weights(const Contraction *c) {
    const Placed *placed = c->by_role[ROLE_W];
    Node *w = pad_last_axis(placed_in_order(placed, window_then_planes(c->spatial)), padded_planes(c, c->in_planes));
    w = node_pad(w, c->spatial + 1, 0, 1, round_up(w->shape.at[c->spatial + 1], pixels_in_copy(c)), 0);
    return as_operand(c, w, placed->width);
}

static Placed lower_forward(const Contraction *c) {
    Sweep sweeps[MAX_SPATIAL];
    widen_sweeps(c, sweeps);
    Node *w = packed_weights(c), *a = window_operand(c, ROLE_X, sweeps);
    /* The extra cells must be zeros in both operands, or a NaN would reach a window that doesn't hold it. */
    int64_t width = sweeps[c->spatial - 1].size, planes = w->shape.at[c->spatial + 2];
    Node *lines = node_reshape(a, TN_DIMS(a->size / width / planes, width, planes));
    lines = node_pad(node_slice(lines, 1, 0, 1, c->forward[c->spatial - 1].size), 1, 0, 1, width, 0);
    a = node_reshape(lines, a->shape);
    Node *y = multiply_weights(c, a, true, node_reshape(w, TN_DIMS(c->groups, c->out_planes, a->shape.at[2])), true);
    tn_dims shape = TN_DIMS(c->batch);
    for (int axis = 0; axis < c->spatial; axis++)
        dims_append(&shape, c->forward[axis].outputs);
    dims_append(&shape, c->groups);
    dims_append(&shape, c->out_planes);
    return (Placed){.node = node_reshape(node_move_axis(y, 0, 1), shape), .order = channels_last(c->spatial)};
}

static Node *input_gradient(const Contraction *whole, const Phases *phases) {
    Contraction c = *whole;
    Node *w = pad_last_axis(backward_weights(&c, phases, packed_weights(&c)), padded_planes(&c, c.out_planes));
    Node *a = window_operand(&c, ROLE_Y, phases->sweeps);
    int64_t count = w->shape.at[1], planes = w->shape.at[2];
    c.window_size = w->shape.at[3];
    Node *x = multiply_weights(&c, a, true, node_reshape(w, TN_DIMS(c.groups, count * planes, a->shape.at[2])), false);
    return pad_last_axis(node_reshape(x, TN_DIMS(c.groups, a->shape.at[1], count, planes)), c.in_planes);
}

static Placed lower_weight_gradient(const Contraction *c) {
    Sweep whole[MAX_SPATIAL], sweeps[MAX_SPATIAL];
    widen_sweeps(c, sweeps);
    tn_dims shape = TN_DIMS(c->groups), order = window_then_planes(c->spatial);
    for (int axis = 0; axis < c->spatial; axis++) {
        whole[axis] = (Sweep){.size = 1, .stride = 1, .dilation = 1, .outputs = c->forward[axis].outputs};
        dims_append(&shape, sweeps[axis].size);
    }
    dims_append(&shape, padded_planes(c, c->in_planes));
    Node *x = node_move_axis(window_operand(c, ROLE_X, sweeps), 1, 2);
    Node *y = node_move_axis(window_operand(c, ROLE_Y, whole), 1, 2);
    /* The weights' own order is cheaper to apply, but a tile needs enough rows, and a CPU needs plain columns. */
    bool planes_first = c->plan->target.is_cpu ? c->window_size == 1 || (c->out_planes >= 128 && c->in_planes % 16 == 0)
                                               : c->out_planes >= 128 || y->shape.at[1] >= x->shape.at[1];
    int out_axis = planes_first ? 1 : shape.count;
    Node *w = planes_first ? multiply(c, y, false, x, false) : multiply(c, x, false, y, false);
    w = node_slice(node_reshape(w, dims_insert(shape, out_axis, y->shape.at[1])), out_axis, 0, 1, c->out_planes);
    w = node_slice(w, c->spatial + planes_first, 0, 1, c->forward[c->spatial - 1].size);
    return (Placed){.node = node_slice(w, c->spatial + 1 + planes_first, 0, 1, c->in_planes),
                    .order = dims_insert(dims_remove(order, 1), out_axis, 1)};
}

static void choose_arithmetic(Contraction *c) {
    const Plan *plan = c->plan;
    c->operand_type = c->type;
    if (c->type == TN_F32 && (plan->precision == TN_PRECISION_BF16 || plan->precision == TN_PRECISION_FP16))
        c->operand_type = plan->precision == TN_PRECISION_BF16 ? TN_BF16 : TN_F16;
    c->instruction = target_instruction(&plan->target, operands_of(plan->precision, c->type));
    if (!c->instruction || (c->instruction->sums_in_f16 && is_exact_precision(plan->precision)))
        c->instruction = target_instruction(&plan->target, OPERANDS_PLAIN);
}

static Placed lower_by_kind(Contraction *c) {
    if (!c->spatial)
        return lower_matrix_product(c);
    if (c->groups > 1 && c->in_planes == 1 && c->out_planes == 1)
        return lower_depthwise(c);
    Placed fast = lower_winograd(c);
    return fast.node           ? fast
           : c->role == ROLE_Y ? lower_forward(c)
           : c->role == ROLE_X ? lower_by_phases(c, input_gradient)
                               : lower_weight_gradient(c);
}

Placed lower_contraction(Plan *plan, const Node *node, Placed *placed) {
    Contraction c = {.plan = plan, .role = (Role)node->attr.role, .type = node->type, .window_size = 1};
    const tn_dims *shapes[3];
    for (int role = 0; role < 3; role++) {
        int input = role - (role > node->attr.role);
        shapes[role] = role == node->attr.role ? &node->shape : &node->inputs[input]->shape;
        c.by_role[role] = role == node->attr.role ? NULL : &placed[node->inputs[input]->place];
    }
    c.spare_rows = node->input_count > 2 && plan->target.is_cpu ? in_memory(placed[node->inputs[2]->place].node) : NULL;
    c.spatial = node->shape.count - 3;
    c.batch = shapes[ROLE_X]->at[0];
    c.groups = shapes[ROLE_W]->at[0];
    c.out_planes = shapes[ROLE_W]->at[1];
    c.in_planes = shapes[ROLE_W]->at[2];
    const Geometry *g = &node->attr.geometry;
    for (int axis = 0; axis < c.spatial; axis++) {
        c.in_lengths[axis] = shapes[ROLE_X]->at[3 + axis];
        c.forward[axis] = (Sweep){shapes[ROLE_W]->at[3 + axis], g->stride[axis], g->dilation[axis], g->padding[axis],
                                  shapes[ROLE_Y]->at[3 + axis]};
        c.window_size *= c.forward[axis].size;
    }
    choose_arithmetic(&c);
    Placed result = lower_by_kind(&c);
    result.claim = c.role == ROLE_W ? CLAIM_WEIGHT_GRADIENT : c.spatial ? CLAIM_CONVOLUTION : CLAIM_ORDINARY;
    result.width = c.role == ROLE_W ? WIDTH_FULL : WIDTH_NARROW;
    return result;
}
