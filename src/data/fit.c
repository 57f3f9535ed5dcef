/* Fits a set's inputs to a model. */
#include "api/context.h"
#include "data/set.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

#include <math.h>

static tn_dims with_lengths_of(tn_dims shape, tn_dims other) {
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] == 0)
            shape.at[axis] = other.at[axis];
    return shape;
}

static tn_status refuse_for_parts(const tn_data *data, const char *what) {
    return error_set(context_error(data->context), TN_ERROR_ARGUMENT, "the named arrays of %s can't be %s",
                     data->source->file, what);
}

tn_status tn_data_reshape(tn_data *data, tn_dims shape) {
    if (!data)
        return TN_ERROR_ARGUMENT;
    Error *error = context_error(data->context);
    if (!is_input_shape(shape))
        return error_set(error, TN_ERROR_ARGUMENT, "an input has under %d axes and up to %d values", TN_MAX_RANK,
                         DATA_MAX_VALUES);
    if (data->source->parts.count && !dims_equal(shape, data->shape))
        return refuse_for_parts(data, "resized or reshaped");
    int64_t values = shape_values(data->shape);
    if (shape.count == 3)
        shape = data->shape.count == 3 ? with_lengths_of(shape, data->shape) : complete_image_shape(shape, values);
    if (shape.count == 3 && shape_values(shape) == 0)
        return error_set(error, TN_ERROR_ARGUMENT,
                         "%s has %lld values in each example, which don't fill a square image or the size given",
                         data->source->path, (long long)values);
    if (shape_values(shape) != values)
        return error_set(error, TN_ERROR_ARGUMENT, "%s has examples of shape %s, but the model takes %s",
                         data->source->path, dims_text(data->shape).text, dims_text(shape).text);
    data->shape = shape;
    return TN_OK;
}

tn_status tn_data_set_type(tn_data *data, tn_dtype dtype) {
    if (!data)
        return TN_ERROR_ARGUMENT;
    if (data->source->parts.count && dtype != data->dtype)
        return refuse_for_parts(data, "read as one type");
    if (dtype != TN_F32 && dtype != data->source->dtype)
        return error_set(context_error(data->context), TN_ERROR_ARGUMENT, "the %s inputs of %s can't be read as %s",
                         tn_dtype_name(data->source->dtype), data->source->path, tn_dtype_name(dtype));
    data->dtype = dtype;
    return TN_OK;
}

static bool is_picture(tn_dims shape) {
    return shape.count == 3 && (shape.at[0] == 1 || shape.at[0] == 3) && shape.at[1] <= IMAGE_MAX_SIDE &&
           shape.at[2] <= IMAGE_MAX_SIDE && is_input_shape(shape);
}

static tn_dims planes_last(tn_dims shape) {
    return TN_DIMS(shape.at[1], shape.at[2], shape.at[0]);
}

/* Whether `shape` has the lengths that `wanted` doesn't leave free. */
static bool meets(tn_dims shape, tn_dims wanted) {
    return dims_equal(shape, with_lengths_of(wanted, shape));
}

static tn_status fit_pictures(tn_data *data, const tn_data_options *options) {
    tn_dims from = data->view.from.count ? data->view.from : data->shape, wanted = options->shape;
    if (wanted.count == 3 && from.count == 2 && (wanted.at[0] == 1 || shape_values(wanted) != shape_values(from)))
        from = dims_insert(from, 0, 1);
    bool is_arranged = options->channels_last && from.count == 3 && meets(from, planes_last(wanted));
    if (wanted.count != 3 || from.count != 3 || is_arranged) {
        data->shape = from;
        data->view = (PictureView){.is_arranged = is_arranged};
        return TN_OK;
    }
    PictureView view = {from,
                        with_lengths_of(wanted, from),
                        options->crop,
                        options->channels_last,
                        false,
                        options->bicubic,
                        options->crop_share};
    tn_dims shape = view.channels_last ? planes_last(view.to) : view.to;
    /* An image with as many values in another shape would be scrambled. */
    if (view_resizes(&view) &&
        (!options->resize || data->source->dtype != TN_U8 || !is_picture(from) || !is_picture(view.to)))
        return error_set(context_error(data->context), TN_ERROR_ARGUMENT,
                         "%s has examples of shape %s, but the model takes %s%s", data->source->path,
                         dims_text(from).text, dims_text(shape).text,
                         options->resize ? "; only 8-bit images of 1 or 3 planes are resized" : "");
    data->view = view;
    data->shape = shape;
    return TN_OK;
}

tn_status set_fit_inputs(tn_data *data, const tn_data_options *options) {
    /* The shape that comes with a sole name is meant for a file that lacks that name. */
    if (options->shape.count == 0 || data->source->parts.count == 1)
        return TN_OK;
    if (options->shape.count == 3 && data->shape.count == 3)
        return fit_pictures(data, options);
    bool transposes = options->channels_last && options->shape.count == 3;
    return tn_data_reshape(data, transposes ? planes_last(options->shape) : options->shape);
}

void set_enlarge_files(tn_data *data, double factor) {
    const Source *source = data->source;
    tn_dims from = source->shape;
    bool transposes = data->view.channels_last;
    if (!source->files || !dims_equal(data->shape, transposes ? planes_last(from) : from))
        return;
    tn_dims to = TN_DIMS(from.at[0], llround((double)from.at[1] * factor), llround((double)from.at[2] * factor));
    data->view = (PictureView){from, to, source->options.crop, transposes, .bicubic = source->options.bicubic};
    data->shape = transposes ? planes_last(to) : to;
}

tn_status set_fill_blanks(tn_data *data, const double *fills, int64_t count) {
    Source *source = data->source;
    if (!source->blank_column || count == 0) {
        data->fills = NULL;
        return TN_OK;
    }
    int64_t values = source->shape.at[0];
    bool same = data->fills != NULL;
    for (int64_t i = 0; same && i < values; i++)
        same = data->fills[i] == (float)fills[i * count / values];
    float *narrow = same ? NULL : ARENA_NEW(&source->arena, float, values);
    if (!narrow)
        return same ? TN_OK : error_out_of_memory(context_error(data->context));
    for (int64_t i = 0; i < values; i++)
        narrow[i] = (float)fills[i * count / values];
    data->fills = narrow;
    return TN_OK;
}

const tn_data_options *set_own_options(const tn_data *data) {
    return &(data->original ? data->original : data->source)->options;
}

static bool images_differ(const Source *source, const tn_data_options *options) {
    tn_dims wanted = options->shape;
    if (source->options.crop != options->crop || source->options.crop_share != options->crop_share ||
        source->options.bicubic != options->bicubic)
        return true;
    return wanted.count == 3 ? !meets(source->shape, wanted)
                             : wanted.count > 0 && shape_values(wanted) != shape_values(source->shape);
}

static bool columns_differ(const Source *source, const tn_data_options *options) {
    if (options->column_count == 0)
        return source->guessed_categories && options->use != TN_DATA_TRAIN;
    bool same = source->column_count == options->column_count;
    for (int64_t i = 0; same && i < source->column_count; i++)
        same = strcmp(source->columns[i], options->columns[i]) == 0;
    return source->column_count > 0 && !same;
}

/* As a column of numbers or of categories. */
static bool is_among_inputs(const Source *source, const char *name) {
    for (int64_t i = 0; name && i < source->column_count; i++)
        if (starts_ignoring_case(source->columns[i], name) && strchr("=", source->columns[i][strlen(name)]))
            return true;
    return false;
}

static bool targets_differ(const Source *source, const tn_data_options *options) {
    return source->target_kind && ((options->target_kind && options->target_kind != source->target_kind) ||
                                   is_among_inputs(source, options->target));
}

static bool lacks_inputs(const Source *source, const tn_data_options *options) {
    return options->input_count > 1 && !source->parts.count && strcmp(source->format, "numpy") == 0;
}

static tn_status open_again(tn_data *data, tn_data_options options) {
    Source *old = data->source;
    options.on_download = NULL; /* its `user` was only lent for the first call */
    if (!is_among_inputs(old, options.target))
        options.target = old->options.target;
    Source *source = source_create(data->context, old->path, &options, read_any, NULL);
    if (!source)
        return tn_error(data->context);
    if (source->count != old->count) {
        source_release(source);
        return error_set(context_error(data->context), TN_ERROR_ARGUMENT,
                         "%s has other examples when it is read for this model; hand its path to the model", old->path);
    }
    classes_release(data->classes);
    *data = (tn_data){data->context,
                      source,
                      data->count,
                      data->indices,
                      data->leading,
                      source->shape,
                      source->dtype,
                      .is_stratified = data->is_stratified,
                      .original = data->original ? data->original : old,
                      .name_arena = data->name_arena};
    if (data->original != old)
        source_release(old);
    return TN_OK;
}

tn_status set_refit(tn_data *data, const tn_data_options *options) {
    const Source *source = data->source;
    bool differs = (source->files && images_differ(source, options)) || columns_differ(source, options) ||
                   targets_differ(source, options) || lacks_inputs(source, options);
    if (differs && strcmp(source->format, "memory") != 0)
        RETURN_IF_FAILED(open_again(data, *options));
    return fit_pictures(data, options);
}
