/* The first page of a TIFF file. */
#include "data/pictures/pixels.h"

#ifdef TN_HAVE_TIFF
#include <tiffio.h>
#endif

/* Before 4.5, libtiff reports errors only to a handler that the whole process shares. */
#if defined(TN_HAVE_TIFF) && TIFFLIB_VERSION >= 20221213
#include "base/half.h"
#include "base/integer.h"
#include "base/number.h"
#include "data/source/source.h"

#include <stdio.h>
#include <stdlib.h>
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

/* ---- Real samples, which libtiff decompresses but doesn't turn into colours ---- */

typedef struct Reals {
    uint16_t bits, samples, layout;
    int planes, channels; /* a last channel beyond the planes is alpha */
    float *values;        /* [height][width][channels] */
} Reals;

static float real_at(const void *block, int bits, int64_t index) {
    return bits == 16   ? f16_to_float(((const uint16_t *)block)[index])
           : bits == 32 ? ((const float *)block)[index]
                        : (float)((const double *)block)[index];
}

/* A strip is a tile as wide as the image. */
static bool read_blocks(TIFF *tiff, ImageSize size, const Reals *reals) {
    bool tiled = TIFFIsTiled(tiff), apart = reals->layout == PLANARCONFIG_SEPARATE;
    uint32_t width = (uint32_t)size.width, height = 0;
    TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &width);
    TIFFGetFieldDefaulted(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &height);
    int64_t bytes = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff), stride = apart ? 1 : reals->samples;
    void *block = bytes > 0 && bytes <= MOST_BYTES_AT_ONCE && width && height ? calloc((size_t)bytes, 1) : NULL;
    bool is_well = block;
    for (int64_t top = 0; is_well && top < size.height; top += height)
        for (int64_t left = 0; is_well && left < size.width; left += width)
            for (uint16_t channel = 0; is_well && channel < reals->channels; channel++) {
                if (apart || channel == 0)
                    is_well = 0 < (tiled ? TIFFReadTile(tiff, block, (uint32_t)left, (uint32_t)top, 0, channel)
                                         : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, (uint32_t)top, channel),
                                                                block, -1));
                for (int64_t y = 0; y < min64(height, size.height - top); y++)
                    for (int64_t x = 0; x < min64(width, size.width - left); x++)
                        reals->values[((top + y) * size.width + left + x) * reals->channels + channel] =
                            real_at(block, reals->bits, (y * width + x) * stride + (apart ? 0 : channel));
            }
    free(block);
    return is_well;
}

/* White is 1 to most programs, and 255 to Pillow and ImageJ. Filters overshoot either a little. */
static tn_status reals_to_bytes(const Reals *reals, bool premultiplied, Pixels *pixels, Error *error) {
    int64_t area = (int64_t)pixels->size.height * pixels->size.width;
    float low = 0, high = 0;
    for (int64_t i = 0; i < area * reals->channels; i++) {
        low = fminf(low, reals->values[i]);
        high = fmaxf(high, reals->values[i]);
    }
    float white = high <= 2 ? 1 : 255;
    if (low < -0.25f * white || high > 1.25f * 255)
        return error_set(error, TN_ERROR_FORMAT,
                         "the TIFF has real samples from %s to %s; scale them to lie from 0 to 1, or from 0 to 255",
                         number_rounded(low, 4).text, number_rounded(high, 4).text);
    RETURN_IF_FAILED(pixels_allocate(pixels, 4, error));
    for (int64_t i = 0; i < area; i++) {
        const float *from = reals->values + i * reals->channels;
        float alpha = reals->channels > reals->planes ? from[reals->planes] : white;
        for (int plane = 0; plane < 4; plane++) {
            float share = plane == 3 ? alpha / white : from[plane % reals->planes] / (premultiplied ? alpha : white);
            pixels->data[4 * i + plane] = (unsigned char)lrintf(255 * fminf(fmaxf(share, 0), 1)); /* NaN is 0 */
        }
    }
    return TN_OK;
}

static tn_status read_reals(TIFF *tiff, char *message, const ImageRequest *request, Pixels *pixels, Error *error) {
    Reals reals = {0};
    uint16_t photometric = PHOTOMETRIC_MINISBLACK, orientation = 1;
    uint32_t width = 0, height = 0;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &reals.bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &reals.samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &reals.layout);
    reals.planes = photometric == PHOTOMETRIC_RGB ? 3 : 1;
    reals.channels = reals.planes + has_alpha(tiff);
    if ((photometric != PHOTOMETRIC_RGB && photometric != PHOTOMETRIC_MINISBLACK) || reals.samples != reals.channels ||
        (reals.bits != 16 && reals.bits != 32 && reals.bits != 64))
        return error_set(error, TN_ERROR_FORMAT, "the TIFF's real samples are not grey or RGB of 16, 32 or 64 bits");
    pixels->orientation = orientation >= 1 && orientation <= 8 ? orientation : 1;
    RETURN_IF_FAILED(pixels_declare(pixels, reals.planes, height, width, ANY_PACKING, error));
    if (!request)
        return TN_OK;
    reals.values = calloc((size_t)height * width, reals.channels * sizeof(float));
    if (!reals.values)
        return error_out_of_memory(error);
    *message = '\0';
    tn_status status = read_blocks(tiff, pixels->size, &reals)
                           ? reals_to_bytes(&reals, keep_samples_as_stored(tiff), pixels, error)
                           : pixels_corrupt(error, "TIFF", message);
    free(reals.values);
    if (status == TN_OK)
        pixels_flatten(pixels, 4, request);
    return status;
}

/* ---- The page ---- */

static tn_status read_page(TIFF *tiff, char *message, const ImageRequest *request, Pixels *pixels, Error *error) {
    uint16_t format = SAMPLEFORMAT_UINT;
    TIFFGetField(tiff, TIFFTAG_SAMPLEFORMAT, &format);
    if (format == SAMPLEFORMAT_IEEEFP)
        return read_reals(tiff, message, request, pixels, error);
    if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)
        return error_set(
            error, TN_ERROR_FORMAT,
            "the TIFF has signed or complex samples, which have no fixed range; save it with 8 or 16 bits");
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
