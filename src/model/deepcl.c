/* A weights.dat as a model: its netdef, after its normalisation and before a softmax. */
#include "api/context.h"
#include "formats/deepcl/file.h"
#include "model/model.h"
#include "nn/params.h"
#include "tenon/nn.h"

/* The weights wait here for the first input, whose shape the file may not give. */
typedef struct PendingWeights {
    DeepclFile file;
    const char *path;
} PendingWeights;

static tn_status import(tn_model *model, const char *path, MappedFile *mapped, const char *weights) {
    if (weights)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "it has its own weights, and can't take %s", weights);
    PendingWeights *pending = ARENA_NEW(&model->arena, PendingWeights, 1);
    if (!pending)
        return error_out_of_memory(model_error(model));
    if (deepcl_parse(mapped->data, mapped->size, &pending->file, model_error(model)))
        return tn_error(model->context);
    const tn_deepcl_state *state = &pending->file.state;
    pending->path = path;
    model->state = pending;
    model->net = pending->file.netdef;
    model->options.members = state->members;
    model->shape = state->shape;
    tn_model_set_normalization(model, &(double){-state->translate}, &(double){1 / state->scale}, 1);
    return netdef_architecture.restore(model, NULL, 0);
}

static tn_status restore(tn_model *model, const unsigned char *definition, size_t size) {
    return netdef_architecture.restore(model, definition, size);
}

static tn_status build_and_load(tn_model *model, ModelPass *pass, const PendingWeights *pending) {
    model->params->limit = pending->file.weight_count + 1;
    if (!netdef_architecture.forward(model, pass))
        deepcl_fill(&pending->file, model->params);
    model->params->limit = 0;
    if (!tn_error(model->context)) {
        model->state = NULL;
        return TN_OK;
    }
    /* An input of the right shape may follow. */
    tn_params *empty = model_new_params(model);
    if (empty) {
        tn_params_free(model->params);
        model->params = empty;
    }
    return error_prefix(model_error(model), "%s", pending->path);
}

static void report(const ModelPass *pass, const char *kind, tn_array *output) {
    if (pass->on_layer && output)
        pass->on_layer(&(tn_layer_info){.name = "", .kind = kind, .output = output, .token = ""}, pass->user);
}

static tn_status forward(tn_model *model, ModelPass *pass) {
    report(pass, "normalize", pass->inputs[0]);
    if (model->state ? build_and_load(model, pass, model->state) : netdef_architecture.forward(model, pass))
        return tn_error(model->context);
    pass->logits = pass->outputs[0];
    pass->outputs[0] = tn_softmax(pass->logits, 1);
    report(pass, "softmax", pass->outputs[0]);
    return tn_error(model->context);
}

static tn_status replace_head(tn_model *model, int64_t outputs) {
    return netdef_architecture.replace_head(model, outputs);
}

const Architecture deepcl_architecture = {.name = "deepcl",
                                          .recognize = deepcl_recognize,
                                          .import = import,
                                          .restore = restore,
                                          .forward = forward,
                                          .replace_head = replace_head};

tn_status tn_deepcl_save(const tn_params *params, const char *netdef, const tn_deepcl_state *state, const char *path) {
    if (params && path)
        check_format_is_kept(path, deepcl_architecture.name, context_error(tn_params_context(params)));
    return deepcl_write(params, netdef, state, path);
}
