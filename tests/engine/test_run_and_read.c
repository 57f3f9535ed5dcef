/* Outputs that are handed over during a run are those of that run. */
#include "api/context.h"
#include "support/support.h"

#include <string.h>

enum { SIDE = 8, COUNT = SIDE * SIDE, OUTPUTS = 2 };

typedef struct Received {
    int count;
    float values[OUTPUTS][COUNT];
} Received;

static tn_status receive(int index, void *data, void *user) {
    Received *received = user;
    assert_int_equal(index, received->count++);
    memcpy(received->values[index], data, sizeof received->values[index]);
    return TN_OK;
}

static void outputs_arrive_in_order_with_each_runs_values(void **state) {
    (void)state;
    tn_context *context = test_open_device();
    tn_array *x = tn_zeros(context, TN_F32, TN_DIMS(SIDE, SIDE)), *square = tn_matmul(x, x);
    tn_step *step = tn_step_create(context);
    tn_array *outputs[] = {tn_step_output(step, square), tn_step_output(step, tn_matmul(square, x))};
    for (int run = 1; run <= 3; run++) {
        Received received = {0};
        tn_fill(x, run);
        step_run_and_read(step, outputs, OUTPUTS, receive, &received);
        assert_ok(context);
        assert_int_equal(received.count, OUTPUTS);
        for (int i = 0; i < COUNT; i++) {
            assert_close(received.values[0][i], SIDE * run * run, 0);
            assert_close(received.values[1][i], SIDE * SIDE * run * run * run, 0);
        }
    }
    tn_close(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(outputs_arrive_in_order_with_each_runs_values)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
