/* tenon eval. */
#include "inputs.h"

#include <math.h>
#include <stdlib.h>

static bool show_batches(int64_t done, int64_t total, void *cli) {
    cli_progress(cli, "%lld of %lld examples", (long long)done, (long long)total);
    return true;
}

static bool occurs(tn_class_counts counts) {
    return counts.examples > 0 || counts.predicted > 0;
}

static void print_share(Cli *cli, int64_t part, int64_t whole) {
    if (whole)
        cli_print(cli, " %9.2f%%", 100 * (double)part / (double)whole);
    else
        cli_print(cli, " %10s", "-");
}

static void print_classes(Cli *cli, tn_model *model, const tn_class_counts *classes, int64_t count) {
    int width = text_width("class");
    for (int64_t i = 0; i < count; i++)
        if (occurs(classes[i]) && text_width(tn_model_class_name(model, i)) > width)
            width = text_width(tn_model_class_name(model, i));
    cli_print(cli, "%-*s %10s %10s %10s\n", width, "class", "precision", "recall", "examples");
    for (int64_t i = 0; i < count; i++) {
        if (!occurs(classes[i]))
            continue;
        cli_print_text(cli, tn_model_class_name(model, i), width);
        print_share(cli, classes[i].right, classes[i].predicted);
        print_share(cli, classes[i].right, classes[i].examples);
        cli_print(cli, " %10lld\n", (long long)classes[i].examples);
    }
}

static void add_classes(cJSON *summary, tn_model *model, const tn_class_counts *classes, int64_t count) {
    cJSON *list = cJSON_AddArrayToObject(summary, "classes");
    for (int64_t i = 0; list && i < count; i++) {
        cJSON *entry = cJSON_CreateObject();
        double right = (double)classes[i].right;
        cJSON_AddStringToObject(entry, "name", tn_model_class_name(model, i));
        cJSON_AddNumberToObject(entry, "precision", classes[i].predicted ? right / (double)classes[i].predicted : NAN);
        cJSON_AddNumberToObject(entry, "recall", classes[i].examples ? right / (double)classes[i].examples : NAN);
        cJSON_AddNumberToObject(entry, "examples", (double)classes[i].examples);
        cJSON_AddItemToArray(list, entry);
    }
}

static void print_scores(Cli *cli, tn_model *model, tn_metrics metrics, const tn_class_counts *classes, int64_t count) {
    cJSON *summary = cJSON_CreateObject();
    cJSON_AddNumberToObject(summary, "accuracy", metrics.accuracy);
    cJSON_AddNumberToObject(summary, "loss", metrics.loss);
    cJSON_AddNumberToObject(summary, "examples", (double)metrics.examples);
    cJSON_AddStringToObject(summary, "device", tn_device_name(cli->context));
    cJSON_AddNumberToObject(summary, "fallbacks", (double)tn_count(cli->context, TN_COUNT_FALLBACKS));
    if (tn_model_target_kind(model) == TN_TARGET_CLASS) {
        print_classes(cli, model, classes, count);
        cli_print(cli, "Accuracy %.2f%%, loss %.4f", 100 * metrics.accuracy, metrics.loss);
        add_classes(summary, model, classes, count);
    } else {
        cli_print(cli, "Mean absolute error %.5g, root mean square error %.5g", metrics.absolute_error,
                  sqrt(metrics.loss));
        cJSON_AddNumberToObject(summary, "mae", metrics.absolute_error);
        cJSON_AddNumberToObject(summary, "rmse", sqrt(metrics.loss));
    }
    cli_print(cli, ", on %lld examples\n", (long long)metrics.examples);
    cli_emit(cli, summary);
}

/* A single output has the counts of class 1 only. */
static tn_class_counts other_class(tn_metrics all, tn_class_counts one) {
    return (tn_class_counts){all.examples - one.examples, all.examples - one.predicted,
                             llround(all.accuracy * (double)all.examples) - one.right};
}

static int evaluate(Cli *cli, tn_model *model, tn_data *data, int64_t batch) {
    int64_t count = data && !tn_model_fold(model) ? tn_model_class_count(model) : 0;
    tn_class_counts *classes = count ? calloc((size_t)count, sizeof *classes) : NULL;
    tn_metrics metrics = {.size = sizeof metrics};
    tn_model_set_batch_handler(model, show_batches, cli);
    bool is_binary = classes && count > tn_model_build(model);
    bool scored = classes && !tn_evaluate(model, data, batch, &metrics, classes + is_binary);
    if (scored && is_binary)
        classes[0] = other_class(metrics, classes[1]);
    if (scored)
        print_scores(cli, model, metrics, classes, count);
    free(classes);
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
