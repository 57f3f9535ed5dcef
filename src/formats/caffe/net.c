#include "formats/caffe/net.h"

#include "formats/caffe/layer.h"

#include <string.h>

/* A net being connected. */
typedef struct Wiring {
    Caffe *caffe;
    CaffeNet *net;
    NameTable latest; /* each blob's last value */
} Wiring;

/* ---- Choosing layers ---- */

void caffe_state_merge(Caffe *caffe, CaffeState *state, PbMessage message) {
    if (pb_has(message, "phase"))
        state->training = pb_int(message, "phase") == PHASE_TRAIN;
    if (pb_has(message, "level"))
        state->level = pb_int(message, "level");
    for (size_t i = 0; i < pb_count(message, "stage"); i++)
        LIST_PUSH(&caffe->arena, state->stages, pb_string_at(message, "stage", i));
}

static bool stages_are(PbMessage rule, const char *field, const NameTable *stages, bool active) {
    for (size_t i = 0; i < pb_count(rule, field); i++)
        if ((names_find(stages, pb_string_at(rule, field, i)) >= 0) != active)
            return false;
    return true;
}

static bool rule_matches(PbMessage rule, const CaffeState *state, const NameTable *stages) {
    return (!pb_has(rule, "phase") || (pb_int(rule, "phase") == PHASE_TRAIN) == state->training) &&
           (!pb_has(rule, "min_level") || state->level >= pb_int(rule, "min_level")) &&
           (!pb_has(rule, "max_level") || state->level <= pb_int(rule, "max_level")) &&
           stages_are(rule, "stage", stages, true) && stages_are(rule, "not_stage", stages, false);
}

static bool is_kept(Caffe *caffe, PbMessage layer, const CaffeState *state, const NameTable *stages) {
    bool includes = pb_has(layer, "include");
    CAFFE_REQUIRE(caffe, !includes || !pb_has(layer, "exclude"), "a layer has include or exclude rules, not both");
    const char *field = includes ? "include" : "exclude";
    for (size_t i = 0; i < pb_count(layer, field); i++)
        if (rule_matches(pb_message_at(layer, field, i), state, stages))
            return includes;
    return !includes;
}

/* Whether `state` keeps anything that data could come from. */
static bool has_source(Caffe *caffe, const CaffeNet *net, const CaffeState *state, const NameTable *stages) {
    for (size_t i = 0; i < pb_count(net->file.root, net->layer_field); i++) {
        PbMessage layer = pb_message_at(net->file.root, net->layer_field, i);
        if (!pb_has(layer, "bottom") && is_kept(caffe, layer, state, stages))
            return true;
    }
    return pb_has(net->file.root, "input");
}

const char *caffe_layer_field(Caffe *caffe, PbMessage net) {
    CAFFE_REQUIRE(caffe, !pb_has(net, "layer") || !pb_has(net, "layers"), "the net mixes 'layer' with the V1 'layers'");
    if (pb_has(pb_message(net, "layers"), "layer"))
        caffe_fail(caffe, TN_ERROR_UNSUPPORTED,
                   "the V0 format is not supported; convert it with Caffe's upgrade_net_proto_text or _binary");
    return pb_has(net, "layers") ? "layers" : "layer";
}

bool caffe_is_snapshot(CaffeFile file) {
    const char *field = pb_has(file.root, "layers") ? "layers" : "layer";
    for (size_t i = 0; !file.text && i < pb_count(file.root, field); i++)
        if (pb_has(pb_message_at(file.root, field, i), "blobs"))
            return true;
    return false;
}

/* ---- Connecting ---- */

static int add_value(Wiring *wiring, const char *name, int producer, bool in_place) {
    CaffeNet *net = wiring->net;
    CAFFE_REQUIRE(wiring->caffe, in_place || names_find(&wiring->latest, name) < 0,
                  "the blob '%s' is made twice; only a top in the place of the same bottom may reuse a name", name);
    LIST_PUSH(&wiring->caffe->arena, net->values, ((CaffeValue){.name = name, .producer = producer}));
    names_set(&wiring->latest, name, net->values.count - 1);
    return net->values.count - 1;
}

static void add_input(Wiring *wiring, int value, tn_dims shape) {
    wiring->net->values.at[value].shape = shape_checked(wiring->caffe, shape);
    LIST_PUSH(&wiring->caffe->arena, wiring->net->inputs, value);
}

static void add_net_inputs(Wiring *wiring) {
    PbMessage root = wiring->net->file.root;
    size_t count = pb_count(root, "input"), shapes = pb_count(root, "input_shape"), dims = pb_count(root, "input_dim");
    CAFFE_REQUIRE(wiring->caffe, dims ? dims == 4 * count && !shapes : !shapes || shapes == count,
                  "each input takes one input_shape or four input_dim values, but there are %zu, %zu and %zu", count,
                  shapes, dims);
    for (size_t i = 0; i < count; i++) {
        tn_dims shape = shape_read(wiring->caffe, pb_message_at(root, "input_shape", i));
        while (dims && shape.count < 4) {
            shape.at[shape.count] = pb_int_at(root, "input_dim", 4 * i + (size_t)shape.count);
            shape.count++;
        }
        add_input(wiring, add_value(wiring, pb_string_at(root, "input", i), -1, false), shape);
    }
}

static void add_layer_inputs(Wiring *wiring, const CaffeLayer *layer) {
    PbMessage options = pb_message(layer->message, "input_param");
    size_t shapes = pb_count(options, "shape");
    CAFFE_REQUIRE(wiring->caffe, shapes <= 1 || shapes == (size_t)layer->top_count,
                  "it needs one shape for all its tops, or one for each");
    for (int i = 0; i < layer->top_count; i++) {
        if (layer->kind->role == ROLE_DATA && wiring->net->is_model && i > 0)
            wiring->net->values.at[layer->tops[i]].absent = true;
        else
            add_input(wiring, layer->tops[i],
                      shape_read(wiring->caffe, pb_message_at(options, "shape", shapes > 1 ? (size_t)i : 0)));
    }
}

static void check_count(Caffe *caffe, const char *what, int count, CountRange range) {
    if (count >= range.least && count <= range.most)
        return;
    if (range.least == range.most)
        caffe_fail(caffe, TN_ERROR_FORMAT, "it has %d %ss, and takes %d", count, what, range.least);
    caffe_fail(caffe, TN_ERROR_FORMAT, "it has %d %ss, and takes at %s %d", count, what,
               count < range.least ? "least" : "most", count < range.least ? range.least : range.most);
}

static void connect_bottoms(Wiring *wiring, CaffeLayer *layer) {
    Caffe *caffe = wiring->caffe;
    size_t gates = pb_count(layer->message, "propagate_down");
    layer->bottom_count = (int)pb_count(layer->message, "bottom");
    check_count(caffe, "bottom", layer->bottom_count, layer->kind->bottoms);
    CAFFE_REQUIRE(caffe, !gates || gates == (size_t)layer->bottom_count, "it needs one propagate_down for each bottom");
    layer->bottoms = ARENA_NEW(&caffe->arena, int, layer->bottom_count);
    for (int i = 0; i < layer->bottom_count; i++) {
        const char *name = pb_string_at(layer->message, "bottom", (size_t)i);
        layer->bottoms[i] = names_find(&wiring->latest, name);
        CAFFE_REQUIRE(caffe, layer->bottoms[i] >= 0, "its bottom '%s' is not an input, nor the top of an earlier layer",
                      name);
        layer->absent |= wiring->net->values.at[layer->bottoms[i]].absent;
    }
}

/* `name`, or a longer one if a blob has it already. */
static const char *unused_name(Wiring *wiring, const char *name) {
    if (*name && names_find(&wiring->latest, name) < 0)
        return name;
    return arena_printf(&wiring->caffe->arena, "%s#%d", name, wiring->net->layers.count);
}

static void connect_tops(Wiring *wiring, CaffeLayer *layer) {
    Caffe *caffe = wiring->caffe;
    bool is_loss = layer->kind->role == ROLE_LOSS;
    size_t named = pb_count(layer->message, "top"), weights = pb_count(layer->message, "loss_weight");
    layer->top_count = named == 0 && is_loss ? 1 : (int)named;
    check_count(caffe, "top", layer->top_count, layer->kind->tops);
    CAFFE_REQUIRE(caffe, !weights || weights == (size_t)layer->top_count, "it needs one loss_weight for each top");
    layer->tops = ARENA_NEW(&caffe->arena, int, layer->top_count);
    for (int i = 0; i < layer->top_count; i++) {
        const char *name = named ? pb_string_at(layer->message, "top", (size_t)i) : unused_name(wiring, layer->name);
        bool in_place = i < layer->bottom_count && strcmp(name, wiring->net->values.at[layer->bottoms[i]].name) == 0;
        layer->tops[i] = add_value(wiring, name, wiring->net->layers.count, in_place);
        CaffeValue *value = &wiring->net->values.at[layer->tops[i]];
        value->loss_weight = weights ? pb_real_at(layer->message, "loss_weight", (size_t)i) : is_loss && i == 0;
        value->absent = layer->absent;
    }
}

static void add_layer(Wiring *wiring, CaffeLayer layer, const char *type) {
    layer.kind = layer_kind_find(wiring->caffe, type);
    connect_bottoms(wiring, &layer);
    connect_tops(wiring, &layer);
    if (layer.kind->role == ROLE_INPUT || layer.kind->role == ROLE_DATA)
        add_layer_inputs(wiring, &layer);
    LIST_PUSH(&wiring->caffe->arena, wiring->net->layers, layer);
}

/* ---- Outputs ---- */

/* Without its label, a SoftmaxWithLoss becomes the Softmax that a deploy net has there. The last one gives "prob". */
static bool turn_losses_into_softmax(Wiring *wiring) {
    CaffeNet *net = wiring->net;
    bool any = false;
    for (int i = net->layers.count - 1; i >= 0; i--) {
        CaffeLayer *layer = &net->layers.at[i];
        if (!layer->absent || strcmp(layer->kind->type, "SoftmaxWithLoss") != 0 ||
            net->values.at[layer->bottoms[0]].absent)
            continue;
        bool is_taken = names_find(&wiring->latest, "prob") >= 0;
        const char *name = is_taken ? arena_printf(&wiring->caffe->arena, "prob#%d", i) : "prob";
        layer->kind = layer_kind_find(wiring->caffe, "Softmax");
        layer->bottom_count = layer->top_count = 1;
        layer->tops[0] = add_value(wiring, name, i, false);
        layer->absent = false;
        any = true;
    }
    return any;
}

static void find_outputs(Wiring *wiring) {
    CaffeNet *net = wiring->net;
    /* With no softmax to stand for them, what the losses read is the prediction. */
    bool absent_layers_consume = turn_losses_into_softmax(wiring);
    for (int i = 0; i < net->layers.count; i++) {
        const CaffeLayer *layer = &net->layers.at[i];
        for (int j = 0; j < layer->bottom_count && (!layer->absent || absent_layers_consume); j++)
            net->values.at[layer->bottoms[j]].consumed = true;
    }
    for (int i = 0; i < net->values.count; i++)
        if (!net->values.at[i].consumed && !net->values.at[i].absent)
            LIST_PUSH(&wiring->caffe->arena, net->outputs, i);
}

void caffe_net_read(Caffe *caffe, CaffeNet *net, const CaffeState *state) {
    Wiring wiring = {caffe, net, {.arena = &caffe->arena}};
    NameTable stages = {.arena = &caffe->arena};
    for (int i = 0; i < state->stages.count; i++)
        names_set(&stages, state->stages.at[i], i);
    caffe->path = net->file.path;
    net->keys.arena = &caffe->arena;
    net->layer_field = caffe_layer_field(caffe, net->file.root);
    size_t count = pb_count(net->file.root, net->layer_field);
    CAFFE_REQUIRE(caffe, count > 0, "the net has no layers");
    CAFFE_REQUIRE(caffe, count <= CAFFE_MAX_LAYERS, "the net has %zu layers, and the limit is %d", count,
                  CAFFE_MAX_LAYERS);
    /* A model is the net of the test phase, unless only training has data. */
    CaffeState chosen = *state;
    chosen.training |= net->is_model && !net->is_snapshot && !has_source(caffe, net, state, &stages);
    add_net_inputs(&wiring);
    for (size_t i = 0; i < count; i++) {
        PbMessage message = pb_message_at(net->file.root, net->layer_field, i);
        const char *name = pb_string(message, "name"), *type = layer_type(message);
        caffe->place = arena_printf(&caffe->arena, "%s %zu: layer '%.200s' (%.60s)", net->file.text ? "line" : "byte",
                                    message.position, name, type);
        if (net->is_snapshot || is_kept(caffe, message, &chosen, &stages))
            add_layer(&wiring, (CaffeLayer){.name = name, .place = caffe->place, .message = message}, type);
    }
    find_outputs(&wiring);
    caffe->path = caffe->place = NULL;
}
