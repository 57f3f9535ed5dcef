/* Workloads: a model on made-up inputs, to describe, time or tune it without data. */
#ifndef TENON_WORKLOAD_H
#define TENON_WORKLOAD_H

#include "tenon/model.h"
#include "tenon/step.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_workload tn_workload;

typedef enum tn_workload_kind {
    TN_WORKLOAD_TRAIN = 0, /* forward, cross-entropy, backward and an update, which changes the weights */
    TN_WORKLOAD_INFER = 1, /* all outputs, after tn_model_fold */
    TN_WORKLOAD_LAYERS = 2 /* no step; a free batch is 1 */
} tn_workload_kind;

/* One example's shape, for the input of this name; or one length, for the free lengths of this name. Without a name it
 * is the first input's shape, or a text model's number of tokens. */
typedef struct tn_input_shape {
    const char *name;
    tn_dims shape;
} tn_input_shape;

/* Zero is the default of every field: start from `tn_workload_options options = {.size = sizeof options}`. */
typedef struct tn_workload_options {
    size_t size;
    tn_workload_kind kind;
    int64_t batch; /* by default the one that the model fixes, or else one that suits its examples */
    const tn_input_shape *shapes;
    int shape_count;
} tn_workload_options;

/* Makes up each input from its type, shape and name. A sole input's shape becomes the model's. `options` may be NULL.
 * The caller frees the workload, before the model. */
TN_API tn_workload *tn_workload_create(tn_model *model, const tn_workload_options *options);
/* The product of two matrices of this size, in the type of the context's precision. */
TN_API tn_workload *tn_workload_product(tn_context *context, int64_t size);
/* NULL is allowed. */
TN_API void tn_workload_free(tn_workload *workload);

/* The examples in a step, or the size of a product. */
TN_API int64_t tn_workload_batch(const tn_workload *workload);
/* The shape of one example of an input. */
TN_API tn_dims tn_workload_shape(const tn_workload *workload, int input);
/* Reports each layer in order, in evaluation mode, and gives the first output. */
TN_API tn_array *tn_workload_layers(tn_workload *workload, tn_layer_handler handler, void *user);
/* The step, which the workload owns. */
TN_API tn_step *tn_workload_step(const tn_workload *workload);
/* The median wall time of a run of that step, after warm-up. NaN on failure. */
TN_API double tn_workload_seconds(tn_workload *workload);

#ifdef __cplusplus
}
#endif
#endif
