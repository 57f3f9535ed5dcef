/* A data set: a view of a source, with its own choice of examples, shape, type and classes. */
#ifndef TENON_DATA_SET_H
#define TENON_DATA_SET_H

#include "data/pictures/cache.h"
#include "data/pictures/image.h"
#include "data/source/source.h"

#include <string.h>

/* A model's classes. Sets share them, and never change them. */
typedef struct Classes {
    Arena arena;
    int references;
    int64_t count;
    const char **names;
    int32_t *of_label; /* for each of the source's classes */
} Classes;

/* What is done to the source's pictures as they are read. Zeros: nothing. */
typedef struct PictureView {
    tn_dims from, to; /* planes first */
    bool crop, channels_last;
    bool is_arranged; /* the source has its planes last already, and needs nothing done */
    bool bicubic;
    double crop_share;
} PictureView;

static inline bool view_resizes(const PictureView *view) {
    return memcmp(view->from.at, view->to.at, 3 * sizeof *view->to.at) != 0;
}

struct tn_data {
    tn_context *context;
    Source *source;
    int64_t count;
    int64_t *indices; /* in the source; NULL for its first `count` */
    int64_t *leading; /* NULL, or where a limit took `indices` from all through a set, that set's first `count` */
    tn_dims shape;
    tn_dtype dtype;
    PictureView view;
    Classes *classes;   /* NULL for the source's own */
    const float *fills; /* NULL, or what stands for a blank in each value of an input; the source holds them */
    bool is_stratified; /* it comes of such a split */
    Source *original;   /* NULL, or the source as the user opened it, before a model had it opened again */
    Arena name_arena;
    PictureCache *cache; /* NULL, or by the source's indices; shared with subsets */
};

static inline int64_t set_source_index(const tn_data *data, int64_t index) {
    return data->indices ? data->indices[index] : index;
}

static inline void set_swap_leading(tn_data *data) {
    int64_t *indices = data->indices;
    data->indices = data->leading;
    data->leading = indices;
}

/* Whether examples are decoded or resized, which is work for several cores. */
static inline bool set_is_costly(const tn_data *data) {
    return data->source->files || view_resizes(&data->view);
}

/* Takes over the caller's reference to `source`, which may be NULL after a failure. */
tn_data *set_create(tn_context *context, Source *source);
size_t set_target_bytes(const tn_data *data);
/* Reads one example, from any thread. Either buffer may be NULL. */
tn_status set_read_example(const tn_data *data, int64_t index, void *input, void *target, Error *error);
/* Makes a costly set, and its later subsets, keep what they decode. It must not be fitted to another shape afterwards.
 */
tn_status set_add_cache(tn_data *data, CacheBudget *budget);
void classes_release(Classes *classes);
/* Whether the file is one that the set reads, or lies in its folder. */
bool set_holds_file(const tn_data *data, const char *path);

/* Whether the targets are classes or tags, which are matched to a model's by name. */
static inline bool set_has_names(const tn_data *data) {
    return data->source->target_kind == TN_TARGET_CLASS || data->source->has_tags;
}

static inline int32_t set_label(const tn_data *data, int64_t index) {
    int32_t label = data->source->labels[set_source_index(data, index)];
    return data->classes ? data->classes->of_label[label] : label;
}

/* ---- classes.c ---- */

/* Tells of classes or tags that are spelled nearly alike, and with `merge` makes them one. */
tn_status set_settle_spellings(tn_data *data, bool merge);

/* ---- split.c ---- */

/* tn_data_split, but each class gives its share. */
tn_status set_split_by_class(const tn_data *data, double fraction, uint64_t seed, tn_data **rest, tn_data **held_out);

/* ---- fit.c ---- */

/* Makes a set that was just opened give the shape that the options ask for. */
tn_status set_fit_inputs(tn_data *data, const tn_data_options *options);
/* Makes blanks read as `fills`, of which there is one, or one for each value. With none, they read as NaN. */
tn_status set_fill_blanks(tn_data *data, const double *fills, int64_t count);
/* Makes image files be decoded to `factor` times the set's size, without what a crop share cuts off. Any other set
 * stays as it is. */
void set_enlarge_files(tn_data *data, double factor);
/* The options that the user opened the set with. */
const tn_data_options *set_own_options(const tn_data *data);
/* Makes the set give its examples as if it had been opened with `options`, which add to its own. If need be, its source
 * is opened again. Rows are not reshaped. */
tn_status set_refit(tn_data *data, const tn_data_options *options);

#endif
