#include "formats/caffe/data/feed.h"

#include "base/hash.h"
#include "base/parallel.h"
#include "formats/caffe/data/database.h"
#include "formats/caffe/data/example.h"
#include "formats/caffe/data/transform.h"
#include "formats/caffe/layer.h"

enum { BACKEND_LMDB = 1, PLAIN_VALUES_FOR_THREADS = 1 << 19 };
enum { DRAW_ROW, DRAW_COLUMN, DRAW_MIRROR, DRAW_ORDER, DRAW_SKIP };

/* Where an example comes from. */
typedef struct Record {
    PbBytes datum;
    ListedImage image;
    int64_t position; /* in the endless sequence */
} Record;

struct CaffeFeed {
    const CaffeLayer *layer;
    const char *source;
    uint64_t seed;
    bool training, shuffles, uses_threads;
    Database *database; /* or else these three: */
    ListedImage *images, *order;
    int64_t order_epoch;
    int64_t count, position, batch;
    ImageSize decoded; /* what images are decoded to; 0 for their own */
    Transform transform;
    tn_dims mean_shape; /* of the mean file */
    double *mean;
    tn_dims shape; /* of one transformed example */
    Record *records;
    tn_dtype dtype;
    void *buffers[2];
    tn_array *tops[2];
};

static uint64_t draw(const CaffeFeed *feed, int purpose, int64_t position, int64_t choices) {
    return hash_mix(hash_mix(feed->seed, (uint64_t)purpose), (uint64_t)position) % (uint64_t)choices;
}

/* ---- Sources ---- */

static void order_images(CaffeFeed *feed, int64_t epoch) {
    feed->order_epoch = epoch;
    for (int64_t i = 0; i < feed->count; i++) {
        int64_t other = feed->shuffles ? (int64_t)draw(feed, DRAW_ORDER, epoch * feed->count + i, i + 1) : i;
        feed->order[i] = feed->order[other];
        feed->order[other] = feed->images[i];
    }
}

static Record next_record(Caffe *caffe, CaffeFeed *feed) {
    int64_t position = feed->position++;
    if (feed->database)
        return (Record){.datum = database_next(caffe, feed->database), .position = position};
    if (feed->order_epoch != position / feed->count)
        order_images(feed, position / feed->count);
    return (Record){.image = feed->order[position % feed->count], .position = position};
}

static void open_database(Caffe *caffe, CaffeFeed *feed, PbMessage options) {
    if (pb_int(options, "backend") != BACKEND_LMDB)
        caffe_fail(caffe, TN_ERROR_UNSUPPORTED,
                   "LevelDB (backend: LEVELDB, the default) is not supported; use an LMDB, with backend: LMDB");
    feed->database = database_open(caffe, feed->source);
    feed->count = database_count(feed->database);
    feed->decoded.planes = feed->transform.planes;
    for (int64_t i = 0; i < feed->position % feed->count; i++)
        database_next(caffe, feed->database);
}

static void open_image_list(Caffe *caffe, CaffeFeed *feed, PbMessage options) {
    int64_t height = pb_int(options, "new_height"), width = pb_int(options, "new_width");
    CAFFE_REQUIRE(caffe,
                  (height > 0) == (width > 0) && height <= IMAGE_MAX_SIDE && width <= IMAGE_MAX_SIDE &&
                      height * width <= IMAGE_MAX_PIXELS,
                  "new_height and new_width go together, for at most %d pixels", IMAGE_MAX_PIXELS);
    feed->decoded = (ImageSize){pb_bool(options, "is_color") ? 3 : 1, (int)height, (int)width};
    MappedFile file = caffe_map(caffe, feed->source);
    caffe->place = arena_printf(&caffe->arena, "%s: %s", feed->layer->place, feed->source);
    feed->count = image_list_read(caffe, file, pb_string(options, "root_folder"), &feed->images);
    caffe->place = feed->layer->place;
    feed->order = ARENA_NEW(&caffe->arena, ListedImage, feed->count);
    feed->order_epoch = -1;
    feed->shuffles = pb_bool(options, "shuffle");
    if (pb_int(options, "rand_skip") > 0)
        feed->position += (int64_t)draw(feed, DRAW_SKIP, 0, pb_int(options, "rand_skip"));
}

/* ---- Examples ---- */

static tn_status load(const CaffeFeed *feed, const Record *record, Arena *arena, Example *example, Error *error) {
    return feed->database ? example_from_datum(record->datum, feed->decoded.planes, arena, example, error)
                          : example_from_file(record->image, feed->decoded, arena, example, error);
}

static tn_status blame(const CaffeFeed *feed, const Record *record, Error *error) {
    return error_prefix(error, "%s: record %lld", feed->source, (long long)(record->position % feed->count) + 1);
}

static tn_dims transformed_shape(const CaffeFeed *feed, ImageSize size) {
    int64_t crop = feed->transform.crop;
    return TN_DIMS(size.planes, crop ? crop : size.height, crop ? crop : size.width);
}

static tn_status check_fits(const CaffeFeed *feed, ImageSize size, Error *error) {
    tn_dims shape = TN_DIMS(size.planes, size.height, size.width);
    int64_t crop = feed->transform.crop, means = feed->transform.mean_count;
    if (crop > size.height || crop > size.width)
        return error_set(error, TN_ERROR_FORMAT, "its shape %s is smaller than the crop_size %lld",
                         dims_text(shape).text, (long long)crop);
    if (!dims_equal(transformed_shape(feed, size), feed->shape))
        return error_set(error, TN_ERROR_FORMAT, "its shape is %s, and the batch needs %s; resize or crop the images",
                         dims_text(shape).text, dims_text(feed->shape).text);
    if (feed->mean && !dims_equal(shape, feed->mean_shape))
        return error_set(error, TN_ERROR_FORMAT, "its shape is %s, and that of the mean file %s", dims_text(shape).text,
                         dims_text(feed->mean_shape).text);
    if (means > 1 && means != size.planes)
        return error_set(error, TN_ERROR_FORMAT, "it has %d channels, and there are %lld mean values", size.planes,
                         (long long)means);
    return TN_OK;
}

static void store(const CaffeFeed *feed, int top, int64_t index, double value) {
    if (feed->dtype == TN_F64)
        ((double *)feed->buffers[top])[index] = value;
    else
        ((float *)feed->buffers[top])[index] = (float)value;
}

static double value_at(const Example *example, int64_t index) {
    float value;
    if (!example->is_float)
        return example->values[index];
    memcpy(&value, example->values + (size_t)index * sizeof value, sizeof value);
    return value;
}

static int64_t crop_offset(const CaffeFeed *feed, int purpose, int64_t position, int64_t spare) {
    return feed->training ? (int64_t)draw(feed, purpose, position, spare + 1) : spare / 2;
}

static void transform_example(const CaffeFeed *feed, const Example *example, int64_t index) {
    const Transform *transform = &feed->transform;
    int64_t position = feed->records[index].position, planes = feed->shape.at[0];
    int64_t height = feed->shape.at[1], width = feed->shape.at[2], next = index * shape_size(feed->shape);
    int64_t top = crop_offset(feed, DRAW_ROW, position, example->size.height - height);
    int64_t left = crop_offset(feed, DRAW_COLUMN, position, example->size.width - width);
    int64_t area = (int64_t)example->size.height * example->size.width;
    bool mirrored = transform->mirror && draw(feed, DRAW_MIRROR, position, 2);
    for (int64_t plane = 0; plane < planes; plane++) {
        int64_t source = (example->is_rgb ? planes - 1 - plane : plane) * area;
        double flat_mean = transform->mean_values[transform->mean_count > 1 ? plane : 0];
        for (int64_t row = 0; row < height; row++)
            for (int64_t column = 0; column < width; column++) {
                int64_t at = (top + row) * example->size.width + left + (mirrored ? width - 1 - column : column);
                double mean = feed->mean ? feed->mean[plane * area + at] : flat_mean;
                store(feed, 0, next++, (value_at(example, source + at) - mean) * transform->scale);
            }
    }
    store(feed, 1, index, (double)example->label);
}

static tn_status fill_example(void *argument, int64_t index, Error *error) {
    const CaffeFeed *feed = argument;
    const Record *record = &feed->records[index];
    Arena arena = {0};
    Example example;
    if (!load(feed, record, &arena, &example, error)) {
        if (!check_fits(feed, example.size, error))
            transform_example(feed, &example, index);
        else if (!feed->database)
            error_prefix(error, "%s", record->image.path);
    }
    arena_free(&arena);
    return blame(feed, record, error);
}

/* ---- Batches ---- */

/* The first `ready` records have been fetched. */
static void write_batch(Caffe *caffe, CaffeFeed *feed, int64_t ready) {
    Error *error = context_error(caffe->context);
    for (int64_t i = ready; i < feed->batch; i++)
        feed->records[i] = next_record(caffe, feed);
    if (feed->uses_threads)
        parallel_for(feed->batch, fill_example, feed, error);
    for (int64_t i = 0; !feed->uses_threads && i < feed->batch && !error->status; i++)
        fill_example(feed, i, error);
    caffe_check(caffe);
    for (int i = 0; i < feed->layer->top_count; i++)
        tn_write(feed->tops[i], feed->buffers[i], (size_t)tn_size(feed->tops[i]) * tn_dtype_size(feed->dtype));
    caffe_check(caffe);
}

void caffe_feed_next(Caffe *caffe, CaffeFeed *feed, int64_t skipped) {
    for (int64_t i = 0; i < skipped * feed->batch; i++)
        next_record(caffe, feed);
    write_batch(caffe, feed, 0);
}

static void read_mean(Caffe *caffe, CaffeFeed *feed) {
    PbMessage blob = caffe_open(caffe, &caffe_blob_schema, feed->transform.mean_file).root;
    caffe->place = arena_printf(&caffe->arena, "%s: %s", feed->layer->place, feed->transform.mean_file);
    tn_dims shape = blob_shape(caffe, blob);
    caffe->place = feed->layer->place;
    feed->mean_shape = shape_part(shape, shape.count == 4 && shape.at[0] == 1, shape.count);
    feed->mean = ARENA_NEW(&caffe->arena, double, shape_size(shape));
    for (int64_t i = 0, count = shape_size(shape); i < count; i++)
        feed->mean[i] = blob_value(blob, (size_t)i);
}

/* The first example gives the shape of all. */
static void make_room(Caffe *caffe, CaffeFeed *feed, Record first) {
    Error *error = context_error(caffe->context);
    Arena arena = {0};
    Example example = {0};
    if (!load(feed, &first, &arena, &example, error)) {
        feed->shape = transformed_shape(feed, example.size);
        check_fits(feed, example.size, error);
    }
    arena_free(&arena);
    blame(feed, &first, error);
    caffe_check(caffe);
    tn_dims shapes[] = {shape_checked(caffe, shape_join(caffe, TN_DIMS(feed->batch), feed->shape)),
                        TN_DIMS(feed->batch)};
    feed->uses_threads = example.is_rgb || shape_size(shapes[0]) >= PLAIN_VALUES_FOR_THREADS;
    feed->records = ARENA_NEW(&caffe->arena, Record, feed->batch);
    feed->records[0] = first;
    for (int i = 0; i < 2; i++) {
        feed->buffers[i] = arena_alloc(&caffe->arena, (size_t)shape_size(shapes[i]), tn_dtype_size(feed->dtype));
        feed->tops[i] = tn_zeros(caffe->context, feed->dtype, shapes[i]);
    }
}

CaffeFeed *caffe_feed_open(Caffe *caffe, const CaffeLayer *layer, bool training, uint64_t seed, int64_t batch,
                           tn_array **tops) {
    if (strcmp(layer->kind->type, "MemoryData") == 0)
        caffe_fail(caffe, TN_ERROR_UNSUPPORTED, "MemoryData layers have no data here; they are inputs to `tenon run`");
    if (strcmp(layer->kind->type, "Data") != 0 && strcmp(layer->kind->type, "ImageData") != 0)
        caffe_fail(caffe, TN_ERROR_UNSUPPORTED,
                   "%s layers are not supported here; use a Data layer on an LMDB, or an ImageData layer",
                   layer->kind->type);
    PbMessage options = pb_message(layer->message, layer->kind->options);
    CaffeFeed *feed = ARENA_NEW(&caffe->arena, CaffeFeed, 1);
    *feed = (CaffeFeed){.layer = layer,
                        .source = pb_string(options, "source"),
                        .seed = seed,
                        .training = training,
                        .batch = pb_int(options, "batch_size"),
                        .transform = transform_read(caffe, layer, &caffe->arena),
                        .dtype = caffe_dtype(caffe)};
    CAFFE_REQUIRE(caffe, *feed->source && feed->batch > 0 && feed->batch <= FEED_MAX_BATCH,
                  "it needs a source, and a batch_size from 1 to %d", FEED_MAX_BATCH);
    feed->position = batch % ((int64_t)1 << 40) * feed->batch;
    (strcmp(layer->kind->type, "Data") == 0 ? open_database : open_image_list)(caffe, feed, options);
    if (feed->transform.mean_file)
        read_mean(caffe, feed);
    make_room(caffe, feed, next_record(caffe, feed));
    write_batch(caffe, feed, 1);
    memcpy(tops, feed->tops, (size_t)layer->top_count * sizeof(tn_array *));
    return feed;
}
