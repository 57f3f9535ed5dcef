#include "base/integer.h"
#include "base/number.h"
#include "support/support.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void reals_read_as_strtod_reads_them(void **state) {
    (void)state;
    const char *texts[] = {"0",    "-0.0",     "+1.5",    ".5",       "5.",
                           "1e3",  "1E-3",     "1e",      "1e+",      "1.2x",
                           "1,5",  "1e999",    "-1e-999", "4.9e-324", "0e999",
                           "-Inf", "infinity", "infi",    "",         ".",
                           "-",    "e5",       "+-1",     "00.010",   "9007199254740993"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        char *end;
        double expected = strtod(texts[i], &end), value = 0;
        assert_int_equal(number_scan(texts[i], strlen(texts[i]), &value), end - texts[i]);
        assert_memory_equal(&value, &expected, sizeof value);
    }
    double value = 0;
    assert_int_equal(number_scan("12345", 3, &value), 3);
    assert_true(value == 123);
    assert_true(number_parse("NaN", &value) && isnan(value));
    assert_false(number_parse("1 ", &value));
}

static void a_far_digit_breaks_a_tie(void **state) {
    (void)state;
    char text[2048];
    snprintf(text, sizeof text, "9007199254740993.%01500d", 1);
    double value = 0;
    assert_true(number_parse(text, &value));
    assert_true(value == 9007199254740994.0);
}

static void printed_numbers_read_back(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        double value = ldexp(test_random_real(&seed, -1, 1), (int)test_random_between(&seed, -120, 120)), back = 0;
        assert_true(strtod(number_text(value).text, NULL) == value);
        assert_true(strtof(float_text((float)value).text, NULL) == (float)value);
        NumberText rounded = number_rounded(value, 1 + i % 17);
        assert_true(number_parse(rounded.text, &back));
        assert_true(back == strtod(rounded.text, NULL));
    }
    assert_string_equal(float_text(0.1f).text, "0.1");
    assert_string_equal(number_fixed(-INFINITY, 2).text, "-inf");
    assert_string_equal(number_fixed(1e300, 2).text, "1e+300");
}

static void integers_fit_or_are_refused(void **state) {
    (void)state;
    int64_t value = 0;
    assert_true(integer_parse("-9223372036854775808", &value) && value == INT64_MIN);
    assert_true(integer_parse("+9223372036854775807", &value) && value == INT64_MAX);
    const char *refused[] = {"9223372036854775808", "-9223372036854775809", "", "-", "1.0", " 1"};
    for (int i = 0; i < COUNT_OF(refused); i++)
        assert_false(integer_parse(refused[i], &value));
}

static void a_comma_locale_changes_nothing(void **state) {
    (void)state;
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8"))
        test_skip("the locale de_DE.UTF-8 is not installed");
    char local[16];
    snprintf(local, sizeof local, "%.1f", 1.5);
    double value = 0;
    bool parsed = number_parse("0.12345678901234567", &value);
    NumberText printed = number_fixed(-1.25, 2);
    setlocale(LC_NUMERIC, "C");
    assert_string_equal(local, "1,5");
    assert_true(parsed && value == 0.12345678901234567);
    assert_string_equal(printed.text, "-1.25");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reals_read_as_strtod_reads_them), cmocka_unit_test(a_far_digit_breaks_a_tie),
        cmocka_unit_test(printed_numbers_read_back),       cmocka_unit_test(integers_fit_or_are_refused),
        cmocka_unit_test(a_comma_locale_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
