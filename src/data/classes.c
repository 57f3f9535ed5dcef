/* Matches a set's classes to a model's. */
#include "api/context.h"
#include "data/labels/targets.h"
#include "data/set.h"
#include "data/text/spelling.h"
#include "data/text/strings.h"

#include <stdlib.h>

typedef struct Matching {
    const tn_data *data;
    const char *const *given; /* NULL if the model's classes have no names */
    Classes *classes;
    Arena scratch;
} Matching;

void classes_release(Classes *classes) {
    if (!classes || --classes->references > 0)
        return;
    arena_free(&classes->arena);
    free(classes);
}

static bool all_are_numbers(const char *const *names, int64_t count) {
    for (int64_t i = 0, number; i < count; i++)
        if (!parse_whole_number(names[i], &number))
            return false;
    return true;
}

static bool are_counting_numbers(const char *const *names, int64_t count) {
    for (int64_t i = 0, number; i < count; i++)
        if (!parse_whole_number(names[i], &number) || number != i)
            return false;
    return true;
}

/* Gives each of the source's classes the first of the model's with its name, or -1. Returns how many have one. */
static int64_t match_by_name(Matching *matching) {
    const Source *source = matching->data->source;
    Classes *classes = matching->classes;
    NameSet known = {.arena = &matching->scratch};
    int32_t *class_of_known = ARENA_NEW(&matching->scratch, int32_t, 2 * classes->count);
    for (int64_t i = 0; i < 2 * classes->count; i++) {
        const char *name = classes->names[i % classes->count];
        int before = known.names.count;
        if (name_set_add(&known, i < classes->count ? name : plain_spelling(&matching->scratch, name)) == before)
            class_of_known[before] = (int32_t)(i % classes->count);
    }
    int64_t matched = 0;
    for (int64_t i = 0; i < source->target_size; i++) {
        int found = name_set_find(&known, source->class_names[i]);
        if (found < 0)
            found = name_set_find(&known, plain_spelling(&matching->scratch, source->class_names[i]));
        classes->of_label[i] = found < 0 ? -1 : class_of_known[found];
        matched += found >= 0;
    }
    return matched;
}

static void match_numbers_to_places(const Source *source, Classes *classes) {
    for (int64_t i = 0, number; i < source->target_size; i++)
        if (parse_whole_number(source->class_names[i], &number) && number >= 0 && number < classes->count)
            classes->of_label[i] = (int32_t)number;
}

static void match_in_order(Matching *matching) {
    const Source *source = matching->data->source;
    for (int64_t i = 0; i < source->target_size; i++) {
        matching->classes->of_label[i] = (int32_t)i;
        if (!matching->given)
            matching->classes->names[i] = arena_printf(&matching->classes->arena, "%s", source->class_names[i]);
    }
    context_notice(matching->data->context, "the model's classes have no names; those of %s are numbered in order: %s",
                   source->path, quote_names(&matching->scratch, source->class_names, source->target_size));
}

/* One of the example's classes or tags that the model lacks, or -1. */
static int64_t unmatched_label(const Matching *matching, int64_t index) {
    const Source *source = matching->data->source;
    const int32_t *of_label = matching->classes->of_label;
    if (!source->has_tags)
        return of_label[source->labels[index]] < 0 ? source->labels[index] : -1;
    for (int64_t i = 0; i < source->target_size; i++)
        if (of_label[i] < 0 && source->values[index * source->target_size + i] != 0)
            return i;
    return -1;
}

static tn_status check_all_matched(Matching *matching) {
    const tn_data *data = matching->data;
    const Source *source = data->source;
    const Classes *classes = matching->classes;
    for (int64_t i = 0; i < data->count; i++) {
        int64_t label = unmatched_label(matching, set_source_index(data, i));
        if (label >= 0)
            return error_set(context_error(data->context), TN_ERROR_ARGUMENT,
                             "%s has the label \"%.100s\", which is not among the model's %lld classes: %s",
                             source->path, source->class_names[label], (long long)classes->count,
                             quote_names(&matching->scratch, classes->names, classes->count));
    }
    return TN_OK;
}

static tn_status match(Matching *matching) {
    const Source *source = matching->data->source;
    Classes *classes = matching->classes;
    classes->names = ARENA_NEW(&classes->arena, const char *, classes->count);
    classes->of_label = ARENA_NEW(&classes->arena, int32_t, source->target_size);
    for (int64_t i = 0; i < classes->count; i++)
        classes->names[i] = matching->given && matching->given[i]
                                ? arena_printf(&classes->arena, "%s", matching->given[i])
                                : arena_printf(&classes->arena, "%lld", (long long)i);
    if (match_by_name(matching) == 0) {
        bool fits = matching->given ? source->target_size == classes->count : source->target_size <= classes->count;
        if (all_are_numbers(source->class_names, source->target_size)) {
            if (!all_are_numbers(classes->names, classes->count))
                match_numbers_to_places(source, classes);
        } else if (fits && are_counting_numbers(classes->names, classes->count)) {
            match_in_order(matching);
        }
    }
    return check_all_matched(matching);
}

static tn_status match_with_escape(Matching *matching) {
    jmp_buf escape;
    if (setjmp(escape))
        return error_out_of_memory(context_error(matching->data->context));
    matching->scratch.escape = matching->classes->arena.escape = &escape;
    tn_status status = match(matching);
    matching->scratch.escape = matching->classes->arena.escape = NULL;
    return status;
}

tn_status tn_data_set_classes(tn_data *data, const char *const *names, int64_t count) {
    if (!data)
        return TN_ERROR_ARGUMENT;
    Error *error = context_error(data->context);
    if (!set_has_names(data))
        return error_set(error, TN_ERROR_ARGUMENT, "%s has %s, and not classes", data->source->path,
                         data->source->target_kind == TN_TARGET_VALUES ? "values to predict" : "only inputs");
    if (count < 1 || count > DATA_MAX_CLASSES)
        return error_set(error, TN_ERROR_ARGUMENT, "a model has from 1 to %d classes, not %lld", DATA_MAX_CLASSES,
                         (long long)count);
    Matching matching = {.data = data, .given = names, .classes = malloc(sizeof(Classes))};
    if (!matching.classes)
        return error_out_of_memory(error);
    *matching.classes = (Classes){.references = 1, .count = count};
    tn_status status = match_with_escape(&matching);
    arena_free(&matching.scratch);
    classes_release(status == TN_OK ? data->classes : matching.classes);
    if (status == TN_OK)
        data->classes = matching.classes;
    return status;
}

typedef struct Settling {
    tn_data *data;
    bool merge;
} Settling;

static tn_status settle(Arena *arena, void *argument) {
    const Settling *settling = argument;
    tn_data *data = settling->data;
    const Source *source = data->source;
    int count = (int)source->target_size;
    Spellings spellings = {arena_copy(arena, source->class_names, (size_t)count * sizeof(char *)),
                           ARENA_NEW(arena, int, count), count};
    for (int64_t i = 0; source->labels && i < source->count; i++)
        spellings.uses[source->labels[i]]++;
    for (int64_t i = 0; source->has_tags && i < source->count * count; i++)
        spellings.uses[i % count] += source->values[i] != 0;
    settle_spellings(data->context, arena, source->path, &spellings, settling->merge);
    if (spellings.count == count)
        return TN_OK;
    sort_names(spellings.names, spellings.count);
    return tn_data_set_classes(data, spellings.names, spellings.count);
}

tn_status set_settle_spellings(tn_data *data, bool merge) {
    bool is_open = set_has_names(data) && !data->classes;
    return is_open ? arena_call(settle, &(Settling){data, merge}, context_error(data->context)) : TN_OK;
}

tn_status tn_data_name_classes(tn_data *data, const char *const *names, int64_t count) {
    if (!data)
        return TN_ERROR_ARGUMENT;
    Source *source = data->source;
    Error *error = context_error(data->context);
    if (!names || source->target_kind != TN_TARGET_CLASS || count != source->target_size || data->classes ||
        source->references > 1 || strcmp(source->format, "memory") != 0)
        return error_set(error, TN_ERROR_ARGUMENT, "classes are named in a new set from memory, with a name for each");
    for (int64_t i = 0; i < count; i++) {
        const char *name = arena_printf(&source->arena, "%s", names[i] ? names[i] : "");
        if (!name)
            return error_out_of_memory(error);
        source->class_names[i] = name;
    }
    return TN_OK;
}
