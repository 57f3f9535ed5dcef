/* tenon summary. */
#include "common/input_shapes.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_WIDTH = 28, KIND_WIDTH = 16, SHAPE_WIDTH = 16 };

typedef struct Summary {
    Cli *cli;
    bool with_parameters;
    int64_t batch;
    int layers;
    double operations;
} Summary;

typedef struct ShapeText {
    char text[TN_MAX_RANK * 21];
} ShapeText;

/* As "3x32x32". */
static ShapeText shape_text(tn_dims shape) {
    ShapeText result = {"1"};
    size_t length = 0;
    for (int axis = 0; axis < shape.count; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%lld", length ? "x" : "",
                                   (long long)shape.at[axis]);
    return result;
}

static void add_shape(cJSON *object, const char *key, tn_dims shape) {
    cJSON *list = cJSON_AddArrayToObject(object, key);
    for (int axis = 0; list && axis < shape.count; axis++)
        cJSON_AddItemToArray(list, cJSON_CreateNumber((double)shape.at[axis]));
}

/* Some layers have no batch axis, or merge it with the tokens. */
static tn_dims example_of(const Summary *summary, const tn_array *x) {
    tn_dims shape = tn_shape(x), rest = {0};
    for (int axis = shape.count && shape.at[0] == summary->batch; axis < shape.count; axis++)
        rest.at[rest.count++] = shape.at[axis];
    return rest;
}

static void print_columns(Cli *cli, const char *name, const char *kind, const char *shape) {
    cli_print_text(cli, name, NAME_WIDTH);
    cli_print(cli, " ");
    cli_print_text(cli, kind, KIND_WIDTH);
    cli_print(cli, " %-*s", SHAPE_WIDTH, shape);
}

static void print_layer(const tn_layer_info *layer, void *user) {
    Summary *summary = user;
    double operations = layer->operations / (double)summary->batch;
    tn_dims shape = example_of(summary, layer->output);
    if (summary->layers++ == 0) {
        print_columns(summary->cli, "layer", "kind", "output");
        cli_print(summary->cli, " %11s %13s\n", "parameters", "operations");
    }
    summary->operations += operations;
    print_columns(summary->cli, layer->name, layer->kind, shape_text(shape).text);
    cli_print(summary->cli, " %11lld %13.0f\n", (long long)layer->parameters, operations);
    cJSON *line = cJSON_CreateObject();
    cJSON_AddStringToObject(line, "layer", layer->name);
    cJSON_AddStringToObject(line, "kind", layer->kind);
    add_shape(line, "shape", shape);
    cJSON_AddNumberToObject(line, "parameters", (double)layer->parameters);
    cJSON_AddNumberToObject(line, "operations", operations);
    cli_emit(summary->cli, line);
}

static void print_parameters(Cli *cli, const tn_params *params) {
    for (int i = 0; i < tn_params_count(params); i++) {
        const char *role = tn_params_role(params, i) == TN_ROLE_TRAINABLE ? "trainable" : "buffer";
        tn_dims shape = tn_shape(tn_params_array(params, i));
        print_columns(cli, tn_params_name(params, i), role, shape_text(shape).text);
        cli_print(cli, "\n");
        cJSON *line = cJSON_CreateObject();
        cJSON_AddStringToObject(line, "parameter", tn_params_name(params, i));
        cJSON_AddStringToObject(line, "role", role);
        add_shape(line, "shape", shape);
        cli_emit(cli, line);
    }
}

static void print_totals(const Summary *summary, tn_model *model, const tn_workload *workload, const tn_array *scores) {
    Cli *cli = summary->cli;
    const tn_params *params = tn_model_params(model);
    if (summary->with_parameters)
        print_parameters(cli, params);
    int64_t parameters = 0, outputs = tn_size(scores) / (tn_size(scores) % summary->batch ? 1 : summary->batch);
    for (int i = 0; i < tn_params_count(params); i++)
        parameters += tn_params_learns(params, i) ? tn_size(tn_params_array(params, i)) : 0;
    cJSON *line = cJSON_CreateObject();
    cJSON_AddStringToObject(line, "net", tn_model_net(model));
    cJSON_AddStringToObject(line, "format", tn_model_format(model));
    tn_dims first = tn_workload_shape(workload, 0);
    add_shape(line, "input", first);
    cJSON *inputs = cJSON_AddObjectToObject(line, "inputs");
    int count = tn_model_input_count(model);
    for (int i = 0; i < count; i++) {
        const char *name = tn_model_input(model, i)->name;
        tn_dims example = tn_workload_shape(workload, i);
        add_shape(inputs, name, example);
        if (count > 1) {
            print_columns(cli, name, "input", shape_text(example).text);
            cli_print(cli, "\n");
        }
    }
    if (count > 1)
        cli_print(cli, "%d inputs", count);
    else
        cli_print(cli, "Input %s", shape_text(first).text);
    cli_print(cli, ", %lld outputs, %lld parameters, %.0f operations for each example\n", (long long)outputs,
              (long long)parameters, summary->operations);
    cJSON_AddNumberToObject(line, "outputs", (double)outputs);
    cJSON_AddNumberToObject(line, "layers", summary->layers);
    cJSON_AddNumberToObject(line, "parameters", (double)parameters);
    cJSON_AddNumberToObject(line, "operations", summary->operations);
    cli_emit(cli, line);
}

/* A Caffe training net gives at most its crop. The rest comes from its data, or else is assumed. */
static void complete_caffe_shape(Cli *cli, tn_model *model) {
    tn_dims shape = tn_model_shape(model).count ? tn_model_shape(model) : TN_DIMS(0, 0, 0);
    if (shape.count != 3 || (shape.at[0] > 0 && shape.at[1] > 0 && shape.at[2] > 0))
        return;
    tn_dims found = tn_caffe_data_shape(cli->context, cli->operands.at[0]);
    tn_dims usual = TN_DIMS(shape.at[1] > 0 ? 3 : 1, 28, 28); /* what is cropped is mostly a photograph */
    bool assumed = false;
    for (int axis = 0; axis < shape.count; axis++) {
        assumed |= shape.at[axis] < 1 && found.at[axis] < 1;
        if (shape.at[axis] < 1)
            shape.at[axis] = found.at[axis] > 0 ? found.at[axis] : usual.at[axis];
    }
    if (assumed)
        cli_note(cli, "assuming examples of %s, since the net's data is not at hand; see --input",
                 shape_text(shape).text);
    tn_model_set_shape(model, shape);
}

static int summarize(Summary *summary, tn_model *model, const tn_workload_options *options) {
    if (!options->shape_count && tn_model_input_count(model) == 1 && strcmp(tn_model_format(model), "caffe") == 0)
        complete_caffe_shape(summary->cli, model);
    tn_workload *workload = tn_workload_create(model, options);
    summary->batch = tn_workload_batch(workload);
    tn_array *scores = tn_workload_layers(workload, print_layer, summary);
    if (scores)
        print_totals(summary, model, workload, scores);
    tn_workload_free(workload);
    return scores ? EXIT_DONE : cli_fail_context(summary->cli);
}

int command_summary(Cli *cli) {
    Words inputs = {0};
    tn_model_options model_options = {.size = sizeof model_options};
    Summary summary = {.cli = cli};
    const Option options[] = {
        INPUT_SHAPE_OPTION(inputs),
        {"weights", "FILE", "A Caffe net's weights, or safetensors to match by name", .text = &model_options.weights},
        {"parameters", NULL, "Also list each parameter's name and shape", .flag = &summary.with_parameters},
        {0}};
    const Usage usage = {.synopsis = "NET [options]",
                         .details = "Operations are those of convolutions and matrix products, two to a multiply-add.",
                         .examples = "tenon summary resnet18\ntenon summary 16c3z-relu-mp2-10n --input 3x32x32\n"
                                     "tenon summary decoder.onnx --input 1 --input past_sequence_length=127",
                         .options = options,
                         .min_operands = 1,
                         .max_operands = 1};
    tn_workload_options work = {.size = sizeof work, .kind = TN_WORKLOAD_LAYERS};
    if (!cli_parse(cli, &usage) || !read_input_shapes(cli, inputs, &work))
        return cli->status;
    cli->device = cli->device ? cli->device : "host"; /* nothing runs */
    tn_model *model = cli_open(cli) ? tn_model_open(cli->context, cli->operands.at[0], &model_options) : NULL;
    int status = model ? summarize(&summary, model, &work) : cli->context ? cli_fail_context(cli) : cli->status;
    tn_model_free(model);
    free((void *)work.shapes);
    return status;
}
