/* Class names, as a JSON list in a model's metadata. */
#include "formats/onnx/net.h"

#include "model/model.h"

#include <string.h>

bool onnx_is_class_list(PbMessage entry) {
    return strcmp(pb_string(entry, "key"), ONNX_CLASSES_KEY) == 0;
}

void onnx_put_classes(PbWriter *writer, const char *const *names, int64_t count) {
    if (!names)
        return;
    cJSON *list = cJSON_CreateStringArray(names, (int)count);
    char *text = cJSON_PrintUnformatted(list);
    if (text) {
        pb_begin(writer, "metadata_props");
        pb_put_string(writer, "key", ONNX_CLASSES_KEY);
        pb_put_string(writer, "value", text);
        pb_end(writer);
    } else {
        error_out_of_memory(&writer->error);
    }
    cJSON_free(text);
    cJSON_Delete(list);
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

void onnx_read_classes(tn_model *model) {
    PbMessage file = onnx_net_of(model)->model;
    for (size_t i = 0; i < pb_count(file, "metadata_props"); i++) {
        PbMessage entry = pb_message_at(file, "metadata_props", i);
        cJSON *list = onnx_is_class_list(entry) ? cJSON_Parse(pb_string(entry, "value")) : NULL;
        take_names(model, list);
        cJSON_Delete(list);
    }
}
