/* Fits models and data sets to each other. */
#ifndef TENON_TRAIN_INPUTS_ADAPT_H
#define TENON_TRAIN_INPUTS_ADAPT_H

#include "api/context.h"
#include "model/model.h"
#include "tenon/train.h"

/* False, with an error, for NULL handles or while the context holds one. */
bool model_and_data_are_usable(const tn_model *model, const tn_data *data);
/* Makes the data give its inputs, and perhaps its targets, as the model knows them. Returns tn_model_class_count. */
int64_t fit_data_to_model(tn_model *model, tn_data *data, bool with_targets);
/* These make a set, however it was opened, give what tn_model_open_data would. Training's way is remembered. `kind`,
 * unless TN_TARGET_NONE, overrules the set's own. */
tn_status read_for_training(tn_model *model, tn_data *data);
tn_status read_for_inference(tn_model *model, tn_data *data, tn_data_use use, tn_target_kind kind);
/* Sets the scaling of the inputs, or of regression targets, from a sample of the data. Targets that the net gives
 * as they are get none. */
tn_status measure_inputs(tn_model *model, const tn_data *data);
tn_status measure_targets(tn_model *model, const tn_data *data);
/* Takes what stands for a table's blanks from the same sample. */
tn_status measure_blanks(tn_model *model, const tn_data *data);
/* Settles the text of a netdef that has no weights yet: all of it for AUTOMATIC_NET, and a sigmoid for labels. */
tn_status choose_net(tn_model *model, const tn_data *data);
/* Whether each target is several 0s and 1s. */
bool data_has_labels(const tn_data *data);
/* The most examples that a default batch should have for the sake of their tokens, each of which costs a net far more
 * than a pixel does. */
int64_t batch_for_tokens(const tn_data *data);
/* A hash of the data: of all of it if that is quick, else of a sample. */
uint64_t data_fingerprint(tn_context *context, const tn_data *data);

static inline bool is_fixed(tn_dims shape) {
    return shape.count > 0 && dims_product(&shape, 0, shape.count) > 0;
}

static inline bool has_parts(const tn_data *data) {
    return tn_data_part(data, 0) != NULL;
}

static inline int64_t example_values(const tn_data *data) {
    tn_dims shape = tn_data_shape(data);
    return dims_product(&shape, 0, shape.count);
}

static inline size_t target_bytes(const tn_data *data) {
    bool has_values = tn_data_target_kind(data) == TN_TARGET_VALUES;
    return has_values ? (size_t)tn_data_target_size(data) * sizeof(float) : sizeof(int32_t);
}

#endif
