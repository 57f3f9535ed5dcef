/* Turns the labels that a reader found into a source's classes or values. `place` says where they are, in messages. */
#ifndef TENON_DATA_LABELS_TARGETS_H
#define TENON_DATA_LABELS_TARGETS_H

#include "data/source/source.h"
#include "data/text/strings.h"

typedef enum NumberMeaning {
    NUMBERS_INDICES, /* classes count from 0, whether or not each has an example */
    NUMBERS_ANY,     /* the same, unless they look like measurements */
    NUMBERS_NAMES    /* the classes are the numbers that occur, unless they look like measurements */
} NumberMeaning;

/* `numbers` has `width` for each example. */
tn_status targets_from_numbers(Opening *opening, const char *place, const double *numbers, int64_t width,
                               NumberMeaning meaning);
/* By value if all are whole numbers, else bytewise. */
void sort_names(const char **names, int count);
/* The distinct names in that order, in the source's arena. */
NameSet sorted_names(Opening *opening, const char *const *names, int64_t count);
/* The classes are the sorted names. */
tn_status targets_from_names(Opening *opening, const char *place, const char *const *names);

#endif
