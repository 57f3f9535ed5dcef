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

#ifdef __cplusplus
}
#endif
#endif
