/* tenon summary. */
#include "cli.h"

#include <string.h>

enum { NAME_WIDTH = 28, KIND_WIDTH = 16, SHAPE_WIDTH = 16 };

typedef struct Summary {
    Cli *cli;
    int layers;
    double operations;
} Summary;

typedef struct ShapeText {
    char text[TN_MAX_RANK * 21];
} ShapeText;

/* The axes from `first` on, as "3x32x32". */
static ShapeText shape_text(tn_dims shape, int first) {
    ShapeText result = {"1"};
    size_t length = 0;
    for (int axis = first; axis < shape.count; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%lld", length ? "x" : "",
                                   (long long)shape.at[axis]);
    return result;
}

static void add_shape(cJSON *object, const char *key, tn_dims shape, int first) {
    cJSON *list = cJSON_AddArrayToObject(object, key);
    for (int axis = first; list && axis < shape.count; axis++)
        cJSON_AddItemToArray(list, cJSON_CreateNumber((double)shape.at[axis]));
}

static void print_columns(Cli *cli, const char *name, const char *kind, const char *shape) {
    cli_print_text(cli, name, NAME_WIDTH);
    cli_print(cli, " ");
    cli_print_text(cli, kind, KIND_WIDTH);
    cli_print(cli, " %-*s", SHAPE_WIDTH, shape);
}

static void print_layer(const tn_layer_info *layer, void *user) {
    Summary *summary = user;
    double operations = layer->operations / (double)(tn_dim(layer->output, 0) > 0 ? tn_dim(layer->output, 0) : 1);
    if (summary->layers++ == 0) {
        print_columns(summary->cli, "layer", "kind", "output");
        cli_print(summary->cli, " %11s %13s\n", "parameters", "operations");
    }
    summary->operations += operations;
    print_columns(summary->cli, layer->name, layer->kind, shape_text(tn_shape(layer->output), 1).text);
    cli_print(summary->cli, " %11lld %13.0f\n", (long long)layer->parameters, operations);
    cJSON *line = cJSON_CreateObject();
    cJSON_AddStringToObject(line, "layer", layer->name);
    cJSON_AddStringToObject(line, "kind", layer->kind);
    add_shape(line, "shape", tn_shape(layer->output), 1);
    cJSON_AddNumberToObject(line, "parameters", (double)layer->parameters);
    cJSON_AddNumberToObject(line, "operations", operations);
    cli_emit(summary->cli, line);
}

static void print_parameters(Cli *cli, const tn_params *params) {
    for (int i = 0; i < tn_params_count(params); i++) {
        const char *role = tn_params_role(params, i) == TN_ROLE_TRAINABLE ? "trainable" : "buffer";
        tn_dims shape = tn_shape(tn_params_array(params, i));
        print_columns(cli, tn_params_name(params, i), role, shape_text(shape, 0).text);
        cli_print(cli, "\n");
        cJSON *line = cJSON_CreateObject();
        cJSON_AddStringToObject(line, "parameter", tn_params_name(params, i));
        cJSON_AddStringToObject(line, "role", role);
        add_shape(line, "shape", shape, 0);
        cli_emit(cli, line);
    }
}

static void print_totals(const Summary *summary, tn_model *model, int64_t outputs) {
    Cli *cli = summary->cli;
    const tn_params *params = tn_model_params(model);
    int64_t parameters = 0;
    for (int i = 0; i < tn_params_count(params); i++)
        parameters += tn_params_learns(params, i) ? tn_size(tn_params_array(params, i)) : 0;
    cli_print(cli, "Input %s, %lld outputs, %lld parameters, %.0f operations for each example\n",
              shape_text(tn_model_shape(model), 0).text, (long long)outputs, (long long)parameters,
              summary->operations);
    cJSON *line = cJSON_CreateObject();
    cJSON_AddStringToObject(line, "net", tn_model_net(model));
    cJSON_AddStringToObject(line, "format", tn_model_format(model));
    add_shape(line, "input", tn_model_shape(model), 0);
    cJSON_AddNumberToObject(line, "outputs", (double)outputs);
    cJSON_AddNumberToObject(line, "layers", summary->layers);
    cJSON_AddNumberToObject(line, "parameters", (double)parameters);
    cJSON_AddNumberToObject(line, "operations", summary->operations);
    cli_emit(cli, line);
}

static int summarize(Cli *cli, tn_model *model, bool with_parameters) {
    if (tn_error(cli->context))
        return cli_fail_context(cli);
    const tn_port *input = tn_model_input(model, 0);
    tn_dims example = tn_model_shape(model);
    tn_dims shape = TN_DIMS(input && input->shape.count && input->shape.at[0] > 0 ? input->shape.at[0] : 1);
    for (int axis = 0; axis < example.count; axis++) {
        if (example.at[axis] < 1 && tn_model_input_count(model) == 1)
            return cli_fail(cli, "%s doesn't say what shape its input has: give --input", tn_model_net(model));
        shape.at[shape.count++] = example.at[axis] < 1 ? 1 : example.at[axis];
    }
    Summary summary = {.cli = cli};
    tn_params_begin(tn_model_params(model), false);
    tn_array *scores = tn_model_layers(model, tn_zeros(cli->context, TN_F32, shape), print_layer, &summary);
    if (!scores)
        return cli_fail_context(cli);
    if (with_parameters)
        print_parameters(cli, tn_model_params(model));
    print_totals(&summary, model, tn_dim(scores, 1));
    return EXIT_DONE;
}

/* A Caffe training net gives at most its crop. The rest comes from its data, or else is assumed. */
static void complete_caffe_shape(Cli *cli, tn_model *model, tn_dims usual) {
    tn_dims shape = tn_model_shape(model).count ? tn_model_shape(model) : TN_DIMS(0, 0, 0);
    if (shape.count != 3 || (shape.at[0] > 0 && shape.at[1] > 0 && shape.at[2] > 0))
        return;
    tn_dims found = tn_caffe_data_shape(cli->context, cli->operands.at[0]);
    usual.at[0] = shape.at[1] > 0 ? 3 : usual.at[0]; /* what is cropped is mostly a photograph */
    bool assumed = false;
    for (int axis = 0; axis < shape.count; axis++) {
        assumed |= shape.at[axis] < 1 && found.at[axis] < 1;
        if (shape.at[axis] < 1)
            shape.at[axis] = found.at[axis] > 0 ? found.at[axis] : usual.at[axis];
    }
    if (assumed)
        cli_note(cli, "assuming examples of %s, since the net's data is not at hand; see --input",
                 shape_text(shape, 0).text);
    tn_model_set_shape(model, shape);
}

int command_summary(Cli *cli) {
    const char *input = NULL;
    tn_model_options model_options = {.size = sizeof model_options};
    bool with_parameters = false;
    const Option options[] = {
        {"input", "SHAPE", "One example's shape, such as 3x32x32 (the net's own; 1x28x28)", .text = &input},
        {"weights", "FILE", "A Caffe net's weights, or safetensors to match by name", .text = &model_options.weights},
        {"parameters", NULL, "Also list each parameter's name and shape", .flag = &with_parameters},
        {0}};
    const Usage usage = {.synopsis = "NET [options]",
                         .details = "Operations are those of convolutions and matrix products, two to a multiply-add.",
                         .examples = "tenon summary resnet18\ntenon summary 16c3z-relu-mp2-10n --input 3x32x32",
                         .options = options,
                         .min_operands = 1,
                         .max_operands = 1};
    tn_dims shape = TN_DIMS(1, 28, 28);
    if (!cli_parse(cli, &usage))
        return cli->status;
    if (input && !parse_shape(input, &shape))
        return cli_usage_error(cli, "--input takes a shape such as 3x32x32, not '%s'", input);
    cli->device = cli->device ? cli->device : "host"; /* nothing runs */
    if (!cli_open(cli))
        return cli->status;
    tn_model *model = tn_model_open(cli->context, cli->operands.at[0], &model_options);
    if (model && !input && strcmp(tn_model_format(model), "caffe") == 0)
        complete_caffe_shape(cli, model, shape);
    if (input || tn_model_shape(model).count == 0)
        tn_model_set_shape(model, shape);
    int status = summarize(cli, model, with_parameters);
    tn_model_free(model);
    return status;
}
