/* Keeps a run from destroying what it reads, or a good model. See "Files that are kept" in docs/training.md. */
#include "data/set.h"
#include "data/text/strings.h"
#include "train/run.h"

#include <math.h>

/* A run that ends with this many times its first loss has diverged, though its numbers are finite. */
#define DIVERGED_RATIO 100.0

/* An empty file, or one of the kind that a run writes, is no data. */
static bool may_be_data(const char *path) {
    MappedFile file = {0};
    size_t length = strlen(REPORT_START);
    bool may_be = os_path_kind(path) == PATH_FILE && !os_map_file(path, &file, &(Error){0}) && file.size > 0 &&
                  (file.size < length || memcmp(file.data, REPORT_START, length) != 0) &&
                  !safetensors_recognize(file.data, file.size);
    os_unmap_file(&file);
    return may_be;
}

static void check_output(Run *run, const char *path, const char *format) {
    if (!path || run->error->status)
        return;
    if (may_be_data(path) && (set_holds_file(run->train, path) || set_holds_file(run->validation, path)))
        error_set(run->error, TN_ERROR_ARGUMENT, "writing %s would overwrite a file of the data; name another file",
                  path);
    else if (!model_check_output(run->model, path, format, format))
        atomic_file_discard(atomic_file_open(path, run->error));
}

/* One spelling for a file, which need not exist yet. */
static const char *resolved(Arena *arena, const char *path) {
    const char *real = os_real_path(arena, path), *name = path_name(path);
    const char *given = real ? NULL : arena_printf(arena, "%.*s.", (int)(name - path), path);
    const char *folder = given ? os_real_path(arena, given) : NULL;
    real = folder ? arena_printf(arena, "%s/%s", folder, name) : real;
    return real ? real : path;
}

tn_status outputs_check(Run *run) {
    const char *out = run->options.out, *report = run->options.report;
    if (!run_leads(run))
        return TN_OK;
    if (out && report && os_path_kind(out) != PATH_OTHER &&
        strcmp(resolved(&run->arena, out), resolved(&run->arena, report)) == 0)
        return error_set(run->error, TN_ERROR_ARGUMENT, "the report would overwrite the model: both are %s", out);
    check_output(run, out, FORMAT_SAVED);
    check_output(run, report, NULL);
    return run->error->status;
}

tn_status backup_weights(Run *run) {
    Backup *backup = &run->backup;
    backup->first_loss = NAN;
    if (!run->model->pretrained && !backup->resumed)
        return TN_OK;
    backup->host = tn_open("host");
    backup->weights = tn_params_create(backup->host, 0);
    tn_status status = backup->weights ? tn_params_copy(backup->weights, run->model->params) : TN_ERROR_MEMORY;
    return status ? error_out_of_memory(run->error) : TN_OK;
}

tn_status backup_out(Run *run) {
    Backup *backup = &run->backup;
    const char *out = run->options.out;
    backup->out_is_sound = run->loop.best_epoch || run->loop.progress.train_loss <= backup->first_loss;
    if (backup->is_settled)
        return TN_OK;
    backup->is_settled = true;
    if (!format_of_file(out))
        return TN_OK;
    /* A run that is killed and resumed many times must not leave a file each time. */
    const char *path = backup->resumed ? arena_printf(&run->arena, "%s.resumed-from", out)
                                       : os_free_name(&run->arena, out, "previous");
    if (!path)
        return error_out_of_memory(run->error);
    backup->path = os_copy_file(out, path, run->error) ? NULL : path;
    return run->error->status;
}

static bool have_same_contents(const char *first, const char *second) {
    MappedFile a = {0}, b = {0};
    bool same = !os_map_file(first, &a, &(Error){0}) && !os_map_file(second, &b, &(Error){0}) && a.size == b.size &&
                memcmp(a.data, b.data, a.size) == 0;
    os_unmap_file(&a);
    os_unmap_file(&b);
    return same;
}

static bool put_out_back(Run *run) {
    const char *out = run->options.out,
               *last = run->backup.out_is_sound ? os_free_name(&run->arena, out, "diverged") : NULL;
    if (last && !os_copy_file(out, last, &(Error){0}))
        context_notice(run->context, "the run's last checkpoint is kept as %s", last);
    if (os_copy_file(run->backup.path, out, &(Error){0}))
        return false;
    context_notice(run->context, "%s is as it was before this run", out);
    return true;
}

static bool copy_is_spare(Run *run, tn_status status) {
    const Backup *backup = &run->backup;
    if (status == TN_OK)
        return !(run->loop.progress.train_loss > DIVERGED_RATIO * backup->first_loss);
    if (status == TN_ERROR_NUMERIC)
        return put_out_back(run);
    return (backup->resumed && backup->out_is_sound) || (backup->resumed && status == TN_ERROR_INTERRUPTED) ||
           have_same_contents(backup->path, run->options.out);
}

void backup_settle(Run *run) {
    Backup *backup = &run->backup;
    Error cause = *run->error;
    if (backup->path && copy_is_spare(run, cause.status))
        os_remove(backup->path);
    else if (backup->path)
        context_notice(run->context, "%sthe model that was at %s is kept as %s",
                       cause.status ? "" : "the loss has grown a hundredfold, so ", run->options.out, backup->path);
    if (backup->weights && cause.status == TN_ERROR_NUMERIC) {
        error_clear(run->error);
        tn_params_copy(run->model->params, backup->weights);
        *run->error = cause;
    }
    tn_params_free(backup->weights);
    if (backup->host)
        tn_close(backup->host);
}
