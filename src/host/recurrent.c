#include "host/recurrent.h"

#include "base/integer.h"
#include "host/operations.h"

#include <math.h>
#include <string.h>

typedef struct Place {
    const LoopReader *reader;
    bool is_lstm;
    int64_t gates, length, batch, width, step, example, unit;
} Place;

/* A step's row of gates or of their slopes, its hidden state, and its carry or that one's slope. */
typedef struct Cell {
    double gates[4], hidden, carry;
} Cell;

static int64_t at(const Place *p, int64_t row, int64_t blocks, int64_t block) {
    return ((row * p->batch + p->example) * blocks + block) * p->width + p->unit;
}

static double input(const Place *p, int number, int64_t position) {
    return p->reader->input(p->reader->user, number, position);
}

static double result(const Place *p, LoopPart part, int64_t position) {
    return p->reader->result(p->reader->user, part, position);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static Cell forward_cell(const Place *p) {
    if (!p->step)
        return (Cell){.hidden = input(p, LOOP_FIRST_HIDDEN, at(p, 0, 1, 0)),
                      .carry = input(p, p->is_lstm ? LOOP_FIRST_CARRY : LOOP_FIRST_HIDDEN, at(p, 0, 1, 0))};
    double x[4] = {0}, h[4] = {0}, before = result(p, LOOP_CARRIES, at(p, p->step - 1, 1, 0));
    for (int64_t i = 0; i < p->gates; i++) {
        x[i] = input(p, LOOP_INPUTS, at(p, p->step - 1, p->gates, i));
        h[i] = input(p, LOOP_BIAS, i * p->width + p->unit);
        for (int64_t k = 0; k < p->width; k++)
            h[i] += input(p, LOOP_WEIGHTS, (i * p->width + p->unit) * p->width + k) *
                    result(p, LOOP_STATES, at(p, p->step - 1, 1, 0) - p->unit + k);
    }
    Cell cell = {.gates = {sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])}};
    double *g = cell.gates;
    g[2] = tanh(x[2] + (p->is_lstm ? 1 : g[0]) * h[2]);
    g[3] = p->is_lstm ? sigmoid(x[3] + h[3]) : h[2];
    cell.carry = g[1] * before + (p->is_lstm ? g[0] : 1 - g[1]) * g[2];
    cell.hidden = p->is_lstm ? g[3] * tanh(cell.carry) : cell.carry;
    return cell;
}

static Cell backward_cell(const Place *p) {
    int64_t time = max64(p->length - 1 - p->step, 0);
    double carry =
        p->step ? result(p, LOOP_SLOPES, at(p, p->step - 1, 1, 0)) : input(p, LOOP_SLOPE, at(p, p->length + 1, 1, 0));
    double hidden = input(p, LOOP_SLOPE, at(p, p->length - p->step, 1, 0)) + (p->is_lstm ? 0 : carry), g[4];
    for (int64_t k = 0; k < p->gates * p->width && p->step; k++)
        hidden += input(p, LOOP_WEIGHTS, k * p->width + p->unit) *
                  result(p, LOOP_GRADIENT, at(p, p->length - p->step, 4, 0) - p->unit + k);
    for (int i = 0; i < 4; i++)
        g[i] = input(p, LOOP_KEPT_GATES, at(p, time, 4, i));
    double before = input(p, LOOP_KEPT_CARRIES, at(p, time, 1, 0));
    double squashed = tanh(input(p, LOOP_KEPT_CARRIES, at(p, time + 1, 1, 0)));
    double all = p->is_lstm ? carry + hidden * g[3] * (1 - squashed * squashed) : hidden;
    double fresh = all * (p->is_lstm ? g[0] : 1 - g[1]) * (1 - g[2] * g[2]);
    if (p->step == p->length)
        return (Cell){{hidden, p->is_lstm ? carry : 0}, .carry = all * g[1]};
    if (p->is_lstm)
        return (Cell){{all * g[2] * g[0] * (1 - g[0]), all * before * g[1] * (1 - g[1]), fresh,
                       hidden * squashed * g[3] * (1 - g[3])},
                      .carry = all * g[1]};
    return (Cell){{fresh * g[3] * g[0] * (1 - g[0]), all * (before - g[2]) * g[1] * (1 - g[1]), fresh * g[0], fresh},
                  .carry = all * g[1]};
}

static Place first_place(const Node *node, const LoopReader *reader) {
    const int64_t *weights = node->inputs[LOOP_WEIGHTS]->shape.at, *rows = node->inputs[1]->shape.at;
    return (Place){reader,  node->attr.cell == CELL_LSTM, weights[0], rows[0] - (is_loop_gradient(node) ? 2 : 0),
                   rows[1], .width = weights[2]};
}

double loop_element(const Node *node, LoopPart part, int64_t position, const LoopReader *reader) {
    Place p = first_place(node, reader);
    int64_t blocks = part == LOOP_GATES || part == LOOP_GRADIENT ? 4 : 1, row = position / (p.batch * blocks * p.width);
    p.unit = position % p.width;
    p.example = position / (blocks * p.width) % p.batch;
    p.step = part == LOOP_GATES ? row + 1 : part == LOOP_GRADIENT && row < p.length ? p.length - 1 - row : row;
    p.step = part == LOOP_LAST_CARRY ? p.length : p.step;
    Cell cell = is_loop_gradient(node) ? backward_cell(&p) : forward_cell(&p);
    return blocks > 1 ? cell.gates[position / p.width % 4] : part == LOOP_STATES ? cell.hidden : cell.carry;
}

typedef struct Arrays {
    const void *const *inputs;
    float *parts[LOOP_PROGRESS];
} Arrays;

static double read_input(void *user, int number, int64_t position) {
    return ((const float *)((const Arrays *)user)->inputs[number])[position];
}

static double read_result(void *user, LoopPart part, int64_t position) {
    return ((const Arrays *)user)->parts[part][position];
}

static void store_cell(const Place *p, bool is_gradient, float *const *parts) {
    Cell cell = is_gradient ? backward_cell(p) : forward_cell(p);
    int64_t row = !is_gradient ? p->step - 1 : p->step < p->length ? p->length - 1 - p->step : p->length;
    for (int i = 0; i < 4 && row >= 0; i++)
        parts[is_gradient ? LOOP_GRADIENT : LOOP_GATES][at(p, row, 4, i)] = (float)cell.gates[i];
    parts[is_gradient ? LOOP_SLOPES : LOOP_CARRIES][at(p, p->step, 1, 0)] = (float)cell.carry;
    parts[LOOP_STATES][at(p, p->step, 1, 0)] = (float)cell.hidden;
    parts[LOOP_LAST_CARRY][at(p, 0, 1, 0)] = (float)cell.carry;
}

void host_recurrent(Arena *scratch, const Node *node, const void *const *inputs, void *out) {
    memset(out, 0, node_bytes(node));
    if (node->attr.role >= LOOP_PROGRESS)
        return;
    Arrays arrays = {.inputs = inputs};
    LoopReader reader = {read_input, read_result, &arrays};
    Place p = first_place(node, &reader);
    for (int part = 0; part < LOOP_PROGRESS; part++) {
        int64_t blocks = part == LOOP_GATES || part == LOOP_GRADIENT ? 4 : 1;
        arrays.parts[part] =
            part == node->attr.role ? out : ARENA_NEW(scratch, float, (p.length + 1) * p.batch * blocks * p.width);
    }
    for (p.step = 0; p.step <= p.length; p.step++)
        for (p.example = 0; p.example < p.batch; p.example++)
            for (p.unit = 0; p.unit < p.width; p.unit++)
                store_cell(&p, is_loop_gradient(node), arrays.parts);
}
