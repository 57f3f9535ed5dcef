/* Tells a table's rows of data from its notes and its total, and finds what the columns hold. */
#include "api/context.h"
#include "data/source/readers.h"
#include "data/tables/table.h"
#include "data/text/cell.h"
#include "data/text/date.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Each row costs as much as the header is wide, so a large table must not be nearly all missing cells. */
enum { SMALL_TABLE_CELLS = 1 << 22, MOST_CELLS_FOR_ONE_FILLED = 16 };

TablePlace table_place(const Table *table, int64_t line) {
    TablePlace place;
    if (line < 0)
        snprintf(place.text, sizeof place.text, "%s", table->path);
    else
        snprintf(place.text, sizeof place.text, "%s, %s %lld", table->path, table->memory ? "row" : "line",
                 (long long)line);
    return place;
}

static bool repeats_header(const Table *table, Row row) {
    for (int i = 1; i < row.count && row.count == table->header.count; i++)
        if (strcmp(row.cells[i], table->header.cells[i]) != 0)
            return false;
    return row.count == table->header.count && row.count > 1 && !table->header_counts &&
           ends_ignoring_case(row.cells[0], table->header.cells[0]);
}

/* A comment, or a remark alone in its row, such as the source under a table. */
static bool is_note(const Table *table, Row row) {
    if (row.cells[0][0] == '#' && !is_error_cell(row.cells[0]) && (row.count != table->width || row.cells[0][1] == ' '))
        return true;
    if (table->images && row.count == 1 && table->image_column == 0)
        return !has_image_name(row.cells[0]) && strpbrk(row.cells[0], " `");
    return row.count == 1 && table->width > 1 && cell_parse(row.cells[0]).kind == CELL_TEXT &&
           !starts_as_number(row.cells[0]) && (table->target != 0 || strchr(row.cells[0], ' '));
}

void table_restart(Table *table) {
    table->next_row = 0;
    if (table->rows)
        rows_restart(table->rows, table->separator);
}

tn_status table_next_row(Table *table, Row *row, bool report) {
    if (table->memory) {
        *row = table_next_row_in_memory(table);
        return TN_OK;
    }
    for (;;) {
        RETURN_IF_FAILED(rows_next(table->rows, row));
        if (row->count == 0)
            return TN_OK;
        if (row->line < table->first_line || row->line == table->header.line || repeats_header(table, *row))
            continue;
        if (!is_note(table, *row))
            return TN_OK;
        if (report && table->notes++ < MOST_NOTICES)
            context_notice(table->opening->context, "%s: passing over the note \"%.60s\"",
                           table_place(table, row->line).text, row->cells[0]);
    }
}

static double value_with_comma(Cell cell) {
    return cell.marks & MARK_COMMA ? cell.with_comma : cell.with_point;
}

static void survey_date(Column *column, const char *text) {
    Date date = date_parse(text);
    double days = date.orders & ORDER_DAY_FIRST ? date.day_first : date.month_first;
    column->dates += date.orders != 0;
    column->times += !isnan(time_parse(text));
    column->orders |= date.orders == ORDER_EITHER ? 0 : date.orders;
    column->has_times |= date.orders && days != floor(days);
}

/* The counts only matter while they cover all of a column's texts, so most columns are spared the work. */
static void survey_quantity(Column *column, const char *text) {
    int64_t explained = column->guesses + column->gaps + column->measures + column->dates;
    if (explained + 1 != column->words + column->garbled)
        return;
    CellKind kind = cell_parse_quantity(text).kind;
    column->guesses += kind == CELL_NUMBER;
    column->gaps += kind == CELL_MISSING;
    Measure measure = measure_parse(text);
    if (measure.number.kind != CELL_NUMBER)
        return;
    if (column->measures == 0)
        column->first_measure = measure;
    column->measures += strcmp(measure.unit, column->first_measure.unit) == 0;
    column->measure_marks |= measure.number.marks == MARK_EITHER ? 0 : measure.number.marks;
}

static void count_word(Column *column, const char *text) {
    if (column->categories.names.count > MOST_EMBEDDED_CATEGORIES)
        return;
    int index = name_set_add(&column->categories, text);
    if (index == column->counts.count)
        LIST_PUSH(column->categories.arena, column->counts, 0);
    column->counts.at[index]++;
}

static void survey_cell(Column *column, const char *text) {
    Cell cell = cell_parse(text);
    column->filled += cell.kind != CELL_MISSING;
    if (cell.kind == CELL_NUMBER) {
        double value = cell_value(cell);
        bool unsure = cell_is_ambiguous(cell);
        column->numbers++;
        column->numbered_days += !isnan(date_of_number(value));
        column->fractions += unsure || value != floor(value);
        column->marks |= cell.marks == MARK_EITHER ? 0 : cell.marks;
        column->beyond_bytes |= unsure || value < 0 || value > 255;
        column->sums[0] += value;
        column->sums[1] += value_with_comma(cell);
    } else if (cell.kind != CELL_MISSING) {
        bool garbled = cell.kind == CELL_TEXT && starts_as_number(text);
        column->garbled += garbled;
        column->words += cell.kind == CELL_TEXT && !garbled;
        column->truths += cell.kind == CELL_TRUTH;
        column->has_bands |= is_band(text);
        column->has_dates |= is_date(text);
        survey_date(column, text);
        if (cell.kind == CELL_TEXT)
            survey_quantity(column, text);
        if (column->role == COLUMN_NUMBER && column->numbers == 0)
            count_word(column, text);
    }
}

static void survey_row(Table *table, Row row) {
    table->row_count++;
    for (int i = 0; i < row.count && i < table->width; i++) {
        Column *column = &table->columns[i];
        if (column->role == COLUMN_NUMBER && column->values)
            column->filled += isfinite(column->values[row.line]) != 0;
        else if (column->role == COLUMN_NUMBER || column->role == COLUMN_TARGET || column->role == COLUMN_DATE)
            survey_cell(column, row.cells[i]);
    }
}

static bool starts_with_total(Row row) {
    return is_one_of(row.cells[0], "total totals total: sum") || same_ignoring_case(row.cells[0], "grand total");
}

/* A total is often rounded. */
static bool is_near(double value, double sum) {
    return fabs(value - sum) <= 0.005 * fabs(sum);
}

/* Whether a last row that starts with "Total" can't be an example, or adds up the rows above it. */
static bool is_total(const Table *table, Row row) {
    const Column *first = table->columns;
    if (first->role == COLUMN_CATEGORY && name_set_find(&first->categories, row.cells[0]) >= 0)
        return false;
    if ((first->numbers > 0 && first->words + first->garbled == 0) ||
        (table->target >= 0 && (table->target >= row.count || !*row.cells[table->target])))
        return true;
    int numbers = 0, sums = 0;
    for (int i = 1; i < table->width; i++) {
        const Column *column = &table->columns[i];
        Cell cell = cell_parse(i < row.count ? row.cells[i] : "");
        if (column->numbers > 0 && cell.kind == CELL_MISSING)
            return true;
        if (column->numbers < 2 || cell.kind != CELL_NUMBER || column->sums[0] == 0)
            continue;
        numbers++;
        sums += is_near(cell_value(cell), column->sums[0]) || is_near(value_with_comma(cell), column->sums[1]);
    }
    return sums > 0 && 2 * sums >= numbers;
}

static Row copy_row(Arena *arena, Row row) {
    char **cells = ARENA_NEW(arena, char *, row.count);
    for (int i = 0; i < row.count; i++)
        cells[i] = arena_printf(arena, "%s", row.cells[i]);
    return (Row){cells, row.count, row.line};
}

static void judge_last_row(Table *table, Row row) {
    bool total = table->row_count > 0 && is_total(table, row);
    context_notice(table->opening->context, "%s: %s", table_place(table, row.line).text,
                   total ? "passing over the total" : "this is taken as an example, and not as a total");
    if (!total)
        survey_row(table, row);
}

/* Beside other words, "inf" and "about 5" are categories like those. */
static void settle_quantities(Column *column) {
    int64_t texts = column->words + column->garbled;
    if (column->role != COLUMN_NUMBER || !column->numbers || texts != column->guesses + column->gaps)
        return;
    column->words = column->garbled = 0;
    column->numbers += column->guesses;
    column->fractions += column->guesses;
    column->filled -= column->gaps;
    column->gaps = 0;
}

static bool has_numbers_as_words(const Column *column) {
    return column->role == COLUMN_NUMBER && column->numbers > 0 &&
           (column->words + column->garbled > 0 || holds_numeric_ids(column));
}

/* Numbers are only collected as categories where a column has words or IDs, since most columns have none. */
static tn_status collect_mixed_categories(Table *table) {
    int mixed = 0;
    for (Column *column = table->columns; column < table->columns + table->width; column++)
        if (has_numbers_as_words(column)) {
            column->categories = (NameSet){.arena = &table->opening->scratch};
            column->counts.count = 0;
            mixed++;
        }
    table_restart(table);
    for (int64_t done = 0; mixed && done < table->row_count; done++) {
        Row row;
        RETURN_IF_FAILED(table_next_row(table, &row, false));
        for (int i = 0; i < row.count && i < table->width; i++) {
            Column *column = &table->columns[i];
            if (has_numbers_as_words(column) && cell_parse(row.cells[i]).kind != CELL_MISSING)
                count_word(column, row.cells[i]);
        }
    }
    return TN_OK;
}

tn_status table_survey(Table *table) {
    int64_t cells = 0, totals = 0;
    Row row, held = {0}; /* the first that starts with "Total", until it is known whether it is the last */
    table_restart(table);
    for (;;) {
        RETURN_IF_FAILED(table_next_row(table, &row, true));
        if (row.count == 0)
            break;
        if (held.count)
            survey_row(table, held);
        held.count = 0;
        if (!table->memory && starts_with_total(row) && totals++ == 0)
            held = copy_row(&table->opening->scratch, row);
        else
            survey_row(table, row);
        cells += row.count;
        if (table->row_count * table->width > SMALL_TABLE_CELLS + MOST_CELLS_FOR_ONE_FILLED * cells)
            return MALFORMED(table->opening, "%s: the rows have far fewer cells than the header's %d",
                             table_place(table, row.line).text, table->width);
    }
    if (held.count)
        judge_last_row(table, held);
    for (int i = 0; i < table->width; i++) {
        table->marks |= table->columns[i].marks;
        if (!table->opening->options->skip_corrupt)
            settle_quantities(&table->columns[i]);
    }
    if (table->row_count == 0)
        return MALFORMED(table->opening, "%s has no rows under its header", table->path);
    return collect_mixed_categories(table);
}
