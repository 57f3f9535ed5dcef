/* What importing and exporting ONNX models share. */
#ifndef TENON_MODEL_ONNX_ONNX_H
#define TENON_MODEL_ONNX_ONNX_H

#include "formats/onnx/net.h"
#include "tenon/model.h"

/* Adds Tenon's entries to the metadata of the current model. */
void onnx_put_metadata(PbWriter *writer, const tn_model *model);
/* Gives a model what those of its file say, if it has any. */
tn_status onnx_read_metadata(tn_model *model);
/* The net of a model whose format is "onnx". */
OnnxNet *onnx_net_of(const tn_model *model);

#endif
