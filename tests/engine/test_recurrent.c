/* A recurrent layer's one kernel, and its gradient's, against the unrolled steps on the host. */
#include "api/context.h"
#include "base/integer.h"
#include "host/host.h"
#include "run/state.h"
#include "run/storage.h"
#include "support/expectations.h"
#include "support/formulas.h"

#include <math.h>
#include <stdlib.h>

typedef struct Case {
    const char *name, *schedules;
    tn_precision precision;
    int gates, length, batch, width;
} Case;

/* Emulated work-groups mostly wait in vain, and so test the way that needs no others. */
static const Case cases[] = {
    {"emulated_lstm", "sm_86", TN_PRECISION_BF16, 4, 6, 19, 20},
    {"emulated_gru", "sm_86", TN_PRECISION_FP16, 3, 5, 3, 32},
    {"own_lstm", NULL, TN_PRECISION_FP16, 4, 9, 70, 500},
    {"own_gru", NULL, TN_PRECISION_BF16, 3, 30, 33, 100},
};

static const Case *current;

/* All that the layer gives counts towards the value. */
static tn_array *recur(Formula *f) {
    const Case *c = current;
    int64_t rows = (int64_t)c->gates * c->width;
    tn_array *x = formula_input(f, TN_DIMS(c->length, c->batch, 3));
    tn_recurrent_weights weights = {.input = formula_input(f, TN_DIMS(rows, 3))};
    weights.hidden = tn_mul_scalar(formula_input(f, TN_DIMS(rows, c->width)), exp2(-round(log2(c->width) / 2)));
    weights.hidden_bias = formula_input(f, TN_DIMS(rows));
    tn_recurrent_state state = {.hidden = formula_input(f, TN_DIMS(c->batch, c->width))};
    state.cell = c->gates == 4 ? formula_input(f, TN_DIMS(c->batch, c->width)) : NULL;
    tn_array *y = (c->gates == 4 ? tn_lstm : tn_gru)(x, &weights, &state);
    return tn_add(y, state.cell ? tn_sub(state.hidden, state.cell) : state.hidden);
}

static tn_context *open_able_device(bool may_emulate) {
    tn_context *device = test_open_device();
    const OclInfo *info = context_device_info(device);
    if (test_small() || !(info->nvidia_capability >= 80 || (may_emulate && info->local_bytes >= 64 << 10))) {
        tn_close(device);
        test_skip("the device's work-groups can't wait for each other, and it is too slow or small to emulate that");
    }
    return device;
}

static void the_loop_matches_its_steps(void **state) {
    current = *state;
    test_set_environment("TENON_SCHEDULES", current->schedules);
    tn_context *device = open_able_device(current->schedules);
    tn_set_precision(device, current->precision);
    FormulaKind kind = {"recurrent", recur};
    Formula settings = {.context = device, .random = 1, .type = TN_F32, .short_fractions = true}, planned = settings;
    tn_array *gradients[MOST_FORMULA_INPUTS];
    formula_build(&planned, &kind);
    tn_gradients(planned.loss, planned.inputs, planned.input_count, gradients);
    assert_contains(test_launches(gradients[2]), "gradient, mma");
    assert_contains(test_launches(gradients[2]), "recurrent");
    /* Each step rounds its gates and its state, and the next steps' gates damp that. */
    formula_compare(&kind, settings, device, current->precision == TN_PRECISION_BF16 ? 3e-2 : 4e-3);
    tn_close(device);
}

/* With its gates held open, a cell gains a little at each step, which 16 bits would lose. */
static void a_carried_state_keeps_its_bits(void **state) {
    (void)state;
    test_set_environment("TENON_SCHEDULES", "sm_86");
    tn_context *device = open_able_device(true);
    tn_set_precision(device, TN_PRECISION_BF16);
    tn_recurrent_weights weights = {.input = tn_zeros(device, TN_F32, TN_DIMS(4, 1)),
                                    .hidden = tn_zeros(device, TN_F32, TN_DIMS(4, 1))};
    weights.hidden_bias = ARRAY(device, TN_F32, TN_DIMS(4), 30, 30, 0.03125, 0);
    tn_recurrent_state carried = {.cell = ARRAY(device, TN_F32, TN_DIMS(1, 1), 100)};
    tn_lstm(tn_zeros(device, TN_F32, TN_DIMS(5, 1, 1)), &weights, &carried);
    assert_contains(test_launches(carried.cell), "recurrent");
    assert_true(fabs(tn_item(carried.cell) - 100 - 5 * tanh(0.03125)) < 1e-3);
    assert_int_equal(tn_count(device, TN_COUNT_FALLBACKS), 0);
    tn_close(device);
}

static const void *stored_data(const Node *node, void *user) {
    (void)user;
    return node->op == OP_STORED ? node->storage->host : NULL;
}

/* A step whose device is lost ends its life on the host, as it was planned. */
static int check_plan_on_host(const Case *c) {
    Formula f = {.context = test_open_host(), .random = 1, .type = TN_F32};
    tn_array *gradients[MOST_FORMULA_INPUTS];
    Assignment assignments[MOST_FORMULA_INPUTS];
    void *results[MOST_FORMULA_INPUTS];
    current = c;
    formula_build(&f, &(FormulaKind){"recurrent", recur});
    tn_gradients(f.loss, f.inputs, f.input_count, gradients);
    for (int i = 0; i < f.input_count; i++)
        assignments[i] = (Assignment){f.inputs[i], gradients[i]};
    Target target = target_of_card(card_find("sm_86"));
    Plan *plan;
    assert_int_equal(plan_create(assignments, f.input_count, &target, TN_PRECISION_BF16, &plan, &(Error){0}), TN_OK);
    assert_int_equal(host_evaluate(plan->roots.at, results, f.input_count, stored_data, NULL, &(Error){0}), TN_OK);
    for (int i = 0; i < f.input_count; i++) {
        double *wanted = read_doubles(gradients[i]);
        for (int64_t j = 0; j < gradients[i]->size; j++)
            assert_true(fabs(((const float *)results[i])[j] - wanted[j]) <= 1e-4 * (1 + fabs(wanted[j])));
        free(wanted);
        free(results[i]);
    }
    int nodes = (int)plan->graph.created;
    plan_free(plan);
    tn_close(f.context);
    return nodes;
}

static void a_plan_runs_on_the_host_and_does_not_grow(void **state) {
    (void)state;
    for (int gates = 3; gates <= 4; gates++)
        assert_int_equal(check_plan_on_host(&(Case){.gates = gates, .length = 6, .batch = 2, .width = 5}),
                         check_plan_on_host(&(Case){.gates = gates, .length = 15, .batch = 2, .width = 5}));
}

int main(int argc, char **argv) {
    struct CMUnitTest tests[COUNT_OF(cases) + 2] = {[COUNT_OF(cases)] =
                                                        cmocka_unit_test(a_plan_runs_on_the_host_and_does_not_grow),
                                                    cmocka_unit_test(a_carried_state_keeps_its_bits)};
    for (int i = 0; i < COUNT_OF(cases); i++)
        tests[i] = (struct CMUnitTest){cases[i].name, the_loop_matches_its_steps, NULL, NULL, (void *)&cases[i]};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
