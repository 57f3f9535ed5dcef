/* Einstein sums, as matrix products from left to right. A label is a letter, or one of the digits that stand for the
 * axes of an ellipsis. */
#include "api/internal.h"

#include <inttypes.h>
#include <string.h>

enum { LABEL_COUNT = 128, MAX_OPERANDS = 64 };

/* Room for two arrays' labels, so that only what becomes an array needs a check. */
typedef struct Labels {
    char at[2 * TN_MAX_RANK + 1];
    int count;
} Labels;

typedef struct Term {
    Node *array;
    Labels labels;
} Term;

typedef struct Einsum {
    tn_context *context;
    const char *equation;
    int64_t lengths[LABEL_COUNT];
    int uses[LABEL_COUNT]; /* by the terms still to come, and the result */
} Einsum;

static int axis_of(const Labels *labels, char label) {
    const char *found = strchr(labels->at, label);
    return found ? (int)(found - labels->at) : -1;
}

static void append(Labels *labels, char label) {
    labels->at[labels->count++] = label;
}

static Labels join(Labels first, Labels second) {
    for (int i = 0; i < second.count; i++)
        append(&first, second.at[i]);
    return first;
}

static void count_uses(Einsum *einsum, const Labels *labels, int change) {
    for (int i = 0; i < labels->count; i++)
        einsum->uses[(unsigned char)labels->at[i]] += change;
}

static bool check_rank(const Einsum *einsum, int rank) {
    return rank <= TN_MAX_RANK ||
           refuse(einsum->context, "einsum: '%s' needs an array of more than %d axes", einsum->equation, TN_MAX_RANK);
}

/* ---- The equation ---- */

static bool add_label(const Einsum *einsum, Labels *labels, char label) {
    append(labels, label);
    return check_rank(einsum, labels->count);
}

/* Ellipses line up at their ends, so their last axis is always '9'. */
static bool parse_labels(const Einsum *einsum, const char *text, size_t length, int ellipsis_axes, Labels *labels) {
    bool valid = true, has_ellipsis = false;
    *labels = (Labels){0};
    for (size_t i = 0; valid && i < length; i++) {
        if (!has_ellipsis && strncmp(text + i, "...", 3) == 0) {
            for (int back = ellipsis_axes; valid && back > 0; back--)
                valid = add_label(einsum, labels, (char)('9' + 1 - back));
            has_ellipsis = true;
            i += 2;
        } else if ((text[i] | 32) >= 'a' && (text[i] | 32) <= 'z') {
            valid = add_label(einsum, labels, text[i]);
        } else if (text[i] != ' ') {
            return refuse(einsum->context, "einsum: '%s' may hold only letters, commas, '->' and one '...' in a term",
                          einsum->equation);
        }
    }
    return valid;
}

static bool read_term(Einsum *einsum, int index, const char *text, size_t length, Term *term) {
    tn_dims shape = term->array->shape;
    if (!parse_labels(einsum, text, length, 0, &term->labels) ||
        !parse_labels(einsum, text, length, shape.count - term->labels.count, &term->labels))
        return false;
    if (term->labels.count != shape.count)
        return refuse(einsum->context, "einsum: '%s' gives operand %d %d axes, but its shape is %s", einsum->equation,
                      index, term->labels.count, dims_text(shape).text);
    for (int axis = 0; axis < shape.count; axis++) {
        char label = term->labels.at[axis];
        int64_t *known = &einsum->lengths[(unsigned char)label], own = shape.at[axis];
        int64_t twin = shape.at[axis_of(&term->labels, label)];
        if (!einsum->uses[(unsigned char)label]++ || *known == 1)
            *known = own;
        if (own != twin || (own != 1 && own != *known))
            return refuse(einsum->context,
                          "einsum: in '%s', axis %d of operand %d has length %" PRId64 ", not %" PRId64,
                          einsum->equation, axis, index, own, own != twin ? twin : *known);
    }
    return true;
}

static bool read_terms(Einsum *einsum, const char *end, Term *terms, int count) {
    const char *text = einsum->equation;
    int found = 1;
    for (const char *c = text; c < end; c++)
        found += *c == ',';
    if (found != count)
        return refuse(einsum->context, "einsum: '%s' has %d terms for %d operands", text, found, count);
    for (int i = 0; i < count; i++) {
        size_t length = i + 1 < count ? strcspn(text, ",") : (size_t)(end - text);
        if (!read_term(einsum, i, text, length, &terms[i]))
            return false;
        text += length + 1;
    }
    return true;
}

/* Without an arrow, the result has the ellipsis, then the letters that come once, in order. */
static bool read_result(const Einsum *einsum, const char *arrow, Labels *labels) {
    int ellipsis_axes = 0;
    for (int label = '0'; label <= '9'; label++)
        ellipsis_axes += einsum->uses[label] > 0;
    const char *text = arrow ? arrow + 2 : "...";
    bool valid = parse_labels(einsum, text, strlen(text), ellipsis_axes, labels);
    for (int label = 'A'; valid && !arrow && label <= 'z'; label++)
        valid = einsum->uses[label] != 1 || add_label(einsum, labels, (char)label);
    for (int axis = 0; valid && axis < labels->count; axis++) {
        char label = labels->at[axis];
        bool is_known = einsum->uses[(unsigned char)label] > 0;
        if (!is_known || axis_of(labels, label) != axis)
            return refuse(einsum->context, "einsum: the result of '%s' has '%c'%s", einsum->equation, label,
                          is_known ? " twice" : ", which no operand has");
    }
    return valid;
}

/* ---- The arrays ---- */

static tn_dims shape_of(const Einsum *einsum, const Labels *labels) {
    tn_dims shape = {0};
    for (int axis = 0; axis < labels->count; axis++)
        dims_append(&shape, einsum->lengths[(unsigned char)labels->at[axis]]);
    return shape;
}

/* A label that comes twice takes the diagonal. */
static Term take_diagonals(const Einsum *einsum, Term term) {
    Term result = {.array = term.array};
    for (int i = 0; result.array && i < term.labels.count; i++) {
        int first = axis_of(&result.labels, term.labels.at[i]), axis = result.labels.count;
        if (first < 0) {
            append(&result.labels, term.labels.at[i]);
            continue;
        }
        tn_dims shape = result.array->shape, along = {0}, rest = {0};
        for (int j = 0; j < shape.count; j++) {
            dims_append(&along, j == first ? shape.at[j] : 1);
            if (j != axis)
                dims_append(&rest, shape.at[j]);
        }
        Node *positions = tn_reshape(tn_arange(einsum->context, TN_I64, shape.at[first]), along);
        result.array = tn_reshape(tn_gather_along(result.array, positions, axis), rest);
    }
    return result;
}

/* The term with the axes `wanted`, in that order; the others are summed over. */
static Node *arrange(const Einsum *einsum, Term term, Labels wanted) {
    tn_dims order = {0}, summed = {0};
    for (int i = 0; i < wanted.count; i++)
        dims_append(&order, axis_of(&term.labels, wanted.at[i]));
    for (int axis = 0; axis < term.labels.count; axis++)
        if (axis_of(&wanted, term.labels.at[axis]) < 0) {
            dims_append(&summed, order.count);
            dims_append(&order, axis);
        }
    Node *x = tn_permute(tn_broadcast(term.array, shape_of(einsum, &term.labels)), order);
    return summed.count ? tn_cast(tn_sum(x, summed, false), term.array->type) : x;
}

static Node *as_matrices(const Einsum *einsum, Term term, Labels batch, Labels rows, Labels columns) {
    Node *x = arrange(einsum, term, join(join(batch, rows), columns));
    if (!x)
        return NULL;
    int split = batch.count + rows.count;
    return tn_reshape(x, TN_DIMS(dims_product(&x->shape, 0, batch.count), dims_product(&x->shape, batch.count, split),
                                 dims_product(&x->shape, split, x->shape.count)));
}

static Term contract(const Einsum *einsum, Term a, Term b) {
    Labels batch = {0}, rows = {0}, columns = {0}, inner = {0};
    for (const char *label = a.labels.at; *label; label++) {
        bool shared = axis_of(&b.labels, *label) >= 0, needed = einsum->uses[(unsigned char)*label] > 0;
        if (shared || needed)
            append(!shared ? &rows : needed ? &batch : &inner, *label);
    }
    for (const char *label = b.labels.at; *label; label++)
        if (axis_of(&a.labels, *label) < 0 && einsum->uses[(unsigned char)*label] > 0)
            append(&columns, *label);
    Labels labels = join(join(batch, rows), columns);
    if (!check_rank(einsum, labels.count))
        return (Term){0};
    Node *left = as_matrices(einsum, a, batch, rows, inner), *right = as_matrices(einsum, b, batch, inner, columns);
    return (Term){tn_reshape(tn_matmul(left, right), shape_of(einsum, &labels)), labels};
}

static bool take_operands(tn_array *const *operands, int count, Term *terms) {
    for (int i = 0; i < count; i++)
        if (!check_pair("einsum", operands[0], operands[i]))
            return false;
    if (count > MAX_OPERANDS)
        return refuse(owner(operands[0]), "einsum: there are %d operands; the limit is %d", count, MAX_OPERANDS);
    tn_dtype type = operands[0]->type;
    for (int i = 1; i < count; i++)
        type = common_type(type, operands[i]->type);
    for (int i = 0; i < count; i++)
        if (!(terms[i].array = node_cast(operands[i], type)))
            return false;
    return true;
}

tn_array *tn_einsum(const char *equation, tn_array *const *operands, int count) {
    Term terms[MAX_OPERANDS];
    if (!operands || count < 1 || !take_operands(operands, count, terms))
        return NULL;
    Einsum einsum = {.context = owner(operands[0]), .equation = equation};
    if (!equation)
        return refuse(einsum.context, "einsum: the equation is null");
    const char *arrow = strstr(equation, "->");
    Labels wanted;
    if (!read_terms(&einsum, arrow ? arrow : equation + strlen(equation), terms, count) ||
        !read_result(&einsum, arrow, &wanted))
        return NULL;
    count_uses(&einsum, &wanted, 1);
    Term result = {0};
    for (int i = 0; i < count; i++) {
        count_uses(&einsum, &terms[i].labels, -1);
        Term term = take_diagonals(&einsum, terms[i]);
        result = i && term.array ? contract(&einsum, result, term) : term;
        if (!result.array)
            return NULL;
    }
    return arrange(&einsum, result, wanted);
}
