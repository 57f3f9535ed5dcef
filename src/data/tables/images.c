/* A table whose examples are the image files that one of its columns names. */
#include "api/context.h"
#include "base/integer.h"
#include "data/labels/tags.h"
#include "data/source/readers.h"
#include "data/tables/table.h"
#include "data/text/cell.h"

#include <string.h>

/* Names without an extension are looked for only in the first few columns, since each look costs a search. */
enum { MOST_ID_COLUMNS = 3 };

static bool names_image(const Table *table, const char *cell) {
    return has_image_name(cell) || (*cell && image_search_find(table->images, cell).path);
}

static bool is_mostly(const Table *table, int count) {
    return count > 0 && 2 * count >= table->sample_count - table->titles - 1;
}

static bool has_extensions(const Table *table, int column) {
    int count = 0;
    for (int i = table->titles; i < table->sample_count; i++)
        count += has_image_name(cell_text(table->sample[i], column));
    return is_mostly(table, count);
}

/* Classes and pixels may be numbered as the files are, but they repeat. */
static bool names_images(const Table *table, int column) {
    NameSet found = {.arena = &table->opening->scratch};
    for (int i = table->titles; i < table->sample_count; i++) {
        const char *cell = cell_text(table->sample[i], column);
        if (*cell && image_search_find(table->images, cell).path)
            name_set_add(&found, cell);
    }
    return is_mostly(table, found.names.count);
}

static bool is_listed(const Table *table, const char *list, int column) {
    if (list && table_find_column(table, list) >= 0)
        return table_find_column(table, list) == column;
    for (; list && *(list += strspn(list, ", ")); list += strcspn(list, ","))
        if (table_find_column(table, arena_printf(&table->opening->scratch, "%.*s", (int)strcspn(list, ","), list)) ==
            column)
            return true;
    return false;
}

static bool is_target(const Table *table, int column) {
    return is_listed(table, table_target_name(table), column);
}

static bool is_free(const Table *table, int column) {
    return !is_target(table, column) && !is_listed(table, table->opening->options->ignore, column);
}

/* With further columns of inputs, the table has a use of its own. It is then a list of images only if they are there,
 * and for bare IDs only if images were asked for. */
static int find_image_column(const Table *table) {
    const tn_data_options *options = table->opening->options;
    int inputs = 0;
    for (int i = 0; i < table->width; i++)
        inputs += is_free(table, i);
    bool wants_images = options->shape.count == 3,
         has_no_other_use = inputs == 1 || (inputs == table->width && !table->memory);
    for (int i = 0; i < table->width; i++) {
        if (!is_free(table, i))
            continue;
        if (has_extensions(table, i)
                ? wants_images || has_no_other_use || names_images(table, i)
                : i < MOST_ID_COLUMNS && !table->memory && (wants_images || has_no_other_use) && names_images(table, i))
            return i;
    }
    return -1;
}

static bool may_be_header(const Table *table, Row row) {
    const char *name = cell_text(row, table->image_column);
    return row.count >= min64(table->width, 2) && !strpbrk(name, "0123456789");
}

/* Names and classes are words, as a header is. So the examples start where the images do. */
static void find_header(Table *table) {
    int first = 0;
    while (first < table->sample_count - 1 && !names_image(table, cell_text(table->sample[first], table->image_column)))
        first++;
    if (table->header.count > 0 && table->titles < first)
        return;
    int header = first - 1;
    while (header >= 0 && !may_be_header(table, table->sample[header]))
        header--;
    table->titles = header >= 0 ? header : (int)min64(table->titles, first);
    Row row = table->sample[table->titles];
    table->header = header >= 0 ? row : (Row){.cells = row.cells};
    table->has_units = false;
    table->first_line = row.line + (header >= 0);
    table->width = (int)max64(table->width, row.count);
    table->column_of_name = (NameTable){0};
    table_name_columns(table);
}

static bool has_only_truths(const Table *table, int column) {
    for (int i = table->titles + (table->header.count > 0) + table->has_units; i < table->sample_count; i++) {
        Cell cell = cell_parse(cell_text(table->sample[i], column));
        if (cell.kind == CELL_TEXT || (cell_value(cell) != 0 && cell_value(cell) != 1))
            return false;
    }
    return true;
}

static bool may_be_target(const Table *table, int column) {
    const Column *about = &table->columns[column];
    bool is_index =
        table->header.count > 0 && ((column == 0 && about->unnamed) || is_one_of(about->name, "id index #"));
    return column != table->image_column && !is_index && is_free(table, column);
}

/* The only other column, or all of them if they are 0s and 1s, or else the one with a usual name. */
static const char *guess_targets(const Table *table) {
    Arena *arena = &table->opening->scratch;
    const char *all = NULL, *usual = NULL;
    int count = 0, truths = 0;
    for (int i = 0; i < table->width; i++) {
        if (!may_be_target(table, i))
            continue;
        const char *name = table->columns[i].name;
        all = all ? arena_printf(arena, "%s,%s", all, name) : name;
        usual = !usual && is_one_of(name, "labels class classes category tags target") ? name : usual;
        truths += has_only_truths(table, i);
        count++;
    }
    return usual ? usual : count == 1 || truths == count ? all : NULL;
}

void table_find_images(Table *table) {
    const tn_data_options *options = table->opening->options;
    if (options->column_count > 0 || options->shape.count == 1)
        return;
    table->images = image_search_start(table->opening, table->path);
    table->image_column = find_image_column(table);
    if (table->image_column < 0) {
        table->images = NULL;
        return;
    }
    if (!table->memory)
        find_header(table);
    if (!options->target && !(table->memory && table->memory->targets) &&
        table_find_column(table, table_target_name(table)) < 0)
        table->guessed_target = guess_targets(table);
}

void table_leave_out_inputs(Table *table) {
    LIST(const char *) names = {0};
    Arena *arena = &table->opening->scratch;
    for (Column *column = table->columns; column < table->columns + table->width; column++) {
        if (column->role != COLUMN_NUMBER)
            continue;
        column->role = COLUMN_UNUSED;
        if (column != &table->columns[table->image_column])
            LIST_PUSH(arena, names, column->name);
    }
    if (names.count && table->opening->options->use == TN_DATA_TRAIN)
        context_notice(table->opening->context,
                       "%s: the inputs are the images that \"%s\" names, so %s are left out; --ignore with that name "
                       "trains on them instead",
                       table->path, table->columns[table->image_column].name,
                       quote_names(arena, names.at, names.count));
}

tn_status table_has_tags(Table *table, bool *has_tags) {
    NameSet cells = {.arena = &table->opening->scratch};
    table_restart(table);
    for (int64_t i = 0; i < table->row_count; i++) {
        Row row;
        RETURN_IF_FAILED(table_next_row(table, &row, false));
        if (*cell_text(row, table->target))
            name_set_add(&cells, cell_text(row, table->target));
    }
    *has_tags = cells_are_tags(table->opening, table->columns[table->target].name, cells.names.at, cells.names.count);
    return TN_OK;
}

tn_status table_read_image(Table *table, Row row, const char **path) {
    ImageMatch match = image_search_find(table->images, cell_text(row, table->image_column));
    if (!match.path)
        return table_bad_cell(table, row, table->image_column,
                              "is no image in the table's folder or below it; correct it, or see --skip-corrupt");
    if (match.rival) {
        table->ambiguous = true;
        return table_bad_cell(
            table, row, table->image_column,
            arena_printf(&table->opening->scratch, "may be %s or %s; write its path in full", match.path, match.rival));
    }
    *path = arena_printf(table->opening->kept, "%s", match.path);
    return TN_OK;
}
