#include "graph/scalar.h"

#include "base/half.h"

static int64_t lowest_integer(tn_dtype type) {
    return type == TN_I64 ? INT64_MIN : type == TN_I32 ? INT32_MIN : 0;
}

static int64_t highest_integer(tn_dtype type) {
    return type == TN_I64 ? INT64_MAX : type == TN_I32 ? INT32_MAX : type == TN_U8 ? UINT8_MAX : 1;
}

static int64_t saturate(double value, tn_dtype type) {
    if (type == TN_BOOL)
        return value != 0;
    if (value <= (double)lowest_integer(type))
        return lowest_integer(type);
    if (value >= (double)highest_integer(type))
        return highest_integer(type);
    return isnan(value) ? 0 : (int64_t)value;
}

Scalar scalar_cast(Scalar value, tn_dtype from, tn_dtype to) {
    if (type_is_real(to) && !type_is_real(from))
        value.real = to == TN_F64 ? (double)value.integer : (float)value.integer;
    else if (type_is_real(from) && !type_is_real(to))
        value.integer = saturate(value.real, to);
    switch (to) {
    case TN_F32: return (Scalar){.real = (float)value.real};
    case TN_F16: return (Scalar){.real = f16_to_float(float_to_f16((float)value.real))};
    case TN_BF16: return (Scalar){.real = bf16_to_float(float_to_bf16((float)value.real))};
    case TN_I32: return (Scalar){(int32_t)value.integer};
    case TN_U8: return (Scalar){(uint8_t)value.integer};
    case TN_BOOL: return (Scalar){value.integer != 0};
    default: return value;
    }
}

#define EACH(label, statement)                                                                                         \
    case label:                                                                                                        \
        for (int i = 0; i < count; i++) {                                                                              \
            statement;                                                                                                 \
        }                                                                                                              \
        break

#define X a[i].real
#define Y b[i].real
static void apply_to_reals(Op op, const Scalar *a, const Scalar *b, Scalar *out, int count) {
    switch (op) {
        EACH(OP_NEG, out[i].real = -X);
        EACH(OP_ABS, out[i].real = fabs(X));
        EACH(OP_SQRT, out[i].real = sqrt(X));
        EACH(OP_EXP, out[i].real = exp(X));
        EACH(OP_EXPM1, out[i].real = expm1(X));
        EACH(OP_LOG, out[i].real = log(X));
        EACH(OP_LOG1P, out[i].real = log1p(X));
        EACH(OP_SIN, out[i].real = sin(X));
        EACH(OP_COS, out[i].real = cos(X));
        EACH(OP_TANH, out[i].real = tanh(X));
        EACH(OP_SIGMOID, out[i].real = 1 / (1 + exp(-X)));
        EACH(OP_ERF, out[i].real = erf(X));
        EACH(OP_FLOOR, out[i].real = floor(X));
        EACH(OP_ROUND, out[i].real = nearbyint(X));
        EACH(OP_ADD, out[i].real = X + Y);
        EACH(OP_SUB, out[i].real = X - Y);
        EACH(OP_MUL, out[i].real = X * Y);
        EACH(OP_DIV, out[i].real = X / Y);
        EACH(OP_REM, out[i].real = fmod(X, Y));
        EACH(OP_POW, out[i].real = pow(X, Y));
        EACH(OP_ATAN2, out[i].real = atan2(X, Y));
        EACH(OP_MAXIMUM, out[i].real = X > Y || isnan(X) ? X : Y);
        EACH(OP_MINIMUM, out[i].real = X < Y || isnan(X) ? X : Y);
        EACH(OP_LESS, out[i].integer = X < Y);
        EACH(OP_LESS_EQUAL, out[i].integer = X <= Y);
        EACH(OP_EQUAL, out[i].integer = X == Y);
    default: memmove(out, a, (size_t)count * sizeof *out);
    }
}
#undef X
#undef Y

/* Two rounds of a 32-bit mixer, which kernels repeat bit for bit. */
static uint32_t random_hash(uint32_t key, uint32_t data) {
    uint32_t x = data * 0x9e3779b9u + key;
    x = (x ^ x >> 16) * 0x21f0aaadu;
    x = ((x ^ x >> 15) + (key * 0x85ebca6bu ^ 0x6a09e667u)) * 0x735a2d97u;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return x ^ x >> 16;
}

static int64_t negated(int64_t x) {
    return (int64_t)(0 - (uint64_t)x);
}

static int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0)
        return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
    uint64_t power = 1;
    for (uint64_t square = (uint64_t)base; exponent; exponent /= 2, square *= square)
        power *= exponent % 2 ? square : 1;
    return (int64_t)power;
}

#define X a[i].integer
#define Y b[i].integer
static void apply_to_integers(Op op, const Scalar *a, const Scalar *b, Scalar *out, int count) {
    switch (op) {
        EACH(OP_NEG, out[i].integer = negated(X));
        EACH(OP_ABS, out[i].integer = X < 0 ? negated(X) : X);
        EACH(OP_ADD, out[i].integer = (int64_t)((uint64_t)X + (uint64_t)Y));
        EACH(OP_SUB, out[i].integer = (int64_t)((uint64_t)X - (uint64_t)Y));
        EACH(OP_MUL, out[i].integer = (int64_t)((uint64_t)X * (uint64_t)Y));
        EACH(OP_DIV, out[i].integer = Y == 0 ? 0 : Y == -1 ? negated(X) : X / Y);
        EACH(OP_REM, out[i].integer = Y == 0 || Y == -1 ? 0 : X % Y);
        EACH(OP_POW, out[i].integer = integer_power(X, Y));
        EACH(OP_MAXIMUM, out[i].integer = X > Y ? X : Y);
        EACH(OP_MINIMUM, out[i].integer = X < Y ? X : Y);
        EACH(OP_AND, out[i].integer = X & Y);
        EACH(OP_OR, out[i].integer = X | Y);
        EACH(OP_XOR, out[i].integer = X ^ Y);
        EACH(OP_HASH, out[i].integer = random_hash((uint32_t)X, (uint32_t)Y));
        EACH(OP_LESS, out[i].integer = X < Y);
        EACH(OP_LESS_EQUAL, out[i].integer = X <= Y);
        EACH(OP_EQUAL, out[i].integer = X == Y);
    default: memmove(out, a, (size_t)count * sizeof *out);
    }
}
#undef X
#undef Y

void scalars_apply(Op op, tn_dtype type, const Scalar *a, const Scalar *b, Scalar *out, int count) {
    if (type_is_real(type))
        apply_to_reals(op, a, b, out, count);
    else
        apply_to_integers(op, a, b, out, count);
}

void scalars_load(const void *data, tn_dtype type, int64_t first, Scalar *out, int count) {
    switch (type) {
        EACH(TN_F32, out[i].real = ((const float *)data)[first + i]);
        EACH(TN_F64, out[i].real = ((const double *)data)[first + i]);
        EACH(TN_F16, out[i].real = f16_to_float(((const uint16_t *)data)[first + i]));
        EACH(TN_BF16, out[i].real = bf16_to_float(((const uint16_t *)data)[first + i]));
        EACH(TN_I32, out[i].integer = ((const int32_t *)data)[first + i]);
        EACH(TN_I64, out[i].integer = ((const int64_t *)data)[first + i]);
        EACH(TN_U8, out[i].integer = ((const uint8_t *)data)[first + i]);
        EACH(TN_BOOL, out[i].integer = ((const uint8_t *)data)[first + i] != 0);
    }
}

void scalars_store(void *data, tn_dtype type, int64_t first, const Scalar *values, int count) {
    switch (type) {
        EACH(TN_F32, ((float *)data)[first + i] = (float)values[i].real);
        EACH(TN_F64, ((double *)data)[first + i] = values[i].real);
        EACH(TN_F16, ((uint16_t *)data)[first + i] = float_to_f16((float)values[i].real));
        EACH(TN_BF16, ((uint16_t *)data)[first + i] = float_to_bf16((float)values[i].real));
        EACH(TN_I32, ((int32_t *)data)[first + i] = (int32_t)values[i].integer);
        EACH(TN_I64, ((int64_t *)data)[first + i] = values[i].integer);
        EACH(TN_U8, ((uint8_t *)data)[first + i] = (uint8_t)values[i].integer);
        EACH(TN_BOOL, ((uint8_t *)data)[first + i] = values[i].integer != 0);
    }
}

Op reduction_combiner(Op op) {
    return op == OP_SUM || op_is_moment(op)  ? OP_ADD
           : op == OP_PRODUCT                ? OP_MUL
           : op == OP_MAX || op == OP_ARGMAX ? OP_MAXIMUM
                                             : OP_MINIMUM;
}

Scalar reduction_identity(Op op, tn_dtype type) {
    if (reduction_combiner(op) == OP_ADD || op == OP_PRODUCT)
        return scalar_of(type, op == OP_PRODUCT);
    bool largest = reduction_combiner(op) == OP_MAXIMUM;
    if (type_is_real(type))
        return (Scalar){.real = largest ? -INFINITY : INFINITY};
    return (Scalar){largest ? lowest_integer(type) : highest_integer(type)};
}

bool reduction_prefers(Op op, tn_dtype type, Scalar value, Scalar best) {
    if (!type_is_real(type))
        return op == OP_ARGMAX ? value.integer > best.integer : value.integer < best.integer;
    return !isnan(best.real) && !(op == OP_ARGMAX ? value.real <= best.real : value.real >= best.real);
}
