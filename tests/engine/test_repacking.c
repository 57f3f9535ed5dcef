/* A step repacks its weights only when they change, so every way to change them must be noticed. */
#include "support/support.h"
#include "tenon/tenon.h"

enum { PLANES = 8, TAPS = 3, LENGTH = 5, OUTPUTS = PLANES * (LENGTH - TAPS + 1) };

static void assert_result(tn_step *step, tn_array *y, double weight) {
    float found[OUTPUTS];
    assert_int_equal(tn_step_run(step), TN_OK);
    assert_int_equal(tn_read(y, found, sizeof found), TN_OK);
    for (int i = 0; i < OUTPUTS; i++)
        assert_close(found[i], weight * PLANES * TAPS, 1e-6);
}

static void changed_weights_are_repacked(void **state) {
    (void)state;
    tn_context *context = test_open_device();
    tn_array *x = tn_zeros(context, TN_F32, TN_DIMS(1, PLANES, LENGTH));
    tn_array *w = tn_zeros(context, TN_F32, TN_DIMS(PLANES, PLANES, TAPS));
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

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(changed_weights_are_repacked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
