#include "host/attention.h"

#include "host/operations.h"

#include <math.h>

#define LOG2_E 1.4426950408889634

typedef struct Head {
    const Node *node;
    RowReader read;
    void *user;
    int64_t number, queries, keys;
    int size;
} Head;

static void read_row(const Head *h, int input, int64_t row, double *values) {
    int64_t rows = input == INPUT_KEY || input == INPUT_VALUE ? h->keys : h->queries;
    h->read(h->user, input, (h->number * rows + row) * h->size, h->size, values);
}

static double read_number(const Head *h, int input, int64_t position) {
    double value;
    h->read(h->user, input, position, 1, &value);
    return value;
}

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static double read_cell(const Head *h, int input, int64_t query, int64_t key) {
    return read_number(h, input, (h->number * h->queries + query) * h->keys + key);
}

static bool is_in_band(const Head *h, int64_t query, int64_t key) {
    return key >= query - h->node->attr.behind && key <= query + h->node->attr.ahead;
}

/* Minus infinity for a hidden key. It is rounded as on a device, since a large bias leaves little of the product. */
static double score(const Head *h, int64_t query, int64_t key, const double *a, const double *b) {
    double scaled = dot(a, b, h->size) * h->node->attr.value.real;
    if (!is_biased(h->node->inputs))
        return scaled;
    double bias = read_cell(h, INPUT_BIAS, query, key);
    return bias == -INFINITY || !read_cell(h, INPUT_GATE, query, key) ? bias : (float)(scaled + bias);
}

static void add_terms(AttentionRow *row, double kept, double factor, const double *terms, int count) {
    for (int i = 0; i < count; i++) {
        row->values[i] = kept * row->values[i] + factor * terms[i];
        row->squares[i] = kept * kept * row->squares[i] + factor * factor * terms[i] * terms[i];
    }
}

static void output_row(const Head *h, int64_t query, AttentionRow *row) {
    double own[LONGEST_ROW], other[LONGEST_ROW], largest = -INFINITY, sum = 0;
    read_row(h, INPUT_QUERY, query, own);
    for (int64_t key = 0; key < h->keys; key++) {
        if (!is_in_band(h, query, key))
            continue;
        read_row(h, INPUT_KEY, key, other);
        double s = score(h, query, key, own, other), next = fmax(largest, s);
        if (s == -INFINITY)
            continue;
        double kept = exp(largest - next), share = exp(s - next);
        read_row(h, INPUT_VALUE, key, other);
        add_terms(row, kept, share * read_cell(h, INPUT_FACTOR, query, key), other, h->size);
        sum = kept * sum + share;
        largest = next;
    }
    add_terms(row, sum == 0 ? 0 : 1 / sum, 0, (const double[LONGEST_ROW]){0}, h->size);
    if (h->node->attr.role != ATTENTION_LOG_SUM)
        return;
    row->values[0] = sum == 0 ? INFINITY : (is_biased(h->node->inputs) ? 0 : largest * LOG2_E) + log2(sum);
    row->values[1] = sum == 0 ? 0 : largest;
}

static void gradient_row(const Head *h, int64_t own, AttentionPart part, AttentionRow *row) {
    bool owns_query = part == ATTENTION_QUERY_GRADIENT;
    double rows[INPUT_SLOPE + 1][LONGEST_ROW];
    read_row(h, owns_query ? INPUT_QUERY : INPUT_KEY, own, rows[owns_query ? INPUT_QUERY : INPUT_KEY]);
    read_row(h, owns_query ? INPUT_SLOPE : INPUT_VALUE, own, rows[owns_query ? INPUT_SLOPE : INPUT_VALUE]);
    int first = owns_query ? INPUT_KEY : INPUT_QUERY, second = owns_query ? INPUT_VALUE : INPUT_SLOPE;
    for (int64_t other = 0; other < (owns_query ? h->keys : h->queries); other++) {
        int64_t query = owns_query ? own : other, key = owns_query ? other : own,
                place = h->number * h->queries + query;
        if (!is_in_band(h, query, key))
            continue;
        read_row(h, first, other, rows[first]);
        read_row(h, second, other, rows[second]);
        int64_t numbers = h->node->inputs[INPUT_LOG_SUM]->shape.at[3];
        double largest = numbers > 1 ? read_number(h, INPUT_LOG_SUM, place * numbers + 1) : 0;
        double power = (score(h, query, key, rows[INPUT_QUERY], rows[INPUT_KEY]) - largest) * LOG2_E -
                       read_number(h, INPUT_LOG_SUM, place * numbers);
        /* No share is above 1, even where a trial has made the logarithms up. */
        double share = exp2(power > 0 ? 0 : power), factor = read_cell(h, INPUT_FACTOR, query, key);
        double slope = dot(rows[INPUT_SLOPE], rows[INPUT_VALUE], h->size) * factor - read_number(h, INPUT_DELTA, place);
        if (part == ATTENTION_VALUE_GRADIENT)
            add_terms(row, 1, share * factor, rows[second], h->size);
        else if (read_cell(h, INPUT_GATE, query, key))
            add_terms(row, 1, share * slope * h->node->attr.value.real, rows[first], h->size);
    }
}

int attention_row_length(const Node *node) {
    return (int)node->shape.at[node->shape.count - 1];
}

void attention_row(const Node *node, int64_t number, RowReader read, void *user, AttentionRow *row) {
    const int64_t *shape = node->inputs[INPUT_QUERY]->shape.at;
    Head h = {node, read, user, number / shape[2], shape[2], node->inputs[INPUT_KEY]->shape.at[2], (int)shape[3]};
    AttentionPart part = (AttentionPart)node->attr.role;
    int64_t rows = part == ATTENTION_KEY_GRADIENT ? h.keys : h.queries, own = number % rows;
    if (part != ATTENTION_LOG_SUM) {
        h.number = number / shape[1] / rows % shape[0] * shape[1] + number % shape[1];
        own = number / shape[1] % rows;
    }
    *row = (AttentionRow){0};
    if (is_attention_gradient(node))
        gradient_row(&h, own, number < shape[0] * shape[1] * rows ? part : ATTENTION_VALUE_GRADIENT, row);
    else
        output_row(&h, own, row);
}

typedef struct Arrays {
    const Node *node;
    const void *const *inputs;
} Arrays;

static void read_array(void *user, int input, int64_t position, int count, double *values) {
    const Arrays *arrays = user;
    tn_dtype type = arrays->node->inputs[input]->type;
    for (int i = 0; i < count; i++)
        values[i] = scalar_real(scalar_at(arrays->inputs[input], type, position + i), type);
}

void host_attention(const Node *node, const void *const *inputs, void *out) {
    int length = attention_row_length(node);
    AttentionRow row;
    for (int64_t number = 0; number < node->size / length; number++) {
        attention_row(node, number, read_array, &(Arrays){node, inputs}, &row);
        for (int i = 0; i < length; i++)
            scalars_store(out, node->type, number * length + i, &(Scalar){.real = row.values[i]}, 1);
    }
}
