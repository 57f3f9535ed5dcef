/* Image files as pixels. Safe to use from any thread. */
#ifndef TENON_DATA_PICTURES_IMAGE_H
#define TENON_DATA_PICTURES_IMAGE_H

#include "base/error.h"

/* Larger images are refused from their headers. */
enum { IMAGE_MAX_SIDE = 65535, IMAGE_MAX_PIXELS = 1 << 28 };
/* Bytes that image_format looks at. */
enum { IMAGE_MAGIC_BYTES = 12 };

/* IMAGE_OTHER is a picture that Tenon doesn't decode, such as HEIC. */
typedef enum ImageFormat { IMAGE_NONE, IMAGE_READABLE, IMAGE_OTHER } ImageFormat;
#define IMAGE_FORMATS "JPEG, PNG, WebP, TIFF, BMP or GIF"

/* Planes are 1 (grey) or 3 (red, green, blue). */
typedef struct ImageSize {
    int planes, height, width;
} ImageSize;

typedef struct ImageRequest {
    ImageSize size;
    bool crop;            /* resize the middle and keep the aspect, instead of stretching */
    bool ignore_rotation; /* leave the pixels as stored, whatever EXIF says */
    bool drop_alpha;      /* keep the colours of transparent pixels, instead of laying them over white */
    bool bicubic;
    double crop_share; /* as in tn_data_options */
} ImageRequest;

ImageFormat image_format(const unsigned char *data, size_t bytes);
/* The size of the upright image, from its header. Messages don't name the file. */
tn_status image_measure(const unsigned char *data, size_t bytes, ImageSize *size, Error *error);
/* Decodes, rotates, resizes and converts into `pixels`, as [planes][height][width]. */
tn_status image_decode(const unsigned char *data, size_t bytes, ImageRequest request, unsigned char *pixels,
                       Error *error);

/* The same for files, whose messages start with the path. */
tn_status image_measure_file(const char *path, ImageSize *size, Error *error);
tn_status image_decode_file(const char *path, ImageRequest request, unsigned char *pixels, Error *error);

/* Resizes and converts pixels that are [planes][height][width] already. */
tn_status image_convert(const unsigned char *from, ImageSize size, ImageRequest request, unsigned char *pixels,
                        Error *error);

#endif
