/* Reductions of [outer, length, inner]. A column is one vector of the result, and several work-items share it, so that
 * neighbours read neighbouring memory and few columns still fill the device. It emits
 *
 *     for (row = start + rank; row < stop; row += column_items)
 *         total += formula(row);              wide members are stored on the way
 *     total = across(column_items, total);    through local memory, then by shuffles within a sub-group
 *     if (rank == 0)
 *         out[column] = formula(total);
 *
 * Vectors run along `inner`, or if that is 1, along the rows. Softmax, the norms and their gradients need a row's
 * reductions for each of its elements. They repeat the first two steps as further phases, with the row in the cache. */
#include "base/integer.h"
#include "graph/scalar.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

enum { LONG_SHARE = 8 };

typedef struct Reduction {
    Emitter *e;
    int64_t length, inner, run, runs, columns;
    int row_lanes, column_lanes, column_items, group_columns;
    TotalList totals;
} Reduction;

static int choose_column_items(const Reduction *r) {
    int group_size = r->e->program->group_size;
    int64_t rows = min64(r->run, r->length) / r->row_lanes;
    int64_t wanted = 2 * (int64_t)r->e->program->plan->target.compute_units;
    /* Neighbouring work-items read neighbouring memory: a row's vectors, or for one column, its rows. */
    int64_t column_items = r->inner == 1 ? 32 : group_size / min64(power_of_two_above(r->inner / r->column_lanes), 32);
    while (column_items && ceil_div(r->columns * column_items, group_size) < wanted && 4 * column_items <= rows)
        column_items *= 2;
    /* Fewer long rows are in flight at once, so that they stay in the cache between phases. */
    while (task_phases(r->e->task) > 1 && column_items && LONG_SHARE * column_items < rows)
        column_items *= 2;
    if (r->e->program->rung == RUNG_PLAIN)
        return 1;
    while (column_items > 1 && 2 * column_items > rows)
        column_items /= 2;
    return (int)clamp64(column_items, 1, group_size);
}

/* Every work-item of a column computes the run's first element for itself, which is cheaper than sharing it. */
static void find_pivots(Reduction *r, Around column) {
    Emitter *e = r->e;
    column.at = index_combine(&e->algebra, column.at, r->run, index_constant(0));
    for (Total *total = r->totals.at; total < r->totals.at + r->totals.count; total++)
        if (total->power)
            emit_line(e, "%s = %s;", total->pivot.text,
                      emit_value(e, total->node->inputs[0], join_around(e, column, r->length, r->inner), NULL).text);
}

static void write_rows(Reduction *r, Around column) {
    Emitter *e = r->e;
    int64_t rows = r->length / r->row_lanes, run = min64(r->run, r->length) / r->row_lanes;
    const char *type = counter_type(rows + run + r->column_items);
    emit_line(e,
              "%s start = (%s)(%s) * %" PRId64 ", stop = start + %" PRId64 " < %" PRId64 " ? start + %" PRId64
              " : %" PRId64 ";",
              type, type, index_text(e, column.at), run, run, rows, run, rows);
    if (e->program->rung == RUNG_TUNED)
        emit_line(e, "#pragma unroll %d", r->totals.count > 4 || e->program->group_size == 1 ? 1 : 4);
    emit_open(e, "for (%s row = start + rank; row < stop; row += %d)", type, r->column_items);
    column.at = index_variable(&e->algebra, "row", rows, 0);
    column.at = r->row_lanes > 1 ? lanes_of(e, column.at) : column.at;
    Index position = join_around(e, column, r->length, r->inner);
    for (int i = 0; i < r->totals.count; i++)
        total_accumulate(e, &r->totals.at[i], position, NULL);
    emit_members(e, true, position);
    emit_close(e);
}

static void across_lanes(Emitter *e, Total *total) {
    Operand sum = total->value;
    while (sum.lanes > 1) {
        int half = sum.lanes / 2;
        sum = total_combine(e, total, (Operand){FORMAT(e, "%s.lo", sum.text), half},
                            (Operand){FORMAT(e, "%s.hi", sum.text), half});
    }
    total->value = (Operand){fresh_name(e, "total"), 1};
    emit_line(e, "%s %s = %s;", value_type(e, total->node->type, 1), total->value.text, sum.text);
}

/* The distance in work-items between those that share a column. */
static int rank_stride(const Reduction *r) {
    return r->inner == 1 ? 1 : r->group_columns;
}

/* Halves a column's work-items until `left` remain. All the totals go through each round together, to share its
 * barrier. */
static void through_local_memory(Reduction *r, const Total *totals, int count, int left) {
    Emitter *e = r->e;
    const char **shared = ARENA_NEW(e->arena, const char *, count);
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        tn_dtype type = totals[i].node->type;
        shared[i] =
            FORMAT(e, "((local %s *)(scratch + %" PRId64 "))", value_type(e, type, r->column_lanes), bytes / 64);
        emit_line(e, "%s[item] = %s;", shared[i], totals[i].value.text);
        bytes +=
            round_up((int64_t)e->program->group_size * r->column_lanes * max64((int64_t)tn_dtype_size(type), 4), 64);
    }
    e->program->scratch_bytes = max64(e->program->scratch_bytes, bytes);
    emit_open(e, "for (int distance = %d; distance >= %d; distance /= 2)", r->column_items / 2, left);
    emit_line(e, "barrier(CLK_LOCAL_MEM_FENCE);");
    emit_open(e, "if (rank < distance)");
    for (int i = 0; i < count; i++) {
        const char *type = value_type(e, totals[i].node->type, r->column_lanes);
        Operand other = {bind(e, type, FORMAT(e, "%s[item + distance * %d]", shared[i], rank_stride(r))),
                         r->column_lanes};
        emit_line(e, "%s[item] = %s = %s;", shared[i], totals[i].value.text,
                  total_combine(e, &totals[i], totals[i].value, other).text);
    }
    emit_close(e);
    emit_close(e);
}

/* The same rounds for the work-items that share a sub-group, with no barrier. */
static void by_shuffles(Reduction *r, int members) {
    Emitter *e = r->e;
    e->program->shuffles = e->program->uses_dialect = true;
    emit_open(e, "for (int distance = %d; distance >= %d; distance /= 2)", members / 2 * rank_stride(r),
              rank_stride(r));
    for (const Total *total = r->totals.at; total < r->totals.at + r->totals.count; total++) {
        const char *type = value_type(e, total->node->type, r->column_lanes);
        Text words = {.arena = e->arena};
        for (int lane = 0; lane < r->column_lanes; lane++)
            text_printf(&words, "%sas_%s(shuffle_xor(as_uint(%s), distance))", lane ? ", " : "",
                        value_type(e, total->node->type, 1), component(e, total->value.text, r->column_lanes, lane));
        Operand other = {bind(e, type, FORMAT(e, "(%s)(%s)", type, text_string(&words))), r->column_lanes};
        emit_line(e, "%s = %s;", total->value.text, total_combine(e, total, total->value, other).text);
    }
    emit_close(e);
}

/* Hands the first work-item's totals to all of its column's. */
static void broadcast_totals(Reduction *r) {
    Emitter *e = r->e;
    e->program->scratch_bytes =
        max64(e->program->scratch_bytes, round_up(8 * (int64_t)r->group_columns * r->totals.count, 64));
    for (int pass = 0; pass < 2; pass++) {
        emit_line(e, "barrier(CLK_LOCAL_MEM_FENCE);");
        for (int i = 0; i < r->totals.count; i++) {
            const Total *total = &r->totals.at[i];
            const char *shared = FORMAT(e, "*(local %s *)((local long *)scratch + %d + item / %d)",
                                        value_type(e, total->node->type, 1), i * r->group_columns, r->column_items);
            emit_line(e, "%s%s = %s;", pass ? "" : "if (rank == 0) ", pass ? total->value.text : shared,
                      pass ? shared : total->value.text);
        }
    }
    emit_line(e, "barrier(CLK_LOCAL_MEM_FENCE);");
}

/* Afterwards a column's first work-item has the totals; or with `for_all`, each has. */
static void gather_totals(Reduction *r, bool for_all) {
    const Program *program = r->e->program;
    const Target *target = &program->plan->target;
    bool shuffles = target->shuffles && program->rung == RUNG_TUNED && program->group_size >= target->card->lanes;
    for (int i = 0; i < r->totals.count; i++) {
        shuffles &= tn_dtype_size(r->totals.at[i].node->type) <= 4;
        if (r->row_lanes > 1)
            across_lanes(r->e, &r->totals.at[i]);
    }
    int together = (int)max64(8 / r->column_lanes, 1);
    int left = shuffles ? (int)clamp64(target->card->lanes / rank_stride(r), 1, r->column_items) : 1;
    for (int first = 0; first < r->totals.count && r->column_items > left; first += together) {
        if (first)
            emit_line(r->e, "barrier(CLK_LOCAL_MEM_FENCE);");
        through_local_memory(r, r->totals.at + first, (int)min64(together, r->totals.count - first), left);
    }
    if (left > 1 && r->totals.count)
        by_shuffles(r, left);
    if (for_all && r->column_items > left && r->totals.count)
        broadcast_totals(r);
}

static void declare_totals(Reduction *r) {
    Emitter *e = r->e;
    r->totals = task_totals(e->arena, e->task, e->phase);
    for (Total *total = r->totals.at; total < r->totals.at + r->totals.count; total++) {
        tn_dtype type = total->node->type;
        total->value = (Operand){fresh_name(e, "total"), e->lanes};
        emit_line(e, "%s %s = %s;", value_type(e, type, e->lanes), total->value.text,
                  literal(e, type, reduction_identity(total->node->op, type)));
        if (!total->power)
            continue;
        total->pivot = (Operand){fresh_name(e, "pivot"), r->column_lanes};
        emit_line(e, "%s %s = 0;", value_type(e, type, r->column_lanes), total->pivot.text);
    }
}

/* A work-item finds the position of the largest or smallest element of one whole run. */
static int64_t write_search(Emitter *e) {
    Index i;
    int64_t groups = open_each(e, e->task->anchor->size, 16, &i);
    emit_members(e, false, i);
    emit_close(e);
    return groups;
}

static int64_t write_reduce(Emitter *e) {
    const Node *anchor = e->task->anchor;
    if (op_finds_position(anchor->op))
        return e->lanes == 1 ? write_search(e) : 0;
    const tn_dims *shape = &anchor->inputs[0]->shape;
    Reduction r = {.e = e, .length = shape->at[1], .inner = shape->at[2], .run = reduction_run(anchor)};
    r.runs = anchor->shape.at[1];
    r.row_lanes = r.inner == 1 ? e->lanes : 1;
    r.column_lanes = e->lanes / r.row_lanes;
    if (r.inner % r.column_lanes || r.length % r.row_lanes || r.run % r.row_lanes)
        return 0;
    r.columns = anchor->size / r.column_lanes;
    r.column_items = choose_column_items(&r);
    r.group_columns = e->program->group_size / r.column_items;
    const char *type = counter_type(r.columns + r.group_columns);
    emit_line(e, "int rank = item %c %d;", r.inner == 1 ? '%' : '/', r.inner == 1 ? r.column_items : r.group_columns);
    emit_line(e, "%s column = (%s)group * %d + item %c %d;", type, type, r.group_columns, r.inner == 1 ? '/' : '%',
              r.inner == 1 ? r.column_items : r.group_columns);
    Index result = index_variable(&e->algebra, "column", r.columns, 0);
    result = r.column_lanes > 1 ? lanes_of(e, result) : result;
    Around column = split_around(e, result, r.runs, r.inner);
    for (int phases = task_phases(e->task); e->phase < phases; e->phase++) {
        declare_totals(&r);
        emit_open(e, "if (column < %" PRId64 ")", r.columns);
        find_pivots(&r, column);
        write_rows(&r, column);
        emit_close(e);
        gather_totals(&r, e->phase + 1 < phases);
        provide_totals(e, r.totals, result, column.at);
    }
    emit_open(e, "if (column < %" PRId64 " && rank == 0)", r.columns);
    emit_members(e, false, result);
    emit_close(e);
    return ceil_div(r.columns, r.group_columns);
}

static bool is_long_reduction(const Node *node) {
    return op_is_reduction(node->op) && !is_short_reduction(node);
}

static bool takes_like_reduction(const Plan *plan, const Task *task, const Node *node) {
    const Node *anchor = task->anchor;
    (void)plan;
    return !op_finds_position(node->op) && !op_finds_position(anchor->op) &&
           dims_equal(node->inputs[0]->shape, anchor->inputs[0]->shape) && node->attr.chunk == anchor->attr.chunk;
}

static void describe_reduction(Text *text, const Plan *plan, const Task *task) {
    const int64_t *rows = task->anchor->inputs[0]->shape.at;
    (void)plan;
    text_printf(text, " %" PRId64 "x%" PRId64 "x%" PRId64, rows[0], rows[1], rows[2]);
}

const TaskKind task_reduce = {.name = "reduce",
                              .is_anchor = is_long_reduction,
                              .streams = true,
                              .has_epilogue = true,
                              .has_barriers = true,
                              .takes_reduction = takes_like_reduction,
                              .describe = describe_reduction,
                              .has_elements = true,
                              .write_body = write_reduce};
