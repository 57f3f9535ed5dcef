/* Sets over memory, their subsets and classes, and the loader. */
#include "base/integer.h"
#include "support/support.h"
#include "tenon/data.h"

#include <stdio.h>
#include <string.h>

enum { COUNT = 200, VALUES = 12 };

typedef struct Fixture {
    tn_context *context;
    tn_data *data;
    unsigned char inputs[COUNT][VALUES]; /* every value is its example's index */
    int32_t labels[COUNT];
} Fixture;

static int set_up(void **state) {
    Fixture *f = *state = test_malloc(sizeof *f);
    for (int i = 0; i < COUNT; i++) {
        memset(f->inputs[i], i, VALUES);
        f->labels[i] = i % 3;
    }
    f->context = test_open_host();
    f->data = tn_data_from_memory(f->context, TN_U8, TN_DIMS(COUNT, VALUES), f->inputs, TN_TARGET_CLASS, f->labels, 0);
    return f->data ? 0 : -1;
}

static int tear_down(void **state) {
    Fixture *f = *state;
    tn_data_free(f->data);
    tn_close(f->context);
    test_free(f);
    return 0;
}

static int input_at(const tn_data *data, int64_t index) {
    unsigned char input[VALUES];
    assert_int_equal(tn_data_read(data, &index, 1, input, NULL), TN_OK);
    return input[VALUES - 1];
}

static int class_at(const tn_data *data, int64_t index) {
    int32_t label;
    assert_int_equal(tn_data_read(data, &index, 1, NULL, &label), TN_OK);
    return label;
}

static void subsets_compose_and_outlive_their_set(void **state) {
    Fixture *f = *state;
    tn_data *some = tn_data_subset(f->data, (int64_t[]){9, 4, 7}, 3);
    tn_data *fewer = tn_data_subset(some, (int64_t[]){2, 0}, 2);
    tn_data_free(some);
    tn_data_free(f->data);
    f->data = fewer;
    assert_int_equal(input_at(fewer, 0), 7);
    assert_int_equal(class_at(fewer, 0), 1);
    assert_string_equal(tn_data_example_name(fewer, 1), "the data[9]");
    assert_null(tn_data_subset(fewer, (int64_t[]){2}, 1));
    assert_error(f->context, TN_ERROR_ARGUMENT, "no example 2 in a set of 2");
}

/* Marks the examples that a split holds out, after checking that each is in one part. */
static void mark_held_out(const tn_data *data, uint64_t seed, int held[COUNT]) {
    tn_data *parts[2];
    int seen[COUNT] = {0};
    assert_int_equal(tn_data_split(data, 0.1, seed, &parts[0], &parts[1]), TN_OK);
    assert_int_equal(tn_data_count(parts[1]), COUNT / 10);
    for (int part = 0; part < 2; part++) {
        for (int64_t i = 0; i < tn_data_count(parts[part]); i++) {
            held[input_at(parts[part], i)] = part;
            seen[input_at(parts[part], i)]++;
        }
        tn_data_free(parts[part]);
    }
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(seen[i], 1);
}

static void a_split_follows_its_seed(void **state) {
    Fixture *f = *state;
    int first[COUNT], again[COUNT], other[COUNT];
    mark_held_out(f->data, 1, first);
    mark_held_out(f->data, 1, again);
    mark_held_out(f->data, 2, other);
    assert_memory_equal(first, again, sizeof first);
    assert_memory_not_equal(first, other, sizeof first);
}

static void inputs_are_reshaped_and_widened(void **state) {
    Fixture *f = *state;
    assert_int_equal(tn_data_reshape(f->data, TN_DIMS(1, 0, 0)), TN_ERROR_ARGUMENT);
    assert_error(f->context, TN_ERROR_ARGUMENT, "12 values");
    assert_int_equal(tn_data_reshape(f->data, TN_DIMS(0, 0, 0)), TN_OK);
    assert_memory_equal(tn_data_shape(f->data).at, ((int64_t[]){3, 2, 2}), 3 * sizeof(int64_t));
    assert_int_equal(tn_data_set_type(f->data, TN_F32), TN_OK);
    float values[VALUES];
    assert_int_equal(tn_data_read(f->data, (int64_t[]){150}, 1, values, NULL), TN_OK);
    for (int i = 0; i < VALUES; i++)
        assert_close(values[i], 150, 0);
}

static void numbered_classes_match_by_name_or_place(void **state) {
    Fixture *f = *state;
    assert_int_equal(tn_data_set_classes(f->data, (const char *[]){"7", "02", "1", "0"}, 4), TN_OK);
    assert_int_equal(class_at(f->data, 0), 3);
    assert_int_equal(class_at(f->data, 2), 1);
    assert_int_equal(tn_data_set_classes(f->data, (const char *[]){"c", "b", "a"}, 3), TN_OK);
    assert_string_equal(tn_data_class_name(f->data, class_at(f->data, 2)), "a");
    assert_int_equal(tn_data_set_classes(f->data, NULL, 2), TN_ERROR_ARGUMENT);
    assert_error(f->context, TN_ERROR_ARGUMENT, "\"2\", which is not among the model's 2 classes");
    assert_int_equal(tn_data_target_size(f->data), 3);
}

static void named_classes_keep_their_names_in_a_larger_net(void **state) {
    Fixture *f = *state;
    tn_data *data = tn_data_open(f->context, test_write_text("pets.csv", "a,label\n1,dog\n2,cat\n"), NULL);
    assert_int_equal(tn_data_set_classes(data, NULL, 5), TN_OK);
    assert_string_equal(tn_data_class_name(data, class_at(data, 0)), "dog");
    assert_string_equal(tn_data_class_name(data, 4), "4");
    assert_int_equal(tn_data_set_classes(data, (const char *[]){"dog", "fox"}, 2), TN_ERROR_ARGUMENT);
    assert_error(f->context, TN_ERROR_ARGUMENT, "\"cat\"");
    tn_data_free(data);
}

static void check_batches(tn_loader *loader, const int64_t *order, int64_t count, int64_t batch) {
    for (int64_t first = 0; first < count; first += batch) {
        const void *inputs, *targets;
        assert_int_equal(tn_loader_next(loader, &inputs, &targets), min64(batch, count - first));
        for (int64_t i = 0; i < batch; i++) {
            int64_t expected = first + i < count ? order[first + i] : 0;
            assert_int_equal(((const unsigned char *)inputs)[i * VALUES + VALUES - 1], expected);
            assert_int_equal(((const int32_t *)targets)[i], expected % 3);
        }
    }
}

/* Resized examples are shared out one by one, and others batch by batch. */
static tn_data *open_resized(tn_context *context) {
    unsigned char images[16 + COUNT] = {0, 0, 8, 3, 0, 0, 0, COUNT, 0, 0, 0, 1, 0, 0, 0, 1};
    unsigned char labels[8 + COUNT] = {0, 0, 8, 1, 0, 0, 0, COUNT};
    for (int i = 0; i < COUNT; i++) {
        images[16 + i] = (unsigned char)i;
        labels[8 + i] = (unsigned char)(i % 3);
    }
    test_write("labels", labels, sizeof labels);
    tn_data_options options = {.size = sizeof options, .shape = TN_DIMS(3, 2, 2), .resize = true};
    return tn_data_open(context, test_write("images", images, sizeof images), &options);
}

static void the_loader_keeps_the_order(void **state) {
    Fixture *f = *state;
    tn_data *resized = open_resized(f->context);
    uint64_t seed = 1;
    for (int round = 0; round < 60; round++) {
        int64_t order[COUNT] = {0}, count = test_random_between(&seed, 1, COUNT),
                batch = test_random_between(&seed, 1, 40);
        for (int i = 0; i < count; i++)
            order[i] = test_random_between(&seed, 0, COUNT - 1);
        tn_loader *loader = tn_loader_start(round % 2 ? resized : f->data, order, count, batch, round % 7);
        bool abandoned = round % 5 == 0;
        check_batches(loader, order, abandoned ? count / batch / 2 * batch : count, batch);
        if (!abandoned)
            assert_int_equal(tn_loader_next(loader, NULL, NULL), 0);
        tn_loader_free(loader);
    }
    tn_data_free(resized);
    assert_ok(f->context);
}

static void the_loader_fails_at_the_batch_of_a_lost_example(void **state) {
    Fixture *f = *state;
    tn_data *data = open_resized(f->context);
    size_t bytes;
    const char *whole = test_read(test_path("images"), &bytes);
    FILE *file = fopen(test_path("images"), "wb"); /* in place, unlike test_write */
    assert_int_equal(fwrite(whole, bytes - COUNT / 2, 1, file), 1);
    fclose(file);
    for (int threads = 1; threads <= 8; threads++) {
        tn_loader *loader = tn_loader_start(data, NULL, COUNT, 7, threads);
        for (int batch = 0; batch < COUNT / 2 / 7; batch++)
            assert_int_equal(tn_loader_next(loader, NULL, NULL), 7);
        assert_int_equal(tn_loader_next(loader, NULL, NULL), -1);
        assert_int_equal(tn_loader_next(loader, NULL, NULL), -1);
        assert_error(f->context, TN_ERROR_FILE, "images became shorter");
        tn_loader_free(loader);
    }
    tn_data_free(data);
}

static void named_arrays_lie_side_by_side(void **state) {
    Fixture *f = *state;
    const int64_t ids[] = {1, INT64_MAX};
    tn_named_array arrays[] = {{"bytes", TN_U8, TN_DIMS(2, VALUES), f->inputs}, {"ids", TN_I64, TN_DIMS(2), ids}};
    tn_data *data = tn_data_from_arrays(f->context, arrays, 2, TN_TARGET_CLASS, f->labels, 0);
    int64_t row[3] = {-1, -1, -1};
    assert_int_equal(tn_data_input_bytes(data), sizeof row);
    assert_int_equal(tn_data_read(data, &(int64_t){1}, 1, row, NULL), TN_OK);
    assert_memory_equal(row, "\1\1\1\1\1\1\1\1\1\1\1\1\0\0\0\0", 16);
    assert_int_equal(row[tn_data_part(data, 1)->offset / sizeof *row], INT64_MAX);
    assert_true(!tn_data_part(data, 2) && !tn_data_part(f->data, 0));
    tn_data_set_type(data, TN_F32);
    assert_error(f->context, TN_ERROR_ARGUMENT, "one type");
    tn_data_reshape(data, TN_DIMS(4, 6));
    assert_error(f->context, TN_ERROR_ARGUMENT, "reshaped");
    tn_data_free(data);
    arrays[1].name = "bytes";
    assert_null(tn_data_from_arrays(f->context, arrays, 2, TN_TARGET_NONE, NULL, 0));
    assert_error(f->context, TN_ERROR_ARGUMENT, "'bytes' is named twice");
    arrays[1].values = NULL;
    assert_null(tn_data_from_arrays(f->context, arrays, 2, TN_TARGET_NONE, NULL, 0));
    assert_error(f->context, TN_ERROR_ARGUMENT, "array 1 of the data lacks");
}

static void wrong_arguments_are_refused(void **state) {
    Fixture *f = *state;
    assert_null(tn_data_open(f->context, "x", &(tn_data_options){0}));
    assert_error(f->context, TN_ERROR_ARGUMENT, "size");
    assert_null(tn_data_from_memory(f->context, TN_U8, TN_DIMS(COUNT, 1), f->inputs, TN_TARGET_CLASS, f->labels, 2));
    assert_error(f->context, TN_ERROR_ARGUMENT, "example 2 has class 2, outside 0 to 1");
    assert_null(tn_loader_start(f->data, NULL, COUNT, 0, 0));
    assert_error(f->context, TN_ERROR_ARGUMENT, "batch");
    assert_null(tn_data_open_validation(f->data, NULL));
    assert_error(f->context, TN_ERROR_ARGUMENT, "no second split");
    assert_null(tn_loader_start(NULL, NULL, 1, 1, 0));
    assert_int_equal(tn_data_read(NULL, NULL, 1, NULL, NULL), TN_ERROR_ARGUMENT);
    assert_int_equal(tn_loader_next(NULL, NULL, NULL), -1);
}

#define WITH_SET(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_SET(subsets_compose_and_outlive_their_set),
        WITH_SET(a_split_follows_its_seed),
        WITH_SET(inputs_are_reshaped_and_widened),
        WITH_SET(numbered_classes_match_by_name_or_place),
        WITH_SET(named_classes_keep_their_names_in_a_larger_net),
        WITH_SET(the_loader_keeps_the_order),
        WITH_SET(the_loader_fails_at_the_batch_of_a_lost_example),
        WITH_SET(named_arrays_lie_side_by_side),
        WITH_SET(wrong_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
