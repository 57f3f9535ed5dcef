/* Names and paths. Case is that of ASCII, whatever the locale. */
#ifndef TENON_DATA_TEXT_STRINGS_H
#define TENON_DATA_TEXT_STRINGS_H

#include "base/names.h"

static inline bool ascii_is_digit(int c) {
    return c >= '0' && c <= '9';
}
static inline int ascii_lower(int c) {
    return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
}

bool same_ignoring_case(const char *a, const char *b);
bool starts_ignoring_case(const char *text, const char *start);
bool ends_ignoring_case(const char *text, const char *end);
/* Whether `text` is one of `words`, which have spaces between them. */
bool is_one_of(const char *text, const char *words);
/* `text` with its last `old` replaced, or NULL if it has none. */
char *replace_last(Arena *arena, const char *text, const char *old, const char *replacement);
/* Reads all of `text` as a whole number of up to 15 digits. */
bool parse_whole_number(const char *text, int64_t *number);
/* Reads the whole number that follows `key` in `text`. */
bool number_after(Arena *arena, const char *text, const char *key, int64_t *number);
/* The first few names, quoted, for a message. */
const char *quote_names(Arena *arena, const char *const *names, int64_t count);

char *path_in(Arena *arena, const char *folder, const char *name);
/* The part after the last separator. */
const char *path_name(const char *path);
/* The path of `name` in the folder of `path`. */
char *path_beside(Arena *arena, const char *path, const char *name);

/* Distinct strings, numbered in the order that they were added. Start from {.arena = one with an escape}. */
typedef struct NameSet {
    Arena *arena;
    LIST(const char *) names;
    NameTable numbers;
} NameSet;

/* The name's number, or -1. */
int name_set_find(const NameSet *set, const char *name);
/* The name's number, after adding a copy if it is new. */
int name_set_add(NameSet *set, const char *name);

#endif
