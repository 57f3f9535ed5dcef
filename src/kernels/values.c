/* A node's value at a position, as statements. It walks down the formula: operations emit themselves, views change the
 * position, and the task's inputs end the walk with a load. So nothing between inputs and members touches memory. */
#include "base/hash.h"
#include "base/integer.h"
#include "graph/scalar.h"
#include "kernels/emitter.h"

#include <inttypes.h>

enum { UNROLLED_REDUCTION = 9 };

static uint64_t value_key(const Node *node, Index position, const char *mask) {
    uint64_t key = hash_mix(index_hash(position), (uint64_t)node->id);
    return mask ? hash_string(key, mask) : key;
}

void provide_value(Emitter *e, const Node *node, Index position, Operand value) {
    remember(e, value_key(node, position, NULL), value);
}

static Operand constant(Emitter *e, tn_dtype type, Scalar value) {
    return (Operand){literal(e, type, value), 1};
}

static int lanes_at(const Emitter *e, Index position) {
    return index_uses(position) & USES_LANE ? e->lanes : 1;
}

static Operand lane_by_lane(Emitter *e, const Node *node, Index position, const char *mask) {
    Text parts = {.arena = e->arena};
    for (int lane = 0; lane < e->lanes; lane++) {
        Operand part = emit_value(e, node, index_at_lane(&e->algebra, position, lane), mask);
        text_printf(&parts, "%s%s", lane ? ", " : "", part.text);
    }
    e->scattered++;
    const char *type = value_type(e, node->type, e->lanes);
    return (Operand){bind(e, type, FORMAT(e, "(%s)(%s)", type, text_string(&parts))), e->lanes};
}

static Operand emit_iota(Emitter *e, const Node *node, Index position, const char *mask) {
    int lanes = lanes_at(e, position);
    if (lanes > 1 && !index_is_contiguous(&e->algebra, position, &position))
        return lane_by_lane(e, node, position, mask);
    tn_dtype counted = counter_type(node->size)[0] == 'l' ? TN_I64 : TN_I32;
    const char *type = value_type(e, counted, lanes);
    Text text = {.arena = e->arena};
    text_printf(&text, "(%s)(%s)", value_type(e, counted, 1), index_text(e, position));
    if (lanes > 1)
        text_printf(&text, " + (%s)(0", type);
    for (int lane = 1; lane < lanes; lane++)
        text_printf(&text, ", %d%s", lane, lane == lanes - 1 ? ")" : "");
    return emit_cast(e, (Operand){bind(e, type, text_string(&text)), lanes}, counted, node->type);
}

/* Arithmetic on 16-bit numbers stays in f32 within a kernel, but a comparison must see what memory would hold. */
static Operand as_compared(Emitter *e, const Node *node, Operand value) {
    bool is_exact = !type_is_half(node->type) || node->op == OP_CONST || task_reads(e->task, node);
    return is_exact ? value : emit_cast(e, value, TN_F32, node->type);
}

static Operand emit_elementwise(Emitter *e, const Node *node, Index position, const char *mask) {
    Operand in[3] = {{0}};
    for (int i = 0; i < node->input_count; i++)
        in[i] = emit_value(e, node->inputs[i], position, mask);
    for (int i = 0; i < node->input_count && op_is_comparison(node->op); i++)
        in[i] = as_compared(e, node->inputs[i], in[i]);
    if (node->op == OP_COPY)
        return in[0];
    if (node->op == OP_CAST)
        return emit_cast(e, in[0], node->inputs[0]->type, node->type);
    if (node->op == OP_WHERE)
        return emit_select(e, node->type, in[0], in[1], in[2]);
    return emit_operation(e, node->op, node->inputs[0]->type, in[0], in[node->input_count > 1]);
}

static Operand emit_view(Emitter *e, const Node *node, Index position, const char *mask) {
    ViewSource source = view_source(e, node, position);
    if (source.splits_lanes)
        return lane_by_lane(e, node, position, mask);
    Operand value = emit_value(e, node->inputs[0], source.position, both(e, mask, source.condition));
    if (!source.condition)
        return value;
    return emit_select(e, node->type, (Operand){source.condition, 1}, value, constant(e, node->type, node->attr.value));
}

static Operand declare(Emitter *e, const char *prefix, tn_dtype type, int lanes, Scalar value) {
    Operand variable = {fresh_name(e, prefix), lanes};
    emit_line(e, "%s %s = %s;", value_type(e, type, lanes), variable.text, literal(e, type, value));
    return variable;
}

static Operand emit_concat(Emitter *e, const Node *node, Index position, const char *mask) {
    ViewSource *sources = ARENA_NEW(e->arena, ViewSource, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        sources[i] = part_source(e, node, i, position);
        if (sources[i].splits_lanes)
            return lane_by_lane(e, node, position, mask);
        if (!sources[i].condition)
            return emit_value(e, node->inputs[i], sources[i].position, mask);
    }
    Operand result;
    if (emit_joined_load(e, node, position, mask, &result))
        return result;
    result = declare(e, "joined", node->type, lanes_at(e, position), (Scalar){0});
    for (int i = 0; i < node->input_count; i++) {
        emit_open(e, "if (%s)", sources[i].condition);
        Operand part = emit_value(e, node->inputs[i], sources[i].position, mask);
        emit_line(e, "%s = %s;", result.text, part.text);
        emit_close(e);
    }
    return result;
}

static Operand emit_gather(Emitter *e, const Node *node, Index position, const char *mask) {
    Operand index = emit_value(e, node->inputs[1], position, mask);
    if (index.lanes > 1)
        return lane_by_lane(e, node, position, mask);
    int axis = node->attr.axis;
    int64_t length = node->inputs[0]->shape.at[axis], stride = dims_stride(&node->shape, axis);
    const char *inside = bind(e, "int", FORMAT(e, "(ulong)%s < %" PRId64 "u", index.text, length));
    const char *picked = bind(e, counter_type(length), FORMAT(e, "%s ? %s : 0", inside, index.text));
    Around parts = split_around(e, position, node->shape.at[axis], stride);
    parts.at = index_variable(&e->algebra, picked, length, 0);
    Operand value = emit_value(e, node->inputs[0], join_around(e, parts, length, stride), mask);
    return emit_select(e, node->type, (Operand){inside, 1}, value, constant(e, node->type, (Scalar){0}));
}

static Operand emit_unpack(Emitter *e, const Node *node, Index position, const char *mask) {
    Operand value;
    if (lanes_at(e, position) > 1)
        return emit_unpacked_load(e, node, position, mask, &value) ? value : lane_by_lane(e, node, position, mask);
    int64_t bits = node->attr.step;
    Operand byte = emit_value(e, node->inputs[0], index_quotient(&e->algebra, position, 8 / bits), mask);
    const char *type = value_type(e, node->type, 1),
               *field = index_text(e, index_remainder(&e->algebra, position, 8 / bits));
    return (Operand){bind(e, type,
                          FORMAT(e, "(%s)((%s >> (int)(%s) * %d & %d) ^ %d) - %s", type, byte.text, field, (int)bits,
                                 (1 << bits) - 1, (int)node->attr.start, literal(e, node->type, node->attr.value))),
                     1};
}

/* Opens a loop over run number `run` of an axis. */
static Index open_run(Emitter *e, Index run, int64_t chunk, int64_t length, Index *offset) {
    const char *k = fresh_name(e, "k"), *type = counter_type(length + chunk), *first = "0";
    const char *end = FORMAT(e, "%" PRId64, length);
    if (chunk < length) {
        first = bind(e, type, index_text(e, index_combine(&e->algebra, run, chunk, index_constant(0))));
        end = bind(e, type,
                   FORMAT(e, "%s + %" PRId64 " < %s ? %s + %" PRId64 " : %s", first, chunk, end, first, chunk, end));
    } else if (length <= SHORT_REDUCTION && e->program->rung == RUNG_TUNED) {
        emit_line(e, "#pragma unroll %d", length == 25 ? 5 : 4);
    }
    emit_open(e, "for (%s %s = %s; %s < %s; %s++)", type, k, first, k, end, k);
    *offset = index_variable(&e->algebra, bind(e, type, FORMAT(e, "%s - %s", k, first)), min64(chunk, length), 0);
    return index_variable(&e->algebra, k, length, 0);
}

typedef struct Tally {
    Operand value, position;
} Tally;

static Tally add_to_tally(Emitter *e, const Node *node, Tally tally, Operand value, Index offset) {
    tn_dtype type = node->inputs[0]->type;
    Operand combined = emit_operation(e, reduction_combiner(node->op), type, tally.value, value);
    if (op_finds_position(node->op)) {
        /* The best so far changes only for a better value or the first NaN. */
        Operand stays = emit_operation(e, OP_EQUAL, type, combined, tally.value);
        Operand here = {FORMAT(e, "(%s)(%s)", value_type(e, node->type, 1), index_text(e, offset)), 1};
        here = emit_select(e, node->type, emit_operation(e, OP_EQUAL, type, tally.value, tally.value), here,
                           tally.position);
        tally.position = emit_select(e, node->type, stays, tally.position, here);
    }
    tally.value = combined;
    return tally;
}

static Operand emit_moment(Emitter *e, const Node *node, Around parts, int lanes, const char *mask) {
    const Node *x = node->inputs[0];
    int64_t length = x->shape.at[1], stride = x->shape.at[2];
    Index run = parts.at, offset;
    TotalList totals = {0};
    add_totals(e->arena, &totals, node);
    parts.at = index_combine(&e->algebra, run, reduction_run(node), index_constant(0));
    for (int i = 0; i < totals.count; i++) {
        totals.at[i].pivot = emit_value(e, x, join_around(e, parts, length, stride), mask);
        totals.at[i].value = declare(e, "total", node->type, lanes, (Scalar){0});
    }
    parts.at = open_run(e, run, reduction_run(node), length, &offset);
    for (int i = 0; i < totals.count; i++)
        total_accumulate(e, &totals.at[i], join_around(e, parts, length, stride), mask);
    emit_close(e);
    return total_result(e, totals, node, run);
}

static Operand emit_reduction(Emitter *e, const Node *node, Index position, const char *mask) {
    const Node *x = node->inputs[0];
    int64_t length = x->shape.at[1], stride = x->shape.at[2];
    Around parts = split_around(e, position, node->shape.at[1], stride);
    if (index_uses(parts.at) & USES_LANE)
        return lane_by_lane(e, node, position, mask);
    if (op_is_moment(node->op))
        return emit_moment(e, node, parts, lanes_at(e, position), mask);
    Tally tally = {.position = constant(e, node->type, (Scalar){0})};
    Index offset;
    if (length <= UNROLLED_REDUCTION && !node->attr.chunk) {
        for (int64_t k = 0; k < length; k++) {
            parts.at = index_constant(k);
            Operand value = emit_value(e, x, join_around(e, parts, length, stride), mask);
            tally = k ? add_to_tally(e, node, tally, value, parts.at) : (Tally){value, tally.position};
        }
        return op_finds_position(node->op) ? tally.position : tally.value;
    }
    tally.value = declare(e, "total", x->type, lanes_at(e, position), reduction_identity(node->op, x->type));
    if (op_finds_position(node->op))
        tally.position = declare(e, "place", node->type, tally.value.lanes, (Scalar){0});
    parts.at = open_run(e, parts.at, reduction_run(node), length, &offset);
    Tally next = add_to_tally(e, node, tally, emit_value(e, x, join_around(e, parts, length, stride), mask), offset);
    emit_line(e, "%s = %s;", tally.value.text, next.value.text);
    if (op_finds_position(node->op))
        emit_line(e, "%s = %s;", tally.position.text, next.position.text);
    emit_close(e);
    return op_finds_position(node->op) ? tally.position : tally.value;
}

/* Only the plain rung, which has no vectors, computes single elements of products and scatters. */
static Operand emit_product(Emitter *e, const Node *node, Index position) {
    int64_t groups = node->shape.at[1], rows = node->shape.at[2], columns = node->shape.at[3];
    int64_t depth = node->inputs[0]->shape.at[2];
    Around cell = split_around(e, position, rows, columns), matrix = split_around(e, cell.outer, groups, 1);
    Operand sum = declare(e, "total", node->type, 1, (Scalar){0});
    Index offset, k = open_run(e, matrix.outer, node->attr.chunk, depth, &offset);
    Operand a = emit_value(e, node->inputs[0], join_around(e, (Around){matrix.at, cell.at, k}, rows, depth), NULL);
    Operand b =
        emit_value(e, node->inputs[1], join_around(e, (Around){matrix.at, cell.inner, k}, columns, depth), NULL);
    emit_line(e, "%s += %s * %s;", sum.text, a.text, b.text);
    emit_close(e);
    if (node->input_count > 2)
        emit_line(e, "%s = %s < %" PRId64 " - %s ? %s : 0;", sum.text, index_text(e, cell.at), rows,
                  emit_value(e, node->inputs[2], index_constant(0), NULL).text, sum.text);
    return sum;
}

static Operand emit_scattered_sum(Emitter *e, const Node *node, Index position) {
    int axis = node->attr.axis;
    int64_t count = node->inputs[0]->shape.at[axis], stride = dims_stride(&node->shape, axis);
    Around parts = split_around(e, position, node->shape.at[axis], stride);
    const char *own = bind(e, "long", index_text(e, parts.at));
    Operand sum = declare(e, "total", node->type, 1, (Scalar){0});
    Index offset;
    parts.at = open_run(e, index_constant(0), count, count, &offset);
    Index source = join_around(e, parts, count, stride);
    emit_open(e, "if (%s == %s)", emit_value(e, node->inputs[1], source, NULL).text, own);
    emit_line(e, "%s = %s;", sum.text,
              emit_operation(e, OP_ADD, node->type, sum, emit_value(e, node->inputs[0], source, NULL)).text);
    emit_close(e);
    emit_close(e);
    return sum;
}

static Operand compute_value(Emitter *e, const Node *node, Index position, const char *mask) {
    Operand loaded;
    if (task_reads(e->task, node))
        return emit_load(e, node, position, mask, &loaded) ? loaded : lane_by_lane(e, node, position, mask);
    if (op_is_elementwise(node->op))
        return emit_elementwise(e, node, position, mask);
    if (op_is_view(node->op))
        return emit_view(e, node, position, mask);
    switch (node->op) {
    case OP_CONST: return constant(e, node->type, node->attr.value);
    case OP_IOTA: return emit_iota(e, node, position, mask);
    case OP_CONCAT: return emit_concat(e, node, position, mask);
    case OP_GATHER: return emit_gather(e, node, position, mask);
    case OP_UNPACK: return emit_unpack(e, node, position, mask);
    case OP_SCATTER: return emit_scattered_sum(e, node, position);
    case OP_TRANSFORM: return emit_transformed(e, node, position);
    case OP_GEMM: return emit_product(e, node, position);
    default: return emit_reduction(e, node, position, mask);
    }
}

Operand emit_value(Emitter *e, const Node *node, Index position, const char *mask) {
    Operand value;
    /* A position without a guard is in range wherever the mask is false, so its value serves every mask. */
    mask = index_uses(position) & USES_GUARD ? mask : NULL;
    uint64_t key = value_key(node, position, mask);
    if (!recall(e, key, &value)) {
        value = compute_value(e, node, position, mask);
        remember(e, key, value);
    }
    return value;
}

void emit_members(Emitter *e, bool wide, Index position) {
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < e->task->members.count; i++) {
            const Member *member = &e->task->members.at[i];
            if (!member->written || (member->stage == STAGE_WIDE) != wide || (wide && member->phase != e->phase))
                continue;
            Operand value = emit_value(e, member->node, position, NULL);
            if (pass)
                emit_store(e, member->node, position, value);
        }
}
