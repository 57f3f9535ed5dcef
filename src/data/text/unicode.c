#include "data/text/unicode.h"

#include "base/integer.h"

#ifdef TN_HAVE_ICU
#include <stdlib.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>

/* ICU is certain of UTF-8 only from the fourth character beyond ASCII, so it is shown the sample that often. */
enum { SAMPLE_COPIES = 4, CERTAIN = 100 };

Encoding unicode_detect(const unsigned char *bytes, size_t length) {
    char *sample = malloc(SAMPLE_COPIES * length + 1);
    if (!sample)
        return (Encoding){0};
    for (size_t i = 0; i < SAMPLE_COPIES; i++)
        memcpy(sample + i * length, bytes, length);
    UErrorCode status = U_ZERO_ERROR;
    UCharsetDetector *detector = ucsdet_open(&status);
    ucsdet_setText(detector, sample, (int32_t)(SAMPLE_COPIES * length), &status);
    const UCharsetMatch *match = ucsdet_detect(detector, &status);
    Encoding encoding = {0};
    if (match)
        encoding = (Encoding){ucsdet_getName(match, &status), ucsdet_getConfidence(match, &status) < CERTAIN};
    ucsdet_close(detector);
    free(sample);
    return encoding;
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
               : error_set(error, TN_ERROR_FORMAT, "ICU can't read the encoding \"%.60s\" (%s); see --encoding",
                           encoding, u_errorName(status));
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
Encoding unicode_detect(const unsigned char *bytes, size_t length) {
    (void)bytes, (void)length;
    return (Encoding){0};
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
