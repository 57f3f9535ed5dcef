/* Sources whose examples are image files. */
#ifndef TENON_DATA_PICTURES_IMAGE_LIST_H
#define TENON_DATA_PICTURES_IMAGE_LIST_H

#include "data/pictures/image.h"
#include "data/source/source.h"

/* Paths are in the source's arena. `labels` is empty, or has each image's class. */
typedef struct ImageList {
    LIST(const char *) paths;
    LIST(const char *) labels;
} ImageList;

/* Gives the source these inputs, and leaves the targets to the caller. With the option to skip corrupt images, they are
 * taken out of `list`. Lengths that the options don't fix come from `declared`, and where that has 0, from the files.
 */
tn_status image_list_use(Opening *opening, ImageList *list, ImageSize declared);
/* Reads one image of a source that was made so, in any size. */
tn_status image_list_decode(const Source *source, int64_t index, ImageRequest request, void *input, Error *error);

#endif
