#include "speed/workload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PRECISIONS = 8 };

static tn_workload *build(tn_context *context, Workload *workload, const char *weights, tn_workload_options options) {
    if (strcmp(workload->net, "matmul") == 0) {
        int64_t size = workload->batch ? workload->batch : 1024;
        workload->operations = 2 * pow((double)size, 3);
        return tn_workload_product(context, size);
    }
    tn_model_options model_options = {.size = sizeof model_options, .weights = weights};
    workload->model = tn_model_open(context, workload->net, &model_options);
    options.batch = workload->batch;
    return tn_workload_create(workload->model, &options);
}

static int run_workload(Cli *cli, Workload workload, const char *weights, tn_workload_options options,
                        WorkloadHandler handler, void *user) {
    workload.start = cli_seconds();
    if (!cli_open(cli))
        return cli->status;
    workload.work = build(cli->context, &workload, weights, options);
    workload.step = tn_workload_step(workload.work);
    workload.batch = tn_workload_batch(workload.work);
    int status = workload.work ? handler(cli, &workload, user) : cli_fail_context(cli);
    tn_workload_free(workload.work);
    tn_model_free(workload.model);
    tn_close(cli->context);
    cli->context = NULL;
    return status;
}

/* Cuts ":BATCH" off the operand. */
static int64_t take_batch(char *operand, int64_t otherwise) {
    char *colon = strrchr(operand, ':');
    int64_t batch;
    if (!colon || !parse_integer(colon + 1, &batch))
        return otherwise;
    *colon = 0;
    return batch >= 1 && batch <= INT32_MAX ? batch : -1;
}

static int parse_precisions(const char *list, tn_precision *precisions) {
    for (int count = 0; count < MAX_PRECISIONS; list++) {
        char name[8];
        int length = (int)strcspn(list, ",");
        snprintf(name, sizeof name, "%.*s", length, list);
        if (!parse_precision(name, &precisions[count++]))
            return 0;
        list += length;
        if (!*list)
            return count;
    }
    return 0;
}

int for_each_workload(Cli *cli, const WorkloadOptions *options, WorkloadHandler handler, void *user) {
    tn_precision precisions[MAX_PRECISIONS];
    int count = parse_precisions(cli->precision ? cli->precision : "fp32", precisions), worst = EXIT_DONE;
    if (!count)
        return cli_usage_error(cli, "--precision lists fp32, tf32, bf16, fp16 or fp64, not '%s'", cli->precision);
    tn_workload_options work = {.size = sizeof work, .kind = options->infer ? TN_WORKLOAD_INFER : TN_WORKLOAD_TRAIN};
    if (!read_input_shapes(cli, options->inputs, &work))
        return cli->status;
    for (int i = 0; i < cli->operands.count; i++) {
        Workload workload = {.net = cli->operands.at[i], .infer = options->infer};
        workload.batch = take_batch(cli->operands.at[i], options->batch);
        if (workload.batch < 0) {
            worst = cli_usage_error(cli, "the number after '%s:' must be from 1 to %d", workload.net, INT32_MAX);
            break;
        }
        for (int j = 0; j < count; j++) {
            cli->precision = precision_name(precisions[j]);
            int status = run_workload(cli, workload, options->weights, work, handler, user);
            worst = status > worst ? status : worst;
        }
    }
    free((void *)work.shapes);
    return worst;
}

static const char *mode_of(const Workload *workload) {
    return workload->operations > 0 ? "product" : workload->infer ? "infer" : "train";
}

cJSON *describe_workload(const Cli *cli, const Workload *workload) {
    cJSON *summary = cJSON_CreateObject();
    cJSON_AddStringToObject(summary, "net", workload->net);
    cJSON_AddNumberToObject(summary, "batch", (double)workload->batch);
    cJSON_AddStringToObject(summary, "mode", mode_of(workload));
    cJSON_AddStringToObject(summary, "precision", cli->precision);
    cJSON_AddStringToObject(summary, "device", tn_device_name(cli->context));
    cJSON_AddNumberToObject(summary, "fallbacks", (double)tn_count(cli->context, TN_COUNT_FALLBACKS));
    return summary;
}

void print_workload(Cli *cli, const Workload *workload) {
    cli_print_text(cli, workload->net, 0);
    cli_print(cli, ":%lld, %s, %s, on %s: ", (long long)workload->batch, mode_of(workload), cli->precision,
              tn_device_name(cli->context));
}
