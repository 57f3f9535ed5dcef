/* deepcl_train, as callbacks of the training loop. As in DeepCL, the loss is summed over a batch, and examples come in
 * the file's order. */
#include "common/progress_bar.h"
#include "compat/deepcl_batches.h"

#include <math.h>

/* ---- The callbacks ---- */

static bool start_epoch(tn_progress *now, void *user) {
    Epochs *epochs = user;
    const Training *training = epochs->training;
    const Settings *settings = &training->settings;
    double annealing = training->trainer == ANNEAL ? pow(settings->anneal, (double)now->epoch - 1) : 1;
    now->rate = training->trainer == ADADELTA ? 1 : settings->learningrate * annealing;
    tn_fill(training->rate, now->rate);
    epochs->epoch_start = cli_seconds();
    return start_sweep(training, &epochs->train, (Totals){training->state.loss, training->state.correct}, now->step);
}

static bool run_step(tn_progress *now, void *user) {
    return run_batch(user, &((Epochs *)user)->train, now->step);
}

static bool measure(tn_progress *now, void *user) {
    Epochs *epochs = user;
    double examples = (double)examples_before(epochs->training, &epochs->train, now->step);
    if (!read_totals(epochs, &epochs->train, now->epoch, &epochs->totals))
        return false;
    now->train_loss = epochs->totals.loss / examples;
    now->train_accuracy = epochs->totals.correct / examples;
    return true;
}

static void print_launch(const tn_launch_profile *launch, void *cli) {
    cli_print(cli, "   %s: %gms\n", launch->description, 1000 * launch->seconds);
}

static void report_accuracy(const Epochs *epochs, const Sweep *sweep, Totals totals) {
    double share = totals.correct / (double)sweep->count;
    cli_print(epochs->training->cli, "%s accuracy: %.0f/%lld %g%%\n", sweep->learns ? " train" : "test", totals.correct,
              (long long)sweep->count, 100 * share);
    cJSON_AddNumberToObject(epochs->line, sweep->learns ? "train_accuracy" : "accuracy", share);
}

static bool validate(Epochs *epochs, tn_progress *now) {
    Sweep *test = &epochs->test;
    Totals totals = {0};
    double start = cli_seconds();
    bool is_well = start_sweep(epochs->training, test, totals, 0);
    for (int64_t batch = 0; is_well && batch < batches_in(epochs->training, test); batch++)
        is_well = run_batch(epochs, test, batch);
    if (!is_well || !read_totals(epochs, test, now->epoch, &totals))
        return false;
    now->loss = totals.loss / (double)test->count;
    now->accuracy = totals.correct / (double)test->count;
    report_accuracy(epochs, test, totals);
    cli_print(epochs->training->cli, "after tests %.0f ms\n", 1000 * (cli_seconds() - start));
    return true;
}

static bool end_epoch(tn_progress *now, void *user) {
    Epochs *epochs = user;
    Cli *cli = epochs->training->cli;
    tn_step *step = epochs->train.whole.step ? epochs->train.whole.step : epochs->train.last.step;
    double seconds = cli_seconds() - epochs->epoch_start;
    if (epochs->training->settings.dumptimings && step)
        tn_step_profile(step, print_launch, cli);
    cli_print(cli, "\nafter epoch %d %.0f ms\n training loss: %g\n", (int)now->epoch, 1000 * seconds,
              epochs->totals.loss);
    cJSON_Delete(epochs->line);
    epochs->line = cJSON_CreateObject();
    cJSON_AddNumberToObject(epochs->line, "epoch", (double)now->epoch);
    cJSON_AddNumberToObject(epochs->line, "loss", epochs->totals.loss);
    report_accuracy(epochs, &epochs->train, epochs->totals);
    return epochs->test.count == 0 || validate(epochs, now);
}

static bool save(tn_progress *now, void *user) {
    const Epochs *epochs = user;
    Training *training = epochs->training;
    const Settings *settings = &training->settings;
    tn_deepcl_state *state = &training->state;
    bool within = now->event != TN_TRAIN_EPOCH;
    state->epoch = (int32_t)(now->epoch - within);
    state->batch = within ? (int32_t)now->step : 0;
    state->loss = within ? epochs->totals.loss : 0;
    state->correct = within ? (int32_t)epochs->totals.correct : 0;
    if (!*settings->weightsfile || tn_group_rank(training->cli->group) > 0)
        return true;
    if (tn_deepcl_save(training->params, settings->netdef, state, settings->weightsfile))
        return false;
    training->has_saved = true;
    cli_print(training->cli, "record epoch=%d\nwrote weights to file\n", (int)state->epoch);
    return true;
}

static bool show(const tn_progress *now, void *user) {
    const Epochs *epochs = user;
    if (now->event == TN_TRAIN_PROGRESS)
        cli_progress(epochs->training->cli, "%s", progress_bar(now, "epoch").text);
    if (now->event == TN_TRAIN_EPOCH) {
        cli_emit(epochs->training->cli, cJSON_Duplicate(epochs->line, true));
        (void)fflush(stdout);
    }
    return !stop_requested();
}

/* ---- The command ---- */

static tn_loop *create_loop(Epochs *epochs) {
    const Training *training = epochs->training;
    const Settings *settings = &training->settings;
    tn_loop_options options = {.size = sizeof options,
                               .epochs = settings->numepochs,
                               .steps = batches_in(training, &epochs->train),
                               .batch = settings->batchsize,
                               .examples = training->train_count,
                               .epoch = training->state.epoch,
                               .step = training->state.batch,
                               .start_epoch = start_epoch,
                               .run_step = run_step,
                               .measure = measure,
                               .end_epoch = end_epoch,
                               .save = save,
                               .on_progress = show,
                               .user = epochs,
                               .checkpoint_seconds = 60 * settings->writeweightsinterval,
                               .report = *settings->report ? settings->report : NULL,
                               .title = settings->netdef,
                               .group = training->cli->group};
    return tn_loop_create(training->params, &options);
}

static void run_epochs(Training *training) {
    Cli *cli = training->cli;
    Epochs epochs = {training, .train = new_sweep(cli->context, training->train, training->train_count, true),
                     .test = new_sweep(cli->context, training->test, training->test_count, false),
                     .line = cJSON_CreateObject()};
    double began = cli_seconds();
    catch_stop_signals();
    epochs.loop = create_loop(&epochs);
    if (tn_loop_run(epochs.loop) == TN_ERROR_INTERRUPTED) {
        tn_clear_error(cli->context); /* a signal, or a failure that has been printed */
        if (deepcl_is_well(cli))
            cli_fail(cli, "interrupted%s", *training->settings.weightsfile ? "; go on with loadweights=1" : "");
    }
    tn_loader_free(epochs.train.loader);
    tn_loader_free(epochs.test.loader);
    tn_loop_free(epochs.loop);
    cJSON_AddNumberToObject(epochs.line, "seconds", cli_seconds() - began);
    cJSON_AddStringToObject(epochs.line, "device", tn_device_name(cli->context));
    cJSON_AddNumberToObject(epochs.line, "fallbacks", (double)tn_count(cli->context, TN_COUNT_FALLBACKS));
    if (deepcl_is_well(cli))
        cli_emit(cli, epochs.line);
    else
        cJSON_Delete(epochs.line);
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

/* A run that diverges puts back the weights that it loaded. */
static void train_or_put_back(Training *training) {
    Cli *cli = training->cli;
    const Settings *settings = &training->settings;
    tn_deepcl_state state = training->state;
    bool loaded = settings->loadweights && path_exists(settings->weightsfile);
    tn_params *before = loaded ? tn_params_create(cli->context, 0) : NULL;
    if (!before || !tn_params_copy(before, training->params))
        run_epochs(training);
    if (before && training->has_diverged && training->has_saved &&
        !tn_deepcl_save(before, settings->netdef, &state, settings->weightsfile))
        cli_note(cli, "%s is as it was before this run", settings->weightsfile);
    tn_params_free(before);
}

int command_deepcl_train(Cli *cli) {
    Training training = {.cli = cli};
    if (!deepcl_read_settings(&training) || (training.settings.ranks && !cli_join_ranks(cli)) ||
        !cli_open_gpu(cli, training.settings.gpuindex))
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
