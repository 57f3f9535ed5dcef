/* deepcl_train, up to the first batch. */
#include "compat/deepcl_train.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 8192, EXAMPLES_PER_READ = 64 };

/* ---- Settings ---- */

static bool apply_dataset(Cli *cli, Settings *settings) {
    static const char *const names[] = {"mnist", "norb", "cifar10", "kgsgo", "kgsgoall", NULL};
    static const struct {
        const char *folder, *train, *validate;
        bool on_demand;
    } sets[] = {{"../data/mnist", "train-images-idx3-ubyte", "t10k-images-idx3-ubyte", false},
                {"../data/norb", "training-shuffled-dat.mat", "testing-sampled-dat.mat", false},
                {"../data/cifar10", "train-dat.mat", "test-dat.mat", false},
                {"../data/kgsgo", "kgsgo-train10k-v2.dat", "kgsgo-test-v2.dat", true},
                {"../data/kgsgo", "kgsgo-trainall-v2.dat", "kgsgo-test-v2.dat", true}};
    int set = deepcl_choice(cli, "dataset", settings->dataset, names);
    if (set < 0)
        return false;
    settings->datadir = *settings->datadir ? settings->datadir : sets[set].folder;
    settings->trainfile = *settings->trainfile ? settings->trainfile : sets[set].train;
    settings->validatefile = *settings->validatefile ? settings->validatefile : sets[set].validate;
    settings->loadondemand |= sets[set].on_demand;
    return true;
}

static bool read_choices(Training *training) {
    static const char *const trainers[] = {"sgd", "anneal", "nesterov", "adagrad", "rmsprop", "adadelta", NULL};
    static const char *const normalizations[] = {"stddev", "maxmin", NULL};
    static const char *const initializers[] = {"original", "uniform", NULL};
    Cli *cli = training->cli;
    const Settings *settings = &training->settings;
    int trainer = deepcl_choice(cli, "trainer", settings->trainer, trainers);
    int normalization = trainer < 0 ? -1 : deepcl_choice(cli, "normalization", settings->normalization, normalizations);
    int initializer =
        normalization < 0 ? -1 : deepcl_choice(cli, "weightsinitializer", settings->weightsinitializer, initializers);
    training->trainer = (Trainer)trainer;
    training->normalizes_range = normalization == 1;
    training->initializes_uniformly = initializer == 1;
    return initializer >= 0;
}

static const Settings defaults = {.datadir = "",
                                  .trainfile = "",
                                  .validatefile = "",
                                  .dataset = "",
                                  .netdef = "rt2-8c5z-relu-mp2-16c5z-relu-mp3-150n-tanh-10n",
                                  .weightsfile = "weights.dat",
                                  .normalization = "stddev",
                                  .weightsinitializer = "original",
                                  .trainer = "sgd",
                                  .report = "",
                                  .gpuindex = -1,
                                  .numtrain = -1,
                                  .numtest = -1,
                                  .batchsize = 128,
                                  .numepochs = 12,
                                  .normalizationexamples = 10000,
                                  .filereadbatches = 50,
                                  .multinet = 1,
                                  .normalizationnumstds = 2,
                                  .initialweights = 1,
                                  .learningrate = 0.002,
                                  .rho = 0.9,
                                  .anneal = 1};

static bool parse_settings(Cli *cli, Settings *s) {
    const Option keys[] = {
        {"gpuindex", .help = "Which GPU, from 0 (-1: the best device)", .integer = &s->gpuindex, .low = -1},
        {"datadir", .help = "The folder of the data files", .text = &s->datadir},
        {"trainfile", .help = "Training data: idx, NORB, kgsv2, a JPEG manifest, ...", .text = &s->trainfile},
        {"validatefile", .help = "Validation data", .text = &s->validatefile},
        {"dataset", .help = "Fills in those three: mnist, norb, cifar10, kgsgo, kgsgoall", .text = &s->dataset},
        {"numtrain", .help = "Training examples to use (-1: all)", .integer = &s->numtrain, .low = -1},
        {"numtest", .help = "Validation examples to use (-1: all)", .integer = &s->numtest, .low = -1},
        {"batchsize", .help = "(128)", .integer = &s->batchsize, .low = 1},
        {"numepochs", .help = "(12)", .integer = &s->numepochs},
        {"netdef", .help = "(rt2-8c5z-relu-mp2-16c5z-relu-mp3-150n-tanh-10n)", .text = &s->netdef},
        {"weightsfile", .help = "Written after each epoch, unless empty (weights.dat)", .text = &s->weightsfile},
        {"loadweights", .help = "1: resume from that file, if it exists (0)", .integer = &s->loadweights},
        {"writeweightsinterval", .help = "Minutes between extra saves (0: none)", .real = &s->writeweightsinterval},
        {"normalization", .help = "stddev or maxmin (stddev)", .text = &s->normalization},
        {"normalizationnumstds", .help = "Deviations that come to 1 (2)", .real = &s->normalizationnumstds,
         .low = 1e-9},
        {"normalizationexamples", .help = "Examples to measure (10000)", .integer = &s->normalizationexamples,
         .low = 1},
        {"loadondemand", .help = "1 changes maxmin; large sets always stream (0)", .integer = &s->loadondemand},
        {"filereadbatches", .help = "Has no effect (50)", .integer = &s->filereadbatches},
        {"weightsinitializer", .help = "original or uniform (original)", .text = &s->weightsinitializer},
        {"initialweights", .help = "The factor of uniform (1)", .real = &s->initialweights},
        {"trainer", .help = "sgd, anneal, nesterov, adagrad, rmsprop or adadelta (sgd)", .text = &s->trainer},
        {"learningrate", .help = "On gradients summed over the batch (0.002)", .real = &s->learningrate},
        {"momentum", .help = "For sgd and nesterov (0)", .real = &s->momentum, .high = 1},
        {"weightdecay", .help = "For sgd: the share taken off at each batch (0)", .real = &s->weightdecay, .high = 1},
        {"rho", .help = "For adadelta (0.9)", .real = &s->rho, .high = 1},
        {"anneal", .help = "For anneal: the rate's factor for each epoch (1)", .real = &s->anneal},
        {"multinet", .help = "Nets to train and average (1)", .integer = &s->multinet, .low = 1, .high = 256},
        {"dumptimings", .help = "1: show each kernel's time after each epoch (0)", .integer = &s->dumptimings},
        {"seed", .help = "For the first weights and random layers (0)", .integer = &s->seed},
        {"report", .help = "An HTML page with curves, updated while training", .text = &s->report},
        {"ranks", .help = "1: share each batch with an MPI launcher's other ranks (0)", .integer = &s->ranks},
        {0}};
    return deepcl_parse_keys(cli, keys, "deepcl_train datadir=data/mnist dataset=mnist numepochs=20");
}

bool deepcl_read_settings(Training *training) {
    Cli *cli = training->cli;
    Settings *settings = &training->settings;
    *settings = defaults;
    if (!parse_settings(cli, settings) || (*settings->dataset && !apply_dataset(cli, settings)) ||
        !read_choices(training))
        return false;
    if (*settings->trainfile && settings->numtrain != 0)
        return true;
    cli_usage_error(cli, "there is nothing to train on: give trainfile= or dataset=, and a numtrain other than 0");
    return false;
}

/* ---- Data ---- */

typedef struct Path {
    char text[PATH_BYTES];
} Path;

/* If only its gzipped form exists, that is taken. */
static Path data_path(const Settings *settings, const char *file) {
    Path plain, zipped;
    const char *folder = settings->datadir;
    (void)snprintf(plain.text, sizeof plain.text, "%s%s%s", folder, *folder ? "/" : "", file);
    (void)snprintf(zipped.text, sizeof zipped.text, "%s%s%s.gz", folder, *folder ? "/" : "", file);
    return !path_exists(plain.text) && path_exists(zipped.text) ? zipped : plain;
}

static int64_t at_most(int64_t wanted, const tn_data *data) {
    return wanted >= 0 && wanted < tn_data_count(data) ? wanted : tn_data_count(data);
}

static bool open_validation(Training *training) {
    const Settings *settings = &training->settings;
    if (settings->numtest == 0 || (!*settings->validatefile && !tn_data_has_validation(training->train)))
        return true;
    Path path = data_path(settings, settings->validatefile);
    training->test = tn_data_open_validation(training->train, *settings->validatefile ? path.text : NULL);
    training->test_count = at_most(settings->numtest, training->test);
    return training->test != NULL;
}

/* The range always includes 0. */
typedef struct Moments {
    double count, sum, squares, low, high;
} Moments;

static void add_values(Moments *moments, const void *values, tn_dtype dtype, size_t bytes) {
    size_t count = bytes / tn_dtype_size(dtype);
    for (size_t i = 0; i < count; i++) {
        double value = dtype == TN_U8 ? (double)((const unsigned char *)values)[i] : ((const float *)values)[i];
        moments->sum += value;
        moments->squares += value * value;
        moments->low = value < moments->low ? value : moments->low;
        moments->high = value > moments->high ? value : moments->high;
    }
    moments->count += (double)count;
}

static void measure_normalization(Training *training) {
    const Settings *settings = &training->settings;
    int64_t count = settings->normalizationexamples < training->train_count ? settings->normalizationexamples
                                                                            : training->train_count;
    tn_loader *loader = tn_loader_start(training->train, NULL, count, EXAMPLES_PER_READ, 0);
    Moments all = {0};
    const void *values;
    for (int64_t read; (read = tn_loader_next(loader, &values, NULL)) > 0;)
        add_values(&all, values, tn_data_type(training->train), (size_t)read * tn_data_input_bytes(training->train));
    tn_loader_free(loader);
    double centre = all.sum / fmax(all.count, 1), range = all.high - all.low;
    double spread = sqrt((all.squares - all.sum * centre) / fmax(all.count - 1, 1)) * settings->normalizationnumstds;
    if (training->normalizes_range) {
        centre = settings->loadondemand ? range / 2 : (all.high + all.low) / 2;
        spread = settings->loadondemand ? range : range / 2;
    }
    training->state.translate = (float)-centre;
    training->state.scale = spread > 0 ? (float)(1 / spread) : 1;
}

/* ---- The net ---- */

tn_array *deepcl_batch(const Training *training, const tn_data *data, int64_t count) {
    tn_dims example = tn_data_shape(data), shape = TN_DIMS(count);
    for (int i = 0; i < example.count && shape.count < TN_MAX_RANK; i++)
        shape.at[shape.count++] = example.at[i];
    return tn_zeros(training->cli->context, tn_data_type(data), shape);
}

tn_array *deepcl_logits(const Training *training, tn_array *images) {
    const Settings *settings = &training->settings;
    bool wide = tn_get_precision(training->cli->context) == TN_PRECISION_FP64;
    tn_array *x = tn_cast(images, wide ? TN_F64 : TN_F32);
    x = tn_mul_scalar(tn_add_scalar(x, training->state.translate), training->state.scale);
    return settings->multinet > 1 ? tn_ensemble(training->params, settings->netdef, x, 0, (int)settings->multinet)
                                  : tn_net(training->params, settings->netdef, x, 0);
}

/* Draws the parameter again, within `bound`. */
static void redraw(const Training *training, tn_params *fresh, int index, double bound) {
    tn_array *param = tn_params_array(training->params, index);
    tn_init init = {TN_INIT_UNIFORM, -bound, bound};
    tn_assign(param, tn_param(fresh, tn_params_name(training->params, index), tn_shape(param), init));
}

/* A layer's bias, the only parameter with one axis that follows one with more, shares its weight's bound. */
static void initialize(const Training *training) {
    const tn_params *params = training->params;
    tn_params *fresh = tn_params_create(training->cli->context, (uint64_t)training->settings.seed);
    for (int i = 0; i < tn_params_count(params); i++) {
        tn_array *weight = tn_params_array(params, i);
        if (tn_rank(weight) < 2)
            continue;
        const char *next = tn_params_name(params, i + 1), *suffix = next ? strrchr(next, '.') : NULL;
        bool biased = suffix && strcmp(suffix, ".bias") == 0;
        double inputs = (double)tn_size(weight) / (double)tn_dim(weight, 0) + biased;
        double bound = training->initializes_uniformly ? training->settings.initialweights / inputs : sqrt(3 / inputs);
        redraw(training, fresh, i, bound);
        if (biased)
            redraw(training, fresh, i + 1, bound);
    }
    tn_params_free(fresh);
}

static void create_optimizer(Training *training) {
    static const char *const names[] = {[SGD] = "sgd",         [ANNEAL] = "sgd",      [NESTEROV] = "nesterov",
                                        [ADAGRAD] = "adagrad", [RMSPROP] = "rmsprop", [ADADELTA] = "adadelta"};
    const Settings *settings = &training->settings;
    Trainer trainer = training->trainer;
    tn_optimizer *optimizer = training->optimizer = tn_optimizer_create(training->params, names[trainer], 1);
    training->rate = tn_zeros(training->cli->context, TN_F32, TN_NO_DIMS);
    tn_optimizer_set_rate(optimizer, training->rate);
    tn_optimizer_set(optimizer, TN_RATE_IN_MOMENTUM, 1);
    tn_optimizer_set(optimizer, TN_LEGACY_EPSILON, 1);
    tn_optimizer_set(optimizer, TN_MOMENTUM, trainer == SGD || trainer == NESTEROV ? settings->momentum : 0);
    tn_optimizer_set(optimizer, TN_SHRINK, trainer == SGD ? settings->weightdecay : 0);
    tn_optimizer_set(optimizer, TN_SQUARE_DECAY, trainer == ADADELTA ? settings->rho : 0.9);
    tn_optimizer_set(optimizer, TN_INITIAL_SQUARES, trainer == ADAGRAD ? 1e-6 : 1e-7);
    /* Only adadelta has one in DeepCL. The other keeps a mean square that has decayed to 0 from giving NaN. */
    tn_optimizer_set(optimizer, TN_EPSILON, trainer == ADADELTA ? 1e-7 : 1e-15);
}

/* Creates the parameters, and returns the number of outputs. */
static int64_t create_net(Training *training) {
    tn_context *context = training->cli->context;
    size_t scope = tn_scope_begin(context);
    training->params = tn_params_create(context, (uint64_t)training->settings.seed);
    tn_params_begin(training->params, false);
    int64_t outputs = tn_dim(deepcl_logits(training, deepcl_batch(training, training->train, 1)), 1);
    tn_scope_end(context, scope);
    return outputs;
}

/* So that a missing folder or a long netdef doesn't cost an epoch. */
static void try_saving(const Training *training) {
    const Settings *settings = &training->settings;
    Path trial;
    (void)snprintf(trial.text, sizeof trial.text, "%s.trial", settings->weightsfile);
    if (*settings->weightsfile && tn_group_rank(training->cli->group) == 0 && !path_exists(trial.text) &&
        !tn_deepcl_save(training->params, settings->netdef, &training->state, trial.text))
        (void)remove(trial.text);
}

bool deepcl_set_up(Training *training) {
    Cli *cli = training->cli;
    const Settings *settings = &training->settings;
    tn_data_options options = {.size = sizeof options, .target_kind = TN_TARGET_CLASS};
    if (tn_net_check(cli->context, settings->netdef))
        return false;
    if (*settings->weightsfile && (same_file(settings->weightsfile, data_path(settings, settings->trainfile).text) ||
                                   same_file(settings->weightsfile, data_path(settings, settings->validatefile).text)))
        return !cli_fail(cli, "weightsfile would overwrite the data");
    if (*settings->report &&
        (strcmp(settings->report, settings->weightsfile) == 0 || same_file(settings->report, settings->weightsfile)))
        return !cli_fail(cli, "the report would overwrite weightsfile");
    training->train = tn_data_open(cli->context, data_path(settings, settings->trainfile).text, &options);
    if (!training->train)
        return false;
    training->train_count = at_most(settings->numtrain, training->train);
    training->state = (tn_deepcl_state){sizeof training->state, .scale = 1, .members = (int32_t)settings->multinet,
                                        .shape = tn_data_shape(training->train)};
    int64_t outputs = create_net(training);
    if (!outputs || tn_data_set_classes(training->train, NULL, outputs) || !open_validation(training))
        return false;
    measure_normalization(training);
    if (settings->loadweights && *settings->weightsfile && path_exists(settings->weightsfile))
        tn_deepcl_load(training->params, settings->netdef, &training->state, settings->weightsfile);
    else
        initialize(training);
    create_optimizer(training);
    try_saving(training);
    return !tn_error(cli->context);
}
