/* timm's ConvNeXt. */
#include "model/timm/timm.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

/* The two forms differ only in the shape of their weights. */
static tn_array *pointwise(const Builder *builder, const TimmNet *net, const char *name, tn_array *x, int64_t width) {
    return net->has_conv_mlp ? build_conv(builder, name, x, width, padded(1, 1), 1, true)
                             : to_channels_first(build_linear(builder, name, to_channels_last(x), width));
}

static tn_array *block(const Builder *builder, const TimmNet *net, tn_array *x, int64_t width) {
    tn_array *gamma = tn_param(builder->params, "gamma", TN_DIMS(width), (tn_init){TN_INIT_CONSTANT, 1e-6, 0});
    tn_array *y = convnext_norm(builder, "norm", build_conv(builder, "conv_dw", x, width, padded(7, 1), width, true));
    y = build_report(builder, "gelu", "gelu", tn_gelu(pointwise(builder, net, "mlp.fc1", y, 4 * width)));
    y = tn_mul(pointwise(builder, net, "mlp.fc2", y, width), tn_reshape(gamma, TN_DIMS(width, 1, 1)));
    tn_layer_info scaled = {.kind = "scale", .token = "", .output = y, .parameters = width};
    return build_add(builder, build_report_named(builder, "gamma", scaled), x);
}

static tn_array *embed(const Builder *builder, const TimmNet *net, tn_array *x) {
    x = convnext_norm(builder, "stem.1", build_conv(builder, "stem.0", x, net->width, (Window){4, 4, 0}, 1, true));
    for (int stage = 0; stage < 4; stage++) {
        int64_t width = net->width << stage;
        tn_params_enter(builder->params, "stages", stage);
        if (stage > 0)
            x = build_conv(builder, "downsample.1", convnext_norm(builder, "downsample.0", x), width, (Window){2, 2, 0},
                           1, true);
        for (int i = 0; i < net->blocks[stage]; i++) {
            tn_params_enter(builder->params, "blocks", i);
            x = block(builder, net, x, width);
            tn_params_leave(builder->params);
        }
        tn_params_leave(builder->params);
    }
    return build_layer_norm(builder, "head.norm", tn_flatten(build_pool_to(builder, x, 1)), CONVNEXT_EPSILON);
}

const TimmFamily timm_convnext = {embed, "head.fc", "avg", 0.01};
