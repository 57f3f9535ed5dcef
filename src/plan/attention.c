#include "plan/attention.h"

#include "base/integer.h"

enum { GROUP_ROWS = 64, RUN = 8, SPARE_REGISTERS = 24, STREAMED_BLOCKS = 8 };

static tn_dtype operand_type(const Plan *plan, tn_dtype type) {
    Operands operands = operands_of(plan->precision, type);
    return operands == OPERANDS_BF16 ? TN_BF16 : operands == OPERANDS_F16 ? TN_F16 : type;
}

int64_t attention_stage_bytes(const AttentionSchedule *s, int64_t head_size) {
    return 2 * (int64_t)s->tile * (2 * head_size + ROW_GAP_BYTES + (int64_t)sizeof(float));
}

static const Instruction *fragment_instruction(const Target *target, Operands operands) {
    Target rest = *target;
    const Instruction *instruction;
    while ((instruction = target_instruction(&rest, operands)) && instruction->scope != SCOPE_SUB_GROUP)
        rest.instructions &= ~instruction_bit(instruction);
    return instruction;
}

static bool fits(const Target *target, const AttentionSchedule *s, int head, AttentionPart part) {
    const Instruction *instruction = s->instruction;
    int lanes = instruction->lanes, twice = part == ATTENTION_OUTPUT ? 1 : 2, blocks = s->part / instruction->m;
    int own = twice * blocks * head / instruction->k * instruction->a.elements / 2;
    int sums = (part == ATTENTION_KEY_GRADIENT ? 2 : 1) * s->part * head / lanes,
        scores = twice * s->part * s->chunk / lanes;
    /* Fragments that lanes hold twice take so many loads that the compiler moves a whole chunk's ahead. */
    bool held_twice = instruction->b.elements * lanes > instruction->n * instruction->k;
    int fragments = held_twice ? s->chunk / instruction->n * head / instruction->k
                               : (int)min64(max64(s->chunk, head) / instruction->n, STREAMED_BLOCKS);
    int streamed = fragments * instruction->b.elements / 2;
    /* For each of a lane's rows: two numbers, and forward also what rescaling its sums takes. */
    int states = (part == ATTENTION_OUTPUT ? 5 : 2) * blocks * instruction->d.elements / instruction->d.run;
    int registers = instruction->registers ? instruction->registers : target->card->registers;
    /* Matrices are loaded four words at a time. */
    int step = instruction->b.load == LOAD_MATRICES ? 8 / instruction->b.elements * instruction->n : 16;
    int64_t slabs = instruction->result_is_operand ? 0 : 2 * (int64_t)s->parts * s->part * s->chunk;
    return head % step == 0 && s->chunk % step == 0 && s->parts * lanes <= target->group_size &&
           2 * attention_stage_bytes(s, head) + slabs <= min64(target->local_bytes, 48 << 10) &&
           own + sums + scores + streamed + states + SPARE_REGISTERS <= registers;
}

AttentionSchedule attention_schedule(const Plan *plan, const Node *node, AttentionPart part) {
    const Target *target = &plan->target;
    const Node *query = node->inputs[node->op == OP_COMPOSITE ? COMPOSITE_QUERY : INPUT_QUERY];
    int64_t head = query->shape.at[3];
    if (query->type == TN_F64 || head % RUN || head > MOST_HEAD_SIZE)
        return (AttentionSchedule){0};
    if (target->is_cpu)
        return (AttentionSchedule){target_instruction(target, OPERANDS_PLAIN), 2 * target->vector_width, 1, 64, 64};
    const Instruction *instruction = fragment_instruction(target, operands_of(plan->precision, query->type));
    if (!instruction || instruction->operands == OPERANDS_TF32 || !target->shuffles)
        return (AttentionSchedule){0};
    /* Two blocks of own rows halve the loads of streamed fragments, which otherwise bound the speed. */
    for (int blocks = 2; blocks >= 1; blocks--)
        for (int tile = 64; tile >= 16; tile /= 2)
            for (int chunk = tile; chunk >= 16 * blocks; chunk /= 2) {
                AttentionSchedule s = {instruction, blocks * instruction->m, GROUP_ROWS / instruction->m, tile, chunk};
                if (fits(target, &s, (int)head, part))
                    return s;
            }
    return (AttentionSchedule){0};
}

bool attention_is_fused(const Plan *plan, const Node *composite) {
    const Node *query = composite->inputs[COMPOSITE_QUERY], *value = composite->inputs[COMPOSITE_VALUE];
    bool fuses =
        plan->target.fuses && plan->target.fuses_attention && query->shape.at[3] == value->shape.at[3] &&
        max64(query->size, value->size) * 3 * (int64_t)sizeof(float) <= min64(plan->target.piece_bytes, INT32_MAX);
    for (int part = ATTENTION_OUTPUT; part <= ATTENTION_KEY_GRADIENT && fuses; part++)
        fuses = attention_schedule(plan, composite, (AttentionPart)part).instruction;
    return fuses;
}

/* Whether each head's row is one aligned run of what lies under these views, as in slices of a wider product. */
static bool keeps_rows(const Node *node, int64_t head) {
    for (; op_is_view(node->op) && !is_in_place(node); node = node->inputs[0]) {
        int last = node->shape.count - 1;
        int64_t stride = dims_stride(&node->shape, node->attr.axis);
        bool keeps = node->op == OP_RESHAPE;
        if (node->op == OP_PERMUTE)
            keeps = node->attr.order[last] == last && node->shape.at[last] % head == 0;
        else if (node->op == OP_SLICE)
            keeps = node->attr.step == 1 && node->attr.start * stride % RUN == 0 &&
                    node->shape.at[node->attr.axis] * stride % head == 0 &&
                    node->inputs[0]->shape.at[node->attr.axis] * stride % RUN == 0;
        if (!keeps)
            return false;
    }
    return !is_in_place(node) && node->op != OP_CONST && node->op != OP_CONCAT;
}

static Node *held_narrow(Plan *plan, Node *node) {
    if (operand_type(plan, node->type) != node->type)
        LIST_PUSH(&plan->arena, plan->narrow, under_views(node));
    return node;
}

static Node *in_own_order(const Placed *placed) {
    return placed_in_order(placed, identity_order(placed->order.count));
}

static Node *as_rows(Plan *plan, const Placed *placed) {
    Node *node = in_own_order(placed);
    bool has_type = operand_type(plan, node->type) == node->type ||
                    (placed->width == WIDTH_NARROW && under_views(node)->op != OP_STORED);
    return held_narrow(plan, has_type && keeps_rows(node, node->shape.at[3]) ? node : shared_copy(node, true));
}

static Node *fused(const Node *composite, AttentionPart part, Node **inputs, int count, Node *bias) {
    const int64_t *own = inputs[part == ATTENTION_KEY_GRADIENT ? INPUT_KEY : INPUT_QUERY]->shape.at;
    tn_dims shape =
        part == ATTENTION_LOG_SUM ? TN_DIMS(own[0], own[1], own[2]) : TN_DIMS(own[0], own[2], own[1], own[3]);
    Node *all[INPUT_DELTA + 2];
    for (int i = 0; i <= count; i++)
        all[i] = i < count ? inputs[i] : bias;
    Attributes attr = composite->attr;
    attr.role = part;
    return graph_node(inputs[0]->graph, OP_ATTENTION, part == ATTENTION_LOG_SUM ? TN_F32 : composite->type,
                      part == ATTENTION_KEY_GRADIENT ? dims_insert(shape, 0, 2) : shape, all, count + (bias != NULL),
                      &attr);
}

/* Equal nodes are one node, so the gradients meet the output's own kernel here, and each other's. */
Placed lower_attention(Plan *plan, const Node *composite, const Placed *placed) {
    Node *const *in = composite->inputs;
    Node *inputs[INPUT_DELTA + 1], *bias = attention_bias(composite);
    for (int i = INPUT_QUERY; i <= INPUT_VALUE; i++)
        inputs[i] = as_rows(plan, &placed[in[COMPOSITE_QUERY + i]->place]);
    bias = bias ? in_own_order(&placed[bias->place]) : NULL;
    Node *result = held_narrow(plan, fused(composite, ATTENTION_OUTPUT, inputs, INPUT_VALUE + 1, bias));
    AttentionPart part = (AttentionPart)composite->attr.role;
    if (is_attention_gradient(composite)) {
        inputs[INPUT_SLOPE] = as_rows(plan, &placed[in[COMPOSITE_SLOPE]->place]);
        inputs[INPUT_LOG_SUM] = fused(composite, ATTENTION_LOG_SUM, inputs, INPUT_VALUE + 1, bias);
        const int64_t *shape = result->shape.at;
        Node *terms = node_mul(widened(result), widened(node_move_axis(inputs[INPUT_SLOPE], 1, 2)));
        Node *delta =
            lower_rows(plan, OP_SUM, node_reshape(terms, TN_DIMS(result->size / shape[3], shape[3], 1)), TN_F32, NULL);
        inputs[INPUT_DELTA] = node_move_axis(node_reshape(delta, TN_DIMS(shape[0], shape[1], shape[2])), 1, 2);
        result = held_narrow(
            plan, fused(composite, (AttentionPart)min64(part, ATTENTION_KEY_GRADIENT), inputs, INPUT_DELTA + 1, bias));
    }
    if (part >= ATTENTION_KEY_GRADIENT)
        result =
            node_reshape(node_slice(result, 0, part - ATTENTION_KEY_GRADIENT, 1, 1), dims_remove(result->shape, 0));
    return (Placed){.node = result,
                    .order = TN_DIMS(0, 2, 1, 3),
                    .distinct = result->size,
                    .claim = CLAIM_ORDINARY,
                    .width = WIDTH_NARROW,
                    .origin = under_reshapes(result)};
}
