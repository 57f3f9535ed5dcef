/* Whole nets, from a netdef string such as "8c5z-relu-mp2-10n" or a built-in name.
 *
 * Results belong to the current scope; arguments are borrowed. */
#ifndef TENON_NET_H
#define TENON_NET_H

#include "tenon/loss.h"
#include "tenon/params.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Builds a net on x, [batch, channels, ...] or [batch, features], and returns its logits, [batch, outputs]. `classes`
 * sizes a built-in net's last layer (0: its usual size); a netdef says its own. Built-in ImageNet nets have
 * torchvision's parameter names. A netdef's layers are conv1, conv2, ..., fc1, ... and bn1, ..., and their parameters
 * are created in the order of the string. A malformed netdef is TN_ERROR_FORMAT; one that doesn't fit x is
 * TN_ERROR_ARGUMENT. Both messages point at the token.
 *
 * Built-in nets on tokens take integers, [batch, length]. Those that are `per_token` return [batch, length, classes],
 * and `classes` is also the size of their vocabulary. */
TN_API tn_array *tn_net(tn_params *params, const char *net, tn_array *x, int64_t classes);

/* One layer of a net. Later versions may add fields at the end. */
typedef struct tn_layer_info {
    const char *name;   /* the prefix of its parameters, or "" */
    const char *kind;   /* "conv", "dense", "batch_norm", "max_pool", "relu", "dropout", ... */
    tn_array *output;   /* in the caller's scope */
    int64_t parameters; /* trainable numbers */
    double operations;  /* floating-point operations in its contraction, for the whole batch */
    const char *token;  /* the layer as a netdef, or "" if that has no word for it */
} tn_layer_info;

/* Receives a layer; the struct and its strings last for the call. */
typedef void (*tn_layer_handler)(const tn_layer_info *layer, void *user);

/* As tn_net, and reports each layer in order. An activation given in braces is a layer of its own. */
TN_API tn_array *tn_net_layers(tn_params *params, const char *net, tn_array *x, int64_t classes,
                               tn_layer_handler handler, void *user);

/* Checks a name, or a netdef's syntax, without building anything. */
TN_API tn_status tn_net_check(tn_context *context, const char *net);

/* A built-in net, and the data that it was designed for. Later versions may add fields at the end. */
typedef struct tn_builtin_net {
    const char *name;
    int64_t channels, height, width, classes; /* the first three are 0 for a net on tokens */
    int64_t words, length;                    /* its vocabulary, and the tokens in an example; 0 for a net on images */
    bool per_token;                           /* it scores the next word at each position */
    bool yields_to_file;                      /* tn_model_open prefers a file of this name */
} tn_builtin_net;

/* The built-in nets on images in turn, then NULL. They are static. */
TN_API const tn_builtin_net *tn_builtin_at(int index);
/* The built-in net of this name, on images or tokens, or NULL. */
TN_API const tn_builtin_net *tn_builtin_find(const char *name);

/* `members` independently initialised copies of a net, under the prefixes "member.0." and so on. Returns their logits
 * as [batch, outputs, members]. */
TN_API tn_array *tn_ensemble(tn_params *params, const char *net, tn_array *x, int64_t classes, int members);
/* The sum of the members' cross-entropies, which trains each as if it were alone. `options` may be NULL. */
TN_API tn_array *tn_ensemble_loss(tn_array *logits, tn_array *labels, const tn_loss_options *options);
/* Logits, [batch, outputs], whose softmax is the mean of the members' probabilities. */
TN_API tn_array *tn_ensemble_average(tn_array *logits);

#ifdef __cplusplus
}
#endif
#endif
