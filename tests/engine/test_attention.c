/* Fused attention and its gradients against its primitives on the host, on the device and each emulated instruction. */
#include "api/context.h"
#include "base/integer.h"
#include "support/expectations.h"
#include "support/formulas.h"

#include <float.h>
#include <math.h>

/* The last three hide all keys from the first example, and the first keys from the second. */
typedef enum Mask { NO_MASK, ADDITIVE, PADDING, LOWEST_ADDED, FILLED } Mask;

typedef struct Case {
    const char *name, *schedules;
    tn_precision precision;
    int queries, keys, head_size;
    Mask mask;
    tn_attention_options options;
    const char *launch; /* words of its kernels' descriptions */
} Case;

#define FP32 TN_PRECISION_FP32
#define BF16 TN_PRECISION_BF16
#define FP16 TN_PRECISION_FP16

/* Lengths fit no tile, but for one. Emulation is slow, so each of its cases has several options. */
static const Case cases[] = {
    {"own_causal", NULL, FP32, 150, 150, 64, NO_MASK, {.causal = true}, "causal"},
    {"own_cross_padded", NULL, FP32, 19, 70, 40, PADDING, {.key_heads = 1}, ""},
    {"own_additive_bf16", NULL, BF16, 64, 64, 32, ADDITIVE, {.causal = true}, ""},
    {"own_window_bf16", NULL, BF16, 150, 90, 32, NO_MASK, {.window = 30, .dropout = 0.25}, "windowed"},
    {"own_lowest", NULL, FP32, 20, 100, 8, LOWEST_ADDED, {.causal = true, .past = 80}, ""},
    {"own_filled", NULL, FP32, 20, 100, 256, FILLED, {.dropout = 0.5}, ""},
    {"items_window",
     "gfx803",
     FP32,
     150,
     140,
     40,
     NO_MASK,
     {.causal = true, .window = 70, .dropout = 0.25},
     "windowed"},
    {"items_filled", "tgllp", BF16, 20, 100, 136, FILLED, {0}, "spans"},
    {"items_tf32", "sm_86", TN_PRECISION_TF32, 20, 70, 8, NO_MASK, {.key_heads = 1}, "fma"},
    {"mma_causal", "sm_86", BF16, 150, 150, 64, NO_MASK, {.causal = true}, "mma"},
    {"mma_spans", "sm_86", FP16, 21, 70, 256, LOWEST_ADDED, {.key_heads = 1}, "mma 64x16 by 16x16 in spans"},
    {"wgmma_causal", "sm_90", BF16, 330, 330, 64, NO_MASK, {.causal = true}, "wgmma"},
    {"wgmma_window", "sm_90", FP16, 70, 140, 80, PADDING, {.past = 70, .window = 30, .dropout = 0.25}, "wgmma"},
    {"mma75_additive", "sm_75", FP16, 70, 40, 32, ADDITIVE, {.causal = true, .dropout = 0.25}, "mma75"},
    {"wmma3", "gfx1100", BF16, 40, 70, 32, NO_MASK, {.causal = true, .past = 30, .window = 20}, "wmma3"},
    {"wmma4", "gfx1201", FP16, 20, 80, 32, PADDING, {.dropout = 0.25}, "wmma4"},
    {"mfma", "gfx942", BF16, 140, 20, 32, NO_MASK, {.window = 10, .key_heads = 1}, "mfma"},
    {"dpas8", "dg2", FP16, 20, 20, 16, NO_MASK, {.causal = true}, "dpas8"},
    {"dpas16", "bmg", BF16, 20, 80, 32, FILLED, {.dropout = 0.25}, "dpas16"},
};

enum { BATCH = 2, HEADS = 2 };
static const Case *current;

static tn_array *split_heads(tn_array *x) {
    return tn_transpose(tn_reshape(x, TN_DIMS(BATCH, tn_dim(x, 1), HEADS, current->head_size)), 1, 2);
}

/* As people write it by hand. */
static tn_array *attend_filled(tn_array *query, tn_array *key, tn_array *value, const tn_attention_options *options) {
    tn_array *scores = tn_matmul(split_heads(query), tn_transpose(split_heads(key), 2, 3));
    scores = tn_div(scores, tn_scalar_like(scores, sqrt(current->head_size)));
    tn_array *shares = tn_softmax(tn_where(tn_not(options->mask), tn_scalar_like(scores, -1e9), scores), -1);
    return tn_matmul(tn_dropout(options->params, shares, options->dropout), split_heads(value));
}

static tn_array *mask_of(Formula *f, const Case *c) {
    if (c->mask == NO_MASK)
        return NULL;
    if (c->mask == ADDITIVE)
        return tn_mul_scalar(formula_input(f, TN_DIMS(HEADS, c->queries, c->keys)), 3);
    tn_array *starts = tn_reshape(ARRAY(f->context, TN_I32, TN_DIMS(BATCH), c->keys, 66), TN_DIMS(BATCH, 1, 1, 1));
    tn_array *allowed = tn_less_equal(starts, tn_arange(f->context, TN_I32, c->keys));
    return c->mask == LOWEST_ADDED ? tn_mul_scalar(tn_cast(tn_not(allowed), TN_F32), -FLT_MAX) : allowed;
}

static tn_array *attend(Formula *f) {
    const Case *c = current;
    tn_attention_options options = c->options;
    int64_t width = (options.key_heads ? options.key_heads : HEADS) * c->head_size;
    tn_array *query = tn_mul_scalar(formula_input(f, TN_DIMS(BATCH, c->queries, (int64_t)HEADS * c->head_size)), 4);
    /* Keys and values are slices of one product, as in a layer. */
    tn_array *both = tn_matmul(formula_input(f, TN_DIMS(BATCH, c->keys, 2)), formula_input(f, TN_DIMS(2, 2 * width)));
    tn_array *key = tn_slice(both, 2, 0, width, 1), *value = tn_slice(both, 2, width, 2 * width, 1);
    options.size = sizeof options;
    options.heads = HEADS;
    options.mask = mask_of(f, c);
    options.params = tn_params_create(f->context, 7);
    tn_array *y = (c->mask == FILLED ? attend_filled : tn_attention_with)(query, key, value, &options);
    tn_params_free(options.params);
    /* A product that reads the same memory as attention does. */
    return c->precision == TN_PRECISION_TF32
               ? tn_add(y, tn_matmul(query, formula_input(f, TN_DIMS(tn_dim(y, 2), tn_dim(y, 2)))))
               : y;
}

static void attention_matches_its_primitives(void **state) {
    current = *state;
    if (test_small() && (current->schedules || current->queries > 64 || current->head_size > 64))
        test_skip("a simulator takes minutes over it");
    test_set_environment("TENON_SCHEDULES", current->schedules);
    tn_context *device = test_open_device();
    const OclInfo *info = context_device_info(device);
    bool is_gpu = info->kind != OCL_CPU && !current->schedules;
    if ((current->schedules && info->local_bytes < 48 << 10) ||
        (is_gpu && (current->precision == FP32 || !tn_has_matrix_units(device, current->precision)))) {
        tn_close(device);
        test_skip("the device doesn't fuse such short attention, or lacks the local memory to emulate it");
    }
    tn_set_precision(device, current->precision);
    FormulaKind kind = {"attention", attend};
    Formula settings = {.context = device, .random = 1, .type = TN_F32, .short_fractions = true}, planned = settings;
    tn_array *gradients[MOST_FORMULA_INPUTS];
    formula_build(&planned, &kind);
    tn_gradients(planned.loss, planned.inputs, planned.input_count, gradients);
    assert_contains(test_launches(gradients[1]), "key and value gradient");
    assert_contains(test_launches(gradients[1]), current->launch);
    /* A few roundings of the shares and the operands, which the scores' size magnifies. */
    formula_compare(&kind, settings, device,
                    current->precision == FP32   ? 2e-5
                    : current->precision == BF16 ? 3e-2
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
