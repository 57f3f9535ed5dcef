/* Builds a parsed netdef. */
#include "base/integer.h"
#include "nn/check.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

#include <inttypes.h>
#include <stdio.h>

/* An open residual group. */
typedef struct Shortcut {
    tn_array *input;
    int64_t stride; /* of the layers in the group so far, together */
} Shortcut;

typedef struct Walk {
    const Builder *builder;
    int convs, denses, norms, projections;
    Shortcut shortcuts[NETDEF_MAX_DEPTH + 1]; /* the first stands for the whole net */
    int depth;
    char text[32];
} Walk;

/* Valid until the next call. */
static const char *layer_name(Walk *walk, const char *stem, int64_t number) {
    (void)snprintf(walk->text, sizeof walk->text, "%s%" PRId64, stem, number);
    return walk->text;
}

/* A dense layer's outputs count as the channels of a single pixel. */
static tn_array *as_image(tn_array *x) {
    return tn_rank(x) == 2 ? nn_align(x, 0, 4) : x;
}

static void note_stride(Walk *walk, int64_t stride) {
    Shortcut *shortcut = &walk->shortcuts[walk->depth];
    shortcut->stride = min64(shortcut->stride * stride, INT32_MAX / 2);
}

static Window window_of(Walk *walk, const Layer *layer) {
    int64_t usual_stride = layer->kind == LAYER_CONV ? 1 : layer->size;
    Window window = {layer->size, layer->stride ? layer->stride : usual_stride, layer->padded ? layer->size / 2 : 0};
    note_stride(walk, window.stride);
    return window;
}

static tn_array *close_residual(Walk *walk, tn_array *y) {
    Shortcut shortcut = walk->shortcuts[walk->depth--];
    note_stride(walk, shortcut.stride);
    tn_array *x = tn_rank(y) == 2 ? tn_flatten(shortcut.input) : as_image(shortcut.input);
    if (!dims_equal(tn_shape(x), tn_shape(y))) {
        const char *name = layer_name(walk, "shortcut", ++walk->projections);
        x = tn_rank(y) == 2
                ? build_dense(walk->builder, name, x, tn_dim(y, 1), false)
                : build_conv(walk->builder, name, x, tn_dim(y, 1), (Window){1, shortcut.stride, 0}, 1, false);
    }
    if (x && !dims_equal(tn_shape(x), tn_shape(y)))
        return nn_fail(tn_context_of(x), "the group gives shape %s, but its shortcut %s; pad its layers with z",
                       dims_text(tn_shape(y)).text, dims_text(tn_shape(x)).text);
    return build_report(walk->builder, "add", "", tn_add(y, x));
}

static tn_array *build_layer(Walk *walk, const Layer *layer, tn_array *x) {
    const Builder *builder = walk->builder;
    tn_params *params = builder->params;
    switch (layer->kind) {
    case LAYER_CONV:
        return build_conv(builder, layer_name(walk, "conv", ++walk->convs), as_image(x), layer->outputs,
                          window_of(walk, layer), 1, !layer->unbiased);
    case LAYER_DENSE:
        return build_dense(builder, layer_name(walk, "fc", ++walk->denses), x, layer->outputs, !layer->unbiased);
    case LAYER_BATCH_NORM: return build_batch_norm(builder, layer_name(walk, "bn", ++walk->norms), x);
    case LAYER_ACTIVATION:
        return build_report(builder, layer->activation->name, layer->activation->name, layer->activation->apply(x));
    case LAYER_MAX_POOL: return build_pool(builder, as_image(x), window_of(walk, layer), false);
    case LAYER_AVG_POOL: return build_pool(builder, as_image(x), window_of(walk, layer), true);
    case LAYER_GLOBAL_MAX_POOL: return build_report(builder, "global_max_pool", "gmp", tn_global_max_pool(as_image(x)));
    case LAYER_GLOBAL_AVG_POOL: return build_report(builder, "global_avg_pool", "gap", tn_global_avg_pool(as_image(x)));
    case LAYER_DROPOUT: return build_dropout(builder, x, layer->rate);
    case LAYER_UNSCALED_DROPOUT:
        return build_report(builder, "dropout", "drop", tn_mul_scalar(tn_dropout(params, x, 0.5), 0.5));
    case LAYER_CROP:
        return build_report(builder, "random_crop", layer_name(walk, "rp", layer->size),
                            tn_random_crop(params, as_image(x), TN_DIMS(layer->size)));
    case LAYER_SHIFT:
        return build_report(builder, "random_shift", layer_name(walk, "rt", layer->size),
                            tn_random_shift(params, as_image(x), layer->size));
    case LAYER_FLIP: return build_report(builder, "random_flip", "flip", tn_random_flip(params, as_image(x), -1));
    case LAYER_RESIDUAL_START: walk->shortcuts[++walk->depth] = (Shortcut){x, 1}; return x;
    default: return walk->depth > 0 ? close_residual(walk, x) : x;
    }
}

static tn_array *as_logits(tn_array *y) {
    for (int axis = 2; axis < tn_rank(y); axis++)
        if (tn_dim(y, axis) != 1)
            return nn_fail(tn_context_of(y),
                           "the net must end in one number for each class, but ends in images of size %s; add a "
                           "dense layer such as 10n, or gap",
                           dims_text(nn_lengths(y, 2, tn_rank(y))).text);
    return tn_flatten(y);
}

static bool is_relu(const Layer *layer) {
    return layer->kind == LAYER_ACTIVATION && layer->activation->apply == tn_relu;
}

tn_array *build_netdef(const Builder *builder, const Netdef *netdef, tn_array *x) {
    Error *error = context_error(tn_context_of(x));
    bool had_error = error->status != TN_OK;
    Walk walk = {.builder = builder};
    walk.shortcuts[0] = (Shortcut){x, 1};
    const Layer *layer = netdef->layers;
    for (int i = 0; x && i < netdef->count; i++) {
        layer = &netdef->layers[i];
        if (is_relu(layer) && i + 1 < netdef->count && layer[1].kind == LAYER_MAX_POOL) {
            layer = &netdef->layers[++i];
            x = build_relu_max_pool(builder, as_image(x), window_of(&walk, layer));
        } else {
            x = build_layer(&walk, layer, x);
        }
    }
    x = as_logits(x);
    if (!x && !had_error) {
        Error cause = *error;
        error_clear(error);
        netdef_blame(error, cause.status, netdef->text, layer->token, cause.message);
    }
    return x;
}
