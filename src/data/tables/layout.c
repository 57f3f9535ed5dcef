/* Guesses how a table is laid out, from its first rows. */
#include "api/context.h"
#include "base/integer.h"
#include "data/source/readers.h"
#include "data/tables/table.h"
#include "data/text/cell.h"

#include <math.h>
#include <string.h>

enum { LEAST_COUNTING_HEADER = 4 };
enum { SAMPLE_ROWS = 128, SAMPLE_BYTES = 1 << 20, LEAST_SAMPLE_ROWS = 3, SAMPLE_CAPACITY = 4 * ROWS_MAX_BYTES };

typedef struct Sample {
    Row rows[SAMPLE_ROWS];
    int count;
    char *memory; /* used again for each separator */
    size_t used;
} Sample;

/* Whether the row fits in what is left of the sample's memory. */
static bool add_row(Sample *sample, Row row) {
    size_t bytes = (size_t)row.count * sizeof(char *);
    for (int i = 0; i < row.count; i++)
        bytes += strlen(row.cells[i]) + 1;
    if (sample->used + bytes > SAMPLE_CAPACITY)
        return false;
    char **cells = (char **)(sample->memory + sample->used), *text = (char *)(cells + row.count);
    for (int i = 0; i < row.count; i++) {
        cells[i] = memcpy(text, row.cells[i], strlen(row.cells[i]) + 1);
        text += strlen(text) + 1;
    }
    /* NumPy writes its header as a comment. */
    if (strncmp(cells[0], "# ", 2) == 0)
        cells[0] += 2;
    sample->used += (size_t)round_up((int64_t)bytes, sizeof(char *));
    sample->rows[sample->count++] = (Row){cells, row.count, row.line};
    return true;
}

/* A wrong separator can make a good file look malformed, so a failure only ends the sample. */
static void take_sample(Table *table, char separator, Sample *sample) {
    Row row;
    sample->count = 0;
    sample->used = 0;
    rows_restart(table->rows, separator);
    while (sample->count < SAMPLE_ROWS && (sample->used < SAMPLE_BYTES || sample->count < LEAST_SAMPLE_ROWS))
        if (rows_next(table->rows, &row) != TN_OK || row.count == 0 || !add_row(sample, row))
            break;
    error_clear(&table->opening->error);
}

static int count_filled(Row row) {
    int filled = 0;
    for (int i = 0; i < row.count; i++)
        filled += row.cells[i][0] != '\0';
    return filled;
}

static int count_words(Row row) {
    int words = 0;
    for (int i = 0; i < row.count; i++)
        words += cell_parse(row.cells[i]).kind == CELL_TEXT;
    return words;
}

/* Whether `text` is a name that is no number, then one of `marks`, and more. */
static bool starts_with_name(const char *text, const char *name, const char *marks) {
    size_t length = strlen(name);
    return length && starts_ignoring_case(text, name) && text[length] && strchr(marks, text[length]) &&
           cell_parse(name).kind != CELL_NUMBER;
}

static bool has_target_name(const Table *table, Row row) {
    int64_t number;
    if (parse_whole_number(table_target_name(table), &number))
        return false;
    for (int i = 0; i < row.count; i++)
        if (same_ignoring_case(row.cells[i], table_target_name(table)) ||
            starts_with_name(table_target_name(table), row.cells[i], ","))
            return true;
    return false;
}

/* Whether the row names the columns behind the model's first and last inputs. */
static bool names_model_columns(const Table *table, Row row) {
    const tn_data_options *options = table->opening->options;
    bool first = false, last = false;
    for (int i = 0; i < row.count && options->column_count > 0; i++) {
        const char *cell = row.cells[i], *start = options->columns[0],
                   *end = options->columns[options->column_count - 1];
        first |= strcmp(start, cell) == 0 || starts_with_name(start, cell, "=:");
        last |= strcmp(end, cell) == 0 || starts_with_name(end, cell, "=:");
    }
    return first && last && 2 * count_words(row) > row.count;
}

/* Whether the row ends with the columns of the model, whose names may be numbers. */
static bool has_model_columns(const Table *table, Row row) {
    const tn_data_options *options = table->opening->options;
    if (options->column_count < 2 || row.count < options->column_count)
        return false;
    for (int i = 0; i < options->column_count; i++)
        if (strcmp(row.cells[row.count - 1 - i], options->columns[options->column_count - 1 - i]) != 0)
            return false;
    return true;
}

/* The fullest row that names a known column, or -1. Names that are numbers only count at the top of the table. */
static int find_named_header(const Table *table, const Sample *sample) {
    int best = -1;
    for (int i = 0; i < sample->count; i++) {
        Row row = sample->rows[i];
        bool is_top = i == 0 || sample->rows[i - 1].count < row.count;
        bool may_name_columns = is_top || cell_parse(row.cells[row.count - 1]).kind != CELL_NUMBER;
        if (row.count > 1 &&
            (has_target_name(table, row) || names_model_columns(table, row) ||
             (may_name_columns && has_model_columns(table, row))) &&
            (best < 0 || count_filled(row) > count_filled(sample->rows[best])))
            best = i;
    }
    return best;
}

/* The most common number of cells, the later row winning a tie; `share` is how many rows have it. */
static int usual_width(const Sample *sample, int *share) {
    int width = 0;
    *share = 0;
    for (int i = 0; i < sample->count; i++) {
        int same = 0;
        for (int k = 0; k < sample->count; k++)
            same += sample->rows[k].count == sample->rows[i].count;
        if (same >= *share) {
            *share = same;
            width = sample->rows[i].count;
        }
    }
    return width;
}

/* Under such a header, a comma can only be part of a number. */
static bool is_models_only_column(const Table *table, const Sample *sample) {
    const tn_data_options *options = table->opening->options;
    return options->column_count == 1 && sample->count > 0 && sample->rows[0].count == 1 &&
           same_ignoring_case(sample->rows[0].cells[0], options->columns[0]);
}

/* Lists of tags have separators of their own, so the one that counts is that which sets the files' names apart. */
static bool separates_images(const Sample *sample) {
    int rows = 0;
    for (const Row *row = sample->rows; row < sample->rows + sample->count; row++) {
        bool has_image = false;
        for (int i = 0; i < row->count; i++) {
            has_image |= has_image_name(row->cells[i]) && !strpbrk(row->cells[i], ",;\t|");
            if (row->count > 1 && is_one_of(row->cells[i], "tags labels"))
                return true;
        }
        rows += has_image;
    }
    return 2 * rows > sample->count;
}

/* Commas come late without a known name, since they may be decimal marks between other separators. */
static char choose_separator(Table *table, Sample *sample) {
    for (const char *separator = ",;\t| "; *separator; separator++) {
        take_sample(table, *separator, sample);
        int header = find_named_header(table, sample), next = header + (header + 1 < sample->count);
        bool splits = header >= 0 && (sample->rows[next].count > 1 || sample->rows[sample->count - 1].count > 1);
        if (splits && (*separator != ' ' || count_words(sample->rows[next]) < sample->rows[next].count))
            return *separator;
    }
    for (const char *separator = ",;\t|"; *separator; separator++) {
        take_sample(table, *separator, sample);
        if (separates_images(sample))
            return *separator;
    }
    for (const char *separator = "\t;|, "; *separator; separator++) {
        int share;
        take_sample(table, *separator, sample);
        if (*separator == ',' && is_models_only_column(table, sample)) {
            take_sample(table, '\t', sample);
            return '\t';
        }
        if (usual_width(sample, &share) > 1 && 2 * share >= sample->count)
            return *separator;
    }
    take_sample(table, ',', sample);
    return ',';
}

/* Passes over titles, and says whether the row after them is a header: one with words where the data has none. */
static int find_first_row(const Sample *sample, bool *is_header) {
    int share, width = usual_width(sample, &share), first = 0;
    for (; first + 1 < sample->count; first++) {
        Row row = sample->rows[first];
        int words = count_words(row), filled = count_filled(row);
        bool is_title = words > 0 && (row.count < width || (filled == 1 && width > 2));
        bool above_words = 2 * words > filled && 2 * count_words(sample->rows[first + 1]) > width &&
                           first + 2 < sample->count &&
                           count_words(sample->rows[first + 2]) < count_words(sample->rows[first + 1]);
        if (!is_title && !above_words)
            break;
    }
    int words = count_words(sample->rows[first]);
    int below = first + 1 < sample->count ? count_words(sample->rows[first + 1]) : 0;
    *is_header = words > below && 2 * words >= count_filled(sample->rows[first]);
    return first;
}

/* pandas calls columns 0, 1, 2 and so on, perhaps after its nameless index. */
static bool counts_from_zero(Row row) {
    int first = !*row.cells[0];
    for (int64_t i = first, number; i < row.count; i++)
        if (!parse_whole_number(row.cells[i], &number) || number != i - first)
            return false;
    return row.count > 1;
}

/* A short row of that kind could be an example, if the rows below have only whole numbers too. */
static bool is_counting_header(const Sample *sample, int first) {
    Row row = sample->rows[first];
    bool stands_out = row.count >= LEAST_COUNTING_HEADER || !*row.cells[0];
    for (const Row *below = &sample->rows[first + 1]; below < sample->rows + sample->count; below++)
        for (int64_t i = 0, number; i < below->count && !stands_out; i++)
            stands_out = !parse_whole_number(below->cells[i], &number);
    return stands_out && counts_from_zero(row) && first + 1 < sample->count;
}

/* Columns with names of their own come first, since a nameless one's number may be another's name. */
void table_name_columns(Table *table) {
    Arena *arena = &table->opening->scratch;
    table->columns = ARENA_NEW(arena, Column, table->width);
    table->column_of_name.arena = arena;
    for (int turn = 0; turn < 2 * table->width; turn++) {
        int i = turn % table->width;
        Column *column = &table->columns[i];
        column->unnamed = i >= table->header.count || !*table->header.cells[i];
        if (column->unnamed != (turn >= table->width))
            continue;
        column->name = column->unnamed ? arena_printf(arena, "%d", i + 1) : table->header.cells[i];
        while (names_find(&table->column_of_name, column->name) >= 0)
            column->name = arena_printf(arena, "%s (column %d)", column->name, i + 1);
        names_set(&table->column_of_name, column->name, i);
        column->categories.arena = arena;
    }
}

/* Whether the row has no value, and nothing that comes again below it, but has a word above a column of numbers. */
static bool is_row_of_units(const Table *table, const Sample *sample, int index) {
    const Row *row = &sample->rows[index], *end = sample->rows + sample->count;
    bool has_unit = false, has_only_dashes = true;
    for (int i = 0; i < row->count; i++) {
        const char *text = row->cells[i];
        CellKind kind = cell_parse(text).kind;
        if (kind > CELL_TEXT || is_date(text) || has_image_name(text) || (starts_as_number(text) && !strchr(text, '/')))
            return false;
        int numbers = 0;
        for (const Row *below = row + 1; below < end; below++) {
            numbers += cell_parse(cell_text(*below, i)).kind == CELL_NUMBER;
            if (kind == CELL_TEXT && strcmp(cell_text(*below, i), text) == 0)
                return false;
        }
        has_only_dashes &= !*text || strcmp(text, "-") == 0;
        has_unit |= kind == CELL_TEXT && numbers > 1 && 2 * (int64_t)numbers >= end - row;
    }
    return has_unit || (has_only_dashes && opening_wants_targets(table->opening));
}

tn_status table_find_layout(Table *table) {
    Sample *sample = ARENA_NEW(&table->opening->scratch, Sample, 1);
    sample->memory = arena_alloc(&table->opening->scratch, SAMPLE_CAPACITY, 1);
    table->separator = choose_separator(table, sample);
    /* What ended the sample so soon says more than anything that could be guessed from it. */
    rows_restart(table->rows, table->separator);
    for (int i = 0; sample->count < 2 && i <= sample->count; i++)
        RETURN_IF_FAILED(rows_next(table->rows, &(Row){0}));
    if (sample->count == 0)
        return MALFORMED(table->opening, "%s is empty", table->path);
    int first = find_named_header(table, sample), share;
    bool is_header = first >= 0;
    if (!is_header)
        first = find_first_row(sample, &is_header);
    Row row = sample->rows[first];
    is_header |= names_model_columns(table, row);
    table->header_counts = is_header ? counts_from_zero(row) : is_counting_header(sample, first);
    is_header |= table->header_counts;
    table->sample = sample->rows;
    table->sample_count = sample->count;
    table->titles = first;
    if (is_header && table->separator == ' ' && strcmp(row.cells[0], "#") == 0 && row.count > 1)
        row = (Row){row.cells + 1, row.count - 1, row.line};
    table->has_units =
        is_header && row.count > 1 && first + 1 < sample->count && is_row_of_units(table, sample, first + 1);
    table->first_line = table->has_units ? sample->rows[first + 1].line + 1 : row.line + is_header;
    table->header = is_header ? row : (Row){.cells = row.cells};
    table->width = is_header ? row.count : (int)max64(usual_width(sample, &share), 1);
    table_name_columns(table);
    return TN_OK;
}

static const Row *first_sampled_example(const Table *table) {
    return table->sample + table->titles + (table->header.count > 0) + table->has_units;
}

bool table_starts_with_names(const Table *table) {
    NameSet names = {.arena = &table->opening->scratch};
    int rows = 0;
    for (const Row *row = first_sampled_example(table); row < table->sample + table->sample_count; row++, rows++) {
        Cell cell = cell_parse(row->cells[0]);
        if (cell.kind == CELL_NUMBER && !cell_is_ambiguous(cell) && cell_value(cell) != floor(cell_value(cell)))
            return false;
        name_set_add(&names, row->cells[0]);
    }
    return 2 * names.names.count >= rows;
}

static bool starts_with_row_numbers(const Table *table) {
    const Row *rows = first_sampled_example(table);
    int64_t count = table->sample + table->sample_count - rows, first = 0, number;
    for (int64_t i = 0; i < count; i++)
        if (!parse_whole_number(rows[i].cells[0], i ? &number : &first) || (i && number != first + i))
            return false;
    return count >= LEAST_COUNTING_HEADER && (first == 0 || first == 1);
}

void table_report_layout(const Table *table) {
    tn_context *context = table->opening->context;
    const tn_data_options *options = table->opening->options;
    TablePlace start = table_place(table, table->sample[table->titles].line);
    if (table->titles > 0)
        context_notice(context, "%s: the table starts here; passing over the %d row%s above, from \"%.60s\" on",
                       start.text, table->titles, table->titles == 1 ? "" : "s", table->sample[0].cells[0]);
    if (table->has_units)
        context_notice(context, "%s: passing over this row, which is taken for units",
                       table_place(table, table->first_line - 1).text);
    if (table->header_counts)
        context_notice(context,
                       "%s: 0, 1 and so on are taken as a header, as pandas writes it, and are the names for --target "
                       "and --ignore; if this row is an example, put a header above it",
                       start.text);
    else if (table->header.count == 0)
        context_notice(context, "%s: no header was found, so this is taken as the first example", start.text);
    if (table->header.count == 0 && options->use == TN_DATA_TRAIN && !options->ignore && starts_with_row_numbers(table))
        context_notice(context, "%s: the first column counts the rows, and is used; --ignore 1 leaves it out",
                       table->path);
}
