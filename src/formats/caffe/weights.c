#include "formats/caffe/layer.h"

#include <string.h>

/* ParamSpec, from either form of layer. */
typedef struct BlobSpec {
    const char *shared_name;
    bool permissive;
    double rate, decay;
} BlobSpec;

/* A blob that a layer asks for. */
typedef struct BlobRequest {
    tn_dims shape;
    const char *filler; /* NULL for a statistic */
    double fallback;
} BlobRequest;

/* ---- Saved layers ---- */

void caffe_weights_start(Caffe *caffe, CaffeWeights *weights) {
    weights->saved_by_key.arena = weights->slot_by_name.arena = weights->slot_by_shared_name.arena = &caffe->arena;
}

/* Layers may share a name. Among those with blobs, the second is "NAME#2", so that they pair up in order. */
static const char *next_key(Caffe *caffe, NameTable *uses, const char *name) {
    int earlier = names_find(uses, name), use = earlier < 0 ? 1 : earlier + 1;
    names_set(uses, name, use);
    char *key = arena_printf(&caffe->arena, use > 1 ? "%s#%d" : "%s", name, use);
    for (char *star = strchr(key, '*'); star; star = strchr(star, '*'))
        *star = '#'; /* which would be a wildcard to the parameter set */
    return key;
}

void caffe_weights_add(Caffe *caffe, CaffeWeights *weights, CaffeFile file) {
    NameTable uses = {.arena = &caffe->arena};
    caffe->path = file.path;
    const char *field = caffe_layer_field(caffe, file.root);
    for (size_t i = 0; i < pb_count(file.root, field); i++) {
        PbMessage layer = pb_message_at(file.root, field, i);
        if (!pb_has(layer, "blobs"))
            continue;
        names_set(&weights->saved_by_key, next_key(caffe, &uses, pb_string(layer, "name")), weights->saved.count);
        LIST_PUSH(&caffe->arena, weights->saved, ((SavedLayer){file.path, layer}));
    }
    CAFFE_REQUIRE(caffe, pb_has(file.root, field), "the file has no layers, so it is not a .caffemodel");
    CAFFE_REQUIRE(caffe, uses.count > 0 || !file.text, "the file has no weights; give the .caffemodel here");
    caffe->path = NULL;
}

void caffe_weights_add_files(Caffe *caffe, CaffeWeights *weights, const char *paths) {
    if (paths && os_path_kind(paths) == PATH_FILE) /* its own name may have a comma */
        caffe_weights_add(caffe, weights, caffe_open(caffe, &caffe_weights_schema, paths));
    else
        for (const char *path; (path = caffe_next_item(caffe, &paths));)
            caffe_weights_add(caffe, weights, caffe_open(caffe, &caffe_weights_schema, path));
}

void caffe_weights_report(Caffe *caffe, CaffeWeights *weights) {
    if (weights->unsaved_count == 1)
        context_notice(caffe->context, "no weights were given for the layer '%s': it starts from its fillers",
                       weights->first_unsaved);
    else if (weights->unsaved_count > 1)
        context_notice(caffe->context,
                       "no weights were given for %d layers, the first being '%s': they start from "
                       "their fillers",
                       weights->unsaved_count, weights->first_unsaved);
    weights->unsaved_count = 0;
}

/* Where the layer's blobs come from: a file, or its own definition. The message is empty if there is no such place. */
static SavedLayer saved_layer(const Layer *layer) {
    const CaffeWeights *weights = layer->pass->weights;
    int index = names_find(&weights->saved_by_key, layer->definition->key);
    if (layer->definition->outputs || weights->restored)
        return (SavedLayer){0};
    return index >= 0 ? weights->saved.at[index] : (SavedLayer){NULL, layer->definition->message};
}

static _Noreturn void fail_blob_count(Layer *layer, SavedLayer saved, const char *comparison) {
    caffe_fail(layer->caffe, TN_ERROR_FORMAT, "%s has %zu blobs for it, and it takes %s",
               saved.path ? saved.path : "the net", pb_count(saved.message, "blobs"), comparison);
}

void layer_finish_blobs(Layer *layer) {
    layer->definition->blob_count = layer->blob_count;
    if (layer->blob_count > 0 && pb_count(saved_layer(layer).message, "blobs") > (size_t)layer->blob_count)
        fail_blob_count(layer, saved_layer(layer), "fewer");
}

/* ---- Parameters ---- */

static BlobSpec blob_spec(const Layer *layer, size_t index) {
    PbMessage message = layer->definition->message, spec = pb_message_at(message, "param", index);
    if (spec.schema)
        return (BlobSpec){pb_string(spec, "name"), pb_bool(spec, "share_mode"), pb_real(spec, "lr_mult"),
                          pb_real(spec, "decay_mult")};
    return (BlobSpec){pb_string_at(message, "param", index), pb_int_at(message, "blob_share_mode", index) != 0,
                      index < pb_count(message, "blobs_lr") ? pb_real_at(message, "blobs_lr", index) : 1,
                      index < pb_count(message, "weight_decay") ? pb_real_at(message, "weight_decay", index) : 1};
}

static tn_array *find_param(const Layer *layer, const char *name) {
    return tn_params_array(layer->pass->params, tn_params_find(layer->pass->params, name));
}

static tn_array *fill_param(Layer *layer, const char *name, BlobRequest request) {
    Caffe *caffe = layer->caffe;
    tn_params *params = layer->pass->params;
    if (layer->definition->outputs && layer->blob_count == 0)
        return tn_param(params, name, request.shape, (tn_init){.kind = TN_INIT_DEFAULT});
    if (!pb_has(layer->options, request.filler))
        return tn_param(params, name, request.shape, (tn_init){TN_INIT_CONSTANT, request.fallback, 0});
    PbMessage filler = pb_message(layer->options, request.filler);
    tn_array *param = tn_param(params, name, request.shape, filler_distribution(caffe, filler, request.shape));
    tn_array *key = tn_full(caffe->context, TN_I32, TN_NO_DIMS, tn_params_count(params));
    key = tn_random_key(key, tn_scalar_like(key, (double)(layer->pass->weights->seed & INT32_MAX)));
    tn_array *finished = filler_finish(caffe, filler, param, tn_random_uniform(key, request.shape));
    if (finished != param)
        tn_assign(param, finished);
    return param;
}

static tn_array *create_param(Layer *layer, const char *name, BlobRequest request, bool is_saved) {
    Caffe *caffe = layer->caffe;
    CaffeWeights *weights = layer->pass->weights;
    weights->total += shape_size(request.shape);
    REQUIRE(layer, weights->total <= CAFFE_MAX_WEIGHTS,
            "its blob of shape %s takes the net past the limit of %d weights", dims_text(request.shape).text,
            CAFFE_MAX_WEIGHTS);
    if (!is_saved && layer->blob_count == 0 && !layer->definition->outputs && weights->unsaved_count++ == 0)
        weights->first_unsaved = layer->definition->name;
    if (!is_saved && request.filler)
        return fill_param(layer, name, request);
    return tn_params_add(layer->pass->params, name, tn_zeros(caffe->context, caffe_dtype(caffe), request.shape),
                         request.filler ? TN_ROLE_TRAINABLE : TN_ROLE_BUFFER);
}

static void check_sharing(Layer *layer, const char *name, tn_array *param, tn_dims shape, bool permissive) {
    REQUIRE(layer, permissive ? tn_size(param) == shape_size(shape) : dims_equal(tn_shape(param), shape),
            "it needs a blob of shape %s, but '%s' has %s", dims_text(shape).text, name,
            dims_text(tn_shape(param)).text);
}

/* Finds or creates the slot's parameter, and loads it if the layer was saved. */
static void start_slot(Layer *layer, CaffeSlot slot, BlobRequest request, BlobSpec spec) {
    Caffe *caffe = layer->caffe;
    SavedLayer saved = saved_layer(layer);
    bool is_saved = pb_has(saved.message, "blobs");
    PbMessage blob = pb_message_at(saved.message, "blobs", (size_t)layer->blob_count);
    if (is_saved && pb_count(saved.message, "blobs") <= (size_t)layer->blob_count)
        fail_blob_count(layer, saved, "more");
    if (is_saved && saved.path)
        caffe->place = arena_printf(&caffe->scratch, "%s: blob %d in %s", caffe->place, layer->blob_count, saved.path);
    if (is_saved)
        blob_check_fits(caffe, blob, slot.shape);
    caffe->place = layer->definition->place;
    tn_array *param = find_param(layer, slot.param);
    param = param ? param : create_param(layer, slot.param, request, is_saved);
    caffe_check(caffe);
    check_sharing(layer, slot.param, param, slot.shape, spec.permissive);
    if (is_saved)
        blob_read(caffe, blob, slot.shape, param);
    if (request.filler && spec.rate == 0)
        tn_params_freeze(layer->pass->params, slot.param, true);
    else if (request.filler && (spec.rate != 1 || spec.decay != 1))
        tn_params_set_multipliers(layer->pass->params, slot.param, spec.rate, spec.decay);
}

static int add_slot(Layer *layer, const char *name, BlobRequest request, BlobSpec spec) {
    CaffeWeights *weights = layer->pass->weights;
    int owner = *spec.shared_name ? names_find(&weights->slot_by_shared_name, spec.shared_name) : -1;
    CaffeSlot slot = {owner >= 0 ? weights->slots.at[owner].param : name, request.shape, owner < 0};
    start_slot(layer, slot, request, spec);
    LIST_PUSH(&layer->caffe->arena, weights->slots, slot);
    names_set(&weights->slot_by_name, name, weights->slots.count - 1);
    if (*spec.shared_name && owner < 0)
        names_set(&weights->slot_by_shared_name, spec.shared_name, weights->slots.count - 1);
    return weights->slots.count - 1;
}

static const char *slot_name(Caffe *caffe, const CaffeLayer *layer, int index) {
    return arena_printf(&caffe->scratch, "%s.%d", layer->key, index);
}

CaffeSlot caffe_slot(Caffe *caffe, const CaffeWeights *weights, const CaffeLayer *layer, int index) {
    return weights->slots.at[names_find(&weights->slot_by_name, slot_name(caffe, layer, index))];
}

static tn_array *next_blob(Layer *layer, BlobRequest request) {
    Caffe *caffe = layer->caffe;
    CaffeWeights *weights = layer->pass->weights;
    caffe_check(caffe);
    shape_checked(caffe, request.shape);
    if (!layer->definition->key)
        layer->definition->key = next_key(caffe, &layer->pass->net->keys, layer->definition->name);
    const char *name = slot_name(caffe, layer->definition, layer->blob_count);
    BlobSpec spec = blob_spec(layer, (size_t)layer->blob_count);
    int index = names_find(&weights->slot_by_name, name);
    if (index < 0)
        index = add_slot(layer, arena_printf(&caffe->arena, "%s", name), request, spec);
    CaffeSlot slot = weights->slots.at[index];
    tn_array *param = find_param(layer, slot.param);
    check_sharing(layer, slot.param, param, request.shape, spec.permissive);
    layer->blob_count++;
    layer->parameters += request.filler && slot.is_owner ? tn_size(param) : 0;
    return dims_equal(tn_shape(param), request.shape) ? param : tn_reshape(param, request.shape);
}

tn_array *layer_blob(Layer *layer, tn_dims shape, const char *filler, double fallback) {
    return next_blob(layer, (BlobRequest){shape, filler, fallback});
}

tn_array *layer_statistic(Layer *layer, tn_dims shape) {
    return next_blob(layer, (BlobRequest){.shape = shape});
}

tn_array *layer_file_blob(Layer *layer, const char *path) {
    Caffe *caffe = layer->caffe;
    const char *name = arena_printf(&caffe->scratch, "file:%s", path);
    tn_array *stored = find_param(layer, name);
    if (stored)
        return stored;
    if (layer->pass->on_layer && layer->definition->kind->role == ROLE_DATA && os_path_kind(path) == PATH_MISSING) {
        context_notice(caffe->context, "%s is missing: the layers can be listed, but the net can't be run", path);
        return tn_zeros(caffe->context, caffe_dtype(caffe), tn_shape(layer->tops[0]));
    }
    PbMessage blob = caffe_open(caffe, &caffe_blob_schema, path).root;
    tn_dims shape = blob_shape(caffe, blob);
    stored = tn_zeros(caffe->context, caffe_dtype(caffe), shape);
    blob_read(caffe, blob, shape, stored);
    return tn_params_add(layer->pass->params, name, stored, TN_ROLE_BUFFER);
}
