#include "data/arrays/dense.h"

#include "api/context.h"
#include "base/integer.h"
#include "data/labels/targets.h"
#include "data/source/parts.h"
#include "data/text/strings.h"
#include "data/text/unicode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TRANSPOSE_BLOCK_BYTES = 16 << 20, MOST_PLANES_LAST = 4 };

typedef struct DenseInputs {
    const char *name;
    Span span;
    Element element;
    tn_dims strides;
    int64_t values;
    bool verbatim;
} DenseInputs;

tn_status dense_read_all(Opening *opening, DenseArray array, unsigned char **data) {
    int64_t values = shape_values(array.shape);
    if (values < 0 || values > (INT64_C(1) << 56) / array.element.size)
        return MALFORMED(opening, "%s declares an impossible shape, %s", stream_name(array.stream),
                         dims_text(array.shape).text);
    /* Kept first, so that memory is only taken for what is really there. */
    Span span;
    int64_t bytes = values * array.element.size;
    RETURN_IF_FAILED(stream_keep(array.stream, bytes, &span));
    RETURN_IF_FAILED(stream_finish(array.stream));
    *data = arena_alloc(&opening->scratch, (size_t)bytes + 1, 1);
    return span_read(span, 0, *data, (size_t)bytes, &opening->error);
}

static tn_status check_finite(const DenseInputs *inputs, int64_t index, tn_dtype dtype, const void *values,
                              Error *error) {
    for (int64_t i = 0; (dtype == TN_F32 || dtype == TN_F64) && i < inputs->values; i++) {
        double value = dtype == TN_F32 ? ((const float *)values)[i] : ((const double *)values)[i];
        if (!isfinite(value))
            return error_set(error, TN_ERROR_FORMAT, "%s: value %lld of example %lld is %s", inputs->name, (long long)i,
                             (long long)index, isnan(value) ? "NaN" : "infinite or too large");
    }
    return TN_OK;
}

static tn_status read_example(const DenseInputs *inputs, int64_t index, tn_dims shape, tn_dtype dtype, void *input,
                              Error *error) {
    int64_t bytes = inputs->values * inputs->element.size;
    unsigned char *stored = inputs->verbatim ? input : malloc((size_t)bytes);
    if (!stored)
        return error_out_of_memory(error);
    tn_status status = span_read(inputs->span, index * bytes, stored, (size_t)bytes, error);
    if (!inputs->verbatim) {
        if (status == TN_OK && !elements_convert(inputs->element, stored, shape, inputs->strides, dtype, input))
            status = error_set(error, TN_ERROR_UNSUPPORTED, "%s: example %lld has a value too large for i64",
                               inputs->name, (long long)index);
        free(stored);
    }
    return status == TN_OK ? check_finite(inputs, index, dtype, input, error) : status;
}

static tn_status read_dense(const Source *source, int64_t index, void *input, Error *error) {
    return read_example(source->state, index, source->shape, source->dtype, input, error);
}

static tn_status read_part(const Part *part, int64_t index, void *values, Error *error) {
    return read_example(part->state, index, part->about.shape, part->about.dtype, values, error);
}

/* In column-major order an example is scattered over the whole file. This puts each one together. */
static tn_status gather_examples(Opening *opening, DenseInputs *inputs) {
    int64_t count = opening->source->count, size = inputs->element.size, bytes = inputs->values * size;
    int64_t block = clamp64(TRANSPOSE_BLOCK_BYTES / bytes, 1, count);
    unsigned char *run = arena_alloc(&opening->scratch, (size_t)block, (size_t)size);
    unsigned char *examples = arena_alloc(&opening->scratch, (size_t)block, (size_t)bytes);
    Store *store = opening_add_store(opening);
    RETURN_IF_FAILED(store_expect(store, count * bytes, &opening->error));
    for (int64_t first = 0; first < count; first += block) {
        int64_t taken = min64(block, count - first);
        for (int64_t value = 0; value < inputs->values; value++) {
            int64_t offset = (value * count + first) * size;
            RETURN_IF_FAILED(span_read(inputs->span, offset, run, (size_t)(taken * size), &opening->error));
            for (int64_t i = 0; i < taken; i++)
                memcpy(examples + i * bytes + value * size, run + i * size, (size_t)size);
        }
        RETURN_IF_FAILED(store_append(store, examples, (size_t)(taken * bytes), &opening->error));
    }
    inputs->span = (Span){store, 0};
    return TN_OK;
}

static bool same_shape(tn_dims a, tn_dims b) {
    return a.count == b.count && memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at) == 0;
}

static bool has_planes_last(tn_dims shape, tn_dims wanted) {
    if (shape.count != 3 || same_shape(shape, wanted))
        return false;
    if (same_shape(TN_DIMS(shape.at[2], shape.at[0], shape.at[1]), wanted))
        return true;
    return shape.at[2] <= MOST_PLANES_LAST && shape.at[0] > MOST_PLANES_LAST;
}

static void arrange_axes(Source *source, DenseInputs *inputs, DenseArray array) {
    tn_dims shape = source->shape, strides = dense_strides(shape, array.column_major);
    bool planes_last = !array.planes_first && has_planes_last(shape, source->options.shape);
    inputs->strides = strides;
    if (shape.count == 0) {
        source->shape = inputs->strides = TN_DIMS(1);
    } else if (shape.count == 2) {
        source->shape = TN_DIMS(1, shape.at[0], shape.at[1]);
        inputs->strides = TN_DIMS(0, strides.at[0], strides.at[1]);
    } else if (planes_last) {
        source->shape = TN_DIMS(shape.at[2], shape.at[0], shape.at[1]);
        inputs->strides = TN_DIMS(strides.at[2], strides.at[0], strides.at[1]);
    }
    inputs->verbatim = !array.column_major && !planes_last && element_is_native(inputs->element, source->dtype);
}

static tn_status check_examples(Opening *opening, DenseArray array) {
    if (element_is_text(array.element) || array.shape.count == 0)
        return MALFORMED(opening, "%s holds %s, and not a list of examples", stream_name(array.stream),
                         array.shape.count ? "text" : "one value");
    return TN_OK;
}

/* For an array whose size has been checked. */
static tn_status keep_examples(Opening *opening, DenseArray array, DenseInputs *inputs) {
    inputs->name = arena_printf(opening->kept, "%s", stream_name(array.stream));
    inputs->element = array.element;
    inputs->values = shape_values(shape_of_one(array.shape));
    RETURN_IF_FAILED(stream_keep(array.stream, array.shape.at[0] * inputs->values * array.element.size, &inputs->span));
    RETURN_IF_FAILED(stream_finish(array.stream));
    return array.column_major ? gather_examples(opening, inputs) : TN_OK;
}

tn_status dense_as_inputs(Opening *opening, DenseArray array) {
    Source *source = opening->source;
    DenseInputs *inputs = ARENA_NEW(opening->kept, DenseInputs, 1);
    RETURN_IF_FAILED(check_examples(opening, array));
    RETURN_IF_FAILED(
        opening_set_size(opening, stream_name(array.stream), array.shape.at[0], shape_of_one(array.shape)));
    RETURN_IF_FAILED(keep_examples(opening, array, inputs));
    source->dtype = element_is_byte(array.element) ? TN_U8 : TN_F32;
    arrange_axes(source, inputs, array);
    source->state = inputs;
    source->read = read_dense;
    return TN_OK;
}

tn_status dense_as_part(Opening *opening, DenseArray array, const char *name) {
    Part *part;
    DenseInputs *inputs = ARENA_NEW(opening->kept, DenseInputs, 1);
    tn_dtype dtype = element_type(array.element) == TN_F16 ? TN_F32 : element_type(array.element);
    RETURN_IF_FAILED(check_examples(opening, array));
    RETURN_IF_FAILED(opening_add_part(opening, name, dtype, array.shape, &part));
    RETURN_IF_FAILED(keep_examples(opening, array, inputs));
    inputs->strides = dense_strides(part->about.shape, array.column_major);
    inputs->verbatim = !array.column_major && element_is_native(array.element, dtype);
    part->state = inputs;
    part->read = read_part;
    return TN_OK;
}

/* NumPy pads its strings with zeros, and keeps those of text in UTF-32. */
static tn_status element_text(Opening *opening, Element element, const unsigned char *bytes, const char **name) {
    size_t size = (size_t)element.size;
    char *text = arena_alloc(&opening->scratch, size + 1, 1);
    *name = text;
    if (element.kind != ELEMENT_BYTES)
        return unicode_decode(element.big_endian ? "UTF-32BE" : "UTF-32LE", bytes, size, text, size, &(Decoded){0},
                              &opening->error);
    memcpy(text, bytes, size);
    return TN_OK;
}

static tn_status names_as_targets(Opening *opening, DenseArray array, const unsigned char *data) {
    const char **names = ARENA_NEW(&opening->scratch, const char *, opening->source->count);
    for (int64_t i = 0; i < opening->source->count; i++)
        RETURN_IF_FAILED(element_text(opening, array.element, data + i * array.element.size, &names[i]));
    return targets_from_names(opening, stream_name(array.stream), names);
}

tn_status dense_as_targets(Opening *opening, DenseArray array, const char *inputs_name) {
    const char *name = stream_name(array.stream);
    int64_t count = opening->source->count, width = shape_values(shape_of_one(array.shape));
    if (array.shape.count == 2 && array.shape.at[0] == 1 && array.shape.at[1] == count) {
        array.shape = TN_DIMS(count); /* a row vector, as MATLAB keeps labels */
        width = 1;
    }
    if (array.shape.count == 0 || array.shape.at[0] != count)
        return MALFORMED(opening, "%s has %lld labels, but %s has %lld examples", name,
                         (long long)(array.shape.count ? array.shape.at[0] : 1), inputs_name, (long long)count);
    if (width < 1 || width > DATA_MAX_VALUES || (width > 1 && element_is_text(array.element)))
        return MALFORMED(opening, "%s has the shape %s, which isn't that of labels", name, dims_text(array.shape).text);
    unsigned char *data;
    RETURN_IF_FAILED(dense_read_all(opening, array, &data));
    if (element_is_text(array.element))
        return names_as_targets(opening, array, data);
    double *numbers = ARENA_NEW(&opening->scratch, double, count *width);
    elements_convert(array.element, data, array.shape, dense_strides(array.shape, array.column_major), TN_F64, numbers);
    return targets_from_numbers(opening, name, numbers, width,
                                array.element.kind == ELEMENT_REAL ? NUMBERS_ANY : NUMBERS_INDICES);
}
