/* Models through the C API: saving, reopening, folding, and damaged files. */
#include "support/support.h"
#include "tenon/tenon.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { BATCH = 2, PIXELS = 2 * 4 * 3, CLASSES = 3 };

typedef struct Outputs {
    float at[BATCH * CLASSES];
} Outputs;

static int open_host(void **state) {
    *state = test_open_host();
    return 0;
}

static int close_host(void **state) {
    tn_close(*state);
    return 0;
}

static Outputs outputs_of(tn_context *context, tn_model *model) {
    Outputs outputs;
    tn_array *x = tn_reshape(tn_mul_scalar(tn_arange(context, TN_F32, BATCH * PIXELS), 5), TN_DIMS(BATCH, 2, 4, 3));
    tn_read(tn_model_forward(model, x), outputs.at, sizeof outputs.at);
    assert_ok(context);
    return outputs;
}

/* Every parameter and running statistic gets values of its own. */
static tn_model *random_model(tn_context *context, const char *net) {
    static const char *const names[] = {"cat", "dog \"Rex\"", "\xe9mu"};
    tn_model *model = tn_model_open(context, net, NULL);
    tn_model_set_shape(model, TN_DIMS(2, 4, 3));
    tn_model_set_classes(model, names, CLASSES);
    tn_model_set_normalization(model, (double[]){100, 120}, (double[]){50, 0.1 + 60}, 2);
    assert_int_equal(tn_model_build(model), CLASSES);
    const tn_params *params = tn_model_params(model);
    for (int i = 0; i < tn_params_count(params); i++) {
        tn_array *array = tn_params_array(params, i);
        tn_array *noise = tn_random_uniform(tn_full(context, TN_I32, TN_NO_DIMS, i), tn_shape(array));
        tn_assign(array, tn_add_scalar(noise, strstr(tn_params_name(params, i), "var") ? 0.5 : -0.5));
    }
    return model;
}

static void a_saved_model_reopens_whole(void **state) {
    tn_context *context = *state;
    tn_model *model = random_model(context, "3c3z-bn-relu-3n");
    assert_int_equal(tn_model_save(model, test_path("model")), TN_OK);
    tn_model *again = tn_model_open(context, test_path("model"), NULL);
    assert_floats_close(outputs_of(context, again).at, outputs_of(context, model).at, BATCH * CLASSES, 0);
    assert_string_equal(tn_model_class_name(again, 1), "dog \"Rex\"");
    assert_string_equal(tn_model_class_name(again, 2), "\xe9mu");
    const tn_params *params = tn_model_params(again);
    assert_int_equal(tn_params_role(params, tn_params_find(params, "bn1.running_var")), TN_ROLE_BUFFER);
    tn_model_free(again);
    tn_model_free(model);
}

static void folding_changes_no_prediction(void **state) {
    static const char *const nets[] = {"3c3z-bn-relu-4c1{nobias}-bn-5n-bn-3n", "3c3z-res(bn-relu-3c3z)-3n", "bn-3n"};
    tn_context *context = *state;
    for (size_t i = 0; i < sizeof nets / sizeof *nets; i++) {
        tn_model *model = random_model(context, nets[i]);
        Outputs before = outputs_of(context, model);
        assert_int_equal(tn_model_fold(model), TN_OK);
        assert_floats_close(outputs_of(context, model).at, before.at, BATCH * CLASSES, 1e-5);
        const tn_params *params = tn_model_params(model);
        double mean =
            tn_item(tn_sum(tn_params_array(params, tn_params_find(params, "bn1.running_mean")), TN_NO_DIMS, false));
        assert_int_equal(mean == 0, i == 0);
        tn_model_save(model, test_path("folded"));
        tn_model *again = tn_model_open(context, test_path("folded"), NULL);
        assert_floats_close(outputs_of(context, again).at, before.at, BATCH * CLASSES, 1e-5);
        tn_model_free(again);
        tn_model_free(model);
    }
}

/* Each release must open this checkpoint. The figures are PyTorch's, from the file's weights and normalisation. */
static void format_version_1_opens(void **state) {
    static const float expected[] = {-0.2308874f, -0.1700811f, -0.3858465f};
    tn_context *context = *state;
    tn_model *model = tn_model_open(context, "tests/train/files/version-1.safetensors", NULL);
    assert_ok(context);
    float logits[CLASSES];
    tn_array *x = tn_reshape(tn_mul_scalar(tn_arange(context, TN_F32, 64), 4), TN_DIMS(1, 1, 8, 8));
    tn_read(tn_model_forward(model, x), logits, sizeof logits);
    assert_floats_close(logits, expected, CLASSES, 1e-5);
    assert_string_equal(tn_model_class_name(model, 2), "2");
    tn_model_free(model);
}

static const char *write_safetensors(const char *header, uint64_t claimed_length, size_t data_bytes) {
    unsigned char bytes[1024] = {0};
    uint64_t length = claimed_length ? claimed_length : strlen(header);
    memcpy(bytes, &length, sizeof length);
    snprintf((char *)bytes + sizeof length, sizeof bytes - sizeof length, "%s", header);
    return test_write("damaged", bytes, sizeof length + strlen(header) + data_bytes);
}

#define TENSOR(name, shape, offsets) "\"" name "\":{\"dtype\":\"F32\",\"shape\":" shape ",\"data_offsets\":" offsets "}"
#define MODEL(version, architecture, net, shape)                                                                       \
    "\"__metadata__\":{\"format\":\"tenon\",\"format_version\":\"" version "\",\"architecture\":\"" architecture       \
    "\",\"net\":\"" net "\",\"members\":\"1\",\"preprocessing\":\"{\\\"shape\\\":" shape                               \
    ",\\\"mean\\\":[],\\\"deviation\\\":[]}\",\"outputs\":\"{\\\"kind\\\":\\\"classes\\\",\\\"count\\\":2,"            \
    "\\\"mean\\\":[],\\\"deviation\\\":[]}\"}"

static void damaged_files_are_refused_with_the_cause(void **state) {
    static const struct {
        const char *header;
        uint64_t length;
        const char *cause;
    } cases[] = {
        {"{}", 1U << 30, "over the limit"},
        {"{}", 100, "ends inside its header"},
        {"{\"a\":", 0, "isn't valid JSON"},
        {"{\"a\":1}", 0, "isn't a tensor"},
        {"{" TENSOR("a", "[-1]", "[0,4]") "}", 0, "lacks a valid"},
        {"{" TENSOR("a", "[3]", "[0,12]") "}", 0, "truncated"},
        {"{" TENSOR("a", "[4294967296,4294967296]", "[0,0]") "}", 0, "doesn't fit its shape"},
        {"{" TENSOR("a", "[2]", "[0,8]") "," TENSOR("b", "[2]", "[0,8]") "}", 0, "overlap"},
        {"{" TENSOR("a", "[1]", "[0,4]") "," TENSOR("a", "[1]", "[4,8]") "}", 0, "two tensors"},
        {"{" MODEL("3", "netdef", "2n", "[1]") "}", 0, "format version is 3"},
        {"{" MODEL("1", "magic", "2n", "[1]") "}", 0, "'magic' is unknown"},
        {"{" MODEL("1", "netdef", "2n", "7") "}", 0, "'preprocessing'"},
        {"{" MODEL("1", "netdef", "2n", "[1]") "," TENSOR("fc1.weight", "[2,1]", "[0,8]") "}", 0, "fc1.bias"},
        {"{" MODEL("1", "netdef", "2n", "[2]") "," TENSOR("fc1.weight", "[2,1]", "[0,8]") "}", 0, "fc1.weight"},
        {"{" MODEL("1", "netdef", "99999n-2n", "[1000,1000]") "}", 0, "fc1.weight"},
    };
    tn_context *context = *state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *path = write_safetensors(cases[i].header, cases[i].length, 8);
        assert_null(tn_model_open(context, path, NULL));
        assert_contains(tn_error_message(context), path);
        assert_contains(tn_error_message(context), cases[i].cause);
        tn_clear_error(context);
    }
}

static tn_array *two_layers(tn_params *params, tn_array *x, void *width) {
    tn_array *hidden = tn_tanh(tn_layer_dense(params, "hidden", x, *(const int *)width, true));
    return tn_layer_dense(params, "out", hidden, 2, true);
}

static bool count_right(int64_t example, const float *probabilities, int64_t count, void *right) {
    assert_int_equal(count, 2);
    assert_close(probabilities[0] + probabilities[1], 1, 1e-6);
    *(int *)right += probabilities[example == 1 || example == 2] > 0.9;
    return true;
}

static void a_net_written_in_c_learns_and_loads_its_weights(void **state) {
    static const float inputs[] = {0, 0, 0, 1, 1, 0, 1, 1};
    static const int32_t labels[] = {0, 1, 1, 0};
    tn_context *context = *state;
    int width = 8, right = 0;
    tn_data *data = tn_data_from_memory(context, TN_F32, TN_DIMS(4, 2), inputs, TN_TARGET_CLASS, labels, 0);
    tn_model *model = tn_model_create(context, two_layers, &width, NULL);
    tn_train_options options = {.size = sizeof options, .rate = 0.1, .out = test_path("xor")};
    assert_int_equal(tn_train(model, data, NULL, &options), TN_OK);
    tn_model_free(model);

    assert_null(tn_model_open(context, options.out, NULL));
    assert_error(context, TN_ERROR_UNSUPPORTED, "written as a function");
    model = tn_model_create(context, two_layers, &width,
                            &(tn_model_options){sizeof(tn_model_options), .weights = options.out});
    assert_int_equal(tn_predict(model, data, 3, count_right, &right), TN_OK);
    assert_int_equal(right, 4);
    tn_model_free(model);
    tn_data_free(data);
}

static void a_set_opened_alone_teaches_the_model_its_target(void **state) {
    static const char table[] = "tall,height\nno,1\nno,2\nyes,8\nyes,9\n";
    static const double heights[] = {9, 1, 1};
    static const char *const answers[] = {"yes", "no", "yes"};
    tn_context *context = *state;
    tn_data_options options = {.size = sizeof options, .target = "tall"};
    tn_data *data = tn_data_open(context, test_write("table.csv", table, strlen(table)), &options);
    tn_model *model = tn_model_open(context, "1n", NULL);
    tn_train(model, data, NULL, &(tn_train_options){sizeof(tn_train_options), .rate = 0.1, .out = test_path("tall")});
    tn_model_free(model);
    tn_data_free(data);

    const tn_column columns[] = {{"height", heights, NULL, false}, {"tall", NULL, answers, false}};
    const tn_table frame = {.rows = 3, .column_count = 2, .columns = columns};
    options = (tn_data_options){.size = sizeof options, .use = TN_DATA_EVAL, .table = &frame};
    model = tn_model_open(context, test_path("tall"), NULL);
    data = tn_model_open_data(model, "frame", &options);
    tn_metrics metrics = {.size = sizeof metrics};
    tn_class_counts counts[2] = {{0}, {-1, -1, -1}};
    assert_int_equal(tn_model_build(model), 1);
    assert_int_equal(tn_model_class_count(model), 2);
    assert_int_equal(tn_evaluate(model, data, 0, &metrics, counts), TN_OK);
    assert_close(metrics.accuracy, 2.0 / 3, 1e-12);
    assert_true(counts[0].examples == 2 && counts[0].right == 1 && counts[1].examples == -1);
    tn_model_free(model);
    tn_data_free(data);
}

static bool refuse_batch(int64_t done, int64_t total, void *user) {
    (void)user;
    return done >= total;
}

static void training_twice_leaks_no_array_and_can_be_stopped(void **state) {
    uint8_t pixels[10 * PIXELS];
    int32_t labels[10];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * 37), labels[i % 10] = (int32_t)(i % 10 % CLASSES);
    tn_context *context = *state;
    tn_data *data = tn_data_from_memory(context, TN_U8, TN_DIMS(10, 2, 4, 3), pixels, TN_TARGET_CLASS, labels, 0);
    tn_model *model = tn_model_open(context, "2c3-bn-drop-3n", NULL);
    tn_train_options options = {.size = sizeof options, .epochs = 2, .batch = 4, .keep_best = true};
    options.out = test_path("twice");
    options.report = test_path("twice.html");
    assert_int_equal(tn_train(model, data, data, &options), TN_OK);
    int64_t arrays = tn_count(context, TN_COUNT_ARRAYS);
    options.resume = options.stream = true;
    options.epochs = 4;
    assert_int_equal(tn_train(model, data, data, &options), TN_OK);
    assert_int_equal(tn_count(context, TN_COUNT_ARRAYS), arrays);

    tn_model_set_batch_handler(model, refuse_batch, NULL);
    tn_evaluate(model, data, 4, &(tn_metrics){.size = sizeof(tn_metrics)}, NULL);
    assert_error(context, TN_ERROR_INTERRUPTED, "after 4 of 10");
    tn_model_free(model);
    tn_data_free(data);
}

static void wrong_arguments_are_errors(void **state) {
    tn_context *context = *state;
    assert_null(tn_model_open(NULL, "3n", NULL));
    assert_null(tn_model_forward(NULL, NULL));
    assert_int_equal(tn_train(NULL, NULL, NULL, NULL), TN_ERROR_ARGUMENT);
    assert_null(tn_model_open(context, "3n", &(tn_model_options){0}));
    assert_error(context, TN_ERROR_ARGUMENT, "size");
    tn_model *model = tn_model_open(context, "3n", NULL);
    tn_model_save(model, test_path("shapeless"));
    assert_error(context, TN_ERROR_ARGUMENT, "what shape");
    tn_train(model, NULL, NULL, NULL);
    assert_error(context, TN_ERROR_ARGUMENT, "NULL");
    tn_model_set_normalization(model, &(double){NAN}, &(double){1}, 1);
    assert_error(context, TN_ERROR_ARGUMENT, "nan");
    assert_null(tn_model_forward(model, NULL));
    assert_error(context, TN_ERROR_ARGUMENT, "NULL");
    tn_model_free(model);
}

#define ON_HOST(test) cmocka_unit_test_setup_teardown(test, open_host, close_host)

int main(void) {
    const struct CMUnitTest tests[] = {ON_HOST(a_saved_model_reopens_whole),
                                       ON_HOST(folding_changes_no_prediction),
                                       ON_HOST(format_version_1_opens),
                                       ON_HOST(damaged_files_are_refused_with_the_cause),
                                       ON_HOST(a_net_written_in_c_learns_and_loads_its_weights),
                                       ON_HOST(a_set_opened_alone_teaches_the_model_its_target),
                                       ON_HOST(training_twice_leaks_no_array_and_can_be_stopped),
                                       ON_HOST(wrong_arguments_are_errors)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
