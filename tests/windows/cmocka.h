/* The part of cmocka's interface that the tests use, for the MinGW build: Debian has no cmocka for Windows. */
#ifndef TENON_TESTS_WINDOWS_CMOCKA_H
#define TENON_TESTS_WINDOWS_CMOCKA_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef int (*CMFixtureFunction)(void **state);
struct CMUnitTest {
    const char *name;
    void (*test_func)(void **state);
    CMFixtureFunction setup_func, teardown_func;
    void *initial_state;
};

int run_tests(const struct CMUnitTest *tests, size_t count, CMFixtureFunction setup, CMFixtureFunction teardown);
/* Takes a whole name, not a pattern. */
void cmocka_set_test_filter(const char *name);
_Noreturn void fail_test(const char *file, int line);
_Noreturn void skip(void);

#define cmocka_unit_test(test)                                                                                         \
    { #test, test, NULL, NULL, NULL }
#define cmocka_unit_test_setup_teardown(test, setup, teardown)                                                         \
    { #test, test, setup, teardown, NULL }
#define cmocka_unit_test_prestate(test, state)                                                                         \
    { #test, test, NULL, NULL, state }
#define cmocka_run_group_tests(tests, setup, teardown)                                                                 \
    run_tests(tests, sizeof(tests) / sizeof *(tests), setup, teardown)

#define print_message(...) ((void)printf(__VA_ARGS__))
#define print_error print_message
#define _fail fail_test
#define fail() fail_test(__FILE__, __LINE__)
#define fail_msg(...) (print_error(__VA_ARGS__), fail())
#define assert_true(condition) ((condition) ? (void)0 : fail())
#define assert_false(condition) assert_true(!(condition))
#define assert_null(pointer) assert_true((const void *)(pointer) == NULL)
#define assert_non_null(pointer) assert_true((const void *)(pointer) != NULL)
#define assert_int_equal(a, b) assert_true((uint64_t)(a) == (uint64_t)(b))
#define assert_int_not_equal(a, b) assert_true((uint64_t)(a) != (uint64_t)(b))
#define assert_ptr_equal(a, b) assert_true((const void *)(a) == (const void *)(b))
#define assert_ptr_not_equal(a, b) assert_true((const void *)(a) != (const void *)(b))
#define assert_float_equal(a, b, margin) assert_true(fabs((double)(a) - (double)(b)) <= (margin))
#define assert_in_range(x, low, high) assert_true((uint64_t)(x) - (uint64_t)(low) <= (uint64_t)(high) - (uint64_t)(low))
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)
#define assert_string_not_equal(a, b) assert_true(strcmp(a, b) != 0)
#define assert_memory_equal(a, b, bytes) assert_true(memcmp(a, b, bytes) == 0)
#define assert_memory_not_equal(a, b, bytes) assert_true(memcmp(a, b, bytes) != 0)

#endif
