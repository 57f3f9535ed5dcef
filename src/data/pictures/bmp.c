/* BMP pictures, by stb_image, of which only that reader is compiled. */
#include "data/pictures/pixels.h"

#ifdef TN_HAVE_STB
#include "data/source/source.h"

#include <string.h>

#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ASSERT(condition) ((void)0)
/* Zeroed, since a short palette leaves entries unset. */
#define STBI_MALLOC(bytes) calloc((bytes) + PIXELS_SLACK, 1)
#define STBI_REALLOC realloc
#define STBI_FREE free
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image.h>

typedef struct Reader {
    Encoded file;
    bool ran_out; /* stb_image would go on with zeros */
} Reader;

static int read_bytes(void *argument, char *data, int bytes) {
    Reader *reader = argument;
    size_t taken = encoded_read(&reader->file, data, (size_t)bytes);
    reader->ran_out |= taken == 0;
    return (int)taken;
}

static void skip(void *argument, int bytes) {
    encoded_read(&((Reader *)argument)->file, NULL, (size_t)bytes);
}

static int is_at_end(void *argument) {
    const Reader *reader = argument;
    return reader->file.position == reader->file.bytes;
}

static bool is_grey(const Pixels *pixels) {
    const unsigned char *end = pixels->data + 4 * (int64_t)pixels->size.height * pixels->size.width;
    for (const unsigned char *pixel = pixels->data; pixel < end; pixel += 4)
        if (pixel[0] != pixel[1] || pixel[0] != pixel[2])
            return false;
    return true;
}

static tn_status refuse(Error *error) {
    return error_set(error, TN_ERROR_FORMAT, "the BMP is truncated or corrupt, or of a kind that isn't read");
}

static tn_status read_plain(const unsigned char *data, size_t bytes, Pixels *pixels, Error *error) {
    int width = 0, height = 0, channels;
    if (!stbi_info_from_memory(data, (int)bytes, &width, &height, &channels))
        return refuse(error);
    /* A negative height says that the top row comes first. A pixel takes a bit at least. */
    uint32_t rows = height < 0 ? 0U - (uint32_t)height : (uint32_t)height;
    RETURN_IF_FAILED(pixels_declare(pixels, 3, rows, (uint32_t)width, bytes, error));
    Reader reader = {{data, bytes, 0}, (uint64_t)rows * (uint32_t)width / 8 > bytes};
    if (!reader.ran_out)
        pixels->data = stbi_load_from_callbacks(&(stbi_io_callbacks){read_bytes, skip, is_at_end}, &reader, &width,
                                                &height, &channels, 4);
    if (reader.ran_out)
        return pixels_corrupt(error, "BMP", "it ends early");
    return pixels->data ? TN_OK : refuse(error);
}

/* The format has no grey, so even measuring needs the pixels. */
tn_status decode_bmp(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                     Error *error) {
    if (bytes > INT32_MAX)
        return refuse(error);
    RETURN_IF_FAILED(bmp_has_runs(data, bytes) ? bmp_read_runs(data, (int)bytes, pixels, error)
                                               : read_plain(data, bytes, pixels, error));
    pixels->size.planes = is_grey(pixels) ? 1 : 3;
    if (request)
        pixels_flatten(pixels, 4, request);
    return TN_OK;
}

#else
tn_status decode_bmp(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                     Error *error) {
    (void)data, (void)bytes, (void)request, (void)pixels;
    return error_built_without(error, "stb_image");
}
#endif
