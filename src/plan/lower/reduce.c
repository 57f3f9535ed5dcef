#include "base/integer.h"
#include "graph/scalar.h"
#include "plan/lower/lower.h"

enum { LONG_SEARCH = 1 << 14 };

static Node *reduce_runs(Op op, Node *x, int64_t chunk, tn_dtype type) {
    tn_dims shape = x->shape;
    shape.at[1] = ceil_div(shape.at[1], chunk);
    return graph_node(x->graph, op, type, shape, &x, 1, &(Attributes){.axes = 1u << 1, .chunk = chunk});
}

/* Column sums of a matrix product can be taken from each tile, before it leaves the registers. */
static int64_t rows_of_product_tile(const Plan *plan, Op op, const Node *x, const Node *origin) {
    bool fits = origin && origin->op == OP_GEMM && reduction_combiner(op) == OP_ADD && x->type == origin->type &&
                x->size == origin->size && x->shape.at[0] == 1 && x->shape.at[1] == origin->shape.at[2] &&
                x->shape.at[2] == origin->shape.at[3];
    return fits && plan->target.fuses ? gemm_of(plan, origin)->schedule.tile_m : 0;
}

/* The length of a first stage's runs, or 0 for one stage. */
static int64_t first_stage_run(const Target *target, const Node *x) {
    int64_t outer = x->shape.at[0], length = x->shape.at[1], inner = x->shape.at[2];
    /* Short runs stay in the cache while each column takes its turn, and keep rounding errors small. */
    if (target->is_cpu) {
        int64_t run = inner == 1 ? 1 << 14 : clamp64((1 << 16) / inner, 128, 4096);
        return length > 2 * run ? run : 0;
    }
    int64_t groups = outer * ceil_div(inner, 128), wanted = 6 * (int64_t)target->compute_units;
    if (2 * groups > wanted || x->size < 1 << 18)
        return 0;
    int64_t run = round_up(max64(ceil_div(length * groups, wanted), 4096 / min64(inner, 128)), 16);
    return length > 2 * run ? run : 0;
}

static Node *search_in_stages(Op op, Node *x, tn_dtype type) {
    int64_t run = 1024;
    while (run * run < x->shape.at[1])
        run *= 2;
    Node *best = reduce_runs(op == OP_ARGMAX ? OP_MAX : OP_MIN, x, run, x->type);
    Node *winner = node_reduce(op, best, 1u << 1, type);
    return node_add(node_mul(winner, node_like(winner, (double)run)),
                    node_gather(reduce_runs(op, x, run, type), winner, 1));
}

/* The mean over runs of [outer, runs, inner], of which the last may be short. */
static Node *mean_over_runs(Node *x, int64_t run, int64_t length) {
    int64_t runs = x->shape.at[1];
    Node *shares =
        node_const(x->graph, x->type, TN_DIMS(1, runs - 1, 1), (Scalar){.real = (double)run / (double)length});
    shares = node_pad(shares, 1, 0, 1, runs, (double)(length - (runs - 1) * run) / (double)length);
    Node *terms = node_mul(x, length % run ? node_broadcast(shares, x->shape) : node_like(x, 1 / (double)runs));
    return node_reduce(OP_SUM, terms, 1u << 1, x->type);
}

/* Joins the runs' moments in one pass. Their means are measured from the first one, which keeps the squares small. */
static Node *moment_in_stages(Op op, Node *x, int64_t run) {
    int64_t length = x->shape.at[1];
    Node *means = reduce_runs(OP_MEAN, x, run, x->type), *first = node_slice(means, 1, 0, 1, 1);
    Node *offsets = node_binary(OP_SUB, means, node_broadcast(first, means->shape));
    Node *shift = mean_over_runs(offsets, run, length);
    if (op == OP_MEAN)
        return node_add(first, shift);
    Node *squares = node_add(reduce_runs(OP_VARIANCE, x, run, x->type), node_mul(offsets, offsets));
    Node *variance = node_binary(OP_SUB, mean_over_runs(squares, run, length), node_mul(shift, shift));
    return node_binary(OP_MAXIMUM, variance, node_like(variance, 0));
}

Node *lower_rows(Plan *plan, Op op, Node *x, tn_dtype type, const Node *origin) {
    if (op_finds_position(op))
        return x->shape.at[1] > LONG_SEARCH ? search_in_stages(op, x, type) : node_reduce(op, x, 1u << 1, type);
    x = op == OP_MAX || op == OP_MIN ? x : widened(x);
    if (x->shape.at[1] > SHORT_REDUCTION) {
        int64_t run = rows_of_product_tile(plan, op, x, origin);
        run = run ? run : first_stage_run(&plan->target, x);
        if (run && op_is_moment(op))
            return node_cast(run < x->shape.at[1] ? moment_in_stages(op, x, run) : reduce_runs(op, x, run, x->type),
                             type);
        x = run ? reduce_runs(op, x, run, x->type) : x;
    }
    return node_cast(node_reduce(op, x, 1u << 1, x->type), type);
}

Placed lower_reduction(Plan *plan, const Node *node, const Placed *input) {
    const tn_dims *shape = &node->inputs[0]->shape;
    uint32_t axes = node->attr.axes;
    int inner_from = shape->count;
    while (!(axes >> input->order.at[inner_from - 1] & 1))
        inner_from--;
    tn_dims order = {0}, rows = TN_DIMS(1, 1, 1), kept = input->node->shape;
    for (int part = 0; part < 3; part++)
        for (int i = 0; i < shape->count; i++) {
            /* Positions count in the original order; other reductions follow memory. */
            int axis = part == 1 && op_finds_position(node->op) ? i : (int)input->order.at[i];
            if (part != (axes >> axis & 1 ? 1 : i < inner_from ? 0 : 2))
                continue;
            dims_append(&order, axis);
            rows.at[part] *= shape->at[axis];
        }
    for (int i = 0; i < shape->count; i++)
        kept.at[i] = node->shape.at[input->order.at[i]];
    Node *x = placed_in_order(input, order);
    const Node *origin = under_reshapes(x) == under_reshapes(input->node) ? input->origin : NULL;
    Placed result = *input;
    x = node_reshape(x, rows);
    /* The sums of small weights, by which a zero point is taken out of their product, last like a pack. */
    bool lasts = input->is_unpacked && node->op == OP_SUM && !type_is_half(x->type) && rows.at[1] > SHORT_REDUCTION &&
                 rows.at[1] <= LONG_SEARCH;
    x = lasts ? node_reduce(OP_SUM, x, 1u << 1, node->type) : lower_rows(plan, node->op, x, node->type, origin);
    if (lasts)
        LIST_PUSH(&plan->arena, plan->packs, x);
    result.node = node_reshape(x, kept);
    result.width = rows.at[1] <= SHORT_REDUCTION && input->width == WIDTH_NARROW ? WIDTH_NARROW : WIDTH_ANY;
    return result;
}

/* Each element sums the few window entries that lie on it, so no two work-items write one place. */
Placed lower_fold(Plan *plan, const Node *node, const Placed *input) {
    const Attributes *attr = &node->attr;
    Placed result = *input;
    tn_dims order = dims_remove(input->order, position_of(input->order, attr->axis + 1));
    int axis = 0;
    while (order.at[axis] != attr->axis)
        axis++;
    Node *x = placed_in_order(input, dims_insert(order, axis + 1, attr->axis + 1));
    for (int i = 0; i < order.count; i++)
        order.at[i] -= order.at[i] > attr->axis;
    int64_t windows = x->shape.at[axis], size = x->shape.at[axis + 1], length = node->shape.at[attr->axis];
    tn_dims shape = dims_remove(x->shape, axis + 1), spread = x->shape;
    result.order = order;
    if (attr->dilation == 1 && (attr->step == size || windows == 1)) {
        shape.at[axis] = windows * size;
        result.node = node_pad(node_reshape(x, shape), axis, 0, 1, length, 0);
        return result;
    }
    spread.at[axis] = shape.at[axis] = length;
    spread.at[axis + 1] = attr->dilation == 1 ? ceil_div(size, attr->step) : size;
    x = graph_node(x->graph, OP_OVERLAP, x->type, spread, &x, 1,
                   &(Attributes){.axis = axis, .step = attr->step, .dilation = attr->dilation});
    tn_dims rows = TN_DIMS(dims_product(&spread, 0, axis + 1), spread.at[axis + 1], dims_stride(&spread, axis + 1));
    result.node = node_reshape(lower_rows(plan, OP_SUM, node_reshape(x, rows), x->type, NULL), shape);
    return result;
}
