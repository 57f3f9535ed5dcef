/* Reverse-mode differentiation. Gradients are ordinary nodes. */
#ifndef TENON_GRAPH_GRADIENT_H
#define TENON_GRAPH_GRADIENT_H

#include "graph/node.h"

/* `scalar` has one element, and it and the values are real. The graph holds the gradients. */
tn_status graph_gradients(Node *scalar, Node *const *values, int count, Node **gradients);

#endif
