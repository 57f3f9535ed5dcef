#include "graph/attention.h"

static Node *transposed(Node *x) {
    return node_move_axis(x, 2, 3);
}

/* [batch, heads, M, K] times [batch, heads, N, K] */
static Node *product(Node *a, Node *b) {
    if (!a || !b)
        return NULL;
    const int64_t *shape = a->shape.at;
    int64_t groups = shape[0] * shape[1], columns = b->shape.at[2];
    Node *y = node_contract(ROLE_Y, node_move_axis(node_reshape(a, TN_DIMS(groups, shape[2], shape[3])), 0, 1),
                            node_reshape(b, TN_DIMS(groups, columns, shape[3])), TN_DIMS(shape[2], groups, columns),
                            &(Geometry){{0}, {0}, {0}});
    return node_reshape(node_move_axis(y, 0, 1), TN_DIMS(shape[0], shape[1], shape[2], columns));
}

/* Works in the formulas' type, which for 16 bits is f32. */
static Node *after_dropout(const Node *output, Node *x) {
    Node *factor = output->inputs[COMPOSITE_FACTOR];
    x = node_cast(x, factor->type);
    return node_is_const(factor, 1) ? x : node_mul(x, factor);
}

static Node *score_gradient(Node *output, Node *slope) {
    tn_dtype type = output->inputs[COMPOSITE_FACTOR]->type;
    Node *shares = node_cast(output->inputs[COMPOSITE_SHARES], type);
    Node *slopes = after_dropout(output, product(slope, output->inputs[COMPOSITE_VALUE]));
    /* The two have one sum. The first is shorter, but a 16-bit output is too coarse for it. */
    Node *terms = output->type == type ? node_mul(output, slope) : node_mul(shares, slopes);
    return node_mul(shares, node_binary(OP_SUB, slopes,
                                        node_broadcast(node_reduce(OP_SUM, terms, 1u << 3, type),
                                                       output->inputs[COMPOSITE_SHARES]->shape)));
}

static Node *plain_gradient(Node *output, Node *slope, int input) {
    Node *const *in = output->inputs;
    if (input == COMPOSITE_VALUE)
        return product(transposed(node_cast(after_dropout(output, in[COMPOSITE_SHARES]), output->type)),
                       transposed(slope));
    Node *scores = score_gradient(output, slope);
    if (!node_is_const(in[COMPOSITE_GATE], 1))
        scores = node_where(in[COMPOSITE_GATE], scores, node_like(scores, 0));
    scores = node_cast(node_mul(scores, node_like(scores, output->attr.value.real)), output->type);
    return input == COMPOSITE_KEY ? product(transposed(scores), transposed(in[COMPOSITE_QUERY]))
                                  : product(scores, transposed(in[COMPOSITE_KEY]));
}

/* What lies between its two products was made between them. Its constants have become attributes. */
bool composite_hides(const Node *composite, const Node *value) {
    double number;
    return node_find_constant(value, &number) ||
           (value->input_count && value->id >= composite->inputs[COMPOSITE_PRODUCT]->id && value->id < composite->id);
}

Node *composite_gradient(Node *node, Node *slope, int input) {
    if (input == COMPOSITE_PLAIN)
        return slope;
    if (input == COMPOSITE_BIAS)
        return score_gradient(node, slope);
    Node *inputs[COMPOSITE_OUTPUT + 1] = {plain_gradient(node, slope, input), [COMPOSITE_SLOPE] = slope, node};
    for (int i = COMPOSITE_PRODUCT; i <= COMPOSITE_VALUE; i++)
        inputs[i] = node->inputs[i];
    Attributes attr = node->attr;
    attr.role = ATTENTION_QUERY_GRADIENT + input - COMPOSITE_QUERY;
    return graph_node(node->graph, OP_COMPOSITE, node->type, node->inputs[input]->shape, inputs, COMPOSITE_OUTPUT + 1,
                      &attr);
}
