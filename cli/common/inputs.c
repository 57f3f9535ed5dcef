#include "common/inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LIST = 64 };

void list_input_options(InputFlags *flags, Option options[INPUT_OPTION_COUNT]) {
    tn_data_options *data = &flags->data;
    const Option list[INPUT_OPTION_COUNT] = {
        {"weights", "FILE", "Safetensors to load by name, or a Caffe net's weights", .text = &flags->weights},
        {"mean", "X[,X...]", "Subtract this from the raw inputs; one number, or one a plane", .text = &flags->mean},
        {"std", "X[,X...]", "Then divide by this. The two replace the model's normalisation",
         .text = &flags->deviation},
        {"image-size", "N|HxW", "Resize images to this", .text = &flags->image_size},
        {"planes", "N", "Convert images to 1 plane (grey) or 3", .integer = &flags->planes, .low = 1, .high = 4096},
        {"crop", NULL, "Resize the middle of an image, and keep its aspect", .flag = &data->crop},
        {"no-crop", NULL, "Stretch whole images, even if the model or its weights crop", .flag = &data->stretch},
        {"skip-corrupt", NULL, "Leave out images and rows that can't be read", .flag = &data->skip_corrupt},
        {"target", "NAME,...", "A table's target columns (label), or an .npz's array (y)", .text = &data->target},
        {"regression", NULL, "The targets and outputs are values to predict", .flag = &flags->regression},
        {"ignore", "NAME,...", "Columns to leave out", .text = &data->ignore},
        {"decimal", ".|,", "The decimal mark, where a table's numbers don't tell", .text = &flags->decimal_mark},
        {"encoding", "NAME", "A table's encoding, such as windows-1252; else it is detected", .text = &data->encoding},
        {"date-order", "dmy|mdy", "Day or month first, where a table's dates don't tell", .text = &data->date_order},
        {"mirror", "URL", "Where named data sets are downloaded from", .text = &data->mirror},
        {0}};
    memcpy(options, list, sizeof list);
}

/* The count of numbers in a list with commas; 0 if it is malformed. A missing list is one `otherwise`. */
static int parse_list(const char *text, double otherwise, double *values) {
    values[0] = otherwise;
    for (int count = 0; text && count < MAX_LIST; text++) {
        char *end;
        values[count] = strtod(text, &end);
        if (end == text || !isfinite(values[count++]) || (*end && *end != ','))
            return 0;
        if (!*end)
            return count;
        text = end;
    }
    return !text;
}

typedef struct Normalization {
    double mean[MAX_LIST], deviation[MAX_LIST];
    int count; /* 0 if the flags are malformed */
} Normalization;

static Normalization parse_normalization(const InputFlags *flags) {
    Normalization parsed = {0};
    int means = parse_list(flags->mean, 0, parsed.mean), deviations = parse_list(flags->deviation, 1, parsed.deviation);
    bool valid = means && deviations && (means == deviations || means == 1 || deviations == 1);
    int count = means > deviations ? means : deviations;
    for (int i = 0; valid && i < count; i++) {
        parsed.mean[i] = parsed.mean[means == 1 ? 0 : i];
        parsed.deviation[i] = parsed.deviation[deviations == 1 ? 0 : i];
        valid = parsed.deviation[i] > 0;
    }
    parsed.count = valid ? count : 0;
    return parsed;
}

static bool show_download(const char *name, int64_t done, int64_t total, void *cli) {
    if (total > 0)
        cli_progress(cli, "downloading %s: %.1f of %.1f MB", name, 1e-6 * (double)done, 1e-6 * (double)total);
    else
        cli_progress(cli, "downloading %s: %.1f MB", name, 1e-6 * (double)done);
    return !stop_requested();
}

bool check_input_flags(Cli *cli, InputFlags *flags, tn_data_use use) {
    tn_data_options *data = &flags->data;
    tn_dims size = TN_DIMS(0);
    const char *mark = flags->decimal_mark;
    if (flags->image_size && (!parse_shape(flags->image_size, &size) || size.count > 2))
        return !cli_usage_error(cli, "--image-size is like 64 or 48x64 (height first), not '%s'", flags->image_size);
    if (mark && strcmp(mark, ".") != 0 && strcmp(mark, ",") != 0)
        return !cli_usage_error(cli, "--decimal is . or , and not '%s'", mark);
    if (data->crop && data->stretch)
        return !cli_usage_error(cli, "--crop and --no-crop exclude each other");
    if (!parse_normalization(flags).count)
        return !cli_usage_error(cli, "--mean and --std take one number or equally many, and --std positive ones");
    data->size = sizeof *data;
    data->use = use;
    data->resize = flags->image_size || flags->planes;
    data->shape = data->resize ? TN_DIMS(flags->planes, size.at[0], size.at[size.count - 1]) : TN_NO_DIMS;
    data->decimal_mark = *(mark ? mark : "");
    data->on_download = show_download;
    data->user = cli;
    return true;
}

tn_model *open_model(Cli *cli, const char *net, const InputFlags *flags, tn_model_options options) {
    options.size = sizeof options;
    options.weights = flags->weights;
    options.on_download = show_download;
    options.user = cli;
    tn_model *model = tn_model_open(cli->context, net, &options);
    Normalization given = parse_normalization(flags);
    if ((flags->mean || flags->deviation) &&
        tn_model_set_normalization(model, given.mean, given.deviation, given.count)) {
        tn_model_free(model);
        return NULL;
    }
    return model;
}

tn_model *open_trained_model(Cli *cli, const char *name, const InputFlags *flags) {
    if (!cli_open(cli))
        return NULL;
    const tn_builtin_net *builtin = tn_builtin_find(name);
    bool is_file = (!builtin || builtin->yields_to_file) && path_exists(name) && !is_folder(name);
    if (!is_file && !flags->weights && !tn_is_pretrained(name)) {
        cli_fail(cli, "there is no model file %s; a netdef or a built-in net needs --weights", name);
        return NULL;
    }
    tn_model *model = open_model(cli, name, flags, (tn_model_options){0});
    if (model && !(flags->regression && tn_model_set_target_kind(model, TN_TARGET_VALUES)))
        return model;
    cli_fail_context(cli);
    tn_model_free(model);
    return NULL;
}
