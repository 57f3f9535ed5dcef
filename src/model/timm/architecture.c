/* timm's nets as models. */
#include "model/model.h"
#include "model/timm/timm.h"
#include "nn/check.h"
#include "nn/nets/builder.h"

typedef struct State {
    const TimmNet *net;
    int64_t outputs; /* 0 without a head */
} State;

const TimmFamily *timm_family(const tn_model *model) {
    return model->architecture == &timm_architecture ? ((const State *)model->state)->net->family : NULL;
}

static const char *head_name(tn_model *model, const char *part) {
    const char *name = arena_printf(&model->arena, "%s.%s", timm_family(model)->head, part);
    if (!name)
        error_out_of_memory(model_error(model));
    return name ? name : "";
}

/* The net's name is in the metadata, and the head's weights tell its size. */
static tn_status restore(tn_model *model, const unsigned char *definition, size_t size) {
    (void)definition, (void)size;
    State state = {timm_find(model->net, model_error(model)), 0};
    if (!state.net)
        return model_error(model)->status;
    if (!(model->state = arena_copy(&model->arena, &state, sizeof state)))
        return error_out_of_memory(model_error(model));
    const char *name = head_name(model, "weight");
    int index = tn_params_find(model->params, name);
    const Tensor *tensor = index < 0 && model->weights.header ? tensor_file_find(&model->weights, name) : NULL;
    tn_dims shape = tensor ? tensor->shape : index < 0 ? TN_NO_DIMS : tn_shape(tn_params_array(model->params, index));
    int64_t outputs = ((State *)model->state)->outputs = shape.count ? shape.at[0] : 0;
    if (outputs > MODEL_MAX_CLASSES)
        return error_set(model_error(model), TN_ERROR_FORMAT, "a model has up to %d classes", MODEL_MAX_CLASSES);
    if (model->classes.at && model->classes.count != outputs && outputs != 1)
        return error_set(model_error(model), TN_ERROR_FORMAT, "%lld classes are named, and '%s' has %lld",
                         (long long)model->classes.count, name, (long long)outputs);
    model->lacks_head = outputs == 0;
    tn_dtype real = params_real_type(model->params);
    model_add_input(model, "input", real, dims_insert(model->shape, 0, -1));
    return model_add_output(model, "output", real, TN_DIMS(-1, -1));
}

static tn_status forward(tn_model *model, ModelPass *pass) {
    const State *state = model->state;
    /* The body's zeros are only ever overwritten; a head of zeros starts without a bias to any class. */
    const tn_init zeros = {TN_INIT_CONSTANT, 0, 0};
    Builder builder = {model->params, pass->on_layer, pass->user, zeros, zeros};
    if (!nn_has_rank(model->net, pass->inputs[0], 4, 4, "[batch, channels, height, width]"))
        return tn_error(model->context);
    tn_array *x = state->net->family->embed(&builder, state->net, pass->inputs[0]);
    bool has_head = x && state->outputs && !model->gives_embeddings;
    pass->outputs[0] = has_head ? build_dense(&builder, state->net->family->head, x, state->outputs, true) : x;
    return tn_error(model->context);
}

static tn_status replace_head(tn_model *model, int64_t outputs) {
    ((State *)model->state)->outputs = outputs;
    model->has_published_head = model->lacks_head = false;
    model_drop_param(model, head_name(model, "weight"));
    return model_drop_param(model, head_name(model, "bias"));
}

const Architecture timm_architecture = {
    .name = "timm", .restore = restore, .forward = forward, .replace_head = replace_head};
