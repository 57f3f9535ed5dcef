/* Examples as PNG thumbnails inside the page. A build without libpng leaves them out. */
#include "base/integer.h"
#include "train/html/html.h"

#ifdef TN_HAVE_PNG
#include <math.h>
#include <openssl/evp.h>
#include <png.h>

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

/* Three planes are shown in colour, and any other number as their mean. NULL if memory lacks. */
static const uint8_t *encode_png(Arena *arena, const Picture *picture, size_t *bytes) {
    int64_t side = ceil_div(max64(picture->height, picture->width), MAX_SIDE), colours = picture->planes == 3 ? 3 : 1;
    unsigned char pixels[3 * MAX_SIDE * MAX_SIDE], *next = pixels;
    for (int64_t y = 0; y < picture->height; y += side)
        for (int64_t x = 0; x < picture->width; x += side)
            for (int64_t colour = 0; colour < colours; colour++)
                *next++ = shade(picture, colour, picture->planes / colours, y, x, side);
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)ceil_div(picture->width, side),
                       .height = (png_uint_32)ceil_div(picture->height, side),
                       .format = colours == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY};
    *bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
    uint8_t *png = arena_alloc(arena, *bytes, 1);
    return png && png_image_write_to_memory(&image, png, bytes, false, pixels, 0, NULL) ? png : NULL;
}

void html_picture(Text *page, const void *example, tn_dtype dtype, tn_dims shape, bool channels_last) {
    shape = channels_last ? TN_DIMS(shape.at[2], shape.at[0], shape.at[1]) : shape;
    Picture picture = {example, dtype, shape.at[0], shape.at[1], shape.at[2], channels_last, 0, 0};
    fit_range(&picture);
    size_t bytes;
    const uint8_t *png = encode_png(page->arena, &picture, &bytes);
    char *base64 = png ? arena_alloc(page->arena, bytes / 3 + 2, 4) : NULL;
    page->failed |= !base64;
    if (!base64)
        return;
    EVP_EncodeBlock((unsigned char *)base64, png, (int)bytes);
    text_printf(page, "<img alt='' src='data:image/png;base64,%s'>", base64);
}

#else
void html_picture(Text *page, const void *example, tn_dtype dtype, tn_dims shape, bool channels_last) {
    (void)example, (void)dtype, (void)shape, (void)channels_last;
    text_puts(page, "(a picture needs libpng)");
}
#endif
