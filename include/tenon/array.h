/* Arrays and their operations.
 *
 * An array is either *stored* or a *formula*. A stored array holds data on the device, and can be written. Every
 * operation returns a formula: nothing runs until it is read, stored or assigned, and it then sees the contents that
 * its stored arrays have at that moment. Use tn_store to keep a value as it is now.
 *
 * Ownership: every returned array belongs to the context's innermost scope, and lasts until that scope ends (outside
 * any scope, until tn_close). tn_keep makes it last longer. Arguments are only borrowed; a formula keeps what it needs.
 *
 * Data is in row-major order. A negative axis counts from the last. Operations on two arrays broadcast as NumPy does,
 * and convert to the later type of: bool, u8, i32, i64, f16 or bf16 (both: f32), f32, f64. */
#ifndef TENON_ARRAY_H
#define TENON_ARRAY_H

#include "tenon/context.h"

#define TN_MAX_RANK 10

typedef struct tn_array tn_array;

typedef enum tn_dtype {
    TN_F32 = 0,
    TN_F64 = 1,
    TN_F16 = 2,
    TN_BF16 = 3,
    TN_I32 = 4,
    TN_I64 = 5,
    TN_U8 = 6,
    TN_BOOL = 7 /* one byte, 0 or 1 */
} tn_dtype;

/* A short list of integers: a shape, a set of axes, or one number for each axis. Write TN_DIMS(2, 3). */
typedef struct tn_dims {
    int count;
    int64_t at[TN_MAX_RANK];
} tn_dims;

#ifdef __cplusplus
template <typename... T> inline tn_dims tn_dims_of(T... values) {
    return tn_dims{static_cast<int>(sizeof...(values)), {static_cast<int64_t>(values)...}};
}
#define TN_DIMS(...) tn_dims_of(__VA_ARGS__)
#define TN_NO_DIMS tn_dims_of()
extern "C" {
#else
#define TN_DIMS(...) ((tn_dims){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define TN_NO_DIMS ((tn_dims){0, {0}})
#endif

/* ---- Lifetime ---- */

/* Opens a scope, and returns the mark that ends it. Put one around the body of a loop that makes arrays. */
TN_API size_t tn_scope_begin(tn_context *context);
/* Gives up the arrays returned since `mark`, inner scopes included. */
TN_API void tn_scope_end(tn_context *context, size_t mark);
/* Takes a reference to x, which the caller gives up with tn_release (or tn_close). Returns x. */
TN_API tn_array *tn_keep(tn_array *x);
/* Gives up a reference taken by tn_keep. */
TN_API void tn_release(tn_array *x);

/* ---- Properties ---- */

/* The context that x belongs to. */
TN_API tn_context *tn_context_of(const tn_array *x);
/* The shape; no dimensions for a scalar, or for NULL. */
TN_API tn_dims tn_shape(const tn_array *x);
/* The number of axes. */
TN_API int tn_rank(const tn_array *x);
/* The length of an axis, or 0 if there is no such axis. */
TN_API int64_t tn_dim(const tn_array *x, int axis);
/* The number of elements. */
TN_API int64_t tn_size(const tn_array *x);
/* The type of the elements. */
TN_API tn_dtype tn_type(const tn_array *x);
/* Whether x is stored, and not a formula. */
TN_API bool tn_is_stored(const tn_array *x);
/* Bytes in one element, or 0 for an unknown type. */
TN_API size_t tn_dtype_size(tn_dtype dtype);
/* A static name, such as "f32". */
TN_API const char *tn_dtype_name(tn_dtype dtype);

/* ---- Stored arrays ---- */

/* A stored array of zeros. Axes may have length 0; an array has at most 2^40 elements. */
TN_API tn_array *tn_zeros(tn_context *context, tn_dtype dtype, tn_dims shape);
/* A stored array with a copy of `data`, whose size `bytes` must be the array's. */
TN_API tn_array *tn_from_data(tn_context *context, tn_dtype dtype, tn_dims shape, const void *data, size_t bytes);
/* A stored array over the caller's `cl_mem`, on a context from tn_open_queue. Tenon retains the buffer.
 * Wrap a buffer once: two arrays over one buffer are taken to be apart. */
TN_API tn_array *tn_from_buffer(tn_context *context, tn_dtype dtype, tn_dims shape, void *buffer);
/* A new stored array with the value that x has now. */
TN_API tn_array *tn_store(tn_array *x);
/* Replaces each array by its tn_store. They are computed together, and so share their work. */
TN_API tn_status tn_store_all(tn_array **arrays, int count);
/* Copies `data` into a stored array. `bytes` must be the array's size; `data` is free again on return. */
TN_API tn_status tn_write(tn_array *target, const void *data, size_t bytes);
/* Sets every element of a stored array. */
TN_API tn_status tn_fill(tn_array *target, double value);
/* Gives a stored array the value of `value`, broadcast and cast to fit. `value` may depend on `target`. */
TN_API tn_status tn_assign(tn_array *target, tn_array *value);
/* Computes x, waits, and copies it to `data`. `bytes` must be the array's size. */
TN_API tn_status tn_read(tn_array *x, void *data, size_t bytes);
/* Reads an array of one element, of any type. Gives NaN on failure. */
TN_API double tn_item(tn_array *x);

/* ---- Formulas without inputs ---- */

/* Every element is `value`. */
TN_API tn_array *tn_full(tn_context *context, tn_dtype dtype, tn_dims shape, double value);
/* A scalar with the context and type of `like`. */
TN_API tn_array *tn_scalar_like(tn_array *like, double value);
/* 0, 1, ..., count - 1. */
TN_API tn_array *tn_arange(tn_context *context, tn_dtype dtype, int64_t count);

/* ---- Elementwise. Functions of real numbers turn integers into f32 ---- */

/* Converts. Reals are truncated towards zero and saturate (NaN gives 0); integers wrap; any non-zero is true. */
TN_API tn_array *tn_cast(tn_array *x, tn_dtype dtype);
TN_API tn_array *tn_neg(tn_array *x);     /* -x */
TN_API tn_array *tn_abs(tn_array *x);     /* |x| */
TN_API tn_array *tn_sign(tn_array *x);    /* -1, 0 or 1 */
TN_API tn_array *tn_square(tn_array *x);  /* x * x */
TN_API tn_array *tn_sqrt(tn_array *x);    /* square root */
TN_API tn_array *tn_rsqrt(tn_array *x);   /* 1 / sqrt(x) */
TN_API tn_array *tn_exp(tn_array *x);     /* e^x */
TN_API tn_array *tn_expm1(tn_array *x);   /* e^x - 1, accurate near 0 */
TN_API tn_array *tn_log(tn_array *x);     /* natural logarithm */
TN_API tn_array *tn_log1p(tn_array *x);   /* log(1 + x), accurate near 0 */
TN_API tn_array *tn_sin(tn_array *x);     /* sine, of radians */
TN_API tn_array *tn_cos(tn_array *x);     /* cosine, of radians */
TN_API tn_array *tn_tanh(tn_array *x);    /* hyperbolic tangent */
TN_API tn_array *tn_sigmoid(tn_array *x); /* 1 / (1 + e^-x) */
TN_API tn_array *tn_erf(tn_array *x);     /* the error function */
TN_API tn_array *tn_floor(tn_array *x);   /* rounds down */
TN_API tn_array *tn_ceil(tn_array *x);    /* rounds up */
TN_API tn_array *tn_round(tn_array *x);   /* rounds to the nearest, ties to even */

TN_API tn_array *tn_add(tn_array *a, tn_array *b);     /* a + b */
TN_API tn_array *tn_sub(tn_array *a, tn_array *b);     /* a - b */
TN_API tn_array *tn_mul(tn_array *a, tn_array *b);     /* a * b */
TN_API tn_array *tn_div(tn_array *a, tn_array *b);     /* a / b; integers truncate, and give 0 for b = 0 */
TN_API tn_array *tn_rem(tn_array *a, tn_array *b);     /* remainder, with the sign of a; integers give 0 for b = 0 */
TN_API tn_array *tn_pow(tn_array *a, tn_array *b);     /* a^b, of real numbers */
TN_API tn_array *tn_atan2(tn_array *a, tn_array *b);   /* the angle of the point (b, a) */
TN_API tn_array *tn_maximum(tn_array *a, tn_array *b); /* the larger; NaN if either is */
TN_API tn_array *tn_minimum(tn_array *a, tn_array *b); /* the smaller; NaN if either is */
TN_API tn_array *tn_add_scalar(tn_array *x, double b); /* x + b; a fraction turns integers into f32 */
TN_API tn_array *tn_mul_scalar(tn_array *x, double b); /* x * b, likewise */
TN_API tn_array *tn_pow_scalar(tn_array *x, double b); /* x^b */
/* a^b of integers, exactly, wrapping like tn_mul. A negative power is truncated towards zero. */
TN_API tn_array *tn_integer_pow(tn_array *a, tn_array *b);
/* x limited to [low, high]; either may be infinite. */
TN_API tn_array *tn_clamp(tn_array *x, double low, double high);

TN_API tn_array *tn_less(tn_array *a, tn_array *b);          /* a < b, as bool */
TN_API tn_array *tn_less_equal(tn_array *a, tn_array *b);    /* a <= b */
TN_API tn_array *tn_greater(tn_array *a, tn_array *b);       /* a > b */
TN_API tn_array *tn_greater_equal(tn_array *a, tn_array *b); /* a >= b */
TN_API tn_array *tn_equal(tn_array *a, tn_array *b);         /* a == b */
TN_API tn_array *tn_not_equal(tn_array *a, tn_array *b);     /* a != b; true for NaN */
TN_API tn_array *tn_and(tn_array *a, tn_array *b);           /* logical on bool, bitwise on integers */
TN_API tn_array *tn_or(tn_array *a, tn_array *b);            /* likewise */
TN_API tn_array *tn_xor(tn_array *a, tn_array *b);           /* likewise */
TN_API tn_array *tn_not(tn_array *x);                        /* likewise */
/* a where `condition` is non-zero, else b. */
TN_API tn_array *tn_where(tn_array *condition, tn_array *a, tn_array *b);

/* ---- Movement ---- */

/* The same elements in another shape. One length may be -1, and is then worked out. */
TN_API tn_array *tn_reshape(tn_array *x, tn_dims shape);
/* Axis i of the result is axis order.at[i] of x. */
TN_API tn_array *tn_permute(tn_array *x, tn_dims order);
/* Swaps two axes. */
TN_API tn_array *tn_transpose(tn_array *x, int axis_a, int axis_b);
/* Repeats x along its missing axes and those of length 1. */
TN_API tn_array *tn_broadcast(tn_array *x, tn_dims shape);
/* Python's x[start:stop:step] on one axis: negative positions count from the end, and positions past either end are
 * clipped (so INT64_MAX and INT64_MIN mean "to the end"). Slice again for more axes, at no cost. */
TN_API tn_array *tn_slice(tn_array *x, int axis, int64_t start, int64_t stop, int64_t step);
/* x with `value` broadcast into a slice. `starts`, `stops` and `steps` cover the leading axes, as in tn_slice.
 * To change a stored array: tn_assign(x, tn_replace_slice(x, ...)). */
TN_API tn_array *tn_replace_slice(tn_array *x, tn_dims starts, tn_dims stops, tn_dims steps, tn_array *value);
/* `length` elements of an axis, from a position that an integer array of one element holds. It is checked as the
 * indices of tn_gather are. */
TN_API tn_array *tn_slice_at(tn_array *x, int axis, tn_array *start, int64_t length);
/* x with such a slice replaced by `value`, which has x's rank, and whose other axes broadcast. Assigned to x, this and
 * tn_replace_slice read and write only the slice. */
TN_API tn_array *tn_replace_at(tn_array *x, int axis, tn_array *start, tn_array *value);
/* Joins `count` arrays along an axis. */
TN_API tn_array *tn_concat(tn_array *const *parts, int count, int axis);
/* Adds `before` and `after` elements of `value` to the ends of an axis. A negative amount crops. */
TN_API tn_array *tn_pad(tn_array *x, int axis, int64_t before, int64_t after, double value);
/* Sliding windows: `axis` comes to count the windows, and a new last axis runs over the `size` elements of each. */
TN_API tn_array *tn_unfold(tn_array *x, int axis, int64_t size, int64_t stride, int64_t dilation);
/* NumPy's take: `axis` of x is replaced by the axes of the integer array `indices`. An index outside [0, length) reads
 * 0, and makes the next tn_read or tn_finish fail. */
TN_API tn_array *tn_gather(tn_array *x, tn_array *indices, int axis);
/* NumPy's take_along_axis: `indices` has x's rank, and the other axes broadcast. Indices are checked likewise. */
TN_API tn_array *tn_gather_along(tn_array *x, tn_array *indices, int axis);
/* The reverse: zeros with `length` along `axis`, to which each of `values` is added at its index, in order. */
TN_API tn_array *tn_scatter_add(tn_array *values, tn_array *indices, int axis, int64_t length);
/* `indices` unchanged, but checked likewise against [0, length) whenever it is computed. */
TN_API tn_array *tn_check_indices(tn_array *indices, int64_t length);

/* ---- Reductions over `axes`; TN_NO_DIMS means all. With `keep`, they stay, with length 1 ---- */

TN_API tn_array *tn_sum(tn_array *x, tn_dims axes, bool keep);  /* bool and u8 are summed as i64 */
TN_API tn_array *tn_prod(tn_array *x, tn_dims axes, bool keep); /* the product, likewise */
TN_API tn_array *tn_mean(tn_array *x, tn_dims axes, bool keep); /* integers give f32 */
TN_API tn_array *tn_max(tn_array *x, tn_dims axes, bool keep);  /* the gradient goes to the first of equals */
TN_API tn_array *tn_min(tn_array *x, tn_dims axes, bool keep);  /* likewise */
/* The i64 position of the first largest element (or NaN), counted in row-major order over `axes`. */
TN_API tn_array *tn_argmax(tn_array *x, tn_dims axes, bool keep);
/* Likewise for the smallest. */
TN_API tn_array *tn_argmin(tn_array *x, tn_dims axes, bool keep);

/* ---- Order along an axis ---- */

/* The i64 positions of the first `count` elements in sorted order; tn_gather_along gives the elements. Equal ones keep
 * their order, and NaN is above all. A small count takes less time. */
TN_API tn_array *tn_argsort(tn_array *x, int axis, bool descending, int64_t count);
/* Running sums, in the type that tn_sum gives. */
TN_API tn_array *tn_cumsum(tn_array *x, int axis);

/* ---- Results whose size depends on the data. These read their inputs now, and so wait for the device ---- */

/* The positions of the non-zero elements, NaN among them, in row-major order: a stored i64 [count, rank]. */
TN_API tn_array *tn_nonzero(tn_array *x);
/* NumPy's x[mask], for a bool mask with the shape of x's axes from `axis` on: they become one, of the elements where it
 * is true. Only the mask is read. The result is a tn_gather of x, and so a formula with a gradient. */
TN_API tn_array *tn_gather_mask(tn_array *x, tn_array *mask, int axis);
/* The distinct elements, ascending, as a stored vector; all NaNs are one, the last. Unless NULL, `inverse` gets each
 * element's position in that, in x's shape, and `counts` how often each occurs, both as stored i64. */
TN_API tn_array *tn_unique(tn_array *x, tn_array **inverse, tn_array **counts);
/* Non-maximum suppression of `boxes` [n, 4], as x1, y1, x2, y2, with `scores` [n]. A box is dropped if its intersection
 * over union with a better one that is kept is above the threshold, which is from 0 to 1. Gives the stored i64
 * positions of the others, in the order of a descending tn_argsort. Overlaps are found in f32, unless boxes are f64. */
TN_API tn_array *tn_nms(tn_array *boxes, tn_array *scores, double iou_threshold);

/* ---- Contraction ---- */

/* NumPy's matmul: leading axes are batches and broadcast; a vector counts as a row on the left, a column on the right.
 */
TN_API tn_array *tn_matmul(tn_array *a, tn_array *b);

/* NumPy's einsum, such as "bij,bjk->bik", of 1 to 64 operands, which are multiplied from left to right. The axes of a
 * "..." that the result leaves out are summed over. */
TN_API tn_array *tn_einsum(const char *equation, tn_array *const *operands, int count);

/* A convolution's geometry. Each list has one number for all spatial axes, one for each, or none for the default. */
typedef struct tn_conv_options {
    tn_dims stride;         /* 1 */
    tn_dims padding;        /* 0: zeros before each axis */
    tn_dims padding_after;  /* as `padding` */
    tn_dims dilation;       /* 1 */
    tn_dims output_padding; /* 0: extra length of a transposed convolution's output */
    int64_t groups;         /* 0 means 1 */
} tn_conv_options;

/* Cross-correlation in 1 to 3 dimensions: x is [batch, in, ...], weight [out, in / groups, ...]. `options` may be NULL.
 */
TN_API tn_array *tn_conv(tn_array *x, tn_array *weight, const tn_conv_options *options);
/* Its transpose, as in PyTorch: weight is [in, out / groups, ...]. */
TN_API tn_array *tn_conv_transpose(tn_array *x, tn_array *weight, const tn_conv_options *options);

/* ---- Small weights ---- */

/* A real matrix [rows, length] as signed integers of 8 or 4 bits, in u8 [rows, length * bits / 8], low bits first. Each
 * `group` of a row's elements, or with 0 the whole row, has one of `scales` [rows, groups]. Store both. */
TN_API tn_array *tn_quantize(tn_array *weights, int bits, int64_t group, tn_array **scales);
/* The matrix again, in the scales' type. Products and gathers compute this formula as they go, and keep no copy. */
TN_API tn_array *tn_dequantize(tn_array *levels, tn_array *scales, int bits);

/* ---- Random numbers: pure functions of an integer key, the same on every device ---- */

/* An i32 key mixed from two integer arrays, such as a seed and a step count. */
TN_API tn_array *tn_random_key(tn_array *key, tn_array *data);
/* f32 values in [0, 1). The key's shape is the start of `shape`: a scalar, or for instance one key for each example,
 * whose numbers then don't depend on the rest of the batch. */
TN_API tn_array *tn_random_uniform(tn_array *key, tn_dims shape);
/* Likewise, from the standard normal distribution. */
TN_API tn_array *tn_random_normal(tn_array *key, tn_dims shape);
/* For each row of the last axis, an i64 position drawn with the probabilities softmax(logits). */
TN_API tn_array *tn_random_choice(tn_array *key, tn_array *logits);

/* ---- Gradients ---- */

/* Sets gradients[i] to the formula for d `scalar` / d values[i], which is zeros if `scalar` doesn't depend on it.
 * The values are any real arrays, stored or not. Equal formulas are one array, so a gradient by one counts the uses of
 * all. Gradients can be differentiated again. */
TN_API tn_status tn_gradients(tn_array *scalar, tn_array *const *values, int count, tn_array **gradients);
/* The same for one value. */
TN_API tn_array *tn_gradient(tn_array *scalar, tn_array *value);
/* x, as a constant to differentiation. */
TN_API tn_array *tn_stop_gradient(tn_array *x);

#ifdef __cplusplus
}
#endif
#endif
