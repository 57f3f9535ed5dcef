/* Attention on arrays [batch, heads, time, head size]:
 *
 *     (softmax(where(gate, scale Q K', 0) + bias) * factor) V
 *
 * Query i sees the keys from i - `behind` to i + `ahead`, less those whose bias is minus infinity. The gate is for
 * masks that put a finite number in a score's place, and the factor for dropout. These three are [batch, heads,
 * queries, keys], and constants where they change nothing.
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

#include "graph/build.h"

typedef enum AttentionPart {
    ATTENTION_OUTPUT,         /* planned as [batch, queries, heads, head size], */
    ATTENTION_QUERY_GRADIENT, /* likewise, */
    ATTENTION_KEY_GRADIENT,   /* and as [2, batch, keys, heads, head size], with the values' gradient second */
    ATTENTION_VALUE_GRADIENT, /* composites only */
    /* Planned only: [batch, heads, queries, 1]. A bias may dwarf the logarithm, so with one it is of the scores less
     * their maximum, which follows it on the last axis. */
    ATTENTION_LOG_SUM
} AttentionPart;

/* The inputs of an OP_ATTENTION. Only a gradient has the last three; DELTA is the sum over a head of output * slope. */
enum {
    INPUT_BIAS,
    INPUT_GATE,
    INPUT_FACTOR,
    INPUT_QUERY,
    INPUT_KEY,
    INPUT_VALUE,
    INPUT_SLOPE,
    INPUT_LOG_SUM,
    INPUT_DELTA
};

/* Those of a composite: three of its primitives, and then as above. Only a gradient has the last two. */
enum {
    COMPOSITE_PLAIN,
    COMPOSITE_PRODUCT, /* Q K' */
    COMPOSITE_SHARES,  /* the softmax */
    COMPOSITE_BIAS,
    COMPOSITE_GATE,
    COMPOSITE_FACTOR,
    COMPOSITE_QUERY,
    COMPOSITE_KEY,
    COMPOSITE_VALUE,
    COMPOSITE_SLOPE,
    COMPOSITE_OUTPUT
};

/* `product` is `weights` times `values`, all stacks of matrices. Gives a composite for it if the weights are a softmax
 * of scores, however they were masked and scaled, and otherwise `product`. */
Node *recognise_attention(Node *product, Node *weights, Node *values);

/* Whether a gradient by `value` may pass through a composite's primitives, and so would be missed by its inputs. */
bool composite_hides(const Node *composite, const Node *value);
/* What passes from a composite to one of its inputs. */
Node *composite_gradient(Node *node, Node *slope, int input);

static inline bool is_attention_gradient(const Node *node) {
    return node->attr.role != ATTENTION_OUTPUT && node->attr.role != ATTENTION_LOG_SUM;
}

/* Of either kind of node, as an OP_ATTENTION numbers them. */
static inline Node *const *attention_inputs(const Node *node) {
    return node->inputs + (node->op == OP_COMPOSITE ? COMPOSITE_BIAS : 0);
}

static inline bool is_biased(Node *const *inputs) {
    return !node_is_const(inputs[INPUT_BIAS], 0) || !node_is_const(inputs[INPUT_GATE], 1);
}

#endif
