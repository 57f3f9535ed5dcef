/* An LSTM or GRU over a whole sequence, with PyTorch's order of gates. From the inputs' share of the gates [time,
 * batch, gates * width], it gives the states [time + 2, batch, width]: the first hidden state, one for each step, and
 * the last carry. The carry is an LSTM's cell state, and a GRU's hidden state again.
 *
 * Its gradient is [time + 1, batch, 4 * width]. A step's row has the slopes of the hidden state's share of each gate,
 * and for a GRU then that of the input's share of the third. The last row starts with the slopes of the first hidden
 * state and, for an LSTM, of the first carry.
 *
 * In a user's graph each is an OP_COMPOSITE, whose primitives are the unrolled steps. In a plan each is a few
 * OP_RECURRENT nodes, which one kernel computes in a loop. */
#ifndef TENON_GRAPH_RECURRENT_H
#define TENON_GRAPH_RECURRENT_H

#include "graph/build.h"

typedef enum CellType { CELL_NONE, CELL_LSTM, CELL_GRU } CellType;

/* A node's `role`. Only the first two are composites too. */
typedef enum LoopPart {
    LOOP_STATES, /* when planned, without the last carry */
    LOOP_GRADIENT,
    LOOP_GATES,   /* [time, batch, 4 * width], after their functions; a GRU's fourth is the hidden share of its third */
    LOOP_CARRIES, /* [time + 1, batch, width], from the first on */
    LOOP_SLOPES,  /* of the carries, likewise, from the last on */
    LOOP_LAST_CARRY, /* [1, batch, width], if it is used */
    LOOP_PROGRESS,   /* of each work-group, by which they wait for each other */
    LOOP_GRADIENT_PROGRESS
} LoopPart;

/* The inputs, which in a composite follow its primitives. All have three axes, and weights are [gates, width, width]. A
 * composite's gradient also has the slope. */
enum { LOOP_WEIGHTS, LOOP_INPUTS, LOOP_BIAS, LOOP_FIRST_HIDDEN, LOOP_FIRST_CARRY, LOOP_INPUT_COUNT };
/* Those of a planned gradient. Either kind of planned node may have its kernel's other results after these. */
enum { LOOP_SLOPE = 1, LOOP_KEPT_GATES, LOOP_KEPT_CARRIES, LOOP_GRADIENT_INPUT_COUNT };

typedef struct Recurrence {
    Node *outputs, *hidden, *carry; /* the hidden state of each step, and the last state */
} Recurrence;

/* The inputs have one type. The bias is for the hidden state's share. A few steps are left as primitives. */
Recurrence node_recurrent(CellType cell, Node *const *inputs);
/* What passes from the states to one of their composite's inputs. */
Node *recurrent_gradient(Node *states, Node *slope, int input);

static inline bool is_loop_gradient(const Node *node) {
    return node->attr.role == LOOP_GRADIENT || node->attr.role == LOOP_SLOPES ||
           node->attr.role == LOOP_GRADIENT_PROGRESS;
}

#endif
