/* Fused attention and its gradients against its primitives on the host, on the device and each emulated instruction. */
#include "api/context.h"
#include "base/integer.h"
#include "support/expectations.h"
#include "support/formulas.h"

typedef enum Mask { NO_MASK, PADDING, ADDITIVE } Mask;

typedef struct Case {
    const char *name, *schedules;
    tn_precision precision;
    int queries, keys, head_size;
    bool causal;
    Mask mask;
} Case;

/* Lengths fit no tile, but for one. Padding hides all keys from the first example. */
static const Case cases[] = {
    {"own_causal", NULL, TN_PRECISION_FP32, 150, 150, 64, true, NO_MASK},
    {"own_cross_padded", NULL, TN_PRECISION_FP32, 19, 70, 40, false, PADDING},
    {"own_additive_bf16", NULL, TN_PRECISION_BF16, 64, 64, 32, true, ADDITIVE},
    {"mma_causal", "sm_86", TN_PRECISION_BF16, 150, 150, 64, true, NO_MASK},
    {"mma_padded", "sm_86", TN_PRECISION_FP16, 21, 70, 128, false, PADDING},
    {"mma75_additive", "sm_75", TN_PRECISION_FP16, 70, 40, 32, true, ADDITIVE},
    {"wmma3", "gfx1100", TN_PRECISION_BF16, 40, 70, 32, true, NO_MASK},
    {"wmma4", "gfx1201", TN_PRECISION_FP16, 20, 40, 32, false, PADDING},
    {"mfma", "gfx942", TN_PRECISION_BF16, 40, 20, 32, true, NO_MASK},
    {"dpas8", "dg2", TN_PRECISION_FP16, 20, 20, 16, true, NO_MASK},
    {"dpas16", "bmg", TN_PRECISION_BF16, 20, 40, 32, false, ADDITIVE},
};

enum { BATCH = 2, HEADS = 2 };
static const Case *current;

static tn_array *attend(Formula *f) {
    const Case *c = current;
    int64_t width = (int64_t)HEADS * c->head_size;
    tn_array *query = formula_input(f, TN_DIMS(BATCH, c->queries, width)), *mask = NULL;
    /* Keys and values are slices of one product, as in a layer. */
    tn_array *both = tn_matmul(formula_input(f, TN_DIMS(BATCH, c->keys, 2)), formula_input(f, TN_DIMS(2, 2 * width)));
    if (c->mask == PADDING)
        mask = tn_less(tn_arange(f->context, TN_I32, c->keys),
                       tn_reshape(ARRAY(f->context, TN_I32, TN_DIMS(BATCH), 0, c->keys - 3), TN_DIMS(BATCH, 1, 1, 1)));
    else if (c->mask == ADDITIVE)
        mask = tn_mul_scalar(formula_input(f, TN_DIMS(HEADS, c->queries, c->keys)), 3);
    return tn_attention(tn_mul_scalar(query, 4), tn_slice(both, 2, 0, width, 1), tn_slice(both, 2, width, 2 * width, 1),
                        HEADS, mask, c->causal);
}

static void attention_matches_its_primitives(void **state) {
    current = *state;
    if (test_small() && (current->schedules || current->queries > 64))
        test_skip("a simulator takes minutes over it");
    test_set_environment("TENON_SCHEDULES", current->schedules);
    tn_context *device = test_open_device();
    const OclInfo *info = context_device_info(device);
    bool is_gpu = info->kind != OCL_CPU && !current->schedules;
    if ((current->schedules && info->local_bytes < 48 << 10) ||
        (is_gpu && !tn_has_matrix_units(device, current->precision))) {
        tn_close(device);
        test_skip("the device has no fused attention at this precision, nor the local memory to emulate it");
    }
    tn_set_precision(device, current->precision);
    FormulaKind kind = {"attention", attend};
    Formula settings = {.context = device, .random = 1, .type = TN_F32, .short_fractions = true}, planned = settings;
    assert_contains(test_launches(attend(&planned)), "attention");
    /* A few roundings of the shares and the operands, which the scores' size magnifies. */
    formula_compare(&kind, settings, device,
                    current->precision == TN_PRECISION_FP32   ? 2e-5
                    : current->precision == TN_PRECISION_BF16 ? 3e-2
                                                              : 4e-3);
    tn_close(device);
}

int main(int argc, char **argv) {
    struct CMUnitTest tests[COUNT_OF(cases)];
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[i] = (struct CMUnitTest){cases[i].name, attention_matches_its_primitives, NULL, NULL, (void *)&cases[i]};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
