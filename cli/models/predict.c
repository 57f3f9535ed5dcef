/* tenon predict. */
#include "common/inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME_WIDTH = 60, KEPT_WIDTH = 12, WIDTH_SAMPLE = 1000 };

typedef struct Ranked {
    float probability;
    int64_t index;
} Ranked;

typedef struct Predictor {
    Cli *cli;
    tn_model *model;
    tn_data *data;
    int64_t top, batch, done, example;
    bool csv, embeddings, has_classes;
    int name_width, class_width;
    Ranked *ranked;
} Predictor;

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. */
static void print_csv_text(const char *text) {
    double number;
    bool is_formula = *text && strchr("=+-@\t\r", *text) && !parse_real(text, &number);
    bool quoted = is_formula || strpbrk(text, ",;\"\t\r\n");
    fputs(is_formula ? "\"'" : quoted ? "\"" : "", stdout);
    for (const char *c = text; *c; c++) {
        if (*c == '"')
            putchar('"');
        putchar(*c);
    }
    fputs(quoted ? "\"" : "", stdout);
}

static const char *kept_cell(const Predictor *predictor, int64_t example, int column) {
    return tn_data_kept_cell(predictor->data, example, column);
}

static void print_csv_kept(const Predictor *predictor, int64_t example) {
    for (int i = 0; kept_cell(predictor, example, i); i++) {
        putchar(',');
        print_csv_text(kept_cell(predictor, example, i));
    }
}

static void print_csv_header(const Predictor *predictor, int64_t columns) {
    fputs("input", stdout);
    print_csv_kept(predictor, -1);
    for (long long i = 1; i <= columns; i++) {
        char number[24] = "";
        if (i > 1)
            snprintf(number, sizeof number, "%lld", i);
        const char *name = tn_model_class_name(predictor->model, i - 1);
        if (predictor->has_classes) {
            printf(",class%s,probability%s", number, number);
        } else if (predictor->embeddings) {
            printf(",embedding%lld", i);
        } else if (parse_integer(name, &(int64_t){0})) {
            printf(",value%s", number);
        } else {
            putchar(',');
            print_csv_text(name);
        }
    }
    putchar('\n');
}

static const char *class_at(const Predictor *predictor, int64_t place) {
    return tn_model_class_name(predictor->model, predictor->ranked[place].index);
}

static void print_csv_row(const Predictor *predictor, const char *name, const float *outputs, int64_t columns) {
    if (predictor->done == 0)
        print_csv_header(predictor, columns);
    print_csv_text(name);
    print_csv_kept(predictor, predictor->example);
    for (int64_t i = 0; i < columns; i++) {
        if (predictor->has_classes) {
            putchar(',');
            print_csv_text(class_at(predictor, i));
        }
        printf(",%.7g", predictor->has_classes ? predictor->ranked[i].probability : outputs[i]);
    }
    putchar('\n');
}

static void print_table_row(const Predictor *predictor, const char *name, const float *outputs, int64_t columns) {
    Cli *cli = predictor->cli;
    cli_print_text(cli, name, predictor->name_width);
    for (int i = 0; kept_cell(predictor, predictor->example, i); i++) {
        cli_print(cli, "  ");
        cli_print_text(cli, kept_cell(predictor, predictor->example, i), KEPT_WIDTH);
    }
    for (int64_t i = 0; i < columns; i++) {
        if (predictor->has_classes) {
            cli_print(cli, "  ");
            cli_print_text(cli, class_at(predictor, i), predictor->class_width);
            cli_print(cli, " %5.1f%%", 100 * predictor->ranked[i].probability);
        } else {
            cli_print(cli, "  %11.6g", outputs[i]);
        }
    }
    cli_print(cli, "\n");
}

static void add_class(cJSON *object, const Predictor *predictor, int64_t place) {
    cJSON_AddStringToObject(object, "class", class_at(predictor, place));
    cJSON_AddNumberToObject(object, "index", (double)predictor->ranked[place].index);
    cJSON_AddNumberToObject(object, "probability", predictor->ranked[place].probability);
}

static void print_json_row(const Predictor *predictor, const char *name, const float *outputs, int64_t columns) {
    cJSON *row = cJSON_CreateObject();
    cJSON_AddStringToObject(row, "input", name);
    cJSON *kept = kept_cell(predictor, -1, 0) ? cJSON_AddObjectToObject(row, "kept") : NULL;
    for (int i = 0; kept && kept_cell(predictor, -1, i); i++)
        cJSON_AddStringToObject(kept, kept_cell(predictor, -1, i), kept_cell(predictor, predictor->example, i));
    if (predictor->has_classes)
        add_class(row, predictor, 0);
    cJSON *list = cJSON_AddArrayToObject(row, predictor->has_classes  ? "top"
                                              : predictor->embeddings ? "embedding"
                                                                      : "values");
    for (int64_t i = 0; list && i < columns; i++) {
        cJSON *item = predictor->has_classes ? cJSON_CreateObject() : cJSON_CreateNumber(outputs[i]);
        if (predictor->has_classes)
            add_class(item, predictor, i);
        cJSON_AddItemToArray(list, item);
    }
    cli_emit(predictor->cli, row);
}

/* Most likely first; equals keep their order. */
static int compare_ranked(const void *a, const void *b) {
    const Ranked *x = a, *y = b;
    int order = (x->probability < y->probability) - (x->probability > y->probability);
    return order ? order : (x->index > y->index) - (x->index < y->index);
}

static bool print_prediction(int64_t example, const float *outputs, int64_t count, void *user) {
    Predictor *predictor = user;
    const char *name = tn_data_example_name(predictor->data, example);
    predictor->example = example;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(outputs[i]))
            return !cli_fail(predictor->cli, "the model's outputs for %s are NaN", name);
        if (predictor->has_classes)
            predictor->ranked[i] = (Ranked){outputs[i], i};
    }
    if (predictor->has_classes)
        qsort(predictor->ranked, (size_t)count, sizeof(Ranked), compare_ranked);
    int64_t columns = predictor->has_classes && predictor->top < count ? predictor->top : count;
    (predictor->cli->json ? print_json_row
     : predictor->csv     ? print_csv_row
                          : print_table_row)(predictor, name, outputs, columns);
    predictor->done++;
    return true;
}

static void widen(int *width, const char *text) {
    if (text_width(text) > *width && text_width(text) <= MAX_NAME_WIDTH)
        *width = text_width(text);
}

static tn_status predict_source(Predictor *predictor) {
    int64_t outputs = predictor->data ? tn_model_class_count(predictor->model) : 0;
    predictor->ranked = outputs ? calloc((size_t)outputs, sizeof(Ranked)) : NULL;
    if (!predictor->ranked)
        return TN_ERROR_MEMORY;
    for (int64_t i = 0; i < tn_data_count(predictor->data) && i < WIDTH_SAMPLE; i++)
        widen(&predictor->name_width, tn_data_example_name(predictor->data, i));
    for (int64_t i = 0; i < outputs; i++)
        widen(&predictor->class_width, tn_model_class_name(predictor->model, i));
    tn_status status = (predictor->embeddings ? tn_embed : tn_predict)(predictor->model, predictor->data,
                                                                       predictor->batch, print_prediction, predictor);
    free(predictor->ranked);
    return status;
}

static int predict_sources(Predictor *predictor, const tn_data_options *options) {
    Cli *cli = predictor->cli;
    for (int i = 1; i < cli->operands.count; i++)
        widen(&predictor->name_width, cli->operands.at[i]);
    for (int i = 1; i < cli->operands.count; i++) {
        predictor->data = tn_model_open_data(predictor->model, cli->operands.at[i], options);
        tn_status status = i == 1 ? tn_model_fold(predictor->model) : TN_OK;
        if (predictor->data && options->keep && !kept_cell(predictor, -1, 0)) {
            cli_fail(cli, "--keep takes columns of a table, and %s has none", cli->operands.at[i]);
            status = TN_ERROR_ARGUMENT;
        }
        status = status ? status : predict_source(predictor);
        tn_data_free(predictor->data);
        if (status)
            return cli->status ? cli->status : cli_fail_context(cli);
    }
    cJSON *summary = cJSON_CreateObject();
    cJSON_AddNumberToObject(summary, "examples", (double)predictor->done);
    cJSON_AddStringToObject(summary, "device", tn_device_name(cli->context));
    cJSON_AddNumberToObject(summary, "fallbacks", (double)tn_count(cli->context, TN_COUNT_FALLBACKS));
    cli_emit(cli, summary);
    return EXIT_DONE;
}

int command_predict(Cli *cli) {
    InputFlags inputs = {0};
    Predictor predictor = {.cli = cli, .top = 1};
    const Option options[] = {
        {"top", "K", "Show the K most likely classes (1)", .integer = &predictor.top, .low = 1},
        {"csv", NULL, "Print CSV in place of a table", .flag = &predictor.csv},
        {"embeddings", NULL, "Give what the last layer of a timm model reads, in place of classes",
         .flag = &predictor.embeddings},
        {"keep", "NAME,...", "Copy these columns of a table to the answers, such as an ID", .text = &inputs.data.keep},
        {"batch", "N", "Examples in a step; it doesn't change the results", .integer = &predictor.batch, .low = 1},
        {0}};
    Option input_options[INPUT_OPTION_COUNT];
    list_input_options(&inputs, input_options);
    const Usage usage = {.synopsis = "MODEL INPUT... [options]",
                         .details = "An INPUT is an image, a folder of images, a table, or a NumPy, idx or CIFAR file.",
                         .examples = "tenon predict model.safetensors cat.jpg --top 3\n"
                                     "tenon predict model.safetensors new-photos --csv > predictions.csv\n"
                                     "tenon predict timm/resnet18.a1_in1k photos --embeddings --csv > embeddings.csv\n"
                                     "tenon predict model.safetensors customers.csv --csv --keep customer_id",
                         .options = options,
                         .more_options = input_options,
                         .min_operands = 2,
                         .max_operands = -1};
    if (!cli_parse(cli, &usage) || !check_input_flags(cli, &inputs, TN_DATA_PREDICT))
        return cli->status;
    if (predictor.csv && cli->json)
        return cli_usage_error(cli, "--csv and --json exclude each other");
    predictor.model = open_trained_model(cli, cli->operands.at[0], &inputs);
    if (!predictor.model)
        return cli->status;
    predictor.has_classes = !predictor.embeddings && tn_model_target_kind(predictor.model) == TN_TARGET_CLASS;
    int status = predict_sources(&predictor, &inputs.data);
    tn_model_free(predictor.model);
    return status;
}
