/* Runs assignments on a device or on the host, and holds the contents of stored arrays. Failures go to the Error that
 * the runtime was opened with. */
#ifndef TENON_RUN_RUNTIME_H
#define TENON_RUN_RUNTIME_H

#include "graph/node.h"
#include "opencl/opencl.h"
#include "tenon/step.h"

typedef struct Runtime Runtime;
typedef struct Executable Executable;

/* Opens the caller's `queue` if there is one, and otherwise the device that `choice` names. */
tn_status runtime_open(const char *choice, void *queue, OclNotifier notifier, Error *error, Runtime **runtime);
/* Release all storage and executables first. */
void runtime_close(Runtime *runtime);
const char *runtime_device_name(const Runtime *runtime);
/* NULL on the host. */
const OclInfo *runtime_device_info(const Runtime *runtime);
void runtime_set_strict(Runtime *runtime, bool strict);
bool runtime_is_strict(const Runtime *runtime);
bool runtime_has_matrix_units(Runtime *runtime, tn_precision precision);
/* As tn_hardware and tn_save_tuning. */
const char *runtime_hardware(Runtime *runtime);
tn_status runtime_save_tuning(Runtime *runtime, const char *path);
int64_t runtime_count(const Runtime *runtime, tn_counter counter);
void runtime_reset_peak(Runtime *runtime);
tn_status runtime_finish(Runtime *runtime);

/* Zeros, or the caller's `cl_mem` if `buffer` is not NULL. */
tn_status storage_create(Runtime *runtime, size_t bytes, void *buffer, Storage **storage);
void storage_release(Storage *storage);
tn_status storage_write(Storage *storage, const void *data);
/* As context_stream and context_end_streams, in api/context.h. */
typedef tn_status (*Refill)(const void *recipe, void *data, Error *error);
tn_status storage_stream(Storage *storage, const void *data, Refill refill, void *recipe);
void runtime_end_streams(Runtime *runtime);
tn_status storage_read(Storage *storage, void *data);

/* Computes a node with the host interpreter, whatever the device. */
tn_status runtime_read_on_host(Runtime *runtime, Node *value, void *data);

/* Which kept plan ran some assignments, and on what. */
typedef struct Recording Recording;

/* Runs assignments once. If they have come before, with whatever arrays, numbers and lengths, it need not plan. With a
 * `recording`, it keeps the plan at once, and sets that unless it ran on the host. */
tn_status runtime_assign(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                         Recording **recording);
/* Says which of its stored arrays each run replaces. Call it once, while the assignments last. */
void recording_take_arguments(Recording *recording, Node *const *arguments, int count);
/* Does nothing if the plan is gone or should be made again, and then clears `ran`. */
tn_status recording_run(Recording *recording, Node *const *arguments, int count, bool *ran);
void recording_free(Recording *recording);

tn_status executable_create(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                            Executable **executable);
void executable_release(Executable *executable);
tn_status executable_run(Executable *executable);
typedef tn_status (*OutputReceiver)(int index, void *data, void *user);
/* As step_run_and_read, in api/context.h. */
tn_status executable_run_and_read(Executable *executable, Node *const *outputs, int count, OutputReceiver receive,
                                  void *user);
int64_t executable_launches(const Executable *executable);
tn_status executable_profile(Executable *executable, tn_profile_handler handler, void *user);

/* As tn_step_kernels. */
tn_status runtime_list_kernels(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                               const char *card, const char *folder, tn_kernel_handler handler, void *user);

/* Remembers better schedules for these assignments' products, which executables created later use. */
tn_status runtime_tune(Runtime *runtime, const Assignment *assignments, int count, tn_precision precision,
                       double seconds, int *improved);

#endif
