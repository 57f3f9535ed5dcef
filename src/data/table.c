/* CSV and its relatives: converts the rows. */
#include "data/table.h"

#include "api/context.h"
#include "data/cell.h"
#include "data/readers.h"
#include "data/spelling.h"
#include "data/targets.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct Conversion {
    Table *table;
    bool named_classes;
    float *values;
    Store *store;
    NameSet class_names;
    const char **labels;
    double *numbers;
    int64_t count, skipped;
} Conversion;

static const char *cell_text(Row row, int column) {
    return column < row.count ? row.cells[column] : "";
}

static tn_status bad_cell(const Table *table, Row row, int index, const char *problem) {
    const Column *column = &table->columns[index];
    char name[112] = "";
    if (!column->unnamed)
        snprintf(name, sizeof name, " (%.100s)", column->name);
    return MALFORMED(table->opening, "%s, column %d%s: \"%.60s\" %s", table_place(table, row.line).text, index + 1,
                     name, cell_text(row, index), problem);
}

/* The decimal mark for a cell that can be read with either, or 0: what its column proves, else what the file does. */
static int choose_mark(const Table *table, const Column *column, const char *text) {
    int marks = column->marks ? column->marks : table->marks;
    if (marks == 0 && table->separator != ';' && !strchr(text, ','))
        return MARK_POINT;
    return marks == MARK_EITHER ? 0 : marks;
}

static tn_status read_number(Table *table, Row row, int index, double *value) {
    const char *text = cell_text(row, index);
    char given = table->opening->options->decimal_mark;
    const double *in_memory = table->columns[index].values;
    Cell cell = in_memory ? cell_of_number(in_memory[row.line]) : cell_parse(text);
    if (cell.kind == CELL_MISSING)
        return bad_cell(table, row, index, "is a missing value; fill it in, or see --ignore and --skip-corrupt");
    if (given)
        cell.marks &= given == '.' ? MARK_POINT : MARK_COMMA;
    if (cell.marks == 0)
        return bad_cell(table, row, index, "is not a number; correct it, or see --ignore and --skip-corrupt");
    if (cell_is_ambiguous(cell) && !(cell.marks = choose_mark(table, &table->columns[index], text))) {
        table->ambiguous = true;
        return bad_cell(table, row, index, "may have a decimal mark or a thousands mark; say which with --decimal");
    }
    *value = cell_value(cell);
    return fabs(*value) <= FLT_MAX ? TN_OK : bad_cell(table, row, index, "is too large");
}

static const char *plain_category(Arena *arena, const char *text) {
    Cell cell = cell_parse(text);
    bool is_number = cell.kind == CELL_NUMBER && !cell_is_ambiguous(cell);
    return plain_spelling(arena, is_number ? number_text(cell_value(cell)).text : text);
}

/* Looks a word up by its plain spelling, and enters it with the answer. Returns its number. */
static int add_spelling(Table *table, Row row, Column *column, const char *text) {
    Arena *arena = &table->opening->scratch;
    for (int i = 0, known = column->has_plain_spellings ? 0 : column->positions.count; i < known; i++)
        if (name_set_add(&column->categories, plain_category(arena, column->categories.names.at[i])) ==
            column->positions.count)
            LIST_PUSH(arena, column->positions, column->positions.at[i]);
    column->has_plain_spellings = true;
    int like = name_set_find(&column->categories, plain_category(arena, text));
    if (like < 0 && cell_parse(text).kind != CELL_MISSING && table->unseen++ < MOST_NOTICES)
        context_notice(
            table->opening->context,
            "%s: \"%.60s\" is not a category of \"%.100s\" that the model was trained on, so it sets none of "
            "that column's inputs",
            table_place(table, row.line).text, text, column->name);
    int position = like < 0 ? -1 : column->positions.at[like];
    LIST_PUSH(arena, column->positions, position);
    return name_set_add(&column->categories, text);
}

static void read_category(Table *table, Row row, int index, float *values) {
    Column *column = &table->columns[index];
    int category = name_set_find(&column->categories, cell_text(row, index));
    if (category < 0)
        category = add_spelling(table, row, column, cell_text(row, index));
    if (column->positions.at[category] >= 0)
        values[column->positions.at[category]] = 1;
}

static tn_status read_target(Conversion *conversion, Row row) {
    Table *table = conversion->table;
    const char *text = cell_text(row, table->target);
    if (!*text)
        return bad_cell(table, row, table->target, "is a missing target; fill it in, or see --skip-corrupt");
    if (!conversion->named_classes)
        return read_number(table, row, table->target, &conversion->numbers[conversion->count]);
    int index = name_set_add(&conversion->class_names, text);
    conversion->labels[conversion->count] = conversion->class_names.names.at[index];
    return TN_OK;
}

static tn_status convert_row(Conversion *conversion, Row row) {
    Table *table = conversion->table;
    if (row.count > table->width)
        return MALFORMED(table->opening, "%s, line %lld, column %d: the row has %d cells, but the table has %d columns",
                         table->path, (long long)row.line, table->width + 1, row.count, table->width);
    memset(conversion->values, 0, (size_t)table->value_count * sizeof(float));
    for (int i = 0; i < table->width; i++) {
        double value = 0;
        if (table->columns[i].role == COLUMN_CATEGORY)
            read_category(table, row, i, conversion->values);
        if (table->columns[i].role != COLUMN_NUMBER)
            continue;
        RETURN_IF_FAILED(read_number(table, row, i, &value));
        conversion->values[table->columns[i].position] = (float)value;
    }
    return table->target >= 0 ? read_target(conversion, row) : TN_OK;
}

static tn_status keep_row(Conversion *conversion, Row row) {
    const Table *table = conversion->table;
    Source *source = table->opening->source;
    for (int i = 0; source->dtype == TN_U8 && i < table->value_count; i++)
        ((unsigned char *)conversion->values)[i] = (unsigned char)(int)fminf(fabsf(conversion->values[i]), 255);
    source->lines[conversion->count++] = row.line;
    return store_append(conversion->store, conversion->values,
                        (size_t)table->value_count * tn_dtype_size(source->dtype), &table->opening->error);
}

static tn_status convert(Conversion *conversion) {
    Table *table = conversion->table;
    Opening *opening = table->opening;
    table_restart(table);
    for (int64_t i = 0; i < table->row_count; i++) {
        Row row;
        RETURN_IF_FAILED(table_next_row(table, &row, false));
        tn_status status = convert_row(conversion, row);
        if (status == TN_OK) {
            RETURN_IF_FAILED(keep_row(conversion, row));
            continue;
        }
        if (!opening->options->skip_corrupt || table->ambiguous)
            return status;
        const char *message = opening->error.message, *advice = strrchr(message, ';');
        if (conversion->skipped++ < MOST_NOTICES)
            context_notice(opening->context, "skipping %.*s",
                           advice && strstr(advice, "--skip") ? (int)(advice - message) : (int)strlen(message),
                           message);
        error_clear(&opening->error);
    }
    if (conversion->skipped > MOST_NOTICES)
        context_notice(opening->context, "%s: skipped %lld rows in all", table->path, (long long)conversion->skipped);
    return TN_OK;
}

static tn_dtype input_type(const Table *table) {
    for (const Column *column = table->columns; column < table->columns + table->width; column++)
        if (column->role == COLUMN_NUMBER && (column->beyond_bytes || column->fractions || column->values))
            return TN_F32;
    return TN_U8;
}

/* A few words among measurements are mistakes, to be reported; among whole numbers they may be classes. */
static bool has_named_classes(const Table *table) {
    const Column *target = &table->columns[table->target];
    int64_t names = target->words + target->truths + target->garbled;
    switch (table->opening->options->target_kind) {
    case TN_TARGET_VALUES: return false;
    case TN_TARGET_CLASS: return names > 0 || target->fractions > 0;
    default: return names > 0 && (names >= target->numbers || (target->fractions == 0 && !target->beyond_bytes));
    }
}

static tn_status read_stored_row(const Source *source, int64_t index, void *input, Error *error) {
    size_t bytes = (size_t)source->shape.at[0] * tn_dtype_size(source->dtype);
    return span_read((Span){source->state, 0}, index * (int64_t)bytes, input, bytes, error);
}

static tn_status use_own_targets(Opening *opening, const tn_table *memory) {
    const Source *source = opening->source;
    int64_t size = memory->target_size;
    double *kept = ARENA_NEW(&opening->scratch, double, (source->count * size));
    for (int64_t i = 0; i < source->count; i++)
        memcpy(kept + i * size, memory->targets + source->lines[i] * size, (size_t)size * sizeof *kept);
    return targets_from_numbers(opening, source->path, kept, size, NUMBERS_INDICES);
}

static tn_status use_table(Table *table) {
    Opening *opening = table->opening;
    Source *source = opening->source;
    RETURN_IF_FAILED(opening_set_size(opening, table->path, table->row_count, TN_DIMS(table->value_count)));
    Conversion conversion = {
        .table = table, .store = opening_add_store(opening), .class_names.arena = &opening->scratch};
    conversion.named_classes = table->target >= 0 && has_named_classes(table);
    conversion.values = ARENA_NEW(&opening->scratch, float, table->value_count);
    conversion.labels = ARENA_NEW(&opening->scratch, const char *, table->row_count);
    conversion.numbers = ARENA_NEW(&opening->scratch, double, table->row_count);
    source->lines = ARENA_NEW(opening->kept, int64_t, table->row_count);
    source->dtype = input_type(table);
    source->state = conversion.store;
    source->read = read_stored_row;
    int64_t bytes = table->row_count * table->value_count * (int64_t)tn_dtype_size(source->dtype);
    RETURN_IF_FAILED(store_expect(conversion.store, bytes, &opening->error));
    RETURN_IF_FAILED(convert(&conversion));
    RETURN_IF_FAILED(opening_set_size(opening, table->path, conversion.count, source->shape));
    if (table->memory && table->memory->targets)
        return use_own_targets(opening, table->memory);
    if (table->target < 0)
        return TN_OK;
    const char *place = arena_printf(&opening->scratch, "%s, column %d", table->path, table->target + 1);
    return conversion.named_classes ? targets_from_names(opening, place, conversion.labels)
                                    : targets_from_numbers(opening, place, conversion.numbers, 1, NUMBERS_NAMES);
}

tn_status table_convert(Table *table) {
    table->opening->source->format = "table";
    RETURN_IF_FAILED(table_choose_columns(table));
    RETURN_IF_FAILED(table_survey(table));
    RETURN_IF_FAILED(table_place_columns(table));
    return use_table(table);
}

tn_status read_table(Opening *opening, const char *path) {
    Table table = {.opening = opening, .path = path};
    RETURN_IF_FAILED(rows_open(opening, path, &table.rows));
    RETURN_IF_FAILED(table_find_layout(&table));
    table_report_layout(&table);
    return table_convert(&table);
}
