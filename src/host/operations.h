/* The interpreter's operations, each from whole inputs to a whole result. Scratch arenas have an escape. */
#ifndef TENON_HOST_OPERATIONS_H
#define TENON_HOST_OPERATIONS_H

#include "graph/scalar.h"

void host_view(const Node *node, const void *input, void *out);
void host_concat(const Node *node, const void *const *inputs, void *out);
void host_unpack(const Node *node, const uint8_t *bytes, void *out);
void host_gather(const Node *node, const void *const *inputs, void *out);
/* OP_SCATTER and OP_FOLD. */
void host_accumulate(Arena *scratch, const Node *node, const void *const *inputs, void *out);
void host_reduce(Arena *scratch, const Node *node, const void *input, void *out);
void host_contract(Arena *scratch, const Node *node, const void *const *inputs, void *out);
void host_attention(const Node *node, const void *const *inputs, void *out);
void host_recurrent(Arena *scratch, const Node *node, const void *const *inputs, void *out);
/* The positions in an OP_CORRELATE's two inputs of one term of an element. */
void host_correlation_term(const Node *node, int64_t position, int64_t term, int64_t *sources);
void host_correlate(const Node *node, const void *const *inputs, void *out);
void host_transform(const Node *node, const void *const *inputs, void *out);
void host_gemm(Arena *scratch, const Node *node, const void *const *inputs, void *out);

/* The element of a view's input that it shows at `position`, or -1 where it shows its own value. */
int64_t host_view_source(const Node *node, int64_t position);

static inline Scalar scalar_at(const void *data, tn_dtype type, int64_t position) {
    Scalar value = {0};
    scalars_load(data, type, position, &value, 1);
    return value;
}

#endif
