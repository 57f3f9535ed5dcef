#include "data/source/element.h"

#include "base/half.h"
#include "data/source/stream.h"

static uint64_t element_bits(Element element, const unsigned char *bytes) {
    uint64_t bits = element.big_endian ? big_endian(bytes, element.size) : little_endian(bytes, element.size);
    if (element.kind == ELEMENT_BOOL)
        return bits != 0;
    uint64_t sign = UINT64_C(1) << (8 * element.size - 1);
    return element.kind == ELEMENT_SIGNED ? (bits ^ sign) - sign : bits;
}

/* NumPy's longdouble as x86 machines write it: 80 bits, padded to 12 or 16 bytes. */
static double extended_value(Element element, const unsigned char *bytes) {
    unsigned char ordered[10];
    for (int i = 0; i < 10; i++)
        ordered[i] = bytes[element.big_endian ? element.size - 1 - i : i];
    uint64_t fraction = little_endian(ordered, 8);
    int exponent = (int)little_endian(ordered + 8, 2) & 0x7fff;
    double magnitude = exponent < 0x7fff ? ldexp((double)fraction, exponent - 16383 - 63)
                       : fraction << 1   ? NAN
                                         : INFINITY;
    return ordered[9] & 0x80 ? -magnitude : magnitude;
}

double element_value(Element element, const unsigned char *bytes) {
    if (element.size > 8)
        return extended_value(element, bytes);
    uint64_t bits = element_bits(element, bytes);
    if (element.kind != ELEMENT_REAL)
        return element.kind == ELEMENT_SIGNED ? (double)(int64_t)bits : (double)bits;
    if (element.size == 2)
        return f16_to_float((uint16_t)bits);
    union {
        uint32_t bits;
        float value;
    } single = {.bits = (uint32_t)bits};
    union {
        uint64_t bits;
        double value;
    } twice = {.bits = bits};
    return element.size == 4 ? single.value : twice.value;
}

tn_dtype element_type(Element element) {
    if (element.kind == ELEMENT_REAL)
        return element.size == 2 ? TN_F16 : element.size == 4 ? TN_F32 : TN_F64;
    if (element_is_byte(element))
        return element.kind == ELEMENT_BOOL ? TN_BOOL : TN_U8;
    return element.size < 4 || (element.size == 4 && element.kind == ELEMENT_SIGNED) ? TN_I32 : TN_I64;
}

static bool convert_one(Element element, const unsigned char *bytes, tn_dtype dtype, void *to, int64_t index) {
    switch (dtype) {
    case TN_F32: ((float *)to)[index] = (float)element_value(element, bytes); return true;
    case TN_F64: ((double *)to)[index] = element_value(element, bytes); return true;
    case TN_F16:
    case TN_BF16: ((uint16_t *)to)[index] = (uint16_t)element_bits(element, bytes); return true;
    case TN_I32: ((int32_t *)to)[index] = (int32_t)element_bits(element, bytes); return true;
    case TN_I64:
        ((int64_t *)to)[index] = (int64_t)element_bits(element, bytes);
        return element.kind == ELEMENT_SIGNED || ((int64_t *)to)[index] >= 0;
    default: ((unsigned char *)to)[index] = element.kind == ELEMENT_BOOL ? *bytes != 0 : *bytes; return true;
    }
}

bool elements_convert(Element element, const unsigned char *from, tn_dims shape, tn_dims strides, tn_dtype dtype,
                      void *to) {
    int64_t count = shape_values(shape), place[TN_MAX_RANK] = {0}, offset = 0;
    for (int64_t index = 0; index < count; index++) {
        if (!convert_one(element, from + offset * element.size, dtype, to, index))
            return false;
        for (int axis = shape.count - 1; axis >= 0; axis--) {
            offset += strides.at[axis];
            if (++place[axis] < shape.at[axis])
                break;
            offset -= strides.at[axis] * shape.at[axis];
            place[axis] = 0;
        }
    }
    return true;
}

tn_dims dense_strides(tn_dims shape, bool column_major) {
    tn_dims strides = {.count = shape.count};
    int64_t stride = 1;
    for (int i = 0; i < shape.count; i++) {
        int axis = column_major ? i : shape.count - 1 - i;
        strides.at[axis] = stride;
        stride *= shape.at[axis];
    }
    return strides;
}

bool machine_is_big_endian(void) {
    const uint16_t one = 1;
    return *(const unsigned char *)&one == 0;
}

bool element_is_native(Element element, tn_dtype dtype) {
    bool real = dtype == TN_F32 || dtype == TN_F64 || dtype == TN_F16;
    ElementKind kind = real ? ELEMENT_REAL : dtype == TN_U8 ? ELEMENT_UNSIGNED : ELEMENT_SIGNED;
    return element.kind == kind && (size_t)element.size == tn_dtype_size(dtype) &&
           (element.size == 1 || element.big_endian == machine_is_big_endian());
}
