/* Writes an ONNX model again with small weights. */
#ifndef TENON_FORMATS_ONNX_EXPORT_QUANTIZE_H
#define TENON_FORMATS_ONNX_EXPORT_QUANTIZE_H

#include "formats/protobuf/protobuf.h"
#include "tenon/onnx.h"

/* `model` needs no other file. Counts the weights in `summary`. */
tn_status quantize_model(tn_context *context, PbBytes model, int bits, PbWriter *writer, tn_export_summary *summary);

#endif
