#include "base/integer.h"
#include "host/operations.h"

#include <string.h>

enum { BLOCK_ROWS = 64 };

static Scalar *widen(Arena *scratch, const Node *node, const void *data) {
    Scalar *values = ARENA_NEW(scratch, Scalar, node->size);
    for (int64_t first = 0; data && first < node->size; first += INT32_MAX)
        scalars_load(data, node->type, first, values + first, (int)min64(INT32_MAX, node->size - first));
    return values;
}

static void narrow(const Node *node, const Scalar *values, void *out) {
    for (int64_t first = 0; first < node->size; first += INT32_MAX)
        scalars_store(out, node->type, first, values + first, (int)min64(INT32_MAX, node->size - first));
}

/* Both of these work four wide, which gives the processor independent sums. */
static double dot(const Scalar *a, const Scalar *b, int64_t count) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += a[i + lane].real * b[i + lane].real;
    for (; i < count; i++)
        sums[0] += a[i].real * b[i].real;
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void add_scaled(Scalar *restrict sum, double factor, const Scalar *restrict values, int64_t count) {
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sum[i + lane].real += factor * values[i + lane].real;
    for (; i < count; i++)
        sum[i].real += factor * values[i].real;
}

typedef struct Contraction {
    Role role;
    Scalar *x, *w, *y;
    int64_t groups, in_planes, out_planes, in_area, out_area, window_size;
    int64_t *sources; /* for each output position and cell of its window, the position in an input plane, or -1 */
} Contraction;

static int64_t input_position(const Node *const *by_role, const Geometry *geometry, int64_t position, int64_t cell) {
    int64_t source = 0;
    for (int axis = by_role[ROLE_X]->shape.count - 1; axis >= 3; axis--) {
        int64_t outputs = by_role[ROLE_Y]->shape.at[axis], size = by_role[ROLE_W]->shape.at[axis];
        int64_t at = position % outputs * geometry->stride[axis - 3] + cell % size * geometry->dilation[axis - 3] -
                     geometry->padding[axis - 3];
        if (at < 0 || at >= by_role[ROLE_X]->shape.at[axis])
            return -1;
        source += at * dims_stride(&by_role[ROLE_X]->shape, axis);
        position /= outputs;
        cell /= size;
    }
    return source;
}

/* Copies the window under one output position to `patch`, or for the input's gradient adds the patch back. */
static void exchange_patch(const Contraction *c, int64_t group, int64_t row, Scalar *patch) {
    Scalar *plane = c->x + (row / c->out_area * c->groups + group) * c->in_planes * c->in_area;
    const int64_t *sources = c->sources + row % c->out_area * c->window_size;
    for (int64_t i = 0; i < c->in_planes; i++, plane += c->in_area, patch += c->window_size)
        for (int64_t cell = 0; cell < c->window_size; cell++) {
            if (c->role != ROLE_X)
                patch[cell].real = sources[cell] < 0 ? 0 : plane[sources[cell]].real;
            else if (sources[cell] >= 0)
                plane[sources[cell]].real += patch[cell].real;
        }
}

static void contract_rows(const Contraction *c, int64_t group, int64_t first, int64_t count, Scalar *patches) {
    int64_t depth = c->in_planes * c->window_size;
    Scalar *outputs[BLOCK_ROWS];
    if (c->role == ROLE_X)
        memset(patches, 0, (size_t)(count * depth) * sizeof *patches);
    for (int64_t i = 0; i < count; i++) {
        int64_t row = first + i;
        outputs[i] = c->y + (row / c->out_area * c->groups + group) * c->out_planes * c->out_area + row % c->out_area;
        if (c->role != ROLE_X)
            exchange_patch(c, group, row, patches + i * depth);
    }
    for (int64_t plane = 0; plane < c->out_planes; plane++) {
        Scalar *filter = c->w + (group * c->out_planes + plane) * depth;
        for (int64_t i = 0; i < count; i++) {
            Scalar *y = outputs[i] + plane * c->out_area, *patch = patches + i * depth;
            if (c->role == ROLE_Y)
                y->real = dot(patch, filter, depth);
            else if (c->role == ROLE_X)
                add_scaled(patch, y->real, filter, depth);
            else
                add_scaled(filter, y->real, patch, depth);
        }
    }
    for (int64_t i = 0; i < count && c->role == ROLE_X; i++)
        exchange_patch(c, group, first + i, patches + i * depth);
}

void host_contract(Arena *scratch, const Node *node, const void *const *inputs, void *out) {
    const Node *by_role[3];
    Scalar *values[3];
    for (int role = 0; role < 3; role++) {
        int input = role - (role > node->attr.role);
        by_role[role] = role == node->attr.role ? node : node->inputs[input];
        values[role] = widen(scratch, by_role[role], role == node->attr.role ? NULL : inputs[input]);
    }
    const tn_dims *filters = &by_role[ROLE_W]->shape;
    Contraction c = {.role = (Role)node->attr.role,
                     .x = values[ROLE_X],
                     .w = values[ROLE_W],
                     .y = values[ROLE_Y],
                     .groups = filters->at[0],
                     .out_planes = filters->at[1],
                     .in_planes = filters->at[2],
                     .in_area = dims_stride(&by_role[ROLE_X]->shape, 2),
                     .out_area = dims_stride(&by_role[ROLE_Y]->shape, 2),
                     .window_size = dims_stride(filters, 2)};
    c.sources = ARENA_NEW(scratch, int64_t, c.out_area * c.window_size);
    for (int64_t i = 0; i < c.out_area * c.window_size; i++)
        c.sources[i] = input_position(by_role, &node->attr.geometry, i / c.window_size, i % c.window_size);
    int64_t rows = by_role[ROLE_X]->shape.at[0] * c.out_area;
    int64_t block = clamp64(32768 / (c.in_planes * c.window_size), 1, BLOCK_ROWS);
    Scalar *patches = ARENA_NEW(scratch, Scalar, block * c.in_planes * c.window_size);
    for (int64_t group = 0; group < c.groups; group++)
        for (int64_t first = 0; first < rows; first += block)
            contract_rows(&c, group, first, min64(block, rows - first), patches);
    narrow(node, values[node->attr.role], out);
}

void host_gemm(Arena *scratch, const Node *node, const void *const *inputs, void *out) {
    Scalar *a = widen(scratch, node->inputs[0], inputs[0]), *b = widen(scratch, node->inputs[1], inputs[1]);
    Scalar *c = widen(scratch, node, NULL), *next = c;
    for (int64_t i = 0; i < node->inputs[0]->size && node->inputs[0]->type == TN_U8; i++)
        a[i].real = (double)a[i].integer;
    int64_t rows = node->shape.at[2], columns = node->shape.at[3], depth = node->inputs[0]->shape.at[2];
    int64_t used = rows - (node->input_count > 2 ? scalar_at(inputs[2], TN_I32, 0).integer : 0);
    for (int64_t k = 0; k < depth; k += node->attr.chunk)
        for (int64_t row = 0; row < node->shape.at[1] * rows; row++)
            for (int64_t column = 0; column < columns; column++)
                (next++)->real = dot(a + row * depth + k, b + (row / rows * columns + column) * depth + k,
                                     row % rows < used ? min64(node->attr.chunk, depth - k) : 0);
    narrow(node, c, out);
}

void host_correlation_term(const Node *node, int64_t position, int64_t term, int64_t *sources) {
    const int64_t *shape = node->shape.at, *x = node->inputs[0]->shape.at, *filter = node->inputs[1]->shape.at;
    int64_t pixel = position / shape[3], example = pixel / shape[2] / shape[1], channel = position % shape[3];
    int64_t row = pixel / shape[2] % shape[1] + term / filter[2], column = pixel % shape[2] + term % filter[2];
    sources[0] = ((example * x[1] + row) * x[2] + column) * shape[3] + channel;
    sources[1] = (example * filter[1] * filter[2] + term) * shape[3] + channel;
}

void host_correlate(const Node *node, const void *const *inputs, void *out) {
    for (int64_t position = 0; position < node->size; position++) {
        Scalar sum = {.real = 0};
        for (int64_t term = 0, at[2]; term < dims_product(&node->inputs[1]->shape, 1, 3); term++) {
            host_correlation_term(node, position, term, at);
            sum.real += scalar_at(inputs[0], node->inputs[0]->type, at[0]).real *
                        scalar_at(inputs[1], node->inputs[1]->type, at[1]).real;
        }
        scalars_store(out, node->type, position, &sum, 1);
    }
}
