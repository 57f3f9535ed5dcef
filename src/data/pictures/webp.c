/* WebP pictures, and the first frame of an animation. */
#include "data/pictures/pixels.h"

#ifdef TN_HAVE_WEBP
#include "data/source/source.h"

#include <string.h>
#include <webp/demux.h>

/* A frame may cover only a part of the canvas, whose rest is transparent. */
static tn_status read_frame(const WebPIterator *frame, const ImageRequest *request, Pixels *pixels, Error *error) {
    size_t row_bytes = 4 * (size_t)pixels->size.width, bytes = row_bytes * (size_t)pixels->size.height;
    size_t start = (size_t)frame->y_offset * row_bytes + 4 * (size_t)frame->x_offset;
    RETURN_IF_FAILED(pixels_allocate(pixels, 4, error));
    memset(pixels->data, 0, bytes);
    if (start >= bytes || !WebPDecodeRGBAInto(frame->fragment.bytes, frame->fragment.size, pixels->data + start,
                                              bytes - start, (int)row_bytes))
        return pixels_corrupt(error, "WebP", "its pixels can't be decoded");
    pixels_flatten(pixels, 4, request);
    return TN_OK;
}

static tn_status read_picture(const WebPDemuxer *file, const ImageRequest *request, Pixels *pixels, Error *error) {
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(file, "EXIF", 1, &exif))
        pixels->orientation = exif_orientation(exif.chunk.bytes, exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    RETURN_IF_FAILED(pixels_declare(pixels, 3, WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT),
                                    WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH), ANY_PACKING, error));
    WebPIterator frame;
    if (!WebPDemuxGetFrame(file, 1, &frame))
        return pixels_corrupt(error, "WebP", "it has no frame");
    tn_status status = request ? read_frame(&frame, request, pixels, error) : TN_OK;
    WebPDemuxReleaseIterator(&frame);
    return status;
}

tn_status decode_webp(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                      Error *error) {
    WebPDemuxer *file = WebPDemux(&(WebPData){data, bytes});
    if (!file)
        return pixels_corrupt(error, "WebP", "its chunks are incomplete");
    tn_status status = read_picture(file, request, pixels, error);
    WebPDemuxDelete(file);
    return status;
}

#else
tn_status decode_webp(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                      Error *error) {
    (void)data, (void)bytes, (void)request, (void)pixels;
    return error_built_without(error, "libwebp");
}
#endif
