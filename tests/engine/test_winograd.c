/* The CPU's fused form of Winograd's algorithm against the host's direct sums. */
#include "api/context.h"
#include "base/integer.h"
#include "support/expectations.h"
#include "support/formulas.h"

typedef struct Case {
    const char *name;
    int in_planes, out_planes, size, height, width, padding;
} Case;

/* The tiles fill no whole number of blocks, and their last rows and columns are cut off. */
static const Case cases[] = {{"three_by_three", 16, 64, 3, 17, 22, 1}, {"five_by_five", 32, 48, 5, 9, 13, 3}};

static const Case *current;

static tn_array *convolve(Formula *f) {
    const Case *c = current;
    tn_array *x = formula_input(f, TN_DIMS(3, c->in_planes, c->height, c->width));
    tn_array *weight = formula_input(f, TN_DIMS(c->out_planes, c->in_planes, c->size, c->size));
    tn_array *y = tn_conv(x, weight, &(tn_conv_options){.padding = TN_DIMS(c->padding)});
    return tn_square(tn_add(y, formula_input(f, TN_DIMS(c->out_planes, 1, 1))));
}

static void all_passes_match_the_host(void **state) {
    current = *state;
    test_set_environment("TENON_WINOGRAD", "1");
    tn_context *device = test_open_device();
    if (test_small() || context_device_info(device)->kind != OCL_CPU) {
        tn_close(device);
        test_skip("it is for CPUs, and a simulator takes minutes over it");
    }
    FormulaKind kind = {"convolution", convolve};
    Formula settings = {.context = device, .random = 1, .type = TN_F32}, planned = settings;
    tn_array *gradients[2];
    formula_build(&planned, &kind);
    tn_gradients(planned.loss, planned.inputs, 2, gradients);
    assert_contains(test_launches(planned.value), "forward, in the cache");
    assert_contains(test_launches(gradients[0]), "input gradient, in the cache");
    assert_contains(test_launches(gradients[1]), "weight gradient, in the cache");
    /* The transforms magnify f32's rounding some tens of times. */
    formula_compare(&kind, settings, device, 2e-5);
    tn_close(device);
}

int main(void) {
    struct CMUnitTest tests[COUNT_OF(cases)];
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[i] = (struct CMUnitTest){cases[i].name, all_passes_match_the_host, NULL, NULL, (void *)&cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
