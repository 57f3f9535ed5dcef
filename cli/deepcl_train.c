/* deepcl_train: the epochs. As in DeepCL, the loss is summed over a batch, and examples come in the file's order. */
#include "deepcl_train.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* The step for batches of one size. */
typedef struct BatchStep {
    tn_step *step;
    tn_array *images, *labels;
} BatchStep;

/* A walk through a data set. */
typedef struct Sweep {
    const tn_data *data;
    int64_t count;
    bool learns;
    BatchStep whole, last; /* made when first needed; `last` is for a short batch */
    tn_array *loss, *correct;
} Sweep;

typedef struct Totals {
    double loss;
    int64_t correct;
} Totals;

static Sweep new_sweep(tn_context *context, const tn_data *data, int64_t count, bool learns) {
    return (Sweep){data, count, learns, .loss = tn_zeros(context, TN_F32, TN_NO_DIMS),
                   .correct = tn_zeros(context, TN_I32, TN_NO_DIMS)};
}

static BatchStep build_step(const Training *training, const Sweep *sweep, int64_t count) {
    tn_context *context = training->cli->context;
    BatchStep batch = {tn_step_create(context), deepcl_batch(training, sweep->data, count),
                       tn_zeros(context, TN_I32, TN_DIMS(count))};
    tn_params_begin(training->params, sweep->learns);
    tn_array *logits = deepcl_logits(training, batch.images), *prediction = logits, *labels = batch.labels;
    if (training->settings.multinet > 1) {
        prediction = tn_ensemble_average(logits);
        labels = tn_broadcast(tn_reshape(labels, TN_DIMS(count, 1)), TN_DIMS(count, training->settings.multinet));
    }
    tn_array *terms = tn_cross_entropy(logits, labels, &(tn_loss_options){.reduction = TN_REDUCE_NONE});
    tn_array *is_right = tn_equal(tn_cast(tn_argmax(prediction, TN_DIMS(1), false), TN_I32), batch.labels);
    tn_array *shown_loss = tn_sum(tn_clamp(terms, -INFINITY, -log((double)FLT_MIN)), TN_NO_DIMS, false);
    tn_step_assign(batch.step, sweep->loss, tn_add(sweep->loss, shown_loss));
    tn_step_assign(batch.step, sweep->correct,
                   tn_add(sweep->correct, tn_sum(tn_cast(is_right, TN_I32), TN_NO_DIMS, false)));
    if (sweep->learns)
        tn_minimize(training->optimizer, batch.step, tn_sum(terms, TN_NO_DIMS, false));
    return batch;
}

static void run_batch(const Training *training, Sweep *sweep, int64_t count, const void *images, const void *labels) {
    BatchStep *batch = count == training->settings.batchsize ? &sweep->whole : &sweep->last;
    if (!batch->step)
        *batch = build_step(training, sweep, count);
    tn_write(batch->images, images, (size_t)count * tn_data_input_bytes(sweep->data));
    tn_write(batch->labels, labels, (size_t)count * sizeof(int32_t));
    tn_step_run(batch->step);
}

/* Starts the totals from `totals`, and the reading from the example `first`. NULL if nothing is left, or on failure. */
static tn_loader *start_sweep(const Training *training, const Sweep *sweep, Totals totals, int64_t first) {
    tn_fill(sweep->loss, totals.loss);
    tn_fill(sweep->correct, (double)totals.correct);
    int64_t count = sweep->count - first, batch = training->settings.batchsize;
    int64_t *indices = count > 0 ? malloc((size_t)count * sizeof *indices) : NULL;
    if (count > 0 && !indices)
        cli_fail(training->cli, "out of memory");
    for (int64_t i = 0; indices && i < count; i++)
        indices[i] = first + i;
    tn_loader *loader = indices ? tn_loader_start(sweep->data, indices, count, batch < count ? batch : count, 0) : NULL;
    free(indices);
    return loader;
}

static Totals read_totals(const Training *training, const Sweep *sweep) {
    double loss = tn_item(sweep->loss), correct = tn_item(sweep->correct);
    if (deepcl_is_well(training->cli) && !isfinite(loss))
        cli_fail(training->cli, "the loss is no longer finite in epoch %d; try a lower learningrate",
                 (int)training->state.epoch + 1);
    return deepcl_is_well(training->cli) ? (Totals){loss, (int64_t)correct} : (Totals){0};
}

static void save(Training *training, Totals totals) {
    const Settings *settings = &training->settings;
    training->state.loss = totals.loss;
    training->state.correct = (int32_t)totals.correct;
    if (!deepcl_is_well(training->cli) || !*settings->weightsfile ||
        tn_deepcl_save(training->params, settings->netdef, &training->state, settings->weightsfile))
        return;
    training->has_saved = true;
    cli_print(training->cli, "record epoch=%d\nwrote weights to file\n", (int)training->state.epoch);
}

static double epoch_rate(const Training *training) {
    const Settings *settings = &training->settings;
    if (training->trainer == ADADELTA)
        return 1;
    return settings->learningrate * (training->trainer == ANNEAL ? pow(settings->anneal, training->state.epoch) : 1);
}

/* Trains on what is left of the epoch. False if that was cut short. */
static bool train_epoch(Training *training, Sweep *sweep, double *saved_at) {
    tn_deepcl_state *state = &training->state;
    int64_t done = state->batch * training->settings.batchsize;
    double interval = 60 * training->settings.writeweightsinterval;
    tn_fill(training->rate, epoch_rate(training));
    tn_loader *loader = start_sweep(training, sweep, (Totals){state->loss, state->correct}, done);
    const void *images, *labels;
    for (int64_t count;
         loader && deepcl_is_well(training->cli) && (count = tn_loader_next(loader, &images, &labels)) > 0;) {
        run_batch(training, sweep, count, images, labels);
        state->batch++;
        done += count;
        cli_progress(training->cli, "epoch %d: %lld/%lld", (int)state->epoch + 1, (long long)done,
                     (long long)sweep->count);
        bool stops = stop_requested() && done < sweep->count;
        if (stops || (interval > 0 && cli_seconds() - *saved_at > interval)) {
            save(training, read_totals(training, sweep));
            *saved_at = cli_seconds();
        }
        if (stops)
            break;
    }
    tn_loader_free(loader);
    return deepcl_is_well(training->cli) && done >= sweep->count;
}

static Totals validate(const Training *training, Sweep *sweep) {
    tn_loader *loader = start_sweep(training, sweep, (Totals){0}, 0);
    const void *images, *labels;
    for (int64_t count;
         loader && deepcl_is_well(training->cli) && (count = tn_loader_next(loader, &images, &labels)) > 0;)
        run_batch(training, sweep, count, images, labels);
    tn_loader_free(loader);
    return read_totals(training, sweep);
}

static void print_launch(const tn_launch_profile *launch, void *cli) {
    cli_print(cli, "   %s: %gms\n", launch->description, 1000 * launch->seconds);
}

static void report_accuracy(Cli *cli, cJSON *line, const Sweep *sweep, Totals totals) {
    double share = (double)totals.correct / (double)sweep->count;
    cli_print(cli, "%s accuracy: %lld/%lld %g%%\n", sweep->learns ? " train" : "test", (long long)totals.correct,
              (long long)sweep->count, 100 * share);
    cJSON_AddNumberToObject(line, sweep->learns ? "train_accuracy" : "accuracy", share);
}

/* Reports, validates and saves. Returns the epoch's figures. */
static cJSON *finish_epoch(Training *training, Sweep *train, Sweep *test, double start) {
    Cli *cli = training->cli;
    cJSON *line = cJSON_CreateObject();
    Totals totals = read_totals(training, train);
    if (!deepcl_is_well(training->cli))
        return line;
    double trained = cli_seconds();
    training->state.epoch++;
    training->state.batch = 0;
    if (training->settings.dumptimings && (train->whole.step || train->last.step))
        tn_step_profile(train->whole.step ? train->whole.step : train->last.step, print_launch, cli);
    cli_print(cli, "\nafter epoch %d %.0f ms\n training loss: %g\n", (int)training->state.epoch,
              1000 * (trained - start), totals.loss);
    cJSON_AddNumberToObject(line, "epoch", training->state.epoch);
    cJSON_AddNumberToObject(line, "loss", totals.loss);
    report_accuracy(cli, line, train, totals);
    totals = test->count > 0 ? validate(training, test) : totals;
    if (test->count > 0 && deepcl_is_well(training->cli)) {
        report_accuracy(cli, line, test, totals);
        cli_print(cli, "after tests %.0f ms\n", 1000 * (cli_seconds() - trained));
    }
    save(training, (Totals){0});
    (void)fflush(stdout);
    return line;
}

static void run_epochs(Training *training) {
    Cli *cli = training->cli;
    Sweep train = new_sweep(cli->context, training->train, training->train_count, true);
    Sweep test = new_sweep(cli->context, training->test, training->test_count, false);
    cJSON *summary = cJSON_CreateObject();
    double began = cli_seconds(), saved_at = began;
    catch_stop_signals();
    while (training->state.epoch < training->settings.numepochs && deepcl_is_well(training->cli) && !stop_requested()) {
        double start = cli_seconds();
        if (!train_epoch(training, &train, &saved_at))
            break;
        cJSON_Delete(summary);
        summary = finish_epoch(training, &train, &test, start);
        if (deepcl_is_well(training->cli))
            cli_emit(cli, cJSON_Duplicate(summary, true));
    }
    if (deepcl_is_well(training->cli) && training->state.epoch < training->settings.numepochs)
        cli_fail(cli, "interrupted%s", *training->settings.weightsfile ? "; go on with loadweights=1" : "");
    cJSON_AddNumberToObject(summary, "seconds", cli_seconds() - began);
    cJSON_AddStringToObject(summary, "device", tn_device_name(cli->context));
    cJSON_AddNumberToObject(summary, "fallbacks", (double)tn_count(cli->context, TN_COUNT_FALLBACKS));
    if (deepcl_is_well(training->cli))
        cli_emit(cli, summary);
    else
        cJSON_Delete(summary);
}

static void print_setup(const Training *training) {
    Cli *cli = training->cli;
    tn_dims shape = tn_data_shape(training->train);
    cli_note(cli, "Using %s", tn_device_name(cli->context));
    cli_print(cli, "Ntrain %lld numPlanes %lld imageSize %lld\nNtest %lld\n", (long long)training->train_count,
              (long long)shape.at[0], (long long)shape.at[shape.count - 1], (long long)training->test_count);
    cli_print(cli, " image norm translate %g scale %g\n", training->state.translate, training->state.scale);
    if (training->state.epoch > 0 || training->state.batch > 0)
        cli_print(cli, "reloaded epoch=%d batch=%d\n", (int)training->state.epoch, (int)training->state.batch);
}

/* A run that diverges puts back the weights that it loaded. Any other failure is the context's, or a signal. */
static void train_or_put_back(Training *training) {
    Cli *cli = training->cli;
    const Settings *settings = &training->settings;
    tn_deepcl_state state = training->state;
    bool loaded = settings->loadweights && path_exists(settings->weightsfile);
    tn_params *before = loaded ? tn_params_create(cli->context, 0) : NULL;
    if (!before || !tn_params_copy(before, training->params))
        run_epochs(training);
    bool diverged = cli->status == EXIT_FAILED && !tn_error(cli->context) && !stop_requested();
    if (before && diverged && training->has_saved &&
        !tn_deepcl_save(before, settings->netdef, &state, settings->weightsfile))
        cli_note(cli, "%s is as it was before this run", settings->weightsfile);
    tn_params_free(before);
}

int command_deepcl_train(Cli *cli) {
    Training training = {.cli = cli};
    if (!deepcl_read_settings(&training) || !cli_open_gpu(cli, training.settings.gpuindex))
        return cli->status;
    if (deepcl_set_up(&training)) {
        print_setup(&training);
        train_or_put_back(&training);
    }
    tn_optimizer_free(training.optimizer);
    tn_params_free(training.params);
    tn_data_free(training.train);
    tn_data_free(training.test);
    return tn_error(cli->context) ? cli_fail_context(cli) : cli->status;
}
