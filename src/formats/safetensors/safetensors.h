/* The safetensors format: a length, a JSON header, and the tensors' little-endian bytes. */
#ifndef TENON_SAFETENSORS_H
#define TENON_SAFETENSORS_H

#include "base/os.h"
#include "formats/safetensors/json.h"

enum { SAFETENSORS_MAX_HEADER = 32 << 20 };

typedef struct Tensor {
    const char *name;
    const char *type_name; /* as in the file */
    bool readable;         /* whether Tenon has that type */
    tn_dtype dtype;
    tn_dims shape;
    const void *data;
    size_t bytes;
    tn_array *array; /* when writing: where the contents are, if `data` is NULL */
} Tensor;

/* The format's name for a type. */
const char *tensor_type_name(tn_dtype dtype);

/* ---- Reading ---- */

typedef struct TensorFile {
    Arena arena;
    const char *path;
    MappedFile mapping;
    cJSON *header;
    Tensor *tensors; /* in the header's order */
    Tensor *by_name; /* the same, sorted */
    int count;
} TensorFile;

bool safetensors_recognize(const unsigned char *data, size_t size);
/* Checks the whole header. `file` is to be closed whatever the result. */
tn_status tensor_file_open(TensorFile *file, const char *path, Error *error);
/* The same for bytes in memory, on a zeroed `file`. They must outlast it. */
tn_status tensor_file_parse(TensorFile *file, const unsigned char *data, size_t size, Error *error);
void tensor_file_close(TensorFile *file);
/* These give NULL for what the file lacks. */
const Tensor *tensor_file_find(const TensorFile *file, const char *name);
const char *tensor_file_metadata(const TensorFile *file, const char *key);
/* A new stored array. */
tn_array *tensor_load(tn_context *context, const Tensor *tensor);
/* Fills a stored array of the same shape, converting the type. */
tn_status tensor_load_into(tn_array *target, const Tensor *tensor);

/* ---- Writing ---- */

/* Start with tensor_writer_start. Running out of memory sets `failed`, which saving reports. */
typedef struct TensorWriter {
    Arena arena;
    cJSON *metadata; /* an object of strings */
    Tensor *tensors;
    int count, capacity;
    bool failed;
} TensorWriter;

void tensor_writer_start(TensorWriter *writer);
/* The tensor is called `prefix` + `name`. The contents are read when the file is saved. */
void tensor_writer_add_array(TensorWriter *writer, const char *prefix, const char *name, tn_array *array);
void tensor_writer_add_data(TensorWriter *writer, const char *name, tn_dtype dtype, int64_t count, const void *data);
/* Writes the file atomically, unless the context holds an error, and frees the writer's memory. */
tn_status tensor_writer_save(TensorWriter *writer, tn_context *context, const char *path);

#endif
