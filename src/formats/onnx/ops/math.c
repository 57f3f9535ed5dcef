/* Elementwise arithmetic, comparisons and casts. */
#include "formats/onnx/operator.h"

#include <math.h>

static tn_array *reciprocal(tn_array *x) {
    return tn_div(tn_scalar_like(x, 1), x);
}

static tn_array *tangent(tn_array *x) {
    return tn_div(tn_sin(x), tn_cos(x));
}

/* sqrt(1 - x^2), factored to stay accurate near 1. */
static tn_array *other_side(tn_array *x) {
    return tn_sqrt(tn_mul(tn_add_scalar(tn_neg(x), 1), tn_add_scalar(x, 1)));
}

static tn_array *arc_sine(tn_array *x) {
    return tn_atan2(x, other_side(x));
}

static tn_array *arc_cosine(tn_array *x) {
    return tn_atan2(other_side(x), x);
}

static tn_array *arc_tangent(tn_array *x) {
    return tn_atan2(x, tn_scalar_like(x, 1));
}

static tn_array *hyperbolic_sine(tn_array *x) {
    return tn_mul_scalar(tn_sub(tn_expm1(x), tn_expm1(tn_neg(x))), 0.5);
}

static tn_array *hyperbolic_cosine(tn_array *x) {
    return tn_mul_scalar(tn_add(tn_exp(x), tn_exp(tn_neg(x))), 0.5);
}

/* Past 1e9 the square could overflow, and log(2|x|) is as good. */
static tn_array *area_sine(tn_array *x) {
    tn_array *size = tn_abs(x), *square = tn_square(x);
    tn_array *near = tn_log1p(tn_add(size, tn_div(square, tn_add_scalar(tn_sqrt(tn_add_scalar(square, 1)), 1))));
    tn_array *far = tn_add_scalar(tn_log(tn_clamp(size, 1, INFINITY)), log(2));
    return tn_mul(tn_sign(x), tn_where(with_number(tn_greater, size, 1e9), far, near));
}

static tn_array *area_cosine(tn_array *x) {
    tn_array *excess = tn_add_scalar(x, -1);
    return tn_log1p(tn_add(excess, tn_mul(tn_sqrt(excess), tn_sqrt(tn_add_scalar(x, 1)))));
}

static tn_array *area_tangent(tn_array *x) {
    return tn_mul_scalar(tn_sub(tn_log1p(x), tn_log1p(tn_neg(x))), 0.5);
}

static tn_array *is_nan(tn_array *x) {
    return tn_not_equal(x, x);
}

static tn_array *unary(Call *call) {
    return call->known->unary(call_input(call, 0));
}

static tn_array *fold_inputs(Call *call) {
    tn_array *result = call_input(call, 0);
    for (int i = 1; i < call->input_count; i++)
        result = call->known->binary(result, call_input(call, i));
    return result;
}

static tn_array *binary(Call *call) {
    return call->known->binary(call_input(call, 0), call_input(call, 1));
}

/* Whether a factor is one computed number times a stored list. */
static bool is_pair_of_scales(const Node *factor) {
    return factor->op == OP_MUL && factor->inputs[0]->op == OP_BROADCAST && factor->inputs[0]->inputs[0]->size == 1 &&
           factor->inputs[1]->op == OP_STORED;
}

/* Dynamic quantisation multiplies sums by their input's scale times their weights' scales. That short product would
 * take a launch of its own; spread out first, it joins the epilogue of the sums. */
static tn_array *multiply(Call *call) {
    tn_array *x = call_input(call, 0), *factor = call_input(call, 1), *y = call_check(call, tn_mul(x, factor));
    if (call->inputs[1]->origin != FROM_INPUTS || !is_pair_of_scales(factor))
        return y;
    return tn_mul(x, tn_mul(tn_broadcast(factor->inputs[0], y->shape), tn_broadcast(factor->inputs[1], y->shape)));
}

static tn_array *mean(Call *call) {
    tn_array *sum = fold_inputs(call);
    return tn_div(sum, tn_scalar_like(sum, call->input_count));
}

static tn_array *power(Call *call) {
    tn_array *base = call_input(call, 0), *exponent = call_input(call, 1);
    if (!is_real_array(base))
        return is_real_array(exponent) ? tn_pow(tn_cast(base, TN_F64), tn_cast(exponent, TN_F64))
                                       : tn_integer_pow(base, exponent);
    if (call_value(call, 1)->origin == FROM_CONSTANTS && tn_size(exponent) == 1 && tn_rank(exponent) <= tn_rank(base))
        return tn_pow_scalar(base, call_read_real(call, 1, 1));
    return tn_pow(base, tn_cast(exponent, tn_type(base)));
}

/* The remainder with the sign of the divisor. */
static tn_array *floored_remainder(tn_array *a, tn_array *b) {
    tn_array *rest = tn_rem(a, b);
    tn_array *differs =
        tn_and(with_number(tn_not_equal, rest, 0), tn_xor(with_number(tn_less, rest, 0), with_number(tn_less, b, 0)));
    return tn_where(differs, tn_add(rest, b), rest);
}

static tn_array *modulo(Call *call) {
    return (call_int(call, "fmod", 0) ? tn_rem : floored_remainder)(call_input(call, 0), call_input(call, 1));
}

static tn_array *bit_shift(Call *call) {
    int64_t powers[65] = {0};
    for (int i = 0; i < 64; i++)
        powers[i] = (int64_t)((uint64_t)1 << i);
    tn_array *x = tn_cast(call_input(call, 0), TN_I64), *amount = tn_cast(call_input(call, 1), TN_I64);
    amount = where_else(tn_and(with_number(tn_greater_equal, amount, 0), with_number(tn_less, amount, 64)), amount, 64);
    tn_array *factor = tn_gather(call_int_array(call, powers, TN_DIMS(65)), amount, 0);
    if (call_choice(call, "direction", "LEFT RIGHT") == 0)
        return tn_mul(x, factor);
    /* For a negative x, ~(~x / factor) rounds down. */
    tn_array *negative = with_number(tn_less, x, 0);
    tn_array *shifted = tn_div(tn_where(negative, tn_not(x), x), factor);
    return tn_where(negative, tn_not(shifted), shifted);
}

static tn_array *is_infinite(Call *call) {
    tn_array *x = call_input(call, 0);
    return tn_or(with_number(tn_equal, x, call_int(call, "detect_positive", 1) ? INFINITY : NAN),
                 with_number(tn_equal, x, call_int(call, "detect_negative", 1) ? -INFINITY : NAN));
}

static tn_array *clip(Call *call) {
    tn_array *x = call_input(call, 0);
    if (call->opset < 11)
        return tn_clamp(x, call_real(call, "min", -INFINITY), call_real(call, "max", INFINITY));
    if (call->origin > FROM_CONSTANTS && call_has_input(call, 1) && call_has_input(call, 2) && is_real_array(x) &&
        call->inputs[1]->origin == FROM_CONSTANTS && call->inputs[2]->origin == FROM_CONSTANTS &&
        call_read_real(call, 1, 0) == 0 && call_read_real(call, 2, 0) == 6)
        return tn_relu6(x);
    x = call_has_input(call, 1) ? tn_maximum(x, call_input(call, 1)) : x;
    return call_has_input(call, 2) ? tn_minimum(x, call_input(call, 2)) : x;
}

static tn_array *where(Call *call) {
    call->type = call_value(call, 1)->type;
    return tn_where(call_input(call, 0), call_input(call, 1), call_input(call, 2));
}

/* Reals are rounded to integers of under 8 bits, not cut short. ONNX leaves open what becomes of those that the type
 * can't hold; they give 0, as in its reference. */
static tn_array *cast_input(Call *call) {
    TypeInfo info = onnx_type_info(call->type);
    tn_array *x = info.is_real ? call_numbers(call, 0) : call_input(call, 0);
    if (info.is_real || (info.bits != 2 && info.bits != 4) || !is_real_array(x))
        return call_converted(call, x);
    double top = 1 << (info.bits - info.is_signed);
    x = tn_round(x);
    tn_array *fits = tn_and(with_number(tn_greater_equal, x, info.is_signed ? -top : 0), with_number(tn_less, x, top));
    return where_else(fits, x, 0);
}

static tn_array *cast(Call *call) {
    call->type = call_type(call, "to", ONNX_UNDEFINED);
    return cast_input(call);
}

static tn_array *cast_like(Call *call) {
    call->type = call_value(call, 1)->type;
    call->origin = call_value(call, 0)->origin;
    call->costly = call->inputs[0]->costly;
    return cast_input(call);
}

/* No primitive sees the bits of a real, so this is done on the host. */
static tn_array *bit_cast(Call *call) {
    Value *value = call_value(call, 0);
    const void *contents = value_contents(call->build, value);
    call->type = call_type(call, "to", ONNX_UNDEFINED);
    TypeInfo from = onnx_type_info(value->type), to = onnx_type_info(call->type);
    if (from.bits != to.bits)
        CALL_MALFORMED(call, "%s and %s differ in their number of bits", from.name, to.name);
    int64_t count = shape_count(value->shape);
    void *bits = call_new_ints(call, count + 1).at;
    if (count)
        elements_pack(bits, contents, value->type, count);
    return tn_from_data(call->job.context, to.carrier, value->shape,
                        elements_unpack(call->job, bits, call->type, count), (size_t)count * tn_dtype_size(to.carrier));
}

const Operator math_operators[] = {
    {"Add", binary, .binary = tn_add},
    {"Sub", binary, .binary = tn_sub},
    {"Mul", .build = multiply},
    {"Div", binary, .binary = tn_div},
    {"And", binary, .binary = tn_and},
    {"Or", binary, .binary = tn_or},
    {"Xor", binary, .binary = tn_xor},
    {"BitwiseAnd", binary, .binary = tn_and},
    {"BitwiseOr", binary, .binary = tn_or},
    {"BitwiseXor", binary, .binary = tn_xor},
    {"Equal", binary, .flags = GIVES_BOOL, .binary = tn_equal},
    {"Less", binary, .flags = GIVES_BOOL, .binary = tn_less},
    {"LessOrEqual", binary, .flags = GIVES_BOOL, .binary = tn_less_equal},
    {"Greater", binary, .flags = GIVES_BOOL, .binary = tn_greater},
    {"GreaterOrEqual", binary, .flags = GIVES_BOOL, .binary = tn_greater_equal},
    {"Sum", fold_inputs, .binary = tn_add},
    {"Max", fold_inputs, .binary = tn_maximum},
    {"Min", fold_inputs, .binary = tn_minimum},
    {"Mean", mean, .binary = tn_add},
    {"Abs", unary, .unary = tn_abs},
    {"Neg", unary, .unary = tn_neg},
    {"Sign", unary, .unary = tn_sign},
    {"Not", unary, .unary = tn_not},
    {"BitwiseNot", unary, .unary = tn_not},
    {"Floor", unary, .unary = tn_floor},
    {"Ceil", unary, .unary = tn_ceil},
    {"Round", unary, .unary = tn_round},
    {"Reciprocal", unary, .unary = reciprocal},
    {"Sqrt", unary, .unary = tn_sqrt},
    {"Exp", unary, .unary = tn_exp},
    {"Expm1", unary, .unary = tn_expm1},
    {"Log", unary, .unary = tn_log},
    {"Log1p", unary, .unary = tn_log1p},
    {"Erf", unary, .unary = tn_erf},
    {"Sin", unary, .unary = tn_sin},
    {"Cos", unary, .unary = tn_cos},
    {"Tan", unary, .unary = tangent},
    {"Asin", unary, .unary = arc_sine},
    {"Acos", unary, .unary = arc_cosine},
    {"Atan", unary, .unary = arc_tangent},
    {"Sinh", unary, .unary = hyperbolic_sine},
    {"Cosh", unary, .unary = hyperbolic_cosine},
    {"Asinh", unary, .unary = area_sine},
    {"Acosh", unary, .unary = area_cosine},
    {"Atanh", unary, .unary = area_tangent},
    {"Tanh", unary, .unary = tn_tanh},
    {"Sigmoid", unary, .unary = tn_sigmoid},
    {"Relu", unary, .unary = tn_relu},
    {"Softplus", unary, .unary = tn_softplus},
    {"IsNaN", unary, .flags = GIVES_BOOL, .unary = is_nan},
    {"IsInf", is_infinite, "detect_positive detect_negative", .flags = GIVES_BOOL},
    {"Pow", power, .flags = TAKES_SETTINGS},
    {"Mod", modulo, .attributes = "fmod"},
    {"BitShift", bit_shift, .attributes = "direction"},
    {"Clip", clip, "min max", .flags = TAKES_SETTINGS},
    {"Where", .build = where},
    {"Cast", cast, .attributes = "to saturate round_mode"},
    {"BitCast", bit_cast, .attributes = "to"},
    {"CastLike", cast_like, .attributes = "saturate round_mode"},
    {.name = NULL},
};
