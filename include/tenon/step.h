/* Steps: assignments that are compiled once and run many times.
 *
 * All the assignments of a step happen at once: each formula sees the contents from before the run. To feed a step,
 * write to its stored arrays between runs. */
#ifndef TENON_STEP_H
#define TENON_STEP_H

#include "tenon/array.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_step tn_step;

/* An empty step. The caller frees it, or tn_close does. It keeps the arrays that it is given. */
TN_API tn_step *tn_step_create(tn_context *context);

/* Frees a step. Runs already queued still happen. */
TN_API void tn_step_free(tn_step *step);

/* Makes each run give the stored array `target` the value of `value`, broadcast and cast to fit. A target is assigned
 * once in a step, and not after it is compiled. If this fails, so does compiling the step. */
TN_API tn_status tn_step_assign(tn_step *step, tn_array *target, tn_array *value);

/* A new stored array that each run sets to `value`. It belongs to the current scope, and lasts as long as the step. */
TN_API tn_array *tn_step_output(tn_step *step, tn_array *value);

/* Plans the step, and builds and checks its kernels. The first run does this if need be. */
TN_API tn_status tn_step_compile(tn_step *step);

/* Queues one run, without waiting for it. */
TN_API tn_status tn_step_run(tn_step *step);

/* The kernel launches in one run of a compiled step; 0 on the host. */
TN_API int64_t tn_step_launches(const tn_step *step);

/* One launch of a profiled step. Later versions may add fields at the end. */
typedef struct tn_launch_profile {
    const char *description; /* the kernel's kind, sizes and schedule */
    double seconds;
    double operations; /* floating-point operations in contractions */
    double bytes;      /* each input read once, and each output written once */
    bool matrix_units; /* whether it runs on them */
    double share;      /* of the ceiling that binds it, as measured on this device: 0 to about 1 */
} tn_launch_profile;

/* Receives a profile, which lasts for the call. */
typedef void (*tn_profile_handler)(const tn_launch_profile *launch, void *user);

/* Times each launch on its own, and reports them in order. Stored arrays keep their contents. */
TN_API tn_status tn_step_profile(tn_step *step, tn_profile_handler handler, void *user);

/* Searches for faster schedules of the step's contractions for at most about `seconds`. Each candidate is checked
 * before it is timed. Winners are cached, for this step and all later ones on this device and driver. `improved`, if
 * not NULL, receives how many kernels changed. Stored arrays keep their contents. */
TN_API tn_status tn_step_tune(tn_step *step, double seconds, int *improved);

/* Adds all that tn_step_tune has timed in this context since the last call to a text file, a line for each schedule. It
 * creates the file, or refuses one that holds something else. */
TN_API tn_status tn_save_tuning(tn_context *context, const char *path);

/* The families of cards that steps can be planned for: a name, and words for people. Static; NULL past the end. */
TN_API const char *tn_card_name(int index);
TN_API const char *tn_card_title(int index);

/* The kernel of one launch. Later versions may add fields at the end. */
typedef struct tn_kernel_source {
    const char *description; /* as in a profile */
    const char *source;      /* a whole OpenCL C program, whose kernel is named "run" */
    const char *file;        /* that holds it, or NULL */
    const char *options;     /* for its compiler */
    const char *instruction; /* that it multiplies with, or "" */
    double operations;       /* floating-point operations in contractions */
    bool matrix_units;       /* whether it runs on them */
    int64_t items, group_size;
} tn_kernel_source;

/* Receives a kernel, which lasts for the call. */
typedef void (*tn_kernel_handler)(const tn_kernel_source *kernel, void *user);

/* Plans the step for the card of that name, which need not be present, or with NULL for the context's device, and
 * reports each launch's kernel in order. With a `folder`, it writes them there, named by their contents. Nothing is
 * compiled or run but, for the device, its probes. */
TN_API tn_status tn_step_kernels(tn_step *step, const char *card, const char *folder, tn_kernel_handler handler,
                                 void *user);

#ifdef __cplusplus
}
#endif
#endif
