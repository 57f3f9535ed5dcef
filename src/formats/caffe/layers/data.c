/* Layers that bring data in. A solver feeds Data and ImageData itself; see feed.h. */
#include "formats/caffe/data/transform.h"
#include "formats/caffe/layer.h"

/* The message that gives this option of the transform. */
static PbMessage holder_of(const CaffeLayer *layer, const char *option) {
    PbMessage own = pb_message(layer->message, layer->kind->options);
    return pb_has(own, option) ? own : pb_message(layer->message, "transform_param");
}

Transform transform_read(Caffe *caffe, const CaffeLayer *layer, Arena *arena) {
    PbMessage options = pb_message(layer->message, "transform_param"), mean = holder_of(layer, "mean_file");
    bool color =
        pb_bool(options, "force_color") || pb_bool(pb_message(layer->message, "data_param"), "force_encoded_color");
    bool gray = pb_bool(options, "force_gray");
    Transform transform = {.scale = pb_real(holder_of(layer, "scale"), "scale"),
                           .crop = pb_int(holder_of(layer, "crop_size"), "crop_size"),
                           .mirror = pb_bool(holder_of(layer, "mirror"), "mirror"),
                           .planes = color ? 3 : gray,
                           .mean_file = pb_has(mean, "mean_file") ? pb_string(mean, "mean_file") : NULL,
                           .mean_count = (int64_t)pb_count(options, "mean_value")};
    CAFFE_REQUIRE(caffe, !color || !gray, "it can't have both force_color and force_gray");
    CAFFE_REQUIRE(caffe, !transform.mean_file || !transform.mean_count, "it can't have both mean_file and mean_value");
    transform.mean_values = ARENA_NEW(arena, double, transform.mean_count + 1);
    for (int64_t i = 0; i < transform.mean_count; i++)
        transform.mean_values[i] = pb_real_at(options, "mean_value", (size_t)i);
    return transform;
}

static void build_input(Layer *layer) {
    (void)layer; /* its tops are given */
}

static tn_array *middle_of(Layer *layer, tn_array *x, int64_t size) {
    for (int axis = 2; size && axis < 4; axis++) {
        int64_t spare = tn_dim(x, axis) - size;
        REQUIRE(layer, spare >= 0, "its crop_size %lld doesn't fit images of shape %s", (long long)size,
                dims_text(tn_shape(x)).text);
        x = tn_slice(x, axis, spare / 2, spare / 2 + size, 1);
    }
    return x;
}

static tn_array *minus_mean(Layer *layer, tn_array *x, const Transform *transform) {
    if (transform->mean_file)
        return tn_sub(x, middle_of(layer, layer_file_blob(layer, transform->mean_file), transform->crop));
    if (transform->mean_count <= 1)
        return tn_add_scalar(x, -transform->mean_values[0]);
    REQUIRE(layer, transform->mean_count == tn_dim(x, 1), "it has %lld mean values for images of shape %s",
            (long long)transform->mean_count, dims_text(tn_shape(x)).text);
    tn_array **means = ARENA_NEW(&layer->caffe->scratch, tn_array *, transform->mean_count);
    for (int64_t i = 0; i < transform->mean_count; i++)
        means[i] = tn_full(layer->caffe->context, tn_type(x), TN_DIMS(1), transform->mean_values[i]);
    return tn_sub(x, nn_align(tn_concat(means, (int)transform->mean_count, 0), 1, tn_rank(x)));
}

/* A model takes raw images, and transforms them as in testing, without the mirror. */
static void build_data(Layer *layer) {
    if (!layer->pass->net->is_model)
        return;
    REQUIRE(layer, tn_rank(layer->tops[0]) >= 2,
            "it needs a batch of images, not %s; the net doesn't give their shape, so the command must",
            dims_text(tn_shape(layer->tops[0])).text);
    Transform transform = transform_read(layer->caffe, layer->definition, &layer->caffe->scratch);
    tn_array *x = middle_of(layer, layer->tops[0], transform.crop);
    if (pb_bool(layer->options, "is_color")) /* ImageData reads BGR, where models take RGB */
        x = tn_slice(x, 1, INT64_MAX, INT64_MIN, -1);
    layer->tops[0] = tn_mul_scalar(minus_mean(layer, x, &transform), transform.scale);
}

/* Entry `top` of a list that has one entry for all tops, or one for each. */
static size_t entry_for(Layer *layer, const char *option, int top) {
    size_t count = pb_count(layer->options, option);
    REQUIRE(layer, count == 1 || count == (size_t)layer->top_count, "it needs one %s, or one for each top", option);
    return count == 1 ? 0 : (size_t)top;
}

static tn_dims dummy_shape(Layer *layer, int top) {
    static const char *const legacy[] = {"num", "channels", "height", "width"};
    if (!pb_has(layer->options, "num"))
        return shape_read(layer->caffe, pb_message_at(layer->options, "shape", entry_for(layer, "shape", top)));
    tn_dims shape = {.count = 4};
    for (int i = 0; i < shape.count; i++)
        shape.at[i] = pb_int_at(layer->options, legacy[i], entry_for(layer, legacy[i], top));
    return shape;
}

static tn_array *draw(Layer *layer, tn_init init, tn_dims shape) {
    if (init.kind == TN_INIT_CONSTANT)
        return tn_full(layer->caffe->context, caffe_dtype(layer->caffe), shape, init.a);
    bool normal = init.kind == TN_INIT_NORMAL;
    return tn_add_scalar(tn_mul_scalar(layer_random(layer, shape, normal), normal ? init.b : init.b - init.a), init.a);
}

static void build_dummy_data(Layer *layer) {
    for (int i = 0; i < layer->top_count; i++) {
        tn_dims shape = shape_checked(layer->caffe, dummy_shape(layer, i));
        size_t entry = pb_has(layer->options, "data_filler") ? entry_for(layer, "data_filler", i) : 0;
        PbMessage filler = pb_message_at(layer->options, "data_filler", entry);
        tn_array *drawn = draw(layer, filler_distribution(layer->caffe, filler, shape), shape);
        tn_array *uniform = pb_int(filler, "sparse") >= 0 ? layer_random(layer, shape, false) : NULL;
        layer->tops[i] = filler_finish(layer->caffe, filler, drawn, uniform);
    }
}

const LayerKind caffe_data_layers[] = {
    {"Data", "data_param", {0, 0}, {1, 2}, build_data, ROLE_DATA},
    {"DummyData", "dummy_data_param", {0, 0}, {1, MANY}, build_dummy_data, ROLE_PLAIN},
    {"HDF5Data", "hdf5_data_param", {0, 0}, {1, MANY}, build_input, ROLE_DATA},
    {"ImageData", "image_data_param", {0, 0}, {2, 2}, build_data, ROLE_DATA},
    {"Input", "input_param", {0, 0}, {1, MANY}, build_input, ROLE_INPUT},
    {"MemoryData", "memory_data_param", {0, 0}, {2, 2}, build_input, ROLE_DATA},
    {"WindowData", "window_data_param", {0, 0}, {2, 2}, build_data, ROLE_DATA},
    {0}};
