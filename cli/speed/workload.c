#include "speed/workload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 5, MAX_PRECISIONS = 8 };

static tn_status build_product(tn_context *context, Workload *workload) {
    tn_precision precision = tn_get_precision(context);
    tn_dtype dtype = precision == TN_PRECISION_BF16   ? TN_BF16
                     : precision == TN_PRECISION_FP16 ? TN_F16
                     : precision == TN_PRECISION_FP64 ? TN_F64
                                                      : TN_F32;
    int64_t size = workload->batch = workload->batch ? workload->batch : 1024;
    tn_array *a = random_array(context, dtype, TN_DIMS(size, size), 1);
    tn_array *b = random_array(context, dtype, TN_DIMS(size, size), 1);
    workload->operations = 2 * pow((double)size, 3);
    return tn_step_output(workload->step, tn_matmul(a, tn_transpose(b, 0, 1))) ? TN_OK : TN_ERROR_MEMORY;
}

/* NULL unless the model is a built-in net on tokens. */
static const tn_builtin_net *token_net(const tn_model *model) {
    const tn_builtin_net *net =
        strcmp(tn_model_format(model), "netdef") == 0 ? tn_builtin_find(tn_model_net(model)) : NULL;
    return net && net->words ? net : NULL;
}

static int64_t usual_batch(const tn_model *model, double example_size) {
    const tn_port *port = tn_model_input(model, 0);
    const tn_builtin_net *net = token_net(model);
    if (port->shape.count && port->shape.at[0] > 0)
        return port->shape.at[0];
    if (net)
        return (int64_t)fmax(STEP_TOKENS / fmax(example_size, (double)net->length), 1);
    return batch_for_size(example_size);
}

static tn_array *random_batch(tn_context *context, Workload *workload) {
    const tn_builtin_net *net = token_net(workload->model);
    tn_dims example = tn_model_shape(workload->model), shape = TN_DIMS(workload->batch);
    double size = 1;
    for (int axis = 0; axis < example.count; axis++)
        size *= (double)(shape.at[shape.count++] = example.at[axis]);
    if (!workload->batch)
        workload->batch = usual_batch(workload->model, size);
    shape.at[0] = workload->batch;
    return random_array(context, tn_model_input(workload->model, 0)->dtype, shape, net ? net->words : 2);
}

static tn_status add_training(tn_context *context, Workload *workload, tn_array *logits, bool on_tokens) {
    tn_params *params = tn_model_params(workload->model);
    tn_array *labels = logits ? random_array(context, TN_I32, TN_DIMS(tn_dim(logits, 0)), tn_dim(logits, 1)) : NULL;
    workload->optimizer =
        on_tokens ? tn_optimizer_create(params, "adamw", 1e-4) : tn_optimizer_create(params, "sgd", 1e-3);
    tn_optimizer_set(workload->optimizer, TN_MOMENTUM, 0.9);
    return tn_minimize(workload->optimizer, workload->step, tn_cross_entropy(logits, labels, NULL));
}

static tn_status add_net(tn_context *context, Workload *workload) {
    tn_model *model = workload->model;
    if (!tn_model_build(model) || (workload->infer && tn_model_fold(model)))
        return TN_ERROR_ARGUMENT;
    tn_array *x = random_batch(context, workload);
    if (workload->infer)
        return tn_step_output(workload->step, tn_model_forward(model, x)) ? TN_OK : TN_ERROR_ARGUMENT;
    tn_params_begin(tn_model_params(model), true);
    tn_array *logits = tn_model_forward(model, x);
    const tn_builtin_net *net = token_net(model);
    if (net && net->per_token)
        logits = tn_reshape(logits, TN_DIMS(-1, net->classes));
    return add_training(context, workload, logits, net);
}

static int build_with_one_input(Cli *cli, Workload *workload, Words given) {
    tn_model *model = workload->model;
    tn_dims shape = TN_DIMS(1, 28, 28);
    if (!sole_input_shape(cli, model, given, &shape))
        return cli->status;
    if (given.count || tn_model_shape(model).count == 0)
        tn_model_set_shape(model, shape);
    if (!check_shape_is_known(cli, model))
        return cli->status;
    return add_net(cli->context, workload) ? cli_fail_context(cli) : EXIT_DONE;
}

static int fail_in_net(Cli *cli, const Workload *workload) {
    return cli_fail(cli, "%s: %s", workload->net, tn_error_message(cli->context));
}

static int add_all_outputs(Cli *cli, Workload *workload, tn_array *const *inputs) {
    int count = tn_model_output_count(workload->model);
    tn_array **outputs = calloc((size_t)count + 1, sizeof(tn_array *));
    if (!outputs)
        return cli_fail(cli, "out of host memory");
    tn_model_apply(workload->model, inputs, tn_model_input_count(workload->model), outputs, count);
    for (int i = 0; i < count && !tn_error(cli->context); i++)
        tn_step_output(workload->step, outputs[i]);
    free(outputs);
    return tn_error(cli->context) ? fail_in_net(cli, workload) : EXIT_DONE;
}

/* A text model's classes are on the last axis, so that it may have a label for each token. */
static int train_first_output(Cli *cli, Workload *workload, tn_array *const *inputs, bool on_tokens) {
    tn_model *model = workload->model;
    tn_params_begin(tn_model_params(model), true);
    tn_array *y = tn_model_forward_inputs(model, inputs, tn_model_input_count(model), NULL, NULL);
    if (!y)
        return fail_in_net(cli, workload);
    if (tn_rank(y) < 2 || !tn_size(y) || !is_real(tn_type(y)))
        return cli_fail(cli, "%s can't be trained, since its first output, '%s', holds no scores: give --infer",
                        workload->net, tn_model_output(model, 0)->name);
    tn_array *logits = tn_reshape(y, on_tokens ? TN_DIMS(-1, tn_dim(y, tn_rank(y) - 1)) : TN_DIMS(tn_dim(y, 0), -1));
    if (add_training(cli->context, workload, logits, on_tokens))
        return cli_fail(cli, "%s can't be trained: %s; give --infer", workload->net, tn_error_message(cli->context));
    return EXIT_DONE;
}

static int build_with_several_inputs(Cli *cli, Workload *workload, Words given) {
    InputShapes shapes;
    bool found = find_input_shapes(cli, workload->model, given, workload->batch, 0, &shapes);
    tn_array **inputs = found ? make_stand_ins(cli, workload->model, &shapes) : NULL;
    workload->batch = shapes.batch;
    int status = !inputs           ? cli->status
                 : workload->infer ? add_all_outputs(cli, workload, inputs)
                                   : train_first_output(cli, workload, inputs, shapes.tokens >= 0);
    free(inputs);
    free(shapes.at);
    return status;
}

static int build(Cli *cli, Workload *workload, const WorkloadOptions *options) {
    if (strcmp(workload->net, "matmul") == 0)
        return build_product(cli->context, workload) ? cli_fail_context(cli) : EXIT_DONE;
    tn_model_options model_options = {.size = sizeof model_options, .weights = options->weights};
    workload->model = tn_model_open(cli->context, workload->net, &model_options);
    if (!workload->model)
        return cli_fail_context(cli);
    return tn_model_input_count(workload->model) > 1 ? build_with_several_inputs(cli, workload, options->inputs)
                                                     : build_with_one_input(cli, workload, options->inputs);
}

static int run_workload(Cli *cli, Workload workload, const WorkloadOptions *options, WorkloadHandler handler,
                        void *user) {
    workload.start = cli_seconds();
    if (!cli_open(cli))
        return cli->status;
    workload.step = tn_step_create(cli->context);
    int status = build(cli, &workload, options);
    if (status == EXIT_DONE)
        status = handler(cli, &workload, user);
    tn_step_free(workload.step);
    tn_optimizer_free(workload.optimizer);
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
    if (!check_input_options(cli, options->inputs))
        return cli->status;
    for (int i = 0; i < cli->operands.count; i++) {
        Workload workload = {.net = cli->operands.at[i], .infer = options->infer};
        workload.batch = take_batch(cli->operands.at[i], options->batch);
        if (workload.batch < 0)
            return cli_usage_error(cli, "the number after '%s:' must be from 1 to %d", workload.net, INT32_MAX);
        for (int j = 0; j < count; j++) {
            cli->precision = precision_name(precisions[j]);
            int status = run_workload(cli, workload, options, handler, user);
            worst = status > worst ? status : worst;
        }
    }
    return worst;
}

static double time_runs(tn_context *context, tn_step *step, int count) {
    double start = cli_seconds();
    for (int i = 0; i < count; i++)
        if (tn_step_run(step))
            return NAN;
    return tn_finish(context) ? NAN : (cli_seconds() - start) / count;
}

static int compare_reals(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double time_step(tn_context *context, tn_step *step) {
    double rounds[ROUNDS], estimate = time_runs(context, step, 2);
    if (estimate < 1) /* a slower step is warm by now */
        estimate = time_runs(context, step, 2);
    int count = estimate >= 1 ? 1 : (int)fmin(fmax(0.1 / estimate, 2), 1e5);
    for (int i = 0; i < ROUNDS && !tn_error(context); i++)
        rounds[i] = time_runs(context, step, count);
    if (isnan(estimate) || tn_error(context))
        return NAN;
    qsort(rounds, ROUNDS, sizeof *rounds, compare_reals);
    return rounds[ROUNDS / 2];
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
