/* The header of a NumPy .npy file. */
#ifndef TENON_DATA_ARRAYS_NPY_H
#define TENON_DATA_ARRAYS_NPY_H

#include "data/arrays/dense.h"

/* Reads the header, and leaves the stream at the elements. */
tn_status npy_read_header(Opening *opening, Stream *stream, DenseArray *array);

#endif
