#include "support/expectations.h"

#include "api/context.h"
#include "graph/scalar.h"
#include "support/formulas.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tn_array *array_of(tn_context *context, tn_dtype type, tn_dims shape, Numbers numbers) {
    Scalar data[MOST_NUMBERS];
    for (int i = 0; i < numbers.count; i++) {
        Scalar element = scalar_of(type, numbers.at[i]);
        scalars_store(data, type, i, &element, 1);
    }
    return tn_from_data(context, type, shape, data, (size_t)numbers.count * tn_dtype_size(type));
}

void check_values(tn_array *x, Numbers numbers, const char *file, int line) {
    test_check_close((double)tn_size(x), numbers.count, 0, file, line);
    double *found = read_doubles(x);
    test_check_doubles(found, numbers.at, (size_t)numbers.count, 0, file, line);
    free(found);
}

Expectations expectations_begin(tn_context *context) {
    return (Expectations){.step = tn_step_create(context)};
}

void expectations_add(Expectations *expectations, tn_array *x, Numbers numbers, const char *file, int line) {
    int i = expectations->count++;
    assert_in_range(i, 0, MOST_EXPECTATIONS - 1);
    expectations->at[i].output = tn_step_output(expectations->step, x);
    expectations->at[i].numbers = numbers;
    expectations->at[i].file = file;
    expectations->at[i].line = line;
}

void expectations_check(Expectations *expectations) {
    tn_step_run(expectations->step);
    tn_step_free(expectations->step);
    for (int i = 0; i < expectations->count; i++)
        check_values(expectations->at[i].output, expectations->at[i].numbers, expectations->at[i].file,
                     expectations->at[i].line);
}

int group_on_host(void **state) {
    *state = test_open_host();
    return 0;
}

int group_on_device(void **state) {
    *state = test_open_device();
    const OclInfo *info = context_device_info(*state);
    tn_set_strict(*state, info && info->has_f64);
    return 0;
}

int group_close(void **state) {
    tn_close(*state);
    return 0;
}

enum { LAUNCH_TEXT_BYTES = 1 << 14 };

static void note_launch(const tn_kernel_source *kernel, void *text) {
    snprintf((char *)text + strlen(text), LAUNCH_TEXT_BYTES - strlen(text), "%s\n", kernel->description);
}

const char *test_launches(tn_array *x) {
    static char text[LAUNCH_TEXT_BYTES];
    tn_step *step = tn_step_create(tn_context_of(x));
    tn_step_output(step, x);
    *text = 0;
    assert_int_equal(tn_step_kernels(step, NULL, NULL, note_launch, text), TN_OK);
    tn_step_free(step);
    return text;
}
