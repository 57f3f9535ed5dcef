#include "base/number.h"

#include "base/integer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No more digits than these decide how a decimal rounds to a double. */
enum { DECIDING_DIGITS = 780 };

typedef struct Scanner {
    const char *text;
    size_t at, length;
} Scanner;

/* digits * 10^exponent */
typedef struct Decimal {
    char digits[DECIDING_DIGITS + 32];
    int count;
    int64_t exponent;
} Decimal;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool at_digit(const Scanner *s) {
    return s->at < s->length && is_digit(s->text[s->at]);
}

/* `word` is in lower case, and matches either case. */
static bool take(Scanner *s, const char *word) {
    size_t at = s->at;
    for (; *word; word++, at++)
        if (at == s->length || (s->text[at] != *word && !(*word >= 'a' && s->text[at] == *word - 'a' + 'A')))
            return false;
    s->at = at;
    return true;
}

static bool take_minus(Scanner *s) {
    return !take(s, "+") && take(s, "-");
}

static bool take_digits(Scanner *s, Decimal *decimal, bool fraction) {
    size_t start = s->at;
    for (; at_digit(s); s->at++) {
        char digit = s->text[s->at];
        decimal->exponent -= fraction;
        if (decimal->count == DECIDING_DIGITS) {
            decimal->exponent++;
            if (digit != '0')
                decimal->digits[DECIDING_DIGITS - 1] = '1'; /* keeps the value off an exact tie */
        } else if (decimal->count || digit != '0') {
            decimal->digits[decimal->count++] = digit;
        }
    }
    return s->at > start;
}

static int64_t take_exponent(Scanner *s) {
    Scanner ahead = *s;
    if (!take(&ahead, "e"))
        return 0;
    bool negative = take_minus(&ahead);
    if (!at_digit(&ahead))
        return 0;
    int64_t exponent = 0;
    for (; at_digit(&ahead); ahead.at++)
        exponent = min64(exponent * 10 + (ahead.text[ahead.at] - '0'), INT64_C(1) << 50);
    *s = ahead;
    return negative ? -exponent : exponent;
}

static double decimal_value(Decimal *decimal) {
    static const double exact_powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                          1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    int exponent = (int)clamp64(decimal->exponent, -9999, 9999), magnitude = abs(exponent);
    if (decimal->count <= 15 && magnitude < COUNT_OF(exact_powers)) {
        /* Both operands are exact, so the one operation rounds correctly. */
        double whole = 0;
        for (int i = 0; i < decimal->count; i++)
            whole = whole * 10 + (decimal->digits[i] - '0');
        double power = exact_powers[magnitude];
        return exponent < 0 ? whole / power : whole * power;
    }
    /* Without a decimal point, every locale reads it alike. */
    snprintf(decimal->digits + decimal->count, sizeof decimal->digits - (size_t)decimal->count, "e%d", exponent);
    return decimal->count ? strtod(decimal->digits, NULL) : 0;
}

size_t number_scan(const char *text, size_t length, double *value) {
    Scanner s = {text, 0, length};
    double sign = take_minus(&s) ? -1 : 1;
    if (take(&s, "infinity") || take(&s, "inf")) {
        *value = sign * INFINITY;
        return s.at;
    }
    if (take(&s, "nan")) {
        *value = NAN;
        return s.at;
    }
    Decimal decimal;
    decimal.count = 0;
    decimal.exponent = 0;
    bool whole = take_digits(&s, &decimal, false);
    bool fraction = take(&s, ".") && take_digits(&s, &decimal, true);
    if (!whole && !fraction)
        return 0;
    decimal.exponent += take_exponent(&s);
    *value = sign * decimal_value(&decimal);
    return s.at;
}

size_t integer_scan(const char *text, size_t length, int64_t *value) {
    Scanner s = {text, 0, length};
    bool negative = take_minus(&s);
    if (!at_digit(&s))
        return 0;
    int64_t negated = 0; /* the negative range is the larger */
    for (; at_digit(&s); s.at++) {
        int digit = text[s.at] - '0';
        if (negated < (INT64_MIN + digit) / 10)
            return 0;
        negated = negated * 10 - digit;
    }
    if (!negative && negated == INT64_MIN)
        return 0;
    *value = negative ? negated : -negated;
    return s.at;
}

bool number_parse(const char *text, double *value) {
    size_t length = strlen(text);
    return length && number_scan(text, length, value) == length;
}

bool integer_parse(const char *text, int64_t *value) {
    size_t length = strlen(text);
    return length && integer_scan(text, length, value) == length;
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
