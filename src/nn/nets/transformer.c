/* Transformers of twelve pre-norm blocks, without dropout. All have the parameter names of torchvision's ViT. */
#include "nn/check.h"
#include "nn/nets/builder.h"
#include "nn/params.h"
#include "tenon/nn.h"

enum { WIDTH = 768, HEADS = 12, BLOCKS = 12, PATCH = 16 };

static const tn_init SMALL_NORMAL = {TN_INIT_NORMAL, 0, 0.02}, ZEROS = {TN_INIT_CONSTANT, 0, 0};

/* Reports a layer that made `y` with the one parameter `table`. */
static tn_array *report_table(const Builder *builder, const char *name, const char *kind, tn_array *table,
                              tn_array *y) {
    tn_layer_info layer = {.kind = kind, .token = "", .output = y, .parameters = tn_size(table)};
    return build_report_named(builder, name, layer);
}

static tn_array *self_attention(const Builder *builder, const char *name, tn_array *x, bool causal) {
    tn_layer_info layer = {.kind = "attention", .token = "", .parameters = (int64_t)4 * WIDTH * (WIDTH + 1)};
    layer.output = tn_layer_attention(builder->params, name, x, HEADS, causal);
    /* Four projections, the scores and the mix. Masked scores count too. */
    layer.operations = 2 * (double)tn_size(x) * (4 * WIDTH + 2 * (double)tn_dim(x, 1));
    return build_report_named(builder, name, layer);
}

static tn_array *block(const Builder *builder, tn_array *x, bool causal, double epsilon) {
    tn_array *y = build_layer_norm(builder, "ln_1", x, epsilon);
    x = build_add(builder, x, self_attention(builder, "self_attention", y, causal));
    y = build_linear(builder, "mlp.0", build_layer_norm(builder, "ln_2", x, epsilon), (int64_t)4 * WIDTH);
    y = build_linear(builder, "mlp.3", build_report(builder, "gelu", "gelu", tn_gelu(y)), WIDTH);
    return build_add(builder, x, y);
}

/* On [batch, length, WIDTH]. It learns a vector for each position that its first input has. */
static tn_array *encoder(const Builder *builder, tn_array *x, bool causal, double epsilon) {
    if (!x)
        return NULL;
    tn_params_enter(builder->params, "encoder", -1);
    tn_array *positions = tn_param(builder->params, "pos_embedding", TN_DIMS(1, tn_dim(x, 1), WIDTH), SMALL_NORMAL);
    x = report_table(builder, "pos_embedding", "positions", positions, tn_add(x, positions));
    for (int i = 0; i < BLOCKS; i++) {
        tn_params_enter(builder->params, numbered("layers.encoder_layer_", i).text, -1);
        x = block(builder, x, causal, epsilon);
        tn_params_leave(builder->params);
    }
    x = build_layer_norm(builder, "ln", x, epsilon);
    tn_params_leave(builder->params);
    return x;
}

static tn_array *classify_first_position(const Builder *builder, tn_array *x, int64_t classes) {
    return build_dense(builder, "heads.head", tn_slice(x, 1, 0, 1, 1), classes, true);
}

tn_array *build_vit_b_16(Builder *builder, tn_array *x, int64_t classes) {
    if (tn_dim(x, 2) % PATCH || tn_dim(x, 3) % PATCH)
        return nn_fail(tn_context_of(x), "the height and width must be multiples of %d", PATCH);
    builder->conv_init = (tn_init){.kind = TN_INIT_LECUN_NORMAL};
    builder->dense_init = (tn_init){.kind = TN_INIT_XAVIER_UNIFORM};
    int64_t batch = tn_dim(x, 0), patches = tn_dim(x, 2) / PATCH * (tn_dim(x, 3) / PATCH);
    tn_array *token = tn_param(builder->params, "class_token", TN_DIMS(1, 1, WIDTH), ZEROS);
    x = build_conv(builder, "conv_proj", x, WIDTH, (Window){PATCH, PATCH, 0}, 1, true);
    tn_array *parts[] = {tn_broadcast(token, TN_DIMS(batch, 1, WIDTH)),
                         tn_transpose(tn_reshape(x, TN_DIMS(batch, WIDTH, patches)), 1, 2)};
    x = encoder(builder, report_table(builder, "class_token", "class_token", token, tn_concat(parts, 2, 1)), false,
                1e-6);
    builder->dense_init = ZEROS;
    return classify_first_position(builder, x, classes);
}

static tn_array *word_table(const Builder *builder, int64_t words) {
    return tn_param(builder->params, "embedding.weight", TN_DIMS(words, WIDTH), SMALL_NORMAL);
}

static tn_array *encode_tokens(const Builder *builder, tn_array *table, tn_array *tokens, bool causal) {
    tn_array *x = report_table(builder, "embedding", "embedding", table, tn_gather(table, tokens, 0));
    return encoder(builder, x, causal, NORM_EPSILON);
}

tn_array *build_bert(Builder *builder, tn_array *tokens, int64_t classes) {
    tn_array *x = encode_tokens(builder, word_table(builder, BERT_WORDS), tokens, false);
    return classify_first_position(builder, x, classes);
}

tn_array *build_gpt2(Builder *builder, tn_array *tokens, int64_t words) {
    tn_array *table = word_table(builder, words);
    tn_array *logits = tn_dense(encode_tokens(builder, table, tokens, true), table, NULL);
    tn_layer_info layer = {
        .kind = "tied_dense", .token = "", .output = logits, .operations = 2 * (double)tn_size(logits) * WIDTH};
    return build_report_named(builder, "", layer);
}
