#include "base/file.h"
#include "data/pixels.h"
#include "data/stream.h"

#include <stdlib.h>
#include <string.h>

/* Deflate at its best, on one bit a pixel; JPEG packs less. */
enum {
    MOST_PIXELS_IN_A_BYTE = 8 * 1032,
    MOST_FILE_BYTES = 1 << 30,
    EXIF_ORIENTATION_TAG = 0x112,
    EXIF_ENTRY_BYTES = 12
};

static bool has_at(const unsigned char *data, size_t bytes, size_t offset, const char *magic, size_t length) {
    return bytes >= offset + length && memcmp(data + offset, magic, length) == 0;
}

/* The name of a format that is known but not decoded, or NULL. */
static const char *other_format(const unsigned char *data, size_t bytes) {
    if (has_at(data, bytes, 0, "GIF87a", 6) || has_at(data, bytes, 0, "GIF89a", 6))
        return "GIF";
    if (has_at(data, bytes, 0, "BM", 2) && has_at(data, bytes, 6, "\0\0\0\0", 4))
        return "BMP";
    if (has_at(data, bytes, 0, "II*\0", 4) || has_at(data, bytes, 0, "MM\0*", 4))
        return "TIFF";
    if (has_at(data, bytes, 0, "RIFF", 4) && has_at(data, bytes, 8, "WEBP", 4))
        return "WebP";
    if (has_at(data, bytes, 4, "ftyphei", 7) || has_at(data, bytes, 4, "ftypmif1", 8))
        return "HEIC";
    return has_at(data, bytes, 4, "ftypavif", 8) ? "AVIF" : NULL;
}

ImageFormat image_format(const unsigned char *data, size_t bytes) {
    if (has_at(data, bytes, 0, "\xff\xd8\xff", 3))
        return IMAGE_JPEG;
    if (has_at(data, bytes, 0, "\x89PNG", 4))
        return IMAGE_PNG;
    return other_format(data, bytes) ? IMAGE_OTHER : IMAGE_NONE;
}

tn_status pixels_declare(Pixels *pixels, int planes, uint32_t height, uint32_t width, size_t bytes, Error *error) {
    uint64_t area = (uint64_t)height * width;
    if (area == 0 || height > IMAGE_MAX_SIDE || width > IMAGE_MAX_SIDE || area > IMAGE_MAX_PIXELS)
        return error_set(error, TN_ERROR_FORMAT,
                         "the image declares %u x %u pixels; the most is %d a side and %d in all", (unsigned)width,
                         (unsigned)height, IMAGE_MAX_SIDE, IMAGE_MAX_PIXELS);
    if (area / MOST_PIXELS_IN_A_BYTE > bytes)
        return error_set(error, TN_ERROR_FORMAT, "the image declares %u x %u pixels, which its %zu bytes can't hold",
                         (unsigned)width, (unsigned)height, bytes);
    pixels->size = (ImageSize){planes, (int)height, (int)width};
    pixels->height = height;
    pixels->width = width;
    return TN_OK;
}

tn_status pixels_allocate(Pixels *pixels, int bytes_per_pixel, Error *error) {
    size_t bytes = (size_t)pixels->size.height * (size_t)pixels->size.width * (size_t)bytes_per_pixel;
    pixels->data = malloc(bytes + PIXELS_SLACK);
    if (!pixels->data) {
        error_out_of_memory(error);
        return TN_ERROR_MEMORY;
    }
    memset(pixels->data + bytes, 0, PIXELS_SLACK);
    return TN_OK;
}

int exif_orientation(const unsigned char *tiff, size_t bytes) {
    if (bytes < 8 || (tiff[0] != 'I' && tiff[0] != 'M'))
        return 1;
    uint64_t (*number)(const unsigned char *, int) = tiff[0] == 'I' ? little_endian : big_endian;
    uint64_t at = number(tiff + 4, 4) + 2;
    for (uint64_t left = at <= bytes ? number(tiff + at - 2, 2) : 0; left > 0 && at + EXIF_ENTRY_BYTES <= bytes;
         left--) {
        if (number(tiff + at, 2) == EXIF_ORIENTATION_TAG) {
            uint64_t value = number(tiff + at + 8, number(tiff + at + 2, 2) == 4 ? 4 : 2);
            return value >= 1 && value <= 8 ? (int)value : 1;
        }
        at += EXIF_ENTRY_BYTES;
    }
    return 1;
}

static tn_status decode(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                        Error *error) {
    *pixels = (Pixels){.orientation = 1};
    switch (image_format(data, bytes)) {
    case IMAGE_JPEG: return decode_jpeg(data, bytes, request, pixels, error);
    case IMAGE_PNG: return decode_png(data, bytes, request, pixels, error);
    case IMAGE_OTHER:
        return error_set(error, TN_ERROR_FORMAT, "the image is %s; Tenon reads JPEG and PNG",
                         other_format(data, bytes));
    default: return error_set(error, TN_ERROR_FORMAT, bytes ? "not a JPEG or PNG image" : "the image is empty");
    }
}

tn_status image_measure(const unsigned char *data, size_t bytes, ImageSize *size, Error *error) {
    Pixels pixels;
    RETURN_IF_FAILED(decode(data, bytes, NULL, &pixels, error));
    ImageSize stored = pixels.size;
    *size = pixels_are_turned(&pixels, NULL) ? (ImageSize){stored.planes, stored.width, stored.height} : stored;
    return TN_OK;
}

static tn_status check_size(ImageSize size, Error *error) {
    if ((size.planes == 1 || size.planes == 3) && size.height >= 1 && size.width >= 1 &&
        size.height <= IMAGE_MAX_SIDE && size.width <= IMAGE_MAX_SIDE)
        return TN_OK;
    return error_set(error, TN_ERROR_ARGUMENT, "images have 1 or 3 planes and sides of 1 to %d, not [%d, %d, %d]",
                     IMAGE_MAX_SIDE, size.planes, size.height, size.width);
}

tn_status image_decode(const unsigned char *data, size_t bytes, ImageRequest request, unsigned char *pixels,
                       Error *error) {
    RETURN_IF_FAILED(check_size(request.size, error));
    Pixels decoded;
    tn_status status = decode(data, bytes, &request, &decoded, error);
    if (status == TN_OK)
        status = pixels_resize(&decoded, request, pixels, error);
    free(decoded.data);
    return status;
}

tn_status image_convert(const unsigned char *from, ImageSize size, ImageRequest request, unsigned char *pixels,
                        Error *error) {
    RETURN_IF_FAILED(check_size(size, error));
    RETURN_IF_FAILED(check_size(request.size, error));
    Pixels packed = {.size = size, .height = size.height, .width = size.width, .orientation = 1};
    RETURN_IF_FAILED(pixels_allocate(&packed, size.planes, error));
    int64_t area = (int64_t)size.height * size.width;
    for (int plane = 0; plane < size.planes; plane++)
        for (int64_t i = 0; i < area; i++)
            packed.data[i * size.planes + plane] = from[plane * area + i];
    tn_status status = pixels_resize(&packed, request, pixels, error);
    free(packed.data);
    return status;
}

/* The caller frees the contents, also after a failure. */
static tn_status read_whole(const char *path, unsigned char **data, size_t *bytes, Error *error) {
    File *file = file_open(path, error);
    if (!file)
        return TN_ERROR_FILE;
    tn_status status;
    *bytes = (size_t)file_size(file);
    if (file_size(file) > MOST_FILE_BYTES)
        status = error_set(error, TN_ERROR_FORMAT, "%s: an image file has at most %d bytes", path, MOST_FILE_BYTES);
    else if (!(*data = malloc(*bytes + 1)))
        status = error_out_of_memory(error);
    else
        status = file_read_at(file, 0, *data, *bytes, error);
    file_close(file);
    return status;
}

tn_status image_measure_file(const char *path, ImageSize *size, Error *error) {
    unsigned char *data = NULL;
    size_t bytes = 0;
    tn_status status = read_whole(path, &data, &bytes, error);
    if (status == TN_OK && image_measure(data, bytes, size, error) != TN_OK)
        status = error_prefix(error, "%s", path);
    free(data);
    return status;
}

tn_status image_decode_file(const char *path, ImageRequest request, unsigned char *pixels, Error *error) {
    unsigned char *data = NULL;
    size_t bytes = 0;
    tn_status status = read_whole(path, &data, &bytes, error);
    if (status == TN_OK && image_decode(data, bytes, request, pixels, error) != TN_OK)
        status = error_prefix(error, "%s", path);
    free(data);
    return status;
}
