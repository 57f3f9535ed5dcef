/* Hands a run's outputs to the host while the run goes on. A restart of the device drops the taps; outputs are then
 * read the ordinary way, from the replayed run. */
#include "run/internal.h"

#include <stdlib.h>

static bool may_write(const Unit *unit, const Storage *storage) {
    for (int i = 0; unit->rung != RUNG_HOST && i < unit->kernel.arguments.count; i++)
        if (unit->kernel.arguments.at[i].buffer && unit->kernel.arguments.at[i].buffer->storage == storage)
            return true;
    return unit->rung == RUNG_HOST;
}

static Tap make_tap(const Executable *executable, Storage *storage) {
    Runtime *runtime = executable->runtime;
    Tap tap = {storage, executable->units.count - 1, NULL};
    while (tap.after_unit >= 0 && !may_write(&executable->units.at[tap.after_unit], storage))
        tap.after_unit--;
    /* A CPU's kernels and the receiver would only take turns on the same cores. */
    if (tap.after_unit >= 0 && runtime->target.is_cpu)
        tap.after_unit = executable->units.count - 1;
    if (tap.after_unit >= 0 && storage->memory.bytes <= (size_t)runtime->target.piece_bytes)
        tap.download = ocl_download_create(runtime->device, storage->memory.bytes);
    return tap;
}

static void make_taps(Executable *executable, Node *const *outputs, int count) {
    bool same = executable->tap_count == count;
    for (int i = 0; same && i < count; i++)
        same = executable->taps[i].storage == outputs[i]->storage;
    if (same || !executable->ready)
        return;
    taps_release(executable);
    executable->taps = calloc((size_t)count + 1, sizeof(Tap));
    for (int i = 0; executable->taps && i < count; i++)
        executable->taps[executable->tap_count++] = make_tap(executable, outputs[i]->storage);
}

void taps_start(const Executable *executable, int after_unit) {
    for (int i = 0; i < executable->tap_count; i++) {
        const Tap *tap = &executable->taps[i];
        if (tap->download && tap->after_unit == after_unit)
            ocl_download_start(executable->runtime->device, tap->download, tap->storage->memory.pieces[0]);
    }
}

void taps_release(Executable *executable) {
    for (int i = 0; i < executable->tap_count; i++)
        ocl_download_release(executable->runtime->device, executable->taps[i].download);
    free(executable->taps);
    executable->taps = NULL;
    executable->tap_count = 0;
}

static tn_status hand_over(Executable *executable, Storage *storage, int index, OutputReceiver receive, void *user) {
    OclDownload *download = index < executable->tap_count ? executable->taps[index].download : NULL;
    void *data = download ? ocl_download_wait(executable->runtime->device, download) : NULL;
    if (data)
        return receive(index, data, user);
    data = malloc(storage->memory.bytes + 1);
    tn_status status = data ? storage_read(storage, data) : error_out_of_memory(executable->runtime->error);
    if (!status)
        status = receive(index, data, user);
    free(data);
    return status;
}

tn_status executable_run_and_read(Executable *executable, Node *const *outputs, int count, OutputReceiver receive,
                                  void *user) {
    make_taps(executable, outputs, count);
    executable->tapping = true;
    tn_status status = executable_run(executable);
    executable->tapping = false;
    for (int i = 0; i < count && !status; i++)
        status = hand_over(executable, outputs[i]->storage, i, receive, user);
    return status;
}
