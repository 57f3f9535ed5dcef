/* The schemas of Caffe's files. */
#ifndef TENON_FORMATS_CAFFE_SCHEMA_H
#define TENON_FORMATS_CAFFE_SCHEMA_H

#include "formats/protobuf/protobuf.h"

extern const PbSchema caffe_net_schema, caffe_solver_schema, caffe_state_schema, caffe_blob_schema, caffe_datum_schema;
/* A net's layer names and blobs only, so that weights load whatever a fork of Caffe did with the other fields. */
extern const PbSchema caffe_weights_schema;

#endif
