/* What tn_model_export_quantized promises to a caller, beyond what the command shows. */
#include "support/expectations.h"

static tn_model *dense_model(tn_context *context) {
    tn_model *model = tn_model_open(context, "64n", NULL);
    tn_model_set_shape(model, TN_DIMS(1, 8, 8));
    assert_int_equal(tn_model_build(model), 64);
    return model;
}

static void bad_arguments_are_refused(void **state) {
    tn_model *model = dense_model(*state);
    assert_int_equal(tn_model_export_quantized(NULL, test_path("small.onnx"), 8, NULL), TN_ERROR_ARGUMENT);
    tn_model_export_quantized(model, NULL, 8, NULL);
    assert_error(*state, TN_ERROR_ARGUMENT, "the path is NULL");
    tn_model_export_quantized(model, test_path("small.onnx"), 2, NULL);
    assert_error(*state, TN_ERROR_ARGUMENT, "8 or 4 bits, not 2");
    tn_model_export_quantized(model, test_path("small.onnx"), 8, &(tn_export_summary){0});
    assert_error(*state, TN_ERROR_ARGUMENT, "`size` isn't set");
    tn_model_free(model);
}

static void the_model_and_the_rest_of_a_short_summary_are_kept(void **state) {
    tn_model *model = dense_model(*state);
    tn_array *weight = tn_params_array(tn_model_params(model), 0), *before = tn_store(tn_neg(weight));
    tn_export_summary summary = {.size = offsetof(tn_export_summary, int8_weights), .int4_weights = -1};
    assert_int_equal(tn_model_export_quantized(model, test_path("small.onnx"), 4, &summary), TN_OK);
    assert_in_range(summary.bytes_after, 64 * 64 / 2, summary.bytes_before / 4);
    assert_int_equal(summary.int4_weights, -1);
    assert_int_equal(tn_model_export_quantized(model, test_path("small.onnx"), 8, NULL), TN_OK);
    ASSERT_VALUES(tn_max(tn_abs(tn_add(weight, before)), TN_NO_DIMS, false), 0);
    tn_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(bad_arguments_are_refused),
                                       cmocka_unit_test(the_model_and_the_rest_of_a_short_summary_are_kept)};
    return cmocka_run_group_tests(tests, group_on_host, group_close);
}
