/* Figures taken from a sample of a data set: its normalisation and its fingerprint. */
#include "base/hash.h"
#include "base/integer.h"
#include "train/adapt.h"

#include <math.h>
#include <string.h>

enum { SAMPLE_VALUES = 8 << 20, MIN_SAMPLE = 32, MIN_PIXEL_COLUMNS = 64, WHOLE_HASH_BYTES = 64 << 20 };

/* Evenly spaced examples, since a set may be sorted by class. */
typedef struct Sample {
    int64_t count;
    void *inputs, *targets;
} Sample;

static Sample read_sample(tn_context *context, const tn_data *data, int64_t wanted, Arena *arena) {
    int64_t total = tn_data_count(data), count = min64(total, wanted);
    int64_t *indices = ARENA_NEW(arena, int64_t, count);
    Sample sample = {count, arena_alloc(arena, (size_t)count, tn_data_input_bytes(data)),
                     arena_alloc(arena, (size_t)count, target_bytes(data))};
    if (!indices || !sample.inputs || !sample.targets) {
        error_out_of_memory(context_error(context));
        return (Sample){0};
    }
    for (int64_t i = 0; i < count; i++)
        indices[i] = i * total / count;
    return tn_data_read(data, indices, count, sample.inputs, sample.targets) ? (Sample){0} : sample;
}

static int64_t usual_sample_size(const tn_data *data) {
    return max64(SAMPLE_VALUES / max64(example_values(data), tn_data_target_size(data)), MIN_SAMPLE);
}

/* Numbers laid out as [rows, groups, run]; each group gets a mean and a deviation. */
typedef struct Grouped {
    const void *values;
    tn_dtype dtype;
    int64_t rows, groups, run;
} Grouped;

static double value_at(const Grouped *grouped, int64_t index) {
    const uint8_t *bytes = grouped->values;
    const float *reals = grouped->values;
    return grouped->dtype == TN_U8 ? (double)bytes[index] : (double)reals[index];
}

static void measure_group(const Grouped *grouped, int64_t group, double *mean, double *deviation) {
    double origin = value_at(grouped, group * grouped->run), sum = 0, squares = 0;
    for (int64_t row = 0; row < grouped->rows; row++)
        for (int64_t i = 0, start = (row * grouped->groups + group) * grouped->run; i < grouped->run; i++) {
            double offset = value_at(grouped, start + i) - origin;
            sum += offset;
            squares += offset * offset;
        }
    double count = (double)(grouped->rows * grouped->run), variance = squares / count - pow(sum / count, 2);
    *mean = (float)(origin + sum / count);
    *deviation = variance > 1e-60 ? (float)sqrt(variance) : 1;
}

static void set_scaling(tn_model *model, Scaling *scaling, Grouped grouped, Arena *arena) {
    double *mean = ARENA_NEW(arena, double, 2 * grouped.groups);
    if (!mean) {
        error_out_of_memory(model_error(model));
        return;
    }
    double *deviation = mean + grouped.groups;
    for (int64_t group = 0; group < grouped.groups; group++) {
        measure_group(&grouped, group, &mean[group], &deviation[group]);
        if (!isfinite(mean[group]))
            error_set(model_error(model), TN_ERROR_NUMERIC, "the data holds NaN or infinite values");
    }
    model_set_scaling(model, scaling, mean, deviation, grouped.groups);
}

/* Columns of pixels share one scale: on its own, a pixel that is seldom lit would be magnified. */
static bool looks_like_pixels(const Grouped *rows) {
    bool whole = true, fractions = true;
    for (int64_t i = 0; i < rows->rows * rows->groups && (whole || fractions); i++) {
        double value = value_at(rows, i);
        whole &= value >= 0 && value <= 255 && value == floor(value);
        fractions &= value >= 0 && value <= 1;
    }
    return rows->groups >= MIN_PIXEL_COLUMNS && (whole || fractions);
}

tn_status measure_inputs(tn_model *model, const tn_data *data) {
    Arena arena = {0};
    Sample sample = read_sample(model->context, data, usual_sample_size(data), &arena);
    int64_t values = example_values(data), planes = model->shape.at[0];
    Grouped grouped = {sample.inputs, tn_data_type(data), sample.count, planes, values / planes};
    if (sample.count && model->shape.count == 1 && looks_like_pixels(&grouped))
        grouped = (Grouped){sample.inputs, grouped.dtype, sample.count, 1, values};
    if (sample.count)
        set_scaling(model, &model->input_scaling, grouped, &arena);
    arena_free(&arena);
    return tn_error(model->context);
}

tn_status measure_targets(tn_model *model, const tn_data *data) {
    Arena arena = {0};
    Sample sample = read_sample(model->context, data, usual_sample_size(data), &arena);
    if (sample.count)
        set_scaling(model, &model->target_scaling,
                    (Grouped){sample.targets, TN_F32, sample.count, tn_data_target_size(data), 1}, &arena);
    arena_free(&arena);
    return tn_error(model->context);
}

uint64_t data_fingerprint(tn_context *context, const tn_data *data) {
    Arena arena = {0};
    int64_t count = tn_data_count(data);
    bool decodes = strcmp(tn_data_format(data), "images") == 0 || strcmp(tn_data_format(data), "manifest") == 0;
    int64_t affordable = WHOLE_HASH_BYTES / (int64_t)(tn_data_input_bytes(data) + target_bytes(data));
    Sample sample = read_sample(context, data, clamp64(affordable, 1, decodes ? 4 * MIN_SAMPLE : count), &arena);
    uint64_t hash = hash_bytes((uint64_t)count, sample.inputs, (size_t)sample.count * tn_data_input_bytes(data));
    hash = hash_bytes(hash, sample.targets, (size_t)sample.count * target_bytes(data));
    arena_free(&arena);
    return hash;
}
