/* Products with producers and consumers, which the planner picks only for sizes that are too slow to emulate. */
#include "api/internal.h"
#include "base/integer.h"
#include "plan/schedule/tuned.h"
#include "run/state.h"
#include "support/expectations.h"
#include "support/formulas.h"

typedef struct Case {
    const char *name, *schedule;
    FormulaKind formula;
} Case;

/* Sizes fit no tile. The sums by column are the bias's gradient. */
static tn_array *layers(Formula *f) {
    tn_array *hidden = tn_dense(formula_input(f, TN_DIMS(270, 136)), formula_input(f, TN_DIMS(200, 136)),
                                formula_input(f, TN_DIMS(200)));
    return tn_matmul(tn_gelu(tn_mul_scalar(hidden, 0.25)), formula_input(f, TN_DIMS(200, 24)));
}

static tn_array *convolution(Formula *f) {
    tn_array *y = tn_conv(formula_input(f, TN_DIMS(3, 16, 15, 15)), formula_input(f, TN_DIMS(24, 16, 3, 3)),
                          &(tn_conv_options){.padding = TN_DIMS(1, 1)});
    return tn_sub(y, tn_mean(y, TN_DIMS(0, 2, 3), true));
}

static const Case cases[] = {
    {"in_turns", "wgmma tile=128x192x64 part=128x192 stages=2 splits=1 producers=1", {"layers", layers}},
    {"together", "wgmma tile=128x160x64 part=64x160 stages=4 splits=2 producers=1", {"layers", layers}},
    {"two_producers", "wgmma tile=192x64x64 part=192x64 stages=3 splits=1 producers=2", {"convolution", convolution}},
};

static bool recall_case(void *user, const GemmProblem *problem, GemmSchedule *schedule) {
    return schedule_parse(((const Case *)user)->schedule, problem, schedule);
}

static void products_match_the_host(void **state) {
    const Case *c = *state;
    test_set_environment("TENON_SCHEDULES", "sm_90");
    tn_context *device = test_open_device();
    Target *target = &device->runtime->target;
    if (test_small() || target->local_bytes < 200 << 10) {
        tn_close(device);
        test_skip("the device has too little local memory for the stages, or is a simulator");
    }
    target->recall = recall_case;
    target->user = *state;
    /* So that work-groups take several tiles each, and not all alike. */
    target->compute_units = 2;
    tn_set_precision(device, TN_PRECISION_FP16);
    Formula settings = {.context = device, .random = 1, .type = TN_F32, .short_fractions = true}, planned = settings;
    formula_build(&planned, &c->formula);
    assert_contains(test_launches(planned.value), "producers");
    /* A few roundings to f16. */
    formula_compare(&c->formula, settings, device, 5e-3);
    tn_close(device);
}

int main(int argc, char **argv) {
    struct CMUnitTest tests[COUNT_OF(cases)];
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[i] = (struct CMUnitTest){cases[i].name, products_match_the_host, NULL, NULL, (void *)&cases[i]};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
