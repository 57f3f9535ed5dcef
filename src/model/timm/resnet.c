/* timm's ResNet, Wide ResNet and ResNeXt. */
#include "model/timm/timm.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

static tn_array *unit(const Builder *builder, int number, tn_array *x, int64_t channels, Window filter, int groups) {
    x = build_conv(builder, numbered("conv", number).text, x, channels, filter, groups, false);
    return build_batch_norm(builder, numbered("bn", number).text, x);
}

static tn_array *branch(const Builder *builder, const TimmNet *net, tn_array *x, int stage, int stride) {
    int64_t planes = 64 << stage, width = (net->width * net->groups) << stage;
    if (!width)
        return unit(builder, 2, build_relu(builder, unit(builder, 1, x, planes, padded(3, stride), 1)), planes,
                    padded(3, 1), 1);
    x = build_relu(builder, unit(builder, 1, x, width, padded(1, 1), 1));
    x = build_relu(builder, unit(builder, 2, x, width, padded(3, stride), net->groups));
    return unit(builder, 3, x, 4 * planes, padded(1, 1), 1);
}

static tn_array *block(const Builder *builder, const TimmNet *net, tn_array *x, int stage, int stride) {
    tn_array *y = branch(builder, net, x, stage, stride);
    if (y && (stride != 1 || tn_dim(x, 1) != tn_dim(y, 1))) {
        x = build_conv(builder, "downsample.0", x, tn_dim(y, 1), padded(1, stride), 1, false);
        x = build_batch_norm(builder, "downsample.1", x);
    }
    return build_relu(builder, build_add(builder, y, x));
}

static tn_array *embed(const Builder *builder, const TimmNet *net, tn_array *x) {
    x = build_relu_max_pool(builder, unit(builder, 1, x, 64, padded(7, 2), 1), padded(3, 2));
    for (int stage = 0; stage < 4; stage++) {
        for (int i = 0; i < net->blocks[stage]; i++) {
            tn_params_enter(builder->params, numbered("layer", stage + 1).text, i);
            x = block(builder, net, x, stage, stage > 0 && i == 0 ? 2 : 1);
            tn_params_leave(builder->params);
        }
    }
    return tn_flatten(build_pool_to(builder, x, 1));
}

const TimmFamily timm_resnet = {embed, "fc", "avg", 0.1};
