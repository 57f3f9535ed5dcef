/* timm's vision transformer. */
#include "model/timm/timm.h"
#include "nn/check.h"
#include "nn/nets/builder.h"
#include "tenon/nn.h"

#define EPSILON 1e-6

static tn_array *self_attention(const Builder *builder, const TimmNet *net, tn_array *x) {
    int64_t width = net->width;
    tn_array *all = build_linear(builder, "attn.qkv", x, 3 * width), *parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = tn_slice(all, 2, i * width, (i + 1) * width, 1);
    tn_layer_info layer = {
        .kind = "attention", .token = "", .operations = 4 * (double)tn_size(x) * (double)tn_dim(x, 1)};
    layer.output = tn_attention(parts[0], parts[1], parts[2], net->groups, NULL, false);
    return build_linear(builder, "attn.proj", build_report_named(builder, "", layer), width);
}

static tn_array *block(const Builder *builder, const TimmNet *net, tn_array *x) {
    x = build_add(builder, x, self_attention(builder, net, build_layer_norm(builder, "norm1", x, EPSILON)));
    tn_array *y =
        build_linear(builder, "mlp.fc1", build_layer_norm(builder, "norm2", x, EPSILON), (int64_t)4 * net->width);
    y = build_linear(builder, "mlp.fc2", build_report(builder, "gelu", "gelu", tn_gelu(y)), net->width);
    return build_add(builder, x, y);
}

/* The class token, then the patches, with their positions added. */
static tn_array *tokens(const Builder *builder, const TimmNet *net, tn_array *x) {
    const tn_init zeros = {TN_INIT_CONSTANT, 0, 0};
    int64_t batch = tn_dim(x, 0), width = net->width, side = net->size / net->patch;
    tn_array *token = tn_param(builder->params, "cls_token", TN_DIMS(1, 1, width), zeros);
    tn_array *positions = tn_param(builder->params, "pos_embed", TN_DIMS(1, side * side + 1, width), zeros);
    x = build_conv(builder, "patch_embed.proj", x, width, (Window){net->patch, net->patch, 0}, 1, true);
    tn_array *parts[] = {tn_broadcast(token, TN_DIMS(batch, 1, width)),
                         tn_transpose(tn_reshape(x, TN_DIMS(batch, width, side * side)), 1, 2)};
    tn_layer_info layer = {.kind = "positions", .token = "", .parameters = tn_size(token) + tn_size(positions)};
    layer.output = tn_add(tn_concat(parts, 2, 1), positions);
    return build_report_named(builder, "pos_embed", layer);
}

static tn_array *embed(const Builder *builder, const TimmNet *net, tn_array *x) {
    if (tn_dim(x, 2) != net->size || tn_dim(x, 3) != net->size)
        return nn_fail(tn_context_of(x), "%s takes only images of %d by %d, not %lld by %lld", net->name, net->size,
                       net->size, (long long)tn_dim(x, 2), (long long)tn_dim(x, 3));
    x = tokens(builder, net, x);
    for (int i = 0; i < net->blocks[0]; i++) {
        tn_params_enter(builder->params, "blocks", i);
        x = block(builder, net, x);
        tn_params_leave(builder->params);
    }
    return build_layer_norm(builder, "norm", tn_flatten(tn_slice(x, 1, 0, 1, 1)), EPSILON);
}

const TimmFamily timm_vit = {embed, "head", "token", 0.01};
