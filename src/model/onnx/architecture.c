/* ONNX files as models. */
#include "model/architecture.h"

#include "model/onnx/onnx.h"

#include <stdlib.h>

/* A model starts with its small IR version, as field 1. */
static bool recognize(const unsigned char *data, size_t size) {
    return size >= 2 && data[0] == 0x08 && data[1] > 0 && data[1] < 0x40;
}

OnnxNet *onnx_net_of(const tn_model *model) {
    return model_state(model);
}

static void release(void *state) {
    if (state)
        onnx_free(state);
    free(state);
}

/* Makes the bytes, which last as long as the model, its net in place of any earlier one. */
static tn_status load(tn_model *model, const void *data, size_t size, const char *path) {
    OnnxNet *net = calloc(1, sizeof *net);
    if (!net)
        return error_out_of_memory(context_error(model_context(model)));
    release(model_state(model));
    model_set_state(model, net);
    return onnx_read(net, tn_model_params(model), data, size, path);
}

static void declare_port(tn_model *model, const Port *port, bool is_output) {
    TypeInfo info = onnx_type_info(port->type);
    tn_status status = (is_output ? model_add_output : model_add_input)(model, port->name, info.carrier, port->shape);
    /* NumPy lacks the smallest types: such reals stay f32, and such integers take a byte. */
    if (status == TN_OK && info.bits && !info.is_real && onnx_type_of(info.carrier) != port->type)
        model_set_file_type(model, is_output, info.bits >= 8 ? info.name : info.is_signed ? "int8" : "uint8");
    if (status == TN_OK && port->has_shape)
        model_set_axis_names(model, is_output, port->axis_names);
}

static tn_status open_net(tn_model *model, const void *data, size_t size, const char *path) {
    if (load(model, data, size, path) == TN_OK) {
        const OnnxNet *net = onnx_net_of(model);
        for (int i = 0; i < net->inputs.count; i++)
            declare_port(model, &net->inputs.at[i], false);
        for (int i = 0; i < net->outputs.count; i++)
            declare_port(model, &net->outputs.at[i], true);
    }
    return tn_error(model_context(model));
}

/* A file is mapped when a tensor in it is first needed. */
static void note_external_files(tn_model *model) {
    for (const ExternalFile *file = onnx_net_of(model)->external.first; file; file = file->next)
        model_note_file(model, file->path);
}

static tn_status import(tn_model *model, const char *path, MappedFile *file, const char *weights) {
    if (weights)
        return error_set(context_error(model_context(model)), TN_ERROR_ARGUMENT,
                         "an ONNX model takes other weights only from a safetensors file, which '%s' is not", weights);
    if (open_net(model, file->data, file->size, path) != TN_OK)
        return tn_error(model_context(model));
    note_external_files(model);
    return onnx_read_metadata(model);
}

static tn_status restore(tn_model *model, const unsigned char *definition, size_t size) {
    return open_net(model, definition, size, NULL);
}

static tn_status define(tn_model *model, Text *definition) {
    PbWriter writer = {.schema = &onnx_model_schema};
    tn_status status = onnx_rewrite(onnx_net_of(model), tn_model_params(model), false, NULL, &writer);
    if (status == TN_OK)
        text_append(definition, (const char *)writer.data, writer.size);
    pb_writer_free(&writer);
    return status;
}

static tn_status forward(tn_model *model, ModelPass *given) {
    OnnxPass pass = {tn_model_params(model), given->inputs, given->outputs, NULL, given->once,
                     given->on_layer,        given->user};
    tn_status status = onnx_forward(onnx_net_of(model), &pass);
    given->logits = pass.logits;
    note_external_files(model);
    return status;
}

static tn_status swap_head(tn_model *model, const Head *head, const PbWriter *rewritten) {
    const void *definition = arena_copy(model_arena(model), rewritten->data, rewritten->size);
    if (!definition)
        return error_out_of_memory(context_error(model_context(model)));
    model_drop_param(model, head->weight->tensor.name);
    if (head->bias)
        model_drop_param(model, head->bias->tensor.name);
    if (onnx_create_head(head, tn_model_params(model)) != TN_OK)
        return tn_error(model_context(model));
    return load(model, definition, rewritten->size, NULL);
}

static tn_status replace_head(tn_model *model, int64_t outputs) {
    Head head;
    PbWriter writer = {.schema = &onnx_model_schema};
    if (onnx_find_head(onnx_net_of(model), tn_model_params(model), outputs, &head) == TN_OK &&
        onnx_rewrite(onnx_net_of(model), tn_model_params(model), false, &head, &writer) == TN_OK)
        swap_head(model, &head, &writer);
    pb_writer_free(&writer);
    return tn_error(model_context(model));
}

const Architecture onnx_architecture = {.name = "onnx",
                                        .is_pure = true,
                                        .recognize = recognize,
                                        .import = import,
                                        .define = define,
                                        .restore = restore,
                                        .forward = forward,
                                        .replace_head = replace_head,
                                        .release = release};
