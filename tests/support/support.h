/* What the C tests share. It includes cmocka; each helper fails the running test if it can't do its job. */
#ifndef TENON_TESTS_SUPPORT_H
#define TENON_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "tenon/context.h"

/* A path in this process's scratch folder. The folder and the string last until the process ends. */
const char *test_path(const char *format, ...) PRINTF_LIKE(1, 2);
/* Writes a file in the scratch folder, with any folders in `name`, and gives its path. */
const char *test_write(const char *name, const void *data, size_t bytes);
const char *test_write_text(const char *name, const char *text);
/* A file's contents, terminated; they last until the process ends. `bytes` may be NULL. */
const char *test_read(const char *path, size_t *bytes);
/* The path of a file in ../shared (or $TENON_SHARED). If it is missing, the test is skipped. */
const char *test_shared(const char *name);
/* Sets a variable of this process's environment; NULL unsets it. */
void test_set_environment(const char *name, const char *value);

/* Says why the test is skipped, and ends it. `make test` lists these reasons. */
#define test_skip(...) (test_report_skip(__VA_ARGS__), skip())
void test_report_skip(const char *format, ...) PRINTF_LIKE(1, 2);

/* $TENON_TEST_DEVICE, or "cpu". */
const char *test_device(void);
/* Whether $TENON_TEST_SMALL asks for small sizes, as a simulator needs. */
bool test_small(void);
/* These print the context's notices. The caller closes the context. */
tn_context *test_open_device(void);
tn_context *test_open_host(void);

/* Seeded numbers, the same everywhere. */
uint64_t test_random(uint64_t *state);
int64_t test_random_between(uint64_t *state, int64_t low, int64_t high); /* both included */
double test_random_real(uint64_t *state, double low, double high);

/* Close means |actual - expected| <= tolerance * (1 + |expected|). NaN matches NaN, and an infinity itself. */
bool test_is_close(double actual, double expected, double tolerance);
#define assert_close(actual, expected, tolerance) test_check_close(actual, expected, tolerance, __FILE__, __LINE__)
#define assert_floats_close(actual, expected, count, tolerance)                                                        \
    test_check_floats(actual, expected, (size_t)(count), tolerance, __FILE__, __LINE__)
#define assert_doubles_close(actual, expected, count, tolerance)                                                       \
    test_check_doubles(actual, expected, (size_t)(count), tolerance, __FILE__, __LINE__)
#define assert_contains(text, part) test_check_contains(text, part, __FILE__, __LINE__)
/* The context holds no error. */
#define assert_ok(context) test_check_error(context, TN_OK, "", __FILE__, __LINE__)
/* The context holds this error, with `part` in its message; the error is then cleared. */
#define assert_error(context, status, part) test_check_error(context, status, part, __FILE__, __LINE__)

void test_check_close(double actual, double expected, double tolerance, const char *file, int line);
void test_check_floats(const float *actual, const float *expected, size_t count, double tolerance, const char *file,
                       int line);
void test_check_doubles(const double *actual, const double *expected, size_t count, double tolerance, const char *file,
                        int line);
void test_check_contains(const char *text, const char *part, const char *file, int line);
void test_check_error(tn_context *context, tn_status status, const char *part, const char *file, int line);

#endif
