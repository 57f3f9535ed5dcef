/* Opens sets, from files and from memory. */
#include "api/context.h"
#include "data/labels/targets.h"
#include "data/set.h"
#include "data/source/parts.h"
#include "data/source/readers.h"

#include <math.h>
#include <string.h>

static bool is_listed(const char *const *names, int64_t count) {
    bool listed = count >= 0 && (names || count == 0);
    for (int64_t i = 0; listed && i < count; i++)
        listed = names[i] != NULL;
    return listed;
}

/* Fields that the caller's version lacks stay zero. */
static tn_status adopt_options(const tn_data_options *given, tn_data_options *options, Error *error) {
    *options = (tn_data_options){0};
    if (given && (given->size < sizeof given->size || given->size > sizeof *options))
        return error_set(error, TN_ERROR_ARGUMENT, "set the `size` of tn_data_options to its sizeof");
    if (given)
        memcpy(options, given, given->size);
    options->size = sizeof *options;
    options->crop &= !options->stretch;
    if ((unsigned)options->use > TN_DATA_PREDICT || (unsigned)options->target_kind > TN_TARGET_VALUES)
        return error_set(error, TN_ERROR_ARGUMENT, "the data options have an unknown use or kind of target");
    if (!is_input_shape(options->shape))
        return error_set(error, TN_ERROR_ARGUMENT, "an input has under %d axes and up to %d values", TN_MAX_RANK,
                         DATA_MAX_VALUES);
    if (options->crop_share != 0 && !is_crop_share(options->crop_share))
        return error_set(error, TN_ERROR_ARGUMENT, "the share of an image to keep is from 0.1 to 1");
    if (options->decimal_mark && options->decimal_mark != '.' && options->decimal_mark != ',')
        return error_set(error, TN_ERROR_ARGUMENT, "the decimal mark is a point or a comma");
    if (options->date_order && strcmp(options->date_order, "dmy") != 0 && strcmp(options->date_order, "mdy") != 0)
        return error_set(error, TN_ERROR_ARGUMENT, "the order of dates is dmy or mdy, not '%s'", options->date_order);
    if (!is_listed(options->columns, options->column_count))
        return error_set(error, TN_ERROR_ARGUMENT, "the data options lack the names of their columns");
    if (!is_listed(options->inputs, options->input_count))
        return error_set(error, TN_ERROR_ARGUMENT, "the data options lack the names of their inputs");
    return TN_OK;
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
    if (!data || set_fit_inputs(data, &adopted) == TN_OK)
        return data;
    tn_data_free(data);
    return NULL;
}

static tn_status adopt_targets(tn_data *data, const tn_data *train) {
    int64_t size = tn_data_target_size(train);
    if (train->source->target_kind == TN_TARGET_CLASS || (train->source->has_tags && data->source->has_tags))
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
    options.use = TN_DATA_EVAL;
    options.target_kind = first->target_kind;
    options.shape = train->view.to.count ? train->view.to : first->shape.count == 3 ? first->shape : train->shape;
    if (train->view.is_arranged)
        options.shape = TN_DIMS(train->shape.at[2], train->shape.at[0], train->shape.at[1]);
    if (first->parts.count) /* their lengths may differ from set to set */
        options.shape = TN_NO_DIMS;
    options.channels_last = train->view.channels_last || train->view.is_arranged;
    options.resize |= view_resizes(&train->view);
    options.crop |= train->view.crop;
    options.table = NULL;
    options.columns = first->columns;
    options.column_count = first->column_count;
    options.on_download = NULL; /* its `user` was only lent for the first call */
    tn_data *data = tn_data_open(train->context, source ? source : first->path, &options);
    bool keeps_shape = !data || first->parts.count || data->source->parts.count;
    if (!data || ((keeps_shape || tn_data_reshape(data, train->shape) == TN_OK) && adopt_targets(data, train) == TN_OK))
        return data;
    tn_data_free(data);
    return NULL;
}

typedef struct CallerMemory {
    tn_dtype dtype;
    tn_dims shape;
    const void *inputs, *targets;
    int64_t target_size;
    const tn_named_array *arrays; /* in place of the inputs */
    int array_count;
} CallerMemory;

static tn_status read_from_memory(const Source *source, int64_t index, void *input, Error *error) {
    (void)error;
    size_t bytes = (size_t)shape_values(source->shape) * tn_dtype_size(source->dtype);
    memcpy(input, (const char *)source->state + (size_t)index * bytes, bytes);
    return TN_OK;
}

static tn_status copy_targets(Opening *opening, const CallerMemory *memory) {
    tn_target_kind kind = opening->options->target_kind;
    if ((unsigned)kind > TN_TARGET_VALUES || (kind != TN_TARGET_NONE && !memory->targets) ||
        memory->target_size < (memory->targets && kind != TN_TARGET_CLASS) || memory->target_size > DATA_MAX_VALUES)
        return error_set(&opening->error, TN_ERROR_ARGUMENT, "the targets don't agree with their kind and size");
    if (!memory->targets)
        return TN_OK;
    bool classes = kind == TN_TARGET_CLASS;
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

static void find_blank_column(Opening *opening) {
    Source *source = opening->source;
    const float *values = source->state;
    for (int64_t i = 0; i < source->count * source->shape.at[0] && !source->blank_column; i++)
        if (isnan(values[i]))
            source->blank_column = arena_printf(opening->kept, "%lld", (long long)(i % source->shape.at[0]));
}

static tn_status wrap_memory(Opening *opening, void *argument) {
    const CallerMemory *memory = argument;
    Source *source = opening->source;
    if (!memory->inputs || (memory->dtype != TN_U8 && memory->dtype != TN_F32) || memory->shape.count < 2 ||
        memory->shape.count > TN_MAX_RANK)
        return error_set(&opening->error, TN_ERROR_ARGUMENT, "inputs are u8 or f32, with at least two axes");
    RETURN_IF_FAILED(opening_set_size(opening, source->path, memory->shape.at[0], shape_of_one(memory->shape)));
    source->format = "memory";
    source->dtype = memory->dtype;
    source->state = memory->inputs;
    source->read = read_from_memory;
    if (source->shape.count == 1 && source->dtype == TN_F32)
        find_blank_column(opening);
    return copy_targets(opening, memory);
}

static tn_status wrap_arrays(Opening *opening, void *argument) {
    const CallerMemory *memory = argument;
    opening->source->format = "memory";
    RETURN_IF_FAILED(parts_from_memory(opening, memory->arrays, memory->array_count));
    return copy_targets(opening, memory);
}

static tn_data *open_memory(tn_context *context, tn_target_kind kind, tn_status (*wrap)(Opening *, void *),
                            CallerMemory memory) {
    if (!context)
        return NULL;
    tn_data_options options = {.size = sizeof options, .target_kind = kind};
    tn_data *data = set_create(context, source_create(context, "the data", &options, wrap, &memory));
    if (kind != TN_TARGET_CLASS || memory.target_size == 0 ||
        tn_data_set_classes(data, NULL, memory.target_size) == TN_OK)
        return data;
    tn_data_free(data);
    return NULL;
}

tn_data *tn_data_from_memory(tn_context *context, tn_dtype dtype, tn_dims shape, const void *inputs,
                             tn_target_kind target_kind, const void *targets, int64_t target_size) {
    return open_memory(context, target_kind, wrap_memory,
                       (CallerMemory){dtype, shape, inputs, targets, .target_size = target_size});
}

tn_data *tn_data_from_arrays(tn_context *context, const tn_named_array *arrays, int count, tn_target_kind target_kind,
                             const void *targets, int64_t target_size) {
    return open_memory(
        context, target_kind, wrap_arrays,
        (CallerMemory){.targets = targets, .target_size = target_size, .arrays = arrays, .array_count = count});
}
