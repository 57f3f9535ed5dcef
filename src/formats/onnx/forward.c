/* One pass over the main graph: binds inputs and weights, and copes with a batch size that the file fixes. */
#include "formats/onnx/operator.h"
#include "formats/onnx/small_reals.h"

/* ---- Inputs ---- */

static bool shape_fits(const Port *port, tn_dims shape) {
    bool fits = port->shape.count == shape.count;
    for (int axis = 0; fits && axis < shape.count; axis++)
        fits = port->shape.at[axis] < 0 || port->shape.at[axis] == shape.at[axis];
    return fits || !port->has_shape;
}

static void check_shape(Build *build, const Port *port, tn_dims shape) {
    if (!shape_fits(port, shape))
        job_fail(build->job, TN_ERROR_ARGUMENT, "input '%s' has the shape %s, but the model takes %s%s", port->name,
                 dims_text(shape).text, dims_text(port->shape).text,
                 shape_count(port->shape) < 0 ? ", where -1 is any length" : "");
}

static void bind_values(Build *build, Scope *scope) {
    const OnnxNet *net = build->net;
    for (int i = 0; i < net->weights.count; i++)
        scope_define(build, scope, net->weights.at[i]->tensor.name, value_of_weight(build, net->weights.at[i]));
    for (int i = 0; i < net->inputs.count; i++) {
        const Port *port = &net->inputs.at[i];
        tn_array *x = tn_cast(build->pass->inputs[i], onnx_type_info(port->type).carrier);
        if (is_small_real(port->type))
            x = small_real_round(x, port->type, false, ROUND_NEAREST);
        if (build->pass->once)
            check_shape(build, port, tn_shape(x));
        scope_define(build, scope, port->name, value_of_array(build, x, port->type, FROM_INPUTS));
    }
}

/* ---- The pass ---- */

static Value *first_value(const Scope *scope, PbMessage node, const char *side) {
    return name_map_get(&scope->values, pb_string(node, side));
}

/* Multiply-adds for each element of the output. */
static double contraction_length(const Scope *scope, PbMessage node, const Value *output) {
    const Value *x = first_value(scope, node, "input");
    const Value *weight = name_map_get(&scope->values, pb_string_at(node, "input", 1));
    if (!x || !weight || shape_count(output->shape) == 0)
        return 0;
    if (onnx_node_is(node, "MatMul"))
        return (double)x->shape.at[x->shape.count - 1];
    if (onnx_node_is(node, "Conv") || onnx_node_is(node, "Gemm"))
        return (double)shape_count(weight->shape) / (double)output->shape.at[1];
    return 0;
}

static void report_layer(Build *build, const Scope *scope, PbMessage node) {
    Value *output = first_value(scope, node, "output");
    if (!output || output->origin != FROM_INPUTS || !output->array)
        return;
    tn_layer_info layer = {
        .name = pb_string(node, "name"), .kind = pb_string(node, "op_type"), .output = output->array, .token = ""};
    layer.operations = 2 * contraction_length(scope, node, output) * (double)tn_size(output->array);
    tn_params *params = build->pass->params;
    for (size_t i = 0; i < pb_count(node, "input"); i++) {
        int index = tn_params_find(params, pb_string_at(node, "input", i));
        if (index >= 0 && tn_params_role(params, index) == TN_ROLE_TRAINABLE)
            layer.parameters += tn_size(tn_params_array(params, index));
    }
    build->pass->on_layer(&layer, build->pass->user);
}

/* What goes into a final softmax over the classes, in the output's shape; NULL if there is none. */
static tn_array *find_logits(Build *build, const Scope *scope, tn_array *output) {
    const PbMessage *node = onnx_producer(build->net, build->net->outputs.at[0].name);
    for (int hops = 0; node && hops < MAX_GRAPH_DEPTH; hops++) {
        const char *name = pb_string(*node, "op_type");
        Value *input = first_value(scope, *node, "input");
        if (input && input->array && word_position("Softmax LogSoftmax", name) >= 0)
            return tn_reshape(input->array, tn_shape(output));
        if (word_position("Identity Reshape Flatten Squeeze Cast", name) < 0)
            break;
        node = onnx_producer(build->net, pb_string(*node, "input"));
    }
    return NULL;
}

static void build_main_graph(void *argument) {
    Build *build = argument;
    const OnnxNet *net = build->net;
    OnnxPass *pass = build->pass;
    Scope scope = {.opset = net->opset};
    build->arrays_before = tn_count(build->job.context, TN_COUNT_ARRAYS);
    bind_values(build, &scope);
    for (int i = 0; i < net->nodes.count; i++)
        build_node(build, &scope, net->nodes.at[i]);
    build->node = (PbMessage){0};
    for (int i = 0; i < net->outputs.count; i++)
        pass->outputs[i] = value_array(build, scope_find(build, &scope, net->outputs.at[i].name));
    pass->logits = find_logits(build, &scope, pass->outputs[0]);
    for (int i = 0; i < net->nodes.count && pass->on_layer; i++)
        report_layer(build, &scope, net->nodes.at[i]);
}

static tn_status run_build(Build build) {
    Arena arena = {0};
    build.job = (Job){tn_params_context(build.pass->params), &arena};
    tn_status status = job_run(build.job, build_main_graph, &build);
    if (status != TN_OK && build.node.schema) {
        const char *name = pb_string(build.node, "name");
        error_prefix(context_error(build.job.context), "operator %s (%s '%s')", pb_string(build.node, "op_type"),
                     *name ? "node" : "output", *name ? name : pb_string(build.node, "output"));
    }
    arena_free(&arena);
    return status;
}

/* ---- Another batch size ---- */

/* The batch size that the file fixes, if the inputs all come with one other; else 0. */
static int64_t outgrown_batch(const OnnxNet *net, const OnnxPass *pass) {
    if (pass->once || net->inputs.count == 0)
        return 0;
    int64_t declared = net->inputs.at[0].shape.at[0], batch = tn_dim(pass->inputs[0], 0);
    for (int i = 0; i < net->inputs.count; i++)
        if (net->inputs.at[i].shape.at[0] != declared || tn_dim(pass->inputs[i], 0) != batch)
            return 0;
    return declared > 0 && batch > 0 && batch != declared ? declared : 0;
}

/* `results` holds, for each output and then the logits, one array for each piece. */
static tn_status build_pieces(OnnxNet *net, OnnxPass *pass, int64_t size, int64_t pieces, tn_array **inputs,
                              tn_array **results) {
    Error *error = context_error(tn_params_context(pass->params));
    for (int64_t piece = 0; piece < pieces; piece++) {
        OnnxPass part = *pass;
        part.inputs = inputs;
        part.on_layer = piece == 0 ? pass->on_layer : NULL;
        for (int i = 0; i < net->inputs.count; i++) {
            tn_array *rows = tn_slice(pass->inputs[i], 0, piece * size, (piece + 1) * size, 1);
            inputs[i] = tn_pad(rows, 0, 0, size - tn_dim(rows, 0), 0);
        }
        if (run_build((Build){.net = net, .pass = &part, .frozen_statistics = true}) != TN_OK)
            return error->status;
        for (int i = 0; i < net->outputs.count; i++) {
            if (tn_dim(part.outputs[i], 0) != size)
                return error_set(error, TN_ERROR_UNSUPPORTED,
                                 "the model only takes batches of %lld, since output '%s' has no batch axis",
                                 (long long)size, net->outputs.at[i].name);
            results[i * pieces + piece] = part.outputs[i];
        }
        results[net->outputs.count * pieces + piece] = part.logits;
    }
    return TN_OK;
}

static tn_status build_in_pieces(OnnxNet *net, OnnxPass *pass, int64_t size) {
    tn_context *context = tn_params_context(pass->params);
    int64_t batch = tn_dim(pass->inputs[0], 0), pieces = ceil_div(batch, size);
    if (pieces > MAX_STEPS / (net->nodes.count + 1))
        return error_set(
            context_error(context), TN_ERROR_UNSUPPORTED,
            "the model is fixed to batches of %lld; use a smaller batch, or export it with a free batch axis",
            (long long)size);
    Arena arena = {0};
    tn_array **inputs = ARENA_NEW(&arena, tn_array *, net->inputs.count);
    tn_array **results = ARENA_NEW(&arena, tn_array *, (net->outputs.count + 1) * pieces);
    if (!inputs || !results)
        error_out_of_memory(context_error(context));
    else if (build_pieces(net, pass, size, pieces, inputs, results) == TN_OK)
        for (int i = 0; i <= net->outputs.count; i++) {
            tn_array **parts = results + i * pieces;
            *(i < net->outputs.count ? &pass->outputs[i] : &pass->logits) =
                parts[0] ? tn_slice(tn_concat(parts, (int)pieces, 0), 0, 0, batch, 1) : NULL;
        }
    arena_free(&arena);
    return tn_error(context);
}

/* A file with a fixed batch size may spell it out anywhere. The whole batch goes through at once if it stays on the
 * first axis throughout; otherwise the graph is repeated, which is always right. */
tn_status onnx_forward(OnnxNet *net, OnnxPass *pass) {
    tn_context *context = tn_params_context(pass->params);
    int64_t declared = outgrown_batch(net, pass);
    if (!declared || tn_error(context) != TN_OK)
        return run_build((Build){.net = net, .pass = pass});
    if (run_build((Build){.net = net, .pass = pass, .declared_batch = declared, .batch = tn_dim(pass->inputs[0], 0)}) ==
        TN_OK)
        return TN_OK;
    tn_clear_error(context);
    return build_in_pieces(net, pass, declared);
}
