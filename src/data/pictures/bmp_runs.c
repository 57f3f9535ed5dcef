/* Run-length-compressed BMP pictures, which stb_image lacks, by libgd. It is loaded only for such a file, since linking
 * it would load some fifty libraries at every start. */
#include "base/integer.h"
#include "base/os.h"
#include "data/pictures/pixels.h"
#include "data/source/source.h"

#include <string.h>

enum { HEADER_BYTES_AT = 14, WIDTH_AT = 18, HEIGHT_AT = 22, COMPRESSION_AT = 30, LEAST_HEADER_BYTES = 40 };
enum { RUNS_OF_8_BITS = 1, RUNS_OF_4_BITS = 2 };

typedef struct Gd {
    void *(*read)(int bytes, const void *data);
    int (*colour)(void *image, int x, int y); /* 0xRRGGBB */
    void (*destroy)(void *image);
} Gd;

static bool load_gd(Gd *gd) {
    static const char *const names[] = {"libgd.so.3", "libgd.3.dylib", "libgd.dll"};
    void *library = NULL;
    for (int i = 0; i < COUNT_OF(names) && !library; i++)
        library = os_load_library(names[i]);
    if (!library)
        return false;
    gd->read = (void *(*)(int, const void *))os_library_function(library, "gdImageCreateFromBmpPtr");
    gd->colour = (int (*)(void *, int, int))os_library_function(library, "gdImageGetTrueColorPixel");
    gd->destroy = (void (*)(void *))os_library_function(library, "gdImageDestroy");
    return gd->read && gd->colour && gd->destroy;
}

static uint32_t field(const unsigned char *data, int offset) {
    uint32_t value;
    memcpy(&value, data + offset, sizeof value);
    return value;
}

bool bmp_has_runs(const unsigned char *data, size_t bytes) {
    return bytes >= HEADER_BYTES_AT + LEAST_HEADER_BYTES && field(data, HEADER_BYTES_AT) >= LEAST_HEADER_BYTES &&
           (field(data, COMPRESSION_AT) == RUNS_OF_8_BITS || field(data, COMPRESSION_AT) == RUNS_OF_4_BITS);
}

tn_status bmp_read_runs(const unsigned char *data, int bytes, Pixels *pixels, Error *error) {
    Gd gd;
    if (!load_gd(&gd))
        return error_set(error, TN_ERROR_UNSUPPORTED, "a compressed BMP needs libgd; install that, or save it as PNG");
    RETURN_IF_FAILED(pixels_declare(pixels, 3, field(data, HEIGHT_AT), field(data, WIDTH_AT), ANY_PACKING, error));
    void *image = gd.read(bytes, data);
    if (!image)
        return pixels_corrupt(error, "BMP", "its runs can't be read");
    tn_status status = pixels_allocate(pixels, 4, error);
    unsigned char *pixel = pixels->data;
    for (int y = 0; status == TN_OK && y < pixels->size.height; y++)
        for (int x = 0; x < pixels->size.width; x++, pixel += 4) {
            int colour = gd.colour(image, x, y);
            memcpy(pixel, (unsigned char[]){colour >> 16 & 255, colour >> 8 & 255, colour & 255, 255}, 4);
        }
    gd.destroy(image);
    return status;
}
