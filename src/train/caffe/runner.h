/* A net that reads its own data, as a step; and what the train, test and time commands share. */
#ifndef TENON_TRAIN_CAFFE_RUNNER_H
#define TENON_TRAIN_CAFFE_RUNNER_H

#include "formats/caffe/data/feed.h"
#include "formats/caffe/layer.h"
#include "tenon/caffe.h"
#include "train/loop.h"

/* One call of tn_caffe_train, tn_caffe_test or tn_caffe_time. */
typedef struct Session {
    Caffe caffe;
    const char *path;
    tn_caffe_options options;
    CaffeWeights weights;
    tn_params *params;
    tn_optimizer *optimizer;
    tn_loop loop; /* of tn_caffe_train */
    int64_t iteration;
    bool wants_stop, wants_snapshot; /* as the handler asked */
} Session;

/* Calls `work` with a Session, and frees all that it made. */
tn_status session_call(tn_context *context, const char *path, const tn_caffe_options *options, void (*work)(void *));
/* Creates the parameter set, whose layers start from these files. */
void session_start(Session *session, uint64_t seed, const char *weights);
/* Adds the level and stages of the options. */
void session_add_state(Session *session, CaffeState *state);
/* Fills in the iteration and any missing strings, and tells the handler. */
void session_report(Session *session, tn_caffe_report report);

typedef enum Goal { GOAL_FORWARD, GOAL_GRADIENTS, GOAL_LEARN } Goal;

typedef struct Runner {
    Session *session;
    CaffeNet net;
    bool training;
    Goal goal;
    tn_array **inputs;
    CaffeFeed **feeds; /* by layer; NULL for most */
    bool is_fed;       /* the inputs hold a batch that has yet to be run */
    bool is_for_batch; /* the step fits only the batch that it was built on */
    tn_step *step;
    tn_array *loss, **outputs; /* stored; the outputs are in the order of their names, as in Caffe */
    double *means;             /* of their numbers, in the last test */
    int64_t mean_count;
    double mean_loss;
} Runner;

/* Reads the net and its batch numbered `batch`. */
Runner *runner_open(Session *session, CaffeFile file, const CaffeState *state, int64_t batch);
/* Makes the step, in place of any earlier one. */
void runner_build(Runner *runner, Goal goal);
/* Queues the step on the next batch. */
void runner_run(Runner *runner);
double runner_loss(Runner *runner);
/* The mean of the first Accuracy layer in the last test; NaN if there is none. */
double runner_accuracy(const Runner *runner);
/* Reports each number of the last run's outputs. */
void runner_report_outputs(Runner *runner, tn_caffe_report report);
/* Runs some batches, and reports the means of the outputs, and if `each_batch` the outputs too. */
void runner_test(Runner *runner, int net, int64_t batches, bool each_batch);

#endif
