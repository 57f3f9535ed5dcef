/* Winograd's transforms. A work-item owns one tile of a vector of channels, and so needs no local memory. It emits
 *
 *     half = M * tile;        each column as it is read
 *     out = half * M^T;       each row as it is stored
 *
 * with M written out as constants, and its zeros left out. */
#include "kernels/tasks/transform.h"
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

enum { MOST_HELD = 80, CPU_TILES = 64 };

typedef Operand Square[MOST_POINTS][MOST_POINTS];

static Operand real(Emitter *e, double value) {
    return (Operand){literal(e, TN_F32, (Scalar){.real = value}), 1};
}

static Operand combination(Emitter *e, const double *factors, const Operand *values, int count) {
    Operand sum = {0};
    for (int i = 0; i < count; i++) {
        if (factors[i] == 0)
            continue;
        Operand term = factors[i] == 1
                           ? values[i]
                           : (Operand){FORMAT(e, "%s * %s", real(e, factors[i]).text, values[i].text), values[i].lanes};
        sum = sum.text ? emit_operation(e, OP_ADD, TN_F32, sum, term) : term;
    }
    return (Operand){bind(e, value_type(e, TN_F32, e->lanes), spread(e, sum, TN_F32, e->lanes)), e->lanes};
}

static Operand tile_element(Emitter *e, const Node *node, Index tile, Index cell, Index channel) {
    const Node *tiles = node->inputs[0];
    Around parts = {tile, cell, channel};
    return emit_value(e, tiles, join_around(e, parts, tiles->shape.at[1] * tiles->shape.at[2], tiles->shape.at[3]),
                      NULL);
}

/* The product of one window with the filters. It stops once nothing can change it. */
static Operand emit_stand_in(Emitter *e, const Node *node, Index pixel, Index channel) {
    int64_t depth = node->inputs[1]->shape.at[1];
    Operand sum = {fresh_name(e, "direct"), e->lanes};
    const char *k = fresh_name(e, "k");
    emit_line(e, "%s %s = 0.0f;", value_type(e, TN_F32, e->lanes), sum.text);
    emit_line(e, "#pragma unroll 1");
    emit_open(e, "for (int %s = 0; %s < %" PRId64 " && %s(%s == %s); %s++)", k, k, depth, e->lanes > 1 ? "any" : "",
              sum.text, sum.text, k);
    Index along = index_variable(&e->algebra, k, depth, 0);
    int scattered = e->scattered;
    Operand a = emit_value(e, node->inputs[1], index_combine(&e->algebra, pixel, depth, along), NULL);
    Operand b = emit_value(e, node->inputs[2], index_combine(&e->algebra, channel, depth, along), NULL);
    e->scattered = scattered; /* which is no reason for narrower vectors, here */
    emit_line(e, "%s += %s * %s;", sum.text, a.text, b.text);
    emit_close(e);
    return sum;
}

/* The number of a joined tile's cell among the pixels. Opens a block that runs only if the picture has it. */
static Index open_pixel(Emitter *e, const Node *node, Index tile, Index row, Index column) {
    int64_t size = node->attr.step, height = node->shape.at[1], width = node->shape.at[2];
    Around place = split_around(e, tile, ceil_div(height, size), ceil_div(width, size));
    ViewSource inside = {0};
    place.at = within(e, &inside, index_combine(&e->algebra, place.at, size, row), height);
    place.inner = within(e, &inside, index_combine(&e->algebra, place.inner, size, column), width);
    emit_open(e, "if (%s)", inside.condition ? inside.condition : "1");
    return join_around(e, place, height, width);
}

static void store_cell(Emitter *e, const Node *node, Index line, Index channel, Operand value) {
    Index position = index_combine(&e->algebra, line, node->shape.at[3], channel);
    provide_value(e, node, position, value);
    emit_members(e, true, position);
}

/* Opens the block for a tile that came out finite, after writing the one for a tile that didn't. */
static void open_finite(Emitter *e, const Node *node, Square y, Index tile, Index channel) {
    int size = (int)node->attr.step;
    Operand sum = y[0][0];
    for (int i = 1; i < size * size; i++)
        sum = emit_operation(e, OP_ADD, TN_F32, sum, y[i / size][i % size]);
    emit_open(e, "if (!%s(fabs(%s) < INFINITY))", e->lanes > 1 ? "all" : "", sum.text);
    emit_line(e, "#pragma unroll 1");
    emit_open(e, "for (int cell = 0; cell < %d; cell++)", size * size);
    Around cell = split_around(e, index_variable(&e->algebra, "cell", (int64_t)size * size, 0), size, 1);
    Index pixel = open_pixel(e, node, tile, cell.outer, cell.at);
    store_cell(e, node, pixel, channel, emit_stand_in(e, node, pixel, channel));
    for (int block = 0; block < 3; block++)
        emit_close(e);
    emit_open(e, "else");
}

void emit_tile_transform(Emitter *e, const Node *node, Index tile, Index channel, Cells from, Cells to) {
    Matrix m = transform_matrix(node);
    Square half, y;
    /* Spread out in memory, each cell is a stream of its own. */
    bool prefetches = e->program->plan->target.is_cpu && e->program->rung == RUNG_TUNED && !from.array && !to.array;
    e->prefetches = prefetches && transform_joins(node);
    for (int column = 0; column < m.columns; column++) {
        Operand x[MOST_POINTS];
        for (int row = 0, cell = column; row < m.columns; row++, cell += m.columns)
            x[row] = from.array ? (Operand){FORMAT(e, "%s[%" PRId64 "]", from.array, cell * from.pitch), e->lanes}
                                : tile_element(e, node, tile, index_constant(cell), channel);
        for (int row = 0; row < m.rows; row++)
            half[row][column] = combination(e, m.at[row], x, m.columns);
    }
    e->prefetches = prefetches && !transform_joins(node);
    for (int cell = 0; cell < m.rows * m.rows; cell++) {
        Operand value = y[cell / m.rows][cell % m.rows] =
            combination(e, m.at[cell % m.rows], half[cell / m.rows], m.columns);
        if (to.array)
            emit_line(e, "%s[%" PRId64 "] = %s;", to.array, cell * to.pitch, value.text);
        else if (!transform_joins(node))
            store_cell(e, node, index_combine(&e->algebra, index_constant(cell), node->shape.at[2], tile), channel,
                       value);
    }
    if (node->input_count > 1)
        open_finite(e, node, y, tile, channel);
    for (int cell = 0; cell < m.rows * m.rows && transform_joins(node); cell++) {
        Index pixel = open_pixel(e, node, tile, index_constant(cell / m.rows), index_constant(cell % m.rows));
        store_cell(e, node, pixel, channel, y[cell / m.rows][cell % m.rows]);
        emit_close(e);
    }
    if (node->input_count > 1)
        emit_close(e);
}

static int64_t write_transform(Emitter *e) {
    const Node *node = e->task->anchor;
    const Target *target = &e->program->plan->target;
    Matrix m = transform_matrix(node);
    int64_t tiles = node->inputs[0]->shape.at[0], vectors = node->shape.at[3] / e->lanes;
    int64_t held = (int64_t)e->lanes * m.rows * m.columns;
    if (node->shape.at[3] % e->lanes ||
        (e->lanes > 1 && !target->is_cpu && held > min64(MOST_HELD, target->card->registers / 3)))
        return 0;
    Index i;
    int64_t groups = open_each(e, tiles * vectors, CPU_TILES, &i);
    Index tile = index_quotient(&e->algebra, i, vectors);
    emit_tile_transform(e, node, tile, lanes_of(e, index_remainder(&e->algebra, i, vectors)), (Cells){0}, (Cells){0});
    emit_close(e);
    return groups;
}

Operand emit_transformed(Emitter *e, const Node *node, Index position) {
    Matrix m = transform_matrix(node);
    const int64_t *shape = node->shape.at;
    Around line = split_around(e, position, shape[2], shape[3]), outer = split_around(e, line.outer, shape[1], 1);
    Index tile = line.at, row = outer.outer, column = outer.at;
    if (transform_joins(node)) {
        Around down = split_around(e, outer.at, INT32_MAX, m.rows),
               across = split_around(e, line.at, INT32_MAX, m.rows);
        tile = join_around(e, (Around){outer.outer, down.at, across.at}, ceil_div(shape[1], m.rows),
                           ceil_div(shape[2], m.rows));
        row = down.inner;
        column = across.inner;
    }
    Text factors = {.arena = e->arena};
    for (int i = 0; i < m.rows * m.columns; i++)
        text_printf(&factors, "%s, ", real(e, m.at[i / m.columns][i % m.columns]).text);
    const char *down = bind(e, "int", index_text(e, row)), *across = bind(e, "int", index_text(e, column));
    Operand sum = {fresh_name(e, "total"), 1};
    emit_line(e, "float %s = 0.0f, %s_by[] = {%s};", sum.text, sum.text, text_string(&factors));
    emit_open(e, "for (int cell = 0; cell < %d; cell++)", m.columns * m.columns);
    Operand x =
        tile_element(e, node, tile, index_variable(&e->algebra, "cell", (int64_t)m.columns * m.columns, 0), line.inner);
    emit_line(e, "%s += %s_by[%s * %d + cell / %d] * %s_by[%s * %d + cell %% %d] * %s;", sum.text, sum.text, down,
              m.columns, m.columns, sum.text, across, m.columns, m.columns, x.text);
    emit_close(e);
    if (node->input_count > 1) {
        emit_open(e, "if (%s - %s != 0.0f)", sum.text, sum.text);
        Operand direct = emit_stand_in(e, node, index_quotient(&e->algebra, position, shape[3]), line.inner);
        emit_line(e, "%s = %s;", sum.text, direct.text);
        emit_close(e);
    }
    return sum;
}

static bool is_transform(const Node *node) {
    return node->op == OP_TRANSFORM;
}

static void describe_transform(Text *text, const Plan *plan, const Task *task) {
    static const char *const names[] = {"input", "filter", "output gradient", "output", "filter gradient"};
    const int64_t *tiles = task->anchor->inputs[0]->shape.at;
    (void)plan;
    text_printf(text, " %" PRId64 "x%" PRId64 " %s, %" PRId64 " to %" PRId64, tiles[0], tiles[3],
                names[task->anchor->attr.transform], tiles[1], task->anchor->attr.step);
}

const TaskKind task_transform = {.name = "winograd",
                                 .is_anchor = is_transform,
                                 .reads_memory = true,
                                 .has_epilogue = true,
                                 .describe = describe_transform,
                                 .has_elements = true,
                                 .write_body = write_transform};
