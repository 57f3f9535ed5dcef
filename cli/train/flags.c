/* The options of tenon train. */
#include "train/train.h"

#include <math.h>
#include <string.h>

/* Flags that aren't stored as they are typed. */
typedef struct RawFlags {
    int64_t seed, members, accumulate, warmup;
    const char *init;
    bool classes;
    double settings[FLAG_SETTINGS]; /* NaN unless given */
} RawFlags;

static bool parse_options(Cli *cli, TrainFlags *flags, RawFlags *raw) {
    tn_train_options *train = &flags->train;
    double *set = raw->settings;
    const Option options[] = {
        {"net", "NET", "A netdef, a built-in name, or a model file to train further (auto)", .text = &flags->net},
        {"pretrained", "NAME", "Fine-tune a timm model: timm/NAME, hf-hub:OWNER/NAME or a folder",
         .text = &flags->pretrained},
        {"data", "DATA", "A file, a folder, or mnist, fashion-mnist or cifar10", .text = &flags->data},
        {"val", "DATA", "Validation data (the data's second split)", .text = &flags->validation},
        {"val-split", "X", "The share to hold out if there is none (0.1)", .real = &flags->validation_share,
         .high = 0.9},
        {"limit", "N", "Use N training examples: the first, unless they are sorted", .integer = &flags->limit,
         .low = 1},
        {"classes", NULL, "The targets are classes (by default, the data tells)", .flag = &raw->classes},
        {"out", "MODEL", "The model file, saved with the run's state after each epoch", .text = &train->out},
        {"resume", NULL, "Go on from --out if it exists", .flag = &train->resume},
        {"save-every", "SECONDS", "Also save within an epoch (600)", .real = &train->checkpoint_seconds, .low = 0.001},
        {"report", "FILE.html", "A page with curves and mistakes, updated while training", .text = &train->report},
        {"epochs", "N", "Passes over the data (12; more for a small table)", .integer = &train->epochs, .low = 1,
         .high = 1e6},
        {"batch", "N", "Examples in a step (128; fewer for small sets and large images)", .integer = &train->batch,
         .low = 1},
        {"seed", "N", "For initial weights, order, splitting and augmentation (0)", .integer = &raw->seed},
        {"optimizer", "NAME", "adamw (default), adam, sgd, nesterov, adagrad, rmsprop or adadelta",
         .text = &train->optimizer},
        {"lr", "X", "The peak learning rate (0.005 for adamw; less for large nets)", .real = &train->rate,
         .low = 1e-30},
        {"schedule", "NAME", "one-cycle (default), constant, step, exponential or cosine", .text = &train->schedule},
        {"schedule-epochs", "X", "The schedule's period", .real = &train->schedule_epochs, .low = 1e-6},
        {"schedule-factor", "X", "Its factor for each period (step 0.1, exponential 0.9)",
         .real = &train->schedule_factor},
        {"warmup", "N", "Updates over which the rate is phased in", .integer = &raw->warmup, .high = INT32_MAX},
        {"momentum", "X", "Or Adam's first beta (0.9; rmsprop 0)", .real = &set[TN_MOMENTUM], .high = 1},
        {"square-decay", "X", "Of the mean square: Adam's second beta", .real = &set[TN_SQUARE_DECAY], .high = 1},
        {"epsilon", "X", "The optimiser's epsilon", .real = &set[TN_EPSILON]},
        {"weight-decay", "X", "(0.01 for adamw, else 0)", .real = &set[TN_WEIGHT_DECAY]},
        {"l1-decay", "X", "Pulls weights towards 0 by their sign", .real = &set[TN_L1_DECAY]},
        {"clip-norm", "X", "Limit the norm of all gradients together", .real = &set[TN_CLIP_NORM]},
        {"clip-value", "X", "Limit each element of a gradient", .real = &set[TN_CLIP_VALUE]},
        {"accumulate", "N", "Average N batches into each update", .integer = &raw->accumulate, .low = 1, .high = 1e6},
        {"smoothing", "X", "Label smoothing", .real = &train->smoothing, .high = 1},
        {"class-weights", "LIST", "balanced, or such as fraud=20,ok=1", .text = &train->class_weights},
        {"freeze", "PATTERN", "Don't train these, such as conv1 or 'layer*'; may be repeated",
         .repeated = &flags->freeze},
        {"train-only", "PATTERN", "Train only these, such as fc; may be repeated", .repeated = &flags->train_only},
        {"init", "NAME", "Initial weights: xavier_uniform, kaiming_normal, orthogonal, ...", .text = &raw->init},
        {"ensemble", "N", "Train N copies, and average their predictions", .integer = &raw->members, .low = 1,
         .high = 256},
        {"augment", "NAME", "none, light or strong (light for --pretrained, else none)", .text = &train->augment},
        {"crop-area", "X", "Augment: random crops keep at least this share of the area", .real = &train->crop_area,
         .high = 1},
        {"rotate", "DEGREES", "Augment: turn images by up to this much either way", .real = &train->rotate,
         .high = 180},
        {"color", "X", "Augment: vary brightness, contrast and saturation by this share", .real = &train->color,
         .high = 1},
        {"erase", "X", "Augment: erase a rectangle in this share of the images", .real = &train->erase, .high = 1},
        {"mixup", "ALPHA", "Augment: blend pairs of images and their targets", .real = &train->mixup, .high = 100},
        {"cutmix", "ALPHA", "Augment: paste in a patch of another image", .real = &train->cutmix, .high = 100},
        {"shift", "N", "Augment: move images by up to N pixels", .integer = &train->shift, .high = 1e6},
        {"flip", NULL, "Augment: mirror half of the images", .flag = &train->flip},
        {"no-shuffle", NULL, "Keep the examples in their order", .flag = &train->in_order},
        {"stream", NULL, "Read batches as needed, even if the set fits on the device", .flag = &train->stream},
        {"cache", "GB", "Memory for decoded pictures (a quarter of the machine's)", .real = &train->cache},
        {"disk-cache", "GB", "Disk for those that don't fit (0)", .real = &train->disk_cache},
        {"keep-best", NULL, "End with the epoch that validates best", .flag = &train->keep_best},
        {"patience", "N", "Also stop after N epochs without a better one", .integer = &train->patience, .low = 1},
        {"bf16-gradients", NULL, "Halve what MPI ranks send each other", .flag = &train->bf16_gradients},
        {"independent", NULL, "Train alone, even as one of a launcher's tasks", .flag = &flags->independent},
        {0}};
    Option input_options[INPUT_OPTION_COUNT];
    list_input_options(&flags->inputs, input_options);
    const Usage usage = {
        .synopsis = "--data DATA [--pretrained NAME | --net NET] [options]",
        .details = "The input's shape and the classes come from the data. Ctrl-C saves and stops.\n"
                   "Without --net, one is chosen to suit the data, and its best epoch is kept.\n"
                   "Built-in nets: lenet, go, alexnet, vgg16, resnet18, resnet50, mobilenet_v2,\n"
                   "efficientnet_b0, convnext_tiny, vit_b_16, bert.",
        .examples = "tenon train --pretrained timm/resnet18.a1_in1k --data photos --out model.safetensors\n"
                    "tenon train --net lenet --data fashion-mnist --out model.safetensors --report report.html\n"
                    "tenon train --net 16c3z-bn-relu-mp2-32c3z-bn-relu-gap-3n --data photos --image-size 64 --flip\n"
                    "tenon train --net resnet18 --weights resnet18.safetensors --data photos --epochs 3\n"
                    "tenon train --data houses.csv --target price --regression\n"
                    "mpirun -n 4 tenon train --net resnet18 --data cifar10 --batch 512",
        .options = options,
        .more_options = input_options};
    return cli_parse(cli, &usage);
}

static bool is_among(const char *word, const char *list) {
    size_t length = strlen(word);
    for (const char *next = list; *next; next += strcspn(next, " ") + (strchr(next, ' ') != NULL))
        if (strcspn(next, " ") == length && strncmp(next, word, length) == 0)
            return true;
    return false;
}

static bool check_choice(Cli *cli, const char *option, const char *given, const char *choices) {
    return !given || is_among(given, choices) ||
           !cli_usage_error(cli, "--%s is one of these, and not '%s': %s", option, given, choices);
}

static bool is_data(const TrainFlags *flags, const char *path) {
    return same_file(path, flags->data) || same_file(path, flags->validation);
}

static const char *find_conflict(const TrainFlags *flags, const RawFlags *raw) {
    const tn_train_options *train = &flags->train;
    if (!flags->data)
        return "--data is needed";
    if (flags->pretrained && flags->net)
        return "--pretrained and --net exclude each other";
    if (train->resume && !train->out)
        return "--resume needs --out, the file to go on from";
    if (flags->inputs.regression && raw->classes)
        return "--regression and --classes exclude each other";
    if (is_data(flags, train->out) || same_file(train->out, train->report))
        return "--out would overwrite the data or the report";
    if (is_data(flags, train->report) || same_file(train->report, flags->net) ||
        same_file(train->report, flags->inputs.weights))
        return "--report would overwrite the data, the net or its weights";
    return NULL;
}

/* To the library, 0 is the default and a negative number is none. */
static double amount(double given) {
    return isnan(given) ? 0 : given == 0 ? -1 : given;
}

bool parse_train_flags(Cli *cli, TrainFlags *flags) {
    *flags = (TrainFlags){.validation_share = 0.1, .train = {.size = sizeof flags->train, .settings = flags->settings}};
    RawFlags raw = {0};
    tn_train_options *train = &flags->train;
    double *const amounts[] = {&train->cache, &train->crop_area, &train->rotate, &train->color,
                               &train->erase, &train->mixup,     &train->cutmix};
    for (size_t i = 0; i < sizeof amounts / sizeof *amounts; i++)
        *amounts[i] = NAN;
    for (int i = 0; i < FLAG_SETTINGS; i++)
        raw.settings[i] = NAN;
    if (!parse_options(cli, flags, &raw) || !check_input_flags(cli, &flags->inputs, TN_DATA_TRAIN) ||
        !check_choice(cli, "optimizer", flags->train.optimizer, "adamw adam sgd nesterov adagrad rmsprop adadelta") ||
        !check_choice(cli, "augment", flags->train.augment, "none light strong") ||
        !check_choice(cli, "schedule", flags->train.schedule, "one-cycle constant step exponential cosine"))
        return false;
    if (find_conflict(flags, &raw))
        return !cli_usage_error(cli, "%s", find_conflict(flags, &raw));
    if (flags->pretrained && !tn_is_pretrained(flags->pretrained))
        return !cli_usage_error(cli,
                                "--pretrained is timm/NAME, hf-hub:OWNER/NAME or a folder with a config.json, not '%s'",
                                flags->pretrained);
    if (!flags->net)
        flags->net = flags->pretrained ? flags->pretrained : "auto";
    if (raw.init && !tn_init_from_name(raw.init, &flags->model.init))
        return !cli_usage_error(
            cli, "--init is orthogonal, or xavier, kaiming or lecun with _uniform or _normal, not '%s'", raw.init);
    flags->model.seed = flags->train.seed = (uint64_t)raw.seed;
    for (size_t i = 0; i < sizeof amounts / sizeof *amounts; i++)
        *amounts[i] = amount(*amounts[i]);
    flags->model.members = (int)raw.members;
    flags->inputs.data.target_kind = flags->inputs.regression ? TN_TARGET_VALUES
                                     : raw.classes            ? TN_TARGET_CLASS
                                                              : TN_TARGET_NONE;
    raw.settings[TN_ACCUMULATE] = raw.accumulate ? (double)raw.accumulate : NAN;
    raw.settings[TN_WARMUP] = raw.warmup ? (double)raw.warmup : NAN;
    for (int i = 0; i < FLAG_SETTINGS; i++)
        if (!isnan(raw.settings[i]))
            flags->settings[flags->train.setting_count++] = (tn_setting_value){(tn_setting)i, raw.settings[i]};
    return true;
}
