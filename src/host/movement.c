#include "host/operations.h"

#include <string.h>

/* How far a permuted or broadcast view moves in its input for a step along `axis`. */
static int64_t source_stride(const Node *node, int axis) {
    const tn_dims *source = &node->inputs[0]->shape;
    if (node->op == OP_PERMUTE)
        return dims_stride(source, node->attr.order[axis]);
    return source->at[axis] == 1 ? 0 : dims_stride(source, axis);
}

static int64_t strided_source(const Node *node, int64_t position) {
    int64_t source = 0;
    for (int axis = node->shape.count - 1; axis >= 0; axis--) {
        if (node->shape.at[axis] == 1)
            continue;
        source += position % node->shape.at[axis] * source_stride(node, axis);
        position /= node->shape.at[axis];
    }
    return source;
}

/* Which of `count` multiples of `step` a distance is, or -1. */
static int64_t multiple(int64_t distance, int64_t step, int64_t count) {
    return distance % step == 0 && distance / step >= 0 && distance / step < count ? distance / step : -1;
}

static int64_t overlap_source(const Node *node, int64_t row) {
    const Attributes *attr = &node->attr;
    const int64_t *own = &node->shape.at[attr->axis], *source = &node->inputs[0]->shape.at[attr->axis];
    int64_t term = row % own[1], j = row / own[1] % own[0], outer = row / own[1] / own[0];
    int64_t k = attr->dilation == 1 ? j % attr->step + term * attr->step : term;
    int64_t window = multiple(j - k * attr->dilation, attr->step, source[0]);
    return window < 0 || k >= source[1] ? -1 : (outer * source[0] + window) * source[1] + k;
}

/* A view along one axis moves whole rows, made of the later axes. */
static int64_t row_length(const Node *node) {
    return dims_stride(&node->shape, node->attr.axis + (node->op == OP_UNFOLD || node->op == OP_OVERLAP));
}

static int64_t source_row(const Node *node, int64_t row) {
    const Attributes *attr = &node->attr;
    const int64_t *own = &node->shape.at[attr->axis];
    int64_t length = node->inputs[0]->shape.at[attr->axis];
    if (node->op == OP_SLICE)
        return row / own[0] * length + attr->start + row % own[0] * attr->step;
    if (node->op == OP_UNFOLD)
        return row / own[1] / own[0] * length + row / own[1] % own[0] * attr->step + row % own[1] * attr->dilation;
    if (node->op == OP_OVERLAP)
        return overlap_source(node, row);
    int64_t inside = multiple(row % own[0] - attr->start, attr->step, length);
    return inside < 0 ? -1 : row / own[0] * length + inside;
}

int64_t host_view_source(const Node *node, int64_t position) {
    if (node->op == OP_RESHAPE)
        return position;
    if (node->op == OP_PERMUTE || node->op == OP_BROADCAST)
        return strided_source(node, position);
    int64_t length = row_length(node), row = source_row(node, position / length);
    return row < 0 ? -1 : row * length + position % length;
}

static void copy_run(char *to, const char *from, int64_t count, int64_t stride, int64_t element) {
    if (stride == 1) {
        memcpy(to, from, (size_t)(count * element));
    } else if (element == 4) {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * 4, from + i * stride * 4, 4);
    } else {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * element, from + i * stride * element, (size_t)element);
    }
}

static void copy_strided(const Node *node, const char *input, char *out, int64_t element) {
    int64_t lengths[TN_MAX_RANK + 1] = {1}, strides[TN_MAX_RANK + 1] = {0}, at[TN_MAX_RANK + 1] = {0}, source = 0;
    int last = 0;
    for (int axis = 0; axis < node->shape.count; axis++)
        if (node->shape.at[axis] > 1) {
            lengths[++last] = node->shape.at[axis];
            strides[last] = source_stride(node, axis);
        }
    for (int64_t position = 0; position < node->size; position += lengths[last]) {
        copy_run(out + position * element, input + source * element, lengths[last], strides[last], element);
        for (int axis = last - 1; axis > 0; axis--) {
            source += strides[axis];
            if (++at[axis] < lengths[axis])
                break;
            source -= strides[axis] * lengths[axis];
            at[axis] = 0;
        }
    }
}

void host_view(const Node *node, const void *input, void *out) {
    int64_t element = (int64_t)tn_dtype_size(node->type);
    if (node->op == OP_RESHAPE) {
        memcpy(out, input, node_bytes(node));
    } else if (node->op == OP_PERMUTE || node->op == OP_BROADCAST) {
        copy_strided(node, input, out, element);
    } else {
        Scalar fill = {0};
        scalars_store(&fill, node->type, 0, &node->attr.value, 1);
        int64_t length = row_length(node);
        for (int64_t row = 0; row < node->size / length; row++) {
            int64_t source = source_row(node, row);
            copy_run((char *)out + row * length * element,
                     source < 0 ? (const char *)&fill : (const char *)input + source * length * element, length,
                     source >= 0, element);
        }
    }
}

void host_concat(const Node *node, const void *const *inputs, void *out) {
    size_t rows = (size_t)dims_product(&node->shape, 0, node->attr.axis), offset = 0;
    for (int i = 0; i < node->input_count; i++) {
        size_t bytes = node_bytes(node->inputs[i]) / rows;
        for (size_t row = 0; row < rows; row++)
            memcpy((char *)out + row * (node_bytes(node) / rows) + offset, (const char *)inputs[i] + row * bytes,
                   bytes);
        offset += bytes;
    }
}

/* The position that an index picks in an array with `length` along the node's axis, or -1. */
static int64_t picked(const Node *node, const void *data, int64_t position, int64_t length) {
    const Node *indices = node->inputs[1];
    int64_t inner = dims_stride(&indices->shape, node->attr.axis);
    int64_t outer = position / inner / indices->shape.at[node->attr.axis];
    int64_t index = scalar_at(data, indices->type, position).integer;
    return index < 0 || index >= length ? -1 : (outer * length + index) * inner + position % inner;
}

void host_gather(const Node *node, const void *const *inputs, void *out) {
    static const Scalar zero;
    int64_t element = (int64_t)tn_dtype_size(node->type);
    for (int64_t position = 0; position < node->size; position++) {
        int64_t source = picked(node, inputs[1], position, node->inputs[0]->shape.at[node->attr.axis]);
        memcpy((char *)out + position * element,
               source < 0 ? (const char *)&zero : (const char *)inputs[0] + source * element, (size_t)element);
    }
}

static int64_t folded(const Node *node, int64_t position) {
    const tn_dims *shape = &node->inputs[0]->shape;
    const Attributes *attr = &node->attr;
    int64_t inner = dims_stride(shape, attr->axis + 1), row = position / inner,
            window = row / shape->at[attr->axis + 1];
    int64_t j = window % shape->at[attr->axis] * attr->step + row % shape->at[attr->axis + 1] * attr->dilation;
    return (window / shape->at[attr->axis] * node->shape.at[attr->axis] + j) * inner + position % inner;
}

void host_accumulate(Arena *scratch, const Node *node, const void *const *inputs, void *out) {
    Scalar *sums = ARENA_NEW(scratch, Scalar, node->size);
    for (int64_t position = 0; position < node->inputs[0]->size; position++) {
        Scalar value = scalar_at(inputs[0], node->type, position);
        if (!value.integer)
            continue;
        int64_t target = node->op == OP_FOLD ? folded(node, position)
                                             : picked(node, inputs[1], position, node->shape.at[node->attr.axis]);
        if (target >= 0)
            scalars_apply(OP_ADD, node->type, &sums[target], &value, &sums[target], 1);
    }
    for (int64_t position = 0; position < node->size; position++)
        scalars_store(out, node->type, position, &sums[position], 1);
}

void host_unpack(const Node *node, const uint8_t *bytes, void *out) {
    for (int64_t i = 0; i < node->size; i++)
        scalars_store(out, node->type, i, (Scalar[]){scalar_unpacked(node, i, bytes[i * node->attr.step / 8])}, 1);
}
