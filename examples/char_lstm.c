/* An LSTM that predicts the next character of a text. Usage: char_lstm FILE [STEPS] */
#include "characters.h"

static tn_array *lstm(tn_params *params, tn_array *characters, int64_t alphabet) {
    tn_array *x = tn_layer_embedding(params, "embedding", tn_transpose(characters, 0, 1), alphabet, 32);
    x = tn_layer_lstm(params, "lstm", x, 128, NULL); /* time comes first */
    return tn_transpose(tn_layer_dense(params, "head", x, alphabet, true), 0, 1);
}

int main(int argc, char **argv) {
    return model_characters((Recipe){lstm, .batch = 32, .time = 32, .steps = 1200, .rate = 0.015}, argc, argv);
}
