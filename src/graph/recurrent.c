#include "graph/recurrent.h"

#include <stdlib.h>

typedef struct Step {
    Node *gates[4], *hidden, *carry;
} Step;

static Node *row(Node *x, int64_t number) {
    return x ? node_reshape(node_slice(x, 0, number, 1, 1), dims_remove(x->shape, 0)) : NULL;
}

static Node *block(Node *x, int64_t width, int first, int count) {
    return x ? node_slice(x, x->shape.count - 1, first * width, 1, count * width) : NULL;
}

static Node *as_rows(Node *x) {
    return x ? node_reshape(x, dims_insert(x->shape, 0, 1)) : NULL;
}

static Node *one_less(Node *x) {
    return node_binary(OP_SUB, node_like(x, 1), x);
}

/* ROLE_Y takes [batch, width] to [batch, gates * width], and ROLE_X back. */
static Node *through_weights(Role role, Node *x, Node *weights) {
    if (!x)
        return NULL;
    int64_t batch = x->shape.at[0], width = weights->shape.at[2], rows = weights->shape.at[0] * width;
    Node *w = node_reshape(weights, TN_DIMS(1, rows, width));
    x = node_reshape(x, TN_DIMS(batch, 1, x->shape.at[1]));
    tn_dims shape = TN_DIMS(batch, 1, role == ROLE_Y ? rows : width);
    return node_reshape(
        node_contract(role, role == ROLE_Y ? x : w, role == ROLE_Y ? w : x, shape, &(Geometry){{0}, {0}, {0}}),
        dims_remove(shape, 1));
}

static Step advance(CellType cell, Node *const *in, int64_t time, Step before) {
    int64_t width = in[LOOP_WEIGHTS]->shape.at[2];
    Node *x = row(in[LOOP_INPUTS], time), *h = through_weights(ROLE_Y, before.hidden, in[LOOP_WEIGHTS]);
    if (x && !node_is_const(in[LOOP_BIAS], 0))
        h = node_add(h, node_broadcast(row(in[LOOP_BIAS], 0), x->shape));
    Step s = {0};
    Node **g = s.gates;
    if (cell == CELL_LSTM) {
        for (int i = 0; i < 4; i++)
            g[i] = node_unary(i == 2 ? OP_TANH : OP_SIGMOID, block(node_add(h, x), width, i, 1));
        s.carry = node_add(node_mul(g[1], before.carry), node_mul(g[0], g[2]));
        s.hidden = node_mul(g[3], node_unary(OP_TANH, s.carry));
        return s;
    }
    for (int i = 0; i < 2; i++)
        g[i] = node_unary(OP_SIGMOID, node_add(block(x, width, i, 1), block(h, width, i, 1)));
    g[3] = block(h, width, 2, 1);
    g[2] = node_unary(OP_TANH, node_add(block(x, width, 2, 1), node_mul(g[0], g[3])));
    s.carry = s.hidden = node_add(g[2], node_mul(g[1], node_binary(OP_SUB, before.hidden, g[2])));
    return s;
}

/* Fills `steps` from the first state on. */
static void unroll(CellType cell, Node *const *in, Step *steps) {
    steps[0] = (Step){.hidden = row(in[LOOP_FIRST_HIDDEN], 0)};
    steps[0].carry = cell == CELL_LSTM ? row(in[LOOP_FIRST_CARRY], 0) : steps[0].hidden;
    for (int64_t time = 0; time < in[LOOP_INPUTS]->shape.at[0]; time++)
        steps[time + 1] = advance(cell, in, time, steps[time]);
}

static Node *through_sigmoid(Node *slope, Node *y) {
    return node_mul(slope, node_mul(y, one_less(y)));
}

static Node *through_tanh(Node *slope, Node *y) {
    return node_mul(slope, one_less(node_mul(y, y)));
}

/* From the slopes of a step's hidden state and carry, those of its gates and of the carry before it. */
static Step retreat(CellType cell, const Step *step, Node *hidden, Node *carry) {
    Node *const *g = step->gates, *before = step[-1].carry;
    if (cell == CELL_LSTM) {
        Node *squashed = node_unary(OP_TANH, step->carry);
        carry = node_add(carry, through_tanh(node_mul(hidden, g[3]), squashed));
        return (Step){{through_sigmoid(node_mul(carry, g[2]), g[0]), through_sigmoid(node_mul(carry, before), g[1]),
                       through_tanh(node_mul(carry, g[0]), g[2]), through_sigmoid(node_mul(hidden, squashed), g[3])},
                      .carry = node_mul(carry, g[1])};
    }
    hidden = node_add(hidden, carry);
    Node *fresh = through_tanh(node_mul(hidden, one_less(g[1])), g[2]);
    return (Step){{through_sigmoid(node_mul(fresh, g[3]), g[0]),
                   through_sigmoid(node_mul(hidden, node_binary(OP_SUB, before, g[2])), g[1]), node_mul(fresh, g[0]),
                   fresh},
                  .carry = node_mul(hidden, g[1])};
}

static Node *plain_gradient(CellType cell, const Step *steps, Node *weights, Node *slope, Node **rows) {
    int64_t length = slope->shape.at[0] - 2;
    Node *hidden = row(slope, length), *carry = row(slope, length + 1);
    for (int64_t time = length - 1; time >= 0; time--) {
        Step back = retreat(cell, &steps[time + 1], hidden, carry);
        Node *gates = node_concat(back.gates, 4, 1);
        rows[time] = as_rows(gates);
        gates = block(gates, slope->shape.at[2], 0, (int)weights->shape.at[0]);
        hidden = node_add(row(slope, time), through_weights(ROLE_X, gates, weights));
        carry = back.carry;
    }
    Node *zeros = node_like(hidden, 0);
    Node *firsts[] = {cell == CELL_LSTM ? hidden : node_add(hidden, carry), cell == CELL_LSTM ? carry : zeros, zeros,
                      zeros};
    rows[length] = as_rows(node_concat(firsts, 4, 1));
    return node_concat(rows, (int)length + 1, 0);
}

/* The states, or with a slope, their gradient. */
static Node *composite(CellType cell, Node *const *in, Node *slope) {
    int length = (int)in[LOOP_INPUTS]->shape.at[0];
    Graph *graph = in[LOOP_INPUTS]->graph;
    Step *steps = calloc((size_t)length + 1, sizeof *steps);
    Node **rows = (Node **)calloc((size_t)length + 2, sizeof *rows), *inputs[LOOP_INPUT_COUNT + 2] = {0};
    if (steps && rows) {
        unroll(cell, in, steps);
        for (int i = 0; i <= length + 1 && !slope; i++)
            rows[i] = as_rows(i <= length ? steps[i].hidden : steps[length].carry);
        inputs[0] =
            slope ? plain_gradient(cell, steps, in[LOOP_WEIGHTS], slope, rows) : node_concat(rows, length + 2, 0);
    } else {
        error_out_of_memory(graph->error);
    }
    free(steps);
    free((void *)rows);
    if (!inputs[0])
        return NULL;
    for (int i = 0; i <= LOOP_INPUT_COUNT; i++)
        inputs[i + 1] = i < LOOP_INPUT_COUNT ? in[i] : slope;
    return graph_node(graph, OP_COMPOSITE, inputs[0]->type, inputs[0]->shape, inputs,
                      LOOP_INPUT_COUNT + 1 + (slope != NULL),
                      &(Attributes){.role = slope ? LOOP_GRADIENT : LOOP_STATES, .cell = cell});
}

Recurrence node_recurrent(CellType cell, Node *const *inputs) {
    for (int i = 0; i < LOOP_INPUT_COUNT; i++)
        if (!inputs[i])
            return (Recurrence){0};
    int64_t length = inputs[LOOP_INPUTS]->shape.at[0];
    if (length > FEW_PARTS) {
        Node *states = composite(cell, inputs, NULL), *carry = row(states, length + 1);
        return (Recurrence){node_slice(states, 0, 1, 1, length), cell == CELL_LSTM ? row(states, length) : carry,
                            carry};
    }
    Step steps[FEW_PARTS + 1];
    Node *rows[FEW_PARTS];
    unroll(cell, inputs, steps);
    for (int i = 0; i < length; i++)
        rows[i] = as_rows(steps[i + 1].hidden);
    return (Recurrence){node_concat(rows, (int)length, 0), steps[length].hidden, steps[length].carry};
}

Node *recurrent_gradient(Node *states, Node *slope, int input) {
    if (!input)
        return slope;
    Node *const *in = states->inputs + 1, *all = composite((CellType)states->attr.cell, in, slope);
    int64_t length = states->shape.at[0] - 2, width = states->shape.at[2], rows = length * states->shape.at[1];
    int gates = (int)in[LOOP_WEIGHTS]->shape.at[0];
    Node *steps = node_slice(all, 0, 0, 1, length), *shares = block(steps, width, 0, gates);
    switch (input - 1) {
    case LOOP_WEIGHTS:
        return node_reshape(node_contract(ROLE_W,
                                          node_reshape(node_slice(states, 0, 0, 1, length), TN_DIMS(rows, 1, width)),
                                          node_reshape(shares, TN_DIMS(rows, 1, gates * width)),
                                          TN_DIMS(1, gates * width, width), &(Geometry){{0}, {0}, {0}}),
                            in[LOOP_WEIGHTS]->shape);
    case LOOP_INPUTS:
        return gates == 4 ? steps : node_concat((Node *[]){block(steps, width, 0, 2), block(steps, width, 3, 1)}, 2, 2);
    case LOOP_BIAS: return node_reduce(OP_SUM, shares, 3, states->type);
    default: return block(node_slice(all, 0, length, 1, 1), width, input - 1 == LOOP_FIRST_CARRY, 1);
    }
}
