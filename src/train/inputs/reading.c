/* How a model's data is read: as it was in training, wherever the user's options leave that open. */
#include "data/set.h"
#include "train/inputs/adapt.h"

/* Free lengths can be left to the reader only in an image. */
static tn_dims shape_to_ask_for(const tn_model *model, tn_dims asked, bool data_decides) {
    tn_dims own = model->shape.count == 3 || is_fixed(model->shape) ? model->shape : TN_NO_DIMS;
    if (model_takes_channels_last(model))
        own = TN_DIMS(own.at[2], own.at[0], own.at[1]);
    if (data_decides && model->architecture != &timm_architecture)
        own = model->pretrained && own.count == 3 ? TN_DIMS(own.at[0], 0, 0) : TN_NO_DIMS;
    for (int axis = 0; asked.count == own.count && axis < own.count; axis++)
        if (asked.at[axis] == 0)
            asked.at[axis] = own.at[axis];
    return asked.count ? asked : own;
}

static void ask_for_columns(const tn_model *model, tn_data_options *options) {
    if (options->column_count == 0 && model->columns.at) {
        options->columns = model->columns.at;
        options->column_count = model->columns.count;
    }
}

/* A sole input is looked for by its name only if it holds whole numbers: pictures must go the way that resizes them. */
static void ask_for_inputs(tn_model *model, tn_data_options *options) {
    const tn_port *first = tn_model_input(model, 0);
    bool takes_tokens = first && model->architecture->import && (first->dtype == TN_I32 || first->dtype == TN_I64);
    if (options->input_count == 0 && (model->inputs.count > 1 || takes_tokens)) {
        Names names = model_input_names(model);
        options->inputs = names.at;
        options->input_count = names.count;
    }
}

static tn_data_options complete_options(tn_model *model, tn_data_options options, tn_data_use use) {
    bool data_decides = use == TN_DATA_TRAIN && model->shape_is_default;
    options.size = sizeof options;
    ask_for_inputs(model, &options);
    if (model->inputs.count <= 1)
        options.shape = shape_to_ask_for(model, options.shape, data_decides);
    options.channels_last |= model_takes_channels_last(model);
    options.crop = !options.stretch && (options.crop || model->crop);
    if (options.crop_share == 0 && !options.stretch)
        options.crop_share = model->crop_share;
    options.bicubic |= model->bicubic;
    options.tidy_columns |= model->is_automatic;
    options.resize |= model->resize || (model->pretrained && model->shape_is_default);
    if (data_decides)
        return options;
    bool knows_kind = model->target_kind == TN_TARGET_VALUES || (use == TN_DATA_EVAL && !model_kind_is_open(model));
    if (!options.target_kind && use != TN_DATA_PREDICT && knows_kind)
        options.target_kind = model->target_kind;
    options.target = options.target ? options.target : model->target;
    options.ignore = options.ignore ? options.ignore : model->ignore;
    ask_for_columns(model, &options);
    return options;
}

/* Cropping that the user asked for needs no notice. */
static void tell_of_crop(tn_model *model, const tn_data *data, bool asked) {
    model->crop_is_assumed &= !asked;
    if (data->source->files ? data->source->options.crop : view_resizes(&data->view) && data->view.crop)
        model_tell_of_crop(model);
}

static void remember_options(tn_model *model, const tn_data *data, tn_data_options options) {
    const Source *source = data->source;
    model->crop = options.crop;
    model->resize = options.resize;
    model->crop_share = options.crop_share;
    model->bicubic = options.bicubic;
    if (strcmp(source->format, "memory") == 0 || (source->options.table && source->options.table->targets))
        return;
    model->target = model_copy_text(model, source->options.target);
    model->ignore = model_copy_text(model, source->options.ignore);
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
    return data;
}

tn_data *tn_model_open_data(tn_model *model, const char *source, const tn_data_options *given) {
    tn_data_options asked = {0};
    if (!model_is_usable(model) || copy_versioned(&asked, sizeof asked, given, model_error(model)))
        return NULL;
    tn_data_options options = complete_options(model, asked, asked.use);
    bool trains = options.use == TN_DATA_TRAIN;
    tn_data *data = trains ? open_for_training(model, source, options) : tn_data_open(model->context, source, &options);
    if (!data)
        return NULL;
    tell_of_crop(model, data, asked.crop);
    if (trains)
        remember_options(model, data, options);
    else if (!options.shape.count || has_parts(data) || !tn_model_set_shape(model, tn_data_shape(data)))
        fit_data_to_model(model, data, options.use == TN_DATA_EVAL);
    if (!tn_error(model->context))
        return data;
    tn_data_free(data);
    return NULL;
}

static tn_status refit(tn_model *model, tn_data *data, tn_data_options options) {
    bool asked_to_crop = set_own_options(data)->crop;
    if (!set_refit(data, &options))
        tell_of_crop(model, data, asked_to_crop);
    return tn_error(model->context);
}

/* A new net follows the columns that its weights were trained on, if the table has them. */
tn_status read_for_training(tn_model *model, tn_data *data) {
    tn_data_options options = complete_options(model, *set_own_options(data), TN_DATA_TRAIN), as_before = options;
    ask_for_columns(model, &as_before);
    if (refit(model, data, as_before) && as_before.column_count != options.column_count) {
        tn_clear_error(model->context);
        refit(model, data, options);
    }
    if (!tn_error(model->context))
        remember_options(model, data, options);
    return tn_error(model->context);
}

tn_status read_for_inference(tn_model *model, tn_data *data, tn_data_use use, tn_target_kind kind) {
    tn_data_options options = complete_options(model, *set_own_options(data), use);
    options.target_kind = kind ? kind : options.target_kind;
    return refit(model, data, options);
}
