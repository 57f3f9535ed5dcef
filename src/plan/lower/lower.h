/* Lowering. Permutations are put off: each node becomes a row-major node and the order of its axes, so a layout that
 * suits a convolution spreads to its neighbours, and data moves only where two layouts meet. */
#ifndef TENON_PLAN_LOWER_LOWER_H
#define TENON_PLAN_LOWER_LOWER_H

#include "graph/build.h"
#include "plan/passes.h"

/* Of two equally large inputs, the one with the stronger claim sets the layout. */
typedef enum Claim { CLAIM_NONE, CLAIM_WEIGHT_GRADIENT, CLAIM_ORDINARY, CLAIM_CONVOLUTION } Claim;

/* In mixed precision, activations may be held in 16 bits, unless they derive from a stored array of their size. */
typedef enum Width { WIDTH_ANY, WIDTH_NARROW, WIDTH_FULL } Width;

typedef struct Placed {
    Node *node;
    tn_dims order;    /* axis i of `node` is axis order[i] of the original */
    int64_t distinct; /* elements that are not repeats of others */
    Claim claim;
    Width width;
    Node *origin;          /* the newest node, other than elementwise ones, that it reads position by position */
    int slices;            /* of it, in the original graph */
    bool is_unpacked;      /* it is a formula of small weights */
    bool meets_transposed; /* it was multiplied by weights that lie in memory as [in, out] */
} Placed;

/* The node with its axes in another order. */
Node *placed_in_order(const Placed *placed, tn_dims order);
/* The node itself if it lies in memory anyway, else a copy. */
Node *in_memory(Node *node);
/* A copy that its users share; products share one of their own, as they may want it rounded. */
Node *shared_copy(Node *node, bool is_operand);

/* Reduces [outer, length, inner] to [outer, 1, inner], in two stages if that fills the device better. `origin` is as in
 * Placed, or NULL. */
Node *lower_rows(Plan *plan, Op op, Node *x, tn_dtype type, const Node *origin);
Placed lower_reduction(Plan *plan, const Node *node, const Placed *input);
Placed lower_fold(Plan *plan, const Node *node, const Placed *input);
Placed lower_contraction(Plan *plan, const Node *node, Placed *placed);

static inline int position_of(tn_dims order, int axis) {
    return (int)inverse_order(order).at[axis];
}

#endif
