/* A product with a few rows, which is bound by reading B once, so nothing is staged. Some work-items share the depth of
 * a block of columns, and each meets every row in its registers. It emits
 *
 *     for (k = rank; k < depth; k += block_items)
 *         sums[row][column] += a(row, k) * b(column, k);      b may unpack small weights
 *     shares[row][column][item] = sums[row][column];          in local memory; then a barrier
 *     out[row][column] = epilogue(sum of the block's shares);
 *
 * Vectors run the way that B lies. */
#include "base/integer.h"
#include "kernels/skeletons.h"

#include <inttypes.h>

enum { MOST_SUMS = 32 };

typedef struct Matvec {
    Emitter *e;
    const GemmProblem *p;
    int depth_lanes, column_lanes;
    int own;                       /* vectors of columns in a block */
    int block_items, group_blocks; /* work-items that share a block, and blocks in a work-group */
    int64_t blocks;
} Matvec;

static int sum_count(const Matvec *m) {
    return (int)m->p->rows * m->own * m->column_lanes;
}

static bool share_out(Matvec *m) {
    const GemmProblem *p = m->p;
    const Target *target = &m->e->program->plan->target;
    int group_size = m->e->program->group_size;
    m->depth_lanes = p->b_along_k ? m->e->lanes : 1;
    m->column_lanes = m->e->lanes / m->depth_lanes;
    int64_t line_bytes = (group_size + 1) * (int64_t)tn_dtype_size(m->e->task->anchor->type);
    int64_t room = target->is_cpu ? INT32_MAX : min64(min64(target->local_bytes, 48 << 10) / line_bytes, MOST_SUMS);
    if (p->depth % m->depth_lanes || p->columns % m->column_lanes || p->rows * m->column_lanes > room)
        return false;
    /* More columns share each load of A, and a CPU needs as many sums to keep its units busy. */
    m->own = target->is_cpu                                    ? (int)clamp64(8 / p->rows, 1, 4)
             : !p->b_along_k                                   ? 1
             : p->rows > 2 || m->e->task->anchor->attr.unpacks ? 4
                                                               : 2;
    while (p->columns / m->column_lanes % m->own || sum_count(m) > room)
        m->own--;
    m->blocks = p->groups * p->columns / m->column_lanes / m->own;
    /* Neighbours read neighbouring memory: at least a sub-group along the depth, or 32 bytes across it. */
    m->block_items =
        (int)min64(p->b_along_k ? min64(power_of_two_above(p->depth / m->depth_lanes), 32) : 8, group_size);
    /* With more rows, a block's sums take longer to meet. */
    int64_t wanted_groups = (p->rows > 2 ? 1 : 3) * (int64_t)target->compute_units;
    while (2 * m->block_items <= (p->b_along_k ? group_size : group_size / 2) &&
           4 * (int64_t)m->block_items <= p->depth / m->depth_lanes &&
           ceil_div(m->blocks * m->block_items, group_size) < wanted_groups)
        m->block_items *= 2;
    m->group_blocks = group_size / m->block_items;
    return true;
}

static Operand across_lanes(Emitter *e, Operand x, tn_dtype type) {
    for (; x.lanes > 1; x.lanes /= 2)
        x.text = bind(e, value_type(e, type, x.lanes / 2), FORMAT(e, "%s.lo + %s.hi", x.text, x.text));
    return x;
}

/* A GPU has no registers for a vector of each sum, and adds each lane's term in turn. */
static void add_terms(const Matvec *m, Operand sum, Operand a, Operand b) {
    Emitter *e = m->e;
    if (sum.lanes == e->lanes) {
        emit_line(e, "%s += %s * %s;", sum.text, a.text, b.text);
        return;
    }
    for (int lane = 0; lane < e->lanes; lane++)
        emit_line(e, "%s += %s * %s;", sum.text, component(e, a.text, a.lanes, lane),
                  component(e, b.text, b.lanes, lane));
}

static void write_sums(const Matvec *m, Index block, Operand *sums) {
    Emitter *e = m->e;
    const GemmProblem *p = m->p;
    const Node *node = e->task->anchor;
    int lanes = e->program->plan->target.is_cpu ? e->lanes : m->column_lanes;
    for (int i = 0; i < p->rows * m->own; i++) {
        sums[i] = (Operand){fresh_name(e, "sum"), lanes};
        emit_line(e, "%s %s = 0;", value_type(e, node->type, lanes), sums[i].text);
    }
    if (e->program->rung == RUNG_TUNED)
        emit_line(e, "#pragma unroll %d", e->program->plan->target.is_cpu ? 1 : 8 / m->own);
    emit_open(e, "for (%s k = rank; k < %" PRId64 "; k += %d)", counter_type(p->depth + m->block_items),
              p->depth / m->depth_lanes, m->block_items);
    Index k = index_variable(&e->algebra, "k", p->depth / m->depth_lanes, 0);
    k = m->depth_lanes > 1 ? lanes_of(e, k) : k;
    Index group = index_quotient(&e->algebra, block, m->blocks / p->groups);
    Operand b[4];
    for (int j = 0; j < m->own; j++) {
        Index column = index_combine(&e->algebra, block, m->own, index_constant(j));
        column = m->column_lanes > 1 ? lanes_of(e, column) : column;
        b[j] = emit_value(e, node->inputs[1], index_combine(&e->algebra, column, p->depth, k), NULL);
    }
    for (int row = 0; row < p->rows; row++) {
        Operand a = emit_value(e, node->inputs[0],
                               join_around(e, (Around){group, index_constant(row), k}, p->rows, p->depth), NULL);
        for (int j = 0; j < m->own; j++)
            add_terms(m, sums[row * m->own + j], a, b[j]);
    }
    emit_close(e);
}

/* Each sum has a line in `shares`, with a place for each work-item and one more, so that lines start in different
 * banks. */
static void write_shares(const Matvec *m, const Operand *sums, int pitch) {
    Emitter *e = m->e;
    tn_dtype type = e->task->anchor->type;
    if (m->block_items * m->group_blocks > 1) {
        int64_t bytes = (int64_t)sum_count(m) * pitch * (int64_t)tn_dtype_size(type);
        e->program->scratch_bytes = round_up(bytes, 64);
        emit_line(e, "local %s *shares = (local %s *)scratch;", memory_type(type), memory_type(type));
    } else {
        emit_line(e, "%s shares[%d];", memory_type(type), sum_count(m));
    }
    for (int i = 0; i < sum_count(m); i++) {
        Operand sum = m->depth_lanes > 1 ? across_lanes(e, sums[i], type) : sums[i / m->column_lanes];
        emit_line(e, "shares[%d + rank * %d + local_block] = %s;", i * pitch, m->group_blocks,
                  component(e, sum.text, sum.lanes, i % m->column_lanes));
    }
    if (m->block_items * m->group_blocks > 1)
        emit_line(e, "barrier(CLK_LOCAL_MEM_FENCE);");
}

static void write_results(const Matvec *m, int pitch) {
    Emitter *e = m->e;
    const GemmProblem *p = m->p;
    const Node *node = e->task->anchor;
    int width = m->own * m->column_lanes;
    emit_open(e, "for (int result = item; result < %d; result += %d)", sum_count(m) * m->group_blocks,
              m->block_items * m->group_blocks);
    emit_line(e, "int row = result / %d, within = result %% %d, which = result / %d %% %d;", width * m->group_blocks,
              width, width, m->group_blocks);
    emit_line(e, "%s own = (%s)group * %d + which;", counter_type(m->blocks + m->group_blocks),
              counter_type(m->blocks + m->group_blocks), m->group_blocks);
    emit_line(e, "%s total = 0;", memory_type(node->type));
    emit_line(e, "for (int part = 0; part < %d; part++)", m->block_items);
    emit_line(e, "    total += shares[(row * %d + within) * %d + part * %d + which];", width, pitch, m->group_blocks);
    emit_open(e, "if (own < %" PRId64 ")", m->blocks);
    Index column = index_combine(&e->algebra, index_variable(&e->algebra, "own", m->blocks, 0), width,
                                 index_variable(&e->algebra, "within", width, 0));
    Around cell = split_around(e, column, 1, p->columns);
    cell.at = index_variable(&e->algebra, "row", p->rows, 0);
    Index position = join_around(e, cell, p->rows, p->columns);
    provide_value(e, node, position, (Operand){"total", 1});
    emit_members(e, true, position);
    emit_close(e);
    emit_close(e);
}

static int64_t write_matvec(Emitter *e) {
    Matvec m = {.e = e, .p = &gemm_of(e->program->plan, e->task->anchor)->problem};
    if (!share_out(&m))
        return 0;
    int items = m.block_items * m.group_blocks, pitch = items + (items > 1);
    const char *type = counter_type(m.blocks + m.group_blocks);
    bool along_k = m.p->b_along_k;
    emit_line(e, "int rank = item %c %d, local_block = item %c %d;", along_k ? '%' : '/',
              along_k ? m.block_items : m.group_blocks, along_k ? '/' : '%', along_k ? m.block_items : m.group_blocks);
    emit_line(e, "%s block = (%s)group * %d + local_block;", type, type, m.group_blocks);
    emit_line(e, "block = block < %" PRId64 " ? block : 0;", m.blocks);
    Operand sums[MOST_SUMS];
    write_sums(&m, index_variable(&e->algebra, "block", m.blocks, 0), sums);
    write_shares(&m, sums, pitch);
    write_results(&m, pitch);
    return ceil_div(m.blocks, m.group_blocks);
}

static bool is_matvec(const Node *node) {
    return node->op == OP_GEMM && node->attr.is_thin;
}

static void describe_matvec(Text *text, const Plan *plan, const Task *task) {
    const GemmProblem *p = &gemm_of(plan, task->anchor)->problem;
    text_printf(text, " %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " %s", p->groups, p->rows, p->columns, p->depth,
                pass_name((Role)p->role));
}

const TaskKind task_matvec = {.name = "matvec",
                              .is_anchor = is_matvec,
                              .reads_memory = true,
                              .has_epilogue = true,
                              .has_barriers = true,
                              .describe = describe_matvec,
                              .operations = product_operations,
                              .has_elements = true,
                              .write_body = write_matvec};
