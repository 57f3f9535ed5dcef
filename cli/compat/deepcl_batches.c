#include "compat/deepcl_batches.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* This rank's rows of a batch. */
typedef struct Rows {
    int64_t first, count;
} Rows;

int64_t batches_in(const Training *training, const Sweep *sweep) {
    return (sweep->count + training->settings.batchsize - 1) / training->settings.batchsize;
}

int64_t examples_before(const Training *training, const Sweep *sweep, int64_t batch) {
    return batch < batches_in(training, sweep) ? batch * training->settings.batchsize : sweep->count;
}

static int64_t examples_in(const Training *training, const Sweep *sweep, int64_t batch) {
    return examples_before(training, sweep, batch + 1) - examples_before(training, sweep, batch);
}

static Rows own_rows(const Training *training, int64_t examples) {
    int rank = tn_group_rank(training->cli->group), ranks = tn_group_size(training->cli->group);
    return (Rows){examples * rank / ranks, examples * (rank + 1) / ranks - examples * rank / ranks};
}

Sweep new_sweep(tn_context *context, const tn_data *data, int64_t count, bool learns) {
    return (Sweep){data, count, learns, .loss = tn_zeros(context, TN_F32, TN_NO_DIMS),
                   .correct = tn_zeros(context, TN_I32, TN_NO_DIMS)};
}

/* A rank that has no row computes one, which counts for nothing. */
static BatchStep build_step(const Epochs *epochs, const Sweep *sweep, Rows rows) {
    const Training *training = epochs->training;
    tn_context *context = training->cli->context;
    int64_t count = rows.count ? rows.count : 1;
    BatchStep batch = {tn_step_create(context), deepcl_batch(training, sweep->data, count),
                       tn_zeros(context, TN_I32, TN_DIMS(count))};
    tn_params_begin(training->params, sweep->learns);
    tn_params_set_examples(training->params, tn_add_scalar(tn_arange(context, TN_I32, count), (double)rows.first),
                           NULL);
    tn_array *logits = deepcl_logits(training, batch.images), *prediction = logits, *labels = batch.labels;
    if (training->settings.multinet > 1) {
        prediction = tn_ensemble_average(logits);
        labels = tn_broadcast(tn_reshape(labels, TN_DIMS(count, 1)), TN_DIMS(count, training->settings.multinet));
    }
    tn_array *terms = tn_cross_entropy(logits, labels, &(tn_loss_options){.reduction = TN_REDUCE_NONE});
    tn_array *is_right = tn_equal(tn_cast(tn_argmax(prediction, TN_DIMS(1), false), TN_I32), batch.labels);
    tn_array *shown_loss = tn_sum(tn_clamp(terms, -INFINITY, -log((double)FLT_MIN)), TN_NO_DIMS, false);
    if (rows.count) {
        tn_step_assign(batch.step, sweep->loss, tn_add(sweep->loss, shown_loss));
        tn_step_assign(batch.step, sweep->correct,
                       tn_add(sweep->correct, tn_sum(tn_cast(is_right, TN_I32), TN_NO_DIMS, false)));
    }
    if (sweep->learns)
        tn_loop_minimize(epochs->loop, training->optimizer, batch.step,
                         tn_mul_scalar(tn_sum(terms, TN_NO_DIMS, false), rows.count > 0));
    return batch;
}

bool run_batch(const Epochs *epochs, Sweep *sweep, int64_t index) {
    const Training *training = epochs->training;
    int64_t examples = examples_in(training, sweep, index);
    BatchStep *batch = examples == training->settings.batchsize ? &sweep->whole : &sweep->last;
    const void *images, *labels;
    if (tn_loader_next(sweep->loader, &images, &labels) <= 0)
        return false;
    if (!batch->step)
        *batch = build_step(epochs, sweep, own_rows(training, examples));
    size_t rows = (size_t)tn_size(batch->labels);
    tn_write(batch->images, images, rows * tn_data_input_bytes(sweep->data));
    tn_write(batch->labels, labels, rows * sizeof(int32_t));
    if (deepcl_is_well(training->cli) && sweep->learns)
        tn_loop_run_step(epochs->loop, batch->step);
    else if (deepcl_is_well(training->cli))
        tn_step_run(batch->step);
    return deepcl_is_well(training->cli);
}

bool start_sweep(const Training *training, Sweep *sweep, Totals totals, int64_t first) {
    int ranks = tn_group_size(training->cli->group), leads = tn_group_rank(training->cli->group) == 0;
    int64_t width = (examples_in(training, sweep, 0) + ranks - 1) / ranks;
    int64_t count = (batches_in(training, sweep) - first) * width;
    tn_fill(sweep->loss, leads ? totals.loss : 0);
    tn_fill(sweep->correct, leads ? totals.correct : 0);
    int64_t *indices = calloc((size_t)count + 1, sizeof *indices);
    if (!indices)
        return !cli_fail(training->cli, "out of memory");
    for (int64_t i = 0; i < count; i++) {
        int64_t batch = first + i / width;
        Rows rows = own_rows(training, examples_in(training, sweep, batch));
        indices[i] = examples_before(training, sweep, batch) + (i % width < rows.count ? rows.first + i % width : 0);
    }
    tn_loader_free(sweep->loader);
    sweep->loader = count ? tn_loader_start(sweep->data, indices, count, width, 0) : NULL;
    free(indices);
    return deepcl_is_well(training->cli);
}

bool read_totals(const Epochs *epochs, const Sweep *sweep, int64_t epoch, Totals *totals) {
    Cli *cli = epochs->training->cli;
    double sums[] = {tn_item(sweep->loss), tn_item(sweep->correct)};
    if (deepcl_is_well(cli) && !tn_loop_sum(epochs->loop, sums, 2) && !isfinite(sums[0])) {
        epochs->training->has_diverged = true;
        cli_fail(cli, "the loss is no longer finite in epoch %d; try a lower learningrate", (int)epoch);
    }
    *totals = (Totals){sums[0], sums[1]};
    return deepcl_is_well(cli);
}
