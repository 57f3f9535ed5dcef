/* A data set: a view of a source, with its own choice of examples, shape, type and classes. */
#ifndef TENON_DATA_SET_H
#define TENON_DATA_SET_H

#include "data/image.h"
#include "data/source.h"

/* A model's classes. Sets share them, and never change them. */
typedef struct Classes {
    Arena arena;
    int references;
    int64_t count;
    const char **names;
    int32_t *of_label; /* for each of the source's classes */
} Classes;

struct tn_data {
    tn_context *context;
    Source *source;
    int64_t count;
    int64_t *indices; /* in the source; NULL for its first `count` */
    tn_dims shape;
    tn_dtype dtype;
    ImageSize resize_to; /* zeros for inputs that keep their size */
    Classes *classes;    /* NULL for the source's own */
    Arena name_arena;
};

static inline int64_t set_source_index(const tn_data *data, int64_t index) {
    return data->indices ? data->indices[index] : index;
}

/* Whether reading an example is work for several cores. */
static inline bool set_is_costly(const tn_data *data) {
    return data->source->files || data->resize_to.planes;
}

/* Takes over the caller's reference to `source`, which may be NULL after a failure. */
tn_data *set_create(tn_context *context, Source *source);
size_t set_target_bytes(const tn_data *data);
/* Reads one example, from any thread. Either buffer may be NULL. */
tn_status set_read_example(const tn_data *data, int64_t index, void *input, void *target, Error *error);
void classes_release(Classes *classes);

#endif
