/* Tells what a NET argument is, and makes the model for it. */
#include "api/context.h"
#include "model/model.h"

#include <stdlib.h>
#include <string.h>

static tn_model *new_model(tn_context *context, const tn_model_options *options) {
    if (!context || tn_error(context))
        return NULL;
    tn_model *model = calloc(1, sizeof *model);
    if (!model) {
        error_out_of_memory(context_error(context));
        return NULL;
    }
    *model = (tn_model){.context = context, .target_kind = TN_TARGET_CLASS, .shape_is_default = true};
    copy_versioned(&model->options, sizeof model->options, options, context_error(context));
    if (model->options.members < 0 || model->options.members > MODEL_MAX_MEMBERS)
        error_set(context_error(context), TN_ERROR_ARGUMENT, "an ensemble has at most %d members", MODEL_MAX_MEMBERS);
    model->params = model_new_params(model);
    return model;
}

/* Published weights of the built-in ImageNet nets expect the middle of the image, normalised like this. */
static void assume_imagenet(tn_model *model) {
    static const double mean[] = {123.675, 116.28, 103.53}, deviation[] = {58.395, 57.12, 57.375};
    const tn_builtin_net *builtin = tn_builtin_find(model->net);
    if (builtin && builtin->channels == 3) {
        tn_model_set_normalization(model, mean, deviation, 3);
        model->crop = model->resize = model->crop_is_assumed = true;
    }
}

/* A new net takes its preprocessing from its weights, where that is known. */
static void adopt_description(tn_model *model) {
    model->pretrained = true;
    if (!is_saved_model(&model->weights))
        assume_imagenet(model);
    else if (model_read_description(model, &model->weights))
        error_prefix(model_error(model), "%s", model->weights.path);
    model->shape_is_default = true;
}

static void start_net(tn_model *model, const Architecture *architecture, const char *weights) {
    model->architecture = architecture;
    if (weights && !tn_error(model->context) && !tensor_file_open(&model->weights, weights, model_error(model)))
        adopt_description(model);
    if (!tn_error(model->context))
        architecture->restore(model, NULL, 0);
}

static void open_netdef(tn_model *model, const char *net, const char *weights) {
    const tn_builtin_net *builtin = tn_builtin_find(net);
    if (builtin)
        model->shape =
            builtin->words ? TN_DIMS(builtin->length) : TN_DIMS(builtin->channels, builtin->height, builtin->width);
    model->net = model_copy_text(model, net);
    model->is_automatic = strcmp(net, AUTOMATIC_NET) == 0;
    start_net(model, &netdef_architecture, weights);
}

static bool is_safetensors_file(const char *path, Error *error) {
    MappedFile file;
    bool recognized = !os_map_file(path, &file, error) && safetensors_recognize(file.data, file.size);
    os_unmap_file(&file);
    return recognized;
}

static void import_file(tn_model *model, const char *path, const char *weights) {
    for (int i = 0; file_architectures[i] && !model->architecture; i++)
        if (file_architectures[i]->recognize(model->imported.data, model->imported.size))
            model->architecture = file_architectures[i];
    if (!model->architecture) {
        error_set(model_error(model), TN_ERROR_FORMAT, "%s",
                  model->imported.size ? "not a safetensors, ONNX, Caffe or DeepCL model" : "the file is empty");
        return;
    }
    const char *name = path;
    for (const char *c = path; *c; c++)
        if (*c == '/' || *c == '\\')
            name = c + 1;
    model->net = model_copy_text(model, name);
    model->architecture->import(model, model_copy_text(model, path), &model->imported, model_copy_text(model, weights));
}

static void open_saved(tn_model *model) {
    TensorFile file = {0};
    if (!tensor_file_parse(&file, model->imported.data, model->imported.size, model_error(model)))
        model_restore(model, &file);
    tensor_file_close(&file);
    os_unmap_file(&model->imported);
}

static void note_file(tn_model *model, const char *path) {
    if (path)
        model_note_file(model, os_real_path(&model->arena, path));
}

static void open_file(tn_model *model, const char *path, const char *weights) {
    Error *error = model_error(model);
    if (os_map_file(path, &model->imported, error))
        return;
    bool saved = safetensors_recognize(model->imported.data, model->imported.size);
    bool by_name = weights && (saved || is_safetensors_file(weights, error));
    if (model->options.members > 1 && !saved)
        error_set(error, TN_ERROR_ARGUMENT, "an ensemble is made of a netdef or a built-in net, not of %s", path);
    if (error->status || (by_name && tensor_file_open(&model->weights, weights, error)))
        return;
    if (saved)
        open_saved(model);
    else
        import_file(model, path, by_name ? NULL : weights);
    if (error->status)
        error_prefix(error, "%s", path);
    model->pretrained = true;
    model->shape_is_default = false;
    note_file(model, path);
    model_load_weights(model);
}

/* A netdef has no slash, and a dot only inside a number. */
static bool looks_like_path(const char *net) {
    const char *dot = strrchr(net, '.');
    return strchr(net, '/') || strchr(net, '\\') || (dot && (dot[1] < '0' || dot[1] > '9'));
}

static bool names_file(const char *net) {
    const tn_builtin_net *builtin = tn_builtin_find(net);
    return os_path_kind(net) == PATH_FILE ? !builtin || builtin->yields_to_file : looks_like_path(net);
}

static tn_model *finish_opening(tn_model *model) {
    note_file(model, model->options.weights);
    model->options.weights = NULL;
    if (!tn_error(model->context))
        return model;
    tn_model_free(model);
    return NULL;
}

tn_model *tn_model_open(tn_context *context, const char *net, const tn_model_options *options) {
    tn_model *model = new_model(context, options);
    if (!model || tn_error(context))
        return model ? finish_opening(model) : NULL;
    size_t scope = tn_scope_begin(context);
    if (!net)
        error_set(model_error(model), TN_ERROR_ARGUMENT, "tn_model_open: the net is NULL");
    else if (tn_is_pretrained(net))
        timm_open(model, net);
    else if (names_file(net))
        open_file(model, net, model->options.weights);
    else
        open_netdef(model, net, model->options.weights);
    tn_scope_end(context, scope);
    return finish_opening(model);
}

tn_model *tn_model_create(tn_context *context, tn_net_function net, void *user, const tn_model_options *options) {
    tn_model *model = new_model(context, options);
    if (!model)
        return NULL;
    model->net = "function";
    model->state = arena_copy(&model->arena, &(NetFunction){net, user}, sizeof(NetFunction));
    if (!net || model->options.members > 1)
        error_set(model_error(model), TN_ERROR_ARGUMENT, "tn_model_create needs a function, and makes no ensemble");
    else if (!model->state)
        error_out_of_memory(model_error(model));
    start_net(model, &function_architecture, model->options.weights);
    return finish_opening(model);
}
