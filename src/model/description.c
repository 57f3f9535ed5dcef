/* A model's shape, preprocessing and classes, to and from a file's metadata. See docs/model-format.md. */
#include "data/source/source.h"
#include "model/model.h"

#include <string.h>

static bool add_scaling(cJSON *object, const Scaling *scaling) {
    return json_add(object, "mean", json_reals(scaling->mean, scaling->count)) &&
           json_add(object, "deviation", json_reals(scaling->deviation, scaling->count));
}

static bool add_names(cJSON *object, const char *key, Names names) {
    return !names.at || json_add(object, key, cJSON_CreateStringArray(names.at, (int)names.count));
}

static bool add_text(cJSON *object, const char *key, const char *text) {
    return !text || json_add(object, key, cJSON_CreateString(text));
}

static bool add_shapes(cJSON *object, const char *key, Shapes shapes) {
    cJSON *list = shapes.count ? cJSON_AddArrayToObject(object, key) : NULL;
    bool whole = list || !shapes.count;
    for (int i = 0; whole && i < shapes.count; i++)
        whole = cJSON_AddItemToArray(list, json_dims(shapes.at[i]));
    return whole;
}

static bool add_table(cJSON *input, const tn_model *model) {
    if (model->blanks.count && !add_scaling(cJSON_AddObjectToObject(input, "blanks"), &model->blanks))
        return false;
    if (model->squashes && !json_add(input, "squash", cJSON_CreateTrue()))
        return false;
    cJSON *list = model->has_derived_inputs ? cJSON_AddArrayToObject(input, "embeddings") : NULL;
    bool whole = list || !model->has_derived_inputs;
    for (int i = 0; list && whole && i < model->embeddings.count; i++)
        whole = cJSON_AddItemToArray(
            list, json_dims(TN_DIMS(model->embeddings.at[i].position, model->embeddings.at[i].rows)));
    return whole;
}

static bool add_resizing(cJSON *input, const tn_model *model) {
    return (model->crop_share == 0 || json_add(input, "crop_share", json_real(model->crop_share))) &&
           (!model->bicubic || json_add(input, "bicubic", cJSON_CreateTrue()));
}

bool model_write_description(const tn_model *model, cJSON *metadata) {
    cJSON *input = cJSON_CreateObject(), *output = cJSON_CreateObject();
    bool whole = json_add(input, "shape", json_dims(model->shape)) && add_scaling(input, &model->input_scaling) &&
                 json_add(input, "crop", cJSON_CreateBool(model->crop)) &&
                 json_add(input, "resize", cJSON_CreateBool(model->resize)) &&
                 add_names(input, "columns", model->columns) && add_text(input, "ignore", model->ignore) &&
                 add_shapes(input, "shapes", model->input_shapes) && add_table(input, model) &&
                 add_resizing(input, model) &&
                 add_text(output, "kind", model->target_kind == TN_TARGET_VALUES ? "values" : "classes") &&
                 json_add(output, "count", json_real((double)model->classes.count)) &&
                 add_names(output, "classes", model->classes) && add_text(output, "target", model->target) &&
                 json_add(output, "plain_scores", cJSON_CreateBool(model->plain_scores)) &&
                 add_scaling(output, &model->target_scaling);
    whole &= json_add_printed(metadata, "preprocessing", input);
    whole &= json_add_printed(metadata, "outputs", output);
    return whole;
}

static cJSON *parse_text(const char *text, const char *key, Error *error) {
    return text ? json_parse(text, strlen(text), key, error) : NULL;
}

cJSON *parse_metadata(const TensorFile *file, const char *key, Error *error) {
    return parse_text(tensor_file_metadata(file, key), key, error);
}

static const cJSON *field(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static double *read_reals(tn_model *model, const cJSON *list, int count) {
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) != count)
        return NULL;
    double *values = ARENA_NEW(&model->arena, double, count + 1), *next = values;
    for (const cJSON *item = list->child; values && item; item = item->next)
        *next++ = cJSON_GetNumberValue(item);
    return values;
}

static bool read_scaling(tn_model *model, const cJSON *object, Scaling *scaling) {
    int count = cJSON_GetArraySize(field(object, "mean"));
    const double *mean = read_reals(model, field(object, "mean"), count);
    const double *deviation = read_reals(model, field(object, "deviation"), count);
    return mean && deviation && !model_set_scaling(model, scaling, mean, deviation, count);
}

/* A missing list is fine, and leaves `names` as it is. */
static bool read_names(tn_model *model, const cJSON *list, Names *names) {
    if (!cJSON_IsArray(list))
        return !list;
    Names read = {ARENA_NEW(&model->arena, const char *, cJSON_GetArraySize(list) + 1), 0};
    for (const cJSON *item = list->child; item; item = item->next)
        if (!read.at || !(read.at[read.count++] = model_copy_text(model, cJSON_GetStringValue(item))))
            return false;
    if (read.count)
        *names = read;
    return true;
}

/* Likewise. */
static bool read_shapes(tn_model *model, const cJSON *list, Shapes *shapes) {
    if (!cJSON_IsArray(list))
        return !list;
    Shapes read = {ARENA_NEW(&model->arena, tn_dims, cJSON_GetArraySize(list) + 1), 0};
    for (const cJSON *item = list->child; item; item = item->next, read.count++)
        if (!read.at || !json_to_dims(item, &read.at[read.count]) || read.at[read.count].count == TN_MAX_RANK)
            return false;
    *shapes = read;
    return true;
}

static bool read_embeddings(tn_model *model, const cJSON *list) {
    Shapes pairs = {0};
    if (!read_shapes(model, list, &pairs))
        return false;
    Embeddings read = {ARENA_NEW(&model->arena, Embedding, pairs.count + 1), pairs.count};
    for (int i = 0; read.at && i < read.count; i++) {
        read.at[i] = (Embedding){pairs.at[i].at[0], pairs.at[i].at[1]};
        if (pairs.at[i].count != 2 || model->shape.count != 1 || read.at[i].position >= model->shape.at[0] ||
            read.at[i].position <= (i ? read.at[i - 1].position : -1) || read.at[i].rows < 1 ||
            read.at[i].rows > model->columns.count + 1)
            return false;
    }
    model->has_derived_inputs = list != NULL;
    model->embeddings = read.at ? read : (Embeddings){0};
    return read.at != NULL;
}

static bool read_input(tn_model *model, const cJSON *input) {
    model->crop = cJSON_IsTrue(field(input, "crop"));
    model->resize = cJSON_IsTrue(field(input, "resize"));
    model->bicubic = cJSON_IsTrue(field(input, "bicubic"));
    model->crop_share = field(input, "crop_share") ? cJSON_GetNumberValue(field(input, "crop_share")) : 0;
    if (model->crop_share != 0 && !is_crop_share(model->crop_share))
        return false;
    model->squashes = cJSON_IsTrue(field(input, "squash"));
    model->ignore = model_copy_text(model, cJSON_GetStringValue(field(input, "ignore")));
    model->scaling_is_chosen = true;
    return json_to_dims(field(input, "shape"), &model->shape) && model->shape.count < TN_MAX_RANK &&
           read_scaling(model, input, &model->input_scaling) &&
           read_names(model, field(input, "columns"), &model->columns) &&
           read_shapes(model, field(input, "shapes"), &model->input_shapes) &&
           (!field(input, "blanks") || read_scaling(model, field(input, "blanks"), &model->blanks)) &&
           read_embeddings(model, field(input, "embeddings"));
}

static bool read_output(tn_model *model, const cJSON *output) {
    const char *kind = cJSON_GetStringValue(field(output, "kind"));
    if (!kind || (strcmp(kind, "values") != 0 && strcmp(kind, "classes") != 0))
        return false;
    model->target_kind = strcmp(kind, "values") == 0 ? TN_TARGET_VALUES : TN_TARGET_CLASS;
    model->target = model_copy_text(model, cJSON_GetStringValue(field(output, "target")));
    if (!json_count(field(output, "count"), &model->classes.count) || model->classes.count > MODEL_MAX_CLASSES)
        return false;
    /* A file without the field was trained, if at all, with no regard to a final sigmoid. */
    const cJSON *plain = field(output, "plain_scores");
    model->plain_scores = plain ? cJSON_IsTrue(plain) : model->classes.count > 0;
    return read_names(model, field(output, "classes"), &model->classes) &&
           read_scaling(model, output, &model->target_scaling);
}

tn_status model_parse_description(tn_model *model, const char *preprocessing, const char *outputs) {
    Error *error = model_error(model);
    cJSON *input = parse_text(preprocessing, "preprocessing", error), *output = parse_text(outputs, "outputs", error);
    if (!read_input(model, input))
        error_set(error, TN_ERROR_FORMAT, "'preprocessing' in the metadata is missing or damaged");
    else if (!read_output(model, output))
        error_set(error, TN_ERROR_FORMAT, "'outputs' in the metadata is missing or damaged");
    cJSON_Delete(input);
    cJSON_Delete(output);
    return error->status;
}

tn_status model_read_description(tn_model *model, const TensorFile *file) {
    return model_parse_description(model, tensor_file_metadata(file, "preprocessing"),
                                   tensor_file_metadata(file, "outputs"));
}
