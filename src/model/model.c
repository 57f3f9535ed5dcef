/* A model's properties. */
#include "model/model.h"

#include "api/context.h"
#include "base/integer.h"
#include "base/number.h"
#include "nn/params.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Error *model_error(const tn_model *model) {
    return context_error(model->context);
}

bool model_is_usable(const tn_model *model) {
    return model && !tn_error(model->context);
}

tn_context *model_context(const tn_model *model) {
    return model->context;
}

Arena *model_arena(tn_model *model) {
    return &model->arena;
}

void *model_state(const tn_model *model) {
    return model->state;
}

void model_set_state(tn_model *model, void *state) {
    model->state = state;
}

const char *model_copy_text(tn_model *model, const char *text) {
    const char *copy = text ? arena_copy(&model->arena, text, strlen(text) + 1) : NULL;
    if (text && !copy)
        error_out_of_memory(model_error(model));
    return copy;
}

Names model_copy_names(tn_model *model, const char *const *names, int64_t count) {
    const char **copies = names && count ? ARENA_NEW(&model->arena, const char *, count) : NULL;
    if (names && count && !copies)
        error_out_of_memory(model_error(model));
    for (int64_t i = 0; copies && i < count; i++)
        copies[i] = model_copy_text(model, names[i] ? names[i] : "");
    return (Names){tn_error(model->context) ? NULL : copies, count};
}

Names model_input_names(tn_model *model) {
    if (model->input_names.count == model->inputs.count)
        return model->input_names;
    const char **names = ARENA_NEW(&model->arena, const char *, model->inputs.count);
    if (!names)
        error_out_of_memory(model_error(model));
    for (int i = 0; names && i < model->inputs.count; i++)
        names[i] = model->inputs.at[i].name;
    return model->input_names = (Names){names, names ? model->inputs.count : 0};
}

static tn_status add_port(tn_model *model, Ports *ports, tn_port port) {
    if (ports->count == ports->capacity) {
        int capacity = 2 * ports->capacity + 2;
        tn_port *larger = realloc(ports->at, (size_t)capacity * sizeof *larger);
        if (!larger)
            return error_out_of_memory(model_error(model));
        *ports = (Ports){larger, ports->count, capacity};
    }
    ports->at[ports->count++] = port;
    return tn_error(model->context);
}

tn_status model_add_input(tn_model *model, const char *name, tn_dtype dtype, tn_dims shape) {
    if (model->inputs.count == 0 && model->shape.count == 0)
        for (int axis = 1; axis < shape.count; axis++)
            model->shape.at[model->shape.count++] = max64(shape.at[axis], 0);
    return add_port(model, &model->inputs, (tn_port){model_copy_text(model, name), dtype, .shape = shape});
}

tn_status model_add_output(tn_model *model, const char *name, tn_dtype dtype, tn_dims shape) {
    return add_port(model, &model->outputs, (tn_port){model_copy_text(model, name), dtype, .shape = shape});
}

void model_set_file_type(tn_model *model, bool of_output, const char *file_type) {
    Ports *ports = of_output ? &model->outputs : &model->inputs;
    if (ports->count)
        ports->at[ports->count - 1].file_type = file_type;
}

void model_set_axis_names(tn_model *model, bool of_output, const char *const *names) {
    static const char *const of_scalar[] = {""};
    Ports *ports = of_output ? &model->outputs : &model->inputs;
    tn_port *port = &ports->at[ports->count - 1];
    port->axis_names = port->shape.count ? model_copy_names(model, names, port->shape.count).at : of_scalar;
}

void model_forget_formulas(tn_model *model) {
    tn_function_free(model->function);
    model->function = NULL;
}

tn_params *model_new_params(const tn_model *model) {
    tn_params *params = tn_params_create(model->context, model->options.seed);
    tn_params_set_init(params, model->options.init);
    tn_params_begin(params, false);
    return params;
}

/* It stays as frozen as it was, and so on. */
static void move_entry(tn_params *params, Entry entry) {
    if (!tn_params_add(params, entry.name, entry.array, entry.role))
        return;
    entry.name = params->entries[params->count - 1].name;
    params->entries[params->count - 1] = entry;
}

tn_status model_drop_param(tn_model *model, const char *name) {
    int dropped = tn_params_find(model->params, name);
    tn_params *rest = dropped < 0 ? NULL : model_new_params(model);
    if (!rest)
        return tn_error(model->context);
    for (int i = 0; i < tn_params_count(model->params); i++)
        if (i != dropped)
            move_entry(rest, model->params->entries[i]);
    model_forget_formulas(model);
    tn_params_free(model->params);
    model->params = rest;
    return tn_error(model->context);
}

static void release_scaling(Scaling *scaling) {
    if (scaling->mean_array)
        tn_release(scaling->mean_array);
    if (scaling->deviation_array)
        tn_release(scaling->deviation_array);
    *scaling = (Scaling){0};
}

tn_status model_set_scaling(tn_model *model, Scaling *scaling, const double *mean, const double *deviation,
                            int64_t count) {
    if (count < 0 || (count && (!mean || !deviation)))
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "normalisation needs means and deviations");
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(mean[i]) || !isfinite(deviation[i]) || deviation[i] <= 0)
            return error_set(model_error(model), TN_ERROR_ARGUMENT, "can't normalise with mean %s and deviation %s",
                             number_text(mean[i]).text, number_text(deviation[i]).text);
    model_forget_formulas(model);
    release_scaling(scaling);
    if (!count)
        return TN_OK;
    scaling->mean = arena_copy(&model->arena, mean, (size_t)count * sizeof *mean);
    scaling->deviation = arena_copy(&model->arena, deviation, (size_t)count * sizeof *deviation);
    if (!scaling->mean || !scaling->deviation)
        return error_out_of_memory(model_error(model));
    scaling->count = count;
    return TN_OK;
}

void tn_model_free(tn_model *model) {
    if (!model)
        return;
    if (model->state && model->architecture->release)
        model->architecture->release(model->state);
    model_forget_formulas(model);
    release_scaling(&model->input_scaling);
    release_scaling(&model->target_scaling);
    tn_params_free(model->params);
    tensor_file_close(&model->weights);
    os_unmap_file(&model->imported);
    free(model->inputs.at);
    free(model->outputs.at);
    arena_free(&model->arena);
    free(model);
}

const char *tn_model_format(const tn_model *model) {
    return model ? model->architecture->name : "";
}

const char *tn_model_net(const tn_model *model) {
    return model ? model->net : "";
}

tn_params *tn_model_params(const tn_model *model) {
    return model ? model->params : NULL;
}

int tn_model_input_count(const tn_model *model) {
    return model ? model->inputs.count : 0;
}

int tn_model_output_count(const tn_model *model) {
    return model ? model->outputs.count : 0;
}

const tn_port *tn_model_input(const tn_model *model, int index) {
    return index >= 0 && index < tn_model_input_count(model) ? &model->inputs.at[index] : NULL;
}

const tn_port *tn_model_output(const tn_model *model, int index) {
    return index >= 0 && index < tn_model_output_count(model) ? &model->outputs.at[index] : NULL;
}

tn_dims tn_model_shape(const tn_model *model) {
    return model ? model->shape : TN_NO_DIMS;
}

tn_target_kind tn_model_target_kind(const tn_model *model) {
    return model ? model->target_kind : TN_TARGET_NONE;
}

bool model_kind_is_open(const tn_model *model) {
    return model->pretrained && model->classes.count == 0 && model->target_kind == TN_TARGET_CLASS;
}

tn_status tn_model_set_target_kind(tn_model *model, tn_target_kind kind) {
    if (!model_is_usable(model))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    if (kind != TN_TARGET_CLASS && kind != TN_TARGET_VALUES)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "a model predicts classes or values");
    if (kind != model->target_kind && model->classes.count)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "%s was trained to predict %s", model->net,
                         kind == TN_TARGET_CLASS ? "values, not classes" : "classes, not values");
    model->target_kind = kind;
    return TN_OK;
}

static bool is_count_of_planes(int64_t length) {
    return length == 1 || length == 3;
}

bool model_takes_channels_last(const tn_model *model) {
    const tn_port *input = model->architecture == &onnx_architecture ? tn_model_input(model, 0) : NULL;
    return input && input->shape.count == 4 && model->shape.count == 3 && is_count_of_planes(input->shape.at[3]) &&
           !is_count_of_planes(input->shape.at[1]);
}

void model_tell_of_crop(tn_model *model) {
    if (model->crop_is_assumed && model->crop)
        context_notice(model->context,
                       "pictures are cropped to their middle, as the published weights of %s expect; --no-crop (in "
                       "Python, crop=False) stretches them instead",
                       model->net);
    model->crop_is_assumed = false;
}

const char *tn_model_class_name(tn_model *model, int64_t index) {
    if (!model || index < 0)
        return NULL;
    if (model->classes.at && index < model->classes.count)
        return model->classes.at[index];
    snprintf(model->class_number, sizeof model->class_number, "%lld", (long long)index);
    return model->class_number;
}

tn_status tn_model_set_shape(tn_model *model, tn_dims shape) {
    if (!model_is_usable(model))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    bool valid = shape.count >= 1 && shape.count < TN_MAX_RANK;
    for (int axis = 0; valid && axis < shape.count; axis++)
        valid = shape.at[axis] > 0;
    if (!valid)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "an example's shape has 1 to %d positive lengths",
                         TN_MAX_RANK - 1);
    model->shape = shape;
    model->shape_is_default = false;
    if (model->architecture == &netdef_architecture || model->architecture == &function_architecture ||
        model->architecture == &timm_architecture)
        model->inputs.at[0].shape = dims_insert(shape, 0, -1);
    return TN_OK;
}

tn_status tn_model_set_normalization(tn_model *model, const double *mean, const double *deviation, int64_t count) {
    if (!model_is_usable(model))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    model->scaling_is_chosen = true;
    model->squashes = false;
    return model_set_scaling(model, &model->input_scaling, mean, deviation, count);
}
