/* tenon bench and tenon tune. */
#include "speed/workload.h"

#include <math.h>

#define WORKLOAD_SYNOPSIS "NET[:BATCH]... [options]"

static double rounded(double value) {
    return round(value * 1e4) / 1e4;
}

static int bench_workload(Cli *cli, const Workload *workload, void *wants_profile) {
    tn_context *context = cli->context;
    if (tn_step_run(workload->step) || tn_finish(context))
        return cli_fail_context(cli);
    double first_step = cli_seconds() - workload->start, seconds = tn_workload_seconds(workload->work);
    double peak = (double)tn_count(context, TN_COUNT_PEAK_BYTES), launches = (double)tn_step_launches(workload->step);
    if (isnan(seconds) || (*(const bool *)wants_profile && print_profile(cli, workload->step)))
        return cli_fail_context(cli);
    bool is_product = workload->operations > 0;
    double rate = (is_product ? 1e-12 * workload->operations : (double)workload->batch) / seconds;
    print_workload(cli, workload);
    cli_print(cli, is_product ? "%.4g ms, %.4g TFLOP/s\n" : "%.4g ms a step, %.0f examples/s\n", 1e3 * seconds, rate);
    cli_print(cli, "  %.0f launches, %.1f MB at most, first step after %.2f s, %lld fallbacks\n", launches, peak / 1e6,
              first_step, (long long)tn_count(context, TN_COUNT_FALLBACKS));
    cJSON *summary = describe_workload(cli, workload);
    cJSON_AddNumberToObject(summary, "ms_per_step", rounded(1e3 * seconds));
    cJSON_AddNumberToObject(summary, is_product ? "tflops" : "examples_per_second", rounded(rate));
    cJSON_AddNumberToObject(summary, "launches", launches);
    cJSON_AddNumberToObject(summary, "kernels", (double)tn_count(context, TN_COUNT_KERNELS));
    cJSON_AddNumberToObject(summary, "peak_bytes", peak);
    cJSON_AddNumberToObject(summary, "first_step_seconds", rounded(first_step));
    cli_emit(cli, summary);
    return EXIT_DONE;
}

int command_bench(Cli *cli) {
    WorkloadOptions workload = {0};
    bool profile = false;
    const Option options[] = {
        WORKLOAD_OPTIONS(workload),
        {"profile", NULL, "Show each kernel's time, work and share of its ceiling", .flag = &profile},
        {0}};
    const Usage usage = {
        .synopsis = WORKLOAD_SYNOPSIS,
        .details = "A step is forward, cross-entropy, backward and SGD with momentum (AdamW for nets on tokens),\n"
                   "on random data that is already on the device. NET is a built-in name, a netdef, a model file,\n"
                   "or matmul:N for a product of two N by N matrices. --precision may be a list with commas.",
        .examples = "tenon bench lenet go\n"
                    "tenon bench resnet50:32 --precision tf32,bf16 --profile\n"
                    "tenon bench 32c3z-relu-mp2-10n --input 3x32x32 --infer\n"
                    "tenon bench decoder.onnx --infer --input 1 --input past_sequence_length=127\n"
                    "tenon bench matmul:1024",
        .options = options,
        .min_operands = 1,
        .max_operands = -1};
    return cli_parse(cli, &usage) ? for_each_workload(cli, &workload, bench_workload, &profile) : cli->status;
}

typedef struct TuneOptions {
    double seconds;
    const char *out;
} TuneOptions;

/* The winners are in the cache by now, so the default file is not worth failing for. */
static const char *save_timings(Cli *cli, const char *out) {
    const char *path = out ? out : "tenon-tuning.txt";
    if (!tn_save_tuning(cli->context, path) || out)
        return path;
    cli_note(cli, "the timings were not saved: %s", tn_error_message(cli->context));
    tn_clear_error(cli->context);
    return NULL;
}

static int tune_workload(Cli *cli, const Workload *workload, void *settings) {
    const TuneOptions *options = settings;
    int improved = 0;
    double before = tn_workload_seconds(workload->work);
    if (isnan(before) || tn_step_tune(workload->step, options->seconds, &improved))
        return cli_fail_context(cli);
    double after = improved ? tn_workload_seconds(workload->work) : before;
    const char *file = isnan(after) ? NULL : save_timings(cli, options->out);
    if (tn_error(cli->context))
        return cli_fail_context(cli);
    print_workload(cli, workload);
    cli_print(cli, "%d kernels improved; %.4g ms a step before, %.4g ms now\n", improved, 1e3 * before, 1e3 * after);
    cJSON *summary = describe_workload(cli, workload);
    if (file) {
        cli_note(cli, "the timings are in %s; sending it to Tenon's maintainers speeds up this card for everyone",
                 file);
        cJSON_AddStringToObject(summary, "file", file);
    }
    cJSON_AddNumberToObject(summary, "improved", improved);
    cJSON_AddNumberToObject(summary, "ms_per_step_before", rounded(1e3 * before));
    cJSON_AddNumberToObject(summary, "ms_per_step", rounded(1e3 * after));
    cli_emit(cli, summary);
    return EXIT_DONE;
}

int command_tune(Cli *cli) {
    WorkloadOptions workload = {0};
    TuneOptions tune = {.seconds = 60};
    const Option options[] = {
        WORKLOAD_OPTIONS(workload),
        {"seconds", "X", "About how long to search, for each net and precision (60)", .real = &tune.seconds,
         .high = 1e6},
        {"out", "FILE", "The text file that all timings are added to (tenon-tuning.txt)", .text = &tune.out},
        {0}};
    const Usage usage = {
        .synopsis = WORKLOAD_SYNOPSIS,
        .details = "Each candidate is checked before it is timed. The winners are cached, and later runs of the\n"
                   "same shapes on this device use them. NET is as for `tenon bench`.",
        .examples = "tenon tune lenet\ntenon tune resnet18 --batch 32 --precision bf16 --seconds 300",
        .options = options,
        .min_operands = 1,
        .max_operands = -1};
    return cli_parse(cli, &usage) ? for_each_workload(cli, &workload, tune_workload, &tune) : cli->status;
}
