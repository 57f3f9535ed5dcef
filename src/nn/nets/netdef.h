/* The netdef language, parsed into a flat list of layers with its repeats written out. */
#ifndef TENON_NN_NETS_NETDEF_H
#define TENON_NN_NETS_NETDEF_H

#include "base/error.h"
#include "tenon/array.h"

#define NETDEF_MAX_DEPTH 16

typedef enum LayerKind {
    LAYER_CONV,
    LAYER_DENSE,
    LAYER_BATCH_NORM,
    LAYER_ACTIVATION,
    LAYER_MAX_POOL,
    LAYER_AVG_POOL,
    LAYER_GLOBAL_MAX_POOL,
    LAYER_GLOBAL_AVG_POOL,
    LAYER_DROPOUT,
    LAYER_UNSCALED_DROPOUT, /* DeepCL's: halves the values when evaluating, in place of doubling them when training */
    LAYER_CROP,
    LAYER_SHIFT,
    LAYER_FLIP,
    LAYER_RESIDUAL_START,
    LAYER_RESIDUAL_END
} LayerKind;

typedef struct Activation {
    const char *name;
    tn_array *(*apply)(tn_array *x);
} Activation;

typedef struct Span {
    size_t start, end;
} Span;

typedef struct Layer {
    LayerKind kind;
    Span token;
    int64_t outputs, size, stride; /* a stride of 0 is the layer's default */
    bool padded, unbiased;
    bool in_braces; /* an activation that was an option of the layer before */
    double rate;
    const Activation *activation;
} Layer;

typedef struct Netdef {
    const char *text; /* borrowed */
    Layer *layers;
    int count;
    bool has_idle_option; /* key=value, which has no effect */
} Netdef;

/* Free `netdef` whether or not this succeeds. */
tn_status netdef_parse(const char *text, Netdef *netdef, Error *error);
void netdef_free(Netdef *netdef);
/* Records `cause` with the token's place and a pointer to it. */
tn_status netdef_blame(Error *error, tn_status status, const char *text, Span token, const char *cause);

#endif
