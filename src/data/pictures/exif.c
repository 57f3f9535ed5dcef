#include "data/pictures/pixels.h"

#ifdef TN_HAVE_EXIF
#include "base/integer.h"

#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

/* libexif takes the data as a JPEG holds it: after this mark, and within one segment. */
static const char mark[6] = "Exif\0";
enum { MOST_BYTES = 0xfff0 };

static long stored_orientation(ExifData *exif) {
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    ExifByteOrder order = exif_data_get_byte_order(exif);
    if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong))
        return (long)exif_get_long(entry->data, order);
    return entry && entry->size >= sizeof(ExifShort) ? exif_get_short(entry->data, order) : 1;
}

int exif_orientation(const unsigned char *tiff, size_t bytes) {
    size_t skipped = bytes >= sizeof mark && memcmp(tiff, mark, sizeof mark) == 0 ? sizeof mark : 0;
    bytes = (size_t)min64((int64_t)(bytes - skipped), MOST_BYTES);
    unsigned char *marked = malloc(sizeof mark + bytes);
    ExifData *exif = marked ? exif_data_new() : NULL;
    long orientation = 1;
    if (exif) {
        memcpy(marked, mark, sizeof mark);
        memcpy(marked + sizeof mark, tiff + skipped, bytes);
        exif_data_unset_option(exif, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
        exif_data_load_data(exif, marked, (unsigned)(sizeof mark + bytes));
        orientation = stored_orientation(exif);
        exif_data_unref(exif);
    }
    free(marked);
    return orientation >= 1 && orientation <= 8 ? (int)orientation : 1;
}

#else
int exif_orientation(const unsigned char *tiff, size_t bytes) {
    (void)tiff, (void)bytes;
    return 0;
}
#endif
