/* Conversions to and from the 16-bit floating-point types. Both round to the nearest, ties to even. */
#ifndef TENON_BASE_HALF_H
#define TENON_BASE_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float bf16_to_float(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint16_t float_to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float f16_to_float(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? ldexpf((float)(fraction + 1024), exponent - 25)
                                     : ldexpf((float)fraction, -24);
    return half & 0x8000 ? -magnitude : magnitude;
}

static inline uint16_t float_to_f16(float value) {
    int sign = signbit(value) ? 0x8000 : 0, exponent;
    float magnitude = fabsf(value);
    if (isnan(value))
        return 0x7e00;
    if (magnitude >= 65520.0f)
        return (uint16_t)(sign | 0x7c00);
    frexpf(fmaxf(magnitude, 0x1p-14f), &exponent);
    /* A fraction that rounds up to the next power of two carries into the exponent. */
    return (uint16_t)(sign | (((exponent + 13) << 10) + (int)nearbyintf(ldexpf(magnitude, 11 - exponent))));
}

#endif
