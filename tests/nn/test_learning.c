/* What training must do beyond matching PyTorch: loss scaling, old solvers' formulas, Q-learning and long runs. */
#include "nn/fixture.h"

#include <math.h>

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <malloc.h>
static double heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}
#else /* a sanitizer has its own heap, and reports leaks itself */
static double heap_bytes(void) {
    return 0;
}
#endif

/* A weight that starts at 1, under the loss weight * slope. */
typedef struct Descent {
    tn_params *params;
    tn_optimizer *optimizer;
    tn_array *weight, *slope;
    tn_step *step;
} Descent;

static Descent start_descent(tn_context *context, const char *rule, double rate) {
    Descent descent = {.params = tn_params_create(context, 1), .slope = tn_zeros(context, TN_F32, TN_NO_DIMS)};
    descent.weight = tn_param(descent.params, "w", TN_NO_DIMS, (tn_init){TN_INIT_CONSTANT, 1, 0});
    descent.optimizer = tn_optimizer_create(descent.params, rule, rate);
    return descent;
}

static double descend(Descent *descent, float slope) {
    if (!descent->step) {
        descent->step = tn_step_create(tn_context_of(descent->weight));
        tn_minimize(descent->optimizer, descent->step, tn_mul(descent->weight, descent->slope));
    }
    tn_write(descent->slope, &slope, sizeof slope);
    tn_step_run(descent->step);
    return tn_item(descent->weight);
}

static void end_descent(Descent *descent) {
    assert_ok(tn_params_context(descent->params));
    tn_optimizer_free(descent->optimizer);
    tn_params_free(descent->params);
}

static double state_of(const Descent *descent, const char *name) {
    tn_params *state = tn_optimizer_state(descent->optimizer);
    return tn_item(tn_params_array(state, tn_params_find(state, name)));
}

static void test_overflow_skips_the_update(void **state) {
    tn_set_precision(*state, TN_PRECISION_FP16);
    Descent descent = start_descent(*state, "nesterov", 0.1);
    assert_close(descend(&descent, 1), 0.81, 1e-6);
    assert_close(descend(&descent, 1e35F), 0.81, 1e-6);
    assert_close(descend(&descent, NAN), 0.81, 1e-6);
    assert_close(state_of(&descent, "loss_scale"), 8192, 0);
    assert_close(state_of(&descent, "updates"), 1, 0);
    assert_close(state_of(&descent, "momentum.w"), 1, 0);
    for (int i = 0; i < 2000; i++)
        descend(&descent, 0);
    assert_close(state_of(&descent, "loss_scale"), 16384, 0);
    end_descent(&descent);
}

static void test_old_momentum_and_decays(void **state) {
    Descent descent = start_descent(*state, "sgd", 0.1);
    tn_optimizer_set_schedule(descent.optimizer, TN_SCHEDULE_STEP, 1, 0.5);
    tn_optimizer_set(descent.optimizer, TN_MOMENTUM, 0.9);
    tn_optimizer_set(descent.optimizer, TN_RATE_IN_MOMENTUM, 1);
    tn_optimizer_set(descent.optimizer, TN_L1_DECAY, 0.25);
    tn_optimizer_set(descent.optimizer, TN_SHRINK, 0.01);
    double weight = 1, velocity = 0;
    for (int t = 0; t < 4; t++) {
        velocity = 0.9 * velocity - 0.1 * pow(0.5, t) * (t + 0.25);
        weight = (weight + velocity) * 0.99;
        assert_close(descend(&descent, (float)t), weight, 1e-6);
    }
    end_descent(&descent);
}

static void test_old_epsilons(void **state) {
    Descent adam = start_descent(*state, "adam", 0.1), adadelta = start_descent(*state, "adadelta", 1);
    for (int i = 0; i < 2; i++) {
        tn_optimizer_set((i ? adam : adadelta).optimizer, TN_LEGACY_EPSILON, 1);
        tn_optimizer_set((i ? adam : adadelta).optimizer, TN_EPSILON, 0.5);
    }
    tn_optimizer_set(adadelta.optimizer, TN_INITIAL_SQUARES, 0.25);
    assert_close(descend(&adam, 2), 1 - 0.1 * sqrt(0.001) / 0.1 * 0.2 / (sqrt(0.004) + 0.5), 1e-6);
    assert_close(descend(&adadelta, 2), 1 - 2 * sqrt(0.25 / (0.9 * 0.25 + 0.4 + 0.5)), 1e-6);
    end_descent(&adam);
    end_descent(&adadelta);
}

static tn_array *table(tn_params *params, tn_array *x, void *user) {
    (void)user;
    return tn_layer_dense(params, "table", x, 2, false);
}

/* Three places in a row. Action 1 moves on, and from the last wins `prize`; action 0 goes back to the first. */
static void walk(tn_qlearner *learner, int *place, int turns, double prize) {
    double reward = 0;
    bool won = false;
    for (int turn = 0; turn < turns || won; turn++) {
        float perception[3] = {0};
        perception[*place] = 1;
        int action = tn_qlearner_step(learner, reward, won, perception, 3);
        won = action == 1 && *place == 2;
        reward = won ? prize : 0;
        *place = action == 1 ? (*place + 1) % 3 : 0;
    }
}

/* The second prize is only learnt exactly if the memory has let go of the first. */
static void test_q_values_reach_the_true_ones(void **state) {
    for (int period = 0; period <= 20; period += 20) {
        tn_params *params = tn_params_create(*state, 1);
        tn_optimizer *sgd = tn_optimizer_create(params, "sgd", 1);
        tn_qlearner *learner = tn_qlearner_create(sgd, table, NULL, &(tn_scenario){.shape = TN_DIMS(3), .actions = 2});
        tn_qlearner_set(learner, TN_Q_DISCOUNT, 0.5);
        tn_qlearner_set(learner, TN_Q_EXPLORATION, 0.7);
        tn_qlearner_set(learner, TN_Q_MEMORY, 200);
        tn_qlearner_set(learner, TN_Q_TARGET_PERIOD, period);
        int place = 0;
        walk(learner, &place, 300, 100);
        walk(learner, &place, 1000, 8);
        float values[6];
        tn_read(tn_params_array(params, 0), values, sizeof values);
        assert_floats_close(values, ((float[]){1, 1, 1, 2, 4, 8}), 6, 1e-3);
        assert_int_equal(tn_qlearner_best(learner, (float[]){1, 0, 0}, 3), 1);
        assert_int_equal(tn_qlearner_best(learner, values, 6), -1);
        assert_error(*state, TN_ERROR_ARGUMENT, "shape [3] can't have 6 values");
        tn_qlearner_free(learner);
        tn_optimizer_free(sgd);
        tn_params_free(params);
    }
}

static int64_t kernels_of_lstm(int64_t length) {
    tn_context *context = test_open_device();
    tn_params *params = tn_params_create(context, 1);
    tn_array *y = tn_layer_lstm(params, "lstm", noise(params, "x", TN_DIMS(length, 2, 3)), 4, NULL);
    tn_optimizer *sgd = tn_optimizer_create(params, "sgd", 0.1);
    tn_step *step = tn_step_create(context);
    tn_minimize(sgd, step, tn_mean(tn_square(y), TN_NO_DIMS, false));
    tn_step_compile(step);
    assert_ok(context);
    int64_t kernels = tn_count(context, TN_COUNT_KERNELS);
    tn_optimizer_free(sgd);
    tn_params_free(params);
    tn_close(context);
    return kernels;
}

static void test_lstm_kernels_do_not_grow_with_length(void **state) {
    (void)state;
    assert_in_range(kernels_of_lstm(100), 0, kernels_of_lstm(25));
}

/* Trains a small net, and gives its last loss. `growth` gets the heap's, over all but the first third of the runs. */
static double train_for(tn_context *context, int runs, double *growth) {
    tn_params *params = tn_params_create(context, 1);
    tn_array *x = noise(params, "x", TN_DIMS(2, 3));
    tn_array *loss = tn_cross_entropy(tn_net(params, "2n", x, 0), tn_arange(context, TN_I32, 2), NULL);
    tn_optimizer *sgd = tn_optimizer_create(params, "sgd", 0.1);
    tn_step *step = tn_step_create(context);
    tn_array *last_loss = tn_step_output(step, loss);
    tn_minimize(sgd, step, loss);
    double last = NAN, held = 0;
    for (int run = 1; run <= runs; run++) {
        tn_write(x, (float[]){1, 2, 3, 3, 2, 1}, 6 * sizeof(float));
        tn_step_run(step);
        if (run % 10 == 0)
            last = tn_item(last_loss);
        if (run == runs / 3 || run == runs) {
            double now =
                heap_bytes() + 1e6 * (double)(tn_count(context, TN_COUNT_BYTES) + tn_count(context, TN_COUNT_ARRAYS));
            *growth = now - held;
            held = now;
        }
    }
    tn_optimizer_free(sgd);
    tn_params_free(params);
    return last;
}

/* The journal for recovery fills and empties by some 130,000 bytes. Leaking the smallest block, or one event, in each
 * run would add 640,000. */
static void test_long_runs_hold_no_more_memory(void **state) {
    double growth;
    assert_true(train_for(*state, test_small() ? 120 : 30000, &growth) < 0.1);
    assert_true(growth < 250000);
    assert_ok(*state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_HOST(test_overflow_skips_the_update),
        ON_HOST(test_old_momentum_and_decays),
        ON_HOST(test_old_epsilons),
        ON_HOST(test_q_values_reach_the_true_ones),
        cmocka_unit_test(test_lstm_kernels_do_not_grow_with_length),
        ON_HOST(test_long_runs_hold_no_more_memory),
        ON_DEVICE(test_long_runs_hold_no_more_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
