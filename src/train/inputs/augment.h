/* Random changes to a batch of pictures, as formulas of the training step. Each example's draws come from the seed,
 * the step and its place in the batch, so a resumed run repeats them. */
#ifndef TENON_TRAIN_INPUTS_AUGMENT_H
#define TENON_TRAIN_INPUTS_AUGMENT_H

#include "tenon/train.h"

/* As in tn_train_options, with the preset filled in. 0 is off. */
typedef struct Augmentation {
    const char *preset;
    double crop_area, rotate, color, erase, mixup, cutmix;
    int64_t shift;
    bool flip;
} Augmentation;

typedef struct Augmented {
    tn_array *inputs;
    /* [batch]: how much of each example is its own, and not the one before it. NULL if nothing is mixed. */
    tn_array *own_share;
} Augmented;

/* Checks the options against the data, whose examples have the model's shape. */
tn_status augmentation_choose(Augmentation *chosen, const tn_train_options *options, const tn_model *model,
                              const tn_data *data);
bool augmentation_is_on(const Augmentation *augmentation);
/* `x` is laid out as the model takes it. With a crop, its pictures may be larger than the model's. */
Augmented augment_batch(const Augmentation *amounts, const tn_model *model, tn_params *params, tn_array *x);
/* For each row of a batch, the one that it is mixed with. */
tn_array *mixing_partners(tn_array *rows);
/* own_share * own + (1 - own_share) * other, with the shares along the first axis. */
tn_array *mix_rows(tn_array *own_share, tn_array *own, tn_array *other);

#endif
