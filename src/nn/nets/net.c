/* Nets by name or netdef, and ensembles of them. */
#include "base/integer.h"
#include "nn/check.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_MEMBERS 256

typedef struct Builtin {
    tn_builtin_net info;
    tn_array *(*build)(Builder *builder, tn_array *x, int64_t classes);
    const char *netdef; /* in place of `build`: all but the last layer */
} Builtin;

#define IMAGES(NAME, CHANNELS, SIZE, CLASSES)                                                                          \
    .name = (NAME), .channels = (CHANNELS), .height = (SIZE), .width = (SIZE), .classes = (CLASSES)
#define LANGUAGE(NAME, WORDS, LENGTH)                                                                                  \
    .name = (NAME), .classes = (WORDS), .words = (WORDS), .length = (LENGTH), .per_token = true, .yields_to_file = true

/* The nets on images come first, for tn_builtin_at. A new name yields to files, which users may have already. */
static const Builtin BUILTINS[] = {
    {{IMAGES("lenet", 1, 28, 10)}, NULL, "8c5z-relu-mp2-16c5z-relu-mp3-150n-tanh"},
    {{IMAGES("go", 7, 19, 361)}, NULL, "12*(32c5z-relu)-500n-tanh"},
    {{IMAGES("alexnet", 3, 224, 1000)}, build_alexnet, NULL},
    {{IMAGES("vgg16", 3, 224, 1000)}, build_vgg16, NULL},
    {{IMAGES("resnet18", 3, 224, 1000)}, build_resnet18, NULL},
    {{IMAGES("resnet50", 3, 224, 1000)}, build_resnet50, NULL},
    {{IMAGES("mobilenet_v2", 3, 224, 1000)}, build_mobilenet_v2, NULL},
    {{IMAGES("efficientnet_b0", 3, 224, 1000), .yields_to_file = true}, build_efficientnet_b0, NULL},
    {{IMAGES("convnext_tiny", 3, 224, 1000), .yields_to_file = true}, build_convnext_tiny, NULL},
    {{IMAGES("vit_b_16", 3, 224, 1000), .yields_to_file = true}, build_vit_b_16, NULL},
    {{.name = "bert", .classes = 2, .words = BERT_WORDS, .length = 128, .yields_to_file = true}, build_bert, NULL},
    {{LANGUAGE("gpt2", GPT2_WORDS, 1024)}, build_gpt2, NULL},
    {{LANGUAGE("gpt2_long", GPT2_WORDS, 8192)}, build_gpt2, NULL},
    {{LANGUAGE("lstm", 256, 128)}, build_lstm, NULL},
};

static const Builtin *builtin_named(const char *name) {
    for (int i = 0; name && i < COUNT_OF(BUILTINS); i++)
        if (strcmp(name, BUILTINS[i].info.name) == 0)
            return &BUILTINS[i];
    return NULL;
}

const tn_builtin_net *tn_builtin_at(int index) {
    return index >= 0 && index < COUNT_OF(BUILTINS) && !BUILTINS[index].info.words ? &BUILTINS[index].info : NULL;
}

const tn_builtin_net *tn_builtin_find(const char *name) {
    const Builtin *builtin = builtin_named(name);
    return builtin ? &builtin->info : NULL;
}

/* A single word that is no layer may be a misspelt name. */
static tn_status parse(tn_context *context, const char *text, Netdef *netdef) {
    Error fault = {0};
    if (netdef_parse(text, netdef, &fault) == TN_OK)
        return TN_OK;
    char names[256] = "";
    for (int i = 0; !strpbrk(text, "-*({") && i < COUNT_OF(BUILTINS); i++)
        (void)snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s",
                       i ? ", " : "\nThe built-in nets are ", BUILTINS[i].info.name);
    return error_set(context_error(context), fault.status, "%s%s", fault.message, names);
}

tn_status tn_net_check(tn_context *context, const char *net) {
    if (!context || !net) {
        nn_fail(context, "net: the name is NULL");
        return TN_ERROR_ARGUMENT;
    }
    Netdef netdef = {0};
    tn_status status = builtin_named(net) ? TN_OK : parse(context, net, &netdef);
    netdef_free(&netdef);
    return status;
}

static tn_array *build_text(const Builder *builder, const char *text, tn_array *x) {
    tn_context *context = tn_context_of(x);
    Netdef netdef;
    tn_array *y = parse(context, text, &netdef) == TN_OK ? build_netdef(builder, &netdef, x) : NULL;
    if (y && netdef.has_idle_option && tn_params_training(builder->params))
        context_notice(context, "netdef: key=value options have no effect, as in DeepCL; a stride is written 8c5s2");
    netdef_free(&netdef);
    return y;
}

static bool are_tokens(const char *name, tn_array *x) {
    if (nn_is_real(x))
        nn_fail(tn_context_of(x), "%s: tokens must be integers, not %s", name, tn_dtype_name(tn_type(x)));
    return !nn_is_real(x) && nn_has_rank(name, x, 2, 2, "[batch, length]");
}

static tn_array *build_builtin(Builder *builder, const Builtin *builtin, tn_array *x, int64_t classes) {
    const char *name = builtin->info.name;
    if (classes < 1)
        return nn_fail(tn_context_of(x), "%s: the number of classes can't be %" PRId64, name, classes);
    if (builtin->netdef) {
        char text[128];
        (void)snprintf(text, sizeof text, "%s-%" PRId64 "n", builtin->netdef, classes);
        return build_text(builder, text, x);
    }
    bool on_tokens = builtin->info.words > 0;
    if (on_tokens ? !are_tokens(name, x) : !nn_has_rank(name, x, 4, 4, "[batch, channels, height, width]"))
        return NULL;
    Error *error = context_error(tn_context_of(x));
    bool had_error = error->status != TN_OK;
    tn_array *y = builtin->build(builder, x, classes);
    if (!y && !had_error)
        error_prefix(error, "%s on %s of shape %s", name, on_tokens ? "tokens" : "images",
                     dims_text(nn_lengths(x, 1, tn_rank(x))).text);
    return y;
}

tn_array *tn_net_layers(tn_params *params, const char *net, tn_array *x, int64_t classes, tn_layer_handler handler,
                        void *user) {
    if (!params || !net || !x)
        return nn_fail(x ? tn_context_of(x) : tn_params_context(params), "net: a null handle was given");
    if (!nn_has_rank("net", x, 2, 2 + MAX_SPATIAL_AXES, "[batch, features] or [batch, channels, ...]"))
        return NULL;
    Builder builder = {.params = params, .handler = handler, .user = user};
    const Builtin *builtin = builtin_named(net);
    return builtin ? build_builtin(&builder, builtin, x, classes ? classes : builtin->info.classes)
                   : build_text(&builder, net, x);
}

tn_array *tn_net(tn_params *params, const char *net, tn_array *x, int64_t classes) {
    return tn_net_layers(params, net, x, classes, NULL, NULL);
}

tn_array *tn_ensemble(tn_params *params, const char *net, tn_array *x, int64_t classes, int members) {
    if (members < 1 || members > MAX_MEMBERS)
        return nn_fail(tn_context_of(x), "ensemble: there must be 1 to %d members, not %d", MAX_MEMBERS, members);
    tn_array *logits[MAX_MEMBERS];
    for (int i = 0; i < members; i++) {
        tn_params_enter(params, "member", i);
        logits[i] = nn_align(tn_net(params, net, x, classes), 0, 3);
        tn_params_leave(params);
    }
    return tn_concat(logits, members, 2);
}

static bool is_ensemble(const char *operation, tn_array *logits) {
    return nn_has_rank(operation, logits, 3, 3, "[batch, outputs, members]");
}

tn_array *tn_ensemble_loss(tn_array *logits, tn_array *labels, const tn_loss_options *options) {
    if (!is_ensemble("ensemble_loss", logits))
        return NULL;
    tn_array *total = tn_scalar_like(logits, 0);
    for (int64_t i = 0; total && i < tn_dim(logits, 2); i++) {
        tn_array *member = tn_reshape(tn_slice(logits, 2, i, i + 1, 1), nn_lengths(logits, 0, 2));
        total = tn_add(total, tn_cross_entropy(member, labels, options));
    }
    return total;
}

tn_array *tn_ensemble_average(tn_array *logits) {
    if (!is_ensemble("ensemble_average", logits))
        return NULL;
    tn_array *logs = tn_log_softmax(logits, 1), *largest = tn_max(tn_stop_gradient(logs), TN_DIMS(2), true);
    return tn_flatten(tn_add(largest, tn_log(tn_mean(tn_exp(tn_sub(logs, largest)), TN_DIMS(2), true))));
}
