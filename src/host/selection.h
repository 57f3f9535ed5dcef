/* Choices whose number depends on the data, for the array API and the ONNX importer. Arenas must have an escape. */
#ifndef TENON_HOST_SELECTION_H
#define TENON_HOST_SELECTION_H

#include "base/arena.h"
#include "tenon/array.h"

/* An integer that sorts as the element does: 0 for either zero, and one above all for any NaN. `data` may be
 * unaligned, here and in the next. */
int64_t order_key(const void *data, tn_dtype type, int64_t index);

/* Lists the positions of the non-zero elements, unless `positions` is NULL, and returns their number. */
int64_t find_non_zero(const void *data, tn_dtype type, int64_t size, int64_t *positions);
/* Turns row-major positions in `shape` into coordinates: [count, rank], or with `by_axis` [rank, count]. */
void list_coordinates(const int64_t *positions, int64_t count, tn_dims shape, bool by_axis, int64_t *coordinates);

/* The caller brings the lists, zeroed, with room for all rows. */
typedef struct Distinct {
    int64_t count;
    int64_t *firsts, *sizes; /* of each group of equal rows: its first row, and its number of rows */
    int64_t *groups;         /* of each row */
} Distinct;

/* Groups `rows` rows of `width` keys. The groups ascend if `sorted`, and else are in the order of their first rows. */
void find_distinct(Arena *arena, const int64_t *keys, int64_t rows, int64_t width, bool sorted, Distinct *found);

typedef struct Candidate {
    int64_t key, position; /* of its score, and of its box */
} Candidate;

typedef struct Suppression {
    const double *boxes; /* four numbers each: the low corner, then the high one */
    bool in_f64;         /* else overlaps are found in f32 */
    double overlap_limit;
    int64_t most;
} Suppression;

/* Leaves the candidates that are kept at the start, by falling score, and returns their number. */
int64_t suppress_overlaps(const Suppression *rules, Candidate *candidates, int64_t count);

#endif
