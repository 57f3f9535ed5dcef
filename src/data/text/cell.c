#include "data/text/cell.h"

#include "base/number.h"
#include "data/text/strings.h"
#include "data/text/unicode.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_LENGTH = 400, MOST_UNIT_LENGTH = 6 };

static const char *const minus_signs[] = {"-", "\xe2\x88\x92", "\xe2\x80\x93", NULL};
static const char *const spaces[] = {" ", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x89", NULL};
static const char *const apostrophes[] = {"'", "\xe2\x80\x99", NULL};
/* Dollar, euro, pound, yen and rupee. */
static const char *const currencies[] = {"$", "\xe2\x82\xac", "\xc2\xa3", "\xc2\xa5", "\xe2\x82\xb9", NULL};

static bool skip_one_of(const char **text, const char *const *choices) {
    for (; *choices; choices++) {
        if (**text == **choices && strncmp(*text, *choices, strlen(*choices)) == 0) {
            *text += strlen(*choices);
            return true;
        }
    }
    return false;
}

static bool skip_char(const char **text, char c) {
    bool found = **text == c;
    *text += found;
    return found;
}

static int copy_digits(const char **text, char **plain) {
    int count = 0;
    for (; ascii_is_digit(**text); count++)
        *(*plain)++ = *(*text)++;
    return count;
}

/* Copies digits that may be grouped: in threes, or as in India in twos before the last three. */
static bool copy_whole_part(const char **text, char grouping, char **plain) {
    bool zero_first = **text == '0';
    int digits = copy_digits(text, plain);
    for (int groups = 0;; groups++) {
        const char *next = *text;
        bool marked = skip_char(&next, grouping) || skip_one_of(&next, spaces) || skip_one_of(&next, apostrophes);
        if (!marked || !ascii_is_digit(*next))
            return groups == 0 || digits == 3;
        if (zero_first || digits < (groups ? 2 : 1) || digits > 3 || (groups && digits == 2 && grouping != ','))
            return false;
        *text = next;
        digits = copy_digits(text, plain);
    }
}

static void copy_exponent(const char **text, char **plain) {
    if (ascii_lower(**text) != 'e')
        return;
    *(*plain)++ = *(*text)++;
    if (skip_one_of(text, minus_signs))
        *(*plain)++ = '-';
    else
        skip_char(text, '+');
    copy_digits(text, plain);
}

/* Reads such as "-1,234.5e3", "(12.50)", "$ 5", "5-" and "12 %". */
static bool parse_with_mark(const char *text, char mark, double *value) {
    char digits[MOST_LENGTH + 1], *plain = digits;
    bool bracketed = skip_char(&text, '('), negative = skip_one_of(&text, minus_signs);
    bool signed_before = negative || skip_char(&text, '+');
    if (skip_one_of(&text, currencies)) {
        skip_one_of(&text, spaces);
        negative |= !signed_before && skip_one_of(&text, minus_signs);
    }
    if (!copy_whole_part(&text, mark == '.' ? ',' : '.', &plain))
        return false;
    if (skip_char(&text, mark)) {
        *plain++ = '.';
        copy_digits(&text, &plain);
    }
    copy_exponent(&text, &plain);
    *plain = '\0';
    negative |= !signed_before && !negative && skip_char(&text, '-');
    skip_one_of(&text, spaces);
    bool percent = skip_char(&text, '%');
    skip_one_of(&text, currencies);
    if ((bracketed && (negative || !skip_char(&text, ')'))) || *text || !number_parse(digits, value))
        return false;
    *value = (negative || bracketed ? -*value : *value) / (percent ? 100 : 1);
    return true;
}

static Cell plain_cell(CellKind kind, double value) {
    return (Cell){kind, MARK_EITHER, value, value};
}

bool is_error_cell(const char *text) {
    size_t length = strlen(text);
    if (text[0] != '#')
        return strncmp(text, "Err:", 4) == 0 && ascii_is_digit(text[4]);
    if (length > 2 && strspn(text, "#") == length) /* a column that was too narrow */
        return true;
    bool is_capital = !strpbrk(text, " abcdefghijklmnopqrstuvwxyz");
    return (length > 3 && is_capital && strchr("!?", text[length - 1])) || is_one_of(text, "#N/A #NV #N/D #N/B");
}

Cell cell_parse(const char *text) {
    int64_t whole;
    if (parse_whole_number(text, &whole))
        return plain_cell(CELL_NUMBER, (double)whole);
    Cell cell = {.kind = CELL_NUMBER};
    char room[UNICODE_FOLDED_BYTES];
    text = unicode_narrow(text, room);
    if (strlen(text) <= MOST_LENGTH) {
        text += text[0] == '\'' && text[1]; /* a spreadsheet's mark for a number kept as text */
        cell.marks |= parse_with_mark(text, '.', &cell.with_point) ? MARK_POINT : 0;
        cell.marks |= parse_with_mark(text, ',', &cell.with_comma) ? MARK_COMMA : 0;
    }
    if (cell.marks)
        return cell;
    if (is_one_of(text, "true yes false no"))
        return plain_cell(CELL_TRUTH, is_one_of(text, "true yes"));
    bool missing = !*text || is_error_cell(text) ||
                   is_one_of(text, "NA N/A n.a. NaN null None ? - -- . \\N \xe2\x80\x93 \xe2\x80\x94");
    return (Cell){.kind = missing ? CELL_MISSING : CELL_TEXT};
}

Cell cell_parse_quantity(const char *text) {
    static const char *const hedges[] = {"about", "around", "approximately", "approx.", "approx", "circa", "ca.",
                                         "c.",    "~",      "\xe2\x89\x88",  NULL};
    Cell cell = cell_parse(text);
    if (cell.kind != CELL_TEXT)
        return cell;
    if (is_one_of(text + (*text == '-' || *text == '+'), "inf infinity \xe2\x88\x9e") ||
        is_one_of(text, "unknown missing undefined nil TBD TBA TBC n.d. n/d k.A. NaT <NA> (null) (blank) 0000-00-00") ||
        same_ignoring_case(text, "not available") || same_ignoring_case(text, "not applicable") ||
        same_ignoring_case(text, "no data") || same_ignoring_case(text, "0000-00-00 00:00:00"))
        return (Cell){.kind = CELL_MISSING};
    for (const char *const *hedge = hedges; *hedge; hedge++) {
        if (!starts_ignoring_case(text, *hedge))
            continue;
        const char *rest = text + strlen(*hedge);
        skip_one_of(&rest, spaces);
        Cell number = cell_parse(rest);
        return number.kind == CELL_NUMBER ? number : cell;
    }
    return cell;
}

/* Other words before a number, as in "shop 12", make a name. */
Measure measure_parse(const char *text) {
    Measure measure = {{.kind = CELL_TEXT}, ""};
    char number[64];
    size_t before = strcspn(text, " -0123456789"), length = strspn(text, " +-.,'0123456789");
    while (length && text[length - 1] == ' ')
        length--;
    const char *rest = text + (before ? before : length);
    skip_one_of(&rest, spaces);
    if (strlen(rest) >= sizeof measure.unit)
        return measure;
    snprintf(measure.unit, sizeof measure.unit, "%.*s", (int)(before ? before : strlen(rest)), before ? text : rest);
    snprintf(number, sizeof number, "%.*s", (int)(before ? strlen(rest) : length), before ? rest : text);
    bool is_unit = before
                       ? is_one_of(measure.unit, "USD EUR GBP CHF JPY CNY INR AUD CAD BRL US$ R$ A$ C$ Rs Rs. kr kr.")
                       : length && length < sizeof number && ascii_is_digit(text[length - 1]) &&
                             ((ascii_lower(*rest) >= 'a' && ascii_lower(*rest) <= 'z') || *rest & 0x80);
    if (is_unit && cell_parse(number).kind == CELL_NUMBER)
        measure.number = cell_parse(number);
    return measure;
}

Cell cell_of_number(double value) {
    return !isfinite(value) ? (Cell){.kind = CELL_MISSING} : plain_cell(CELL_NUMBER, value);
}

bool starts_as_number(const char *text) {
    char room[UNICODE_FOLDED_BYTES];
    text = unicode_narrow(text, room);
    text += *text == '-' || *text == '+';
    return ascii_is_digit(text[*text == '.']) || is_one_of(text, "inf infinity");
}

static bool skip_all(const char **text, const char *characters) {
    size_t length = strspn(*text, characters);
    *text += length;
    return length > 0;
}

bool is_band(const char *text) {
    bool bounded = skip_all(&text, "<>=");
    skip_one_of(&text, spaces);
    if (!skip_all(&text, "0123456789.,"))
        return false;
    skip_one_of(&text, spaces);
    if (bounded || skip_char(&text, '+'))
        return !*text;
    return skip_one_of(&text, minus_signs) && skip_all(&text, " 0123456789.,") && !*text;
}

bool is_measure(const char *text) {
    return skip_all(&text, "+-0123456789.,") && !strpbrk(text, "0123456789") && *text &&
           strlen(text) <= MOST_UNIT_LENGTH;
}

bool is_date(const char *text) {
    char room[UNICODE_FOLDED_BYTES];
    text = unicode_narrow(text, room);
    if (!skip_all(&text, "0123456789") || !*text || !strchr("-/.:", *text))
        return false;
    char mark = *text++;
    return skip_all(&text, "0123456789") && skip_char(&text, mark) && ascii_is_digit(*text);
}
