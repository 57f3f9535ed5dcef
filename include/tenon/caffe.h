/* Caffe's train, test and time commands. To use a Caffe net as a model, see tn_model_open.
 *
 * Paths, also those inside the files, are relative to the working directory. Errors go to the context. */
#ifndef TENON_CAFFE_H
#define TENON_CAFFE_H

#include "tenon/train.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tn_caffe_event {
    TN_CAFFE_PROGRESS = 0,     /* a batch has been queued */
    TN_CAFFE_LOSS = 1,         /* `value` is the training loss, averaged as the solver says */
    TN_CAFFE_RATE = 2,         /* `value` is the learning rate */
    TN_CAFFE_TRAIN_OUTPUT = 3, /* one number of an output of the training net */
    TN_CAFFE_TEST_START = 4,   /* the test of net `net` begins */
    TN_CAFFE_BATCH_OUTPUT = 5, /* in tn_caffe_test: one number of an output, for the batch `iteration` */
    TN_CAFFE_TEST_OUTPUT = 6,  /* likewise, averaged over the test's batches */
    TN_CAFFE_TEST_LOSS = 7,    /* `value` is the test's loss */
    TN_CAFFE_SNAPSHOT = 8,     /* the file `name` has been written */
    TN_CAFFE_FORWARD_TIME = 9, /* `value` is the seconds in one forward pass */
    TN_CAFFE_TOTAL_TIME = 10   /* likewise, forward and backward */
} tn_caffe_event;

/* The struct and its strings last for the call. Later versions may add fields at the end. */
typedef struct tn_caffe_report {
    tn_caffe_event event;
    int64_t iteration; /* updates so far */
    int net;           /* which test net */
    int64_t index;     /* counts the numbers of all the net's outputs */
    const char *name;  /* of the output or file, or "" */
    const char *type;  /* of the layer that made the output, or "" */
    double value;
    double loss_weight; /* of the output */
} tn_caffe_report;

/* Training acts on these once the iteration is over. Stopping takes a snapshot, unless snapshot_after_train is off. */
typedef enum tn_caffe_action { TN_CAFFE_GO_ON = 0, TN_CAFFE_TAKE_SNAPSHOT = 1, TN_CAFFE_STOP = 2 } tn_caffe_action;

typedef tn_caffe_action (*tn_caffe_handler)(const tn_caffe_report *report, void *user);

/* Zero is the default of every field: start from `tn_caffe_options options = {.size = sizeof options}`. What the
 * options point to is only borrowed for the call. Lists have commas between their items. */
typedef struct tn_caffe_options {
    size_t size;
    const char *weights;  /* a list of .caffemodel files to start from, in place of those that the solver names */
    const char *snapshot; /* train: a .solverstate file to resume from */
    const char *stages;   /* a list of active stages */
    int level;
    bool test_phase;    /* time: use the TEST phase, not TRAIN */
    int64_t iterations; /* test and time: the number of batches (50) */
    tn_caffe_handler handler;
    void *user;
    /* These are for train, and as in tn_train_options. An epoch is the iterations between two tests. */
    tn_progress_handler on_progress; /* it gets `user` too, and false is TN_CAFFE_STOP */
    const char *report;
    tn_group *group; /* each rank takes batches of the net's own size in turn, and their gradients are averaged */
} tn_caffe_options;

/* Runs a solver file, and writes its snapshots. `options` may be NULL. */
TN_API tn_status tn_caffe_train(tn_context *context, const char *solver, const tn_caffe_options *options);
/* Scores a net file on the data that it names. */
TN_API tn_status tn_caffe_test(tn_context *context, const char *net, const tn_caffe_options *options);
/* Times a net file's passes on one batch. */
TN_API tn_status tn_caffe_time(tn_context *context, const char *net, const tn_caffe_options *options);

/* The planes, height and width of the examples that a net's data layer reads, from its mean file or else the first
 * example of its source. A length is 0 if neither is there, and nothing else tells it; that is no error. */
TN_API tn_dims tn_caffe_data_shape(tn_context *context, const char *net);

#ifdef __cplusplus
}
#endif
#endif
