/* The search for schedules, its file, and the advice to run it. GPU schedules are forced, as CPUs have few. */
#include "api/internal.h"
#include "plan/schedule/tuned.h"
#include "run/state.h"
#include "support/expectations.h"

#include <string.h>

static void count_advice(const char *message, void *count) {
    *(int *)count += strstr(message, "tenon tune") != NULL;
}

static tn_context *open_gpu_schedules(const char *cache) {
    test_set_environment("TENON_SCHEDULES", "fma");
    test_set_environment("XDG_CACHE_HOME", test_path("%s", cache));
    return test_open_device();
}

static tn_step *product_step(tn_context *context, tn_array **product) {
    tn_array *x = tn_zeros(context, TN_F32, TN_DIMS(16, 16));
    tn_step *step = tn_step_create(context);
    tn_fill(x, 0.5);
    *product = tn_step_output(step, tn_matmul(x, x));
    return step;
}

/* How often a long run is advised to tune. */
static int advice_in_long_run(tn_context *context) {
    int count = 0;
    tn_array *product;
    tn_step *step = product_step(context, &product);
    tn_set_notice_handler(context, count_advice, &count);
    context->runtime->long_run_seconds = 0;
    for (int run = 0; run < 2 * LONG_RUN_STEPS; run++)
        assert_int_equal(tn_step_run(step), TN_OK);
    tn_close(context);
    return count;
}

static void an_untuned_card_is_advised_once(void **state) {
    (void)state;
    assert_int_equal(advice_in_long_run(open_gpu_schedules("advised")), 1);
    assert_int_equal(advice_in_long_run(open_gpu_schedules("advised")), 0);
}

static void tuning_keeps_results_and_writes_a_file(void **state) {
    (void)state;
    tn_context *context = open_gpu_schedules("tuned");
    tn_array *product;
    tn_step *step = product_step(context, &product);
    assert_int_equal(tn_step_tune(step, 1, NULL), TN_OK);
    tn_step_run(step);
    float values[256];
    assert_int_equal(tn_read(product, values, sizeof values), TN_OK);
    assert_close(values[255], 4, 0);

    const char *other = test_write_text("notes.txt", "mine");
    tn_save_tuning(context, other);
    assert_error(context, TN_ERROR_FILE, "notes.txt holds something other");
    assert_string_equal(test_read(other, NULL), "mine");

    assert_int_equal(tn_save_tuning(context, test_path("tuning.txt")), TN_OK);
    const char *line = strchr(test_read(test_path("tuning.txt"), NULL), '\n');
    GemmProblem problem;
    GemmSchedule schedule;
    assert_true(problem_parse(strchr(line, ' '), &problem) && problem.rows == 16);
    assert_true(schedule_parse(strstr(line, " : ") + strlen(" : "), &problem, &schedule));
    assert_int_equal(advice_in_long_run(context), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_untuned_card_is_advised_once),
                                       cmocka_unit_test(tuning_keeps_results_and_writes_a_file)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
