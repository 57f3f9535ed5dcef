/* The classic ImageNet nets, with torchvision's structure, parameter names and initial distributions. */
#include "base/integer.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

static const tn_init FAN_OUT = {TN_INIT_KAIMING_FAN_OUT, 0, 0}, SMALL_NORMAL = {TN_INIT_NORMAL, 0, 0.01};

/* ---- AlexNet and VGG ---- */

/* A convolution and its relu, then max pooling if `pool` has a size. `*index` counts the modules. */
static tn_array *feature_stage(const Builder *builder, tn_array *x, int *index, int64_t channels, Window filter,
                               Window pool) {
    x = build_conv(builder, numbered("features.", *index).text, x, channels, filter, 1, true);
    *index += pool.size ? 3 : 2;
    return pool.size ? build_relu_max_pool(builder, x, pool) : build_relu(builder, x);
}

static tn_array *hidden_layer(const Builder *builder, const char *name, tn_array *x) {
    return build_relu(builder, build_dense(builder, name, x, 4096, true));
}

tn_array *build_alexnet(Builder *builder, tn_array *x, int64_t classes) {
    const Window pool = {3, 2, 0}, none = {0};
    int index = 0;
    x = feature_stage(builder, x, &index, 64, (Window){11, 4, 2}, pool);
    x = feature_stage(builder, x, &index, 192, padded(5, 1), pool);
    x = feature_stage(builder, x, &index, 384, padded(3, 1), none);
    x = feature_stage(builder, x, &index, 256, padded(3, 1), none);
    x = feature_stage(builder, x, &index, 256, padded(3, 1), pool);
    x = tn_flatten(build_pool_to(builder, x, 6));
    x = hidden_layer(builder, "classifier.1", build_dropout(builder, x, 0.5));
    x = hidden_layer(builder, "classifier.4", build_dropout(builder, x, 0.5));
    return build_dense(builder, "classifier.6", x, classes, true);
}

tn_array *build_vgg16(Builder *builder, tn_array *x, int64_t classes) {
    static const struct { int channels, convs; } stages[] = {{64, 2}, {128, 2}, {256, 3}, {512, 3}, {512, 3}};
    const Window pool = {2, 2, 0}, none = {0};
    builder->conv_init = FAN_OUT;
    builder->dense_init = SMALL_NORMAL;
    int index = 0;
    for (int stage = 0; stage < COUNT_OF(stages); stage++)
        for (int left = stages[stage].convs; left > 0; left--)
            x = feature_stage(builder, x, &index, stages[stage].channels, padded(3, 1), left == 1 ? pool : none);
    x = build_dropout(builder, hidden_layer(builder, "classifier.0", build_pool_to(builder, x, 7)), 0.5);
    x = build_dropout(builder, hidden_layer(builder, "classifier.3", x), 0.5);
    return build_dense(builder, "classifier.6", x, classes, true);
}

/* ---- ResNet ---- */

static tn_array *resnet_unit(const Builder *builder, int number, tn_array *x, int64_t channels, Window filter) {
    x = build_conv(builder, numbered("conv", number).text, x, channels, filter, 1, false);
    return build_batch_norm(builder, numbered("bn", number).text, x);
}

static tn_array *resnet_block(const Builder *builder, tn_array *x, int64_t width, int64_t stride, bool bottleneck) {
    int64_t channels = bottleneck ? 4 * width : width;
    tn_array *y = build_relu(builder, resnet_unit(builder, 1, x, width, bottleneck ? padded(1, 1) : padded(3, stride)));
    y = resnet_unit(builder, 2, y, width, padded(3, bottleneck ? stride : 1));
    if (bottleneck)
        y = resnet_unit(builder, 3, build_relu(builder, y), channels, padded(1, 1));
    if (stride != 1 || tn_dim(x, 1) != channels) {
        x = build_conv(builder, "downsample.0", x, channels, padded(1, stride), 1, false);
        x = build_batch_norm(builder, "downsample.1", x);
    }
    return build_relu(builder, build_add(builder, y, x));
}

static tn_array *resnet(Builder *builder, tn_array *x, int64_t classes, const int blocks[4], bool bottleneck) {
    builder->conv_init = FAN_OUT;
    x = build_relu_max_pool(builder, resnet_unit(builder, 1, x, 64, padded(7, 2)), padded(3, 2));
    for (int stage = 0; stage < 4; stage++) {
        for (int block = 0; block < blocks[stage]; block++) {
            tn_params_enter(builder->params, numbered("layer", stage + 1).text, block);
            x = resnet_block(builder, x, 64 << stage, stage > 0 && block == 0 ? 2 : 1, bottleneck);
            tn_params_leave(builder->params);
        }
    }
    return build_dense(builder, "fc", build_pool_to(builder, x, 1), classes, true);
}

tn_array *build_resnet18(Builder *builder, tn_array *x, int64_t classes) {
    return resnet(builder, x, classes, (const int[]){2, 2, 2, 2}, false);
}

tn_array *build_resnet50(Builder *builder, tn_array *x, int64_t classes) {
    return resnet(builder, x, classes, (const int[]){3, 4, 6, 3}, true);
}

/* ---- MobileNet ---- */

static tn_array *mobile_unit(const Builder *builder, const char *name, int index, tn_array *x, int64_t channels,
                             Window filter, int64_t groups) {
    tn_params_enter(builder->params, name, index);
    x = build_batch_norm(builder, "1", build_conv(builder, "0", x, channels, filter, groups, false));
    tn_params_leave(builder->params);
    return build_report(builder, "relu6", "relu6", tn_relu6(x));
}

static tn_array *inverted_residual(const Builder *builder, tn_array *x, int64_t expansion, int64_t channels,
                                   int64_t stride) {
    int64_t width = expansion * tn_dim(x, 1);
    int index = 0;
    tn_array *y = expansion > 1 ? mobile_unit(builder, "conv", index++, x, width, padded(1, 1), 1) : x;
    y = mobile_unit(builder, "conv", index, y, width, padded(3, stride), width);
    y = build_conv(builder, numbered("conv.", index + 1).text, y, channels, padded(1, 1), 1, false);
    y = build_batch_norm(builder, numbered("conv.", index + 2).text, y);
    return stride == 1 && tn_dim(x, 1) == channels ? build_add(builder, y, x) : y;
}

tn_array *build_mobilenet_v2(Builder *builder, tn_array *x, int64_t classes) {
    static const struct {
        int expansion, channels, blocks, stride;
    } stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                  {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
    builder->conv_init = FAN_OUT;
    builder->dense_init = SMALL_NORMAL;
    int index = 0;
    x = mobile_unit(builder, "features", index++, x, 32, padded(3, 2), 1);
    for (int stage = 0; stage < COUNT_OF(stages); stage++) {
        for (int block = 0; block < stages[stage].blocks; block++) {
            tn_params_enter(builder->params, "features", index++);
            x = inverted_residual(builder, x, stages[stage].expansion, stages[stage].channels,
                                  block == 0 ? stages[stage].stride : 1);
            tn_params_leave(builder->params);
        }
    }
    x = build_pool_to(builder, mobile_unit(builder, "features", index, x, 1280, padded(1, 1), 1), 1);
    return build_dense(builder, "classifier.1", build_dropout(builder, tn_flatten(x), 0.2), classes, true);
}
