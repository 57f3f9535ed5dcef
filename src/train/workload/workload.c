/* Builds a workload's step, and times it. */
#include "train/workload/workload.h"

#include "api/context.h"
#include "base/os.h"
#include "graph/types.h"
#include "tenon/loss.h"
#include "tenon/optimizer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 5 };

struct tn_workload {
    tn_context *context;
    tn_model *model; /* NULL for a product */
    InputShapes shapes;
    tn_optimizer *optimizer;
    tn_step *step;
};

/* ---- The step ---- */

static tn_status add_training(tn_workload *workload, tn_array *logits, bool on_tokens) {
    tn_params *params = tn_model_params(workload->model);
    tn_array *labels =
        logits ? random_array(workload->context, TN_I32, TN_DIMS(tn_dim(logits, 0)), tn_dim(logits, 1)) : NULL;
    workload->optimizer =
        on_tokens ? tn_optimizer_create(params, "adamw", 1e-4) : tn_optimizer_create(params, "sgd", 1e-3);
    tn_optimizer_set(workload->optimizer, TN_MOMENTUM, 0.9);
    return tn_minimize(workload->optimizer, workload->step, tn_cross_entropy(logits, labels, NULL));
}

static void add_sole_input(tn_workload *workload, tn_array *x, bool infer) {
    tn_model *model = workload->model;
    if (!tn_model_build(model) || (infer && tn_model_fold(model)))
        return;
    if (infer) {
        tn_step_output(workload->step, tn_model_forward(model, x));
        return;
    }
    tn_params_begin(tn_model_params(model), true);
    tn_array *logits = tn_model_forward(model, x);
    const tn_builtin_net *net = token_net(model);
    add_training(workload, net && net->per_token ? tn_reshape(logits, TN_DIMS(-1, net->classes)) : logits, net);
}

static void add_all_outputs(tn_workload *workload, tn_array *const *inputs) {
    tn_model *model = workload->model;
    int count = tn_model_output_count(model);
    tn_array **outputs = calloc((size_t)count + 1, sizeof(tn_array *));
    if (!outputs) {
        error_out_of_memory(model_error(model));
        return;
    }
    tn_model_apply(model, inputs, workload->shapes.count, outputs, count);
    for (int i = 0; i < count && !tn_error(workload->context); i++)
        tn_step_output(workload->step, outputs[i]);
    free(outputs);
    if (tn_error(workload->context))
        error_prefix(model_error(model), "%s", model->net);
}

/* A text model's classes are on the last axis, so that it may have a label for each token. */
static tn_status train_first_output(tn_workload *workload, tn_array *const *inputs) {
    tn_model *model = workload->model;
    bool on_tokens = workload->shapes.tokens >= 0;
    tn_params_begin(tn_model_params(model), true);
    tn_array *y = tn_model_forward_inputs(model, inputs, workload->shapes.count, NULL, NULL);
    if (!y)
        return error_prefix(model_error(model), "%s", model->net);
    if (tn_rank(y) < 2 || !tn_size(y) || !type_is_real(tn_type(y)))
        return error_set(model_error(model), TN_ERROR_ARGUMENT,
                         "%s can't be trained, since its first output, '%s', holds no scores: give --infer", model->net,
                         tn_model_output(model, 0)->name);
    tn_array *logits = tn_reshape(y, on_tokens ? TN_DIMS(-1, tn_dim(y, tn_rank(y) - 1)) : TN_DIMS(tn_dim(y, 0), -1));
    if (add_training(workload, logits, on_tokens))
        return error_prefix(model_error(model), "%s can't be trained, so give --infer", model->net);
    return TN_OK;
}

static void add_model(tn_workload *workload, bool infer) {
    tn_array **inputs = make_stand_ins(workload->model, &workload->shapes);
    if (!inputs)
        return;
    workload->step = tn_step_create(workload->context);
    if (workload->shapes.count == 1)
        add_sole_input(workload, inputs[0], infer);
    else if (infer)
        add_all_outputs(workload, inputs);
    else
        train_first_output(workload, inputs);
    free(inputs);
}

/* ---- Lifetime ---- */

static tn_workload *new_workload(tn_context *context) {
    tn_workload *workload = calloc(1, sizeof *workload);
    if (workload)
        workload->context = context;
    else
        error_out_of_memory(context_error(context));
    return workload;
}

static tn_workload *unless_failed(tn_workload *workload) {
    if (!tn_error(workload->context))
        return workload;
    tn_workload_free(workload);
    return NULL;
}

tn_workload *tn_workload_create(tn_model *model, const tn_workload_options *given) {
    tn_workload_options options = {0};
    if (!model_is_usable(model) || copy_versioned(&options, sizeof options, given, model_error(model)))
        return NULL;
    if ((unsigned)options.kind > TN_WORKLOAD_LAYERS || options.batch < 0 || (options.shape_count && !options.shapes)) {
        error_set(model_error(model), TN_ERROR_ARGUMENT,
                  "a workload has an unknown kind, a negative batch or NULL shapes");
        return NULL;
    }
    tn_workload *workload = new_workload(model->context);
    if (!workload)
        return NULL;
    workload->model = model;
    if (find_input_shapes(model, &options, &workload->shapes) && options.kind != TN_WORKLOAD_LAYERS)
        add_model(workload, options.kind == TN_WORKLOAD_INFER);
    return unless_failed(workload);
}

tn_workload *tn_workload_product(tn_context *context, int64_t size) {
    tn_workload *workload = context ? new_workload(context) : NULL;
    if (!workload)
        return NULL;
    tn_precision precision = tn_get_precision(context);
    tn_dtype dtype = precision == TN_PRECISION_BF16   ? TN_BF16
                     : precision == TN_PRECISION_FP16 ? TN_F16
                     : precision == TN_PRECISION_FP64 ? TN_F64
                                                      : TN_F32;
    tn_array *a = random_array(context, dtype, TN_DIMS(size, size), 1);
    tn_array *b = random_array(context, dtype, TN_DIMS(size, size), 1);
    workload->shapes.batch = size;
    workload->step = tn_step_create(context);
    tn_step_output(workload->step, tn_matmul(a, tn_transpose(b, 0, 1)));
    return unless_failed(workload);
}

void tn_workload_free(tn_workload *workload) {
    if (!workload)
        return;
    tn_step_free(workload->step);
    tn_optimizer_free(workload->optimizer);
    free(workload->shapes.at);
    free(workload);
}

/* ---- Properties ---- */

int64_t tn_workload_batch(const tn_workload *workload) {
    return workload ? workload->shapes.batch : 0;
}

tn_dims tn_workload_shape(const tn_workload *workload, int input) {
    tn_dims example = {0};
    if (!workload || input < 0 || input >= workload->shapes.count)
        return example;
    const InputShape *shape = &workload->shapes.at[input];
    for (int axis = 0; axis < shape->dims.count; axis++)
        if (axis != shape->batch_axis)
            example.at[example.count++] = shape->dims.at[axis];
    return example;
}

tn_array *tn_workload_layers(tn_workload *workload, tn_layer_handler handler, void *user) {
    if (!workload || !model_is_usable(workload->model))
        return NULL;
    tn_model *model = workload->model;
    tn_params_begin(tn_model_params(model), false);
    if (workload->shapes.count == 1)
        return tn_model_layers(model, tn_zeros(workload->context, TN_F32, workload->shapes.at->dims), handler, user);
    tn_array **inputs = make_stand_ins(model, &workload->shapes);
    tn_array *y = inputs ? tn_model_forward_inputs(model, inputs, workload->shapes.count, handler, user) : NULL;
    if (inputs && !y)
        error_prefix(model_error(model), "%s", model->net);
    free(inputs);
    return y;
}

tn_step *tn_workload_step(const tn_workload *workload) {
    return workload ? workload->step : NULL;
}

/* ---- Timing ---- */

static double time_runs(const tn_workload *workload, int count) {
    double start = os_seconds();
    for (int i = 0; i < count; i++)
        if (tn_step_run(workload->step))
            return NAN;
    return tn_finish(workload->context) ? NAN : (os_seconds() - start) / count;
}

static int compare_reals(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double tn_workload_seconds(tn_workload *workload) {
    if (!workload || tn_step_compile(workload->step))
        return NAN;
    double rounds[ROUNDS], estimate = time_runs(workload, 2);
    if (estimate < 1) /* a slower step is warm by now */
        estimate = time_runs(workload, 2);
    int count = estimate >= 1 ? 1 : (int)fmin(fmax(0.1 / estimate, 2), 1e5);
    for (int i = 0; i < ROUNDS && !tn_error(workload->context); i++)
        rounds[i] = time_runs(workload, count);
    if (isnan(estimate) || tn_error(workload->context))
        return NAN;
    qsort(rounds, ROUNDS, sizeof *rounds, compare_reals);
    return rounds[ROUNDS / 2];
}
