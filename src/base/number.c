#include "base/number.h"

#include "base/integer.h"
#include "base/os.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LENGTH = 2047, MOST_MARK_BYTES = 8 };

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Copies the start of `text` that has only digits and `others`, for the C library, which needs a terminator. */
static void copy_start(const char *text, size_t length, const char *others, char copy[MOST_LENGTH + 1]) {
    size_t count = 0;
    for (; count < length && count < MOST_LENGTH; count++) {
        if (!is_digit(text[count]) && !(text[count] && strchr(others, text[count])))
            break;
        copy[count] = text[count];
    }
    copy[count] = '\0';
}

size_t number_scan(const char *text, size_t length, double *value) {
    char copy[MOST_LENGTH + 1 + MOST_MARK_BYTES], *end;
    copy_start(text, length, ".-+eEinfatyINFATY", copy);
    /* strtod wants the locale's decimal mark. */
    const char *mark = os_decimal_mark();
    char *point = strchr(copy, '.');
    size_t extra = point ? (size_t)clamp64((int64_t)strlen(mark), 1, MOST_MARK_BYTES) - 1 : 0;
    if (point && *mark != '.') {
        memmove(point + extra, point, strlen(point) + 1);
        memcpy(point, mark, extra + 1);
    }
    double read = strtod(copy, &end);
    if (end > copy)
        *value = read;
    return (size_t)(end - copy) - (point && end > point ? extra : 0);
}

/* strtoll would skip spaces. */
static size_t read_integer(const char *text, int64_t *value) {
    if (!is_digit(text[*text == '-' || *text == '+']))
        return 0;
    char *end;
    errno = 0;
    int64_t read = strtoll(text, &end, 10);
    if (errno)
        return 0;
    *value = read;
    return (size_t)(end - text);
}

size_t integer_scan(const char *text, size_t length, int64_t *value) {
    char copy[MOST_LENGTH + 1];
    copy_start(text, length, "-+", copy);
    return read_integer(copy, value);
}

bool number_parse(const char *text, double *value) {
    size_t length = strlen(text);
    return length && number_scan(text, length, value) == length;
}

bool integer_parse(const char *text, int64_t *value) {
    size_t length = read_integer(text, value);
    return length && !text[length];
}

static NumberText print(double value, int precision, bool fixed) {
    NumberText result = {{0}};
    if (!isfinite(value)) {
        snprintf(result.text, sizeof result.text, "%s", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return result;
    }
    char local[2 * sizeof result.text];
    snprintf(local, sizeof local, fixed ? "%.*f" : "%.*g", precision, value);
    /* The locale's decimal mark, which may take several bytes, is all that isn't a digit, a sign or "e". */
    size_t length = 0;
    for (const char *c = local; *c && length + 1 < sizeof result.text; c++) {
        if (is_digit(*c) || strchr("+-e", *c))
            result.text[length++] = *c;
        else if (length && result.text[length - 1] != '.')
            result.text[length++] = '.';
    }
    return result;
}

static NumberText print_round_trip(double value, bool single) {
    for (int digits = single ? 6 : 15;; digits++) {
        NumberText result = print(value, digits, false);
        double back = 0;
        number_parse(result.text, &back);
        if (digits == (single ? 9 : 17) || (single ? (float)back == (float)value : back == value))
            return result;
    }
}

NumberText number_text(double value) {
    return print_round_trip(value, false);
}

NumberText float_text(float value) {
    return print_round_trip(value, true);
}

NumberText number_fixed(double value, int decimals) {
    return fabs(value) < 1e21 ? print(value, (int)clamp64(decimals, 0, 20), true) : number_text(value);
}

NumberText number_rounded(double value, int digits) {
    return print(value, (int)clamp64(digits, 1, 17), false);
}
