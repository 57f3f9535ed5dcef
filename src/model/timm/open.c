/* Opens a timm model from a folder, or from the Hugging Face hub. */
#include "api/context.h"
#include "data/remote/hub.h"
#include "model/model.h"
#include "model/timm/timm.h"

#include <string.h>

#define CONFIG "config.json"
#define WEIGHTS "model.safetensors"
#define HUB_PREFIX "hf-hub:"

static const HubFile FILES[] = {{CONFIG, 16 << 20}, {WEIGHTS, (int64_t)4 << 30}, {0}};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* NULL unless it is a name on the hub. What is on the disk comes first. */
static const char *repository_of(const char *name) {
    if (os_path_kind(name) != PATH_MISSING)
        return NULL;
    return starts_with(name, HUB_PREFIX) ? name + strlen(HUB_PREFIX) : starts_with(name, "timm/") ? name : NULL;
}

bool tn_is_pretrained(const char *net) {
    if (!net || tn_builtin_find(net))
        return false;
    Arena arena = {0};
    const char *config = arena_printf(&arena, "%s/" CONFIG, net);
    bool is_folder = config && os_path_kind(config) == PATH_FILE;
    arena_free(&arena);
    return is_folder || repository_of(net);
}

/* A tensor too few or too many means another net, which would give wrong answers. */
static tn_status check_match(tn_model *model) {
    const TensorFile *file = &model->weights;
    Error *error = model_error(model);
    for (int i = 0; i < model->params->count; i++) {
        const Entry *entry = &model->params->entries[i];
        if (!entry->loaded && entry->role != TN_ROLE_STATE)
            return error_set(error, TN_ERROR_FORMAT, "it lacks the tensor '%s' of shape %s, which %s has", entry->name,
                             dims_text(tn_shape(entry->array)).text, model->net);
    }
    for (int i = 0; i < file->count; i++) {
        const char *name = file->tensors[i].name;
        if (tn_params_find(model->params, name) < 0 && !strstr(name, "num_batches_tracked"))
            return error_set(error, TN_ERROR_FORMAT, "it has the tensor '%.200s', which %s lacks", name, model->net);
    }
    return TN_OK;
}

static tn_status load_weights(tn_model *model, const char *path) {
    Error *error = model_error(model);
    if (tensor_file_open(&model->weights, path, error))
        return error->status;
    if (timm_architecture.restore(model, NULL, 0))
        return error_prefix(error, "%s", path);
    if (model_count_outputs(model) && check_match(model))
        return error_prefix(error, "%s", path);
    model->pretrained = model->has_published_head = true;
    return model_finish_weights(model);
}

typedef struct Wanted {
    tn_model *model;
    const char *name;
} Wanted;

static const char *find_file(Arena *arena, const Wanted *wanted, Hub *hub, int index) {
    const char *path =
        hub ? hub_file(hub, &FILES[index]) : arena_printf(arena, "%s/%s", wanted->name, FILES[index].name);
    if (path)
        model_note_file(wanted->model, os_real_path(arena, path));
    return path;
}

/* The configuration comes first, so that no weights are fetched for a net that is refused. */
static tn_status open_files(Arena *arena, void *argument) {
    const Wanted *wanted = argument;
    tn_model *model = wanted->model;
    const char *repository = repository_of(wanted->name);
    tn_data_options options = {.on_download = model->options.on_download, .user = model->options.user};
    Hub *hub = repository ? hub_open(arena, model->context, repository, FILES, &options) : NULL;
    const char *config = tn_error(model->context) ? NULL : find_file(arena, wanted, hub, 0);
    const char *weights = !config || timm_read_config(model, config) ? NULL : find_file(arena, wanted, hub, 1);
    if (!weights || load_weights(model, weights))
        return tn_error(model->context);
    if (hub)
        hub_note_revision(hub);
    return TN_OK;
}

tn_status timm_open(tn_model *model, const char *name) {
    model->architecture = &timm_architecture;
    if (model->options.weights || model->options.members > 1)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "%s takes no other weights, and makes no ensemble",
                         name);
    return arena_call(open_files, &(Wanted){model, name}, model_error(model));
}
