#include "base/file.h"
#include "base/integer.h"
#include "data/pictures/pixels.h"
#include "data/source/source.h"

#include <stdlib.h>
#include <string.h>

/* Deflate at its best, on one bit a pixel; JPEG packs less. */
enum { MOST_PIXELS_IN_A_BYTE = 8 * 1032, MOST_FILE_BYTES = 1 << 30 };

typedef struct Signature {
    const char *format;
    const char *magic; /* '?' stands for any byte */
    size_t length;
    DecodeImage *decode; /* NULL for a format that is only known */
} Signature;

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
static const Signature signatures[] = {
    {"JPEG", MAGIC("\xff\xd8\xff"), decode_jpeg}, {"PNG", MAGIC("\x89PNG"), decode_png},
    {"WebP", MAGIC("RIFF????WEBP"), decode_webp}, {"TIFF", MAGIC("II*\0"), decode_tiff},
    {"TIFF", MAGIC("MM\0*"), decode_tiff},        {"BigTIFF", MAGIC("II+\0"), decode_tiff},
    {"BigTIFF", MAGIC("MM\0+"), decode_tiff},     {"BMP", MAGIC("BM????\0\0\0\0"), decode_bmp},
    {"GIF", MAGIC("GIF87a"), decode_gif},         {"GIF", MAGIC("GIF89a"), decode_gif},
    {"HEIC", MAGIC("????ftyphei"), NULL},         {"HEIC", MAGIC("????ftypmif1"), NULL},
    {"AVIF", MAGIC("????ftypavif"), NULL},
};

static const Signature *find_signature(const unsigned char *data, size_t bytes) {
    for (const Signature *signature = signatures; signature < signatures + COUNT_OF(signatures); signature++) {
        size_t same = 0;
        while (same < signature->length && same < bytes &&
               (signature->magic[same] == '?' || (unsigned char)signature->magic[same] == data[same]))
            same++;
        if (same == signature->length)
            return signature;
    }
    return NULL;
}

ImageFormat image_format(const unsigned char *data, size_t bytes) {
    const Signature *signature = find_signature(data, bytes);
    return !signature ? IMAGE_NONE : signature->decode ? IMAGE_READABLE : IMAGE_OTHER;
}

size_t encoded_read(Encoded *file, void *data, size_t bytes) {
    bytes = bytes < file->bytes - file->position ? bytes : file->bytes - file->position;
    if (data)
        memcpy(data, file->data + file->position, bytes);
    file->position += bytes;
    return bytes;
}

tn_status pixels_corrupt(Error *error, const char *format, const char *cause) {
    return error_set(error, TN_ERROR_FORMAT, "the %s is truncated or corrupt (%s)", format, cause);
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

void pixels_flatten(Pixels *pixels, int channels, const ImageRequest *request) {
    int planes = pixels->size.planes;
    for (int64_t i = 0; i < (int64_t)pixels->size.height * pixels->size.width; i++) {
        const unsigned char *pixel = pixels->data + i * channels;
        int alpha = request->drop_alpha ? 255 : pixel[channels - 1];
        for (int plane = 0; plane < planes; plane++)
            pixels->data[i * planes + plane] =
                (unsigned char)((pixel[plane] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
}

static tn_status decode(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                        Error *error) {
    *pixels = (Pixels){.orientation = 1};
    const Signature *signature = find_signature(data, bytes);
    if (!signature)
        return error_set(error, TN_ERROR_FORMAT, bytes ? "not a " IMAGE_FORMATS " image" : "the image is empty");
    if (!signature->decode)
        return error_set(error, TN_ERROR_FORMAT, "the image is %s; save it as " IMAGE_FORMATS, signature->format);
    RETURN_IF_FAILED(signature->decode(data, bytes, request, pixels, error));
    return pixels->orientation ? TN_OK : error_built_without(error, "libexif");
}

tn_status image_measure(const unsigned char *data, size_t bytes, ImageSize *size, Error *error) {
    Pixels pixels;
    tn_status status = decode(data, bytes, NULL, &pixels, error);
    ImageSize stored = pixels.size;
    *size = pixels_are_transposed(&pixels, NULL) ? (ImageSize){stored.planes, stored.width, stored.height} : stored;
    free(pixels.data);
    return status;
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
