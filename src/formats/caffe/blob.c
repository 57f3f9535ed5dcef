#include "formats/caffe/blob.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

tn_dims shape_part(tn_dims shape, int first, int end) {
    tn_dims part = {0};
    for (int i = first; i < end && i < shape.count; i++)
        part.at[part.count++] = shape.at[i];
    return part;
}

static void check_rank(Caffe *caffe, size_t rank) {
    if (rank > TN_MAX_RANK)
        caffe_fail(caffe, TN_ERROR_UNSUPPORTED, "a blob would have %zu axes, and the limit is %d", rank, TN_MAX_RANK);
}

tn_dims shape_join(Caffe *caffe, tn_dims front, tn_dims back) {
    check_rank(caffe, (size_t)front.count + (size_t)back.count);
    for (int i = 0; i < back.count; i++)
        front.at[front.count++] = back.at[i];
    return front;
}

int64_t shape_size(tn_dims shape) {
    const int64_t beyond = (int64_t)CAFFE_MAX_ELEMENTS + 1;
    int64_t size = 1;
    for (int i = 0; i < shape.count; i++)
        size = min64(size * clamp64(shape.at[i], 0, beyond), beyond);
    return size;
}

tn_dims shape_checked(Caffe *caffe, tn_dims shape) {
    tn_dims without_zeros = shape;
    for (int i = 0; i < shape.count; i++) {
        CAFFE_REQUIRE(caffe, shape.at[i] >= 0, "the shape %s has a negative length", dims_text(shape).text);
        without_zeros.at[i] = max64(shape.at[i], 1);
    }
    CAFFE_REQUIRE(caffe, shape_size(without_zeros) <= CAFFE_MAX_ELEMENTS,
                  "the shape %s is too large: a blob has at most %d elements", dims_text(shape).text,
                  CAFFE_MAX_ELEMENTS);
    return shape;
}

tn_dims shape_read(Caffe *caffe, PbMessage shape) {
    check_rank(caffe, pb_count(shape, "dim"));
    tn_dims lengths = {.count = (int)pb_count(shape, "dim")};
    for (int i = 0; i < lengths.count; i++)
        lengths.at[i] = pb_int_at(shape, "dim", (size_t)i);
    return lengths;
}

tn_dtype caffe_dtype(const Caffe *caffe) {
    return tn_get_precision(caffe->context) == TN_PRECISION_FP64 ? TN_F64 : TN_F32;
}

static const char *field_for(tn_dtype dtype) {
    return dtype == TN_F64 ? "double_data" : "data";
}

static const char *values_field(PbMessage blob) {
    return field_for(pb_has(blob, "double_data") ? TN_F64 : TN_F32);
}

tn_dims blob_shape(Caffe *caffe, PbMessage blob) {
    bool legacy = pb_has(blob, "num") || pb_has(blob, "channels") || pb_has(blob, "height") || pb_has(blob, "width");
    tn_dims shape = shape_checked(caffe, legacy ? TN_DIMS(pb_int(blob, "num"), pb_int(blob, "channels"),
                                                          pb_int(blob, "height"), pb_int(blob, "width"))
                                                : shape_read(caffe, pb_message(blob, "shape")));
    size_t count = pb_count(blob, values_field(blob));
    if (count == 0 && pb_has(blob, "packed_data"))
        caffe_fail(caffe, TN_ERROR_UNSUPPORTED, "half and quantized blobs (packed_data) are not supported");
    CAFFE_REQUIRE(caffe, count == (size_t)shape_size(shape), "a blob of shape %s holds %zu values",
                  dims_text(shape).text, count);
    return shape;
}

double blob_value(PbMessage blob, size_t index) {
    return pb_real_at(blob, values_field(blob), index);
}

static tn_dims without_leading_ones(tn_dims shape) {
    int first = 0;
    while (first < shape.count && shape.at[first] == 1)
        first++;
    return shape_part(shape, first, shape.count);
}

void blob_check_fits(Caffe *caffe, PbMessage blob, tn_dims shape) {
    tn_dims saved = blob_shape(caffe, blob);
    CAFFE_REQUIRE(caffe, dims_equal(without_leading_ones(saved), without_leading_ones(shape)),
                  "the saved blob has the shape %s, but the net needs %s", dims_text(saved).text,
                  dims_text(shape).text);
}

/* Converts on the host, since the device may lack doubles. */
static void write_converted(Caffe *caffe, PbMessage blob, tn_array *target) {
    const char *field = values_field(blob);
    size_t count = pb_count(blob, field), bytes = count * tn_dtype_size(tn_type(target));
    void *values = malloc(bytes + 1);
    if (!values)
        caffe_fail(caffe, TN_ERROR_MEMORY, "out of host memory");
    bool wide = tn_type(target) == TN_F64;
    for (size_t i = 0; i < count; i++) {
        if (wide)
            ((double *)values)[i] = pb_real_at(blob, field, i);
        else
            ((float *)values)[i] = (float)pb_real_at(blob, field, i);
    }
    tn_write(target, values, bytes);
    free(values);
}

void blob_read(Caffe *caffe, PbMessage blob, tn_dims shape, tn_array *target) {
    caffe_check(caffe);
    blob_check_fits(caffe, blob, shape);
    PbBytes values = pb_packed(blob, values_field(blob));
    if (strcmp(values_field(blob), field_for(tn_type(target))) == 0)
        tn_write(target, values.data, values.size);
    else
        write_converted(caffe, blob, target);
    caffe_check(caffe);
}

void blob_write(PbWriter *writer, const char *name, tn_array *x, tn_dtype dtype, tn_dims shape) {
    size_t bytes = (size_t)shape_size(shape) * tn_dtype_size(dtype);
    /* The writer's room is not aligned for reals. */
    void *values = calloc(bytes + 1, 1);
    if (!values) {
        error_out_of_memory(&writer->error);
        return;
    }
    if (x)
        tn_read(x, values, bytes);
    pb_begin(writer, name);
    pb_put_bytes(writer, field_for(dtype), values, bytes);
    pb_begin(writer, "shape");
    for (int i = 0; i < shape.count; i++)
        pb_put_int(writer, "dim", shape.at[i]);
    pb_end(writer);
    pb_end(writer);
    free(values);
}
