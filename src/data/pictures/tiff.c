/* The first page of a TIFF file. */
#include "data/pictures/pixels.h"

#ifdef TN_HAVE_TIFF
#include <tiffio.h>
#endif

/* Before 4.5, libtiff reports errors only to a handler that the whole process shares. */
#if defined(TN_HAVE_TIFF) && TIFFLIB_VERSION >= 20221213
#include "data/source/source.h"

#include <stdio.h>
#include <string.h>

enum { MOST_BYTES_AT_ONCE = 1 << 30, MESSAGE_BYTES = 1024 };

static tmsize_t read_bytes(thandle_t file, void *data, tmsize_t bytes) {
    return (tmsize_t)encoded_read(file, data, (size_t)bytes);
}

static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    Encoded *file = handle;
    offset += origin == SEEK_CUR ? file->position : origin == SEEK_END ? file->bytes : 0;
    file->position = offset < file->bytes ? (size_t)offset : file->bytes;
    return offset;
}

static int close_nothing(thandle_t file) {
    (void)file;
    return 0;
}

static toff_t size_of(thandle_t file) {
    return ((const Encoded *)file)->bytes;
}

/* Not every error stops libtiff, so the first is kept in case one does. */
PRINTF_LIKE(4, 0)
static int keep_message(TIFF *tiff, void *argument, const char *place, const char *format, va_list arguments) {
    (void)tiff, (void)place;
    char *message = argument;
    if (message && !*message)
        vsnprintf(message, MESSAGE_BYTES, format, arguments);
    return 1;
}

/* libtiff multiplies some kinds of pixel by their alpha and not others, unless it is told that this was done already.
 * Gives whether it really was. */
static bool keep_samples_as_stored(TIFF *tiff) {
    uint16_t count = 0, *kinds = NULL, associated = EXTRASAMPLE_ASSOCALPHA;
    if (!TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count != 1)
        return false;
    if (kinds[0] != EXTRASAMPLE_UNASSALPHA)
        return kinds[0] == associated;
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &associated);
    return false;
}

static void unpack(Pixels *pixels, bool has_alpha, bool premultiplied) {
    for (int64_t i = 0; i < (int64_t)pixels->size.height * pixels->size.width; i++) {
        unsigned char *pixel = pixels->data + 4 * i;
        uint32_t packed;
        memcpy(&packed, pixel, sizeof packed);
        uint32_t colours[] = {TIFFGetR(packed), TIFFGetG(packed), TIFFGetB(packed)}, alpha = TIFFGetA(packed);
        for (int plane = 0; plane < 3; plane++) {
            uint32_t colour = premultiplied && alpha ? (colours[plane] * 255 + alpha / 2) / alpha : colours[plane];
            pixel[plane] = (unsigned char)(colour < 255 ? colour : 255);
        }
        pixel[3] = has_alpha ? (unsigned char)alpha : 255;
    }
}

/* A further sample of no stated kind is not alpha, though libtiff takes it so. */
static bool has_alpha(TIFF *tiff) {
    uint16_t count = 0, *kinds = NULL;
    return TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count > 0 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
}

static tn_status read_pixels(TIFFRGBAImage *image, const char *message, Pixels *pixels, Error *error) {
    RETURN_IF_FAILED(pixels_allocate(pixels, 4, error));
    image->req_orientation = image->orientation; /* libtiff would flip, but not turn */
    if (!TIFFRGBAImageGet(image, (uint32_t *)(void *)pixels->data, image->width, image->height))
        return pixels_corrupt(error, "TIFF", message);
    return TN_OK;
}

static tn_status read_page(TIFF *tiff, char *message, const ImageRequest *request, Pixels *pixels, Error *error) {
    uint16_t format = SAMPLEFORMAT_UINT;
    TIFFGetField(tiff, TIFFTAG_SAMPLEFORMAT, &format);
    if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)
        return error_set(error, TN_ERROR_FORMAT,
                         "the TIFF has signed or real samples, which have no fixed range; save it with 8 or 16 bits");
    bool premultiplied = keep_samples_as_stored(tiff);
    TIFFRGBAImage image;
    if (!TIFFRGBAImageBegin(&image, tiff, true, message))
        return error_set(error, TN_ERROR_FORMAT, "the TIFF is corrupt, or of a kind that isn't read (%s)", message);
    bool grey = image.photometric == PHOTOMETRIC_MINISBLACK || image.photometric == PHOTOMETRIC_MINISWHITE;
    pixels->orientation = image.orientation >= 1 && image.orientation <= 8 ? image.orientation : 1;
    *message = '\0';
    tn_status status = pixels_declare(pixels, grey ? 1 : 3, image.height, image.width, ANY_PACKING, error);
    if (status == TN_OK && request && (status = read_pixels(&image, message, pixels, error)) == TN_OK) {
        unpack(pixels, has_alpha(tiff), premultiplied);
        pixels_flatten(pixels, 4, request);
    }
    TIFFRGBAImageEnd(&image);
    return status;
}

tn_status decode_tiff(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                      Error *error) {
    Encoded file = {data, bytes, 0};
    char message[MESSAGE_BYTES] = "";
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return error_out_of_memory(error);
    TIFFOpenOptionsSetErrorHandlerExtR(options, keep_message, message);
    TIFFOpenOptionsSetWarningHandlerExtR(options, keep_message, NULL);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, MOST_BYTES_AT_ONCE);
    TIFF *tiff = TIFFClientOpenExt("TIFF", "rm", &file, read_bytes, read_bytes, seek, close_nothing, size_of, NULL,
                                   NULL, options);
    TIFFOpenOptionsFree(options);
    if (!tiff)
        return pixels_corrupt(error, "TIFF", message);
    tn_status status = read_page(tiff, message, request, pixels, error);
    TIFFClose(tiff);
    return status;
}

#else
tn_status decode_tiff(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                      Error *error) {
    (void)data, (void)bytes, (void)request, (void)pixels;
    return error_built_without(error, "libtiff 4.5 or later");
}
#endif
