/* Small arrays written out in a test, and exact comparisons with them. */
#ifndef TENON_TESTS_EXPECTATIONS_H
#define TENON_TESTS_EXPECTATIONS_H

#include "support/support.h"
#include "tenon/tenon.h"

enum { MOST_NUMBERS = 16, MOST_EXPECTATIONS = 16 };

typedef struct Numbers {
    int count;
    double at[MOST_NUMBERS];
} Numbers;
#define NUMBERS(...) ((Numbers){(int)(sizeof((double[]){__VA_ARGS__}) / sizeof(double)), {__VA_ARGS__}})

/* A stored array, made without a kernel. */
#define ARRAY(context, type, shape, ...) array_of(context, type, shape, NUMBERS(__VA_ARGS__))
#define ASSERT_VALUES(x, ...) check_values(x, NUMBERS(__VA_ARGS__), __FILE__, __LINE__)
tn_array *array_of(tn_context *context, tn_dtype type, tn_dims shape, Numbers numbers);
void check_values(tn_array *x, Numbers numbers, const char *file, int line);

/* Formulas that one step computes, so that they share kernels. */
typedef struct Expectations {
    tn_step *step;
    int count;
    struct {
        tn_array *output;
        Numbers numbers;
        const char *file;
        int line;
    } at[MOST_EXPECTATIONS];
} Expectations;

Expectations expectations_begin(tn_context *context);
#define EXPECT(expectations, x, ...) expectations_add(expectations, x, NUMBERS(__VA_ARGS__), __FILE__, __LINE__)
void expectations_add(Expectations *expectations, tn_array *x, Numbers numbers, const char *file, int line);
/* Runs the step, frees it, and compares. */
void expectations_check(Expectations *expectations);

/* The descriptions of the launches that would compute x on its device, a line each. They last until the next call. */
const char *test_launches(tn_array *x);

/* Fixtures for a group of tests, whose state is a context. On a device, a fallback is an error if it has f64. */
int group_on_host(void **state);
int group_on_device(void **state);
int group_close(void **state);

#endif
