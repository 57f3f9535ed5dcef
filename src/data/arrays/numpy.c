/* Data sets in NumPy's files: an .npz with inputs and targets, or two .npy files side by side. */
#include "api/context.h"
#include "base/integer.h"
#include "data/arrays/npy.h"
#include "data/arrays/zip.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

#include <string.h>

#define INPUT_WORDS "x images image inputs input features data arr_0"
#define TARGET_WORDS "y labels label targets target arr_1"

static const char *const splits[] = {"", "train", "val", "valid", "validation", "test"};
enum { FIRST_SPLITS = 2 };

/* `name` without `split` on either side, as x_train, trainX and train_images have it; "" if it lacks that. */
static const char *without_split(Arena *arena, const char *name, const char *split) {
    if (!*split)
        return name;
    int rest = (int)strlen(name) - (int)strlen(split);
    if (rest > 0 && starts_ignoring_case(name, split)) {
        name += strlen(split);
        return name + (*name == '_' || *name == '-');
    }
    if (rest > 0 && ends_ignoring_case(name, split))
        return arena_printf(arena, "%.*s", rest - (name[rest - 1] == '_' || name[rest - 1] == '-'), name);
    return "";
}

typedef struct Archive {
    Opening *opening;
    Zip zip;
    const char **names; /* without ".npy" */
    bool *is_input;     /* NULL unless arrays are taken by the names of a model's inputs */
} Archive;

static bool is_named(const Archive *archive, int index, const char *words, const char *split) {
    const char *name = without_split(&archive->opening->scratch, archive->names[index], split);
    return *name && is_one_of(name, words);
}

/* A model's input may be called as targets are. */
static int find_array(const Archive *archive, const char *words, const char *split) {
    for (int i = 0; i < archive->zip.members.count; i++)
        if (!(archive->is_input && archive->is_input[i]) && is_named(archive, i, words, split))
            return i;
    return -1;
}

/* A model's names are exact. */
static int find_input(const Archive *archive, const char *name, const char *split) {
    for (int i = 0; *name && i < archive->zip.members.count; i++)
        if (strcmp(without_split(&archive->opening->scratch, archive->names[i], split), name) == 0)
            return i;
    return -1;
}

static void mark_inputs(Archive *archive) {
    const tn_data_options *options = archive->opening->options;
    bool *is_input = ARENA_NEW(&archive->opening->scratch, bool, archive->zip.members.count);
    bool has_named = false, has_usual = false;
    for (int split = 0; split < COUNT_OF(splits); split++) {
        has_usual |= find_array(archive, INPUT_WORDS, splits[split]) >= 0;
        for (int64_t i = 0; i < options->input_count; i++) {
            int index = find_input(archive, options->inputs[i], splits[split]);
            if (index >= 0)
                has_named = is_input[index] = true;
        }
    }
    archive->is_input = options->input_count > 1 || (has_named && !has_usual) ? is_input : NULL;
}

static bool has_inputs(const Archive *archive, const char *split) {
    const tn_data_options *options = archive->opening->options;
    if (!archive->is_input)
        return find_array(archive, INPUT_WORDS, split) >= 0;
    for (int64_t i = 0; i < options->input_count; i++)
        if (find_input(archive, options->inputs[i], split) >= 0)
            return true;
    return false;
}

static const char *choose_split(const Archive *archive, const char *target_words) {
    Opening *opening = archive->opening;
    const char *first = has_inputs(archive, "train") ? "train" : has_inputs(archive, "") ? "" : NULL;
    for (int i = FIRST_SPLITS; i < COUNT_OF(splits); i++) {
        if (!has_inputs(archive, splits[i]) ||
            (opening_wants_targets(opening) && find_array(archive, target_words, splits[i]) < 0))
            continue;
        opening->source->has_second_split |= first != NULL;
        return first && opening->options->use == TN_DATA_TRAIN ? first : splits[i];
    }
    return first ? first : "";
}

static tn_status open_array(Archive *archive, int index, const char *wanted, DenseArray *array) {
    Opening *opening = archive->opening;
    if (index < 0)
        return MALFORMED(opening, "%s has no array called %s; its arrays are %s", archive->zip.path, wanted,
                         quote_names(&opening->scratch, archive->names, archive->zip.members.count));
    Stream *stream;
    RETURN_IF_FAILED(zip_open_member(opening, &archive->zip, &archive->zip.members.at[index], &stream));
    return npy_read_header(opening, stream, array);
}

static tn_status open_archive(Opening *opening, const char *path, Archive *archive) {
    *archive = (Archive){.opening = opening};
    RETURN_IF_FAILED(zip_list(opening, path, &archive->zip));
    archive->names = ARENA_NEW(&opening->scratch, const char *, archive->zip.members.count + 1);
    int arrays = 0;
    for (int i = 0; i < archive->zip.members.count; i++) {
        const char *name = archive->zip.members.at[i].name;
        bool is_array = ends_ignoring_case(name, ".npy");
        archive->names[i] = is_array ? replace_last(&opening->scratch, name, ".npy", "") : name;
        arrays += is_array;
        if (strcmp(name, "xl/workbook.xml") == 0 || strcmp(name, "content.xml") == 0)
            return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "%s is a workbook: save its sheet as CSV", path);
    }
    if (arrays == 0)
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED,
                         "%s is a zip archive without NumPy arrays: unpack it, and give its folder", path);
    return TN_OK;
}

/* A model remembers the target column of its table, which says nothing about an .npz that it is scored on. */
static const char *target_name(const Archive *archive) {
    const tn_data_options *options = archive->opening->options;
    if (!options->target || options->use != TN_DATA_EVAL)
        return options->target;
    for (int i = 0; i < COUNT_OF(splits); i++)
        if (find_array(archive, options->target, splits[i]) >= 0)
            return options->target;
    context_notice(archive->opening->context, "%s has no array called %s, so its usual targets are taken",
                   archive->zip.path, options->target);
    return NULL;
}

static const char *in_split(Opening *opening, const char *name, const char *split) {
    return arena_printf(&opening->scratch, "%s%s%s", name, *split ? "_" : "", split);
}

static bool is_target(const Archive *archive, int index, const char *target_words) {
    for (int i = 0; i < COUNT_OF(splits); i++)
        if (is_named(archive, index, TARGET_WORDS, splits[i]) || is_named(archive, index, target_words, splits[i]))
            return true;
    return false;
}

/* An array that is passed over may be one that the user takes the model to see. `last` is the last input. */
static tn_status read_named_inputs(Archive *archive, const char *split, const char *target_words, DenseArray *last) {
    Opening *opening = archive->opening;
    const tn_data_options *options = opening->options;
    for (int64_t i = 0; i < options->input_count; i++) {
        const char *name = options->inputs[i];
        const char *wanted =
            arena_printf(&opening->scratch, "'%s', which the model takes", in_split(opening, name, split));
        RETURN_IF_FAILED(open_array(archive, find_input(archive, name, split), wanted, last));
        RETURN_IF_FAILED(dense_as_part(opening, *last, name));
    }
    for (int i = 0; i < archive->zip.members.count; i++)
        if (ends_ignoring_case(archive->zip.members.at[i].name, ".npy") && !archive->is_input[i] &&
            !is_target(archive, i, target_words))
            return MALFORMED(opening,
                             "%s: the array '%s' is neither the targets nor an input of the model, which takes %s",
                             archive->zip.path, archive->names[i],
                             quote_names(&opening->scratch, options->inputs, options->input_count));
    return TN_OK;
}

static tn_status read_usual_inputs(Archive *archive, const char *split, DenseArray *inputs) {
    int index = archive->zip.members.count == 1 ? 0 : find_array(archive, INPUT_WORDS, split);
    RETURN_IF_FAILED(open_array(archive, index, "x or x_train", inputs));
    return dense_as_inputs(archive->opening, *inputs);
}

tn_status read_npz(Opening *opening, const char *path) {
    Archive archive;
    DenseArray inputs, targets;
    opening->source->format = "numpy";
    RETURN_IF_FAILED(open_archive(opening, path, &archive));
    mark_inputs(&archive);
    const char *named = target_name(&archive), *target_words = named ? named : TARGET_WORDS;
    const char *split = choose_split(&archive, target_words);
    RETURN_IF_FAILED(archive.is_input ? read_named_inputs(&archive, split, target_words, &inputs)
                                      : read_usual_inputs(&archive, split, &inputs));
    if (!opening_wants_targets(opening))
        return TN_OK;
    int index = find_array(&archive, target_words, split);
    if (index < 0 && named && !opening->source->has_second_split)
        index = find_array(&archive, named, "");
    RETURN_IF_FAILED(open_array(&archive, index, in_split(opening, named ? named : "y", split), &targets));
    return dense_as_targets(opening, targets, stream_name(inputs.stream));
}

const char *find_npy_targets(Opening *opening, const char *path) {
    static const char *const spellings[][2] = {{"images", "labels"},
                                               {"inputs", "targets"},
                                               {"inputs", "labels"},
                                               {"features", "labels"},
                                               {"features", "targets"},
                                               {"data", "labels"},
                                               {"data", "targets"},
                                               {"image", "label"},
                                               {"x_", "y_"},
                                               {"x_", "Y_"},
                                               {"x", "y"},
                                               {"x", "Y"}};
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        const char *targets = find_partner(opening, path, spellings[i][0], spellings[i][1]);
        if (targets)
            return targets;
    }
    return NULL;
}

static tn_status open_npy(Opening *opening, const char *path, DenseArray *array) {
    Stream *stream;
    RETURN_IF_FAILED(stream_open(opening, path, &stream));
    return npy_read_header(opening, stream, array);
}

/* For prediction, an array with just the shape of one input is one example. */
static bool is_one_example(const Opening *opening, tn_dims shape) {
    tn_dims wanted = opening->options->shape;
    return !opening_wants_targets(opening) && wanted.count > 0 && shape.count < TN_MAX_RANK &&
           shape_values(shape) == shape_values(wanted) && shape_values(shape_of_one(shape)) != shape_values(wanted);
}

tn_status read_npy(Opening *opening, const char *path) {
    DenseArray inputs, targets;
    opening->source->format = "numpy";
    RETURN_IF_FAILED(open_npy(opening, path, &inputs));
    if (is_one_example(opening, inputs.shape)) {
        memmove(inputs.shape.at + 1, inputs.shape.at, (size_t)inputs.shape.count++ * sizeof *inputs.shape.at);
        inputs.shape.at[0] = 1;
    }
    RETURN_IF_FAILED(dense_as_inputs(opening, inputs));
    if (!opening_wants_targets(opening))
        return TN_OK;
    const char *targets_path = find_npy_targets(opening, path);
    if (!targets_path)
        return error_set(&opening->error, TN_ERROR_FILE,
                         "%s has no targets beside it: name the two x.npy and y.npy, or save both in an .npz", path);
    RETURN_IF_FAILED(open_npy(opening, targets_path, &targets));
    return dense_as_targets(opening, targets, path);
}
