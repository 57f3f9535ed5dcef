/* Each primitive on its own. */
#include "formats/onnx/export/trace.h"

#include "base/integer.h"
#include "graph/build.h"

/* The parameter that a constant is a view of, for its name. */
static const char *parameter_name(const Trace *trace, const Node *node) {
    while (node->op == OP_RESHAPE || node->op == OP_PERMUTE)
        node = node->inputs[0];
    for (int i = 0; node->op == OP_STORED && i < tn_params_count(trace->params); i++)
        if (tn_params_array(trace->params, i) == node)
            return tn_params_name(trace->params, i);
    return NULL;
}

Item *operand_as(Trace *trace, Node *node, Extent extent) {
    Item **item = &trace->traced[node->place].item;
    if (!*item)
        *item = draft_constant(&trace->draft, node, parameter_name(trace, node));
    return draft_reshape(&trace->draft, *item, extent);
}

Item *operand(Trace *trace, Node *node) {
    return operand_as(trace, node, extent_of(trace, node));
}

Item *scalar_item(Trace *trace, const Node *like, double value) {
    return draft_constant(&trace->draft, tn_full(trace->draft.job.context, like->type, TN_NO_DIMS, value), NULL);
}

static Item *uniform_value(Trace *trace, Node *node) {
    return draft_constant(&trace->draft, node_const(node->graph, node->type, TN_NO_DIMS, node->attr.value), NULL);
}

static Item *cast_item(Draft *draft, Item *item, OnnxType type) {
    return item_int(DRAFT_NODE(draft, "Cast", item->extent, item), "to", type);
}

static Item *unsupported(Trace *trace, const Node *node) {
    const char *problem =
        arena_printf(trace->draft.job.arena, "'%s' on %s", op_name(node->op), tn_dtype_name(node->type));
    return draft_problem(&trace->draft, problem, extent_of(trace, node));
}

/* ---- Elementwise ---- */

/* ONNX broadcasts by itself, so an operand need not be spread out first. */
static Item *compact_operand(Trace *trace, Node *node) {
    while (node->op == OP_BROADCAST)
        node = node->inputs[0];
    return node->op == OP_CONST ? uniform_value(trace, node) : operand(trace, node);
}

/* The part of the node's extent that the operands cover. */
static Extent covered_extent(Extent whole, Item *const *operands, int count) {
    Extent covered = {0};
    for (int i = 0; i < count; i++) {
        const Extent *own = &operands[i]->extent;
        covered.batched |= own->batched;
        for (int axis = 0; axis < own->dims.count; axis++)
            if (axis == covered.dims.count)
                dims_append(&covered.dims, own->dims.at[axis]);
            else if (own->dims.at[axis] != 1)
                covered.dims.at[axis] = whole.dims.at[axis];
    }
    return covered;
}

static Item *elementwise(Trace *trace, Node *node) {
    static const char *const names[OP_WHERE + 1] = {
        [OP_NEG] = "Neg",     [OP_ABS] = "Abs",     [OP_SQRT] = "Sqrt", [OP_EXP] = "Exp",
        [OP_EXPM1] = "Exp",   [OP_LOG] = "Log",     [OP_LOG1P] = "Log", [OP_SIN] = "Sin",
        [OP_COS] = "Cos",     [OP_TANH] = "Tanh",   [OP_ERF] = "Erf",   [OP_SIGMOID] = "Sigmoid",
        [OP_FLOOR] = "Floor", [OP_ROUND] = "Round", [OP_CAST] = "Cast", [OP_ADD] = "Add",
        [OP_SUB] = "Sub",     [OP_MUL] = "Mul",     [OP_DIV] = "Div",   [OP_REM] = "Mod",
        [OP_POW] = "Pow",     [OP_MAXIMUM] = "Max", [OP_AND] = "And",   [OP_MINIMUM] = "Min",
        [OP_OR] = "Or",       [OP_XOR] = "Xor",     [OP_LESS] = "Less", [OP_LESS_EQUAL] = "LessOrEqual",
        [OP_EQUAL] = "Equal", [OP_WHERE] = "Where"};
    Draft *draft = &trace->draft;
    if (!names[node->op] || (node->op >= OP_AND && node->op <= OP_XOR && node->type != TN_BOOL))
        return unsupported(trace, node);
    Item *operands[3];
    for (int i = 0; i < node->input_count; i++)
        operands[i] = compact_operand(trace, node->inputs[i]);
    /* ONNX gives booleans no order. */
    if ((node->op == OP_LESS || node->op == OP_LESS_EQUAL) && node->inputs[0]->type == TN_BOOL)
        for (int i = 0; i < node->input_count; i++)
            operands[i] = cast_item(draft, operands[i], ONNX_INT32);
    Extent extent = covered_extent(extent_of(trace, node), operands, node->input_count);
    Item *one = node->op == OP_LOG1P || node->op == OP_EXPM1 ? scalar_item(trace, node, 1) : NULL;
    if (node->op == OP_LOG1P)
        operands[0] = DRAFT_NODE(draft, "Add", extent, operands[0], one);
    Item *item = draft_node(draft, names[node->op], extent, operands, node->input_count);
    if (node->op == OP_EXPM1)
        item = DRAFT_NODE(draft, "Sub", extent, item, one);
    else if (node->op == OP_CAST)
        item_int(item, "to", exported_type(node->type));
    else if (node->op == OP_REM)
        item_int(item, "fmod", 1);
    return draft_expand(draft, item, extent_of(trace, node));
}

/* ---- Movement ---- */

static Item *slice(Trace *trace, Node *node) {
    Draft *draft = &trace->draft;
    const Attributes *attr = &node->attr;
    int64_t end = attr->start + attr->step * node->shape.at[attr->axis];
    Item *inputs[5] = {operand(trace, node->inputs[0])};
    int64_t settings[] = {attr->start, end < 0 ? INT64_MIN : end, attr->axis, attr->step};
    for (int i = 0; i < COUNT_OF(settings); i++)
        inputs[1 + i] = draft_ints(draft, TN_DIMS(settings[i]));
    return draft_node(draft, "Slice", extent_of(trace, node), inputs, COUNT_OF(inputs));
}

static Item *pad(Trace *trace, Node *node) {
    if (node->attr.step != 1)
        return unsupported(trace, node);
    int rank = node->shape.count, axis = node->attr.axis;
    int64_t pads[2 * TN_MAX_RANK] = {0};
    pads[axis] = node->attr.start;
    pads[rank + axis] = node->shape.at[axis] - node->attr.start - node->inputs[0]->shape.at[axis];
    tn_array *list =
        tn_from_data(trace->draft.job.context, TN_I64, TN_DIMS(2L * rank), pads, 2 * (size_t)rank * sizeof *pads);
    Item *x = operand(trace, node->inputs[0]), *amounts = draft_constant(&trace->draft, list, NULL);
    return DRAFT_NODE(&trace->draft, "Pad", extent_of(trace, node), x, amounts, uniform_value(trace, node));
}

static Item *unfold(Trace *trace, Node *node) {
    int axis = node->attr.axis;
    Node *positions = node_iota(node->graph, TN_I64, node->inputs[0]->shape.at[axis]);
    positions = node_unfold(positions, 0, node->shape.at[axis + 1], node->attr.step, node->attr.dilation);
    Item *x = operand(trace, node->inputs[0]), *indices = draft_constant(&trace->draft, positions, NULL);
    return item_int(DRAFT_NODE(&trace->draft, "Gather", extent_of(trace, node), x, indices), "axis", axis);
}

static Item *concat(Trace *trace, Node *node) {
    Item **parts = ARENA_NEW(trace->draft.job.arena, Item *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        parts[i] = operand(trace, node->inputs[i]);
    return item_int(draft_node(&trace->draft, "Concat", extent_of(trace, node), parts, node->input_count), "axis",
                    node->attr.axis);
}

/* The length of one of a node's axes as a scalar, which may follow the batch size. */
static Item *length_item(Trace *trace, const Node *node, int axis, tn_dtype type) {
    Draft *draft = &trace->draft;
    Extent whole = extent_of(trace, node), line = {TN_DIMS(whole.dims.at[axis]), whole.batched >> axis & 1};
    Item *length = draft_reshape(draft, draft_lengths(draft, line), fixed_extent(TN_NO_DIMS));
    return cast_item(draft, length, exported_type(type));
}

static bool is_checked(const Node *indices) {
    while (indices->op == OP_BROADCAST || indices->op == OP_RESHAPE)
        indices = indices->inputs[0];
    return indices->op == OP_CHECK_INDEX;
}

/* Indices that nothing checks, such as those of a sort, may lie outside the axis. That reads 0, but fails in ONNX. */
static Item *lenient_gather(Trace *trace, Node *node) {
    Draft *draft = &trace->draft;
    Extent extent = extent_of(trace, node);
    Node *values = node->inputs[0], *indices = node->inputs[1];
    Item *given = operand(trace, indices), *length = length_item(trace, values, node->attr.axis, indices->type);
    Item *last = DRAFT_NODE(draft, "Sub", length->extent, length, scalar_item(trace, indices, 1));
    Item *held = DRAFT_NODE(draft, "Max", extent, given, scalar_item(trace, indices, 0));
    held = DRAFT_NODE(draft, "Min", extent, held, last);
    Item *read = DRAFT_NODE(draft, "GatherElements", extent, operand(trace, values), held);
    item_int(read, "axis", node->attr.axis);
    Item *inside = DRAFT_NODE(draft, "Equal", extent, held, given);
    return DRAFT_NODE(draft, "Where", extent, inside, read, scalar_item(trace, node, 0));
}

static Item *gather(Trace *trace, Node *node) {
    int axis = node->attr.axis;
    Node *indices = node->inputs[1], *list = indices->op == OP_BROADCAST ? indices->inputs[0] : indices;
    bool is_list = list->size == indices->shape.at[axis] && list->shape.at[axis] == list->size;
    Extent list_extent = extent_of(trace, list);
    Item *positions =
        is_list ? operand_as(trace, list, (Extent){TN_DIMS(list_extent.dims.at[axis]), list_extent.batched >> axis})
                : operand(trace, indices);
    if (indices->type == TN_U8)
        positions = cast_item(&trace->draft, positions, ONNX_INT64);
    Item *x = operand(trace, node->inputs[0]);
    return item_int(
        DRAFT_NODE(&trace->draft, is_list ? "Gather" : "GatherElements", extent_of(trace, node), x, positions), "axis",
        axis);
}

static Item *iota(Trace *trace, Node *node) {
    Draft *draft = &trace->draft;
    Item *count = length_item(trace, node, 0, node->type);
    Item *zero = scalar_item(trace, node, 0), *one = scalar_item(trace, node, 1);
    return DRAFT_NODE(draft, "Range", extent_of(trace, node), zero, count, one);
}

/* ---- Reductions ---- */

static Item *reduction(Trace *trace, Node *node) {
    static const char *const names[] = {"ReduceSum",  "ReduceProd", "ReduceMax", "ReduceMin",
                                        "ReduceMean", NULL,         "ArgMax",    "ArgMin"};
    if (!names[node->op - OP_SUM])
        return unsupported(trace, node);
    Draft *draft = &trace->draft;
    tn_dims axes = {0};
    for (int axis = 0; axis < node->shape.count; axis++)
        if (node->attr.axes >> axis & 1)
            dims_append(&axes, axis);
    if (op_finds_position(node->op) && axes.count > 1)
        return draft_problem(draft, "argmax or argmin over several axes", extent_of(trace, node));
    Item *x = operand(trace, node->inputs[0]);
    if (node->op == OP_SUM || (draft->opset > EXPORT_OPSET && !op_finds_position(node->op))) /* axes are an input */
        return DRAFT_NODE(draft, names[node->op - OP_SUM], extent_of(trace, node), x, draft_ints(draft, axes));
    Item *item = DRAFT_NODE(draft, names[node->op - OP_SUM], extent_of(trace, node), x);
    if (!op_finds_position(node->op))
        return item_ints(item, "axes", axes);
    item_int(item, "axis", axes.at[0]);
    return node->type == TN_I64 ? item : cast_item(draft, item, exported_type(node->type));
}

Item *translate(Trace *trace, Node *node) {
    Draft *draft = &trace->draft;
    Extent extent = extent_of(trace, node);
    Item *item = translate_pattern(trace, node);
    if (item)
        return item;
    switch (node->op) {
    case OP_STOP_GRADIENT:
    case OP_CHECK_INDEX:
    case OP_COMPOSITE:
    case OP_RESHAPE: return trace->traced[node->inputs[0]->place].item;
    case OP_CONST: return draft_expand(draft, uniform_value(trace, node), extent);
    case OP_IOTA: return iota(trace, node);
    case OP_PERMUTE: return draft_transpose(draft, operand(trace, node->inputs[0]), node_order(node));
    case OP_BROADCAST: return draft_expand(draft, operand(trace, node->inputs[0]), extent);
    case OP_SLICE: return slice(trace, node);
    case OP_PAD: return pad(trace, node);
    case OP_UNFOLD: return unfold(trace, node);
    case OP_CONCAT: return concat(trace, node);
    case OP_GATHER: return is_checked(node->inputs[1]) ? gather(trace, node) : lenient_gather(trace, node);
    case OP_CONTRACT: return translate_contraction(trace, node, NULL);
    default:
        return op_is_elementwise(node->op) ? elementwise(trace, node)
               : op_is_reduction(node->op) ? reduction(trace, node)
                                           : unsupported(trace, node);
    }
}
