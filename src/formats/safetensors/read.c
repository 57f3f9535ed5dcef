/* Reads safetensors files, trusting nothing in the header. */
#include "api/context.h"
#include "base/integer.h"
#include "formats/safetensors/safetensors.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8 };

static const struct {
    const char *name;
    int64_t bytes;
} types[] = {[TN_F32] = {"F32", 4}, [TN_F64] = {"F64", 8}, [TN_F16] = {"F16", 2}, [TN_BF16] = {"BF16", 2},
             [TN_I32] = {"I32", 4}, [TN_I64] = {"I64", 8}, [TN_U8] = {"U8", 1},   [TN_BOOL] = {"BOOL", 1}};

const char *tensor_type_name(tn_dtype dtype) {
    return types[dtype].name;
}

static uint64_t header_length(const unsigned char *data) {
    uint64_t length = 0;
    for (int i = LENGTH_BYTES - 1; i >= 0; i--)
        length = length << 8 | data[i];
    return length;
}

bool safetensors_recognize(const unsigned char *data, size_t size) {
    return size > LENGTH_BYTES && data[LENGTH_BYTES] == '{' && header_length(data) <= UINT32_MAX;
}

/* A double, so that absurd shapes can't overflow. */
static double bytes_for_shape(const Tensor *tensor) {
    double bytes = (double)types[tensor->dtype].bytes;
    for (int i = 0; i < tensor->shape.count; i++)
        bytes *= (double)tensor->shape.at[i];
    return bytes;
}

static tn_status read_entry(const cJSON *entry, const unsigned char *data, size_t size, Tensor *tensor, Error *error) {
    tn_dims offsets;
    tensor->name = entry->string;
    tensor->type_name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype"));
    if (!tensor->type_name || !json_to_dims(cJSON_GetObjectItemCaseSensitive(entry, "shape"), &tensor->shape) ||
        !json_to_dims(cJSON_GetObjectItemCaseSensitive(entry, "data_offsets"), &offsets) || offsets.count != 2 ||
        offsets.at[0] > offsets.at[1])
        return error_set(error, TN_ERROR_FORMAT, "tensor '%s' lacks a valid dtype, shape or data_offsets",
                         tensor->name);
    if ((uint64_t)offsets.at[1] > size)
        return error_set(error, TN_ERROR_FORMAT, "the file is truncated: tensor '%s' ends %lld bytes past its end",
                         tensor->name, (long long)offsets.at[1] - (long long)size);
    tensor->data = data + offsets.at[0];
    tensor->bytes = (size_t)(offsets.at[1] - offsets.at[0]);
    for (int type = 0; type < COUNT_OF(types); type++)
        if (strcmp(tensor->type_name, types[type].name) == 0) {
            tensor->dtype = (tn_dtype)type;
            tensor->readable = true;
        }
    if (tensor->readable && bytes_for_shape(tensor) != (double)tensor->bytes)
        return error_set(error, TN_ERROR_FORMAT, "tensor '%s' has %llu bytes, which doesn't fit its shape %s",
                         tensor->name, (unsigned long long)tensor->bytes, dims_text(tensor->shape).text);
    return TN_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Tensor *)a)->name, ((const Tensor *)b)->name);
}

static tn_status index_names(TensorFile *file, Error *error) {
    file->by_name = arena_copy(&file->arena, file->tensors, ((size_t)file->count + 1) * sizeof(Tensor));
    if (!file->by_name)
        return error_out_of_memory(error);
    qsort(file->by_name, (size_t)file->count, sizeof(Tensor), compare_names);
    for (int i = 1; i < file->count; i++)
        if (compare_names(&file->by_name[i - 1], &file->by_name[i]) == 0)
            return error_set(error, TN_ERROR_FORMAT, "two tensors are called '%s'", file->by_name[i].name);
    return TN_OK;
}

static tn_status read_entries(TensorFile *file, const unsigned char *data, size_t size, Error *error) {
    size_t count = 0, claimed = 0;
    for (const cJSON *entry = file->header->child; entry; entry = entry->next, count++)
        if (strcmp(entry->string, "__metadata__") != 0 && cJSON_GetArraySize(entry) < 3)
            return error_set(error, TN_ERROR_FORMAT, "'%s' in the header isn't a tensor", entry->string);
    file->tensors = ARENA_NEW(&file->arena, Tensor, count + 1);
    if (!file->tensors)
        return error_out_of_memory(error);
    for (const cJSON *entry = file->header->child; entry; entry = entry->next) {
        if (strcmp(entry->string, "__metadata__") == 0)
            continue;
        Tensor *tensor = &file->tensors[file->count++];
        if (read_entry(entry, data, size, tensor, error))
            return error->status;
        claimed += tensor->bytes;
        if (claimed > size) /* or a small file could ask for any amount of memory */
            return error_set(error, TN_ERROR_FORMAT, "tensors overlap, at or before '%s'", tensor->name);
    }
    return index_names(file, error);
}

tn_status tensor_file_parse(TensorFile *file, const unsigned char *data, size_t size, Error *error) {
    if (!safetensors_recognize(data, size))
        return error_set(error, TN_ERROR_FORMAT, "not a safetensors file");
    size_t length = (size_t)header_length(data);
    if (length > SAFETENSORS_MAX_HEADER)
        return error_set(error, TN_ERROR_FORMAT, "the header has %llu bytes, over the limit of %d",
                         (unsigned long long)length, SAFETENSORS_MAX_HEADER);
    if (length > size - LENGTH_BYTES)
        return error_set(error, TN_ERROR_FORMAT, "the file is truncated: it ends inside its header");
    char *text = malloc(length + 1);
    if (!text)
        return error_out_of_memory(error);
    memcpy(text, data + LENGTH_BYTES, length);
    size_t restored = utf8_restore(text, length);
    text[restored] = 0;
    file->header = json_parse(text, restored, "the header", error);
    free(text);
    if (!file->header)
        return error->status;
    return read_entries(file, data + LENGTH_BYTES + length, size - LENGTH_BYTES - length, error);
}

tn_status tensor_file_open(TensorFile *file, const char *path, Error *error) {
    *file = (TensorFile){0};
    file->path = arena_printf(&file->arena, "%s", path);
    if (!file->path)
        return error_out_of_memory(error);
    if (os_map_file(path, &file->mapping, error))
        return error->status;
    if (tensor_file_parse(file, file->mapping.data, file->mapping.size, error))
        return error_prefix(error, "%s", path);
    return TN_OK;
}

void tensor_file_close(TensorFile *file) {
    cJSON_Delete(file->header);
    os_unmap_file(&file->mapping);
    arena_free(&file->arena);
    *file = (TensorFile){0};
}

const Tensor *tensor_file_find(const TensorFile *file, const char *name) {
    return bsearch(&(Tensor){.name = name}, file->by_name, (size_t)file->count, sizeof(Tensor), compare_names);
}

const char *tensor_file_metadata(const TensorFile *file, const char *key) {
    const cJSON *metadata = cJSON_GetObjectItemCaseSensitive(file->header, "__metadata__");
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(metadata, key));
}

tn_array *tensor_load(tn_context *context, const Tensor *tensor) {
    if (tensor->readable)
        return tn_from_data(context, tensor->dtype, tensor->shape, tensor->data, tensor->bytes);
    error_set(context_error(context), TN_ERROR_UNSUPPORTED, "tensor '%s' has the type %s, which Tenon doesn't read",
              tensor->name, tensor->type_name);
    return NULL;
}

tn_status tensor_load_into(tn_array *target, const Tensor *tensor) {
    if (tensor->readable && tensor->dtype == tn_type(target))
        return tn_write(target, tensor->data, tensor->bytes);
    tn_context *context = tn_context_of(target);
    size_t bytes = (size_t)tn_size(target) * tn_dtype_size(tn_type(target)), scope = tn_scope_begin(context);
    /* Converting on the host spares a kernel for each shape. */
    void *converted = malloc(bytes + 1);
    tn_array *value = converted ? tn_cast(tensor_load(context, tensor), tn_type(target)) : NULL;
    if (!value)
        error_out_of_memory(context_error(context));
    else if (!context_read_on_host(value, converted, bytes))
        tn_write(target, converted, bytes);
    free(converted);
    tn_scope_end(context, scope);
    return tn_error(context);
}
