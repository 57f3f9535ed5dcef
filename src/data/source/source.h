/* What a reader makes of a file or folder, and the state that it works in. */
#ifndef TENON_DATA_SOURCE_SOURCE_H
#define TENON_DATA_SOURCE_SOURCE_H

#include "base/arena.h"
#include "data/source/store.h"
#include "tenon/data.h"

enum { DATA_MAX_EXAMPLES = 1 << 30, DATA_MAX_VALUES = 1 << 28, DATA_MAX_CLASSES = 1 << 20 };

/* What became of one of a table's columns. */
typedef struct ColumnUse {
    const char *name, *use; /* in words */
    int64_t blanks;
    int64_t position;       /* of its number, or its row in an embedding, in an input; else -1 */
    int64_t embedding_rows; /* or 0 */
} ColumnUse;

/* One split's examples. It doesn't change once opened, and the sets made from it share it. */
typedef struct Source {
    Arena arena;
    Store *stores;
    int references;
    const char *path, *format;
    const char *file;        /* what `path` led to, or itself */
    tn_data_options options; /* with strings of its own */
    bool has_second_split;
    const char *folder;         /* the real path of what `path` led to, if that is a folder */
    LIST(const char *) streams; /* the real paths of the files that were opened, other than images */

    int64_t count;
    tn_dims shape;
    tn_dtype dtype;
    /* Writes one input. Called from any thread. */
    tn_status (*read)(const struct Source *source, int64_t index, void *input, Error *error);
    const void *state;
    LIST(struct Part) parts; /* of each input, where the source has named arrays */
    const char **files;      /* of each example, where they are image files */
    int64_t *lines;          /* of each example, in a table */
    const char **columns;    /* a name for each value of an input, and then for each word of an embedding */
    int64_t column_count;
    bool guessed_categories; /* they were found in the table, and not given by a model */
    LIST(ColumnUse) uses;
    bool has_derived_inputs;  /* marks of blanks, parts of dates or embeddings */
    const char *blank_column; /* the first that puts NaN in an input, or NULL */
    const char **kept;        /* [1 + count][kept_count]: the names of the kept columns, then their cells */
    int kept_count;

    tn_target_kind target_kind;
    int64_t target_size;
    int32_t *labels;
    float *values;
    const char **class_names; /* or those of several target columns */
    bool has_tags; /* the values are 0s and 1s for the names that occur, and are matched to a model's by name */
} Source;

/* Both arenas have an escape, and whatever else a reader takes is listed here or in the source. */
typedef struct Opening {
    tn_context *context;
    const tn_data_options *options;
    Source *source;
    Arena *kept;   /* the source's */
    Arena scratch; /* freed when the source is open */
    Error error;
} Opening;

/* Runs `fill` on a new source with one reference. On failure, gives NULL and sets the context's error. */
Source *source_create(tn_context *context, const char *path, const tn_data_options *options,
                      tn_status (*fill)(Opening *opening, void *argument), void *argument);
void source_release(Source *source);

/* A new, empty store that the source closes. */
Store *opening_add_store(Opening *opening);
/* Checks the size of a set against the limits, and sets it. */
tn_status opening_set_size(Opening *opening, const char *path, int64_t count, tn_dims shape);

static inline bool opening_wants_targets(const Opening *opening) {
    return opening->options->use != TN_DATA_PREDICT;
}

/* Fails with TN_ERROR_FORMAT. */
#define MALFORMED(opening, ...) (error_set(&(opening)->error, TN_ERROR_FORMAT, __VA_ARGS__), TN_ERROR_FORMAT)
/* Returns from the caller if `call` fails. */
#define RETURN_IF_FAILED(call)                                                                                         \
    do {                                                                                                               \
        tn_status failure_ = (call);                                                                                   \
        if (failure_ != TN_OK)                                                                                         \
            return failure_;                                                                                           \
    } while (0)

/* The product of a shape's lengths; -1 if one is negative, or the product is over 2^56. */
int64_t shape_values(tn_dims shape);
static inline bool is_input_shape(tn_dims shape) {
    return shape.count >= 0 && shape.count < TN_MAX_RANK && shape_values(shape) >= 0 &&
           shape_values(shape) <= DATA_MAX_VALUES;
}
static inline bool is_crop_share(double share) {
    return share >= 0.1 && share <= 1;
}
/* A shape without its first axis. */
tn_dims shape_of_one(tn_dims shape);
/* The lengths that are 0 become those of a square image, or whatever else makes `values`; they stay 0 if none does. */
tn_dims complete_image_shape(tn_dims shape, int64_t values);

#endif
