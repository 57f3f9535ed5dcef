/* The batches of a Data or ImageData layer. An example depends only on the seed and its place in the endless sequence,
 * so a resumed run sees what an unbroken one would. */
#ifndef TENON_FORMATS_CAFFE_DATA_FEED_H
#define TENON_FORMATS_CAFFE_DATA_FEED_H

#include "formats/caffe/net.h"

enum { FEED_MAX_BATCH = 1 << 20 };

typedef struct CaffeFeed CaffeFeed;

/* Sets `tops` to stored arrays in the current scope, which hold the batch numbered `batch`. */
CaffeFeed *caffe_feed_open(Caffe *caffe, const CaffeLayer *layer, bool training, uint64_t seed, int64_t batch,
                           tn_array **tops);
/* Passes over `skipped` batches, and writes the next to them. */
void caffe_feed_next(Caffe *caffe, CaffeFeed *feed, int64_t skipped);

#endif
