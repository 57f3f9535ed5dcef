/* Depthwise filters of stride 1. As a reduction, they would load each input once for every weight. Here a work-item
 * owns a strip of neighbouring outputs for a vector of channels, so each input that it loads meets several weights. It
 * emits
 *
 *     for each piece of a row of the filter
 *         weights[j] = b(j);                          into registers
 *         for each input i that the strip meets
 *             sums[i - j] += a(i) * weights[j];       unrolled over j
 *     out[strip] = epilogue(sums); */
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

enum { WIDEST = 8, WIDEST_PIECE = 13, CPU_STRIPS = 32, ITEMS_FOR_UNIT = 512 };

static int64_t largest_divisor(int64_t length, int64_t most) {
    while (length % most)
        most--;
    return most;
}

static Index cell_of(Emitter *e, const Node *node, Index example, Index row, Index column, Index channel) {
    const int64_t *shape = node->shape.at;
    return index_combine(&e->algebra, join_around(e, (Around){example, row, column}, shape[1], shape[2]), shape[3],
                         channel);
}

/* The strip starts at `place`, which is (example, row, column). */
static void add_piece(Emitter *e, Around place, Index channel, const Operand *sums, int strip, int piece) {
    const Node *x = e->task->anchor->inputs[0], *filter = e->task->anchor->inputs[1];
    Algebra *algebra = &e->algebra;
    Index row = index_variable(algebra, "row", filter->shape.at[1], 0);
    Index first = index_combine(algebra, index_variable(algebra, "piece", filter->shape.at[2] / piece, 0), piece,
                                index_constant(0));
    Operand weights[WIDEST_PIECE];
    for (int j = 0; j < piece; j++)
        weights[j] = emit_value(
            e, filter,
            cell_of(e, filter, place.outer, row, index_combine(algebra, first, 1, index_constant(j)), channel), NULL);
    for (int i = 0; i < strip + piece - 1; i++) {
        ViewSource source = {0};
        Index column = index_combine(algebra, index_combine(algebra, place.inner, 1, first), 1, index_constant(i));
        column = within(e, &source, column, x->shape.at[2]);
        Operand value =
            emit_value(e, x, cell_of(e, x, place.outer, index_combine(algebra, place.at, 1, row), column, channel),
                       source.condition);
        for (int j = (int)max64(i - strip + 1, 0); j <= i && j < piece; j++)
            emit_line(e, "%s += %s * %s;", sums[i - j].text, value.text, weights[j].text);
    }
}

static int64_t write_correlation(Emitter *e) {
    const Node *node = e->task->anchor;
    const Target *target = &e->program->plan->target;
    const int64_t *shape = node->shape.at, *filter = node->inputs[1]->shape.at;
    int strip = (int)ceil_div(shape[2], ceil_div(shape[2], WIDEST));
    int piece = (int)(filter[2] <= WIDEST_PIECE ? filter[2] : largest_divisor(filter[2], WIDEST));
    int64_t strips = ceil_div(shape[2], strip), vectors = shape[3] / e->lanes,
            count = shape[0] * shape[1] * strips * vectors;
    bool is_too_wide = e->lanes * (strip + piece) > target->card->registers * 3 / 8 ||
                       count < (int64_t)target->compute_units * ITEMS_FOR_UNIT;
    if (shape[3] % e->lanes || (e->lanes > 1 && !target->is_cpu && is_too_wide))
        return 0;
    Index i;
    int64_t groups = open_each(e, count, node->inputs[1]->size / shape[0] / shape[3] > 1024 ? 1 : CPU_STRIPS, &i);
    Around place = split_around(e, index_quotient(&e->algebra, i, vectors), shape[1], strips);
    Index channel = lanes_of(e, index_remainder(&e->algebra, i, vectors));
    place.inner = index_combine(&e->algebra, place.inner, strip, index_constant(0));
    Operand sums[WIDEST];
    for (int j = 0; j < strip; j++) {
        sums[j] = (Operand){fresh_name(e, "sum"), e->lanes};
        emit_line(e, "%s %s = 0;", value_type(e, node->type, e->lanes), sums[j].text);
    }
    emit_line(e, "#pragma unroll 1");
    emit_open(e, "for (int row = 0; row < %" PRId64 "; row++)", filter[1]);
    emit_line(e, "#pragma unroll 1");
    emit_open(e, "for (int piece = 0; piece < %" PRId64 "; piece++)", filter[2] / piece);
    add_piece(e, place, channel, sums, strip, piece);
    emit_close(e);
    emit_close(e);
    for (int j = 0; j < strip; j++) {
        ViewSource inside = {0};
        Index column = within(e, &inside, index_combine(&e->algebra, place.inner, 1, index_constant(j)), shape[2]);
        Index position = cell_of(e, node, place.outer, place.at, column, channel);
        emit_open(e, "if (%s)", inside.condition ? inside.condition : "1");
        provide_value(e, node, position, sums[j]);
        emit_members(e, true, position);
        emit_close(e);
    }
    emit_close(e);
    return groups;
}

static bool is_correlation(const Node *node) {
    return node->op == OP_CORRELATE;
}

static void describe_correlation(Text *text, const Plan *plan, const Task *task) {
    const int64_t *shape = task->anchor->shape.at, *filter = task->anchor->inputs[1]->shape.at;
    (void)plan;
    text_printf(text, " %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " by %" PRId64 "x%" PRId64, shape[0], shape[1],
                shape[2], shape[3], filter[1], filter[2]);
}

const TaskKind task_correlation = {.name = "depthwise",
                                   .is_anchor = is_correlation,
                                   .reads_memory = true,
                                   .has_epilogue = true,
                                   .describe = describe_correlation,
                                   .write_body = write_correlation};
