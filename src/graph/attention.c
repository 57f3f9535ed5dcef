#include "graph/attention.h"

#include "graph/build.h"

static Node *composite(Node *const *inputs, int count, const Attributes *attr) {
    for (int i = 0; i < count; i++)
        if (!inputs[i])
            return NULL;
    return graph_node(inputs[0]->graph, OP_COMPOSITE, inputs[0]->type, inputs[0]->shape, inputs, count, attr);
}

Node *node_attention(const Attention *a, Node *shares, Node *plain) {
    Node *inputs[] = {plain, a->query, a->key, a->value, shares, a->bias};
    Attributes attr = {.role = ATTENTION_OUTPUT, .causal = a->causal, .value = {.real = a->scale}};
    return shares && shares->size ? composite(inputs, COMPOSITE_SHARES + 1 + (a->bias != NULL), &attr) : plain;
}

static Node *turned(Node *x) {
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

static Node *score_gradient(Node *output, Node *slope) {
    Node *shares = output->inputs[COMPOSITE_SHARES];
    Node *delta = node_reduce(OP_SUM, node_mul(output, slope), 1u << 3, output->type);
    return node_mul(shares, node_binary(OP_SUB, product(slope, output->inputs[COMPOSITE_VALUE]),
                                        node_broadcast(delta, shares->shape)));
}

/* A gradient's own gradient is that of its primitives. */
bool composite_passes_gradient(const Node *node, int input) {
    return is_attention_gradient(node) ? input == COMPOSITE_PLAIN
                                       : input != COMPOSITE_PLAIN && input != COMPOSITE_SHARES;
}

Node *composite_gradient(Node *node, Node *slope, int input) {
    if (input == COMPOSITE_PLAIN)
        return slope;
    if (input > COMPOSITE_SHARES)
        return score_gradient(node, slope);
    Node *const *in = node->inputs;
    Node *plain = input == COMPOSITE_VALUE ? product(turned(in[COMPOSITE_SHARES]), turned(slope))
                  : input == COMPOSITE_KEY ? product(turned(score_gradient(node, slope)), turned(in[COMPOSITE_QUERY]))
                                           : product(score_gradient(node, slope), turned(in[COMPOSITE_KEY]));
    plain = input == COMPOSITE_VALUE ? plain : node_mul(plain, node_like(plain, node->attr.value.real));
    Node *inputs[] = {plain, in[COMPOSITE_QUERY], in[COMPOSITE_KEY], in[COMPOSITE_VALUE], in[COMPOSITE_SHARES], node,
                      slope, attention_bias(node)};
    Attributes attr = node->attr;
    attr.role = ATTENTION_QUERY_GRADIENT + input - COMPOSITE_QUERY;
    return composite(inputs, COMPOSITE_SLOPE + 1 + (attention_bias(node) != NULL), &attr);
}
