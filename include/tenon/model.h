/* Models: a net with its weights, preprocessing and class names.
 *
 * A model takes raw values (pixels 0 to 255, [batch, planes, height, width]) at any batch size. It owns its parameters
 * and every string and struct that it returns. Arrays that it returns belong to the current scope. Errors go to its
 * context, and while it holds one, the functions here and in train.h fail. */
#ifndef TENON_MODEL_H
#define TENON_MODEL_H

#include "tenon/data.h"
#include "tenon/net.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_model tn_model;

/* Zero is the default of every field: start from `tn_model_options options = {.size = sizeof options}`. */
typedef struct tn_model_options {
    size_t size;
    /* A Caffe net's .caffemodel; or, for any net, a safetensors file that fills each parameter, by name, as soon as it
     * exists. What doesn't match is reported in notices. */
    const char *weights;
    uint64_t seed;                   /* for initial values and random layers */
    tn_init init;                    /* of dense and convolution layers, as in tn_params_set_init */
    int members;                     /* above 1: an ensemble of this many copies of a netdef or built-in net */
    tn_download_handler on_download; /* for a model from the hub; only used while it is opened */
    void *user;
} tn_model_options;

/* ---- Opening and saving ---- */

/* `net` is a built-in name, a netdef string, or a file told by its content: a saved model, ONNX, Caffe or DeepCL.
 * It may also name a pretrained model; see tn_is_pretrained.
 * "auto" becomes a netdef that suits the first training data.
 * `options` may be NULL. The model starts in evaluation mode. The caller frees it, before closing the context. */
TN_API tn_model *tn_model_open(tn_context *context, const char *net, const tn_model_options *options);

/* Whether tn_model_open takes `net` for a pretrained timm model: a folder with a config.json, or else "timm/NAME" or
 * "hf-hub:OWNER/NAME" on the Hugging Face hub, perhaps with "@REVISION". It doesn't ask the hub. */
TN_API bool tn_is_pretrained(const char *net);

/* A net written in C: maps x to [batch, outputs] with the layers of nn.h. */
typedef tn_array *(*tn_net_function)(tn_params *params, tn_array *x, void *user);

/* A model of such a net. Its saved file lacks the code, so it is read back through `options->weights`. */
TN_API tn_model *tn_model_create(tn_context *context, tn_net_function net, void *user, const tn_model_options *options);

/* Frees a model. NULL is allowed. */
TN_API void tn_model_free(tn_model *model);

/* Writes the whole model as one safetensors file, atomically. It doesn't replace a model of another format. */
TN_API tn_status tn_model_save(tn_model *model, const char *path);

/* ---- Properties ---- */

/* A static name for where the net came from: "netdef", "function", "timm", "onnx", "caffe" or "deepcl". */
TN_API const char *tn_model_format(const tn_model *model);
/* The netdef or built-in name, or the name of the file that was imported. */
TN_API const char *tn_model_net(const tn_model *model);
/* The parameters. A netdef creates them when it is first built. The set is replaced with the last layer. */
TN_API tn_params *tn_model_params(const tn_model *model);

/* An input or output. Later versions may add fields at the end. */
typedef struct tn_port {
    const char *name;
    tn_dtype dtype;
    tn_dims shape;         /* with the batch axis; -1 for a free length, and no axes if the model doesn't say */
    const char *file_type; /* NULL, or NumPy's name for the type in the file, such as "int8", where `dtype` is wider */
    /* NULL unless an ONNX file gives the shape: then each free length's name, such as "sequence_length", or "". */
    const char *const *axis_names;
} tn_port;

TN_API int tn_model_input_count(const tn_model *model);  /* the number of inputs */
TN_API int tn_model_output_count(const tn_model *model); /* the number of outputs */
/* An input, or NULL for an index out of range. */
TN_API const tn_port *tn_model_input(const tn_model *model, int index);
/* Likewise, an output. */
TN_API const tn_port *tn_model_output(const tn_model *model, int index);

/* The shape of one example of the first input: 0 for a free length, and no axes while unknown. */
TN_API tn_dims tn_model_shape(const tn_model *model);
/* TN_TARGET_VALUES for a regression model, else TN_TARGET_CLASS. */
TN_API tn_target_kind tn_model_target_kind(const tn_model *model);
/* Builds the model, and gives the number of classes or values in a prediction; 0 on failure. It is that of
 * tn_model_build, except that a classifier with one output, the score of class 1, has two classes. */
TN_API int64_t tn_model_class_count(tn_model *model);
/* A class's name, which is its number where the model has no names. It lasts until the next call on the model. */
TN_API const char *tn_model_class_name(tn_model *model, int64_t index);

/* ---- Fitting a model to its task; tn_model_adapt in train.h does all of this from a data set ---- */

/* Sets the shape of one example. */
TN_API tn_status tn_model_set_shape(tn_model *model, tn_dims shape);
/* Sets the number of classes and their names, which are copied; NULL `names` stands for "0", "1" and so on. A net with
 * weights gets a new last layer if it has another number of outputs; one output serves two classes. */
TN_API tn_status tn_model_set_classes(tn_model *model, const char *const *names, int64_t count);
/* Says what the outputs of an imported net are, which its file may not tell. It fails for a model that is known to be
 * of the other kind. */
TN_API tn_status tn_model_set_target_kind(tn_model *model, tn_target_kind kind);
/* Makes the net see (x - mean) / deviation of the first input. `count` is 1, or the length of axis 1; 0 means none. */
TN_API tn_status tn_model_set_normalization(tn_model *model, const double *mean, const double *deviation,
                                            int64_t count);
/* Creates the parameters, if the shape is known and they don't exist yet, and returns the number of outputs for one
 * example; 0 on failure. It leaves the model in evaluation mode. */
TN_API int64_t tn_model_build(tn_model *model);

/* For faster inference: folds each batch norm of a netdef or built-in net into the weights of the layer before it.
 * Predictions stay the same, up to rounding, but the model is no longer fit for training. */
TN_API tn_status tn_model_fold(tn_model *model);

/* ---- Formulas, in the mode of the last tn_params_begin on the model's parameters ---- */

/* Sets `outputs` to the formulas for all outputs, given all inputs, both in the model's order. The only output of a
 * netdef or built-in net is its logits. */
TN_API tn_status tn_model_apply(tn_model *model, tn_array *const *inputs, int input_count, tn_array **outputs,
                                int output_count);
/* As tn_model_apply, but the formulas hold only for what the inputs contain now. Some ONNX models need this: they take
 * shapes or axes as inputs. */
TN_API tn_status tn_model_run(tn_model *model, tn_array *const *inputs, int input_count, tn_array **outputs,
                              int output_count);
/* As tn_model_run and tn_store_all, in evaluation mode. An ONNX model builds its formulas only for new shapes. */
TN_API tn_status tn_model_compute(tn_model *model, tn_array *const *inputs, int input_count, tn_array **outputs,
                                  int output_count);
/* For a model with one input: its first output as [batch, outputs], without any final softmax. */
TN_API tn_array *tn_model_forward(tn_model *model, tn_array *x);
/* As tn_model_forward, and reports each layer in order. */
TN_API tn_array *tn_model_layers(tn_model *model, tn_array *x, tn_layer_handler handler, void *user);
/* As tn_model_layers, given all of a model's inputs. The first output keeps its shape, and `handler` may be NULL. */
TN_API tn_array *tn_model_forward_inputs(tn_model *model, tn_array *const *inputs, int input_count,
                                         tn_layer_handler handler, void *user);

/* ---- Plain safetensors files ---- */

/* Writes the parameters and buffers of a set under their names, atomically. */
TN_API tn_status tn_params_save(const tn_params *params, const char *path);
/* Fills the existing parameters and buffers that the file has under the same name and shape, converting types. The
 * rest, on both sides, are named in notices. Returns how many were filled; none is an error. */
TN_API int tn_params_load(tn_params *params, const char *path);

#ifdef __cplusplus
}
#endif
#endif
