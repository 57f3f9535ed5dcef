/* Folds batch norm into the weights before it. */
#include "api/context.h"
#include "model/model.h"
#include "nn/params.h"
#include "tenon/nn.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Folding {
    tn_model *model;
    char linear[256]; /* the last layer's name, if it was a convolution or dense */
} Folding;

static tn_array *find(const tn_params *params, const char *layer, const char *part) {
    char name[320];
    snprintf(name, sizeof name, "%s.%s", layer, part);
    return tn_params_array(params, tn_params_find(params, name));
}

/* On the host, which spares a kernel for each shape. */
static void assign_on_host(tn_array *target, tn_array *value) {
    size_t bytes = (size_t)tn_size(target) * tn_dtype_size(tn_type(target));
    void *data = malloc(bytes + 1);
    if (!data)
        error_out_of_memory(context_error(tn_context_of(target)));
    else if (!context_read_on_host(tn_cast(value, tn_type(target)), data, bytes))
        tn_write(target, data, bytes);
    free(data);
}

/* Leaves a batch norm that only adds its bias, so that the model is still right if it is saved. */
static void fold_pair(tn_params *params, const char *linear, const char *norm) {
    tn_array *weight = find(params, linear, "weight"), *bias = find(params, linear, "bias");
    tn_array *mean = find(params, norm, "running_mean"), *variance = find(params, norm, "running_var");
    tn_array *gain = find(params, norm, "weight"), *shift = find(params, norm, "bias");
    tn_array *scale = tn_mul(gain, tn_rsqrt(tn_add_scalar(variance, NORM_EPSILON)));
    assign_on_host(weight, tn_scale_bias(weight, scale, NULL, 0));
    assign_on_host(shift, tn_add(shift, tn_mul(bias ? tn_sub(bias, mean) : tn_neg(mean), scale)));
    if (bias)
        tn_fill(bias, 0);
    tn_fill(mean, 0);
    tn_fill(variance, 1 - NORM_EPSILON);
    tn_fill(gain, 1);
    params_mark_folded(params, mean);
}

static void fold_layer(const tn_layer_info *layer, void *user) {
    Folding *folding = user;
    if (*folding->linear && strcmp(layer->kind, "batch_norm") == 0)
        fold_pair(folding->model->params, folding->linear, layer->name);
    bool is_linear = strcmp(layer->kind, "conv") == 0 || strcmp(layer->kind, "dense") == 0;
    snprintf(folding->linear, sizeof folding->linear, "%s", is_linear ? layer->name : "");
}

tn_status tn_model_fold(tn_model *model) {
    if (!model_is_usable(model))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    if (model->architecture != &netdef_architecture || net_has_norm_first_in_group(model->net) ||
        !tn_model_build(model))
        return tn_error(model->context);
    size_t scope = tn_scope_begin(model->context);
    tn_array *x = model_stand_in(model);
    tn_model_layers(model, x, fold_layer, &(Folding){.model = model});
    tn_scope_end(model->context, scope);
    return tn_error(model->context);
}
