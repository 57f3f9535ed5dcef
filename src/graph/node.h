/* The graph: immutable, typed, logically shaped nodes. Equal nodes are one node, and a public array is a node. */
#ifndef TENON_GRAPH_NODE_H
#define TENON_GRAPH_NODE_H

#include "base/arena.h"
#include "graph/types.h"

#define MAX_ELEMENTS ((int64_t)1 << 40)
enum { MAX_SPATIAL = 3 };
/* More slices or parts than this are a sequence. */
enum { FEW_PARTS = 4 };

typedef enum Op {
    OP_STORED,
    OP_CONST,
    OP_IOTA,

    /* Elementwise. Inputs have the result's shape. */
    OP_NEG,
    OP_ABS,
    OP_SQRT,
    OP_EXP,
    OP_EXPM1,
    OP_LOG,
    OP_LOG1P,
    OP_SIN,
    OP_COS,
    OP_TANH,
    OP_SIGMOID,
    OP_ERF,
    OP_FLOOR,
    OP_ROUND,
    OP_CAST,
    OP_STOP_GRADIENT,
    OP_CHECK_INDEX, /* the input, which should lie in [0, `length`) */
    OP_COPY,        /* planned graphs only: the input, held in memory */
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_REM,
    OP_POW,
    OP_ATAN2,
    OP_MAXIMUM,
    OP_MINIMUM,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_HASH,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_EQUAL,
    OP_WHERE,

    /* Views: each element is one element of the input, or `value`. */
    OP_RESHAPE,
    OP_PERMUTE,   /* axis i is the input's axis order[i] */
    OP_BROADCAST, /* keeps the rank */
    OP_SLICE,     /* out[i] = in[start + i * step] along `axis` */
    OP_PAD,       /* out[start + i * step] = in[i], where that fits */
    OP_UNFOLD,    /* out[i, k] = in[i * step + k * dilation]; k is a new axis after `axis` */
    OP_OVERLAP,   /* planned graphs only: out[j, t] is the t-th of the in[i, k] that FOLD adds to j, or 0 */

    OP_CONCAT,
    OP_GATHER,  /* of values, by indices of the result's shape; 0 outside the axis */
    OP_SCATTER, /* the adjoint of GATHER */
    OP_FOLD,    /* the adjoint of UNFOLD */
    OP_UNPACK,  /* a row of bytes as fields of `step` bits, from the lowest: each is (field ^ `start`) - `value` */

    /* Reductions keep their `axes`, with length 1. With a `chunk`, one axis is reduced in runs of that length. */
    OP_SUM,
    OP_PRODUCT,
    OP_MAX,
    OP_MIN,
    OP_MEAN, /* these two, of reals, lose nothing to a mean that dwarfs the spread */
    OP_VARIANCE,
    OP_ARGMAX,
    OP_ARGMIN,

    OP_CONTRACT,
    OP_COMPOSITE, /* its first input, with the means to compute that in another way: see attention.h, recurrent.h */
    OP_ATTENTION, /* planned graphs only */
    OP_RECURRENT, /* likewise */
    OP_CORRELATE, /* planned graphs only: out[n, y, x, c] sums a[n, y + i, x + j, c] * b[n, i, j, c] over i and j */
    OP_TRANSFORM, /* planned graphs only: one of Winograd's transforms, as graph/winograd.h describes */
    OP_GEMM       /* planned graphs only: A[G, M, K] and B[G, N, K] give [S, G, M, N], a sum for each `chunk` of K */
} Op;

/* A contraction relates X[batch, G, Ci, S...], W[G, Co, Ci, K...] and Y[batch, G, Co, O...], and computes one of them
 * from the other two, which are its inputs in that order. A matrix product has no spatial axes. With run-time lengths
 * it may have a third input: how many of its last rows nothing needs. An OP_GEMM with that input gives zeros there. */
typedef enum Role { ROLE_X, ROLE_W, ROLE_Y } Role;

/* Of planned nodes that would each have a kernel, but share one: those that never reach memory, and the last. */
typedef enum Fusion { FUSED_NOT, FUSED_WITHIN, FUSED_LAST } Fusion;

typedef struct Geometry {
    int64_t stride[MAX_SPATIAL], padding[MAX_SPATIAL], dilation[MAX_SPATIAL];
} Geometry;

/* Reals of every width are held as `real`, and the other types as `integer`. */
typedef union Scalar {
    int64_t integer;
    double real;
} Scalar;

/* Compared as bytes, so it has no padding, and what an operation doesn't use is zero. */
typedef struct Attributes {
    int32_t axis;
    uint32_t axes; /* a bit for each */
    int32_t role;
    int32_t gemm;       /* an OP_GEMM's number in its plan */
    int16_t transform;  /* an OP_TRANSFORM's matrix */
    int16_t cell;       /* a recurrent node's CellType */
    int8_t is_thin;     /* an OP_GEMM of so few rows that it is bound by reading B */
    int8_t unpacks;     /* one whose B is a formula of small weights, which its kernel computes */
    int8_t in_columns;  /* one whose B lies as [columns / lanes, depth, lanes] */
    int8_t in_place;    /* a planned slice or concatenation of whole rows, whose parts are used where they lie */
    int16_t fusion;     /* a Fusion */
    int16_t is_operand; /* a copy for products, which may be rounded for them */
    int16_t is_padded;  /* a stored array whose storage holds only its first elements */
    int8_t order[TN_MAX_RANK];
    int64_t start, step, dilation, length, chunk;
    int64_t behind, ahead; /* how far from its own position a query sees */
    int64_t identity;      /* keeps apart stored arrays, and copies that must not be shared */
    Scalar value;
    Geometry geometry;
} Attributes;

typedef struct tn_array Node;
typedef struct Graph Graph;
typedef struct Storage Storage;

struct tn_array {
    Graph *graph;
    Op op;
    tn_dtype type;
    tn_dims shape;
    int64_t size;
    Attributes attr;
    Storage *storage; /* of OP_STORED */
    int64_t id;       /* counts from 0 in order of creation, so inputs come first */
    int64_t references, user_references;
    uint64_t hash;
    Node *next;     /* in the graph's table */
    uint64_t visit; /* scratch for graph_order, */
    int place;      /* and the position that the latest one gave */
    int input_count;
    Node *inputs[];
};

/* Start from {.error = ...}. */
struct Graph {
    Error *error;
    jmp_buf *escape; /* if set, a failure jumps here instead of giving NULL */
    bool simplifies; /* only where nobody holds nodes to differentiate by, as it bypasses them */
    void *owner;
    void (*release_storage)(Storage *storage);
    Node **table, **held;
    size_t table_size, held_count, held_capacity;
    int64_t live, created;
    uint64_t visits;
};

/* Finds or makes a node, which the graph holds until graph_drop. Gives NULL if an input is NULL, or on failure. */
Node *graph_node(Graph *graph, Op op, tn_dtype type, tn_dims shape, Node *const *inputs, int input_count,
                 const Attributes *attr);
/* Holds a node once more, and returns it. */
Node *graph_hold(Node *node);
/* Lets go of the nodes held since `held_count` was `mark`. */
void graph_drop(Graph *graph, size_t mark);
void graph_free(Graph *graph);
Node *node_retain(Node *node);
void node_release(Node *node);

typedef LIST(Node *) NodeList;

/* A stored node's next value, of its type and shape. */
typedef struct Assignment {
    Node *target, *value;
} Assignment;

/* The roots and all that they depend on, oldest first; each node's `place` is its position. The walk doesn't go on to
 * the inputs of nodes for which `stops`, which may be NULL, is true. The arena has an escape. */
NodeList graph_order(Arena *arena, Node *const *roots, int count, bool (*stops)(const Node *node, void *user),
                     void *user);
/* The same, with only what the roots' values are computed from. */
NodeList graph_value_order(Arena *arena, Node *const *roots, int count, bool (*stops)(const Node *node, void *user),
                           void *user);

/* How many of its first inputs a node's value is computed from. */
static inline int value_inputs(const Node *node) {
    return node->op == OP_COMPOSITE ? 1 : node->input_count;
}

const char *op_name(Op op);

static inline bool op_is_elementwise(Op op) {
    return op >= OP_NEG && op <= OP_WHERE;
}
static inline bool op_has_fast_form(Op op) {
    return op == OP_EXP || (op >= OP_TANH && op <= OP_ERF);
}
static inline bool op_is_comparison(Op op) {
    return op >= OP_LESS && op <= OP_EQUAL;
}
static inline bool op_is_view(Op op) {
    return op >= OP_RESHAPE && op <= OP_OVERLAP;
}
static inline bool op_is_reduction(Op op) {
    return op >= OP_SUM && op <= OP_ARGMIN;
}
static inline bool op_is_moment(Op op) {
    return op == OP_MEAN || op == OP_VARIANCE;
}
static inline bool op_finds_position(Op op) {
    return op == OP_ARGMAX || op == OP_ARGMIN;
}
static inline size_t node_bytes(const Node *node) {
    return (size_t)node->size * tn_dtype_size(node->type);
}

/* The product of the lengths of axes `from` to `to` - 1. */
static inline int64_t dims_product(const tn_dims *dims, int from, int to) {
    int64_t product = 1;
    for (int axis = from; axis < to; axis++)
        product *= dims->at[axis];
    return product;
}
/* The distance between neighbours along an axis, in row-major order. */
static inline int64_t dims_stride(const tn_dims *dims, int axis) {
    return dims_product(dims, axis + 1, dims->count);
}
bool dims_equal(tn_dims a, tn_dims b);
tn_dims dims_insert(tn_dims dims, int position, int64_t value);
tn_dims dims_remove(tn_dims dims, int position);
static inline void dims_append(tn_dims *dims, int64_t value) {
    dims->at[dims->count++] = value;
}

#endif
