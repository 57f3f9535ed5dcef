/* Finds the image files that a table names, wherever they lie below its folder. */
#ifndef TENON_DATA_PICTURES_IMAGE_SEARCH_H
#define TENON_DATA_PICTURES_IMAGE_SEARCH_H

#include "data/source/source.h"

/* It lasts as long as its opening. */
typedef struct ImageSearch ImageSearch;

typedef struct ImageMatch {
    const char *path;  /* NULL if there is no such image */
    const char *rival; /* NULL, or another that the name fits as well */
} ImageMatch;

ImageSearch *image_search_start(Opening *opening, const char *table_path);
/* The cell has a path, or its end, with or without the extension. */
ImageMatch image_search_find(ImageSearch *search, const char *cell);

#endif
