#include "train/ranks/lockstep.h"

#include "api/context.h"
#include "base/hash.h"

#include <stdlib.h>

tn_status lockstep_check(tn_group *group, const Trait *traits, int count, Error *error) {
    for (int i = 0; i < count && tn_group_size(group) > 1; i++) {
        uint64_t first = traits[i].hash;
        group_broadcast(group, &first, sizeof first, error);
        double differing = traits[i].hash != first;
        group_sum(group, &differing, 1, TN_F64, error);
        if (differing > 0)
            error_set(error, TN_ERROR_ARGUMENT, "the ranks have different %s: %d of %d differ from rank 0" APART_HINT,
                      traits[i].name, (int)differing, tn_group_size(group));
    }
    return group_share_error(group, error);
}

uint64_t lockstep_hash_shapes(const tn_params *params) {
    uint64_t hash = 0;
    for (int i = 0; i < tn_params_count(params); i++) {
        tn_array *array = tn_params_array(params, i);
        hash = hash_string(hash_string(hash, tn_params_name(params, i)), dims_text(tn_shape(array)).text);
        hash = hash_mix(hash_mix(hash, tn_type(array)), tn_params_learns(params, i));
    }
    return hash;
}

static void copy_array(tn_group *group, tn_array *array, Error *error) {
    size_t bytes = (size_t)tn_size(array) * tn_dtype_size(tn_type(array));
    bool leads = tn_group_rank(group) == 0;
    void *data = malloc(bytes + 1);
    if (!data)
        error_out_of_memory(error);
    else if (leads)
        tn_read(array, data, bytes);
    if (!error->status && !group_broadcast(group, data, bytes, error) && !leads)
        tn_write(array, data, bytes);
    free(data);
}

tn_status lockstep_copy(tn_group *group, const tn_params *params) {
    Error *error = context_error(tn_params_context(params));
    for (int i = 0; tn_group_size(group) > 1 && i < tn_params_count(params) && !error->status; i++)
        if (tn_params_role(params, i) != TN_ROLE_STATE)
            copy_array(group, tn_params_array(params, i), error);
    return error->status;
}
