#include "train/inputs/adapt.h"

#include "base/number.h"
#include "data/set.h"
#include "train/inputs/inputs.h"

#include <string.h>

enum { MANY_CLASSES = 20 };

bool model_and_data_are_usable(const tn_model *model, const tn_data *data) {
    if (model && !data)
        error_set(model_error(model), TN_ERROR_ARGUMENT, "the data set is NULL");
    return model_is_usable(model);
}

/* Rows take the shape that the net has, if they fill it; else they become square images for a net that wants such. */
static void shape_from_data(tn_model *model, tn_data *data) {
    bool takes_images = model->architecture == &netdef_architecture && net_takes_images(model->net);
    bool fills = is_fixed(model->shape) && dims_product(&model->shape, 0, model->shape.count) == example_values(data);
    bool reshapes = tn_data_shape(data).count == 1 && (fills || takes_images);
    if (!reshapes || !tn_data_reshape(data, fills ? model->shape : TN_DIMS(0, 0, 0)))
        tn_model_set_shape(model, tn_data_shape(data));
    else
        error_prefix(model_error(model), "the net takes images");
}

/* Whether one shape is the other with axes joined, so that reshaping scrambles nothing. */
static bool only_joins_axes(tn_dims a, tn_dims b) {
    if (a.count >= b.count)
        return a.count == b.count ? dims_equal(a, b) : only_joins_axes(b, a);
    for (int end = 1, other = 0; end < a.count; end++) {
        while (other < b.count && dims_product(&b, 0, other) < dims_product(&a, 0, end))
            other++;
        if (dims_product(&b, 0, other) != dims_product(&a, 0, end))
            return false;
    }
    return true;
}

static tn_status agree_on_shape(tn_model *model, tn_data *data, bool data_decides) {
    if (has_parts(data) || model->inputs.count > 1)
        return match_parts_to_inputs(model, data);
    tn_dims shape = tn_data_shape(data);
    if (data_decides || !is_fixed(model->shape))
        shape_from_data(model, data);
    else if (!only_joins_axes(shape, model->shape))
        error_set(model_error(model), TN_ERROR_ARGUMENT, "the data has examples of shape %s, but the model takes %s",
                  dims_text(shape).text, dims_text(model->shape).text);
    else
        tn_data_reshape(data, model->shape);
    return tn_error(model->context);
}

/* The targets tell what a net predicts whose file doesn't. */
static tn_status settle_kind(tn_model *model, tn_data *data) {
    if (!model_kind_is_open(model) || tn_data_target_kind(data) != TN_TARGET_VALUES)
        return TN_OK;
    if (tn_data_target_size(data) == tn_model_build(model)) {
        context_notice(model->context, "the targets are not classes, so the outputs of %s are taken as values",
                       model->net);
        return tn_model_set_target_kind(model, TN_TARGET_VALUES);
    }
    tn_status status = read_for_inference(model, data, TN_DATA_EVAL, TN_TARGET_CLASS);
    return status ? status : agree_on_shape(model, data, false);
}

static tn_status match_targets(tn_model *model, tn_data *data, int64_t outputs) {
    if ((model->target_kind == TN_TARGET_CLASS) != data->source->has_tags)
        return tn_data_set_classes(data, model->classes.count == outputs ? model->classes.at : NULL, outputs);
    if (tn_data_target_kind(data) == TN_TARGET_VALUES && tn_data_target_size(data) == outputs)
        return TN_OK;
    return error_set(model_error(model), TN_ERROR_ARGUMENT,
                     "the model predicts %lld values for each example, and the data's targets are not such values",
                     (long long)outputs);
}

/* A model from a file that says nothing of blanks has the mean that it subtracts. */
static tn_status fill_blanks(tn_model *model, tn_data *data) {
    const Source *source = data->source;
    const Scaling *means = model->blanks.count == example_values(data) ? &model->blanks : &model->input_scaling;
    /* In an array, NaN is a blank only to a model that has means for the purpose. */
    if (!source->uses.count && means != &model->blanks)
        return set_fill_blanks(data, NULL, 0);
    if (source->blank_column && means->count == 0)
        return error_set(
            model_error(model), TN_ERROR_ARGUMENT,
            "%s: the column \"%.100s\" has blanks, and the model knows no mean to put there; fill them in, "
            "or see --skip-corrupt",
            source->path, source->blank_column);
    return set_fill_blanks(data, means->mean, means->count);
}

int64_t fit_data_to_model(tn_model *model, tn_data *data, bool with_targets) {
    tn_data_use use = with_targets ? TN_DATA_EVAL : TN_DATA_PREDICT;
    if (read_for_inference(model, data, use, TN_TARGET_NONE) || agree_on_shape(model, data, false) ||
        (with_targets && settle_kind(model, data)) || fill_blanks(model, data))
        return 0;
    int64_t outputs = tn_model_class_count(model);
    return outputs && with_targets && match_targets(model, data, outputs) ? 0 : outputs;
}

/* `at` is NULL if they only count from 0. */
static Names class_names(tn_model *model, const tn_data *data) {
    const char **names = data->classes ? data->classes->names : data->source->class_names;
    int64_t count = tn_data_target_size(data), number;
    bool counting = true;
    for (int64_t i = 0; counting && i < count; i++)
        counting = integer_parse(names[i], &number) && number == i;
    return model_copy_names(model, counting ? NULL : names, count);
}

/* Arrays have no names, and are taken to keep the order of the columns. */
static tn_status adopt_columns(tn_model *model, const tn_data *data) {
    const Source *source = data->source;
    if (!source->column_count && (model->columns.count == example_values(data) || model->has_derived_inputs))
        return TN_OK;
    Embeddings embeddings = {ARENA_NEW(&model->arena, Embedding, source->uses.count + 1), 0};
    if (!embeddings.at)
        return error_out_of_memory(model_error(model));
    for (int i = 0; i < source->uses.count; i++) {
        ColumnUse use = source->uses.at[i];
        if (!use.embedding_rows)
            continue;
        if (model->architecture->import && !model->embeddings.count)
            return error_set(model_error(model), TN_ERROR_UNSUPPORTED,
                             "an imported net can't get an embedding for the column \"%.100s\"; see --ignore",
                             use.name);
        int place = embeddings.count++;
        for (; place > 0 && embeddings.at[place - 1].position > use.position; place--)
            embeddings.at[place] = embeddings.at[place - 1];
        embeddings.at[place] = (Embedding){use.position, use.embedding_rows};
    }
    model->embeddings = embeddings;
    model->has_derived_inputs = source->has_derived_inputs;
    model->columns = model_copy_names(model, source->columns, source->column_count);
    return tn_error(model->context);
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

static bool has_other_values(const tn_model *model, const tn_data *data) {
    return tn_data_target_kind(data) == TN_TARGET_VALUES &&
           (model->target_kind != TN_TARGET_VALUES || model->classes.count != tn_data_target_size(data));
}

static tn_status adapt_targets(tn_model *model, const tn_data *data) {
    if (tn_data_target_kind(data) == TN_TARGET_CLASS) {
        Names classes = class_names(model, data);
        bool keeps = model->pretrained && knows_all_classes(model, classes);
        return keeps ? TN_OK : model_set_outputs(model, TN_TARGET_CLASS, classes.at, classes.count);
    }
    if (tn_data_target_kind(data) != TN_TARGET_VALUES)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "the training data has no targets");
    if (model->options.members > 1)
        return error_set(model_error(model), TN_ERROR_UNSUPPORTED, "an ensemble predicts classes, not values");
    return has_other_values(model, data)
               ? model_set_outputs(model, TN_TARGET_VALUES,
                                   data->classes ? data->classes->names : data->source->class_names,
                                   tn_data_target_size(data))
               : TN_OK;
}

/* Either usually means that the wrong column or folder was given. */
static void tell_of_class_count(const tn_model *model, const tn_data *data) {
    const Source *source = data->source;
    if (source->target_kind != TN_TARGET_CLASS || data->classes)
        return;
    if (source->target_size == 1)
        context_notice(model->context, "%s has only the class \"%.60s\", so there is nothing to tell it from",
                       source->path, source->class_names[0]);
    else if (source->target_size > MANY_CLASSES && 2 * source->target_size > source->count)
        context_notice(model->context,
                       "%s has %lld classes for only %lld examples; if the targets are amounts, give them as plain "
                       "numbers, with --regression",
                       source->path, (long long)source->target_size, (long long)source->count);
}

tn_status tn_model_adapt(tn_model *model, tn_data *data) {
    if (!model_and_data_are_usable(model, data))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    /* Other nets keep each spelling, as their checkpoints and their number of outputs may count on it. */
    bool merges = model->is_automatic || model->architecture == &timm_architecture;
    if (read_for_training(model, data) || set_settle_spellings(data, merges))
        return tn_error(model->context);
    tell_of_class_count(model, data);
    bool needs_scaling = has_other_values(model, data);
    /* A net that isn't built yet must know its classes first; any other needs its shape to count its outputs. */
    bool unbuilt = !model->architecture->import && tn_params_count(model->params) == 0;
    bool is_new_netdef = unbuilt && model->architecture == &netdef_architecture && tn_data_target_kind(data);
    if ((is_new_netdef && choose_net(model, data)) || adopt_columns(model, data))
        return tn_error(model->context);
    if ((unbuilt && adapt_targets(model, data)) || agree_on_shape(model, data, model->shape_is_default) ||
        (!unbuilt && adapt_targets(model, data)))
        return tn_error(model->context);
    bool takes_blanks = data->source->uses.count || (model->is_automatic && model->shape.count == 1);
    if (takes_blanks && (set_fill_blanks(data, NULL, 0) || measure_blanks(model, data)))
        return tn_error(model->context);
    if (!model->scaling_is_chosen && !model->architecture->import && measure_inputs(model, data))
        return tn_error(model->context);
    model->scaling_is_chosen = true;
    int64_t classes = tn_data_target_size(data), outputs = fit_data_to_model(model, data, true);
    if (outputs > classes && unbuilt && !model->classes.at)
        context_notice(model->context, "the net has %lld outputs, and the data only %lld classes", (long long)outputs,
                       (long long)classes);
    if (outputs)
        model->classes.count = outputs;
    return outputs && needs_scaling ? measure_targets(model, data) : tn_error(model->context);
}
