#include "data/spelling.h"

#include "api/context.h"
#include "data/strings.h"

#include <string.h>

/* Writes a letter from U+00C0 to U+00FF in lower case, with its accent as a character of its own. */
static int decompose(unsigned char second_byte, char *to) {
    static const char letters[] = "aaaaaa ceeeeiiii nooooo  uuuuy y";
    static const unsigned char accents[] = {0x00, 0x01, 0x02, 0x03, 0x08, 0x0a, 0,    0x27, 0x00, 0x01, 0x02,
                                            0x08, 0x00, 0x01, 0x02, 0x08, 0,    0x03, 0x00, 0x01, 0x02, 0x03,
                                            0x08, 0,    0,    0x00, 0x01, 0x02, 0x08, 0x01, 0,    0x08};
    int index = second_byte & 0x1f;
    if (letters[index] == ' ' || second_byte == 0x9f)
        return utf8_encode(0xc0U + (second_byte & 0x3f), to);
    *to = letters[index];
    return 1 + utf8_encode(0x300U + accents[index], to + 1);
}

const char *plain_spelling(Arena *arena, const char *name) {
    char *plain = arena_alloc(arena, strlen(name) + 1, 2), *end = plain;
    for (const unsigned char *next = (const unsigned char *)name; *next;) {
        int wide = next[0] == 0xef && (next[1] & 0xfe) == 0xbc && next[2] ? (next[1] & 1) << 6 | (next[2] & 0x3f) : 0;
        if (wide >= 1 && wide <= '~' - ' ') {
            *end++ = (char)ascii_lower(' ' + wide);
            next += 3;
        } else if (next[0] == 0xc3 && (next[1] & 0xc0) == 0x80) {
            end += decompose(next[1], end);
            next += 2;
        } else {
            *end++ = (char)ascii_lower(*next++);
        }
    }
    while (end > plain + 1 && (end[-1] == '.' || end[-1] == ' '))
        *--end = '\0';
    int64_t number;
    return parse_whole_number(plain, &number) ? arena_printf(arena, "%lld", (long long)number) : plain;
}

void warn_of_similar_names(Opening *opening, const char *place, const char *const *names, int count) {
    NameTable seen = {.arena = &opening->scratch};
    for (int i = 0; i < count; i++) {
        const char *plain = plain_spelling(&opening->scratch, names[i]);
        int earlier = names_find(&seen, plain);
        if (earlier >= 0) {
            context_notice(opening->context, "%s: \"%s\" and \"%s\" are spelled differently, so they count as two",
                           place, names[earlier], names[i]);
            return;
        }
        names_set(&seen, plain, i);
    }
}
