/* A table from names to pointers, in an arena that has an escape. */
#ifndef TENON_FORMATS_ONNX_NAME_MAP_H
#define TENON_FORMATS_ONNX_NAME_MAP_H

#include "base/names.h"

/* Start from {0}. Names are borrowed. */
typedef struct NameMap {
    NameTable table;
    LIST(void *) values;
} NameMap;

/* NULL for a name that isn't there. */
static inline void *name_map_get(const NameMap *map, const char *name) {
    int index = names_find(&map->table, name);
    return index < 0 ? NULL : map->values.at[index];
}

static inline void name_map_set(Arena *arena, NameMap *map, const char *name, void *value) {
    map->table.arena = arena;
    names_set(&map->table, name, map->values.count);
    LIST_PUSH(arena, map->values, value);
}

#endif
