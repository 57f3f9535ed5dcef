/* Finds attention in the primitives that a layer, an importer or a user has built, by reading back from its second
 * product. Whatever is added to the scores or multiplies the shares becomes a formula of the composite, so a match is
 * exact, but for NaN: a fused kernel gives zeros for a query that sees no key, and keeps any NaN in its inputs. */
#include "base/integer.h"
#include "graph/attention.h"

#include <math.h>

/* Operations between a product and the softmax that are looked through. */
enum { MOST_STEPS = 8 };

typedef struct Match {
    int64_t groups, queries, keys;
    tn_dims shape; /* of the scores, with four axes */
    Node *in[COMPOSITE_VALUE + 1];
    Attributes attr;
} Match;

/* where(condition, kept, fill), or with `inverted`, where(condition, fill, kept). */
typedef struct Masking {
    Node *condition, *kept;
    double fill;
    bool inverted;
} Masking;

/* Under what changes neither an element's position nor, but for rounding, its value. */
static Node *bare(Node *node) {
    while (node->op == OP_RESHAPE ||
           (node->op == OP_CAST && type_is_real(node->type) && type_is_real(node->inputs[0]->type)))
        node = node->inputs[0];
    return node;
}

static int64_t length_from_end(const Node *node, int axis) {
    return node->shape.count > axis ? node->shape.at[node->shape.count - 1 - axis] : 1;
}

static bool is_plane(const Node *node, int64_t rows, int64_t columns) {
    return length_from_end(node, 1) == rows && length_from_end(node, 0) == columns;
}

static bool is_constant(const Node *node, double wanted) {
    double value;
    return node_find_constant(node, &value) && value == wanted;
}

/* Whether a node only repeats its input's planes, which are the last two axes, or arranges them anew. */
static bool keeps_planes(const Node *node) {
    return (node->op == OP_BROADCAST || node->op == OP_RESHAPE) &&
           is_plane(node->inputs[0], length_from_end(node, 1), length_from_end(node, 0));
}

static bool is_negation(const Node *node) {
    return node->op == OP_XOR && is_constant(node->inputs[1], 1);
}

static bool find_masking(Node *node, Masking *masking) {
    if (node->op != OP_WHERE)
        return false;
    masking->inverted = !node_find_constant(node->inputs[2], &masking->fill);
    if (masking->inverted && !node_find_constant(node->inputs[1], &masking->fill))
        return false;
    masking->condition = node->inputs[0];
    masking->kept = node->inputs[1 + masking->inverted];
    for (; is_negation(masking->condition); masking->condition = masking->condition->inputs[0])
        masking->inverted = !masking->inverted;
    return true;
}

static tn_dtype formula_type(const Match *m) {
    return m->in[COMPOSITE_PRODUCT]->type == TN_F64 ? TN_F64 : TN_F32;
}

static Node *as_formula(const Match *m, Node *x) {
    return node_cast(node_reshape(x, m->shape), formula_type(m));
}

static void mask_formula(Match *m, int input, const Masking *masking, double fill) {
    Node *condition = node_reshape(masking->condition, m->shape), *kept = m->in[input], *filled = node_like(kept, fill);
    m->in[input] = masking->inverted ? node_where(condition, filled, kept) : node_where(condition, kept, filled);
}

/* Whether a node is each score's row or column number, plus an offset. */
static bool find_position(const Match *m, const Node *node, bool *is_key, int64_t *offset) {
    int64_t length = 0;
    for (*offset = 0; node->type == TN_I32 || node->type == TN_I64; node = node->inputs[0]) {
        bool is_row = is_plane(node, 1, m->keys), is_column = is_plane(node, m->queries, 1);
        if (!length && is_row != is_column && node->size == (is_row ? m->keys : m->queries)) {
            length = node->size;
            *is_key = is_row;
        }
        double number;
        if ((node->op == OP_ADD || node->op == OP_SUB) && node_find_constant(node->inputs[1], &number) &&
            fabs(number) < 1 << 24)
            *offset += (int64_t)(node->op == OP_ADD ? number : -number);
        else if (node->op != OP_CAST && node->op != (length ? OP_RESHAPE : OP_BROADCAST) && !keeps_planes(node))
            return node->op == OP_IOTA && node->size == length;
    }
    return false;
}

/* A mask that compares positions narrows the band, outside which kernels do no work. */
static bool narrow_band(Match *m, const Masking *masking) {
    const Node *test = masking->condition;
    bool inverted = masking->inverted, left_is_key, right_is_key;
    int64_t left, right;
    if (!is_plane(test, m->queries, m->keys))
        return false;
    for (; keeps_planes(test) || is_negation(test); test = test->inputs[0])
        inverted ^= is_negation(test);
    if ((test->op != OP_LESS && test->op != OP_LESS_EQUAL) ||
        !find_position(m, test->inputs[inverted], &left_is_key, &left) ||
        !find_position(m, test->inputs[!inverted], &right_is_key, &right) || left_is_key == right_is_key)
        return false;
    int64_t *reach = left_is_key ? &m->attr.ahead : &m->attr.behind;
    *reach = clamp64(right - left - ((test->op == OP_LESS) != inverted), -m->queries - m->keys, *reach);
    return true;
}

/* Q K', as tn_matmul makes it: a contraction that gives [queries, groups, keys], with its first two axes swapped. */
static bool match_product(Match *m, Node *node) {
    bool is_swapped = node->op == OP_PERMUTE && dims_equal(node_order(node), TN_DIMS(1, 0, 2));
    Node *product = is_swapped ? node->inputs[0] : node;
    if (product->op != OP_CONTRACT || product->attr.role != ROLE_Y || is_swapped != (m->groups > 1 && m->queries > 1) ||
        !dims_equal(product->shape, TN_DIMS(m->queries, m->groups, m->keys)))
        return false;
    int64_t batch = m->shape.at[0], heads = m->shape.at[1], size = product->inputs[0]->shape.at[2];
    m->in[COMPOSITE_PRODUCT] = product;
    m->in[COMPOSITE_QUERY] =
        node_reshape(node_move_axis(product->inputs[0], 0, 1), TN_DIMS(batch, heads, m->queries, size));
    m->in[COMPOSITE_KEY] = node_reshape(product->inputs[1], TN_DIMS(batch, heads, m->keys, size));
    m->in[COMPOSITE_BIAS] = node_const(node->graph, formula_type(m), m->shape, (Scalar){.real = 0});
    m->in[COMPOSITE_GATE] = node_const(node->graph, TN_BOOL, m->shape, (Scalar){.integer = 1});
    m->in[COMPOSITE_FACTOR] = node_const(node->graph, formula_type(m), m->shape, (Scalar){.real = 1});
    m->attr = (Attributes){.role = ATTENTION_OUTPUT, .behind = m->queries, .ahead = m->keys, .value = {.real = 1}};
    return true;
}

/* With `is_refilled`, a later mask may bring a hidden score back. The match changes only on success. */
static bool match_scores(Match *m, Node *node, bool is_refilled, int steps) {
    Node **bias = &m->in[COMPOSITE_BIAS];
    Masking masking;
    double number;
    node = bare(node);
    if (steps && find_masking(node, &masking)) {
        bool hides = masking.fill == -INFINITY;
        if (!match_scores(m, masking.kept, is_refilled || !hides, steps - 1))
            return false;
        if (!hides || is_refilled || !narrow_band(m, &masking))
            mask_formula(m, COMPOSITE_BIAS, &masking, masking.fill);
        if (!hides)
            mask_formula(m, COMPOSITE_GATE, &masking, 0);
        return true;
    }
    bool scales = node->op == OP_MUL || node->op == OP_DIV, shifts = node->op == OP_ADD || node->op == OP_SUB;
    for (int side = 0; steps && (scales || shifts) && side <= (node->op == OP_MUL || node->op == OP_ADD); side++) {
        Node *other = node->inputs[!side];
        if ((scales && !(node_find_constant(other, &number) && number > 1e-30 && number < 1e30)) ||
            !match_scores(m, node->inputs[side], is_refilled, steps - 1))
            continue;
        if (scales)
            m->attr.value.real *= node->op == OP_MUL ? number : 1 / number;
        if (shifts || !node_is_const(*bias, 0))
            *bias = node_binary(node->op, *bias, as_formula(m, other));
        return true;
    }
    return match_product(m, node);
}

/* What a node repeats along each row of scores, or NULL. */
static Node *repeated_in_rows(const Match *m, Node *node) {
    node = bare(node);
    bool repeats = node->op == OP_BROADCAST && length_from_end(node, 0) == m->keys &&
                   length_from_end(node->inputs[0], 0) == 1 && node->inputs[0]->size * m->keys == node->size;
    return repeats ? bare(node->inputs[0]) : NULL;
}

static bool reduces_rows_of(const Match *m, const Node *node, Op op, Node *whole) {
    if (!node || node->op != op || node->attr.axes != 1u << (node->shape.count - 1) ||
        length_from_end(node->inputs[0], 0) != m->keys)
        return false;
    Node *source = bare(node->inputs[0]);
    return (op == OP_MAX && source->op == OP_STOP_GRADIENT ? bare(source->inputs[0]) : source) == bare(whole);
}

/* The input of a softmax over rows, or NULL. */
static Node *under_softmax(const Match *m, Node *node) {
    node = bare(node);
    if (node->op != OP_DIV || bare(node->inputs[0])->op != OP_EXP ||
        !reduces_rows_of(m, repeated_in_rows(m, node->inputs[1]), OP_SUM, node->inputs[0]))
        return NULL;
    Node *x = bare(bare(node->inputs[0])->inputs[0]);
    bool is_shifted = x->op == OP_SUB && reduces_rows_of(m, repeated_in_rows(m, x->inputs[1]), OP_MAX, x->inputs[0]);
    return is_shifted ? x->inputs[0] : x;
}

/* The same, for the two ways to give zeros to a query that sees nothing: after finding NaN, or before making it. */
static Node *under_guarded_softmax(const Match *m, Node *node) {
    Masking outer, inner;
    if (!find_masking(node, &outer) || outer.fill != 0)
        return NULL;
    Node *test = outer.condition, *x = under_softmax(m, outer.kept);
    if (!x || !outer.inverted)
        return test->op == OP_EQUAL && test->inputs[0] == outer.kept && test->inputs[1] == outer.kept ? x : NULL;
    test = repeated_in_rows(m, test);
    bool guards = find_masking(bare(x), &inner) && inner.inverted && inner.condition == outer.condition && test &&
                  test->op == OP_EQUAL && is_constant(test->inputs[1], -INFINITY) &&
                  reduces_rows_of(m, bare(test->inputs[0]), OP_MAX, inner.kept);
    return guards ? inner.kept : NULL;
}

static bool match_weights(Match *m, Node *node, int steps) {
    node = bare(node);
    Node *guarded = under_guarded_softmax(m, node), *scores = guarded ? guarded : under_softmax(m, node);
    if (scores) {
        m->shape = is_plane(node, m->queries, m->keys) && node->shape.count > 3
                       ? TN_DIMS(node->shape.at[0], m->groups / node->shape.at[0], m->queries, m->keys)
                       : TN_DIMS(1, m->groups, m->queries, m->keys);
        if (!match_scores(m, scores, false, MOST_STEPS))
            return false;
        m->in[COMPOSITE_SHARES] = node_reshape(node, m->shape);
        return true;
    }
    Masking masking;
    if (steps && find_masking(node, &masking) && masking.fill == 0 && match_weights(m, masking.kept, steps - 1)) {
        mask_formula(m, COMPOSITE_FACTOR, &masking, 0);
        /* Such a mask may be what removes the NaN of a query that sees nothing. */
        Node *shares = m->in[COMPOSITE_SHARES];
        m->in[COMPOSITE_SHARES] = node_where(node_binary(OP_EQUAL, shares, shares), shares, node_like(shares, 0));
        return true;
    }
    for (int side = 0; steps && side < (node->op == OP_MUL ? 2 : node->op == OP_DIV); side++)
        if (match_weights(m, node->inputs[side], steps - 1)) {
            Node **factor = &m->in[COMPOSITE_FACTOR];
            *factor = node_binary(node->op, *factor, as_formula(m, node->inputs[!side]));
            return true;
        }
    return false;
}

Node *recognise_attention(Node *product, Node *weights, Node *values) {
    if (!product || !product->size || !weights->size || !type_is_real(product->type))
        return product;
    Match m = {.groups = weights->shape.at[0], .queries = weights->shape.at[1], .keys = weights->shape.at[2]};
    if (!match_weights(&m, weights, MOST_STEPS / 2) || m.in[COMPOSITE_PRODUCT]->type != product->type)
        return product;
    tn_dims shape = TN_DIMS(m.shape.at[0], m.shape.at[1], m.queries, values->shape.at[2]);
    m.in[COMPOSITE_PLAIN] = node_reshape(product, shape);
    m.in[COMPOSITE_VALUE] = node_reshape(values, TN_DIMS(shape.at[0], shape.at[1], m.keys, shape.at[3]));
    return graph_node(product->graph, OP_COMPOSITE, product->type, shape, m.in, COMPOSITE_VALUE + 1, &m.attr);
}
