/* Keeps ranks in step: the same run at the start, and the same weights after each epoch. */
#include "base/hash.h"
#include "base/integer.h"
#include "train/run.h"

#include <stdlib.h>

static uint64_t hash_net(const tn_model *model) {
    uint64_t hash = hash_string(0, model->architecture->import ? model->architecture->name : model->net);
    for (int i = 0; i < tn_params_count(model->params); i++) {
        tn_array *array = tn_params_array(model->params, i);
        hash = hash_string(hash_string(hash, tn_params_name(model->params, i)), dims_text(tn_shape(array)).text);
        hash = hash_mix(hash_mix(hash, tn_type(array)), tn_params_learns(model->params, i));
    }
    return hash;
}

static uint64_t hash_settings(const Run *run) {
    const tn_train_options *o = &run->options;
    const double numbers[] = {(double)o->epochs,   (double)o->batch,   (double)o->seed,   o->rate,
                              o->schedule_epochs,  o->schedule_factor, o->smoothing,      (double)o->shift,
                              (double)o->patience, run->schedule,      o->flip,           o->in_order,
                              o->keep_best,        o->resume,          o->bf16_gradients, o->out != NULL};
    uint64_t hash = hash_string(hash_bytes(run->model->options.seed, numbers, sizeof numbers), o->optimizer);
    for (int64_t i = 0; i < o->setting_count; i++)
        hash = hash_bytes(hash_mix(hash, o->settings[i].setting), &o->settings[i].value, sizeof(double));
    return hash;
}

tn_status ranks_check_alike(Run *run) {
    static const char *const parts[] = {"training data", "validation data", "nets", "settings"};
    tn_group *group = run->options.group;
    if (tn_group_size(group) == 1)
        return TN_OK;
    uint64_t validation = run->validation ? data_fingerprint(run->context, run->validation) : 0;
    const uint64_t own[] = {run->fingerprint, validation, hash_net(run->model), hash_settings(run)};
    uint64_t first[COUNT_OF(own)];
    double differing[COUNT_OF(own)];
    memcpy(first, own, sizeof own);
    group_broadcast(group, first, sizeof first, run->error);
    for (int i = 0; i < COUNT_OF(own); i++)
        differing[i] = own[i] != first[i];
    group_sum(group, differing, COUNT_OF(own), TN_F64, run->error);
    for (int i = 0; i < COUNT_OF(own); i++)
        if (differing[i] > 0)
            error_set(run->error, TN_ERROR_ARGUMENT,
                      "the ranks have different %s: %d of %d differ from rank 0" APART_HINT, parts[i],
                      (int)differing[i], tn_group_size(group));
    return group_share_error(group, run->error);
}

static void copy_array(Run *run, tn_array *array) {
    size_t bytes = (size_t)tn_size(array) * tn_dtype_size(tn_type(array));
    void *data = malloc(bytes + 1);
    if (!data)
        error_out_of_memory(run->error);
    else if (run_leads(run))
        tn_read(array, data, bytes);
    if (!run->error->status && !group_broadcast(run->options.group, data, bytes, run->error) && !run_leads(run))
        tn_write(array, data, bytes);
    free(data);
}

tn_status ranks_copy_weights(Run *run) {
    const tn_params *params = run->model->params;
    for (int i = 0; tn_group_size(run->options.group) > 1 && i < tn_params_count(params) && !run->error->status; i++)
        if (tn_params_role(params, i) != TN_ROLE_STATE)
            copy_array(run, tn_params_array(params, i));
    return run->error->status;
}
