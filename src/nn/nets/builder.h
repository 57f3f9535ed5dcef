/* The layers that whole nets are made of, reported as they are built. */
#ifndef TENON_NN_NETS_BUILDER_H
#define TENON_NN_NETS_BUILDER_H

#include "nn/nets/netdef.h"
#include "tenon/net.h"

typedef struct Builder {
    tn_params *params;
    tn_layer_handler handler; /* may be NULL */
    void *user;
    tn_init conv_init, dense_init; /* the net's own choice, which the set's overrides */
} Builder;

/* A square window. */
typedef struct Window {
    int64_t size, stride, padding;
} Window;

static inline Window padded(int64_t size, int64_t stride) {
    return (Window){size, stride, size / 2};
}

typedef struct Name {
    char text[32];
} Name;

Name numbered(const char *stem, int number);

/* Reports a layer whose parameters are under `name`, and returns its output. */
tn_array *build_report_named(const Builder *builder, const char *name, tn_layer_info layer);
/* Reports a layer without parameters, and returns y. `token` is the layer as a netdef, or "". */
tn_array *build_report(const Builder *builder, const char *kind, const char *token, tn_array *y);
tn_array *build_conv(const Builder *builder, const char *name, tn_array *x, int64_t channels, Window window,
                     int64_t groups, bool bias);
/* Flattens x first. */
tn_array *build_dense(const Builder *builder, const char *name, tn_array *x, int64_t outputs, bool bias);
/* Maps the last axis only. */
tn_array *build_linear(const Builder *builder, const char *name, tn_array *x, int64_t outputs);
/* Over the last axis. */
tn_array *build_layer_norm(const Builder *builder, const char *name, tn_array *x, double epsilon);
tn_array *build_batch_norm(const Builder *builder, const char *name, tn_array *x);
tn_array *build_relu(const Builder *builder, tn_array *x);
tn_array *build_pool(const Builder *builder, tn_array *x, Window window, bool average);
/* Average pooling to a square of this size. */
tn_array *build_pool_to(const Builder *builder, tn_array *x, int64_t size);
/* Relu, then max pooling; computed the other way round, which gives the same for less. */
tn_array *build_relu_max_pool(const Builder *builder, tn_array *x, Window window);
tn_array *build_dropout(const Builder *builder, tn_array *x, double rate);
tn_array *build_add(const Builder *builder, tn_array *a, tn_array *b);

tn_array *build_netdef(const Builder *builder, const Netdef *netdef, tn_array *x);

tn_array *build_alexnet(Builder *builder, tn_array *x, int64_t classes);
tn_array *build_vgg16(Builder *builder, tn_array *x, int64_t classes);
tn_array *build_resnet18(Builder *builder, tn_array *x, int64_t classes);
tn_array *build_resnet50(Builder *builder, tn_array *x, int64_t classes);
tn_array *build_mobilenet_v2(Builder *builder, tn_array *x, int64_t classes);
tn_array *build_efficientnet_b0(Builder *builder, tn_array *x, int64_t classes);
tn_array *build_convnext_tiny(Builder *builder, tn_array *x, int64_t classes);
tn_array *build_vit_b_16(Builder *builder, tn_array *x, int64_t classes);

/* The words of BERT and GPT-2, rounded up to a multiple of 64. */
enum { BERT_WORDS = 30528, GPT2_WORDS = 50304 };

tn_array *build_bert(Builder *builder, tn_array *tokens, int64_t classes);
tn_array *build_gpt2(Builder *builder, tn_array *tokens, int64_t words);
tn_array *build_lstm(Builder *builder, tn_array *tokens, int64_t words);

/* What torchvision's ConvNeXt and timm's share. The norm is over an image's channels. */
#define CONVNEXT_EPSILON 1e-6
tn_array *to_channels_last(tn_array *x);
tn_array *to_channels_first(tn_array *x);
tn_array *convnext_norm(const Builder *builder, const char *name, tn_array *x);

#endif
