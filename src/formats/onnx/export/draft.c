#include "formats/onnx/export/draft.h"

OnnxType exported_type(tn_dtype dtype) {
    return type_is_real(dtype) ? ONNX_FLOAT : onnx_type_of(dtype);
}

bool extents_equal(Extent a, Extent b) {
    return a.batched == b.batched && dims_equal(a.dims, b.dims);
}

static Item *new_item(Draft *draft, Extent extent) {
    Item *item = ARENA_NEW(draft->job.arena, Item, 1);
    item->extent = extent;
    LIST_PUSH(draft->job.arena, draft->items, item);
    return item;
}

/* Gives the item its wish, or a name like it that is still free. */
static void claim_name(Draft *draft, Item *item) {
    const char *wish = item->name && *item->name ? item->name : item->op_type ? item->op_type : "constant";
    item->name = wish;
    for (int number = draft->names.values.count; name_map_get(&draft->names, item->name); number++)
        item->name = arena_printf(draft->job.arena, "%s_%d", wish, number);
    name_map_set(draft->job.arena, &draft->names, item->name, item);
}

static DraftPort new_port(Draft *draft, Item *item, const char *name, tn_dtype dtype) {
    item->name = name;
    item->is_port = item->is_needed = true;
    claim_name(draft, item);
    return (DraftPort){item, exported_type(dtype)};
}

Item *draft_input(Draft *draft, const char *name, tn_dtype dtype, Extent extent) {
    Item *item = new_item(draft, extent);
    LIST_PUSH(draft->job.arena, draft->inputs, new_port(draft, item, name, dtype));
    return item;
}

void draft_output(Draft *draft, const char *name, tn_dtype dtype, Item *item) {
    if (item->is_port || !item->op_type)
        item = DRAFT_NODE(draft, "Identity", item->extent, item);
    LIST_PUSH(draft->job.arena, draft->outputs, new_port(draft, item, name, dtype));
}

Item *draft_constant(Draft *draft, tn_array *x, const char *name) {
    job_check(draft->job);
    Item *item = new_item(draft, fixed_extent(tn_shape(x)));
    item->array = x;
    item->name = name;
    return item;
}

Item *draft_ints(Draft *draft, tn_dims values) {
    size_t bytes = (size_t)values.count * sizeof(int64_t);
    return draft_constant(draft, tn_from_data(draft->job.context, TN_I64, TN_DIMS(values.count), values.at, bytes),
                          NULL);
}

Item *draft_node(Draft *draft, const char *op_type, Extent extent, Item *const *inputs, int count) {
    Item *item = new_item(draft, extent);
    item->op_type = op_type;
    item->inputs = arena_copy(draft->job.arena, inputs, (size_t)count * sizeof(Item *));
    item->input_count = count;
    return item;
}

Item *draft_problem(Draft *draft, const char *problem, Extent extent) {
    Item *item = new_item(draft, extent);
    item->problem = problem;
    return item;
}

Item *item_int(Item *item, const char *name, int64_t value) {
    item->attributes[item->attribute_count++] = (ItemAttribute){name, TN_DIMS(value), false};
    return item;
}

Item *item_ints(Item *item, const char *name, tn_dims values) {
    item->attributes[item->attribute_count++] = (ItemAttribute){name, values, true};
    return item;
}

Item *draft_lengths(Draft *draft, Extent extent) {
    if (!extent.batched)
        return draft_ints(draft, extent.dims);
    tn_dims factors = extent.dims, fixed = extent.dims;
    for (int axis = 0; axis < extent.dims.count; axis++)
        (extent.batched >> axis & 1 ? &fixed : &factors)->at[axis] = 0;
    Extent list = fixed_extent(TN_DIMS(extent.dims.count));
    Item *batch = item_int(DRAFT_NODE(draft, "Shape", fixed_extent(TN_DIMS(1)), draft->inputs.at[0].item), "end", 1);
    Item *factor_list = draft_ints(draft, factors), *fixed_list = draft_ints(draft, fixed);
    Item *scaled = DRAFT_NODE(draft, "Mul", list, batch, factor_list);
    return DRAFT_NODE(draft, "Add", list, scaled, fixed_list);
}

Item *draft_reshape(Draft *draft, Item *item, Extent extent) {
    if (extents_equal(item->extent, extent))
        return item;
    if (item->array)
        return draft_constant(draft, tn_reshape(item->array, extent.dims), item->name);
    Extent wanted = extent;
    for (int axis = 0; axis < extent.dims.count; axis++)
        if (extent.batched == 1u << axis) {
            wanted.dims.at[axis] = -1;
            wanted.batched = 0;
        }
    Item *lengths = draft_lengths(draft, wanted);
    return DRAFT_NODE(draft, "Reshape", extent, item, lengths);
}

Item *draft_expand(Draft *draft, Item *item, Extent extent) {
    if (extents_equal(item->extent, extent))
        return item;
    Item *lengths = draft_lengths(draft, extent);
    return DRAFT_NODE(draft, "Expand", extent, item, lengths);
}

Item *draft_transpose(Draft *draft, Item *item, tn_dims order) {
    Extent extent = {.dims.count = order.count};
    for (int axis = 0; axis < order.count; axis++) {
        extent.dims.at[axis] = item->extent.dims.at[order.at[axis]];
        extent.batched |= (item->extent.batched >> order.at[axis] & 1) << axis;
    }
    return item_ints(DRAFT_NODE(draft, "Transpose", extent, item), "perm", order);
}

/* ---- Writing ---- */

/* Inputs come before their users, so one pass backwards finds all that is needed. */
static void find_needed(Draft *draft) {
    for (int i = draft->items.count - 1; i >= 0; i--) {
        Item *item = draft->items.at[i];
        if (item->is_needed && item->problem)
            JOB_UNSUPPORTED(draft->job, "the net can't be written as ONNX, since it uses %s", item->problem);
        for (int j = 0; j < item->input_count; j++)
            item->inputs[j]->is_needed |= item->is_needed;
    }
    for (int i = 0; i < draft->items.count; i++)
        if (draft->items.at[i]->is_needed && !draft->items.at[i]->is_port)
            claim_name(draft, draft->items.at[i]);
}

static void put_node(PbWriter *writer, const Item *item) {
    pb_begin(writer, "node");
    for (int i = 0; i < item->input_count; i++)
        pb_put_string(writer, "input", item->inputs[i]->name);
    pb_put_string(writer, "output", item->name);
    pb_put_string(writer, "op_type", item->op_type);
    for (const ItemAttribute *attribute = item->attributes; attribute < item->attributes + item->attribute_count;
         attribute++) {
        pb_begin(writer, "attribute");
        pb_put_string(writer, "name", attribute->name);
        for (int i = 0; i < attribute->values.count; i++)
            pb_put_int(writer, attribute->is_list ? "ints" : "i", attribute->values.at[i]);
        pb_put_int(writer, "type", attribute->is_list ? ATTRIBUTE_INTS : ATTRIBUTE_INT);
        pb_end(writer);
    }
    pb_end(writer);
}

static void put_initializer(Draft *draft, PbWriter *writer, const Item *item) {
    OnnxTensor tensor = {item->name, exported_type(tn_type(item->array)), item->extent.dims,
                         .count = tn_size(item->array)};
    pb_begin(writer, "initializer");
    onnx_put_tensor(draft->job, writer, &tensor, item->array);
    pb_end(writer);
}

static void put_port(PbWriter *writer, const char *side, DraftPort given) {
    Extent extent = given.item->extent;
    Port port = {given.item->name, given.type, true, extent.dims,
                 .names_batch = extent.batched & 1 && extent.dims.at[0] == 1};
    for (int axis = 0; axis < port.shape.count; axis++)
        port.shape.at[axis] = extent.batched >> axis & 1 ? -1 : port.shape.at[axis];
    onnx_put_port(writer, side, &port);
}

void draft_write(Draft *draft, const char *name, PbWriter *writer) {
    find_needed(draft);
    pb_put_int(writer, "ir_version", draft->opset == BLOCKS_OPSET ? BLOCKS_IR_VERSION : EXPORT_IR_VERSION);
    pb_put_string(writer, "producer_name", "tenon");
    pb_put_string(writer, "producer_version", TN_VERSION);
    pb_begin(writer, "graph");
    for (int i = 0; i < draft->items.count; i++)
        if (draft->items.at[i]->is_needed && draft->items.at[i]->op_type)
            put_node(writer, draft->items.at[i]);
    pb_put_string(writer, "name", name);
    for (int i = 0; i < draft->items.count; i++)
        if (draft->items.at[i]->is_needed && draft->items.at[i]->array)
            put_initializer(draft, writer, draft->items.at[i]);
    for (int i = 0; i < draft->inputs.count; i++)
        put_port(writer, "input", draft->inputs.at[i]);
    for (int i = 0; i < draft->outputs.count; i++)
        put_port(writer, "output", draft->outputs.at[i]);
    pb_end(writer);
    pb_begin(writer, "opset_import");
    pb_put_string(writer, "domain", "");
    pb_put_int(writer, "version", draft->opset);
    pb_end(writer);
}
