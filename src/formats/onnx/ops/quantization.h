/* What the standard quantised operators share with those of other domains. */
#ifndef TENON_FORMATS_ONNX_OPS_QUANTIZATION_H
#define TENON_FORMATS_ONNX_OPS_QUANTIZATION_H

#include "formats/onnx/operator.h"

/* A scale or zero point shaped to broadcast against x: one number, one along `axis`, or one for each block.
 * If x is NULL, it must be one number. */
tn_array *quantized_setting(Call *call, int index, tn_array *x, int64_t axis);
/* `values`, which come from input `index`, with each repeated for its block along an axis of x. */
tn_array *quantized_by_blocks(Call *call, int index, tn_array *values, const tn_array *x, int axis, int64_t block);
/* An input less its zero point, which may be left out. Integers of 8 bits or fewer come as f32, and others as i32. */
tn_array *quantized_steps(Call *call, int index, int zero_index, int64_t axis);
/* The exact sums of a tn_matmul or tn_conv of the steps of input 0, whose zero point is input 2, and of input `second`.
 * They come as f32 or i32. */
tn_array *quantized_sums(Call *call, tn_array *product, int second, int second_zero);
/* Rounds, shifts and saturates to the call's type. `zero_point` may be NULL. */
tn_array *quantized_levels(Call *call, tn_array *scaled, tn_array *zero_point);

tn_array *quantize_linear(Call *call);
tn_array *dequantize_linear(Call *call);

#endif
