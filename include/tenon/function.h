/* Functions of arrays: formulas that are built once for each set of shapes, and then run on any arrays of those shapes.
 *
 * Where a length keeps changing, such as a batch's or a sentence's, it gets a bound, and one plan serves all lengths up
 * to that. Reading and storing arrays do the same unasked, but build their formulas each time. */
#ifndef TENON_FUNCTION_H
#define TENON_FUNCTION_H

#include "tenon/array.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_function tn_function;

/* Sets `outputs` to formulas of `inputs`, and of any other arrays, whose contents each call then sees. It is called
 * whenever the function has no plan for the inputs: for new shapes, on the host, and each time if it reads or stores
 * anything that comes from an array that it didn't make. Giving false makes the call fail. */
typedef bool (*tn_function_body)(tn_array *const *inputs, tn_array **outputs, void *user);

/* The caller frees it, before closing the context. */
TN_API tn_function *tn_function_create(tn_context *context, tn_function_body body, void *user);

/* Frees a function. NULL is allowed. */
TN_API void tn_function_free(tn_function *function);

/* Queues one run. Each of `outputs` is either a stored array, which is assigned as in a step and may be among the
 * inputs, or NULL, which is replaced by a new stored array of the current scope. */
TN_API tn_status tn_function_call(tn_function *function, tn_array *const *inputs, int input_count, tn_array **outputs,
                                  int output_count);

#ifdef __cplusplus
}
#endif
#endif
