/* Weights of 8 and 4 bits: their format, the products that unpack them, and the memory that this saves. */
#include "api/context.h"
#include "base/integer.h"
#include "graph/build.h"
#include "support/expectations.h"
#include "support/formulas.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void levels_are_twos_complement_from_the_low_bits(void **state) {
    tn_array *weights = ARRAY(*state, TN_F32, TN_DIMS(2, 4), -8, 1, 7, -2.2, 0, 0, 16, -4), *scales;
    tn_array *levels = tn_quantize(weights, 4, 0, &scales);
    ASSERT_VALUES(levels, 0x18, 0xe7, 0x00, 0x28);
    ASSERT_VALUES(scales, 1, -2);
    ASSERT_VALUES(tn_dequantize(levels, scales, 4), -8, 1, 7, -2, 0, 0, 16, -4);
    levels = tn_quantize(ARRAY(*state, TN_F32, TN_DIMS(1, 4), -254, 4.2, 0, 0), 8, 2, &scales);
    ASSERT_VALUES(levels, 0x81, 2, 0, 0);
    ASSERT_VALUES(tn_dequantize(levels, scales, 8), -254, 4, 0, 0);
}

static void what_does_not_fit_is_refused(void **state) {
    tn_array *weights = tn_zeros(*state, TN_F32, TN_DIMS(2, 9)), *scales;
    assert_null(tn_quantize(weights, 5, 0, &scales));
    assert_error(*state, TN_ERROR_ARGUMENT, "8 or 4 bits, not 5");
    assert_null(tn_quantize(weights, 4, 0, &scales));
    assert_error(*state, TN_ERROR_ARGUMENT, "whole bytes");
    assert_null(tn_quantize(weights, 8, 2, &scales));
    assert_error(*state, TN_ERROR_ARGUMENT, "groups of 2");
    assert_null(tn_dequantize(tn_zeros(*state, TN_U8, TN_DIMS(2, 4)), weights, 4));
    assert_error(*state, TN_ERROR_ARGUMENT, "do not fit");
}

typedef struct Case {
    int bits, rows, out, in, groups;
    bool transposed; /* the product runs along the weights' rows, and not across */
} Case;

/* Sizes that suit vectors, and that suit nothing. */
static const Case cases[] = {{4, 1, 24, 128, 4, false}, {8, 3, 16, 96, 1, false},  {4, 2, 40, 64, 2, true},
                             {4, 1, 7, 38, 1, false},   {4, 21, 48, 64, 2, false}, {8, 21, 40, 48, 3, true},
                             {8, 2, 1040, 64, 1, true}};
static const Case *current;

static tn_array *product(Formula *f) {
    const Case *c = current;
    tn_array *bytes =
        tn_random_uniform(tn_full(f->context, TN_I32, TN_NO_DIMS, 5), TN_DIMS(c->out, c->in * c->bits / 8));
    tn_array *scales = formula_input(f, TN_DIMS(c->out, c->groups));
    tn_array *weights = tn_dequantize(tn_store(tn_cast(tn_mul_scalar(bytes, 256), TN_U8)), scales, c->bits);
    tn_array *x = formula_input(f, TN_DIMS(c->rows, c->transposed ? c->out : c->in));
    return tn_matmul(x, c->transposed ? weights : tn_transpose(weights, 0, 1));
}

static void products_match_the_host(void **state) {
    test_set_environment("TENON_SCHEDULES", *(const char *)*state ? *state : NULL);
    tn_context *device = test_open_device();
    for (current = cases; current < cases + COUNT_OF(cases); current += test_small() ? 4 : 1) {
        tn_dtype type = current == cases ? TN_BF16 : TN_F32;
        Formula start = {.random = 1, .type = type, .short_fractions = true};
        formula_compare(&(FormulaKind){"product", product}, start, device, type == TN_F32 ? 2e-5 : 4e-2);
    }
    tn_close(device);
}

static tn_array *byte_product(tn_context *context, int rows, int groups) {
    enum { COLUMNS = 80, DEPTH = 260 };
    tn_array *key = tn_full(context, TN_I32, TN_NO_DIMS, 7);
    tn_array *x = tn_mul_scalar(tn_random_uniform(key, TN_DIMS(groups, rows, DEPTH)), 256);
    tn_array *bytes = tn_mul_scalar(tn_random_uniform(key, TN_DIMS(groups, DEPTH, COLUMNS)), 256);
    tn_array *weights = node_unpack(tn_store(tn_cast(bytes, TN_U8)), TN_F32, tn_shape(bytes), 8, true, 0);
    tn_array *sums = tn_matmul(tn_cast(tn_store(tn_cast(x, TN_U8)), TN_F32), weights);
    return tn_sub(sums, tn_mul_scalar(tn_sum(weights, TN_DIMS(1), true), 3));
}

static void products_of_bytes_are_exact(void **state) {
    test_set_environment("TENON_SCHEDULES", NULL);
    tn_context *device = test_open_device();
    if (!strstr(tn_hardware(device), "vnni in bytes") || strstr(tn_hardware(device), "refused")) {
        tn_close(device);
        test_skip("the device has no instruction for bytes");
    }
    for (int rows = 1; rows < 30; rows += 22) {
        tn_array *y = byte_product(device, rows, 1 + rows % 3), *expected = byte_product(*state, rows, 1 + rows % 3);
        assert_contains(test_launches(y), ", vnni ");
        size_t bytes = (size_t)tn_size(y) * sizeof(float);
        char *both = malloc(2 * bytes);
        assert_int_equal(tn_read(y, both, bytes) | tn_read(expected, both + bytes, bytes), TN_OK);
        assert_memory_equal(both, both + bytes, bytes);
        free(both);
    }
    assert_int_equal(tn_count(device, TN_COUNT_FALLBACKS), 0);
    tn_close(device);
}

static void a_thin_product_keeps_no_copy(void **state) {
    (void)state;
    enum { SIDE = 256 };
    test_set_environment("TENON_SCHEDULES", NULL);
    tn_context *context = test_open_device();
    tn_array *weights = tn_dequantize(tn_zeros(context, TN_U8, TN_DIMS(SIDE, SIDE / 2)),
                                      tn_zeros(context, TN_F32, TN_DIMS(SIDE, 2)), 4);
    tn_array *y = tn_matmul(tn_zeros(context, TN_F32, TN_DIMS(1, SIDE)), tn_transpose(weights, 0, 1));
    assert_contains(test_launches(y), "matvec");
    assert_non_null(tn_store(y));
    assert_in_range(tn_count(context, TN_COUNT_PEAK_BYTES), SIDE * SIDE / 2, SIDE * SIDE);
    tn_close(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(levels_are_twos_complement_from_the_low_bits, group_on_host, group_close),
        cmocka_unit_test_setup_teardown(what_does_not_fit_is_refused, group_on_host, group_close),
        {"own_products", products_match_the_host, NULL, NULL, ""},
        {"gpu_products", products_match_the_host, NULL, NULL, "fma"},
        cmocka_unit_test_setup_teardown(products_of_bytes_are_exact, group_on_host, group_close),
        cmocka_unit_test(a_thin_product_keeps_no_copy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
