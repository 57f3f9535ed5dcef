/* Holds a part of a set out. Checkpoints depend on which examples are chosen, so that must never change. */
#include "api/context.h"
#include "base/hash.h"
#include "base/integer.h"
#include "data/set.h"

#include <math.h>
#include <stdlib.h>

typedef struct Lot {
    int32_t label;
    uint64_t number;
    int64_t index;
} Lot;

/* Lists `held` examples chosen evenly at random, and then the others, each part in order. */
static void choose_examples(int64_t *order, int64_t count, int64_t held, uint64_t seed) {
    int64_t chosen = 0;
    for (int64_t i = 0; i < count; i++) {
        if ((int64_t)(hash_mix(hash_mix(0, seed), (uint64_t)i) % (uint64_t)(count - i)) < held - chosen)
            order[chosen++] = i;
        else
            order[held + i - chosen] = i;
    }
}

static int compare_lots(const void *a, const void *b) {
    const Lot *x = a, *y = b;
    if (x->label != y->label)
        return x->label < y->label ? -1 : 1;
    return x->number != y->number ? (x->number < y->number ? -1 : 1) : (x->index > y->index) - (x->index < y->index);
}

/* Likewise, at even steps through the examples, shuffled within their classes. False if memory lacks. */
static bool choose_by_class(const tn_data *data, int64_t *order, int64_t held, uint64_t seed) {
    int64_t count = data->count;
    Lot *lots = calloc((size_t)count, sizeof *lots);
    bool *is_held = calloc((size_t)count, sizeof *is_held), enough = lots && is_held;
    for (int64_t i = 0; enough && i < count; i++)
        lots[i] = (Lot){data->source->labels[set_source_index(data, i)], hash_mix(hash_mix(0, seed), (uint64_t)i), i};
    if (enough)
        qsort(lots, (size_t)count, sizeof *lots, compare_lots);
    for (int64_t i = 0; enough && i < held; i++)
        is_held[lots[(2 * i + 1) * count / (2 * held)].index] = true;
    for (int64_t i = 0, chosen = 0; enough && i < count; i++) {
        order[is_held[i] ? chosen : held + i - chosen] = i;
        chosen += is_held[i];
    }
    free(lots);
    free(is_held);
    return enough;
}

static tn_status split(const tn_data *data, double fraction, uint64_t seed, bool by_class, tn_data **rest,
                       tn_data **held_out) {
    if (!data)
        return TN_ERROR_ARGUMENT;
    Error *error = context_error(data->context);
    if (!rest || !held_out || !(fraction > 0 && fraction < 1))
        return error_set(error, TN_ERROR_ARGUMENT, "a split needs a fraction between 0 and 1, and two results");
    *rest = *held_out = NULL;
    if (data->count < 2)
        return error_set(error, TN_ERROR_ARGUMENT, "%s has one example, too few to hold any out", data->source->path);
    int64_t held = clamp64(llround(fraction * (double)data->count), 1, data->count - 1);
    int64_t *order = calloc((size_t)data->count, sizeof *order);
    if (!order || (by_class && !choose_by_class(data, order, held, seed))) {
        free(order);
        return error_out_of_memory(error);
    }
    if (!by_class)
        choose_examples(order, data->count, held, seed);
    *held_out = tn_data_subset(data, order, held);
    *rest = tn_data_subset(data, order + held, data->count - held);
    free(order);
    if (*held_out && *rest) {
        (*rest)->is_stratified = by_class;
        return TN_OK;
    }
    tn_data_free(*held_out);
    tn_data_free(*rest);
    *rest = *held_out = NULL;
    return TN_ERROR_MEMORY;
}

tn_status tn_data_split(const tn_data *data, double fraction, uint64_t seed, tn_data **rest, tn_data **held_out) {
    return split(data, fraction, seed, false, rest, held_out);
}

tn_status set_split_by_class(const tn_data *data, double fraction, uint64_t seed, tn_data **rest, tn_data **held_out) {
    return split(data, fraction, seed, true, rest, held_out);
}
