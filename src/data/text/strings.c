#include "data/text/strings.h"

#include "base/number.h"
#include "base/text.h"

#include <string.h>

enum { MOST_NAMES_QUOTED = 12, MOST_DIGITS = 15 };

bool starts_ignoring_case(const char *text, const char *start) {
    for (; *start; text++, start++)
        if (ascii_lower(*text) != ascii_lower(*start))
            return false;
    return true;
}

bool same_ignoring_case(const char *a, const char *b) {
    return starts_ignoring_case(a, b) && a[strlen(b)] == '\0';
}

bool ends_ignoring_case(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && starts_ignoring_case(text + strlen(text) - strlen(end), end);
}

bool is_one_of(const char *text, const char *words) {
    while (*words) {
        size_t length = strcspn(words, " "), same = 0;
        while (same < length && ascii_lower(text[same]) == ascii_lower(words[same]))
            same++;
        if (same == length && text[length] == '\0')
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

char *replace_last(Arena *arena, const char *text, const char *old, const char *replacement) {
    const char *last = NULL;
    for (const char *next = text; *next; next++)
        if (starts_ignoring_case(next, old))
            last = next;
    return last ? arena_printf(arena, "%.*s%s%s", (int)(last - text), text, replacement, last + strlen(old)) : NULL;
}

bool parse_whole_number(const char *text, int64_t *number) {
    *number = 0;
    return strlen(text + (*text == '-' || *text == '+')) <= MOST_DIGITS && integer_parse(text, number);
}

bool number_after(Arena *arena, const char *text, const char *key, int64_t *number) {
    const char *found = strstr(text, key), *digits = found ? found + strlen(key) : "";
    return parse_whole_number(arena_printf(arena, "%.*s", (int)strspn(digits, "0123456789"), digits), number);
}

const char *quote_names(Arena *arena, const char *const *names, int64_t count) {
    Text text = {.arena = arena};
    for (int64_t i = 0; i < count && i < MOST_NAMES_QUOTED; i++)
        text_printf(&text, "%s\"%.40s\"", i ? ", " : "", names[i]);
    if (count > MOST_NAMES_QUOTED)
        text_printf(&text, " and %lld more", (long long)count - MOST_NAMES_QUOTED);
    return count ? text_string(&text) : "none";
}

static bool is_separator(char c) {
#ifdef _WIN32
    return c == '/' || c == '\\';
#else
    return c == '/';
#endif
}

char *path_in(Arena *arena, const char *folder, const char *name) {
    bool closed = *folder == '\0' || is_separator(folder[strlen(folder) - 1]);
    return arena_printf(arena, "%s%s%s", folder, closed ? "" : "/", name);
}

const char *path_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !is_separator(name[-1]))
        name--;
    return name;
}

char *path_beside(Arena *arena, const char *path, const char *name) {
    return arena_printf(arena, "%.*s%s", (int)(path_name(path) - path), path, name);
}

int name_set_find(const NameSet *set, const char *name) {
    return names_find(&set->numbers, name);
}

int name_set_add(NameSet *set, const char *name) {
    int number = names_find(&set->numbers, name);
    if (number >= 0)
        return number;
    const char *copy = arena_copy(set->arena, name, strlen(name) + 1);
    set->numbers.arena = set->arena;
    names_set(&set->numbers, copy, set->names.count);
    LIST_PUSH(set->arena, set->names, copy);
    return set->names.count - 1;
}
