/* Writes an imported net back as ONNX: for a saved model, for a new last layer, and for export. */
#include "formats/onnx/net.h"

#include "base/integer.h"

#include <string.h>

enum { IR_WITH_SEPARATE_INITIALISERS = 4 };

typedef struct Rewrite {
    Job job;
    OnnxNet *net;
    tn_params *params;
    bool with_params;
    const Head *head;
    PbWriter *writer;
} Rewrite;

void onnx_put_description(PbWriter *writer, const OnnxTensor *tensor) {
    for (int axis = 0; axis < tensor->shape.count; axis++)
        pb_put_int(writer, "dims", tensor->shape.at[axis]);
    pb_put_int(writer, "data_type", tensor->type);
    pb_put_string(writer, "name", tensor->name);
}

/* `contents` are in the carrier type. */
static void put_contents(PbWriter *writer, const OnnxTensor *tensor, const unsigned char *contents) {
    void *room = pb_put_room(writer, "raw_data", packed_size(tensor->type, tensor->count));
    if (room && tensor->count)
        elements_pack(room, contents, tensor->type, tensor->count);
}

void onnx_put_tensor(Job job, PbWriter *writer, const OnnxTensor *tensor, tn_array *x) {
    onnx_put_description(writer, tensor);
    if (!x)
        return;
    tn_dtype dtype = onnx_type_info(tensor->type).carrier;
    size_t bytes = (size_t)tensor->count * tn_dtype_size(dtype);
    Arena scratch = {0};
    void *contents = arena_alloc(&scratch, bytes, 1);
    if (!contents)
        error_out_of_memory(context_error(job.context));
    else if (context_read_on_host(tn_cast(x, dtype), contents, bytes) == TN_OK)
        put_contents(writer, tensor, contents);
    arena_free(&scratch);
    job_check(job);
}

/* Copies the fields of a message, and takes in the external data of any tensors below it. */
static void put_whole(Rewrite *rewrite, const char *name, PbMessage message) {
    PbWriter *writer = rewrite->writer;
    pb_begin(writer, name);
    if (pb_int(message, "data_location") == 1) {
        OnnxTensor tensor = tensor_describe(rewrite->job, message);
        onnx_put_description(writer, &tensor);
        put_contents(writer, &tensor, tensor_contents(rewrite->job, &rewrite->net->external, &tensor));
    } else {
        for (const PbField *field = message.schema->fields; field->name; field++)
            if (field->type != PB_MESSAGE)
                pb_put_field(writer, message, field->name);
            else
                for (size_t i = 0; i < pb_count(message, field->name); i++)
                    put_whole(rewrite, field->name, pb_message_at(message, field->name, i));
    }
    pb_end(writer);
}

static void put_node(Rewrite *rewrite, const PbMessage *node) {
    bool flattens = false;
    for (int i = 0; rewrite->head && i < MAX_NODES_AFTER_HEAD; i++)
        flattens |= rewrite->head->reshapes[i] == node;
    if (!flattens) {
        put_whole(rewrite, "node", *node);
        return;
    }
    pb_begin(rewrite->writer, "node");
    pb_put_string(rewrite->writer, "input", pb_string(*node, "input"));
    pb_put_string(rewrite->writer, "output", pb_string(*node, "output"));
    pb_put_string(rewrite->writer, "op_type", "Flatten");
    pb_end(rewrite->writer);
}

static void put_packed(Rewrite *rewrite, tn_array *bytes) {
    void *room = pb_put_room(rewrite->writer, "raw_data", (size_t)tn_size(bytes));
    if (room)
        context_read_on_host(bytes, room, (size_t)tn_size(bytes));
    job_check(rewrite->job);
}

static void put_weight(Rewrite *rewrite, const Weight *weight) {
    OnnxTensor tensor = weight->tensor;
    const Head *head = rewrite->head;
    if (head && (weight == head->weight || weight == head->bias))
        tensor.shape = weight == head->weight ? head->weight_shape : head->bias_shape;
    tn_array *x = rewrite->with_params && !weight->contents
                      ? tn_params_array(rewrite->params, tn_params_find(rewrite->params, tensor.name))
                      : NULL;
    pb_begin(rewrite->writer, "initializer");
    onnx_put_tensor(rewrite->job, rewrite->writer, &tensor, weight->is_packed ? NULL : x);
    if (weight->contents)
        put_contents(rewrite->writer, &tensor, weight->contents);
    else if (weight->is_packed && x)
        put_packed(rewrite, x);
    pb_end(rewrite->writer);
}

void onnx_put_port(PbWriter *writer, const char *side, const Port *port) {
    pb_begin(writer, side);
    pb_put_string(writer, "name", port->name);
    pb_begin(writer, "type");
    pb_begin(writer, "tensor_type");
    pb_put_int(writer, "elem_type", port->type);
    pb_begin(writer, "shape");
    for (int axis = 0; axis < port->shape.count; axis++) {
        pb_begin(writer, "dim");
        if (port->shape.at[axis] >= 0)
            pb_put_int(writer, "dim_value", port->shape.at[axis]);
        else if (axis == 0 && port->names_batch)
            pb_put_string(writer, "dim_param", "batch");
        pb_end(writer);
    }
    for (int depth = 0; depth < 4; depth++)
        pb_end(writer);
}

static void put_ports(Rewrite *rewrite, PbMessage graph) {
    for (size_t i = 0; i < pb_count(graph, "input"); i++) {
        PbMessage input = pb_message_at(graph, "input", i);
        if (!name_map_get(&rewrite->net->weights_by_name, pb_string(input, "name")))
            pb_put_message(rewrite->writer, "input", input);
    }
    for (int i = 0; i < rewrite->net->outputs.count; i++) {
        Port port = rewrite->net->outputs.at[i];
        for (int axis = 1; rewrite->head && axis < port.shape.count; axis++)
            port.shape.at[axis] = port.shape.at[axis] == rewrite->head->old_outputs ? -1 : port.shape.at[axis];
        if (dims_equal(port.shape, rewrite->net->outputs.at[i].shape))
            pb_put_message(rewrite->writer, "output", pb_message_at(graph, "output", (size_t)i));
        else
            onnx_put_port(rewrite->writer, "output", &port);
    }
}

static void put_model(void *argument) {
    Rewrite *rewrite = argument;
    const OnnxNet *net = rewrite->net;
    PbWriter *writer = rewrite->writer;
    PbMessage graph = pb_message(net->model, "graph");
    pb_put_int(writer, "ir_version", max64(pb_int(net->model, "ir_version"), IR_WITH_SEPARATE_INITIALISERS));
    pb_put_field(writer, net->model, "producer_name");
    pb_put_field(writer, net->model, "producer_version");
    pb_begin(writer, "graph");
    for (int i = 0; i < net->nodes.count; i++)
        put_node(rewrite, &net->nodes.at[i]);
    pb_put_string(writer, "name", *pb_string(graph, "name") ? pb_string(graph, "name") : "net");
    for (int i = 0; i < net->weights.count; i++)
        put_weight(rewrite, net->weights.at[i]);
    put_ports(rewrite, graph);
    pb_end(writer);
    pb_put_field(writer, net->model, "opset_import");
    if (onnx_opset_of(net->model, 0) == 0 && net->opset > 0) {
        pb_begin(writer, "opset_import");
        pb_put_int(writer, "version", net->opset);
        pb_end(writer);
    }
    for (size_t i = 0; i < pb_count(net->model, "metadata_props"); i++)
        if (!onnx_is_own_metadata(pb_message_at(net->model, "metadata_props", i)))
            pb_put_message(writer, "metadata_props", pb_message_at(net->model, "metadata_props", i));
    for (size_t i = 0; i < pb_count(net->model, "functions"); i++)
        put_whole(rewrite, "functions", pb_message_at(net->model, "functions", i));
    if (writer->error.status != TN_OK)
        job_fail(rewrite->job, writer->error.status, "%s", writer->error.message);
}

tn_status onnx_rewrite(OnnxNet *net, tn_params *params, bool with_params, const Head *head, PbWriter *writer) {
    Arena arena = {0};
    Rewrite rewrite = {{tn_params_context(params), &arena}, net, params, with_params, head, writer};
    tn_status status = job_run(rewrite.job, put_model, &rewrite);
    arena_free(&arena);
    return status;
}
