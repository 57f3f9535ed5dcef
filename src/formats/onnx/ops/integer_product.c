/* Rebuilds a contraction of X[batch, G, Ci, S...] and W[G, Co, Ci, K...] so that nothing in it is rounded. */
#include "formats/onnx/ops/integer_product.h"

#include "graph/build.h"

enum {
    EXACT_IN_F32 = 1 << 24,
    VECTOR = 16 /* parts that are multiples of this are unpacked in whole vectors */
};

typedef struct Product {
    Node *x, *w;
    tn_dims shape;
    Geometry geometry;
    int64_t most_terms; /* that f32 can sum */
} Product;

/* The fewest equal parts with at most `most` planes each. If it takes twice as many as needed, padding is cheaper. */
static int64_t count_parts(int64_t planes, int64_t most) {
    int64_t least = ceil_div(planes, most);
    for (int64_t unit = VECTOR; unit >= 1; unit /= VECTOR)
        for (int64_t parts = least; parts < 2 * least; parts++)
            if (planes % (parts * unit) == 0)
                return parts;
    return least;
}

/* Winograd's transforms have fractions, and are only made for two spatial axes. So this adds a third. */
static Node *contract_directly(Product p) {
    if (p.shape.count != 5 || p.shape.at[1] > 1 || dims_stride(&p.w->shape, 2) == 1)
        return node_contract(ROLE_Y, p.x, p.w, p.shape, &p.geometry);
    const Geometry *g = &p.geometry;
    Geometry deeper = {.stride = {1, g->stride[0], g->stride[1]},
                       .padding = {0, g->padding[0], g->padding[1]},
                       .dilation = {1, g->dilation[0], g->dilation[1]}};
    Node *x = node_reshape(p.x, dims_insert(p.x->shape, 3, 1)), *w = node_reshape(p.w, dims_insert(p.w->shape, 3, 1));
    return node_reshape(node_contract(ROLE_Y, x, w, dims_insert(p.shape, 3, 1), &deeper), p.shape);
}

/* Each part of a group's input planes becomes a group of its own. */
static Node *in_parts(Product p, int64_t parts) {
    tn_dims whole = p.shape, x_shape = p.x->shape, w_shape = p.w->shape;
    int64_t groups = whole.at[1], planes = ceil_div(w_shape.at[2], parts);
    x_shape.at[1] = w_shape.at[0] = p.shape.at[1] = groups * parts;
    x_shape.at[2] = w_shape.at[2] = planes;
    Node *w = node_reshape(node_pad(p.w, 2, 0, 1, parts * planes, 0),
                           TN_DIMS(groups, whole.at[2], parts, planes, dims_stride(&w_shape, 2)));
    w = node_reshape(node_move_axis(w, 2, 1), w_shape);
    Node *x = node_reshape(node_pad(p.x, 2, 0, 1, parts * planes, 0), x_shape);
    tn_dims by_part = dims_insert(whole, 2, parts);
    Node *sums = node_reshape(node_contract(ROLE_Y, x, w, p.shape, &p.geometry), by_part);
    return node_reshape(node_reduce(OP_SUM, node_cast(sums, TN_I32), 1u << 2, TN_I32), whole);
}

static Node *in_integers(Product p) {
    Node *x = node_reshape(node_cast(p.x, TN_I32), dims_insert(p.x->shape, 2, 1));
    return node_reshape(node_reduce(OP_SUM, tn_mul(x, node_cast(p.w, TN_I32)), 1u << 3, TN_I32), p.shape);
}

static Node *contract_exactly(Call *call, Product p);

/* A convolution as a matrix product, whose depth can be cut anywhere. */
static Node *by_windows(Call *call, Product p) {
    const Geometry *g = &p.geometry;
    Node *x = p.x;
    for (int axis = 3, i = 0; axis < p.shape.count; axis++, i++) {
        int64_t size = p.w->shape.at[axis];
        int64_t span = (p.shape.at[axis] - 1) * g->stride[i] + (size - 1) * g->dilation[i] + 1;
        x = tn_unfold(node_pad(x, axis, g->padding[i], 1, span, 0), axis, size, g->stride[i], g->dilation[i]);
    }
    int64_t batch = p.shape.at[0], groups = p.shape.at[1], columns = p.shape.at[2], places = dims_stride(&p.shape, 2);
    int64_t depth = dims_stride(&p.w->shape, 1);
    x = node_move_axis(tn_reshape(x, TN_DIMS(batch, groups * p.w->shape.at[2], places, -1)), 2, 1);
    Product flat = {call_check(call, tn_reshape(x, TN_DIMS(-1, groups, depth))),
                    call_check(call, node_reshape(p.w, TN_DIMS(groups, columns, depth))),
                    TN_DIMS(batch * places, groups, columns), .most_terms = p.most_terms};
    Node *y = node_reshape(contract_exactly(call, flat), TN_DIMS(batch, places, groups * columns));
    return node_reshape(node_move_axis(y, 1, 2), p.shape);
}

static Node *contract_exactly(Call *call, Product p) {
    /* Mixed precision may hold a real product's sums in 16 bits. */
    tn_precision precision = tn_get_precision(call->job.context);
    bool is_mixed = precision == TN_PRECISION_BF16 || precision == TN_PRECISION_FP16;
    int64_t planes = p.w->shape.at[2], most_planes = p.most_terms / dims_stride(&p.w->shape, 2);
    if (p.shape.count > 3 && (is_mixed || !most_planes))
        return by_windows(call, p);
    if (is_mixed)
        return in_integers(p);
    return planes <= most_planes ? contract_directly(p) : in_parts(p, count_parts(planes, most_planes));
}

/* The array functions have checked and broadcast the operands, and put views around their contraction. */
tn_array *integer_product(Call *call, tn_array *product, int64_t largest_term) {
    Node *const *inputs = call_check(call, product)->inputs;
    switch (product->op) {
    case OP_RESHAPE: return node_reshape(integer_product(call, inputs[0], largest_term), product->shape);
    case OP_PERMUTE: return node_permute(integer_product(call, inputs[0], largest_term), node_order(product));
    case OP_CONTRACT:
        return contract_exactly(
            call, (Product){inputs[0], inputs[1], product->shape, product->attr.geometry, EXACT_IN_F32 / largest_term});
    default: return product; /* an operand is empty */
    }
}
