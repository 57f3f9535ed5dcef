/* Functions for numbers that were or will be rounded to 16 bits, from the hardware's power of 2 and reciprocal. A
 * builtin takes two to four times as many instructions, which an epilogue has no time for. */
#ifndef FAST_EXP2
#define FAST_EXP2 native_exp2
#define FAST_RECIPROCAL native_recip
#endif

FUNCTION float fast_exp(float x) {
    return FAST_EXP2(x * 1.44269504f);
}

FUNCTION float fast_sigmoid(float x) {
    return FAST_RECIPROCAL(1.0f + fast_exp(-x));
}

/* Near zero, the differences below would lose all their digits. Both forms are computed, or there would be a branch. */
FUNCTION float fast_tanh(float x) {
    float large = 1.0f - 2.0f * FAST_RECIPROCAL(1.0f + FAST_EXP2(x * 2.88539008f));
    return select(large, x, fabs(x) < 0x1p-7f);
}

/* The polynomial is a minimax fit to the logarithm of the complement, within 6e-7. */
FUNCTION float fast_erf(float x) {
    float a = fabs(x);
    float power = a * (-1.62788901f + a * (-0.918509365f + a * (-0.148665629f + a * (0.0295900422f + a * -0.00294415777f))));
    float large = as_float(as_uint(1.0f - FAST_EXP2(power)) | (as_uint(x) & 0x80000000u));
    return select(large, 1.12837917f * x, a < 0x1p-7f);
}
