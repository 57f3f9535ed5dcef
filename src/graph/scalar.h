/* What each elementwise operation and reduction means, on single values. */
#ifndef TENON_GRAPH_SCALAR_H
#define TENON_GRAPH_SCALAR_H

#include "graph/node.h"

/* Converts as tn_cast does. */
Scalar scalar_cast(Scalar value, tn_dtype from, tn_dtype to);
static inline Scalar scalar_of(tn_dtype type, double value) {
    return scalar_cast((Scalar){.real = value}, TN_F64, type);
}
static inline double scalar_real(Scalar value, tn_dtype type) {
    return type_is_real(type) ? value.real : (double)value.integer;
}

/* Applies an operation of one or two inputs of `type`, other than a cast, to `count` values. Results are not yet
 * rounded or wrapped to their type; storing them does that. `out` may be an input. */
void scalars_apply(Op op, tn_dtype type, const Scalar *a, const Scalar *b, Scalar *out, int count);

/* Move `count` values between memory of `type` and scalars, starting at element `first`. */
void scalars_load(const void *data, tn_dtype type, int64_t first, Scalar *out, int count);
void scalars_store(void *data, tn_dtype type, int64_t first, const Scalar *values, int count);

/* Element `position` of an OP_UNPACK, from the byte that holds it. */
static inline Scalar scalar_unpacked(const Node *node, int64_t position, int64_t byte) {
    int64_t bits = node->attr.step, field = byte >> position * bits % 8 & ((1 << bits) - 1);
    return (Scalar){.real = (double)(field ^ node->attr.start) - node->attr.value.real};
}

/* The operation with which a reduction combines values, and the value that it starts from. */
Op reduction_combiner(Op op);
Scalar reduction_identity(Op op, tn_dtype type);
/* Whether OP_ARGMAX or OP_ARGMIN prefers a later `value` to the `best` so far. */
bool reduction_prefers(Op op, tn_dtype type, Scalar value, Scalar best);

#endif
