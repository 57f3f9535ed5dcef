/* Branches and loops, which are decided and unrolled while the graph is built, and sequences of tensors. */
#include "formats/onnx/operator.h"

#include <string.h>

typedef LIST(Value *) Values;

static PbMessage graph_attribute(Call *call, const char *name, int outputs) {
    PbMessage attribute;
    if (!call_attribute(call, name, ATTRIBUTE_GRAPH, &attribute))
        CALL_MALFORMED(call, "attribute '%s' is missing", name);
    PbMessage graph = pb_message(attribute, "g");
    if (pb_count(graph, "output") < (size_t)outputs)
        CALL_MALFORMED(call, "'%s' needs %d outputs", name, outputs);
    return graph;
}

static bool is_true(Call *call, Value *value) {
    const void *contents = value_contents(call->build, value);
    if (shape_count(value->shape) != 1)
        CALL_MALFORMED(call, "a condition must be one value");
    return element_as_real(contents, onnx_type_info(value->type).carrier, 0) != 0;
}

static tn_array *branch(Call *call) {
    const char *name = is_true(call, call_value(call, 0)) ? "then_branch" : "else_branch";
    call->outputs = build_subgraph(call->build, call->scope, graph_attribute(call, name, call->output_count), NULL, 0);
    return NULL;
}

/* Sets an output to the values joined along an axis, which may be a new one. */
static void join(Call *call, int index, Value *const *values, int count, int64_t given_axis, bool new_axis) {
    if (count == 0)
        CALL_UNSUPPORTED(call, "output %d would join no values, so its shape is unknown", index);
    int axis = call_axis(call, given_axis, values[0]->shape.count + new_axis);
    tn_array **parts = ARENA_NEW(call->job.arena, tn_array *, count);
    for (int i = 0; i < count; i++) {
        parts[i] = value_array(call->build, values[i]);
        parts[i] = new_axis ? insert_axis(call, parts[i], axis) : parts[i];
        call->origin = values[i]->origin > call->origin ? values[i]->origin : call->origin;
        call->costly |= values[i]->costly;
    }
    call_output(call, index, tn_concat(parts, count, axis), values[0]->type);
}

static Value *part_of(Call *call, const Value *whole, tn_array *part) {
    Value *value = value_of_array(call->build, part, whole->type, whole->origin);
    value->costly = whole->costly;
    return value;
}

static Value *scalar_value(Call *call, int64_t number, OnnxType type) {
    return value_of_contents(call->build, arena_copy(call->job.arena, &number, sizeof number), type, TN_NO_DIMS);
}

/* The body takes the trip's number, the condition and the state; it gives the condition, the state and the rest. */
static tn_array *loop(Call *call) {
    int count = (int)max64(call->input_count, 2), carried = count - 2;
    PbMessage body = graph_attribute(call, "body", 1 + (int)max64(call->output_count, carried));
    int64_t trips = call_read_int(call, 0, INT64_MAX);
    Value **inputs = ARENA_NEW(call->job.arena, Value *, count);
    Values *collected = ARENA_NEW(call->job.arena, Values, call->output_count);
    inputs[1] = call_has_input(call, 1) ? call->inputs[1] : scalar_value(call, 1, ONNX_BOOL);
    for (int i = 2; i < count; i++)
        inputs[i] = call_value(call, i);
    for (int64_t trip = 0; trip < trips && (!call_has_input(call, 1) || is_true(call, inputs[1])); trip++) {
        inputs[0] = scalar_value(call, trip, ONNX_INT64);
        Value **outputs = build_subgraph(call->build, call->scope, body, inputs, count);
        memcpy(inputs + 1, outputs, (size_t)(1 + carried) * sizeof(Value *));
        /* Otherwise, each reading of the condition would go through all the trips so far. */
        for (int i = 2; i < count && inputs[1]->origin != FROM_CONSTANTS && call->build->pass->once; i++)
            if (inputs[i]->type != ONNX_UNDEFINED)
                value_contents(call->build, inputs[i]);
        for (int i = carried; i < call->output_count; i++)
            LIST_PUSH(call->job.arena, collected[i], outputs[1 + i]);
    }
    for (int i = 0; i < call->output_count; i++)
        if (i < carried)
            call->outputs[i] = inputs[2 + i];
        else
            join(call, i, collected[i].at, collected[i].count, 0, true);
    return NULL;
}

static int64_t list_item(Call *call, const char *name, int index) {
    PbMessage attribute;
    return call_attribute(call, name, ATTRIBUTE_INTS, &attribute) ? pb_int_at(attribute, "ints", (size_t)index) : 0;
}

/* Scanned input `index` with time on its first axis, in the order of the scan. */
static tn_array *scanned_input(Call *call, int carried, int index) {
    tn_array *x = value_array(call->build, call_value(call, carried + index));
    x = move_axis(x, call_axis(call, list_item(call, "scan_input_axes", index), tn_rank(x)), 0);
    return list_item(call, "scan_input_directions", index) ? tn_slice(x, 0, -1, INT64_MIN, -1) : x;
}

static tn_array *scan(Call *call) {
    if (call->opset < 9)
        CALL_UNSUPPORTED(call, "its form in opset 8, with a batch axis, is not supported");
    int carried = call->input_count - (int)call_positive(call, "num_scan_inputs");
    if (carried < 0)
        CALL_MALFORMED(call, "it has fewer inputs than num_scan_inputs");
    PbMessage body = graph_attribute(call, "body", (int)max64(call->output_count, carried));
    int64_t steps = tn_dim(scanned_input(call, carried, 0), 0);
    build_spend(call->build, min64(steps, MAX_STEPS) * call->output_count);
    Value **inputs = ARENA_NEW(call->job.arena, Value *, call->input_count);
    Value **collected = ARENA_NEW(call->job.arena, Value *, steps * call->output_count);
    for (int i = 0; i < carried; i++)
        inputs[i] = call_value(call, i);
    for (int64_t step = 0; step < steps; step++) {
        for (int i = carried; i < call->input_count; i++)
            inputs[i] = part_of(call, call_value(call, i), take_at(scanned_input(call, carried, i - carried), 0, step));
        Value **outputs = build_subgraph(call->build, call->scope, body, inputs, call->input_count);
        memcpy(inputs, outputs, (size_t)carried * sizeof(Value *));
        for (int i = carried; i < call->output_count; i++)
            collected[i * steps + (list_item(call, "scan_output_directions", i - carried) ? steps - 1 - step : step)] =
                outputs[i];
    }
    for (int i = 0; i < call->output_count; i++)
        if (i < carried)
            call->outputs[i] = inputs[i];
        else
            join(call, i, collected + i * steps, (int)steps, list_item(call, "scan_output_axes", i - carried), true);
    return NULL;
}

/* ---- Sequences ---- */

/* Makes the first output a sequence, and returns its items to be set. */
static Value **new_sequence(Call *call, int64_t count) {
    build_spend(call->build, count / 64);
    Value *sequence = ARENA_NEW(call->job.arena, Value, 1);
    sequence->items = ARENA_NEW(call->job.arena, Value *, count);
    sequence->item_count = (int)count;
    call->outputs[0] = sequence;
    return sequence->items;
}

static const Value *sequence_input(Call *call) {
    if (call_value(call, 0)->type != ONNX_UNDEFINED)
        CALL_MALFORMED(call, "input 0 must be a sequence");
    return call->inputs[0];
}

/* A position from input `index`, counted from the first item, and at most `last`, which is the default. */
static int position_input(Call *call, int index, int last) {
    int64_t given = call_read_int(call, index, last), count = call->inputs[0]->item_count;
    int64_t position = given < 0 ? given + count : given;
    if (position < 0 || position > last)
        CALL_MALFORMED(call, "position %lld is outside a sequence of %lld", (long long)given, (long long)count);
    return (int)position;
}

static tn_array *sequence_construct(Call *call) {
    Value **items = new_sequence(call, call->input_count);
    for (int i = 0; i < call->input_count; i++)
        items[i] = call_value(call, i);
    return NULL;
}

static tn_array *sequence_insert(Call *call) {
    const Value *old = sequence_input(call);
    int position = position_input(call, 2, old->item_count);
    Value **items = new_sequence(call, old->item_count + 1);
    for (int i = 0; i <= old->item_count; i++)
        items[i] = i == position ? call_value(call, 1) : old->items[i - (i > position)];
    return NULL;
}

static tn_array *sequence_erase(Call *call) {
    const Value *old = sequence_input(call);
    int position = position_input(call, 1, old->item_count - 1);
    Value **items = new_sequence(call, old->item_count - 1);
    for (int i = 0; i < old->item_count - 1; i++)
        items[i] = old->items[i + (i >= position)];
    return NULL;
}

static tn_array *sequence_at(Call *call) {
    const Value *sequence = sequence_input(call);
    call->outputs[0] = sequence->items[position_input(call, 1, sequence->item_count - 1)];
    return NULL;
}

static tn_array *sequence_length(Call *call) {
    call->outputs[0] = scalar_value(call, sequence_input(call)->item_count, ONNX_INT64);
    return NULL;
}

static tn_array *split_to_sequence(Call *call) {
    tn_array *x = value_array(call->build, call_value(call, 0));
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    bool listed = call_has_input(call, 1) && call->inputs[1]->shape.count > 0;
    bool keep = call_has_input(call, 1) || call_int(call, "keepdims", 1);
    Ints sizes = listed ? call_read_ints(call, 1) : (Ints){0};
    int64_t length = tn_dim(x, axis), chunk = listed ? 1 : max64(call_read_int(call, 1, 1), 1);
    int64_t count = listed ? sizes.count : ceil_div(length, chunk), start = 0;
    build_spend(call->build, count);
    Value **items = new_sequence(call, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t size = clamp64(listed ? sizes.at[i] : chunk, 0, length - start);
        items[i] =
            part_of(call, call->inputs[0], keep ? tn_slice(x, axis, start, start + size, 1) : take_at(x, axis, i));
        start += size;
    }
    return NULL;
}

static tn_array *concat_from_sequence(Call *call) {
    const Value *sequence = sequence_input(call);
    build_spend(call->build, sequence->item_count);
    join(call, 0, sequence->items, sequence->item_count, call_int(call, "axis", 0), call_int(call, "new_axis", 0) != 0);
    return NULL;
}

/* ---- Optional values: one that is there is the value itself ---- */

static tn_array *optional_element(Call *call) {
    if (!call_has_input(call, 0))
        CALL_UNSUPPORTED(call, "an empty optional value is not supported");
    call->outputs[0] = call->inputs[0];
    return NULL;
}

static tn_array *optional_has_element(Call *call) {
    call->outputs[0] = scalar_value(call, call_has_input(call, 0), ONNX_BOOL);
    return NULL;
}

const Operator control_operators[] = {
    {"If", branch, .attributes = "then_branch else_branch"},
    {"Loop", loop, .attributes = "body"},
    {"Scan", scan,
     .attributes =
         "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
    {"SequenceEmpty", sequence_construct, .attributes = "dtype"},
    {"SequenceConstruct", .build = sequence_construct},
    {"SequenceInsert", .build = sequence_insert},
    {"SequenceErase", .build = sequence_erase},
    {"SequenceAt", .build = sequence_at},
    {"SequenceLength", .build = sequence_length},
    {"SplitToSequence", split_to_sequence, .attributes = "axis keepdims"},
    {"ConcatFromSequence", concat_from_sequence, .attributes = "axis new_axis"},
    {"Optional", optional_element, .attributes = "type"},
    {"OptionalGetElement", .build = optional_element},
    {"OptionalHasElement", .build = optional_has_element},
    {.name = NULL},
};
