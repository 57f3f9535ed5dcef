/* RNN, LSTM and LSTMUnit. Sequences are [time, batch, ...], and `cont` is 0 where a new one begins. */
#include "formats/caffe/layer.h"

enum { MAX_STEPS = 4096, LSTM_GATES = 4 };

typedef struct Sequence {
    int64_t steps, batch, width;
    int state_count;     /* the hidden state, and for an LSTM the cell */
    tn_array *states[2]; /* [batch, width] */
    tn_array *kept[2];   /* where they last from run to run, or NULL */
    tn_array *drive;     /* what the inputs add to the gates: [steps, batch, gates] */
    tn_array *recurrent; /* the weights on the hidden state */
    tn_array **outputs;
} Sequence;

static tn_array *at_step(tn_array *x, int64_t step, int64_t batch, int64_t width) {
    return tn_reshape(tn_slice(x, 0, step, step + 1, 1), TN_DIMS(batch, width));
}

static tn_array *weighted(Layer *layer, tn_array *x, int64_t outputs, bool biased) {
    tn_array *weight = layer_blob(layer, TN_DIMS(outputs, tn_dim(x, -1)), "weight_filler", 0);
    layer->operations += 2 * (double)tn_size(x) * (double)outputs;
    return tn_dense(x, weight, biased ? layer_blob(layer, TN_DIMS(outputs), "bias_filler", 0) : NULL);
}

static void start_states(Layer *layer, Sequence *sequence) {
    tn_context *context = layer->caffe->context;
    tn_dims shape = TN_DIMS(sequence->batch, sequence->width);
    for (int i = 0; i < sequence->state_count; i++) {
        if (pb_bool(layer->options, "expose_hidden"))
            sequence->states[i] =
                tn_reshape(tn_stop_gradient(layer->bottoms[layer->bottom_count - sequence->state_count + i]), shape);
        else if (layer->pass->keeps_state)
            sequence->states[i] = sequence->kept[i] = tn_zeros(context, caffe_dtype(layer->caffe), shape);
        else
            sequence->states[i] = tn_full(context, caffe_dtype(layer->caffe), shape, 0);
    }
}

static Sequence start_sequence(Layer *layer, int state_count, int64_t gates_per_unit) {
    tn_array *x = layer->bottoms[0];
    Sequence sequence = {tn_dim(x, 0), tn_dim(x, 1), layer_outputs(layer), .state_count = state_count};
    int exposed = pb_bool(layer->options, "expose_hidden") ? state_count : 0, inputs = layer->bottom_count - exposed;
    int64_t gates = gates_per_unit * sequence.width;
    REQUIRE(layer, (inputs == 2 || inputs == 3) && layer->top_count == 1 + exposed,
            "it takes %d or %d bottoms, and has %d tops", 2 + exposed, 3 + exposed, 1 + exposed);
    REQUIRE(layer, tn_rank(x) >= 2 && dims_equal(tn_shape(layer->bottoms[1]), shape_part(tn_shape(x), 0, 2)),
            "its first two bottoms must be [time, batch, ...] and [time, batch]");
    REQUIRE(layer, inputs == 2 || tn_dim(layer->bottoms[2], 0) == sequence.batch,
            "its static bottom must be [batch, ...]");
    REQUIRE(layer, sequence.steps >= 1 && sequence.steps <= MAX_STEPS, "it has %lld time steps, and takes 1 to %d",
            (long long)sequence.steps, MAX_STEPS);
    tn_dims shape = shape_checked(layer->caffe, TN_DIMS(sequence.steps, sequence.batch, gates));
    sequence.drive = tn_reshape(weighted(layer, layer_rows(x, 2), gates, true), shape);
    if (inputs == 3)
        sequence.drive = tn_add(sequence.drive, weighted(layer, layer_rows(layer->bottoms[2], 1), gates, false));
    sequence.recurrent = layer_blob(layer, TN_DIMS(gates, sequence.width), "weight_filler", 0);
    layer->operations += 2 * (double)shape_size(shape) * (double)sequence.width;
    sequence.outputs = ARENA_NEW(&layer->caffe->scratch, tn_array *, sequence.steps);
    start_states(layer, &sequence);
    return sequence;
}

static tn_array *continues(const Layer *layer, const Sequence *sequence, int64_t step) {
    return at_step(tn_stop_gradient(layer->bottoms[1]), step, sequence->batch, 1);
}

static tn_array *gates_at(const Layer *layer, const Sequence *sequence, int64_t step) {
    tn_array *hidden = tn_mul(sequence->states[0], continues(layer, sequence, step));
    return tn_add(at_step(sequence->drive, step, sequence->batch, tn_dim(sequence->drive, 2)),
                  tn_dense(hidden, sequence->recurrent, NULL));
}

/* Hands on the last states, and returns the outputs as [steps * batch, width]. */
static tn_array *finish_sequence(Layer *layer, const Sequence *sequence) {
    for (int i = 0; i < sequence->state_count; i++) {
        if (layer->top_count > 1)
            layer->tops[1 + i] = tn_reshape(sequence->states[i], TN_DIMS(1, sequence->batch, sequence->width));
        else if (sequence->kept[i])
            tn_params_update(layer->pass->params, sequence->kept[i], sequence->states[i]);
    }
    return tn_concat(sequence->outputs, (int)sequence->steps, 0);
}

static void build_rnn(Layer *layer) {
    Sequence sequence = start_sequence(layer, 1, 1);
    for (int64_t step = 0; step < sequence.steps; step++)
        sequence.outputs[step] = sequence.states[0] = tn_tanh(gates_at(layer, &sequence, step));
    tn_array *outputs = tn_tanh(weighted(layer, finish_sequence(layer, &sequence), sequence.width, true));
    layer->tops[0] = tn_reshape(outputs, TN_DIMS(sequence.steps, sequence.batch, sequence.width));
}

/* Moves `cell` on, and returns the hidden state. The gates are input, forget, output and candidate. */
static tn_array *lstm_unit(tn_array **cell, tn_array *gates, tn_array *cont) {
    int64_t width = tn_dim(*cell, -1);
    tn_array *gate[LSTM_GATES];
    for (int i = 0; i < LSTM_GATES; i++)
        gate[i] = (i < 3 ? tn_sigmoid : tn_tanh)(tn_slice(gates, -1, i * width, (i + 1) * width, 1));
    *cell = tn_add(tn_mul(tn_mul(cont, gate[1]), *cell), tn_mul(gate[0], gate[3]));
    return tn_mul(gate[2], tn_tanh(*cell));
}

static void build_lstm(Layer *layer) {
    Sequence sequence = start_sequence(layer, 2, LSTM_GATES);
    for (int64_t step = 0; step < sequence.steps; step++)
        sequence.outputs[step] = sequence.states[0] =
            lstm_unit(&sequence.states[1], gates_at(layer, &sequence, step), continues(layer, &sequence, step));
    layer->tops[0] =
        tn_reshape(finish_sequence(layer, &sequence), TN_DIMS(sequence.steps, sequence.batch, sequence.width));
}

static void build_lstm_unit(Layer *layer) {
    int64_t batch = tn_dim(layer->bottoms[0], 1), width = tn_dim(layer->bottoms[0], 2);
    REQUIRE(layer,
            dims_equal(tn_shape(layer->bottoms[0]), TN_DIMS(1, batch, width)) &&
                dims_equal(tn_shape(layer->bottoms[1]), TN_DIMS(1, batch, LSTM_GATES * width)) &&
                dims_equal(tn_shape(layer->bottoms[2]), TN_DIMS(1, batch)),
            "its bottoms must be [1, batch, width], [1, batch, 4 * width] and [1, batch]");
    tn_array *cont = tn_reshape(tn_stop_gradient(layer->bottoms[2]), TN_DIMS(batch, 1));
    layer->tops[0] = layer->bottoms[0];
    layer->tops[1] = lstm_unit(&layer->tops[0], layer->bottoms[1], cont);
}

const LayerKind caffe_recurrent_layers[] = {{"LSTM", "recurrent_param", {2, 5}, {1, 3}, .build = build_lstm},
                                            {"LSTMUnit", "", {3, 3}, {2, 2}, .build = build_lstm_unit},
                                            {"RNN", "recurrent_param", {2, 4}, {1, 2}, .build = build_rnn},
                                            {0}};
