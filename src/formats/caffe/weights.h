/* The blobs that layers learn: where they start from, and how layers and nets share them. */
#ifndef TENON_FORMATS_CAFFE_WEIGHTS_H
#define TENON_FORMATS_CAFFE_WEIGHTS_H

#include "formats/caffe/net.h"
#include "tenon/params.h"

/* What a .caffemodel, at most 2 GiB, can hold. */
enum { CAFFE_MAX_WEIGHTS = 1 << 29 };

/* One blob of one layer. */
typedef struct CaffeSlot {
    const char *param; /* its name in the parameter set */
    tn_dims shape;     /* which may differ from the parameter's, if that is shared */
    bool is_owner;     /* it is the first to use the parameter */
} CaffeSlot;

typedef struct SavedLayer {
    const char *path;
    PbMessage message;
} SavedLayer;

/* One for all the nets of a solver. Start from {0}, then call caffe_weights_start. */
typedef struct CaffeWeights {
    LIST(SavedLayer) saved;
    LIST(CaffeSlot) slots;
    NameTable saved_by_key, slot_by_name, slot_by_shared_name;
    uint64_t seed;             /* for sparse fillers */
    bool restored;             /* the parameters came from a saved model, and are newer than any blobs in the net */
    int64_t total;             /* numbers in all the parameters */
    int unsaved_count;         /* layers that started from their fillers, since the last notice */
    const char *first_unsaved; /* the first of them */
} CaffeWeights;

void caffe_weights_start(Caffe *caffe, CaffeWeights *weights);
/* Makes layers start from the blobs in these files, which have commas between them. Later files win. */
void caffe_weights_add_files(Caffe *caffe, CaffeWeights *weights, const char *paths);
void caffe_weights_add(Caffe *caffe, CaffeWeights *weights, CaffeFile file);
/* Names the layers that started from their fillers in a notice, once. */
void caffe_weights_report(Caffe *caffe, CaffeWeights *weights);
/* A blob of a layer that has been built. */
CaffeSlot caffe_slot(Caffe *caffe, const CaffeWeights *weights, const CaffeLayer *layer, int index);

#endif
