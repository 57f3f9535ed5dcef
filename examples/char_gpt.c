/* A small transformer that predicts the next character of a text. Usage: char_gpt FILE [STEPS] */
#include "characters.h"

static const int64_t WIDTH = 64, HEADS = 4, BLOCKS = 2;

static tn_array *block(tn_params *params, tn_array *x) {
    x = tn_add(x, tn_layer_attention(params, "attention", tn_layer_layer_norm(params, "norm1", x), HEADS, true));
    tn_array *wide = tn_layer_dense(params, "widen", tn_layer_layer_norm(params, "norm2", x), 4 * WIDTH, true);
    return tn_add(x, tn_layer_dense(params, "narrow", tn_gelu(wide), WIDTH, true));
}

static tn_array *transformer(tn_params *params, tn_array *characters, int64_t alphabet) {
    tn_array *x = tn_layer_embedding(params, "embedding", characters, alphabet, WIDTH);
    x = tn_add(x, tn_param(params, "positions", TN_DIMS(tn_dim(x, 1), WIDTH), (tn_init){TN_INIT_NORMAL, 0, 1}));
    for (int i = 0; i < BLOCKS; i++) {
        tn_params_enter(params, "block", i);
        x = block(params, x);
        tn_params_leave(params);
    }
    return tn_layer_dense(params, "head", tn_layer_layer_norm(params, "norm", x), alphabet, true);
}

int main(int argc, char **argv) {
    return model_characters((Recipe){transformer, .batch = 32, .time = 32, .steps = 1200, .rate = 0.01}, argc, argv);
}
