/* Sources whose examples have several named inputs. These lie side by side in a row of bytes, each in its own type, so
 * that subsets, loaders and fingerprints treat them as any other, and nothing is rounded. */
#ifndef TENON_DATA_SOURCE_PARTS_H
#define TENON_DATA_SOURCE_PARTS_H

#include "data/source/source.h"

typedef struct Part {
    tn_part about;
    /* Writes the part of one example. Called from any thread. */
    tn_status (*read)(const struct Part *part, int64_t index, void *values, Error *error);
    const void *state;
} Part;

static inline size_t part_bytes(const tn_part *part) {
    return (size_t)shape_values(part->shape) * tn_dtype_size(part->dtype);
}

/* Adds an array, whose first axis counts the examples, to the source's row. The caller then sets the part's reader. */
tn_status opening_add_part(Opening *opening, const char *name, tn_dtype dtype, tn_dims shape, Part **part);
/* Makes the source's inputs of the caller's arrays. */
tn_status parts_from_memory(Opening *opening, const tn_named_array *arrays, int count);

#endif
