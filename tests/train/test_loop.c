/* The loop's calls, in their order. Each is written as a letter, the epoch and the step. */
#include "support/support.h"
#include "tenon/tenon.h"

#include <stdio.h>
#include <string.h>

typedef struct Trace {
    char text[512];
    const char *stop_at, *fail_at;
} Trace;

static bool note(char letter, const tn_progress *now, Trace *trace) {
    char *end = trace->text + strlen(trace->text);
    (void)snprintf(end, 16, "%c%d.%d ", letter, (int)now->epoch, (int)now->step);
    return !trace->fail_at || strcmp(end, trace->fail_at) != 0;
}

static bool start_epoch(tn_progress *now, void *trace) {
    return note('b', now, trace);
}

static bool run_step(tn_progress *now, void *trace) {
    now->train_loss = 1 / (double)now->epoch;
    return note('s', now, trace);
}

static bool end_epoch(tn_progress *now, void *trace) {
    return note('e', now, trace);
}

static bool save(tn_progress *now, void *trace) {
    return note(now->event == TN_TRAIN_EPOCH ? 'W' : 'w', now, trace);
}

static bool finish(tn_progress *now, void *trace) {
    return note('f', now, trace);
}

static bool on_progress(const tn_progress *now, void *user) {
    const Trace *trace = user;
    (void)now;
    return !trace->stop_at || !strstr(trace->text, trace->stop_at);
}

static void check_run(tn_loop_options options, Trace trace, const char *calls, tn_status status, const char *cause) {
    tn_context *context = test_open_host();
    tn_params *params = tn_params_create(context, 0);
    options.size = sizeof options;
    options.start_epoch = start_epoch;
    options.run_step = run_step;
    options.end_epoch = end_epoch;
    options.save = save;
    options.finish = finish;
    options.on_progress = on_progress;
    options.user = &trace;
    tn_loop *loop = tn_loop_create(params, &options);
    assert_int_equal(tn_loop_run(loop), status);
    assert_error(context, status, cause);
    assert_string_equal(trace.text, calls);
    tn_loop_free(loop);
    tn_params_free(params);
    tn_close(context);
}

static void it_resumes_and_ends_with_a_short_epoch(void **state) {
    (void)state;
    check_run((tn_loop_options){.epochs = 3, .steps = 3, .batch = 1, .last_steps = 1, .epoch = 1, .step = 1},
              (Trace){0}, "b2.1 s2.1 s2.2 e2.3 W2.3 b3.0 s3.0 e3.1 W3.1 f3.1 ", TN_OK, "");
}

/* The first burst is one step, whatever the clock says. */
static void stopping_saves_and_failing_does_not(void **state) {
    (void)state;
    tn_loop_options options = {.epochs = 2, .steps = 3, .batch = 1};
    check_run(options, (Trace){.stop_at = "s1.0"}, "b1.0 s1.0 w1.1 ", TN_ERROR_INTERRUPTED, "after step 1 of epoch 1");
    check_run(options, (Trace){.fail_at = "s1.1 "}, "b1.0 s1.0 s1.1 ", TN_ERROR_INTERRUPTED, "a callback ended");
    check_run((tn_loop_options){.epochs = 1}, (Trace){0}, "", TN_ERROR_ARGUMENT, "at least 1");
}

static void the_report_replaces_only_a_report(void **state) {
    (void)state;
    tn_loop_options options = {.epochs = 4, .steps = 1, .batch = 1, .epoch = 3, .title = "a <net>"};
    options.report = test_path("report.html");
    for (int i = 0; i < 2; i++)
        check_run(options, (Trace){0}, "b4.0 s4.0 e4.1 W4.1 f4.1 ", TN_OK, "");
    assert_contains(test_read(options.report, NULL), "<h1>a &#60;net&#62;</h1><p>Finished 4 of 4 epochs");
    assert_contains(test_read(options.report, NULL), "<b>0.25</b>training loss");
    options.report = test_write_text("notes.txt", "mine");
    check_run(options, (Trace){0}, "", TN_ERROR_ARGUMENT, "notes.txt, which is not one");
    assert_string_equal(test_read(options.report, NULL), "mine");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_resumes_and_ends_with_a_short_epoch),
                                       cmocka_unit_test(stopping_saves_and_failing_does_not),
                                       cmocka_unit_test(the_report_replaces_only_a_report)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
