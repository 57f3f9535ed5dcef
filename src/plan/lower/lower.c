#include "plan/lower/lower.h"

#include "plan/lower/attention.h"
#include "plan/lower/recurrent.h"

/* A sequence's parts are used in place, so that its steps share their kernels. */
enum { MOST_INLINED_PARTS = 32, NARROW_ELEMENTS = 1 << 16 };

Node *placed_in_order(const Placed *placed, tn_dims order) {
    tn_dims positions = inverse_order(placed->order);
    for (int axis = 0; axis < order.count; axis++)
        order.at[axis] = positions.at[order.at[axis]];
    return node_permute(placed->node, order);
}

Node *shared_copy(Node *node, bool is_operand) {
    Node *base = under_reshapes(node);
    Attributes attr = {.is_operand = is_operand};
    return node_reshape(graph_node(node->graph, OP_COPY, base->type, base->shape, &base, 1, &attr), node->shape);
}

Node *in_memory(Node *node) {
    const Node *base = under_reshapes(node);
    bool is_formula = base->op == OP_CONST || base->op == OP_IOTA || op_is_view(base->op) || base->op == OP_CONCAT;
    return is_formula && !is_in_place(base) ? shared_copy(node, false) : node;
}

static Node *leaf_like(Plan *plan, const Node *node) {
    return graph_node(&plan->graph, node->op, node->type, node->shape, NULL, 0, &node->attr);
}

static Placed lower_leaf(Plan *plan, const Node *node) {
    Placed result = {.node = leaf_like(plan, node), .order = identity_order(node->shape.count)};
    if (node->op == OP_STORED) {
        result.node->storage = node->storage;
        LIST_PUSH(&plan->arena, plan->stored, result.node);
        result.distinct = node->size;
        result.claim = CLAIM_ORDINARY;
        result.width = node->type == TN_F32 ? WIDTH_FULL : WIDTH_ANY;
    }
    return result;
}

static const Placed *strongest(const Placed *placed, const Node *node) {
    const Placed *best = &placed[node->inputs[0]->place];
    for (int i = 1; i < node->input_count; i++) {
        const Placed *other = &placed[node->inputs[i]->place];
        if (other->distinct > best->distinct || (other->distinct == best->distinct && other->claim > best->claim))
            best = other;
    }
    return best;
}

static Placed lower_elementwise(const Placed *placed, const Node *node) {
    Placed result = *strongest(placed, node);
    Node *in[3] = {0};
    result.origin = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const Placed *input = &placed[node->inputs[i]->place];
        in[i] = placed_in_order(input, result.order);
        Node *origin = under_reshapes(in[i]) == under_reshapes(input->node) ? input->origin : in[i];
        if (input->distinct < node->size)
            continue;
        if (origin && (!result.origin || origin->id > result.origin->id))
            result.origin = origin;
        result.width = input->width > result.width ? input->width : result.width;
        result.is_unpacked |= input->is_unpacked;
    }
    if (node->op == OP_STOP_GRADIENT || node->op == OP_CHECK_INDEX)
        result.node = in[0];
    else if (node->op == OP_CAST)
        result.node = node_cast(in[0], node->type);
    else if (node->op == OP_WHERE)
        result.node = node_where(in[0], in[1], in[2]);
    else
        result.node = node->input_count == 1 ? node_unary(node->op, in[0]) : node_binary(node->op, in[0], in[1]);
    return result;
}

static tn_dims shape_in_order(tn_dims shape, tn_dims order) {
    for (int axis = 0; axis < order.count; axis++)
        order.at[axis] = shape.at[order.at[axis]];
    return order;
}

/* The order of a reshaped array's axes, if only axes that are neighbours in memory merge. An axis is known by the
 * number of elements before it, which reshaping keeps. */
static bool reshaped_order(tn_dims from, tn_dims from_order, tn_dims to, tn_dims *order) {
    *order = TN_NO_DIMS;
    for (int axis = 0; axis < to.count; axis++)
        if (to.at[axis] == 1)
            dims_append(order, axis);
    for (int i = 0; i < from.count;) {
        int64_t begin = dims_product(&from, 0, (int)from_order.at[i]), end = begin;
        while (i < from.count &&
               (from.at[from_order.at[i]] == 1 || dims_product(&from, 0, (int)from_order.at[i]) == end))
            end *= from.at[from_order.at[i++]];
        int64_t covered = begin;
        for (int axis = 0; axis < to.count && covered < end; axis++)
            if (to.at[axis] > 1 && dims_product(&to, 0, axis) == covered) {
                dims_append(order, axis);
                covered *= to.at[axis];
            }
        if (covered != end)
            return false;
    }
    return true;
}

static Placed lower_reshape(const Node *node, Placed x) {
    tn_dims order;
    if (!reshaped_order(node->inputs[0]->shape, x.order, node->shape, &order)) {
        x.origin = x.node = placed_in_order(&x, identity_order(x.order.count));
        order = identity_order(node->shape.count);
    }
    x.node = node_reshape(x.node, shape_in_order(node->shape, order));
    x.order = order;
    return x;
}

static tn_dims with_first(tn_dims order, int axis) {
    return dims_insert(dims_remove(order, position_of(order, axis)), 0, axis);
}

static Placed lower_sequence_slice(const Node *node, Placed x) {
    tn_dims order = with_first(x.order, node->attr.axis);
    Node *whole = in_memory(placed_in_order(&x, order));
    x.order = order;
    x.node = graph_node(whole->graph, OP_SLICE, node->type, shape_in_order(node->shape, order), &whole, 1,
                        &(Attributes){.start = node->attr.start, .step = 1, .in_place = true});
    return x;
}

/* A slice that lies within one part of a concatenation needs none of the others. */
static Node *slice_of_parts(Node *x, int axis, int64_t start, int64_t step, int64_t length) {
    bool has_parts = x->op == OP_CONCAT && !is_in_place(x) && x->attr.axis == axis && step == 1;
    for (int64_t i = 0, first = 0; has_parts && i < x->input_count; first += x->inputs[i++]->shape.at[axis])
        if (start >= first && start + length <= first + x->inputs[i]->shape.at[axis])
            return node_slice(x->inputs[i], axis, start - first, 1, length);
    return node_slice(x, axis, start, step, length);
}

static Placed lower_view(const Node *node, Placed x) {
    const Attributes *attr = &node->attr;
    /* An axis of length 1 has no place in memory yet. Padded, it takes its own, unless the data lies in another order.
     */
    bool grows = node->op == OP_PAD && node->inputs[0]->shape.at[attr->axis] == 1;
    Node *unmoved = grows ? placed_in_order(&x, identity_order(x.order.count)) : NULL;
    if (grows && under_reshapes(unmoved) == under_reshapes(x.node)) {
        x.node = unmoved;
        x.order = identity_order(x.order.count);
    }
    int axis = position_of(x.order, attr->axis);
    int64_t length = node->shape.at[attr->axis];
    if (node->op == OP_SLICE && attr->step == 1 && x.slices > FEW_PARTS && x.distinct)
        return lower_sequence_slice(node, x);
    if (node->op == OP_SLICE) {
        x.node = slice_of_parts(x.node, axis, attr->start, attr->step, length);
    } else if (node->op == OP_PAD) {
        Attributes moved = *attr;
        moved.axis = axis;
        x.node =
            graph_node(x.node->graph, OP_PAD, node->type, shape_in_order(node->shape, x.order), &x.node, 1, &moved);
    } else {
        x.node = node_unfold(x.node, axis, node->shape.at[attr->axis + 1], attr->step, attr->dilation);
        for (int i = 0; i < x.order.count; i++)
            x.order.at[i] += x.order.at[i] > attr->axis;
        x.order = dims_insert(x.order, axis + 1, attr->axis + 1);
    }
    return x;
}

static Placed lower_concat(Plan *plan, const Placed *placed, const Node *node) {
    Placed result = *strongest(placed, node);
    tn_dims shape = shape_in_order(node->shape, result.order);
    bool leads = dims_product(&shape, 0, position_of(result.order, node->attr.axis)) == 1;
    bool in_place = node->input_count > (leads ? FEW_PARTS : MOST_INLINED_PARTS);
    if (in_place)
        result.order = with_first(result.order, node->attr.axis);
    Node **parts = ARENA_NEW(&plan->arena, Node *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        parts[i] = placed_in_order(&placed[node->inputs[i]->place], result.order);
        parts[i] = in_place ? unique_copy(plan, parts[i]) : parts[i];
    }
    result.node = graph_node(&plan->graph, OP_CONCAT, node->type, shape_in_order(node->shape, result.order), parts,
                             node->input_count,
                             &(Attributes){.axis = position_of(result.order, node->attr.axis), .in_place = in_place});
    result.width = in_place ? WIDTH_ANY : result.width;
    return result;
}

static Placed lower_indexing(const Node *node, Placed x, const Placed *indices) {
    int axis = position_of(x.order, node->attr.axis);
    Node *picks = placed_in_order(indices, x.order);
    x.node = node->op == OP_GATHER
                 ? node_gather(x.node, picks, axis)
                 : node_cast(node_scatter(widened(x.node), picks, axis, node->shape.at[node->attr.axis]), node->type);
    x.width = WIDTH_ANY;
    return x;
}

static Placed lower_unpack(const Node *node, Placed bytes) {
    bytes.node = in_memory(bytes.node);
    bytes.node = graph_node(bytes.node->graph, OP_UNPACK, node->type, node->shape, &bytes.node, 1, &node->attr);
    return bytes;
}

/* The operations whose every element is new. */
static Placed lower_other(Plan *plan, Placed *placed, const Node *node) {
    Placed *first = &placed[node->inputs[0]->place], *last = &placed[node->inputs[node->input_count - 1]->place];
    if (op_is_view(node->op))
        return lower_view(node, *first);
    if (op_is_reduction(node->op))
        return lower_reduction(plan, node, first);
    switch (node->op) {
    case OP_CONCAT: return lower_concat(plan, placed, node);
    case OP_UNPACK: return lower_unpack(node, *first);
    case OP_FOLD: return lower_fold(plan, node, first);
    case OP_CONTRACT: return lower_contraction(plan, node, placed);
    default: return lower_indexing(node, *first, last);
    }
}

static bool is_fused(const Plan *plan, const Node *node) {
    return node->op == OP_COMPOSITE && (node->attr.cell ? recurrent_is_fused : attention_is_fused)(plan, node);
}

static Placed lower_node(Plan *plan, Placed *placed, const Node *node) {
    if (!node->input_count)
        return lower_leaf(plan, node);
    if (op_is_elementwise(node->op))
        return lower_elementwise(placed, node);
    Placed x = placed[node->inputs[0]->place];
    if (node->op == OP_COMPOSITE)
        return is_fused(plan, node) ? (node->attr.cell ? lower_recurrent : lower_attention)(plan, node, placed) : x;
    if (node->op == OP_RESHAPE)
        return lower_reshape(node, x);
    if (node->op == OP_PERMUTE) {
        tn_dims moved = inverse_order(node_order(node));
        for (int axis = 0; axis < x.order.count; axis++)
            x.order.at[axis] = moved.at[x.order.at[axis]];
        return x;
    }
    if (node->op == OP_BROADCAST) {
        x.node = node_broadcast(x.node, shape_in_order(node->shape, x.order));
        x.origin = NULL;
        x.width = x.width == WIDTH_FULL ? WIDTH_ANY : x.width;
        return x;
    }
    x = lower_other(plan, placed, node);
    x.is_unpacked = node->op == OP_UNPACK || (x.is_unpacked && (node->op == OP_SLICE || node->op == OP_PAD));
    x.distinct = node->size;
    x.origin = under_reshapes(x.node);
    x.origin = x.origin->op == OP_CAST ? under_reshapes(x.origin->inputs[0]) : x.origin;
    return x;
}

static void note_width(Plan *plan, const Placed *placed) {
    Node *node = under_reshapes(placed->node);
    bool mixed = plan->precision == TN_PRECISION_BF16 || plan->precision == TN_PRECISION_FP16;
    if (mixed && placed->width == WIDTH_NARROW && node->type == TN_F32 && node->size >= NARROW_ELEMENTS)
        LIST_PUSH(&plan->arena, plan->narrow, node);
}

/* A composite needs its primitives, or the inputs of its own kernel. */
static bool *find_needed(Plan *plan, NodeList order, NodeList ends) {
    bool *needed = ARENA_NEW(&plan->arena, bool, order.count);
    for (int i = 0; i < ends.count; i++)
        needed[ends.at[i]->place] = true;
    for (int place = order.count - 1; place >= 0; place--) {
        const Node *node = order.at[place];
        int first_own = needed[place] && is_fused(plan, node) ? node->attr.cell ? 1 : COMPOSITE_BIAS : 0;
        for (int i = 0; i < node->input_count && needed[place]; i++)
            needed[node->inputs[i]->place] |= first_own ? i >= first_own : i < value_inputs(node);
    }
    return needed;
}

void plan_lower(Plan *plan, const Assignment *assignments, int count) {
    NodeList ends = {0};
    for (int i = 0; i < count; i++)
        if (assignments[i].value->size && assignments[i].value != assignments[i].target) {
            LIST_PUSH(&plan->arena, ends, assignments[i].target);
            LIST_PUSH(&plan->arena, ends, assignments[i].value);
        }
    NodeList order = graph_order(&plan->arena, ends.at, ends.count, NULL, NULL);
    Placed *placed = ARENA_NEW(&plan->arena, Placed, order.count);
    const bool *needed = find_needed(plan, order, ends);
    for (int place = 0; place < order.count; place++)
        if (needed[place] && order.at[place]->op == OP_SLICE)
            placed[order.at[place]->inputs[0]->place].slices++;
    for (int i = 0; i < ends.count; i += 2)
        LIST_PUSH(&plan->arena, plan->root_targets, leaf_like(plan, ends.at[i]));
    for (int place = 0; place < order.count; place++) {
        if (!needed[place])
            continue;
        int slices = placed[place].slices;
        placed[place] = lower_node(plan, placed, order.at[place]);
        placed[place].slices = slices;
        placed[place].meets_transposed = false;
        note_width(plan, &placed[place]);
    }
    for (int i = 0; i < ends.count; i += 2) {
        const Placed *value = &placed[ends.at[i + 1]->place];
        LIST_PUSH(&plan->arena, plan->roots,
                  unique_copy(plan, placed_in_order(value, identity_order(value->order.count))));
    }
}
