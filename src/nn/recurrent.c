/* LSTM and GRU. The inputs' share of the gates is one product for all steps; graph/recurrent.h has the rest. */
#include "graph/recurrent.h"
#include "api/internal.h"
#include "nn/check.h"
#include "tenon/nn.h"

#include <limits.h>

typedef struct Cell {
    const char *name;
    CellType type;
    int gates;
} Cell;

static bool arguments_fit(const Cell *cell, tn_array *x, const tn_recurrent_weights *weights,
                          const tn_recurrent_state *state) {
    const char *name = cell->name;
    if (!nn_given(name, x, "input weights", weights ? weights->input : NULL) || !weights ||
        !nn_given(name, x, "hidden weights", weights->hidden) || !nn_has_rank(name, x, 3, 3, "[time, batch, in]"))
        return false;
    if (tn_dim(x, 0) < 1 || tn_dim(x, 0) > INT_MAX - 2) {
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

static tn_array *or_zeros(tn_array *x, tn_array *like, tn_dims shape) {
    return x ? tn_reshape(x, shape) : tn_full(tn_context_of(like), tn_type(like), shape, 0);
}

static tn_array *recur(const Cell *cell, tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *given) {
    tn_recurrent_state state = given ? *given : (tn_recurrent_state){0};
    if (!arguments_fit(cell, x, weights, &state))
        return NULL;
    int64_t batch = tn_dim(x, 1), width = tn_dim(weights->hidden, 1);
    bool is_lstm = cell->type == CELL_LSTM;
    tn_array *bias = weights->input_bias, *hidden_bias = weights->hidden_bias;
    /* An LSTM's hidden bias only ever adds to the input's. */
    if (is_lstm && hidden_bias) {
        bias = bias ? tn_add(bias, hidden_bias) : hidden_bias;
        hidden_bias = NULL;
    }
    tn_array *inputs[] = {[LOOP_WEIGHTS] = tn_reshape(weights->hidden, TN_DIMS(cell->gates, width, width)),
                          [LOOP_INPUTS] = tn_dense(x, weights->input, bias),
                          [LOOP_BIAS] = or_zeros(hidden_bias, weights->hidden, TN_DIMS(1, 1, cell->gates * width)),
                          [LOOP_FIRST_HIDDEN] = or_zeros(state.hidden, weights->hidden, TN_DIMS(1, batch, width)),
                          [LOOP_FIRST_CARRY] =
                              or_zeros(is_lstm ? state.cell : NULL, weights->hidden, TN_DIMS(1, batch, width))};
    tn_dtype type = tn_type(inputs[LOOP_INPUTS]);
    for (int i = 0; i < LOOP_INPUT_COUNT; i++)
        type = common_type(type, tn_type(inputs[i]));
    for (int i = 0; i < LOOP_INPUT_COUNT; i++)
        inputs[i] = nn_as_real(tn_cast(inputs[i], type));
    Recurrence result = node_recurrent(cell->type, inputs);
    if (given)
        *given = (tn_recurrent_state){result.hidden, is_lstm ? result.carry : state.cell};
    return result.outputs;
}

tn_array *tn_lstm(tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *state) {
    static const Cell lstm = {"lstm", CELL_LSTM, 4};
    return recur(&lstm, x, weights, state);
}

tn_array *tn_gru(tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *state) {
    static const Cell gru = {"gru", CELL_GRU, 3};
    return recur(&gru, x, weights, state);
}
