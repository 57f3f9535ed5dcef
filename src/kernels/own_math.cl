/* Stand-ins for builtins that a driver lacks or gets wrong, from arithmetic alone. Each is good to about 3e-7. */
FUNCTION float exponential_near_zero_less_one(float r) {
    return r + r * r * (0.5f + r * (0.16666667f + r * (0.041666668f + r * (0.008333334f + r * (0.0013888889f + r * 0.0001984127f)))));
}

FUNCTION float exponential(float x) {
    if (!(x > -104.0f && x < 89.0f))
        return x < 0.0f ? 0.0f : x + INFINITY;
    int twos = (int)(x * 1.442695f + (x < 0.0f ? -0.5f : 0.5f));
    float rest = (x - twos * 0.693359375f) + twos * 0.00021219444f;
    return (1.0f + exponential_near_zero_less_one(rest)) * as_float((twos / 2 + 127) << 23) *
           as_float((twos - twos / 2 + 127) << 23);
}

FUNCTION float exponential_less_one(float x) {
    return x > -0.35f && x < 0.35f ? exponential_near_zero_less_one(x) : exponential(x) - 1.0f;
}

/* Of (1 + s) / (1 - s), for small s. */
FUNCTION float logarithm_of_ratio(float s) {
    float q = s * s;
    return 2.0f * s * (1.0f + q * (0.33333334f + q * (0.2f + q * (0.14285715f + q * 0.11111111f))));
}

FUNCTION float natural_logarithm(float x) {
    if (!(x > 0.0f && x < INFINITY))
        return x == 0.0f ? -INFINITY : x < 0.0f ? NAN : x;
    int tiny = x < 1e-30f, bits = as_int(tiny ? x * 4294967296.0f : x), twos = (bits - 0x3f3504f3) >> 23;
    float near_one = as_float(bits - twos * 0x800000);
    return (twos - 32 * tiny) * 0.6931472f + logarithm_of_ratio((near_one - 1.0f) / (near_one + 1.0f));
}

FUNCTION float logarithm_of_one_more(float x) {
    return x > -0.29f && x < 0.41f ? logarithm_of_ratio(x / (2.0f + x)) : natural_logarithm(1.0f + x);
}

FUNCTION float hyperbolic_tangent(float x) {
    float fall = exponential_less_one(x < 0.0f ? 2.0f * x : -2.0f * x);
    return (x < 0.0f ? fall : -fall) / (2.0f + fall);
}

/* A series whose terms all have one sign. */
FUNCTION float gauss_integral(float x) {
    if (x * x > 16.0f)
        return x < 0.0f ? -1.0f : 1.0f;
    float term = x, sum = x;
    for (int n = 1; n < 48; n++) {
        term *= 2.0f * x * x / (2 * n + 1);
        sum += term;
    }
    return 1.1283792f * sum * exponential(-x * x);
}
