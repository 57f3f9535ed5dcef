#include "data/pictures/image_list.h"

#include "api/context.h"
#include "base/integer.h"
#include "base/parallel.h"

#include <math.h>
#include <stdlib.h>

enum { SAMPLED_IMAGES = 64, LONGEST_SIDE_KEPT = 256, LONGEST_SIDE_CHOSEN = 128, SIDE_STEP = 8 };

static tn_status suggest_skipping(Error *error) {
    Error cause = *error;
    if (cause.status != TN_ERROR_FORMAT)
        return cause.status;
    error_clear(error);
    return error_set(error, cause.status, "%s; remove it, or pass --skip-corrupt", cause.message);
}

tn_status image_list_decode(const Source *source, int64_t index, ImageRequest request, void *input, Error *error) {
    return image_decode_file(source->files[index], request, input, error) == TN_OK ? TN_OK : suggest_skipping(error);
}

static tn_status read_image_file(const Source *source, int64_t index, void *input, Error *error) {
    return image_list_decode(source, index, *(const ImageRequest *)source->state, input, error);
}

static tn_status try_decoding(const char *path, Error *error) {
    unsigned char pixel;
    return image_decode_file(path, (ImageRequest){.size = {1, 1, 1}}, &pixel, error);
}

typedef struct Check {
    const char **paths;
    bool *failed;
} Check;

static tn_status check_image(void *argument, int64_t index, Error *error) {
    const Check *check = argument;
    tn_status status = try_decoding(check->paths[index], error);
    if (status != TN_ERROR_FORMAT && status != TN_ERROR_FILE)
        return status;
    check->failed[index] = true;
    error_clear(error);
    return TN_OK;
}

static tn_status drop_corrupt(Opening *opening, ImageList *list) {
    Check check = {list->paths.at, ARENA_NEW(&opening->scratch, bool, list->paths.count)};
    RETURN_IF_FAILED(parallel_for(list->paths.count, check_image, &check, &opening->error));
    int kept = 0;
    for (int i = 0; i < list->paths.count; i++) {
        Error cause = {0};
        if (check.failed[i] && try_decoding(list->paths.at[i], &cause) != TN_OK) {
            context_notice(opening->context, "skipping %s", cause.message);
            continue;
        }
        if (list->labels.count)
            list->labels.at[kept] = list->labels.at[i];
        list->paths.at[kept++] = list->paths.at[i];
    }
    list->paths.count = kept;
    list->labels.count = list->labels.count ? kept : 0;
    return kept ? TN_OK : MALFORMED(opening, "%s has no image that can be read", opening->source->path);
}

static int compare_aspects(const void *a, const void *b) {
    const ImageSize *x = a, *y = b;
    int64_t difference = (int64_t)x->width * y->height - (int64_t)y->width * x->height;
    if (difference == 0)
        difference = x->width - y->width;
    return (difference > 0) - (difference < 0);
}

static int scaled_side(int side, double scale) {
    return scale >= 1 ? side : (int)max64(1, llround(side * scale / SIDE_STEP)) * SIDE_STEP;
}

/* Small images of one size keep it. Others get the median aspect, at a size that trains quickly. */
static tn_status typical_size(Opening *opening, const ImageList *list, ImageSize *typical, bool *kept) {
    ImageSize sizes[SAMPLED_IMAGES] = {0};
    int count = (int)min64(list->paths.count, SAMPLED_IMAGES), planes = 1;
    for (int i = 0; i < count; i++) {
        const char *path = list->paths.at[(int64_t)i * list->paths.count / count];
        if (image_measure_file(path, &sizes[i], &opening->error) != TN_OK)
            return suggest_skipping(&opening->error);
        planes = sizes[i].planes > planes ? sizes[i].planes : planes;
    }
    qsort(sizes, (size_t)count, sizeof *sizes, compare_aspects);
    ImageSize median = sizes[count / 2];
    int64_t longest = max64(median.height, median.width);
    *kept = longest <= LONGEST_SIDE_KEPT;
    for (int i = 0; i < count; i++)
        *kept &= sizes[i].height == median.height && sizes[i].width == median.width;
    double scale = *kept ? 1 : LONGEST_SIDE_CHOSEN / (double)longest;
    *typical = (ImageSize){planes, scaled_side(median.height, scale), scaled_side(median.width, scale)};
    return TN_OK;
}

static ImageSize filled_from(ImageSize size, ImageSize other) {
    return (ImageSize){size.planes ? size.planes : other.planes, size.height ? size.height : other.height,
                       size.width ? size.width : other.width};
}

/* A model of flat inputs, as one trained on a table of pixels is, takes the square image that fills them. */
static tn_dims wanted_shape(tn_dims wanted) {
    if (wanted.count == 2)
        return TN_DIMS(1, wanted.at[0], wanted.at[1]);
    return wanted.count == 1 ? complete_image_shape(TN_DIMS(0, 0, 0), wanted.at[0]) : wanted;
}

static tn_status choose_size(Opening *opening, const ImageList *list, ImageSize declared, ImageSize *size) {
    tn_dims wanted = wanted_shape(opening->options->shape);
    if (wanted.count > 3 || (wanted.count == 3 && (wanted.at[0] == 2 || wanted.at[0] > 3 ||
                                                   wanted.at[1] > IMAGE_MAX_SIDE || wanted.at[2] > IMAGE_MAX_SIDE)))
        return error_set(&opening->error, TN_ERROR_ARGUMENT,
                         "%s has images, which have 1 or 3 planes and sides up to %d, but the model takes %s",
                         opening->source->path, IMAGE_MAX_SIDE, dims_text(wanted).text);
    *size = wanted.count ? filled_from((ImageSize){(int)wanted.at[0], (int)wanted.at[1], (int)wanted.at[2]}, declared)
                         : declared;
    if (size->planes && size->height && size->width)
        return TN_OK;
    ImageSize typical = {0};
    bool kept = true;
    RETURN_IF_FAILED(typical_size(opening, list, &typical, &kept));
    if (!kept && !size->height && !size->width)
        context_notice(opening->context, "resizing the images to a height of %d and a width of %d (see --image-size)",
                       typical.height, typical.width);
    *size = filled_from(*size, typical);
    return TN_OK;
}

tn_status image_list_use(Opening *opening, ImageList *list, ImageSize declared) {
    Source *source = opening->source;
    if (list->paths.count == 0)
        return MALFORMED(opening, "%s has no " IMAGE_FORMATS " images", source->path);
    if (opening->options->skip_corrupt)
        RETURN_IF_FAILED(drop_corrupt(opening, list));
    ImageRequest *request = ARENA_NEW(opening->kept, ImageRequest, 1);
    request->crop = opening->options->crop;
    request->crop_share = opening->options->crop_share;
    request->bicubic = opening->options->bicubic;
    RETURN_IF_FAILED(choose_size(opening, list, declared, &request->size));
    source->dtype = TN_U8;
    source->files = list->paths.at;
    source->state = request;
    source->read = read_image_file;
    tn_dims shape = TN_DIMS(request->size.planes, request->size.height, request->size.width);
    return opening_set_size(opening, source->path, list->paths.count, shape);
}
