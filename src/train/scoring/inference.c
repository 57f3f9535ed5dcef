#include "train/scoring/inference.h"

#include "base/integer.h"
#include "graph/bounds.h"
#include "model/timm/timm.h"

#include <math.h>

enum { BATCH_VALUES = 1 << 21, MAX_BATCH = 512, MIN_BATCH = 16, MAX_HELD_BYTES = 64 << 20 };

/* About BATCH_VALUES inputs, evened out so that the last batch wastes little. It is one of a few bounds, so that sets
 * of any size share their kernels. */
static int64_t choose_batch(const tn_data *data, int64_t count) {
    int64_t most = min64(clamp64(BATCH_VALUES / example_values(data), MIN_BATCH, MAX_BATCH), batch_for_tokens(data));
    int64_t batch = ceil_div(count, ceil_div(count, most));
    return bound_above(batch, batch <= 2 * MIN_BATCH ? 1 : 2);
}

static tn_status build_step(Inference *inference) {
    tn_context *context = inference->model->context;
    size_t scope = tn_scope_begin(context);
    tn_params_begin(inference->model->params, false);
    tn_step_free(inference->step);
    inputs_close(&inference->inputs);
    inference->step = tn_step_create(context);
    inputs_open(&inference->inputs, inference->model, inference->data, inference->batch);
    Scored scored = model_score(inference->model, inference->inputs.at);
    inference->has_labels =
        inference->with_targets && scored.ending == ENDING_SIGMOID && data_has_labels(inference->data);
    bool keeps_logits = inference->model->target_kind == TN_TARGET_CLASS || inference->has_labels;
    tn_array *outputs = keeps_logits ? scored.scores : scored_outputs(scored);
    inference->ending = scored.ending;
    inference->output = tn_step_output(inference->step, tn_cast(outputs, TN_F32));
    tn_scope_end(context, scope);
    return inference->output ? tn_step_compile(inference->step) : error_out_of_memory(context_error(context));
}

/* Results don't depend on the batch, so it gives way to the model and to the device's memory. */
static tn_status build_any_step(Inference *inference) {
    int64_t fixed = model_fixed_batch(inference->model);
    for (;;) {
        tn_status status = build_step(inference);
        if (status == TN_ERROR_MEMORY && inference->batch > 1)
            inference->batch /= 2;
        else if (status && status != TN_ERROR_MEMORY && fixed && inference->batch != fixed)
            inference->batch = fixed, fixed = 0;
        else
            return status;
        tn_clear_error(inference->model->context);
    }
}

tn_status inference_open(Inference *inference, tn_model *model, tn_data *data, int64_t batch, const tn_group *group,
                         bool with_targets) {
    *inference = (Inference){model, data, group_share(group, tn_data_count(data)), .with_targets = with_targets};
    int64_t count = max64(inference->share.count, 1);
    if (batch < 0)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "the batch size can't be negative");
    if (model->lacks_head && !model->gives_embeddings)
        return error_set(model_error(model), TN_ERROR_ARGUMENT,
                         "this %s has no last layer: train it, or ask for --embeddings (in Python, call embed)",
                         model->net);
    inference->batch = batch ? min64(batch, bound_above(count, 1)) : choose_batch(data, count);
    inference->outputs = fit_data_to_model(model, data, with_targets);
    if (!inference->outputs || build_any_step(inference))
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "the model has no outputs");
    inference->indices = ARENA_NEW(&inference->arena, int64_t, count);
    inference->results = ARENA_NEW(&inference->arena, float, tn_size(inference->output));
    if (!inference->indices || !inference->results)
        return error_out_of_memory(model_error(model));
    for (int64_t i = 0; i < count; i++)
        inference->indices[i] = inference->share.first + i;
    return TN_OK;
}

void inference_close(Inference *inference) {
    tn_step_free(inference->step);
    inputs_close(&inference->inputs);
    arena_free(&inference->arena);
    *inference = (Inference){0};
}

tn_status inference_hold_data(Inference *inference) {
    const tn_data *data = inference->data;
    size_t rows = (size_t)round_up(inference->share.count, inference->batch);
    if (rows == 0 || rows > MAX_HELD_BYTES / (tn_data_input_bytes(data) + target_bytes(data)))
        return TN_OK;
    inference->held_inputs = arena_alloc(&inference->arena, rows, tn_data_input_bytes(data));
    inference->held_targets = arena_alloc(&inference->arena, rows, target_bytes(data));
    if (!inference->held_inputs || !inference->held_targets)
        return error_out_of_memory(model_error(inference->model));
    return tn_data_read(data, inference->indices, inference->share.count, inference->held_inputs,
                        inference->held_targets);
}

static tn_status run_batch(Inference *inference, tn_loader *loader, int64_t first, const void **targets) {
    size_t input_bytes = tn_data_input_bytes(inference->data);
    const void *inputs = NULL;
    if (!loader) {
        inputs = inference->held_inputs + (size_t)first * input_bytes;
        *targets = inference->held_targets + (size_t)first * target_bytes(inference->data);
    } else if (tn_loader_next(loader, &inputs, inference->with_targets ? targets : NULL) <= 0) {
        return error_set(model_error(inference->model), TN_ERROR_FILE, "the data ended early");
    }
    if (!inputs_write(&inference->inputs, inputs, inference->share.count - first) && !tn_step_run(inference->step))
        tn_read(inference->output, inference->results, (size_t)tn_size(inference->output) * sizeof(float));
    return tn_error(inference->model->context);
}

void tn_model_set_batch_handler(tn_model *model, tn_batch_handler handler, void *user) {
    if (model) {
        model->on_batch = handler;
        model->batch_user = user;
    }
}

static bool tell_batch_done(const Inference *inference, int64_t done) {
    const tn_model *model = inference->model;
    return inference->is_validation || !model->on_batch ||
           model->on_batch(done, inference->share.count, model->batch_user);
}

tn_status inference_run(Inference *inference, ExampleHandler handler, void *user) {
    Error *error = model_error(inference->model);
    int64_t count = inference->share.count;
    bool streams = count > 0 && !inference->held_inputs;
    tn_loader *loader =
        streams ? tn_loader_start(inference->data, inference->indices, count, inference->batch, 0) : NULL;
    const void *targets = NULL;
    for (int64_t i = 0; i < count && !error->status; i++) {
        int64_t row = i % inference->batch;
        if (row == 0 && run_batch(inference, loader, i, &targets))
            break;
        const char *target = targets ? (const char *)targets + (size_t)row * target_bytes(inference->data) : NULL;
        bool ends_batch = row + 1 == inference->batch || i + 1 == count;
        if (!handler(inference->share.first + i, inference->results + row * inference->outputs, target, user) ||
            (ends_batch && !tell_batch_done(inference, i + 1)))
            error_set(error, TN_ERROR_INTERRUPTED, "stopped after %lld of %lld examples", (long long)i + 1,
                      (long long)count);
    }
    tn_loader_free(loader);
    return error->status;
}

/* Returns the logarithm of the sum of the exponentials. */
static double softmax_in_place(float *logits, int64_t count) {
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        largest = logits[i] > largest ? logits[i] : largest;
    for (int64_t i = 0; i < count; i++) {
        logits[i] = expf((float)(logits[i] - largest));
        sum += logits[i];
    }
    for (int64_t i = 0; i < count; i++)
        logits[i] = (float)(logits[i] / sum);
    return largest + log(sum);
}

/* Returns the mean of the binary cross-entropies. */
static double sigmoids_in_place(float *logits, int64_t count, int64_t label) {
    double loss = 0;
    for (int64_t i = 0; i < count; i++) {
        double against = i == label ? -logits[i] : logits[i];
        loss += fmax(against, 0) + log1p(exp(-fabs(against)));
        logits[i] = (float)(1 / (1 + exp(-(double)logits[i])));
    }
    return loss / (double)count;
}

double probabilities_in_place(Ending ending, float *logits, int64_t count, int64_t label) {
    double logit = logits[label];
    return ending == ENDING_SIGMOID ? sigmoids_in_place(logits, count, label) : softmax_in_place(logits, count) - logit;
}

typedef struct Prediction {
    const Inference *inference;
    tn_prediction_handler handler;
    void *user;
} Prediction;

static bool hand_over(int64_t example, float *outputs, const void *target, void *user) {
    const Prediction *prediction = user;
    (void)target;
    const tn_model *model = prediction->inference->model;
    if (model->target_kind == TN_TARGET_CLASS && !model->gives_embeddings)
        probabilities_in_place(prediction->inference->ending, outputs, prediction->inference->outputs, 0);
    return prediction->handler(example, outputs, prediction->inference->outputs, prediction->user);
}

tn_status tn_predict(tn_model *model, tn_data *data, int64_t batch, tn_prediction_handler handler, void *user) {
    if (!model_and_data_are_usable(model, data))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    if (!handler)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "tn_predict: the handler is NULL");
    Inference inference;
    if (!inference_open(&inference, model, data, batch, NULL, false))
        inference_run(&inference, hand_over, &(Prediction){&inference, handler, user});
    inference_close(&inference);
    return tn_error(model->context);
}

tn_status tn_embed(tn_model *model, tn_data *data, int64_t batch, tn_prediction_handler handler, void *user) {
    if (!model_and_data_are_usable(model, data))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    if (!timm_family(model))
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                         "only timm models give embeddings, and %s is not one", model->net);
    model->gives_embeddings = true;
    tn_status status = tn_predict(model, data, batch, handler, user);
    model->gives_embeddings = false;
    return status;
}
