/* deepcl_predict: one layer's outputs for each image of a file or of standard input. */
#include "compat/deepcl.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

enum { MAX_BATCH_VALUES = 1 << 28 };

typedef struct Prediction {
    Cli *cli;
    const char *weightsfile, *inputfile, *outputfile;
    int64_t batchsize, outputlayer, writelabels;
    bool is_binary;
    tn_model *model;
    tn_data *data;    /* NULL for standard input */
    tn_dims shape;    /* of a batch */
    int64_t layers;   /* seen so far */
    tn_array *chosen; /* that layer's output */
    tn_step *step;
    tn_array *images, *results;
    float *image_buffer;
    void *result_buffer;
    FILE *output;
    int64_t examples;
} Prediction;

static void use_binary_mode(FILE *stream) {
#ifdef _WIN32
    (void)_setmode(_fileno(stream), _O_BINARY);
#else
    (void)stream;
#endif
}

/* Whether a path is free, or a plain file's. */
static bool path_is_replaceable(const char *path) {
    struct stat information;
#ifdef _WIN32
    return stat(path, &information) != 0 || S_ISREG(information.st_mode);
#else
    return lstat(path, &information) != 0 || S_ISREG(information.st_mode);
#endif
}

static bool replace_file(const char *from, const char *to) {
#ifdef _WIN32
    (void)remove(to);
#endif
    return rename(from, to) == 0;
}

static bool open_file(Prediction *prediction) {
    tn_data_options options = {.size = sizeof options, .use = TN_DATA_PREDICT};
    prediction->data = tn_data_open(prediction->cli->context, prediction->inputfile, &options);
    if (!prediction->data || tn_data_set_type(prediction->data, TN_F32))
        return false;
    tn_dims example = tn_data_shape(prediction->data);
    int64_t count = tn_data_count(prediction->data);
    prediction->shape = TN_DIMS(count < prediction->batchsize ? count : prediction->batchsize);
    for (int i = 0; i < example.count && i + 1 < TN_MAX_RANK; i++)
        prediction->shape.at[prediction->shape.count++] = example.at[i];
    return true;
}

static bool open_stream(Prediction *prediction) {
    int32_t header[3];
    use_binary_mode(stdin);
    if (fread(header, sizeof header, 1, stdin) != 1) {
        cli_fail(prediction->cli, "standard input must start with three int32: planes, size and size");
        return false;
    }
    double values = (double)header[0] * header[1] * header[2];
    if (header[0] < 1 || header[1] < 1 || header[2] < 1 || values > MAX_BATCH_VALUES) {
        cli_fail(prediction->cli, "standard input gives the shape %dx%dx%d, and an image has 1 to %d values",
                 (int)header[0], (int)header[1], (int)header[2], MAX_BATCH_VALUES);
        return false;
    }
    int64_t most = MAX_BATCH_VALUES / (int64_t)values;
    prediction->shape =
        TN_DIMS(prediction->batchsize < most ? prediction->batchsize : most, header[0], header[1], header[2]);
    return true;
}

/* Layer 0 is the input, and the model reports all the others: normalisation first, and softmax last. */
static void note_layer(const tn_layer_info *layer, void *user) {
    Prediction *prediction = user;
    if (++prediction->layers == prediction->outputlayer || prediction->outputlayer < 0)
        prediction->chosen = layer->output;
}

static bool build_step(Prediction *prediction) {
    Cli *cli = prediction->cli;
    prediction->chosen = prediction->images = tn_zeros(cli->context, TN_F32, prediction->shape);
    if (!tn_model_layers(prediction->model, prediction->images, note_layer, prediction))
        return false;
    if (prediction->outputlayer > prediction->layers) {
        cli_usage_error(cli, "outputlayer is from 0 to %lld for this net", (long long)prediction->layers);
        return false;
    }
    if (prediction->writelabels && prediction->outputlayer >= 0 && prediction->outputlayer < prediction->layers) {
        cli_usage_error(cli, "writelabels needs the softmax, which is layer %lld", (long long)prediction->layers);
        return false;
    }
    tn_array *rows = tn_flatten(prediction->chosen);
    prediction->step = tn_step_create(cli->context);
    prediction->results =
        tn_step_output(prediction->step, prediction->writelabels ? tn_cast(tn_argmax(rows, TN_DIMS(1), true), TN_I32)
                                                                 : tn_cast(rows, TN_F32));
    prediction->image_buffer = calloc((size_t)tn_size(prediction->images) + 1, sizeof(float));
    prediction->result_buffer = calloc((size_t)tn_size(prediction->results) + 1, sizeof(float));
    if (!prediction->image_buffer || !prediction->result_buffer)
        cli_fail(cli, "out of memory");
    return !tn_error(cli->context) && cli->status == EXIT_DONE;
}

static void write_results(Prediction *prediction, int64_t count) {
    size_t width = (size_t)tn_dim(prediction->results, 1), total = (size_t)count * width;
    if (prediction->is_binary)
        (void)fwrite(prediction->result_buffer, sizeof(float), total, prediction->output);
    for (size_t i = 0; !prediction->is_binary && i < total; i++) {
        if (prediction->writelabels)
            (void)fprintf(prediction->output, "%d\n", (int)((const int32_t *)prediction->result_buffer)[i]);
        else
            (void)fprintf(prediction->output, "%g%c", ((const float *)prediction->result_buffer)[i],
                          (i + 1) % width ? ' ' : '\n');
    }
    (void)fflush(prediction->output);
    prediction->examples += count;
}

/* `images` has room for a whole batch, of which the first `count` matter. */
static bool predict_batch(Prediction *prediction, const void *images, int64_t count) {
    if (tn_write(prediction->images, images, (size_t)tn_size(prediction->images) * sizeof(float)) ||
        tn_step_run(prediction->step) ||
        tn_read(prediction->results, prediction->result_buffer, (size_t)tn_size(prediction->results) * sizeof(float)))
        return false;
    write_results(prediction, count);
    return !ferror(prediction->output);
}

static void predict_file(Prediction *prediction) {
    tn_loader *loader =
        tn_loader_start(prediction->data, NULL, tn_data_count(prediction->data), prediction->shape.at[0], 0);
    const void *images;
    for (int64_t count; (count = tn_loader_next(loader, &images, NULL)) > 0;)
        if (!predict_batch(prediction, images, count))
            break;
    tn_loader_free(loader);
}

static void predict_stream(Prediction *prediction) {
    size_t batch_bytes = (size_t)tn_size(prediction->images) * sizeof(float), bytes = batch_bytes;
    size_t image_bytes = batch_bytes / (size_t)prediction->shape.at[0];
    while (bytes == batch_bytes) {
        bytes = fread(prediction->image_buffer, 1, batch_bytes, stdin);
        if (bytes >= image_bytes &&
            !predict_batch(prediction, prediction->image_buffer, (int64_t)(bytes / image_bytes)))
            return;
    }
    if (ferror(stdin))
        cli_fail(prediction->cli, "can't read standard input: %s", strerror(errno));
    else if (bytes % image_bytes != 0)
        cli_fail(prediction->cli, "standard input ends in the middle of image %lld",
                 (long long)prediction->examples + 1);
}

/* A file gets its name only once it is whole; a pipe or a device is written as it is. */
static void predict_to_file(Prediction *prediction) {
    Cli *cli = prediction->cli;
    const char *path = prediction->outputfile;
    size_t room = strlen(path) + sizeof ".partial";
    char *partial = malloc(room);
    bool renames = path_is_replaceable(path);
    if (partial) {
        (void)snprintf(partial, room, "%s%s", path, renames ? ".partial" : "");
        prediction->output = fopen(partial, "wb");
    }
    if (prediction->output)
        (prediction->data ? predict_file : predict_stream)(prediction);
    bool written = prediction->output && !ferror(prediction->output);
    if (prediction->output && fclose(prediction->output) != 0)
        written = false;
    if (deepcl_is_well(cli) && (!written || (renames && !replace_file(partial, path))))
        cli_fail(cli, "can't write %s: %s", path, strerror(errno));
    if (!deepcl_is_well(cli) && renames && partial)
        (void)remove(partial);
    free(partial);
}

static void predict(Prediction *prediction) {
    Cli *cli = prediction->cli;
    prediction->model = tn_model_open(cli->context, prediction->weightsfile, NULL);
    if (prediction->model && strcmp(tn_model_format(prediction->model), "deepcl") != 0)
        cli_fail(cli, "%s is not a DeepCL weights file; `tenon predict` takes other models", prediction->weightsfile);
    if (!deepcl_is_well(cli) || !(*prediction->inputfile ? open_file : open_stream)(prediction) ||
        !build_step(prediction))
        return;
    if (*prediction->outputfile) {
        predict_to_file(prediction);
        return;
    }
    prediction->output = stdout;
    use_binary_mode(stdout);
    (prediction->data ? predict_file : predict_stream)(prediction);
}

static bool read_settings(Prediction *p, int64_t *gpuindex) {
    static const char *const formats[] = {"text", "binary", NULL};
    const char *format = "text";
    const Option keys[] = {
        {"gpuindex", .help = "Which GPU, from 0 (-1: the best device)", .integer = gpuindex, .low = -1},
        {"weightsfile", .help = "The net and its weights (weights.dat)", .text = &p->weightsfile},
        {"batchsize", .help = "(128)", .integer = &p->batchsize, .low = 1},
        {"inputfile", .help = "A data file (standard input: three int32, then float32 images)", .text = &p->inputfile},
        {"outputfile", .help = "(standard output)", .text = &p->outputfile},
        {"outputlayer", .help = "0 is the input, 1 its normalisation (-1: the last)", .integer = &p->outputlayer,
         .low = -1},
        {"writelabels", .help = "1: write each image's class, not its values (0)", .integer = &p->writelabels},
        {"outputformat", .help = "text or binary (text)", .text = &format},
        {0}};
    if (!deepcl_parse_keys(p->cli, keys, "deepcl_predict inputfile=t10k-images-idx3-ubyte writelabels=1"))
        return false;
    if (p->cli->json && !*p->outputfile) {
        cli_usage_error(p->cli, "--json takes standard output, so it needs outputfile=");
        return false;
    }
    if (*p->outputfile && (same_file(p->outputfile, p->inputfile) || same_file(p->outputfile, p->weightsfile))) {
        cli_usage_error(p->cli, "outputfile would overwrite the input or the weights");
        return false;
    }
    int chosen = deepcl_choice(p->cli, "outputformat", format, formats);
    p->is_binary = chosen == 1;
    return chosen >= 0;
}

int command_deepcl_predict(Cli *cli) {
    Prediction prediction = {cli, "weights.dat", "", "", .batchsize = 128, .outputlayer = -1};
    int64_t gpuindex = -1;
    if (!read_settings(&prediction, &gpuindex))
        return cli->status;
    if (!path_exists(prediction.weightsfile))
        return cli_fail(cli, "%s: there is no such file; deepcl_train writes one", prediction.weightsfile);
    if (!cli_open_gpu(cli, gpuindex))
        return cli->status;
    predict(&prediction);
    if (deepcl_is_well(cli)) {
        cJSON *summary = cJSON_CreateObject();
        cJSON_AddNumberToObject(summary, "examples", (double)prediction.examples);
        cli_emit(cli, summary);
    }
    free(prediction.image_buffer);
    free(prediction.result_buffer);
    tn_data_free(prediction.data);
    tn_model_free(prediction.model);
    return tn_error(cli->context) ? cli_fail_context(cli) : cli->status;
}
