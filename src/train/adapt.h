/* Fits models and data sets to each other. */
#ifndef TENON_TRAIN_ADAPT_H
#define TENON_TRAIN_ADAPT_H

#include "api/context.h"
#include "model/model.h"
#include "tenon/train.h"

/* False, with an error, for NULL handles or while the context holds one. */
bool model_and_data_are_usable(const tn_model *model, const tn_data *data);
/* Gives the data the model's shape and, if `with_targets`, its classes. Returns the model's outputs; 0 on failure. */
int64_t fit_data_to_model(tn_model *model, tn_data *data, bool with_targets);
/* Sets the scaling of the inputs, or of regression targets, from a sample of the data. */
tn_status measure_inputs(tn_model *model, const tn_data *data);
tn_status measure_targets(tn_model *model, const tn_data *data);
/* A hash of the data: of all of it if that is quick, else of a sample. */
uint64_t data_fingerprint(tn_context *context, const tn_data *data);

static inline int64_t example_values(const tn_data *data) {
    tn_dims shape = tn_data_shape(data);
    return dims_product(&shape, 0, shape.count);
}

static inline size_t target_bytes(const tn_data *data) {
    bool has_values = tn_data_target_kind(data) == TN_TARGET_VALUES;
    return has_values ? (size_t)tn_data_target_size(data) * sizeof(float) : sizeof(int32_t);
}

#endif
