/* NumPy's .npy format, and arrays loaded from and saved to it. */
#include "data/arrays/npy.h"

#include "api/context.h"
#include "base/integer.h"
#include "base/os.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NPY_MAGIC "\x93NUMPY"
#define SPACES " \t\r\n"
enum { MAGIC_BYTES = 6, MOST_HEADER_BYTES = 1 << 20, MOST_TEXT_LENGTH = 4096, HEADER_ALIGNMENT = 64 };

bool is_npy(const FileHead *head) {
    return memcmp(head->bytes, NPY_MAGIC, MAGIC_BYTES) == 0;
}

/* What follows a key of the header, which is a Python dictionary; "" if it lacks the key. */
static const char *value_of(const char *header, const char *key) {
    const char *next = strstr(header, key);
    if (!next)
        return "";
    next += strlen(key);
    return next + (*next != '\0') + strspn(next + (*next != '\0'), ":" SPACES);
}

static bool parse_shape(const char *next, tn_dims *shape) {
    if (*next++ != '(')
        return false;
    for (next += strspn(next, SPACES); *next != ')'; next += strspn(next, "L," SPACES)) {
        size_t digits = strspn(next, "0123456789");
        if (digits == 0 || digits > 18 || shape->count == TN_MAX_RANK)
            return false;
        shape->at[shape->count++] = strtoll(next, NULL, 10);
        next += digits;
    }
    return true;
}

static bool parse_type(const char *text, Element *element) {
    element->big_endian = *text == '>' || (*text != '<' && machine_is_big_endian());
    text += *text && strchr("<>|=", *text);
    int64_t size;
    if (!*text || !parse_whole_number(text + 1, &size) || size < 1 || size > MOST_TEXT_LENGTH)
        return false;
    element->size = (int)(*text == 'U' ? 4 * size : size);
    bool word = size == 1 || size == 2 || size == 4 || size == 8;
    switch (*text) {
    case 'u': element->kind = ELEMENT_UNSIGNED; return word;
    case 'i': element->kind = ELEMENT_SIGNED; return word;
    case 'b': element->kind = ELEMENT_BOOL; return size == 1;
    case 'S': element->kind = ELEMENT_BYTES; return true;
    case 'U': element->kind = ELEMENT_UTF32; return true;
    case 'f': element->kind = ELEMENT_REAL;
#if defined(__x86_64__) || defined(__i386__)
        /* The header doesn't say which longdouble it is, so like NumPy, take it for this machine's. */
        word |= size == 12 || size == 16;
#endif
        return word && size > 1;
    default: return false;
    }
}

static tn_status parse_header(Opening *opening, const char *header, DenseArray *array) {
    const char *name = stream_name(array->stream), *type = value_of(header, "descr");
    const char *order = value_of(header, "fortran_order");
    if (*type == '[')
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "%s holds records; save a plain array instead", name);
    array->column_major = strncmp(order, "True", 4) == 0;
    if ((*type != '\'' && *type != '"') || (!array->column_major && strncmp(order, "False", 5) != 0))
        return MALFORMED(opening, "%s is corrupt: its header lacks the type or the order", name);
    type = arena_printf(&opening->scratch, "%.*s", (int)strcspn(type + 1, "'\""), type + 1);
    if (strchr(type, 'O'))
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED,
                         "%s holds pickled Python objects; convert them with astype() before saving", name);
    if (!parse_type(type, &array->element))
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED,
                         "%s has the type \"%.20s\"; Tenon reads integers, reals and booleans", name, type);
    if (!parse_shape(value_of(header, "shape"), &array->shape))
        return MALFORMED(opening, "%s: the shape is malformed, or has over %d axes", name, TN_MAX_RANK);
    return TN_OK;
}

tn_status npy_read_header(Opening *opening, Stream *stream, DenseArray *array) {
    unsigned char start[MAGIC_BYTES + 2] = {0};
    size_t bytes = sizeof start;
    *array = (DenseArray){.stream = stream};
    RETURN_IF_FAILED(stream_read_some(stream, start, &bytes));
    if (bytes < sizeof start || memcmp(start, NPY_MAGIC, MAGIC_BYTES) != 0)
        return MALFORMED(opening, "%s is not a NumPy .npy file", stream_name(stream));
    int version = start[MAGIC_BYTES], length_bytes = version == 1 ? 2 : 4;
    if (version < 1 || version > 3)
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "%s has .npy version %d; Tenon reads 1 to 3",
                         stream_name(stream), version);
    RETURN_IF_FAILED(stream_read(stream, start, (size_t)length_bytes));
    uint64_t length = little_endian(start, length_bytes);
    if (length > MOST_HEADER_BYTES)
        return MALFORMED(opening, "%s declares a header of %llu bytes; the most is %d", stream_name(stream),
                         (unsigned long long)length, MOST_HEADER_BYTES);
    char *header = arena_alloc(&opening->scratch, (size_t)length + 1, 1);
    RETURN_IF_FAILED(stream_read(stream, header, (size_t)length));
    return parse_header(opening, header, array);
}

static tn_status load_array(Opening *opening, void *result) {
    const char *path = opening->source->path;
    Stream *stream;
    DenseArray array;
    unsigned char *stored;
    RETURN_IF_FAILED(stream_open(opening, path, &stream));
    RETURN_IF_FAILED(npy_read_header(opening, stream, &array));
    if (element_is_text(array.element))
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "%s holds text, not numbers", path);
    RETURN_IF_FAILED(dense_read_all(opening, array, &stored));
    tn_dtype dtype = element_type(array.element);
    size_t bytes = (size_t)shape_values(array.shape) * tn_dtype_size(dtype);
    void *data = stored;
    if (array.column_major || !element_is_native(array.element, dtype)) {
        data = arena_alloc(&opening->scratch, bytes + 1, 1);
        tn_dims strides = dense_strides(array.shape, array.column_major);
        if (!elements_convert(array.element, stored, array.shape, strides, dtype, data))
            return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "%s has a value too large for i64", path);
    }
    *(tn_array **)result = tn_from_data(opening->context, dtype, array.shape, data, bytes);
    return TN_OK;
}

tn_array *tn_npy_load(tn_context *context, const char *path) {
    tn_array *result = NULL;
    if (context && !path)
        error_set(context_error(context), TN_ERROR_ARGUMENT, "tn_npy_load needs a path");
    else if (context)
        source_release(source_create(context, path, &(tn_data_options){0}, load_array, (void *)&result));
    return result;
}

typedef struct SavedType {
    const char *name;
    char kind;
    int size;
    tn_dtype carrier;
} SavedType;

/* The first for each carrier is its own. */
static const SavedType saved_types[] = {
    {"float32", 'f', 4, TN_F32}, {"float64", 'f', 8, TN_F64}, {"float16", 'f', 2, TN_F16}, {"int32", 'i', 4, TN_I32},
    {"int64", 'i', 8, TN_I64},   {"uint8", 'u', 1, TN_U8},    {"bool", 'b', 1, TN_BOOL},   {"int8", 'i', 1, TN_I32},
    {"int16", 'i', 2, TN_I32},   {"uint16", 'u', 2, TN_I32},  {"uint32", 'u', 4, TN_I64},  {"uint64", 'u', 8, TN_I64}};

static void write_header(AtomicFile *file, const SavedType *type, tn_dims shape) {
    enum { START = MAGIC_BYTES + 4 };
    char header[512] = NPY_MAGIC "\1";
    DimsText list = dims_text(shape);
    const char *order = type->size == 1 ? "|" : machine_is_big_endian() ? ">" : "<";
    int length = START + snprintf(header + START, sizeof header - START,
                                  "{'descr': '%s%c%d', 'fortran_order': False, 'shape': (%.*s%s), }", order, type->kind,
                                  type->size, (int)strlen(list.text) - 2, list.text + 1, shape.count == 1 ? "," : "");
    while ((length + 1) % HEADER_ALIGNMENT != 0)
        header[length++] = ' ';
    header[length++] = '\n';
    header[START - 2] = (char)((length - START) & 0xff);
    header[START - 1] = (char)((length - START) >> 8);
    atomic_file_write(file, header, (size_t)length);
}

/* Keeps the low `size` bytes of each integer. */
static void narrow(char *data, size_t count, size_t carrier_size, size_t size) {
    size_t low = machine_is_big_endian() ? carrier_size - size : 0;
    for (size_t i = 0; size < carrier_size && i < count; i++)
        memmove(data + i * size, data + i * carrier_size + low, size);
}

static tn_status save_array(tn_array *x, const char *path, const SavedType *type, Error *error) {
    size_t count = (size_t)tn_size(x), carrier_size = tn_dtype_size(type->carrier);
    char *data = malloc(count * carrier_size + 1);
    if (!data)
        return error_out_of_memory(error);
    tn_status status = tn_read(x, data, count * carrier_size);
    AtomicFile *file = status == TN_OK ? atomic_file_open(path, error) : NULL;
    if (file) {
        narrow(data, count, carrier_size, (size_t)type->size);
        write_header(file, type, tn_shape(x));
        atomic_file_write(file, data, count * (size_t)type->size);
        status = atomic_file_commit(file, error);
    } else if (status == TN_OK) {
        status = TN_ERROR_FILE;
    }
    free(data);
    return status;
}

tn_status tn_npy_save_as(tn_array *x, const char *path, const char *type) {
    if (!x)
        return TN_ERROR_ARGUMENT;
    tn_context *context = tn_context_of(x);
    tn_dtype own = tn_type(x) == TN_BF16 ? TN_F32 : tn_type(x);
    const SavedType *saved = saved_types, *end = saved_types + COUNT_OF(saved_types);
    while (saved < end && (type ? strcmp(type, saved->name) != 0 : saved->carrier != own))
        saved++;
    if (!path || saved == end)
        return error_set(context_error(context), TN_ERROR_ARGUMENT,
                         "saving an array needs a path, and a type of NumPy's such as \"int8\"");
    size_t mark = tn_scope_begin(context);
    tn_array *carried = tn_type(x) == saved->carrier ? x : tn_cast(x, saved->carrier);
    tn_status status = save_array(carried, path, saved, context_error(context));
    tn_scope_end(context, mark);
    return status;
}

tn_status tn_npy_save(tn_array *x, const char *path) {
    return tn_npy_save_as(x, path, NULL);
}
