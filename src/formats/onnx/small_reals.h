/* Reals of 8 and 4 bits. They are carried as f32, which holds each of their values exactly. */
#ifndef TENON_FORMATS_ONNX_SMALL_REALS_H
#define TENON_FORMATS_ONNX_SMALL_REALS_H

#include "formats/onnx/schema.h"

typedef enum Rounding { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } Rounding;

bool is_small_real(OnnxType type);
float small_real_value(OnnxType type, unsigned code);
/* The code of a value of the type. Any other value is cut short. */
unsigned small_real_code(OnnxType type, float value);
/* x rounded to values of the type. `rounding` is for float8e8m0; the others round to the nearest, ties to even. */
tn_array *small_real_round(tn_array *x, OnnxType type, bool saturate, Rounding rounding);

#endif
