/* Writes safetensors files, holding one tensor at a time in host memory. */
#include "api/context.h"
#include "formats/safetensors/safetensors.h"

#include <stdlib.h>

enum { ALIGNMENT = 8 };

void tensor_writer_start(TensorWriter *writer) {
    *writer = (TensorWriter){.metadata = cJSON_CreateObject()};
    writer->failed = !writer->metadata;
}

static void add_tensor(TensorWriter *writer, Tensor tensor) {
    if (writer->count == writer->capacity) {
        int capacity = 2 * writer->capacity + 64;
        Tensor *tensors = realloc(writer->tensors, (size_t)capacity * sizeof *tensors);
        if (tensors) {
            writer->tensors = tensors;
            writer->capacity = capacity;
        }
    }
    writer->failed |= !tensor.name || writer->count == writer->capacity;
    if (!writer->failed)
        writer->tensors[writer->count++] = tensor;
}

void tensor_writer_add_array(TensorWriter *writer, const char *prefix, const char *name, tn_array *array) {
    add_tensor(writer, (Tensor){.name = arena_printf(&writer->arena, "%s%s", prefix, name),
                                .dtype = tn_type(array),
                                .shape = tn_shape(array),
                                .bytes = (size_t)tn_size(array) * tn_dtype_size(tn_type(array)),
                                .array = array});
}

void tensor_writer_add_data(TensorWriter *writer, const char *name, tn_dtype dtype, int64_t count, const void *data) {
    add_tensor(writer, (Tensor){.name = arena_printf(&writer->arena, "%s", name),
                                .dtype = dtype,
                                .shape = TN_DIMS(count),
                                .data = data,
                                .bytes = (size_t)count * tn_dtype_size(dtype)});
}

/* The format allows no gaps, so wide types go first, and every tensor is aligned. */
static int64_t *lay_out(TensorWriter *writer) {
    int64_t *offsets = ARENA_NEW(&writer->arena, int64_t, writer->count + 1), end = 0;
    for (size_t width = ALIGNMENT; offsets && width > 0; width /= 2)
        for (int i = 0; i < writer->count; i++)
            if (tn_dtype_size(writer->tensors[i].dtype) == width) {
                offsets[i] = end;
                end += (int64_t)writer->tensors[i].bytes;
            }
    return offsets;
}

static char *print_header(TensorWriter *writer) {
    const int64_t *offsets = lay_out(writer);
    cJSON *header = cJSON_CreateObject();
    bool whole = offsets && cJSON_AddItemReferenceToObject(header, "__metadata__", writer->metadata);
    for (int i = 0; whole && i < writer->count; i++) {
        const Tensor *tensor = &writer->tensors[i];
        cJSON *entry = cJSON_AddObjectToObject(header, tensor->name);
        whole = json_add(entry, "dtype", cJSON_CreateString(tensor_type_name(tensor->dtype))) &&
                json_add(entry, "shape", json_dims(tensor->shape)) &&
                json_add(entry, "data_offsets", json_dims(TN_DIMS(offsets[i], offsets[i] + (int64_t)tensor->bytes)));
    }
    char *text = whole ? cJSON_PrintUnformatted(header) : NULL;
    cJSON_Delete(header);
    return text;
}

static tn_status write_header(TensorWriter *writer, AtomicFile *file, Error *error) {
    char *printed = writer->failed ? NULL : print_header(writer);
    if (!printed)
        return error_out_of_memory(error);
    Text text = {.arena = &writer->arena};
    utf8_protect(&text, printed);
    cJSON_free(printed);
    text_append(&text, "        ", (ALIGNMENT - text.length % ALIGNMENT) % ALIGNMENT);
    if (text.failed)
        return error_out_of_memory(error);
    if (text.length > SAFETENSORS_MAX_HEADER)
        return error_set(error, TN_ERROR_UNSUPPORTED, "names and metadata take over %d bytes", SAFETENSORS_MAX_HEADER);
    unsigned char length[8];
    for (size_t i = 0; i < sizeof length; i++)
        length[i] = (unsigned char)((uint64_t)text.length >> 8 * i);
    atomic_file_write(file, length, sizeof length);
    atomic_file_write(file, text.data, text.length);
    return TN_OK;
}

static void write_contents(const Tensor *tensor, AtomicFile *file, Error *error) {
    if (!tensor->array) {
        atomic_file_write(file, tensor->data, tensor->bytes);
        return;
    }
    void *data = malloc(tensor->bytes + 1);
    if (!data)
        error_out_of_memory(error);
    else if (!tn_read(tensor->array, data, tensor->bytes))
        atomic_file_write(file, data, tensor->bytes);
    free(data);
}

tn_status tensor_writer_save(TensorWriter *writer, tn_context *context, const char *path) {
    Error *error = context_error(context);
    AtomicFile *file = error->status ? NULL : atomic_file_open(path, error);
    if (file && !write_header(writer, file, error))
        for (size_t width = ALIGNMENT; width > 0; width /= 2)
            for (int i = 0; i < writer->count && !error->status; i++)
                if (tn_dtype_size(writer->tensors[i].dtype) == width)
                    write_contents(&writer->tensors[i], file, error);
    if (error->status)
        atomic_file_discard(file);
    else
        atomic_file_commit(file, error);
    cJSON_Delete(writer->metadata);
    free(writer->tensors);
    arena_free(&writer->arena);
    return error->status;
}
