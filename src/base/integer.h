/* Small integer helpers. */
#ifndef TENON_BASE_INTEGER_H
#define TENON_BASE_INTEGER_H

#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}
static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}
static inline int64_t clamp64(int64_t x, int64_t low, int64_t high) {
    return max64(low, min64(x, high));
}

/* These take a positive divisor, and a dividend of either sign. */
static inline int64_t floor_div(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}
static inline int64_t floor_mod(int64_t a, int64_t b) {
    return a - floor_div(a, b) * b;
}
static inline int64_t ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}
static inline int64_t round_up(int64_t a, int64_t b) {
    return ceil_div(a, b) * b;
}

static inline int64_t gcd64(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

/* The smallest power of two that is at least `x`. */
static inline int64_t power_of_two_above(int64_t x) {
    int64_t power = 1;
    while (power < x)
        power *= 2;
    return power;
}

#endif
