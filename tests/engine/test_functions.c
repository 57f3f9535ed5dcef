/* Functions, and lengths that are known only at run time, on the device. The host's exact results are the reference. */
#include "api/internal.h"
#include "base/integer.h"
#include "run/state.h"
#include "support/expectations.h"
#include "support/formulas.h"

#include <math.h>
#include <stdlib.h>

enum { WIDTH = 16, MOST_ARRAYS = 4 };

static tn_array *noise(tn_context *context, tn_dims shape, uint64_t seed) {
    size_t count = (size_t)dims_product(&shape, 0, shape.count);
    float *data = malloc(count * sizeof *data + 1);
    for (size_t i = 0; i < count; i++)
        data[i] = (float)test_random_real(&seed, -1, 1);
    tn_array *x = tn_from_data(context, TN_F32, shape, data, count * sizeof *data);
    free(data);
    return x;
}

/* One body on the device and on the host. Its last input is its weights. */
typedef struct Pair {
    tn_context *contexts[2];
    tn_function *functions[2];
    int output_count;
} Pair;

static Pair pair_open(tn_context *device, tn_function_body body, int output_count) {
    Pair pair = {{device, test_open_host()}, .output_count = output_count};
    for (int i = 0; i < 2; i++)
        pair.functions[i] = tn_function_create(pair.contexts[i], body, NULL);
    return pair;
}

static void pair_close(const Pair *pair) {
    for (int i = 0; i < 2; i++)
        tn_function_free(pair->functions[i]);
    tn_close(pair->contexts[1]);
}

/* Gives the plans that it took. */
static int64_t pair_compare(const Pair *pair, const tn_dims *shapes, int count) {
    tn_array *inputs[MOST_ARRAYS], *outputs[2][MOST_ARRAYS] = {{0}};
    int64_t plans = tn_count(pair->contexts[0], TN_COUNT_PLANS);
    size_t scope = tn_scope_begin(pair->contexts[0]);
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < count; i++)
            inputs[i] = noise(pair->contexts[side], shapes[i], (uint64_t)i);
        tn_function_call(pair->functions[side], inputs, count, outputs[side], pair->output_count);
        assert_ok(pair->contexts[side]);
    }
    for (int i = 0; i < pair->output_count; i++) {
        double *found = read_doubles(outputs[0][i]), *wanted = read_doubles(outputs[1][i]);
        assert_true(dims_equal(tn_shape(outputs[0][i]), tn_shape(outputs[1][i])));
        assert_doubles_close(found, wanted, tn_size(outputs[1][i]), 1e-4);
        free(found);
        free(wanted);
    }
    tn_scope_end(pair->contexts[0], scope);
    return tn_count(pair->contexts[0], TN_COUNT_PLANS) - plans;
}

/* Each weight is an array of its own, so that most arrays keep their shape, as in a real net. */
static bool transformer(tn_array *const *inputs, tn_array **outputs, void *user) {
    (void)user;
    tn_array *x = tn_layer_norm(tn_matmul(inputs[0], inputs[1]), -1, NULL, NULL, 1e-5);
    outputs[0] = tn_matmul(tn_attention(x, x, x, 2, NULL, true), inputs[2]);
    tn_array *loss = tn_mean(tn_square(tn_softmax(outputs[0], 1)), TN_NO_DIMS, false);
    return !tn_gradients(tn_mul_scalar(loss, 1000), inputs + 1, 2, outputs + 1);
}

static void one_plan_serves_each_bound(void **state) {
    static const struct {
        int64_t batch, length, plans;
    } calls[] = {{4, 20, 1}, {3, 18, 1}, {3, 31, 0}, {4, 32, 0}, {2, 17, 0}, {4, 20, 0}, {3, 33, 1}, {3, 63, 0}};
    Pair pair = pair_open(*state, transformer, 3);
    for (int i = 0; i < (test_small() ? 3 : COUNT_OF(calls)); i++) {
        tn_dims square = TN_DIMS(WIDTH, WIDTH),
                shapes[] = {TN_DIMS(calls[i].batch, calls[i].length, WIDTH), square, square};
        assert_int_equal(pair_compare(&pair, shapes, 3), calls[i].plans);
    }
    pair_close(&pair);
}

/* Several queries meet a longer cache, so the band moves with the lengths. */
static bool decoder(tn_array *const *inputs, tn_array **outputs, void *user) {
    (void)user;
    tn_array *rows = tn_matmul(inputs[1], inputs[2]);
    outputs[0] = tn_concat((tn_array *[]){inputs[0], rows}, 2, 1);
    tn_attention_options options = {sizeof options, .heads = 2, .causal = true, .past = tn_dim(inputs[0], 1)};
    outputs[1] = tn_attention_with(rows, outputs[0], outputs[0], &options);
    return true;
}

static void a_growing_cache_passes_its_bound_once(void **state) {
    Pair pair = pair_open(*state, decoder, 2);
    for (int64_t queries = 1; queries <= (test_small() ? 1 : 16); queries += 15) {
        int64_t plans = 0;
        for (int64_t past = 60 - queries; past < 68 - queries; past++)
            plans += pair_compare(
                &pair, (tn_dims[]){TN_DIMS(2, past, WIDTH), TN_DIMS(2, queries, WIDTH), TN_DIMS(WIDTH, WIDTH)}, 3);
        assert_int_equal(plans, 3);
    }
    pair_close(&pair);
}

static bool convolutions(tn_array *const *inputs, tn_array **outputs, void *user) {
    (void)user;
    tn_array *x = tn_conv(inputs[0], inputs[1], &(tn_conv_options){.stride = TN_DIMS(2)});
    x = tn_conv(tn_tanh(x), inputs[1], &(tn_conv_options){.padding = TN_DIMS(1)});
    outputs[0] = tn_mean(x, TN_DIMS(2, 3), false);
    outputs[1] = tn_gradient(tn_sum(tn_square(outputs[0]), TN_NO_DIMS, false), inputs[1]);
    return true;
}

static void pictures_of_many_sizes_share_a_plan(void **state) {
    Pair pair = pair_open(*state, convolutions, 2);
    for (int i = 0; i < 5; i++)
        assert_int_equal(
            pair_compare(&pair, (tn_dims[]){TN_DIMS(2, 4, 11 + 2 * i % 5, 16 - 2 * i % 5), TN_DIMS(4, 4, 3, 3)}, 2),
            i < 2);
    pair_close(&pair);
}

static bool column_sums(tn_array *const *inputs, tn_array **outputs, void *calls) {
    if (calls)
        ++*(int *)calls;
    outputs[0] = tn_sum(inputs[0], TN_DIMS(0), false);
    return true;
}

static void lengths_that_settle_lose_their_padding(void **state) {
    Pair pair = pair_open(*state, column_sums, 1);
    int64_t plans = 0;
    for (int i = 0; i < 100; i++)
        plans += pair_compare(&pair, (tn_dims[]){TN_DIMS(5 + min64(i, 1), 3)}, 1);
    assert_int_equal(plans, 3);
    pair_close(&pair);
}

/* With no function, and through a restart, and then on the host, which must each respect the arrays' own sizes. */
static void reads_find_their_lengths_too(void **state) {
    (void)state;
    tn_context *context = test_open_device();
    tn_array *results[8];
    for (int i = 0; i < COUNT_OF(results); i++) {
        float *ones = calloc(9 + (size_t)i, sizeof *ones);
        ones[0] = ones[8 + i] = 1;
        tn_array *x = tn_from_data(context, TN_F32, TN_DIMS(9 + i), ones, (9 + (size_t)i) * sizeof *ones);
        results[i] = tn_store(tn_add(x, tn_mean(x, TN_NO_DIMS, false)));
        free(ones);
    }
    assert_int_equal(tn_count(context, TN_COUNT_PLANS), FIRST_SHAPES + 1);
    for (int round = 0; round < 2; round++) {
        context->runtime->broken = true;
        context->runtime->journal.failures = round * 100;
        for (int i = 0; i < COUNT_OF(results); i++) {
            double *found = read_doubles(results[i]);
            assert_close(found[8 + i], 1 + 2.0 / (9 + i), 1e-6);
            free(found);
        }
    }
    assert_null(context->runtime->device);
    tn_close(context);
}

static void the_body_is_called_once_for_each_shape(void **state) {
    int calls = 0;
    tn_function *function = tn_function_create(*state, column_sums, &calls);
    tn_array *total = tn_zeros(*state, TN_I32, TN_DIMS(2));
    for (int pass = 0; pass < 4; pass++) {
        tn_array *x = ARRAY(*state, TN_I32, TN_DIMS(2, 2), 1, 2, pass, 4), *outputs[] = {pass < 2 ? NULL : total};
        assert_int_equal(tn_function_call(function, (tn_array *[]){pass % 2 ? tn_neg(x) : x}, 1, outputs, 1), TN_OK);
        ASSERT_VALUES(pass < 2 ? outputs[0] : total, pass % 2 ? -1 - pass : 1 + pass, pass % 2 ? -6 : 6);
    }
    assert_int_equal(calls, 2);
    tn_function_free(function);
}

static bool adds_captured(tn_array *const *inputs, tn_array **outputs, void *captured) {
    outputs[0] = tn_add(tn_mul_scalar(inputs[0], 10), captured);
    return true;
}

static bool adds_what_it_read(tn_array *const *inputs, tn_array **outputs, void *captured) {
    outputs[0] = tn_add_scalar(tn_mul_scalar(inputs[0], 10), tn_item(captured));
    return true;
}

static void a_body_sees_present_contents(void **state) {
    for (int reads = 0; reads < 2; reads++) {
        tn_array *arrays[] = {ARRAY(*state, TN_F32, TN_DIMS(1), 1), ARRAY(*state, TN_F32, TN_DIMS(1), 2)};
        tn_function *function = tn_function_create(*state, reads ? adds_what_it_read : adds_captured, arrays[0]);
        for (int pass = 0; pass < 4; pass++) {
            tn_array *output = NULL;
            tn_fill(arrays[0], pass);
            tn_function_call(function, &arrays[pass % 2], 1, &output, 1);
            ASSERT_VALUES(output, pass % 2 ? 20 + pass : 11 * pass);
        }
        tn_function_free(function);
    }
}

static bool looks_up(tn_array *const *inputs, tn_array **outputs, void *user) {
    (void)user;
    outputs[0] = tn_gather(inputs[0], inputs[1], 0);
    return true;
}

static void bad_calls_are_refused(void **state) {
    tn_function *function = tn_function_create(*state, looks_up, NULL);
    tn_array *table = ARRAY(*state, TN_F32, TN_DIMS(2), 5, 6), *outputs[2] = {0};
    for (int index = 1; index <= 2; index++)
        tn_function_call(function, (tn_array *[]){table, ARRAY(*state, TN_I32, TN_DIMS(1), index)}, 2,
                         (tn_array *[]){NULL}, 1);
    tn_finish(*state);
    assert_error(*state, TN_ERROR_ARGUMENT, "out of range");
    tn_function_call(function, (tn_array *[]){table, NULL}, 2, outputs, 1);
    assert_error(*state, TN_ERROR_ARGUMENT, "input 1 is null");
    tn_function_call(function, (tn_array *[]){table, table}, 2, outputs, 1);
    assert_error(*state, TN_ERROR_ARGUMENT, "gather");
    tn_function_call(function, (tn_array *[]){table, ARRAY(*state, TN_I32, TN_DIMS(1), 0)}, 2, outputs, 2);
    assert_error(*state, TN_ERROR_ARGUMENT, "left out an output");
    assert_null(tn_function_create(*state, NULL, NULL));
    assert_error(*state, TN_ERROR_ARGUMENT, "the body is null");
    tn_function_free(function);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_plan_serves_each_bound),          cmocka_unit_test(a_growing_cache_passes_its_bound_once),
        cmocka_unit_test(pictures_of_many_sizes_share_a_plan), cmocka_unit_test(lengths_that_settle_lose_their_padding),
        cmocka_unit_test(reads_find_their_lengths_too),        cmocka_unit_test(the_body_is_called_once_for_each_shape),
        cmocka_unit_test(a_body_sees_present_contents),        cmocka_unit_test(bad_calls_are_refused)};
    return cmocka_run_group_tests(tests, group_on_device, group_close);
}
