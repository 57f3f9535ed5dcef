/* Hands a run's outputs to the host while the run goes on. A restart of the device drops the readbacks; outputs are
 * then read the ordinary way, from the replayed run. */
#include "run/executable.h"
#include "run/state.h"
#include "run/storage.h"

#include <stdlib.h>

static bool may_write(const Unit *unit, const Storage *storage) {
    for (int i = 0; unit->rung != RUNG_HOST && i < unit->kernel.arguments.count; i++)
        if (unit->kernel.arguments.at[i].buffer && unit->kernel.arguments.at[i].buffer->storage == storage)
            return true;
    return unit->rung == RUNG_HOST;
}

static Readback make_readback(const Executable *executable, Storage *storage) {
    Runtime *runtime = executable->runtime;
    Readback readback = {storage, executable->units.count - 1, NULL};
    while (readback.after_unit >= 0 && !may_write(&executable->units.at[readback.after_unit], storage))
        readback.after_unit--;
    /* A CPU's kernels and the receiver would only take turns on the same cores. */
    if (readback.after_unit >= 0 && runtime->target.is_cpu)
        readback.after_unit = executable->units.count - 1;
    if (readback.after_unit >= 0 && storage->memory.bytes <= (size_t)runtime->target.piece_bytes)
        readback.download = ocl_download_create(runtime->device, storage->memory.bytes);
    return readback;
}

static void make_readbacks(Executable *executable, Node *const *outputs, int count) {
    bool same = executable->readback_count == count;
    for (int i = 0; same && i < count; i++)
        same = executable->readbacks[i].storage == outputs[i]->storage;
    if (same || !executable->ready)
        return;
    readbacks_release(executable);
    executable->readbacks = calloc((size_t)count + 1, sizeof(Readback));
    for (int i = 0; executable->readbacks && i < count; i++)
        executable->readbacks[executable->readback_count++] = make_readback(executable, outputs[i]->storage);
}

void readbacks_start(const Executable *executable, int after_unit) {
    for (int i = 0; i < executable->readback_count; i++) {
        const Readback *readback = &executable->readbacks[i];
        if (readback->download && readback->after_unit == after_unit)
            ocl_download_start(executable->runtime->device, readback->download, readback->storage->memory.pieces[0]);
    }
}

void readbacks_release(Executable *executable) {
    for (int i = 0; i < executable->readback_count; i++)
        ocl_download_release(executable->runtime->device, executable->readbacks[i].download);
    free(executable->readbacks);
    executable->readbacks = NULL;
    executable->readback_count = 0;
}

static tn_status hand_over(Executable *executable, Storage *storage, int index, OutputReceiver receive, void *user) {
    OclDownload *download = index < executable->readback_count ? executable->readbacks[index].download : NULL;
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
    make_readbacks(executable, outputs, count);
    executable->reads_back = true;
    tn_status status = executable_run(executable);
    executable->reads_back = false;
    for (int i = 0; i < count && !status; i++)
        status = hand_over(executable, outputs[i]->storage, i, receive, user);
    return status;
}
