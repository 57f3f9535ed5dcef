/* One pass through a net: its mode, its examples, and the updates that wait for a step. */
#include "base/hash.h"
#include "nn/check.h"
#include "nn/params.h"

#include <stdlib.h>

static void drop_updates(Pass *pass) {
    for (int i = 0; i < pass->update_count; i++) {
        tn_release(pass->updates[i].target);
        tn_release(pass->updates[i].value);
    }
    free(pass->updates);
    pass->updates = NULL;
    pass->update_count = 0;
}

static void replace(tn_array **held, tn_array *array) {
    tn_keep(array);
    tn_release(*held);
    *held = array;
}

void tn_params_begin(tn_params *params, bool training) {
    if (!params)
        return;
    drop_updates(&params->pass);
    tn_params_set_examples(params, NULL, NULL);
    params->pass = (Pass){.training = training};
}

bool tn_params_training(const tn_params *params) {
    return params && params->pass.training;
}

void tn_params_set_examples(tn_params *params, tn_array *ids, tn_array *mask) {
    if (!params || (ids && !nn_has_rank("params_set_examples", ids, 1, 1, "[batch]")) ||
        (mask && !nn_has_rank("params_set_examples", mask, 1, 1, "[batch]")))
        return;
    replace(&params->pass.ids, ids);
    replace(&params->pass.mask, mask);
}

tn_array *params_mask(const tn_params *params, int64_t count) {
    return tn_dim(params->pass.mask, 0) == count ? params->pass.mask : NULL;
}

tn_array *tn_params_keys(tn_params *params, int64_t count) {
    if (!params)
        return NULL;
    tn_context *context = params->context;
    tn_array *runs = params_state(params, "random.step", "", TN_I32, TN_NO_DIMS, 0);
    if (tn_params_update(params, runs, tn_add_scalar(runs, 1)) != TN_OK)
        return NULL;
    double stream = (double)(hash_mix(params->seed, params->pass.draws++) >> 33);
    tn_array *ids = params->pass.ids;
    if (!ids || tn_dim(ids, 0) != count)
        ids = tn_arange(context, TN_I32, count);
    return tn_random_key(tn_random_key(tn_full(context, TN_I32, TN_NO_DIMS, stream), runs), ids);
}

static Update *update_of(const Pass *pass, const tn_array *target) {
    for (int i = 0; i < pass->update_count; i++)
        if (pass->updates[i].target == target)
            return &pass->updates[i];
    return NULL;
}

tn_array *params_pending(const tn_params *params, tn_array *target) {
    const Update *update = update_of(&params->pass, target);
    return update ? update->value : target;
}

tn_status tn_params_update(tn_params *params, tn_array *target, tn_array *value) {
    if (!params || !value || !tn_is_stored(target)) {
        nn_fail(tn_params_context(params), "params_update: needs a stored target and a value");
        return TN_ERROR_ARGUMENT;
    }
    if (params_is_frozen(params, target))
        return TN_OK;
    Pass *pass = &params->pass;
    Update *update = update_of(pass, target);
    if (!update) {
        Update *updates = realloc(pass->updates, ((size_t)pass->update_count + 1) * sizeof *updates);
        if (!updates)
            return error_out_of_memory(context_error(params->context));
        pass->updates = updates;
        update = &updates[pass->update_count++];
        *update = (Update){tn_keep(target), NULL};
    }
    replace(&update->value, value);
    return TN_OK;
}

tn_status tn_params_commit(tn_params *params, tn_step *step) {
    if (!params || !step) {
        nn_fail(tn_params_context(params), "params_commit: a null handle was given for the step");
        return TN_ERROR_ARGUMENT;
    }
    tn_status status = TN_OK;
    for (int i = 0; status == TN_OK && i < params->pass.update_count; i++)
        status = tn_step_assign(step, params->pass.updates[i].target, params->pass.updates[i].value);
    drop_updates(&params->pass);
    return status;
}
