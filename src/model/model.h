/* A model's insides, for src/model and src/train. */
#ifndef TENON_MODEL_MODEL_H
#define TENON_MODEL_MODEL_H

#include "base/names.h"
#include "formats/safetensors/safetensors.h"
#include "model/architecture.h"
#include "nn/params.h"
#include "tenon/function.h"

/* Tensors in a model file whose names start with this are not weights. */
#define RESERVED_PREFIX "__tenon__."

/* Stands for a net until training data has chosen one. */
#define AUTOMATIC_NET "auto"

#define SQUASH_FROM 3.0

enum { MODEL_MAX_CLASSES = 1 << 20, MODEL_MAX_MEMBERS = 256 };

/* A mean and a deviation for each position on axis 1, or one for all. */
typedef struct Scaling {
    int64_t count; /* 0: none */
    double *mean, *deviation;
    tn_array *mean_array, *deviation_array; /* kept; made at first use */
} Scaling;

typedef struct Names {
    const char **at;
    int64_t count;
} Names;

typedef struct Ports {
    tn_port *at;
    int count, capacity;
} Ports;

typedef struct Shapes {
    tn_dims *at;
    int count;
} Shapes;

/* The value at `position` in an input is a row of a learnt table. */
typedef struct Embedding {
    int64_t position, rows;
} Embedding;

typedef struct Embeddings {
    Embedding *at; /* by position */
    int count;
} Embeddings;

struct tn_model {
    tn_context *context;
    Arena arena;
    const char *net;
    const Architecture *architecture;
    void *state;
    MappedFile imported;
    NameTable files; /* the real paths of those that it was read from */
    Ports inputs, outputs;
    Names input_names; /* listed at first use */

    tn_params *params;
    tn_function *function;    /* of tn_model_compute, or NULL */
    tn_model_options options; /* without `weights` */
    TensorFile weights;       /* open until all the parameters exist */
    bool pretrained;          /* it has weights from a file, or from training */
    bool is_automatic;        /* it was opened as AUTOMATIC_NET, and is trained with defaults to match */

    tn_dims shape;
    Shapes input_shapes;   /* with several inputs: of one example of each, in the latest data */
    bool shape_is_default; /* training may take another from the data */
    Scaling input_scaling, target_scaling;
    bool scaling_is_chosen; /* training keeps `input_scaling`, even if that is none */
    bool crop, resize;      /* as in tn_data_options, like the next three */
    Names columns;
    const char *target, *ignore;
    double crop_share; /* as in tn_data_options, like the next */
    bool bicubic;
    bool crop_is_assumed; /* and the user has yet to be told */
    Scaling blanks;       /* its means stand for a table's blanks */
    Embeddings embeddings;
    bool squashes;           /* normalised values beyond SQUASH_FROM grow only as their logarithm */
    bool has_derived_inputs; /* among its columns, which format version 1 lacks */

    tn_target_kind target_kind;
    Names classes; /* `at` is NULL for numbered ones and nameless values; `count` is 0 while it is left to the net */
    char class_number[24];
    bool plain_scores; /* it was trained with a softmax over one output for each class, whatever the net's ending */
    Ending ending;     /* as of the last time that the net was built */
    bool told_of_logit;
    bool has_published_head; /* which training on other classes replaces, even if they are as many */
    bool lacks_head;         /* it was published without one */
    bool gives_embeddings;   /* for now, the net stops before its last layer */

    bool (*on_batch)(int64_t done, int64_t total, void *user);
    void *batch_user;
};

extern const Architecture netdef_architecture, function_architecture, timm_architecture;
/* Makes a new model the one that `name` stands for, as in tn_is_pretrained. */
tn_status timm_open(tn_model *model, const char *name);

/* The state of function_architecture. */
typedef struct NetFunction {
    tn_net_function build;
    void *user;
} NetFunction;

/* ---- model.c ---- */

Error *model_error(const tn_model *model);
/* False for NULL, or while the context holds an error. */
bool model_is_usable(const tn_model *model);
/* A copy in the model's arena; NULL for NULL. */
const char *model_copy_text(tn_model *model, const char *text);
Names model_copy_names(tn_model *model, const char *const *names, int64_t count);
Names model_input_names(tn_model *model);
/* Call it when the net, its preprocessing or its set of parameters changes. */
void model_forget_formulas(tn_model *model);
/* An empty set, with the model's seed and initialiser. */
tn_params *model_new_params(const tn_model *model);
tn_status model_set_scaling(tn_model *model, Scaling *scaling, const double *mean, const double *deviation,
                            int64_t count);

/* Whether the first input is declared as [batch, height, width, planes], as Keras exports it. */
bool model_takes_channels_last(const tn_model *model);
/* Whether it has weights, but nothing has told what its outputs mean. */
bool model_kind_is_open(const tn_model *model);
/* Gives the notice, once, if cropping was not the user's choice. */
void model_tell_of_crop(tn_model *model);

/* ---- files.c ---- */

/* The `format` of a saved model, and of other safetensors files. */
#define FORMAT_SAVED "Tenon"
#define FORMAT_WEIGHTS "safetensors"
/* One of those two or an architecture's name; NULL if the file is missing or holds no model. */
const char *format_of_file(const char *path);
/* Fails if writing a file of this format, or with NULL one that is no model, would destroy a model of another. */
tn_status check_format_is_kept(const char *path, const char *format, Error *error);
/* The same, and also if the model reads the file, unless that is of the format `renewed`, which may be NULL. */
tn_status model_check_output(tn_model *model, const char *path, const char *format, const char *renewed);

/* ---- embedding.c ---- */

/* x, the normalised form of `raw`, with a vector in place of each embedded value. */
tn_array *model_embed(tn_model *model, tn_array *raw, tn_array *x);

/* ---- ending.c ---- */

/* Sets the ending of a pass that has its outputs, and what went into it. */
void find_ending(const tn_model *model, ModelPass *pass);
/* Whether a net with this many outputs can tell two classes by one score. */
bool model_can_be_binary(const tn_model *model, int64_t outputs);

/* What losses and predictions are made of, as [batch, tn_model_class_count]. */
typedef struct Scored {
    tn_array *scores;  /* what goes into the ending */
    Ending ending;     /* a classifier has a softmax, unless its net ends in several sigmoids */
    tn_array *members; /* as in ModelPass */
} Scored;
Scored model_score(tn_model *model, tn_array *const *inputs);
/* The scores after their ending. */
tn_array *scored_outputs(Scored scored);

/* ---- netdef_model.c ---- */

/* Whether a built-in net or netdef has a spatial layer before its first dense one. */
bool net_takes_images(const char *net);
/* Fails for a net that scores each token, which has no classes to train on or predict. */
tn_status model_check_one_answer(const tn_model *model);
/* Whether a residual group starts with a batch norm, whose input the shortcut then reads too. */
bool net_has_norm_first_in_group(const char *net);

/* ---- forward.c ---- */

/* tn_model_forward, given all inputs. `pass` brings the layer handler, and receives `members` and the ending. */
tn_array *model_forward(tn_model *model, tn_array *const *inputs, ModelPass *pass);
/* An input of the model's shape that takes no memory, for building the net without running it. */
tn_array *model_stand_in(const tn_model *model);
/* tn_model_build, but `weights` stays open for a last layer that is yet to come. */
int64_t model_count_outputs(tn_model *model);
/* Sets the shape of one example of each input, unless the net can't be built for them. */
tn_status model_set_input_shapes(tn_model *model, tn_dims *shapes);
/* Gives a net with weights a new last layer, unless it has this many outputs, or one that serves as `two_classes`. */
tn_status model_fit_head(tn_model *model, int64_t count, bool two_classes);
/* tn_model_set_classes, or the same for values to predict. */
tn_status model_set_outputs(tn_model *model, tn_target_kind kind, const char *const *names, int64_t count);
/* The batch size that the model is fixed to, or 0. */
int64_t model_fixed_batch(const tn_model *model);
/* x / the deviation of the targets. */
tn_array *model_in_target_deviations(tn_model *model, tn_array *x);

/* ---- saved.c and description.c ---- */

/* Whether a safetensors file holds a whole model. */
bool is_saved_model(const TensorFile *file);
/* Fails unless it does, in a version that can be read. */
tn_status model_check_version(const TensorFile *file, Error *error);
tn_status model_restore(tn_model *model, const TensorFile *file);
/* Adds the model to a file, with the values of `weights`, which has the names of the model's own parameters. */
void model_write(tn_model *model, const tn_params *weights, TensorWriter *writer);
/* The shape, preprocessing and classes. */
bool model_write_description(const tn_model *model, cJSON *metadata);
tn_status model_read_description(tn_model *model, const TensorFile *file);
/* The same from the texts of the two keys. */
tn_status model_parse_description(tn_model *model, const char *preprocessing, const char *outputs);
/* The JSON text under a metadata key, parsed; NULL if there is none, or on error. */
cJSON *parse_metadata(const TensorFile *file, const char *key, Error *error);

/* ---- weights.c ---- */

/* Adds the entries of a set, with or without those of TN_ROLE_STATE. */
void params_write(const tn_params *params, const char *prefix, bool with_state, TensorWriter *writer);
/* Whether a tensor has an entry's shape, or holds its small integers in their other form. */
bool entry_fits(const Entry *entry, const Tensor *tensor);
tn_status entry_load(Entry *entry, const Tensor *tensor);
/* Fills the parameters that are new since the last call from the model's `weights`, if it has any. */
tn_status model_load_weights(tn_model *model);
/* The same once all parameters exist: reports what didn't match, and closes the file. */
tn_status model_finish_weights(tn_model *model);

#endif
