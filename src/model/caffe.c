/* Caffe nets as models. */
#include "formats/caffe/data/transform.h"
#include "formats/caffe/layer.h"
#include "model/architecture.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* What a saved model keeps. `net` is the user's text, or the binary net without its blobs. */
static const PbSchema saved_schema = PB_SCHEMA("SavedCaffeNet", {1, "net", .type = PB_BYTES},
                                               {2, "is_snapshot", .type = PB_BOOL}, {3, "outputs", .type = PB_UINT32});

typedef struct CaffeModel {
    Caffe caffe;
    tn_model *model;
    CaffeNet net;
    CaffeWeights weights;
    PbBytes source;  /* the net's file, or the definition from a saved model */
    int64_t outputs; /* of a new last layer, or 0 */
    bool built;
    /* The arguments of the call in progress. */
    const char *weight_paths;
    ModelPass *pass;
} CaffeModel;

static bool is_field(const PbSchema *schema, const unsigned char *word, size_t length) {
    for (const PbField *field = schema->fields; field->name; field++)
        if (strlen(field->name) == length && memcmp(field->name, word, length) == 0)
            return true;
    return false;
}

/* Whether the first word, after any comments, is a field of a net or a solver. */
static bool starts_like_text(const unsigned char *next, const unsigned char *end) {
    next += end - next >= 3 && memcmp(next, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    for (bool in_comment = false; next < end && (in_comment || *next == '#' || *next <= ' '); next++)
        in_comment = *next == '#' || (in_comment && *next != '\n' && *next != '\r');
    size_t length = 0;
    while (next + length < end && (islower(next[length]) || next[length] == '_'))
        length++;
    return is_field(&caffe_net_schema, next, length) || is_field(&caffe_solver_schema, next, length);
}

static bool recognize(const unsigned char *data, size_t size) {
    if (size < 4)
        return false;
    if (caffe_is_text(data, size)) /* UTF-16 is taken, so that the reader can say what is wrong with it */
        return memcmp(data, "\xff\xfe", 2) == 0 || starts_like_text(data, data + size);
    /* The tags of name, layers, input, force_backward, state and layer. */
    static const unsigned char tags[] = {0x0a, 0x12, 0x1a, 0x28, 0x32};
    return memchr(tags, data[0], sizeof tags) || memcmp(data, "\xa2\x06", 2) == 0;
}

/* ---- Ports ---- */

static const CaffeLayer *producer_of(const CaffeNet *net, int value) {
    return net->values.at[value].producer < 0 ? NULL : &net->layers.at[net->values.at[value].producer];
}

static bool is_type(const CaffeLayer *layer, const char *type) {
    return layer && strcmp(layer->kind->type, type) == 0;
}

/* The first output is the prediction: the last softmax, or else the last of all. */
static void put_prediction_first(CaffeNet *net) {
    int chosen = net->outputs.count - 1;
    for (int i = 0, latest = -1; i < net->outputs.count; i++) {
        int producer = net->values.at[net->outputs.at[i]].producer;
        if (is_type(producer_of(net, net->outputs.at[i]), "Softmax") && producer > latest) {
            latest = producer;
            chosen = i;
        }
    }
    int value = net->outputs.at[chosen];
    memmove(net->outputs.at + 1, net->outputs.at, (size_t)chosen * sizeof *net->outputs.at);
    net->outputs.at[0] = value;
}

static tn_dims data_layer_shape(Caffe *caffe, const CaffeLayer *layer) {
    PbMessage options = pb_message(layer->message, layer->kind->options);
    int64_t crop = transform_read(caffe, layer, &caffe->scratch).crop;
    if (pb_has(options, "height"))
        return TN_DIMS(-1, pb_int(options, "channels"), pb_int(options, "height"), pb_int(options, "width"));
    int64_t planes = !is_type(layer, "ImageData") ? -1 : pb_bool(options, "is_color") ? 3 : 1;
    if (pb_int(options, "new_height") > 0)
        return TN_DIMS(-1, planes, pb_int(options, "new_height"), pb_int(options, "new_width"));
    return crop ? TN_DIMS(-1, planes, crop, crop) : TN_NO_DIMS;
}

/* In a recurrent net it is the time, and inputs whose first lengths differ can't share a batch. */
static bool first_axis_is_batch(const CaffeNet *net) {
    for (int i = 0; i < net->layers.count; i++)
        if (is_type(&net->layers.at[i], "LSTM") || is_type(&net->layers.at[i], "RNN"))
            return false;
    for (int i = 1; i < net->inputs.count; i++)
        if (net->values.at[net->inputs.at[i]].shape.at[0] != net->values.at[net->inputs.at[0]].shape.at[0])
            return false;
    return true;
}

static void declare_ports(CaffeModel *self) {
    const CaffeNet *net = &self->net;
    tn_dtype dtype = caffe_dtype(&self->caffe);
    bool has_batch = first_axis_is_batch(net);
    for (int i = 0; i < net->inputs.count; i++) {
        const CaffeValue *value = &net->values.at[net->inputs.at[i]];
        const CaffeLayer *layer = producer_of(net, net->inputs.at[i]);
        tn_dims shape = layer && layer->kind->role == ROLE_DATA ? data_layer_shape(&self->caffe, layer) : value->shape;
        shape.at[0] = has_batch ? -1 : shape.at[0];
        model_add_input(self->model, value->name, dtype, shape);
    }
    for (int i = 0; i < net->outputs.count; i++)
        model_add_output(self->model, net->values.at[net->outputs.at[i]].name, dtype, TN_NO_DIMS);
}

/* The last dense or convolution layer on the way to the prediction. */
static CaffeLayer *find_head(CaffeModel *self) {
    const CaffeNet *net = &self->net;
    for (int index = net->values.at[net->outputs.at[0]].producer; index >= 0;) {
        CaffeLayer *layer = &net->layers.at[index];
        if (is_type(layer, "InnerProduct") || is_type(layer, "Convolution"))
            return layer;
        if (layer->bottom_count != 1 || layer->blob_count > 0)
            break;
        index = net->values.at[layer->bottoms[0]].producer;
    }
    caffe_fail(&self->caffe, TN_ERROR_UNSUPPORTED,
               "the net doesn't end in an InnerProduct or Convolution layer, so it can't be given %lld outputs",
               (long long)self->outputs);
}

/* ---- Opening and saving ---- */

static void read_net(CaffeModel *self) {
    Caffe *caffe = &self->caffe;
    CaffeState state = {0};
    caffe_state_merge(caffe, &state, pb_message(self->net.file.root, "state"));
    state.training = false;
    self->net.is_model = true;
    caffe_net_read(caffe, &self->net, &state);
    CAFFE_REQUIRE(caffe, self->net.outputs.count > 0, "the net has no outputs");
    put_prediction_first(&self->net);
    declare_ports(self);
    caffe_weights_start(caffe, &self->weights);
}

static void import_net(void *argument) {
    CaffeModel *self = argument;
    self->net.file = caffe_parse(&self->caffe, &caffe_net_schema, self->source.data, self->source.size);
    self->net.is_snapshot = caffe_is_snapshot(self->net.file);
    read_net(self);
    caffe_weights_add_files(&self->caffe, &self->weights, self->weight_paths);
}

static void restore_net(void *argument) {
    CaffeModel *self = argument;
    Caffe *caffe = &self->caffe;
    PbMessage saved;
    pb_read_wire(&saved_schema, self->source.data, self->source.size, &caffe->arena, &saved,
                 context_error(caffe->context));
    caffe_check(caffe);
    self->source = pb_bytes(saved, "net");
    self->net.file = caffe_parse(caffe, &caffe_net_schema, self->source.data, self->source.size);
    self->net.is_snapshot = pb_bool(saved, "is_snapshot");
    self->outputs = pb_int(saved, "outputs");
    self->built = self->weights.restored = true;
    read_net(self);
    if (self->outputs)
        find_head(self)->outputs = self->outputs;
}

static CaffeModel *new_model(tn_model *model, const unsigned char *data, size_t size) {
    CaffeModel *self = ARENA_NEW(model_arena(model), CaffeModel, 1);
    if (self)
        *self = (CaffeModel){.caffe.context = model_context(model), .model = model, .source = {data, size}};
    else
        error_out_of_memory(context_error(model_context(model)));
    model_set_state(model, self);
    return self;
}

static tn_status import(tn_model *model, const char *path, MappedFile *file, const char *weights) {
    CaffeModel *self = new_model(model, file->data, file->size);
    if (!self)
        return TN_ERROR_MEMORY;
    self->weight_paths = weights;
    tn_status status = caffe_guard(&self->caffe, import_net, self);
    self->net.file.path = path; /* until now, the caller put it before errors */
    return status;
}

static tn_status restore(tn_model *model, const unsigned char *definition, size_t size) {
    CaffeModel *self = new_model(model, definition, size);
    return self ? caffe_guard(&self->caffe, restore_net, self) : TN_ERROR_MEMORY;
}

static void put_net_without_blobs(PbWriter *writer, const CaffeNet *net) {
    pb_put_fields(writer, net->file.root, net->layer_field);
    for (size_t i = 0; i < pb_count(net->file.root, net->layer_field); i++) {
        pb_begin(writer, net->layer_field);
        pb_put_fields(writer, pb_message_at(net->file.root, net->layer_field, i), "blobs");
        pb_end(writer);
    }
}

static tn_status define(tn_model *model, Text *definition) {
    const CaffeModel *self = model_state(model);
    Error *error = context_error(model_context(model));
    if (!self->built)
        return error_set(error, TN_ERROR_ARGUMENT,
                         "a Caffe net is saved once it has been built: set its input's shape");
    PbWriter net = {.schema = &caffe_net_schema}, saved = {.schema = &saved_schema};
    if (!self->net.file.text)
        put_net_without_blobs(&net, &self->net);
    PbBytes bytes = self->net.file.text ? self->source : (PbBytes){net.data, net.size};
    pb_put_bytes(&saved, "net", bytes.data, bytes.size);
    pb_put_int(&saved, "is_snapshot", self->net.is_snapshot);
    pb_put_int(&saved, "outputs", self->outputs);
    const Error *cause = net.error.status ? &net.error : &saved.error;
    if (cause->status)
        error_set(error, cause->status, "%s", cause->message);
    else
        text_append(definition, (const char *)saved.data, saved.size);
    pb_writer_free(&net);
    pb_writer_free(&saved);
    return error->status;
}

static void release(void *state) {
    caffe_free(&((CaffeModel *)state)->caffe);
}

/* ---- Building ---- */

static void build_net(void *argument) {
    CaffeModel *self = argument;
    CaffeNet *net = &self->net;
    CaffePass pass = {.caffe = &self->caffe,
                      .net = net,
                      .weights = &self->weights,
                      .params = tn_model_params(self->model),
                      .on_layer = self->pass->on_layer,
                      .user = self->pass->user,
                      .may_read_inputs = self->pass->once};
    tn_array **values = caffe_build(&pass, self->pass->inputs);
    for (int i = 0; i < net->outputs.count; i++)
        self->pass->outputs[i] = values[net->outputs.at[i]];
    const CaffeLayer *last = producer_of(net, net->outputs.at[0]);
    if (is_type(last, "Softmax"))
        self->pass->logits = values[last->bottoms[0]];
    for (const CaffeLayer *layer = net->layers.at; layer < net->layers.at + net->layers.count; layer++)
        if (is_type(layer, "SigmoidCrossEntropyLoss") && layer->bottoms[0] == net->outputs.at[0])
            self->pass->lacks_sigmoid = !self->pass->logits;
    /* An autoencoder's loss needs no label, so it stays; what it reads is the result to list. */
    if (self->pass->on_layer && last && last->kind->role == ROLE_LOSS)
        self->pass->outputs[0] = values[last->bottoms[0]];
    caffe_weights_report(&self->caffe, &self->weights);
    self->built = true;
}

static tn_status forward(tn_model *model, ModelPass *pass) {
    CaffeModel *self = model_state(model);
    self->pass = pass;
    return caffe_guard(&self->caffe, build_net, self);
}

static void renew_head(void *argument) {
    CaffeModel *self = argument;
    CaffeLayer *head = find_head(self);
    for (int i = 0; i < head->blob_count; i++)
        model_drop_param(self->model, caffe_slot(&self->caffe, &self->weights, head, i).param);
    head->outputs = self->outputs;
    /* The parameter set is a new one, so the next build gives it the multipliers again. */
    self->weights = (CaffeWeights){.restored = true};
    caffe_weights_start(&self->caffe, &self->weights);
}

static tn_status replace_head(tn_model *model, int64_t outputs) {
    CaffeModel *self = model_state(model);
    self->outputs = outputs;
    return caffe_guard(&self->caffe, renew_head, self);
}

const Architecture caffe_architecture = {.name = "caffe",
                                         .recognize = recognize,
                                         .import = import,
                                         .define = define,
                                         .restore = restore,
                                         .forward = forward,
                                         .replace_head = replace_head,
                                         .release = release};
