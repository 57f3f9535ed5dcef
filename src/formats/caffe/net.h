/* A net's definition: the layers that a state keeps, and how their blobs connect. */
#ifndef TENON_FORMATS_CAFFE_NET_H
#define TENON_FORMATS_CAFFE_NET_H

#include "base/names.h"
#include "formats/caffe/blob.h"

enum { CAFFE_MAX_LAYERS = 50000 };

/* Decides which layers a net has. */
typedef struct CaffeState {
    bool training;
    int64_t level;
    LIST(const char *) stages;
} CaffeState;

/* A blob as one layer leaves it: a layer that works in place makes a new value under the old name. */
typedef struct CaffeValue {
    const char *name;
    int producer;  /* a layer, or -1 */
    tn_dims shape; /* of an input, as declared; no axes if it isn't */
    double loss_weight;
    bool consumed;
    bool absent; /* in a model: a label, or made from one */
} CaffeValue;

typedef struct CaffeLayer {
    const char *name;
    const char *place; /* for errors */
    const struct LayerKind *kind;
    PbMessage message; /* LayerParameter or V1LayerParameter */
    int *bottoms, *tops;
    int bottom_count, top_count;
    bool absent;     /* in a model: it needs a label */
    int64_t outputs; /* if not 0, replaces num_output, and the layer starts afresh */
    /* These two are set when it is first built. Blob i is the parameter "KEY.i", unless it shares another's. */
    const char *key;
    int blob_count;
} CaffeLayer;

typedef struct CaffeNet {
    CaffeFile file;
    const char *layer_field; /* "layer", or "layers" in the V1 form */
    bool is_snapshot;        /* its layers were chosen, and their phase set, for the training that saved it */
    bool is_model;           /* it maps inputs to predictions: data layers only transform, and there are no labels */
    LIST(CaffeLayer) layers;
    LIST(CaffeValue) values;
    LIST(int) inputs, outputs;
    NameTable keys;
} CaffeNet;

/* Lays a NetState message over `state`. */
void caffe_state_merge(Caffe *caffe, CaffeState *state, PbMessage message);
/* Fills in a net of which `file`, `is_snapshot` and `is_model` are set. */
void caffe_net_read(Caffe *caffe, CaffeNet *net, const CaffeState *state);
/* Whether the file is binary and holds weights. */
bool caffe_is_snapshot(CaffeFile file);
/* The field that holds the layers of a NetParameter. */
const char *caffe_layer_field(Caffe *caffe, PbMessage net);

#endif
