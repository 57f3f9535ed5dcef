/* Reads and assignments that repeat with other arrays and numbers. The host's results are the reference. */
#include "api/internal.h"
#include "base/integer.h"
#include "run/journal.h"
#include "run/state.h"
#include "support/expectations.h"
#include "support/formulas.h"

#include <stdlib.h>

static int count_executables(const tn_context *context) {
    int count = 0;
    for (const Executable *executable = context->runtime->executables; executable; executable = executable->next)
        count++;
    return count;
}

/* Every kind of number changes with the pass, and so does one array. */
static tn_array *formula_of_pass(tn_context *context, tn_array *table, int pass) {
    tn_array *row = ARRAY(context, TN_F32, TN_DIMS(3), pass, 1, -2 * pass);
    tn_array *window = tn_slice(tn_slice(table, 0, pass + 1, pass + 3, 1), 1, 14 - pass, 8 - pass, -2);
    row = tn_slice(
        tn_replace_slice(tn_slice(table, 0, 0, 1, 1), TN_DIMS(0, pass), TN_DIMS(1, pass + 6), TN_DIMS(1, 2), row), 1, 3,
        6, 1);
    tn_array *steps = tn_add_scalar(tn_arange(context, TN_I32, 3), 20 + pass);
    return tn_matmul(tn_add(tn_mul_scalar(window, 0.5 + pass), steps), tn_reshape(row, TN_DIMS(3, 1)));
}

static void a_loop_stops_compiling_and_planning(void **state) {
    tn_context *contexts[] = {*state, test_open_host()};
    tn_array *tables[2];
    int64_t kernels = 0;
    int executables = 0;
    for (int i = 0; i < 2; i++)
        tables[i] = tn_store(tn_reshape(tn_arange(contexts[i], TN_F32, 160), TN_DIMS(10, 16)));
    for (int pass = 0; pass < 7; pass++) {
        float results[2][2];
        for (int i = 0; i < 2; i++) {
            size_t scope = tn_scope_begin(contexts[i]);
            assert_int_equal(tn_read(formula_of_pass(contexts[i], tables[i], pass), results[i], sizeof *results),
                             TN_OK);
            tn_scope_end(contexts[i], scope);
        }
        assert_memory_equal(results[0], results[1], sizeof *results);
        if (pass > 1) {
            assert_int_equal(tn_count(*state, TN_COUNT_KERNELS), kernels);
            assert_int_equal(count_executables(*state), executables);
        }
        kernels = tn_count(*state, TN_COUNT_KERNELS);
        executables = count_executables(*state);
    }
    tn_close(contexts[1]);
}

/* A convolution's weights are repacked, and the copy is kept while they stay the same. */
static void a_kept_plan_sees_other_weights(void **state) {
    tn_array *x = tn_store(tn_full(*state, TN_F32, TN_DIMS(1, 2, 3, 3), 1)), *weights[2];
    for (int i = 0; i < 2; i++)
        weights[i] = tn_store(tn_full(*state, TN_F32, TN_DIMS(2, 2, 3, 3), i + 1));
    for (int pass = 0; pass < 6; pass++)
        ASSERT_VALUES(tn_conv(x, weights[pass / 2 % 2], NULL), 18 * (pass / 2 % 2 + 1), 18 * (pass / 2 % 2 + 1));
    tn_fill(weights[0], 3);
    ASSERT_VALUES(tn_conv(x, weights[0], NULL), 54, 54);
}

static void a_restart_replays_each_run_on_its_own_arrays(void **state) {
    tn_context *context = *state;
    tn_array *totals[] = {tn_zeros(context, TN_F32, TN_DIMS(2)), tn_zeros(context, TN_F32, TN_DIMS(2))};
    for (int pass = 0; pass < 8; pass++) {
        size_t scope = tn_scope_begin(context);
        tn_array *added = tn_mul_scalar(ARRAY(context, TN_F32, TN_DIMS(2), 1, pass), pass);
        assert_int_equal(tn_assign(totals[pass % 2], tn_add(totals[pass % 2], added)), TN_OK);
        tn_scope_end(context, scope);
    }
    context->runtime->broken = context->runtime->device != NULL;
    ASSERT_VALUES(totals[0], 12, 56);
    ASSERT_VALUES(totals[1], 16, 84);
}

static void plans_are_forgotten_past_a_limit(void **state) {
    tn_context *context = *state;
    tn_array *x = ARRAY(context, TN_F32, TN_DIMS(2), 1, 2), *y = tn_neg(x);
    /* Reshapes change the structure, and not the kernel. */
    for (int i = 0; i < 400; i++) {
        y = tn_reshape(y, i % 2 ? TN_DIMS(2) : TN_DIMS(1, 2));
        for (int again = 0; again < 2; again++)
            ASSERT_VALUES(tn_abs(y), 1, 2);
    }
    assert_int_equal(journal_checkpoint(context->runtime), TN_OK);
    assert_in_range(count_executables(context), context->runtime->device ? 256 : 0, 256);
}

static void arrays_are_stored_together(void **state) {
    tn_array *x = ARRAY(*state, TN_F32, TN_DIMS(2), 1, 2), *square = tn_mul(x, x);
    tn_array *arrays[] = {square, tn_sum(square, TN_NO_DIMS, false), x, square};
    assert_int_equal(tn_store_all(arrays, COUNT_OF(arrays)), TN_OK);
    tn_fill(x, 0);
    ASSERT_VALUES(arrays[0], 1, 4);
    ASSERT_VALUES(arrays[1], 5);
    ASSERT_VALUES(arrays[2], 1, 2);
    assert_ptr_not_equal(arrays[0], arrays[3]);
    assert_int_not_equal(tn_store_all((tn_array *[]){x, NULL}, 2), TN_OK);
    tn_clear_error(*state);
}

/* The cache is written where it lies, and its reader finds the new row there: nothing else is as large. */
static void slices_move_without_a_new_plan(void **state) {
    enum { ROWS = 64, WIDTH = 48 };
    tn_context *context = *state;
    tn_array *cache = tn_zeros(context, TN_F32, TN_DIMS(ROWS, WIDTH)), *place = tn_zeros(context, TN_I64, TN_DIMS(1));
    tn_array *rows = tn_replace_at(cache, 0, place, tn_add_scalar(tn_reshape(place, TN_DIMS(1, 1)), 1));
    tn_step *step = tn_step_create(context);
    tn_array *ones = tn_store(tn_full(context, TN_F32, TN_DIMS(1, ROWS), 1));
    tn_array *totals = tn_step_output(step, tn_matmul(ones, rows));
    tn_array *pair = tn_step_output(step, tn_slice(tn_slice_at(rows, 0, place, 2), 1, 0, 1, 1));
    tn_step_assign(step, cache, rows);
    tn_step_assign(step, place, tn_add_scalar(place, 1));
    int64_t bytes = tn_count(context, TN_COUNT_BYTES);
    for (int i = 0; i < ROWS - 1; i++)
        tn_step_run(step);
    assert_in_range(tn_count(context, TN_COUNT_BYTES), 0, bytes + 4 * ROWS * WIDTH / 2);
    ASSERT_VALUES(tn_slice(totals, 1, 0, 1, 1), (ROWS - 1) * ROWS / 2.0);
    ASSERT_VALUES(pair, ROWS - 1, 0);
    tn_step_run(step);
    tn_finish(context);
    assert_error(context, TN_ERROR_ARGUMENT, "less than 63");
    tn_step_free(step);
}

static int count_programs(const Runtime *runtime) {
    int count = 0;
    for (int i = 0; i < COMPILED_BUCKETS; i++)
        for (const Compiled *compiled = runtime->compiled[i]; compiled; compiled = compiled->next)
            count += compiled->program != NULL;
    return count;
}

static void old_programs_go_and_what_uses_them_still_runs(void **state) {
    (void)state;
    tn_context *context = test_open_device();
    context->runtime->most_programs = 1;
    tn_array *x = ARRAY(context, TN_F32, TN_DIMS(2), 1, 4), *count = tn_zeros(context, TN_F32, TN_NO_DIMS);
    tn_step *step = tn_step_create(context);
    tn_step_assign(step, count, tn_add_scalar(count, 1));
    for (int pass = 1; pass <= 2; pass++) {
        assert_int_equal(tn_step_run(step), TN_OK);
        ASSERT_VALUES(tn_neg(x), -1, -4);
        ASSERT_VALUES(tn_square(x), 1, 16);
        ASSERT_VALUES(tn_add(x, count), 1 + pass, 4 + pass);
        assert_in_range(count_programs(context->runtime), 1, 2);
    }
    tn_close(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_loop_stops_compiling_and_planning),
                                       cmocka_unit_test(a_kept_plan_sees_other_weights),
                                       cmocka_unit_test(a_restart_replays_each_run_on_its_own_arrays),
                                       cmocka_unit_test(plans_are_forgotten_past_a_limit),
                                       cmocka_unit_test(old_programs_go_and_what_uses_them_still_runs),
                                       cmocka_unit_test(arrays_are_stored_together),
                                       cmocka_unit_test(slices_move_without_a_new_plan)};
    return cmocka_run_group_tests(tests, group_on_device, group_close);
}
