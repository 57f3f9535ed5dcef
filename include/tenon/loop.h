/* The training loop behind tn_train, for programs with steps, data or files of their own. It counts epochs, queues
 * steps in bursts, tells of progress, writes a report, saves and stops in time, and keeps ranks in step. */
#ifndef TENON_LOOP_H
#define TENON_LOOP_H

#include "tenon/train.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_loop tn_loop;

/* Reads the position from `progress`, and may fill in the scores and the rate. Returning false ends the run at once:
 * with the context's error, or else with TN_ERROR_INTERRUPTED. */
typedef bool (*tn_loop_callback)(tn_progress *progress, void *user);

/* Start from `tn_loop_options options = {.size = sizeof options}`. What they point to must last as long as the loop. */
typedef struct tn_loop_options {
    size_t size;
    int64_t epochs, steps, batch; /* steps in an epoch, and examples in a step over all ranks */
    int64_t examples;             /* in an epoch, if its last batch is short */
    int64_t last_steps;           /* in the last epoch, if that is short */
    int64_t epoch, step;          /* those done already, when resuming */

    /* Only `run_step` is needed. */
    tn_loop_callback start;       /* once all ranks have the first one's weights */
    tn_loop_callback start_epoch; /* also of one that is resumed */
    tn_loop_callback run_step;    /* queues the step that follows `progress->step`, and need not wait for it */
    tn_loop_callback measure;     /* after a burst: sets the epoch's `train_loss` and `train_accuracy` so far */
    tn_loop_callback end_epoch;   /* validates */
    tn_loop_callback save;        /* after that, with the event TN_TRAIN_EPOCH; within an epoch, in time or to stop */
    tn_loop_callback finish;      /* unless the run failed or was stopped */
    tn_progress_handler on_progress;
    void *user;

    double checkpoint_seconds;  /* between saves within an epoch; 0 for none */
    const char *report, *title; /* an HTML page of curves, and its heading. It replaces no other kind of file */
    tn_group *group;            /* every rank runs the loop alike; only the first writes the report */
} tn_loop_options;

/* A loop that trains `params`, which must outlast it. NULL on failure; errors go to the set's context. */
TN_API tn_loop *tn_loop_create(tn_params *params, const tn_loop_options *options);
/* NULL is allowed. */
TN_API void tn_loop_free(tn_loop *loop);
/* Runs it, once. TN_ERROR_INTERRUPTED if it was stopped. */
TN_API tn_status tn_loop_run(tn_loop *loop);

/* As tn_minimize, but the gradients are summed over the ranks. All of a loop's steps share one optimiser. */
TN_API tn_status tn_loop_minimize(tn_loop *loop, tn_optimizer *optimizer, tn_step *step, tn_array *loss);
/* As tn_step_run, for such a step. */
TN_API tn_status tn_loop_run_step(tn_loop *loop, tn_step *step);
/* Replaces each value by its sum over the ranks. */
TN_API tn_status tn_loop_sum(tn_loop *loop, double *values, int64_t count);

#ifdef __cplusplus
}
#endif
#endif
