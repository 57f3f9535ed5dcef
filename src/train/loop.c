/* The training loop. The host queues steps in bursts, and looks at the device only between them. */
#include "train/loop.h"

#include "api/context.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/os.h"
#include "train/ranks/lockstep.h"

#include <math.h>
#include <stdlib.h>

#define BURST_SECONDS 0.25
#define REPORT_SECONDS 5.0

/* ---- Position ---- */

static int64_t steps_in(const tn_loop *loop, int64_t epoch) {
    const tn_loop_options *options = &loop->options;
    return options->last_steps && epoch + 1 == options->epochs ? options->last_steps : options->steps;
}

static double examples_in(const tn_loop *loop, int64_t steps) {
    double examples = (double)steps * (double)loop->options.batch;
    return loop->options.examples ? fmin(examples, (double)loop->options.examples) : examples;
}

static double examples_left(const tn_loop *loop) {
    const tn_loop_options *options = &loop->options;
    if (loop->epoch >= options->epochs)
        return 0;
    return (double)(options->epochs - loop->epoch - 1) * examples_in(loop, options->steps) +
           examples_in(loop, steps_in(loop, options->epochs - 1)) - examples_in(loop, loop->step);
}

static tn_progress *update_progress(tn_loop *loop, tn_train_event event) {
    tn_progress *progress = &loop->progress;
    const Timing *timing = &loop->timing;
    bool between_epochs = event == TN_TRAIN_EPOCH || (event == TN_TRAIN_END && loop->step == 0);
    progress->event = event;
    progress->epoch = loop->epoch + !between_epochs;
    progress->steps = steps_in(loop, progress->epoch - 1);
    progress->step = between_epochs ? progress->steps : loop->step;
    progress->kept_epoch = loop->best_epoch ? loop->best_epoch : loop->epoch;
    progress->examples_per_second = timing->examples > 0 ? timing->examples / timing->seconds : NAN;
    progress->seconds_left = examples_left(loop) / progress->examples_per_second;
    progress->data_wait =
        loop->waited && timing->epoch_seconds > 0 ? timing->epoch_waited / timing->epoch_seconds : NAN;
    progress->bytes_per_step = loop->exchange.bytes;
    return progress;
}

static tn_status call(tn_loop *loop, tn_loop_callback callback, tn_train_event event) {
    if (callback && !loop->error->status && !callback(update_progress(loop, event), loop->options.user))
        error_set(loop->error, TN_ERROR_INTERRUPTED, "a callback ended the run");
    return loop->error->status;
}

static void tell(tn_loop *loop, tn_train_event event) {
    update_progress(loop, event);
    if (loop->options.on_progress && !loop->options.on_progress(&loop->progress, loop->options.user))
        loop->stop = true;
}

/* ---- Records ---- */

/* A report that can't be written is no reason to lose a run. */
static void update_report(tn_loop *loop, bool forced) {
    if (!loop->options.report || !loop_leads(loop) || loop->error->status ||
        (!forced && os_seconds() - loop->reported_at < REPORT_SECONDS))
        return;
    if (loop->write_report ? loop->write_report(loop->options.user) : report_write_plain(loop)) {
        context_notice(loop->context, "the report wasn't updated: %s", loop->error->message);
        error_clear(loop->error);
    }
    loop->reported_at = os_seconds();
}

static void extend_curve(tn_loop *loop) {
    double epochs = (double)loop->epoch + (double)loop->step / (double)steps_in(loop, loop->epoch);
    double last = loop->curve_points ? loop->curve[loop->curve_points - 1].x : -INFINITY;
    double examples = examples_in(loop, loop->step), loss_sum = loop->progress.train_loss * examples;
    if (loop->curve_points == MAX_CURVE_POINTS || epochs - last < (double)loop->options.epochs / MAX_CURVE_POINTS)
        return;
    loop->curve[loop->curve_points++] =
        (ChartPoint){epochs, (loss_sum - loop->loss_sum) / (examples - loop->examples_summed)};
    loop->loss_sum = loss_sum;
    loop->examples_summed = examples;
}

tn_status loop_record(tn_loop *loop, EpochRecord record) {
    bool is_full = (loop->recorded & (loop->recorded - 1)) == 0; /* the room doubles */
    EpochRecord *history =
        is_full ? realloc(loop->history, (size_t)max64(2 * loop->recorded, 1) * sizeof record) : loop->history;
    if (!history)
        return error_out_of_memory(loop->error);
    loop->history = history;
    history[loop->recorded++] = record;
    return TN_OK;
}

/* ---- Epochs ---- */

static tn_status save(tn_loop *loop, tn_train_event event) {
    call(loop, loop->options.save, event);
    loop->saved_at = os_seconds();
    return loop->error->status;
}

/* Ranks must burst, save and stop together, so the first one's clock decides. */
static tn_status agree_on_next_move(tn_loop *loop, double seconds_per_step, bool *save_now) {
    double interval = loop->options.checkpoint_seconds > 0 ? loop->options.checkpoint_seconds : INFINITY;
    bool overdue = os_seconds() - loop->saved_at >= interval;
    double votes[] = {loop_leads(loop) ? seconds_per_step : 0, loop_leads(loop) && overdue, loop->stop};
    if (tn_loop_sum(loop, votes, COUNT_OF(votes)))
        return loop->error->status;
    loop->burst = clamp64((int64_t)(fmin(BURST_SECONDS, interval) / fmax(votes[0], 1e-6)), 1, 16 * loop->burst);
    loop->stop = votes[2] > 0;
    *save_now = votes[1] > 0 || (loop->stop && loop->step < steps_in(loop, loop->epoch));
    return TN_OK;
}

static tn_status agree_on_stopping(tn_loop *loop) {
    double votes = loop->stop;
    tn_loop_sum(loop, &votes, 1);
    loop->stop = votes > 0;
    return loop->error->status;
}

static double seconds_waited(const tn_loop *loop) {
    return loop->waited ? *loop->waited : 0;
}

static tn_status run_burst(tn_loop *loop) {
    int64_t first = loop->step, end = min64(first + loop->burst, steps_in(loop, loop->epoch));
    double start = os_seconds(), waited = seconds_waited(loop);
    bool alone = tn_group_size(loop->options.group) == 1;
    for (; loop->step < end && !(alone && loop->stop && loop->step > first); loop->step++)
        if (call(loop, loop->options.run_step, TN_TRAIN_PROGRESS))
            return loop->error->status;
    if (call(loop, loop->options.measure, TN_TRAIN_PROGRESS))
        return loop->error->status;
    double seconds = os_seconds() - start;
    if (loop->warm) {
        loop->timing.seconds += seconds;
        loop->timing.examples += examples_in(loop, loop->step) - examples_in(loop, first);
        loop->timing.epoch_seconds += seconds;
        loop->timing.epoch_waited += seconds_waited(loop) - waited;
    }
    loop->warm = true;
    extend_curve(loop);
    tell(loop, TN_TRAIN_PROGRESS);
    update_report(loop, false);
    bool save_now = false;
    if (agree_on_next_move(loop, seconds / (double)max64(loop->step - first, 1), &save_now))
        return loop->error->status;
    return save_now ? save(loop, TN_TRAIN_PROGRESS) : TN_OK;
}

/* Running statistics are each rank's own, so all take the first one's before they validate. */
static tn_status end_epoch(tn_loop *loop) {
    const tn_progress *now = &loop->progress;
    if (lockstep_copy(loop->options.group, loop->params) || call(loop, loop->options.end_epoch, TN_TRAIN_PROGRESS) ||
        loop_record(loop, (EpochRecord){now->train_loss, now->train_accuracy, now->loss, now->accuracy}))
        return loop->error->status;
    loop->epoch++;
    loop->step = 0;
    loop->loss_sum = loop->examples_summed = 0;
    if (save(loop, TN_TRAIN_EPOCH))
        return loop->error->status;
    tell(loop, TN_TRAIN_EPOCH);
    update_report(loop, loop->epoch == 1);
    return agree_on_stopping(loop);
}

static tn_status run_epoch(tn_loop *loop) {
    int64_t steps = steps_in(loop, loop->epoch);
    loop->timing.epoch_seconds = loop->timing.epoch_waited = 0;
    if (call(loop, loop->options.start_epoch, TN_TRAIN_PROGRESS))
        return loop->error->status;
    do {
        if (run_burst(loop))
            return loop->error->status;
    } while (loop->step < steps && !loop->stop);
    return loop->step >= steps ? end_epoch(loop) : TN_OK;
}

static bool is_finished(const tn_loop *loop) {
    return loop->epoch >= loop->options.epochs ||
           (loop->patience && loop->best_epoch && loop->epoch - loop->best_epoch >= loop->patience);
}

/* ---- The whole run ---- */

static tn_status check_ranks(tn_loop *loop) {
    const tn_loop_options *options = &loop->options;
    const int64_t sizes[] = {options->epochs, options->steps, options->batch, options->examples, options->last_steps};
    const Trait traits[] = {
        {"nets", lockstep_hash_shapes(loop->params)},
        {"settings or amounts of data", hash_bytes(0, sizes, sizeof sizes)},
        {"places to resume from", hash_mix(hash_mix(0, (uint64_t)loop->epoch), (uint64_t)loop->step)}};
    return lockstep_check(options->group, traits, COUNT_OF(traits), loop->error);
}

/* Returns whether the run goes on to its first step. A handler that stops it at the start does so after that step. */
static bool start(tn_loop *loop) {
    tn_group *group = loop->options.group;
    if (loop->options.report && loop_leads(loop) && !loop->write_report && !loop->error->status)
        report_check_plain(loop);
    if (group_share_error(group, loop->error) || check_ranks(loop) || lockstep_copy(group, loop->params))
        return false;
    tell(loop, TN_TRAIN_START);
    bool handler_stops = loop->stop;
    loop->stop = false;
    call(loop, loop->options.start, TN_TRAIN_START);
    bool goes_on = !group_share_error(group, loop->error) && !agree_on_stopping(loop) && !loop->stop;
    loop->stop |= handler_stops;
    return goes_on;
}

tn_status tn_loop_run(tn_loop *loop) {
    if (!loop)
        return TN_ERROR_ARGUMENT;
    loop->saved_at = os_seconds();
    bool goes_on = start(loop);
    while (goes_on && !is_finished(loop))
        goes_on = !run_epoch(loop) && !loop->stop;
    if (loop->error->status || (is_finished(loop) && call(loop, loop->options.finish, TN_TRAIN_END)))
        return loop->error->status;
    tell(loop, TN_TRAIN_END);
    update_report(loop, true);
    if (!is_finished(loop))
        error_set(loop->error, TN_ERROR_INTERRUPTED, "stopped after step %lld of epoch %lld",
                  (long long)loop->progress.step, (long long)loop->progress.epoch);
    return loop->error->status;
}

void loop_open(tn_loop *loop, tn_context *context, tn_loop_options options) {
    *loop = (tn_loop){context, context_error(context), options, .epoch = options.epoch, .step = options.step};
    loop->burst = 1;
    loop->reported_at = -INFINITY;
    loop->progress = (tn_progress){.epochs = options.epochs,
                                   .steps = options.steps,
                                   .batch = options.batch,
                                   .rate = NAN,
                                   .train_loss = NAN,
                                   .train_accuracy = NAN,
                                   .loss = NAN,
                                   .accuracy = NAN,
                                   .absolute_error = NAN,
                                   .squared_error = NAN};
}

void loop_close(tn_loop *loop) {
    exchange_close(&loop->exchange);
    free(loop->history);
}

static const char *find_fault(const tn_loop_options *options) {
    if (!options->run_step)
        return "it needs run_step";
    if (options->steps < 1 || options->batch < 1)
        return "steps and batch are at least 1";
    if (options->epochs < 0 || options->examples < 0 || options->last_steps < 0 || options->epoch < 0 ||
        options->step < 0 || !(options->checkpoint_seconds >= 0))
        return "a count or a time is negative";
    return NULL;
}

tn_loop *tn_loop_create(tn_params *params, const tn_loop_options *given) {
    tn_context *context = tn_params_context(params);
    tn_loop_options options = {0};
    if (!context || copy_versioned(&options, sizeof options, given, context_error(context)))
        return NULL;
    if (find_fault(&options)) {
        error_set(context_error(context), TN_ERROR_ARGUMENT, "loop_create: %s", find_fault(&options));
        return NULL;
    }
    tn_loop *loop = malloc(sizeof *loop);
    if (!loop) {
        error_out_of_memory(context_error(context));
        return NULL;
    }
    options.step = min64(options.step, options.steps); /* the data may have been longer */
    loop_open(loop, context, options);
    loop->params = params;
    return loop;
}

void tn_loop_free(tn_loop *loop) {
    if (loop)
        loop_close(loop);
    free(loop);
}

/* ---- Ranks ---- */

tn_status tn_loop_minimize(tn_loop *loop, tn_optimizer *optimizer, tn_step *step, tn_array *loss) {
    if (!loop)
        return TN_ERROR_ARGUMENT;
    Exchange *exchange = &loop->exchange;
    if (exchange->optimizer && exchange->optimizer != optimizer)
        return error_set(loop->error, TN_ERROR_ARGUMENT, "loop_minimize: the loop has another optimiser");
    exchange->group = loop->options.group;
    exchange->params = loop->params;
    exchange->optimizer = optimizer;
    if (tn_group_size(exchange->group) == 1)
        return tn_minimize(optimizer, step, loss);
    tn_status status = exchange_add_gradients(exchange, step, loss);
    return status ? status : tn_params_commit(loop->params, step);
}

tn_status tn_loop_run_step(tn_loop *loop, tn_step *step) {
    if (!loop || !step)
        return TN_ERROR_ARGUMENT;
    return loop->exchange.apply ? exchange_run(&loop->exchange, step) : tn_step_run(step);
}

tn_status tn_loop_sum(tn_loop *loop, double *values, int64_t count) {
    if (!loop)
        return TN_ERROR_ARGUMENT;
    if (count < 0 || (count && !values))
        return error_set(loop->error, TN_ERROR_ARGUMENT, "loop_sum: the values are missing");
    return group_sum(loop->options.group, values, count, TN_F64, loop->error);
}
