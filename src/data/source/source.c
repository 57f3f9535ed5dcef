#include "data/source/source.h"

#include "api/context.h"

#include <math.h>
#include <stdlib.h>

static const char *copy_string(Arena *arena, const char *string) {
    return string ? arena_printf(arena, "%s", string) : NULL;
}

static const char **copy_strings(Arena *arena, const char *const *strings, int64_t count) {
    const char **copies = ARENA_NEW(arena, const char *, count + 1);
    for (int64_t i = 0; i < count; i++)
        copies[i] = copy_string(arena, strings[i]);
    return copies;
}

static void copy_options(Source *source, const tn_data_options *options) {
    Arena *arena = &source->arena;
    source->options = *options;
    source->options.target = copy_string(arena, options->target);
    source->options.ignore = copy_string(arena, options->ignore);
    source->options.keep = copy_string(arena, options->keep);
    source->options.encoding = copy_string(arena, options->encoding);
    source->options.date_order = copy_string(arena, options->date_order);
    source->options.mirror = copy_string(arena, options->mirror);
    source->options.columns = copy_strings(arena, options->columns, options->column_count);
    source->options.inputs = copy_strings(arena, options->inputs, options->input_count);
}

static tn_status fill_with_escape(Opening *opening, const char *path, tn_status (*fill)(Opening *, void *),
                                  void *argument) {
    jmp_buf escape;
    if (setjmp(escape))
        return error_out_of_memory(&opening->error);
    opening->scratch.escape = opening->kept->escape = &escape;
    opening->source->file = opening->source->path = copy_string(opening->kept, path);
    copy_options(opening->source, opening->options);
    tn_status status = fill(opening, argument);
    opening->scratch.escape = opening->kept->escape = NULL;
    return status;
}

Source *source_create(tn_context *context, const char *path, const tn_data_options *options,
                      tn_status (*fill)(Opening *opening, void *argument), void *argument) {
    Source *source = calloc(1, sizeof *source);
    if (!source) {
        error_out_of_memory(context_error(context));
        return NULL;
    }
    source->references = 1;
    Opening opening = {.context = context, .options = options, .source = source, .kept = &source->arena};
    tn_status status = fill_with_escape(&opening, path, fill, argument);
    arena_free(&opening.scratch);
    if (status == TN_OK)
        return source;
    error_set(context_error(context), opening.error.status ? opening.error.status : status, "%s",
              opening.error.message);
    source_release(source);
    return NULL;
}

void source_release(Source *source) {
    if (!source || --source->references > 0)
        return;
    for (Store *store = source->stores; store; store = store->next)
        store_close(store);
    arena_free(&source->arena);
    free(source);
}

Store *opening_add_store(Opening *opening) {
    Store *store = ARENA_NEW(opening->kept, Store, 1);
    store->next = opening->source->stores;
    opening->source->stores = store;
    return store;
}

tn_status opening_set_size(Opening *opening, const char *path, int64_t count, tn_dims shape) {
    int64_t values = shape_values(shape);
    if (count == 0)
        return MALFORMED(opening, "%s holds no examples", path);
    if (count < 0 || count > DATA_MAX_EXAMPLES)
        return MALFORMED(opening, "%s declares %lld examples; the most is %d", path, (long long)count,
                         DATA_MAX_EXAMPLES);
    if (values < 1 || values > DATA_MAX_VALUES)
        return MALFORMED(opening, "%s declares examples of shape %s; an example has from 1 to %d values", path,
                         dims_text(shape).text, DATA_MAX_VALUES);
    opening->source->count = count;
    opening->source->shape = shape;
    return TN_OK;
}

int64_t shape_values(tn_dims shape) {
    int64_t product = 1;
    bool empty = false;
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] < 0 || shape.at[axis] > (INT64_C(1) << 56) / product)
            return -1;
        empty |= shape.at[axis] == 0;
        product *= shape.at[axis] ? shape.at[axis] : 1;
    }
    return empty ? 0 : product;
}

tn_dims shape_of_one(tn_dims shape) {
    tn_dims one = {0};
    for (int axis = 1; axis < shape.count; axis++)
        one.at[one.count++] = shape.at[axis];
    return one;
}

tn_dims complete_image_shape(tn_dims shape, int64_t values) {
    int64_t planes = shape.at[0], height = shape.at[1], width = shape.at[2];
    if (!planes && height && width)
        return TN_DIMS(values / (height * width), height, width);
    for (int64_t tried = planes ? planes : 1; tried <= (planes ? planes : 3); tried += 2) {
        int64_t area = values / tried, side = llround(sqrt((double)area));
        tn_dims guess = height  ? TN_DIMS(tried, height, width ? width : area / height)
                        : width ? TN_DIMS(tried, area / width, width)
                                : TN_DIMS(tried, side, side);
        if (shape_values(guess) == values)
            return guess;
    }
    return shape;
}
