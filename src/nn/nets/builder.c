#include "nn/nets/builder.h"

#include "nn/check.h"
#include "nn/params.h"
#include "tenon/nn.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct Token {
    char text[96];
} Token;

Name numbered(const char *stem, int number) {
    Name name;
    (void)snprintf(name.text, sizeof name.text, "%s%d", stem, number);
    return name;
}

tn_array *build_report_named(const Builder *builder, const char *name, tn_layer_info layer) {
    if (builder->handler && layer.output) {
        char full_name[sizeof builder->params->prefix + 32];
        (void)snprintf(full_name, sizeof full_name, "%s%s", *name ? builder->params->prefix : "", name);
        layer.name = full_name;
        builder->handler(&layer, builder->user);
    }
    return layer.output;
}

tn_array *build_report(const Builder *builder, const char *kind, const char *token, tn_array *y) {
    return build_report_named(builder, "", (tn_layer_info){.kind = kind, .token = token, .output = y});
}

/* Empty if a netdef can't say this padding. */
static Token window_token(const char *start, Window window, int64_t usual_stride, const char *options) {
    Token token = {""};
    char stride[24] = "";
    if (window.stride != usual_stride)
        (void)snprintf(stride, sizeof stride, "s%" PRId64, window.stride);
    if (window.padding == 0 || 2 * window.padding + 1 == window.size)
        (void)snprintf(token.text, sizeof token.text, "%s%" PRId64 "%s%s%s", start, window.size,
                       window.padding ? "z" : "", stride, options);
    return token;
}

/* Reports a layer each of whose outputs is a weighted sum of `inputs` numbers. */
static tn_array *report_linear(const Builder *builder, const char *name, tn_layer_info layer, int64_t inputs,
                               int64_t outputs, bool bias) {
    layer.parameters = outputs * (inputs + bias);
    layer.operations = 2 * (double)tn_size(layer.output) * (double)inputs;
    return build_report_named(builder, name, layer);
}

/* Returns the set's own choice, to be put back. */
static tn_init prefer_init(tn_params *params, tn_init init) {
    tn_init chosen = params->init;
    if (chosen.kind == TN_INIT_DEFAULT)
        params->init = init;
    return chosen;
}

/* Says so in the net's terms, before a weight is made for it. */
static bool window_fits(tn_array *x, const char *what, Window window) {
    for (int axis = 2; axis < tn_rank(x); axis++) {
        if (window.size > tn_dim(x, axis) + 2 * window.padding) {
            nn_fail(tn_context_of(x), "a %s of size %" PRId64 " is larger than its input, of size %s", what,
                    window.size, dims_text(nn_lengths(x, 2, tn_rank(x))).text);
            return false;
        }
    }
    return true;
}

tn_array *build_conv(const Builder *builder, const char *name, tn_array *x, int64_t channels, Window window,
                     int64_t groups, bool bias) {
    if (!window_fits(x, "filter", window))
        return NULL;
    tn_conv_options options = {.stride = TN_DIMS(window.stride), .padding = TN_DIMS(window.padding), .groups = groups};
    tn_init chosen = prefer_init(builder->params, builder->conv_init);
    tn_array *y = tn_layer_conv(builder->params, name, x, channels, TN_DIMS(window.size), &options, bias);
    tn_params_set_init(builder->params, chosen);
    if (!y)
        return NULL;
    int64_t inputs = tn_dim(x, 1) / groups;
    for (int axis = 2; axis < tn_rank(x); axis++)
        inputs *= window.size;
    char start[24];
    (void)snprintf(start, sizeof start, "%" PRId64 "c", channels);
    Token token = window_token(start, window, 1, bias ? "" : "{nobias}");
    tn_layer_info layer = {.kind = "conv", .token = groups == 1 ? token.text : "", .output = y};
    return report_linear(builder, name, layer, inputs, channels, bias);
}

static tn_array *dense(const Builder *builder, const char *name, tn_array *x, int64_t outputs, bool bias) {
    tn_init chosen = prefer_init(builder->params, builder->dense_init);
    tn_array *y = tn_layer_dense(builder->params, name, x, outputs, bias);
    tn_params_set_init(builder->params, chosen);
    return y;
}

tn_array *build_dense(const Builder *builder, const char *name, tn_array *x, int64_t outputs, bool bias) {
    x = tn_flatten(x);
    tn_array *y = dense(builder, name, x, outputs, bias);
    Token token;
    (void)snprintf(token.text, sizeof token.text, "%" PRId64 "n%s", outputs, bias ? "" : "{nobias}");
    tn_layer_info layer = {.kind = "dense", .token = token.text, .output = y};
    return report_linear(builder, name, layer, tn_dim(x, 1), outputs, bias);
}

tn_array *build_linear(const Builder *builder, const char *name, tn_array *x, int64_t outputs) {
    tn_layer_info layer = {.kind = "dense", .token = "", .output = dense(builder, name, x, outputs, true)};
    return report_linear(builder, name, layer, tn_dim(x, -1), outputs, true);
}

tn_array *build_layer_norm(const Builder *builder, const char *name, tn_array *x, double epsilon) {
    tn_array *y = layer_norm_with_params(builder->params, name, x, epsilon);
    tn_layer_info layer = {.kind = "layer_norm", .token = "", .output = y, .parameters = 2 * tn_dim(x, -1)};
    return build_report_named(builder, name, layer);
}

tn_array *build_batch_norm(const Builder *builder, const char *name, tn_array *x) {
    tn_array *y = tn_layer_batch_norm(builder->params, name, x);
    return build_report_named(
        builder, name,
        (tn_layer_info){.kind = "batch_norm", .token = "bn", .output = y, .parameters = 2 * tn_dim(x, 1)});
}

tn_array *build_relu(const Builder *builder, tn_array *x) {
    return build_report(builder, "relu", "relu", tn_relu(x));
}

static tn_array *pool(tn_array *x, Window window, bool average) {
    tn_pool_options options = {.stride = TN_DIMS(window.stride), .padding = TN_DIMS(window.padding)};
    if (!window_fits(x, "pooling window", window))
        return NULL;
    return (average ? tn_avg_pool : tn_max_pool)(x, TN_DIMS(window.size), &options);
}

static tn_array *report_pool(const Builder *builder, tn_array *y, Window window, bool average) {
    Token token = window_token(average ? "ap" : "mp", window, window.size, "");
    return build_report(builder, average ? "avg_pool" : "max_pool", token.text, y);
}

tn_array *build_pool(const Builder *builder, tn_array *x, Window window, bool average) {
    return report_pool(builder, pool(x, window, average), window, average);
}

tn_array *build_pool_to(const Builder *builder, tn_array *x, int64_t size) {
    return build_report(builder, size == 1 ? "global_avg_pool" : "adaptive_avg_pool", size == 1 ? "gap" : "",
                        tn_adaptive_avg_pool(x, TN_DIMS(size)));
}

tn_array *build_relu_max_pool(const Builder *builder, tn_array *x, Window window) {
    if (builder->handler)
        build_relu(builder, x);
    return report_pool(builder, tn_relu(pool(x, window, false)), window, false);
}

tn_array *build_dropout(const Builder *builder, tn_array *x, double rate) {
    Token token;
    int length = snprintf(token.text, sizeof token.text, "drop0.%06d", (int)fmin(round(rate * 1e6), 999999));
    while (token.text[length - 1] == '0' && token.text[length - 2] != '.')
        token.text[--length] = '\0';
    return build_report(builder, "dropout", token.text, tn_dropout(builder->params, x, rate));
}

tn_array *build_add(const Builder *builder, tn_array *a, tn_array *b) {
    return build_report(builder, "add", "", tn_add(a, b));
}
