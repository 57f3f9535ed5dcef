/* The large weights of a written model, each seen as a matrix of output channels by depth, and their rounding. */
#ifndef TENON_FORMATS_ONNX_EXPORT_MATRICES_H
#define TENON_FORMATS_ONNX_EXPORT_MATRICES_H

#include "formats/onnx/net.h"

enum { LEVELS_IN_GROUP = 32 /* of 4 bits, that share a scale */ };

typedef struct Matrix {
    OnnxTensor tensor;
    bool channels_last; /* in the tensor; otherwise they are its first axis */
    int64_t channels, depth;
    /* All that read it; and the nodes of the main graph that gather its rows, or that are a MatMul by it. */
    int uses, gathers, products;
} Matrix;

typedef struct Matrices {
    LIST(Matrix *) list;
    NameMap names; /* of all the model's values */
} Matrices;

/* The initialisers and Constant nodes of the main graph that are worth rounding. */
Matrices find_matrices(Job job, PbMessage graph);

typedef struct Packing {
    int bits;           /* with 8, a channel has one scale; with 4, each of its groups has */
    bool channels_last; /* in the levels and in the scales */
    bool whole_groups;  /* each channel is padded to these, and its levels count from the lowest */
} Packing;

typedef struct Rounded {
    const unsigned char *levels;
    const float *scales;
    int64_t groups; /* in a channel */
} Rounded;

/* False if the matrix holds numbers that no scale suits, as a mask does. */
bool round_matrix(Job job, const Matrix *matrix, Packing packing, Rounded *rounded);

#endif
