/* What modules above the engine may do with a context, beyond the public API. */
#ifndef TENON_API_CONTEXT_H
#define TENON_API_CONTEXT_H

#include "graph/node.h"
#include "opencl/opencl.h"
#include "tenon/step.h"

/* The context's sticky error. `context` is not NULL. */
Error *context_error(tn_context *context);
/* Copies a caller's size-versioned struct over the zeroed `known`. NULL leaves the zeros. */
tn_status copy_versioned(void *known, size_t size, const void *given, Error *error);
/* NULL on the host. */
const OclInfo *context_device_info(const tn_context *context);
/* Hands the user a one-line notice. */
void context_notice(tn_context *context, const char *format, ...) PRINTF_LIKE(2, 3);
/* Computes x with the host interpreter, whatever the device, and builds no kernel: for folding shape arithmetic. */
tn_status context_read_on_host(tn_array *x, void *data, size_t bytes);

/* tn_write for a stream of large batches: the transfer overlaps earlier runs, and no copy is kept for recovery. If the
 * device fails, `refill` makes the data again from `recipe`, which came from malloc and is taken over. */
tn_status context_stream(tn_array *target, const void *data,
                         tn_status (*refill)(const void *recipe, void *data, Error *error), void *recipe);
/* Call it before anything that a recipe points to is freed. */
void context_end_streams(tn_context *context);

/* Queues one run, and hands over the contents of `outputs`, stored arrays that the step assigns, in order: each as soon
 * as it is written, while the device goes on. `data` may be changed, and lasts until `receive` returns; of the context,
 * that may only use tn_write, once. */
tn_status step_run_and_read(tn_step *step, tn_array *const *outputs, int count,
                            tn_status (*receive)(int index, void *data, void *user), void *user);

/* Running sums or products along an axis, in x's type; from its end for a `direction` of -1. */
tn_array *running_total(tn_array *x, int axis, int direction, bool multiplies);

/* A list as text, such as "[2, 3]", for messages: dims_text(tn_shape(x)).text */
typedef struct DimsText {
    char text[TN_MAX_RANK * 22 + 4];
} DimsText;
DimsText dims_text(tn_dims dims);

#endif
