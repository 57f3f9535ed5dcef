/* What a product's results pass through before they leave the work-group, which saves a pass over memory for each node
 * that the planner fused behind it. It emits
 *
 *     begin_sums(m, n, product, sums)             starts a tile's column sums, such as batch norm's
 *     finish(matrix, m, n, product, sums)         computes and stores the members for one vector of results
 *     store_sums(tile, n, sums) */
#include "base/integer.h"
#include "kernels/tasks/gemm.h"

/* The skeleton keeps each total in `sums`, and their pivots after them. */
static TotalList name_totals(Emitter *e) {
    TotalList totals = task_totals(e->arena, e->task, 0);
    for (int i = 0; i < totals.count; i++) {
        totals.at[i].value = (Operand){FORMAT(e, "sums[%d]", i), e->lanes};
        totals.at[i].pivot = (Operand){FORMAT(e, "sums[%d]", totals.count + i), e->lanes};
    }
    return totals;
}

/* The position of the result `product`, which is declared to be at hand. */
static Index place_result(Emitter *e, Index matrix) {
    const int64_t *shape = e->task->anchor->shape.at;
    Around cell = {.outer = matrix, .at = index_variable(&e->algebra, "m", shape[2], 0)};
    cell.inner = coordinate(e, "n", shape[3], true, 0);
    Index position = join_around(e, cell, shape[2], shape[3]);
    provide_value(e, e->task->anchor, position, (Operand){"product", e->lanes});
    return position;
}

static const char *begin_sums(Emitter *e) {
    TotalList totals = name_totals(e);
    Index position = place_result(e, index_constant(0));
    for (const Total *total = totals.at; total < totals.at + totals.count; total++) {
        emit_line(e, "%s = 0;", total->value.text);
        if (total->power)
            emit_line(e, "%s = %s;", total->pivot.text, emit_value(e, total->node->inputs[0], position, NULL).text);
    }
    return text_string(&e->code);
}

static const char *finish(Emitter *e) {
    const int64_t *shape = e->task->anchor->shape.at;
    TotalList totals = name_totals(e);
    Index position = place_result(e, index_variable(&e->algebra, "matrix", shape[0] * shape[1], 0));
    for (int i = 0; i < totals.count; i++)
        total_accumulate(e, &totals.at[i], position, NULL);
    emit_members(e, true, position);
    return text_string(&e->code);
}

static const char *store_sums(Emitter *e, const Product *product) {
    int64_t columns = product->problem->columns;
    Index run = index_variable(&e->algebra, "tile", ceil_div(product->problem->rows, product->schedule.tile_m), 0);
    Index position = index_combine(&e->algebra, run, columns, coordinate(e, "n", columns, true, 0));
    provide_totals(e, name_totals(e), position, run);
    emit_members(e, false, position);
    return text_string(&e->code);
}

int write_epilogue(const Product *product) {
    Scope scope = product->schedule.instruction->scope;
    int most = scope == SCOPE_CORE ? register_lanes(product) : scope == SCOPE_ITEM ? 4 : 8;
    int lanes = (int)gcd64(product->problem->columns, min64(widest_lanes(product->program, product->task), most));
    Emitter *parts[3];
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] = emitter_create(product->program, product->task, lanes);
    TotalList totals = name_totals(parts[0]);
    bool has_pivots = false;
    for (int i = 0; i < totals.count; i++)
        has_pivots |= totals.at[i].power > 0;
    const Definition sizes[] = {{"OUT_LANES", lanes}, {"SUMS", totals.count}, {"HAS_PIVOTS", has_pivots}};
    write_definitions(product->source, sizes, COUNT_OF(sizes));
    text_printf(product->source,
                "typedef %s Out;\n"
                "FUNCTION void begin_sums(PARAMETERS, int m, int n, Out product, Out *sums) {\n%s}\n"
                "FUNCTION void finish(PARAMETERS, int matrix, int m, int n, Out product, Out *sums) {\n%s}\n"
                "FUNCTION void store_sums(PARAMETERS, int tile, int n, const Out *sums) {\n%s}\n",
                value_type(parts[0], product->task->anchor->type, lanes), totals.count ? begin_sums(parts[0]) : "",
                finish(parts[1]), store_sums(parts[2], product));
    return lanes;
}
