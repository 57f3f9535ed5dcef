/* Reads a model, and refuses at once what could not be built. */
#include "formats/onnx/net.h"

#include "base/integer.h"
#include "base/text.h"
#include "formats/onnx/operator.h"

#include <string.h>

enum { MAX_NAMED_OPERATORS = 20 };

typedef struct Reading {
    Job job;
    OnnxNet *net;
    tn_params *params;
    PbBytes file;
    NameMap missing; /* operators */
    Text missing_list;
} Reading;

int onnx_opset_of(PbMessage importer, int otherwise) {
    for (size_t i = 0; i < pb_count(importer, "opset_import"); i++) {
        PbMessage import = pb_message_at(importer, "opset_import", i);
        if (onnx_is_standard_domain(pb_string(import, "domain")))
            return (int)clamp64(pb_int(import, "version"), 0, INT32_MAX);
    }
    return otherwise;
}

bool onnx_node_is(PbMessage node, const char *operator_name) {
    return strcmp(pb_string(node, "op_type"), operator_name) == 0 && onnx_is_standard_domain(pb_string(node, "domain"));
}

const PbMessage *onnx_producer(const OnnxNet *net, const char *name) {
    for (int i = net->nodes.count - 1; i >= 0; i--)
        if (strcmp(pb_string(net->nodes.at[i], "output"), name) == 0)
            return &net->nodes.at[i];
    return NULL;
}

static const char *function_key(Job job, PbMessage message, const char *name_field) {
    return arena_printf(job.arena, "%s\n%s\n%s", pb_string(message, "domain"), pb_string(message, name_field),
                        pb_string(message, "overload"));
}

const PbMessage *onnx_function_for(Job job, const OnnxNet *net, PbMessage node) {
    return net->functions.values.count ? name_map_get(&net->functions, function_key(job, node, "op_type")) : NULL;
}

static void note_missing(Reading *reading, PbMessage node) {
    const char *domain = pb_string(node, "domain");
    char *name = arena_printf(reading->job.arena, "%s%s%s", domain, *domain ? "." : "", pb_string(node, "op_type"));
    if (name_map_get(&reading->missing, name) || reading->missing.values.count == MAX_NAMED_OPERATORS)
        return;
    text_printf(&reading->missing_list, "%s%s", reading->missing.values.count ? ", " : "", name);
    name_map_set(reading->job.arena, &reading->missing, name, name);
}

/* `body` is a graph or a function. */
static void find_missing_operators(Reading *reading, PbMessage body) {
    if (pb_has(body, "sparse_initializer"))
        JOB_UNSUPPORTED(reading->job, "sparse initialisers are not supported");
    for (size_t i = 0; i < pb_count(body, "node"); i++) {
        PbMessage node = pb_message_at(body, "node", i);
        if (!operator_for(node) && !onnx_function_for(reading->job, reading->net, node))
            note_missing(reading, node);
        for (size_t j = 0; j < pb_count(node, "attribute"); j++)
            find_missing_operators(reading, pb_message(pb_message_at(node, "attribute", j), "g"));
    }
}

static void check_operators(Reading *reading) {
    OnnxNet *net = reading->net;
    size_t count = pb_count(net->model, "functions");
    PbMessage *functions = ARENA_NEW(&net->arena, PbMessage, count);
    for (size_t i = 0; i < count; i++) {
        functions[i] = pb_message_at(net->model, "functions", i);
        name_map_set(&net->arena, &net->functions, function_key(reading->job, functions[i], "name"), &functions[i]);
    }
    find_missing_operators(reading, pb_message(net->model, "graph"));
    for (size_t i = 0; i < count; i++)
        find_missing_operators(reading, functions[i]);
    if (reading->missing.values.count)
        JOB_UNSUPPORTED(reading->job, "%s not supported: %s",
                        reading->missing.values.count == 1 ? "this operator is" : "these operators are",
                        text_string(&reading->missing_list));
}

/* Names the first operator that takes or gives the port, since that is what the user must look for. */
static _Noreturn void refuse_port(Reading *reading, const char *side, const char *name, const char *problem) {
    PbMessage graph = pb_message(reading->net->model, "graph"), user = pb_message(graph, "node");
    for (size_t i = pb_count(graph, "node"); i-- > 0;) {
        PbMessage node = pb_message_at(graph, "node", i);
        for (size_t j = 0; j < pb_count(node, side); j++)
            if (strcmp(pb_string_at(node, side, j), name) == 0)
                user = node;
    }
    JOB_UNSUPPORTED(reading->job, "operator %s: the model's %s '%s' %s, which is not supported",
                    pb_string(user, "op_type"), side, name, problem);
}

static Port read_port(Reading *reading, PbMessage info, const char *side) {
    PbMessage declared = pb_message(info, "type"), tensor = pb_message(declared, "tensor_type");
    PbMessage shape = pb_message(tensor, "shape");
    Port port = {.name = pb_string(info, "name"), .has_shape = pb_has(tensor, "shape")};
    int64_t type = pb_int(tensor, "elem_type");
    if (pb_has(info, "type") && !pb_has(declared, "tensor_type"))
        refuse_port(reading, side, port.name, "is not a tensor but a sequence, map or optional value");
    bool may_be_untyped = type == ONNX_UNDEFINED && strcmp(side, "output") == 0;
    if (!may_be_untyped && !onnx_type_info(type).bits)
        refuse_port(reading, side, port.name,
                    arena_printf(reading->job.arena, "has the type %s", onnx_type_info(type).name));
    if (pb_count(shape, "dim") > TN_MAX_RANK)
        refuse_port(reading, side, port.name, arena_printf(reading->job.arena, "has more than %d axes", TN_MAX_RANK));
    port.type = (OnnxType)type;
    port.shape.count = (int)pb_count(shape, "dim");
    for (int axis = 0; axis < port.shape.count; axis++) {
        PbMessage length = pb_message_at(shape, "dim", (size_t)axis);
        port.shape.at[axis] = pb_has(length, "dim_value") ? max64(pb_int(length, "dim_value"), -1) : -1;
        port.axis_names[axis] = port.shape.at[axis] < 0 ? pb_string(length, "dim_param") : "";
    }
    return port;
}

/* Old files list their initialisers among the inputs. */
static void read_ports(Reading *reading) {
    OnnxNet *net = reading->net;
    PbMessage graph = pb_message(net->model, "graph");
    NameMap initialised = {0};
    for (size_t i = 0; i < pb_count(graph, "initializer"); i++)
        name_map_set(&net->arena, &initialised, pb_string(pb_message_at(graph, "initializer", i), "name"), net);
    for (size_t i = 0; i < pb_count(graph, "input"); i++) {
        PbMessage info = pb_message_at(graph, "input", i);
        if (!name_map_get(&initialised, pb_string(info, "name")))
            LIST_PUSH(&net->arena, net->inputs, read_port(reading, info, "input"));
    }
    for (size_t i = 0; i < pb_count(graph, "output"); i++)
        LIST_PUSH(&net->arena, net->outputs, read_port(reading, pb_message_at(graph, "output", i), "output"));
    if (net->outputs.count == 0)
        JOB_MALFORMED(reading->job, "the graph has no outputs");
}

static void read_model(void *argument) {
    Reading *reading = argument;
    OnnxNet *net = reading->net;
    Job job = reading->job;
    Error *error = context_error(job.context);
    if (pb_read_wire(&onnx_model_schema, reading->file.data, reading->file.size, &net->arena, &net->model, error))
        error_prefix(error, "not a valid ONNX file");
    job_check(job);
    if (!pb_has(net->model, "graph"))
        JOB_MALFORMED(job, "not a valid ONNX file: it has no graph");
    check_operators(reading);
    net->opset = onnx_opset_of(net->model, pb_int(net->model, "ir_version") < 3);
    if (net->opset == 0 && !net->functions.values.count)
        JOB_MALFORMED(job, "not a valid ONNX file: it doesn't say which opset it uses; is it cut short?");
    if (net->opset > ONNX_LATEST_OPSET)
        context_notice(job.context, "the model uses ONNX opset %d; its operators are read as in opset %d", net->opset,
                       ONNX_LATEST_OPSET);
    read_ports(reading);
    onnx_read_weights(job, net, reading->params);
}

tn_status onnx_read(OnnxNet *net, tn_params *params, const void *data, size_t size, const char *path) {
    Reading reading = {.job = {tn_params_context(params), &net->arena},
                       .net = net,
                       .params = params,
                       .file = {data, size},
                       .missing_list = {.arena = &net->arena}};
    net->external.model_path = path ? arena_printf(&net->arena, "%s", path) : NULL;
    size_t scope = tn_scope_begin(reading.job.context);
    tn_status status = job_run(reading.job, read_model, &reading);
    tn_scope_end(reading.job.context, scope);
    return status;
}

void onnx_free(OnnxNet *net) {
    external_files_close(&net->external);
    arena_free(&net->arena);
}

bool onnx_is_own_metadata(PbMessage entry) {
    return strncmp(pb_string(entry, "key"), ONNX_OWN_PREFIX, strlen(ONNX_OWN_PREFIX)) == 0;
}
