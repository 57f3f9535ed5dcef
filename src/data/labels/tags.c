#include "data/labels/tags.h"

#include "api/context.h"
#include "data/labels/targets.h"
#include "data/text/cell.h"
#include "data/text/strings.h"

#include <string.h>

/* What surrounds a tag in a list as Python or JSON writes it. */
#define WRAPPING " []'\""

typedef LIST(const char *) Tags;

/* Spaces come last, since a tag may have several words. */
static char find_separator(const char *const *cells, int64_t count) {
    for (const char *mark = "|;,"; *mark; mark++)
        for (int64_t i = 0; i < count; i++)
            if (strchr(cells[i], *mark))
                return *mark;
    return ' ';
}

/* Adds the cell's tags to the list. */
static void split(Arena *arena, const char *cell, char separator, Tags *tags) {
    while (*(cell += strspn(cell, WRAPPING))) {
        size_t length = strcspn(cell, (const char[]){separator, '\0'}), kept = length;
        while (kept > 0 && strchr(WRAPPING, cell[kept - 1]))
            kept--;
        if (kept > 0)
            LIST_PUSH(arena, *tags, arena_printf(arena, "%.*s", (int)kept, cell));
        cell += length + (cell[length] != '\0');
    }
}

bool cells_are_tags(Opening *opening, const char *column, const char *const *cells, int64_t count) {
    char separator = find_separator(cells, count);
    NameSet distinct = {.arena = &opening->scratch};
    Tags tags = {0};
    int64_t texts = 0, whole = 0, number;
    bool is_marked = is_one_of(column, "tags");
    for (int64_t i = 0; i < count; i++) {
        split(&opening->scratch, cells[i], separator, &tags);
        texts += cell_parse(cells[i]).kind == CELL_TEXT;
        is_marked |= cells[i][0] == '[';
    }
    for (int i = 0; i < tags.count; i++) {
        name_set_add(&distinct, tags.at[i]);
        whole += parse_whole_number(tags.at[i], &number);
    }
    if (opening->options->target_kind == TN_TARGET_CLASS || texts == 0)
        return false;
    if (whole == tags.count || 2 * texts <= count)
        return whole == tags.count;
    is_marked |= (separator == '|' || separator == ';') && tags.count > count;
    /* Names of classes, such as "golden retriever", have more words than combinations of them. */
    return is_marked || opening->options->target_kind == TN_TARGET_VALUES || count > distinct.names.count;
}

tn_status targets_from_tags(Opening *opening, const char *place, const char *const *cells) {
    Source *source = opening->source;
    char separator = find_separator(cells, source->count);
    Tags tags = {0};
    int *ends = ARENA_NEW(&opening->scratch, int, source->count);
    for (int64_t i = 0; i < source->count; i++) {
        split(&opening->scratch, cells[i], separator, &tags);
        ends[i] = tags.count;
    }
    NameSet names = sorted_names(opening, tags.at, tags.count);
    int64_t width = names.names.count;
    if (width == 0 || width * source->count > DATA_MAX_VALUES)
        return MALFORMED(opening, "%s has %lld tags and %lld examples; their product must be from 1 to %d", place,
                         (long long)width, (long long)source->count, DATA_MAX_VALUES);
    source->target_kind = TN_TARGET_VALUES;
    source->target_size = width;
    source->class_names = names.names.at;
    source->has_tags = true;
    source->values = ARENA_NEW(opening->kept, float, (width * source->count));
    for (int64_t example = 0, next = 0; example < source->count; example++)
        for (; next < ends[example]; next++)
            source->values[example * width + name_set_find(&names, tags.at[next])] = 1;
    if (opening->options->target_kind == TN_TARGET_NONE)
        context_notice(opening->context, "%s lists tags: %s; --classes takes each cell as one class", place,
                       quote_names(&opening->scratch, names.names.at, width));
    return TN_OK;
}
