/* Turns a table's cells into the values of an input. */
#include "api/context.h"
#include "data/tables/table.h"
#include "data/text/cell.h"
#include "data/text/date.h"
#include "data/text/spelling.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define TURN 6.283185307179586

static TablePlace cell_place(const Table *table, Row row, int index) {
    const Column *column = &table->columns[index];
    char name[112] = "";
    if (!column->unnamed)
        snprintf(name, sizeof name, " (%.100s)", column->name);
    TablePlace place;
    snprintf(place.text, sizeof place.text, "%.800s, column %d%s: \"%.60s\"", table_place(table, row.line).text,
             index + 1, name, cell_text(row, index));
    return place;
}

tn_status table_bad_cell(const Table *table, Row row, int index, const char *problem) {
    return MALFORMED(table->opening, "%s %s", cell_place(table, row, index).text, problem);
}

/* Once for each column. */
static void tell_of_reading(Table *table, Row row, int index, const char *reading) {
    if (!table->columns[index].told_of_reading)
        context_notice(table->opening->context, "%s is read as %s, as are others like it",
                       cell_place(table, row, index).text, reading);
    table->columns[index].told_of_reading = true;
}

/* The decimal mark for a cell that can be read with either, or 0: what its column proves, else what the file does. */
static int choose_mark(const Table *table, const Column *column, const char *text) {
    int own = column->unit ? column->measure_marks : column->marks, marks = own ? own : table->marks;
    if (marks == 0 && table->separator != ';' && !strchr(text, ','))
        return MARK_POINT;
    return marks == MARK_EITHER ? 0 : marks;
}

tn_status table_read_number(Table *table, Row row, int index, double *value) {
    const char *text = cell_text(row, index);
    char given = table->opening->options->decimal_mark;
    const double *in_memory = table->columns[index].values;
    Cell cell = in_memory ? cell_of_number(in_memory[row.line]) : cell_parse(text);
    *value = NAN;
    if ((cell.kind == CELL_TEXT || (in_memory && isinf(in_memory[row.line]))) &&
        !table->opening->options->skip_corrupt) {
        cell = cell_parse_quantity(text);
        if (cell.kind != CELL_TEXT)
            tell_of_reading(table, row, index, cell.kind == CELL_NUMBER ? "the number in it" : "a blank");
    }
    const char *unit = table->columns[index].unit;
    if (unit && cell.kind != CELL_MISSING) {
        Measure measure = measure_parse(text);
        if (measure.number.kind != CELL_NUMBER || strcmp(measure.unit, unit) != 0)
            return table_bad_cell(
                table, row, index,
                arena_printf(&table->opening->scratch,
                             "lacks the unit \"%s\" that the model was trained on; correct it, or see --skip-corrupt",
                             unit));
        cell = measure.number;
    }
    if (cell.kind == CELL_MISSING)
        return table->opening->options->skip_corrupt ? table_bad_cell(table, row, index, "is a missing value") : TN_OK;
    if (given)
        cell.marks &= given == '.' ? MARK_POINT : MARK_COMMA;
    if (cell.marks == 0)
        return table_bad_cell(table, row, index, "is not a number; correct it, or see --ignore and --skip-corrupt");
    if (cell_is_ambiguous(cell) && !(cell.marks = choose_mark(table, &table->columns[index], text))) {
        table->ambiguous = true;
        return table_bad_cell(table, row, index,
                              "may have a decimal mark or a thousands mark; say which with --decimal");
    }
    *value = cell_value(cell);
    return fabs(*value) <= FLT_MAX ? TN_OK : table_bad_cell(table, row, index, "is too large");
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
    if (like < 0 && column->role == COLUMN_CATEGORY && cell_parse(text).kind != CELL_MISSING &&
        table->unseen++ < MOST_NOTICES)
        context_notice(
            table->opening->context,
            "%s: \"%.60s\" is not a category of \"%.100s\" that the model was trained on, so it sets none of "
            "that column's inputs",
            table_place(table, row.line).text, text, column->name);
    int position = like < 0 ? -1 : column->positions.at[like];
    LIST_PUSH(arena, column->positions, position);
    return name_set_add(&column->categories, text);
}

/* The position of a category's input, or its row in an embedding; -1 for a blank or an unknown word. */
static int read_category(Table *table, Row row, int index) {
    Column *column = &table->columns[index];
    int category = name_set_find(&column->categories, cell_text(row, index));
    if (category < 0)
        category = add_spelling(table, row, column, cell_text(row, index));
    return column->positions.at[category];
}

static tn_status read_numbered_date(Table *table, Row row, int index, double *days) {
    Cell cell = cell_parse_quantity(cell_text(row, index));
    if (cell.kind == CELL_MISSING)
        return TN_OK;
    *days = cell.kind == CELL_NUMBER ? date_of_number(cell_value(cell)) : NAN;
    if (isnan(*days))
        return table_bad_cell(table, row, index, "is not a date; correct it, or see --ignore and --skip-corrupt");
    tell_of_reading(table, row, index, "a date, either a spreadsheet's serial number from 1900 or YYYYMMDD");
    return TN_OK;
}

static tn_status read_date(Table *table, Row row, int index, double *days) {
    const char *text = cell_text(row, index);
    Date date = date_parse(text);
    *days = NAN;
    if (!date.orders)
        return read_numbered_date(table, row, index, days);
    int order = table_date_order(table, &table->columns[index]);
    if (order && !(date.orders & order))
        return table_bad_cell(table, row, index,
                              order == ORDER_DAY_FIRST ? "is not a date with its day first"
                                                       : "is not a date with its month first");
    if (!order && date.day_first != date.month_first) {
        table->ambiguous = true;
        return table_bad_cell(
            table, row, index,
            table->columns[index].orders
                ? "is among dates with the day first and dates with the month first; write them one way"
                : "may have its day or its month first; say which with --date-order");
    }
    *days = order == ORDER_MONTH_FIRST ? date.month_first : date.day_first;
    return TN_OK;
}

static tn_status read_time(Table *table, Row row, int index, double *days) {
    *days = time_parse(cell_text(row, index));
    if (isnan(*days) && cell_parse(cell_text(row, index)).kind != CELL_MISSING)
        return table_bad_cell(table, row, index, "is not a time of day; correct it, or see --skip-corrupt");
    return TN_OK;
}

static void set_derived(const Column *column, Derived kind, double value, float *values) {
    if (column->derived[kind])
        values[column->derived[kind] - 1] = (float)value;
}

/* Each period is a circle, so that December lies beside January. */
static void set_date(const Column *column, double days, float *values) {
    const double turns[] = {floor(days) / 365.2425, floor(days) / 7, days};
    for (int kind = DERIVED_DAYS; kind < DERIVED_YEAR_SINE; kind++)
        set_derived(column, (Derived)kind, days, values);
    for (int i = 0; i < 3; i++) {
        double angle = TURN * (turns[i] - floor(turns[i]));
        set_derived(column, (Derived)(DERIVED_YEAR_SINE + 2 * i), sin(angle), values);
        set_derived(column, (Derived)(DERIVED_YEAR_COSINE + 2 * i), cos(angle), values);
    }
}

static tn_status read_cell(Table *table, Row row, int index, float *values) {
    Column *column = &table->columns[index];
    double value = 0;
    if (column->role == COLUMN_NUMBER) {
        RETURN_IF_FAILED(table_read_number(table, row, index, &value));
        values[column->position] = (float)value;
        column->steps_of_one += value == column->last_value + 1;
        column->last_value = value;
    } else if (column->role == COLUMN_DATE) {
        RETURN_IF_FAILED((column->derived[DERIVED_YEAR_SINE] ? read_date : read_time)(table, row, index, &value));
        set_date(column, value, values);
    } else if (column->role == COLUMN_CATEGORY || column->role == COLUMN_EMBEDDED) {
        int place = read_category(table, row, index);
        if (place < 0 && cell_parse(cell_text(row, index)).kind == CELL_MISSING)
            value = NAN;
        else if (place >= 0 && column->role == COLUMN_CATEGORY)
            values[place] = 1;
        else if (place >= 0)
            set_derived(column, DERIVED_EMBEDDING, place, values);
    }
    set_derived(column, DERIVED_BLANK, isnan(value) ? 1 : 0, values);
    column->blanks += isnan(value) ? 1 : 0;
    return TN_OK;
}

tn_status table_read_inputs(Table *table, Row row, float *values) {
    memset(values, 0, (size_t)table->value_count * sizeof *values);
    for (int i = 0; i < table->width; i++)
        RETURN_IF_FAILED(read_cell(table, row, i, values));
    return TN_OK;
}

int table_date_order(const Table *table, const Column *column) {
    const char *given = table->opening->options->date_order;
    if (given)
        return *given == 'd' ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST;
    if (column->orders)
        return column->orders == ORDER_EITHER ? 0 : column->orders;
    return column->derived[DERIVED_DAYS_DMY]   ? ORDER_DAY_FIRST
           : column->derived[DERIVED_DAYS_MDY] ? ORDER_MONTH_FIRST
                                               : 0;
}
