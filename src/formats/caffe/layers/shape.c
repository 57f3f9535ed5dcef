/* Layers that move, select or reduce elements. */
#include "formats/caffe/layer.h"

#include "base/integer.h"

#include <math.h>

enum { REDUCE_ABSOLUTE = 2, REDUCE_SQUARES = 3, REDUCE_MEAN = 4, MERGE_ADD = 1, MAX_TOP_K = 4096 };

static void build_split(Layer *layer) {
    for (int i = 0; i < layer->top_count; i++)
        layer->tops[i] = layer->bottoms[0];
}

static void build_concat(Layer *layer) {
    int axis = layer_axis(layer, layer->bottoms[0], pb_has(layer->options, "concat_dim") ? "concat_dim" : "axis");
    layer->tops[0] = tn_concat(layer->bottoms, layer->bottom_count, axis);
}

static void build_slice(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    int axis = layer_axis(layer, x, pb_has(layer->options, "slice_dim") ? "slice_dim" : "axis");
    int64_t length = tn_dim(x, axis), start = 0;
    size_t points = pb_count(layer->options, "slice_point");
    REQUIRE(layer, !points || points + 1 == (size_t)layer->top_count, "it needs one slice_point fewer than tops");
    REQUIRE(layer, points || length % layer->top_count == 0, "a length of %lld doesn't divide among %d tops",
            (long long)length, layer->top_count);
    for (int i = 0; i < layer->top_count; i++) {
        int64_t stop = !points              ? start + length / layer->top_count
                       : (size_t)i < points ? pb_int_at(layer->options, "slice_point", (size_t)i)
                                            : length;
        REQUIRE(layer, (size_t)i >= points || (stop > start && stop <= length),
                "its slice_point values must rise, and lie within the length %lld", (long long)length);
        layer->tops[i] = tn_slice(x, axis, start, stop, 1);
        start = stop;
    }
}

/* `shape` with the axes from `first` up to `end` replaced by `middle`. */
static tn_dims replace_axes(Layer *layer, tn_dims shape, int first, int end, tn_dims middle) {
    return shape_join(layer->caffe, shape_join(layer->caffe, shape_part(shape, 0, first), middle),
                      shape_part(shape, end, shape.count));
}

static void build_reshape(Layer *layer) {
    tn_dims old = tn_shape(layer->bottoms[0]), middle = shape_read(layer->caffe, pb_message(layer->options, "shape"));
    int64_t axis = pb_int(layer->options, "axis"), count = pb_int(layer->options, "num_axes");
    int64_t first = axis < 0 ? old.count + axis + 1 : axis, end = count == -1 ? old.count : first + count;
    REQUIRE(layer, first >= 0 && first <= end && end <= old.count, "its axis and num_axes don't fit the shape %s",
            dims_text(old).text);
    for (int i = 0; i < middle.count; i++) {
        REQUIRE(layer, middle.at[i] != 0 || first + i < old.count, "a dim of 0 copies an axis that the shape %s lacks",
                dims_text(old).text);
        middle.at[i] = middle.at[i] ? middle.at[i] : old.at[first + i];
    }
    layer->tops[0] = tn_reshape(layer->bottoms[0], replace_axes(layer, old, (int)first, (int)end, middle));
}

static void build_flatten(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    int first = layer_axis(layer, x, "axis"), end = layer_axis(layer, x, "end_axis") + 1;
    REQUIRE(layer, first <= end, "its end_axis comes before its axis");
    tn_dims merged = TN_DIMS(shape_size(shape_part(tn_shape(x), first, end)));
    layer->tops[0] = tn_reshape(x, replace_axes(layer, tn_shape(x), first, end, merged));
}

static void build_tile(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    int axis = layer_axis(layer, x, "axis");
    int64_t tiles = pb_int(layer->options, "tiles"), length = tn_dim(x, axis);
    REQUIRE(layer, tiles > 0, "it needs a number of tiles above 0");
    tn_dims shape = tn_shape(x), tiled = replace_axes(layer, shape, axis, axis + 1, TN_DIMS(tiles * length));
    shape_checked(layer->caffe, tiled);
    x = tn_reshape(x, replace_axes(layer, shape, axis, axis, TN_DIMS(1)));
    layer->tops[0] = tn_reshape(tn_broadcast(x, replace_axes(layer, shape, axis, axis, TN_DIMS(tiles))), tiled);
}

static tn_array *cut_axis(Layer *layer, tn_array *x, int axis, int64_t offset, int64_t length) {
    caffe_check(layer->caffe);
    REQUIRE(layer, offset >= 0 && offset + length <= tn_dim(x, axis),
            "a length of %lld from offset %lld doesn't fit axis %d of %s", (long long)length, (long long)offset, axis,
            dims_text(tn_shape(x)).text);
    return tn_slice(x, axis, offset, offset + length, 1);
}

static void build_crop(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    int first = layer_axis(layer, x, "axis"), rank = tn_rank(x);
    size_t offsets = pb_count(layer->options, "offset");
    REQUIRE(layer, tn_rank(layer->bottoms[1]) == rank, "its bottoms need as many axes");
    REQUIRE(layer, offsets <= 1 || offsets == (size_t)(rank - first), "it needs one offset, or one for each cut axis");
    for (int axis = first; axis < rank; axis++)
        x = cut_axis(layer, x, axis, pb_int_at(layer->options, "offset", offsets > 1 ? (size_t)(axis - first) : 0),
                     tn_dim(layer->bottoms[1], axis));
    layer->tops[0] = x;
}

static bool merge_flag(const Layer *layer, const char *name, size_t index, bool initial) {
    return index < pb_count(layer->options, name) ? pb_int_at(layer->options, name, index) != 0 : initial;
}

/* The first bottom, joined to the middle of the second. By default only the first gets a gradient. */
static void build_merge_crop(Layer *layer) {
    layer_read_field_148(layer);
    tn_array **parts = layer->bottoms;
    REQUIRE(layer, tn_rank(parts[0]) >= 2 && tn_rank(parts[0]) == tn_rank(parts[1]),
            "its bottoms need as many axes, and at least two");
    for (int axis = 2; axis < tn_rank(parts[0]); axis++) {
        int64_t length = tn_dim(parts[0], axis);
        parts[1] = cut_axis(layer, parts[1], axis, max64(tn_dim(parts[1], axis) - length, 0) / 2, length);
    }
    for (size_t i = 0; i < 2; i++) {
        tn_array *fixed = tn_stop_gradient(parts[i]);
        parts[i] = merge_flag(layer, "backward", i, i == 0) ? parts[i] : fixed;
        parts[i] = merge_flag(layer, "forward", i, true) ? parts[i] : tn_sub(parts[i], fixed);
    }
    bool adds = pb_int(layer->options, "operation") == MERGE_ADD;
    if (adds)
        layer_match_shapes(layer, 0, 1);
    layer->tops[0] = adds ? tn_add(parts[0], parts[1]) : tn_concat(parts, 2, 1);
}

static void build_reduction(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    int axis = layer_axis(layer, x, "axis");
    int64_t operation = pb_int(layer->options, "operation");
    x = operation == REDUCE_ABSOLUTE ? tn_abs(x) : operation == REDUCE_SQUARES ? tn_square(x) : x;
    x = (operation == REDUCE_MEAN ? tn_mean : tn_sum)(x, nn_axes(axis, tn_rank(x)), false);
    layer->tops[0] = tn_mul_scalar(x, pb_real(layer->options, "coeff"));
}

/* The places of the k largest along `axis`, best first. Among equals, the last comes first. */
static tn_array *top_places(Layer *layer, tn_array *x, int axis, int64_t k) {
    int64_t length = tn_dim(x, axis);
    REQUIRE(layer, k >= 1 && k <= length && k <= MAX_TOP_K, "its top_k must be from 1 to %lld",
            (long long)min64(length, MAX_TOP_K));
    tn_array **best = ARENA_NEW(&layer->caffe->scratch, tn_array *, k);
    tn_array *left = tn_slice(tn_stop_gradient(x), axis, INT64_MAX, INT64_MIN, -1);
    tn_array *places = nn_align(tn_arange(layer->caffe->context, TN_I64, length), axis, tn_rank(x));
    for (int64_t i = 0; i < k; i++) {
        best[i] = tn_argmax(left, TN_DIMS(axis), true);
        left = tn_where(tn_equal(places, best[i]), tn_scalar_like(x, -INFINITY), left);
    }
    return tn_add_scalar(tn_neg(tn_concat(best, (int)k, axis)), (double)(length - 1));
}

static void build_argmax(Layer *layer) {
    bool has_axis = pb_has(layer->options, "axis"), wants_values = pb_bool(layer->options, "out_max_val");
    int axis = has_axis ? layer_axis(layer, layer->bottoms[0], "axis") : 1;
    int64_t k = pb_int(layer->options, "top_k");
    tn_array *x = has_axis ? layer->bottoms[0] : layer_rows(layer->bottoms[0], 1);
    tn_array *places = top_places(layer, x, axis, k);
    tn_array *both[] = {tn_cast(places, tn_type(x)), tn_gather_along(tn_stop_gradient(x), places, axis)};
    if (has_axis) {
        layer->tops[0] = both[wants_values];
        return;
    }
    tn_array *best = tn_reshape(tn_concat(both, 1 + wants_values, 1), TN_DIMS(tn_dim(x, 0), 1 + wants_values, k));
    layer->tops[0] = nn_align(best, 0, (int)max64(tn_rank(layer->bottoms[0]), 3));
}

static void build_batch_reindex(Layer *layer) {
    REQUIRE(layer, tn_rank(layer->bottoms[1]) == 1, "its second bottom must have one axis");
    layer->tops[0] = tn_gather(layer->bottoms[0], tn_cast(layer->bottoms[1], TN_I32), 0);
}

/* The selector decides the tops' shapes, so it is computed now. */
static tn_array *selected_rows(Layer *layer, tn_array *selector) {
    Caffe *caffe = layer->caffe;
    size_t count = (size_t)tn_size(selector), kept = 0;
    unsigned char *selected = ARENA_NEW(&caffe->scratch, unsigned char, count);
    int32_t *rows = ARENA_NEW(&caffe->scratch, int32_t, count);
    layer->pass->read_inputs = true;
    tn_read(tn_cast(selector, TN_BOOL), selected, count);
    for (size_t i = 0; i < count; i++)
        if (selected[i])
            rows[kept++] = (int32_t)i;
    return tn_from_data(caffe->context, TN_I32, TN_DIMS((int64_t)kept), rows, kept * sizeof *rows);
}

static void build_filter(Layer *layer) {
    tn_array *selector = layer->bottoms[layer->bottom_count - 1];
    REQUIRE(layer, layer->top_count == layer->bottom_count - 1, "it needs a top for each bottom but the last");
    if (!layer->pass->may_read_inputs)
        caffe_fail(layer->caffe, TN_ERROR_UNSUPPORTED,
                   "its shapes depend on the data, so the net works in `tenon run` and `tenon caffe` only");
    for (int i = 0; i < layer->bottom_count; i++)
        REQUIRE(layer, tn_dim(layer->bottoms[i], 0) == tn_size(selector),
                "its last bottom must have one number for each example");
    tn_array *rows = selected_rows(layer, selector);
    for (int i = 0; i < layer->top_count; i++)
        layer->tops[i] = tn_gather(layer->bottoms[i], rows, 0);
}

const LayerKind caffe_shape_layers[] = {{"ArgMax", "argmax_param", {1, 1}, {1, 1}, .build = build_argmax},
                                        {"BatchReindex", "", {2, 2}, {1, 1}, .build = build_batch_reindex},
                                        {"Concat", "concat_param", {1, MANY}, {1, 1}, .build = build_concat},
                                        {"Crop", "crop_param", {2, 2}, {1, 1}, .build = build_crop},
                                        {"Filter", "", {2, MANY}, {1, MANY}, .build = build_filter},
                                        {"Flatten", "flatten_param", {1, 1}, {1, 1}, .build = build_flatten},
                                        {"MergeCrop", "mergecrop_param", {2, 2}, {1, 1}, .build = build_merge_crop},
                                        {"Reduction", "reduction_param", {1, 1}, {1, 1}, .build = build_reduction},
                                        {"Reshape", "reshape_param", {1, 1}, {1, 1}, .build = build_reshape},
                                        {"Silence", "", {1, MANY}, {0, 0}, .build = build_split},
                                        {"Slice", "slice_param", {1, 1}, {1, MANY}, .build = build_slice},
                                        {"Split", "", {1, 1}, {1, MANY}, .build = build_split},
                                        {"Tile", "tile_param", {1, 1}, {1, 1}, .build = build_tile},
                                        {0}};
