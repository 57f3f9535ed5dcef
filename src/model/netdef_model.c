/* The architectures that need no file: netdefs, built-in nets, and nets written in C. */
#include "api/context.h"
#include "model/model.h"
#include "nn/nets/netdef.h"

#include <stdio.h>
#include <string.h>

/* A built-in name has no layers. */
static Netdef parse_quietly(const char *net) {
    Netdef netdef = {0};
    if (netdef_parse(net, &netdef, &(Error){0}))
        netdef.count = 0;
    return netdef;
}

bool net_takes_images(const char *net) {
    Netdef netdef = parse_quietly(net);
    const tn_builtin_net *builtin = tn_builtin_find(net);
    bool spatial = builtin && !builtin->words;
    for (int i = 0; i < netdef.count && netdef.layers[i].kind != LAYER_DENSE; i++) {
        LayerKind kind = netdef.layers[i].kind;
        spatial |= kind == LAYER_CONV || kind == LAYER_MAX_POOL || kind == LAYER_AVG_POOL || kind == LAYER_CROP ||
                   kind == LAYER_SHIFT || kind == LAYER_FLIP;
    }
    netdef_free(&netdef);
    return spatial;
}

bool net_has_norm_first_in_group(const char *net) {
    Netdef netdef = parse_quietly(net);
    bool found = false;
    for (int i = 1; i < netdef.count; i++)
        found |= netdef.layers[i - 1].kind == LAYER_RESIDUAL_START && netdef.layers[i].kind == LAYER_BATCH_NORM;
    netdef_free(&netdef);
    return found;
}

/* NULL unless the model is a built-in net on tokens. */
static const tn_builtin_net *token_net(const tn_model *model) {
    const tn_builtin_net *builtin = model->architecture == &netdef_architecture ? tn_builtin_find(model->net) : NULL;
    return builtin && builtin->words ? builtin : NULL;
}

static bool scores_each_token(const tn_model *model) {
    const tn_builtin_net *net = token_net(model);
    return net && net->per_token;
}

tn_status model_check_one_answer(const tn_model *model) {
    if (!scores_each_token(model))
        return TN_OK;
    return error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                     "%s scores each token, and this takes a net with one answer for each example; build its step with "
                     "tn_net (in Python, tenon.layers.net)",
                     model->net);
}

/* Outputs beyond a list of named classes are cut off, so that no prediction is nameless. */
static tn_array *fit_to_classes(tn_model *model, tn_array *y) {
    int64_t outputs = tn_dim(y, 1), wanted = model->classes.count;
    bool regression = model->target_kind == TN_TARGET_VALUES;
    if (!y || !wanted || outputs == wanted || (wanted == 2 && !regression && model_can_be_binary(model, outputs)))
        return y;
    if (outputs > wanted && !regression)
        return model->classes.at ? tn_slice(y, 1, 0, wanted, 1) : y;
    error_set(model_error(model), TN_ERROR_ARGUMENT,
              "the net has %lld output%s, but the labels have %lld %s: end it with %lldn%s", (long long)outputs,
              outputs == 1 ? "" : "s", (long long)wanted, regression ? "values each" : "classes", (long long)wanted,
              outputs == 1 && !regression ? ", or train it for regression" : "");
    return NULL;
}

/* An ensemble's layers are those of its first member. */
static tn_array *build_one_net(tn_model *model, tn_array *x, tn_layer_handler handler, void *user) {
    if (model->options.members > 1)
        tn_params_enter(model->params, "member", 0);
    tn_array *y = handler ? tn_net_layers(model->params, model->net, x, model->classes.count, handler, user)
                          : tn_net(model->params, model->net, x, model->classes.count);
    if (model->options.members > 1)
        tn_params_leave(model->params);
    return y;
}

static tn_status netdef_forward(tn_model *model, ModelPass *pass) {
    tn_array *x = pass->inputs[0];
    int members = model->options.members;
    if (strcmp(model->net, AUTOMATIC_NET) == 0)
        return error_set(model_error(model), TN_ERROR_ARGUMENT,
                         "the net 'auto' is chosen by training data, and has had none");
    if (token_net(model) && model->input_scaling.count)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "%s takes tokens, which can't be normalised",
                         model->net);
    if ((members > 1 || model->classes.count) && model_check_one_answer(model))
        return tn_error(model->context);
    if (members <= 1 || pass->on_layer)
        pass->outputs[0] = fit_to_classes(model, build_one_net(model, x, pass->on_layer, pass->user));
    if (members > 1) {
        pass->members = fit_to_classes(model, tn_ensemble(model->params, model->net, x, model->classes.count, members));
        pass->outputs[0] = tn_ensemble_average(pass->members);
    }
    return tn_error(model->context);
}

typedef struct LastLayer {
    char name[256];
    bool is_dense;
} LastLayer;

static void note_weighted_layer(const tn_layer_info *layer, void *user) {
    LastLayer *last = user;
    if (layer->parameters == 0)
        return;
    bool in_member = strncmp(layer->name, "member.0.", strlen("member.0.")) == 0;
    snprintf(last->name, sizeof last->name, "%s", layer->name + (in_member ? strlen("member.0.") : 0));
    last->is_dense = strcmp(layer->kind, "dense") == 0;
}

static void drop_layer(tn_model *model, const char *layer) {
    int members = model->options.members;
    for (int i = 0; i < 2 * (members > 1 ? members : 1); i++) {
        char member[32] = "", name[320];
        if (members > 1)
            snprintf(member, sizeof member, "member.%d.", i / 2);
        snprintf(name, sizeof name, "%s%s.%s", member, layer, i % 2 ? "bias" : "weight");
        model_drop_param(model, name);
    }
}

/* Changes the number at the start of the last dense token. */
static const char *resize_last_dense(tn_model *model, int64_t outputs) {
    Netdef netdef = parse_quietly(model->net);
    size_t start = 0;
    for (int i = 0; i < netdef.count; i++)
        start = netdef.layers[i].kind == LAYER_DENSE ? netdef.layers[i].token.start : start;
    netdef_free(&netdef);
    const char *rest = model->net + start + strspn(model->net + start, "0123456789");
    return arena_printf(&model->arena, "%.*s%lld%s", (int)start, model->net, (long long)outputs, rest);
}

static tn_status netdef_replace_head(tn_model *model, int64_t outputs) {
    LastLayer last = {0};
    size_t scope = tn_scope_begin(model->context);
    build_one_net(model, model_stand_in(model), note_weighted_layer, &last);
    tn_scope_end(model->context, scope);
    if (!last.is_dense)
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                         "the net doesn't end in a dense layer, so it can't be given %lld outputs", (long long)outputs);
    const char *net = tn_builtin_find(model->net) ? model->net : resize_last_dense(model, outputs);
    if (!net)
        return error_out_of_memory(model_error(model));
    model->net = net;
    drop_layer(model, last.name);
    return tn_error(model->context);
}

static tn_status declare_ports(tn_model *model) {
    tn_dtype real = tn_get_precision(model->context) == TN_PRECISION_FP64 ? TN_F64 : TN_F32;
    tn_dims shape = model->shape.count ? dims_insert(model->shape, 0, -1) : TN_NO_DIMS;
    model_add_input(model, "input", token_net(model) ? TN_I32 : real, shape);
    return model_add_output(model, "output", real, scores_each_token(model) ? TN_DIMS(-1, -1, -1) : TN_DIMS(-1, -1));
}

/* The net's text is in the metadata, so there is no definition. */
static tn_status netdef_restore(tn_model *model, const unsigned char *definition, size_t size) {
    (void)definition;
    (void)size;
    model->scaling_is_chosen |= token_net(model) != NULL;
    return !model->is_automatic && tn_net_check(model->context, model->net) ? tn_error(model->context)
                                                                            : declare_ports(model);
}

const Architecture netdef_architecture = {
    .name = "netdef", .restore = netdef_restore, .forward = netdef_forward, .replace_head = netdef_replace_head};

static tn_status function_restore(tn_model *model, const unsigned char *definition, size_t size) {
    (void)definition;
    (void)size;
    if (!model->state)
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                         "its net was written as a function, and the file has only the weights for it");
    return declare_ports(model);
}

static tn_status function_forward(tn_model *model, ModelPass *pass) {
    const NetFunction *function = model->state;
    tn_array *y = function->build(model->params, pass->inputs[0], function->user);
    if (!y)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "the net's function returned NULL");
    pass->outputs[0] = fit_to_classes(model, y);
    return tn_error(model->context);
}

const Architecture function_architecture = {
    .name = "function", .restore = function_restore, .forward = function_forward};
