#include "data/text/date.h"

#include "base/integer.h"
#include "data/text/strings.h"
#include "data/text/unicode.h"

#include <math.h>
#include <string.h>

enum { FIRST_SHORT_YEAR = 69, DAYS_BEFORE_1970 = 719162 };
/* Smaller serial numbers are more likely years. */
enum {
    FIRST_SERIAL = 10000,
    LAST_SERIAL = 80000,
    SERIAL_OF_1970 = 25569,
    FIRST_JOINED = 18000101,
    LAST_JOINED = 21991231
};

/* A number, or a month's name, which has no digits. */
typedef struct Field {
    int value, digits;
} Field;

static bool scan_number(const char **text, Field *field) {
    *field = (Field){0};
    for (; ascii_is_digit(**text) && field->digits < 4; field->digits++)
        field->value = 10 * field->value + *(*text)++ - '0';
    return field->digits > 0 && !ascii_is_digit(**text);
}

/* Takes the name, or three or more of its first letters, and gives its number from 1; else 0. */
static int scan_name(const char **text, const char *const *names) {
    for (int i = 0; names[i]; i++) {
        int length = 0;
        while (names[i][length] && ascii_lower((*text)[length]) == names[i][length])
            length++;
        if (length < 3)
            continue;
        *text += length;
        return i + 1;
    }
    return 0;
}

static bool scan_month(const char **text, Field *field) {
    static const char *const months[] = {"january", "february",  "march",   "april",    "may",      "june", "july",
                                         "august",  "september", "october", "november", "december", NULL};
    *field = (Field){scan_name(text, months), 0};
    return field->value;
}

static void skip_weekday(const char **text) {
    static const char *const days[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday",    NULL};
    if (scan_name(text, days))
        *text += strspn(*text, "., ");
}

/* What may follow a number: the end of an ordinal, or the Chinese and Japanese for year, month and day. */
static void skip_ending(const char **text) {
    static const char *const endings[] = {"st", "nd", "rd", "th", "\xe5\xb9\xb4", "\xe6\x9c\x88", "\xe6\x97\xa5"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (starts_ignoring_case(*text, endings[i])) {
            *text += strlen(endings[i]);
            return;
        }
}

/* Such as "", "Z", "+01:00", "CEST" and "GMT-5". */
static bool is_zone(const char *text) {
    size_t letters = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    bool is_name = letters == 0 || (letters >= 3 && letters <= 4 && strchr("TC", text[letters - 1]));
    return is_one_of(text, "Z UTC GMT") || (is_name && !text[letters + strspn(text + letters, "+-:0123456789")]);
}

/* The part of a day that all the rest of the text stands for, or NaN. */
static double scan_time(const char *text) {
    Field hour, minute, second = {0};
    if (!*text)
        return 0;
    text += strspn(text, "T ,");
    if (!scan_number(&text, &hour) || *text++ != ':' || !scan_number(&text, &minute))
        return NAN;
    if (*text == ':') {
        text++;
        if (!scan_number(&text, &second))
            return NAN;
    }
    text += strspn(text, ".,0123456789");
    text += strspn(text, " ");
    if (starts_ignoring_case(text, "am") || starts_ignoring_case(text, "pm")) {
        hour.value = hour.value % 12 + 12 * (ascii_lower(*text) == 'p');
        text += 2 + strspn(text + 2, " ");
    }
    if (!is_zone(text))
        return NAN;
    bool valid = hour.value < 24 && minute.value < 60 && second.value <= 60;
    return valid ? (3600 * hour.value + 60 * minute.value + second.value) / 86400.0 : NAN;
}

double time_parse(const char *text) {
    char room[UNICODE_FOLDED_BYTES];
    text = unicode_narrow(text, room);
    return ascii_is_digit(*text) ? scan_time(text) : NAN;
}

/* NaN if there is no such day. */
static double days_since_1970(Field year, Field month, Field day) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int y = year.digits == 4 ? year.value : year.value + (year.value < FIRST_SHORT_YEAR ? 2000 : 1900), m = month.value;
    int leap = y % 4 == 0 && (y % 100 != 0 || y % 400 == 0);
    if ((year.digits != 2 && year.digits != 4) || y < 1 || m < 1 || m > 12 || !day.digits || day.value < 1 ||
        day.value > before[m] - before[m - 1] + (leap && m == 2))
        return NAN;
    int leap_days = (y - 1) / 4 - (y - 1) / 100 + (y - 1) / 400 + (leap && m > 2);
    return 365 * (y - 1) + leap_days + before[m - 1] + day.value - 1 - DAYS_BEFORE_1970;
}

double date_of_number(double number) {
    if (number >= FIRST_SERIAL && number <= LAST_SERIAL)
        return number - SERIAL_OF_1970;
    if (!(number >= FIRST_JOINED && number <= LAST_JOINED) || number != floor(number))
        return NAN;
    int joined = (int)number;
    return days_since_1970((Field){joined / 10000, 4}, (Field){joined / 100 % 100, 2}, (Field){joined % 100, 2});
}

/* The first day of such as "2024-01" or "Jan 2024"; NaN for any other text. */
static double scan_whole_month(const char *text) {
    Field year, month;
    bool found = ascii_is_digit(*text)
                     ? scan_number(&text, &year) && *text && strchr("-/", *text++) && scan_number(&text, &month)
                     : scan_month(&text, &month) && *text && strchr("- ", *text++) && scan_number(&text, &year);
    return found && !*text && year.digits == 4 ? days_since_1970(year, month, (Field){1, 1}) : NAN;
}

Date date_parse(const char *text) {
    Field at[3];
    char marks[2] = {0}, room[UNICODE_FOLDED_BYTES];
    text = unicode_narrow(text, room);
    double first_day = scan_whole_month(text);
    if (!isnan(first_day))
        return (Date){ORDER_EITHER, first_day, first_day};
    skip_weekday(&text);
    bool is_eastern = strstr(text, "\xe5\xb9\xb4");
    for (int i = 0; i < 3; i++) {
        if (ascii_is_digit(*text) ? !scan_number(&text, &at[i]) : !scan_month(&text, &at[i]))
            return (Date){0};
        skip_ending(&text);
        if (i < 2) {
            marks[i] = *text;
            text += strspn(text, "-/., ");
        }
    }
    bool names_month = !at[0].digits || !at[1].digits;
    if (!names_month && !(is_eastern && at[0].digits == 4) &&
        (marks[0] != marks[1] || !marks[0] || !strchr("-/.", marks[0])))
        return (Date){0};
    double time = scan_time(text);
    Date date = {0, time + days_since_1970(at[2], at[1], at[0]), time + days_since_1970(at[2], at[0], at[1])};
    if (at[0].digits == 4)
        date.day_first = date.month_first = time + days_since_1970(at[0], at[1], at[2]);
    else if (!at[0].digits)
        date.day_first = date.month_first;
    else if (names_month || (marks[0] == '.' && !isnan(date.day_first))) /* where points are usual, days come first */
        date.month_first = date.day_first;
    date.orders = (isnan(date.day_first) ? 0 : ORDER_DAY_FIRST) | (isnan(date.month_first) ? 0 : ORDER_MONTH_FIRST);
    return date;
}
