#include "api/internal.h"

#include <math.h>

typedef enum Domain { ANY_TYPE, REALS, INTEGERS } Domain;

static Node *binary(const char *name, Op op, Domain domain, Node *a, Node *b) {
    tn_dims shape;
    if (!check_pair(name, a, b) || (domain == INTEGERS && (!check_integers(name, a) || !check_integers(name, b))))
        return NULL;
    if (!common_shape(a->shape, b->shape, &shape))
        return refuse(owner(a), "%s: the shapes %s and %s do not broadcast", name, dims_text(a->shape).text,
                      dims_text(b->shape).text);
    tn_dtype type = common_type(a->type, b->type);
    type = domain == REALS && !type_is_real(type) ? TN_F32 : type;
    a = fit_to(name, a, type, shape);
    b = fit_to(name, b, type, shape);
    return node_binary(op, a, b);
}

tn_array *tn_cast(tn_array *x, tn_dtype dtype) {
    return x && check_type(owner(x), "cast", dtype) ? node_cast(x, dtype) : NULL;
}

tn_array *tn_neg(tn_array *x) {
    return node_unary(OP_NEG, x);
}

tn_array *tn_abs(tn_array *x) {
    return node_unary(OP_ABS, x);
}

tn_array *tn_sign(tn_array *x) {
    Node *zero = node_like(x, 0);
    return node_where(node_binary(OP_LESS, zero, x), node_like(x, 1),
                      node_where(node_binary(OP_LESS, x, zero), node_like(x, -1), tn_stop_gradient(x)));
}

tn_array *tn_square(tn_array *x) {
    return node_mul(x, x);
}

tn_array *tn_sqrt(tn_array *x) {
    return node_unary(OP_SQRT, as_real(x));
}

tn_array *tn_exp(tn_array *x) {
    return node_unary(OP_EXP, as_real(x));
}

tn_array *tn_expm1(tn_array *x) {
    return node_unary(OP_EXPM1, as_real(x));
}

tn_array *tn_log(tn_array *x) {
    return node_unary(OP_LOG, as_real(x));
}

tn_array *tn_log1p(tn_array *x) {
    return node_unary(OP_LOG1P, as_real(x));
}

tn_array *tn_sin(tn_array *x) {
    return node_unary(OP_SIN, as_real(x));
}

tn_array *tn_cos(tn_array *x) {
    return node_unary(OP_COS, as_real(x));
}

tn_array *tn_tanh(tn_array *x) {
    return node_unary(OP_TANH, as_real(x));
}

tn_array *tn_sigmoid(tn_array *x) {
    return node_unary(OP_SIGMOID, as_real(x));
}

tn_array *tn_erf(tn_array *x) {
    return node_unary(OP_ERF, as_real(x));
}

tn_array *tn_rsqrt(tn_array *x) {
    Node *root = tn_sqrt(x);
    return node_binary(OP_DIV, node_like(root, 1), root);
}

tn_array *tn_floor(tn_array *x) {
    return type_is_real(tn_type(x)) ? node_unary(OP_FLOOR, x) : graph_hold(x);
}

tn_array *tn_ceil(tn_array *x) {
    return tn_neg(tn_floor(tn_neg(x)));
}

tn_array *tn_round(tn_array *x) {
    return type_is_real(tn_type(x)) ? node_unary(OP_ROUND, x) : graph_hold(x);
}

tn_array *tn_stop_gradient(tn_array *x) {
    return node_unary(OP_STOP_GRADIENT, x);
}

tn_array *tn_add(tn_array *a, tn_array *b) {
    return binary("add", OP_ADD, ANY_TYPE, a, b);
}

tn_array *tn_sub(tn_array *a, tn_array *b) {
    return binary("sub", OP_SUB, ANY_TYPE, a, b);
}

tn_array *tn_mul(tn_array *a, tn_array *b) {
    return binary("mul", OP_MUL, ANY_TYPE, a, b);
}

tn_array *tn_div(tn_array *a, tn_array *b) {
    return binary("div", OP_DIV, ANY_TYPE, a, b);
}

tn_array *tn_rem(tn_array *a, tn_array *b) {
    return binary("rem", OP_REM, ANY_TYPE, a, b);
}

tn_array *tn_maximum(tn_array *a, tn_array *b) {
    return binary("maximum", OP_MAXIMUM, ANY_TYPE, a, b);
}

tn_array *tn_minimum(tn_array *a, tn_array *b) {
    return binary("minimum", OP_MINIMUM, ANY_TYPE, a, b);
}

tn_array *tn_less(tn_array *a, tn_array *b) {
    return binary("less", OP_LESS, ANY_TYPE, a, b);
}

tn_array *tn_less_equal(tn_array *a, tn_array *b) {
    return binary("less_equal", OP_LESS_EQUAL, ANY_TYPE, a, b);
}

tn_array *tn_equal(tn_array *a, tn_array *b) {
    return binary("equal", OP_EQUAL, ANY_TYPE, a, b);
}

tn_array *tn_pow(tn_array *a, tn_array *b) {
    return binary("pow", OP_POW, REALS, a, b);
}

tn_array *tn_integer_pow(tn_array *a, tn_array *b) {
    return binary("integer_pow", OP_POW, INTEGERS, a, b);
}

tn_array *tn_atan2(tn_array *a, tn_array *b) {
    return binary("atan2", OP_ATAN2, REALS, a, b);
}

tn_array *tn_and(tn_array *a, tn_array *b) {
    return binary("and", OP_AND, INTEGERS, a, b);
}

tn_array *tn_or(tn_array *a, tn_array *b) {
    return binary("or", OP_OR, INTEGERS, a, b);
}

tn_array *tn_xor(tn_array *a, tn_array *b) {
    return binary("xor", OP_XOR, INTEGERS, a, b);
}

tn_array *tn_greater(tn_array *a, tn_array *b) {
    return binary("greater", OP_LESS, ANY_TYPE, b, a);
}

tn_array *tn_greater_equal(tn_array *a, tn_array *b) {
    return binary("greater_equal", OP_LESS_EQUAL, ANY_TYPE, b, a);
}

tn_array *tn_not_equal(tn_array *a, tn_array *b) {
    return tn_not(binary("not_equal", OP_EQUAL, ANY_TYPE, a, b));
}

tn_array *tn_not(tn_array *x) {
    return binary("not", OP_XOR, INTEGERS, x, node_like(x, tn_type(x) == TN_U8 ? UINT8_MAX : -1));
}

/* x, as f32 if its own type can't hold `number`. */
static Node *able_to_hold(Node *x, double number) {
    if (x && x->type == TN_BOOL)
        x = node_cast(x, TN_I32);
    return !x || type_is_real(x->type) || node_is_const(tn_scalar_like(x, number), number) ? x : node_cast(x, TN_F32);
}

/* A number keeps its precision beside a 16-bit array, as only the result is rounded. */
static Node *with_number(Op op, Node *x, double number) {
    x = able_to_hold(x, number);
    Node *wide = widened(x);
    return node_cast(node_binary(op, wide, node_like(wide, number)), tn_type(x));
}

tn_array *tn_add_scalar(tn_array *x, double b) {
    return with_number(OP_ADD, x, b);
}

tn_array *tn_mul_scalar(tn_array *x, double b) {
    return with_number(OP_MUL, x, b);
}

tn_array *tn_pow_scalar(tn_array *x, double b) {
    x = as_real(x);
    if (b == 1 || b == 2 || b == 3)
        return b == 1 ? graph_hold(x) : node_mul(b == 2 ? x : tn_square(x), x);
    if (b == 0.5 || b == -0.5)
        return b > 0 ? tn_sqrt(x) : tn_rsqrt(x);
    /* Local response normalisation's usual power, at a fraction of the general cost. */
    if (b == -0.75)
        return node_mul(tn_rsqrt(x), tn_sqrt(tn_rsqrt(x)));
    return with_number(OP_POW, x, b);
}

tn_array *tn_clamp(tn_array *x, double low, double high) {
    if (low != floor(low) || high != floor(high))
        x = as_real(x);
    if (low != -INFINITY)
        x = node_binary(OP_MAXIMUM, x, node_like(x, low));
    return high != INFINITY ? node_binary(OP_MINIMUM, x, node_like(x, high)) : graph_hold(x);
}

tn_array *tn_where(tn_array *condition, tn_array *a, tn_array *b) {
    tn_dims values, shape;
    if (!check_pair("where", condition, a) || !check_pair("where", a, b))
        return NULL;
    if (!common_shape(a->shape, b->shape, &values) || !common_shape(values, condition->shape, &shape))
        return refuse(owner(a), "where: the shapes %s, %s and %s do not broadcast", dims_text(condition->shape).text,
                      dims_text(a->shape).text, dims_text(b->shape).text);
    tn_dtype type = common_type(a->type, b->type);
    condition = fit_to("where", condition, TN_BOOL, shape);
    a = fit_to("where", a, type, shape);
    b = fit_to("where", b, type, shape);
    return node_where(condition, a, b);
}
