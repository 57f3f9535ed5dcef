#include "base/integer.h"
#include "host/operations.h"

/* The offset of every position over some axes of a shape, in row-major order. */
static int64_t *offsets_over(Arena *scratch, const tn_dims *shape, uint32_t axes, int64_t *count) {
    int64_t total = 1;
    for (int axis = 0; axis < shape->count; axis++)
        total *= axes >> axis & 1 ? shape->at[axis] : 1;
    int64_t *offsets = ARENA_NEW(scratch, int64_t, total);
    *count = 1;
    for (int axis = shape->count - 1; axis >= 0; axis--) {
        if (!(axes >> axis & 1))
            continue;
        int64_t stride = dims_stride(shape, axis), block = *count;
        for (*count = block; *count < block * shape->at[axis]; ++*count)
            offsets[*count] = offsets[*count - block] + stride;
    }
    return offsets;
}

static Scalar moment(const Node *node, const void *input, int64_t base, const int64_t *offsets, int64_t count) {
    double mean = 0, squares = 0;
    for (int64_t i = 0; i < count; i++)
        mean += scalar_at(input, node->type, base + offsets[i]).real / (double)count;
    for (int64_t i = 0; i < count && node->op == OP_VARIANCE; i++) {
        double offset = scalar_at(input, node->type, base + offsets[i]).real - mean;
        squares += offset * offset;
    }
    return (Scalar){.real = node->op == OP_MEAN ? mean : squares / (double)count};
}

static Scalar reduce_run(const Node *node, const void *input, int64_t base, const int64_t *offsets, int64_t count) {
    if (op_is_moment(node->op))
        return moment(node, input, base, offsets, count);
    tn_dtype type = node->inputs[0]->type;
    Op combiner = reduction_combiner(node->op);
    Scalar result = scalar_at(input, type, base + offsets[0]), position = {0};
    for (int64_t i = 1; i < count; i++) {
        Scalar value = scalar_at(input, type, base + offsets[i]);
        if (!op_finds_position(node->op)) {
            scalars_apply(combiner, type, &result, &value, &result, 1);
        } else if (reduction_prefers(node->op, type, value, result)) {
            result = value;
            position.integer = i;
        }
    }
    return op_finds_position(node->op) ? position : result;
}

void host_reduce(Arena *scratch, const Node *node, const void *input, void *out) {
    const tn_dims *shape = &node->inputs[0]->shape;
    int64_t length, kept;
    const int64_t *offsets = offsets_over(scratch, shape, node->attr.axes, &length);
    const int64_t *bases = offsets_over(scratch, shape, ~node->attr.axes, &kept);
    int64_t chunk = node->attr.chunk ? node->attr.chunk : length, runs = ceil_div(length, chunk);
    int64_t inner = runs > 1 ? shape->at[shape->count - 1] : 1;
    for (int64_t i = 0; i < kept; i++)
        for (int64_t run = 0; run < runs; run++) {
            Scalar result =
                reduce_run(node, input, bases[i], offsets + run * chunk, min64(chunk, length - run * chunk));
            scalars_store(out, node->type, (i / inner * runs + run) * inner + i % inner, &result, 1);
        }
}
