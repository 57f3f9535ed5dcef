/* Turns the labels that a reader found into a source's classes or values. `place` says where they are, in messages. */
#ifndef TENON_DATA_TARGETS_H
#define TENON_DATA_TARGETS_H

#include "data/source.h"

typedef enum NumberMeaning {
    NUMBERS_INDICES, /* classes count from 0, whether or not each has an example */
    NUMBERS_ANY,     /* the same, unless they look like measurements */
    NUMBERS_NAMES    /* the classes are the numbers that occur, unless they look like measurements */
} NumberMeaning;

/* `numbers` has `width` for each example. */
tn_status targets_from_numbers(Opening *opening, const char *place, const double *numbers, int64_t width,
                               NumberMeaning meaning);
/* The classes are the distinct names in order: by value if all are whole numbers, else bytewise. */
tn_status targets_from_names(Opening *opening, const char *place, const char *const *names);

#endif
