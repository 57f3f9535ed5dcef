#include "train/adapt.h"

#include "base/number.h"

#include <string.h>

bool model_and_data_are_usable(const tn_model *model, const tn_data *data) {
    if (model && !data)
        error_set(model_error(model), TN_ERROR_ARGUMENT, "the data set is NULL");
    return model_is_usable(model);
}

static bool is_fixed(tn_dims shape) {
    return shape.count > 0 && dims_product(&shape, 0, shape.count) > 0;
}

/* Free lengths can be left to the reader only in an image. */
static tn_dims shape_to_ask_for(const tn_model *model, const tn_data_options *options) {
    tn_dims own = model->shape.count == 3 || is_fixed(model->shape) ? model->shape : TN_NO_DIMS, asked = options->shape;
    if (options->use == TN_DATA_TRAIN && model->shape_is_default)
        own = model->pretrained && own.count == 3 ? TN_DIMS(own.at[0], 0, 0) : TN_NO_DIMS;
    for (int axis = 0; asked.count == own.count && axis < own.count; axis++)
        if (asked.at[axis] == 0)
            asked.at[axis] = own.at[axis];
    return asked.count ? asked : own;
}

static void complete_options(const tn_model *model, tn_data_options *options) {
    bool inherits = options->use != TN_DATA_TRAIN || !model->shape_is_default;
    options->size = sizeof *options;
    options->shape = shape_to_ask_for(model, options);
    options->crop |= model->crop;
    options->resize |= model->resize || (model->pretrained && model->shape_is_default);
    if (!inherits)
        return;
    if (!options->target_kind && (options->use == TN_DATA_EVAL || model->target_kind == TN_TARGET_VALUES))
        options->target_kind = model->target_kind;
    options->target = options->target ? options->target : model->target;
    options->ignore = options->ignore ? options->ignore : model->ignore;
    if (!options->columns && model->columns.at) {
        options->columns = model->columns.at;
        options->column_count = model->columns.count;
    }
}

static tn_data *open_for_training(tn_model *model, const char *source, tn_data_options options) {
    tn_data *data = tn_data_open(model->context, source, &options);
    bool size_is_open = options.shape.count == 3 && !options.shape.at[1] && !options.shape.at[2];
    if (data && size_is_open && model->pretrained && model->shape.count == 3 && is_fixed(model->shape) &&
        strcmp(tn_data_format(data), "images") == 0) {
        /* Image files have no size in common, so they take the one that the weights were made for. */
        tn_data_free(data);
        options.shape = TN_DIMS(options.shape.at[0], model->shape.at[1], model->shape.at[2]);
        data = tn_data_open(model->context, source, &options);
    }
    model->crop = options.crop;
    model->resize = options.resize;
    model->target = model_copy_text(model, options.target);
    model->ignore = model_copy_text(model, options.ignore);
    return data;
}

tn_data *tn_model_open_data(tn_model *model, const char *source, const tn_data_options *given) {
    tn_data_options options = {0};
    if (!model_is_usable(model) || copy_versioned(&options, sizeof options, given, model_error(model)))
        return NULL;
    complete_options(model, &options);
    if (options.use == TN_DATA_TRAIN)
        return open_for_training(model, source, options);
    tn_data *data = tn_data_open(model->context, source, &options);
    if (data && options.shape.count)
        tn_model_set_shape(model, tn_data_shape(data));
    if (!tn_error(model->context) && fit_data_to_model(model, data, options.use == TN_DATA_EVAL))
        return data;
    tn_data_free(data);
    return NULL;
}

/* Rows become square images for a net that wants images. */
static void shape_from_data(tn_model *model, tn_data *data) {
    bool reshapes =
        tn_data_shape(data).count == 1 && model->architecture == &netdef_architecture && net_takes_images(model->net);
    if (!reshapes || !tn_data_reshape(data, TN_DIMS(0, 0, 0)))
        tn_model_set_shape(model, tn_data_shape(data));
    else
        error_prefix(model_error(model), "the net takes images");
}

static tn_status agree_on_shape(tn_model *model, tn_data *data, bool data_decides) {
    tn_dims shape = tn_data_shape(data);
    if (data_decides || !is_fixed(model->shape))
        shape_from_data(model, data);
    else if (shape.count == 3 && model->shape.count == 3 && !dims_equal(shape, model->shape))
        error_set(model_error(model), TN_ERROR_ARGUMENT, "the data has examples of shape %s, but the model takes %s",
                  dims_text(shape).text, dims_text(model->shape).text);
    else
        tn_data_reshape(data, model->shape);
    return tn_error(model->context);
}

static tn_status match_targets(tn_model *model, tn_data *data, int64_t outputs) {
    if (model->target_kind == TN_TARGET_CLASS)
        return tn_data_set_classes(data, model->classes.count == outputs ? model->classes.at : NULL, outputs);
    if (tn_data_target_kind(data) == TN_TARGET_VALUES && tn_data_target_size(data) == outputs)
        return TN_OK;
    return error_set(model_error(model), TN_ERROR_ARGUMENT,
                     "the model predicts %lld values for each example, and the data's targets are not such values",
                     (long long)outputs);
}

int64_t fit_data_to_model(tn_model *model, tn_data *data, bool with_targets) {
    int64_t outputs = agree_on_shape(model, data, false) ? 0 : tn_model_build(model);
    return outputs && with_targets && match_targets(model, data, outputs) ? 0 : outputs;
}

/* The names that `name_at` gives; `at` is NULL if there are none, or they only count from 0. */
static Names collect_names(tn_model *model, const tn_data *data, const char *(*name_at)(const tn_data *, int64_t)) {
    int64_t count = 0, number;
    bool counting = true;
    for (const char *name; (name = name_at(data, count)); count++)
        counting &= integer_parse(name, &number) && number == count;
    if (count == 0 || (counting && name_at == tn_data_class_name))
        return (Names){NULL, count};
    Names names = {ARENA_NEW(&model->arena, const char *, count), count};
    if (!names.at)
        error_out_of_memory(model_error(model));
    for (int64_t i = 0; names.at && i < count; i++)
        names.at[i] = model_copy_text(model, name_at(data, i));
    return names;
}

static bool has_name(Names names, const char *name) {
    for (int64_t i = 0; i < names.count; i++)
        if (strcmp(names.at[i], name) == 0)
            return true;
    return false;
}

static bool knows_all_classes(const tn_model *model, Names classes) {
    if (!model->classes.at || model->target_kind != TN_TARGET_CLASS)
        return false;
    if (!classes.at)
        return classes.count == model->classes.count;
    for (int64_t i = 0; i < classes.count; i++)
        if (!has_name(model->classes, classes.at[i]))
            return false;
    return true;
}

static tn_status adapt_targets(tn_model *model, const tn_data *data) {
    if (tn_data_target_kind(data) == TN_TARGET_CLASS) {
        Names classes = collect_names(model, data, tn_data_class_name);
        bool keeps = model->pretrained && knows_all_classes(model, classes);
        return keeps ? TN_OK : tn_model_set_classes(model, classes.at, classes.count);
    }
    if (tn_data_target_kind(data) != TN_TARGET_VALUES)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "the training data has no targets");
    if (model->options.members > 1)
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED, "an ensemble predicts classes, not values");
    if (model->target_kind == TN_TARGET_VALUES && model->classes.count == tn_data_target_size(data))
        return TN_OK;
    if (tn_model_set_classes(model, NULL, tn_data_target_size(data)))
        return tn_error(model->context);
    model->target_kind = TN_TARGET_VALUES;
    return measure_targets(model, data);
}

tn_status tn_model_adapt(tn_model *model, tn_data *data) {
    if (!model_and_data_are_usable(model, data))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    /* A net that isn't built yet must know its classes first; any other needs its shape to count its outputs. */
    bool unbuilt = !model->architecture->import && tn_params_count(model->params) == 0;
    if ((unbuilt && adapt_targets(model, data)) || agree_on_shape(model, data, model->shape_is_default) ||
        (!unbuilt && adapt_targets(model, data)))
        return tn_error(model->context);
    if (!model->scaling_is_chosen && !model->architecture->import && measure_inputs(model, data))
        return tn_error(model->context);
    model->scaling_is_chosen = true;
    model->columns = collect_names(model, data, tn_data_column_name);
    int64_t classes = tn_data_target_size(data), outputs = fit_data_to_model(model, data, true);
    if (outputs > classes && unbuilt && !model->classes.at)
        context_notice(model->context, "the net has %lld outputs, and the data only %lld classes", (long long)outputs,
                       (long long)classes);
    if (outputs)
        model->classes.count = outputs;
    return tn_error(model->context);
}
