/* The host's gradients against central differences, in f64. */
#include "base/number.h"
#include "support/formulas.h"

#include <math.h>
#include <stdlib.h>

/* The step's own error is about its square, and rounding adds 1e-16 of the loss over the step. */
#define STEP 1e-6
#define TOLERANCE 1e-5

static double loss_with(const Formula *formula, tn_array *x, double *values, int64_t position, double change) {
    double kept = values[position];
    values[position] += change;
    tn_write(x, values, (size_t)tn_size(x) * sizeof *values);
    values[position] = kept;
    return tn_item(formula->loss);
}

static void check_gradients(Formula *formula, const char *name, int seed) {
    for (int i = 0; i < formula->input_count; i++) {
        tn_array *x = formula->inputs[i];
        double *values = read_doubles(x), *gradient = read_doubles(tn_gradient(formula->loss, x));
        for (int sample = 0; sample < 4; sample++) {
            int64_t at = test_random_between(&formula->random, 0, tn_size(x) - 1);
            double slope =
                (loss_with(formula, x, values, at, STEP) - loss_with(formula, x, values, at, -STEP)) / (2 * STEP);
            if (!test_is_close(gradient[at], slope, TOLERANCE))
                fail_msg("%s, seed %d, input %d: %s, but the slope is %s", name, seed, i,
                         number_text(gradient[at]).text, number_text(slope).text);
        }
        tn_write(x, values, (size_t)tn_size(x) * sizeof *values);
        free(values);
        free(gradient);
    }
}

static void check_all(bool second_order) {
    for (int kind = 0; kind < formula_kind_count; kind++)
        for (int seed = 1; seed <= formula_seeds(second_order ? 3 : 12); seed++) {
            Formula formula = {.context = test_open_host(), .random = (uint64_t)seed, .type = TN_F64, .scale = 1};
            formula_build(&formula, &formula_kinds[kind]);
            if (second_order)
                formula.loss = tn_sum(tn_square(tn_gradient(formula.loss, formula.inputs[0])), TN_NO_DIMS, false);
            formula.loss = tn_mul_scalar(formula.loss, 1 / fmax(1, fabs(tn_item(formula.loss)) / 100));
            check_gradients(&formula, formula_kinds[kind].name, seed);
            tn_close(formula.context);
        }
}

static void gradients_match_differences(void **state) {
    (void)state;
    check_all(false);
}

static void gradients_of_gradients_match_differences(void **state) {
    (void)state;
    check_all(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(gradients_match_differences),
                                       cmocka_unit_test(gradients_of_gradients_match_differences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
