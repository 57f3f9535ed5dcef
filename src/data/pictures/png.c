#include "data/pictures/pixels.h"

#ifdef TN_HAVE_PNG
#include "data/source/source.h"

#include <png.h>

typedef struct Decoder {
    png_structp png;
    png_infop info;
    Encoded file;
    Error *error;
} Decoder;

static void on_error(png_structp png, const char *message) {
    pixels_corrupt(png_get_error_ptr(png), "PNG", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message) {
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep data, size_t bytes) {
    if (encoded_read(png_get_io_ptr(png), data, bytes) < bytes)
        png_error(png, "it ends early");
}

static tn_status read_pixels(Decoder *decoder, const ImageRequest *request, Pixels *pixels) {
    png_structp png = decoder->png;
    png_set_expand(png);
    png_set_scale_16(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, decoder->info);
    int channels = png_get_channels(png, decoder->info);
    RETURN_IF_FAILED(pixels_allocate(pixels, channels, decoder->error));
    for (int pass = 0; pass < passes; pass++)
        for (int64_t row = 0; row < pixels->size.height; row++)
            png_read_row(png, pixels->data + row * pixels->size.width * channels, NULL);
    if (channels > pixels->size.planes)
        pixels_flatten(pixels, channels, request);
    return TN_OK;
}

static int find_orientation(const Decoder *decoder) {
    png_unknown_chunkp chunks;
    int count = png_get_unknown_chunks(decoder->png, decoder->info, &chunks);
    return count > 0 ? exif_orientation(chunks[0].data, chunks[0].size) : 1;
}

static tn_status decode_with_escape(Decoder *decoder, const ImageRequest *request, Pixels *pixels) {
    png_structp png = decoder->png;
    if (setjmp(png_jmpbuf(png)))
        return decoder->error->status;
    png_set_read_fn(png, &decoder->file, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* pixels_declare has the limits */
    /* Text and colour profiles are of no use here, and may inflate to any size. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, (png_const_bytep) "eXIf", 1);
    png_read_info(png, decoder->info);
    pixels->orientation = find_orientation(decoder);
    int planes = png_get_color_type(png, decoder->info) & PNG_COLOR_MASK_COLOR ? 3 : 1;
    RETURN_IF_FAILED(pixels_declare(pixels, planes, png_get_image_height(png, decoder->info),
                                    png_get_image_width(png, decoder->info), decoder->file.bytes, decoder->error));
    return request ? read_pixels(decoder, request, pixels) : TN_OK;
}

tn_status decode_png(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                     Error *error) {
    Decoder decoder = {.file = {data, bytes, 0}, .error = error};
    decoder.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, on_warning);
    decoder.info = png_create_info_struct(decoder.png);
    tn_status status = decoder.info ? decode_with_escape(&decoder, request, pixels) : error_out_of_memory(error);
    png_destroy_read_struct(&decoder.png, &decoder.info, NULL);
    return status;
}

#else
tn_status decode_png(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                     Error *error) {
    (void)data, (void)bytes, (void)request, (void)pixels;
    return error_built_without(error, "libpng");
}
#endif
