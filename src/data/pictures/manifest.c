/* DeepCL's lists of JPEG files: a line with the size, then a path and perhaps a class on each line. */
#include "data/labels/targets.h"
#include "data/pictures/image_list.h"
#include "data/source/readers.h"
#include "data/text/rows.h"
#include "data/text/strings.h"

#include <string.h>

#define FIRST_WORDS "# format=deepcl-jpeg-list-v1"

bool is_manifest(const FileHead *head) {
    char start[sizeof FIRST_WORDS] = "";
    /* Passing over what isn't ASCII lets byte-order marks and UTF-16 through. */
    for (size_t i = 0, length = 0; i < head->length && length < sizeof start - 1; i++)
        if (head->bytes[i] >= ' ' && head->bytes[i] < 0x80)
            start[length++] = (char)head->bytes[i];
    return strcmp(start, FIRST_WORDS) == 0;
}

static tn_status declared_length(Opening *opening, const char *path, const char *header, const char *key, int *length) {
    int64_t number;
    if (!number_after(&opening->scratch, header, key, &number) || number < 1 || number > IMAGE_MAX_SIDE)
        return MALFORMED(opening, "%s, line 1: %sN is missing, or not from 1 to %d", path, key, IMAGE_MAX_SIDE);
    *length = (int)number;
    return TN_OK;
}

static bool is_absolute(const char *path) {
    return path[0] == '/' || path[0] == '\\' || (path[0] && path[1] == ':');
}

/* Cuts the class off the end of a line, and returns it; NULL if there is none. */
static const char *cut_label(char *line) {
    char *start = line + strlen(line);
    while (start > line && start[-1] != ' ' && start[-1] != '\t')
        start--;
    int64_t number;
    if (start == line || !parse_whole_number(start, &number))
        return NULL;
    for (char *end = start; end > line && (end[-1] == ' ' || end[-1] == '\t');)
        *--end = '\0';
    return start;
}

static tn_status read_entries(Opening *opening, const char *path, Rows *rows, ImageList *list) {
    for (;;) {
        Row row;
        RETURN_IF_FAILED(rows_next(rows, &row));
        if (row.count == 0)
            return TN_OK;
        char *line = arena_printf(opening->kept, "%s", row.cells[0]);
        const char *label = cut_label(line);
        if (opening_wants_targets(opening) && !label)
            return MALFORMED(opening, "%s, line %lld: the path has no class number after it", path,
                             (long long)row.line);
        if (list->paths.count == DATA_MAX_EXAMPLES)
            return MALFORMED(opening, "%s has over %d examples", path, DATA_MAX_EXAMPLES);
        LIST_PUSH(opening->kept, list->paths, is_absolute(line) ? line : path_beside(opening->kept, path, line));
        if (opening_wants_targets(opening))
            LIST_PUSH(&opening->scratch, list->labels, label);
    }
}

static tn_status use_labels(Opening *opening, const char *path, const ImageList *list) {
    double *numbers = ARENA_NEW(&opening->scratch, double, list->labels.count);
    for (int i = 0; i < list->labels.count; i++) {
        int64_t number;
        parse_whole_number(list->labels.at[i], &number);
        numbers[i] = (double)number;
    }
    return targets_from_numbers(opening, path, numbers, 1, NUMBERS_INDICES);
}

tn_status read_manifest(Opening *opening, const char *path) {
    Rows *rows;
    Row first;
    ImageSize size;
    ImageList list = {0};
    opening->source->format = "manifest";
    RETURN_IF_FAILED(rows_open(opening, path, &rows));
    RETURN_IF_FAILED(rows_next(rows, &first));
    const char *header = first.count ? first.cells[0] : "";
    RETURN_IF_FAILED(declared_length(opening, path, header, "planes=", &size.planes));
    RETURN_IF_FAILED(declared_length(opening, path, header, "height=", &size.height));
    RETURN_IF_FAILED(declared_length(opening, path, header, "width=", &size.width));
    if (size.planes != 1 && size.planes != 3)
        return MALFORMED(opening, "%s, line 1: images have 1 or 3 planes, not %d", path, size.planes);
    RETURN_IF_FAILED(read_entries(opening, path, rows, &list));
    RETURN_IF_FAILED(image_list_use(opening, &list, size));
    return opening_wants_targets(opening) ? use_labels(opening, path, &list) : TN_OK;
}
