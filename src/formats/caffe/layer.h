/* Building a net's formulas: the table of layer kinds, and what their builders use. */
#ifndef TENON_FORMATS_CAFFE_LAYER_H
#define TENON_FORMATS_CAFFE_LAYER_H

#include "formats/caffe/weights.h"
#include "tenon/net.h"
#include "tenon/nn.h"

enum { PHASE_TRAIN = 0, MANY = 1 << 16 /* bottoms or tops */ };

/* One building of a net, in the mode of `params`. */
typedef struct CaffePass {
    Caffe *caffe;
    CaffeNet *net;
    CaffeWeights *weights;
    tn_params *params;
    bool keeps_state;          /* recurrent layers go on from where the last run ended */
    tn_layer_handler on_layer; /* may be NULL */
    void *user;
    bool may_read_inputs; /* shapes may depend on the present contents of the inputs */
    bool read_inputs;     /* set if they did, so that the formulas are good for those contents only */
} CaffePass;

/* The formulas for all the net's values, given one array for each of its inputs. The list is in `scratch`. */
tn_array **caffe_build(CaffePass *pass, tn_array *const *inputs);

/* A layer being built. */
typedef struct Layer {
    Caffe *caffe;
    CaffePass *pass;
    CaffeLayer *definition;
    PbMessage options;
    tn_array **bottoms, **tops;
    int bottom_count, top_count;
    bool training;
    int blob_count;
    int64_t parameters;
    double operations;
} Layer;

typedef enum LayerRole { ROLE_PLAIN, ROLE_INPUT, ROLE_DATA, ROLE_LOSS } LayerRole;

typedef struct CountRange {
    int least, most;
} CountRange;

typedef struct LayerKind {
    const char *type;
    const char *options; /* the field that holds them */
    CountRange bottoms, tops;
    void (*build)(Layer *layer); /* sets the tops */
    LayerRole role;
} LayerKind;

/* Each ends with a NULL type. */
extern const LayerKind caffe_data_layers[], caffe_elementwise_layers[], caffe_learning_layers[], caffe_loss_layers[],
    caffe_recurrent_layers[], caffe_shape_layers[], caffe_window_layers[];

/* A layer's type string, also in the V1 form. */
const char *layer_type(PbMessage layer);
/* Refuses unknown types by name. */
const LayerKind *layer_kind_find(Caffe *caffe, const char *type);

#define REQUIRE(layer, condition, ...) CAFFE_REQUIRE((layer)->caffe, condition, __VA_ARGS__)

/* The axis of x that an option names, counted from the front. */
int layer_axis(Layer *layer, tn_array *x, const char *option);
/* x as [everything before `axis`, everything else]. */
tn_array *layer_rows(tn_array *x, int axis);
/* num_output, which must be positive. */
int64_t layer_outputs(Layer *layer);
/* Fails unless the two bottoms have one shape. */
void layer_match_shapes(Layer *layer, int first, int second);
/* Sets the options of a binary Clip or MergeCrop layer, which share a field number. */
void layer_read_field_148(Layer *layer);
/* Refuses the OpenCL branch's fused layers. */
void layer_refuse_fusion(Layer *layer);
/* Uniform or normal numbers that differ from run to run. */
tn_array *layer_random(Layer *layer, tn_dims shape, bool normal);

/* ---- In weights.c. Each call gives the layer's next blob ---- */

/* A learnt blob. Unless it is saved, it starts from the option `filler`, or from `fallback` if that is absent. */
tn_array *layer_blob(Layer *layer, tn_dims shape, const char *filler, double fallback);
/* A blob that starts from zeros, and that solvers leave alone. */
tn_array *layer_statistic(Layer *layer, tn_dims shape);
/* Checks that the layer took as many blobs as were saved for it. */
void layer_finish_blobs(Layer *layer);
/* The blob in a .binaryproto file. It joins the parameter set, so a saved model doesn't need the file.
 * A pass that lists layers does without a missing mean. */
tn_array *layer_file_blob(Layer *layer, const char *path);

/* ---- In filler.c ---- */

/* The distribution that a FillerParameter draws from. */
tn_init filler_distribution(Caffe *caffe, PbMessage filler, tn_dims shape);
/* The blob, from `drawn` and as many `uniform` numbers; just `drawn` for most fillers. */
tn_array *filler_finish(Caffe *caffe, PbMessage filler, tn_array *drawn, tn_array *uniform);

#endif
