/* tenon run: a model's outputs for inputs in .npy files. */
#include "common/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_STEM = 120 };

typedef struct Run {
    Cli *cli;
    tn_model *model;
    int input_count, output_count;
    tn_array **inputs, **outputs;
    char **paths; /* of the outputs */
    const char *weights;
} Run;

/* ---- Inputs ---- */

static void list_inputs(const Run *run, char *text, size_t size) {
    snprintf(text, size, "%s", run->input_count ? "" : "none");
    for (int i = 0; i < run->input_count; i++) {
        size_t used = strlen(text);
        snprintf(text + used, size - used, "%s'%s'", i ? ", " : "", tn_model_input(run->model, i)->name);
    }
}

/* Names and paths may both hold '=', so the longest name that fits wins. A sole input needs no name. */
static int find_input(const Run *run, const char *argument, const char **path) {
    int found = -1;
    *path = argument;
    for (int i = 0; i < run->input_count; i++) {
        const char *name = tn_model_input(run->model, i)->name;
        size_t length = strlen(name);
        if (strncmp(argument, name, length) == 0 && argument[length] == '=' && argument + length >= *path) {
            found = i;
            *path = argument + length + 1;
        }
    }
    return found < 0 && run->input_count == 1 && (!strchr(argument, '=') || path_exists(argument)) ? 0 : found;
}

static int load_input(Run *run, const char *argument, const char *names) {
    const char *path;
    int index = find_input(run, argument, &path);
    if (index < 0)
        return cli_fail(run->cli, "--input %s: expected NAME=FILE.npy, and the model's inputs are: %s", argument,
                        names);
    const tn_port *port = tn_model_input(run->model, index);
    if (run->inputs[index])
        return cli_usage_error(run->cli, "input '%s' is given twice", port->name);
    run->inputs[index] = tn_npy_load(run->cli->context, path);
    if (!run->inputs[index])
        return cli_fail_context(run->cli);
    if (is_real(tn_type(run->inputs[index])) && !is_real(port->dtype))
        return cli_fail(run->cli, "%s holds real numbers, but input '%s' takes %s", path, port->name,
                        port->file_type ? port->file_type : tn_dtype_name(port->dtype));
    return EXIT_DONE;
}

static int load_inputs(Run *run, Words arguments) {
    char names[600];
    list_inputs(run, names, sizeof names);
    for (int i = 0; i < arguments.count; i++)
        if (load_input(run, arguments.at[i], names) != EXIT_DONE)
            return run->cli->status;
    for (int i = 0; i < run->input_count; i++)
        if (!run->inputs[i])
            return cli_fail(run->cli, "input '%s' is missing; give --input NAME=FILE.npy for each of: %s",
                            tn_model_input(run->model, i)->name, names);
    return EXIT_DONE;
}

/* ---- Outputs ---- */

/* Some file systems don't tell cases apart. */
static bool is_taken(const Run *run, int count, const char *path) {
    for (int i = 0; i < count; i++) {
        size_t same = 0;
        while (path[same] && run->paths[i][same] && (path[same] | 32) == (run->paths[i][same] | 32))
            same++;
        if (!path[same] && !run->paths[i][same])
            return true;
    }
    return false;
}

/* An output's name may hold anything; its file gets the harmless characters, and a number if that isn't unique. */
static char *output_path(const Run *run, int index, const char *folder) {
    char stem[MAX_FILE_STEM + 1] = "output";
    const char *name = tn_model_output(run->model, index)->name;
    if (*name)
        snprintf(stem, sizeof stem, "%s", name);
    for (char *c = stem; *c; c++) {
        bool alphanumeric = (*c >= '0' && *c <= '9') || ((*c | 32) >= 'a' && (*c | 32) <= 'z');
        if (!alphanumeric && !(c > stem && (*c == '.' || *c == '-')))
            *c = '_';
    }
    size_t length = strlen(folder), size = length + sizeof stem + 32;
    const char *separator = length && folder[length - 1] != '/' ? "/" : "";
    char *path = malloc(size);
    if (path)
        snprintf(path, size, "%s%s%s.npy", folder, separator, stem);
    for (int number = index; path && is_taken(run, index, path); number++)
        snprintf(path, size, "%s%s%s_%d.npy", folder, separator, stem, number);
    return path;
}

static tn_status compute(Run *run) {
    tn_context *context = run->cli->context;
    if (tn_model_compute(run->model, run->inputs, run->input_count, run->outputs, run->output_count) != TN_OK)
        return tn_error(context);
    return tn_finish(context);
}

static void report(const Run *run) {
    cJSON *summary = cJSON_CreateObject(), *files = cJSON_AddObjectToObject(summary, "outputs");
    for (int i = 0; i < run->output_count; i++) {
        const char *name = tn_model_output(run->model, i)->name;
        if (!cJSON_GetObjectItemCaseSensitive(files, name))
            cJSON_AddStringToObject(files, name, run->paths[i]);
        cli_print_text(run->cli, name, 0);
        cli_print(run->cli, " [");
        for (int axis = 0; axis < tn_rank(run->outputs[i]); axis++)
            cli_print(run->cli, "%s%lld", axis ? ", " : "", (long long)tn_dim(run->outputs[i], axis));
        cli_print(run->cli, "] -> ");
        cli_print_text(run->cli, run->paths[i], 0);
        cli_print(run->cli, "\n");
    }
    cJSON_AddStringToObject(summary, "device", tn_device_name(run->cli->context));
    cJSON_AddNumberToObject(summary, "fallbacks", (double)tn_count(run->cli->context, TN_COUNT_FALLBACKS));
    cli_emit(run->cli, summary);
}

static bool is_read(const Run *run, Words inputs, const char *path) {
    bool found = same_file(path, run->cli->operands.at[0]) || same_file(path, run->weights);
    for (int i = 0; i < inputs.count && !found; i++) {
        const char *file;
        find_input(run, inputs.at[i], &file);
        found = same_file(path, file);
    }
    return found;
}

static int name_outputs(Run *run, Words inputs, const char *folder) {
    for (int i = 0; i < run->output_count; i++) {
        run->paths[i] = output_path(run, i, folder);
        if (!run->paths[i])
            return cli_fail(run->cli, "out of host memory");
        if (is_read(run, inputs, run->paths[i]))
            return cli_fail(run->cli, "the output %s would overwrite an input; choose another --output-dir",
                            run->paths[i]);
    }
    return EXIT_DONE;
}

static int run_model(Run *run, Words inputs, const char *folder) {
    Cli *cli = run->cli;
    if (load_inputs(run, inputs) != EXIT_DONE)
        return cli->status;
    if (compute(run) != TN_OK)
        return cli_fail(cli, "%s: %s", cli->operands.at[0], tn_error_message(cli->context));
    if (!make_folders(folder))
        return cli_fail(cli, "can't create the folder %s: %s", folder, strerror(errno));
    if (name_outputs(run, inputs, folder) != EXIT_DONE)
        return cli->status;
    for (int i = 0; i < run->output_count; i++)
        if (tn_npy_save_as(run->outputs[i], run->paths[i], tn_model_output(run->model, i)->file_type) != TN_OK)
            return cli_fail_context(cli);
    report(run);
    return EXIT_DONE;
}

int command_run(Cli *cli) {
    Words inputs = {0};
    const char *folder = ".";
    tn_model_options model_options = {.size = sizeof model_options};
    const Option options[] = {
        {"input", "NAME=FILE",
         "An input, as an .npy file; once for each. A sole input needs no NAME=", .repeated = &inputs},
        {"output-dir", "DIR", "Where the outputs go, as NAME.npy (default: the current folder)", .text = &folder},
        {"weights", "FILE", "A Caffe net's weights, or safetensors to load by name", .text = &model_options.weights},
        {0}};
    const Usage usage = {.synopsis = "MODEL --input NAME=FILE.npy ... [--output-dir DIR] [options]",
                         .examples = "tenon run model.onnx --input images=batch.npy --output-dir out\n"
                                     "tenon run deploy.prototxt --weights net.caffemodel --input data=x.npy\n",
                         .options = options,
                         .min_operands = 1,
                         .max_operands = 1};
    if (!cli_parse(cli, &usage) || !cli_open(cli))
        return cli->status;
    Run run = {.cli = cli, .model = tn_model_open(cli->context, cli->operands.at[0], &model_options)};
    if (!run.model)
        return cli_fail_context(cli);
    run.weights = model_options.weights;
    run.input_count = tn_model_input_count(run.model);
    run.output_count = tn_model_output_count(run.model);
    run.inputs = calloc((size_t)run.input_count + 1, sizeof(tn_array *));
    run.outputs = calloc((size_t)run.output_count + 1, sizeof(tn_array *));
    run.paths = calloc((size_t)run.output_count + 1, sizeof(char *));
    int status =
        run.inputs && run.outputs && run.paths ? run_model(&run, inputs, folder) : cli_fail(cli, "out of host memory");
    for (int i = 0; run.paths && i < run.output_count; i++)
        free(run.paths[i]);
    free(run.paths);
    free(run.outputs);
    free(run.inputs);
    tn_model_free(run.model);
    return status;
}
