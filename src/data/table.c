/* CSV and its relatives: the two passes over the rows. */
#include "data/table.h"

#include "api/context.h"
#include "data/cell.h"
#include "data/readers.h"
#include "data/targets.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Each row costs as much as the header is wide, so a large table must not be nearly all missing cells. */
enum { MOST_NOTICES = 10, SMALL_TABLE_CELLS = 1 << 22, MOST_CELLS_FOR_ONE_FILLED = 16 };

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

static bool starts_as_number(const char *text) {
    text += *text == '-' || *text == '+';
    return ascii_is_digit(text[*text == '.']) || is_one_of(text, "inf infinity");
}

static bool repeats_header(const Table *table, Row row) {
    for (int i = 1; i < row.count && row.count == table->header.count; i++)
        if (strcmp(row.cells[i], table->header.cells[i]) != 0)
            return false;
    return row.count == table->header.count && row.count > 1 &&
           ends_ignoring_case(row.cells[0], table->header.cells[0]);
}

/* A comment, or a remark alone in its row, such as the source under a table. */
static bool is_note(const Table *table, Row row) {
    if (row.cells[0][0] == '#' && (row.count != table->width || row.cells[0][1] == ' '))
        return true;
    return row.count == 1 && table->width > 1 && cell_parse(row.cells[0]).kind == CELL_TEXT &&
           !starts_as_number(row.cells[0]) && (table->target != 0 || strchr(row.cells[0], ' '));
}

static tn_status next_data_row(Table *table, Row *row, bool report) {
    for (;;) {
        RETURN_IF_FAILED(rows_next(table->rows, row));
        if (row->count == 0)
            return TN_OK;
        if (row->line < table->first_line || row->line == table->header.line || repeats_header(table, *row))
            continue;
        if (!is_note(table, *row))
            return TN_OK;
        if (report && row->cells[0][0] != '#' && table->notes++ < MOST_NOTICES)
            context_notice(table->opening->context, "%s, line %lld: passing over the note \"%.60s\"", table->path,
                           (long long)row->line, row->cells[0]);
    }
}

static void survey_cell(Column *column, const char *text) {
    Cell cell = cell_parse(text);
    if (cell.kind == CELL_NUMBER) {
        double value = cell_value(cell);
        bool unsure = cell_is_ambiguous(cell);
        column->numbers++;
        column->fractions += unsure || value != floor(value);
        column->marks |= cell.marks == MARK_EITHER ? 0 : cell.marks;
        column->beyond_bytes |= unsure || value < 0 || value > 255;
    } else if (cell.kind == CELL_TEXT && starts_as_number(text)) {
        column->garbled++;
    } else if (cell.kind != CELL_MISSING) {
        column->words += cell.kind == CELL_TEXT;
        column->truths += cell.kind == CELL_TRUTH;
        if (column->role == COLUMN_NUMBER && column->numbers == 0 && column->categories.names.count <= MOST_CATEGORIES)
            name_set_add(&column->categories, text);
    }
}

static bool is_total(Row row) {
    return is_one_of(row.cells[0], "total totals total: sum") || same_ignoring_case(row.cells[0], "grand total");
}

static tn_status survey(Table *table) {
    int64_t cells = 0, totals = 0;
    int64_t total_line = 0; /* of the last row, if that is a total */
    rows_restart(table->rows, table->separator);
    for (;;) {
        Row row;
        RETURN_IF_FAILED(next_data_row(table, &row, true));
        if (row.count == 0)
            break;
        table->row_count++;
        cells += row.count;
        if (table->row_count * table->width > SMALL_TABLE_CELLS + MOST_CELLS_FOR_ONE_FILLED * cells)
            return MALFORMED(table->opening, "%s, line %lld: the rows have far fewer cells than the header's %d",
                             table->path, (long long)row.line, table->width);
        total_line = is_total(row) ? row.line : 0;
        totals += total_line > 0;
        for (int i = 0; i < row.count && i < table->width; i++)
            if (table->columns[i].role == COLUMN_NUMBER || table->columns[i].role == COLUMN_TARGET)
                survey_cell(&table->columns[i], row.cells[i]);
    }
    if (total_line && totals == 1 && table->row_count > 1) {
        context_notice(table->opening->context, "%s, line %lld: passing over the total", table->path,
                       (long long)total_line);
        table->row_count--;
    }
    for (int i = 0; i < table->width; i++)
        table->marks |= table->columns[i].marks;
    return table->row_count ? TN_OK : MALFORMED(table->opening, "%s has no rows under its header", table->path);
}

static tn_status bad_cell(const Table *table, Row row, int index, const char *problem) {
    const Column *column = &table->columns[index];
    char name[112] = "";
    if (!column->unnamed)
        snprintf(name, sizeof name, " (%.100s)", column->name);
    return MALFORMED(table->opening, "%s, line %lld, column %d%s: \"%.60s\" %s", table->path, (long long)row.line,
                     index + 1, name, cell_text(row, index), problem);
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
    Cell cell = cell_parse(text);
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

static tn_status read_category(const Table *table, Row row, int index, float *values) {
    const Column *column = &table->columns[index];
    int category = name_set_find(&column->categories, cell_text(row, index));
    if (category >= 0)
        values[column->positions.at[category]] = 1;
    else if (cell_parse(cell_text(row, index)).kind != CELL_MISSING)
        return bad_cell(table, row, index, "is not a category that the model was trained on; see --skip-corrupt");
    return TN_OK;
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
            RETURN_IF_FAILED(read_category(table, row, i, conversion->values));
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
    rows_restart(table->rows, table->separator);
    for (int64_t i = 0; i < table->row_count; i++) {
        Row row;
        RETURN_IF_FAILED(next_data_row(table, &row, false));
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
        if (column->role == COLUMN_NUMBER && (column->beyond_bytes || column->fractions))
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
    if (table->target < 0)
        return TN_OK;
    const char *place = arena_printf(&opening->scratch, "%s, column %d", table->path, table->target + 1);
    return conversion.named_classes ? targets_from_names(opening, place, conversion.labels)
                                    : targets_from_numbers(opening, place, conversion.numbers, 1, NUMBERS_NAMES);
}

tn_status read_table(Opening *opening, const char *path) {
    Table table = {.opening = opening, .path = path};
    opening->source->format = "table";
    RETURN_IF_FAILED(rows_open(opening, path, &table.rows));
    RETURN_IF_FAILED(table_find_layout(&table));
    RETURN_IF_FAILED(table_choose_columns(&table));
    RETURN_IF_FAILED(survey(&table));
    RETURN_IF_FAILED(table_place_columns(&table));
    return use_table(&table);
}
