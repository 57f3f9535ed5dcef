/* Takes a part of a set that stands for the whole. */
#include "api/context.h"
#include "base/integer.h"
#include "data/set.h"

#include <math.h>
#include <stdlib.h>

typedef struct Tally {
    int64_t all, among_first, seen;
} Tally;

typedef struct Candidate {
    double rank; /* in its class, from 0 to 1 */
    int64_t index;
} Candidate;

static int32_t label_at(const tn_data *data, int64_t index) {
    return data->source->labels[set_source_index(data, index)];
}

/* Classes come in long runs, or the first examples are further from their shares than chance allows. */
static bool classes_are_sorted(const tn_data *data, int64_t count, Tally *tallies) {
    double total = (double)data->count, runs = 1, runs_by_chance = total, classes = 0;
    for (int64_t i = 0; i < data->count; i++) {
        tallies[label_at(data, i)].all++;
        tallies[label_at(data, i)].among_first += i < count;
        runs += i > 0 && label_at(data, i) != label_at(data, i - 1);
    }
    for (const Tally *tally = tallies; tally < tallies + data->source->target_size; tally++) {
        double share = (double)tally->all / total, expected = share * (double)count;
        if (fabs((double)tally->among_first - expected) > 5 * sqrt(expected * (1 - share)) + 2)
            return true;
        runs_by_chance -= share * (double)(tally->all - 1);
        classes += tally->all > 0;
    }
    return classes > 1 && classes < total && (runs == classes || 2 * runs <= runs_by_chance);
}

static bool values_are_sorted(const tn_data *data) {
    const Source *source = data->source;
    bool rises = false, falls = false;
    for (int64_t i = 1; i < data->count; i++) {
        float step = source->values[set_source_index(data, i) * source->target_size] -
                     source->values[set_source_index(data, i - 1) * source->target_size];
        rises |= step > 0;
        falls |= step < 0;
    }
    return rises != falls;
}

static int compare_indices(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static int compare_candidates(const void *a, const void *b) {
    const Candidate *x = a, *y = b;
    return x->rank != y->rank ? (x->rank > y->rank) - (x->rank < y->rank) : compare_indices(&x->index, &y->index);
}

/* The first of each class, in proportion; no class gets a second before all have one. */
static void choose_by_class(const tn_data *data, Tally *tallies, int64_t *chosen, int64_t count, Arena *arena) {
    Candidate *candidates = ARENA_NEW(arena, Candidate, data->count);
    for (int64_t i = 0; i < data->count; i++) {
        Tally *tally = &tallies[label_at(data, i)];
        candidates[i] = (Candidate){(double)tally->seen++ / (double)tally->all, i};
    }
    qsort(candidates, (size_t)data->count, sizeof *candidates, compare_candidates);
    for (int64_t i = 0; i < count; i++)
        chosen[i] = candidates[i].index;
    qsort(chosen, (size_t)count, sizeof *chosen, compare_indices);
}

typedef struct Limit {
    const tn_data *data;
    int64_t count;
    tn_data *part;
} Limit;

static tn_status take_part(Arena *arena, void *argument) {
    Limit *limit = argument;
    const tn_data *data = limit->data;
    const Source *source = data->source;
    int64_t count = limit->count, *chosen = NULL;
    Tally *tallies = source->labels ? ARENA_NEW(arena, Tally, source->target_size) : NULL;
    if (tallies ? classes_are_sorted(data, count, tallies) : source->values && values_are_sorted(data)) {
        chosen = ARENA_NEW(arena, int64_t, count);
        for (int64_t i = 0; i < count; i++)
            chosen[i] = (2 * i + 1) * data->count / (2 * count);
        if (tallies)
            choose_by_class(data, tallies, chosen, count, arena);
        context_notice(data->context, "%s is sorted by %s, so the %lld examples are taken from all through it",
                       source->path, tallies ? "class" : "its targets", (long long)count);
    }
    tn_data *part = limit->part = tn_data_subset(data, chosen, count);
    if (!part || !chosen)
        return TN_OK;
    part->leading = calloc((size_t)count, sizeof *part->leading);
    if (!part->leading)
        return error_out_of_memory(context_error(data->context));
    for (int64_t i = 0; i < count; i++)
        part->leading[i] = set_source_index(data, i);
    return TN_OK;
}

tn_data *tn_data_limit(const tn_data *data, int64_t count) {
    if (!data || count < 1 || count >= data->count)
        return tn_data_subset(data, NULL, min64(count, tn_data_count(data)));
    Limit limit = {data, count, NULL};
    if (!arena_call(take_part, &limit, context_error(data->context)))
        return limit.part;
    tn_data_free(limit.part);
    return NULL;
}
