/* LSTM and GRU, unrolled. Every time step has the same expressions, so all share their kernels. */
#include "nn/check.h"
#include "tenon/nn.h"

#include <limits.h>
#include <stdlib.h>

typedef struct Cell {
    const char *name;
    int gates;
    /* Whether the hidden bias only ever adds to the input's, and so can be applied once for all steps. */
    bool biases_merge;
    void (*advance)(tn_array *from_input, tn_array *from_hidden, tn_recurrent_state *state);
} Cell;

static tn_array *gate(tn_array *gates, int index, const tn_recurrent_state *state) {
    int64_t width = tn_dim(state->hidden, 1);
    return tn_slice(gates, 1, index * width, (index + 1) * width, 1);
}

static void advance_lstm(tn_array *from_input, tn_array *from_hidden, tn_recurrent_state *state) {
    tn_array *gates = tn_add(from_hidden, from_input);
    tn_array *input = tn_sigmoid(gate(gates, 0, state)), *forget = tn_sigmoid(gate(gates, 1, state));
    tn_array *fresh = tn_tanh(gate(gates, 2, state)), *output = tn_sigmoid(gate(gates, 3, state));
    state->cell = tn_add(tn_mul(forget, state->cell), tn_mul(input, fresh));
    state->hidden = tn_mul(output, tn_tanh(state->cell));
}

static void advance_gru(tn_array *from_input, tn_array *from_hidden, tn_recurrent_state *state) {
    tn_array *reset = tn_sigmoid(tn_add(gate(from_input, 0, state), gate(from_hidden, 0, state)));
    tn_array *update = tn_sigmoid(tn_add(gate(from_input, 1, state), gate(from_hidden, 1, state)));
    tn_array *fresh = tn_tanh(tn_add(gate(from_input, 2, state), tn_mul(reset, gate(from_hidden, 2, state))));
    state->hidden = tn_add(fresh, tn_mul(update, tn_sub(state->hidden, fresh)));
}

static bool arguments_fit(const Cell *cell, tn_array *x, const tn_recurrent_weights *weights,
                          const tn_recurrent_state *state) {
    const char *name = cell->name;
    if (!nn_given(name, x, "input weights", weights ? weights->input : NULL) || !weights ||
        !nn_given(name, x, "hidden weights", weights->hidden) || !nn_has_rank(name, x, 3, 3, "[time, batch, in]"))
        return false;
    if (tn_dim(x, 0) < 1 || tn_dim(x, 0) > INT_MAX) {
        nn_fail(tn_context_of(x), "%s: shape %s has no time steps, or too many", name, dims_text(tn_shape(x)).text);
        return false;
    }
    int64_t width = tn_dim(weights->hidden, -1), rows = cell->gates * width;
    return nn_fits(name, x, "hidden weights", weights->hidden, TN_DIMS(rows, width)) &&
           nn_fits(name, x, "input weights", weights->input, TN_DIMS(rows, tn_dim(x, 2))) &&
           nn_fits(name, x, "input bias", weights->input_bias, TN_DIMS(rows)) &&
           nn_fits(name, x, "hidden bias", weights->hidden_bias, TN_DIMS(rows)) &&
           nn_fits(name, x, "hidden state", state->hidden, TN_DIMS(tn_dim(x, 1), width)) &&
           nn_fits(name, x, "cell state", state->cell, TN_DIMS(tn_dim(x, 1), width));
}

static tn_array *unroll(const Cell *cell, tn_array *x, tn_recurrent_weights weights, tn_recurrent_state *state) {
    if (cell->biases_merge && weights.hidden_bias) {
        weights.input_bias = weights.input_bias ? tn_add(weights.input_bias, weights.hidden_bias) : weights.hidden_bias;
        weights.hidden_bias = NULL;
    }
    int steps = (int)tn_dim(x, 0);
    tn_array **outputs = (tn_array **)calloc((size_t)steps, sizeof *outputs);
    if (!outputs) {
        error_out_of_memory(context_error(tn_context_of(x)));
        return NULL;
    }
    tn_array *projected = tn_dense(x, weights.input, weights.input_bias);
    for (int t = 0; t < steps; t++) {
        tn_array *from_input = tn_reshape(tn_slice(projected, 0, t, t + 1, 1), nn_lengths(projected, 1, 3));
        cell->advance(from_input, tn_dense(state->hidden, weights.hidden, weights.hidden_bias), state);
        outputs[t] = nn_align(state->hidden, 1, 3);
    }
    tn_array *y = tn_concat(outputs, steps, 0);
    free((void *)outputs);
    return y;
}

static tn_array *recur(const Cell *cell, tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *given) {
    tn_recurrent_state state = given ? *given : (tn_recurrent_state){0};
    if (!arguments_fit(cell, x, weights, &state))
        return NULL;
    tn_array *zeros =
        tn_full(tn_context_of(x), tn_type(weights->hidden), TN_DIMS(tn_dim(x, 1), tn_dim(weights->hidden, 1)), 0);
    if (!state.hidden)
        state.hidden = zeros;
    if (!state.cell && cell->advance == advance_lstm)
        state.cell = zeros;
    tn_array *y = unroll(cell, x, *weights, &state);
    if (given)
        *given = state;
    return y;
}

tn_array *tn_lstm(tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *state) {
    static const Cell lstm = {"lstm", 4, true, advance_lstm};
    return recur(&lstm, x, weights, state);
}

tn_array *tn_gru(tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *state) {
    static const Cell gru = {"gru", 3, false, advance_gru};
    return recur(&gru, x, weights, state);
}
