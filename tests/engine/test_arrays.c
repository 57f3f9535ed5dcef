/* Arrays against known values, on the host and on a device. Each test's results come from one step, as kernels take
 * long to build. */
#include "support/expectations.h"

#include <math.h>

static void reals_cast_to_every_type(void **state) {
    Expectations e = expectations_begin(*state);
    tn_array *x = ARRAY(*state, TN_F32, TN_DIMS(8), -1.75, 0, 0.5, 257, 2049, 1e20, -INFINITY, NAN);
    EXPECT(&e, tn_cast(x, TN_BOOL), 1, 0, 1, 1, 1, 1, 1, 1);
    EXPECT(&e, tn_cast(x, TN_U8), 0, 0, 0, 255, 255, 255, 0, 0);
    EXPECT(&e, tn_cast(x, TN_I32), -1, 0, 0, 257, 2049, INT32_MAX, INT32_MIN, 0);
    EXPECT(&e, tn_cast(x, TN_I64), -1, 0, 0, 257, 2049, 0x1p63, -0x1p63, 0);
    EXPECT(&e, tn_cast(x, TN_F16), -1.75, 0, 0.5, 257, 2048, INFINITY, -INFINITY, NAN);
    EXPECT(&e, tn_cast(x, TN_BF16), -1.75, 0, 0.5, 256, 2048, 0x1.5ap66, -INFINITY, NAN);
    expectations_check(&e);
}

static void every_type_casts_onward(void **state) {
    Expectations e = expectations_begin(*state);
    tn_array *wide = ARRAY(*state, TN_I64, TN_DIMS(4), -1, 256, 0x1p32, 0x1p31);
    EXPECT(&e, tn_cast(wide, TN_I32), -1, 256, 0, INT32_MIN);
    EXPECT(&e, tn_cast(wide, TN_U8), 255, 0, 0, 0);
    EXPECT(&e, tn_cast(wide, TN_BOOL), 1, 1, 1, 1);
    for (tn_dtype type = TN_F16; type <= TN_U8; type++)
        EXPECT(&e, tn_cast(ARRAY(*state, type, TN_DIMS(3), 0, 1, 200), TN_F32), 0, 1, 200);
    EXPECT(&e, tn_cast(ARRAY(*state, TN_BOOL, TN_DIMS(2), 0, 1), TN_F32), 0, 1);
    expectations_check(&e);

    e = expectations_begin(*state);
    EXPECT(&e, tn_cast(wide, TN_F64), -1, 256, 0x1p32, 0x1p31);
    EXPECT(&e, tn_cast(ARRAY(*state, TN_F64, TN_DIMS(2), 0x1p40 + 1, -1e300), TN_I64), 0x1p40 + 1, -0x1p63);
    expectations_check(&e);
}

static void halves_are_stored_in_their_formats(void **state) {
    tn_array *x = ARRAY(*state, TN_F32, TN_DIMS(3), 1, -2.5, 65504);
    uint16_t bits[3], f16[] = {0x3c00, 0xc100, 0x7bff}, bf16[] = {0x3f80, 0xc020, 0x4780};
    assert_int_equal(tn_read(tn_cast(x, TN_F16), bits, sizeof bits), TN_OK);
    assert_memory_equal(bits, f16, sizeof bits);
    assert_int_equal(tn_read(tn_cast(x, TN_BF16), bits, sizeof bits), TN_OK);
    assert_memory_equal(bits, bf16, sizeof bits);
}

static void halves_are_compared_as_rounded(void **state) {
    Expectations e = expectations_begin(*state);
    for (tn_dtype type = TN_F16; type <= TN_BF16; type++) {
        tn_array *x = ARRAY(*state, type, TN_DIMS(2), 4096, 2), *one = ARRAY(*state, type, TN_DIMS(2), 1, 1);
        EXPECT(&e, tn_equal(tn_add(x, one), x), 1, 0);
    }
    expectations_check(&e);
}

static void scattered_halves_are_summed_in_f32(void **state) {
    Expectations e = expectations_begin(*state);
    tn_array *ones = tn_full(*state, TN_BF16, TN_DIMS(512), 1);
    EXPECT(&e, tn_scatter_add(ones, tn_zeros(*state, TN_I32, TN_DIMS(512)), 0, 2), 512, 0);
    expectations_check(&e);
}

static void special_values_pass_through(void **state) {
    Expectations e = expectations_begin(*state);
    tn_array *x = ARRAY(*state, TN_F32, TN_DIMS(2, 3), 1, NAN, 3, -INFINITY, INFINITY, -INFINITY);
    EXPECT(&e, tn_max(x, TN_DIMS(1), false), NAN, INFINITY);
    EXPECT(&e, tn_argmin(x, TN_DIMS(1), false), 1, 0);
    EXPECT(&e, tn_clamp(x, 0, 2), 1, NAN, 2, 0, 2, 0);
    EXPECT(&e, tn_not_equal(x, x), 0, 1, 0, 0, 0, 0);
    tn_array *a = ARRAY(*state, TN_I32, TN_DIMS(3), -7, 5, INT32_MIN), *b = ARRAY(*state, TN_I32, TN_DIMS(3), 2, 0, -1);
    EXPECT(&e, tn_div(a, b), -3, 0, INT32_MIN);
    EXPECT(&e, tn_rem(a, b), -1, 0, 0);
    expectations_check(&e);
}

static void slices_follow_python(void **state) {
    Expectations e = expectations_begin(*state);
    tn_array *x = ARRAY(*state, TN_I32, TN_DIMS(2, 4), 0, 1, 2, 3, 4, 5, 6, 7);
    EXPECT(&e, tn_slice(x, 1, 1, INT64_MAX, 2), 1, 3, 5, 7);
    EXPECT(&e, tn_slice(x, -1, -2, INT64_MIN, -1), 2, 1, 0, 6, 5, 4);
    EXPECT(&e, tn_slice(tn_slice(x, 0, -1, 9, 1), 1, INT64_MAX, 0, INT64_MIN), 7);
    EXPECT(&e, tn_pad(x, 1, -2, 1, 9), 2, 3, 9, 6, 7, 9);
    tn_array *pair = ARRAY(*state, TN_F32, TN_DIMS(2), 10, 20);
    EXPECT(&e, tn_replace_slice(x, TN_DIMS(0, 3), TN_DIMS(2, 0), TN_DIMS(1, -2), pair), 0, 20, 2, 10, 4, 20, 6, 10);
    EXPECT(&e, tn_replace_slice(x, TN_DIMS(1), TN_DIMS(1), TN_NO_DIMS, tn_scalar_like(x, 9)), 0, 1, 2, 3, 4, 5, 6, 7);
    expectations_check(&e);
}

static void long_chains_of_moves_keep_their_order(void **state) {
    Expectations e = expectations_begin(*state);
    tn_array *x = ARRAY(*state, TN_I32, TN_DIMS(5), 0, 1, 2, 3, 4);
    for (int i = 0; i < 22; i++)
        x = tn_concat((tn_array *[]){tn_slice(x, 0, 2, 5, 1), tn_slice(x, 0, 0, 2, 1)}, 2, 0);
    EXPECT(&e, x, 4, 0, 1, 2, 3);
    expectations_check(&e);
}

static void a_bad_index_fails_one_read(void **state) {
    tn_context *context = *state;
    tn_array *indices = tn_zeros(context, TN_I32, TN_DIMS(2));
    tn_array *picked = tn_gather(ARRAY(context, TN_F32, TN_DIMS(3), 5, 6, 7), indices, 0);
    float found[2];
    for (int32_t bad = -1; bad <= 3; bad += 4) {
        tn_write(indices, (int32_t[]){1, bad}, 2 * sizeof bad);
        assert_int_equal(tn_read(picked, found, sizeof found), TN_ERROR_ARGUMENT);
        assert_error(context, TN_ERROR_ARGUMENT, "less than 3");
    }
    tn_write(indices, (int32_t[]){2, 0}, 2 * sizeof(int32_t));
    ASSERT_VALUES(picked, 7, 5);
    assert_null(tn_gather(picked, picked, 0));
    assert_error(context, TN_ERROR_ARGUMENT, "gather: needs integers");
}

static void empty_arrays_give_identities(void **state) {
    Expectations e = expectations_begin(*state);
    tn_array *none = tn_zeros(*state, TN_F32, TN_DIMS(2, 0)), *column = ARRAY(*state, TN_F32, TN_DIMS(2, 1), 1, 2);
    EXPECT(&e, tn_sum(none, TN_DIMS(1), false), 0, 0);
    EXPECT(&e, tn_prod(none, TN_NO_DIMS, false), 1);
    EXPECT(&e, tn_max(none, TN_NO_DIMS, false), -INFINITY);
    EXPECT(&e, tn_mean(none, TN_NO_DIMS, false), NAN);
    EXPECT(&e, tn_matmul(none, tn_transpose(none, 0, 1)), 0, 0, 0, 0);
    EXPECT(&e, tn_concat((tn_array *[]){none, column, none}, 3, 1), 1, 2);
    EXPECT(&e, tn_pad(none, 1, 1, 0, 3), 3, 3);
    EXPECT(&e, tn_gradient(tn_sum(tn_mul(none, column), TN_NO_DIMS, false), column), 0, 0);
    expectations_check(&e);
    assert_int_equal(tn_assign(none, tn_exp(none)), TN_OK);
    assert_int_equal(tn_read(tn_add(none, column), NULL, 0), TN_OK);
    assert_null(tn_argmax(none, TN_DIMS(1), false));
    assert_error(*state, TN_ERROR_ARGUMENT, "argmax: axis 1 of the shape [2, 0] is empty");
}

static void errors_name_the_operation_and_shapes(void **state) {
    tn_context *context = *state;
    tn_array *a = tn_zeros(context, TN_F32, TN_DIMS(2, 3)), *b = tn_zeros(context, TN_F32, TN_DIMS(4, 5));
    assert_null(tn_exp(tn_mul(tn_add(a, b), a)));
    assert_error(context, TN_ERROR_ARGUMENT, "add: the shapes [2, 3] and [4, 5]");
    assert_null(tn_matmul(a, b));
    assert_error(context, TN_ERROR_ARGUMENT, "matmul: the shapes [2, 3] and [4, 5]");
    assert_null(tn_concat((tn_array *[]){a, b}, 2, 0));
    assert_error(context, TN_ERROR_ARGUMENT, "concat: the shapes [2, 3] and [4, 5]");
    assert_null(tn_conv(a, b, NULL));
    assert_error(context, TN_ERROR_ARGUMENT, "conv: the input [2, 3] and the weight [4, 5]");
    assert_null(tn_reshape(a, TN_DIMS(4, -1)));
    assert_error(context, TN_ERROR_ARGUMENT, "reshape: the shape [2, 3] does not fit [4, -1]");
    tn_assign(a, b);
    assert_error(context, TN_ERROR_ARGUMENT, "assign: the shape [4, 5] does not broadcast to [2, 3]");
    tn_read(a, (float[5]){0}, 5 * sizeof(float));
    assert_error(context, TN_ERROR_ARGUMENT, "read: the buffer has 20 bytes, but f32 of shape [2, 3] has 24");
    assert_null(tn_zeros(context, TN_U8, TN_DIMS(INT64_MAX, 2)));
    assert_error(context, TN_ERROR_ARGUMENT, "more than 2^40 elements");
}

static void masks_are_checked(void **state) {
    tn_context *context = *state;
    tn_array *x = ARRAY(context, TN_F32, TN_DIMS(2, 3), 1, 2, 3, 4, 5, 6);
    tn_array *mask = ARRAY(context, TN_BOOL, TN_DIMS(3), 1, 0, 1), *inverse = x, *counts = x;
    Expectations e = expectations_begin(context);
    EXPECT(&e, tn_gather_mask(x, mask, -1), 1, 3, 4, 6);
    expectations_check(&e);
    for (int axis = -4; axis <= 2; axis += 2) {
        assert_null(tn_gather_mask(x, mask, axis));
        assert_error(context, TN_ERROR_ARGUMENT, "a mask of shape [3] does not fit the shape [2, 3]");
    }
    assert_null(tn_gather_mask(x, x, 0));
    assert_error(context, TN_ERROR_ARGUMENT, "the mask is f32, not bool");
    assert_null(tn_gather_mask(tn_reshape(x, TN_DIMS(6, 1, 1, 1, 1, 1, 1, 1, 1, 1)), tn_scalar_like(mask, 1), 0));
    assert_error(context, TN_ERROR_ARGUMENT, "more than 10 axes");
    assert_null(tn_nms(x, tn_nonzero(tn_unique(NULL, &inverse, &counts)), 0.5));
    assert_error(context, TN_ERROR_ARGUMENT, "nms: an array is null");
    assert_true(!inverse && !counts);
}

static void null_and_foreign_handles_are_refused(void **state) {
    tn_context *context = *state, *other = test_open_host();
    tn_array *x = tn_zeros(context, TN_F32, TN_NO_DIMS);
    assert_null(tn_zeros(NULL, TN_F32, TN_NO_DIMS));
    assert_null(tn_store(tn_mean(tn_slice(tn_sign(tn_not(NULL)), 0, 0, 1, 1), TN_NO_DIMS, false)));
    assert_null(tn_gradient(tn_clamp(tn_pow_scalar(tn_random_normal(NULL, TN_NO_DIMS), 3), 0, 1), NULL));
    assert_true(isnan(tn_item(NULL)));
    assert_int_equal(tn_fill(NULL, 1), TN_ERROR_ARGUMENT);
    assert_int_equal(tn_step_run(tn_step_create(NULL)), TN_ERROR_ARGUMENT);
    assert_null(tn_where(x, NULL, x));
    assert_error(context, TN_ERROR_ARGUMENT, "where: an array is null");
    tn_read(x, NULL, sizeof(float));
    assert_error(context, TN_ERROR_ARGUMENT, "read: the buffer is null");
    assert_null(tn_add(x, tn_zeros(other, TN_F32, TN_NO_DIMS)));
    assert_error(context, TN_ERROR_ARGUMENT, "different contexts");
    tn_close(other);
}

static void scopes_and_references_decide_lifetimes(void **state) {
    tn_context *context = *state;
    int64_t arrays = tn_count(context, TN_COUNT_ARRAYS), bytes = tn_count(context, TN_COUNT_BYTES);
    size_t outer = tn_scope_begin(context);
    tn_array *x = tn_zeros(context, TN_F32, TN_DIMS(10)), *kept = tn_keep(tn_keep(tn_neg(x)));
    size_t inner = tn_scope_begin(context);
    for (int i = 0; i < 100000; i++)
        x = tn_add(x, kept);
    tn_scope_end(context, inner);
    assert_int_equal(tn_count(context, TN_COUNT_ARRAYS), arrays + 2);
    tn_scope_end(context, outer);
    tn_release(kept);
    assert_int_equal(tn_count(context, TN_COUNT_ARRAYS), arrays + 2);
    assert_int_equal(tn_count(context, TN_COUNT_BYTES), bytes + 40);
    tn_release(kept);
    assert_int_equal(tn_count(context, TN_COUNT_ARRAYS), arrays);
    assert_int_equal(tn_count(context, TN_COUNT_BYTES), bytes);
    tn_release(tn_zeros(context, TN_F32, TN_NO_DIMS));
    assert_error(context, TN_ERROR_ARGUMENT, "was not kept");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(reals_cast_to_every_type),
                                       cmocka_unit_test(every_type_casts_onward),
                                       cmocka_unit_test(halves_are_stored_in_their_formats),
                                       cmocka_unit_test(halves_are_compared_as_rounded),
                                       cmocka_unit_test(scattered_halves_are_summed_in_f32),
                                       cmocka_unit_test(special_values_pass_through),
                                       cmocka_unit_test(slices_follow_python),
                                       cmocka_unit_test(long_chains_of_moves_keep_their_order),
                                       cmocka_unit_test(a_bad_index_fails_one_read),
                                       cmocka_unit_test(empty_arrays_give_identities),
                                       cmocka_unit_test(errors_name_the_operation_and_shapes),
                                       cmocka_unit_test(masks_are_checked),
                                       cmocka_unit_test(null_and_foreign_handles_are_refused),
                                       cmocka_unit_test(scopes_and_references_decide_lifetimes)};
    return cmocka_run_group_tests(tests, group_on_host, group_close) +
           cmocka_run_group_tests(tests, group_on_device, group_close);
}
