/* What the ways to lower a contraction share. Activations are channels-last: [batch, S..., G, C]. */
#ifndef TENON_PLAN_CONTRACTION_H
#define TENON_PLAN_CONTRACTION_H

#include "plan/lower.h"

/* One spatial axis of a correlation: output i reads input i * stride + k * dilation - padding, for k below `size`. */
typedef struct Sweep {
    int64_t size, stride, dilation, padding, outputs;
} Sweep;

typedef struct Contraction {
    Plan *plan;
    Role role;
    Placed *by_role[3]; /* NULL for the result */
    tn_dtype type, operand_type;
    GemmForm form;
    int spatial;
    int64_t batch, groups, in_planes, out_planes, taps;
    int64_t in_lengths[MAX_SPATIAL];
    Sweep forward[MAX_SPATIAL];
    /* The input's gradient is a correlation too, of stride 1, whose every output is `phases` neighbouring inputs. */
    Sweep backward[MAX_SPATIAL];
    int64_t phases[MAX_SPATIAL];
} Contraction;

/* The orders [batch, S..., G, C] of activations and [G, Co, K..., Ci] of weights. */
tn_dims channels_last(int spatial);
tn_dims taps_then_planes(int spatial);

/* Pads [batch, S..., G, C] to what the sweeps read. */
Node *pad_for_sweeps(Node *x, const Sweep *sweeps, int spatial);
/* Those windows, as [G, batch * O..., K..., C] with the middle axes merged: [G, rows, taps, C]. */
Node *windows_of(Node *padded, const Sweep *sweeps, int spatial);
/* Weights [G, Co, K..., Ci] for the backward sweeps: [G, phases, Ci, taps, Co]. */
Node *backward_weights(const Contraction *c, Node *weights);
/* The backward sweeps' result [G, batch * O..., phases, C] as [batch, S..., G, C]. */
Node *interleave_phases(const Contraction *c, Node *result);

/* Makes sure that a node lies in memory, in the operands' type. */
Node *as_operand(const Contraction *c, Node *node, Width width);
/* Records the copies under a view of weights. */
void note_pack(const Contraction *c, Node *weights);
/* A[G, M, K] times B[G, N, K], as [G, M, N]. */
Node *multiply(const Contraction *c, Node *a, bool a_along_k, Node *b, bool b_along_k);

Placed lower_depthwise(const Contraction *c);

#endif
