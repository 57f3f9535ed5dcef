/* Names that are written differently but probably mean the same, as "Café", "café." and macOS's decomposed "café". */
#ifndef TENON_DATA_TEXT_SPELLING_H
#define TENON_DATA_TEXT_SPELLING_H

#include "data/source/source.h"

/* One form for all such spellings. "07" becomes "7". */
const char *plain_spelling(Arena *arena, const char *name);
/* Gives a notice if two of the names have one plain spelling. */
void warn_of_similar_names(Opening *opening, const char *place, const char *const *names, int count);

#endif
