/* A checkpoint is a model file with the run's state beside the weights. See docs/model-format.md. */
#include "data/set.h"
#include "train/run.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LATEST RESERVED_PREFIX "latest."
#define STATE RESERVED_PREFIX "state."
#define OPTIMIZER RESERVED_PREFIX "optimizer."
#define SUMS RESERVED_PREFIX "sums"
#define HISTORY RESERVED_PREFIX "history"

enum { RECORD_VALUES = sizeof(EpochRecord) / sizeof(double) };

/* What a resumed run must share with the first, as an object of strings. */
static cJSON *describe_identity(const Run *run) {
    char seed[24], data[24];
    snprintf(seed, sizeof seed, "%" PRIu64, run->options.seed);
    snprintf(data, sizeof data, "%016" PRIx64, run->fingerprint);
    cJSON *identity = cJSON_CreateObject();
    if (json_add_printed(identity, "examples", json_real((double)tn_data_count(run->train))) &&
        json_add(identity, "data", cJSON_CreateString(data)) &&
        json_add_printed(identity, "batch", json_real((double)run->options.batch)) &&
        json_add(identity, "optimizer", cJSON_CreateString(run->options.optimizer)) &&
        json_add(identity, "seed", cJSON_CreateString(seed)))
        return identity;
    cJSON_Delete(identity);
    return NULL;
}

static void write_state(Run *run, const float *sums, TensorWriter *writer) {
    const tn_params *params = run->model->params;
    cJSON *training = describe_identity(run);
    writer->failed |= !json_add(training, "epochs", json_real((double)run->options.epochs)) ||
                      !json_add(training, "epoch", json_real((double)run->loop.epoch)) ||
                      !json_add(training, "step", json_real((double)run->loop.step)) ||
                      !json_add(training, "best_epoch", json_real((double)run->loop.best_epoch));
    writer->failed |= run->train->is_stratified && !json_add(training, "stratified", cJSON_CreateTrue());
    writer->failed |= !json_add_printed(writer->metadata, "training", training);
    if (run->loop.best_epoch)
        params_write(params, LATEST, false, writer);
    for (int i = 0; i < tn_params_count(params); i++)
        if (tn_params_role(params, i) == TN_ROLE_STATE)
            tensor_writer_add_array(writer, STATE, tn_params_name(params, i), tn_params_array(params, i));
    params_write(tn_optimizer_state(run->steps.optimizer), OPTIMIZER, true, writer);
    tensor_writer_add_data(writer, SUMS, TN_F32, 2 * run->options.batch, sums);
    tensor_writer_add_data(writer, HISTORY, TN_F64, RECORD_VALUES * run->loop.epoch, run->loop.history);
}

tn_status checkpoint_save(Run *run) {
    float *sums = calloc(2 * (size_t)run->options.batch, sizeof *sums);
    if (!sums)
        return error_out_of_memory(run->error);
    bool gathered = steps_read_sums(run, sums) == TN_OK;
    if (gathered && run_leads(run) && !backup_out(run)) {
        TensorWriter writer;
        tensor_writer_start(&writer);
        model_write(run->model, run->loop.best_epoch ? run->best : run->model->params, &writer);
        write_state(run, sums, &writer);
        tensor_writer_save(&writer, run->context, run->options.out);
    }
    free(sums);
    /* This also keeps the others from exiting, and so ending the job, while the first rank writes. */
    return gathered ? group_share_error(run->options.group, run->error) : run->error->status;
}

/* A file that can't be read is left to the run to report. */
static bool began_with_plain_split(const char *path) {
    TensorFile file = {0};
    Error ignored = {0};
    cJSON *training = tensor_file_open(&file, path, &ignored) ? NULL : parse_metadata(&file, "training", &ignored);
    bool plain = training && !cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(training, "stratified"));
    cJSON_Delete(training);
    tensor_file_close(&file);
    return plain;
}

tn_status tn_train_split(const tn_data *data, double fraction, const tn_train_options *options, tn_data **rest,
                         tn_data **held_out) {
    tn_train_options run = {0};
    if (!data || copy_versioned(&run, sizeof run, options, context_error(data->context)))
        return TN_ERROR_ARGUMENT;
    bool plain = tn_data_target_kind(data) != TN_TARGET_CLASS ||
                 (run.resume && run.out && tn_group_rank(run.group) == 0 && os_path_kind(run.out) == PATH_FILE &&
                  began_with_plain_split(run.out));
    if (run.resume && group_broadcast(run.group, &plain, sizeof plain, context_error(data->context)))
        return tn_error(data->context);
    return (plain ? tn_data_split : set_split_by_class)(data, fraction, run.seed, rest, held_out);
}

/* Only the first rank's machine need have the file. */
static tn_status fetch(Run *run, Checkpoint *checkpoint) {
    tn_group *group = run->options.group;
    TensorFile *file = &checkpoint->file;
    if (run_leads(run) && os_path_kind(run->options.out) != PATH_MISSING)
        tensor_file_open(file, run->options.out, run->error);
    uint64_t size = file->mapping.size;
    if (group_share_error(group, run->error) || group_broadcast(group, &size, sizeof size, run->error) || size == 0)
        return run->error->status;
    if (run_leads(run))
        return group_broadcast(group, (void *)file->mapping.data, (size_t)size, run->error);
    checkpoint->received = malloc((size_t)size);
    if (!checkpoint->received)
        return error_out_of_memory(run->error);
    if (group_broadcast(group, checkpoint->received, (size_t)size, run->error))
        return run->error->status;
    return tensor_file_parse(file, checkpoint->received, (size_t)size, run->error);
}

static tn_status check_same(Run *run, const char *key, const char *then, const char *now) {
    const char *advice = "to start a new run from its weights, give it as the net";
    if (then && strcmp(then, now) == 0)
        return TN_OK;
    if (strcmp(key, "data") == 0)
        return error_set(run->error, TN_ERROR_ARGUMENT,
                         "it was trained on other data, or on this data read in another way; %s", advice);
    return error_set(run->error, TN_ERROR_ARGUMENT, "it was trained with %s %s, and this run has %s; %s", key,
                     then ? then : "unknown", now, advice);
}

/* A checkpoint's limit may have taken the first examples of sorted data. */
static void follow_limit(Run *run, const cJSON *training) {
    const char *then = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(training, "data"));
    uint64_t wanted = then ? strtoull(then, NULL, 16) : run->fingerprint;
    if (!run->train->leading || wanted == run->fingerprint)
        return;
    set_swap_leading(run->train);
    run->takes_leading = true;
    run->fingerprint = data_fingerprint(run->context, run->train);
    if (run->fingerprint == wanted)
        context_notice(run->context, "this run began on the first %lld examples, and goes on with those",
                       (long long)tn_data_count(run->train));
}

static tn_status check_identity(Run *run, const cJSON *training) {
    follow_limit(run, training);
    cJSON *identity = describe_identity(run);
    if (!identity)
        return error_out_of_memory(run->error);
    for (const cJSON *item = identity->child; item; item = item->next)
        check_same(run, item->string, cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(training, item->string)),
                   item->valuestring);
    cJSON_Delete(identity);
    return run->error->status;
}

static const Tensor *find_tensor(const TensorFile *file, const char *prefix, const char *name) {
    Arena arena = {0};
    const char *full_name = arena_printf(&arena, "%s%s", prefix, name);
    const Tensor *tensor = full_name ? tensor_file_find(file, full_name) : NULL;
    arena_free(&arena);
    return tensor;
}

/* Fills either the state entries of a set or the others. State that the file lacks starts afresh: a setting may have
 * been added since. */
static tn_status load_entries(Run *run, const TensorFile *file, const char *prefix, tn_params *params, bool state) {
    for (int i = 0; i < tn_params_count(params) && !run->error->status; i++) {
        const Tensor *tensor = find_tensor(file, prefix, tn_params_name(params, i));
        if ((tn_params_role(params, i) == TN_ROLE_STATE) != state || (!tensor && state))
            continue;
        if (!tensor || !entry_fits(&params->entries[i], tensor))
            return error_set(run->error, TN_ERROR_FORMAT, "it lacks the tensor '%s%s', of shape %s", prefix,
                             tn_params_name(params, i), dims_text(tn_shape(tn_params_array(params, i))).text);
        entry_load(&params->entries[i], tensor);
    }
    return run->error->status;
}

static bool has_values(const Tensor *tensor, tn_dtype dtype, int64_t count) {
    return tensor && tensor->readable && tensor->dtype == dtype && dims_equal(tensor->shape, TN_DIMS(count));
}

static bool read_count(const cJSON *training, const char *key, int64_t *count) {
    return json_count(cJSON_GetObjectItemCaseSensitive(training, key), count);
}

static tn_status restore_position(Run *run, const TensorFile *file, const cJSON *training) {
    const Tensor *history = tensor_file_find(file, HISTORY);
    int64_t epochs;
    if (!read_count(training, "epochs", &epochs) || !read_count(training, "epoch", &run->loop.epoch) ||
        !read_count(training, "step", &run->loop.step) || !read_count(training, "best_epoch", &run->loop.best_epoch) ||
        run->loop.step > run->loop.progress.steps || run->loop.best_epoch > run->loop.epoch ||
        !has_values(history, TN_F64, RECORD_VALUES * run->loop.epoch) ||
        !has_values(tensor_file_find(file, SUMS), TN_F32, 2 * run->options.batch))
        return error_set(run->error, TN_ERROR_FORMAT, "its training state is damaged");
    for (int64_t i = 0; i < run->loop.epoch; i++) {
        EpochRecord record;
        memcpy(&record, (const char *)history->data + (size_t)i * sizeof record, sizeof record);
        if (loop_record(&run->loop, record))
            return run->error->status;
        run->loop.progress.train_loss = record.train_loss;
        run->loop.progress.train_accuracy = record.train_accuracy;
    }
    if (epochs != run->options.epochs && run->loop.epoch < run->options.epochs)
        context_notice(run->context, "the run was planned for %lld epochs; its schedule is now that of %lld",
                       (long long)epochs, (long long)run->options.epochs);
    return TN_OK;
}

static tn_status restore_weights(Run *run, const TensorFile *file) {
    tn_model *model = run->model;
    bool has_best = run->loop.best_epoch > 0;
    if (model_read_description(model, file) ||
        (model->plain_scores && model_fit_head(model, model->classes.count, false)))
        return run->error->status;
    tn_params *params = model->params;
    if (load_entries(run, file, "", params, false) ||
        (has_best && run->options.keep_best && tn_params_copy(run->best, params)))
        return run->error->status;
    run->loop.best_epoch = run->options.keep_best ? run->loop.best_epoch : 0;
    return has_best ? load_entries(run, file, LATEST, params, false) : TN_OK;
}

static tn_status restore(Run *run, Checkpoint *checkpoint) {
    const TensorFile *file = &checkpoint->file;
    if (model_check_version(file, run->error) ||
        check_same(run, "net", tensor_file_metadata(file, "net"), run->model->net))
        return run->error->status;
    cJSON *training = parse_metadata(file, "training", run->error);
    if (training && !check_identity(run, training) && !restore_position(run, file, training))
        restore_weights(run, file);
    else if (!run->error->status)
        error_set(run->error, TN_ERROR_ARGUMENT,
                  "it holds a model but no run; to train it further, give it as the net");
    cJSON_Delete(training);
    return run->error->status;
}

tn_status checkpoint_open(Run *run, Checkpoint *checkpoint) {
    if (!run->options.resume || fetch(run, checkpoint) || !checkpoint->file.header)
        return run->error->status;
    run->backup.resumed = true;
    return restore(run, checkpoint) ? error_prefix(run->error, "can't resume from %s", run->options.out) : TN_OK;
}

tn_status checkpoint_restore_state(Run *run, const Checkpoint *checkpoint) {
    const TensorFile *file = &checkpoint->file;
    if (!file->header)
        return TN_OK;
    const Tensor *tensor = tensor_file_find(file, SUMS);
    const float *sums = arena_copy(&run->arena, tensor->data, tensor->bytes);
    if (!sums)
        return error_out_of_memory(run->error);
    if (load_entries(run, file, STATE, run->model->params, true) ||
        load_entries(run, file, OPTIMIZER, tn_optimizer_state(run->steps.optimizer), true))
        return error_prefix(run->error, "can't resume from %s", run->options.out);
    return steps_write_sums(run, sums);
}

void checkpoint_close(Checkpoint *checkpoint) {
    tensor_file_close(&checkpoint->file);
    free(checkpoint->received);
    *checkpoint = (Checkpoint){0};
}
