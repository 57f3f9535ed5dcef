#include "host/selection.h"

#include "graph/scalar.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int64_t order_key(const void *data, tn_dtype type, int64_t index) {
    Scalar value;
    size_t size = tn_dtype_size(type);
    scalars_load(memcpy(&(max_align_t){0}, (const char *)data + (size_t)index * size, size), type, 0, &value, 1);
    if (!type_is_real(type))
        return value.integer;
    int64_t bits;
    memcpy(&bits, &value.real, sizeof bits);
    return isnan(value.real) ? INT64_MAX : bits < 0 ? -(bits & INT64_MAX) : bits;
}

int64_t find_non_zero(const void *data, tn_dtype type, int64_t size, int64_t *positions) {
    bool is_bytes = tn_dtype_size(type) == 1; /* as masks are, which can be large */
    int64_t count = 0;
    for (int64_t i = 0; i < size; i++) {
        if (!(is_bytes ? ((const unsigned char *)data)[i] : order_key(data, type, i)))
            continue;
        if (positions)
            positions[count] = i;
        count++;
    }
    return count;
}

void list_coordinates(const int64_t *positions, int64_t count, tn_dims shape, bool by_axis, int64_t *coordinates) {
    for (int64_t i = 0; i < count; i++) {
        int64_t rest = positions[i];
        for (int axis = shape.count - 1; axis >= 0; axis--) {
            coordinates[by_axis ? axis * count + i : i * shape.count + axis] = rest % shape.at[axis];
            rest /= shape.at[axis];
        }
    }
}

/* ---- Distinct rows ---- */

typedef struct Row {
    const int64_t *keys;
    int64_t width, position;
} Row;

static int compare_keys(const Row *a, const Row *b) {
    for (int64_t i = 0; i < a->width; i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] < b->keys[i] ? -1 : 1;
    return 0;
}

static int compare_rows(const void *left, const void *right) {
    const Row *a = left, *b = right;
    int order = compare_keys(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

void find_distinct(Arena *arena, const int64_t *keys, int64_t rows, int64_t width, bool sorted, Distinct *found) {
    Row *order = ARENA_NEW(arena, Row, rows + 1);
    for (int64_t i = 0; i < rows; i++)
        order[i] = (Row){keys + i * width, width, i};
    qsort(order, (size_t)rows, sizeof *order, compare_rows);
    int64_t *leaders = ARENA_NEW(arena, int64_t, rows);
    for (int64_t i = 0, start = 0; i < rows; i++) {
        start = compare_keys(&order[start], &order[i]) ? i : start;
        leaders[order[i].position] = order[start].position;
    }
    /* In either order, the first of equal rows comes before the others. */
    for (int64_t i = 0; i < rows; i++) {
        int64_t position = sorted ? order[i].position : i, leader = leaders[position];
        if (leader == position) {
            found->firsts[found->count] = position;
            found->groups[position] = found->count++;
        }
        found->groups[position] = found->groups[leader];
        found->sizes[found->groups[position]]++;
    }
}

/* ---- Non-maximum suppression ---- */

/* The largest first; of equals, the earliest. */
static int compare_candidates(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    if (a->key != b->key)
        return a->key > b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Each step is rounded, so that an overlap right at the limit falls as it does in other libraries. */
static double rounded(const Suppression *rules, double value) {
    return rules->in_f64 ? value : (float)value;
}

static double area(const Suppression *rules, double width, double height) {
    return rounded(rules, rounded(rules, width) * rounded(rules, height));
}

/* A box that is empty, or has a NaN, overlaps nothing. */
static bool overlaps(const Suppression *rules, const double *a, const double *b) {
    double sides[2];
    for (int axis = 0; axis < 2; axis++) {
        sides[axis] = (a[axis + 2] < b[axis + 2] ? a : b)[axis + 2] - (a[axis] > b[axis] ? a : b)[axis];
        if (!(sides[axis] > 0))
            return false;
    }
    double common = area(rules, sides[0], sides[1]);
    double both = rounded(rules, area(rules, a[2] - a[0], a[3] - a[1]) + area(rules, b[2] - b[0], b[3] - b[1]));
    return rounded(rules, common / rounded(rules, both - common)) > rules->overlap_limit;
}

int64_t suppress_overlaps(const Suppression *rules, Candidate *candidates, int64_t count) {
    int64_t kept = 0;
    qsort(candidates, (size_t)count, sizeof *candidates, compare_candidates);
    for (int64_t i = 0; i < count && kept < rules->most; i++) {
        bool apart = true;
        for (int64_t j = 0; j < kept && apart; j++)
            apart =
                !overlaps(rules, rules->boxes + 4 * candidates[i].position, rules->boxes + 4 * candidates[j].position);
        if (apart)
            candidates[kept++] = candidates[i];
    }
    return kept;
}
