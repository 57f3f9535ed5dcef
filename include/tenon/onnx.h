/* Writing models as ONNX. To read one, hand its path to tn_model_open. */
#ifndef TENON_ONNX_H
#define TENON_ONNX_H

#include "tenon/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the model in evaluation mode as one ONNX file, atomically. The file holds the normalisation, the class
 * names and how data is to be read, and takes any batch size; a notice says so if the net rules that out. The model is
 * left in evaluation mode. */
TN_API tn_status tn_model_export(tn_model *model, const char *path);

/* What rounding did to a model. Start from `tn_export_summary summary = {.size = sizeof summary}`. */
typedef struct tn_export_summary {
    size_t size;
    int64_t bytes_before, bytes_after; /* of the file, without rounding and with it */
    int int8_weights, int4_weights;    /* the tensors that now have so many bits */
} tn_export_summary;

/* As tn_model_export, but rounds the large weights of products, convolutions and tables to 8 `bits` with a scale for
 * each output channel, or to 4 with a scale for every 32. Those that 4 bits don't suit get 8. The model keeps its own
 * weights. `summary` may be NULL. */
TN_API tn_status tn_model_export_quantized(tn_model *model, const char *path, int bits, tn_export_summary *summary);

#ifdef __cplusplus
}
#endif
#endif
