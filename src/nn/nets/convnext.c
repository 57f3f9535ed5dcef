/* ConvNeXt, with torchvision's structure, parameter names and initial distributions, but no stochastic depth. */
#include "base/integer.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

tn_array *to_channels_last(tn_array *x) {
    return tn_permute(x, TN_DIMS(0, 2, 3, 1));
}

tn_array *to_channels_first(tn_array *x) {
    return tn_permute(x, TN_DIMS(0, 3, 1, 2));
}

tn_array *convnext_norm(const Builder *builder, const char *name, tn_array *x) {
    return to_channels_first(build_layer_norm(builder, name, to_channels_last(x), CONVNEXT_EPSILON));
}

static tn_array *block(const Builder *builder, tn_array *x, int64_t width) {
    tn_array *scale =
        tn_param(builder->params, "layer_scale", TN_DIMS(width, 1, 1), (tn_init){TN_INIT_CONSTANT, 1e-6, 0});
    tn_array *y = build_conv(builder, "block.0", x, width, padded(7, 1), width, true);
    y = build_linear(builder, "block.3", build_layer_norm(builder, "block.2", to_channels_last(y), CONVNEXT_EPSILON),
                     4 * width);
    y = build_linear(builder, "block.5", build_report(builder, "gelu", "gelu", tn_gelu(y)), width);
    tn_layer_info scaled = {
        .kind = "scale", .token = "", .output = tn_mul(to_channels_first(y), scale), .parameters = width};
    return build_add(builder, build_report_named(builder, "layer_scale", scaled), x);
}

/* Each stage starts by merging patches. */
static tn_array *downsample(const Builder *builder, int stage, tn_array *x, int64_t width) {
    tn_params_enter(builder->params, "features", 2 * stage);
    if (stage == 0)
        x = convnext_norm(builder, "1", build_conv(builder, "0", x, width, (Window){4, 4, 0}, 1, true));
    else
        x = build_conv(builder, "1", convnext_norm(builder, "0", x), width, (Window){2, 2, 0}, 1, true);
    tn_params_leave(builder->params);
    return x;
}

tn_array *build_convnext_tiny(Builder *builder, tn_array *x, int64_t classes) {
    static const int blocks[] = {3, 3, 9, 3};
    builder->conv_init = builder->dense_init = (tn_init){TN_INIT_NORMAL, 0, 0.02};
    for (int stage = 0; stage < COUNT_OF(blocks); stage++) {
        int64_t width = 96 << stage;
        x = downsample(builder, stage, x, width);
        for (int i = 0; i < blocks[stage]; i++) {
            tn_params_enter(builder->params, numbered("features.", 2 * stage + 1).text, i);
            x = block(builder, x, width);
            tn_params_leave(builder->params);
        }
    }
    x = build_layer_norm(builder, "classifier.0", tn_flatten(build_pool_to(builder, x, 1)), CONVNEXT_EPSILON);
    return build_dense(builder, "classifier.2", x, classes, true);
}
