#include "data/pictures/pixels.h"

#ifdef TN_HAVE_JPEG
#include "data/source/source.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* Each scan is a pass over the whole image, and may take only a few bytes. Encoders write about ten. */
enum { MOST_SCANS = 256, EXIF_MARKER = JPEG_APP0 + 1, EXIF_PREFIX_BYTES = 6 };

typedef struct Decoder {
    struct jpeg_decompress_struct jpeg; /* first, since callbacks are handed its address */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Error *error;
} Decoder;

static void on_error(j_common_ptr jpeg) {
    Decoder *decoder = (Decoder *)jpeg;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        error_out_of_memory(decoder->error);
    error_set(decoder->error, TN_ERROR_FORMAT, "the JPEG is truncated or corrupt (%s)", message);
    longjmp(decoder->escape, 1);
}

/* libjpeg only warns where it makes up pixels. A baseline file that lacks nothing but its end mark is whole. */
static void on_message(j_common_ptr jpeg, int level) {
    const Decoder *decoder = (const Decoder *)jpeg;
    int code = jpeg->err->msg_code;
    bool cut = code == JWRN_JPEG_EOF && (decoder->jpeg.progressive_mode || decoder->jpeg.arith_code ||
                                         decoder->jpeg.comps_in_scan != decoder->jpeg.num_components);
    if (level < 0 && (cut || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    Decoder *decoder = (Decoder *)jpeg;
    if (decoder->jpeg.input_scan_number <= MOST_SCANS)
        return;
    error_set(decoder->error, TN_ERROR_FORMAT, "the JPEG has over %d scans", MOST_SCANS);
    longjmp(decoder->escape, 1);
}

static int find_orientation(const struct jpeg_decompress_struct *jpeg) {
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length > EXIF_PREFIX_BYTES && memcmp(marker->data, "Exif", 5) == 0)
            return exif_orientation(marker->data + EXIF_PREFIX_BYTES, marker->data_length - EXIF_PREFIX_BYTES);
    return 1;
}

/* Decoding at 1/2, 1/4 or 1/8 is much faster. Twice the final size is left, so that the resizer does the filtering. */
static int choose_reduction(const Pixels *pixels, const ImageRequest *request) {
    bool transposed = pixels_are_transposed(pixels, request);
    int height = transposed ? request->size.width : request->size.height;
    int width = transposed ? request->size.height : request->size.width;
    int reduction = 1;
    while (reduction < 8 && pixels->size.height >= 4 * reduction * height &&
           pixels->size.width >= 4 * reduction * width)
        reduction *= 2;
    return reduction;
}

/* The inks are stored inverted, as Adobe's programs write them. */
static void cmyk_to_rgb(Pixels *pixels) {
    for (int64_t i = 0; i < (int64_t)pixels->size.height * pixels->size.width; i++) {
        unsigned char inks[4];
        memcpy(inks, pixels->data + 4 * i, sizeof inks);
        for (int plane = 0; plane < 3; plane++)
            pixels->data[3 * i + plane] = (unsigned char)((inks[plane] * inks[3] + 127) / 255);
    }
}

static tn_status read_pixels(Decoder *decoder, const ImageRequest *request, Pixels *pixels) {
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    int reduction = choose_reduction(pixels, request), stored = jpeg->num_components;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)reduction;
    jpeg->out_color_space = stored == 1 ? JCS_GRAYSCALE : stored == 4 ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    pixels->size.height = (int)jpeg->output_height;
    pixels->size.width = (int)jpeg->output_width;
    pixels->height /= reduction;
    pixels->width /= reduction;
    RETURN_IF_FAILED(pixels_allocate(pixels, jpeg->output_components, decoder->error));
    size_t row_bytes = (size_t)jpeg->output_width * (size_t)jpeg->output_components;
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = pixels->data + jpeg->output_scanline * row_bytes;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (stored == 4)
        cmyk_to_rgb(pixels);
    return TN_OK;
}

static tn_status decode_with_escape(Decoder *decoder, const unsigned char *data, size_t bytes,
                                    const ImageRequest *request, Pixels *pixels) {
    if (setjmp(decoder->escape))
        return decoder->error->status;
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, data, (unsigned long)bytes);
    jpeg_save_markers(jpeg, EXIF_MARKER, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    pixels->orientation = find_orientation(jpeg);
    RETURN_IF_FAILED(pixels_declare(pixels, jpeg->num_components == 1 ? 1 : 3, jpeg->image_height, jpeg->image_width,
                                    bytes, decoder->error));
    return request ? read_pixels(decoder, request, pixels) : TN_OK;
}

tn_status decode_jpeg(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                      Error *error) {
    Decoder decoder = {.progress.progress_monitor = on_progress, .error = error};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = on_error;
    decoder.errors.emit_message = on_message;
    tn_status status = decode_with_escape(&decoder, data, bytes, request, pixels);
    jpeg_destroy_decompress(&decoder.jpeg);
    return status;
}

#else
tn_status decode_jpeg(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                      Error *error) {
    (void)data, (void)bytes, (void)request, (void)pixels;
    return error_built_without(error, "libjpeg");
}
#endif
