/* Products of small integers, which run as products of reals and are still exact. */
#ifndef TENON_FORMATS_ONNX_OPS_INTEGER_PRODUCT_H
#define TENON_FORMATS_ONNX_OPS_INTEGER_PRODUCT_H

#include "formats/onnx/operator.h"

/* `product` is what tn_matmul or tn_conv made of whole numbers in f32, and none of its terms exceeds `largest_term`,
 * which is below 2^16. Gives the exact sums: as f32 if that holds them all, and otherwise as i32. */
tn_array *integer_product(Call *call, tn_array *product, int64_t largest_term);

#endif
