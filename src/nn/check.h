/* Argument checks and shape helpers that layers and losses share. `operation` names the caller in messages. */
#ifndef TENON_NN_CHECK_H
#define TENON_NN_CHECK_H

#include "api/context.h"
#include "graph/node.h"

#define MAX_SPATIAL_AXES 3

/* Records a wrong argument, and returns NULL. A NULL context records nothing. */
tn_array *nn_fail(tn_context *context, const char *format, ...) PRINTF_LIKE(2, 3);
/* Whether x and its companion `other`, called `what`, are both there. */
bool nn_given(const char *operation, tn_array *x, const char *what, const tn_array *other);
/* Whether `other` has the shape `wanted`, which follows from x. A NULL `other` passes. */
bool nn_fits(const char *operation, tn_array *x, const char *what, const tn_array *other, tn_dims wanted);
/* Whether x is there, and has from `least` to `most` axes, as `layout` describes. */
bool nn_has_rank(const char *operation, tn_array *x, int least, int most, const char *layout);
/* Whether x is [batch, channels] and 1 to 3 spatial axes. */
bool nn_is_image(const char *operation, tn_array *x);
/* Turns a negative axis into its place from the front, and checks it. */
bool nn_find_axis(const char *operation, tn_array *x, int *axis);
/* Spreads `list` (empty for `fallback`, one number, or one each) over x's spatial axes; none may be under `least`. */
bool nn_spread(const char *operation, tn_array *x, const char *what, tn_dims *list, int64_t fallback, int64_t least);

bool nn_is_real(const tn_array *x);
/* x, with integers turned into f32. */
tn_array *nn_as_real(tn_array *x);
/* first, first + 1, ..., end - 1 */
tn_dims nn_axes(int first, int end);
/* The lengths of x's axes from `first` up to `end`. */
tn_dims nn_lengths(const tn_array *x, int first, int end);
/* x with axes of length 1 around it, so that its own start at `axis` of `rank`. */
tn_array *nn_align(tn_array *x, int axis, int rank);

#endif
