/* Reductions of [outer, length, inner]. A column is one vector of the result; a team of work-items takes turns at its
 * rows, and then adds up through local memory. Vectors run along `inner`, or if that is 1, along the rows. */
#include "base/integer.h"
#include "graph/scalar.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

typedef struct Reduction {
    Emitter *e;
    int64_t length, inner, run, runs, columns;
    int row_lanes, column_lanes, team, teams;
    LIST(const Node *) nodes;
    Operand *totals;
} Reduction;

static int choose_team(const Reduction *r) {
    int group_size = r->e->program->group_size;
    int64_t rows = min64(r->run, r->length) / r->row_lanes;
    int64_t wanted = 2 * (int64_t)r->e->program->plan->target.compute_units;
    /* Neighbouring work-items read neighbouring memory: a row's vectors, or for one column, its rows. */
    int64_t team = r->inner == 1 ? 32 : group_size / min64(power_of_two_above(r->inner / r->column_lanes), 32);
    while (team && ceil_div(r->columns * team, group_size) < wanted && 4 * team <= rows)
        team *= 2;
    while (team > 1 && 2 * team > rows)
        team /= 2;
    return (int)clamp64(team, 1, group_size);
}

static Operand combined(Emitter *e, const Node *node, Operand a, Operand b) {
    return emit_operation(e, reduction_combiner(node->op), node->type, a, b);
}

static void write_rows(Reduction *r, Around column) {
    Emitter *e = r->e;
    int64_t rows = r->length / r->row_lanes, run = min64(r->run, r->length) / r->row_lanes;
    const char *type = counter_type(rows + run + r->team);
    emit_line(e,
              "%s start = (%s)(%s) * %" PRId64 ", stop = start + %" PRId64 " < %" PRId64 " ? start + %" PRId64
              " : %" PRId64 ";",
              type, type, index_text(e, column.at), run, run, rows, run, rows);
    if (e->program->rung == RUNG_TUNED)
        emit_line(e, "#pragma unroll %d", r->nodes.count > 4 || e->program->group_size == 1 ? 1 : 4);
    emit_open(e, "for (%s row = start + turn; row < stop; row += %d)", type, r->team);
    column.at = index_variable(&e->algebra, "row", rows, 0);
    column.at = r->row_lanes > 1 ? lanes_of(e, column.at) : column.at;
    Index position = join_around(e, column, r->length, r->inner);
    for (int i = 0; i < r->nodes.count; i++) {
        Operand value = emit_value(e, r->nodes.at[i]->inputs[0], position, NULL);
        emit_line(e, "%s = %s;", r->totals[i].text, combined(e, r->nodes.at[i], r->totals[i], value).text);
    }
    emit_members(e, true, position);
    emit_close(e);
}

static Operand across_lanes(Emitter *e, const Node *node, Operand total) {
    while (total.lanes > 1) {
        int half = total.lanes / 2;
        total = combined(e, node, (Operand){FORMAT(e, "%s.lo", total.text), half},
                         (Operand){FORMAT(e, "%s.hi", total.text), half});
    }
    return total;
}

/* All the reductions go through each round together, to share its barrier. */
static void across_team(Reduction *r, int first, int count) {
    Emitter *e = r->e;
    int group_size = e->program->group_size, step = r->inner == 1 ? 1 : r->teams;
    const char **shared = ARENA_NEW(e->arena, const char *, count);
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        tn_dtype type = r->nodes.at[first + i]->type;
        shared[i] =
            FORMAT(e, "((local %s *)(scratch + %" PRId64 "))", value_type(e, type, r->column_lanes), bytes / 64);
        emit_line(e, "%s[item] = %s;", shared[i], r->totals[first + i].text);
        bytes += round_up((int64_t)group_size * r->column_lanes * max64((int64_t)tn_dtype_size(type), 4), 64);
    }
    e->program->scratch_bytes = max64(e->program->scratch_bytes, bytes);
    emit_open(e, "for (int distance = %d; distance > 0; distance /= 2)", r->team / 2);
    emit_line(e, "barrier(CLK_LOCAL_MEM_FENCE);");
    emit_open(e, "if (turn < distance)");
    for (int i = 0; i < count; i++) {
        const char *type = value_type(e, r->nodes.at[first + i]->type, r->column_lanes);
        Operand other = {bind(e, type, FORMAT(e, "%s[item + distance * %d]", shared[i], step)), r->column_lanes};
        Operand sum = combined(e, r->nodes.at[first + i], r->totals[first + i], other);
        emit_line(e, "%s[item] = %s = %s;", shared[i], r->totals[first + i].text, sum.text);
    }
    emit_close(e);
    emit_close(e);
    if (first + count < r->nodes.count)
        emit_line(e, "barrier(CLK_LOCAL_MEM_FENCE);");
}

static void gather_totals(Reduction *r) {
    Emitter *e = r->e;
    for (int i = 0; i < r->nodes.count && r->row_lanes > 1; i++) {
        const char *name = fresh_name(e, "total");
        Operand total = across_lanes(e, r->nodes.at[i], r->totals[i]);
        emit_line(e, "%s %s = %s;", value_type(e, r->nodes.at[i]->type, 1), name, total.text);
        r->totals[i] = (Operand){name, 1};
    }
    int together = (int)max64(8 / r->column_lanes, 1);
    for (int first = 0; first < r->nodes.count && r->team > 1; first += together)
        across_team(r, first, (int)min64(together, r->nodes.count - first));
}

int64_t write_reduce(Emitter *e) {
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
    r.team = choose_team(&r);
    r.teams = e->program->group_size / r.team;
    const char *type = counter_type(r.columns + r.teams);
    emit_line(e, "int turn = item %c %d;", r.inner == 1 ? '%' : '/', r.inner == 1 ? r.team : r.teams);
    emit_line(e, "%s column = (%s)group * %d + item %c %d;", type, type, r.teams, r.inner == 1 ? '/' : '%',
              r.inner == 1 ? r.team : r.teams);
    r.totals = ARENA_NEW(e->arena, Operand, e->task->members.count);
    for (int i = 0; i < e->task->members.count; i++) {
        const Node *node = e->task->members.at[i].node;
        if (e->task->members.at[i].stage != STAGE_REDUCTION)
            continue;
        r.totals[r.nodes.count] = (Operand){fresh_name(e, "total"), e->lanes};
        emit_line(e, "%s %s = %s;", value_type(e, node->type, e->lanes), r.totals[r.nodes.count].text,
                  literal(e, node->type, reduction_identity(node->op, node->type)));
        LIST_PUSH(e->arena, r.nodes, node);
    }
    Index result = index_variable(&e->algebra, "column", r.columns, 0);
    result = r.column_lanes > 1 ? lanes_of(e, result) : result;
    emit_open(e, "if (column < %" PRId64 ")", r.columns);
    write_rows(&r, split_around(e, result, r.runs, r.inner));
    emit_close(e);
    gather_totals(&r);
    emit_open(e, "if (column < %" PRId64 " && turn == 0)", r.columns);
    for (int i = 0; i < r.nodes.count; i++)
        provide_value(e, r.nodes.at[i], result, r.totals[i]);
    emit_members(e, false, result);
    emit_close(e);
    return ceil_div(r.columns, r.teams);
}
