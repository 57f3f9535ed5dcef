/* RNN, GRU and LSTM. The usual forms are Tenon's own layers, and the others are unrolled here. */
#include "formats/onnx/operator.h"

enum { INPUT_X, INPUT_W, INPUT_R, INPUT_BIAS, INPUT_LENGTHS, INPUT_HIDDEN, INPUT_CELL, INPUT_PEEPHOLES };
enum { FORWARD, REVERSE, BOTH_WAYS };

typedef tn_array *(*Activation)(tn_array *x);

/* One direction of a layer. */
typedef struct Cell {
    Call *call;
    int64_t width;
    tn_array *recurrence; /* [gates * width, width] */
    tn_array *bias;       /* of the recurrence, or NULL */
    tn_array *peepholes;  /* or NULL */
    Activation activations[3];
    tn_recurrent_state state;
} Cell;

typedef struct CellKind {
    int gates, activation_count;
    const char *activations; /* the defaults, by initial */
    /* Moves the state on by one step; `inputs` is that step's share of every gate. */
    void (*step)(Cell *cell, tn_array *inputs);
    /* The layer that is its usual form, or NULL; and where each of that one's gates lies here. */
    tn_array *(*layer)(tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *state);
    int order[4];
} CellKind;

static tn_array *gate(const Cell *cell, tn_array *all, int axis, int first, int count) {
    return all ? tn_slice(all, axis, first * cell->width, (first + count) * cell->width, 1) : NULL;
}

static tn_array *recur(const Cell *cell, tn_array *hidden, int first, int count) {
    return tn_dense(hidden, gate(cell, cell->recurrence, 0, first, count), gate(cell, cell->bias, 0, first, count));
}

static tn_array *activate(const Cell *cell, int which, tn_array *x) {
    double limit = call_real(cell->call, "clip", 0);
    return cell->activations[which](limit > 0 ? tn_clamp(x, -limit, limit) : x);
}

static void simple_step(Cell *cell, tn_array *inputs) {
    cell->state.hidden = activate(cell, 0, tn_add(inputs, recur(cell, cell->state.hidden, 0, 1)));
}

/* The gates are update, reset and new. */
static void gru_step(Cell *cell, tn_array *inputs) {
    tn_array *hidden = cell->state.hidden;
    tn_array *gates = activate(cell, 0, tn_add(gate(cell, inputs, 1, 0, 2), recur(cell, hidden, 0, 2)));
    tn_array *update = gate(cell, gates, 1, 0, 1), *reset = gate(cell, gates, 1, 1, 1);
    tn_array *memory = call_int(cell->call, "linear_before_reset", 0) ? tn_mul(reset, recur(cell, hidden, 2, 1))
                                                                      : recur(cell, tn_mul(reset, hidden), 2, 1);
    tn_array *fresh = activate(cell, 1, tn_add(gate(cell, inputs, 1, 2, 1), memory));
    cell->state.hidden = tn_add(fresh, tn_mul(update, tn_sub(hidden, fresh)));
}

static tn_array *lstm_gate(const Cell *cell, tn_array *sums, int index) {
    tn_array *x = gate(cell, sums, 1, index, 1);
    if (cell->peepholes)
        x = tn_add(x, tn_mul(gate(cell, cell->peepholes, 0, index, 1), cell->state.cell));
    return activate(cell, 0, x);
}

/* The gates are input, output, forget and cell. */
static void lstm_step(Cell *cell, tn_array *inputs) {
    tn_array *sums = tn_add(inputs, recur(cell, cell->state.hidden, 0, 4)), *input = lstm_gate(cell, sums, 0);
    tn_array *forget =
        call_int(cell->call, "input_forget", 0) ? tn_add_scalar(tn_neg(input), 1) : lstm_gate(cell, sums, 2);
    tn_array *fresh = activate(cell, 1, gate(cell, sums, 1, 3, 1));
    cell->state.cell = tn_add(tn_mul(forget, cell->state.cell), tn_mul(input, fresh));
    cell->state.hidden = tn_mul(lstm_gate(cell, sums, 1), cell->activations[2](cell->state.cell));
}

static Activation read_activation(Call *call, const CellKind *kind, int direction, int which) {
    static const Activation functions[] = {tn_sigmoid, tn_tanh, tn_relu, tn_softplus};
    PbMessage attribute;
    if (!call_attribute(call, "activations", ATTRIBUTE_STRINGS, &attribute))
        return kind->activations[which] == 's' ? tn_sigmoid : tn_tanh;
    PbBytes bytes =
        pb_bytes_at(attribute, "strings", (size_t)direction * (size_t)kind->activation_count + (size_t)which);
    const char *name = arena_printf(call->job.arena, "%.*s", (int)min64((int64_t)bytes.size, 40), bytes.data);
    int position = word_position("Sigmoid Tanh Relu Softplus sigmoid tanh relu softplus", name);
    if (position < 0)
        CALL_UNSUPPORTED(call, "the activation '%s' is not supported", name);
    return functions[position % COUNT_OF(functions)];
}

/* One direction's share of an input, or NULL if it is left out. */
static tn_array *share(Call *call, int index, int rank, int axis, int direction) {
    if (!call_has_input(call, index))
        return NULL;
    return call_check(call, take_at(call_ranked(call, index, rank, rank), axis, direction));
}

static Cell make_cell(Call *call, const CellKind *kind, tn_array *x, int direction) {
    int state_axis = call_int(call, "layout", 0) != 0;
    Cell cell = {.call = call, .recurrence = call_check(call, share(call, INPUT_R, 3, 0, direction))};
    cell.width = tn_dim(cell.recurrence, 1);
    cell.bias = gate(&cell, share(call, INPUT_BIAS, 2, 0, direction), 0, kind->gates, kind->gates);
    cell.peepholes = share(call, INPUT_PEEPHOLES, 2, 0, direction);
    for (int i = 0; i < kind->activation_count; i++)
        cell.activations[i] = read_activation(call, kind, direction, i);
    tn_array *zeros = tn_full(call->job.context, tn_type(x), TN_DIMS(tn_dim(x, 1), cell.width), 0);
    tn_array *hidden = share(call, INPUT_HIDDEN, 3, state_axis, direction);
    tn_array *memory = share(call, INPUT_CELL, 3, state_axis, direction);
    cell.state = (tn_recurrent_state){hidden ? hidden : zeros, memory ? memory : zeros};
    return cell;
}

/* Returns [time, 1, batch, width]. Past an example's length, its state rests and its output is zero. */
static tn_array *unroll(Cell *cell, const CellKind *kind, tn_array *x, int direction, bool backwards) {
    Call *call = cell->call;
    int64_t steps = tn_dim(x, 0);
    build_spend(call->build, steps);
    tn_array *bias = gate(cell, share(call, INPUT_BIAS, 2, 0, direction), 0, 0, kind->gates);
    tn_array *inputs = tn_dense(x, call_check(call, share(call, INPUT_W, 3, 0, direction)), bias);
    tn_array **outputs = ARENA_NEW(call->job.arena, tn_array *, steps);
    for (int64_t i = 0; i < steps; i++) {
        int64_t time = backwards ? steps - 1 - i : i;
        tn_recurrent_state before = cell->state;
        build_spend(call->build, 1);
        kind->step(cell, take_at(inputs, 0, time));
        tn_array *output = call_check(call, cell->state.hidden);
        if (call_has_input(call, INPUT_LENGTHS)) {
            tn_array *active = along_axis(with_number(tn_greater, call_input(call, INPUT_LENGTHS), (double)time), 0, 2);
            cell->state.hidden = tn_where(active, output, before.hidden);
            cell->state.cell = tn_where(active, cell->state.cell, before.cell);
            output = where_else(active, output, 0);
        }
        outputs[time] = insert_axis(call, insert_axis(call, output, 0), 0);
    }
    return tn_concat(outputs, (int)steps, 0);
}

static bool is_usual(const Cell *cell, const CellKind *kind) {
    Call *call = cell->call;
    bool usual =
        kind->layer && !cell->peepholes && !call_has_input(call, INPUT_LENGTHS) && !(call_real(call, "clip", 0) > 0) &&
        (kind->gates == 3 ? call_int(call, "linear_before_reset", 0) != 0 : !call_int(call, "input_forget", 0));
    for (int i = 0; i < kind->activation_count; i++)
        usual &= cell->activations[i] == (kind->activations[i] == 's' ? tn_sigmoid : tn_tanh);
    return usual;
}

static tn_array *in_layers_order(const Cell *cell, const CellKind *kind, tn_array *all) {
    tn_array *gates[4];
    for (int i = 0; i < kind->gates; i++)
        gates[i] = gate(cell, all, 0, kind->order[i], 1);
    return all ? call_check(cell->call, tn_concat(gates, kind->gates, 0)) : NULL;
}

static tn_array *in_time(tn_array *x, bool backwards) {
    return backwards ? tn_slice(x, 0, -1, INT64_MIN, -1) : x;
}

/* Gives what `unroll` does. */
static tn_array *as_layer(Cell *cell, const CellKind *kind, tn_array *x, int direction, bool backwards) {
    Call *call = cell->call;
    build_spend(call->build, 2 * tn_dim(x, 0));
    tn_recurrent_weights weights = {
        .input = in_layers_order(cell, kind, call_check(call, share(call, INPUT_W, 3, 0, direction))),
        .hidden = in_layers_order(cell, kind, cell->recurrence),
        .input_bias = in_layers_order(cell, kind, share(call, INPUT_BIAS, 2, 0, direction)),
        .hidden_bias = in_layers_order(cell, kind, cell->bias)};
    return insert_axis(
        call, call_check(call, in_time(kind->layer(in_time(x, backwards), &weights, &cell->state), backwards)), 1);
}

static tn_array *recurrent(Call *call, const CellKind *kind) {
    int batch_first = call_int(call, "layout", 0) != 0;
    int way = call_choice(call, "direction", "forward reverse bidirectional"), directions = 1 + (way == BOTH_WAYS);
    tn_array *x = tn_transpose(call_ranked(call, INPUT_X, 3, 3), 0, batch_first);
    tn_array *outputs[2], *hidden[2], *memory[2];
    for (int direction = 0; direction < directions; direction++) {
        Cell cell = make_cell(call, kind, x, direction);
        outputs[direction] =
            (is_usual(&cell, kind) ? as_layer : unroll)(&cell, kind, x, direction, way == REVERSE || direction == 1);
        hidden[direction] = insert_axis(call, cell.state.hidden, batch_first);
        memory[direction] = insert_axis(call, cell.state.cell, batch_first);
    }
    call_output(call, 1, tn_concat(hidden, directions, batch_first), call->type);
    call_output(call, 2, tn_concat(memory, directions, batch_first), call->type);
    tn_array *y = tn_concat(outputs, directions, 1);
    return batch_first ? move_axis(y, 2, 0) : y;
}

static tn_array *rnn(Call *call) {
    return recurrent(call, &(CellKind){1, 1, "t", simple_step, NULL, {0}});
}

static tn_array *gru(Call *call) {
    return recurrent(call, &(CellKind){3, 2, "st", gru_step, tn_gru, {1, 0, 2}});
}

tn_array *call_lstm(Call *call) {
    return recurrent(call, &(CellKind){4, 3, "stt", lstm_step, tn_lstm, {0, 2, 3, 1}});
}

/* None of the supported activations takes an alpha or a beta. */
#define COMMON "activation_alpha activation_beta activations clip direction hidden_size layout"

const Operator recurrent_operators[] = {
    {"RNN", rnn, .attributes = COMMON},
    {"GRU", gru, .attributes = COMMON " linear_before_reset"},
    {"LSTM", call_lstm, .attributes = COMMON " input_forget"},
    {.name = NULL},
};
