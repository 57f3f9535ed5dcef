/* What the decoders and the resizer share. */
#ifndef TENON_DATA_PICTURES_PIXELS_H
#define TENON_DATA_PICTURES_PIXELS_H

#include "data/pictures/image.h"

/* Bytes after the last pixel that the resizer may read. */
enum { PIXELS_SLACK = 32 };

/* An image as stored, with the planes of each pixel together. */
typedef struct Pixels {
    unsigned char *data; /* from pixels_allocate; the caller of a decoder frees it, also after a failure */
    ImageSize size;
    double height, width; /* what the picture covers, where decoding at a smaller scale rounded `size` up */
    int orientation;      /* EXIF's, from 1 to 8 */
} Pixels;

/* With a NULL `request`, a decoder need only give the size. It may give a smaller image that still serves a request. */
typedef tn_status DecodeImage(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                              Error *error);
DecodeImage decode_jpeg, decode_png, decode_webp, decode_tiff, decode_bmp, decode_gif;
/* Whether a BMP is run-length-compressed; and such a file's pixels, with alpha. */
bool bmp_has_runs(const unsigned char *data, size_t bytes);
tn_status bmp_read_runs(const unsigned char *data, int bytes, Pixels *pixels, Error *error);

/* A file in memory, for libraries that read through a callback. */
typedef struct Encoded {
    const unsigned char *data;
    size_t bytes, position;
} Encoded;
/* Takes up to `bytes`, and gives how many there were. With NULL `data`, passes over them. */
size_t encoded_read(Encoded *file, void *data, size_t bytes);

/* As the `bytes` of a format in which a few bytes can hold an image of any size. */
#define ANY_PACKING SIZE_MAX
/* Sets the size from a header, unless it is over the limits or more than a file of `bytes` can hold. */
tn_status pixels_declare(Pixels *pixels, int planes, uint32_t height, uint32_t width, size_t bytes, Error *error);
tn_status pixels_allocate(Pixels *pixels, int bytes_per_pixel, Error *error);
/* Leaves only the planes of pixels that have `channels` bytes, of which the last is alpha. */
void pixels_flatten(Pixels *pixels, int channels, const ImageRequest *request);
tn_status pixels_corrupt(Error *error, const char *format, const char *cause);
/* The orientation in EXIF data that starts with its TIFF header; 1 if there is none, and 0 without libexif. */
int exif_orientation(const unsigned char *tiff, size_t bytes);

static inline bool pixels_are_transposed(const Pixels *pixels, const ImageRequest *request) {
    return pixels->orientation >= 5 && !(request && request->ignore_rotation);
}

/* Rotates, resizes and converts into [planes][height][width]. */
tn_status pixels_resize(const Pixels *pixels, ImageRequest request, unsigned char *result, Error *error);

#endif
