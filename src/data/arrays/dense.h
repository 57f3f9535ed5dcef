/* Arrays stored whole after a header, as idx, NORB and NumPy files have them, as inputs or as targets. */
#ifndef TENON_DATA_ARRAYS_DENSE_H
#define TENON_DATA_ARRAYS_DENSE_H

#include "data/source/element.h"
#include "data/source/stream.h"

typedef struct DenseArray {
    Stream *stream; /* at the first element */
    Element element;
    tn_dims shape;
    bool column_major;
    bool planes_first; /* for sure, whatever the shape suggests */
} DenseArray;

/* Reads the rest of the stream into the opening's scratch memory. */
tn_status dense_read_all(Opening *opening, DenseArray array, unsigned char **data);

/* Makes the source's inputs of the array, whose first axis counts them. [N, H, W] gets one plane, and [N, H, W, C]
 * becomes [N, C, H, W] where C is the plausible number of planes. */
tn_status dense_as_inputs(Opening *opening, DenseArray array);

/* Makes the array one of the source's named ones. It keeps its axes, and its values exactly. */
tn_status dense_as_part(Opening *opening, DenseArray array, const char *name);

/* Makes the source's targets of the array: class numbers, class names, one-hot rows or values. */
tn_status dense_as_targets(Opening *opening, DenseArray array, const char *inputs_name);

#endif
