/* A step repacks its weights only when they change, so every way to change them must be noticed. */
#include "support/support.h"
#include "tenon/tenon.h"

enum { PLANES = 8, WINDOW = 3, LENGTH = 5, OUTPUTS = PLANES * (LENGTH - WINDOW + 1) };

static void assert_result(tn_step *step, tn_array *y, double weight) {
    float found[OUTPUTS];
    assert_int_equal(tn_step_run(step), TN_OK);
    assert_int_equal(tn_read(y, found, sizeof found), TN_OK);
    for (int i = 0; i < OUTPUTS; i++)
        assert_close(found[i], weight * PLANES * WINDOW, 1e-6);
}

static void changed_weights_are_repacked(void **state) {
    (void)state;
    tn_context *context = test_open_device();
    tn_array *x = tn_zeros(context, TN_F32, TN_DIMS(1, PLANES, LENGTH));
    tn_array *w = tn_zeros(context, TN_F32, TN_DIMS(PLANES, PLANES, WINDOW));
    tn_step *infer = tn_step_create(context), *update = tn_step_create(context);
    tn_array *y = tn_step_output(infer, tn_conv(x, w, NULL));
    tn_step_assign(update, w, tn_add_scalar(w, 1));
    tn_fill(x, 1);
    assert_result(infer, y, 0);
    tn_fill(w, 2);
    assert_result(infer, y, 2);
    assert_result(infer, y, 2);
    tn_step_run(update);
    assert_result(infer, y, 3);
    assert_int_equal(tn_count(context, TN_COUNT_FALLBACKS), 0);
    tn_close(context);
}

static void assert_sums(tn_array *y, double wanted) {
    assert_close(tn_item(tn_min(y, TN_NO_DIMS, false)), wanted, 1e-6);
}

/* Two plans need the same pack, and a third reads the weights as they are. */
static void inference_keeps_one_copy_of_its_weights(void **state) {
    (void)state;
    enum { WIDE = 80, BYTES = 4 * WIDE * WIDE * WINDOW };
    tn_context *context = test_open_device();
    tn_array *w = tn_zeros(context, TN_F32, TN_DIMS(WIDE, WIDE, WINDOW)), *outputs[3];
    tn_step *steps[3];
    tn_fill(w, 2);
    for (int i = 0; i < 3; i++) {
        tn_array *x = tn_zeros(context, TN_F32, TN_DIMS(1, WIDE, WINDOW + i));
        tn_fill(x, 1);
        steps[i] = tn_step_create(context);
        outputs[i] = tn_step_output(steps[i], i < 2 ? tn_conv(x, w, NULL) : tn_sum(w, TN_DIMS(1, 2), false));
        tn_step_run(steps[i]);
        assert_sums(outputs[i], 2 * WIDE * WINDOW);
        assert_in_range(tn_count(context, TN_COUNT_BYTES) / BYTES, 1 + i / 2, 1 + i / 2);
    }
    tn_fill(w, 3);
    for (int i = 0; i < 3; i++) {
        tn_step_run(steps[i]);
        assert_sums(outputs[i], 3 * WIDE * WINDOW);
    }
    assert_ok(context);
    tn_close(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(changed_weights_are_repacked),
                                       cmocka_unit_test(inference_keeps_one_copy_of_its_weights)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
