/* Dropout and augmentation, which have no stream of numbers in common with PyTorch's. */
#include "nn/fixture.h"

enum { BATCH = 300, HEIGHT = 4, WIDTH = 5, PIXELS = HEIGHT * WIDTH };

/* In each image, the pixels count from 1. */
static tn_array *images(tn_context *context, int64_t count) {
    tn_array *one = tn_reshape(tn_add_scalar(tn_arange(context, TN_F32, PIXELS), 1), TN_DIMS(HEIGHT, WIDTH));
    return tn_broadcast(one, TN_DIMS(count, 1, HEIGHT, WIDTH));
}

static bool is_moved(const float *image, int height, int width, int down, int right) {
    for (int i = 0; i < height * width; i++) {
        int y = i / width + down, x = i % width + right;
        if (image[i] != (y < 0 || y >= HEIGHT || x < 0 || x >= WIDTH ? 0 : (float)(y * WIDTH + x + 1)))
            return false;
    }
    return true;
}

/* Every image is the original at one of the nine offsets from `first`, and each offset is about as common. */
static void check_offsets(tn_array *moved, int first) {
    static float pixels[BATCH * PIXELS];
    int height = (int)tn_dim(moved, 2), width = (int)tn_dim(moved, 3), total = 0;
    assert_int_equal(tn_read(moved, pixels, (size_t)tn_size(moved) * sizeof *pixels), TN_OK);
    for (int offset = 0; offset < 9; offset++) {
        int count = 0;
        for (int i = 0; i < BATCH; i++)
            count += is_moved(pixels + i * height * width, height, width, first + offset / 3, first + offset % 3);
        assert_in_range(count, 12, 55); /* 33, within four deviations */
        total += count;
    }
    assert_int_equal(total, BATCH);
}

static void test_shift_and_crop(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    tn_array *x = images(*state, BATCH);
    check_offsets(tn_random_shift(params, x, 1), -1);
    check_offsets(tn_random_crop(params, x, TN_DIMS(2, 3)), 0);
    tn_params_free(params);
}

static void test_flip(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    tn_array *x = images(*state, BATCH), *y = tn_random_flip(params, x, -1);
    double kept = mean_of(tn_min(tn_equal(y, x), TN_DIMS(1, 2, 3), false));
    double flipped = mean_of(tn_min(tn_equal(y, tn_slice(x, 3, -1, INT64_MIN, -1)), TN_DIMS(1, 2, 3), false));
    assert_close(kept + flipped, 1, 1e-6);
    assert_close(flipped, 0.5, 0.08);
    tn_params_free(params);
}

static void test_dropout_and_its_gradient(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    tn_array *x = tn_store(images(*state, BATCH)), *y = tn_dropout(params, x, 0.2);
    tn_array *factor = tn_gradient(tn_sum(y, TN_NO_DIMS, false), x);
    assert_close(largest(tn_sub(tn_mul(x, factor), y)), 0, 1e-5);
    assert_close(largest(factor), 1.25, 1e-6);
    assert_close(mean_of(factor), 1, 0.015);
    assert_true(largest(tn_sub(y, tn_dropout(params, x, 0.2))) > 0);
    assert_true(largest(tn_dropout(params, x, 1)) == 0);
    tn_params_free(params);
}

static void test_evaluation_is_not_random(void **state) {
    tn_params *params = tn_params_create(*state, 1);
    tn_array *x = images(*state, 1);
    tn_params_begin(params, false);
    assert_ptr_equal(tn_random_flip(params, tn_random_shift(params, tn_dropout(params, x, 0.5), 2), -1), x);
    float middle[4];
    tn_read(tn_random_crop(params, x, TN_DIMS(2)), middle, sizeof middle);
    assert_true(is_moved(middle, 2, 2, 1, 1));
    assert_close(mean_of(tn_div(tn_net(params, "drop-gmp", x, 0), tn_net(params, "drop0.5-gmp", x, 0))), 0.5, 0);
    assert_int_equal(tn_params_count(params), 0);
    tn_params_free(params);
}

/* Two runs on the examples from `first`, of a step with its own set. */
static void augment(tn_context *context, int first, int count, float *runs[2]) {
    tn_params *params = tn_params_create(context, 7);
    tn_params_set_examples(params, tn_add_scalar(tn_arange(context, TN_I32, count), first), NULL);
    tn_step *step = tn_step_create(context);
    tn_array *y = tn_step_output(step, tn_dropout(params, tn_random_shift(params, images(context, count), 1), 0.5));
    tn_params_commit(params, step);
    for (int run = 0; run < 2; run++) {
        tn_step_run(step);
        tn_read(y, runs[run] + first * PIXELS, (size_t)count * PIXELS * sizeof(float));
    }
    assert_ok(context);
    tn_params_free(params);
}

static void test_draws_follow_the_example_and_the_run(void **state) {
    float whole[2][5 * PIXELS], shared[2][5 * PIXELS];
    tn_context *host = test_open_host();
    augment(host, 0, 5, (float *[]){whole[0], whole[1]});
    augment(host, 0, 2, (float *[]){shared[0], shared[1]});
    augment(*state, 2, 3, (float *[]){shared[0], shared[1]});
    assert_memory_equal(whole, shared, sizeof whole);
    assert_memory_not_equal(whole[0], whole[1], sizeof whole[0]);
    tn_close(host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_HOST(test_shift_and_crop),
        ON_HOST(test_flip),
        ON_HOST(test_dropout_and_its_gradient),
        ON_HOST(test_evaluation_is_not_random),
        ON_DEVICE(test_draws_follow_the_example_and_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
