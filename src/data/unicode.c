#include "data/unicode.h"

#include "base/integer.h"

#ifdef TN_HAVE_ICU
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>

/* ICU tells other code pages apart by the language of a text, and a table has too few words for that. It gives any
 * bytes a confidence of 10 as UTF-16, and 10 more for each Latin character. */
static const struct {
    const char *name;
    int least_confidence;
} encodings[] = {{"UTF-8", 1}, {"UTF-16LE", 30}, {"UTF-16BE", 30}, {"UTF-32LE", 30}, {"UTF-32BE", 30}};

static const char *accepted_encoding(const UCharsetMatch *match, UErrorCode *status) {
    for (int i = 0; i < COUNT_OF(encodings); i++)
        if (ucsdet_getConfidence(match, status) >= encodings[i].least_confidence &&
            strcmp(ucsdet_getName(match, status), encodings[i].name) == 0)
            return encodings[i].name;
    return NULL;
}

static bool is_ascii(const unsigned char *bytes, size_t length) {
    unsigned char bits = 0;
    for (size_t i = 0; i < length; i++)
        bits |= bytes[i];
    return bits < 0x80 && !memchr(bytes, 0, length);
}

const char *unicode_detect(const unsigned char *bytes, size_t length) {
    if (is_ascii(bytes, length))
        return NULL;
    UErrorCode status = U_ZERO_ERROR;
    UCharsetDetector *detector = ucsdet_open(&status);
    int32_t count = 0;
    ucsdet_setText(detector, (const char *)bytes, (int32_t)length, &status);
    const UCharsetMatch **matches = ucsdet_detectAll(detector, &count, &status);
    const char *encoding = NULL;
    for (int i = 0; matches && i < count && !encoding; i++)
        encoding = accepted_encoding(matches[i], &status);
    ucsdet_close(detector);
    return encoding ? encoding : LEGACY_ENCODING;
}

tn_status unicode_decode(const char *encoding, const unsigned char *bytes, size_t length, char *text, size_t room,
                         Decoded *decoded, Error *error) {
    UErrorCode status = U_ZERO_ERROR;
    UConverter *from = ucnv_open(encoding, &status), *to = ucnv_open("UTF-8", &status);
    UChar pivot[1024], *pivot_next = pivot, *pivot_end = pivot;
    const char *next = (const char *)bytes;
    char *end = text;
    ucnv_convertEx(to, from, &end, text + room, &next, next + length, pivot, &pivot_next, &pivot_end,
                   pivot + COUNT_OF(pivot), true, false, &status);
    *decoded = (Decoded){(size_t)(end - text), (size_t)max64(ucnv_toUCountPending(from, &status), 0)};
    ucnv_close(from);
    ucnv_close(to);
    return U_SUCCESS(status)
               ? TN_OK
               : error_set(error, TN_ERROR_FORMAT, "ICU can't read %s: %s", encoding, u_errorName(status));
}

const char *unicode_fold(const char *text, char room[UNICODE_FOLDED_BYTES]) {
    UErrorCode status = U_ZERO_ERROR;
    UChar given[UNICODE_FOLDED_BYTES], folded[UNICODE_FOLDED_BYTES];
    int32_t length = 0;
    const UNormalizer2 *normalizer = unorm2_getNFKCCasefoldInstance(&status);
    u_strFromUTF8(given, COUNT_OF(given), &length, text, -1, &status);
    length = unorm2_normalize(normalizer, given, length, folded, COUNT_OF(folded), &status);
    u_strToUTF8(room, UNICODE_FOLDED_BYTES, &length, folded, length, &status);
    return U_SUCCESS(status) && length < UNICODE_FOLDED_BYTES ? room : text;
}

#else
const char *unicode_detect(const unsigned char *bytes, size_t length) {
    (void)bytes, (void)length;
    return NULL;
}

tn_status unicode_decode(const char *encoding, const unsigned char *bytes, size_t length, char *text, size_t room,
                         Decoded *decoded, Error *error) {
    (void)encoding, (void)bytes, (void)length, (void)text, (void)room, (void)decoded;
    return error_built_without(error, "ICU");
}

const char *unicode_fold(const char *text, char room[UNICODE_FOLDED_BYTES]) {
    (void)room;
    return text;
}
#endif
