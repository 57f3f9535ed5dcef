#include "run/runtime.h"

#include "host/host.h"

#include <stdlib.h>
#include <string.h>

struct Runtime { Error *error; };
struct Storage { size_t bytes; void *host; };
struct Executable { Runtime *runtime; int count; Node **targets, **values; void **results; };

tn_status runtime_open(const char *choice, void *queue, OclNotifier notifier, Error *error, Runtime **runtime) {
    (void)notifier;
    if (queue || (strcmp(choice, "host") && strcmp(choice, "auto")))
        return error_set(error, TN_ERROR_DEVICE, "this build runs on the host only");
    *runtime = calloc(1, sizeof **runtime);
    (*runtime)->error = error;
    return TN_OK;
}
void runtime_close(Runtime *runtime) { free(runtime); }
const char *runtime_device_name(const Runtime *runtime) { (void)runtime; return "host"; }
void runtime_set_strict(Runtime *runtime, bool strict) { (void)runtime, (void)strict; }
bool runtime_has_matrix_units(Runtime *runtime, tn_precision precision) { (void)runtime, (void)precision; return false; }
int64_t runtime_count(const Runtime *runtime, tn_counter counter) { (void)runtime, (void)counter; return 0; }
tn_status runtime_finish(Runtime *runtime) { (void)runtime; return TN_OK; }
tn_status storage_create(Runtime *runtime, size_t bytes, void *buffer, Storage **storage) {
    void *host = buffer ? NULL : calloc(1, bytes + 1);
    if (!host) return error_out_of_memory(runtime->error);
    *storage = malloc(sizeof **storage);
    **storage = (Storage){bytes, host};
    return TN_OK;
}
void storage_release(Storage *storage) { free(storage->host); free(storage); }
tn_status storage_write(Storage *storage, const void *data) { memcpy(storage->host, data, storage->bytes); return TN_OK; }
tn_status storage_read(Storage *storage, void *data) { memcpy(data, storage->host, storage->bytes); return TN_OK; }
static const void *stored_data(const Node *node, void *user) { (void)user; return node->storage ? node->storage->host : NULL; }
tn_status runtime_read_on_host(Runtime *runtime, Node *value, void *data) {
    void *result;
    tn_status status = host_evaluate(&value, &result, 1, stored_data, NULL, runtime->error);
    if (!status) memcpy(data, result, node_bytes(value));
    free(result);
    return status;
}
tn_status executable_create(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision, Executable **executable) {
    (void)precision;
    Executable *e = *executable = calloc(1, sizeof *e + 3 * sizeof(void *) * (size_t)count);
    *e = (Executable){runtime, count, (Node **)(e + 1), (Node **)(e + 1) + count, (void **)(e + 1) + 2 * count};
    for (int i = 0; i < count; i++) {
        e->targets[i] = node_retain(assignments[i].target);
        e->values[i] = node_retain(assignments[i].value);
    }
    return TN_OK;
}
void executable_release(Executable *e) {
    for (int i = 0; i < e->count; i++) { node_release(e->targets[i]); node_release(e->values[i]); }
    free(e);
}
tn_status executable_run(Executable *e) {
    tn_status status = host_evaluate(e->values, e->results, e->count, stored_data, NULL, e->runtime->error);
    for (int i = 0; i < e->count && !status; i++) { free(e->targets[i]->storage->host); e->targets[i]->storage->host = e->results[i]; }
    return status;
}
int64_t executable_launches(const Executable *executable) { (void)executable; return 0; }
tn_status executable_profile(Executable *executable, tn_profile_handler handler, void *user) { (void)executable, (void)handler, (void)user; return TN_OK; }
tn_status executable_tune(Executable *executable, double seconds, int *improved) { (void)executable, (void)seconds; *improved = 0; return TN_OK; }
