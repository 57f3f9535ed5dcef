#include "plan/lower/attention.h"

#include "base/integer.h"

enum {
    GROUP_ROWS = 64,
    RUN = 8,
    SPARE_REGISTERS = 24,
    WARP_GROUP_SPARE = 48,
    STREAMED_BLOCKS = 8,
    USUAL_HEAD_SIZE = 64
};
/* With fewer rows, tiles are mostly empty. With more keys than this many heads' sizes, scores outweigh all else. */
enum { FEWEST_ROWS = 16, LONG_IN_HEADS = 8 };
/* As tiles/attention_items.cl has them. */
enum { SIDE = 16, ITEM_ROWS = 4, ITEM_REGISTERS = 104, ITEM_SPAN = 128, ITEM_LOCAL_BYTES = 26 << 10 };

static tn_dtype operand_type(const Plan *plan, tn_dtype type) {
    Operands operands = operands_of(plan->precision, type);
    return operands == OPERANDS_BF16 ? TN_BF16 : operands == OPERANDS_F16 ? TN_F16 : type;
}

int64_t attention_stage_bytes(const AttentionSchedule *s, int64_t head_size) {
    return 2 * (int64_t)s->tile * (2 * head_size + ROW_GAP_BYTES + (int64_t)sizeof(float));
}

/* The registers are an estimate, which tests/vendors holds against the makers' compilers. */
static bool fits(const Target *target, const AttentionSchedule *s, const Node *node, AttentionPart part) {
    int head = (int)attention_inputs(node)[INPUT_QUERY]->shape.at[3];
    const Instruction *instruction = s->instruction;
    int lanes = instruction->lanes, twice = part == ATTENTION_OUTPUT ? 1 : 2, blocks = s->part / instruction->m;
    int own = twice * blocks * head / instruction->k * instruction->a.elements / 2;
    int sums = (part == ATTENTION_KEY_GRADIENT ? 2 : 1) * s->part * s->span / lanes,
        scores = twice * s->part * s->chunk / lanes;
    /* Fragments that lanes hold twice take so many loads that the compiler moves a whole chunk's ahead. */
    bool held_twice = instruction->b.elements * lanes > instruction->n * instruction->k;
    int fragments = held_twice ? s->chunk / instruction->n * head / instruction->k
                               : (int)min64(max64(s->chunk, s->span) / instruction->n, STREAMED_BLOCKS);
    int streamed = fragments * instruction->b.elements / 2;
    /* For each of a lane's rows: two numbers, and forward also what rescaling its sums takes. */
    int states = (part == ATTENTION_OUTPUT ? 5 : 2) * blocks * instruction->d.elements / instruction->d.run;
    bool has_formulas = is_biased(attention_inputs(node)) || !node_is_const(attention_inputs(node)[INPUT_FACTOR], 1);
    int spare = SPARE_REGISTERS + has_formulas * scores;
    /* Only in the usual kernel, and with wide registers, do the halves of a chunk's transposed operand find room
     * unasked.
     */
    bool is_usual = head == USUAL_HEAD_SIZE && s->span == head && !has_formulas && lanes >= 16;
    if (instruction->widens_halves && !is_usual)
        spare = target->card->spare_registers + s->span * s->chunk / lanes;
    else if (instruction->widens_halves && part == ATTENTION_QUERY_GRADIENT)
        spare += scores;
    int registers = instruction->registers ? instruction->registers : target->card->registers;
    /* Matrices are loaded four words at a time. */
    int step = instruction->b.load == LOAD_MATRICES ? 8 / instruction->b.elements * instruction->n : 16;
    int64_t slabs = instruction->result_is_operand ? 0 : 2 * (int64_t)s->parts * s->part * s->chunk;
    return s->span % step == 0 && s->chunk % step == 0 && s->items <= target->group_size &&
           2 * attention_stage_bytes(s, head) + slabs <= min64(target->local_bytes, 48 << 10) &&
           own + sums + scores + streamed + states + spare <= registers;
}

static AttentionSchedule on_matrix_units(const Target *target, const Instruction *instruction, const Node *node,
                                         int span, AttentionPart part) {
    /* Two blocks of own rows halve the loads of streamed fragments, which otherwise bound the speed. */
    for (int blocks = 2, parts = GROUP_ROWS / instruction->m; blocks >= 1; blocks--)
        for (int tile = 64; tile >= 16; tile /= 2)
            for (int chunk = tile; chunk >= 16 * blocks; chunk /= 2) {
                AttentionSchedule s = {
                    instruction, parts * instruction->lanes, blocks * instruction->m, parts, tile, chunk, .span = span};
                if (fits(target, &s, node, part))
                    return s;
            }
    return (AttentionSchedule){0};
}

/* Warp groups hide each other's softmax behind their products, so a compute unit gets as many as its registers and
 * local memory hold. Forward, two share their streamed tiles, or the copies would bound the speed. */
static AttentionSchedule on_warp_groups(const Target *target, const Instruction *instruction, const Node *node,
                                        AttentionPart part) {
    const Card *card = target->card;
    Node *const *inputs = attention_inputs(node);
    int head = (int)inputs[INPUT_QUERY]->shape.at[3];
    int64_t row_bytes = round_up(2 * (int64_t)head, 128);
    int products = part == ATTENTION_OUTPUT ? 1 : 2, results = part == ATTENTION_KEY_GRADIENT ? 2 : 1;
    bool has_formulas = is_biased(inputs) || !node_is_const(inputs[INPUT_FACTOR], 1);
    if (head % instruction->k)
        return (AttentionSchedule){0};
    for (int tile = 64; tile >= 32; tile /= 2) {
        /* Sums, scores, and weights packed for the next product. */
        int needed = (results * head + (products + has_formulas) * tile) / 2 + results * tile / 4 + WARP_GROUP_SPARE;
        int residents = (int)min64(card->unit_registers / instruction->lanes / needed, 4);
        for (; residents >= 2; residents--)
            for (int parts = part == ATTENTION_OUTPUT && residents % 2 == 0 ? 2 : 1; parts <= 2; parts++)
                for (int stages = 4; stages >= 3 && residents % parts == 0; stages--) {
                    int64_t bytes =
                        (2 * stages * tile + products * parts * instruction->m) * row_bytes + 8 * stages * tile;
                    int registers =
                        (int)min64(card->unit_registers / instruction->lanes / residents / 8 * 8, card->registers);
                    if (bytes <= target->local_bytes && (bytes + 1024) * (residents / parts) <= card->unit_local_kib
                                                                                                    << 10)
                        return (AttentionSchedule){
                            instruction, parts * instruction->lanes, instruction->m, parts, tile, tile, head, stages,
                            registers};
                }
    }
    return (AttentionSchedule){0};
}

static AttentionSchedule on_items(const Target *target, int head, AttentionPart part) {
    if (target->group_size < SIDE * SIDE || target->local_bytes < ITEM_LOCAL_BYTES)
        return (AttentionSchedule){0};
    int64_t columns = (target->card->registers - ITEM_REGISTERS) / ITEM_ROWS / (part == ATTENTION_KEY_GRADIENT ? 2 : 1);
    int64_t slices = ceil_div(head, min64(SIDE * max64(columns, 2), ITEM_SPAN));
    return (AttentionSchedule){
        target_instruction(target, OPERANDS_PLAIN),       SIDE * SIDE, GROUP_ROWS, 1, GROUP_ROWS, GROUP_ROWS,
        .span = (int)ceil_div(head, slices * SIDE) * SIDE};
}

/* Spans, and schedules without matrix units, do more arithmetic than separate products do, or slower. So they are
 * only for lengths at which memory counts. */
AttentionSchedule attention_schedule(const Plan *plan, const Node *node, AttentionPart part) {
    const Target *target = &plan->target;
    const Node *query = attention_inputs(node)[INPUT_QUERY];
    int64_t keys = attention_inputs(node)[INPUT_KEY]->shape.at[2];
    if (query->type == TN_F64 || query->shape.at[3] % RUN || query->shape.at[3] > MOST_HEAD_SIZE ||
        min64(query->shape.at[2], keys) < FEWEST_ROWS)
        return (AttentionSchedule){0};
    int head = (int)query->shape.at[3];
    if (target->is_cpu)
        return (AttentionSchedule){
            target_instruction(target, OPERANDS_PLAIN), 1, 2 * target->vector_width, 1, 64, 64, .span = head};
    const Instruction *instruction = target_sub_group_instruction(target, operands_of(plan->precision, query->type));
    bool has_units = instruction && instruction->operands != OPERANDS_TF32 && target->shuffles;
    bool is_long = keys > (int64_t)LONG_IN_HEADS * head || target->is_forced;
    const Instruction *best = target_instruction(target, operands_of(plan->precision, query->type));
    AttentionSchedule s = {0};
    if (has_units && best->scope == SCOPE_WARP_GROUP)
        s = on_warp_groups(target, best, node, part);
    for (int slices = 1; has_units && !s.instruction && slices <= (is_long ? 4 : 1); slices++)
        s = head % slices ? s : on_matrix_units(target, instruction, node, head / slices, part);
    return s.instruction || !is_long ? s : on_items(target, head, part);
}

bool attention_is_fused(const Plan *plan, const Node *composite) {
    const Node *query = composite->inputs[COMPOSITE_QUERY], *value = composite->inputs[COMPOSITE_VALUE];
    bool fuses =
        plan->target.fuses && plan->target.fusions & FUSION_ATTENTION && query->shape.at[3] == value->shape.at[3] &&
        max64(query->size, value->size) * 3 * (int64_t)sizeof(float) <= min64(plan->target.piece_bytes, INT32_MAX);
    for (int part = ATTENTION_OUTPUT; part <= ATTENTION_KEY_GRADIENT && fuses; part++)
        fuses = attention_schedule(plan, composite, (AttentionPart)part).instruction;
    return fuses;
}

/* Whether each head's row is one aligned run of what lies under these views, as in slices of a wider product, or
 * in keys that a group of heads shares. */
static bool keeps_rows(const Node *node, int64_t head) {
    /* Once rows start elsewhere than at multiples of their length, any view but a reshape may cut them. */
    for (bool in_step = true; op_is_view(node->op) && !is_in_place(node); node = node->inputs[0]) {
        int last = node->shape.count - 1;
        int64_t stride = dims_stride(&node->shape, node->attr.axis), alignment = head;
        bool keeps = false;
        if (node->op == OP_BROADCAST) {
            keeps = node->inputs[0]->shape.at[last] % head == 0;
        } else if (node->op == OP_PERMUTE) {
            keeps = node->attr.order[last] == last && node->shape.at[last] % head == 0;
        } else if (node->op == OP_SLICE) {
            alignment = gcd64(gcd64(node->inputs[0]->shape.at[node->attr.axis], node->attr.start) * stride, head);
            keeps =
                node->attr.step == 1 && alignment % RUN == 0 && node->shape.at[node->attr.axis] * stride % head == 0;
        }
        if (node->op != OP_RESHAPE && !(keeps && in_step))
            return false;
        in_step &= alignment == head;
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

static Node *fused(const Node *composite, AttentionPart part, Node **inputs) {
    const int64_t *own = inputs[part == ATTENTION_KEY_GRADIENT ? INPUT_KEY : INPUT_QUERY]->shape.at;
    Attributes attr = composite->attr;
    attr.role = part;
    Graph *graph = inputs[0]->graph;
    if (part == ATTENTION_LOG_SUM)
        return graph_node(graph, OP_ATTENTION, TN_F32, TN_DIMS(own[0], own[1], own[2], 1 + is_biased(inputs)), inputs,
                          INPUT_VALUE + 1, &attr);
    tn_dims shape = TN_DIMS(own[0], own[2], own[1], own[3]);
    return graph_node(graph, OP_ATTENTION, composite->type,
                      part == ATTENTION_KEY_GRADIENT ? dims_insert(shape, 0, 2) : shape, inputs,
                      (part == ATTENTION_OUTPUT ? INPUT_VALUE : INPUT_DELTA) + 1, &attr);
}

/* Equal nodes are one node, so the gradients meet the output's own kernel here, and each other's. */
Placed lower_attention(Plan *plan, const Node *composite, const Placed *placed) {
    Node *inputs[INPUT_DELTA + 1];
    for (int i = INPUT_BIAS; i <= INPUT_VALUE; i++) {
        const Placed *input = &placed[attention_inputs(composite)[i]->place];
        inputs[i] = i < INPUT_QUERY ? in_own_order(input) : as_rows(plan, input);
    }
    Node *result = held_narrow(plan, fused(composite, ATTENTION_OUTPUT, inputs));
    AttentionPart part = (AttentionPart)composite->attr.role;
    if (is_attention_gradient(composite)) {
        inputs[INPUT_SLOPE] = as_rows(plan, &placed[composite->inputs[COMPOSITE_SLOPE]->place]);
        inputs[INPUT_LOG_SUM] = fused(composite, ATTENTION_LOG_SUM, inputs);
        const int64_t *shape = result->shape.at;
        Node *terms = node_mul(widened(result), widened(node_move_axis(inputs[INPUT_SLOPE], 1, 2)));
        Node *delta =
            lower_rows(plan, OP_SUM, node_reshape(terms, TN_DIMS(result->size / shape[3], shape[3], 1)), TN_F32, NULL);
        inputs[INPUT_DELTA] = node_move_axis(node_reshape(delta, TN_DIMS(shape[0], shape[1], shape[2])), 1, 2);
        result = held_narrow(plan, fused(composite, (AttentionPart)min64(part, ATTENTION_KEY_GRADIENT), inputs));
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
