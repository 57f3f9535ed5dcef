/* tenon summary. */
#include "common/stand_ins.h"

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

static tn_dims without_axis(tn_dims shape, int dropped) {
    tn_dims rest = {0};
    for (int axis = 0; axis < shape.count; axis++)
        if (axis != dropped)
            rest.at[rest.count++] = shape.at[axis];
    return rest;
}

/* Some layers have no batch axis, or merge it with the tokens. */
static tn_dims example_of(const Summary *summary, const tn_array *x) {
    return without_axis(tn_shape(x), tn_rank(x) && tn_dim(x, 0) == summary->batch ? 0 : -1);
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

/* `shapes` has one entry for each input. */
static void print_totals(const Summary *summary, tn_model *model, const InputShape *shapes, const tn_array *scores) {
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
    tn_dims first = without_axis(shapes[0].dims, shapes[0].batch_axis);
    add_shape(line, "input", first);
    cJSON *inputs = cJSON_AddObjectToObject(line, "inputs");
    int count = tn_model_input_count(model);
    for (int i = 0; i < count; i++) {
        const char *name = tn_model_input(model, i)->name;
        tn_dims example = without_axis(shapes[i].dims, shapes[i].batch_axis);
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
                 shape_text(shape).text);
    tn_model_set_shape(model, shape);
}

static int summarize_one_input(Summary *summary, tn_model *model, Words given) {
    Cli *cli = summary->cli;
    tn_dims example = TN_DIMS(1, 28, 28);
    if (!sole_input_shape(cli, model, given, &example))
        return cli->status;
    if (!given.count && strcmp(tn_model_format(model), "caffe") == 0)
        complete_caffe_shape(cli, model, example);
    if (given.count || tn_model_shape(model).count == 0)
        tn_model_set_shape(model, example);
    if (tn_error(cli->context))
        return cli_fail_context(cli);
    if (!check_shape_is_known(cli, model))
        return cli->status;
    const tn_port *input = tn_model_input(model, 0);
    summary->batch = input && input->shape.count && input->shape.at[0] > 0 ? input->shape.at[0] : 1;
    tn_dims shape = TN_DIMS(summary->batch);
    example = tn_model_shape(model);
    for (int axis = 0; axis < example.count; axis++)
        shape.at[shape.count++] = example.at[axis];
    tn_array *scores = tn_model_layers(model, tn_zeros(cli->context, TN_F32, shape), print_layer, summary);
    if (!scores)
        return cli_fail_context(cli);
    print_totals(summary, model, &(InputShape){shape, 0}, scores);
    return EXIT_DONE;
}

static int summarize_several_inputs(Summary *summary, tn_model *model, Words given) {
    Cli *cli = summary->cli;
    InputShapes shapes;
    tn_array **inputs =
        find_input_shapes(cli, model, given, 0, 1, &shapes) ? make_stand_ins(cli, model, &shapes) : NULL;
    summary->batch = shapes.batch;
    tn_array *scores = inputs ? tn_model_forward_inputs(model, inputs, shapes.count, print_layer, summary) : NULL;
    if (scores)
        print_totals(summary, model, shapes.at, scores);
    else if (inputs)
        cli_fail(cli, "%s: %s", cli->operands.at[0], tn_error_message(cli->context));
    free(inputs);
    free(shapes.at);
    return scores ? EXIT_DONE : cli->status;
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
    if (!cli_parse(cli, &usage) || !check_input_options(cli, inputs))
        return cli->status;
    cli->device = cli->device ? cli->device : "host"; /* nothing runs */
    if (!cli_open(cli))
        return cli->status;
    tn_model *model = tn_model_open(cli->context, cli->operands.at[0], &model_options);
    if (!model)
        return cli_fail_context(cli);
    tn_params_begin(tn_model_params(model), false);
    int status = tn_model_input_count(model) > 1 ? summarize_several_inputs(&summary, model, inputs)
                                                 : summarize_one_input(&summary, model, inputs);
    tn_model_free(model);
    return status;
}
