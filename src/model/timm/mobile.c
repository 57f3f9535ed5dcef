/* timm's nets of inverted residual blocks: MobileNet V2 and V3, and EfficientNet. */
#include "base/integer.h"
#include "model/timm/timm.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

#include <math.h>

typedef enum Nonlinearity { RELU, RELU6, SILU, HARD_SWISH } Nonlinearity;
/* Squeeze-and-excitation, to a quarter of the block's inputs as in EfficientNet, or of its width as in MobileNet V3. */
typedef enum Squeeze { NO_SQUEEZE, OF_INPUTS, OF_WIDTH } Squeeze;

/* Like blocks, of which the first has the stride. A list of them ends with a zero. */
typedef struct Blocks {
    int stage, count, filter, stride;
    double expansion;
    int channels;
    Nonlinearity activation;
    Squeeze squeeze;
} Blocks;

static const Blocks V2[] = {{0, 1, 3, 1, 1, 16, RELU6, NO_SQUEEZE},  {1, 2, 3, 2, 6, 24, RELU6, NO_SQUEEZE},
                            {2, 3, 3, 2, 6, 32, RELU6, NO_SQUEEZE},  {3, 4, 3, 2, 6, 64, RELU6, NO_SQUEEZE},
                            {4, 3, 3, 1, 6, 96, RELU6, NO_SQUEEZE},  {5, 3, 3, 2, 6, 160, RELU6, NO_SQUEEZE},
                            {6, 1, 3, 1, 6, 320, RELU6, NO_SQUEEZE}, {0}};
static const Blocks V3_SMALL[] = {{0, 1, 3, 2, 1, 16, RELU, OF_WIDTH},       {1, 1, 3, 2, 4.5, 24, RELU, NO_SQUEEZE},
                                  {1, 1, 3, 1, 3.67, 24, RELU, NO_SQUEEZE},  {2, 1, 5, 2, 4, 40, HARD_SWISH, OF_WIDTH},
                                  {2, 2, 5, 1, 6, 40, HARD_SWISH, OF_WIDTH}, {3, 2, 5, 1, 3, 48, HARD_SWISH, OF_WIDTH},
                                  {4, 3, 5, 2, 6, 96, HARD_SWISH, OF_WIDTH}, {0}};
static const Blocks V3_LARGE[] = {
    {0, 1, 3, 1, 1, 16, RELU, NO_SQUEEZE},         {1, 1, 3, 2, 4, 24, RELU, NO_SQUEEZE},
    {1, 1, 3, 1, 3, 24, RELU, NO_SQUEEZE},         {2, 3, 5, 2, 3, 40, RELU, OF_WIDTH},
    {3, 1, 3, 2, 6, 80, HARD_SWISH, NO_SQUEEZE},   {3, 1, 3, 1, 2.5, 80, HARD_SWISH, NO_SQUEEZE},
    {3, 2, 3, 1, 2.3, 80, HARD_SWISH, NO_SQUEEZE}, {4, 2, 3, 1, 6, 112, HARD_SWISH, OF_WIDTH},
    {5, 3, 5, 2, 6, 160, HARD_SWISH, OF_WIDTH},    {0}};
static const Blocks EFFICIENT[] = {{0, 1, 3, 1, 1, 16, SILU, OF_INPUTS},  {1, 2, 3, 2, 6, 24, SILU, OF_INPUTS},
                                   {2, 2, 5, 2, 6, 40, SILU, OF_INPUTS},  {3, 3, 3, 2, 6, 80, SILU, OF_INPUTS},
                                   {4, 3, 5, 1, 6, 112, SILU, OF_INPUTS}, {5, 4, 5, 2, 6, 192, SILU, OF_INPUTS},
                                   {6, 1, 3, 1, 6, 320, SILU, OF_INPUTS}, {0}};

/* The nearest multiple of 8 that loses at most a tenth. */
static int64_t round_channels(double channels) {
    int64_t rounded = max64((int64_t)(channels + 4) / 8 * 8, 8);
    return (double)rounded < 0.9 * channels ? rounded + 8 : rounded;
}

static tn_array *hard_sigmoid(tn_array *x) {
    return tn_mul_scalar(tn_relu6(tn_add_scalar(x, 3)), 1.0 / 6);
}

static tn_array *activate(const Builder *builder, Nonlinearity activation, tn_array *x) {
    switch (activation) {
    case RELU: return build_relu(builder, x);
    case RELU6: return build_report(builder, "relu6", "relu6", tn_relu6(x));
    case SILU: return build_report(builder, "silu", "silu", tn_silu(x));
    default: return build_report(builder, "hard_swish", "", tn_mul(x, hard_sigmoid(x)));
    }
}

/* A convolution, and the batch norm of this number. */
static tn_array *unit(const Builder *builder, const char *name, int norm, tn_array *x, int64_t channels, Window filter,
                      int64_t groups) {
    return build_batch_norm(builder, numbered("bn", norm).text,
                            build_conv(builder, name, x, channels, filter, groups, false));
}

static tn_array *excite(const Builder *builder, const Blocks *blocks, tn_array *x, int64_t inputs) {
    bool is_hard = blocks->squeeze == OF_WIDTH;
    int64_t width = tn_dim(x, 1), squeezed = is_hard ? round_channels((double)width / 4) : inputs / 4;
    tn_array *gates =
        build_conv(builder, "se.conv_reduce", build_pool_to(builder, x, 1), squeezed, padded(1, 1), 1, true);
    gates = activate(builder, is_hard ? RELU : blocks->activation, gates);
    gates = build_conv(builder, "se.conv_expand", gates, width, padded(1, 1), 1, true);
    gates = is_hard ? build_report(builder, "hard_sigmoid", "", hard_sigmoid(gates))
                    : build_report(builder, "sigmoid", "sigmoid", tn_sigmoid(gates));
    return build_report(builder, "multiply", "", tn_mul(x, gates));
}

static tn_array *block(const Builder *builder, const Blocks *blocks, tn_array *x, int64_t channels, int stride) {
    bool expands = blocks->expansion > 1;
    int64_t inputs = tn_dim(x, 1), width = expands ? round_channels((double)inputs * blocks->expansion) : inputs;
    tn_array *y =
        expands ? activate(builder, blocks->activation, unit(builder, "conv_pw", 1, x, width, padded(1, 1), 1)) : x;
    y = activate(builder, blocks->activation,
                 unit(builder, "conv_dw", 1 + expands, y, width, padded(blocks->filter, stride), width));
    y = y && blocks->squeeze ? excite(builder, blocks, y, inputs) : y;
    y = unit(builder, expands ? "conv_pwl" : "conv_pw", 2 + expands, y, channels, padded(1, 1), 1);
    return stride == 1 && inputs == channels ? build_add(builder, y, x) : y;
}

static tn_array *stages(const Builder *builder, const TimmNet *net, const Blocks *list, tn_array *x, int stem,
                        Nonlinearity activation) {
    x = activate(builder, activation,
                 unit(builder, "conv_stem", 1, x, round_channels(stem * net->width_scale), padded(3, 2), 1));
    int index = 0;
    for (const Blocks *blocks = list; blocks->count; blocks++) {
        for (int i = 0; x && i < (int)ceil(blocks->count * net->depth_scale); i++) {
            tn_params_enter(builder->params, numbered("blocks.", blocks->stage).text, index++);
            x = block(builder, blocks, x, round_channels(blocks->channels * net->width_scale), i ? 1 : blocks->stride);
            tn_params_leave(builder->params);
        }
        index = blocks[1].stage == blocks->stage ? index : 0;
    }
    return x;
}

static tn_array *widen_then_pool(const Builder *builder, const TimmNet *net, const Blocks *list, tn_array *x) {
    x = stages(builder, net, list, x, 32, list->activation);
    x = unit(builder, "conv_head", 2, x, round_channels(1280 * fmax(net->width_scale, 1)), padded(1, 1), 1);
    return tn_flatten(build_pool_to(builder, activate(builder, list->activation, x), 1));
}

/* `last` names a stage of one convolution. */
static tn_array *pool_then_widen(const Builder *builder, tn_array *x, const char *last, int64_t features) {
    tn_params_enter(builder->params, last, 0);
    x = activate(builder, HARD_SWISH, unit(builder, "conv", 1, x, 6 * tn_dim(x, 1), padded(1, 1), 1));
    tn_params_leave(builder->params);
    x = build_conv(builder, "conv_head", build_pool_to(builder, x, 1), features, padded(1, 1), 1, true);
    return tn_flatten(activate(builder, HARD_SWISH, x));
}

static tn_array *embed_v2(const Builder *builder, const TimmNet *net, tn_array *x) {
    return widen_then_pool(builder, net, V2, x);
}

static tn_array *embed_efficient(const Builder *builder, const TimmNet *net, tn_array *x) {
    return widen_then_pool(builder, net, EFFICIENT, x);
}

static tn_array *embed_v3_small(const Builder *builder, const TimmNet *net, tn_array *x) {
    return pool_then_widen(builder, stages(builder, net, V3_SMALL, x, 16, HARD_SWISH), "blocks.5", 1024);
}

static tn_array *embed_v3_large(const Builder *builder, const TimmNet *net, tn_array *x) {
    return pool_then_widen(builder, stages(builder, net, V3_LARGE, x, 16, HARD_SWISH), "blocks.6", 1280);
}

const TimmFamily timm_mobilenet_v2 = {embed_v2, "classifier", "avg", 0.1};
const TimmFamily timm_mobilenet_v3_small = {embed_v3_small, "classifier", "avg", 0.1};
const TimmFamily timm_mobilenet_v3_large = {embed_v3_large, "classifier", "avg", 0.1};
const TimmFamily timm_efficientnet = {embed_efficient, "classifier", "avg", 0.1};
