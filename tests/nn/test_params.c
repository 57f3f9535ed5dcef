/* Parameter sets and initialisers. */
#include "nn/fixture.h"

#include <math.h>
#include <stdio.h>

static const tn_init DEFAULT = {0};

static void test_names_find_the_same_arrays(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    size_t scope = tn_scope_begin(*state);
    tn_params_enter(params, "block", 2);
    tn_array *first = tn_param(params, "w", TN_DIMS(2, 3), DEFAULT);
    tn_buffer(params, "count", TN_NO_DIMS, 5);
    tn_params_leave(params);
    tn_scope_end(*state, scope);
    for (int i = 0; i < 100; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "more%d", i);
        tn_param(params, name, TN_DIMS(1), DEFAULT);
    }
    assert_ptr_equal(tn_param(params, "block.2.w", TN_DIMS(2, 3), DEFAULT), first);
    assert_int_equal(tn_params_count(params), 102);
    assert_string_equal(tn_params_name(params, 1), "block.2.count");
    assert_int_equal(tn_params_role(params, 1), TN_ROLE_BUFFER);
    assert_close(tn_item(tn_params_array(params, 1)), 5, 0);
    assert_int_equal(tn_params_find(params, "more99"), 101);
    assert_int_equal(tn_params_find(params, "w"), -1);
    assert_null(tn_params_array(params, 102));
    assert_ok(*state);

    assert_null(tn_param(params, "block.2.w", TN_DIMS(3, 2), DEFAULT));
    assert_error(*state, TN_ERROR_ARGUMENT, "'block.2.w' has shape [2, 3], but shape [3, 2]");
    assert_null(tn_params_add(params, "more7", first, TN_ROLE_BUFFER));
    assert_error(*state, TN_ERROR_ARGUMENT, "in the set already");
    assert_null(tn_params_add(params, "formula", tn_neg(first), TN_ROLE_BUFFER));
    assert_error(*state, TN_ERROR_ARGUMENT, "not a stored array");
    tn_params_free(params);
}

static void test_prefixes_have_a_limit(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    for (int i = 0; i < 100; i++)
        tn_params_enter(params, "deep", -1);
    assert_null(tn_param(params, "w", TN_DIMS(1), DEFAULT));
    assert_error(*state, TN_ERROR_ARGUMENT, "prefix of over 64 parts");
    for (int i = 0; i < 100; i++)
        tn_params_leave(params);
    tn_param(params, "w", TN_DIMS(1), DEFAULT);
    assert_string_equal(tn_params_name(params, 0), "w");
    assert_ok(*state);
    tn_params_free(params);
}

static void test_patterns_stop_at_dots(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    const char *names[] = {"fc1.weight", "fc1.bias", "fc10.weight", "layer.fc1.bias"};
    for (int i = 0; i < COUNT_OF(names); i++)
        tn_param(params, names[i], TN_DIMS(1), DEFAULT);
    assert_int_equal(tn_params_freeze(params, "*", true), 4);
    assert_int_equal(tn_params_freeze(params, "fc", false), 0);
    assert_int_equal(tn_params_freeze(params, "fc1", false), 2);
    assert_true(tn_params_learns(params, 1));
    assert_false(tn_params_learns(params, 2));
    assert_int_equal(tn_params_freeze(params, "*.bias", true), 2);
    assert_int_equal(tn_params_freeze(params, "fc*.weight", true), 2);
    tn_params_free(params);
}

static void test_values_follow_seed_and_name_only(void **state) {
    tn_params *a = tn_params_create(*state, 1), *b = tn_params_create(*state, 1), *c = tn_params_create(*state, 2);
    tn_array *other = tn_param(b, "other", TN_DIMS(9), DEFAULT), *w = tn_param(a, "w", TN_DIMS(9), DEFAULT);
    assert_true(largest(tn_sub(w, tn_param(b, "w", TN_DIMS(9), DEFAULT))) == 0);
    assert_true(largest(tn_sub(w, other)) > 0.01);
    assert_true(largest(tn_sub(w, tn_param(c, "w", TN_DIMS(9), DEFAULT))) > 0.01);
    assert_int_equal(tn_params_copy(c, b), TN_OK);
    assert_true(largest(tn_sub(w, tn_params_array(c, 0))) == 0);
    assert_true(largest(tn_sub(other, tn_params_array(c, 1))) == 0);
    tn_params_free(a);
    tn_params_free(b);
    tn_params_free(c);
}

/* With 36,000 draws, a mean square is within 4% at five standard errors. */
static void test_initialisers_have_their_spread(void **state) {
    const double in = 360, out = 900;
    const struct {
        tn_init init;
        double mean_square, bound;
    } cases[] = {{{TN_INIT_DEFAULT, 0, 0}, 1 / (3 * in), 1 / sqrt(in)},
                 {{TN_INIT_CONSTANT, 2, 0}, 4, 2},
                 {{TN_INIT_UNIFORM, 1, 2}, 7.0 / 3, 2},
                 {{TN_INIT_NORMAL, 1, 2}, 5, INFINITY},
                 {{TN_INIT_TRUNCATED_NORMAL, 0, 1}, 0.7737, 2},
                 {{TN_INIT_XAVIER_UNIFORM, 0, 0}, 2 / (in + out), sqrt(6 / (in + out))},
                 {{TN_INIT_XAVIER_NORMAL, 3, 0}, 18 / (in + out), INFINITY},
                 {{TN_INIT_KAIMING_UNIFORM, 0, 0}, 2 / in, sqrt(6 / in)},
                 {{TN_INIT_KAIMING_NORMAL, 0, 0}, 2 / in, INFINITY},
                 {{TN_INIT_KAIMING_FAN_OUT, 0, 0}, 2 / out, INFINITY},
                 {{TN_INIT_LECUN_UNIFORM, 0, 0}, 1 / in, sqrt(3 / in)},
                 {{TN_INIT_LECUN_NORMAL, 0, 0}, 1 / in, INFINITY}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        tn_params *params = tn_params_create(*state, (uint64_t)i);
        tn_array *w = tn_param(params, "w", TN_DIMS(100, 40, 3, 3), cases[i].init);
        assert_close(mean_of(tn_square(w)) / cases[i].mean_square - 1, 0, 0.04);
        assert_true(largest(w) <= cases[i].bound * (1 + 1e-6));
        tn_params_free(params);
    }
}

static void test_orthogonal_weights(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    tn_init init;
    assert_true(tn_init_from_name("orthogonal", &init));
    assert_false(tn_init_from_name("orthodox", &init));
    tn_array *wide = tn_param(params, "wide", TN_DIMS(5, 11), init),
             *tall = tn_param(params, "tall", TN_DIMS(11, 5), init);
    tn_array *count = tn_arange(*state, TN_I32, 5), *identity = tn_equal(count, tn_reshape(count, TN_DIMS(5, 1)));
    assert_close(largest(tn_sub(tn_matmul(wide, tn_transpose(wide, 0, 1)), identity)), 0, 1e-6);
    assert_close(largest(tn_sub(tn_matmul(tn_transpose(tall, 0, 1), tall), identity)), 0, 1e-6);
    tn_params_free(params);
}

/* The batch's mean is 2, and the running mean moves a tenth of the way there at each use. */
static double running_mean_after(tn_context *context, int uses, bool frozen, bool all_padding) {
    tn_params *params = tn_params_create(context, 1);
    tn_array *x = tn_reshape(tn_arange(context, TN_F32, 5), TN_DIMS(5, 1));
    tn_layer_batch_norm(params, "bn", x);
    tn_params_freeze(params, "bn", frozen);
    tn_params_begin(params, true);
    tn_params_set_examples(params, NULL, tn_full(context, TN_F32, TN_DIMS(5), !all_padding));
    for (int i = 0; i < uses; i++)
        tn_layer_batch_norm(params, "bn", x);
    tn_step *step = tn_step_create(context);
    tn_params_commit(params, step);
    tn_step_run(step);
    double mean = tn_item(tn_params_array(params, tn_params_find(params, "bn.running_mean")));
    tn_params_free(params);
    return mean;
}

static void test_pending_updates(void **state) {
    assert_close(running_mean_after(*state, 0, false, false), 0, 0);
    assert_close(running_mean_after(*state, 1, false, false), 0.2, 1e-6);
    assert_close(running_mean_after(*state, 2, false, false), 0.38, 1e-6);
    assert_close(running_mean_after(*state, 1, true, false), 0, 0);
    assert_close(running_mean_after(*state, 1, false, true), 0, 0);
    assert_ok(*state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_HOST(test_names_find_the_same_arrays),
        ON_HOST(test_prefixes_have_a_limit),
        ON_HOST(test_patterns_stop_at_dots),
        ON_HOST(test_values_follow_seed_and_name_only),
        ON_HOST(test_initialisers_have_their_spread),
        ON_HOST(test_orthogonal_weights),
        ON_HOST(test_pending_updates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
