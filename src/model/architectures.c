/* The file formats that can be opened as models. Those with the surest signatures come first. */
#include "model/architecture.h"

extern const Architecture deepcl_architecture, caffe_architecture;

const Architecture *const file_architectures[] = {
    &deepcl_architecture,
    &onnx_architecture,
    &caffe_architecture,
    NULL,
};
