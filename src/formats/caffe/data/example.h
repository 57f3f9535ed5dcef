/* One example of a data layer: from a Datum or an image file to numbers in a batch. Safe to use from any thread. */
#ifndef TENON_FORMATS_CAFFE_DATA_EXAMPLE_H
#define TENON_FORMATS_CAFFE_DATA_EXAMPLE_H

#include "data/pictures/image.h"
#include "formats/caffe/reader.h"

typedef struct Example {
    ImageSize size;
    const unsigned char *values; /* [planes][height][width] */
    bool is_float;               /* the values are unaligned floats, not bytes */
    bool is_rgb;                 /* they were decoded here, and Caffe has their planes the other way round */
    int64_t label;
} Example;

/* A line of an ImageData list. */
typedef struct ListedImage {
    const char *path;
    int64_t label;
} ListedImage;

/* `planes` is what an encoded image is decoded to, or 0 for its own. The example is in `datum` or `arena`. */
tn_status example_from_datum(PbBytes datum, int planes, Arena *arena, Example *example, Error *error);
/* A height of 0 keeps the file's own size. */
tn_status example_from_file(ListedImage image, ImageSize size, Arena *arena, Example *example, Error *error);
/* Parses "path label" lines, of which there must be some. `root` goes before each path. Returns how many. */
int64_t image_list_read(Caffe *caffe, MappedFile file, const char *root, ListedImage **images);

#endif
