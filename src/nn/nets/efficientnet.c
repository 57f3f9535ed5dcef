/* EfficientNet, with torchvision's structure, parameter names and initial distributions, but no stochastic depth. */
#include "base/integer.h"
#include "nn/init.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

static tn_array *silu(const Builder *builder, tn_array *x) {
    return build_report(builder, "silu", "silu", tn_silu(x));
}

/* A convolution and its batch norm. */
static tn_array *unit(const Builder *builder, const char *name, int index, tn_array *x, int64_t channels, Window filter,
                      int64_t groups) {
    tn_params_enter(builder->params, name, index);
    x = build_batch_norm(builder, "1", build_conv(builder, "0", x, channels, filter, groups, false));
    tn_params_leave(builder->params);
    return x;
}

static tn_array *squeeze_and_excite(const Builder *builder, int index, tn_array *x, int64_t squeezed) {
    tn_params_enter(builder->params, "block", index);
    tn_array *gates = build_conv(builder, "fc1", build_pool_to(builder, x, 1), squeezed, padded(1, 1), 1, true);
    gates = build_conv(builder, "fc2", silu(builder, gates), tn_dim(x, 1), padded(1, 1), 1, true);
    tn_params_leave(builder->params);
    gates = build_report(builder, "sigmoid", "sigmoid", tn_sigmoid(gates));
    return build_report(builder, "multiply", "", tn_mul(x, gates));
}

static tn_array *block(const Builder *builder, tn_array *x, int64_t expansion, int64_t channels, Window filter) {
    int64_t inputs = tn_dim(x, 1), width = expansion * inputs;
    int index = 0;
    tn_array *y = expansion > 1 ? silu(builder, unit(builder, "block", index++, x, width, padded(1, 1), 1)) : x;
    y = silu(builder, unit(builder, "block", index, y, width, filter, width));
    y = squeeze_and_excite(builder, index + 1, y, inputs / 4);
    y = unit(builder, "block", index + 2, y, channels, padded(1, 1), 1);
    return filter.stride == 1 && inputs == channels ? build_add(builder, y, x) : y;
}

tn_array *build_efficientnet_b0(Builder *builder, tn_array *x, int64_t classes) {
    static const struct {
        int expansion, channels, blocks, filter, stride;
    } stages[] = {{1, 16, 1, 3, 1},  {6, 24, 2, 3, 2},  {6, 40, 2, 5, 2}, {6, 80, 3, 3, 2},
                  {6, 112, 3, 5, 1}, {6, 192, 4, 5, 2}, {6, 320, 1, 3, 1}};
    builder->conv_init = (tn_init){.kind = TN_INIT_KAIMING_FAN_OUT};
    builder->dense_init = init_for_fan_in(classes);
    x = silu(builder, unit(builder, "features", 0, x, 32, padded(3, 2), 1));
    for (int stage = 0; stage < COUNT_OF(stages); stage++) {
        for (int i = 0; i < stages[stage].blocks; i++) {
            Window filter = padded(stages[stage].filter, i == 0 ? stages[stage].stride : 1);
            tn_params_enter(builder->params, numbered("features.", stage + 1).text, i);
            x = block(builder, x, stages[stage].expansion, stages[stage].channels, filter);
            tn_params_leave(builder->params);
        }
    }
    x = silu(builder, unit(builder, "features", COUNT_OF(stages) + 1, x, 1280, padded(1, 1), 1));
    x = build_dropout(builder, tn_flatten(build_pool_to(builder, x, 1)), 0.2);
    return build_dense(builder, "classifier.1", x, classes, true);
}
