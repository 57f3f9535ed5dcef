/* Layers with blobs of their own, other than convolutions and recurrent layers. */
#include "formats/caffe/layer.h"

#include "nn/norm.h"
#include "nn/params.h"

#include <math.h>

static tn_array *bias_blob(Layer *layer, tn_dims shape) {
    return pb_bool(layer->options, "bias_term") ? layer_blob(layer, shape, "bias_filler", 0) : NULL;
}

static void build_inner_product(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    int axis = layer_axis(layer, x, "axis");
    tn_array *rows = layer_rows(x, axis);
    int64_t in = tn_dim(rows, 1), out = layer_outputs(layer);
    tn_dims shape = shape_checked(layer->caffe, shape_join(layer->caffe, nn_lengths(x, 0, axis), TN_DIMS(out)));
    bool transposed = pb_bool(layer->options, "transpose");
    tn_array *weight = layer_blob(layer, transposed ? TN_DIMS(in, out) : TN_DIMS(out, in), "weight_filler", 0);
    tn_array *bias = bias_blob(layer, TN_DIMS(out));
    layer->tops[0] = tn_reshape(tn_dense(rows, transposed ? tn_transpose(weight, 0, 1) : weight, bias), shape);
    layer->operations = 2 * (double)tn_size(x) * (double)out;
}

static void build_embed(Layer *layer) {
    int64_t count = pb_int(layer->options, "input_dim"), width = layer_outputs(layer);
    REQUIRE(layer, count > 0, "it needs an input_dim above 0");
    tn_array *table = layer_blob(layer, TN_DIMS(count, width), "weight_filler", 0);
    tn_array *rows = tn_gather(table, tn_cast(layer->bottoms[0], TN_I32), 0), *bias = bias_blob(layer, TN_DIMS(width));
    layer->tops[0] = bias ? tn_add(rows, bias) : rows;
}

/* What Scale or Bias applies: the second bottom, or else a blob. */
static tn_array *operand_of(Layer *layer, double fallback) {
    if (layer->bottom_count == 2)
        return layer->bottoms[1];
    tn_array *x = layer->bottoms[0];
    int64_t count = pb_int(layer->options, "num_axes");
    int axis = count == 0 ? 0 : layer_axis(layer, x, "axis");
    REQUIRE(layer, count >= -1 && axis + count <= tn_rank(x), "its axis and num_axes don't fit the shape %s",
            dims_text(tn_shape(x)).text);
    return layer_blob(layer, nn_lengths(x, axis, count == -1 ? tn_rank(x) : axis + (int)count), "filler", fallback);
}

/* The operand, lined up with the first bottom from `axis` on. */
static tn_array *aligned(Layer *layer, tn_array *operand) {
    tn_array *x = layer->bottoms[0];
    int axis = tn_rank(operand) == 0 ? 0 : layer_axis(layer, x, "axis");
    REQUIRE(layer, dims_equal(tn_shape(operand), shape_part(tn_shape(x), axis, axis + tn_rank(operand))),
            "the shape %s doesn't match %s from axis %d on", dims_text(tn_shape(operand)).text,
            dims_text(tn_shape(x)).text, axis);
    return nn_align(operand, axis, tn_rank(x));
}

static void build_scale(Layer *layer) {
    tn_array *scale = operand_of(layer, 1), *y = tn_mul(layer->bottoms[0], aligned(layer, scale));
    tn_array *bias = bias_blob(layer, tn_shape(scale));
    layer->tops[0] = bias ? tn_add(y, aligned(layer, bias)) : y;
}

static void build_bias(Layer *layer) {
    layer->tops[0] = tn_add(layer->bottoms[0], aligned(layer, operand_of(layer, 0)));
}

static void build_prelu(Layer *layer) {
    tn_array *x = layer->bottoms[0];
    REQUIRE(layer, tn_rank(x) >= 2, "it needs [batch, channels, ...], not %s", dims_text(tn_shape(x)).text);
    tn_dims shape = pb_bool(layer->options, "channel_shared") ? TN_NO_DIMS : TN_DIMS(tn_dim(x, 1));
    layer->tops[0] = tn_prelu(x, tn_reshape(layer_blob(layer, shape, "filler", 0.25), TN_DIMS(shape_size(shape))));
}

static void build_parameter(Layer *layer) {
    layer->tops[0] = layer_blob(layer, shape_read(layer->caffe, pb_message(layer->options, "shape")), "filler", 0);
}

/* The blobs are decaying sums of the mean, of the variance, and of 1. */
typedef struct RunningSums {
    tn_array *mean, *variance, *weight;
} RunningSums;

static void add_to_sum(Layer *layer, tn_array *sum, tn_array *term, tn_array *counts) {
    tn_array *before = params_pending(layer->pass->params, sum);
    tn_array *after = tn_add(tn_mul_scalar(before, pb_real(layer->options, "moving_average_fraction")), term);
    tn_params_update(layer->pass->params, sum, tn_where(counts, after, before));
}

static Statistics learn_statistics(Layer *layer, tn_array *x, RunningSums sums) {
    Statistics batch = batch_statistics(x, params_mask(layer->pass->params, tn_dim(x, 0)));
    tn_array *unbias = tn_div(batch.count, tn_clamp(tn_add_scalar(batch.count, -1), 1, INFINITY));
    add_to_sum(layer, sums.mean, batch.mean, batch.count);
    add_to_sum(layer, sums.variance, tn_mul(batch.variance, unbias), batch.count);
    add_to_sum(layer, sums.weight, tn_scalar_like(x, 1), batch.count);
    return batch;
}

static Statistics learnt_statistics(RunningSums sums) {
    tn_array *zero = tn_scalar_like(sums.weight, 0), *inverse = tn_div(tn_scalar_like(zero, 1), sums.weight);
    tn_array *factor = tn_where(tn_equal(sums.weight, zero), zero, inverse);
    return (Statistics){.mean = tn_mul(sums.mean, factor), .variance = tn_mul(sums.variance, factor)};
}

static void build_batch_norm(Layer *layer) {
    layer_refuse_fusion(layer);
    tn_array *x = tn_rank(layer->bottoms[0]) < 2 ? layer_rows(layer->bottoms[0], 1) : layer->bottoms[0];
    RunningSums sums;
    sums.mean = layer_statistic(layer, TN_DIMS(tn_dim(x, 1)));
    sums.variance = layer_statistic(layer, TN_DIMS(tn_dim(x, 1)));
    sums.weight = layer_statistic(layer, TN_DIMS(1));
    bool global =
        pb_has(layer->options, "use_global_stats") ? pb_bool(layer->options, "use_global_stats") : !layer->training;
    Statistics used = global || tn_size(x) == 0 ? learnt_statistics(sums) : learn_statistics(layer, x, sums);
    x = tn_batch_norm(x, used.mean, used.variance, NULL, NULL, pb_real(layer->options, "eps"));
    layer->tops[0] = tn_reshape(x, tn_shape(layer->bottoms[0]));
}

const LayerKind caffe_learning_layers[] = {
    {"BatchNorm", "batch_norm_param", {1, 1}, {1, 1}, .build = build_batch_norm},
    {"Bias", "bias_param", {1, 2}, {1, 1}, .build = build_bias},
    {"Embed", "embed_param", {1, 1}, {1, 1}, .build = build_embed},
    {"InnerProduct", "inner_product_param", {1, 1}, {1, 1}, .build = build_inner_product},
    {"Parameter", "parameter_param", {0, 0}, {1, 1}, .build = build_parameter},
    {"PReLU", "prelu_param", {1, 1}, {1, 1}, .build = build_prelu},
    {"Scale", "scale_param", {1, 2}, {1, 1}, .build = build_scale},
    {0}};
