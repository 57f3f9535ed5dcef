/* Products of unsigned bytes and signed ones, as quantised models have them, for an instruction that takes bytes. The
 * graph has them as reals. */
#include "plan/lower/contraction.h"

enum { COLUMN_LANES = 16 };

static const Node *under_reorderings(const Node *node) {
    while (node->op == OP_RESHAPE || node->op == OP_PERMUTE)
        node = node->inputs[0];
    return node;
}

static bool holds_unsigned_bytes(const Node *a) {
    a = under_reorderings(a);
    return a->op == OP_CAST && a->inputs[0]->type == TN_U8;
}

/* Only weights that the plan leaves alone are worth a pack. */
static bool holds_signed_weights(const Plan *plan, const Node *b) {
    b = under_reorderings(b);
    if (b->op != OP_UNPACK || b->attr.step != 8 || b->attr.start != 128 || b->attr.value.real != 128)
        return false;
    const Node *stored = under_reorderings(b->inputs[0]);
    return stored->op == OP_STORED && !stored->attr.is_padded && !list_has(plan->root_targets, stored);
}

/* B[G, N, K], read from a pack that lies as [G, N / lanes, K / step, lanes, step]. */
static Node *in_steps(Plan *plan, Node *b, int64_t step) {
    const int64_t *shape = b->shape.at;
    Node *bytes = node_binary(OP_AND, node_cast(b, TN_I32), node_const(b->graph, TN_I32, b->shape, (Scalar){255}));
    bytes = node_reshape(node_cast(bytes, TN_U8),
                         TN_DIMS(shape[0], shape[1] / COLUMN_LANES, COLUMN_LANES, shape[2] / step, step));
    bytes = shared_copy(node_move_axis(bytes, 2, 3), true);
    LIST_PUSH(&plan->arena, plan->packs, under_reshapes(bytes));
    return node_reshape(node_move_axis(node_unpack(bytes, TN_F32, bytes->shape, 8, true, 0), 3, 2), b->shape);
}

Node *multiply_bytes(const Contraction *whole, Node *a, Node *b) {
    Contraction c = *whole;
    c.instruction = target_instruction(&c.plan->target, OPERANDS_BYTES);
    if (!c.instruction || c.plan->target.vector_width != COLUMN_LANES || c.type != TN_F32 ||
        b->shape.at[1] % COLUMN_LANES || b->shape.at[2] % c.instruction->k ||
        b->size > c.plan->target.piece_bytes / 4 || a->size > c.plan->target.piece_bytes || !holds_unsigned_bytes(a) ||
        !holds_signed_weights(c.plan, b))
        return NULL;
    c.operand_type = TN_U8;
    c.unpacks = c.in_columns = true;
    return multiply(&c, node_cast(a, TN_U8), true, in_steps(c.plan, b, c.instruction->k), false);
}
