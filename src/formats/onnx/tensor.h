/* The tensors in an ONNX file, and beside it. */
#ifndef TENON_FORMATS_ONNX_TENSOR_H
#define TENON_FORMATS_ONNX_TENSOR_H

#include "base/os.h"
#include "formats/onnx/job.h"
#include "formats/onnx/schema.h"

typedef struct ExternalFile {
    struct ExternalFile *next;
    const char *location, *path; /* as the model has it, and with links resolved */
    MappedFile contents;
} ExternalFile;

/* The files of external data that are mapped so far. Start from {.model_path = ...}; NULL allows none. */
typedef struct ExternalFiles {
    const char *model_path;
    Arena arena;
    ExternalFile *first;
} ExternalFiles;

void external_files_close(ExternalFiles *files);
/* The bytes that a tensor's `external_data` names. They must lie in the model's folder. */
PbBytes external_data(Job job, ExternalFiles *files, PbMessage tensor);

typedef struct OnnxTensor {
    const char *name;
    OnnxType type;
    tn_dims shape;
    int64_t count;
    PbMessage proto;
} OnnxTensor;

/* Checks the type and shape, and doesn't touch the data. */
OnnxTensor tensor_describe(Job job, PbMessage proto);
/* The elements in the layout of `raw_data`. */
PbBytes tensor_bytes(Job job, ExternalFiles *files, const OnnxTensor *tensor);
/* The elements in the carrier type, perhaps unaligned. They stay in the file unless they need widening. */
const void *tensor_contents(Job job, ExternalFiles *files, const OnnxTensor *tensor);
/* From the layout of `raw_data` to the carrier type. The result may be `data` itself. */
const void *elements_unpack(Job job, const void *data, OnnxType type, int64_t count);
/* The reverse, into packed_size() bytes at `room`. */
void elements_pack(void *room, const void *contents, OnnxType type, int64_t count);
size_t packed_size(OnnxType type, int64_t count);
/* The number of elements; -1 if a length is negative or there are more than an array can hold. */
int64_t shape_count(tn_dims shape);

/* Whether there are elements, of `size` bytes each, and all have the same bits. */
bool elements_are_equal(const void *data, size_t size, int64_t count);
/* One of the elements at `data`, which may be unaligned. Reals are truncated and saturate. */
int64_t element_as_int(const void *data, tn_dtype dtype, int64_t index);
double element_as_real(const void *data, tn_dtype dtype, int64_t index);

#endif
