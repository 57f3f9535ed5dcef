/* Layers, found again among the primitives, so that other runtimes use their own kernels for them.
 *
 * Equal nodes are one node. A guess at a layer is therefore checked by building it, and comparing pointers. */
#include "formats/onnx/export/trace.h"

#include "base/integer.h"
#include "graph/build.h"
#include "graph/scalar.h"
#include "tenon/nn.h"

#include <math.h>

/* ---- Contractions: X[batch, G, Ci, S...], W[G, Co, Ci, K...] and Y[batch, G, Co, O...] ---- */

/* The extent with `axis` and the next as one axis. */
static Extent merged(Extent extent, int axis) {
    uint32_t kept = (2u << axis) - 1;
    extent.dims.at[axis] *= extent.dims.at[axis + 1];
    return (Extent){dims_remove(extent.dims, axis + 1), (extent.batched & kept) | (extent.batched & ~kept) >> 1};
}

static Item *merged_operand(Trace *trace, Node *node, int axis) {
    return operand_as(trace, node, merged(extent_of(trace, node), axis));
}

static bool has_groups(const Node *contraction) {
    return contraction->shape.at[1] > 1;
}

static Item *matrix_product(Trace *trace, Node *node, Item *bias) {
    Draft *draft = &trace->draft;
    if (!has_groups(node)) {
        Item *inputs[3] = {merged_operand(trace, node->inputs[0], 1), NULL, bias};
        inputs[1] = merged_operand(trace, node->inputs[1], 0);
        return item_int(draft_node(draft, "Gemm", merged(extent_of(trace, node), 1), inputs, bias ? 3 : 2), "transB",
                        1);
    }
    Item *x = draft_transpose(draft, operand(trace, node->inputs[0]), TN_DIMS(1, 0, 2));
    Item *weight = draft_transpose(draft, operand(trace, node->inputs[1]), TN_DIMS(0, 2, 1));
    Extent extent = {TN_DIMS(x->extent.dims.at[0], x->extent.dims.at[1], weight->extent.dims.at[2]),
                     (x->extent.batched & 3) | (weight->extent.batched & 4)};
    return draft_transpose(draft, DRAFT_NODE(draft, "MatMul", extent, x, weight), TN_DIMS(1, 0, 2));
}

static Item *convolution(Trace *trace, Node *node, Item *bias) {
    bool forward = node->attr.role == ROLE_Y;
    Node *data = node->inputs[!forward], *weight = node->inputs[forward];
    const Node *x = forward ? data : node, *y = forward ? node : data;
    const Geometry *geometry = &node->attr.geometry;
    int axes = node->shape.count - 3;
    tn_dims size = {0}, strides = {0}, dilations = {0}, pads = {.count = 2 * axes}, extra = {0};
    for (int i = 0; i < axes; i++) {
        int64_t stride = geometry->stride[i], before = geometry->padding[i];
        int64_t after = (y->shape.at[3 + i] - 1) * stride + (weight->shape.at[3 + i] - 1) * geometry->dilation[i] + 1 -
                        before - x->shape.at[3 + i];
        if (!forward && -after >= stride)
            return draft_problem(&trace->draft, "an output padding as large as the stride", extent_of(trace, node));
        dims_append(&size, weight->shape.at[3 + i]);
        dims_append(&strides, stride);
        dims_append(&dilations, geometry->dilation[i]);
        dims_append(&extra, max64(-after, 0));
        pads.at[i] = before;
        pads.at[axes + i] = forward && before >= after && before < after + stride ? before : max64(after, 0);
    }
    Item *inputs[3] = {merged_operand(trace, data, 1), NULL, bias};
    inputs[1] = merged_operand(trace, weight, 0);
    Item *item = draft_node(&trace->draft, forward ? "Conv" : "ConvTranspose", merged(extent_of(trace, node), 1),
                            inputs, bias ? 3 : 2);
    item_ints(item_ints(item_ints(item_ints(item, "kernel_shape", size), "strides", strides), "dilations", dilations),
              "pads", pads);
    item_int(item, "group", node->shape.at[1]);
    return forward ? item : item_ints(item, "output_padding", extra);
}

Item *translate_contraction(Trace *trace, Node *node, Item *bias) {
    bool is_spatial = node->shape.count > 3;
    if (node->attr.role == ROLE_W || (node->attr.role == ROLE_X && !is_spatial))
        return draft_problem(&trace->draft, "a gradient", extent_of(trace, node));
    return (is_spatial ? convolution : matrix_product)(trace, node, bias);
}

static Node *without_reshapes(Node *node) {
    while (node->op == OP_RESHAPE)
        node = node->inputs[0];
    return node;
}

/* A contraction plus a constant for each output channel. */
static Item *with_bias(Trace *trace, Node *sum) {
    Node *product = without_reshapes(sum->inputs[0]), *spread = sum->inputs[1];
    if (product->op != OP_CONTRACT || spread->op != OP_BROADCAST || extent_of(trace, spread->inputs[0]).batched ||
        !trace->traced[product->place].item || (product->shape.count == 3 && has_groups(product)))
        return NULL;
    Node *bias = spread->inputs[0];
    int axis = product->shape.count == 3 ? sum->shape.count - 1 : 1;
    if (axis >= sum->shape.count || bias->size != dims_product(&product->shape, 1, 3) ||
        bias->shape.at[axis] != bias->size || sum->shape.at[axis] != bias->size ||
        dims_stride(&sum->shape, axis) != dims_stride(&product->shape, 2))
        return NULL;
    return translate_contraction(trace, product, operand_as(trace, bias, fixed_extent(TN_DIMS(bias->size))));
}

/* ---- Pooling ---- */

typedef struct Pooling {
    Node *x;
    tn_dims size, strides, dilations, pads;
} Pooling;

static Node *rebuild_windows(const Pooling *pooling, double fill) {
    Node *x = pooling->x;
    int axes = pooling->size.count;
    for (int i = 0; i < axes; i++)
        x = tn_pad(x, 2 + i, pooling->pads.at[i], pooling->pads.at[axes + i], fill);
    for (int i = 0; i < axes; i++)
        x = tn_unfold(x, 2 + i, pooling->size.at[i], pooling->strides.at[i], pooling->dilations.at[i]);
    return x;
}

/* ONNX Runtime takes only padding that is smaller than the window. Any other stays a node of its own. */
static void take_padding(Pooling *pooling, double fill) {
    int axes = pooling->size.count;
    for (int i = axes - 1; i >= 0; i--) {
        const Node *x = pooling->x;
        if (x->op != OP_PAD || x->attr.axis != 2 + i || x->attr.step != 1 ||
            scalar_real(x->attr.value, x->type) != fill)
            continue;
        int64_t before = x->attr.start, after = x->shape.at[2 + i] - before - x->inputs[0]->shape.at[2 + i];
        if (min64(before, after) < 0 || max64(before, after) >= pooling->size.at[i])
            return;
        pooling->pads.at[i] = before;
        pooling->pads.at[axes + i] = after;
        pooling->x = x->inputs[0];
    }
}

static bool find_pooling(const Node *reduction, double fill, Pooling *pooling) {
    int axes = (reduction->shape.count - 2) / 2;
    if (axes < 1 || axes > MAX_SPATIAL || reduction->shape.count % 2 || !type_is_real(reduction->type))
        return false;
    tn_dims list = {.count = axes};
    *pooling = (Pooling){reduction->inputs[0], list, list, list, {.count = 2 * axes}};
    for (int i = axes - 1; i >= 0; i--) {
        Node *unfold =
            pooling->x->op == OP_PERMUTE || pooling->x->op == OP_RESHAPE ? pooling->x->inputs[0] : pooling->x;
        if (unfold->op != OP_UNFOLD || unfold->attr.axis != 2 + i || unfold->shape.count != 3 + axes + i ||
            reduction->shape.at[2 + axes + i] != 1)
            return false;
        pooling->size.at[i] = unfold->shape.at[3 + i];
        pooling->strides.at[i] = unfold->attr.step;
        pooling->dilations.at[i] = unfold->attr.dilation;
        pooling->x = unfold->inputs[0];
    }
    take_padding(pooling, fill);
    return !(reduction->attr.axes & ((4u << axes) - 1)) && rebuild_windows(pooling, fill) == reduction->inputs[0];
}

/* MaxPool for a maximum; for a sum, AveragePool, and the number of elements that it averages. */
static Item *pool(Trace *trace, const Node *reduction, int64_t *window_size) {
    Pooling pooling;
    bool is_maximum = reduction->op == OP_MAX;
    if (!find_pooling(reduction, is_maximum ? -INFINITY : 0, &pooling) ||
        (!is_maximum && dims_product(&pooling.dilations, 0, pooling.size.count) > 1))
        return NULL;
    Extent extent = extent_of(trace, reduction);
    extent.dims.count = 2 + pooling.size.count;
    *window_size = dims_product(&pooling.size, 0, pooling.size.count);
    Item *item = DRAFT_NODE(&trace->draft, is_maximum ? "MaxPool" : "AveragePool", extent, operand(trace, pooling.x));
    item_ints(item_ints(item_ints(item, "kernel_shape", pooling.size), "strides", pooling.strides), "pads",
              pooling.pads);
    return is_maximum ? item_ints(item, "dilations", pooling.dilations) : item_int(item, "count_include_pad", 1);
}

/* The sum of windows as a multiple of their mean. */
static Item *window_sums(Trace *trace, Node *sum) {
    int64_t count;
    Item *mean = pool(trace, sum, &count);
    return mean ? DRAFT_NODE(&trace->draft, "Mul", mean->extent, mean, scalar_item(trace, sum, (double)count)) : NULL;
}

/* The value of a node that is one number throughout, or NaN. */
static double uniform_number(Node *node) {
    node = without_reshapes(node->op == OP_BROADCAST ? node->inputs[0] : node);
    return node->op == OP_CONST ? scalar_real(node->attr.value, node->type) : NAN;
}

/* A sum that is scaled to a mean, over windows or over whole images. */
static Item *mean(Trace *trace, Node *scaled) {
    Node *sum = without_reshapes(scaled->inputs[0]);
    if (sum->op != OP_SUM || sum->size == 0 || !type_is_real(sum->type))
        return NULL;
    int64_t count = sum->inputs[0]->size / sum->size;
    double number = uniform_number(scaled->inputs[1]), divisor = scaled->op == OP_DIV ? number : 1 / number;
    if (!(fabs(divisor / (double)count - 1) < 1e-6))
        return NULL;
    Item *pooled = pool(trace, sum, &count);
    if (pooled || sum->shape.count != 4 || sum->attr.axes != 12)
        return pooled;
    return DRAFT_NODE(&trace->draft, "GlobalAveragePool", extent_of(trace, sum), operand(trace, sum->inputs[0]));
}

/* ---- Activations ---- */

static Item *softmax(Trace *trace, Node *node) {
    bool is_log = node->op == OP_SUB;
    Node *shifted = is_log || node->inputs[0]->op != OP_EXP ? node->inputs[0] : node->inputs[0]->inputs[0];
    if (shifted->op != OP_SUB || shifted->inputs[1]->op != OP_BROADCAST || shifted->inputs[1]->inputs[0]->op != OP_MAX)
        return NULL;
    int axis = 0;
    while (!(shifted->inputs[1]->inputs[0]->attr.axes >> axis & 1))
        axis++;
    Node *x = shifted->inputs[0];
    if ((is_log ? tn_log_softmax : tn_softmax)(x, axis) != node)
        return NULL;
    Item *item = DRAFT_NODE(&trace->draft, is_log ? "LogSoftmax" : "Softmax", extent_of(trace, x), operand(trace, x));
    return item_int(item, "axis", axis);
}

static Item *relu(Trace *trace, Node *node) {
    if (!type_is_real(node->type) || uniform_number(node->inputs[1]) != 0)
        return NULL;
    return DRAFT_NODE(&trace->draft, "Relu", extent_of(trace, node), operand(trace, node->inputs[0]));
}

Item *translate_pattern(Trace *trace, Node *node) {
    int64_t count;
    switch (node->op) {
    case OP_ADD: return with_bias(trace, node);
    case OP_MAXIMUM: return relu(trace, node);
    case OP_MAX: return pool(trace, node, &count);
    case OP_SUM: return window_sums(trace, node);
    case OP_MUL: return mean(trace, node);
    case OP_SUB: return softmax(trace, node);
    case OP_DIV: return (without_reshapes(node->inputs[0])->op == OP_SUM ? mean : softmax)(trace, node);
    default: return NULL;
    }
}
