#include "train/inputs/feed.h"

#include "base/hash.h"
#include "base/integer.h"
#include "data/set.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Smaller batches are copied faster than a second queue is set going. */
enum { LEAST_STREAMED_BYTES = 1 << 20 };

bool feed_can_be_resident(tn_context *context, const tn_data *data) {
    const OclInfo *device = context_device_info(context);
    /* Where the device's memory is the host's, streaming costs little. */
    double limit = device && !device->shares_host_memory ? 0x1p30 : 0x1p26;
    if (device)
        limit = fmin(limit, (double)device->memory_bytes / 8);
    double bytes = (double)tn_data_count(data) * (double)(tn_data_input_bytes(data) + target_bytes(data));
    return bytes <= limit;
}

static tn_array *new_targets(const Feed *feed, int64_t rows) {
    if (tn_data_target_kind(feed->data) == TN_TARGET_CLASS)
        return tn_zeros(feed->context, TN_I32, TN_DIMS(rows));
    return tn_zeros(feed->context, TN_F32, TN_DIMS(rows, tn_data_target_size(feed->data)));
}

static tn_status write_rows(Feed *feed, const void *inputs, const void *targets) {
    size_t rows = (size_t)tn_dim(feed->targets, 0);
    tn_status status = inputs_write(&feed->inputs, inputs, (int64_t)rows);
    return status ? status : tn_write(feed->targets, targets, rows * target_bytes(feed->data));
}

static void upload(Feed *feed) {
    void *inputs = calloc((size_t)feed->count, tn_data_input_bytes(feed->data));
    void *targets = calloc((size_t)feed->count, target_bytes(feed->data));
    if (!inputs || !targets)
        error_out_of_memory(context_error(feed->context));
    else if (!tn_data_read(feed->data, NULL, feed->count, inputs, targets))
        write_rows(feed, inputs, targets);
    free(inputs);
    free(targets);
}

tn_status feed_open(Feed *feed, const tn_model *model, const tn_data *data, int64_t batch, const tn_group *group,
                    bool resident) {
    tn_context *context = model->context;
    *feed = (Feed){context, data, tn_data_count(data), batch, .share = group_share(group, batch), .resident = resident};
    feed->steps = ceil_div(feed->count, batch);
    feed->width = max64(feed->share.count, 1);
    int64_t rows = resident ? feed->count : feed->width;
    if (inputs_open(&feed->inputs, model, data, rows))
        return tn_error(context);
    feed->batch_inputs = calloc((size_t)feed->inputs.count, sizeof(tn_array *));
    feed->indices = calloc((size_t)(feed->steps * batch), sizeof *feed->indices);
    if (!feed->batch_inputs || !feed->indices)
        return error_out_of_memory(context_error(context));
    feed->targets = new_targets(feed, rows);
    feed->cursor = tn_zeros(context, TN_I32, TN_NO_DIMS);
    feed->order = resident ? tn_zeros(context, TN_I32, TN_DIMS(feed->steps, feed->width)) : NULL;
    if (resident && !tn_error(context))
        upload(feed);
    return tn_error(context);
}

void feed_close(Feed *feed) {
    context_end_streams(feed->context);
    tn_loader_free(feed->loader);
    free(feed->indices);
    inputs_close(&feed->inputs);
    free(feed->batch_inputs);
    *feed = (Feed){0};
}

static int64_t examples_in(const Feed *feed, int64_t step) {
    return min64(feed->batch, feed->count - step * feed->batch);
}

bool feed_is_padded(const Feed *feed, int64_t step) {
    return feed->share.count == 0 || feed->share.first + feed->share.count > examples_in(feed, step);
}

/* The clamp changes nothing, and shows that no index needs checking. */
static tn_array *take_rows(tn_array *rows, tn_array *indices) {
    return tn_gather(rows, tn_clamp(indices, 0, (double)(tn_dim(rows, 0) - 1)), 0);
}

Batch feed_batch(const Feed *feed, tn_step *step) {
    tn_context *context = feed->context;
    tn_array *indices = feed->resident ? take_rows(feed->order, feed->cursor) : NULL;
    Batch batch = {.inputs = feed->batch_inputs,
                   .targets = feed->resident ? take_rows(feed->targets, indices) : feed->targets};
    for (int i = 0; i < feed->inputs.count; i++)
        batch.inputs[i] = feed->resident ? take_rows(feed->inputs.at[i], indices) : feed->inputs.at[i];
    int64_t last = examples_in(feed, feed->steps - 1);
    tn_array *count = tn_full(context, TN_I32, TN_NO_DIMS, (double)feed->batch);
    if (last < feed->batch)
        count = tn_where(tn_less(feed->cursor, tn_scalar_like(count, (double)(feed->steps - 1))), count,
                         tn_scalar_like(count, (double)last));
    batch.count = tn_cast(count, TN_F32);
    batch.places = tn_add_scalar(tn_arange(context, TN_I32, feed->width), (double)feed->share.first);
    if (feed_is_padded(feed, feed->steps - 1))
        batch.mask = tn_less(batch.places, feed->share.count ? count : tn_scalar_like(count, 0));
    tn_step_assign(step, feed->cursor, tn_add_scalar(feed->cursor, 1));
    return batch;
}

static void shuffle(int64_t *order, int64_t count, const uint64_t *key) {
    for (int64_t i = 0; i < count; i++) {
        int64_t other = key ? (int64_t)(hash_mix(*key, (uint64_t)i) % (uint64_t)(i + 1)) : i;
        order[i] = order[other];
        order[other] = i;
    }
}

/* Keeps this rank's rows of each batch. Padding repeats the last example. */
static void keep_own_rows(const Feed *feed, int64_t *order) {
    int64_t last = order[feed->count - 1];
    for (int64_t step = 0; step < feed->steps; step++)
        for (int64_t row = 0; row < feed->width; row++) {
            int64_t place = step * feed->batch + feed->share.first + row;
            order[step * feed->width + row] = place < feed->count ? order[place] : last;
        }
}

static void upload_order(Feed *feed, const int64_t *order) {
    size_t count = (size_t)tn_size(feed->order);
    int32_t *narrow = calloc(count, sizeof *narrow);
    for (size_t i = 0; narrow && i < count; i++)
        narrow[i] = (int32_t)order[i];
    if (narrow)
        tn_write(feed->order, narrow, count * sizeof *narrow);
    else
        error_out_of_memory(context_error(feed->context));
    free(narrow);
}

tn_status feed_seek(Feed *feed, const uint64_t *key, int64_t step) {
    int64_t *order = feed->indices;
    shuffle(order, feed->count, key);
    keep_own_rows(feed, order);
    tn_loader_free(feed->loader);
    feed->loader = NULL;
    if (feed->resident)
        upload_order(feed, order);
    else
        feed->loader =
            tn_loader_start(feed->data, order + step * feed->width, (feed->steps - step) * feed->width, feed->width, 0);
    feed->step = step;
    tn_write(feed->cursor, &(int32_t){(int32_t)step}, sizeof(int32_t));
    return tn_error(feed->context);
}

/* What the engine keeps of a batch, to read it again if the device fails. */
typedef struct Recipe {
    const tn_data *data;
    int64_t count, indices[];
} Recipe;

static tn_status read_again(const void *argument, void *inputs, Error *error) {
    const Recipe *recipe = argument;
    size_t bytes = tn_data_input_bytes(recipe->data);
    for (int64_t i = 0; i < recipe->count; i++)
        RETURN_IF_FAILED(
            set_read_example(recipe->data, recipe->indices[i], (char *)inputs + (size_t)i * bytes, NULL, error));
    return TN_OK;
}

static tn_status stream_rows(Feed *feed, const int64_t *indices, const void *inputs, const void *targets) {
    size_t rows = (size_t)feed->width;
    Recipe *recipe = malloc(sizeof *recipe + rows * sizeof *indices);
    if (!recipe)
        return error_out_of_memory(context_error(feed->context));
    *recipe = (Recipe){feed->data, feed->width};
    memcpy(recipe->indices, indices, rows * sizeof *indices);
    RETURN_IF_FAILED(context_stream(feed->inputs.at[0], inputs, read_again, recipe));
    return tn_write(feed->targets, targets, rows * target_bytes(feed->data));
}

tn_status feed_next(Feed *feed) {
    const void *inputs, *targets;
    if (feed->resident)
        return TN_OK;
    double start = os_seconds();
    if (tn_loader_next(feed->loader, &inputs, &targets) != feed->width)
        return error_set(context_error(feed->context), TN_ERROR_FILE, "the training data ended early");
    feed->waited += os_seconds() - start;
    const int64_t *indices = feed->indices + feed->step++ * feed->width;
    if (has_parts(feed->data) || (size_t)feed->width * tn_data_input_bytes(feed->data) < LEAST_STREAMED_BYTES)
        return write_rows(feed, inputs, targets);
    return stream_rows(feed, indices, inputs, targets);
}
