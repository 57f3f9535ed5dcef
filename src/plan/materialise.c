/* Picks the nodes that are computed once. Picking too many costs little, as fusion drops most of their stores. */
#include "base/integer.h"
#include "plan/passes.h"

enum { MOST_LEAVES = 12, MOST_OPERATIONS = 400, MOST_MOVES = 128, CHEAP = 8, FEW_ELEMENTS = 2048 };

/* How a node is used, seen through the views of it. */
typedef struct Demand {
    int users;
    double repeats; /* times that a user reads each element */
    bool scrambled; /* read out of order */
    bool summed;    /* by an addition */
    bool pinned;    /* needed in memory */
    /* A task's formulas are there to keep arrays of this many elements, their last two axes', out of memory. */
    int64_t formula_size;
    bool by_others; /* read by anything but those */
} Demand;

static bool passes_demand(const Node *node) {
    return (op_is_view(node->op) || node->op == OP_CONCAT) && !is_in_place(node);
}

/* Its input is kept in its place, in half the memory. */
static bool widens(const Node *node) {
    return node->op == OP_CAST && type_is_half(node->inputs[0]->type) && node->type == TN_F32;
}

/* A slice that only drops a border is kept in place of its input, so that its users can fuse with it. */
static bool is_trim(const Node *node) {
    return node->op == OP_SLICE && node->attr.step == 1 && 4 * node->size > 3 * node->inputs[0]->size;
}

static bool is_only_formula(const Demand *demand) {
    return demand->formula_size && !demand->by_others;
}

static void add_demand(Demand *demands, const Node *user, int input) {
    Node *node = user->inputs[input];
    Demand *demand = &demands[node->place], own = {.users = 1, .repeats = 1, .summed = user->op == OP_ADD};
    const Demand *above = &demands[user->place];
    bool is_formula = input < kind_of(user)->formulas || (input == 1 && user->attr.unpacks);
    if (is_formula)
        demand->formula_size = dims_stride(&node->shape, node->shape.count - 3);
    else if (is_only_formula(above) && kind_of(user) == &task_map && node->size >= above->formula_size)
        demand->formula_size = above->formula_size;
    else
        demand->by_others = true;
    if (passes_demand(user) || (widens(user) && !above->pinned)) {
        own = demands[user->place];
        own.users = is_trim(user) ? 1 : own.users;
        if (user->op == OP_BROADCAST || user->op == OP_UNFOLD)
            own.repeats *= (double)user->size / (double)node->size;
        own.scrambled |= user->op == OP_PERMUTE && user->attr.order[user->shape.count - 1] != user->shape.count - 1;
    } else if (user->op == OP_GATHER && input == 0) {
        own.repeats = (double)user->size / (double)node->size;
        own.scrambled = true;
    } else if (user->op == OP_SCATTER) {
        own.repeats = input ? CHEAP : 1;
    } else if ((kind_of(user)->reads_memory && !is_formula) || is_in_place(user) || user->op == OP_UNPACK) {
        demands[under_views(node)->place].pinned = true;
    }
    demand->users = (int)min64((int64_t)demand->users + own.users, 1000);
    demand->repeats = own.repeats > demand->repeats ? own.repeats : demand->repeats;
    demand->scrambled |= own.scrambled;
    demand->summed |= own.summed;
}

static Demand *find_demands(Plan *plan, NodeList order) {
    Demand *demands = ARENA_NEW(&plan->arena, Demand, order.count);
    for (int place = order.count - 1; place >= 0; place--) {
        const Node *user = order.at[place];
        for (int i = 0; i < user->input_count; i++)
            if (!i || user->inputs[i] != user->inputs[i - 1])
                add_demand(demands, user, i);
    }
    return demands;
}

static int own_operations(const Node *node) {
    if (node->op >= OP_EXP && node->op <= OP_ERF)
        return 2 * CHEAP;
    switch (node->op) {
    case OP_POW:
    case OP_ATAN2:
    case OP_REM:
    case OP_HASH: return 2 * CHEAP;
    case OP_DIV:
    case OP_SQRT:
    case OP_UNPACK:
    case OP_GATHER: return CHEAP / 2;
    default: return op_is_elementwise(node->op) && !widens(node);
    }
}

static bool is_move(const Node *node) {
    return passes_demand(node) && node->op != OP_RESHAPE && node->op != OP_BROADCAST;
}

static void measure(Plan *plan, const Node *node) {
    Value *value = value_of(plan, node);
    int64_t operations = own_operations(node), moves = is_move(node);
    value->leaves.count = 0;
    for (int i = 0; i < node->input_count && !is_in_place(node); i++) {
        const Value *input = value_of(plan, node->inputs[i]);
        NodeList leaves = input->materialised ? (NodeList){(Node **)&node->inputs[i], 1, 1} : input->leaves;
        for (int j = 0; j < leaves.count; j++)
            if (!list_has(value->leaves, leaves.at[j]))
                LIST_PUSH(&plan->arena, value->leaves, leaves.at[j]);
        operations += input->materialised ? 0 : input->operations;
        moves += input->materialised ? 0 : input->moves;
    }
    if (is_short_reduction(node))
        operations = (operations + 2) * reduction_run(node) + CHEAP;
    value->operations = (int)min64(operations, 1 << 20);
    value->moves = (int)min64(moves, 1 << 20);
}

/* A node with many inputs, each within the limit on leaves, may still need more arguments than a kernel can have. */
static void limit_arguments(Plan *plan, const Node *node) {
    if (value_of(plan, node)->leaves.count <= plan->target.max_arguments / 2 || node->op != OP_CONCAT)
        return;
    for (int i = 0; i < node->input_count; i++) {
        Node *part = node->inputs[i];
        Value *value = value_of(plan, under_reshapes(part));
        value->materialised |= value->leaves.count > 1;
        if (part->op == OP_RESHAPE)
            measure(plan, part);
    }
    measure(plan, node);
}

/* A link in a long sum of products is added as each product appears, which frees the product. */
static bool accumulates(Node *node, const Demand *demand) {
    if (node->op != OP_ADD || !demand->summed)
        return false;
    const Node *a = under_reshapes(node->inputs[0]), *b = under_reshapes(node->inputs[1]);
    return (b->op == OP_GEMM || op_is_reduction(b->op)) && (a->op == OP_ADD || a->op == b->op);
}

/* On a GPU, a small softmax or a batch's indices are sooner computed again for each element than launched in steps. */
static bool cheaper_than_launch(const Node *node, int operations, const Demand *demand) {
    double reads = (double)node->size * demand->repeats;
    if (!type_is_real(node->type) && !op_finds_position(node->op) && demand->repeats > 1)
        return operations <= MOST_OPERATIONS && reads * operations <= 1 << 24;
    return reads <= FEW_ELEMENTS && operations <= 8 * MOST_OPERATIONS &&
           (demand->repeats > 1 || operations > 4 * CHEAP);
}

static bool worth_keeping(const Plan *plan, Node *node, const Demand *demand) {
    const Value *value = value_of(plan, node);
    int large_leaves = 0;
    bool reads_wide = false;
    for (int i = 0; i < value->leaves.count; i++) {
        const Node *leaf = value->leaves.at[i];
        large_leaves += 2 * leaf->size > node->size;
        reads_wide |= leaf->size == node->size && leaf->type == TN_F32 && leaf->op != OP_STORED;
    }
    if (value->leaves.count > min64(MOST_LEAVES, plan->target.max_arguments / 4) || accumulates(node, demand))
        return true;
    if (is_only_formula(demand) && value->operations <= MOST_OPERATIONS)
        return false;
    if (!plan->target.is_cpu && cheaper_than_launch(node, value->operations, demand))
        return false;
    /* Rounded where it is made, a wide result need not be written. */
    if (value->operations > MOST_OPERATIONS || (node->op == OP_CAST && type_is_half(node->type) && reads_wide))
        return true;
    if (demand->repeats > 1 && value->operations > (node->op == OP_CAST) &&
        (large_leaves > 1 || (demand->repeats - 1) * value->operations > (value->leaves.count ? CHEAP - 1 : 1e9)))
        return true;
    if (demand->users > 1 && node->op != OP_CONCAT && (large_leaves > 1 || value->operations > CHEAP))
        return true;
    return is_short_reduction(node) && demand->scrambled && (plan->target.is_cpu || node->inputs[0]->size > 1 << 19);
}

static bool is_kept(const Plan *plan, Node *node, const Demand *demand) {
    if (node->attr.fusion == FUSED_WITHIN)
        return false;
    if (node->op == OP_STORED || node->op == OP_COPY || kind_of(node) != &task_map || is_in_place(node) ||
        demand->pinned)
        return true;
    /* Moves cost little to run, but a long chain of them makes a kernel's source deep, or exponentially long. */
    if (is_move(node) && value_of(plan, node)->moves > MOST_MOVES)
        return true;
    if ((op_is_view(node->op) && !is_trim(node)) || !node->input_count || widens(node))
        return false;
    return plan->target.fuses ? worth_keeping(plan, node, demand) : demand->repeats < 2 || node->size < 1 << 24;
}

static void choose_stored_types(Plan *plan, NodeList order) {
    for (int place = 0; place < order.count; place++)
        value_of(plan, order.at[place])->stored_type = order.at[place]->type;
    for (int i = 0; i < plan->narrow.count; i++) {
        Node *node = plan->narrow.at[i];
        if (node->op != OP_STORED && !is_in_place(node))
            value_of(plan, node)->stored_type = plan->precision == TN_PRECISION_BF16 ? TN_BF16 : TN_F16;
    }
    for (int place = 0; place < order.count; place++) {
        Node *node = order.at[place];
        bool cuts_short = node->op == OP_GEMM && gemm_of(plan, node)->schedule.instruction->operands == OPERANDS_TF32;
        for (int i = 0; i < node->input_count && cuts_short; i++) {
            const Node *operand = under_views(node->inputs[i]);
            value_of(plan, operand)->prerounded = operand->op != OP_STORED && !is_in_place(operand);
        }
    }
    /* Attention reads its rows' bits as they lie. */
    for (int place = 0; place < order.count; place++)
        for (int i = 0; i < order.at[place]->input_count && order.at[place]->op == OP_ATTENTION; i++)
            value_of(plan, under_views(order.at[place]->inputs[i]))->prerounded = false;
    for (int place = 0; place < order.count; place++) {
        Node *node = order.at[place];
        if (node->op != OP_SLICE || !is_in_place(node))
            continue;
        const Value *whole = value_of(plan, under_reshapes(node->inputs[0]));
        value_of(plan, node)->stored_type = whole->stored_type;
        value_of(plan, node)->prerounded = whole->prerounded;
    }
}

NodeList plan_materialise(Plan *plan) {
    grow_values(plan);
    NodeList order = graph_order(&plan->arena, plan->roots.at, plan->roots.count, NULL, NULL), kept = {0};
    const Demand *demands = find_demands(plan, order);
    for (int place = 0; place < order.count; place++) {
        Node *node = order.at[place];
        measure(plan, node);
        limit_arguments(plan, node);
        value_of(plan, node)->materialised = is_kept(plan, node, &demands[place]);
    }
    for (int place = 0; place < order.count; place++)
        if (value_of(plan, order.at[place])->materialised)
            LIST_PUSH(&plan->arena, kept, order.at[place]);
    choose_stored_types(plan, order);
    for (int i = 0; i < plan->roots.count; i++)
        value_of(plan, plan->roots.at[i])->target = plan->root_targets.at[i];
    return kept;
}
