/* What the ranks of tn_train must have alike, before any reads a checkpoint. */
#include "base/hash.h"
#include "base/integer.h"
#include "train/ranks/lockstep.h"
#include "train/run.h"

static uint64_t hash_net(const tn_model *model) {
    return hash_string(lockstep_hash_shapes(model->params),
                       model->architecture->import ? model->architecture->name : model->net);
}

static uint64_t hash_settings(const Run *run) {
    const tn_train_options *o = &run->options;
    const double numbers[] = {(double)o->epochs,   (double)o->batch,   (double)o->seed,   o->rate,
                              o->schedule_epochs,  o->schedule_factor, o->smoothing,      (double)o->shift,
                              (double)o->patience, run->schedule,      o->flip,           o->in_order,
                              o->keep_best,        o->resume,          o->bf16_gradients, o->out != NULL};
    const Augmentation *a = &run->augmentation;
    const double amounts[] = {a->crop_area, a->rotate, a->color, a->erase, a->mixup, a->cutmix, a->flip};
    uint64_t hash = hash_string(hash_bytes(run->model->options.seed, numbers, sizeof numbers), o->optimizer);
    hash = hash_bytes(hash, amounts, sizeof amounts);
    for (int64_t i = 0; i < o->setting_count; i++)
        hash = hash_bytes(hash_mix(hash, o->settings[i].setting), &o->settings[i].value, sizeof(double));
    return hash;
}

tn_status ranks_check_alike(Run *run) {
    if (tn_group_size(run->options.group) == 1)
        return TN_OK;
    const Trait traits[] = {{"training data", run->fingerprint},
                            {"validation data", run->validation ? data_fingerprint(run->context, run->validation) : 0},
                            {"nets", hash_net(run->model)},
                            {"settings", hash_settings(run)}};
    return lockstep_check(run->options.group, traits, COUNT_OF(traits), run->error);
}
