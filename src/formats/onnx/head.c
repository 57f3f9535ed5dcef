/* Finds a net's last layer, so that it can be replaced for another number of classes. */
#include "formats/onnx/operator.h"

#include <math.h>

static const Weight *trainable_input(const OnnxNet *net, const tn_params *params, PbMessage node, size_t index) {
    const Weight *weight = name_map_get(&net->weights_by_name, pb_string_at(node, "input", index));
    int entry = weight ? tn_params_find(params, weight->tensor.name) : -1;
    return entry >= 0 && weight->uses == 1 && tn_params_role(params, entry) == TN_ROLE_TRAINABLE ? weight : NULL;
}

/* `head->bias` is set already if an Add follows the node. */
static bool take_layer(const OnnxNet *net, const tn_params *params, PbMessage node, Head *head) {
    head->weight = trainable_input(net, params, node, 1);
    bool has_bias = *pb_string_at(node, "input", 2) != '\0';
    if (!head->weight || head->weight->tensor.shape.count < 2 || int_attribute(node, "group", 1) != 1 ||
        (has_bias && (head->bias || !(head->bias = trainable_input(net, params, node, 2)))))
        return false;
    head->weight_shape = head->weight->tensor.shape;
    int axis = onnx_node_is(node, "Conv") || int_attribute(node, "transB", 0) ? 0 : head->weight_shape.count - 1;
    head->old_outputs = head->weight_shape.at[axis];
    head->weight_shape.at[axis] = head->outputs;
    if (!head->bias)
        return true;
    head->bias_shape = head->bias->tensor.shape;
    for (axis = 0; axis < head->bias_shape.count - 1 && head->bias_shape.at[axis] != head->old_outputs;)
        axis++;
    head->bias_shape.at[axis] = head->outputs;
    return head->bias->tensor.count == head->old_outputs;
}

tn_status onnx_find_head(const OnnxNet *net, const tn_params *params, int64_t outputs, Head *head) {
    static const char passive[] = "Identity Softmax LogSoftmax Sigmoid Relu Dropout Flatten Reshape Squeeze Cast "
                                  "GlobalAveragePool AveragePool ReduceMean";
    *head = (Head){.outputs = outputs};
    const PbMessage *node = onnx_producer(net, net->outputs.at[0].name);
    for (int hops = 0; node && hops < MAX_NODES_AFTER_HEAD; hops++) {
        const char *name = pb_string(*node, "op_type");
        size_t data_input = 0;
        if (word_position("Gemm MatMul Conv", name) >= 0 && take_layer(net, params, *node, head))
            return TN_OK;
        if (onnx_node_is(*node, "Add") && !head->bias) {
            data_input = trainable_input(net, params, *node, 0) != NULL;
            head->bias = trainable_input(net, params, *node, 1 - data_input);
            if (!head->bias)
                break;
        } else if (word_position(passive, name) < 0) {
            break;
        }
        head->reshapes[hops] = onnx_node_is(*node, "Reshape") ? node : NULL;
        node = onnx_producer(net, pb_string_at(*node, "input", data_input));
    }
    return error_set(context_error(tn_params_context(params)), TN_ERROR_UNSUPPORTED,
                     "the last layer can't be replaced for %lld classes: output '%s' comes from %s, not from a Gemm, "
                     "MatMul or Conv with f32 or f64 weights of its own",
                     (long long)outputs, net->outputs.at[0].name, node ? pb_string(*node, "op_type") : "no node");
}

/* The net's type may differ from the one that a set creates, so the values are drawn in a set of their own. */
static void add_fresh(tn_params *params, const Weight *weight, tn_dims shape, tn_init init) {
    tn_params *scratch = tn_params_create(tn_params_context(params), 0);
    tn_array *values = tn_param(scratch, weight->tensor.name, shape, init);
    tn_params_add(params, weight->tensor.name, tn_store(tn_cast(values, onnx_type_info(weight->tensor.type).carrier)),
                  TN_ROLE_TRAINABLE);
    tn_params_free(scratch);
}

tn_status onnx_create_head(const Head *head, tn_params *params) {
    tn_context *context = tn_params_context(params);
    size_t scope = tn_scope_begin(context);
    double bound = sqrt((double)head->old_outputs / (double)head->weight->tensor.count);
    add_fresh(params, head->weight, head->weight_shape, (tn_init){TN_INIT_UNIFORM, -bound, bound});
    if (head->bias)
        add_fresh(params, head->bias, head->bias_shape, (tn_init){TN_INIT_CONSTANT, 0, 0});
    tn_scope_end(context, scope);
    return tn_error(context);
}
