/* Elementwise operations, each as one OpenCL C expression that gives what graph/scalar.c defines, also for NaN,
 * overflow and division by zero, where OpenCL's own functions differ from driver to driver. */
#include "base/integer.h"
#include "kernels/emitter.h"

#include <string.h>

static int wider(Operand a, Operand b) {
    return a.lanes > b.lanes ? a.lanes : b.lanes;
}

static Operand typed(Emitter *e, tn_dtype type, int lanes, const char *expression) {
    return (Operand){bind(e, value_type(e, type, lanes), expression), lanes};
}

/* A comparison gives 1 for scalars, but for vectors -1, in integers as wide as what it compares. */
static Operand truth(Emitter *e, tn_dtype compared, int lanes, const char *comparison) {
    if (lanes > 1)
        comparison = FORMAT(e, "%s(%s) & 1", tn_dtype_size(compared) == 8 ? vector_name(e, "convert_int", lanes) : "",
                            comparison);
    return typed(e, TN_BOOL, lanes, comparison);
}

static Operand wrapped(Emitter *e, tn_dtype type, int lanes, const char *expression) {
    if (type == TN_BOOL)
        return truth(e, TN_I32, lanes, FORMAT(e, "(%s) != 0", expression));
    return typed(e, type, lanes, type == TN_U8 ? FORMAT(e, "(%s) & 255", expression) : expression);
}

static const char *function_name(Emitter *e, Op op, tn_dtype type) {
    static const char *const own[] = {[OP_EXP] = "exponential",         [OP_EXPM1] = "exponential_less_one",
                                      [OP_LOG] = "natural_logarithm",   [OP_LOG1P] = "logarithm_of_one_more",
                                      [OP_TANH] = "hyperbolic_tangent", [OP_ERF] = "gauss_integral"};
    if (e->program->rung != RUNG_TUNED && type != TN_F64 && e->lanes == 1 && op <= OP_ERF && own[op]) {
        e->program->uses_own_math = true;
        return own[op];
    }
    return op == OP_ABS ? "fabs" : op == OP_ROUND ? "rint" : op == OP_REM ? "fmod" : op_name(op);
}

static char symbol(Op op) {
    return "+-*/%    &|^"[op - OP_ADD];
}

static const char *real_expression(Emitter *e, Op op, tn_dtype type, const char *a, const char *b) {
    const char *one = literal(e, type, (Scalar){.real = 1});
    if (op == OP_NEG)
        return FORMAT(e, "-%s", a);
    if (op == OP_SIGMOID)
        return FORMAT(e, "%s / (%s + %s(-%s))", one, one, function_name(e, OP_EXP, type), a);
    if (op < OP_ADD)
        return FORMAT(e, "%s(%s)", function_name(e, op, type), a);
    if (op <= OP_DIV)
        return FORMAT(e, "%s %c %s", a, symbol(op), b);
    return FORMAT(e, "%s(%s, %s)", function_name(e, op, type), a, b);
}

static const char *hash_expression(Emitter *e, const char *type, const char *key, const char *data) {
    const char *bits = FORMAT(e, "u%s", type), *k = bind(e, bits, FORMAT(e, "as_u%s(%s)", type, key));
    const char *x = bind(e, bits, FORMAT(e, "as_u%s(%s) * 0x9e3779b9u + %s", type, data, k));
    x = bind(e, bits, FORMAT(e, "(%s ^ %s >> 16) * 0x21f0aaadu", x, x));
    x = bind(e, bits, FORMAT(e, "((%s ^ %s >> 15) + (%s * 0x85ebca6bu ^ 0x6a09e667u)) * 0x735a2d97u", x, x, k));
    x = bind(e, bits, FORMAT(e, "(%s ^ %s >> 15) * 0x846ca68bu", x, x));
    return FORMAT(e, "as_%s(%s ^ %s >> 16)", type, x, x);
}

/* By squaring. A negative power is a fraction, and so 0, unless the base is 1 or -1. */
static const char *power_expression(Emitter *e, const char *type, const char *a, const char *b) {
    const char *base = fresh_name(e, "base"), *power = fresh_name(e, "power"), *rest = fresh_name(e, "rest");
    emit_line(e, "u%s %s = as_u%s(%s), %s = 1;", type, base, type, a, power);
    emit_open(e, "for (%s %s = %s < 0 ? %s & 1 : %s; any(-%s); %s >>= 1)", type, rest, b, b, b, rest, rest);
    emit_line(e, "%s *= (%s & 1) != 0 ? %s : (u%s)(1);", power, rest, base, type);
    emit_line(e, "%s *= %s;", base, base);
    emit_close(e);
    return FORMAT(e, "((%s < 0) & (%s != 1) & (%s != -1)) ? (%s)(0) : as_%s(%s)", b, a, a, type, type, power);
}

/* Sums and products wrap, so they are done unsigned; a division never sees 0 or -1, which may trap. */
static const char *integer_expression(Emitter *e, Op op, const char *type, const char *a, const char *b) {
    const char *negated = FORMAT(e, "as_%s(-as_u%s(%s))", type, type, a);
    switch (op) {
    case OP_NEG: return negated;
    case OP_ABS: return FORMAT(e, "%s < 0 ? %s : %s", a, negated, a);
    case OP_HASH: return hash_expression(e, type, a, b);
    case OP_POW: return power_expression(e, type, bind(e, type, a), bind(e, type, b));
    case OP_DIV:
    case OP_REM: {
        const char *safe = bind(e, type, FORMAT(e, "((%s == 0) | (%s == -1)) ? (%s)(1) : %s", b, b, type, b));
        return op == OP_REM ? FORMAT(e, "%s %% %s", a, safe)
                            : FORMAT(e, "%s == 0 ? (%s)(0) : %s == -1 ? %s : %s / %s", b, type, b, negated, a, safe);
    }
    default: return FORMAT(e, "as_%s(as_u%s(%s) %c as_u%s(%s))", type, type, a, symbol(op), type, b);
    }
}

static Operand approximated(Emitter *e, Op op, Operand x) {
    Text lanes = {.arena = e->arena};
    e->program->uses_fast_math = true;
    e->program->uses_dialect |= e->program->plan->target.shuffles;
    for (int lane = 0; lane < x.lanes; lane++)
        text_printf(&lanes, "%sfast_%s(%s)", lane ? ", " : "", op_name(op), component(e, x.text, x.lanes, lane));
    return typed(e, TN_F32, x.lanes, FORMAT(e, "(%s)(%s)", value_type(e, TN_F32, x.lanes), text_string(&lanes)));
}

static const char *polynomial(Emitter *e, const char *x, const double *coefficients, int count) {
    const char *first = literal(e, TN_F32, (Scalar){.real = (float)*coefficients});
    return count == 1 ? first : FORMAT(e, "%s + %s * (%s)", first, x, polynomial(e, x, coefficients + 1, count - 1));
}

/* CPU drivers take erf lane by lane, which costs more than the product before a GELU. This fit of erf(x) / x, a ratio
 * of polynomials in the square, is within 6 units in the last place up to 3.92, from where erf rounds to 1. */
static Operand vector_erf(Emitter *e, Operand x) {
    static const double above[] = {1.12837911,    0.190407395,    0.0527488515,
                                   0.00376565824, 0.000284883921, 2.05008337e-06};
    static const double below[] = {1, 0.502076924, 0.114109501, 0.0149692986, 0.00116254599, 3.80917372e-05};
    const char *type = value_type(e, TN_F32, x.lanes), *square = bind(e, type, FORMAT(e, "%s * %s", x.text, x.text));
    const char *fit = bind(e, type,
                           FORMAT(e, "%s * (%s) / (%s)", x.text, polynomial(e, square, above, COUNT_OF(above)),
                                  polynomial(e, square, below, COUNT_OF(below))));
    return typed(e, TN_F32, x.lanes,
                 FORMAT(e, "(%s > 15.36f) | (fabs(%s) > 1.0f) ? (%s < 0.0f ? (%s)(-1.0f) : (%s)(1.0f)) : %s", square,
                        fit, x.text, type, type, fit));
}

static bool is_number(Operand x) {
    return strspn(x.text, "(-0123456789.ef+)") == strlen(x.text);
}

Operand emit_operation(Emitter *e, Op op, tn_dtype type, Operand a, Operand b) {
    int lanes = wider(a, b);
    const char *x = spread(e, a, type, lanes), *y = spread(e, b, type, lanes);
    if (op_is_comparison(op))
        return truth(e, type, lanes, FORMAT(e, "%s %s %s", x, op == OP_LESS ? "<" : op == OP_EQUAL ? "==" : "<=", y));
    if (op == OP_MAXIMUM || op == OP_MINIMUM) {
        char loses = op == OP_MAXIMUM ? '<' : '>';
        if (is_number(b) || !type_is_real(type))
            return typed(e, type, lanes, FORMAT(e, "%s %c %s ? %s : %s", x, loses, y, y, x));
        return typed(e, type, lanes, FORMAT(e, "((%s %c %s) | (%s != %s)) ? %s : %s", x, loses, y, y, y, y, x));
    }
    if (op_has_fast_form(op) && type != TN_F64 && e->program->rung == RUNG_TUNED &&
        task_approximates(e->program->plan, e->task))
        return approximated(e, op, a);
    if (op == OP_ERF && type != TN_F64 && lanes > 1 && e->program->plan->target.is_cpu)
        return vector_erf(e, a);
    if (type_is_real(type))
        return typed(e, type, lanes, real_expression(e, op, type, x, y));
    return wrapped(e, type, lanes, integer_expression(e, op, value_type(e, type, lanes), x, y));
}

Operand emit_select(Emitter *e, tn_dtype type, Operand condition, Operand a, Operand b) {
    int lanes = condition.lanes > 1 ? condition.lanes : wider(a, b);
    const char *test = condition.text;
    if (condition.lanes > 1)
        test = FORMAT(e, "%s(%s) != 0", tn_dtype_size(type) == 8 ? vector_name(e, "convert_long", lanes) : "", test);
    return typed(e, type, lanes, FORMAT(e, "%s ? %s : %s", test, spread(e, a, type, lanes), spread(e, b, type, lanes)));
}

const char *emit_bf16_bits(Emitter *e, Operand x) {
    const char *type = vector_name(e, "uint", x.lanes), *bits = bind(e, type, FORMAT(e, "as_%s(%s)", type, x.text));
    return bind(e, type,
                FORMAT(e, "%s != %s ? (%s)(0x7fc00000u) : (%s + 0x7fffu + (%s >> 16 & 1u)) & 0xffff0000u", x.text,
                       x.text, type, bits, bits));
}

static Operand rounded_to_half(Emitter *e, Operand x, tn_dtype type) {
    const char *pairs = emit_rounded_pairs(e, type, x);
    if (pairs)
        return typed(e, type, x.lanes, pairs);
    if (type == TN_BF16)
        return typed(e, type, x.lanes, FORMAT(e, "as_%s(%s)", value_type(e, type, x.lanes), emit_bf16_bits(e, x)));
    const char *halves = fresh_name(e, "halves");
    emit_line(e, "ushort %s[%d];", halves, x.lanes);
    emit_line(e, "%s(%s, 0, (half *)%s);", vector_name(e, "vstore_half", x.lanes), x.text, halves);
    return typed(e, type, x.lanes, FORMAT(e, "%s(0, (half *)%s)", vector_name(e, "vload_half", x.lanes), halves));
}

Operand emit_cast(Emitter *e, Operand x, tn_dtype from, tn_dtype to) {
    const char *type = value_type(e, to, x.lanes);
    if (to == TN_BOOL)
        return truth(e, from, x.lanes, FORMAT(e, "%s != %s", x.text, literal(e, from, (Scalar){0})));
    if (type_is_real(from) && to == TN_U8)
        return typed(e, to, x.lanes, FORMAT(e, "clamp(convert_%s_sat(%s), 0, 255)", type, x.text));
    if (type_is_real(from) && !type_is_real(to))
        return typed(e, to, x.lanes,
                     FORMAT(e, "%s(%s != %s) != 0 ? (%s)(0) : convert_%s_sat(%s)", FORMAT(e, "convert_%s", type),
                            x.text, x.text, type, type, x.text));
    x = wrapped(e, to, x.lanes, FORMAT(e, x.lanes > 1 ? "convert_%s(%s)" : "(%s)%s", type, x.text));
    return type_is_half(to) ? rounded_to_half(e, x, to) : x;
}
