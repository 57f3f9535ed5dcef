#include "formats/onnx/tensor.h"

#include "base/bits.h"
#include "formats/onnx/small_reals.h"
#include "graph/scalar.h"

#include <math.h>
#include <string.h>

int64_t shape_count(tn_dims shape) {
    int64_t count = 1;
    bool empty = false;
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t length = shape.at[axis];
        if (length < 0 || length > MAX_ELEMENTS / count)
            return -1;
        empty |= length == 0;
        count *= length ? length : 1;
    }
    return empty ? 0 : count;
}

OnnxTensor tensor_describe(Job job, PbMessage proto) {
    OnnxTensor tensor = {.name = pb_string(proto, "name"), .proto = proto};
    int64_t type = pb_int(proto, "data_type");
    if (!onnx_type_info(type).bits)
        JOB_UNSUPPORTED(job, "tensor '%s' has the type %s, which is not supported", tensor.name,
                        onnx_type_info(type).name);
    tensor.type = (OnnxType)type;
    if (pb_count(proto, "dims") > TN_MAX_RANK)
        JOB_UNSUPPORTED(job, "tensor '%s' has more than %d axes", tensor.name, TN_MAX_RANK);
    for (; (size_t)tensor.shape.count < pb_count(proto, "dims"); tensor.shape.count++)
        tensor.shape.at[tensor.shape.count] = pb_int_at(proto, "dims", (size_t)tensor.shape.count);
    tensor.count = shape_count(tensor.shape);
    if (tensor.count < 0)
        JOB_MALFORMED(job, "tensor '%s' has the impossible shape %s", tensor.name, dims_text(tensor.shape).text);
    return tensor;
}

/* Integer lists hold one element in each entry, or a byte of smaller ones. This gives the layout of `raw_data`. */
static PbBytes narrow_list(Job job, PbBytes list, int bits) {
    size_t count = list.size / sizeof(int64_t), size = (size_t)(bits + 7) / 8;
    if (size == sizeof(int64_t))
        return list;
    unsigned char *data = arena_alloc(job.arena, count, size);
    for (size_t i = 0; i < count; i++)
        memcpy(data + i * size, list.data + i * sizeof(int64_t), size);
    return (PbBytes){data, count * size};
}

static PbBytes stored_bytes(Job job, ExternalFiles *files, const OnnxTensor *tensor) {
    PbMessage proto = tensor->proto;
    int bits = onnx_type_info(tensor->type).bits;
    if (pb_int(proto, "data_location") == 1)
        return external_data(job, files, proto);
    if (pb_bytes(proto, "raw_data").size)
        return pb_bytes(proto, "raw_data");
    switch (tensor->type) {
    case ONNX_FLOAT: return pb_packed(proto, "float_data");
    case ONNX_DOUBLE: return pb_packed(proto, "double_data");
    case ONNX_INT64: return pb_packed(proto, "int64_data");
    case ONNX_UINT32:
    case ONNX_UINT64: return narrow_list(job, pb_packed(proto, "uint64_data"), bits);
    default: return narrow_list(job, pb_packed(proto, "int32_data"), bits);
    }
}

size_t packed_size(OnnxType type, int64_t count) {
    return (size_t)(count * onnx_type_info(type).bits + 7) / 8;
}

const void *elements_unpack(Job job, const void *data, OnnxType type, int64_t count) {
    TypeInfo info = onnx_type_info(type);
    if ((size_t)info.bits == 8 * tn_dtype_size(info.carrier) && type != ONNX_BOOL)
        return data;
    size_t size = tn_dtype_size(info.carrier);
    unsigned char *wide = arena_alloc(job.arena, (size_t)count, size);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = bits_get(data, i, info.bits, info.is_signed && !info.is_real);
        if (info.is_real) {
            memcpy(wide + (size_t)i * size, &(float){small_real_value(type, (unsigned)value)}, sizeof(float));
            continue;
        }
        if (info.carrier == TN_BOOL)
            value = value != 0;
        memcpy(wide + (size_t)i * size, &value, size);
    }
    return wide;
}

void elements_pack(void *room, const void *contents, OnnxType type, int64_t count) {
    TypeInfo info = onnx_type_info(type);
    size_t size = tn_dtype_size(info.carrier), bits = (size_t)info.bits;
    if (bits == 8 * size) {
        memcpy(room, contents, (size_t)count * size);
        return;
    }
    memset(room, 0, packed_size(type, count));
    for (int64_t i = 0; i < count; i++)
        bits_put(room, i, info.bits,
                 info.is_real ? small_real_code(type, (float)element_as_real(contents, TN_F32, i))
                              : element_as_int(contents, info.carrier, i));
}

PbBytes tensor_bytes(Job job, ExternalFiles *files, const OnnxTensor *tensor) {
    TypeInfo info = onnx_type_info(tensor->type);
    PbBytes bytes = stored_bytes(job, files, tensor);
    uint64_t needed = (uint64_t)(tensor->count * info.bits + 7) / 8;
    if (bytes.size != needed)
        JOB_MALFORMED(job, "tensor '%s' is %s %s, which takes %llu bytes, but it has %zu", tensor->name, info.name,
                      dims_text(tensor->shape).text, (unsigned long long)needed, bytes.size);
    return bytes;
}

const void *tensor_contents(Job job, ExternalFiles *files, const OnnxTensor *tensor) {
    PbBytes bytes = tensor_bytes(job, files, tensor);
    for (int64_t i = 0; tensor->type == ONNX_UINT64 && i < tensor->count; i++)
        if (element_as_int(bytes.data, TN_I64, i) < 0)
            JOB_UNSUPPORTED(job, "tensor '%s': uint64 values from 2^63 up are not supported", tensor->name);
    return elements_unpack(job, bytes.data, tensor->type, tensor->count);
}

bool elements_are_equal(const void *data, size_t size, int64_t count) {
    return count > 0 && memcmp(data, (const char *)data + size, (size_t)(count - 1) * size) == 0;
}

double element_as_real(const void *data, tn_dtype dtype, int64_t index) {
    Scalar value;
    size_t size = tn_dtype_size(dtype);
    void *aligned = memcpy(&(max_align_t){0}, (const char *)data + (size_t)index * size, size);
    scalars_load(aligned, dtype, 0, &value, 1);
    return scalar_real(value, dtype);
}

int64_t element_as_int(const void *data, tn_dtype dtype, int64_t index) {
    if (dtype == TN_I64) {
        int64_t value;
        memcpy(&value, (const char *)data + (size_t)index * sizeof value, sizeof value);
        return value;
    }
    double real = element_as_real(data, dtype, index);
    return fabs(real) < 0x1p63 ? (int64_t)real : real > 0 ? INT64_MAX : INT64_MIN;
}
