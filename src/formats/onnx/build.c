/* Builds nodes, subgraphs and the model's own functions. */
#include "formats/onnx/operator.h"

void build_spend(Build *build, int64_t steps) {
    if (steps > MAX_STEPS - build->steps)
        JOB_UNSUPPORTED(build->job, "the graph takes more than %d steps, with its loops unrolled", MAX_STEPS);
    if (tn_count(build->job.context, TN_COUNT_ARRAYS) - build->arrays_before > MAX_ARRAYS)
        JOB_UNSUPPORTED(build->job, "the graph takes more than %d primitives, with its loops unrolled", MAX_ARRAYS);
    build->steps += max64(steps, 0);
}

void scope_define(Build *build, Scope *scope, const char *name, Value *value) {
    if (name_map_get(&scope->values, name))
        JOB_MALFORMED(build->job, "'%s' is defined twice", name);
    name_map_set(build->job.arena, &scope->values, name, value);
}

/* Stands for a function's optional input that the caller left out. */
static const Value *left_out(void) {
    static const Value marker = {.type = ONNX_UNDEFINED};
    return &marker;
}

Value *scope_find(Build *build, const Scope *scope, const char *name) {
    for (; scope; scope = scope->outer) {
        Value *value = name_map_get(&scope->values, name);
        if (value)
            return value == left_out() ? NULL : value;
    }
    JOB_MALFORMED(build->job,
                  "'%s' is used before it is defined: it is missing, or the nodes are out of order or form "
                  "a cycle",
                  name);
}

static Value *find_result(Build *build, const Scope *scope, const char *name) {
    Value *value = scope_find(build, scope, name);
    if (!value)
        JOB_MALFORMED(build->job, "the result '%s' is an input that was left out", name);
    return value;
}

static void build_nodes(Build *build, Scope *scope, PbMessage body) {
    if (scope->depth > MAX_GRAPH_DEPTH)
        JOB_UNSUPPORTED(build->job, "subgraphs and functions are nested more than %d deep, or call themselves",
                        MAX_GRAPH_DEPTH);
    PbMessage owner = build->node;
    for (size_t i = 0; i < pb_count(body, "node"); i++)
        build_node(build, scope, pb_message_at(body, "node", i));
    build->node = owner;
}

Value **build_subgraph(Build *build, const Scope *outer, PbMessage graph, Value *const *inputs, int input_count) {
    Scope scope = {.outer = outer,
                   .caller = outer->caller,
                   .function = outer->function,
                   .opset = outer->opset,
                   .depth = outer->depth + 1};
    size_t output_count = pb_count(graph, "output");
    if (pb_count(graph, "input") != (size_t)input_count)
        JOB_MALFORMED(build->job, "its subgraph has %zu inputs, but gets %d", pb_count(graph, "input"), input_count);
    build_spend(build, 1 + (int64_t)(pb_count(graph, "initializer") + output_count) + input_count);
    for (int i = 0; i < input_count; i++)
        scope_define(build, &scope, pb_string(pb_message_at(graph, "input", (size_t)i), "name"), inputs[i]);
    for (size_t i = 0; i < pb_count(graph, "initializer"); i++) {
        PbMessage tensor = pb_message_at(graph, "initializer", i);
        scope_define(build, &scope, pb_string(tensor, "name"), value_of_tensor(build, tensor));
    }
    build_nodes(build, &scope, graph);
    Value **outputs = ARENA_NEW(build->job.arena, Value *, output_count);
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = find_result(build, &scope, pb_string(pb_message_at(graph, "output", i), "name"));
    return outputs;
}

static void inline_function(Call *call, const PbMessage *function) {
    Scope scope = {.caller = call,
                   .function = function,
                   .opset = onnx_opset_of(*function, call->opset),
                   .depth = call->scope->depth + 1};
    build_spend(call->build, (int64_t)pb_count(*function, "input"));
    for (int i = 0; (size_t)i < pb_count(*function, "input"); i++)
        scope_define(call->build, &scope, pb_string_at(*function, "input", (size_t)i),
                     call_has_input(call, i) ? call->inputs[i] : (Value *)left_out());
    build_nodes(call->build, &scope, *function);
    for (int i = 0; i < call->output_count; i++)
        if (call_wants_output(call, i))
            call->outputs[i] = find_result(call->build, &scope, pb_string_at(*function, "output", (size_t)i));
}

/* An attribute that is passed over could change the result. */
static void check_attributes(Call *call) {
    for (size_t i = 0; i < pb_count(call->node, "attribute"); i++) {
        const char *name = pb_string(pb_message_at(call->node, "attribute", i), "name");
        if (!call->known->attributes || word_position(call->known->attributes, name) < 0)
            CALL_UNSUPPORTED(call, "attribute '%s' is not supported", name);
    }
}

static void apply_operator(Call *call) {
    check_attributes(call);
    int flags = call->known->flags;
    for (int i = 0; i < call->input_count && !(flags & READS_SHAPE_ONLY); i++) {
        const Value *input = call->inputs[i];
        call->origin = input && input->origin > call->origin ? input->origin : call->origin;
        call->costly |= input && input->costly;
    }
    call->type = flags & GIVES_BOOL ? ONNX_BOOL : call_has_input(call, 0) ? call->inputs[0]->type : ONNX_FLOAT;
    tn_array *first = call->known->build(call);
    job_check(call->job);
    if (first)
        call_output(call, 0, first, call->type);
}

static void define_outputs(Call *call, Scope *scope) {
    Build *build = call->build;
    for (int i = 0; i < call->output_count; i++) {
        if (!call_wants_output(call, i))
            continue;
        Value *value = call->outputs[i];
        if (!value)
            CALL_UNSUPPORTED(call, "output %d is not supported", i);
        if (build->batch && value->origin == FROM_INPUTS && (!value->shape.count || value->shape.at[0] != build->batch))
            CALL_UNSUPPORTED(call, "the batch doesn't stay on the first axis");
        scope_define(build, scope, pb_string_at(call->node, "output", (size_t)i), value);
    }
}

void build_node(Build *build, Scope *scope, PbMessage node) {
    build->node = node;
    Call call = {.build = build,
                 .job = build->job,
                 .scope = scope,
                 .node = node,
                 .known = operator_for(node),
                 .opset = scope->opset,
                 .input_count = (int)pb_count(node, "input"),
                 .output_count = (int)pb_count(node, "output")};
    build_spend(build, 1 + (call.input_count + call.output_count + (int64_t)pb_count(node, "attribute")) / 8);
    if (call.output_count == 0)
        CALL_MALFORMED(&call, "it has no outputs");
    call.inputs = ARENA_NEW(build->job.arena, Value *, call.input_count);
    call.outputs = ARENA_NEW(build->job.arena, Value *, call.output_count);
    for (int i = 0; i < call.input_count; i++) {
        const char *name = pb_string_at(node, "input", (size_t)i);
        call.inputs[i] = *name ? scope_find(build, scope, name) : NULL;
    }
    const PbMessage *function = call.known ? NULL : onnx_function_for(build->job, build->net, node);
    if (call.known)
        apply_operator(&call);
    else if (function)
        inline_function(&call, function);
    define_outputs(&call, scope);
}
