#include "api/internal.h"
#include "graph/attention.h"

#include <inttypes.h>

enum { MAX_GEOMETRY = 1 << 20 };

/* [G, M, K] times [G, K, N]. */
static Node *batched_product(Node *a, Node *b) {
    if (!a || !b)
        return NULL;
    int64_t groups = a->shape.at[0], rows = a->shape.at[1], depth = a->shape.at[2], columns = b->shape.at[2];
    if (!type_is_real(a->type)) {
        a = node_reshape(a, TN_DIMS(groups, rows, depth, 1));
        b = node_reshape(b, TN_DIMS(groups, 1, depth, columns));
        return node_reduce(OP_SUM, tn_mul(a, b), 1u << 2, tn_type(a));
    }
    Node *x = node_move_axis(a, 0, 1), *w = node_move_axis(b, 1, 2);
    return node_move_axis(node_contract(ROLE_Y, x, w, TN_DIMS(rows, groups, columns), &(Geometry){{0}, {0}, {0}}), 0,
                          1);
}

static Node *stack_of_matrices(Node *x, tn_dtype type, tn_dims own, tn_dims batch) {
    int64_t count = dims_product(&batch, 0, batch.count), rows = own.at[own.count - 2], columns = own.at[own.count - 1];
    dims_append(&batch, rows);
    dims_append(&batch, columns);
    return node_reshape(node_broadcast(node_reshape(node_cast(x, type), own), batch), TN_DIMS(count, rows, columns));
}

tn_array *tn_matmul(tn_array *a, tn_array *b) {
    if (!check_pair("matmul", a, b))
        return NULL;
    tn_dims left = a->shape.count == 1 ? dims_insert(a->shape, 0, 1) : a->shape, left_batch = left;
    tn_dims right = b->shape.count == 1 ? dims_insert(b->shape, 1, 1) : b->shape, right_batch = right, batch;
    left_batch.count -= 2;
    right_batch.count -= 2;
    if (!left.count || !right.count || left.at[left.count - 1] != right.at[right.count - 2] ||
        !common_shape(left_batch, right_batch, &batch))
        return refuse(owner(a), "matmul: the shapes %s and %s do not multiply", dims_text(a->shape).text,
                      dims_text(b->shape).text);
    tn_dims result = batch;
    if (a->shape.count > 1)
        dims_append(&result, left.at[left.count - 2]);
    if (b->shape.count > 1)
        dims_append(&result, right.at[right.count - 1]);
    if (!check_shape(owner(a), "matmul", result))
        return NULL;
    if (dims_product(&right, 0, right_batch.count) == 1) {
        left = TN_DIMS(dims_product(&left, 0, left.count - 1), left.at[left.count - 1]);
        right = TN_DIMS(right.at[right.count - 2], right.at[right.count - 1]);
        batch = TN_NO_DIMS;
    }
    tn_dtype type = common_type(a->type, b->type);
    a = stack_of_matrices(a, type, left, batch);
    b = stack_of_matrices(b, type, right, batch);
    return node_reshape(recognise_attention(batched_product(a, b), a, b), result);
}

typedef struct Convolution {
    const char *name;
    Node *x, *weight;
    int spatial;
    int64_t groups, padding_after[MAX_SPATIAL], output_padding[MAX_SPATIAL];
    Geometry geometry;
} Convolution;

/* An empty list leaves `values` as they are. */
static bool read_option(const Convolution *c, const char *option, tn_dims list, int64_t least, int64_t *values) {
    bool valid = list.count == 0 || list.count == 1 || list.count == c->spatial;
    for (int axis = 0; valid && list.count && axis < c->spatial; axis++) {
        values[axis] = list.at[list.count > 1 ? axis : 0];
        valid = values[axis] >= least && values[axis] <= MAX_GEOMETRY;
    }
    return valid || refuse(owner(c->x), "%s: the %s %s needs one number or %d, each from %" PRId64 " to %d", c->name,
                           option, dims_text(list).text, c->spatial, least, MAX_GEOMETRY);
}

static Node *mismatch(const Convolution *c, const char *cause) {
    return refuse(owner(c->x), "%s: the input %s and the weight %s do not fit: %s", c->name,
                  dims_text(c->x->shape).text, dims_text(c->weight->shape).text, cause);
}

static bool read_options(Convolution *c, const tn_conv_options *options) {
    static const tn_conv_options defaults;
    options = options ? options : &defaults;
    if (!check_pair(c->name, c->x, c->weight))
        return false;
    c->spatial = c->x->shape.count - 2;
    if (c->spatial < 1 || c->spatial > MAX_SPATIAL || c->weight->shape.count != c->x->shape.count)
        return mismatch(c, "both need 3, 4 or 5 axes");
    c->groups = options->groups ? options->groups : 1;
    if (c->groups < 1 || c->weight->shape.at[0] % c->groups || c->x->shape.at[1] % c->groups)
        return mismatch(c, "the groups do not divide the planes");
    if (!dims_stride(&c->weight->shape, 1))
        return mismatch(c, "the filter is empty");
    for (int axis = 0; axis < c->spatial; axis++)
        c->geometry.stride[axis] = c->geometry.dilation[axis] = 1;
    return read_option(c, "stride", options->stride, 1, c->geometry.stride) &&
           read_option(c, "dilation", options->dilation, 1, c->geometry.dilation) &&
           read_option(c, "padding", options->padding, 0, c->geometry.padding) &&
           read_option(c, "padding", options->padding, 0, c->padding_after) &&
           read_option(c, "padding", options->padding_after, 0, c->padding_after) &&
           read_option(c, "output padding", options->output_padding, 0, c->output_padding);
}

static tn_dims split_groups(tn_dims shape, int axis, int64_t groups) {
    shape.at[axis] /= groups;
    return dims_insert(shape, axis, groups);
}

static Node *convolve(const Convolution *c, Role role, tn_dims result) {
    if (!check_shape(owner(c->x), c->name, result))
        return NULL;
    tn_dtype type = common_type(c->x->type, c->weight->type);
    type = type_is_real(type) ? type : TN_F32;
    Node *x = node_reshape(node_cast(c->x, type), split_groups(c->x->shape, 1, c->groups));
    Node *w = node_reshape(node_cast(c->weight, type), split_groups(c->weight->shape, 0, c->groups));
    return node_reshape(node_contract(role, role == ROLE_Y ? x : w, role == ROLE_Y ? w : x,
                                      split_groups(result, 1, c->groups), &c->geometry),
                        result);
}

/* How far a filter reaches beyond its first weight, less the padding. */
static int64_t overhang(const Convolution *c, int axis) {
    return (c->weight->shape.at[axis + 2] - 1) * c->geometry.dilation[axis] - c->geometry.padding[axis] -
           c->padding_after[axis];
}

tn_array *tn_conv(tn_array *x, tn_array *weight, const tn_conv_options *options) {
    Convolution c = {.name = "conv", .x = x, .weight = weight};
    if (!read_options(&c, options))
        return NULL;
    if (x->shape.at[1] / c.groups != weight->shape.at[1])
        return mismatch(&c, "their input planes differ");
    tn_dims result = TN_DIMS(x->shape.at[0], weight->shape.at[0]);
    for (int axis = 0; axis < c.spatial; axis++) {
        int64_t room = x->shape.at[axis + 2] - 1 - overhang(&c, axis);
        if (room < 0)
            return mismatch(&c, "the filter is larger than the padded input");
        dims_append(&result, room / c.geometry.stride[axis] + 1);
    }
    return convolve(&c, ROLE_Y, result);
}

tn_array *tn_conv_transpose(tn_array *x, tn_array *weight, const tn_conv_options *options) {
    Convolution c = {.name = "conv_transpose", .x = x, .weight = weight};
    if (!read_options(&c, options))
        return NULL;
    if (x->shape.at[1] != weight->shape.at[0] || (!x->shape.at[1] && c.groups > 1))
        return mismatch(&c, "their input planes differ");
    tn_dims result = TN_DIMS(x->shape.at[0], weight->shape.at[1] * c.groups);
    for (int axis = 0; axis < c.spatial; axis++) {
        int64_t length =
            (x->shape.at[axis + 2] - 1) * c.geometry.stride[axis] + 1 + overhang(&c, axis) + c.output_padding[axis];
        if (length < 1)
            return mismatch(&c, "the padding leaves no output");
        dims_append(&result, length);
    }
    return convolve(&c, ROLE_X, result);
}
