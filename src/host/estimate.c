#include "host/estimate.h"

#include "base/integer.h"
#include "graph/winograd.h"
#include "host/operations.h"

#include <float.h>
#include <math.h>

double rounding_error(tn_dtype type) {
    return type_traits[type].rounding_error;
}

/* Kernels compute 16-bit types as f32. */
static double working_error(tn_dtype type) {
    return rounding_error(type == TN_F64 ? TN_F64 : TN_F32);
}

static Scalar apply(const Node *node, Scalar a, Scalar b) {
    Scalar result;
    if (node->op == OP_CAST)
        return scalar_cast(a, node->inputs[0]->type, node->type);
    scalars_apply(node->op, node->inputs[0]->type, &a, &b, &result, 1);
    return type_is_real(node->type) ? result : scalar_cast(result, node->type, node->type);
}

/* OpenCL allows a few units in the last place for division, and up to 16 for functions. */
static double own_error(const Node *node, double value, bool inputs_exact) {
    bool inexact = (node->op >= OP_SQRT && node->op <= OP_ERF) || (node->op >= OP_DIV && node->op <= OP_ATAN2);
    if (inexact)
        return 32 * working_error(node->type) * (fabs(value) + (node->op == OP_SIN || node->op == OP_COS)) + FLT_MIN;
    bool rounds = node->op >= OP_ADD && node->op <= OP_MUL && !(inputs_exact && (float)value == value);
    return rounds ? 2 * working_error(node->type) * fabs(value) + FLT_MIN : 0;
}

/* The inputs' errors carry over as the spread of the results at the corners of their ranges. */
static Estimate estimate_operation(const Node *node, Estimate a, Estimate b) {
    Estimate result = {apply(node, a.value, b.value), isinf(a.error) || isinf(b.error) ? INFINITY : 0};
    bool exact = a.error == 0 && b.error == 0, jumps = node->op == OP_EQUAL || node->op == OP_REM;
    for (int corner = 0; corner < 4 && !exact && !isinf(result.error); corner++) {
        Scalar moved = apply(node, (Scalar){.real = a.value.real + (corner & 1 ? a.error : -a.error)},
                             (Scalar){.real = b.value.real + (corner & 2 ? b.error : -b.error)});
        if (jumps || (type_is_real(node->type) ? isnan(moved.real) : moved.integer != result.value.integer))
            result.error = INFINITY;
        else if (type_is_real(node->type))
            result.error = fmax(result.error, fabs(moved.real - result.value.real));
    }
    if (node->op == OP_DIV && b.error > 0 && 2 * b.error >= fabs(b.value.real))
        result.error = INFINITY;
    if (type_is_real(node->type))
        result.error += fabs(result.value.real) < FLT_MAX ? own_error(node, result.value.real, exact) : INFINITY;
    return result;
}

static Estimate estimate_elementwise(Estimator *estimator, const Node *node, int64_t position) {
    Estimate first = host_estimate(estimator, node->inputs[0], position);
    if (node->op != OP_WHERE) {
        Estimate second = node->input_count > 1 ? host_estimate(estimator, node->inputs[1], position) : first;
        Estimate result = estimate_operation(node, first, second);
        if (estimator->approximates && op_has_fast_form(node->op))
            result.error += 2e-5 * fabs(result.value.real);
        return result;
    }
    Estimate chosen = host_estimate(estimator, node->inputs[first.value.integer ? 1 : 2], position);
    chosen.error += first.error;
    return chosen;
}

/* Terms combined in any order. */
typedef struct Total {
    Estimate estimate;
    double magnitude, partial_sums; /* the sums of the terms' sizes, and of the running totals' sizes */
    int64_t count, winner;
} Total;

static void add_term(Total *total, Op op, tn_dtype type, Estimate term) {
    Scalar *value = &total->estimate.value;
    if (op_finds_position(op) && (!total->count || reduction_prefers(op, type, term.value, *value)))
        total->winner = total->count;
    if (!total->count++)
        *value = reduction_identity(op, type);
    scalars_apply(reduction_combiner(op), type, value, &term.value, value, 1);
    total->estimate.error = op == OP_SUM ? total->estimate.error + term.error : fmax(total->estimate.error, term.error);
    total->magnitude += type_is_real(type) ? fabs(term.value.real) : 0;
    total->partial_sums += type_is_real(type) ? fabs(value->real) : 0;
}

/* Roundings mostly cancel. Terms that repeat and have one sign can all round one way, each by a share of its total. */
static double sum_roundings(Total total) {
    return fmax(total.magnitude * (4 + 2 * sqrt((double)total.count)), total.partial_sums / 2);
}

static Estimate settle(Total total, Op op, tn_dtype type) {
    Estimate result = total.estimate;
    if (op_finds_position(op))
        return (Estimate){{total.winner}, result.error > 0 ? INFINITY : 0};
    if (!type_is_real(type))
        result.value = scalar_cast(result.value, type, type);
    else if (op == OP_SUM)
        result.error += working_error(type) * sum_roundings(total);
    else if (op == OP_PRODUCT)
        result.error =
            result.error > 0 || total.count > 64 ? INFINITY : fabs(result.value.real) * 128 * working_error(type);
    return result;
}

/* From the sums of a run's offsets from its first element, and of their squares, as kernels take them. */
static Estimate settle_moment(const Node *node, Estimate pivot, const Total *powers) {
    double count = (double)powers[0].count, unit = 8 * working_error(node->type);
    Estimate first = settle(powers[0], OP_SUM, node->type), second = settle(powers[1], OP_SUM, node->type);
    double shift = first.value.real / count, slack = first.error / count, square = second.value.real / count;
    if (node->op == OP_MEAN)
        return (Estimate){{.real = pivot.value.real + shift},
                          pivot.error + slack + unit * (fabs(pivot.value.real) + fabs(shift))};
    return (Estimate){{.real = fmax(square - shift * shift, 0)},
                      second.error / count + slack * (2 * fabs(shift) + slack) + 4 * unit * square};
}

static Estimate estimate_reduction(Estimator *estimator, const Node *node, int64_t position) {
    const Node *x = node->inputs[0];
    int64_t length = x->shape.at[1], inner = x->shape.at[2], runs = node->shape.at[1];
    int64_t first = position / inner % runs * node->attr.chunk, outer = position / inner / runs;
    Total totals[2] = {0};
    Estimate pivot = {{0}, 0};
    for (int64_t row = first; row < (runs > 1 ? min64(first + node->attr.chunk, length) : length); row++) {
        Estimate term = host_estimate(estimator, x, (outer * length + row) * inner + position % inner);
        if (!op_is_moment(node->op)) {
            add_term(totals, node->op, x->type, term);
            continue;
        }
        pivot = row == first ? term : pivot;
        double offset = term.value.real - pivot.value.real, slack = term.error + pivot.error;
        add_term(&totals[0], OP_SUM, x->type, (Estimate){{.real = offset}, slack});
        add_term(&totals[1], OP_SUM, x->type,
                 (Estimate){{.real = offset * offset}, slack * (2 * fabs(offset) + slack)});
    }
    return op_is_moment(node->op) ? settle_moment(node, pivot, totals) : settle(totals[0], node->op, x->type);
}

/* Inputs are short fractions, so matrix units lose nothing by dropping bits, and short sums are exact. Those of
 * a fused or unpacking product are computed, and not exact. */
static Estimate estimate_product(Estimator *estimator, const Node *node, int64_t position) {
    int64_t groups = node->shape.at[1], rows = node->shape.at[2], columns = node->shape.at[3];
    int64_t depth = node->inputs[0]->shape.at[2], matrix = position / columns / rows, group = matrix % groups;
    int64_t a = (group * rows + position / columns % rows) * depth, b = (group * columns + position % columns) * depth;
    int64_t first = matrix / groups * node->attr.chunk;
    Total total = {0};
    double in_f16 = 0;
    if (node->input_count > 2 &&
        position / columns % rows >= rows - host_estimate(estimator, node->inputs[2], 0).value.integer)
        return total.estimate;
    for (int64_t k = first; k < min64(first + node->attr.chunk, depth); k++) {
        Estimate x = host_estimate(estimator, node->inputs[0], a + k),
                 y = host_estimate(estimator, node->inputs[1], b + k);
        x.value = scalar_cast(x.value, node->inputs[0]->type, TN_F64);
        double term = x.value.real * y.value.real,
               inherited = x.error * fabs(y.value.real) + y.error * fabs(x.value.real);
        /* Sixty-fourths are exact in f16 up to 32. */
        in_f16 = estimator->f16_terms ? term + (k % estimator->f16_terms ? in_f16 : 0) : 0;
        double error = fabs(in_f16) > 32 ? fabs(in_f16) * rounding_error(TN_F16) : 0;
        add_term(&total, OP_SUM, node->type, (Estimate){{.real = term}, error + inherited});
    }
    bool is_exact = total.magnitude < 1 << 14 && !node->attr.fusion && !node->attr.unpacks;
    return is_exact ? total.estimate : settle(total, OP_SUM, node->type);
}

static Estimate estimate_correlation(Estimator *estimator, const Node *node, int64_t position) {
    Total total = {0};
    for (int64_t term = 0, at[2]; term < dims_product(&node->inputs[1]->shape, 1, 3); term++) {
        host_correlation_term(node, position, term, at);
        double product = host_estimate(estimator, node->inputs[0], at[0]).value.real *
                         host_estimate(estimator, node->inputs[1], at[1]).value.real;
        add_term(&total, OP_SUM, node->type, (Estimate){{.real = product}, 0});
    }
    return settle(total, OP_SUM, node->type);
}

static Estimate estimate_transform(Estimator *estimator, const Node *node, int64_t position) {
    Matrix m = transform_matrix(node);
    TileCell cell = transform_cell(node, position);
    int64_t area = (int64_t)m.columns * m.columns;
    Total total = {0};
    for (int i = 0; i < area; i++) {
        Estimate x =
            host_estimate(estimator, node->inputs[0], (cell.tile * area + i) * node->shape.at[3] + cell.channel);
        double factor = m.at[cell.row][i / m.columns] * m.at[cell.column][i % m.columns];
        add_term(&total, OP_SUM, node->type, (Estimate){{.real = factor * x.value.real}, fabs(factor) * x.error});
    }
    return settle(total, OP_SUM, node->type);
}

/* An input's rows lie whole under its views, so those are followed once for each row. */
static void read_estimated(void *user, int input, int64_t position, int count, double *values) {
    Estimator *estimator = user;
    const Node *node = estimator->attended.node->inputs[input];
    *values = scalar_real(host_estimate(estimator, node, position).value, node->type);
    Scalar value;
    for (; count > 1 && !estimator->lookup(node, position, &value, estimator->user); node = node->inputs[0])
        position = host_view_source(node, position);
    for (int i = 1; i < count && estimator->lookup(node, position + i, &value, estimator->user); i++)
        values[i] = value.real;
}

/* The terms' roundings are independent, and are allowed five times their spread. */
static Estimate estimate_attention(Estimator *estimator, const Node *node, int64_t position) {
    int length = attention_row_length(node);
    if (estimator->attended.node != node || estimator->attended.number != position / length) {
        estimator->attended.node = node;
        estimator->attended.number = position / length;
        attention_row(node, position / length, read_estimated, estimator, &estimator->attended.row);
    }
    const AttentionRow *row = &estimator->attended.row;
    double value = row->values[position % length], powers = 1e-4; /* the error of a power of 2 with a large exponent */
    if (node->attr.role == ATTENTION_LOG_SUM)
        return (Estimate){{.real = value}, powers};
    return (Estimate){{.real = value},
                      (powers + 2.5 * estimator->share_error) * sqrt(row->squares[position % length]) +
                          powers * (fabs(value) + 1)};
}

typedef struct LoopInputs {
    Estimator *estimator;
    const Node *node;
    double error, largest; /* of all that a cell has read */
} LoopInputs;

static double loop_input(void *user, int input, int64_t position) {
    LoopInputs *inputs = user;
    Estimate x = host_estimate(inputs->estimator, inputs->node->inputs[input], position);
    tn_dtype type = inputs->estimator->operand_type;
    inputs->error += x.error + (input == LOOP_WEIGHTS && x.error > 0 ? fabs(x.value.real) * rounding_error(type) : 0);
    return input == LOOP_WEIGHTS ? scalar_cast(x.value, TN_F32, type).real : x.value.real;
}

static double loop_result(void *user, LoopPart part, int64_t position) {
    LoopInputs *inputs = user;
    double value = inputs->estimator->result(inputs->estimator->user, part, position);
    inputs->largest = fmax(inputs->largest, fabs(value));
    return value;
}

/* A cell's functions have slopes of 1 at most, and its sum is of numbers no larger than the largest. */
static Estimate estimate_loop(Estimator *estimator, const Node *node, int64_t position) {
    if (node->attr.role >= LOOP_PROGRESS) {
        int64_t steps = node->inputs[1]->shape.at[0] + (is_loop_gradient(node) ? -1 : 1);
        return (Estimate){{.integer = estimator->ticket + steps}, 0};
    }
    LoopInputs inputs = {estimator, node, 0, 0};
    double value =
        loop_element(node, (LoopPart)node->attr.role, position, &(LoopReader){loop_input, loop_result, &inputs});
    return (Estimate){{.real = value}, 4 * (inputs.error + 1e-5) * (1 + inputs.largest)};
}

static Estimate estimate_indexing(Estimator *estimator, const Node *node, int64_t position) {
    const Node *x = node->inputs[0];
    int64_t inner = dims_stride(&node->shape, node->attr.axis), own = node->shape.at[node->attr.axis];
    int64_t length = x->shape.at[node->attr.axis], start = position / inner / own * length * inner + position % inner;
    if (node->op == OP_GATHER) {
        Estimate index = host_estimate(estimator, node->inputs[1], position), picked = {{0}, 0};
        if (index.value.integer >= 0 && index.value.integer < length)
            picked = host_estimate(estimator, x, start + index.value.integer * inner);
        picked.error += index.error;
        return picked;
    }
    Total total = {0};
    for (int64_t j = 0; j < length; j++) {
        Estimate index = host_estimate(estimator, node->inputs[1], start + j * inner);
        total.estimate.error += index.error;
        if (index.value.integer == position / inner % own)
            add_term(&total, OP_SUM, node->type, host_estimate(estimator, x, start + j * inner));
    }
    return settle(total, OP_SUM, node->type);
}

static Estimate estimate_concat(Estimator *estimator, const Node *node, int64_t position) {
    int64_t rows = dims_product(&node->shape, 0, node->attr.axis), row = position / (node->size / rows);
    Node *const *part = node->inputs;
    for (position %= node->size / rows; position >= (*part)->size / rows; part++)
        position -= (*part)->size / rows;
    return host_estimate(estimator, *part, row * ((*part)->size / rows) + position);
}

static Estimate estimate_unpacked(Estimator *estimator, const Node *node, int64_t position) {
    Estimate byte = host_estimate(estimator, node->inputs[0], position * node->attr.step / 8);
    return (Estimate){scalar_unpacked(node, position, byte.value.integer), byte.error};
}

static Estimate compute(Estimator *estimator, const Node *node, int64_t position) {
    if (op_is_elementwise(node->op))
        return estimate_elementwise(estimator, node, position);
    if (op_is_reduction(node->op))
        return estimate_reduction(estimator, node, position);
    switch (node->op) {
    case OP_CONST: return (Estimate){node->attr.value, 0};
    case OP_IOTA: return (Estimate){scalar_cast((Scalar){position}, TN_I64, node->type), 0};
    case OP_CONCAT: return estimate_concat(estimator, node, position);
    case OP_UNPACK: return estimate_unpacked(estimator, node, position);
    case OP_ATTENTION: return estimate_attention(estimator, node, position);
    case OP_RECURRENT: return estimate_loop(estimator, node, position);
    case OP_CORRELATE: return estimate_correlation(estimator, node, position);
    case OP_TRANSFORM: return estimate_transform(estimator, node, position);
    case OP_GEMM: return estimate_product(estimator, node, position);
    default: return estimate_indexing(estimator, node, position);
    }
}

Estimate host_estimate(Estimator *estimator, const Node *node, int64_t position) {
    Estimate known = {{0}, 0};
    for (;; node = node->inputs[0]) {
        estimator->work++;
        if (estimator->lookup(node, position, &known.value, estimator->user))
            return known;
        if (!op_is_view(node->op))
            break;
        position = host_view_source(node, position);
        if (position < 0)
            return (Estimate){node->attr.value, 0};
    }
    struct Recent *recent = &estimator->recent[node->id % COUNT_OF(estimator->recent)];
    if (recent->node != node || recent->position != position) {
        known = compute(estimator, node, position);
        *recent = (struct Recent){node, position, known};
    }
    return recent->estimate;
}
