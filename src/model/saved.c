/* A whole model in one safetensors file. See docs/model-format.md. */
#include "api/context.h"
#include "base/number.h"
#include "model/model.h"
#include "nn/params.h"

#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 2 };
#define DEFINITION RESERVED_PREFIX "definition"

static cJSON *buffer_names(const tn_params *params) {
    cJSON *names = cJSON_CreateArray();
    for (int i = 0; i < tn_params_count(params); i++)
        if (tn_params_role(params, i) == TN_ROLE_BUFFER &&
            !cJSON_AddItemToArray(names, cJSON_CreateString(tn_params_name(params, i)))) {
            cJSON_Delete(names);
            return NULL;
        }
    return names;
}

static bool fits_version_1(const tn_model *model) {
    return !model->has_derived_inputs && !model->squashes && model->crop_share == 0 && !model->bicubic &&
           model->architecture != &timm_architecture;
}

void model_write(tn_model *model, const tn_params *weights, TensorWriter *writer) {
    cJSON *metadata = writer->metadata;
    Text definition = {.arena = &writer->arena};
    if (model->architecture->define && !model->architecture->define(model, &definition))
        tensor_writer_add_data(writer, DEFINITION, TN_U8, (int64_t)definition.length, text_string(&definition));
    bool whole =
        json_add(metadata, "format", cJSON_CreateString("tenon")) &&
        json_add_printed(metadata, "format_version", json_real(fits_version_1(model) ? 1 : FORMAT_VERSION)) &&
        json_add(metadata, "architecture", cJSON_CreateString(model->architecture->name)) &&
        json_add(metadata, "net", cJSON_CreateString(model->net)) &&
        json_add_printed(metadata, "members", json_real(model->options.members ? model->options.members : 1)) &&
        json_add_printed(metadata, "buffers", buffer_names(model->params)) && model_write_description(model, metadata);
    writer->failed |= !whole || definition.failed;
    params_write(weights, "", false, writer);
}

tn_status tn_model_save(tn_model *model, const char *path) {
    if (!model_is_usable(model))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    if (!path)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "tn_model_save: the path is NULL");
    bool unbuilt = !model->architecture->import || (model->weights.header && tn_params_count(model->params) == 0);
    if ((unbuilt && !tn_model_build(model)) || model_finish_weights(model))
        return tn_error(model->context);
    /* Plain weights may be saved over, since the model's file serves in their place. */
    const char *found = format_of_file(path);
    bool has_weights = found && strcmp(found, FORMAT_WEIGHTS) == 0;
    if (model_check_output(model, path, FORMAT_SAVED, has_weights ? FORMAT_WEIGHTS : FORMAT_SAVED))
        return tn_error(model->context);
    TensorWriter writer;
    tensor_writer_start(&writer);
    model_write(model, model->params, &writer);
    return tensor_writer_save(&writer, model->context, path);
}

bool is_saved_model(const TensorFile *file) {
    const char *format = tensor_file_metadata(file, "format");
    return format && strcmp(format, "tenon") == 0;
}

static const Architecture *find_architecture(const char *name) {
    if (strcmp(name, netdef_architecture.name) == 0)
        return &netdef_architecture;
    if (strcmp(name, function_architecture.name) == 0)
        return &function_architecture;
    if (strcmp(name, timm_architecture.name) == 0)
        return &timm_architecture;
    for (int i = 0; file_architectures[i]; i++)
        if (strcmp(name, file_architectures[i]->name) == 0)
            return file_architectures[i];
    return NULL;
}

static bool read_number(const TensorFile *file, const char *key, int64_t *value) {
    const char *text = tensor_file_metadata(file, key);
    return text && integer_parse(text, value) && *value >= 1;
}

tn_status model_check_version(const TensorFile *file, Error *error) {
    int64_t version;
    if (!is_saved_model(file))
        return error_set(error, TN_ERROR_FORMAT,
                         "the file has weights but no net: name the net, and give this file as its weights");
    if (!read_number(file, "format_version", &version))
        return error_set(error, TN_ERROR_FORMAT, "the metadata lacks a valid format_version");
    if (version > FORMAT_VERSION)
        return error_set(error, TN_ERROR_UNSUPPORTED,
                         "its format version is %lld, and this Tenon reads up to %d: install a later release",
                         (long long)version, FORMAT_VERSION);
    return TN_OK;
}

static tn_status read_identity(tn_model *model, const TensorFile *file) {
    Error *error = model_error(model);
    if (model_check_version(file, error))
        return error->status;
    const char *architecture = tensor_file_metadata(file, "architecture");
    int64_t members = 0;
    model->net = model_copy_text(model, tensor_file_metadata(file, "net"));
    if (!architecture || !model->net || !read_number(file, "members", &members) || members > MODEL_MAX_MEMBERS)
        return error_set(error, TN_ERROR_FORMAT, "the metadata lacks a valid architecture, net or members");
    model->options.members = (int)members;
    model->architecture = find_architecture(architecture);
    if (!model->architecture)
        return error_set(error, TN_ERROR_UNSUPPORTED, "its architecture '%s' is unknown", architecture);
    return TN_OK;
}

static void load_entry(tn_model *model, const Tensor *tensor, tn_role role) {
    bool widen = tensor->readable && tensor->dtype == TN_F32 && model->architecture == &netdef_architecture &&
                 tn_get_precision(model->context) == TN_PRECISION_FP64;
    tn_array *array = widen ? tn_zeros(model->context, TN_F64, tensor->shape) : tensor_load(model->context, tensor);
    if (array && widen)
        tensor_load_into(array, tensor);
    tn_params_add(model->params, tensor->name, array, role);
}

static tn_status load_entries(tn_model *model, const TensorFile *file) {
    bool *is_buffer = calloc((size_t)file->count + 1, sizeof *is_buffer); /* in the order of `by_name` */
    if (!is_buffer)
        return error_out_of_memory(model_error(model));
    cJSON *buffers = parse_metadata(file, "buffers", model_error(model));
    for (const cJSON *name = buffers ? buffers->child : NULL; name; name = name->next) {
        const Tensor *tensor = cJSON_IsString(name) ? tensor_file_find(file, name->valuestring) : NULL;
        if (tensor)
            is_buffer[tensor - file->by_name] = true;
    }
    cJSON_Delete(buffers);
    for (int i = 0; i < file->count && !tn_error(model->context); i++) {
        const Tensor *tensor = tensor_file_find(file, file->tensors[i].name);
        if (strncmp(tensor->name, RESERVED_PREFIX, strlen(RESERVED_PREFIX)) != 0)
            load_entry(model, tensor, is_buffer[tensor - file->by_name] ? TN_ROLE_BUFFER : TN_ROLE_TRAINABLE);
    }
    free(is_buffer);
    return tn_error(model->context);
}

/* Building a netdef would fill in any missing parameter at random. */
static tn_status check_complete(tn_model *model, const TensorFile *file) {
    int loaded = tn_params_count(model->params);
    model->params->limit = 1;
    for (int i = 0; i < file->count; i++)
        model->params->limit += (int64_t)file->tensors[i].bytes;
    if (model_count_outputs(model) && tn_params_count(model->params) > loaded)
        error_set(model_error(model), TN_ERROR_FORMAT, "the tensor '%s' is missing",
                  tn_params_name(model->params, loaded));
    model->params->limit = 0;
    return tn_error(model->context);
}

tn_status model_restore(tn_model *model, const TensorFile *file) {
    if (read_identity(model, file) || model_read_description(model, file) || load_entries(model, file))
        return tn_error(model->context);
    const Tensor *definition = tensor_file_find(file, DEFINITION);
    size_t size = definition ? definition->bytes : 0;
    const unsigned char *bytes = size ? arena_copy(&model->arena, definition->data, size) : (const unsigned char *)"";
    if (!bytes)
        return error_out_of_memory(model_error(model));
    bool makes_params = model->architecture == &netdef_architecture || model->architecture == &timm_architecture;
    if (model->architecture->restore(model, bytes, size) || !makes_params)
        return tn_error(model->context);
    return check_complete(model, file);
}
