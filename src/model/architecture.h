/* How a file format makes its nets into models. Each format has one Architecture, listed in architectures.c. */
#ifndef TENON_MODEL_ARCHITECTURE_H
#define TENON_MODEL_ARCHITECTURE_H

#include "base/os.h"
#include "base/text.h"
#include "tenon/model.h"

/* What a net does last to its scores. A log-softmax counts as a softmax. */
typedef enum Ending { ENDING_NONE, ENDING_SOFTMAX, ENDING_SIGMOID } Ending;

/* One building of the net. The mode is that of tn_model_params. Arrays go in the current scope. */
typedef struct ModelPass {
    tn_array *const *inputs;   /* one for each declared input: normalised, of the declared type, in any shape */
    tn_array **outputs;        /* to set: one for each declared output */
    tn_array *logits;          /* to set if the first output is a softmax or log-softmax: what went into it */
    bool lacks_sigmoid;        /* to set if the first output goes through a sigmoid in the net's own loss */
    tn_array *members;         /* to set in an ensemble: logits as tn_ensemble gives them */
    tn_layer_handler on_layer; /* if not NULL, to be told of each layer */
    void *user;
    bool once; /* the formulas need only hold for the inputs' present contents */
    /* Found afterwards: */
    Ending ending;
    tn_array *before_ending;
} ModelPass;

/* Errors go to the model's context; the file's name is put before those of `import` and `restore`. */
typedef struct Architecture {
    const char *name; /* kept in saved models */
    bool is_pure;     /* in evaluation mode, `forward` builds the same formulas for the same shapes */
    /* Whether a file looks like this format. It must be quick. */
    bool (*recognize)(const unsigned char *data, size_t size);
    /* Reads a file: declares the ports, and enters the weights in tn_model_params, now or in `forward`. `weights` is
     * NULL or the user's second file, unless that is safetensors. `file` stays mapped until the model is freed, unless
     * this unmaps it. */
    tn_status (*import)(tn_model *model, const char *path, MappedFile *file, const char *weights);
    /* Appends any bytes from which `restore` gets the net back as it is now, leaving out tn_model_params. */
    tn_status (*define)(tn_model *model, Text *definition);
    /* As `import`, from such bytes, which last as long as the model and may be damaged. The parameters and buffers are
     * already in tn_model_params. */
    tn_status (*restore)(tn_model *model, const unsigned char *definition, size_t size);
    tn_status (*forward)(tn_model *model, ModelPass *pass);
    /* Gives the net a new, untrained last layer with `outputs` outputs. NULL if it can't. */
    tn_status (*replace_head)(tn_model *model, int64_t outputs);
    /* Frees a state that is not NULL, also after a failed `import` or `restore`. May be NULL. */
    void (*release)(void *state);
} Architecture;

extern const Architecture onnx_architecture;
/* The formats that files are tried against, in order, then NULL. */
extern const Architecture *const file_architectures[];

tn_context *model_context(const tn_model *model);
/* Memory that lasts as long as the model. It has no escape. */
Arena *model_arena(tn_model *model);
/* The architecture's own data, NULL at first. */
void *model_state(const tn_model *model);
void model_set_state(tn_model *model, void *state);

/* Declare ports in order; `name` is copied, and `shape` is as in tn_port. */
tn_status model_add_input(tn_model *model, const char *name, tn_dtype dtype, tn_dims shape);
tn_status model_add_output(tn_model *model, const char *name, tn_dtype dtype, tn_dims shape);
/* Sets `file_type` of the input or output declared last, to a static string. */
void model_set_file_type(tn_model *model, bool of_output, const char *file_type);
/* Likewise `axis_names`, which are copied. */
void model_set_axis_names(tn_model *model, bool of_output, const char *const *names);
/* Notes a file that the model reads, by its real path, so that it isn't overwritten. */
void model_note_file(tn_model *model, const char *real_path);
/* Takes an entry out of tn_model_params, for `replace_head`. That makes a new set: don't keep the pointer. */
tn_status model_drop_param(tn_model *model, const char *name);

#endif
