/* Runs a model over a data set, or a rank's share of it, and hands each example's outputs to the host. */
#ifndef TENON_TRAIN_SCORING_INFERENCE_H
#define TENON_TRAIN_SCORING_INFERENCE_H

#include "train/inputs/inputs.h"
#include "train/ranks/group.h"

typedef struct Inference {
    tn_model *model;
    const tn_data *data;
    Share share;
    int64_t batch, outputs;
    bool has_labels; /* the targets are several 0s and 1s for sigmoids, whose logits are the outputs */
    Ending ending;   /* of a classifier */
    bool with_targets;
    bool is_validation; /* the model's batch handler is not told */
    tn_step *step;
    Inputs inputs;
    tn_array *output; /* the step keeps it */
    Arena arena;
    int64_t *indices;
    float *results;                            /* one batch of outputs */
    unsigned char *held_inputs, *held_targets; /* the whole share, if it is held in memory */
} Inference;

/* `outputs` are logits or values, and may be changed. Returning false stops the run. */
typedef bool (*ExampleHandler)(int64_t example, float *outputs, const void *target, void *user);

/* Fits the data to the model. A `batch` of 0 is chosen. `inference` is to be closed whatever the result. */
tn_status inference_open(Inference *inference, tn_model *model, tn_data *data, int64_t batch, const tn_group *group,
                         bool with_targets);
/* Reads a small share once, for many runs. */
tn_status inference_hold_data(Inference *inference);
tn_status inference_run(Inference *inference, ExampleHandler handler, void *user);
void inference_close(Inference *inference);

/* Turns logits into probabilities, and returns the loss for this label. */
double probabilities_in_place(Ending ending, float *logits, int64_t count, int64_t label);

#endif
