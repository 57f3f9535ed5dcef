/* An ONNX file, read and checked: its graph, its ports and its weights. */
#ifndef TENON_FORMATS_ONNX_NET_H
#define TENON_FORMATS_ONNX_NET_H

#include "formats/onnx/name_map.h"
#include "formats/onnx/tensor.h"
#include "tenon/net.h"
#include "tenon/params.h"

typedef struct Port {
    const char *name;
    OnnxType type;
    bool has_shape;
    tn_dims shape;                       /* -1 for a free length */
    bool names_batch;                    /* when it is written, its first axis is called "batch" */
    const char *axis_names[TN_MAX_RANK]; /* as read; "" for a length that is fixed or has no name */
} Port;

enum { MAX_CONSTANT_COUNT = 1024 /* a larger initialiser is uploaded once, as a buffer */ };

/* An initialiser of the main graph. */
typedef struct Weight {
    OnnxTensor tensor;
    const void *contents; /* NULL if it lives in the parameter set, under its name */
    bool is_packed;       /* the parameter is u8, with the bytes of integers of up to 8 bits as the file has them */
    bool is_statistic;    /* a batch norm's mean or variance */
    bool is_setting;      /* such as a scale of Resize, which must not be trained */
    bool meets_data;      /* some node combines it with values that come from the inputs */
    int uses;
} Weight;

typedef struct OnnxNet {
    Arena arena;
    ExternalFiles external;
    PbMessage model;
    int opset;
    LIST(PbMessage) nodes;
    LIST(Port) inputs, outputs;
    LIST(Weight *) weights;
    NameMap weights_by_name, functions;
} OnnxNet;

/* Fills a zeroed net, which points into `data`, and enters the weights that `params` lacks. `path` is where external
 * data is looked for, and may be NULL. Free the net whatever the result. */
tn_status onnx_read(OnnxNet *net, tn_params *params, const void *data, size_t size, const char *path);
void onnx_free(OnnxNet *net);

/* The version of the standard operators that a model or function imports, or `otherwise`. */
int onnx_opset_of(PbMessage importer, int otherwise);
/* The function of the model that a node calls, or NULL. */
const PbMessage *onnx_function_for(Job job, const OnnxNet *net, PbMessage node);
/* Whether the node is this standard operator. */
bool onnx_node_is(PbMessage node, const char *operator_name);
/* The node of the main graph whose first output has this name, or NULL. */
const PbMessage *onnx_producer(const OnnxNet *net, const char *name);
/* Reads the initialisers, and decides which are parameters, buffers and constants. Part of onnx_read. */
void onnx_read_weights(Job job, OnnxNet *net, tn_params *params);

/* One building of the net. */
typedef struct OnnxPass {
    tn_params *params;
    tn_array *const *inputs;
    tn_array **outputs;
    tn_array *logits; /* set to what goes into a final softmax, if there is one */
    bool once;        /* the formulas are only for the present contents of the inputs, which may then be read */
    tn_layer_handler on_layer;
    void *user;
} OnnxPass;

tn_status onnx_forward(OnnxNet *net, OnnxPass *pass);

enum { MAX_NODES_AFTER_HEAD = 16 };

/* The last layer, a Gemm, MatMul or Conv, as it is to become. */
typedef struct Head {
    const Weight *weight, *bias; /* there may be no bias */
    tn_dims weight_shape, bias_shape;
    int64_t old_outputs, outputs;
    const PbMessage *reshapes[MAX_NODES_AFTER_HEAD]; /* later nodes that may spell out the old number of outputs */
} Head;

/* Fails if the first output doesn't come from such a layer. */
tn_status onnx_find_head(const OnnxNet *net, const tn_params *params, int64_t outputs, Head *head);
/* Enters untrained parameters for the head in a set that lacks them. */
tn_status onnx_create_head(const Head *head, tn_params *params);

/* Writes the net as a model that needs no other file. What is in the parameter set is only written `with_params`.
 * `head` may be NULL. */
tn_status onnx_rewrite(OnnxNet *net, tn_params *params, bool with_params, const Head *head, PbWriter *writer);
/* Writes a tensor's name, type and shape into the current message. */
void onnx_put_description(PbWriter *writer, const OnnxTensor *tensor);
/* Writes a tensor's fields into the current message: x as `type`, or no contents if x is NULL. */
void onnx_put_tensor(Job job, PbWriter *writer, const OnnxTensor *tensor, tn_array *x);

/* Writes an "input" or "output" of the current graph. */
void onnx_put_port(PbWriter *writer, const char *side, const Port *port);

/* Tenon's keys in a model's metadata start with this. */
#define ONNX_OWN_PREFIX "tenon."
bool onnx_is_own_metadata(PbMessage entry);

#endif
