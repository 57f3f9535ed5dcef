/* The stored arrays through which a set's examples reach a model. A set of named arrays is taken apart on the host, so
 * that the device sees each input only in the model's own type. */
#ifndef TENON_TRAIN_INPUTS_INPUTS_H
#define TENON_TRAIN_INPUTS_INPUTS_H

#include "train/inputs/adapt.h"

typedef struct Inputs {
    const tn_model *model;
    const tn_data *data;
    tn_array **at; /* kept; in the model's order */
    int count;
} Inputs;

/* Checks that the set has an array that fits each input of the model, and no other. The model takes their shapes. */
tn_status match_parts_to_inputs(tn_model *model, const tn_data *data);

/* Makes room for `rows` examples of a set that was fitted to the model. To be closed whatever the result. */
tn_status inputs_open(Inputs *inputs, const tn_model *model, const tn_data *data, int64_t rows);
/* `examples` has all the rows, as tn_data_read gives them, of which those from `count` on only pad. */
tn_status inputs_write(const Inputs *inputs, const void *examples, int64_t count);
void inputs_close(Inputs *inputs);

#endif
