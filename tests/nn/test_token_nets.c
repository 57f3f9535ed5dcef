/* The built-in nets on tokens: their sizes, and what they refuse. */
#include "nn/fixture.h"

static void add_parameters(const tn_layer_info *layer, void *total) {
    *(int64_t *)total += layer->parameters;
}

/* Also checks that the layers report all that the set holds. */
static int64_t count_parameters(tn_context *context, const char *net, int64_t classes, tn_dims wanted) {
    size_t scope = tn_scope_begin(context);
    tn_params *params = tn_params_create(context, 1);
    tn_params_set_init(params, (tn_init){.kind = TN_INIT_CONSTANT});
    int64_t reported = 0, held = 0;
    tn_array *tokens = tn_zeros(context, TN_I32, TN_DIMS(2, tn_builtin_find(net)->length));
    tn_array *logits = tn_net_layers(params, net, tokens, classes, add_parameters, &reported);
    assert_int_equal(tn_rank(logits), wanted.count);
    for (int axis = 0; axis < wanted.count; axis++)
        assert_int_equal(tn_dim(logits, axis), wanted.at[axis]);
    for (int i = 0; i < tn_params_count(params); i++)
        held += tn_size(tn_params_array(params, i));
    assert_int_equal(reported, held);
    tn_params_free(params);
    tn_scope_end(context, scope);
    return held;
}

static void test_sizes_are_the_published_ones(void **state) {
    assert_int_equal(count_parameters(*state, "gpt2", 50257, TN_DIMS(2, 1024, 50257)), 124439808);
    /* BERT-base has 6 fewer words, 512 positions, 2 segment vectors and a pooler, and no classifier. */
    int64_t bert = 109482240 + (6 - (512 - 128) - 2 - 769) * 768 + 2 * 769;
    assert_int_equal(count_parameters(*state, "bert", 0, TN_DIMS(2, 2)), bert);
    /* As PyTorch counts Embedding(256, 512), LSTM(512, 512, 2) and Linear(512, 256). */
    assert_int_equal(count_parameters(*state, "lstm", 0, TN_DIMS(2, 128, 256)), 131072 + 4202496 + 131328);
}

static void test_inputs_that_do_not_fit_are_named(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    assert_null(tn_net(params, "gpt2", tn_zeros(*state, TN_F32, TN_DIMS(2, 5)), 0));
    assert_error(*state, TN_ERROR_ARGUMENT, "tokens must be integers");
    assert_null(tn_net(params, "lstm", tn_zeros(*state, TN_I32, TN_DIMS(2, 5, 3)), 0));
    assert_error(*state, TN_ERROR_ARGUMENT, "[batch, length]");
    assert_null(tn_net(params, "vit_b_16", tn_zeros(*state, TN_F32, TN_DIMS(1, 3, 32, 40)), 0));
    assert_error(*state, TN_ERROR_ARGUMENT, "multiples of 16");
    tn_params_free(params);
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_HOST(test_sizes_are_the_published_ones),
                                       ON_HOST(test_inputs_that_do_not_fit_are_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
