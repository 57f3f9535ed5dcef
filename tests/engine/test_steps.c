/* Steps, on the host and on a device: assignments happen at once, and runs and writes in their order. */
#include "support/expectations.h"

#include <string.h>

static void run(tn_step *step, int times) {
    for (int i = 0; i < times; i++)
        assert_int_equal(tn_step_run(step), TN_OK);
}

static void assignments_happen_at_once(void **state) {
    tn_array *a = ARRAY(*state, TN_I32, TN_DIMS(2), 1, 2), *b = ARRAY(*state, TN_I32, TN_DIMS(2), 3, 4);
    tn_array *c = ARRAY(*state, TN_I32, TN_DIMS(2), 5, 6);
    tn_step *step = tn_step_create(*state);
    tn_step_assign(step, a, b);
    tn_step_assign(step, b, c);
    tn_step_assign(step, c, a);
    tn_array *before = tn_step_output(step, tn_sum(a, TN_NO_DIMS, false));
    run(step, 2);
    ASSERT_VALUES(a, 5, 6);
    ASSERT_VALUES(b, 1, 2);
    ASSERT_VALUES(c, 3, 4);
    ASSERT_VALUES(before, 7);
    tn_step_free(step);
}

static void a_value_may_read_its_target_anywhere(void **state) {
    tn_array *x[5], *rows[6];
    for (int i = 0; i < 4; i++)
        x[i] = ARRAY(*state, TN_F32, TN_DIMS(2, 2), 1, 2, 3, 4);
    x[4] = ARRAY(*state, TN_F32, TN_DIMS(6), 0, 1, 2, 3, 4, 5);
    for (int i = 0; i < 6; i++)
        rows[5 - i] = tn_slice(x[4], 0, i, i + 1, 1);
    tn_step *step = tn_step_create(*state);
    tn_step_assign(step, x[0], tn_transpose(x[0], 0, 1));
    tn_step_assign(step, x[1], tn_sub(x[1], tn_slice(x[1], 0, 0, 1, 1)));
    tn_step_assign(step, x[2], tn_replace_slice(x[2], TN_DIMS(1), TN_DIMS(2), TN_NO_DIMS, tn_slice(x[2], 0, 0, 1, 1)));
    tn_step_assign(step, x[3], tn_add(x[3], tn_matmul(x[3], x[3])));
    tn_step_assign(step, x[4], tn_concat(rows, 6, 0));
    run(step, 1);
    ASSERT_VALUES(x[0], 1, 3, 2, 4);
    ASSERT_VALUES(x[1], 0, 0, 2, 2);
    ASSERT_VALUES(x[2], 1, 2, 1, 2);
    ASSERT_VALUES(x[3], 8, 12, 18, 26);
    ASSERT_VALUES(x[4], 5, 4, 3, 2, 1, 0);
    tn_step_free(step);
}

/* Odd sizes leave partial tiles, none of whose elements may be updated twice. */
static void a_product_updates_each_element_once(void **state) {
    enum { ROWS = 19, COLUMNS = 37, DEPTH = 3 };
    tn_array *a = tn_zeros(*state, TN_F32, TN_DIMS(ROWS, DEPTH)),
             *b = tn_zeros(*state, TN_F32, TN_DIMS(DEPTH, COLUMNS));
    tn_array *total = tn_zeros(*state, TN_F32, TN_DIMS(ROWS, COLUMNS));
    tn_fill(a, 1);
    tn_fill(b, 1);
    tn_step *step = tn_step_create(*state);
    tn_step_assign(step, total, tn_add(total, tn_matmul(a, b)));
    tn_array *before = tn_step_output(step, tn_sum(total, TN_NO_DIMS, false));
    run(step, 3);
    ASSERT_VALUES(before, 2 * ROWS * COLUMNS * DEPTH);
    tn_step_free(step);
}

/* Enough runs, and enough freed steps and arrays, to pass several checkpoints. */
static void runs_and_writes_keep_their_order(void **state) {
    tn_context *context = *state;
    tn_array *total = tn_zeros(context, TN_I32, TN_NO_DIMS), *input = tn_zeros(context, TN_I32, TN_NO_DIMS);
    tn_step *step = tn_step_create(context);
    tn_step_assign(step, total, tn_add(total, input));
    int32_t rounds = test_small() ? 5 : 200;
    for (int32_t i = 1; i <= rounds; i++) {
        tn_write(input, &i, sizeof i);
        run(step, 1);
        size_t mark = tn_scope_begin(context);
        tn_assign(total, tn_add(total, ARRAY(context, TN_I32, TN_NO_DIMS, 1000)));
        tn_scope_end(context, mark);
    }
    tn_array *kept = tn_store(total);
    tn_fill(total, 5);
    run(step, 1);
    tn_step_free(step);
    ASSERT_VALUES(kept, rounds * ((rounds + 1) / 2.0 + 1000));
    ASSERT_VALUES(total, 5 + rounds);
}

static void a_step_keeps_its_arrays(void **state) {
    tn_context *context = *state;
    tn_array *total = tn_zeros(context, TN_I32, TN_NO_DIMS);
    tn_step *step = tn_step_create(context);
    size_t mark = tn_scope_begin(context);
    tn_step_assign(step, total, tn_add(total, ARRAY(context, TN_I32, TN_NO_DIMS, 4)));
    tn_scope_end(context, mark);
    run(step, 2);
    ASSERT_VALUES(total, 8);
    /* Closing the context frees the step, with this run still queued. */
    run(step, 1);
}

static void a_failed_assignment_fails_the_step(void **state) {
    tn_context *context = *state;
    tn_array *x = ARRAY(context, TN_F32, TN_NO_DIMS, 1);
    tn_step *step = tn_step_create(context), *empty = tn_step_create(context);
    tn_step_assign(step, x, tn_neg(x));
    tn_step_assign(step, x, x);
    assert_error(context, TN_ERROR_ARGUMENT, "already assigns");
    tn_step_run(step);
    assert_error(context, TN_ERROR_ARGUMENT, "already assigns");
    ASSERT_VALUES(x, 1);
    run(empty, 1);
    tn_step_assign(empty, x, x);
    assert_error(context, TN_ERROR_ARGUMENT, "already compiled");
    tn_step_free(step);
    tn_step_free(empty);
}

static void count_launch(const tn_launch_profile *launch, void *launches) {
    assert_true(strlen(launch->description) > 0 && launch->bytes > 0);
    ++*(int64_t *)launches;
}

static void profiling_and_tuning_leave_contents_alone(void **state) {
    if (test_small())
        test_skip("timing takes too long on a simulator");
    tn_array *x = ARRAY(*state, TN_F32, TN_DIMS(2, 2), 1, 1, 1, 0);
    tn_step *step = tn_step_create(*state);
    tn_step_assign(step, x, tn_matmul(x, x));
    run(step, 1);
    int64_t launches = 0;
    int improved = -1;
    assert_int_equal(tn_step_profile(step, count_launch, &launches), TN_OK);
    assert_int_equal(launches, tn_step_launches(step));
    ASSERT_VALUES(x, 2, 1, 1, 1);
    assert_int_equal(tn_step_tune(step, 0.5, &improved), TN_OK);
    assert_in_range(improved, 0, 1);
    run(step, 1);
    ASSERT_VALUES(x, 5, 3, 3, 2);
    tn_step_free(step);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(assignments_happen_at_once),
                                       cmocka_unit_test(a_value_may_read_its_target_anywhere),
                                       cmocka_unit_test(a_product_updates_each_element_once),
                                       cmocka_unit_test(runs_and_writes_keep_their_order),
                                       cmocka_unit_test(a_failed_assignment_fails_the_step),
                                       cmocka_unit_test(profiling_and_tuning_leave_contents_alone),
                                       cmocka_unit_test(a_step_keeps_its_arrays)};
    return cmocka_run_group_tests(tests, group_on_host, group_close) +
           cmocka_run_group_tests(tests, group_on_device, group_close);
}
