#include "data/text/spelling.h"

#include "api/context.h"
#include "data/text/strings.h"
#include "data/text/unicode.h"

const char *plain_spelling(Arena *arena, const char *name) {
    char room[UNICODE_FOLDED_BYTES], *plain = arena_printf(arena, "%s", unicode_fold(name, room)), *end = plain;
    for (; *end; end++)
        *end = (char)ascii_lower(*end); /* for what couldn't be folded */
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
