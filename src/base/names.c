#include "base/names.h"

#include "base/hash.h"

typedef struct NameEntry {
    const char *name;
    int index;
} NameEntry;

/* The name's entry, or the empty one where it would go. */
static NameEntry *locate(const NameTable *table, const char *name) {
    size_t mask = table->capacity - 1, at = (size_t)hash_string(0, name) & mask;
    while (table->entries[at].name && strcmp(table->entries[at].name, name) != 0)
        at = (at + 1) & mask;
    return &table->entries[at];
}

static bool grow(NameTable *table) {
    NameTable larger = *table;
    larger.capacity = table->capacity ? 2 * table->capacity : 16;
    larger.entries = ARENA_NEW(table->arena, NameEntry, larger.capacity);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].name)
            *locate(&larger, table->entries[i].name) = table->entries[i];
    *table = larger;
    return true;
}

int names_find(const NameTable *table, const char *name) {
    const NameEntry *entry = table->capacity ? locate(table, name) : NULL;
    return entry && entry->name ? entry->index : -1;
}

bool names_set(NameTable *table, const char *name, int index) {
    if (2 * table->count >= table->capacity && !grow(table))
        return false;
    NameEntry *entry = locate(table, name);
    table->count += !entry->name;
    *entry = (NameEntry){name, index};
    return true;
}
