/* The file formats that can be opened as models. Those with the surest signatures come first. */
#include "model/architecture.h"

const Architecture *const file_architectures[] = {
    &onnx_architecture,
    NULL,
};
