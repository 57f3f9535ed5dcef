/* Cells that list several tags: "haze primary", "cat; dog", "['cat', 'dog']". */
#ifndef TENON_DATA_LABELS_TAGS_H
#define TENON_DATA_LABELS_TAGS_H

#include "data/source/source.h"

/* Whether a column's distinct cells are such lists, and not classes or numbers. */
bool cells_are_tags(Opening *opening, const char *column, const char *const *cells, int64_t count);
/* Gives the source a 0 or 1 for each tag that occurs. `cells` has one for each example. */
tn_status targets_from_tags(Opening *opening, const char *place, const char *const *cells);

#endif
