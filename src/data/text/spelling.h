/* Names that are written differently but probably mean the same, as "Café", "café." and macOS's decomposed "café". */
#ifndef TENON_DATA_TEXT_SPELLING_H
#define TENON_DATA_TEXT_SPELLING_H

#include "data/text/strings.h"
#include "tenon/context.h"

/* One form for all such spellings. "07" becomes "7". */
const char *plain_spelling(Arena *arena, const char *name);

typedef struct Spellings {
    const char **names;
    int *uses; /* of each name */
    int count;
} Spellings;

/* With `merge`, leaves only the commonest spelling of each name, with the uses of all. Short names stay apart, since
 * "a" and "A" may well differ. A notice tells of the first pair that is merged, and of the first that isn't. The arena
 * has an escape. */
void settle_spellings(tn_context *context, Arena *arena, const char *place, Spellings *spellings, bool merge);

#endif
