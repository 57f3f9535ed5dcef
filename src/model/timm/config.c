/* Reads the config.json that timm saves. Whatever would make timm build another net is refused. */
#include "base/integer.h"
#include "data/source/source.h"
#include "model/model.h"
#include "model/timm/timm.h"

#include <string.h>

enum { PLANES = 3, MAX_SIDE = 4096 };

static const cJSON *field(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static bool says(const cJSON *item, const char *text) {
    return cJSON_IsString(item) && strcmp(item->valuestring, text) == 0;
}

static tn_status refuse(tn_model *model, const char *key, const char *wanted) {
    return error_set(model_error(model), TN_ERROR_UNSUPPORTED, "'%s' must be %s", key, wanted);
}

/* The weights' shapes vouch for the first two, and the rates act only in timm's training. */
static bool is_harmless(const cJSON *argument, const TimmNet *net) {
    static const char *const names[] = {"num_classes", "in_chans", "drop_rate", "drop_path_rate"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(argument->string, names[i]) == 0)
            return true;
    tn_dims sides;
    if (strcmp(argument->string, "img_size") == 0)
        return cJSON_GetNumberValue(argument) == net->size || (json_to_dims(argument, &sides) && sides.count == 2 &&
                                                               sides.at[0] == net->size && sides.at[1] == net->size);
    return strcmp(argument->string, "global_pool") == 0 && says(argument, net->family->pool);
}

static tn_status read_net(tn_model *model, const cJSON *config) {
    const char *name = cJSON_GetStringValue(field(config, "architecture"));
    const char *type = cJSON_GetStringValue(field(config, "model_type"));
    if (!name && type)
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                         "the architecture '%.100s' of the transformers library is not covered; only timm's are", type);
    if (!name)
        return refuse(model, "architecture", "the name of a timm net");
    const TimmNet *net = timm_find(name, model_error(model));
    if (!net)
        return model_error(model)->status;
    model->net = net->name;
    const cJSON *arguments = field(config, "model_args"), *pool = field(config, "global_pool");
    const cJSON *argument = cJSON_IsObject(arguments) ? arguments->child : NULL;
    while (argument && is_harmless(argument, net))
        argument = argument->next;
    if (argument)
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED, "%s with '%.100s' in 'model_args' is not covered",
                         name, argument->string);
    if (pool && !says(pool, net->family->pool))
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED, "%s is only covered with the 'global_pool' '%s'",
                         name, net->family->pool);
    return TN_OK;
}

/* timm's figures are for pixels from 0 to 1. */
static bool read_planes(const cJSON *list, double values[PLANES]) {
    for (int i = 0; i < PLANES; i++)
        values[i] = 255 * cJSON_GetNumberValue(cJSON_GetArrayItem(list, i));
    return cJSON_IsArray(list) && cJSON_GetArraySize(list) == PLANES;
}

static tn_status read_preprocessing(tn_model *model, const cJSON *config) {
    tn_dims *shape = &model->shape;
    if (!json_to_dims(field(config, "input_size"), shape) || shape->count != 3 || shape->at[0] != PLANES ||
        shape->at[1] < 1 || shape->at[1] > MAX_SIDE || shape->at[2] < 1 || shape->at[2] > MAX_SIDE)
        return refuse(model, "input_size", "[3, height, width], with sides of up to 4096");
    const cJSON *share = field(config, "crop_pct"), *mode = field(config, "crop_mode");
    const cJSON *filter = field(config, "interpolation");
    model->crop_share = share ? cJSON_GetNumberValue(share) : 0.875;
    model->crop = !mode || says(mode, "center");
    model->bicubic = !filter || says(filter, "bicubic");
    model->resize = true;
    if (!is_crop_share(model->crop_share))
        return refuse(model, "crop_pct", "from 0.1 to 1");
    if (!model->crop && !says(mode, "squash"))
        return refuse(model, "crop_mode", "center or squash");
    if (!model->bicubic && !says(filter, "bilinear"))
        return refuse(model, "interpolation", "bicubic or bilinear");
    double mean[PLANES], deviation[PLANES];
    if (!read_planes(field(config, "mean"), mean))
        return refuse(model, "mean", "three numbers");
    if (!read_planes(field(config, "std"), deviation))
        return refuse(model, "std", "three numbers");
    return tn_model_set_normalization(model, mean, deviation, PLANES);
}

static tn_status read_classes(tn_model *model, const cJSON *list) {
    if (!cJSON_IsArray(list) || !list->child)
        return TN_OK;
    Names names = {ARENA_NEW(&model->arena, const char *, cJSON_GetArraySize(list)), 0};
    if (!names.at)
        return error_out_of_memory(model_error(model));
    for (const cJSON *item = list->child; item; item = item->next)
        if (!(names.at[names.count++] = model_copy_text(model, cJSON_GetStringValue(item))))
            return refuse(model, "label_names", "a list of strings");
    model->classes = names;
    return TN_OK;
}

tn_status timm_read_config(tn_model *model, const char *path) {
    Error *error = model_error(model);
    MappedFile file;
    if (os_map_file(path, &file, error))
        return error->status;
    cJSON *config = json_parse((const char *)file.data, file.size, "the configuration", error);
    os_unmap_file(&file);
    /* Older files have it all at the top. */
    const cJSON *nested = field(config, "pretrained_cfg");
    if (config && !read_net(model, config) && !read_preprocessing(model, nested ? nested : config))
        read_classes(model, field(config, "label_names"));
    cJSON_Delete(config);
    return error->status ? error_prefix(error, "%s", path) : TN_OK;
}
