/* tenon export: a model as an ONNX file. */
#include "common/inputs.h"

#include <math.h>
#include <string.h>

typedef struct Export {
    InputFlags inputs;
    const char *path, *source;
    tn_dims shape;
    int bits; /* of the weights; 0 leaves them as they are */
    int64_t batch;
    tn_export_summary summary;
    tn_metrics before, after;
    bool has_classes;
} Export;

/* ---- Options ---- */

/* Of several files, or several widths, the last counts, as with any other option. */
static bool read_weights(Cli *cli, Words words, Export *export) {
    for (int i = 0; i < words.count; i++) {
        const char *word = words.at[i];
        bool is_file = path_exists(word) && !is_folder(word);
        int64_t bits;
        if (is_file || strncmp(word, "int", 3) != 0 || !parse_integer(word + 3, &bits))
            export->inputs.weights = word;
        else if (bits == 4 || bits == 8)
            export->bits = (int)bits;
        else
            return !cli_usage_error(cli, "--weights takes int8, int4 or a file, and there is no file %s", word);
    }
    return true;
}

static bool parse_export(Cli *cli, Export *export) {
    const char *shape = NULL;
    Words weights = {0};
    const Option options[] = {
        {"weights", "WHAT",
         "int8 or int4: round large weights. A file: a Caffe net's weights,\n"
         "or safetensors to load by name. Repeat the option for both",
         .repeated = &weights},
        {"shape", "CxHxW", "The shape of one example, where the model doesn't fix it", .text = &shape},
        {"data", "DATA", "Score the model on this before and after rounding, as eval does", .text = &export->source},
        {"batch", "N", "Examples in a step; it doesn't change the scores", .integer = &export->batch, .low = 1},
        {0}};
    Option input_options[INPUT_OPTION_COUNT];
    list_input_options(&export->inputs, input_options);
    const Usage usage = {.synopsis = "MODEL OUT.onnx [options]",
                         .details = "The file holds the preprocessing, and takes raw values at any batch size.\n",
                         .examples = "tenon export model.safetensors model.onnx\n"
                                     "tenon export model.onnx small.onnx --weights int8 --data photos/val\n"
                                     "tenon export resnet18 small.onnx --weights resnet18.safetensors --weights int4\n",
                         .options = options,
                         .more_options = input_options + 1, /* the first is --weights */
                         .min_operands = 2,
                         .max_operands = 2};
    if (!cli_parse(cli, &usage) || !read_weights(cli, weights, export) ||
        !check_input_flags(cli, &export->inputs, TN_DATA_EVAL))
        return false;
    if (shape && !parse_shape(shape, &export->shape))
        return !cli_usage_error(cli, "--shape takes lengths such as 3x224x224, not '%s'", shape);
    if (export->source && !export->bits)
        return !cli_usage_error(cli, "--data shows what rounding costs, so it needs --weights int8 or int4");
    const char *path = export->path = cli->operands.at[1];
    if (same_file(path, cli->operands.at[0]) || same_file(path, export->inputs.weights))
        return !cli_usage_error(cli, "%s would overwrite the model or its weights; name another file", path);
    if (same_file(path, export->source))
        return !cli_usage_error(cli, "%s would overwrite the data; name another file", path);
    return true;
}

/* ---- Writing and scoring ---- */

static bool show_batches(int64_t done, int64_t total, void *cli) {
    cli_progress(cli, "%lld of %lld examples", (long long)done, (long long)total);
    return true;
}

static tn_model *open_for_export(Cli *cli, const Export *export, const char *net, const InputFlags *inputs) {
    tn_model *model = open_model(cli, net, inputs, (tn_model_options){0});
    if (export->shape.count)
        tn_model_set_shape(model, export->shape);
    if (inputs->regression)
        tn_model_set_target_kind(model, TN_TARGET_VALUES);
    return model;
}

static void score(Cli *cli, Export *export, tn_model *model, tn_metrics *metrics) {
    tn_data *data = tn_model_open_data(model, export->source, &export->inputs.data);
    metrics->size = sizeof *metrics;
    if (data) {
        tn_model_set_batch_handler(model, show_batches, cli);
        tn_evaluate(model, data, export->batch, metrics, NULL);
        export->has_classes = tn_model_target_kind(model) == TN_TARGET_CLASS;
    }
    tn_data_free(data);
}

/* Scoring comes first, so that data which doesn't fit leaves no file. */
static tn_status write_model(Cli *cli, Export *export) {
    tn_model *model = open_for_export(cli, export, cli->operands.at[0], &export->inputs);
    if (export->source)
        score(cli, export, model, &export->before);
    export->summary.size = sizeof export->summary;
    tn_status status = export->bits ? tn_model_export_quantized(model, export->path, export->bits, &export->summary)
                                    : tn_model_export(model, export->path);
    tn_model_free(model);
    return status;
}

/* The file holds the weights and the normalisation. */
static tn_status score_file(Cli *cli, Export *export) {
    tn_model *model = open_for_export(cli, export, export->path, &(InputFlags){.regression = !export->has_classes});
    score(cli, export, model, &export->after);
    tn_model_free(model);
    return tn_error(cli->context);
}

/* ---- The summary ---- */

static void add_change(cJSON *summary, const char *name, double before, double after) {
    char key[32];
    snprintf(key, sizeof key, "%s_before", name);
    cJSON_AddNumberToObject(summary, key, before);
    snprintf(key, sizeof key, "%s_after", name);
    cJSON_AddNumberToObject(summary, key, after);
}

static void report_sizes(Cli *cli, const Export *export, cJSON *summary) {
    const tn_export_summary *s = &export->summary;
    double before = (double)s->bytes_before, after = (double)s->bytes_after, unit = before < 1e6 ? 1e3 : 1e6;
    const char *unit_name = before < 1e6 ? "kB" : "MB";
    cli_print(cli, "Size %.1f %s before, %.1f %s after (%.0f%%)\n", before / unit, unit_name, after / unit, unit_name,
              100 * after / before);
    if (export->bits == 4)
        cli_print(cli, "Weight tensors: %d in 4 bits, %d kept at 8\n", s->int4_weights, s->int8_weights);
    else
        cli_print(cli, "Weight tensors: %d in 8 bits\n", s->int8_weights);
    cJSON_AddNumberToObject(summary, "bits", export->bits);
    add_change(summary, "bytes", before, after);
    cJSON_AddNumberToObject(summary, "int8_weights", s->int8_weights);
    cJSON_AddNumberToObject(summary, "int4_weights", s->int4_weights);
}

static void report_scores(Cli *cli, const Export *export, cJSON *summary) {
    tn_metrics before = export->before, after = export->after;
    cJSON_AddNumberToObject(summary, "examples", (double)before.examples);
    add_change(summary, "loss", before.loss, after.loss);
    if (export->has_classes) {
        cli_print(cli, "Accuracy %.2f%% before, %.2f%% after: %.2f points lost\nLoss %.4f before, %.4f after",
                  100 * before.accuracy, 100 * after.accuracy, 100 * (before.accuracy - after.accuracy), before.loss,
                  after.loss);
        add_change(summary, "accuracy", before.accuracy, after.accuracy);
        cJSON_AddNumberToObject(summary, "accuracy_lost", before.accuracy - after.accuracy);
    } else {
        cli_print(cli, "Mean absolute error %.5g before, %.5g after: %+.5g\n", before.absolute_error,
                  after.absolute_error, after.absolute_error - before.absolute_error);
        cli_print(cli, "Root mean square error %.5g before, %.5g after", sqrt(before.squared_error),
                  sqrt(after.squared_error));
        add_change(summary, "mae", before.absolute_error, after.absolute_error);
        add_change(summary, "rmse", sqrt(before.squared_error), sqrt(after.squared_error));
    }
    cli_print(cli, ", on %lld examples\n", (long long)before.examples);
}

int command_export(Cli *cli) {
    Export export = {0};
    if (!parse_export(cli, &export))
        return cli->status;
    if (!cli->device && !export.source)
        cli->device = "host"; /* nothing is computed but a few constants */
    if (!cli_open(cli))
        return cli->status;
    if (write_model(cli, &export) != TN_OK)
        return cli_fail_context(cli);
    cli_print(cli, "Wrote ");
    cli_print_text(cli, export.path, 0);
    cli_print(cli, "\n");
    if (export.source && score_file(cli, &export) != TN_OK)
        return cli_fail_context(cli);
    cJSON *summary = cJSON_CreateObject();
    cJSON_AddStringToObject(summary, "path", export.path);
    if (export.bits)
        report_sizes(cli, &export, summary);
    if (export.source)
        report_scores(cli, &export, summary);
    cli_emit(cli, summary);
    return EXIT_DONE;
}
