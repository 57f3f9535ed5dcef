/* Figures taken from a sample of a data set: its normalisation and its fingerprint. */
#include "base/hash.h"
#include "base/integer.h"
#include "data/set.h"
#include "train/scoring/inference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLE_VALUES = 8 << 20, MIN_SAMPLE = 32, MIN_PIXEL_COLUMNS = 64, TRIED_EXAMPLES = 64 };
enum { HASHED_BYTES = 64 << 20, HASHED_PART_BYTES = 2 << 20, HASHED_IMAGES = 128 };

#define NORMAL_QUARTILE_RANGE 1.349
/* A column with a long tail has this many times the deviation that its quartiles suggest. */
#define LONG_TAIL 2.0

/* Evenly spaced examples, since a set may be sorted by class. */
typedef struct Sample {
    int64_t count;
    void *inputs, *targets;
} Sample;

/* Reads `count` examples from `first` on, of a sample of `size`. */
static Sample read_part(tn_context *context, const tn_data *data, int64_t size, int64_t first, int64_t count,
                        Arena *arena) {
    int64_t *indices = ARENA_NEW(arena, int64_t, count);
    Sample sample = {count, arena_alloc(arena, (size_t)count, tn_data_input_bytes(data)),
                     arena_alloc(arena, (size_t)count, target_bytes(data))};
    if (!indices || !sample.inputs || !sample.targets) {
        error_out_of_memory(context_error(context));
        return (Sample){0};
    }
    for (int64_t i = 0; i < count; i++)
        indices[i] = (first + i) * tn_data_count(data) / size;
    return tn_data_read(data, indices, count, sample.inputs, sample.targets) ? (Sample){0} : sample;
}

static Sample read_sample(tn_context *context, const tn_data *data, Arena *arena) {
    int64_t affordable = SAMPLE_VALUES / max64(example_values(data), tn_data_target_size(data));
    int64_t size = min64(max64(affordable, MIN_SAMPLE), tn_data_count(data));
    return read_part(context, data, size, 0, size, arena);
}

/* Numbers laid out as [rows, groups, run]; each group gets a mean and a deviation. */
typedef struct Grouped {
    const void *values;
    tn_dtype dtype;
    int64_t rows, groups, run;
    bool skips_nan;
    bool keeps_steps; /* a group of whole numbers isn't magnified, as a 1 among many 0s would be */
} Grouped;

static double value_at(const Grouped *grouped, int64_t index) {
    const uint8_t *bytes = grouped->values;
    const float *reals = grouped->values;
    return grouped->dtype == TN_U8 ? (double)bytes[index] : (double)reals[index];
}

static void measure_group(const Grouped *grouped, int64_t group, double *mean, double *deviation) {
    double origin = 0, sum = 0, squares = 0, count = 0;
    bool whole = grouped->keeps_steps;
    for (int64_t row = 0; row < grouped->rows; row++)
        for (int64_t i = 0, start = (row * grouped->groups + group) * grouped->run; i < grouped->run; i++) {
            double value = value_at(grouped, start + i);
            if (grouped->skips_nan && isnan(value))
                continue;
            origin = count++ > 0 ? origin : value;
            sum += value - origin;
            squares += (value - origin) * (value - origin);
            whole &= value == floor(value);
        }
    count = fmax(count, 1);
    double variance = squares / count - pow(sum / count, 2);
    *mean = (float)(origin + sum / count);
    *deviation = variance > (whole ? 1 : 1e-60) ? (float)sqrt(variance) : 1;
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

static int compare_reals(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* A long tail, as of incomes, would set its column's scale and crowd the other values together. Such a column is scaled
 * by its median and quartiles instead, and the tail is squashed. */
static void tame_long_tails(tn_model *model, const Grouped *rows, Arena *arena) {
    Scaling *scaling = &model->input_scaling;
    double *sorted = ARENA_NEW(arena, double, rows->rows);
    if (!sorted)
        error_out_of_memory(model_error(model));
    for (int64_t column = 0; sorted && column < scaling->count; column++) {
        size_t count = 0;
        bool whole = true;
        for (int64_t row = 0; row < rows->rows; row++) {
            sorted[count] = value_at(rows, row * rows->groups + column);
            whole &= isnan(sorted[count]) || sorted[count] == floor(sorted[count]);
            count += !isnan(sorted[count]);
        }
        qsort(sorted, count, sizeof *sorted, compare_reals);
        double spread = count ? (sorted[3 * count / 4] - sorted[count / 4]) / NORMAL_QUARTILE_RANGE : 0;
        if (spread < 1e-30 || LONG_TAIL * fmax(spread, whole) > scaling->deviation[column])
            continue;
        scaling->mean[column] = sorted[count / 2];
        scaling->deviation[column] = (float)fmax(spread, whole);
        model->squashes = true;
    }
}

tn_status measure_inputs(tn_model *model, const tn_data *data) {
    Arena arena = {0};
    Sample sample = read_sample(model->context, data, &arena);
    int64_t values = example_values(data), planes = model->shape.at[0];
    Grouped grouped = {sample.inputs, tn_data_type(data), sample.count, planes, .run = values / planes};
    grouped.skips_nan = data->source->blank_column && model->blanks.count;
    grouped.keeps_steps = model->shape.count == 1 && (model->is_automatic || model->has_derived_inputs);
    if (sample.count && model->shape.count == 1 && !grouped.keeps_steps && looks_like_pixels(&grouped))
        grouped = (Grouped){sample.inputs, grouped.dtype, sample.count, 1, .run = values};
    if (sample.count)
        set_scaling(model, &model->input_scaling, grouped, &arena);
    if (model->is_automatic && model->shape.count == 1 && !tn_error(model->context))
        tame_long_tails(model, &grouped, &arena);
    arena_free(&arena);
    return tn_error(model->context);
}

tn_status measure_blanks(tn_model *model, const tn_data *data) {
    if (model->blanks.count == example_values(data))
        return TN_OK;
    Arena arena = {0};
    Sample sample = read_sample(model->context, data, &arena);
    Grouped grouped = {sample.inputs, tn_data_type(data), sample.count, example_values(data), 1, .skips_nan = true};
    if (sample.count)
        set_scaling(model, &model->blanks, grouped, &arena);
    arena_free(&arena);
    return tn_error(model->context);
}

static bool ending_reaches(Ending ending, const Grouped *targets) {
    for (int64_t row = 0; row < targets->rows; row++) {
        double sum = 0;
        for (int64_t i = row * targets->groups; i < (row + 1) * targets->groups; i++) {
            if (value_at(targets, i) < 0 || value_at(targets, i) > 1)
                return false;
            sum += value_at(targets, i);
        }
        if (ending == ENDING_SOFTMAX && fabs(sum - 1) > 0.01)
            return false;
    }
    return ending != ENDING_NONE;
}

/* The squared errors of a net's outputs with the scaling, and without. */
typedef struct Trial {
    const Scaling *scaling;
    double scaled, unscaled;
} Trial;

static bool try_example(int64_t example, float *outputs, const void *target, void *user) {
    Trial *trial = user;
    const Scaling *scaling = trial->scaling;
    (void)example;
    for (int64_t i = 0; i < scaling->count; i++) {
        double wanted = ((const float *)target)[i], own = (outputs[i] - scaling->mean[i]) / scaling->deviation[i];
        trial->scaled += pow((outputs[i] - wanted) / scaling->deviation[i], 2);
        trial->unscaled += pow((own - wanted) / scaling->deviation[i], 2);
    }
    return true;
}

/* A trained net may give the targets in their own units already, which a scaling would undo. */
static bool is_better_unscaled(tn_model *model, const tn_data *data) {
    int64_t indices[TRIED_EXAMPLES], count = min64(TRIED_EXAMPLES, tn_data_count(data));
    for (int64_t i = 0; i < count; i++)
        indices[i] = i * tn_data_count(data) / count;
    tn_data *part = tn_data_subset(data, indices, count);
    Trial trial = {.scaling = &model->target_scaling};
    Inference inference = {0};
    if (part && !inference_open(&inference, model, part, 0, NULL, true)) {
        inference.is_validation = true;
        inference_run(&inference, try_example, &trial);
    }
    inference_close(&inference);
    tn_data_free(part);
    return trial.unscaled < trial.scaled;
}

tn_status measure_targets(tn_model *model, const tn_data *data) {
    Arena arena = {0};
    Sample sample = read_sample(model->context, data, &arena);
    Grouped targets = {sample.targets, TN_F32, sample.count, tn_data_target_size(data), .run = 1};
    if (sample.count && !ending_reaches(model->ending, &targets)) {
        set_scaling(model, &model->target_scaling, targets, &arena);
        if (model->ending)
            context_notice(model->context, "the targets are not probabilities, so the net's final %s is left out",
                           model->ending == ENDING_SIGMOID ? "sigmoid" : "softmax");
        else if (model->pretrained && !tn_error(model->context) && is_better_unscaled(model, data))
            model_set_scaling(model, &model->target_scaling, NULL, NULL, 0);
    }
    arena_free(&arena);
    return tn_error(model->context);
}

/* Checkpoints hold this hash, so it must never change. */
uint64_t data_fingerprint(tn_context *context, const tn_data *data) {
    int64_t count = tn_data_count(data), bytes = (int64_t)(tn_data_input_bytes(data) + target_bytes(data));
    bool decodes = strcmp(tn_data_format(data), "images") == 0 || strcmp(tn_data_format(data), "manifest") == 0;
    int64_t size = clamp64(HASHED_BYTES / bytes, 1, decodes ? min64(HASHED_IMAGES, count) : count);
    int64_t part = max64(HASHED_PART_BYTES / bytes, 1);
    uint64_t hash = (uint64_t)count;
    for (int64_t first = 0; first < size && !tn_error(context); first += part) {
        Arena arena = {0};
        Sample sample = read_part(context, data, size, first, min64(part, size - first), &arena);
        hash = hash_bytes(hash, sample.inputs, (size_t)sample.count * tn_data_input_bytes(data));
        hash = hash_bytes(hash, sample.targets, (size_t)sample.count * target_bytes(data));
        arena_free(&arena);
    }
    return hash;
}
