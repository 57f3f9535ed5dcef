#include "graph/history.h"

#include "base/integer.h"

#include <stdlib.h>

History *history_create(const Structure *structure) {
    History *history = calloc(1, sizeof *history);
    if (!history)
        return NULL;
    history->skeleton = structure->skeleton;
    history->numbers = calloc((size_t)structure->numbers.count + 1, sizeof(Number));
    history->axes = calloc((size_t)structure->axes + 1, sizeof(int));
    if (!history->numbers || !history->axes) {
        history_free(history);
        return NULL;
    }
    for (int i = 0; i < structure->numbers.count; i++)
        history->numbers[i].value = number_of(structure->numbers.at[i]);
    return history;
}

void history_free(History *history) {
    free(history->numbers);
    free(history->axes);
    free(history->lengths);
    free(history);
}

static Length changed_to(const History *history, int old, int64_t value) {
    if (!history->length_count)
        return (Length){value, value, 0};
    Length length = history->lengths[old];
    if (value != length.value)
        length.changes = hash_mix(length.changes, (uint64_t)(value - length.value)) | 1;
    return (Length){value, max64(value, length.largest), length.changes};
}

/* A Length splits where its axes now differ. Lengths are numbered as they are met, so the numbers depend on the
 * partition alone. */
static void note_lengths(Arena *arena, History *history, const Structure *structure) {
    LIST(Length) lengths = {0};
    LIST(int) siblings = {0}; /* 1 more than the number of the part before, of the same old Length */
    int *parts = ARENA_NEW(arena, int, history->length_count + 1), *axes = ARENA_NEW(arena, int, structure->axes);
    for (int i = 0, axis = 0; i < structure->nodes.count; i++) {
        const tn_dims *shape = &structure->nodes.at[i]->shape;
        for (int own = 0; own < shape->count; own++, axis++) {
            int old = history->axes[axis], part = parts[old];
            while (part && lengths.at[part - 1].value != shape->at[own])
                part = siblings.at[part - 1];
            if (!part) {
                LIST_PUSH(arena, siblings, parts[old]);
                LIST_PUSH(arena, lengths, changed_to(history, old, shape->at[own]));
                part = parts[old] = lengths.count;
            }
            axes[axis] = part - 1;
        }
    }
    if (!lengths.count)
        return;
    Length *kept = realloc(history->lengths, (size_t)lengths.count * sizeof *kept);
    if (!kept)
        longjmp(*arena->escape, 1);
    history->lengths = memcpy(kept, lengths.at, (size_t)lengths.count * sizeof *kept);
    history->length_count = lengths.count;
    memcpy(history->axes, axes, (size_t)structure->axes * sizeof *axes);
}

static int position_among_first(const History *history, Key key) {
    int position = 0;
    while (position < history->first_count && !keys_equal(history->first[position], key))
        position++;
    return position;
}

void history_note(Arena *arena, History *history, const Structure *structure) {
    if (!history->first_count || !keys_equal(history->latest, structure->key))
        note_lengths(arena, history, structure);
    history->latest = structure->key;
    if (history->first_count < FIRST_SHAPES && position_among_first(history, structure->key) == history->first_count)
        history->first[history->first_count++] = structure->key;
    for (int i = 0; i < structure->numbers.count; i++)
        history->numbers[i].varies |= history->numbers[i].value.integer != number_of(structure->numbers.at[i]).integer;
}

/* Where most arrays keep their shape, it is one net that meets other data. Otherwise it may be another net, or just the
 * same formula in another place, and only many shapes show a need. */
bool history_wants_bounds(const History *history, const Structure *structure) {
    int varying = 0;
    for (int i = 0, axis = 0; i < structure->nodes.count; i++) {
        const Node *node = structure->nodes.at[i];
        bool varies = false;
        for (int own = 0; own < node->shape.count; own++, axis++)
            varies |= history->lengths[history->axes[axis]].changes != 0;
        varying += varies && node->op == OP_STORED;
    }
    return position_among_first(history, structure->key) >= (2 * varying <= structure->stored.count ? 1 : FIRST_SHAPES);
}
