/* Generated kernels against the host interpreter, in each schedule. Forms that the device lacks are emulated. */
#include "api/context.h"
#include "base/integer.h"
#include "support/formulas.h"

#include <stdio.h>
#include <string.h>

typedef struct Setting {
    const char *name, *schedules;
    tn_precision precision;
    tn_dtype type;
    bool only_products, unfused;
    int seeds;
    double tolerance; /* a few roundings of the narrowest type on the way */
} Setting;

static const Setting settings[] = {
    {"own_schedules", NULL, TN_PRECISION_FP32, TN_F32, false, false, 3, 2e-5},
    {"unfused", NULL, TN_PRECISION_FP32, TN_F32, false, true, 1, 2e-5},
    {"f64", NULL, TN_PRECISION_FP64, TN_F64, true, false, 1, 1e-12},
    {"bf16_arrays", NULL, TN_PRECISION_FP32, TN_BF16, true, false, 1, 4e-2},
    {"f16_arrays", NULL, TN_PRECISION_FP32, TN_F16, true, false, 1, 5e-3},
    {"portable_gpu", "fma", TN_PRECISION_FP32, TN_F32, false, false, 1, 2e-5},
    {"mma_tf32", "mma", TN_PRECISION_TF32, TN_F32, true, false, 1, 5e-3},
    {"mma_bf16", "mma", TN_PRECISION_BF16, TN_F32, true, false, 1, 4e-2},
    {"wgmma_tf32", "wgmma", TN_PRECISION_TF32, TN_F32, true, false, 1, 5e-3},
    {"wgmma_fp16", "wgmma", TN_PRECISION_FP16, TN_F32, true, false, 1, 5e-3},
};

static void note_form(const tn_launch_profile *launch, void *wanted) {
    if (strstr(launch->description, *(const char **)wanted))
        *(const char **)wanted = "";
}

/* A plan that chose another form would pass the comparisons too. */
static void assert_form_is_used(tn_context *device, const Setting *setting) {
    char form[16];
    snprintf(form, sizeof form, ", %s ", setting->schedules);
    const char *missing = form;
    tn_array *x = tn_zeros(device, TN_F32, TN_DIMS(8, 8));
    tn_step *step = tn_step_create(device);
    tn_step_output(step, tn_matmul(x, x));
    assert_int_equal(tn_step_profile(step, note_form, (void *)&missing), TN_OK);
    assert_string_equal(missing, "");
}

/* Why the device can't run this setting, or NULL. */
static const char *obstacle(const OclInfo *info, const Setting *setting) {
    if (info && setting->type == TN_F64 && !info->has_f64)
        return "the device has no f64";
    bool uses_matrix_units = setting->schedules && strstr(setting->schedules, "mma");
    if (info && uses_matrix_units && info->local_bytes < 48 << 10)
        return "the device has too little local memory for the matrix units' tiles";
    return NULL;
}

static void kernels_match_the_host(void **state) {
    const Setting *setting = *state;
    test_set_environment("TENON_SCHEDULES", setting->schedules);
    test_set_environment("TENON_FUSE", setting->unfused ? "0" : NULL);
    tn_context *device = test_open_device();
    const char *reason = obstacle(context_device_info(device), setting);
    if (reason) {
        tn_close(device);
        test_skip(reason);
    }
    tn_set_precision(device, setting->precision);
    if (setting->schedules && !test_small())
        assert_form_is_used(device, setting);
    for (int kind = 0; kind < formula_kind_count; kind++) {
        const FormulaKind *formula = &formula_kinds[kind];
        if (setting->unfused ? strcmp(formula->name, "tangle") != 0 : setting->only_products && !formula->contracts)
            continue;
        /* A simulator takes minutes over the emulated matrix instructions. */
        if (test_small() && setting->schedules && setting->only_products && strcmp(formula->name, "matmul") != 0)
            continue;
        for (int seed = 1; seed <= formula_seeds(test_small() ? 1 : setting->seeds); seed++) {
            Formula start = {.random = (uint64_t)(100 * (setting - settings) + seed),
                             .type = setting->type,
                             .short_fractions = setting->only_products,
                             .scale = test_small() ? 1
                                      : seed % 2   ? 4
                                                   : 9};
            formula_compare(formula, start, device, setting->tolerance);
        }
    }
    tn_close(device);
}

int main(int argc, char **argv) {
    struct CMUnitTest tests[COUNT_OF(settings)];
    for (int i = 0; i < COUNT_OF(settings); i++)
        tests[i] = (struct CMUnitTest){settings[i].name, kernels_match_the_host, NULL, NULL, (void *)&settings[i]};
    /* Oclgrind's default is too small for the matrix units' tiles. */
    test_set_environment("OCLGRIND_LOCAL_MEM_SIZE", "262144");
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
