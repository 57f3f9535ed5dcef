/* A language model of two LSTM layers. */
#include "nn/nets/builder.h"
#include "tenon/nn.h"

enum { WIDTH = 512, LAYERS = 2, GATES = 4 };

/* The layers work on [length, batch, WIDTH], and are reported with the batch first, as all others. */
static tn_array *batch_first(tn_array *x) {
    return tn_transpose(x, 0, 1);
}

tn_array *build_lstm(Builder *builder, tn_array *tokens, int64_t words) {
    tn_array *x = tn_layer_embedding(builder->params, "embedding", tn_transpose(tokens, 0, 1), words, WIDTH);
    if (!x)
        return NULL;
    tn_layer_info layer = {.kind = "embedding", .token = "", .output = batch_first(x), .parameters = words * WIDTH};
    build_report_named(builder, "embedding", layer);
    for (int i = 0; i < LAYERS; i++) {
        Name name = numbered("lstm", i + 1);
        x = tn_layer_lstm(builder->params, name.text, x, WIDTH, NULL);
        layer = (tn_layer_info){.kind = "lstm", .token = "", .output = batch_first(x)};
        layer.parameters = (int64_t)2 * GATES * WIDTH * (WIDTH + 1);
        layer.operations = 2 * (double)tn_size(x) * 2 * GATES * WIDTH;
        build_report_named(builder, name.text, layer);
    }
    return build_linear(builder, "head", batch_first(x), words);
}
