#include "formats/caffe/layer.h"

#include "base/integer.h"

#include <string.h>

/* ---- Kinds ---- */

const char *layer_type(PbMessage layer) {
    /* In the order of V1LayerParameter's enum. */
    /* clang-format off */
    static const char *const v1_types[] = {
        "", "Accuracy", "BNLL", "Concat", "Convolution", "Data", "Dropout", "EuclideanLoss", "Flatten", "HDF5Data",
        "HDF5Output", "Im2col", "ImageData", "InfogainLoss", "InnerProduct", "LRN", "MultinomialLogisticLoss",
        "Pooling", "ReLU", "Sigmoid", "Softmax", "SoftmaxWithLoss", "Split", "TanH", "WindowData", "Eltwise", "Power",
        "SigmoidCrossEntropyLoss", "HingeLoss", "MemoryData", "ArgMax", "Threshold", "DummyData", "Slice", "MVN",
        "AbsVal", "Silence", "ContrastiveLoss", "Exp", "Deconvolution"};
    /* clang-format on */
    int64_t number = pb_int(layer, "type");
    return number > 0 && number < COUNT_OF(v1_types) ? v1_types[number] : pb_string(layer, "type");
}

const LayerKind *layer_kind_find(Caffe *caffe, const char *type) {
    static const LayerKind *const tables[] = {caffe_data_layers,  caffe_elementwise_layers, caffe_learning_layers,
                                              caffe_loss_layers,  caffe_recurrent_layers,   caffe_shape_layers,
                                              caffe_window_layers};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const LayerKind *kind = tables[i]; kind->type; kind++)
            if (strcmp(kind->type, type) == 0)
                return kind;
    CAFFE_REQUIRE(caffe, *type, "it has no type, or one that Caffe's master lacks");
    caffe_fail(caffe, TN_ERROR_UNSUPPORTED, "%.60s layers are not supported", type);
}

/* ---- For builders ---- */

int layer_axis(Layer *layer, tn_array *x, const char *option) {
    int64_t axis = pb_int(layer->options, option), rank = tn_rank(x);
    REQUIRE(layer, axis >= -rank && axis < rank, "%s %lld is out of range for the shape %s", option, (long long)axis,
            dims_text(tn_shape(x)).text);
    return (int)(axis < 0 ? axis + rank : axis);
}

tn_array *layer_rows(tn_array *x, int axis) {
    tn_dims shape = tn_shape(x);
    return tn_reshape(
        x, TN_DIMS(shape_size(shape_part(shape, 0, axis)), shape_size(shape_part(shape, axis, shape.count))));
}

int64_t layer_outputs(Layer *layer) {
    int64_t outputs = layer->definition->outputs ? layer->definition->outputs : pb_int(layer->options, "num_output");
    REQUIRE(layer, outputs > 0, "it needs a num_output above 0");
    return outputs;
}

void layer_match_shapes(Layer *layer, int first, int second) {
    tn_dims a = tn_shape(layer->bottoms[first]), b = tn_shape(layer->bottoms[second]);
    REQUIRE(layer, dims_equal(a, b), "its bottoms need one shape, but have %s and %s", dims_text(a).text,
            dims_text(b).text);
}

void layer_read_field_148(Layer *layer) {
    PbBytes bytes = pb_bytes(layer->definition->message, "#148");
    if (bytes.size > 0)
        pb_read_wire(layer->options.schema, bytes.data, bytes.size, &layer->caffe->scratch, &layer->options,
                     context_error(layer->caffe->context));
    caffe_check(layer->caffe);
}

void layer_refuse_fusion(Layer *layer) {
    if (pb_has(layer->options, "fuse_type") || pb_bool(layer->options, "fused_relu"))
        caffe_fail(layer->caffe, TN_ERROR_UNSUPPORTED,
                   "fuse_type and fused_relu are not supported; use the net from before it was fused");
}

tn_array *layer_random(Layer *layer, tn_dims shape, bool normal) {
    tn_array *keys = tn_params_keys(layer->pass->params, shape.count ? shape.at[0] : 1);
    if (shape.count == 0)
        keys = tn_reshape(keys, shape);
    return tn_cast((normal ? tn_random_normal : tn_random_uniform)(keys, shape), caffe_dtype(layer->caffe));
}

/* ---- Building ---- */

static void build_layer(CaffePass *pass, CaffeLayer *definition, tn_array **values) {
    Caffe *caffe = pass->caffe;
    PbMessage message = definition->message;
    bool own_phase = pb_has(message, "phase") && !pass->net->is_snapshot;
    Layer layer = {.caffe = caffe,
                   .pass = pass,
                   .definition = definition,
                   .options = pb_message(message, definition->kind->options),
                   .bottoms = ARENA_NEW(&caffe->scratch, tn_array *, definition->bottom_count),
                   .tops = ARENA_NEW(&caffe->scratch, tn_array *, definition->top_count),
                   .bottom_count = definition->bottom_count,
                   .top_count = definition->top_count,
                   .training = own_phase ? pb_int(message, "phase") == PHASE_TRAIN : tn_params_training(pass->params)};
    for (int i = 0; i < layer.bottom_count; i++) {
        bool blocked = pb_has(message, "propagate_down") && !pb_int_at(message, "propagate_down", (size_t)i);
        tn_array *bottom = values[definition->bottoms[i]];
        layer.bottoms[i] = blocked ? tn_stop_gradient(bottom) : bottom;
    }
    for (int i = 0; i < layer.top_count; i++)
        layer.tops[i] = values[definition->tops[i]]; /* an input, or NULL */
    caffe->place = definition->place;
    definition->kind->build(&layer);
    caffe_check(caffe);
    layer_finish_blobs(&layer);
    for (int i = 0; i < layer.top_count; i++) {
        shape_checked(caffe, tn_shape(layer.tops[i]));
        values[definition->tops[i]] = layer.tops[i];
    }
    if (pass->on_layer && layer.top_count > 0)
        pass->on_layer(&(tn_layer_info){definition->name, definition->kind->type, layer.tops[0], layer.parameters,
                                        layer.operations, ""},
                       pass->user);
}

tn_array **caffe_build(CaffePass *pass, tn_array *const *inputs) {
    Caffe *caffe = pass->caffe;
    CaffeNet *net = pass->net;
    arena_free(&caffe->scratch);
    caffe->path = net->file.path;
    tn_array **values = ARENA_NEW(&caffe->scratch, tn_array *, net->values.count);
    for (int i = 0; i < net->inputs.count; i++) {
        shape_checked(caffe, tn_shape(inputs[i]));
        values[net->inputs.at[i]] = tn_cast(inputs[i], caffe_dtype(caffe));
    }
    caffe_check(caffe);
    for (int i = 0; i < net->layers.count; i++)
        if (!net->layers.at[i].absent)
            build_layer(pass, &net->layers.at[i], values);
    caffe->path = caffe->place = NULL;
    return values;
}
