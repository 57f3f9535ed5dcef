#include "formats/onnx/small_reals.h"

#include "formats/onnx/operator.h"

#include <math.h>

typedef struct Format {
    int mantissa_bits, bias;
    unsigned largest; /* the code of the largest finite value */
    unsigned sign;    /* its bit, or 0 */
    unsigned nan;     /* 0 if there is none; some formats have it in the place of -0 */
    bool has_infinity;
} Format;

static Format format_of(OnnxType type) {
    switch (type) {
    case ONNX_FLOAT8E4M3FN: return (Format){3, 7, 0x7e, 0x80, 0x7f, false};
    case ONNX_FLOAT8E4M3FNUZ: return (Format){3, 8, 0x7f, 0x80, 0x80, false};
    case ONNX_FLOAT8E5M2: return (Format){2, 15, 0x7b, 0x80, 0x7e, true};
    case ONNX_FLOAT8E5M2FNUZ: return (Format){2, 16, 0x7f, 0x80, 0x80, false};
    case ONNX_FLOAT4E2M1: return (Format){1, 1, 0x7, 0x8, 0, false};
    case ONNX_FLOAT8E8M0: return (Format){0, 127, 0xfe, 0, 0xff, false};
    default: return (Format){0};
    }
}

bool is_small_real(OnnxType type) {
    return format_of(type).largest != 0;
}

float small_real_value(OnnxType type, unsigned code) {
    Format format = format_of(type);
    unsigned size = code & ~format.sign, unit = 1u << format.mantissa_bits;
    float sign = code & format.sign ? -1.0f : 1.0f;
    if (format.has_infinity && size == format.largest + 1)
        return sign * INFINITY;
    if (size > format.largest || (format.nan && code == format.nan))
        return NAN;
    if (size < unit && format.mantissa_bits)
        return sign * ldexpf((float)size, 1 - format.bias - format.mantissa_bits);
    return sign * ldexpf((float)(unit + size % unit), (int)(size / unit) - format.bias - format.mantissa_bits);
}

unsigned small_real_code(OnnxType type, float value) {
    Format format = format_of(type);
    if (isnan(value))
        return format.nan;
    unsigned size = 0;
    for (unsigned bit = 0x80; bit; bit /= 2)
        if ((size | bit) <= format.largest + format.has_infinity && small_real_value(type, size | bit) <= fabsf(value))
            size |= bit;
    return signbit(value) && (size || format.nan != format.sign) ? size | format.sign : size;
}

/* The largest power of two up to `size`, from 2^low to at least 2^high. A logarithm would not be exact. */
static tn_array *power_below(tn_array *size, int low, int high) {
    tn_array *power = tn_scalar_like(size, ldexp(1, low));
    for (int left = high - low; left > 0;) {
        int step = (left + 1) / 2;
        tn_array *next = tn_mul_scalar(power, ldexp(1, step));
        power = tn_where(tn_less_equal(next, size), next, power);
        left -= step;
    }
    return power;
}

static tn_array *round_to_power(tn_array *x, bool saturate, Rounding rounding) {
    tn_array *size = tn_abs(x), *held = tn_clamp(size, 0x1p-127, 0x1p127);
    /* The search starts at a normal number, since a device may flush the smallest power to 0. */
    tn_array *power = where_else(with_number(tn_greater_equal, held, 0x1p-126), power_below(held, -126, 127), 0x1p-127);
    tn_array *rises =
        rounding == ROUND_UP ? tn_greater(held, power) : tn_greater_equal(held, tn_mul_scalar(power, 1.5));
    power = rounding == ROUND_DOWN ? power : tn_where(rises, tn_mul_scalar(power, 2), power);
    return where_else(tn_equal(size, saturate ? size : held), power, NAN);
}

tn_array *small_real_round(tn_array *x, OnnxType type, bool saturate, Rounding rounding) {
    Format format = format_of(type);
    x = tn_type(x) == TN_F64 ? x : tn_cast(x, TN_F32);
    if (!format.mantissa_bits)
        return round_to_power(x, saturate, rounding);
    double largest = small_real_value(type, format.largest);
    tn_array *power = power_below(tn_abs(x), 1 - format.bias, ilogb(largest));
    tn_array *spacing = tn_mul_scalar(power, ldexp(1, -format.mantissa_bits));
    tn_array *rounded = tn_mul(tn_round(tn_div(x, spacing)), spacing);
    if (format.nan == format.sign)
        rounded = where_else(with_number(tn_not_equal, rounded, 0), rounded, 0);
    if (!format.nan)
        rounded = where_else(tn_equal(x, x), rounded, 0);
    if (saturate || !format.nan)
        return tn_clamp(rounded, -largest, largest);
    tn_array *beyond = tn_mul_scalar(x, format.has_infinity ? INFINITY : NAN);
    return tn_where(with_number(tn_greater, tn_abs(rounded), largest), beyond, rounded);
}
