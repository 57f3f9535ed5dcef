/* Settings that train well when the user gives none. */
#include "base/integer.h"
#include "model/timm/timm.h"
#include "nn/optimizers/optimizer.h"
#include "train/run.h"

#include <math.h>
#include <string.h>

/* The share of a pretrained model's run in which only its head learns. */
#define FROZEN_SHARE 0.25

enum {
    USUAL_EPOCHS = 12,
    MAX_EPOCHS = 1000000,
    LARGE_IMAGE = 3 * 128 * 128,
    MIN_BATCHES = 8,      /* in an epoch */
    TABLE_UPDATES = 1000, /* a small table needs more epochs to get this many */
    MAX_TABLE_EPOCHS = 200,
    AUTOMATIC_UPDATES = 2000,
    AUTOMATIC_TABLE_EPOCHS = 40,
    WEIGHTED_EPOCH_DECAY = 40,
    BATCH_TOKENS = 8192
};

int64_t count_trainable(const tn_params *params) {
    int64_t count = 0;
    for (int i = 0; i < tn_params_count(params); i++)
        count += tn_params_learns(params, i) ? tn_size(tn_params_array(params, i)) : 0;
    return count;
}

int64_t batch_for_tokens(const tn_data *data) {
    int64_t tokens = 1;
    const tn_part *part;
    for (int i = 0; (part = tn_data_part(data, i)); i++)
        if (part->dtype == TN_I32 || part->dtype == TN_I64)
            tokens = max64(tokens, dims_product(&part->shape, 0, part->shape.count));
    return max64(BATCH_TOKENS / tokens, 1);
}

static int64_t default_batch(const tn_data *data) {
    int64_t batch = example_values(data) >= LARGE_IMAGE ? 32 : 128;
    while (batch > 8 && tn_data_count(data) < MIN_BATCHES * batch)
        batch /= 2;
    return min64(batch, batch_for_tokens(data));
}

/* The automatic net can afford more, since it keeps its best epoch. */
static int64_t default_epochs(const tn_model *model, const tn_data *data, int64_t batch) {
    if (model->is_automatic)
        return clamp64(AUTOMATIC_UPDATES / ceil_div(tn_data_count(data), batch),
                       tn_data_shape(data).count == 1 ? AUTOMATIC_TABLE_EPOCHS : USUAL_EPOCHS, MAX_TABLE_EPOCHS);
    if (tn_data_shape(data).count != 1 || has_parts(data))
        return USUAL_EPOCHS;
    return clamp64(TABLE_UPDATES / ceil_div(tn_data_count(data), batch), USUAL_EPOCHS, MAX_TABLE_EPOCHS);
}

/* Larger nets take smaller steps. */
static double default_rate(const Run *run) {
    static const struct {
        const char *optimizer;
        double rate;
    } small_net_rates[] = {{"sgd", 0.05}, {"nesterov", 0.05}, {"adagrad", 0.05}, {"rmsprop", 0.002}};
    if (strcmp(run->options.optimizer, "adadelta") == 0)
        return 1;
    double rate = 0.005;
    for (int i = 0; i < COUNT_OF(small_net_rates); i++)
        if (strcmp(run->options.optimizer, small_net_rates[i].optimizer) == 0)
            rate = small_net_rates[i].rate;
    if (timm_family(run->model)) /* this is the head's */
        return rate;
    int64_t size = count_trainable(run->model->params);
    return rate / (size <= 1000000 ? 1 : size <= 30000000 ? 5 : 20);
}

static tn_status choose_schedule(Run *run) {
    static const char *const names[] = {[TN_SCHEDULE_CONSTANT] = "constant",
                                        [TN_SCHEDULE_STEP] = "step",
                                        [TN_SCHEDULE_EXPONENTIAL] = "exponential",
                                        [TN_SCHEDULE_COSINE] = "cosine",
                                        [TN_SCHEDULE_ONE_CYCLE] = "one-cycle"};
    tn_train_options *options = &run->options;
    int found = options->schedule ? 0 : TN_SCHEDULE_ONE_CYCLE;
    while (options->schedule && found < COUNT_OF(names) && strcmp(options->schedule, names[found]) != 0)
        found++;
    if (found == COUNT_OF(names))
        return error_set(run->error, TN_ERROR_ARGUMENT,
                         "the schedule is one-cycle, constant, step, exponential or cosine, not '%s'",
                         options->schedule);
    run->schedule = (tn_schedule)found;
    options->schedule = names[found];
    bool stepwise = found == TN_SCHEDULE_STEP, exponential = found == TN_SCHEDULE_EXPONENTIAL;
    if (options->schedule_epochs == 0)
        options->schedule_epochs = exponential ? 1 : (double)options->epochs / (stepwise ? 3 : 1);
    if (options->schedule_factor == 0)
        options->schedule_factor = stepwise ? 0.1 : exponential ? 0.9 : 0;
    return TN_OK;
}

static bool is_size(double value) {
    return value >= 0 && isfinite(value);
}

static const char *find_fault(const Run *run) {
    const tn_train_options *options = &run->options;
    if (options->epochs < 0 || options->epochs > MAX_EPOCHS)
        return "the number of epochs is at most 1000000, and not negative";
    if (options->batch < 0 || options->shift < 0 || options->patience < 0 || !is_size(options->rate) ||
        !is_size(options->schedule_epochs) || !is_size(options->schedule_factor) ||
        !is_size(options->checkpoint_seconds) || isnan(options->cache) || isnan(options->disk_cache))
        return "a training option is negative or not finite";
    if (options->setting_count < 0 || (options->setting_count && !options->settings))
        return "the optimiser's settings are missing";
    if ((options->keep_best || options->patience) && !run->validation)
        return "keeping the best model and stopping early need a validation set";
    if (options->resume && !options->out)
        return "resuming needs the file to resume from";
    return NULL;
}

tn_status run_choose_defaults(Run *run) {
    tn_train_options *options = &run->options;
    if (find_fault(run))
        return error_set(run->error, TN_ERROR_ARGUMENT, "%s", find_fault(run));
    if (augmentation_choose(&run->augmentation, options, run->model, run->train))
        return run->error->status;
    options->batch = min64(options->batch ? options->batch : default_batch(run->train), tn_data_count(run->train));
    options->epochs = options->epochs ? options->epochs : default_epochs(run->model, run->train, options->batch);
    /* A cycle gains most at its end, so only a long wait shows that the net is overfitting. */
    if (run->model->is_automatic && run->validation && !options->patience && !options->keep_best)
        options->patience = ceil_div(options->epochs, 2);
    options->keep_best |= options->patience > 0;
    options->optimizer = options->optimizer ? options->optimizer : "adamw";
    options->rate = options->rate > 0 ? options->rate : default_rate(run);
    options->checkpoint_seconds = options->checkpoint_seconds > 0 ? options->checkpoint_seconds : 600;
    return choose_schedule(run);
}

/* The first gradients through an untrained head would spoil what the body knows. */
static void spare_body(const Run *run, tn_optimizer *optimizer, double updates) {
    const TimmFamily *family = timm_family(run->model);
    if (!family || !optimizer)
        return;
    optimizer->head = family->head;
    optimizer->body_share = family->body_share;
    optimizer->frozen_updates = floor(fmin(FROZEN_SHARE * updates, INT32_MAX));
}

/* The default net soon learns a table's few weighted rows by heart. This decay forgets in as many epochs whatever the
 * number of rows. */
static void decay_for_class_weights(const Run *run, tn_optimizer *optimizer, int64_t batch) {
    bool is_table = run->model->is_automatic && run->model->shape.count == 1;
    double decay = WEIGHTED_EPOCH_DECAY / (double)ceil_div(tn_data_count(run->train), batch);
    if (is_table && run->class_weights && strcmp(run->options.optimizer, "adamw") == 0)
        tn_optimizer_set(optimizer, TN_WEIGHT_DECAY, fmin(decay, 1));
}

tn_optimizer *run_create_optimizer(const Run *run, int64_t batch) {
    const tn_train_options *options = &run->options;
    tn_optimizer *optimizer = tn_optimizer_create(run->model->params, options->optimizer, options->rate);
    double updates = options->schedule_epochs * (double)ceil_div(tn_data_count(run->train), batch), accumulated = 1;
    if (strcmp(options->optimizer, "sgd") == 0)
        tn_optimizer_set(optimizer, TN_MOMENTUM, 0.9);
    decay_for_class_weights(run, optimizer, batch);
    for (int64_t i = 0; i < options->setting_count; i++) {
        tn_setting_value given = options->settings[i];
        if (!tn_optimizer_set(optimizer, given.setting, given.value) && given.setting == TN_ACCUMULATE)
            accumulated = fmax(given.value, 1);
    }
    tn_optimizer_set_schedule(optimizer, run->schedule, llround(fmin(fmax(updates / accumulated, 1), INT32_MAX)),
                              options->schedule_factor);
    spare_body(run, optimizer, (double)(options->epochs * ceil_div(tn_data_count(run->train), batch)) / accumulated);
    return optimizer;
}
