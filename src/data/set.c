/* The properties of a set, its subsets, and reading from it. */
#include "data/set.h"

#include "api/context.h"
#include "base/os.h"
#include "base/parallel.h"
#include "data/pictures/image_list.h"
#include "data/source/parts.h"

#include <math.h>
#include <stdlib.h>

tn_data *set_create(tn_context *context, Source *source) {
    tn_data *data = source ? calloc(1, sizeof *data) : NULL;
    if (data) {
        *data = (tn_data){context, source, source->count, .shape = source->shape, .dtype = source->dtype};
    } else if (source) {
        source_release(source);
        error_out_of_memory(context_error(context));
    }
    return data;
}

void tn_data_free(tn_data *data) {
    if (!data)
        return;
    source_release(data->source);
    source_release(data->original);
    classes_release(data->classes);
    picture_cache_release(data->cache);
    arena_free(&data->name_arena);
    free(data->indices);
    free(data->leading);
    free(data);
}

static tn_status check_indices(const tn_data *data, const int64_t *indices, int64_t count, int64_t least) {
    Error *error = context_error(data->context);
    if (count < least || count > (indices ? INT32_MAX : data->count))
        return error_set(error, TN_ERROR_ARGUMENT, "can't take %lld examples from a set of %lld", (long long)count,
                         (long long)data->count);
    for (int64_t i = 0; indices && i < count; i++)
        if (indices[i] < 0 || indices[i] >= data->count)
            return error_set(error, TN_ERROR_ARGUMENT, "there is no example %lld in a set of %lld",
                             (long long)indices[i], (long long)data->count);
    return TN_OK;
}

tn_data *tn_data_subset(const tn_data *data, const int64_t *indices, int64_t count) {
    if (!data || check_indices(data, indices, count, 1) != TN_OK)
        return NULL;
    bool listed = indices || data->indices;
    tn_data *subset = malloc(sizeof *subset);
    int64_t *chosen = listed ? calloc((size_t)count, sizeof *chosen) : NULL;
    if (!subset || (listed && !chosen)) {
        free(subset);
        free(chosen);
        error_out_of_memory(context_error(data->context));
        return NULL;
    }
    for (int64_t i = 0; listed && i < count; i++)
        chosen[i] = set_source_index(data, indices ? indices[i] : i);
    *subset = *data;
    subset->count = count;
    subset->indices = chosen;
    subset->leading = NULL;
    subset->name_arena = (Arena){0};
    subset->source->references++;
    picture_cache_retain(subset->cache);
    if (subset->original)
        subset->original->references++;
    if (subset->classes)
        subset->classes->references++;
    return subset;
}

bool tn_data_has_validation(const tn_data *data) {
    return data && data->source->has_second_split && data->source->options.use == TN_DATA_TRAIN;
}

int64_t tn_data_count(const tn_data *data) {
    return data ? data->count : 0;
}

tn_dims tn_data_shape(const tn_data *data) {
    return data ? data->shape : TN_NO_DIMS;
}

tn_dtype tn_data_type(const tn_data *data) {
    return data ? data->dtype : TN_F32;
}

size_t tn_data_input_bytes(const tn_data *data) {
    return data ? (size_t)shape_values(data->shape) * tn_dtype_size(data->dtype) : 0;
}

const tn_part *tn_data_part(const tn_data *data, int index) {
    return data && index >= 0 && index < data->source->parts.count ? &data->source->parts.at[index].about : NULL;
}

const char *tn_data_format(const tn_data *data) {
    return data ? data->source->format : "";
}

tn_target_kind tn_data_target_kind(const tn_data *data) {
    return data ? data->source->target_kind : TN_TARGET_NONE;
}

int64_t tn_data_target_size(const tn_data *data) {
    if (!data)
        return 0;
    return data->classes ? data->classes->count : data->source->target_size;
}

size_t set_target_bytes(const tn_data *data) {
    bool has_classes = data->source->target_kind == TN_TARGET_CLASS;
    return has_classes ? sizeof(int32_t) : (size_t)tn_data_target_size(data) * sizeof(float);
}

const char *tn_data_class_name(const tn_data *data, int64_t index) {
    if (index < 0 || index >= tn_data_target_size(data) || !set_has_names(data))
        return NULL;
    return data->classes ? data->classes->names[index] : data->source->class_names[index];
}

const char *tn_data_column_name(const tn_data *data, int64_t index) {
    bool named = data && index >= 0 && index < data->source->column_count && index < shape_values(data->shape);
    return named ? data->source->columns[index] : NULL;
}

const char *tn_data_kept_cell(const tn_data *data, int64_t example, int column) {
    if (!data || example < -1 || example >= data->count || column < 0 || column >= data->source->kept_count)
        return NULL;
    int64_t row = example < 0 ? 0 : set_source_index(data, example) + 1;
    return data->source->kept[row * data->source->kept_count + column];
}

const char *tn_data_example_name(tn_data *data, int64_t index) {
    if (!data || check_indices(data, &index, 1, 1) != TN_OK)
        return NULL;
    const Source *source = data->source;
    index = set_source_index(data, index);
    if (source->files)
        return source->files[index];
    arena_free(&data->name_arena);
    const char *name = source->lines
                           ? arena_printf(&data->name_arena, "%s:%lld", source->file, (long long)source->lines[index])
                           : arena_printf(&data->name_arena, "%s[%lld]", source->file, (long long)index);
    if (!name)
        error_out_of_memory(context_error(data->context));
    return name;
}

static bool source_holds_file(const Source *source, const char *path, Arena *arena) {
    const char *real = os_real_path(arena, path);
    size_t length = source->folder ? strlen(source->folder) : 0;
    if (!real || (length && strncmp(real, source->folder, length) == 0 && real[length] == '/'))
        return real != NULL;
    for (int i = 0; i < source->streams.count; i++)
        if (source->streams.at[i] && strcmp(source->streams.at[i], real) == 0)
            return true;
    int64_t bytes = os_path_info(real).bytes;
    for (int64_t i = 0; source->files && i < source->count; i++) {
        const char *image =
            os_path_info(source->files[i]).bytes == bytes ? os_real_path(arena, source->files[i]) : NULL;
        if (image && strcmp(image, real) == 0)
            return true;
    }
    return false;
}

bool set_holds_file(const tn_data *data, const char *path) {
    Arena arena = {0};
    bool holds = data && source_holds_file(data->source, path, &arena);
    arena_free(&arena);
    return holds;
}

static ImageSize size_of(tn_dims shape) {
    return (ImageSize){(int)shape.at[0], (int)shape.at[1], (int)shape.at[2]};
}

static tn_status read_resized(const tn_data *data, int64_t index, unsigned char *pixels, Error *error) {
    const Source *source = data->source;
    if (!view_resizes(&data->view))
        return source->read(source, index, pixels, error);
    ImageRequest request = {.size = size_of(data->view.to),
                            .crop = data->view.crop,
                            .bicubic = data->view.bicubic,
                            .crop_share = data->view.crop_share};
    if (source->files)
        return image_list_decode(source, index, request, pixels, error);
    unsigned char *stored = malloc((size_t)shape_values(source->shape));
    if (!stored)
        return error_out_of_memory(error);
    tn_status status = source->read(source, index, stored, error);
    if (status == TN_OK)
        status = image_convert(stored, size_of(data->view.from), request, pixels, error);
    free(stored);
    return status;
}

static tn_status read_channels_last(const tn_data *data, int64_t index, unsigned char *pixels, Error *error) {
    size_t width = tn_dtype_size(data->source->dtype), planes = (size_t)data->view.to.at[0];
    size_t values = (size_t)shape_values(data->view.to), area = values / planes;
    unsigned char *planar = calloc(values, width);
    if (!planar)
        return error_out_of_memory(error);
    tn_status status = read_resized(data, index, planar, error);
    for (size_t plane = 0; plane < planes; plane++)
        for (size_t i = 0; i < area; i++)
            memcpy(pixels + (i * planes + plane) * width, planar + (plane * area + i) * width, width);
    free(planar);
    return status;
}

/* Backwards, so that each byte is read before a float covers it. */
static void widen_in_place(void *input, int64_t count) {
    for (int64_t i = count - 1; i >= 0; i--)
        ((float *)input)[i] = ((const unsigned char *)input)[i];
}

static void read_values(const tn_data *data, const float *values, float *target) {
    if (!data->classes) {
        memcpy(target, values, set_target_bytes(data));
        return;
    }
    memset(target, 0, set_target_bytes(data));
    for (int64_t i = 0; i < data->source->target_size; i++)
        if (values[i] != 0)
            target[data->classes->of_label[i]] = 1;
}

tn_status set_read_example(const tn_data *data, int64_t index, void *input, void *target, Error *error) {
    const Source *source = data->source;
    index = set_source_index(data, index);
    if (target && source->target_kind == TN_TARGET_CLASS)
        *(int32_t *)target = data->classes ? data->classes->of_label[source->labels[index]] : source->labels[index];
    if (target && source->target_kind == TN_TARGET_VALUES)
        read_values(data, source->values + index * source->target_size, target);
    if (!input)
        return TN_OK;
    if (!picture_cache_read(data->cache, index, input)) {
        RETURN_IF_FAILED((data->view.channels_last ? read_channels_last : read_resized)(data, index, input, error));
        picture_cache_add(data->cache, index, input);
    }
    if (data->dtype != source->dtype)
        widen_in_place(input, shape_values(data->shape));
    for (int64_t i = 0, count = data->fills ? source->shape.at[0] : 0; i < count; i++)
        if (isnan(((float *)input)[i]))
            ((float *)input)[i] = data->fills[i];
    return TN_OK;
}

tn_status set_add_cache(tn_data *data, CacheBudget *budget) {
    if (!set_is_costly(data))
        return TN_OK;
    return picture_cache_create(data->source->count, data->count, (size_t)shape_values(data->shape), budget,
                                &data->cache, context_error(data->context));
}

typedef struct Reading {
    const tn_data *data;
    const int64_t *indices;
    char *inputs, *targets;
} Reading;

static tn_status read_listed(void *argument, int64_t i, Error *error) {
    const Reading *reading = argument;
    char *input = reading->inputs ? reading->inputs + (size_t)i * tn_data_input_bytes(reading->data) : NULL;
    char *target = reading->targets ? reading->targets + (size_t)i * set_target_bytes(reading->data) : NULL;
    return set_read_example(reading->data, reading->indices ? reading->indices[i] : i, input, target, error);
}

tn_status tn_data_read(const tn_data *data, const int64_t *indices, int64_t count, void *inputs, void *targets) {
    if (!data)
        return TN_ERROR_ARGUMENT;
    RETURN_IF_FAILED(check_indices(data, indices, count, 0));
    Reading reading = {data, indices, inputs, targets};
    Error error = {0};
    tn_status status = TN_OK;
    if (inputs && set_is_costly(data))
        status = parallel_for(count, read_listed, &reading, &error);
    else
        for (int64_t i = 0; i < count && status == TN_OK; i++)
            status = read_listed(&reading, i, &error);
    return status == TN_OK ? TN_OK : error_set(context_error(data->context), status, "%s", error.message);
}
