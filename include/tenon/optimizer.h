/* Optimisers: they add a parameter set's updates to a step.
 *
 * Counting, schedules, clipping, accumulation and loss scaling all happen on the device, inside the step. Settings
 * apply to steps built after they are made. Several steps may share one optimiser. Formulas are PyTorch's. */
#ifndef TENON_OPTIMIZER_H
#define TENON_OPTIMIZER_H

#include "tenon/params.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_optimizer tn_optimizer;

/* `name` is "sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "adam" or "adamw". The caller frees the optimiser,
 * before `params`. */
TN_API tn_optimizer *tn_optimizer_create(tn_params *params, const char *name, double rate);
/* Frees an optimiser. Steps built with it go on working. */
TN_API void tn_optimizer_free(tn_optimizer *optimizer);

typedef enum tn_setting {
    TN_MOMENTUM = 0,        /* sgd and rmsprop (0), nesterov (0.9); Adam's first beta (0.9) */
    TN_SQUARE_DECAY = 1,    /* of the mean square: rmsprop (0.99), adadelta (0.9); Adam's second beta (0.999) */
    TN_EPSILON = 2,         /* adagrad (1e-10), adadelta (1e-6), rmsprop and Adam (1e-8) */
    TN_WEIGHT_DECAY = 3,    /* this times the weight joins the gradient (0); adamw shrinks the weight instead (0.01) */
    TN_L1_DECAY = 4,        /* this times the weight's sign joins the gradient (0) */
    TN_CLIP_NORM = 5,       /* limit on the norm of all gradients together (0: none) */
    TN_CLIP_VALUE = 6,      /* limit on each element of a gradient (0: none) */
    TN_ACCUMULATE = 7,      /* runs whose gradients are averaged into one update (1) */
    TN_WARMUP = 8,          /* updates over which the scheduled rate is phased in, linearly (0) */
    TN_INITIAL_SQUARES = 9, /* where sums and means of squares start (0) */
    TN_RATE_IN_MOMENTUM = 10, /* 1: sgd and nesterov keep rate * gradient in their momentum, as Caffe and DeepCL do */
    TN_SHRINK = 11,           /* the share taken off each weight after each update, whatever the rate (0) */
    TN_LEGACY_EPSILON = 12 /* 1: Adam adds epsilon before correcting its bias, as Caffe does; adadelta leaves it out of
                            * its numerator, which starts as the squares do, as in DeepCL */
} tn_setting;

/* Changes a setting; the defaults are in brackets above. */
TN_API tn_status tn_optimizer_set(tn_optimizer *optimizer, tn_setting setting, double value);

/* How the rate changes with t, the number of updates so far. */
typedef enum tn_schedule {
    TN_SCHEDULE_CONSTANT = 0,
    TN_SCHEDULE_STEP = 1,        /* rate * factor^floor(t / steps) */
    TN_SCHEDULE_EXPONENTIAL = 2, /* rate * factor^(t / steps) */
    TN_SCHEDULE_COSINE = 3,      /* half a cosine from rate down to rate * factor at `steps`, then level */
    TN_SCHEDULE_ONE_CYCLE = 4    /* rate / 25, up to rate at the share `factor` (0: 0.3) of `steps`, down to nearly 0 */
} tn_schedule;

/* Sets the schedule. */
TN_API tn_status tn_optimizer_set_schedule(tn_optimizer *optimizer, tn_schedule schedule, int64_t steps, double factor);
/* Replaces the rate given at creation with a scalar, which the optimiser keeps: a stored one to write between runs, or
 * a formula of tn_optimizer_updates for a schedule of one's own. */
TN_API tn_status tn_optimizer_set_rate(tn_optimizer *optimizer, tn_array *rate);
/* The rate of the next update, as a formula in the current scope. */
TN_API tn_array *tn_optimizer_rate(tn_optimizer *optimizer);
/* The stored i32 count of updates so far, which the optimiser owns. */
TN_API tn_array *tn_optimizer_updates(tn_optimizer *optimizer);
/* All that the optimiser remembers, to save and restore; it owns the set, which is complete once a step is built.
 * The entries are "updates" and, as needed, "momentum.P", "squares.P", "deltas.P" and "gradient.P" for a parameter P,
 * "accumulated", "loss_scale" and "good_runs". */
TN_API tn_params *tn_optimizer_state(tn_optimizer *optimizer);

/* Makes each run of `step` take one step down the gradient of the scalar `loss`, and commits the set's pending
 * updates. Under TN_PRECISION_FP16 the loss is scaled, and a run whose gradients overflow changes no weight. */
TN_API tn_status tn_minimize(tn_optimizer *optimizer, tn_step *step, tn_array *loss);

/* The first half of tn_minimize, for callers who sum gradients among processes. `gradients` has room for `count`, at
 * least tn_params_count; entry i becomes a formula in the current scope, or NULL if parameter i doesn't learn. */
TN_API tn_status tn_optimizer_gradients(tn_optimizer *optimizer, tn_array *loss, tn_array **gradients, int count);
/* The second half, which skips NULL gradients and doesn't commit the set's pending updates. */
TN_API tn_status tn_optimizer_apply(tn_optimizer *optimizer, tn_step *step, tn_array *const *gradients, int count);

#ifdef __cplusplus
}
#endif
#endif
