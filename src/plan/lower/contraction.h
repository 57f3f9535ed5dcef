/* What the ways to lower a contraction share. Activations are channels-last: [batch, S..., G, C]. */
#ifndef TENON_PLAN_LOWER_CONTRACTION_H
#define TENON_PLAN_LOWER_CONTRACTION_H

#include "plan/lower/lower.h"

/* One spatial axis of a correlation: output i reads input i * stride + k * dilation - padding, for k below `size`. */
typedef struct Sweep {
    int64_t size, stride, dilation, padding, outputs;
} Sweep;

typedef struct Contraction {
    Plan *plan;
    Role role;
    Placed *by_role[3]; /* NULL for the result */
    Node *spare_rows;   /* or NULL; a GPU has no use for it */
    tn_dtype type, operand_type;
    const Instruction *instruction; /* the best that the target has for its operands */
    bool unpacks;                   /* its product computes the weights from small ones */
    bool in_columns;                /* or reads them from a pack with a stream for each vector */
    int spatial;
    int64_t batch, groups, in_planes, out_planes, window_size;
    int64_t in_lengths[MAX_SPATIAL];
    Sweep forward[MAX_SPATIAL];
} Contraction;

/* The input's gradient is a correlation too, of stride 1. Its inputs fall into phases by their position within a
 * stride, and `count` neighbouring phases that meet the same outputs make one sweep. Phase r's last weight is
 * `first_weights`
 * + r, and each one before it lies `weight_steps` further on. */
typedef struct Phases {
    Sweep sweeps[MAX_SPATIAL];
    int64_t counts[MAX_SPATIAL], first_weights[MAX_SPATIAL], weight_steps[MAX_SPATIAL];
} Phases;

/* The orders [batch, S..., G, C] of activations and [G, Co, K..., Ci] of weights. */
tn_dims channels_last(int spatial);
tn_dims window_then_planes(int spatial);

/* Pads [batch, S..., G, C] to what the sweeps read. */
Node *pad_for_sweeps(Node *x, const Sweep *sweeps, int spatial);
/* Those windows, as [G, batch * O..., K..., C] with the middle axes merged: [G, rows, window_size, C]. */
Node *windows_of(Node *padded, const Sweep *sweeps, int spatial);
/* Weights [G, Co, K..., Ci] for some phases' sweeps: [G, phases, Ci, window_size, Co]. */
Node *backward_weights(const Contraction *c, const Phases *phases, Node *weights);
/* The input's gradient as [batch, S..., G, C], from that of each group of phases as [G, batch * O..., phases, C]. */
Placed lower_by_phases(const Contraction *c, Node *(*gradient)(const Contraction *c, const Phases *phases));

/* Makes sure that a node lies in memory, in the operands' type. */
Node *as_operand(const Contraction *c, Node *node, Width width);
/* Records the copies under a view of weights. */
void note_pack(const Contraction *c, Node *weights);
/* The problem of multiplying A[G, M, K] by B[G, N, K]. */
GemmProblem problem_of(const Contraction *c, tn_dims a, bool a_along_k, int64_t columns, bool b_along_k);
/* A[G, M, K] times B[G, N, K], as [G, M, N]. */
Node *multiply(const Contraction *c, Node *a, bool a_along_k, Node *b, bool b_along_k);
/* The same, with a given schedule. */
Node *multiply_as(const Contraction *c, Node *a, Node *b, Gemm gemm);
/* The same with an instruction for bytes; NULL if there is none, or the operands are no bytes. */
Node *multiply_bytes(const Contraction *whole, Node *a, Node *b);

Placed lower_depthwise(const Contraction *c);
/* Gives no node where Winograd's algorithm doesn't apply, or would be slower. */
Placed lower_winograd(const Contraction *c);

#endif
