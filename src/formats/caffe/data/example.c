#include "formats/caffe/data/example.h"

#include "base/integer.h"
#include "base/number.h"
#include "formats/caffe/blob.h"

#include <math.h>
#include <string.h>

/* The two source pixels around a position, and the share of the second. */
typedef struct Neighbours {
    size_t first, second;
    double share;
} Neighbours;

static unsigned char *new_pixels(Arena *arena, ImageSize size, Error *error) {
    unsigned char *pixels = arena_alloc(arena, (size_t)size.planes * (size_t)size.height, (size_t)size.width);
    if (!pixels)
        error_out_of_memory(error);
    return pixels;
}

static tn_status decode(PbBytes file, int planes, Arena *arena, Example *example, Error *error) {
    if (image_measure(file.data, file.size, &example->size, error))
        return error->status;
    example->size.planes = planes ? planes : example->size.planes;
    unsigned char *pixels = new_pixels(arena, example->size, error);
    example->values = pixels;
    example->is_rgb = true;
    ImageRequest request = {.size = example->size, .drop_alpha = true};
    return pixels ? image_decode(file.data, file.size, request, pixels, error) : error->status;
}

tn_status example_from_datum(PbBytes datum, int planes, Arena *arena, Example *example, Error *error) {
    PbMessage message;
    if (pb_read_wire(&caffe_datum_schema, datum.data, datum.size, arena, &message, error))
        return error_prefix(error, "not a Datum");
    PbBytes bytes = pb_bytes(message, "data");
    *example = (Example){.label = pb_int(message, "label"), .is_float = bytes.size == 0};
    if (pb_bool(message, "encoded"))
        return decode(bytes, planes, arena, example, error);
    tn_dims shape = TN_DIMS(pb_int(message, "channels"), pb_int(message, "height"), pb_int(message, "width"));
    size_t count = example->is_float ? pb_count(message, "float_data") : bytes.size;
    if (count == 0 || count > CAFFE_MAX_ELEMENTS || count != (size_t)shape_size(shape))
        return error_set(error, TN_ERROR_FORMAT, "a Datum of shape %s holds %zu values", dims_text(shape).text, count);
    example->size = (ImageSize){(int)shape.at[0], (int)shape.at[1], (int)shape.at[2]};
    example->values = example->is_float ? pb_packed(message, "float_data").data : bytes.data;
    return TN_OK;
}

static Neighbours neighbours(int position, int new_length, int old_length) {
    double source = fmin(fmax((position + 0.5) * old_length / new_length - 0.5, 0), old_length - 1);
    return (Neighbours){(size_t)source, (size_t)min64((int64_t)source + 1, old_length - 1), source - floor(source)};
}

static double between(const unsigned char *row, Neighbours across) {
    return row[across.first] + (row[across.second] - row[across.first]) * across.share;
}

/* As OpenCV, and so Caffe, does it: unlike image_convert, it doesn't smooth an image that shrinks. */
static tn_status resize_bilinear(Example *example, ImageSize size, Arena *arena, Error *error) {
    unsigned char *pixels = new_pixels(arena, size, error), *next = pixels;
    size_t height = (size_t)example->size.height, width = (size_t)example->size.width;
    for (int row = 0; pixels && row < size.planes * size.height; row++) {
        const unsigned char *plane = example->values + (size_t)(row / size.height) * height * width;
        Neighbours down = neighbours(row % size.height, size.height, example->size.height);
        for (int column = 0; column < size.width; column++) {
            Neighbours across = neighbours(column, size.width, example->size.width);
            double upper = between(plane + down.first * width, across);
            *next++ =
                (unsigned char)lround(upper + (between(plane + down.second * width, across) - upper) * down.share);
        }
    }
    example->values = pixels;
    example->size = size;
    return error->status;
}

tn_status example_from_file(ListedImage image, ImageSize size, Arena *arena, Example *example, Error *error) {
    MappedFile file;
    if (os_map_file(image.path, &file, error))
        return error->status;
    *example = (Example){.label = image.label};
    if (!decode((PbBytes){file.data, file.size}, size.planes, arena, example, error) && size.height > 0)
        resize_bilinear(example, size, arena, error);
    os_unmap_file(&file);
    return error_prefix(error, "%s", image.path);
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static const char *without_blanks(const char *start, const char *end) {
    while (end > start && is_blank(end[-1]))
        end--;
    return end;
}

static ListedImage parse_line(Caffe *caffe, const char *start, const char *end, const char *root, int64_t line) {
    const char *label = end;
    while (label > start && !is_blank(label[-1]))
        label--;
    size_t path_length = (size_t)(without_blanks(start, label) - start), label_length = (size_t)(end - label);
    ListedImage image = {0};
    CAFFE_REQUIRE(caffe,
                  path_length > 0 && path_length < 65536 && !memchr(start, 0, path_length) &&
                      integer_scan(label, label_length, &image.label) == label_length,
                  "line %lld: expected a path, a space and a whole number, not '%.*s'", (long long)line,
                  (int)min64(end - start, 200), start);
    image.path = arena_printf(&caffe->arena, "%s%.*s", root, (int)path_length, start);
    return image;
}

int64_t image_list_read(Caffe *caffe, MappedFile file, const char *root, ListedImage **images) {
    const char *next = (const char *)file.data, *end = next + file.size;
    CAFFE_REQUIRE(caffe, file.size == 0 || file.data[0] < 0xfe, "the text is in UTF-16; save it as UTF-8");
    next += file.size >= 3 && memcmp(next, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    LIST(ListedImage) list = {0};
    for (int64_t line = 1; next < end; line++) {
        while (next < end && is_blank(*next))
            next++;
        const char *start = next;
        while (next < end && *next != '\n' && *next != '\r')
            next++;
        if (start < next) {
            ListedImage image = parse_line(caffe, start, without_blanks(start, next), root, line);
            LIST_PUSH(&caffe->arena, list, image);
        }
        next += end - next >= 2 && memcmp(next, "\r\n", 2) == 0 ? 2 : next < end;
    }
    CAFFE_REQUIRE(caffe, list.count > 0, "the list has no images");
    *images = list.at;
    return list.count;
}
