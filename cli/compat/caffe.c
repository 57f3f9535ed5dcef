/* tenon caffe: Caffe's train, test and time, with its flags, and a log that its tools can parse. */
#include "common/progress_bar.h"
#include "compat/gpu.h"

#include <ctype.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct Flags {
    const char *solver, *model, *weights, *snapshot, *gpu, *phase, *stage, *sigint_effect, *sighup_effect, *report;
    int64_t iterations, level;
    bool ranks;
} Flags;

typedef struct Log {
    Cli *cli;
    bool is_training;
    tn_caffe_action on_interrupt, on_hangup;
    bool stopped;
    cJSON *summary;
    cJSON *test;        /* the test whose outputs are coming in */
    cJSON *last_output; /* the list that the last of them went into */
    bool has_accuracy;  /* in that test */
    double forward_seconds;
} Log;

static volatile sig_atomic_t interrupted, hung_up;

/* ---- Signals ---- */

static void note_signal(int number) {
    *(number == SIGINT ? &interrupted : &hung_up) = 1;
    (void)signal(number, note_signal);
}

static void catch_signals(const Log *log) {
    catch_stop_signals();
    if (log->on_interrupt != TN_CAFFE_STOP)
        (void)signal(SIGINT, note_signal);
#ifdef SIGHUP
    (void)signal(SIGHUP, note_signal);
#endif
}

static tn_caffe_action wanted_action(Log *log) {
    tn_caffe_action action = stop_requested() ? TN_CAFFE_STOP : TN_CAFFE_GO_ON;
    if (action == TN_CAFFE_GO_ON && hung_up) {
        hung_up = 0;
        action = log->on_hangup;
    } else if (action == TN_CAFFE_GO_ON && interrupted) {
        interrupted = 0;
        action = log->on_interrupt;
    }
    log->stopped |= action == TN_CAFFE_STOP;
    return action;
}

/* ---- The log ---- */

typedef struct Stamp {
    char text[48];
} Stamp;

/* How glog starts a line. */
static Stamp stamp(void) {
    Stamp stamp = {""};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const struct tm *local = localtime(&now.tv_sec);
    size_t used = local ? strftime(stamp.text, sizeof stamp.text, "I%m%d %H:%M:%S", local) : 0;
    (void)snprintf(stamp.text + used, sizeof stamp.text - used, ".%06ld tenon]", now.tv_nsec / 1000);
    return stamp;
}

static void log_output(Log *log, const char *start, const tn_caffe_report *report) {
    char share[80] = "";
    if (report->loss_weight != 0)
        (void)snprintf(share, sizeof share, " (* %g = %g loss)", report->loss_weight,
                       report->loss_weight * report->value);
    char place[80] = "";
    if (start)
        (void)snprintf(place, sizeof place, "    %s net output #%lld: ", start, (long long)report->index);
    cli_note(log->cli, "%s %s%s = %g%s", stamp().text, place, report->name, report->value, share);
}

static void log_report(Log *log, const tn_caffe_report *report) {
    Cli *cli = log->cli;
    long long iteration = report->iteration;
    if (report->event == TN_CAFFE_LOSS || report->event == TN_CAFFE_RATE)
        cli_note(cli, "%s Iteration %lld, %s = %g", stamp().text, iteration,
                 report->event == TN_CAFFE_LOSS ? "loss" : "lr", report->value);
    else if (report->event == TN_CAFFE_TRAIN_OUTPUT)
        log_output(log, "Train", report);
    else if (report->event == TN_CAFFE_TEST_OUTPUT)
        log_output(log, log->is_training ? "Test" : NULL, report);
    else if (report->event == TN_CAFFE_TEST_START && log->is_training)
        cli_note(cli, "%s Iteration %lld, Testing net (#%d)", stamp().text, iteration, report->net);
    else if (report->event == TN_CAFFE_TEST_LOSS && !log->is_training)
        cli_note(cli, "%s Loss: %g", stamp().text, report->value);
    else if (report->event == TN_CAFFE_BATCH_OUTPUT)
        cli_note(cli, "%s Batch %lld, %s = %g", stamp().text, iteration, report->name, report->value);
    else if (report->event == TN_CAFFE_SNAPSHOT)
        cli_note(cli, "%s Snapshotting to binary proto file %s", stamp().text, report->name);
}

/* ---- JSON ---- */

static void set_item(cJSON *object, const char *key, cJSON *item) {
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    if (!cJSON_AddItemToObject(object, key, item))
        cJSON_Delete(item);
}

static void set_number(cJSON *object, const char *key, double value) {
    set_item(object, key, cJSON_CreateNumber(value));
}

/* An output of one number is that number, and a larger one a list. */
static void add_output(Log *log, const tn_caffe_report *report) {
    cJSON *outputs = cJSON_GetObjectItem(log->test, "outputs"), *last = log->last_output;
    if (!last || strcmp(last->string, report->name) != 0) {
        log->last_output = cJSON_AddNumberToObject(outputs, report->name, report->value);
    } else {
        if (cJSON_IsNumber(last)) {
            set_item(outputs, report->name, cJSON_CreateDoubleArray(&last->valuedouble, 1));
            log->last_output = cJSON_GetObjectItemCaseSensitive(outputs, report->name);
        }
        cJSON_AddItemToArray(log->last_output, cJSON_CreateNumber(report->value));
    }
    if (report->net == 0 && !log->has_accuracy && strcmp(report->type, "Accuracy") == 0) {
        set_number(log->summary, "accuracy", report->value);
        log->has_accuracy = true;
    }
}

static void finish_test(Log *log) {
    if (!log->test)
        return;
    if (cJSON_GetNumberValue(cJSON_GetObjectItem(log->test, "test_net")) == 0)
        set_item(log->summary, "outputs", cJSON_Duplicate(cJSON_GetObjectItem(log->test, "outputs"), true));
    cli_emit(log->cli, log->test);
    log->test = log->last_output = NULL;
}

static cJSON *loss_line(const tn_caffe_report *report) {
    cJSON *line = cJSON_CreateObject();
    set_number(line, "iteration", (double)report->iteration);
    set_number(line, report->event == TN_CAFFE_LOSS ? "loss" : "test_loss", report->value);
    return line;
}

static void start_test(Log *log, const tn_caffe_report *report) {
    log->test = loss_line(report);
    log->has_accuracy = false;
    set_number(log->test, "test_net", report->net);
    cJSON_AddObjectToObject(log->test, "outputs");
    if (report->net == 0)
        set_number(log->summary, log->is_training ? "test_loss" : "loss", report->value);
}

static void record_times(Log *log, double total) {
    const char *const passes[] = {"Forward pass", "Backward pass", "Forward-Backward"};
    const char *const keys[] = {"forward_ms", "backward_ms", "ms_per_step"};
    double seconds[] = {log->forward_seconds, fmax(total - log->forward_seconds, 0), total};
    for (int i = 0; i < 3; i++) {
        cli_note(log->cli, "%s Average %s: %g ms.", stamp().text, passes[i], 1000 * seconds[i]);
        set_number(log->summary, keys[i], 1000 * seconds[i]);
    }
}

static void record_report(Log *log, const tn_caffe_report *report) {
    if (report->event != TN_CAFFE_TEST_OUTPUT)
        finish_test(log);
    if (log->is_training)
        set_number(log->summary, "iterations", (double)report->iteration);
    switch (report->event) {
    case TN_CAFFE_LOSS:
        set_number(log->summary, "loss", report->value);
        cli_emit(log->cli, loss_line(report));
        break;
    case TN_CAFFE_TEST_LOSS: start_test(log, report); break;
    case TN_CAFFE_TEST_OUTPUT: add_output(log, report); break;
    case TN_CAFFE_SNAPSHOT:
        set_item(log->summary, strcmp(strrchr(report->name, '.'), ".caffemodel") == 0 ? "weights" : "snapshot",
                 cJSON_CreateString(report->name));
        break;
    case TN_CAFFE_FORWARD_TIME: log->forward_seconds = report->value; break;
    case TN_CAFFE_TOTAL_TIME: record_times(log, report->value); break;
    default: break;
    }
}

static tn_caffe_action on_report(const tn_caffe_report *report, void *user) {
    log_report(user, report);
    record_report(user, report);
    return wanted_action(user);
}

static bool on_progress(const tn_progress *progress, void *user) {
    if (progress->event == TN_TRAIN_PROGRESS)
        cli_progress(((Log *)user)->cli, "%s", progress_bar(progress, "round").text);
    return true;
}

/* ---- Flags ---- */

static bool parse_effect(Cli *cli, const char *flag, const char *name, tn_caffe_action *action) {
    static const char *const names[] = {
        [TN_CAFFE_GO_ON] = "none", [TN_CAFFE_TAKE_SNAPSHOT] = "snapshot", [TN_CAFFE_STOP] = "stop"};
    for (int i = 0; i < 3; i++)
        if (strcmp(name, names[i]) == 0) {
            *action = (tn_caffe_action)i;
            return true;
        }
    cli_usage_error(cli, "--%s is snapshot, stop or none, not '%s'", flag, name);
    return false;
}

/* To Caffe, an empty value is no value. */
static const char *given(const char *value) {
    return value && *value ? value : NULL;
}

static bool check_flags(Cli *cli, const char *action, const Flags *flags) {
    bool trains = strcmp(action, "train") == 0, tests = strcmp(action, "test") == 0;
    if (strcmp(action, "device_query") == 0)
        cli_usage_error(cli, "`tenon devices` takes the place of device_query");
    else if (!trains && !tests && strcmp(action, "time") != 0)
        cli_usage_error(cli, "the action is train, test or time, not '%s'", action);
    else if (!given(trains ? flags->solver : flags->model))
        cli_usage_error(cli, "%s needs %s FILE", action, trains ? "--solver" : "--model");
    else if (!trains && (flags->ranks || given(flags->report)))
        cli_usage_error(cli, "--ranks and --report are for train");
    else if (tests && !given(flags->weights))
        cli_usage_error(cli, "test needs --weights FILE");
    else if (given(flags->snapshot) && given(flags->weights))
        cli_usage_error(cli, "give --snapshot to resume, or --weights to fine-tune, but not both");
    else if (given(flags->phase) && strcmp(flags->phase, "TRAIN") != 0 && strcmp(flags->phase, "TEST") != 0)
        cli_usage_error(cli, "--phase is TRAIN or TEST, not '%s'", flags->phase);
    else
        return true;
    return false;
}

static bool open_device(Cli *cli, const char *gpu) {
    int64_t index = -1;
    if (gpu && strcmp(gpu, "all") == 0) {
        cli_note(cli, "--gpu all: a solver runs on one GPU, with the batch size of the net");
        cli->device = cli->device ? cli->device : "gpu";
    } else if (gpu && (!parse_integer(gpu, &index) || index < 0)) {
        cli_usage_error(cli, "--gpu takes the number of one GPU, not '%s'; for several, see --ranks", gpu);
        return false;
    }
    return cli_open_gpu(cli, index) != NULL;
}

static int finish(Cli *cli, Log *log, double start) {
    finish_test(log);
    if (tn_error(cli->context)) {
        cJSON_Delete(log->summary);
        return cli_fail_context(cli);
    }
    if (log->is_training)
        cli_note(cli, "%s Optimization %s.", stamp().text, log->stopped ? "stopped early" : "Done");
    cJSON_AddBoolToObject(log->summary, "stopped", log->stopped);
    set_number(log->summary, "seconds", cli_seconds() - start);
    cJSON_AddStringToObject(log->summary, "device", tn_device_name(cli->context));
    set_number(log->summary, "fallbacks", (double)tn_count(cli->context, TN_COUNT_FALLBACKS));
    cli_emit(cli, log->summary);
    return EXIT_DONE;
}

static int run_action(Cli *cli, const char *action, const Flags *flags) {
    Log log = {cli, .is_training = strcmp(action, "train") == 0};
    if (!check_flags(cli, action, flags) ||
        !parse_effect(cli, "sigint_effect", flags->sigint_effect, &log.on_interrupt) ||
        !parse_effect(cli, "sighup_effect", flags->sighup_effect, &log.on_hangup) ||
        (flags->ranks && !cli_join_ranks(cli)) || !open_device(cli, given(flags->gpu)))
        return cli->status;
    tn_caffe_options options = {.size = sizeof options,
                                .weights = given(flags->weights),
                                .snapshot = given(flags->snapshot),
                                .stages = flags->stage,
                                .level = (int)flags->level,
                                .test_phase = flags->phase && strcmp(flags->phase, "TEST") == 0,
                                .iterations = flags->iterations,
                                .handler = on_report,
                                .user = &log,
                                .on_progress = on_progress,
                                .report = given(flags->report),
                                .group = cli->group};
    double start = cli_seconds();
    log.summary = cJSON_CreateObject();
    cli_note(cli, "%s %s %s on %s", stamp().text, log.is_training ? "Solving" : "Running",
             log.is_training ? flags->solver : flags->model, tn_device_name(cli->context));
    if (log.is_training) {
        catch_signals(&log);
        tn_caffe_train(cli->context, flags->solver, &options);
    } else {
        set_number(log.summary, "iterations", (double)flags->iterations);
        (strcmp(action, "test") == 0 ? tn_caffe_test : tn_caffe_time)(cli->context, flags->model, &options);
    }
    return finish(cli, &log, start);
}

static int parse_and_run(Cli *cli) {
    Flags flags = {.sigint_effect = "stop", .sighup_effect = "snapshot", .iterations = 50};
    const Option options[] = {
        {"solver", "FILE", "train: the solver", .text = &flags.solver},
        {"snapshot", "FILE", "train: the .solverstate to resume from", .text = &flags.snapshot},
        {"report", "FILE.html", "train: a page with curves, updated as it goes", .text = &flags.report},
        {"ranks", NULL, "train: share the work with an MPI launcher's other ranks", .flag = &flags.ranks},
        {"model", "FILE", "test and time: the net", .text = &flags.model},
        {"weights", "FILE,...", "The .caffemodel files to start from", .text = &flags.weights},
        {"iterations", "N", "test and time: batches to run (50)", .integer = &flags.iterations, .low = 1},
        {"phase", "PHASE", "time: TRAIN (default) or TEST", .text = &flags.phase},
        {"level", "N", "The net's level (0)", .integer = &flags.level, .low = INT32_MIN, .high = INT32_MAX},
        {"stage", "NAME,...", "The net's stages", .text = &flags.stage},
        {"gpu", "N", "Use the GPU with this number, from 0", .text = &flags.gpu},
        {"sigint_effect", "WHAT", "On Ctrl-C: stop (default), snapshot or none", .text = &flags.sigint_effect},
        {"sighup_effect", "WHAT", "On SIGHUP: snapshot (default), stop or none", .text = &flags.sighup_effect},
        {0}};
    const Usage usage = {.synopsis = "train|test|time [options]",
                         .details = "As in Caffe, an option may have one dash, and the log goes to standard error.",
                         .examples = "tenon caffe train -solver lenet_solver.prototxt\n"
                                     "tenon caffe test -model lenet_train_test.prototxt -weights lenet.caffemodel\n"
                                     "tenon caffe time -model deploy.prototxt -iterations 10",
                         .options = options,
                         .min_operands = 1,
                         .max_operands = 1};
    return cli_parse(cli, &usage) ? run_action(cli, cli->operands.at[0], &flags) : cli->status;
}

int command_caffe(Cli *cli) {
    size_t bytes = 1;
    for (int i = 0; i < cli->arguments.count; i++)
        bytes += sizeof(char *) + strlen(cli->arguments.at[i]) + 2;
    char **words = malloc(bytes);
    if (!words)
        return cli_fail(cli, "out of memory");
    char *next = (char *)(words + cli->arguments.count);
    for (int i = 0; i < cli->arguments.count; i++) {
        const char *word = cli->arguments.at[i];
        bool has_one_dash = word[0] == '-' && isalpha((unsigned char)word[1]) && word[2];
        words[i] = next;
        next += snprintf(next, strlen(word) + 2, "%s%s", has_one_dash ? "-" : "", word) + 1;
    }
    cli->arguments.at = words;
    int status = parse_and_run(cli);
    free(words);
    return status;
}
