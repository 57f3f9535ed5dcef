/* tn_train: a model and its data, as callbacks of the loop. */
#include "base/hash.h"
#include "base/integer.h"
#include "data/set.h"
#include "train/run.h"

#include <math.h>
#include <stdlib.h>

static tn_status fail_not_finite(Run *run, const char *what) {
    return error_set(run->error, TN_ERROR_NUMERIC,
                     "the %s turned NaN or infinite by step %lld of epoch %lld: lower the learning rate, clip the "
                     "gradients, or check the data for extreme values",
                     what, (long long)run->loop.step, (long long)run->loop.epoch + 1);
}

/* The last update of a burst comes after its last loss. */
static tn_status check_weights(Run *run) {
    const tn_params *params = run->model->params;
    for (int i = 0; i < tn_params_count(params) && !run->error->status; i++) {
        tn_array *array = tn_params_array(params, i);
        size_t count = (size_t)tn_size(array);
        if (!tn_params_learns(params, i) || tn_type(array) != TN_F32)
            continue;
        float *values = malloc(count * sizeof *values + 1);
        bool finite = true;
        if (!values)
            error_out_of_memory(run->error);
        else if (!tn_read(array, values, count * sizeof *values))
            for (size_t j = 0; j < count; j++)
                finite &= isfinite(values[j]) != 0;
        free(values);
        if (!finite)
            fail_not_finite(run, "weights");
    }
    return run->error->status;
}

static tn_status validate(Run *run, Scores *scores) {
    if (!run->validation || scores_measure(scores, &run->validator, run->options.group))
        return run->error->status;
    tn_metrics metrics = scores_metrics(scores);
    run->loop.progress.loss = metrics.loss;
    run->loop.progress.accuracy = metrics.accuracy;
    run->loop.progress.absolute_error = metrics.absolute_error;
    run->loop.progress.squared_error = metrics.squared_error;
    return isfinite(metrics.loss) ? TN_OK : fail_not_finite(run, "validation loss");
}

/* By accuracy where there is one, then by loss. Accuracy overlooks class weights, and is too coarse on the few rows
 * that a table holds out. */
static bool is_better(const Run *run, EpochRecord a, EpochRecord b) {
    bool by_loss = run->class_weights || (run->model->is_automatic && run->model->shape.count == 1);
    return by_loss || isnan(a.accuracy) || a.accuracy == b.accuracy ? a.loss < b.loss : a.accuracy > b.accuracy;
}

/* A file that can't be read leaves the steps before it whole, so they are saved. Ranks would have to fail together. */
static bool fail_keeping_steps(Run *run) {
    Error cause = *run->error;
    bool is_of_file = cause.status == TN_ERROR_FILE || cause.status == TN_ERROR_FORMAT;
    if (!is_of_file || !run->options.out || !run->loop.step || tn_group_size(run->options.group) > 1)
        return false;
    error_clear(run->error);
    if (!check_weights(run) && !checkpoint_save(run))
        context_notice(run->context, "the steps so far are saved in %s; replace the file, and resume",
                       run->options.out);
    *run->error = cause;
    return false;
}

/* ---- The callbacks ---- */

static bool compile(tn_progress *progress, void *user) {
    Run *run = user;
    if (backup_weights(run) || run_open_fed(run) || steps_open(run) || checkpoint_restore_state(run, &run->checkpoint))
        return false;
    checkpoint_close(&run->checkpoint);
    if (run->validation && !inference_open(&run->validator, run->model, run->validation, 0, run->options.group, true))
        run_cache_validation(run);
    run->validator.is_validation = true;
    progress->launches = tn_step_launches(run->steps.whole) + tn_step_launches(run->loop.exchange.apply);
    run->sums = ARENA_NEW(&run->arena, float, 2 * run->options.batch);
    if (!run->sums)
        error_out_of_memory(run->error);
    return !run->error->status;
}

static bool start_epoch(tn_progress *progress, void *user) {
    Run *run = user;
    uint64_t key = hash_mix(hash_mix(0, run->options.seed), (uint64_t)run->loop.epoch);
    run->model->pretrained = true;
    /* A run that failed in validation resumes with no step left in its epoch. */
    return progress->step == progress->steps ||
           !feed_seek(&run->steps.feed, run->options.in_order ? NULL : &key, progress->step);
}

static bool run_step(tn_progress *progress, void *user) {
    (void)progress;
    return !steps_run(user) || fail_keeping_steps(user);
}

/* Waits for the device. */
static bool measure(tn_progress *progress, void *user) {
    Run *run = user;
    int64_t batch = run->options.batch;
    double loss = 0, right = 0, examples = (double)min64(progress->step * batch, tn_data_count(run->train));
    float rate;
    if (steps_read_sums(run, run->sums) || context_read_on_host(run->steps.rate, &rate, sizeof rate))
        return false;
    for (int64_t i = 0; i < batch; i++) {
        loss += run->sums[i];
        right += run->sums[batch + i];
    }
    if (!isfinite(loss))
        return !fail_not_finite(run, "loss");
    progress->rate = rate;
    progress->launches = tn_step_launches(run->steps.whole) + tn_step_launches(run->loop.exchange.apply);
    progress->train_loss = loss / examples;
    progress->train_accuracy = run->model->target_kind == TN_TARGET_CLASS ? right / examples : NAN;
    if (isnan(run->backup.first_loss))
        run->backup.first_loss = progress->train_loss;
    return true;
}

static bool end_epoch(tn_progress *now, void *user) {
    Run *run = user;
    if (validate(run, &run->scores))
        return fail_keeping_steps(run);
    EpochRecord record = {now->train_loss, now->train_accuracy, now->loss, now->accuracy};
    if (run->options.keep_best &&
        (!run->loop.best_epoch || is_better(run, record, run->loop.history[run->loop.best_epoch - 1]))) {
        run->loop.best_epoch = now->epoch;
        tn_params_copy(run->best, run->model->params);
    }
    bool keeps_weights = run->options.out || now->epoch == now->epochs;
    return !run->error->status && !(keeps_weights && check_weights(run)) && !steps_write_sums(run, NULL);
}

/* After an epoch's last step, its own checkpoint is about to follow. */
static bool save(tn_progress *progress, void *user) {
    Run *run = user;
    bool within = progress->event != TN_TRAIN_EPOCH;
    if (!run->options.out || (within && progress->step == progress->steps))
        return true;
    return !(within && check_weights(run)) && !checkpoint_save(run);
}

static bool finish(tn_progress *progress, void *user) {
    Run *run = user;
    (void)progress;
    bool goes_back = run->loop.best_epoch && (run->loop.best_epoch != run->loop.epoch || run->loop.step > 0);
    if (goes_back && tn_params_copy(run->model->params, run->best))
        return false;
    return !((goes_back || run->scores.totals.examples == 0) && validate(run, &run->scores));
}

static bool tell_caller(const tn_progress *progress, void *user) {
    const tn_train_options *options = &((Run *)user)->options;
    return !options->on_progress || options->on_progress(progress, options->user);
}

static tn_status write_report(void *run) {
    return report_write(run);
}

/* ---- The run ---- */

static void open_loop(Run *run) {
    const tn_train_options *options = &run->options;
    loop_open(&run->loop, run->context,
              (tn_loop_options){.epochs = options->epochs,
                                .steps = ceil_div(tn_data_count(run->train), options->batch),
                                .batch = options->batch,
                                .examples = tn_data_count(run->train),
                                .start = compile,
                                .start_epoch = start_epoch,
                                .run_step = run_step,
                                .measure = measure,
                                .end_epoch = end_epoch,
                                .save = save,
                                .finish = finish,
                                .on_progress = tell_caller,
                                .user = run,
                                .checkpoint_seconds = options->checkpoint_seconds,
                                .report = options->report,
                                .title = run->model->net,
                                .group = options->group});
    run->loop.progress.rate = options->rate;
    run->loop.patience = options->patience;
    run->loop.waited = &run->steps.feed.waited;
    run->loop.write_report = write_report;
}

static tn_status prepare(Run *run) {
    if (tn_model_adapt(run->model, run->train) || run_choose_defaults(run) || run_weigh_classes(run) ||
        (run->validation && !fit_data_to_model(run->model, run->validation, true)) || outputs_check(run))
        return run->error->status;
    if (run->options.out || tn_group_size(run->options.group) > 1)
        run->fingerprint = data_fingerprint(run->context, run->train);
    run->best = model_new_params(run->model);
    open_loop(run);
    return run->error->status;
}

static void train(Run *run) {
    const char *out = run->options.out;
    prepare(run);
    if (group_share_error(run->options.group, run->error) || ranks_check_alike(run) ||
        checkpoint_open(run, &run->checkpoint))
        return;
    run->loop.params = run->model->params; /* a checkpoint may have replaced the set */
    if (tn_loop_run(&run->loop) != TN_ERROR_INTERRUPTED)
        return;
    Error stop = *run->error;
    error_clear(run->error);
    error_set(run->error, stop.status, "%s; %s%s", stop.message,
              out ? "the run can be resumed from " : "nothing was saved", out ? out : "");
}

tn_status tn_train(tn_model *model, tn_data *train_data, tn_data *validation, const tn_train_options *options) {
    if (!model_and_data_are_usable(model, train_data))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    Run *run = calloc(1, sizeof *run);
    if (!run)
        return error_out_of_memory(model_error(model));
    run->context = model->context;
    run->error = model_error(model);
    run->model = model;
    run->train = train_data;
    run->validation = validation;
    size_t scope = tn_scope_begin(run->context);
    if (!copy_versioned(&run->options, sizeof run->options, options, run->error))
        train(run);
    checkpoint_close(&run->checkpoint);
    inference_close(&run->validator);
    steps_close(run);
    backup_settle(run);
    loop_close(&run->loop);
    tn_data_free(run->fed);
    tn_data_free(run->scored);
    if (run->takes_leading)
        set_swap_leading(train_data);
    scores_free(&run->scores);
    tn_params_free(run->best);
    tn_scope_end(run->context, scope);
    arena_free(&run->arena);
    free(run);
    return tn_error(model->context);
}
