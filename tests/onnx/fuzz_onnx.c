/* Reads an ONNX file, builds it on small inputs in both modes, and writes it back. */
#include "base/integer.h"
#include "formats/onnx/net.h"
#include "support/support.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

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

/* Copies a message, now and then with a field dropped or doubled, or with an integer at an edge. */
static void put_changed(PbWriter *writer, PbMessage message, uint64_t *state) {
    static const int64_t edges[] = {0,  1,       2,       3,         7,         11,        -1,
                                    -2, 1 << 16, 1 << 24, INT32_MAX, 1LL << 39, INT64_MAX, INT64_MIN};
    for (const PbField *field = message.schema->fields; field->name; field++) {
        for (size_t i = 0; i < pb_count(message, field->name); i++) {
            uint64_t dice = test_random(state) % 200;
            for (int copies = dice == 0 ? 0 : dice == 1 ? 2 : 1; copies > 0; copies--) {
                PbBytes bytes = pb_bytes_at(message, field->name, i);
                if (field->type == PB_MESSAGE) {
                    pb_begin(writer, field->name);
                    put_changed(writer, pb_message_at(message, field->name, i), state);
                    pb_end(writer);
                } else if (field->type <= PB_ENUM) {
                    pb_put_int(writer, field->name,
                               dice < 16 ? edges[test_random(state) % COUNT_OF(edges)]
                                         : pb_int_at(message, field->name, i));
                } else if (field->type <= PB_DOUBLE) {
                    pb_put_real(writer, field->name, pb_real_at(message, field->name, i));
                } else if (field->type != PB_IGNORED) {
                    pb_put_bytes(writer, field->name, bytes.data, bytes.size);
                }
            }
        }
    }
}

/* Changes to single bytes can't make a number longer, since the lengths around it would break. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    Arena arena = {0};
    PbWriter writer = {.schema = &onnx_model_schema};
    PbMessage model;
    if (seed % 2 && pb_read_wire(&onnx_model_schema, data, size, &arena, &model, &writer.error) == TN_OK)
        put_changed(&writer, model, &(uint64_t){seed});
    bool changed = writer.size > 0 && writer.size <= room;
    size = changed ? writer.size : LLVMFuzzerMutate(data, size, room);
    if (changed)
        memcpy(data, writer.data, size);
    pb_writer_free(&writer);
    arena_free(&arena);
    return size;
}
