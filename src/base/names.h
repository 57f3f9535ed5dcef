/* A hash table from strings to indices, in an arena. */
#ifndef TENON_BASE_NAMES_H
#define TENON_BASE_NAMES_H

#include "base/arena.h"

/* Start from {.arena = ...}. */
typedef struct NameTable {
    Arena *arena;
    struct NameEntry *entries;
    size_t count, capacity;
} NameTable;

/* The name's index, or -1. */
int names_find(const NameTable *table, const char *name);
/* Sets or replaces it. `name` must last as long as the table. False if an arena without an escape runs out. */
bool names_set(NameTable *table, const char *name, int index);

#endif
