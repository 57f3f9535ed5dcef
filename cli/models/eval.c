/* tenon eval. */
#include "common/inputs.h"
#include "common/scores.h"

#include <math.h>
#include <stdlib.h>

static bool show_batches(int64_t done, int64_t total, void *cli) {
    cli_progress(cli, "%lld of %lld examples", (long long)done, (long long)total);
    return true;
}

static void print_scores(Cli *cli, tn_model *model, const SetScores *scores) {
    tn_metrics metrics = scores->metrics;
    cJSON *summary = cJSON_CreateObject();
    cJSON_AddNumberToObject(summary, "accuracy", metrics.accuracy);
    cJSON_AddNumberToObject(summary, "loss", metrics.loss);
    cJSON_AddNumberToObject(summary, "examples", (double)metrics.examples);
    cJSON_AddStringToObject(summary, "device", tn_device_name(cli->context));
    cJSON_AddNumberToObject(summary, "fallbacks", (double)tn_count(cli->context, TN_COUNT_FALLBACKS));
    show_scores(cli, model, scores, summary);
    if (tn_model_target_kind(model) == TN_TARGET_CLASS) {
        cli_print(cli, "Accuracy %.2f%%, loss %.4f", 100 * metrics.accuracy, metrics.loss);
    } else {
        if (scores->count)
            cli_print(cli, "Loss %.4f", metrics.loss);
        else
            cli_print(cli, "Mean absolute error %.5g, root mean square error %.5g", metrics.absolute_error,
                      sqrt(metrics.squared_error));
        cJSON_AddNumberToObject(summary, "mae", metrics.absolute_error);
        cJSON_AddNumberToObject(summary, "rmse", sqrt(metrics.squared_error));
    }
    cli_print(cli, ", on %lld examples\n", (long long)metrics.examples);
    cli_emit(cli, summary);
}

static int evaluate(Cli *cli, tn_model *model, tn_data *data, int64_t batch) {
    SetScores scores = {0};
    tn_model_set_batch_handler(model, show_batches, cli);
    bool scored = data && !tn_model_fold(model) && measure_scores(model, data, batch, &scores);
    if (scored)
        print_scores(cli, model, &scores);
    free(scores.classes);
    return scored ? EXIT_DONE : cli_fail_context(cli);
}

int command_eval(Cli *cli) {
    InputFlags inputs = {0};
    const char *source = NULL;
    int64_t batch = 0;
    const Option options[] = {
        {"data", "DATA", "A file, a folder or a named set; of two splits, the second", .text = &source},
        {"batch", "N", "Examples in a step; it doesn't change the scores", .integer = &batch, .low = 1},
        {0}};
    Option input_options[INPUT_OPTION_COUNT];
    list_input_options(&inputs, input_options);
    const Usage usage = {.synopsis = "MODEL --data DATA [options]",
                         .examples = "tenon eval model.safetensors --data photos/val\n"
                                     "tenon eval lenet.prototxt --weights lenet.caffemodel --data mnist --std 256",
                         .options = options,
                         .more_options = input_options,
                         .min_operands = 1,
                         .max_operands = 1};
    if (!cli_parse(cli, &usage) || !check_input_flags(cli, &inputs, TN_DATA_EVAL))
        return cli->status;
    if (!source)
        return cli_usage_error(cli, "--data is needed");
    tn_model *model = open_trained_model(cli, cli->operands.at[0], &inputs);
    if (!model)
        return cli->status;
    tn_data *data = tn_model_open_data(model, source, &inputs.data);
    int status = evaluate(cli, model, data, batch);
    tn_data_free(data);
    tn_model_free(model);
    return status;
}
