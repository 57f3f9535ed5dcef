#include "data/labels/targets.h"

#include "api/context.h"
#include "data/text/strings.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEW_CLASSES = 20, FEW_EXAMPLES = 8, SPARSE_RATIO = 4 };

static int compare_numbers(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_numeric_names(const void *a, const void *b) {
    int64_t x, y;
    parse_whole_number(*(const char *const *)a, &x);
    parse_whole_number(*(const char *const *)b, &y);
    return x == y ? compare_names(a, b) : (x > y) - (x < y);
}

static tn_status start_classes(Opening *opening, const char *place, int64_t count) {
    Source *source = opening->source;
    if (count > DATA_MAX_CLASSES)
        return MALFORMED(opening, "%s has %lld classes; the most is %d", place, (long long)count, DATA_MAX_CLASSES);
    source->target_kind = TN_TARGET_CLASS;
    source->target_size = count;
    source->labels = ARENA_NEW(opening->kept, int32_t, source->count);
    source->class_names = ARENA_NEW(opening->kept, const char *, count);
    return TN_OK;
}

static tn_status set_values(Opening *opening, const double *numbers, int64_t width) {
    Source *source = opening->source;
    int64_t total = source->count * width;
    source->target_kind = TN_TARGET_VALUES;
    source->target_size = width;
    source->values = ARENA_NEW(opening->kept, float, total);
    for (int64_t i = 0; i < total; i++)
        source->values[i] = (float)numbers[i];
    return TN_OK;
}

static tn_status set_indices(Opening *opening, const char *place, const double *numbers, int64_t classes) {
    Source *source = opening->source;
    RETURN_IF_FAILED(start_classes(opening, place, classes));
    for (int64_t i = 0; i < classes; i++)
        source->class_names[i] = arena_printf(opening->kept, "%lld", (long long)i);
    for (int64_t i = 0; i < source->count; i++)
        source->labels[i] = (int32_t)numbers[i];
    return TN_OK;
}

static tn_status set_distinct(Opening *opening, const char *place, const double *numbers, const double *distinct,
                              int64_t classes) {
    Source *source = opening->source;
    RETURN_IF_FAILED(start_classes(opening, place, classes));
    for (int64_t i = 0; i < classes; i++)
        source->class_names[i] = arena_printf(opening->kept, "%lld", (long long)distinct[i]);
    for (int64_t i = 0; i < source->count; i++) {
        const double *found = bsearch(&numbers[i], distinct, (size_t)classes, sizeof *distinct, compare_numbers);
        source->labels[i] = (int32_t)(found - distinct);
    }
    return TN_OK;
}

/* The place of the 1 in each row, or NULL unless every row is zeros with one 1. */
static double *one_hot_indices(Opening *opening, const double *numbers, int64_t width) {
    double *indices = ARENA_NEW(&opening->scratch, double, opening->source->count);
    for (int64_t row = 0; row < opening->source->count; row++) {
        int64_t ones = 0, zeros = 0;
        for (int64_t i = 0; i < width; i++) {
            zeros += numbers[row * width + i] == 0;
            if (numbers[row * width + i] == 1) {
                indices[row] = (double)i;
                ones++;
            }
        }
        if (ones != 1 || zeros != width - 1)
            return NULL;
    }
    return indices;
}

static tn_status from_rows(Opening *opening, const char *place, const double *numbers, int64_t width) {
    const double *indices = one_hot_indices(opening, numbers, width);
    if (indices)
        return set_indices(opening, place, indices, width);
    if (opening->options->target_kind == TN_TARGET_CLASS)
        return MALFORMED(opening, "%s has %lld values for each example, which aren't a one-hot class", place,
                         (long long)width);
    return set_values(opening, numbers, width);
}

static int64_t sort_distinct(double *numbers, int64_t count) {
    qsort(numbers, (size_t)count, sizeof *numbers, compare_numbers);
    int64_t distinct = 0;
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || numbers[i] != numbers[distinct - 1])
            numbers[distinct++] = numbers[i];
    return distinct;
}

/* Class numbers lie close together and repeat; prices and counts don't. */
static bool look_like_measurements(const double *distinct, int64_t classes, int64_t count) {
    bool sparse = distinct[classes - 1] - distinct[0] > (double)(SPARSE_RATIO * classes);
    return sparse && (classes > FEW_CLASSES || (count >= FEW_EXAMPLES && 2 * classes > count));
}

static tn_status from_whole_numbers(Opening *opening, const char *place, const double *numbers, NumberMeaning meaning) {
    int64_t count = opening->source->count;
    double *distinct = arena_copy(&opening->scratch, numbers, (size_t)count * sizeof *numbers);
    int64_t classes = sort_distinct(distinct, count);
    bool are_indices = distinct[0] >= 0 && distinct[classes - 1] < DATA_MAX_CLASSES;
    if (opening->options->target_kind == TN_TARGET_NONE && meaning != NUMBERS_INDICES &&
        look_like_measurements(distinct, classes, count)) {
        context_notice(opening->context, "%s has %lld different whole numbers, which are taken as values to predict",
                       place, (long long)classes);
        return set_values(opening, numbers, 1);
    }
    if (are_indices && meaning != NUMBERS_NAMES)
        return set_indices(opening, place, numbers, (int64_t)distinct[classes - 1] + 1);
    return set_distinct(opening, place, numbers, distinct, classes);
}

tn_status targets_from_numbers(Opening *opening, const char *place, const double *numbers, int64_t width,
                               NumberMeaning meaning) {
    int64_t fractional = -1;
    for (int64_t i = 0; i < opening->source->count * width; i++) {
        if (!(fabs(numbers[i]) <= FLT_MAX))
            return MALFORMED(opening, "%s: the target of example %lld is %s", place, (long long)(i / width),
                             isnan(numbers[i]) ? "NaN" : "infinite or too large");
        if (fractional < 0 && (numbers[i] != floor(numbers[i]) || fabs(numbers[i]) >= 1e15))
            fractional = i;
    }
    if (opening->options->target_kind == TN_TARGET_VALUES)
        return set_values(opening, numbers, width);
    if (width > 1)
        return from_rows(opening, place, numbers, width);
    if (fractional < 0)
        return from_whole_numbers(opening, place, numbers, meaning);
    if (opening->options->target_kind == TN_TARGET_CLASS)
        return MALFORMED(opening, "%s: the target of example %lld is not a whole number, so it can't be a class", place,
                         (long long)fractional);
    return set_values(opening, numbers, 1);
}

static tn_status names_as_values(Opening *opening, const char *place, const char *const *names) {
    double *numbers = ARENA_NEW(&opening->scratch, double, opening->source->count);
    for (int64_t i = 0, number; i < opening->source->count; i++) {
        if (!parse_whole_number(names[i], &number))
            return MALFORMED(opening, "%s has classes, such as \"%.100s\", and not values to predict", place, names[i]);
        numbers[i] = (double)number;
    }
    return set_values(opening, numbers, 1);
}

void sort_names(const char **names, int count) {
    bool numeric = true;
    for (int64_t i = 0, number; i < count; i++)
        numeric = numeric && parse_whole_number(names[i], &number);
    if (count)
        qsort(names, (size_t)count, sizeof *names, numeric ? compare_numeric_names : compare_names);
}

NameSet sorted_names(Opening *opening, const char *const *names, int64_t count) {
    NameSet found = {.arena = &opening->scratch}, sorted = {.arena = opening->kept};
    for (int64_t i = 0; i < count; i++)
        name_set_add(&found, names[i]);
    sort_names(found.names.at, found.names.count);
    for (int i = 0; i < found.names.count; i++)
        name_set_add(&sorted, found.names.at[i]);
    return sorted;
}

tn_status targets_from_names(Opening *opening, const char *place, const char *const *names) {
    if (opening->options->target_kind == TN_TARGET_VALUES)
        return names_as_values(opening, place, names);
    Source *source = opening->source;
    NameSet sorted = sorted_names(opening, names, source->count);
    RETURN_IF_FAILED(start_classes(opening, place, sorted.names.count));
    source->class_names = sorted.names.at;
    for (int64_t i = 0; i < source->count; i++)
        source->labels[i] = name_set_find(&sorted, names[i]);
    return TN_OK;
}
