/* Opens sets, and fits their inputs to a model. */
#include "api/context.h"
#include "data/readers.h"
#include "data/set.h"
#include "data/targets.h"

#include <string.h>

static bool is_shape(tn_dims shape) {
    return shape.count >= 0 && shape.count < TN_MAX_RANK && shape_values(shape) >= 0 &&
           shape_values(shape) <= DATA_MAX_VALUES;
}

static tn_dims with_lengths_of(tn_dims shape, tn_dims other) {
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] == 0)
            shape.at[axis] = other.at[axis];
    return shape;
}

tn_status tn_data_reshape(tn_data *data, tn_dims shape) {
    if (!data)
        return TN_ERROR_ARGUMENT;
    Error *error = context_error(data->context);
    if (!is_shape(shape))
        return error_set(error, TN_ERROR_ARGUMENT, "an input has under %d axes and up to %d values", TN_MAX_RANK,
                         DATA_MAX_VALUES);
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
    if (dtype != TN_F32 && dtype != data->source->dtype)
        return error_set(context_error(data->context), TN_ERROR_ARGUMENT, "the %s inputs of %s can't be read as %s",
                         tn_dtype_name(data->source->dtype), data->source->path, tn_dtype_name(dtype));
    data->dtype = dtype;
    return TN_OK;
}

static bool is_picture(tn_dims shape) {
    return shape.count == 3 && (shape.at[0] == 1 || shape.at[0] == 3) && shape.at[1] <= IMAGE_MAX_SIDE &&
           shape.at[2] <= IMAGE_MAX_SIDE && is_shape(shape);
}

static tn_status fit_inputs(tn_data *data, const tn_data_options *options) {
    if (options->shape.count == 0)
        return TN_OK;
    if (options->shape.count != 3 || data->shape.count != 3)
        return tn_data_reshape(data, options->shape);
    tn_dims wanted = with_lengths_of(options->shape, data->shape);
    if (memcmp(wanted.at, data->shape.at, 3 * sizeof *wanted.at) == 0)
        return TN_OK;
    /* An image with as many values in another shape would be scrambled. */
    if (!options->resize || data->dtype != TN_U8 || !is_picture(data->shape) || !is_picture(wanted))
        return error_set(context_error(data->context), TN_ERROR_ARGUMENT,
                         "%s has examples of shape %s, but the model takes %s%s", data->source->path,
                         dims_text(data->shape).text, dims_text(wanted).text,
                         options->resize ? "; only 8-bit images of 1 or 3 planes are resized" : "");
    data->resize_to = (ImageSize){(int)wanted.at[0], (int)wanted.at[1], (int)wanted.at[2]};
    data->shape = wanted;
    return TN_OK;
}

/* Fields that the caller's version lacks stay zero. */
static tn_status adopt_options(const tn_data_options *given, tn_data_options *options, Error *error) {
    *options = (tn_data_options){0};
    if (given && (given->size < sizeof given->size || given->size > sizeof *options))
        return error_set(error, TN_ERROR_ARGUMENT, "set the `size` of tn_data_options to its sizeof");
    if (given)
        memcpy(options, given, given->size);
    options->size = sizeof *options;
    if ((unsigned)options->use > TN_DATA_PREDICT || (unsigned)options->target_kind > TN_TARGET_VALUES)
        return error_set(error, TN_ERROR_ARGUMENT, "the data options have an unknown use or kind of target");
    if (!is_shape(options->shape))
        return error_set(error, TN_ERROR_ARGUMENT, "an input has under %d axes and up to %d values", TN_MAX_RANK,
                         DATA_MAX_VALUES);
    if (options->decimal_mark && options->decimal_mark != '.' && options->decimal_mark != ',')
        return error_set(error, TN_ERROR_ARGUMENT, "the decimal mark is a point or a comma");
    bool listed = options->column_count >= 0 && (options->columns || options->column_count == 0);
    for (int64_t i = 0; listed && i < options->column_count; i++)
        listed = options->columns[i] != NULL;
    return listed ? TN_OK : error_set(error, TN_ERROR_ARGUMENT, "the data options lack the names of their columns");
}

tn_data *tn_data_open(tn_context *context, const char *source, const tn_data_options *options) {
    tn_data_options adopted;
    if (!context || adopt_options(options, &adopted, context_error(context)) != TN_OK)
        return NULL;
    if (!source || !*source) {
        error_set(context_error(context), TN_ERROR_ARGUMENT, "the path of the data is empty");
        return NULL;
    }
    tn_data *data = set_create(context, source_create(context, source, &adopted, read_any, NULL));
    if (!data || fit_inputs(data, &adopted) == TN_OK)
        return data;
    tn_data_free(data);
    return NULL;
}

static tn_status adopt_targets(tn_data *data, const tn_data *train) {
    int64_t size = tn_data_target_size(train);
    if (train->source->target_kind == TN_TARGET_CLASS)
        return tn_data_set_classes(data, train->classes ? train->classes->names : train->source->class_names, size);
    if (train->source->target_kind == TN_TARGET_NONE || tn_data_target_size(data) == size)
        return TN_OK;
    return error_set(context_error(data->context), TN_ERROR_ARGUMENT,
                     "%s has %lld values in each target, but the training data has %lld", data->source->path,
                     (long long)tn_data_target_size(data), (long long)size);
}

tn_data *tn_data_open_validation(const tn_data *train, const char *source) {
    if (!train)
        return NULL;
    const Source *first = train->source;
    if (!source && !tn_data_has_validation(train)) {
        error_set(context_error(train->context), TN_ERROR_ARGUMENT, "%s has no second split", first->path);
        return NULL;
    }
    tn_data_options options = first->options;
    ImageSize resized = train->resize_to;
    options.use = TN_DATA_EVAL;
    options.target_kind = first->target_kind;
    options.shape = resized.planes            ? TN_DIMS(resized.planes, resized.height, resized.width)
                    : first->shape.count == 3 ? first->shape
                                              : train->shape;
    options.columns = first->columns;
    options.column_count = first->column_count;
    options.on_download = NULL; /* its `user` was only lent for the first call */
    tn_data *data = tn_data_open(train->context, source ? source : first->path, &options);
    if (!data || (tn_data_reshape(data, train->shape) == TN_OK && adopt_targets(data, train) == TN_OK))
        return data;
    tn_data_free(data);
    return NULL;
}

typedef struct CallerMemory {
    tn_dtype dtype;
    tn_dims shape;
    const void *inputs, *targets;
    int64_t target_size;
} CallerMemory;

static tn_status read_from_memory(const Source *source, int64_t index, void *input, Error *error) {
    (void)error;
    size_t bytes = (size_t)shape_values(source->shape) * tn_dtype_size(source->dtype);
    memcpy(input, (const char *)source->state + (size_t)index * bytes, bytes);
    return TN_OK;
}

static tn_status copy_targets(Opening *opening, const CallerMemory *memory) {
    bool classes = opening->options->target_kind == TN_TARGET_CLASS;
    int64_t width = classes ? 1 : memory->target_size, total = opening->source->count * width;
    int64_t limit = classes && memory->target_size ? memory->target_size : DATA_MAX_CLASSES;
    double *numbers = ARENA_NEW(&opening->scratch, double, total);
    for (int64_t i = 0; i < total; i++) {
        numbers[i] = classes ? (double)((const int32_t *)memory->targets)[i] : ((const float *)memory->targets)[i];
        if (classes && (numbers[i] < 0 || numbers[i] >= (double)limit))
            return error_set(&opening->error, TN_ERROR_ARGUMENT, "example %lld has class %d, outside 0 to %lld",
                             (long long)i, (int)numbers[i], (long long)limit - 1);
    }
    return targets_from_numbers(opening, opening->source->path, numbers, width, NUMBERS_INDICES);
}

static tn_status wrap_memory(Opening *opening, void *argument) {
    const CallerMemory *memory = argument;
    Source *source = opening->source;
    tn_target_kind kind = opening->options->target_kind;
    if (!memory->inputs || (memory->dtype != TN_U8 && memory->dtype != TN_F32) || memory->shape.count < 2 ||
        memory->shape.count > TN_MAX_RANK)
        return error_set(&opening->error, TN_ERROR_ARGUMENT, "inputs are u8 or f32, with at least two axes");
    if ((unsigned)kind > TN_TARGET_VALUES || (kind != TN_TARGET_NONE) != (memory->targets != NULL) ||
        memory->target_size < (kind == TN_TARGET_VALUES) || memory->target_size > DATA_MAX_VALUES)
        return error_set(&opening->error, TN_ERROR_ARGUMENT, "the targets don't agree with their kind and size");
    RETURN_IF_FAILED(opening_set_size(opening, source->path, memory->shape.at[0], shape_of_one(memory->shape)));
    source->format = "memory";
    source->dtype = memory->dtype;
    source->state = memory->inputs;
    source->read = read_from_memory;
    return kind == TN_TARGET_NONE ? TN_OK : copy_targets(opening, memory);
}

tn_data *tn_data_from_memory(tn_context *context, tn_dtype dtype, tn_dims shape, const void *inputs,
                             tn_target_kind target_kind, const void *targets, int64_t target_size) {
    if (!context)
        return NULL;
    CallerMemory memory = {dtype, shape, inputs, targets, target_size};
    tn_data_options options = {.size = sizeof options, .target_kind = target_kind};
    tn_data *data = set_create(context, source_create(context, "the data", &options, wrap_memory, &memory));
    if (target_kind != TN_TARGET_CLASS || target_size == 0 || tn_data_set_classes(data, NULL, target_size) == TN_OK)
        return data;
    tn_data_free(data);
    return NULL;
}
