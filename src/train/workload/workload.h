/* What the parts of a workload share. Errors go to the model's context. */
#ifndef TENON_TRAIN_WORKLOAD_WORKLOAD_H
#define TENON_TRAIN_WORKLOAD_WORKLOAD_H

#include "model/model.h"
#include "tenon/workload.h"

typedef struct InputShape {
    tn_dims dims;
    int batch_axis; /* -1 if it has none */
} InputShape;

typedef struct InputShapes {
    InputShape *at;
    int count;
    int tokens;   /* the one of several inputs that holds token ids, or -1 */
    int64_t past; /* how many tokens came before those */
    int64_t batch;
} InputShapes;

/* ---- shapes.c ---- */

/* Fills the free lengths from the options and the defaults. False after a failure. Free `at` either way. */
bool find_input_shapes(tn_model *model, const tn_workload_options *options, InputShapes *shapes);
/* Whether an input's name says that it is a mask. */
bool is_mask(const tn_port *port);
/* NULL unless the model is a built-in net on tokens. */
const tn_builtin_net *token_net(const tn_model *model);

/* ---- stand_ins.c ---- */

/* Reals have unit variance; integers are below `limit`. */
tn_array *random_array(tn_context *context, tn_dtype dtype, tn_dims shape, int64_t limit);
/* An array for each input, in a list to free. NULL after a failure. */
tn_array **make_stand_ins(const tn_model *model, const InputShapes *shapes);

#endif
