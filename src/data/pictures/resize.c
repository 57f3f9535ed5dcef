/* Bilinear or bicubic resizing with antialiasing: the filter widens with the reduction, so that every pixel counts. */
#include "base/arena.h"
#include "base/integer.h"
#include "data/pictures/pixels.h"

#include <math.h>
#include <string.h>

/* Loops of this fixed length become vector instructions. */
enum { LANES = 16 };

/* For each pixel of the result along one axis, the run of source pixels that it blends. */
typedef struct Filter {
    int *first, *count;
    float *weights;
    int most; /* weights set aside for each */
    int end;  /* of all the runs */
} Filter;

/* What the result covers of one axis of the picture. */
typedef struct Extent {
    double start, length;
} Extent;

static Extent middle(double length, double whole) {
    return (Extent){(whole - length) / 2, length};
}

/* The middle `length` pixels, were the picture resized to `resized`. Both are whole pixels, as in timm. */
static Extent middle_of_resized(int length, double resized, double whole) {
    double pixels = floor(resized + 1e-6), step = whole / pixels;
    return (Extent){nearbyint((pixels - length) / 2) * step, length * step};
}

/* The Catmull-Rom spline, which ends at 2. */
static double cubic(double x) {
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/* The result is `length` pixels over `extent`, in an image of `stored` pixels. */
static bool make_filter(Arena *arena, Filter *filter, int length, Extent extent, int stored, bool bicubic) {
    double step = extent.length / length, radius = fmax(step, 1) * (bicubic ? 2 : 1), start = extent.start;
    filter->most = 2 * (int)ceil(radius) + 1;
    filter->first = ARENA_NEW(arena, int, length);
    filter->count = ARENA_NEW(arena, int, length);
    filter->weights = ARENA_NEW(arena, float, (int64_t)length * filter->most);
    if (!filter->first || !filter->count || !filter->weights)
        return false;
    for (int i = 0; i < length; i++) {
        double centre = start + (i + 0.5) * step, sum = 0;
        int first = (int)clamp64((int64_t)floor(centre - radius + 0.5), 0, stored - 1);
        int count = (int)clamp64((int64_t)ceil(centre + radius - 0.5) - first, 1, min64(stored - first, filter->most));
        float *weights = filter->weights + (int64_t)i * filter->most;
        for (int k = 0; k < count; k++) {
            double distance = fabs(first + k + 0.5 - centre) / radius;
            sum += weights[k] = (float)(bicubic ? cubic(2 * distance) : fmax(1e-9, 1 - distance));
        }
        for (int k = 0; k < count; k++)
            weights[k] /= (float)sum;
        filter->first[i] = first;
        filter->count[i] = count;
        filter->end = i && filter->end > first + count ? filter->end : first + count;
    }
    return true;
}

/* Only from the value `begin` to `end`, as a crop reads no others. */
static void blend_rows(const Pixels *pixels, const Filter *filter, int row, int64_t begin, int64_t end,
                       float *restrict blended) {
    int64_t length = (int64_t)pixels->size.width * pixels->size.planes;
    const float *weights = filter->weights + (int64_t)row * filter->most;
    for (int k = 0; k < filter->count[row]; k++) {
        const unsigned char *restrict from = pixels->data + (filter->first[row] + k) * length;
        float weight = weights[k], kept = k > 0;
        for (int64_t start = begin; start < end; start += LANES)
            for (int lane = 0; lane < LANES; lane++)
                blended[start + lane] = kept * blended[start + lane] + weight * (float)from[start + lane];
    }
}

/* Where a stored row's pixels go in the upright result. */
typedef struct Placement {
    int64_t origin, row_step, column_step, plane_step;
} Placement;

static Placement place(int orientation, ImageSize size) {
    /* For each orientation: whether the stored rows, and the stored columns, run backwards. */
    static const bool backwards[9][2] = {{0}, {0, 0}, {0, 1}, {1, 1}, {1, 0}, {0, 0}, {1, 0}, {1, 1}, {0, 1}};
    bool transposed = orientation >= 5;
    Placement at = {0, transposed ? 1 : size.width, transposed ? size.width : 1, (int64_t)size.height * size.width};
    if (backwards[orientation][0]) {
        at.origin += ((transposed ? size.width : size.height) - 1) * at.row_step;
        at.row_step = -at.row_step;
    }
    if (backwards[orientation][1]) {
        at.origin += ((transposed ? size.height : size.width) - 1) * at.column_step;
        at.column_step = -at.column_step;
    }
    return at;
}

static void blend_grey_columns(const float *blended, const Filter *filter, int width, float *restrict sums) {
    for (int column = 0; column < width; column++) {
        const float *weights = filter->weights + (int64_t)column * filter->most,
                    *from = blended + filter->first[column];
        float sum = 0;
        for (int k = 0; k < filter->count[column]; k++)
            sum += weights[k] * from[k];
        sums[column] = sum;
    }
}

static void blend_colour_columns(const float *blended, const Filter *filter, int width, float *restrict sums) {
    for (int column = 0; column < width; column++, sums += 3) {
        const float *weights = filter->weights + (int64_t)column * filter->most;
        const float *from = blended + 3 * (int64_t)filter->first[column];
        float sum[4] = {0}; /* the fourth fills the vector */
        for (int k = filter->count[column]; k > 0; k--, from += 3, weights++)
            for (int lane = 0; lane < 4; lane++)
                sum[lane] += *weights * from[lane];
        memcpy(sums, sum, sizeof sum);
    }
}

static void make_grey(float *sums, int width) {
    for (int64_t i = 0; i < width; i++)
        sums[i] = 0.299f * sums[3 * i] + 0.587f * sums[3 * i + 1] + 0.114f * sums[3 * i + 2];
}

/* A cubic filter overshoots at edges. */
static void round_to_bytes(const float *restrict sums, int64_t count, unsigned char *restrict bytes) {
    for (int64_t start = 0; start < count; start += LANES)
        for (int lane = 0; lane < LANES; lane++) {
            float raised = sums[start + lane] + 0.5f;
            int16_t level = (int16_t)(int)raised;
            level = (int16_t)(level < 0 ? 0 : level);
            bytes[start + lane] = (unsigned char)(level > 255 ? 255 : level);
        }
}

/* A row with one value for each pixel serves all the planes. */
static void place_row(const unsigned char *bytes, int values, int width, int planes, Placement at, unsigned char *to) {
    if (planes == 1) {
        for (int column = 0; column < width; column++)
            to[column * at.column_step] = bytes[column];
        return;
    }
    for (int column = 0; column < width; column++, bytes += values, to += at.column_step) {
        to[0] = bytes[0];
        to[at.plane_step] = bytes[values / 2];
        to[2 * at.plane_step] = bytes[values - 1];
    }
}

tn_status pixels_resize(const Pixels *pixels, ImageRequest request, unsigned char *result, Error *error) {
    bool transposed = pixels_are_transposed(pixels, &request);
    int height = transposed ? request.size.width : request.size.height;
    int width = transposed ? request.size.height : request.size.width;
    double scale = fmin(pixels->height / height, pixels->width / width);
    Extent down = middle(request.crop ? scale * height : pixels->height, pixels->height);
    Extent across = middle(request.crop ? scale * width : pixels->width, pixels->width);
    if (request.crop_share > 0) {
        double full_height = floor(height / request.crop_share), full_width = floor(width / request.crop_share);
        scale = fmin(pixels->height / full_height, pixels->width / full_width);
        down = middle_of_resized(height, request.crop ? pixels->height / scale : full_height, pixels->height);
        across = middle_of_resized(width, request.crop ? pixels->width / scale : full_width, pixels->width);
    }
    Arena arena = {0};
    Filter rows, columns;
    int stored = pixels->size.planes, planes = request.size.planes, values = stored < planes ? stored : planes;
    float *blended = ARENA_NEW(&arena, float, pixels->size.width *stored + LANES);
    float *sums = ARENA_NEW(&arena, float, width *stored + LANES);
    unsigned char *bytes = ARENA_NEW(&arena, unsigned char, width *stored + LANES);
    bool ready = blended && sums && bytes &&
                 make_filter(&arena, &rows, height, down, pixels->size.height, request.bicubic) &&
                 make_filter(&arena, &columns, width, across, pixels->size.width, request.bicubic);
    Placement at = place(request.ignore_rotation ? 1 : pixels->orientation, request.size);
    for (int row = 0; ready && row < height; row++) {
        blend_rows(pixels, &rows, row, (int64_t)columns.first[0] * stored, (int64_t)columns.end * stored, blended);
        (stored == 1 ? blend_grey_columns : blend_colour_columns)(blended, &columns, width, sums);
        if (values < stored)
            make_grey(sums, width);
        round_to_bytes(sums, (int64_t)width * values, bytes);
        place_row(bytes, values, width, planes, at, result + at.origin + row * at.row_step);
    }
    arena_free(&arena);
    return ready ? TN_OK : error_out_of_memory(error);
}
