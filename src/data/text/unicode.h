/* Encodings and spellings, by ICU. A build without it knows only UTF-8, and folds nothing. */
#ifndef TENON_DATA_TEXT_UNICODE_H
#define TENON_DATA_TEXT_UNICODE_H

#include "base/error.h"

#include <string.h>

/* The most bytes of UTF-8 that one byte becomes; and the room for a folded text. */
enum { UNICODE_GROWTH = 3, UNICODE_FOLDED_BYTES = 1024 };

typedef struct Encoding {
    const char *name; /* NULL if unknown */
    bool is_guess;
} Encoding;
Encoding unicode_detect(const unsigned char *bytes, size_t length);

typedef struct Decoded {
    size_t length; /* of the text */
    size_t left;   /* bytes at the end, which start a character and must be given again */
} Decoded;
/* Writes UTF-8 into `room` bytes, without a terminator. What is no character becomes U+FFFD. */
tn_status unicode_decode(const char *encoding, const unsigned char *bytes, size_t length, char *text, size_t room,
                         Decoded *decoded, Error *error);

/* One form for all cases, widths and encodings of accents: NFKC_Casefold. Gives `text` itself if it is too long for
 * `room`, or isn't UTF-8. */
const char *unicode_fold(const char *text, char room[UNICODE_FOLDED_BYTES]);

/* The same, but only for a text with the full-width digits and signs that East Asian keyboards type. */
static inline const char *unicode_narrow(const char *text, char room[UNICODE_FOLDED_BYTES]) {
    return strstr(text, "\xef\xbc") ? unicode_fold(text, room) : text;
}

#endif
