/* Initial values, drawn on the host so that they are the same on every device and need no kernel. */
#ifndef TENON_NN_INIT_H
#define TENON_NN_INIT_H

#include "tenon/params.h"

/* A stored array, in the current scope. `dtype` is f32 or f64. */
tn_array *init_array(tn_context *context, tn_dtype dtype, tn_dims shape, tn_init init, uint64_t seed);
/* PyTorch's default for a layer whose outputs each have `fan_in` inputs. */
tn_init init_for_fan_in(int64_t fan_in);

#endif
