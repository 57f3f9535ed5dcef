/* tenon export: a model as an ONNX file. */
#include "cli.h"

int command_export(Cli *cli) {
    const char *shape_text = NULL;
    tn_model_options model_options = {.size = sizeof model_options};
    const Option options[] = {
        {"weights", "FILE", "A Caffe net's weights, or safetensors to load by name", .text = &model_options.weights},
        {"shape", "CxHxW", "The shape of one example, where the model doesn't fix it", .text = &shape_text},
        {0}};
    const Usage usage = {.synopsis = "MODEL OUT.onnx [options]",
                         .details = "The file holds the preprocessing, and takes raw values at any batch size.\n",
                         .examples = "tenon export model.safetensors model.onnx\n"
                                     "tenon export resnet18 resnet18.onnx --weights resnet18.safetensors\n",
                         .options = options,
                         .min_operands = 2,
                         .max_operands = 2};
    tn_dims shape;
    if (!cli_parse(cli, &usage))
        return cli->status;
    if (shape_text && !parse_shape(shape_text, &shape))
        return cli_usage_error(cli, "--shape takes lengths such as 3x224x224, not '%s'", shape_text);
    const char *path = cli->operands.at[1];
    if (same_file(path, cli->operands.at[0]) || same_file(path, model_options.weights))
        return cli_usage_error(cli, "%s would overwrite the model or its weights; name another file", path);
    cli->device = cli->device ? cli->device : "host"; /* nothing is computed but a few constants */
    if (!cli_open(cli))
        return cli->status;
    tn_model *model = tn_model_open(cli->context, cli->operands.at[0], &model_options);
    if (shape_text)
        tn_model_set_shape(model, shape);
    tn_status status = tn_model_export(model, path);
    tn_model_free(model);
    if (status != TN_OK)
        return cli_fail_context(cli);
    cli_print(cli, "Wrote ");
    cli_print_text(cli, path, 0);
    cli_print(cli, "\n");
    cJSON *summary = cJSON_CreateObject();
    cJSON_AddStringToObject(summary, "path", path);
    cli_emit(cli, summary);
    return EXIT_DONE;
}
