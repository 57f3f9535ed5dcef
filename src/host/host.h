/* The host interpreter: the oracle for kernels, and the device of last resort. It computes in double precision, and
 * rounds each node to its type. */
#ifndef TENON_HOST_HOST_H
#define TENON_HOST_HOST_H

#include "graph/node.h"

/* Gives a node's data, in the node's type, or NULL if it is to be computed. It must know every stored node. */
typedef const void *(*HostLookup)(const Node *node, void *user);

/* Computes each of `outputs` into new memory, which the caller frees. On failure, all results are NULL. */
tn_status host_evaluate(Node *const *outputs, void **results, int count, HostLookup lookup, void *user, Error *error);

#endif
