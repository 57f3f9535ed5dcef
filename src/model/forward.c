/* Builds a model's formulas: preprocessing, the architecture's net, and the scaling of regression outputs. */
#include "api/context.h"
#include "model/model.h"
#include "tenon/nn.h"

#include <stdlib.h>
#include <string.h>

/* `values` along axis 1 of `like`. A single value is a constant, which costs kernels nothing. */
static tn_array *along_axis_1(const double *values, int64_t count, tn_array **kept, tn_array *like) {
    if (count == 1)
        return tn_scalar_like(like, values[0]);
    tn_context *context = tn_context_of(like);
    if (!*kept) {
        float *narrow = malloc((size_t)count * sizeof *narrow);
        if (!narrow) {
            error_out_of_memory(context_error(context));
            return NULL;
        }
        for (int64_t i = 0; i < count; i++)
            narrow[i] = (float)values[i];
        *kept = tn_keep(tn_from_data(context, TN_F32, TN_DIMS(count), narrow, (size_t)count * sizeof *narrow));
        free(narrow);
    }
    tn_dims shape = TN_DIMS(count);
    while (shape.count < tn_rank(like) - 1)
        shape.at[shape.count++] = 1;
    return tn_reshape(*kept, shape);
}

static tn_array *mean_of(Scaling *scaling, tn_array *like) {
    return along_axis_1(scaling->mean, scaling->count, &scaling->mean_array, like);
}

static tn_array *deviation_of(Scaling *scaling, tn_array *like) {
    return along_axis_1(scaling->deviation, scaling->count, &scaling->deviation_array, like);
}

static tn_array *squash(tn_array *x) {
    tn_array *inner = tn_clamp(x, -SQUASH_FROM, SQUASH_FROM);
    tn_array *growth = tn_log1p(tn_abs(tn_sub(x, inner)));
    return tn_add(inner, tn_mul(tn_mul_scalar(inner, 1 / SQUASH_FROM), growth));
}

static tn_array *normalize_planes(tn_model *model, tn_array *x, tn_dtype dtype) {
    Scaling *scaling = &model->input_scaling;
    if (!scaling->count)
        return tn_cast(x, dtype);
    if (scaling->count > 1 && scaling->count != tn_dim(x, 1)) {
        error_set(model_error(model), TN_ERROR_ARGUMENT,
                  "the model normalises %lld planes or columns, but its input is %s", (long long)scaling->count,
                  dims_text(tn_shape(x)).text);
        return NULL;
    }
    x = tn_cast(x, dtype == TN_F64 ? TN_F64 : TN_F32);
    x = x ? tn_div(tn_sub(x, mean_of(scaling, x)), deviation_of(scaling, x)) : NULL;
    return x ? tn_cast(model->squashes ? squash(x) : x, dtype) : NULL;
}

static tn_array *normalize(tn_model *model, tn_array *x, tn_dtype dtype) {
    if (model_takes_channels_last(model) && model->input_scaling.count == 3 && tn_rank(x) == 4)
        return tn_transpose(normalize_planes(model, tn_transpose(x, 1, 3), dtype), 1, 3);
    return normalize_planes(model, x, dtype);
}

static tn_array *in_target_units(tn_model *model, tn_array *y) {
    Scaling *scaling = &model->target_scaling;
    if (!scaling->count || !y)
        return y;
    tn_array *rows = tn_flatten(y);
    if (rows)
        rows = tn_add(tn_mul(rows, deviation_of(scaling, rows)), mean_of(scaling, rows));
    return tn_reshape(rows, tn_shape(y));
}

tn_array *model_in_target_deviations(tn_model *model, tn_array *x) {
    return model->target_scaling.count && x ? tn_div(x, deviation_of(&model->target_scaling, x)) : x;
}

static tn_status prepare_inputs(tn_model *model, tn_array *const *given, tn_array **inputs) {
    for (int i = 0; i < model->inputs.count; i++) {
        const tn_port *port = &model->inputs.at[i];
        if (!given[i])
            return error_set(model_error(model), TN_ERROR_ARGUMENT, "the model's input '%s' is NULL", port->name);
        inputs[i] = i == 0 ? model_embed(model, given[i], normalize(model, given[i], port->dtype))
                    : tn_type(given[i]) == port->dtype ? given[i]
                                                       : tn_cast(given[i], port->dtype);
    }
    return tn_error(model->context);
}

static tn_status run_pass(tn_model *model, tn_array *const *given, ModelPass *pass) {
    tn_array **inputs = calloc((size_t)model->inputs.count + 1, sizeof(tn_array *));
    if (!inputs)
        return error_out_of_memory(model_error(model));
    pass->inputs = inputs;
    if (!prepare_inputs(model, given, inputs) && !model->architecture->forward(model, pass) && model->outputs.count) {
        find_ending(model, pass);
        model->ending = pass->ending;
        /* Targets are only scaled where the ending couldn't reach them, so it is left out. */
        if (model->target_scaling.count && !model->gives_embeddings)
            pass->outputs[0] = in_target_units(model, pass->ending ? pass->before_ending : pass->outputs[0]);
    }
    model_load_weights(model); /* formulas see later contents of their arrays */
    free(inputs);
    pass->inputs = NULL;
    return tn_error(model->context);
}

static tn_status check_ports(tn_model *model, tn_array *const *inputs, int input_count, tn_array **outputs,
                             int output_count) {
    if (!model_is_usable(model))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    if (input_count != model->inputs.count || output_count != model->outputs.count || (input_count && !inputs) ||
        !outputs)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "the model has %d inputs and %d outputs, not %d and %d",
                         model->inputs.count, model->outputs.count, inputs ? input_count : 0,
                         outputs ? output_count : 0);
    memset(outputs, 0, (size_t)output_count * sizeof(tn_array *));
    return TN_OK;
}

static tn_status apply(tn_model *model, tn_array *const *inputs, tn_array **outputs, bool once) {
    run_pass(model, inputs, &(ModelPass){.outputs = outputs, .once = once});
    return model_finish_weights(model);
}

tn_status tn_model_apply(tn_model *model, tn_array *const *inputs, int input_count, tn_array **outputs,
                         int output_count) {
    tn_status status = check_ports(model, inputs, input_count, outputs, output_count);
    return status ? status : apply(model, inputs, outputs, false);
}

tn_status tn_model_run(tn_model *model, tn_array *const *inputs, int input_count, tn_array **outputs,
                       int output_count) {
    tn_status status = check_ports(model, inputs, input_count, outputs, output_count);
    return status ? status : apply(model, inputs, outputs, true);
}

static bool apply_once(tn_array *const *inputs, tn_array **outputs, void *model) {
    return apply(model, inputs, outputs, true) == TN_OK;
}

tn_status tn_model_compute(tn_model *model, tn_array *const *inputs, int input_count, tn_array **outputs,
                           int output_count) {
    tn_status status = check_ports(model, inputs, input_count, outputs, output_count);
    if (status)
        return status;
    tn_params_begin(model->params, false);
    if (!model->architecture->is_pure || !output_count)
        return apply(model, inputs, outputs, true) ? tn_error(model->context) : tn_store_all(outputs, output_count);
    if (!model->function)
        model->function = tn_function_create(model->context, apply_once, model);
    return tn_function_call(model->function, inputs, input_count, outputs, output_count);
}

/* The first output, without any final softmax. */
static tn_array *first_scores(tn_model *model, tn_array *const *inputs, ModelPass *pass) {
    pass->outputs = calloc((size_t)model->outputs.count, sizeof(tn_array *));
    tn_array *y = NULL;
    if (!pass->outputs)
        error_out_of_memory(model_error(model));
    else if (!run_pass(model, inputs, pass))
        y = pass->logits && !model->target_scaling.count ? pass->logits : pass->outputs[0];
    free(pass->outputs);
    pass->outputs = NULL;
    return y;
}

/* Such as scores for each token, which would pass for a great many classes. */
static bool has_rows_in_example(const tn_array *y) {
    int long_axes = 0;
    for (int axis = 1; axis < tn_rank(y); axis++)
        long_axes += tn_dim(y, axis) > 1;
    return long_axes > 1;
}

static tn_array *first_output(tn_model *model, tn_array *const *inputs, ModelPass *pass) {
    if (model->inputs.count < 1 || model->outputs.count < 1) {
        error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                  "%s has %d inputs and %d outputs, and this needs one of each; `tenon run` takes any number",
                  model->net, model->inputs.count, model->outputs.count);
        return NULL;
    }
    tn_array *x = inputs[0], *y = first_scores(model, inputs, pass);
    if (y && (tn_dim(y, 0) != tn_dim(x, 0) || (model->inputs.count > 1 && has_rows_in_example(y)))) {
        error_set(model_error(model), TN_ERROR_UNSUPPORTED, "%s turns the batch %s into %s, not a row for each example",
                  model->net, dims_text(tn_shape(x)).text, dims_text(tn_shape(y)).text);
        return NULL;
    }
    return tn_rank(y) == 2 ? y : tn_reshape(y, TN_DIMS(tn_dim(x, 0), -1));
}

tn_array *model_forward(tn_model *model, tn_array *const *inputs, ModelPass *pass) {
    if (!model_is_usable(model))
        return NULL;
    tn_array *y = first_output(model, inputs, pass);
    return model_finish_weights(model) ? NULL : y;
}

tn_array *tn_model_forward(tn_model *model, tn_array *x) {
    return tn_model_layers(model, x, NULL, NULL);
}

tn_array *tn_model_layers(tn_model *model, tn_array *x, tn_layer_handler handler, void *user) {
    if (model && model->inputs.count > 1)
        error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                  "%s has %d inputs, and this takes one; tn_model_forward_inputs and `tenon run` take any number",
                  model->net, model->inputs.count);
    return model_forward(model, &x, &(ModelPass){.on_layer = handler, .user = user});
}

tn_array *tn_model_forward_inputs(tn_model *model, tn_array *const *inputs, int input_count, tn_layer_handler handler,
                                  void *user) {
    if (!model_is_usable(model))
        return NULL;
    if (input_count != model->inputs.count || (input_count && !inputs) || !model->outputs.count) {
        error_set(model_error(model), TN_ERROR_ARGUMENT,
                  "%s has %d inputs and %d outputs; this got %d inputs, and needs an output", model->net,
                  model->inputs.count, model->outputs.count, inputs ? input_count : 0);
        return NULL;
    }
    tn_array *y = first_scores(model, inputs, &(ModelPass){.on_layer = handler, .user = user});
    return model_finish_weights(model) ? NULL : y;
}

int64_t model_fixed_batch(const tn_model *model) {
    const tn_port *input = tn_model_input(model, 0);
    return input && input->shape.count && input->shape.at[0] > 0 ? input->shape.at[0] : 0;
}

static tn_array *stand_in(const tn_model *model, tn_dtype dtype, tn_dims example) {
    tn_dims shape = dims_insert(example, 0, model_fixed_batch(model) ? model_fixed_batch(model) : 1);
    return tn_broadcast(tn_zeros(model->context, dtype, TN_NO_DIMS), shape);
}

tn_array *model_stand_in(const tn_model *model) {
    return stand_in(model, TN_F32, model->shape);
}

/* What the file says of one of several inputs; the latest data tells the rest, and 0 is left where neither does. */
static tn_dims example_shape(const tn_model *model, int index) {
    tn_dims declared = model->inputs.at[index].shape, seen = TN_DIMS(0);
    if (model->input_shapes.count == model->inputs.count)
        seen = model->input_shapes.at[index];
    tn_dims shape = declared.count ? dims_remove(declared, 0) : seen;
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] < 1)
            shape.at[axis] = seen.count == shape.count ? seen.at[axis] : 0;
    return shape;
}

static tn_status make_stand_ins(tn_model *model, tn_array **inputs) {
    bool several = model->inputs.count > 1;
    for (int i = 0; i < model->inputs.count; i++) {
        const tn_port *port = &model->inputs.at[i];
        tn_dims shape = several ? example_shape(model, i) : model->shape;
        bool known = several || shape.count > 0;
        for (int axis = 0; axis < shape.count; axis++)
            known &= shape.at[axis] > 0;
        if (!known && several)
            return error_set(model_error(model), TN_ERROR_ARGUMENT,
                             "%s doesn't say what shape its input '%s' has, and has seen no data", model->net,
                             port->name);
        if (!known)
            return error_set(model_error(model), TN_ERROR_ARGUMENT, "%s doesn't say what shape its input has",
                             model->net);
        inputs[i] = stand_in(model, several ? port->dtype : TN_F32, shape);
    }
    return TN_OK;
}

int64_t model_count_outputs(tn_model *model) {
    tn_array **inputs = calloc((size_t)model->inputs.count + 1, sizeof(tn_array *));
    size_t scope = tn_scope_begin(model->context);
    int64_t outputs = 0;
    if (!inputs) {
        error_out_of_memory(model_error(model));
    } else if (!make_stand_ins(model, inputs)) {
        tn_params_begin(model->params, false);
        outputs = tn_dim(first_output(model, inputs, &(ModelPass){0}), 1);
    }
    tn_scope_end(model->context, scope);
    free(inputs);
    return outputs;
}

tn_status model_set_input_shapes(tn_model *model, tn_dims *shapes) {
    int count = model->inputs.count;
    if (count == 1)
        return tn_model_set_shape(model, shapes[0]);
    Shapes kept = model->input_shapes;
    bool same = kept.count == count;
    for (int i = 0; same && i < count; i++)
        same = dims_equal(kept.at[i], shapes[i]);
    if (same)
        return TN_OK;
    model->input_shapes = (Shapes){shapes, count};
    model_count_outputs(model);
    model->input_shapes = kept;
    if (tn_error(model->context))
        return tn_error(model->context);
    if (kept.count != count && !(kept.at = ARENA_NEW(&model->arena, tn_dims, count)))
        return error_out_of_memory(model_error(model));
    model->input_shapes = (Shapes){memcpy(kept.at, shapes, (size_t)count * sizeof *shapes), count};
    model->shape = shapes[0];
    return TN_OK;
}

int64_t tn_model_build(tn_model *model) {
    if (!model_is_usable(model))
        return 0;
    int64_t outputs = model_count_outputs(model);
    return model_finish_weights(model) ? 0 : outputs;
}

/* An architecture whose parameters don't exist yet makes its last layer to fit. */
tn_status model_fit_head(tn_model *model, int64_t count, bool two_classes) {
    bool from_file = model->architecture->import != NULL;
    if (!from_file && tn_params_count(model->params) == 0)
        return TN_OK;
    int64_t outputs = model_count_outputs(model);
    bool serves = outputs == count || (two_classes && model_can_be_binary(model, outputs));
    if (!outputs || (serves && !model->has_published_head && !model->lacks_head))
        return tn_error(model->context);
    if (!model->architecture->replace_head)
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                         "%s has %lld outputs where %lld are needed, and its last layer can't be replaced", model->net,
                         (long long)outputs, (long long)count);
    if (!model->architecture->replace_head(model, count))
        context_notice(model->context, "the net gets a new last layer, with %lld outputs in place of %lld",
                       (long long)count, (long long)outputs);
    return tn_error(model->context);
}

tn_status model_set_outputs(tn_model *model, tn_target_kind kind, const char *const *names, int64_t count) {
    if (model_check_one_answer(model))
        return tn_error(model->context);
    if (count < 1 || count > MODEL_MAX_CLASSES)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "a model has 1 to %d classes, not %lld",
                         MODEL_MAX_CLASSES, (long long)count);
    model_set_scaling(model, &model->target_scaling, NULL, NULL, 0);
    if (model_fit_head(model, count, kind == TN_TARGET_CLASS && count == 2))
        return tn_error(model->context);
    model->target_kind = kind;
    model->classes = model_copy_names(model, names, count);
    return tn_error(model->context);
}

tn_status tn_model_set_classes(tn_model *model, const char *const *names, int64_t count) {
    if (!model_is_usable(model))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    model->has_published_head = false; /* the caller may only be naming its classes */
    return model_set_outputs(model, TN_TARGET_CLASS, names, count);
}
