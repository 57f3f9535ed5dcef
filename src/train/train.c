/* The training loop. The host queues steps in bursts, and looks at the device only between them. */
#include "base/hash.h"
#include "base/integer.h"
#include "data/set.h"
#include "train/run.h"

#include <math.h>
#include <stdlib.h>

#define BURST_SECONDS 0.25
#define REPORT_SECONDS 5.0

typedef struct Loop {
    Run *run;
    float *sums;
    int64_t burst; /* steps between two looks */
    double saved_at, reported_at;
    double seconds, examples; /* in training steps, but for the first burst, which warms up */
    bool warm, stop;
    double loss_sum, examples_summed; /* in this epoch, at the last look */
    double curve_spacing;             /* in epochs */
} Loop;

static void tell(Loop *loop, tn_train_event event) {
    Run *run = loop->run;
    tn_progress *progress = &run->progress;
    bool between_epochs = event == TN_TRAIN_EPOCH || (event == TN_TRAIN_END && run->step == 0);
    int64_t epoch_examples = tn_data_count(run->train);
    double left = (double)max64(run->options.epochs - run->epoch, 0) * (double)epoch_examples -
                  (double)min64(run->step * run->options.batch, epoch_examples);
    progress->event = event;
    progress->epoch = run->epoch + !between_epochs;
    progress->step = between_epochs ? progress->steps : run->step;
    progress->kept_epoch = run->best_epoch ? run->best_epoch : run->epoch;
    progress->examples_per_second = loop->examples > 0 ? loop->examples / loop->seconds : NAN;
    progress->seconds_left = left / progress->examples_per_second;
    progress->launches = tn_step_launches(run->steps.whole) + tn_step_launches(run->steps.exchange.apply);
    progress->bytes_per_step = run->steps.exchange.bytes;
    if (run->options.on_progress && !run->options.on_progress(progress, run->options.user))
        loop->stop = true;
}

/* A report that can't be written is no reason to lose a run. */
static void update_report(Loop *loop, bool forced) {
    Run *run = loop->run;
    if (!run->options.report || !run_leads(run) || run->error->status ||
        (!forced && os_seconds() - loop->reported_at < REPORT_SECONDS))
        return;
    if (report_write(run)) {
        context_notice(run->context, "the report wasn't updated: %s", run->error->message);
        error_clear(run->error);
    }
    loop->reported_at = os_seconds();
}

static void extend_curve(Loop *loop, double loss_sum, double examples) {
    Run *run = loop->run;
    double epochs = (double)run->epoch + (double)run->step / (double)run->progress.steps;
    double last = run->curve_points ? run->curve[run->curve_points - 1].x : -INFINITY;
    if (run->curve_points == MAX_CURVE_POINTS || epochs - last < loop->curve_spacing)
        return;
    run->curve[run->curve_points++] =
        (ChartPoint){epochs, (loss_sum - loop->loss_sum) / (examples - loop->examples_summed)};
    loop->loss_sum = loss_sum;
    loop->examples_summed = examples;
}

static tn_status fail_not_finite(Run *run, const char *what) {
    return error_set(run->error, TN_ERROR_NUMERIC,
                     "the %s turned NaN or infinite by step %lld of epoch %lld: lower the learning rate, clip the "
                     "gradients, or check the data for extreme values",
                     what, (long long)run->step, (long long)run->epoch + 1);
}

/* Waits for the device. */
static tn_status read_metrics(Loop *loop) {
    Run *run = loop->run;
    int64_t batch = run->options.batch;
    double loss = 0, right = 0, examples = (double)min64(run->step * batch, tn_data_count(run->train));
    float rate;
    if (steps_read_sums(run, loop->sums) || context_read_on_host(run->steps.rate, &rate, sizeof rate))
        return run->error->status;
    for (int64_t i = 0; i < batch; i++) {
        loss += loop->sums[i];
        right += loop->sums[batch + i];
    }
    if (!isfinite(loss))
        return fail_not_finite(run, "loss");
    run->progress.rate = rate;
    run->progress.train_loss = loss / examples;
    if (isnan(run->backup.first_loss))
        run->backup.first_loss = run->progress.train_loss;
    run->progress.train_accuracy = run->model->target_kind == TN_TARGET_CLASS ? right / examples : NAN;
    extend_curve(loop, loss, examples);
    return TN_OK;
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

static tn_status save(Loop *loop) {
    Run *run = loop->run;
    if (run->options.out && !check_weights(run))
        checkpoint_save(run);
    loop->saved_at = os_seconds();
    return run->error->status;
}

/* Ranks must burst, save and stop together, so the first one's clock decides. */
static tn_status agree_on_next_move(Loop *loop, double seconds_per_step, bool *save_now) {
    Run *run = loop->run;
    bool overdue = os_seconds() - loop->saved_at >= run->options.checkpoint_seconds;
    double votes[] = {run_leads(run) ? seconds_per_step : 0, run_leads(run) && overdue, loop->stop};
    if (group_sum(run->options.group, votes, COUNT_OF(votes), TN_F64, run->error))
        return run->error->status;
    double aim = fmin(BURST_SECONDS, run->options.checkpoint_seconds) / fmax(votes[0], 1e-6);
    loop->burst = clamp64((int64_t)aim, 1, 16 * loop->burst);
    *save_now = votes[1] > 0 || votes[2] > 0;
    loop->stop = votes[2] > 0;
    return TN_OK;
}

static tn_status run_burst(Loop *loop) {
    Run *run = loop->run;
    int64_t count = min64(loop->burst, run->progress.steps - run->step), first = run->step * run->options.batch;
    double start = os_seconds();
    for (int64_t i = 0; i < count; i++, run->step++)
        if (steps_run(run))
            return run->error->status;
    if (read_metrics(loop))
        return run->error->status;
    double seconds = os_seconds() - start;
    if (loop->warm) {
        loop->seconds += seconds;
        loop->examples += (double)min64(count * run->options.batch, tn_data_count(run->train) - first);
    }
    loop->warm = true;
    tell(loop, TN_TRAIN_PROGRESS);
    update_report(loop, false);
    bool save_now = false;
    if (agree_on_next_move(loop, seconds / (double)count, &save_now))
        return run->error->status;
    return save_now && run->step < run->progress.steps ? save(loop) : TN_OK;
}

static tn_status validate(Run *run, Scores *scores) {
    if (!run->validation || scores_measure(scores, &run->validator, run->options.group))
        return run->error->status;
    tn_metrics metrics = scores_metrics(scores);
    run->progress.loss = metrics.loss;
    run->progress.accuracy = metrics.accuracy;
    run->progress.absolute_error = metrics.absolute_error;
    run->progress.squared_error = metrics.squared_error;
    return isfinite(metrics.loss) ? TN_OK : fail_not_finite(run, "validation loss");
}

/* By accuracy where there is one, then by loss. Accuracy overlooks class weights, and is too coarse on the few rows
 * that a table holds out. */
static bool is_better(const Run *run, EpochRecord a, EpochRecord b) {
    bool by_loss = run->class_weights || (run->model->is_automatic && run->model->shape.count == 1);
    return by_loss || isnan(a.accuracy) || a.accuracy == b.accuracy ? a.loss < b.loss : a.accuracy > b.accuracy;
}

static tn_status end_epoch(Loop *loop) {
    Run *run = loop->run;
    const tn_progress *now = &run->progress;
    if (ranks_copy_weights(run) || validate(run, &run->scores))
        return run->error->status;
    EpochRecord record = {now->train_loss, now->train_accuracy, now->loss, now->accuracy};
    run->history[run->epoch] = record;
    if (run->options.keep_best && (!run->best_epoch || is_better(run, record, run->history[run->best_epoch - 1]))) {
        run->best_epoch = run->epoch + 1;
        tn_params_copy(run->best, run->model->params);
    }
    bool keeps_weights = run->options.out || run->epoch + 1 == run->options.epochs;
    if (run->error->status || (keeps_weights && check_weights(run)) || steps_write_sums(run, NULL))
        return run->error->status;
    run->epoch++;
    run->step = 0;
    loop->loss_sum = loop->examples_summed = 0;
    if (run->options.out && checkpoint_save(run))
        return run->error->status;
    loop->saved_at = os_seconds();
    tell(loop, TN_TRAIN_EPOCH);
    update_report(loop, run->epoch == 1);
    double votes = loop->stop;
    group_sum(run->options.group, &votes, 1, TN_F64, run->error);
    loop->stop = votes > 0;
    return run->error->status;
}

static tn_status run_epoch(Loop *loop) {
    Run *run = loop->run;
    uint64_t key = hash_mix(hash_mix(0, run->options.seed), (uint64_t)run->epoch);
    if (feed_seek(&run->steps.feed, run->options.in_order ? NULL : &key, run->step))
        return run->error->status;
    do {
        if (run_burst(loop))
            return run->error->status;
    } while (run->step < run->progress.steps && !loop->stop);
    return run->step == run->progress.steps ? end_epoch(loop) : TN_OK;
}

static bool is_finished(const Run *run) {
    int64_t patience = run->options.patience;
    return run->epoch >= run->options.epochs ||
           (patience && run->best_epoch && run->epoch - run->best_epoch >= patience);
}

static tn_status finish(Loop *loop) {
    Run *run = loop->run;
    bool goes_back = run->best_epoch && (run->best_epoch != run->epoch || run->step > 0);
    if (goes_back && tn_params_copy(run->model->params, run->best))
        return run->error->status;
    if ((goes_back || run->scores.totals.examples == 0) && validate(run, &run->scores))
        return run->error->status;
    tell(loop, TN_TRAIN_END);
    update_report(loop, true);
    return run->error->status;
}

static tn_status stop_early(Loop *loop) {
    Run *run = loop->run;
    tell(loop, TN_TRAIN_END);
    update_report(loop, true);
    return error_set(run->error, TN_ERROR_INTERRUPTED, "stopped after step %lld of epoch %lld; %s%s",
                     (long long)run->progress.step, (long long)run->progress.epoch,
                     run->options.out ? "the run can be resumed from " : "nothing was saved",
                     run->options.out ? run->options.out : "");
}

static tn_status prepare(Run *run) {
    const tn_train_options *options = &run->options;
    if (tn_model_adapt(run->model, run->train) || run_choose_defaults(run) || run_weigh_classes(run) ||
        (run->validation && !fit_data_to_model(run->model, run->validation, true)) || outputs_check(run))
        return run->error->status;
    if (options->out || tn_group_size(options->group) > 1)
        run->fingerprint = data_fingerprint(run->context, run->train);
    run->best = model_new_params(run->model);
    run->history = ARENA_NEW(&run->arena, EpochRecord, options->epochs);
    run->progress = (tn_progress){.epochs = options->epochs,
                                  .steps = ceil_div(tn_data_count(run->train), options->batch),
                                  .batch = options->batch,
                                  .rate = options->rate,
                                  .train_loss = NAN,
                                  .train_accuracy = NAN,
                                  .loss = NAN,
                                  .accuracy = NAN,
                                  .absolute_error = NAN,
                                  .squared_error = NAN};
    return run->history ? run->error->status : error_out_of_memory(run->error);
}

static tn_status compile(Loop *loop, const Checkpoint *checkpoint) {
    Run *run = loop->run;
    tell(loop, TN_TRAIN_START);
    if (steps_open(run) || checkpoint_restore_state(run, checkpoint))
        return run->error->status;
    if (run->validation && !inference_open(&run->validator, run->model, run->validation, 0, run->options.group, true) &&
        !run->options.stream)
        inference_hold_data(&run->validator);
    run->validator.is_validation = true;
    loop->sums = ARENA_NEW(&run->arena, float, 2 * run->options.batch);
    if (!loop->sums)
        return error_out_of_memory(run->error);
    return run->error->status;
}

static tn_status train(Run *run) {
    tn_group *group = run->options.group;
    Checkpoint checkpoint = {0};
    Loop loop = {.run = run, .burst = 1, .saved_at = os_seconds(), .reported_at = -INFINITY};
    prepare(run);
    if (!group_share_error(group, run->error) && !ranks_check_alike(run) && !checkpoint_open(run, &checkpoint) &&
        !ranks_copy_weights(run)) {
        if (!backup_weights(run))
            compile(&loop, &checkpoint);
        group_share_error(group, run->error);
    }
    checkpoint_close(&checkpoint);
    loop.curve_spacing = (double)run->options.epochs / MAX_CURVE_POINTS;
    for (bool first = true; !run->error->status && !is_finished(run); first = false) {
        if (loop.stop && !first)
            return stop_early(&loop);
        run->model->pretrained = true;
        run_epoch(&loop);
    }
    return run->error->status ? run->error->status : finish(&loop);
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
    inference_close(&run->validator);
    steps_close(run);
    backup_settle(run);
    if (run->takes_leading)
        set_swap_leading(train_data);
    scores_free(&run->scores);
    tn_params_free(run->best);
    tn_scope_end(run->context, scope);
    arena_free(&run->arena);
    free(run);
    return tn_error(model->context);
}
