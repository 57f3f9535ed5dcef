/* The views through which a run reads its sets, and the memory and disk that their decoded pictures may take. */
#include "base/number.h"
#include "data/set.h"
#include "data/source/store.h"
#include "train/run.h"

#include <math.h>

#define GIGABYTE 1e9
#define USUAL_MEMORY_SHARE 0.25
/* Random crops are taken from pictures this much larger, 256 for 224. More would need a filter against aliasing. */
#define CROP_MARGIN (8.0 / 7)

/* Checkpoints may go to the same disk, and would fail if the cache filled it. The cache itself reports a folder that
 * can't be written. */
static double spare_disk_bytes(void) {
    File *scratch = store_open_scratch(&(Error){0});
    double bytes = scratch ? file_free_bytes(scratch) / 2 : INFINITY;
    file_close(scratch);
    return bytes;
}

static CacheBudget choose_budget(const tn_train_options *options) {
    int ranks = tn_group_size(options->group);
    double usual = options->stream ? 0 : USUAL_MEMORY_SHARE * os_memory_bytes() / ranks;
    return (CacheBudget){options->cache == 0 ? usual : fmax(options->cache, 0) * GIGABYTE,
                         options->disk_cache > 0 ? fmin(options->disk_cache * GIGABYTE, spare_disk_bytes() / ranks)
                                                 : 0};
}

static void tell_of_shortfall(const Run *run) {
    int64_t count = tn_data_count(run->fed), room = picture_cache_room(run->fed->cache);
    if (room > 0 && room < count)
        context_notice(run->context,
                       "the cache holds %lld of %lld pictures, and the others are decoded in each epoch; all would "
                       "take %s GB (see --cache and --disk-cache, which uses at most half of the free space)",
                       (long long)room, (long long)count,
                       number_rounded((double)count * (double)shape_values(run->fed->shape) / GIGABYTE, 3).text);
}

static bool reads_again(const Run *run) {
    return run->options.epochs - run->loop.epoch > 1;
}

tn_status run_open_fed(Run *run) {
    run->budget = choose_budget(&run->options);
    run->fed = tn_data_subset(run->train, NULL, tn_data_count(run->train));
    if (run->fed && run->augmentation.crop_area > 0)
        set_enlarge_files(run->fed, CROP_MARGIN);
    if (run->fed && reads_again(run) && !run_is_resident(run) && !set_add_cache(run->fed, &run->budget))
        tell_of_shortfall(run);
    return run->error->status;
}

tn_status run_cache_validation(Run *run) {
    if ((!run->options.stream && inference_hold_data(&run->validator)) || run->validator.held_inputs ||
        !reads_again(run))
        return run->error->status;
    run->scored = tn_data_subset(run->validation, NULL, tn_data_count(run->validation));
    if (run->scored && !set_add_cache(run->scored, &run->budget))
        run->validator.data = run->scored;
    return run->error->status;
}
