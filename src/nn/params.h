/* The inside of a parameter set. */
#ifndef TENON_NN_PARAMS_H
#define TENON_NN_PARAMS_H

#include "base/names.h"
#include "tenon/params.h"

#define MAX_PREFIX_DEPTH 64
#define NORM_EPSILON 1e-5

/* Integers of 8 bits or fewer: packed in bytes, low bits first, or one in each i32, as the first release saved them. */
typedef struct SmallIntegers {
    int bits; /* 0 for any other array */
    bool is_signed;
    tn_dims shape;
} SmallIntegers;

typedef struct Entry {
    char *name;
    tn_array *array;
    tn_role role;
    bool frozen;
    bool loaded; /* from a model's file of weights, which must not undo later writes */
    bool folded; /* the running mean of a batch norm that, in evaluation mode, only adds its bias */
    double rate, decay;
    SmallIntegers small;
} Entry;

typedef struct Update {
    tn_array *target, *value;
} Update;

/* What tn_params_begin starts afresh. */
typedef struct Pass {
    bool training;
    tn_array *ids, *mask;
    uint64_t draws;
    Update *updates;
    int update_count;
} Pass;

struct tn_params {
    tn_context *context;
    uint64_t seed;
    tn_init init;
    int64_t limit; /* if not 0, the most elements that a new array may have; for nets that files describe */
    Entry *entries;
    int count, capacity;
    Arena arena;
    NameTable index;
    char prefix[1024];
    size_t prefix_lengths[MAX_PREFIX_DEPTH];
    int depth;
    int refused_depth; /* calls of tn_params_enter that failed, and have yet to be left */
    Pass pass;
};

/* The type that new parameters get. */
tn_dtype params_real_type(const tn_params *params);
/* The state entry `kind` followed by `name`, without the prefix; created filled with `value`. Integers start at 0. */
tn_array *params_state(tn_params *params, const char *kind, const char *name, tn_dtype dtype, tn_dims shape,
                       double value);
bool params_is_frozen(const tn_params *params, const tn_array *array);
void params_mark_folded(tn_params *params, const tn_array *mean);
bool params_is_folded(const tn_params *params, const tn_array *mean);
/* What `target` will be after the updates noted so far. */
tn_array *params_pending(const tn_params *params, tn_array *target);
/* This pass's mask, if it is for a batch of `count`. */
tn_array *params_mask(const tn_params *params, int64_t count);

/* tn_layer_layer_norm, with another epsilon. */
tn_array *layer_norm_with_params(tn_params *params, const char *name, tn_array *x, double epsilon);

#endif
