/* Wrong arguments give an error that says what is wrong, and never a crash. */
#include "nn/fixture.h"

#include <math.h>

#define assert_refused(call, message) (assert_null(call), assert_error(*state, TN_ERROR_ARGUMENT, message))
#define REALS(...) tn_zeros(*state, TN_F32, TN_DIMS(__VA_ARGS__))
#define INTEGERS(...) tn_zeros(*state, TN_I32, TN_DIMS(__VA_ARGS__))

#define ATTEND(x, ...) tn_attention_with(x, x, x, &(tn_attention_options){sizeof(tn_attention_options), 3, __VA_ARGS__})

static void test_shapes_are_named(void **state) {
    tn_array *x = REALS(2, 3), *image = REALS(2, 4, 5, 5), *four = REALS(4), *sequence = REALS(5, 2, 6);
    assert_refused(tn_dense(x, REALS(4, 5), NULL),
                   "dense: for an input of shape [2, 3], the weight must have shape [4, 3], not [4, 5]");
    assert_refused(tn_dense(x, REALS(5, 3), four), "the bias must have shape [5], not [4]");
    assert_refused(tn_scale_bias(image, four, NULL, 2), "scale of shape [4] doesn't line up with shape [2, 4, 5, 5]");
    assert_refused(tn_prelu(x, four), "prelu: for an input of shape [2, 3], the slopes");
    assert_refused(tn_softmax(x, 2), "softmax: shape [2, 3] has no axis 2");
    assert_refused(tn_max_pool(x, TN_DIMS(2), NULL), "max_pool: the input must be [batch, channels] and 1 to 3");
    assert_refused(tn_avg_pool(image, TN_DIMS(6), NULL),
                   "window [6, 6] is larger than the input, of shape [2, 4, 5, 5]");
    assert_refused(tn_avg_pool(image, TN_DIMS(2, 2, 2), NULL), "has 3 numbers");
    assert_refused(tn_max_pool(image, TN_DIMS(2), &(tn_pool_options){.stride = TN_DIMS(0)}), "the stride [0] must be");
    assert_refused(tn_upsample(image, TN_DIMS(INT64_MAX), TN_LINEAR), "upsample: the size");
    assert_refused(tn_adaptive_avg_pool(REALS(1, 1, 0), TN_DIMS(2)), "the input's size [0]");
    assert_refused(tn_batch_norm(x, four, four, NULL, NULL, 0), "the mean must have shape [3], not [4]");
    assert_refused(tn_layer_norm(x, -1, four, NULL, 0), "layer_norm: for an input of shape [2, 3]");
    assert_refused(tn_group_norm(image, 3, NULL, NULL, 0), "don't divide into 3 groups");
    assert_refused(tn_lstm(sequence, &(tn_recurrent_weights){.input = REALS(8, 5), .hidden = REALS(8, 2)}, NULL),
                   "lstm: for an input of shape [5, 2, 6], the input weights must have shape [8, 6], not [8, 5]");
    assert_refused(tn_attention(sequence, sequence, sequence, 4, NULL, false), "doesn't divide among 4 heads");
    assert_refused(tn_attention(sequence, sequence, sequence, 0, NULL, false), "doesn't divide among 0 heads");
    assert_refused(ATTEND(sequence, .key_heads = 2), "the key heads must divide the heads");
    assert_refused(ATTEND(sequence, .key_heads = 1), "the key must have shape [5, 2, 2], not [5, 2, 6]");
    assert_refused(ATTEND(sequence, .window = -1), "the window and the past must be from 0");
    assert_refused(ATTEND(sequence, .scale = NAN), "the scale must be finite");
    assert_refused(ATTEND(sequence, .dropout = 0.5), "dropout needs params");
    assert_refused(tn_attention_with(sequence, sequence, sequence, NULL), "set the `size`");
    assert_refused(tn_cross_entropy(x, INTEGERS(3), NULL), "shape [2, 3], the labels must have shape [2], not [3]");
    assert_refused(tn_cross_entropy(x, REALS(2), NULL), "must be integers, not f32");
    assert_refused(tn_squared_loss(REALS(4, 1), four, NULL), "the targets must have shape [4, 1], not [4]");
    assert_refused(tn_l1_loss(x, x, &(tn_loss_options){.weights = four}), "the weights must have shape [2], not [4]");
}

static void test_indices_out_of_range(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    tn_array *three = tn_full(*state, TN_I32, TN_DIMS(2), 3);
    assert_true(isnan(tn_item(tn_cross_entropy(REALS(2, 3), three, NULL))));
    assert_error(*state, TN_ERROR_ARGUMENT, "less than 3");
    assert_true(isnan(mean_of(tn_layer_embedding(params, "table", tn_neg(three), 5, 2))));
    assert_error(*state, TN_ERROR_ARGUMENT, "less than 5");
    tn_params_free(params);
}

/* `x` or `params` is NULL. */
static void call_layers(tn_params *params, tn_array *x) {
    tn_array *results[] = {
        tn_layer_dense(params, "a", x, 2, true),
        tn_layer_conv(params, "b", x, 2, TN_DIMS(1), NULL, true),
        tn_layer_conv_transpose(params, "c", x, 2, TN_DIMS(1), NULL, true),
        tn_layer_batch_norm(params, "d", x),
        tn_layer_layer_norm(params, "e", x),
        tn_layer_group_norm(params, "f", x, 1),
        tn_layer_scale_bias(params, "g", x, 1, 1),
        tn_layer_prelu(params, "h", x),
        tn_layer_embedding(params, "i", x, 2, 2),
        tn_layer_lstm(params, "j", x, 2, NULL),
        tn_layer_gru(params, "k", x, 2, NULL),
        tn_layer_attention(params, "l", x, 1, true),
        tn_running_batch_norm(params, x, x, x, x, x, 0.1, 0),
        tn_dropout(params, x, 0.5),
        tn_random_crop(params, x, TN_DIMS(1)),
        tn_random_shift(params, x, 1),
        tn_random_flip(params, x, -1),
        tn_net(params, "lenet", x, 0),
        tn_ensemble(params, "2n", x, 0, 2),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        assert_null(results[i]);
}

/* One of `a` and `b` is NULL, or both are. */
static void call_with_pair(tn_array *a, tn_array *b) {
    tn_array *results[] = {
        tn_dense(a, b, NULL),
        tn_prelu(a, b),
        tn_batch_norm(a, b, b, NULL, NULL, 0),
        tn_attention(a, b, b, 1, NULL, true),
        tn_lstm(a, &(tn_recurrent_weights){.input = b, .hidden = b}, NULL),
        tn_gru(a, NULL, NULL),
        tn_cross_entropy(a, b, NULL),
        tn_binary_cross_entropy(a, b, NULL),
        tn_squared_loss(a, b, NULL),
        tn_l1_loss(a, b, NULL),
        tn_huber_loss(a, b, 1, NULL),
        tn_hinge_loss(a, b, true, NULL),
        tn_contrastive_loss(a, b, b, 1, NULL),
        tn_accuracy(a, b),
        tn_ensemble_loss(a, b, NULL),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        assert_null(results[i]);
}

static void test_null_handles(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    tn_array *x = REALS(2, 2, 2);
    call_layers(params, NULL);
    assert_error(*state, TN_ERROR_ARGUMENT, "null handle");
    call_layers(NULL, x);
    assert_error(*state, TN_ERROR_ARGUMENT, "null handle");
    call_layers(NULL, NULL);
    call_with_pair(NULL, NULL);
    call_with_pair(NULL, x);
    call_with_pair(x, NULL);
    assert_error(*state, TN_ERROR_ARGUMENT, "null handle");
    assert_int_equal(tn_params_count(params), 0);

    tn_array *results[] = {
        tn_relu(NULL),
        tn_elu(NULL, 1),
        tn_gelu(NULL),
        tn_softplus(NULL),
        tn_threshold(NULL, 0, 0),
        tn_softmax(NULL, 0),
        tn_flatten(NULL),
        tn_scale_bias(NULL, x, x, 0),
        tn_max_pool(NULL, TN_DIMS(1), NULL),
        tn_avg_pool(NULL, TN_DIMS(1), NULL),
        tn_global_avg_pool(NULL),
        tn_adaptive_max_pool(NULL, TN_DIMS(1)),
        tn_upsample(NULL, TN_DIMS(1), TN_NEAREST),
        tn_layer_norm(NULL, 0, x, x, 0),
        tn_group_norm(NULL, 1, x, x, 0),
        tn_local_response_norm(NULL, 1, 1, 1, 1),
        tn_mean_variance_norm(NULL, TN_NO_DIMS, 0),
        tn_ensemble_average(NULL),
        tn_param(NULL, "w", TN_NO_DIMS, (tn_init){0}),
        tn_buffer(params, NULL, TN_NO_DIMS, 0),
        tn_params_keys(NULL, 1),
        tn_params_add(params, "w", NULL, TN_ROLE_BUFFER),
        tn_net(params, NULL, x, 0),
        tn_optimizer_rate(NULL),
        tn_layer_dense(params, NULL, x, 1, true),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        assert_null(results[i]);
    assert_null(tn_optimizer_create(NULL, "sgd", 1));
    assert_null(tn_qlearner_create(NULL, NULL, NULL, NULL));
    assert_int_equal(tn_qlearner_step(NULL, 0, false, NULL, 0), -1);
    assert_int_equal(tn_qlearner_run(NULL, 1), TN_ERROR_ARGUMENT);
    assert_int_equal(tn_minimize(NULL, NULL, x), TN_ERROR_ARGUMENT);
    assert_int_equal(tn_params_commit(params, NULL), TN_ERROR_ARGUMENT);
    assert_int_equal(tn_params_copy(params, NULL), TN_ERROR_ARGUMENT);
    tn_params_free(params);
}

static void test_optimiser_settings(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    assert_refused(tn_optimizer_create(params, "adamm", 1), "unknown optimiser 'adamm'");
    assert_refused(tn_optimizer_create(params, "adam", NAN), "learning rate");
    tn_optimizer *adam = tn_optimizer_create(params, "adam", 1);
    tn_optimizer_set(adam, TN_MOMENTUM, 1);
    assert_error(*state, TN_ERROR_ARGUMENT, "momentum");
    tn_optimizer_set(adam, TN_ACCUMULATE, 1.5);
    assert_error(*state, TN_ERROR_ARGUMENT, "whole number");
    tn_optimizer_set(adam, (tn_setting)99, 1);
    assert_error(*state, TN_ERROR_ARGUMENT, "no such setting");
    tn_optimizer_set_schedule(adam, TN_SCHEDULE_COSINE, 0, 0);
    assert_error(*state, TN_ERROR_ARGUMENT, "at least one step");
    tn_minimize(adam, tn_step_create(*state), tn_zeros(*state, TN_F32, TN_NO_DIMS));
    assert_error(*state, TN_ERROR_ARGUMENT, "no parameter to train");
    tn_array *not_a_scalar = tn_param(params, "w", TN_DIMS(2, 3), (tn_init){0});
    tn_minimize(adam, tn_step_create(*state), not_a_scalar);
    assert_error(*state, TN_ERROR_ARGUMENT, "[2, 3]");
    tn_optimizer_free(adam);
    tn_params_free(params);
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_HOST(test_shapes_are_named), ON_HOST(test_indices_out_of_range),
                                       ON_HOST(test_null_handles), ON_HOST(test_optimiser_settings)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
