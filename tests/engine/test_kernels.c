/* Generated kernels against the host interpreter, in each schedule. Forms that the device lacks are emulated. */
#include "api/context.h"
#include "base/integer.h"
#include "support/expectations.h"
#include "support/formulas.h"

#include <stdio.h>
#include <string.h>

typedef struct Setting {
    const char *name, *schedules;
    const char *instruction; /* that the products must use; NULL for any */
    tn_precision precision;
    tn_dtype type;
    const char *kinds; /* of formula; NULL for all */
    int seeds;
    double tolerance; /* a few roundings of the narrowest type on the way */
    const char *variable, *value;
} Setting;

#define PRODUCTS "matmul convolution block"
/* An instruction's 16-bit rows differ only in their spelling, which emulation doesn't reach, so they take turns. */
#define UNITS(name, card, instruction, precision, tolerance)                                                           \
    { name, card, instruction, TN_PRECISION_##precision, TN_F32, PRODUCTS, 1, tolerance, NULL, NULL }

static const Setting settings[] = {
    {"own_schedules", NULL, NULL, TN_PRECISION_FP32, TN_F32, NULL, 3, 2e-5, NULL, NULL},
    {"unfused", NULL, NULL, TN_PRECISION_FP32, TN_F32, "tangle", 1, 2e-5, "TENON_FUSE", "0"},
    {"f64", NULL, NULL, TN_PRECISION_FP64, TN_F64, PRODUCTS, 1, 1e-12, NULL, NULL},
    {"bf16_arrays", NULL, NULL, TN_PRECISION_FP32, TN_BF16, PRODUCTS, 1, 4e-2, NULL, NULL},
    {"f16_arrays", NULL, NULL, TN_PRECISION_FP32, TN_F16, PRODUCTS, 1, 5e-3, NULL, NULL},
    {"bf16_arrays_on_units", "sm_86", NULL, TN_PRECISION_TF32, TN_BF16, "matmul block", 1, 4e-2, NULL, NULL},
    {"portable_gpu", "fma", "fma", TN_PRECISION_FP32, TN_F32, NULL, 1, 2e-5, NULL, NULL},
    UNITS("mma_tf32", "mma", "mma", TF32, 5e-3),
    UNITS("mma_bf16", "sm_86", "mma", BF16, 4e-2),
    UNITS("wgmma_tf32", "wgmma", "wgmma", TF32, 5e-3),
    UNITS("wgmma_fp16", "wgmma", "wgmma", FP16, 5e-3),
    UNITS("mma75_fp16", "sm_75", "mma75", FP16, 5e-3),
    UNITS("wmma3_bf16", "gfx1100", "wmma3", BF16, 4e-2),
    UNITS("wmma4_fp16", "gfx1201", "wmma4", FP16, 5e-3),
    UNITS("mfma_bf16", "gfx90a", "mfma", BF16, 4e-2),
    UNITS("mfma_tf32", "gfx942", "mfma", TF32, 5e-3),
    UNITS("dpas8_fp16", "dg2", "dpas8", FP16, 5e-3),
    UNITS("dpas16_bf16", "bmg", "dpas16", BF16, 4e-2),
    UNITS("dpas16_tf32", "bmg", "dpas16", TF32, 5e-3),
    UNITS("packed_fp16", "mali", "hfma", FP16, 1e-2),
    {"shuffles", "gfx803", "fma", TN_PRECISION_FP32, TN_F32, "reductions long rows", 1, 2e-5, NULL, NULL},
    {"thin", NULL, NULL, TN_PRECISION_BF16, TN_F32, "thin", 4, 4e-2, NULL, NULL},
    {"thin_gpu", "gfx1100", "wmma3", TN_PRECISION_BF16, TN_F32, "thin", 6, 4e-2, NULL, NULL},
    {"winograd", NULL, NULL, TN_PRECISION_FP32, TN_F32, "square", 2, 2e-5, "TENON_WINOGRAD", "1"},
    {"winograd_gpu", "fma", "fma", TN_PRECISION_FP32, TN_F32, "square", 2, 2e-5, "TENON_WINOGRAD", "1"},
};

/* A plan that chose another form would pass the comparisons too. */
static void assert_planned_as_set(tn_context *device, const Setting *setting) {
    tn_array *y =
        tn_conv(tn_zeros(device, TN_F32, TN_DIMS(1, 8, 8, 8)), tn_zeros(device, TN_F32, TN_DIMS(8, 8, 3, 3)), NULL);
    const char *launches = test_launches(y);
    char instruction[16];
    snprintf(instruction, sizeof instruction, ", %s ", setting->instruction ? setting->instruction : "");
    if (setting->instruction)
        assert_contains(launches, instruction);
    if (strstr(setting->name, "thin"))
        assert_contains(test_launches(tn_matmul(tn_zeros(device, TN_F32, TN_DIMS(4, 40)),
                                                tn_zeros(device, TN_F32, TN_DIMS(40, 5)))),
                        "matvec");
    if (strstr(setting->name, "winograd"))
        assert_contains(launches, "winograd");
}

/* Why the device can't run this setting, or NULL. */
static const char *obstacle(const OclInfo *info, const Setting *setting) {
    if (info && setting->type == TN_F64 && !info->has_f64)
        return "the device has no f64";
    bool emulates_units = setting->precision != TN_PRECISION_FP32 && setting->schedules;
    if (info && emulates_units && info->local_bytes < 48 << 10)
        return "the device has too little local memory for the matrix units' tiles";
    return NULL;
}

static bool is_llvmpipe(tn_context *device) {
    const OclInfo *info = context_device_info(device);
    return info && strstr(info->name, "llvmpipe");
}

static void kernels_match_the_host(void **state) {
    const Setting *setting = *state;
    test_set_environment("TENON_SCHEDULES", setting->schedules);
    if (setting->variable)
        test_set_environment(setting->variable, setting->value);
    tn_context *device = test_open_device();
    if (setting->variable)
        test_set_environment(setting->variable, NULL);
    const char *reason = obstacle(context_device_info(device), setting);
    if (reason) {
        tn_close(device);
        test_skip(reason);
    }
    tn_set_precision(device, setting->precision);
    if (context_device_info(device))
        assert_planned_as_set(device, setting);
    bool only_products = setting->kinds && !strcmp(setting->kinds, PRODUCTS);
    for (int kind = 0; kind < formula_kind_count; kind++) {
        const FormulaKind *formula = &formula_kinds[kind];
        if (setting->kinds ? !strstr(setting->kinds, formula->name) : !strcmp(formula->name, "square"))
            continue;
        /* llvmpipe gets large scatters wrong in its own schedule, so they step down there: see docs/drivers.md. */
        if (!setting->schedules && !strcmp(formula->name, "embedding") && is_llvmpipe(device))
            continue;
        /* A simulator takes minutes over the emulated matrix instructions. */
        if (test_small() && setting->schedules && only_products && strcmp(formula->name, "matmul") != 0)
            continue;
        for (int seed = 1; seed <= formula_seeds(test_small() ? 1 : setting->seeds); seed++) {
            Formula start = {.random = (uint64_t)(100 * (setting - settings) + seed),
                             .type = setting->type,
                             .short_fractions = only_products,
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
