#include "plan/lower/recurrent.h"

#include "base/integer.h"

/* A lane reads its share of 32 depths at once. Wider weights don't fit the registers. */
enum { WIDTH_STEP = 32, WIDEST = 1024 };

const Instruction *loop_instruction(const Plan *plan) {
    const Instruction *instruction = target_sub_group_instruction(&plan->target, operands_of(plan->precision, TN_F32));
    bool suits = instruction && instruction->operands != OPERANDS_TF32 && instruction->staging == STAGING_ASYNC;
    return suits && plan->target.card->dialect->waits_for_groups ? instruction : NULL;
}

/* Every work-group must have a compute unit of its own. With many tiles to each, large products do better. */
bool recurrent_is_fused(const Plan *plan, const Node *composite) {
    const Target *target = &plan->target;
    const int64_t *shape = composite->inputs[1 + LOOP_FIRST_HIDDEN]->shape.at;
    int64_t length = composite->inputs[1 + LOOP_INPUTS]->shape.at[0], width = round_up(shape[2], WIDTH_STEP);
    bool is_resident = width / LOOP_TILE <= target->compute_units &&
                       ceil_div(shape[1], LOOP_TILE) * (width / LOOP_TILE) <= 8 * (int64_t)target->compute_units;
    return target->fuses && target->fusions & FUSION_RECURRENT && composite->type == TN_F32 && loop_instruction(plan) &&
           width <= WIDEST && (is_resident || target->emulates) &&
           (length + 2) * shape[1] * width * 4 * (int64_t)sizeof(float) <= min64(target->piece_bytes, INT32_MAX);
}

/* Gives each block of the last axis another width. Added units have no weights, and so stay zero. */
static Node *with_width(Node *x, int64_t from, int64_t to) {
    tn_dims shape = x->shape;
    x = node_reshape(x, TN_DIMS(x->size / from, from));
    shape.at[2] = shape.at[2] / from * to;
    return node_reshape(to > from ? node_pad(x, 1, 0, 1, to, 0) : node_slice(x, 1, 0, 1, to), shape);
}

typedef struct Loop {
    Plan *plan;
    int cell, count;
    Node *inputs[LOOP_INPUT_COUNT + 5];
} Loop;

/* Each result takes those before it as inputs, so that whichever is used brings all that the loop needs. */
static Node *add_result(Loop *loop, LoopPart part, tn_dims shape) {
    tn_dtype type = part >= LOOP_PROGRESS ? TN_I64 : TN_F32;
    Node *node = graph_node(&loop->plan->graph, OP_RECURRENT, type, shape, loop->inputs, loop->count,
                            &(Attributes){.role = part, .cell = loop->cell});
    if (part <= LOOP_GATES)
        LIST_PUSH(&loop->plan->arena, loop->plan->narrow, node);
    loop->inputs[loop->count++] = node;
    return node;
}

/* Equal nodes are one node, so the gradient meets the states' own kernel here. */
Placed lower_recurrent(Plan *plan, const Node *composite, const Placed *placed) {
    Node *inputs[LOOP_INPUT_COUNT + 1] = {0};
    int64_t given = composite->inputs[1 + LOOP_WEIGHTS]->shape.at[2], width = round_up(given, WIDTH_STEP);
    for (int i = 1; i < composite->input_count; i++)
        inputs[i - 1] =
            with_width(placed_in_order(&placed[composite->inputs[i]->place], identity_order(3)), given, width);
    inputs[LOOP_WEIGHTS] = node_pad(inputs[LOOP_WEIGHTS], 1, 0, 1, width, 0);
    int64_t length = composite->inputs[1 + LOOP_INPUTS]->shape.at[0], batch = composite->shape.at[1];
    int64_t shares = clamp64(plan->target.compute_units / (width / LOOP_TILE), 1, ceil_div(batch, LOOP_TILE));
    tn_dims tiles = TN_DIMS(1, shares, width / LOOP_TILE), carries = TN_DIMS(length + 1, batch, width);
    Loop loop = {plan, composite->attr.cell, LOOP_INPUT_COUNT, {0}};
    for (int i = 0; i < LOOP_INPUT_COUNT; i++)
        loop.inputs[i] = inputs[i];
    add_result(&loop, LOOP_PROGRESS, tiles);
    Node *kept = add_result(&loop, LOOP_CARRIES, carries);
    Node *gates = add_result(&loop, LOOP_GATES, TN_DIMS(length, batch, 4 * width));
    Node *result = add_result(&loop, LOOP_STATES, carries);
    if (is_loop_gradient(composite)) {
        /* The kernel needs the states too, though the gradient doesn't read them. */
        loop = (Loop){plan,
                      loop.cell,
                      LOOP_GRADIENT_INPUT_COUNT + 1,
                      {inputs[LOOP_WEIGHTS], inputs[LOOP_INPUT_COUNT], gates, kept, result}};
        add_result(&loop, LOOP_GRADIENT_PROGRESS, tiles);
        add_result(&loop, LOOP_SLOPES, carries);
        result = add_result(&loop, LOOP_GRADIENT, TN_DIMS(length + 1, batch, 4 * width));
    }
    result = with_width(result, width, given);
    /* The last carry stays in f32, as the next call may go on adding to it. */
    if (!is_loop_gradient(composite))
        result = node_concat(
            (Node *[]){result, with_width(add_result(&loop, LOOP_LAST_CARRY, TN_DIMS(1, batch, width)), width, given)},
            2, 0);
    return (Placed){.node = result,
                    .order = identity_order(3),
                    .distinct = result->size,
                    .claim = CLAIM_ORDINARY,
                    .width = WIDTH_NARROW,
                    .origin = under_reshapes(result)};
}
