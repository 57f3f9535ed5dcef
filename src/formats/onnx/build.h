/* Walking a graph: its values, the scopes of their names, and the folding of constants. */
#ifndef TENON_FORMATS_ONNX_BUILD_H
#define TENON_FORMATS_ONNX_BUILD_H

#include "formats/onnx/net.h"

enum {
    MAX_ARRAYS = 300000,     /* primitives that one pass makes */
    MAX_STEPS = 100000,      /* nodes and time steps in one pass, with loops unrolled and functions inlined */
    MAX_GRAPH_DEPTH = 32,    /* subgraphs and function calls */
    MAX_HOST_COUNT = 1 << 24 /* elements that an operator works on in host memory */
};

/* What a value depends on; each includes the ones before. */
typedef enum Origin { FROM_CONSTANTS, FROM_WEIGHTS, FROM_INPUTS } Origin;

typedef struct Value {
    OnnxType type; /* ONNX_UNDEFINED for a sequence */
    tn_dims shape;
    Origin origin;
    bool costly;          /* computing it takes large arrays, so it is no work for the host */
    tn_array *array;      /* in the carrier type; made on demand for a constant */
    tn_array *reals;      /* NULL, or an integer type's numbers as f32, where `array` is the longer way to them */
    const void *contents; /* on the host, once known */
    const Weight *weight;
    struct Value **items; /* of a sequence */
    int item_count;
} Value;

typedef struct Build {
    Job job;
    OnnxNet *net;
    OnnxPass *pass;
    int64_t steps, arrays_before;
    size_t folded_bytes;
    int64_t declared_batch, batch; /* not 0 when a model of fixed batch size is tried at another */
    bool frozen_statistics;        /* batch norms use their running statistics even in training */
    PbMessage node;                /* the one being built, for errors */
} Build;

typedef struct Scope {
    NameMap values;
    const struct Scope *outer; /* of a subgraph */
    const struct Call *caller; /* inside a function: the node that supplies its attributes */
    const PbMessage *function;
    int opset, depth;
} Scope;

Value *value_of_array(Build *build, tn_array *array, OnnxType type, Origin origin);
/* `contents` must last as long as the pass. */
Value *value_of_contents(Build *build, const void *contents, OnnxType type, tn_dims shape);
Value *value_of_tensor(Build *build, PbMessage proto);
/* An initialiser of the main graph. */
Value *value_of_weight(Build *build, const Weight *weight);
tn_array *value_array(Build *build, Value *value);
/* Computes the value now. Fails if it depends on inputs that will change. */
const void *value_contents(Build *build, Value *value);
/* Replaces a small formula of constants by its result. */
void value_fold(Build *build, Value *value);

/* Counts work against the limits of a pass. */
void build_spend(Build *build, int64_t steps);
void scope_define(Build *build, Scope *scope, const char *name, Value *value);
Value *scope_find(Build *build, const Scope *scope, const char *name);
void build_node(Build *build, Scope *scope, PbMessage node);
/* Returns a value for each of the graph's outputs. */
Value **build_subgraph(Build *build, const Scope *outer, PbMessage graph, Value *const *inputs, int input_count);

#endif
