/* What tenon train shows: a progress bar, a line for each epoch, and the summary. */
#include "train/train.h"

#include "common/progress_bar.h"

#include <math.h>

enum { LOG_SECONDS = 30 };

static Phrase scores(const char *set, double loss, double accuracy, double absolute_error) {
    Phrase phrase = {""};
    if (isfinite(accuracy))
        snprintf(phrase.text, sizeof phrase.text, "%sloss %.4f, accuracy %.2f%%", set, loss, 100 * accuracy);
    else if (isfinite(absolute_error))
        snprintf(phrase.text, sizeof phrase.text, "%sloss %.5g, mean absolute error %.5g", set, loss, absolute_error);
    else if (isfinite(loss))
        snprintf(phrase.text, sizeof phrase.text, "%sloss %.5g", set, loss);
    return phrase;
}

static void show_start(const TrainDisplay *display, const tn_progress *now) {
    Cli *cli = display->cli;
    cli_note(cli, "%s: %lld parameters to train, on %s in %s", tn_model_net(display->model),
             (long long)display->parameters, tn_device_name(cli->context),
             precision_name(tn_get_precision(cli->context)));
    cli_note(cli, "%lld examples and %lld for validation; %lld epochs, batch %lld, peak rate %g",
             (long long)display->examples, (long long)display->validation_examples, (long long)now->epochs,
             (long long)now->batch, now->rate);
    if (now->epoch > now->epochs)
        cli_note(cli, "%s has all its epochs already", display->flags->train.out);
    else if (now->epoch > 1 || now->step > 0)
        cli_note(cli, "resuming at step %lld of epoch %lld", (long long)now->step + 1, (long long)now->epoch);
    cli_progress(cli, "building kernels");
}

/* A log file gets a line now and then, in place of the bar. */
static void show_progress(TrainDisplay *display, const tn_progress *now) {
    Phrase line = progress_bar(now, "epoch");
    cli_progress(display->cli, "%s", line.text);
    if (!stderr_is_terminal() && cli_seconds() - display->logged_at >= LOG_SECONDS) {
        cli_note(display->cli, "%s", line.text);
        display->logged_at = cli_seconds();
    }
}

/* Without validation, `loss` is the training loss. */
static cJSON *describe(const TrainDisplay *display, const tn_progress *now) {
    cJSON *line = cJSON_CreateObject();
    cJSON_AddNumberToObject(line, "epoch", (double)now->epoch);
    cJSON_AddNumberToObject(line, "accuracy", now->accuracy);
    cJSON_AddNumberToObject(line, "loss", display->validation_examples ? now->loss : now->train_loss);
    if (isfinite(now->absolute_error)) {
        cJSON_AddNumberToObject(line, "mae", now->absolute_error);
        cJSON_AddNumberToObject(line, "rmse", sqrt(now->squared_error));
    }
    cJSON_AddNumberToObject(line, "train_accuracy", now->train_accuracy);
    cJSON_AddNumberToObject(line, "train_loss", now->train_loss);
    cJSON_AddNumberToObject(line, "lr", now->rate);
    cJSON_AddNumberToObject(line, "examples_per_second", round(10 * now->examples_per_second) / 10);
    cJSON_AddNumberToObject(line, "data_wait", round(1e3 * now->data_wait) / 1e3);
    cJSON_AddNumberToObject(line, "seconds", round(1e3 * (cli_seconds() - display->start)) / 1e3);
    return line;
}

static void show_epoch(TrainDisplay *display, const tn_progress *now) {
    cli_note(display->cli, "epoch %lld/%lld: %s%s; %s%s", (long long)now->epoch, (long long)now->epochs,
             scores("", now->train_loss, now->train_accuracy, NAN).text,
             scores("; validation ", now->loss, now->accuracy, now->absolute_error).text,
             duration(cli_seconds() - display->start).text, data_limit(now).text);
    cli_emit(display->cli, describe(display, now));
    display->logged_at = cli_seconds();
}

bool show_training(const tn_progress *progress, void *user) {
    TrainDisplay *display = user;
    display->last = *progress;
    if (progress->event == TN_TRAIN_START)
        show_start(display, progress);
    else if (progress->event == TN_TRAIN_PROGRESS)
        show_progress(display, progress);
    else if (progress->event == TN_TRAIN_EPOCH)
        show_epoch(display, progress);
    return !stop_requested();
}

static void print_result(const TrainDisplay *display) {
    Cli *cli = display->cli;
    const tn_progress *end = &display->last;
    const char *out = display->flags->train.out;
    Phrase result = display->validation_examples ? scores("Validation ", end->loss, end->accuracy, end->absolute_error)
                                                 : scores("Training ", end->train_loss, end->train_accuracy, NAN);
    cli_print(cli, "%s, after epoch %lld", result.text, (long long)end->kept_epoch);
    if (end->kept_epoch != end->epoch)
        cli_print(cli, ", the best of %lld", (long long)end->epoch);
    cli_print(cli, "; %.1f s in all\n%s", cli_seconds() - display->start, out ? "Saved " : "");
    cli_print_text(cli, out ? out : "Not saved: name a file with --out", 0);
    cli_print(cli, "\n");
}

void print_train_summary(const TrainDisplay *display, bool interrupted) {
    Cli *cli = display->cli;
    const tn_progress *end = &display->last;
    cJSON *summary = describe(display, end);
    cJSON_AddStringToObject(summary, "net", tn_model_net(display->model));
    if (display->scores.classes)
        show_scores(cli, display->model, &display->scores, summary);
    if (!interrupted)
        print_result(display);
    cJSON_AddNumberToObject(summary, "kept_epoch", (double)end->kept_epoch);
    cJSON_AddNumberToObject(summary, "batch", (double)end->batch);
    cJSON_AddNumberToObject(summary, "examples", (double)display->examples);
    cJSON_AddNumberToObject(summary, "validation_examples", (double)display->validation_examples);
    cJSON_AddNumberToObject(summary, "parameters", (double)display->parameters);
    cJSON_AddStringToObject(summary, "device", tn_device_name(cli->context));
    cJSON_AddStringToObject(summary, "precision", precision_name(tn_get_precision(cli->context)));
    cJSON_AddNumberToObject(summary, "fallbacks", (double)tn_count(cli->context, TN_COUNT_FALLBACKS));
    cJSON_AddNumberToObject(summary, "recoveries", (double)tn_count(cli->context, TN_COUNT_RECOVERIES));
    cJSON_AddNumberToObject(summary, "launches", (double)end->launches);
    cJSON_AddNumberToObject(summary, "peak_bytes", (double)tn_count(cli->context, TN_COUNT_PEAK_BYTES));
    cJSON_AddNumberToObject(summary, "ranks", tn_group_size(cli->group));
    cJSON_AddNumberToObject(summary, "gradient_bytes", (double)end->bytes_per_step);
    cJSON_AddBoolToObject(summary, "interrupted", interrupted);
    cli_emit(cli, summary);
}
