/* Seeded numbers, and comparisons that say what differed. */
#include "base/hash.h"
#include "support/support.h"

#include <math.h>

uint64_t test_random(uint64_t *state) {
    return *state = hash_mix(*state, 1);
}

int64_t test_random_between(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(test_random(state) % (uint64_t)(high - low + 1));
}

double test_random_real(uint64_t *state, double low, double high) {
    return low + (high - low) * (double)(test_random(state) >> 11) * 0x1p-53;
}

bool test_is_close(double actual, double expected, double tolerance) {
    if (!isfinite(expected))
        return isnan(expected) ? isnan(actual) : actual == expected;
    return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

static void check_element(size_t at, double actual, double expected, double tolerance, const char *file, int line) {
    if (test_is_close(actual, expected, tolerance))
        return;
    print_error("element %zu is %.17g, but should be %.17g within %g\n", at, actual, expected, tolerance);
    _fail(file, line);
}

void test_check_close(double actual, double expected, double tolerance, const char *file, int line) {
    check_element(0, actual, expected, tolerance, file, line);
}

void test_check_floats(const float *actual, const float *expected, size_t count, double tolerance, const char *file,
                       int line) {
    for (size_t i = 0; i < count; i++)
        check_element(i, actual[i], expected[i], tolerance, file, line);
}

void test_check_doubles(const double *actual, const double *expected, size_t count, double tolerance, const char *file,
                        int line) {
    for (size_t i = 0; i < count; i++)
        check_element(i, actual[i], expected[i], tolerance, file, line);
}

void test_check_contains(const char *text, const char *part, const char *file, int line) {
    if (text && strstr(text, part))
        return;
    print_error("\"%s\" should contain \"%s\"\n", text ? text : "(null)", part);
    _fail(file, line);
}
