#include "data/text/spelling.h"

#include "api/context.h"
#include "data/text/strings.h"
#include "data/text/unicode.h"

enum { LEAST_MERGED_LETTERS = 3 };

const char *plain_spelling(Arena *arena, const char *name) {
    char room[UNICODE_FOLDED_BYTES], *plain = arena_printf(arena, "%s", unicode_fold(name, room)), *end = plain;
    for (const char *c = plain; *c; c++)
        if (*c != ' ' || (end > plain && end[-1] != ' '))
            *end++ = (char)ascii_lower(*c); /* for what couldn't be folded */
    *end = '\0';
    while (end > plain + 1 && (end[-1] == '.' || end[-1] == ' '))
        *--end = '\0';
    int64_t number;
    return parse_whole_number(plain, &number) ? arena_printf(arena, "%lld", (long long)number) : plain;
}

static bool is_short(const char *name) {
    int letters = 0;
    for (; *name; name++)
        letters += (*name & 0xc0) != 0x80;
    return letters < LEAST_MERGED_LETTERS;
}

void settle_spellings(tn_context *context, Arena *arena, const char *place, Spellings *spellings, bool merge) {
    NameTable seen = {.arena = arena};
    const char **names = spellings->names;
    int *most = ARENA_NEW(arena, int, spellings->count + 1), kept = 0;
    bool told[2] = {false, false};
    for (int i = 0; i < spellings->count; i++) {
        const char *name = names[i], *plain = plain_spelling(arena, name);
        int earlier = names_find(&seen, plain), uses = spellings->uses[i];
        bool merges = earlier >= 0 && merge && (!is_short(plain) || is_one_of(plain, "no ok"));
        if (earlier >= 0 && !told[merges])
            context_notice(context, "%s: \"%s\" and \"%s\" are spelled differently, %s", place, names[earlier], name,
                           merges ? "and are taken as one" : "so they count as two; if they are one, spell them alike");
        told[merges] |= earlier >= 0;
        if (earlier < 0)
            names_set(&seen, plain, kept);
        int at = merges ? earlier : kept++;
        spellings->uses[at] = merges ? spellings->uses[at] + uses : uses;
        if (!merges || uses > most[at]) {
            names[at] = name;
            most[at] = uses;
        }
    }
    spellings->count = kept;
}
