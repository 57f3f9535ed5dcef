/* GIF pictures, and the first frame of an animation. */
#include "data/pictures/pixels.h"

#ifdef TN_HAVE_GIF
#include "base/integer.h"
#include "data/source/source.h"

#include <gif_lib.h>
#include <string.h>

/* The rows of a frame, in the order that they are stored. */
typedef struct Pass {
    int first, step;
} Pass;
static const Pass in_order[] = {{0, 1}, {0}}, interlaced[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0}};

static int read_bytes(GifFileType *gif, GifByteType *data, int bytes) {
    return (int)encoded_read(gif->UserData, data, (size_t)bytes);
}

static tn_status corrupt(int code, Error *error) {
    return pixels_corrupt(error, "GIF", GifErrorString(code) ? GifErrorString(code) : "it has no frame");
}

/* Reads up to the first frame's pixels. `control` gets its transparent colour. */
static bool find_frame(GifFileType *gif, GraphicsControlBlock *control) {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif, &record) == GIF_OK && record == EXTENSION_RECORD_TYPE) {
        int kind;
        GifByteType *block;
        if (DGifGetExtension(gif, &kind, &block) != GIF_OK)
            return false;
        if (block && kind == GRAPHICS_EXT_FUNC_CODE)
            DGifExtensionToGCB(block[0], block + 1, control);
        while (block)
            if (DGifGetExtensionNext(gif, &block) != GIF_OK)
                return false;
    }
    return record == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(gif) == GIF_OK;
}

static bool is_grey(const ColorMapObject *palette) {
    for (const GifColorType *colour = palette->Colors; colour < palette->Colors + palette->ColorCount; colour++)
        if (colour->Red != colour->Green || colour->Red != colour->Blue)
            return false;
    return true;
}

static bool read_indices(GifFileType *gif, unsigned char *canvas, int64_t width) {
    const GifImageDesc *frame = &gif->Image;
    for (const Pass *pass = frame->Interlace ? interlaced : in_order; pass->step; pass++)
        for (int row = pass->first; row < frame->Height; row += pass->step)
            if (DGifGetLine(gif, canvas + (frame->Top + row) * width + frame->Left, frame->Width) != GIF_OK)
                return false;
    return true;
}

static tn_status read_picture(GifFileType *gif, size_t bytes, const ImageRequest *request, Pixels *pixels,
                              Error *error) {
    GraphicsControlBlock control = {.TransparentColor = NO_TRANSPARENT_COLOR};
    if (!find_frame(gif, &control) || gif->Image.Width < 1 || gif->Image.Height < 1)
        return corrupt(gif->Error, error);
    const ColorMapObject *palette = gif->Image.ColorMap ? gif->Image.ColorMap : gif->SColorMap;
    if (!palette)
        return corrupt(D_GIF_ERR_NO_COLOR_MAP, error);
    int64_t height = max64(gif->SHeight, gif->Image.Top + gif->Image.Height);
    int64_t width = max64(gif->SWidth, gif->Image.Left + gif->Image.Width);
    RETURN_IF_FAILED(pixels_declare(pixels, is_grey(palette) ? 1 : 3, (uint32_t)height, (uint32_t)width, bytes, error));
    if (!request)
        return TN_OK;
    RETURN_IF_FAILED(pixels_allocate(pixels, 4, error));
    memset(pixels->data, (int)max64(control.TransparentColor, 0), (size_t)(height * width));
    if (!read_indices(gif, pixels->data, width))
        return corrupt(gif->Error, error);
    for (int64_t i = height * width - 1; i >= 0; i--) {
        int index = pixels->data[i];
        GifColorType colour = index < palette->ColorCount ? palette->Colors[index] : (GifColorType){0};
        unsigned char alpha = index == control.TransparentColor ? 0 : 255;
        memcpy(pixels->data + 4 * i, (unsigned char[]){colour.Red, colour.Green, colour.Blue, alpha}, 4);
    }
    pixels_flatten(pixels, 4, request);
    return TN_OK;
}

tn_status decode_gif(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                     Error *error) {
    Encoded file = {data, bytes, 0};
    int code = 0;
    GifFileType *gif = DGifOpen(&file, read_bytes, &code);
    if (!gif)
        return corrupt(code, error);
    tn_status status = read_picture(gif, bytes, request, pixels, error);
    DGifCloseFile(gif, &code);
    return status;
}

#else
tn_status decode_gif(const unsigned char *data, size_t bytes, const ImageRequest *request, Pixels *pixels,
                     Error *error) {
    (void)data, (void)bytes, (void)request, (void)pixels;
    return error_built_without(error, "giflib");
}
#endif
