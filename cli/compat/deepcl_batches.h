/* deepcl_train's batches: their steps, their rows on each rank, and their totals. */
#ifndef TENON_CLI_COMPAT_DEEPCL_BATCHES_H
#define TENON_CLI_COMPAT_DEEPCL_BATCHES_H

#include "compat/deepcl_train.h"

/* The step for batches of one size. */
typedef struct BatchStep {
    tn_step *step;
    tn_array *images, *labels;
} BatchStep;

/* A walk through a data set. */
typedef struct Sweep {
    const tn_data *data;
    int64_t count;
    bool learns;
    tn_loader *loader;
    BatchStep whole, last; /* made when first needed; `last` is for a short batch */
    tn_array *loss, *correct;
} Sweep;

typedef struct Totals {
    double loss, correct;
} Totals;

typedef struct Epochs {
    Training *training;
    tn_loop *loop;
    Sweep train, test;
    Totals totals; /* of this epoch's training, at the last look */
    double epoch_start;
    cJSON *line; /* the last epoch's figures */
} Epochs;

int64_t batches_in(const Training *training, const Sweep *sweep);
int64_t examples_before(const Training *training, const Sweep *sweep, int64_t batch);
Sweep new_sweep(tn_context *context, const tn_data *data, int64_t count, bool learns);
bool run_batch(const Epochs *epochs, Sweep *sweep, int64_t index);
/* Starts the totals from `totals`, and the reading from the batch `first`. Each batch is read at the widest share. */
bool start_sweep(const Training *training, Sweep *sweep, Totals totals, int64_t first);
bool read_totals(const Epochs *epochs, const Sweep *sweep, int64_t epoch, Totals *totals);

#endif
