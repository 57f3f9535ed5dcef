/* Matrix products and Einsum. */
#include "formats/onnx/operator.h"

#include <string.h>

static tn_array *matmul(Call *call) {
    return tn_matmul(call_input(call, 0), call_input(call, 1));
}

static tn_array *scaled(tn_array *x, double factor) {
    return factor == 1 ? x : tn_mul_scalar(x, factor);
}

static tn_array *gemm(Call *call) {
    tn_array *a = call_ranked(call, 0, 1, TN_MAX_RANK), *b = call_ranked(call, 1, 2, 2);
    a = call_int(call, "transA", 0) && tn_rank(a) > 1 ? tn_transpose(a, -2, -1) : a;
    b = call_int(call, "transB", 0) ? tn_transpose(b, 0, 1) : b;
    tn_array *product = scaled(tn_matmul(a, b), call_real(call, "alpha", 1));
    double beta = call_real(call, "beta", 1);
    return call_has_input(call, 2) && beta != 0 ? tn_add(product, scaled(call_input(call, 2), beta)) : product;
}

/* ---- Einsum. A label is a letter, or one of the digits that stand for the axes of an ellipsis ---- */

enum { LABEL_COUNT = 128, MAX_OPERANDS = 64 };

typedef struct Labels {
    char at[TN_MAX_RANK + 1];
} Labels;

typedef struct Term {
    tn_array *array;
    Labels labels;
} Term;

typedef struct Einsum {
    Call *call;
    int64_t lengths[LABEL_COUNT];
    int uses[LABEL_COUNT]; /* by the terms still to come, and the result */
} Einsum;

static void add_label(Call *call, Labels *labels, char label) {
    size_t count = strlen(labels->at);
    if (count == TN_MAX_RANK)
        CALL_UNSUPPORTED(call, "an array has at most %d axes", TN_MAX_RANK);
    labels->at[count] = label;
}

/* Ellipses line up at their ends, so their last axis is always '9'. */
static Labels parse_labels(Call *call, const char *text, size_t length, int ellipsis_axes) {
    Labels labels = {{0}};
    for (size_t i = 0; i < length; i++) {
        if (strncmp(text + i, "...", 3) == 0) {
            for (int back = ellipsis_axes; back > 0; back--)
                add_label(call, &labels, (char)('9' + 1 - back));
            i += 2;
        } else if ((text[i] | 32) >= 'a' && (text[i] | 32) <= 'z') {
            add_label(call, &labels, text[i]);
        } else if (text[i] != ' ') {
            CALL_MALFORMED(call, "the equation may hold only letters, commas, '...' and '->'");
        }
    }
    return labels;
}

static int axis_of(const Labels *labels, char label) {
    const char *found = strchr(labels->at, label);
    return found ? (int)(found - labels->at) : -1;
}

/* A label that comes twice takes the diagonal. */
static Term take_diagonals(Call *call, Term term) {
    for (int axis = 0; term.labels.at[axis]; axis++) {
        int first = axis_of(&term.labels, term.labels.at[axis]);
        if (first == axis)
            continue;
        if (tn_dim(term.array, first) != tn_dim(term.array, axis))
            CALL_MALFORMED(call, "the axes labelled '%c' differ in length", term.labels.at[axis]);
        term.array = remove_axis(tn_gather_along(term.array, positions_along(term.array, first), axis), axis);
        memmove(term.labels.at + axis, term.labels.at + axis + 1, strlen(term.labels.at + axis));
        axis--;
    }
    return term;
}

static Term read_term(Einsum *einsum, int index, const char *text, size_t length) {
    Call *call = einsum->call;
    tn_array *x = call_input(call, index);
    int letters = (int)strlen(parse_labels(call, text, length, 0).at);
    Term term = {x, parse_labels(call, text, length, tn_rank(x) - letters)};
    if ((int)strlen(term.labels.at) != tn_rank(x))
        CALL_MALFORMED(call, "the equation doesn't give input %d its %d axes", index, tn_rank(x));
    for (int axis = 0; axis < tn_rank(x); axis++) {
        int label = (unsigned char)term.labels.at[axis];
        if (!einsum->uses[label]++ || einsum->lengths[label] == 1)
            einsum->lengths[label] = tn_dim(x, axis);
    }
    return term;
}

/* Without an arrow, the result has the ellipsis, then the letters that come once, in order. */
static Labels result_labels(Einsum *einsum, const char *arrow) {
    int ellipsis_axes = 0;
    for (int label = '0'; label <= '9'; label++)
        ellipsis_axes += einsum->uses[label] > 0;
    if (arrow)
        return parse_labels(einsum->call, arrow + 2, strlen(arrow + 2), ellipsis_axes);
    Labels labels = parse_labels(einsum->call, "...", 3, ellipsis_axes);
    for (int label = 'A'; label <= 'z'; label++)
        if (einsum->uses[label] == 1)
            add_label(einsum->call, &labels, (char)label);
    return labels;
}

static tn_dims shape_of(const Einsum *einsum, const Labels *labels) {
    tn_dims shape = {0};
    for (; labels->at[shape.count]; shape.count++)
        shape.at[shape.count] = einsum->lengths[(unsigned char)labels->at[shape.count]];
    return shape;
}

static Labels join(Call *call, Labels first, Labels second) {
    for (const char *label = second.at; *label; label++)
        add_label(call, &first, *label);
    return first;
}

/* The term with the axes `wanted`, in that order; the others are summed over. */
static tn_array *arrange(Einsum *einsum, Term term, Labels wanted) {
    Labels all = wanted;
    for (const char *label = term.labels.at; *label; label++)
        if (axis_of(&wanted, *label) < 0)
            add_label(einsum->call, &all, *label);
    tn_dims order = {0};
    for (; all.at[order.count]; order.count++)
        if ((order.at[order.count] = axis_of(&term.labels, all.at[order.count])) < 0)
            CALL_MALFORMED(einsum->call, "no input has the label '%c'", all.at[order.count]);
    tn_array *x = tn_permute(tn_broadcast(term.array, shape_of(einsum, &term.labels)), order);
    tn_dims summed = axis_range((int)strlen(wanted.at), order.count);
    return call_check(einsum->call, summed.count ? tn_sum(x, summed, false) : x);
}

static tn_array *as_matrices(Einsum *einsum, Term term, Labels batch, Labels rows, Labels columns) {
    tn_array *x = arrange(einsum, term, join(einsum->call, join(einsum->call, batch, rows), columns));
    return tn_reshape(x, TN_DIMS(shape_count(shape_of(einsum, &batch)), shape_count(shape_of(einsum, &rows)),
                                 shape_count(shape_of(einsum, &columns))));
}

static Term contract(Einsum *einsum, Term a, Term b) {
    Call *call = einsum->call;
    Labels batch = {{0}}, rows = {{0}}, columns = {{0}}, inner = {{0}};
    for (const char *label = a.labels.at; *label; label++) {
        bool shared = axis_of(&b.labels, *label) >= 0, needed = einsum->uses[(unsigned char)*label] > 0;
        if (shared || needed)
            add_label(call, !shared ? &rows : needed ? &batch : &inner, *label);
    }
    for (const char *label = b.labels.at; *label; label++)
        if (axis_of(&a.labels, *label) < 0 && einsum->uses[(unsigned char)*label] > 0)
            add_label(call, &columns, *label);
    tn_array *product =
        tn_matmul(as_matrices(einsum, a, batch, rows, inner), as_matrices(einsum, b, batch, inner, columns));
    Labels labels = join(call, join(call, batch, rows), columns);
    return (Term){tn_reshape(product, shape_of(einsum, &labels)), labels};
}

static void count_uses(Einsum *einsum, const Labels *labels, int change) {
    for (const char *label = labels->at; *label; label++)
        einsum->uses[(unsigned char)*label] += change;
}

static tn_array *einsum_of(Call *call) {
    Einsum einsum = {.call = call};
    const char *text = call_string(call, "equation", ""), *arrow = strstr(text, "->");
    const char *end = arrow ? arrow : text + strlen(text);
    Term terms[MAX_OPERANDS];
    int count = 0;
    for (; text <= end && count < MAX_OPERANDS; count++) {
        size_t length = (size_t)min64((int64_t)strcspn(text, ","), end - text);
        terms[count] = read_term(&einsum, count, text, length);
        text += length + 1;
    }
    if (count != call->input_count)
        CALL_MALFORMED(call, "the equation has %d terms for %d inputs", count, call->input_count);
    Labels wanted = result_labels(&einsum, arrow);
    count_uses(&einsum, &wanted, 1);
    Term result = {0};
    for (int i = 0; i < count; i++) {
        count_uses(&einsum, &terms[i].labels, -1);
        Term term = take_diagonals(call, terms[i]);
        result = i ? contract(&einsum, result, term) : term;
    }
    return arrange(&einsum, result, wanted);
}

const Operator linear_operators[] = {
    {"MatMul", .build = matmul},
    {"Gemm", gemm, .attributes = "alpha beta transA transB broadcast"},
    {"Einsum", einsum_of, .attributes = "equation"},
    {.name = NULL},
};
