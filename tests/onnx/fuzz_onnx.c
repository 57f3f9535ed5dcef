/* Reads an ONNX file, builds it on small inputs in both modes, and writes it back. */
#include "base/integer.h"
#include "formats/onnx/net.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { MAX_PORTS = 16, MAX_COUNT = 1 << 12 };

static bool is_small(const Node *node, void *all_small) {
    *(bool *)all_small &= node->size <= MAX_COUNT;
    return false;
}

/* Small files may ask for any amount of honest work, so only small graphs are computed. */
static tn_status compute_if_small(Arena *arena, void *output) {
    bool all_small = true;
    graph_order(arena, (Node *[]){output}, 1, is_small, &all_small);
    return all_small && tn_store(output) ? TN_OK : TN_ERROR_ARGUMENT;
}

static void build(OnnxNet *net, tn_params *params, bool once) {
    tn_context *context = tn_params_context(params);
    tn_array *inputs[MAX_PORTS], *outputs[MAX_PORTS];
    for (int i = 0; i < net->inputs.count; i++) {
        tn_dims shape = net->inputs.at[i].shape;
        for (int axis = 0; axis < shape.count; axis++)
            shape.at[axis] = shape.at[axis] < 0 || (axis == 0 && !once) ? 2 : shape.at[axis];
        if (shape_count(shape) < 0 || shape_count(shape) > MAX_COUNT)
            return;
        inputs[i] = tn_reshape(tn_arange(context, TN_I32, shape_count(shape)), shape);
    }
    tn_params_begin(params, !once);
    if (onnx_forward(net, &(OnnxPass){.params = params, .inputs = inputs, .outputs = outputs, .once = once}) == TN_OK)
        arena_call(compute_if_small, outputs[0], context_error(context));
    tn_clear_error(context);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tn_context *context = tn_open("host");
    tn_params *params = tn_params_create(context, 0);
    OnnxNet net = {0};
    if (onnx_read(&net, params, data, size, NULL) == TN_OK && max64(net.inputs.count, net.outputs.count) <= MAX_PORTS) {
        build(&net, params, true);
        build(&net, params, false);
        Head head;
        bool has_head = onnx_find_head(&net, params, 3, &head) == TN_OK;
        tn_clear_error(context);
        PbWriter writer = {.schema = &onnx_model_schema};
        onnx_rewrite(&net, params, !has_head, has_head ? &head : NULL, &writer);
        pb_writer_free(&writer);
    }
    onnx_free(&net);
    tn_params_free(params);
    tn_close(context);
    return 0;
}
