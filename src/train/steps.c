/* The training step: batch, augmentation, net, loss, metrics and update, all on the device. */
#include "tenon/nn.h"
#include "train/run.h"

#include <string.h>

static bool has_batch_statistics(const tn_params *params) {
    for (int i = 0; i < tn_params_count(params); i++)
        if (tn_params_role(params, i) == TN_ROLE_BUFFER)
            return true;
    return false;
}

static tn_array *without_padding(tn_array *terms, const Batch *batch) {
    return batch->mask ? tn_where(batch->mask, terms, tn_scalar_like(terms, 0)) : terms;
}

static void accumulate(tn_step *step, tn_array *sums, tn_array *terms, const Batch *batch) {
    tn_step_assign(step, sums, tn_add(sums, without_padding(tn_cast(terms, TN_F32), batch)));
}

static tn_array *class_weights(Run *run, tn_dtype dtype) {
    int64_t count = run->class_weight_count;
    float *narrow = ARENA_NEW(&run->arena, float, count);
    if (!narrow) {
        error_out_of_memory(run->error);
        return NULL;
    }
    for (int64_t i = 0; i < count; i++)
        narrow[i] = (float)run->class_weights[i];
    return tn_cast(tn_from_data(run->context, TN_F32, TN_DIMS(count), narrow, (size_t)count * sizeof *narrow), dtype);
}

/* Each label's weight where it is absent, or where it is present. */
static tn_array *label_weights(Run *run, tn_array *targets) {
    tn_array *weights = class_weights(run, tn_type(targets));
    tn_array *absent = tn_slice(weights, 0, 0, run->class_weight_count, 2);
    return tn_add(absent, tn_mul(targets, tn_sub(tn_slice(weights, 0, 1, run->class_weight_count, 2), absent)));
}

static tn_array *sigmoid_terms(tn_array *logits, tn_array *targets, tn_array *weights) {
    tn_loss_options options = {.reduction = TN_REDUCE_NONE, .weights = weights};
    return tn_mean(tn_binary_cross_entropy(logits, tn_cast(targets, tn_type(logits)), &options), TN_DIMS(1), false);
}

/* Each output is asked whether the example is of its class. */
static tn_array *smoothed_one_hot(const Run *run, tn_array *labels, int64_t classes) {
    tn_array *hits = tn_equal(tn_reshape(labels, TN_DIMS(-1, 1)), tn_arange(run->context, TN_I32, classes));
    double smoothing = run->options.smoothing;
    return tn_add_scalar(tn_mul_scalar(tn_cast(hits, TN_F32), 1 - smoothing), smoothing / (double)classes);
}

static tn_array *losses_for(Run *run, Scored scored, tn_array *labels) {
    tn_loss_options options = {.reduction = TN_REDUCE_NONE, .smoothing = run->options.smoothing};
    tn_array *logits = scored.scores;
    tn_array *terms = scored.members ? tn_ensemble_loss(scored.members, labels, &options)
                      : scored.ending == ENDING_SIGMOID
                          ? sigmoid_terms(logits, smoothed_one_hot(run, labels, tn_dim(logits, 1)), NULL)
                          : tn_cross_entropy(logits, labels, &options);
    return run->class_weights ? tn_mul(terms, tn_gather(class_weights(run, tn_type(terms)), labels, 0)) : terms;
}

/* These give each row's loss, and add its metrics to the sums. */

/* A mixed example counts for each of its two classes by its share. */
static tn_array *classification_terms(Run *run, tn_step *step, const Batch *batch, Scored scored, tn_array *own_share) {
    tn_array *members = scored.members, *guesses = tn_argmax(scored.scores, TN_DIMS(1), false);
    /* Labels are in range already; the clamp shows that they need no check. */
    double last = (double)(tn_dim(scored.scores, 1) - 1);
    tn_array *labels = tn_clamp(batch->targets, 0, last);
    tn_array *terms = losses_for(run, scored, labels), *right = tn_equal(guesses, labels);
    if (own_share) {
        labels = tn_clamp(mixing_partners(batch->targets), 0, last);
        terms = mix_rows(own_share, terms, losses_for(run, scored, labels));
        right = mix_rows(own_share, tn_cast(right, TN_F32), tn_cast(tn_equal(guesses, labels), TN_F32));
    }
    accumulate(step, run->steps.loss_sums, members ? tn_mul_scalar(terms, 1 / (double)tn_dim(members, 2)) : terms,
               batch);
    accumulate(step, run->steps.right_sums, right, batch);
    return terms;
}

/* The loss is reported in the targets' own units, and minimised in units of their deviations; probabilities
 * minimise their cross-entropy, which for labels is also what is reported. */
static tn_array *regression_terms(Run *run, tn_step *step, const Batch *batch, Scored scored) {
    tn_array *errors = tn_sub(scored_outputs(scored), batch->targets), *squares = tn_square(errors);
    tn_array *weights = run->class_weights ? label_weights(run, tn_cast(batch->targets, tn_type(errors))) : NULL;
    tn_array *entropies =
        scored.ending == ENDING_SIGMOID ? sigmoid_terms(scored.scores, batch->targets, weights) : NULL;
    accumulate(step, run->steps.loss_sums,
               entropies && data_has_labels(run->train)
                   ? entropies
                   : tn_mean(weights ? tn_mul(squares, weights) : squares, TN_DIMS(1), false),
               batch);
    if (entropies)
        return entropies;
    if (scored.ending == ENDING_SOFTMAX)
        return tn_cross_entropy(scored.scores, batch->targets, &(tn_loss_options){.reduction = TN_REDUCE_NONE});
    return tn_mean(tn_square(model_in_target_deviations(run->model, errors)), TN_DIMS(1), false);
}

static tn_step *build_step(Run *run, bool masks_statistics) {
    tn_params *params = run->model->params;
    tn_step *step = tn_step_create(run->context);
    size_t scope = tn_scope_begin(run->context);
    Batch batch = feed_batch(&run->steps.feed, step);
    tn_params_begin(params, true);
    tn_params_set_examples(params, batch.places, masks_statistics ? batch.mask : NULL);
    bool has_classes = run->model->target_kind == TN_TARGET_CLASS;
    Augmented augmented = augment_batch(&run->augmentation, run->model, params, batch.inputs[0]);
    batch.inputs[0] = augmented.inputs;
    if (augmented.own_share && !has_classes)
        batch.targets = mix_rows(augmented.own_share, batch.targets, mixing_partners(batch.targets));
    Scored scored = model_score(run->model, batch.inputs);
    tn_array *terms = has_classes ? classification_terms(run, step, &batch, scored, augmented.own_share)
                                  : regression_terms(run, step, &batch, scored);
    tn_array *loss = tn_div(tn_sum(without_padding(terms, &batch), TN_NO_DIMS, false), batch.count);
    tn_loop_minimize(&run->loop, run->steps.optimizer, step, loss);
    tn_params_begin(params, false);
    tn_scope_end(run->context, scope);
    if (!tn_error(run->context))
        tn_step_compile(step);
    return step;
}

static tn_status build_steps(Run *run, int64_t batch, bool resident) {
    Steps *steps = &run->steps;
    Feed *feed = &steps->feed;
    steps->scope = tn_scope_begin(run->context);
    if (feed_open(feed, run->model, run->fed, batch, run->options.group, resident))
        return run->error->status;
    steps->optimizer = run_create_optimizer(run, batch);
    steps->loss_sums = tn_zeros(run->context, TN_F32, TN_DIMS(feed->width));
    steps->right_sums = tn_zeros(run->context, TN_F32, TN_DIMS(feed->width));
    run->loop.exchange.as_bf16 = run->options.bf16_gradients;
    if (!run->error->status)
        steps->whole = build_step(run, false);
    if (!run->error->status && has_batch_statistics(run->model->params) && feed_is_padded(feed, feed->steps - 1))
        steps->padded = build_step(run, true);
    steps->rate = tn_cast(tn_optimizer_rate(steps->optimizer), TN_F32);
    return run->error->status;
}

void steps_close(Run *run) {
    Steps *steps = &run->steps;
    if (!steps->feed.context)
        return;
    feed_close(&steps->feed);
    exchange_close(&run->loop.exchange);
    tn_step_free(steps->whole);
    tn_step_free(steps->padded);
    tn_optimizer_free(steps->optimizer);
    tn_scope_end(run->context, steps->scope);
    *steps = (Steps){0};
}

static tn_status build_again(Run *run, int64_t batch) {
    steps_close(run);
    error_clear(run->error);
    return build_steps(run, batch, false);
}

/* Tries smaller batches, so that the advice is known to work. */
static tn_status advise_batch(Run *run) {
    Error lack = *run->error;
    int64_t batch = run->options.batch / 2;
    while (batch >= 1 && build_again(run, batch) == TN_ERROR_MEMORY)
        batch /= 2;
    bool fits = !run->error->status;
    error_clear(run->error);
    if (!fits)
        return error_set(run->error, lack.status, "%s. No batch size fits: use a smaller net, or another device",
                         lack.message);
    return error_set(run->error, lack.status, "%s. A batch size of %lld fits, in place of %lld", lack.message,
                     (long long)batch, (long long)run->options.batch);
}

tn_status steps_open(Run *run) {
    const tn_train_options *options = &run->options;
    bool resident = run_is_resident(run);
    tn_status status = build_steps(run, options->batch, resident);
    if (status == TN_ERROR_MEMORY && resident)
        status = build_again(run, options->batch);
    return status == TN_ERROR_MEMORY ? advise_batch(run) : status;
}

tn_status steps_run(Run *run) {
    Steps *steps = &run->steps;
    tn_step *step = steps->padded && feed_is_padded(&steps->feed, run->loop.step) ? steps->padded : steps->whole;
    if (feed_next(&steps->feed))
        return run->error->status;
    return tn_loop_run_step(&run->loop, step);
}

tn_status steps_read_sums(Run *run, float *sums) {
    const Feed *feed = &run->steps.feed;
    size_t bytes = (size_t)feed->share.count * sizeof *sums;
    memset(sums, 0, 2 * (size_t)feed->batch * sizeof *sums);
    if (bytes && (tn_read(run->steps.loss_sums, sums + feed->share.first, bytes) ||
                  tn_read(run->steps.right_sums, sums + feed->batch + feed->share.first, bytes)))
        return run->error->status;
    return group_sum(run->options.group, sums, 2 * feed->batch, TN_F32, run->error);
}

tn_status steps_write_sums(Run *run, const float *sums) {
    const Feed *feed = &run->steps.feed;
    size_t bytes = (size_t)feed->share.count * sizeof *sums;
    if (!sums || !bytes) {
        tn_fill(run->steps.loss_sums, 0);
        tn_fill(run->steps.right_sums, 0);
    } else {
        tn_write(run->steps.loss_sums, sums + feed->share.first, bytes);
        tn_write(run->steps.right_sums, sums + feed->batch + feed->share.first, bytes);
    }
    return run->error->status;
}
