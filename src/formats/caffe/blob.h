/* Shapes, and BlobProto messages to and from arrays. */
#ifndef TENON_FORMATS_CAFFE_BLOB_H
#define TENON_FORMATS_CAFFE_BLOB_H

#include "formats/caffe/reader.h"
#include "nn/check.h"

/* Caffe's own limit on the elements of a blob. */
enum { CAFFE_MAX_ELEMENTS = INT32_MAX };

/* The lengths from `first` up to, but not including, `end`. */
tn_dims shape_part(tn_dims shape, int first, int end);
tn_dims shape_join(Caffe *caffe, tn_dims front, tn_dims back);
/* The number of elements; anything beyond the limit comes out as just beyond it. */
int64_t shape_size(tn_dims shape);
/* Fails for a negative length, or too many elements. */
tn_dims shape_checked(Caffe *caffe, tn_dims shape);
/* The lengths in a BlobShape, unchecked. */
tn_dims shape_read(Caffe *caffe, PbMessage shape);

/* The type that a net computes in. */
tn_dtype caffe_dtype(const Caffe *caffe);
/* A BlobProto's shape, which its values are checked to fill. */
tn_dims blob_shape(Caffe *caffe, PbMessage blob);
double blob_value(PbMessage blob, size_t index);
/* Fails unless a BlobProto has this shape. They may differ in leading ones, as those of old files do. */
void blob_check_fits(Caffe *caffe, PbMessage blob, tn_dims shape);
/* Checks likewise, and copies it into a stored array. */
void blob_read(Caffe *caffe, PbMessage blob, tn_dims shape, tn_array *target);
/* Writes x, or zeros if it is NULL, as the BlobProto `name`. Errors go to the writer or the context. */
void blob_write(PbWriter *writer, const char *name, tn_array *x, tn_dtype dtype, tn_dims shape);

#endif
