#include "data/source/parts.h"

#include "api/context.h"
#include "base/integer.h"

#include <string.h>

enum { PART_ALIGNMENT = sizeof(int64_t) };

static tn_status read_parts(const Source *source, int64_t index, void *row, Error *error) {
    memset(row, 0, (size_t)source->shape.at[0]); /* the gaps count in a fingerprint */
    for (const Part *part = source->parts.at; part < source->parts.at + source->parts.count; part++)
        RETURN_IF_FAILED(part->read(part, index, (char *)row + part->about.offset, error));
    return TN_OK;
}

static tn_status check_part(Opening *opening, const char *name, tn_dims shape) {
    const Source *source = opening->source;
    tn_status fault = strcmp(source->format, "memory") == 0 ? TN_ERROR_ARGUMENT : TN_ERROR_FORMAT;
    if (shape.count == 0 || shape_values(shape) < 1 || !is_input_shape(shape_of_one(shape)))
        return error_set(&opening->error, fault,
                         "%s: the array '%s' has the shape %s, and not that of examples of 1 to %d values each",
                         source->file, name, dims_text(shape).text, DATA_MAX_VALUES);
    if (source->parts.count && shape.at[0] != source->count)
        return error_set(&opening->error, fault, "%s: the array '%s' has %lld examples, but '%s' has %lld",
                         source->file, name, (long long)shape.at[0], source->parts.at[0].about.name,
                         (long long)source->count);
    for (int i = 0; i < source->parts.count; i++)
        if (strcmp(source->parts.at[i].about.name, name) == 0)
            return error_set(&opening->error, TN_ERROR_ARGUMENT, "%s: the array '%s' is named twice", source->file,
                             name);
    return TN_OK;
}

tn_status opening_add_part(Opening *opening, const char *name, tn_dtype dtype, tn_dims shape, Part **part) {
    Source *source = opening->source;
    RETURN_IF_FAILED(check_part(opening, name, shape));
    int64_t offset = source->parts.count ? source->shape.at[0] : 0;
    tn_part about = {arena_printf(opening->kept, "%s", name), dtype, shape_of_one(shape), (size_t)offset};
    LIST_PUSH(opening->kept, source->parts, (Part){.about = about});
    *part = &source->parts.at[source->parts.count - 1];
    source->dtype = TN_U8;
    source->read = read_parts;
    int64_t end = round_up(offset + (int64_t)part_bytes(&about), PART_ALIGNMENT);
    return opening_set_size(opening, source->file, shape.at[0], TN_DIMS(end));
}

static tn_status read_from_memory(const Part *part, int64_t index, void *values, Error *error) {
    (void)error;
    size_t bytes = part_bytes(&part->about);
    memcpy(values, (const char *)part->state + (size_t)index * bytes, bytes);
    return TN_OK;
}

tn_status parts_from_memory(Opening *opening, const tn_named_array *arrays, int count) {
    if (!arrays || count < 1)
        return error_set(&opening->error, TN_ERROR_ARGUMENT, "the data has no arrays");
    const char **names = ARENA_NEW(opening->kept, const char *, count);
    for (int i = 0; i < count; i++) {
        const tn_named_array *array = &arrays[i];
        Part *part;
        if (!array->name || !array->values || !tn_dtype_size(array->dtype) || array->shape.count < 0 ||
            array->shape.count > TN_MAX_RANK)
            return error_set(&opening->error, TN_ERROR_ARGUMENT,
                             "array %d of the data lacks a name, a type, a shape or values", i);
        RETURN_IF_FAILED(opening_add_part(opening, array->name, array->dtype, array->shape, &part));
        part->read = read_from_memory;
        part->state = array->values;
        names[i] = part->about.name;
    }
    /* A file for validation is read by the same names. */
    opening->source->options.inputs = names;
    opening->source->options.input_count = count;
    return TN_OK;
}
