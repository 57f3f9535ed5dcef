/* Attention, softmax(scale Q K' + bias) V, on arrays [batch, heads, time, head size].
 *
 * In a user's graph it is an OP_COMPOSITE, and so are its gradients. A composite's value is its first input, which is
 * the same thing written in primitives. Its other inputs let the planner compute it in another way; the host, exports
 * and plans without a fused kernel just take the first.
 *
 * In a plan it is an OP_ATTENTION, which never holds the scores. Its gradients compute them again, from the base-2
 * logarithm of each query's softmax denominator. A query that may attend to nothing gives zeros, and an infinite
 * logarithm. Both kinds of node hold the scale in `value`, and a part in `role`. */
#ifndef TENON_GRAPH_ATTENTION_H
#define TENON_GRAPH_ATTENTION_H

#include "graph/node.h"

typedef enum AttentionPart {
    ATTENTION_OUTPUT,         /* planned as [batch, queries, heads, head size], */
    ATTENTION_QUERY_GRADIENT, /* likewise, */
    ATTENTION_KEY_GRADIENT,   /* and as [2, batch, keys, heads, head size], with the values' gradient second */
    ATTENTION_VALUE_GRADIENT, /* composites only */
    ATTENTION_LOG_SUM         /* planned only: [batch, heads, queries] */
} AttentionPart;

/* The inputs of a composite. A gradient has the output and the output's gradient; either may have a bias, last. */
enum {
    COMPOSITE_PLAIN,
    COMPOSITE_QUERY,
    COMPOSITE_KEY,
    COMPOSITE_VALUE,
    COMPOSITE_SHARES,
    COMPOSITE_OUTPUT,
    COMPOSITE_SLOPE
};
/* Those of an OP_ATTENTION. A gradient has the last three, of which DELTA is the sum over each head of output * slope.
 */
enum { INPUT_QUERY, INPUT_KEY, INPUT_VALUE, INPUT_SLOPE, INPUT_LOG_SUM, INPUT_DELTA };

typedef struct Attention {
    Node *query, *key, *value;
    Node *bias; /* [batch, heads, queries, keys], in which minus infinity hides a key; or NULL */
    double scale;
    bool causal; /* query i sees the keys up to i */
} Attention;

/* `shares` is the softmax, and `plain` its product with the values. */
Node *node_attention(const Attention *attention, Node *shares, Node *plain);
/* Whether a gradient passes from a composite to this input, and what does. */
bool composite_passes_gradient(const Node *composite, int input);
Node *composite_gradient(Node *node, Node *slope, int input);

static inline bool is_attention_gradient(const Node *node) {
    return node->attr.role != ATTENTION_OUTPUT && node->attr.role != ATTENTION_LOG_SUM;
}

/* Of either kind of node; NULL if it has none. */
static inline Node *attention_bias(const Node *node) {
    int others = node->op == OP_COMPOSITE ? (is_attention_gradient(node) ? COMPOSITE_SLOPE : COMPOSITE_SHARES)
                                          : (is_attention_gradient(node) ? INPUT_DELTA : INPUT_VALUE);
    return node->input_count > others + 1 ? node->inputs[node->input_count - 1] : NULL;
}

#endif
