/* Parameter sets: a net's stored arrays by name, and the mode that its layers are built in.
 *
 * A net is a function from a set and an input to a formula. The first call creates the parameters; later calls find
 * them, so one function builds the training step and the evaluation step, at any batch size. The set owns its arrays:
 * they outlast every scope, until tn_params_free. Names are copied. Errors go to the set's context. */
#ifndef TENON_PARAMS_H
#define TENON_PARAMS_H

#include "tenon/step.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_params tn_params;

typedef enum tn_role {
    TN_ROLE_TRAINABLE = 0, /* optimisers change it, unless it is frozen */
    TN_ROLE_BUFFER = 1,    /* part of the model, but not trained: running statistics */
    TN_ROLE_STATE = 2      /* needed only to resume training: counters, an optimiser's moments */
} tn_role;

/* A weight is [out, in, ...]: fan_in is its size over `out`, fan_out its size over `in`. A gain of 0 means 1. */
typedef enum tn_init_kind {
    TN_INIT_DEFAULT = 0,          /* uniform within 1 / sqrt(fan_in), as PyTorch's layers */
    TN_INIT_CONSTANT = 1,         /* a */
    TN_INIT_UNIFORM = 2,          /* between a and b */
    TN_INIT_NORMAL = 3,           /* mean a, deviation b */
    TN_INIT_TRUNCATED_NORMAL = 4, /* likewise, drawn again beyond two deviations */
    TN_INIT_XAVIER_UNIFORM = 5,   /* variance 2 / (fan_in + fan_out), times the square of the gain a */
    TN_INIT_XAVIER_NORMAL = 6,    /* likewise */
    TN_INIT_KAIMING_UNIFORM = 7,  /* variance 2 / fan_in, with gain a */
    TN_INIT_KAIMING_NORMAL = 8,   /* likewise */
    TN_INIT_KAIMING_FAN_OUT = 9,  /* normal, variance 2 / fan_out, with gain a */
    TN_INIT_LECUN_UNIFORM = 10,   /* variance 1 / fan_in, with gain a */
    TN_INIT_LECUN_NORMAL = 11,    /* likewise */
    TN_INIT_ORTHOGONAL = 12       /* orthonormal rows or columns of [out, fan_in], with gain a */
} tn_init_kind;

typedef struct tn_init {
    tn_init_kind kind;
    double a, b;
} tn_init;

/* Sets `init` from a kind's name in lower case, such as "kaiming_normal". False for an unknown name, and for the kinds
 * that need numbers (constant, uniform and the two plain normals). */
TN_API bool tn_init_from_name(const char *name, tn_init *init);

/* An empty set, in training mode. `seed` decides initial values and random layers. The caller frees it. */
TN_API tn_params *tn_params_create(tn_context *context, uint64_t seed);
/* Frees a set, before its context is closed. Formulas and steps keep the arrays that they use. */
TN_API void tn_params_free(tn_params *params);
/* The set's context. */
TN_API tn_context *tn_params_context(const tn_params *params);

/* ---- Creating. These names get the current prefix ---- */

/* The trainable array of this name, created if it is new: f32, or f64 under TN_PRECISION_FP64. Its initial values
 * depend only on the seed, the full name and `init`. An existing array must have this shape. */
TN_API tn_array *tn_param(tn_params *params, const char *name, tn_dims shape, tn_init init);
/* Likewise for a buffer, which starts filled with `value`. */
TN_API tn_array *tn_buffer(tn_params *params, const char *name, tn_dims shape, double value);
/* Enters an existing stored array under a new name, and returns it. The set takes its own reference. */
TN_API tn_array *tn_params_add(tn_params *params, const char *name, tn_array *stored, tn_role role);
/* Appends "name." to the prefix, or "name.index." if `index` is not negative. */
TN_API void tn_params_enter(tn_params *params, const char *name, int index);
/* Undoes the last tn_params_enter. */
TN_API void tn_params_leave(tn_params *params);
/* From now on, dense and convolution layers start their weights from `init` and their biases from zero.
 * TN_INIT_DEFAULT gives each layer and net its own choice back. */
TN_API void tn_params_set_init(tn_params *params, tn_init init);

/* ---- Entries, by full name or in order of creation ---- */

/* The number of entries, of every role. */
TN_API int tn_params_count(const tn_params *params);
/* The index of an entry, or -1; that is not an error. */
TN_API int tn_params_find(const tn_params *params, const char *name);
/* An entry's full name, which the set owns; NULL for an index out of range. */
TN_API const char *tn_params_name(const tn_params *params, int index);
/* An entry's stored array, which the caller may read and write; NULL for an index out of range. */
TN_API tn_array *tn_params_array(const tn_params *params, int index);
/* An entry's role. */
TN_API tn_role tn_params_role(const tn_params *params, int index);
/* Whether optimisers change the entry: it is trainable, and not frozen. */
TN_API bool tn_params_learns(const tn_params *params, int index);
/* Freezes or thaws the existing entries that match `pattern`, for steps built later. A pattern is a full name, or the
 * part of one before a dot; `*` stands for any text. Frozen buffers get no updates. Returns how many matched. */
TN_API int tn_params_freeze(tn_params *params, const char *pattern, bool frozen);
/* Likewise sets the factors on the optimiser's rate and weight decay, which start at 1. */
TN_API int tn_params_set_multipliers(tn_params *params, const char *pattern, double rate, double decay);
/* Gives `target` the values of the parameters and buffers of `source`, creating those that it lacks. */
TN_API tn_status tn_params_copy(tn_params *target, const tn_params *source);

/* ---- Building a pass ---- */

/* Starts a pass in training or evaluation mode, and forgets the last pass's examples and pending updates. */
TN_API void tn_params_begin(tn_params *params, bool training);
/* Whether layers are being built in training mode. */
TN_API bool tn_params_training(const tn_params *params);
/* Describes this pass's batch; either array may be NULL, and the set keeps both. `ids` is an integer for each example,
 * such as its place in the data set or the global batch, which random layers use in place of its position. `mask` is 0
 * for the examples that only pad a short batch and 1 for the rest; batch statistics leave the padding out. */
TN_API void tn_params_set_examples(tn_params *params, tn_array *ids, tn_array *mask);
/* `count` keys for tn_random_uniform, one for each example, in the current scope. They differ from call to call in a
 * pass, and from run to run of a step that the pass is committed to (the state entry "random.step" counts the runs). */
TN_API tn_array *tn_params_keys(tn_params *params, int64_t count);
/* Notes that the stored array `target` is to become `value` at each run, replacing any earlier note for it. */
TN_API tn_status tn_params_update(tn_params *params, tn_array *target, tn_array *value);
/* Moves the pending updates into `step`. tn_minimize does this itself. */
TN_API tn_status tn_params_commit(tn_params *params, tn_step *step);

#ifdef __cplusplus
}
#endif
#endif
