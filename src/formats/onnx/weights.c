/* ONNX doesn't say which initialisers are trained. This tells them from constants by how they are used. */
#include "formats/onnx/net.h"
#include "formats/onnx/operator.h"
#include "nn/params.h"

#include <math.h>
#include <string.h>

enum {
    MAX_SHAPE_LIKE = 8,   /* a list this short may be part of shape arithmetic */
    MAX_COPIED_FACTOR = 4 /* bounds what Identity nodes may add, against the initialisers' own size */
};

static Weight *add_weight(Job job, OnnxNet *net, OnnxTensor tensor) {
    if (!*tensor.name || name_map_get(&net->weights_by_name, tensor.name))
        JOB_MALFORMED(job, "the name of initialiser '%s' is empty or used twice", tensor.name);
    Weight *weight = ARENA_NEW(job.arena, Weight, 1);
    weight->tensor = tensor;
    LIST_PUSH(job.arena, net->weights, weight);
    name_map_set(job.arena, &net->weights_by_name, tensor.name, weight);
    return weight;
}

/* PyTorch stores equal parameters once, and copies them with Identity. They must be free to part in training. */
static void read_nodes(Job job, OnnxNet *net, tn_params *params, PbMessage graph) {
    if (pb_count(graph, "node") > MAX_STEPS)
        JOB_UNSUPPORTED(job, "the graph has more than %d nodes", MAX_STEPS);
    double spare = 1 << 20;
    for (int i = 0; i < net->weights.count; i++)
        spare += MAX_COPIED_FACTOR * (double)net->weights.at[i]->tensor.count;
    for (size_t i = 0; i < pb_count(graph, "node"); i++) {
        PbMessage node = pb_message_at(graph, "node", i);
        const Weight *source = name_map_get(&net->weights_by_name, pb_string(node, "input"));
        if (source && onnx_node_is(node, "Identity") && (double)source->tensor.count <= spare &&
            tn_params_find(params, source->tensor.name) < 0) {
            OnnxTensor copy = source->tensor;
            copy.name = pb_string(node, "output");
            add_weight(job, net, copy);
            spare -= (double)copy.count;
        } else {
            LIST_PUSH(job.arena, net->nodes, node);
        }
    }
}

/* `data` holds the names of the values that come from the inputs or from large weights. */
static void note_uses(Job job, OnnxNet *net, PbMessage node, NameMap *data) {
    const Operator *known = operator_for(node);
    int flags = known ? known->flags : 0;
    bool has_data = false;
    for (size_t i = 0; i < pb_count(node, "input"); i++)
        has_data |= name_map_get(data, pb_string_at(node, "input", i)) != NULL;
    for (size_t i = 0; i < pb_count(node, "input"); i++) {
        Weight *weight = name_map_get(&net->weights_by_name, pb_string_at(node, "input", i));
        if (!weight)
            continue;
        weight->uses++;
        weight->meets_data |= has_data;
        weight->is_setting |= i > 0 && (flags & TAKES_SETTINGS);
        weight->is_statistic |= i >= 3 && onnx_node_is(node, "BatchNormalization");
    }
    for (size_t i = 0; has_data && !(flags & READS_SHAPE_ONLY) && i < pb_count(node, "output"); i++)
        if (*pb_string_at(node, "output", i))
            name_map_set(job.arena, data, pb_string_at(node, "output", i), net);
}

/* What is subtracted from an input, or divides it, is preprocessing. So is a lone factor, wherever it stands. */
static void note_scaling(Job job, OnnxNet *net, PbMessage node, NameMap *raw) {
    Weight *weight = name_map_get(&net->weights_by_name, pb_string_at(node, "input", 1));
    bool normalises = onnx_node_is(node, "Sub") || onnx_node_is(node, "Div");
    bool is_raw = name_map_get(raw, pb_string(node, "input")) != NULL;
    if (weight && ((normalises && is_raw) || (weight->tensor.count == 1 && (normalises || onnx_node_is(node, "Mul")))))
        weight->is_setting = true;
    if (is_raw && (normalises || onnx_node_is(node, "Cast")))
        name_map_set(job.arena, raw, pb_string(node, "output"), net);
}

static void find_uses(Job job, OnnxNet *net) {
    NameMap data = {0}, raw = {0};
    for (int i = 0; i < net->inputs.count; i++) {
        name_map_set(job.arena, &data, net->inputs.at[i].name, net);
        name_map_set(job.arena, &raw, net->inputs.at[i].name, net);
    }
    for (int i = 0; i < net->weights.count; i++) {
        const OnnxTensor *tensor = &net->weights.at[i]->tensor;
        if (tensor->count > MAX_SHAPE_LIKE && onnx_type_info(tensor->type).is_real)
            name_map_set(job.arena, &data, tensor->name, net);
    }
    for (int i = 0; i < net->nodes.count; i++) {
        note_uses(job, net, net->nodes.at[i], &data);
        note_scaling(job, net, net->nodes.at[i], &raw);
    }
}

/* Attention masks hold -inf, or the lowest float in its place. */
static bool is_mask(const OnnxTensor *tensor, const void *contents) {
    for (int64_t i = 0; tensor->type == ONNX_FLOAT && i < tensor->count; i++) {
        float value;
        memcpy(&value, (const char *)contents + (size_t)i * sizeof value, sizeof value);
        if (fabsf(value) > 1e30f)
            return true;
    }
    return false;
}

static bool is_trainable(const Weight *weight, const void *contents) {
    const OnnxTensor *tensor = &weight->tensor;
    return (tensor->type == ONNX_FLOAT || tensor->type == ONNX_DOUBLE) && tensor->shape.count > 0 &&
           tensor->count > 0 && !weight->is_setting && !weight->is_statistic &&
           (weight->meets_data || tensor->count > MAX_SHAPE_LIKE) && !is_mask(tensor, contents);
}

/* Bytes that hold several numbers are one row, since a row of the tensor may end inside a byte. */
static tn_dims packed_shape(const OnnxTensor *tensor) {
    return onnx_type_info(tensor->type).bits == 8 ? tensor->shape
                                                  : TN_DIMS((int64_t)packed_size(tensor->type, tensor->count));
}

static void note_small_integers(tn_params *params, const OnnxTensor *tensor) {
    TypeInfo info = onnx_type_info(tensor->type);
    int index = tn_params_find(params, tensor->name);
    if (index >= 0 && onnx_is_small_integer(tensor->type))
        params->entries[index].small = (SmallIntegers){info.bits, info.is_signed, tensor->shape};
}

/* Earlier releases saved small integers in their carrier type, and their files stay that way. */
static void take_saved(Job job, Weight *weight, const tn_array *saved) {
    const OnnxTensor *tensor = &weight->tensor;
    tn_dims shape = tn_shape(saved);
    weight->is_packed =
        onnx_is_small_integer(tensor->type) && tn_type(saved) == TN_U8 && dims_equal(shape, packed_shape(tensor));
    if (!weight->is_packed &&
        (tn_type(saved) != onnx_type_info(tensor->type).carrier || !dims_equal(shape, tensor->shape)))
        JOB_MALFORMED(job, "the saved '%s' is %s %s, but the net needs %s %s", tensor->name,
                      tn_dtype_name(tn_type(saved)), dims_text(shape).text, onnx_type_info(tensor->type).name,
                      dims_text(tensor->shape).text);
}

/* A list of equal zero points stays a constant: kernels then need not read it, and a product knows its range. */
static bool place_packed(Job job, OnnxNet *net, tn_params *params, Weight *weight) {
    const OnnxTensor *tensor = &weight->tensor;
    if (!onnx_is_small_integer(tensor->type) || tensor->count <= MAX_CONSTANT_COUNT)
        return false;
    PbBytes bytes = tensor_bytes(job, &net->external, tensor);
    if (tensor->shape.count == 1 && elements_are_equal(bytes.data, 1, (int64_t)bytes.size)) {
        weight->contents = elements_unpack(job, bytes.data, tensor->type, tensor->count);
        return true;
    }
    weight->is_packed = true;
    tn_params_add(params, tensor->name, tn_from_data(job.context, TN_U8, packed_shape(tensor), bytes.data, bytes.size),
                  TN_ROLE_BUFFER);
    job_check(job);
    return true;
}

static void place_weight(Job job, OnnxNet *net, tn_params *params, Weight *weight) {
    const OnnxTensor *tensor = &weight->tensor;
    int saved = tn_params_find(params, tensor->name);
    if (saved >= 0) {
        take_saved(job, weight, tn_params_array(params, saved));
        return;
    }
    if (place_packed(job, net, params, weight))
        return;
    const void *contents = tensor_contents(job, &net->external, tensor);
    bool trainable = is_trainable(weight, contents);
    if (!trainable && !weight->is_statistic && tensor->count <= MAX_CONSTANT_COUNT) {
        weight->contents = contents;
        return;
    }
    tn_dtype dtype = onnx_type_info(tensor->type).carrier;
    tn_array *stored =
        tn_from_data(job.context, dtype, tensor->shape, contents, (size_t)tensor->count * tn_dtype_size(dtype));
    tn_params_add(params, tensor->name, stored, trainable ? TN_ROLE_TRAINABLE : TN_ROLE_BUFFER);
    job_check(job);
}

void onnx_read_weights(Job job, OnnxNet *net, tn_params *params) {
    PbMessage graph = pb_message(net->model, "graph");
    for (size_t i = 0; i < pb_count(graph, "initializer"); i++)
        add_weight(job, net, tensor_describe(job, pb_message_at(graph, "initializer", i)));
    read_nodes(job, net, params, graph);
    find_uses(job, net);
    for (int i = 0; i < net->weights.count; i++) {
        place_weight(job, net, params, net->weights.at[i]);
        note_small_integers(params, &net->weights.at[i]->tensor);
    }
}
