/* Separate contexts work in separate threads. CI also runs this under ThreadSanitizer. */
#include "base/os.h"
#include "nn/fixture.h"

static void train_on_host(void *last_loss) {
    tn_context *context = tn_open("host");
    tn_params *params = tn_params_create(context, 1);
    tn_array *logits = tn_net(params, "rt1-4c3z-bn-relu-mp2-drop0.1-3n", noise(params, "x", TN_DIMS(3, 2, 6, 6)), 0);
    tn_array *loss = tn_cross_entropy(logits, tn_arange(context, TN_I32, 3), NULL);
    tn_optimizer *adamw = tn_optimizer_create(params, "adamw", 0.02);
    tn_step *step = tn_step_create(context);
    tn_minimize(adamw, step, loss);
    for (int run = 0; run < 200; run++)
        tn_step_run(step);
    *(double *)last_loss = tn_item(loss);
    tn_optimizer_free(adamw);
    tn_params_free(params);
    tn_close(context);
}

static void test_two_contexts_in_two_threads(void **state) {
    (void)state;
    double losses[2], alone;
    Thread *threads[] = {thread_start(train_on_host, &losses[0]), thread_start(train_on_host, &losses[1])};
    thread_join(threads[0]);
    thread_join(threads[1]);
    train_on_host(&alone);
    assert_true(alone < 0.5);
    assert_true(losses[0] == alone && losses[1] == alone);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_two_contexts_in_two_threads)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
