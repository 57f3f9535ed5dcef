/* Brings training batches to a step. A set that lives on the device is gathered there, with no help from the host;
 * any other is read ahead by threads, and each batch goes to the device while the step before it runs. */
#ifndef TENON_TRAIN_INPUTS_FEED_H
#define TENON_TRAIN_INPUTS_FEED_H

#include "train/inputs/inputs.h"
#include "train/ranks/group.h"

typedef struct Feed {
    tn_context *context;
    const tn_data *data;
    int64_t count, batch, steps; /* examples in the set; in a batch over all ranks; batches in an epoch */
    Share share;                 /* this rank's places in a batch */
    int64_t width;               /* rows that it computes: at least one */
    bool resident;
    Inputs inputs;           /* the whole set, or one batch */
    tn_array *targets;       /* likewise */
    tn_array **batch_inputs; /* room for a Batch's list */
    tn_array *order;         /* [steps, width], if resident */
    tn_array *cursor;        /* the batch that the next run takes */
    tn_loader *loader;
    int64_t *indices; /* [steps, width]: of this rank's examples, in this epoch's order */
    int64_t step;     /* the loader's next batch */
    double waited;    /* seconds in all, for the loader */
} Feed;

typedef struct Batch {
    tn_array **inputs, *targets; /* the list lasts until the next feed_batch */
    tn_array *places;            /* of the rows in the whole batch */
    tn_array *mask;              /* false for rows that only pad; NULL if there never are any */
    tn_array *count;             /* real examples in the whole batch, as f32 */
} Batch;

/* Whether the set should live on the device. */
bool feed_can_be_resident(tn_context *context, const tn_data *data);
/* Close it before the current scope ends, to which most of its arrays belong. */
tn_status feed_open(Feed *feed, const tn_model *model, const tn_data *data, int64_t batch, const tn_group *group,
                    bool resident);
void feed_close(Feed *feed);
/* The formulas for the batch of each run of `step`, which is made to move the cursor on. */
Batch feed_batch(const Feed *feed, tn_step *step);
/* Whether that batch has padding on this rank. */
bool feed_is_padded(const Feed *feed, int64_t step);
/* Goes to batch `step` of the order that `key` shuffles the set into; a NULL key keeps it as it is. */
tn_status feed_seek(Feed *feed, const uint64_t *key, int64_t step);
/* Call before each run. */
tn_status feed_next(Feed *feed);

#endif
