/* What Tenon keeps in a file's metadata: class names, and how data is to be read. See docs/onnx.md. */
#include "model/onnx/onnx.h"

#include "model/model.h"

#include <stdio.h>
#include <string.h>

static bool has_description(const tn_model *model) {
    return model->crop || model->resize || model->classes.count || model->target_kind == TN_TARGET_VALUES;
}

/* The scalings are in the graph, and the class names have a key of their own. */
static bool describe(const tn_model *model, cJSON *metadata) {
    tn_model rest = *model;
    rest.input_scaling = rest.target_scaling = (Scaling){0};
    rest.classes.at = NULL;
    Names classes = model->classes;
    return (!classes.at ||
            json_add_printed(metadata, "classes", cJSON_CreateStringArray(classes.at, (int)classes.count))) &&
           (!has_description(model) || model_write_description(&rest, metadata));
}

void onnx_put_metadata(PbWriter *writer, const tn_model *model) {
    cJSON *metadata = cJSON_CreateObject();
    if (!metadata || !describe(model, metadata))
        error_out_of_memory(&writer->error);
    for (const cJSON *item = metadata ? metadata->child : NULL; item; item = item->next) {
        char key[32];
        snprintf(key, sizeof key, ONNX_OWN_PREFIX "%s", item->string);
        pb_begin(writer, "metadata_props");
        pb_put_string(writer, "key", key);
        pb_put_string(writer, "value", item->valuestring);
        pb_end(writer);
    }
    cJSON_Delete(metadata);
}

/* Anything but a list of strings is passed over: the names are only for show. */
static void take_names(tn_model *model, const cJSON *list) {
    int count = cJSON_IsArray(list) ? cJSON_GetArraySize(list) : 0, found = 0;
    const char **names = count && count <= MODEL_MAX_CLASSES ? ARENA_NEW(&model->arena, const char *, count) : NULL;
    for (const cJSON *item = names ? list->child : NULL; item && cJSON_IsString(item); item = item->next)
        names[found++] = item->valuestring;
    if (names && found == count)
        model->classes = model_copy_names(model, names, count);
}

static const char *find_value(PbMessage file, const char *key) {
    for (size_t i = 0; i < pb_count(file, "metadata_props"); i++)
        if (strcmp(pb_string(pb_message_at(file, "metadata_props", i), "key"), key) == 0)
            return pb_string(pb_message_at(file, "metadata_props", i), "value");
    return NULL;
}

/* The graph may have been edited since, so the recorded shape only fills its free lengths. */
static void take_description(tn_model *model, const char *preprocessing, const char *outputs) {
    tn_dims shape = model->shape;
    model_parse_description(model, preprocessing, outputs);
    for (int axis = 0; axis < shape.count && shape.count == model->shape.count; axis++)
        shape.at[axis] = shape.at[axis] ? shape.at[axis] : model->shape.at[axis];
    model->shape = shape.count ? shape : model->shape;
}

tn_status onnx_read_metadata(tn_model *model) {
    PbMessage file = onnx_net_of(model)->model;
    const char *preprocessing = find_value(file, ONNX_OWN_PREFIX "preprocessing"),
               *classes = find_value(file, ONNX_OWN_PREFIX "classes");
    if (preprocessing)
        take_description(model, preprocessing, find_value(file, ONNX_OWN_PREFIX "outputs"));
    cJSON *list = classes ? cJSON_Parse(classes) : NULL;
    take_names(model, list);
    cJSON_Delete(list);
    return tn_error(model->context);
}
