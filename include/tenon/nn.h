/* Layers. Each builds a formula from array operations, and means what PyTorch's layer of that name means.
 *
 * tn_NAME takes its weights as arguments; tn_layer_NAME finds or creates them in a parameter set, under PyTorch's
 * names. Results belong to the current scope, and arguments are borrowed, as in array.h. A weight or bias that "may be
 * NULL" is then left out. Images are [batch, channels, ...], with 1 to 3 spatial axes. */
#ifndef TENON_NN_H
#define TENON_NN_H

#include "tenon/params.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Activations; tn_tanh and tn_sigmoid are in array.h ---- */

TN_API tn_array *tn_relu(tn_array *x);                     /* max(x, 0) */
TN_API tn_array *tn_relu6(tn_array *x);                    /* x limited to [0, 6] */
TN_API tn_array *tn_leaky_relu(tn_array *x, double slope); /* x if positive, else slope * x */
TN_API tn_array *tn_prelu(tn_array *x, tn_array *slopes);  /* likewise; one slope, or one for each channel */
TN_API tn_array *tn_elu(tn_array *x, double alpha);        /* x if positive, else alpha * (e^x - 1) */
TN_API tn_array *tn_gelu(tn_array *x);                     /* the exact form, with erf */
TN_API tn_array *tn_silu(tn_array *x);                     /* x * sigmoid(x) */
TN_API tn_array *tn_softplus(tn_array *x);                 /* log(1 + e^x), without overflow */
TN_API tn_array *tn_scaled_tanh(tn_array *x);              /* 1.7159 * tanh(0.66667 * x) */
TN_API tn_array *tn_softmax(tn_array *x, int axis);        /* e^x, scaled to sum to 1 along the axis */
TN_API tn_array *tn_log_softmax(tn_array *x, int axis);    /* its logarithm, without underflow */
/* x where it is above `threshold`, else `value`. */
TN_API tn_array *tn_threshold(tn_array *x, double threshold, double value);

/* ---- Linear maps; tn_conv and tn_conv_transpose are in array.h ---- */

/* x as [batch, everything else]. */
TN_API tn_array *tn_flatten(tn_array *x);
/* Maps the last axis: x is [..., in], weight [out, in], and bias, which may be NULL, [out]. */
TN_API tn_array *tn_dense(tn_array *x, tn_array *weight, tn_array *bias);
/* x * scale + bias, whose axes line up with those of x from `axis` on (1 for channels). Either may be NULL. */
TN_API tn_array *tn_scale_bias(tn_array *x, tn_array *scale, tn_array *bias, int axis);

/* ---- Pooling and resizing. A list has one number for all spatial axes, or one for each ---- */

typedef struct tn_pool_options {
    tn_dims stride;        /* the window's size */
    tn_dims padding;       /* 0: before each axis */
    tn_dims padding_after; /* as `padding` */
    tn_dims dilation;      /* 1 */
    bool round_up;         /* adds a last, partial window, if it starts before the padding after */
    bool exclude_padding;  /* averages don't count the padding */
} tn_pool_options;

/* The largest element of each window. `options` may be NULL. */
TN_API tn_array *tn_max_pool(tn_array *x, tn_dims window, const tn_pool_options *options);
/* The mean of each window. */
TN_API tn_array *tn_avg_pool(tn_array *x, tn_dims window, const tn_pool_options *options);
/* The largest element of each channel; the spatial axes stay, with length 1. */
TN_API tn_array *tn_global_max_pool(tn_array *x);
/* Likewise, the mean. */
TN_API tn_array *tn_global_avg_pool(tn_array *x);
/* Max pooling with windows chosen to give the spatial size `size`. */
TN_API tn_array *tn_adaptive_max_pool(tn_array *x, tn_dims size);
/* Likewise, average pooling. */
TN_API tn_array *tn_adaptive_avg_pool(tn_array *x, tn_dims size);

typedef enum tn_interpolation {
    TN_NEAREST = 0,       /* position i reads floor(i * old / new) */
    TN_LINEAR = 1,        /* between the centres of pixels */
    TN_LINEAR_CORNERS = 2 /* likewise, with the corner pixels aligned */
} tn_interpolation;

/* x resampled to the spatial size `size`. */
TN_API tn_array *tn_upsample(tn_array *x, tn_dims size, tn_interpolation interpolation);

/* ---- Normalisation. `weight` and `bias` may be NULL ---- */

/* The biased variance over `axes` (TN_NO_DIMS: all), which go, and in `mean`, if that is not NULL, the mean. They take
 * one pass, often as part of the product before them, and lose nothing to a mean that dwarfs the spread. */
TN_API tn_array *tn_moments(tn_array *x, tn_dims axes, tn_array **mean);
/* (x - mean) / sqrt(variance + epsilon) * weight + bias, with one number of each for each channel. */
TN_API tn_array *tn_batch_norm(tn_array *x, tn_array *mean, tn_array *variance, tn_array *weight, tn_array *bias,
                               double epsilon);
/* The same in evaluation mode. In training mode it uses the batch's statistics, and notes in `params` that the stored
 * arrays `mean` and `variance` move towards them by the share `momentum`. If `mean` is frozen, it always evaluates. */
TN_API tn_array *tn_running_batch_norm(tn_params *params, tn_array *x, tn_array *mean, tn_array *variance,
                                       tn_array *weight, tn_array *bias, double momentum, double epsilon);
/* Normalises over the axes from `axis` to the last, which are the shape of `weight` and `bias`. */
TN_API tn_array *tn_layer_norm(tn_array *x, int axis, tn_array *weight, tn_array *bias, double epsilon);
/* Divides by the root of the mean square over those axes. */
TN_API tn_array *tn_rms_norm(tn_array *x, int axis, tn_array *weight, double epsilon);
/* Normalises each example's groups of channels; `weight` and `bias` have one number for each channel. */
TN_API tn_array *tn_group_norm(tn_array *x, int64_t groups, tn_array *weight, tn_array *bias, double epsilon);
/* x / (k + alpha * the mean square of `size` neighbouring channels)^beta. */
TN_API tn_array *tn_local_response_norm(tn_array *x, int64_t size, double alpha, double beta, double k);
/* (x - mean) / (deviation + epsilon) over `axes`, as in Caffe and ONNX. */
TN_API tn_array *tn_mean_variance_norm(tn_array *x, tn_dims axes, double epsilon);

/* ---- Random layers. They draw anew for each example (axis 0) and run, and only in training mode ---- */

/* Zeroes the share `rate` of the elements, and scales the rest to keep the mean. */
TN_API tn_array *tn_dropout(tn_params *params, tn_array *x, double rate);
/* A window of the spatial size `size`; in evaluation mode, the central one. */
TN_API tn_array *tn_random_crop(tn_params *params, tn_array *x, tn_dims size);
/* Moves the image by up to `limit` along each spatial axis, filling with zeros. */
TN_API tn_array *tn_random_shift(tn_params *params, tn_array *x, int64_t limit);
/* Reverses `axis` (-1 for left and right) in half of the examples. */
TN_API tn_array *tn_random_flip(tn_params *params, tn_array *x, int axis);

/* ---- Sequences ---- */

/* Gates are stacked in PyTorch's order: input, forget, cell, output for an LSTM; reset, update, new for a GRU. */
typedef struct tn_recurrent_weights {
    tn_array *input;       /* [gates * width, in] */
    tn_array *hidden;      /* [gates * width, width] */
    tn_array *input_bias;  /* [gates * width], or NULL */
    tn_array *hidden_bias; /* likewise */
} tn_recurrent_weights;

/* Each array is [batch, width], or NULL for zeros. A GRU has no `cell`. */
typedef struct tn_recurrent_state {
    tn_array *hidden, *cell;
} tn_recurrent_state;

/* Maps [time, batch, in] to [time, batch, width]. `state`, if not NULL, gives the first state and receives the last.
 * After more than four steps, as in PyTorch, no gradient passes between the output and the parts of the last state. */
TN_API tn_array *tn_lstm(tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *state);
/* Likewise. */
TN_API tn_array *tn_gru(tn_array *x, const tn_recurrent_weights *weights, tn_recurrent_state *state);
/* Scaled dot-product attention on [batch, time, width], the width being shared among `heads`. `mask` may be NULL, or
 * broadcasts to [batch, heads, query time, key time]: bool (true may attend), or real and added to the scores.
 * With `causal`, a query sees no later key. */
TN_API tn_array *tn_attention(tn_array *query, tn_array *key, tn_array *value, int64_t heads, tn_array *mask,
                              bool causal);

/* Zero is the default of each field but `heads`: start from `{.size = sizeof(tn_attention_options)}`. */
typedef struct tn_attention_options {
    size_t size;
    int64_t heads;
    int64_t key_heads; /* `heads`; with fewer, a group of query heads shares each head of the keys and values */
    tn_array *mask;    /* as in tn_attention */
    bool causal;
    int64_t window;    /* a query sees only the keys that are fewer than this many positions away */
    int64_t past;      /* the keys that come before the first query's own, for `causal` and `window` */
    double scale;      /* of the scores: 1 / sqrt(head size) */
    double dropout;    /* of the softmax, as by tn_dropout, */
    tn_params *params; /* with these */
} tn_attention_options;

/* tn_attention with more options. */
TN_API tn_array *tn_attention_with(tn_array *query, tn_array *key, tn_array *value,
                                   const tn_attention_options *options);

/* ---- Layers with their own parameters: NAME.weight and NAME.bias, unless said otherwise ---- */

/* Maps the last axis to `outputs` numbers. */
TN_API tn_array *tn_layer_dense(tn_params *params, const char *name, tn_array *x, int64_t outputs, bool bias);
/* Convolves to `channels` channels. `kernel` has one number for all spatial axes, or one for each. */
TN_API tn_array *tn_layer_conv(tn_params *params, const char *name, tn_array *x, int64_t channels, tn_dims kernel,
                               const tn_conv_options *options, bool bias);
/* Likewise, transposed. */
TN_API tn_array *tn_layer_conv_transpose(tn_params *params, const char *name, tn_array *x, int64_t channels,
                                         tn_dims kernel, const tn_conv_options *options, bool bias);
/* With the buffers NAME.running_mean and NAME.running_var, momentum 0.1 and epsilon 1e-5. */
TN_API tn_array *tn_layer_batch_norm(tn_params *params, const char *name, tn_array *x);
/* Over the last axis, with epsilon 1e-5. */
TN_API tn_array *tn_layer_layer_norm(tn_params *params, const char *name, tn_array *x);
/* With epsilon 1e-5. */
TN_API tn_array *tn_layer_group_norm(tn_params *params, const char *name, tn_array *x, int64_t groups);
/* A learnt scale and bias over `count` axes from `axis` on. */
TN_API tn_array *tn_layer_scale_bias(tn_params *params, const char *name, tn_array *x, int axis, int count);
/* With a slope for each channel, in NAME.weight. */
TN_API tn_array *tn_layer_prelu(tn_params *params, const char *name, tn_array *x);
/* The rows of the table NAME.weight, [count, width], at the integers `indices`. */
TN_API tn_array *tn_layer_embedding(tn_params *params, const char *name, tn_array *indices, int64_t count,
                                    int64_t width);
/* With NAME.weight_ih_l0, .weight_hh_l0, .bias_ih_l0 and .bias_hh_l0. */
TN_API tn_array *tn_layer_lstm(tn_params *params, const char *name, tn_array *x, int64_t width,
                               tn_recurrent_state *state);
/* Likewise. */
TN_API tn_array *tn_layer_gru(tn_params *params, const char *name, tn_array *x, int64_t width,
                              tn_recurrent_state *state);
/* Multi-head self-attention, with NAME.in_proj_weight, .in_proj_bias, .out_proj.weight and .out_proj.bias. */
TN_API tn_array *tn_layer_attention(tn_params *params, const char *name, tn_array *x, int64_t heads, bool causal);

#ifdef __cplusplus
}
#endif
#endif
