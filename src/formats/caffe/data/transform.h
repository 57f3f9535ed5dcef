/* What a data layer does to each image: (pixel - mean) * scale, after cropping and mirroring. */
#ifndef TENON_FORMATS_CAFFE_DATA_TRANSFORM_H
#define TENON_FORMATS_CAFFE_DATA_TRANSFORM_H

#include "formats/caffe/net.h"

typedef struct Transform {
    double scale;
    int64_t crop; /* 0: none */
    bool mirror;
    int planes;            /* that encoded images are decoded to; 0: their own */
    const char *mean_file; /* or NULL */
    double *mean_values;   /* one, or one for each channel */
    int64_t mean_count;
} Transform;

/* From transform_param, or from the layer's own options, where old nets have it. `mean_values` is in `arena`. */
Transform transform_read(Caffe *caffe, const CaffeLayer *layer, Arena *arena);

#endif
