/* Examples as PNG thumbnails inside the page. It needs only zlib, so reports work in builds without libpng. */
#include "base/integer.h"
#include "train/html.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

enum { MAX_SIDE = 112 };

typedef struct Picture {
    const void *values;
    tn_dtype dtype;
    int64_t planes, height, width;
    bool channels_last;
    double low, high; /* the values shown as black and white */
} Picture;

static double value_at(const Picture *picture, int64_t index) {
    const uint8_t *bytes = picture->values;
    const float *reals = picture->values;
    return picture->dtype == TN_U8 ? (double)bytes[index] : (double)reals[index];
}

static double pixel_at(const Picture *picture, int64_t plane, int64_t pixel) {
    return value_at(picture, picture->channels_last ? pixel * picture->planes + plane
                                                    : plane * picture->height * picture->width + pixel);
}

static void fit_range(Picture *picture) {
    picture->low = picture->high = value_at(picture, 0);
    for (int64_t i = 1; i < picture->planes * picture->height * picture->width; i++) {
        picture->low = fmin(picture->low, value_at(picture, i));
        picture->high = fmax(picture->high, value_at(picture, i));
    }
    if (picture->low >= 0 && picture->high > 16 && picture->high <= 255) {
        picture->low = 0;
        picture->high = 255;
    }
}

/* The mean of a square of `side` pixels, in `count` planes from `first` on. */
static unsigned char shade(const Picture *picture, int64_t first, int64_t count, int64_t top, int64_t left,
                           int64_t side) {
    double sum = 0, terms = 0;
    for (int64_t plane = first; plane < first + count; plane++)
        for (int64_t y = top; y < min64(top + side, picture->height); y++)
            for (int64_t x = left; x < min64(left + side, picture->width); x++, terms++)
                sum += pixel_at(picture, plane, y * picture->width + x);
    double level = 255 * (sum / terms - picture->low) / (picture->high - picture->low);
    return level > 0 ? (unsigned char)lround(fmin(level, 255)) : 0;
}

static void append_big_endian(Text *bytes, uint32_t value) {
    const unsigned char parts[] = {value >> 24, value >> 16 & 255, value >> 8 & 255, value & 255};
    text_append(bytes, (const char *)parts, sizeof parts);
}

static void append_chunk(Text *png, const char *type, const void *data, size_t bytes) {
    append_big_endian(png, (uint32_t)bytes);
    text_puts(png, type);
    text_append(png, data, bytes);
    append_big_endian(png, (uint32_t)crc32(crc32(0, (const Bytef *)type, 4), data, (uInt)bytes));
}

/* Three planes are shown in colour, and any other number as their mean. */
static void encode_png(Text *png, const Picture *picture) {
    int64_t side = ceil_div(max64(picture->height, picture->width), MAX_SIDE), colours = picture->planes == 3 ? 3 : 1;
    Text rows = {.arena = png->arena}, header = {.arena = png->arena};
    for (int64_t y = 0; y < picture->height; y += side) {
        text_append(&rows, "", 1); /* no filter */
        for (int64_t x = 0; x < picture->width; x += side)
            for (int64_t colour = 0; colour < colours; colour++)
                text_append(&rows,
                            (char *)&(unsigned char){shade(picture, colour, picture->planes / colours, y, x, side)}, 1);
    }
    uLongf packed_bytes = compressBound((uLong)rows.length);
    Bytef *packed = arena_alloc(png->arena, packed_bytes, 1);
    append_big_endian(&header, (uint32_t)ceil_div(picture->width, side));
    append_big_endian(&header, (uint32_t)ceil_div(picture->height, side));
    text_append(&header, (const char[]){8, colours == 3 ? 2 : 0, 0, 0, 0}, 5);
    png->failed = rows.failed || header.failed || !packed ||
                  compress(packed, &packed_bytes, (const Bytef *)rows.data, (uLong)rows.length) != Z_OK;
    if (png->failed)
        return;
    text_puts(png, "\x89PNG\r\n\x1a\n");
    append_chunk(png, "IHDR", header.data, header.length);
    append_chunk(png, "IDAT", packed, packed_bytes);
    append_chunk(png, "IEND", "", 0);
}

static void append_base64(Text *page, const unsigned char *data, size_t bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < bytes; i += 3) {
        size_t taken = bytes - i < 3 ? bytes - i : 3;
        unsigned char part[3] = {0};
        char group[] = "====";
        memcpy(part, data + i, taken);
        for (size_t j = 0; j <= taken; j++)
            group[j] = digits[(part[0] << 16 | part[1] << 8 | part[2]) >> (18 - 6 * j) & 63];
        text_append(page, group, 4);
    }
}

void html_picture(Text *page, const void *example, tn_dtype dtype, tn_dims shape, bool channels_last) {
    shape = channels_last ? TN_DIMS(shape.at[2], shape.at[0], shape.at[1]) : shape;
    Picture picture = {example, dtype, shape.at[0], shape.at[1], shape.at[2], channels_last, 0, 0};
    Text png = {.arena = page->arena};
    fit_range(&picture);
    encode_png(&png, &picture);
    page->failed |= png.failed;
    text_puts(page, "<img alt='' src='data:image/png;base64,");
    append_base64(page, (const unsigned char *)png.data, png.length);
    text_puts(page, "'>");
}
