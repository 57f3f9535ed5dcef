/* Decides what each column of a table is for. */
#include "api/context.h"
#include "data/readers.h"
#include "data/spelling.h"
#include "data/table.h"

#include <string.h>

static const char *column_list(const Table *table) {
    Arena *arena = &table->opening->scratch;
    return quote_names(arena, (const char *const *)table->header.cells, table->header.count);
}

/* The column with this name, in any case, or with this number: from 1, or from -1 at the end. -1 if there is none. */
static int find_column(const Table *table, const char *name) {
    int found = names_find(&table->column_of_name, name);
    for (int i = 0; found < 0 && i < table->header.count; i++)
        if (same_ignoring_case(table->columns[i].name, name))
            found = i;
    int64_t number;
    if (found < 0 && parse_whole_number(name, &number) && number != 0 && number >= -table->width &&
        number <= table->width)
        found = (int)(number > 0 ? number - 1 : table->width + number);
    return found;
}

static tn_status no_such_column(const Table *table, const char *name, const char *advice) {
    if (table->header.count == 0)
        return MALFORMED(table->opening,
                         "%s has no header with a column called \"%.100s\"; give a number from 1 to %d with %s",
                         table->path, name, table->width, advice);
    return MALFORMED(table->opening, "%s: no column is called \"%.100s\"; with %s, choose from %s",
                     table_place(table, table->header.line).text, name, advice, column_list(table));
}

/* The caller has set the inputs apart already. */
static bool has_only_inputs(const Table *table) {
    return table->memory && (table->memory->targets || !opening_wants_targets(table->opening));
}

static tn_status choose_target(Table *table) {
    const char *name = table_target_name(table);
    const tn_data_options *options = table->opening->options;
    table->target = has_only_inputs(table) ? -1 : find_column(table, name);
    if (has_only_inputs(table) || !opening_wants_targets(table->opening)) {
        /* A target given by its number is there only if the row has one value too many. */
        bool named = table->target >= 0 && !table->columns[table->target].unnamed &&
                     same_ignoring_case(table->columns[table->target].name, name);
        if (table->target >= 0 && (named || table->width != shape_values(options->shape)))
            table->columns[table->target].role = COLUMN_UNUSED;
        table->target = -1;
        return TN_OK;
    }
    if (table->target < 0)
        return no_such_column(table, name, "--target");
    for (int i = 0; i < table->header.count; i++)
        if (i != table->target && strcmp(table->header.cells[i], table->columns[table->target].name) == 0)
            return MALFORMED(table->opening,
                             "%s: columns %d and %d are both called \"%.100s\"; give a number with --target",
                             table_place(table, table->header.line).text, table->target + 1, i + 1, name);
    table->columns[table->target].role = COLUMN_TARGET;
    return TN_OK;
}

static tn_status leave_out(Table *table, const char *name) {
    int index = find_column(table, name);
    if (index < 0 && table->opening->options->use == TN_DATA_TRAIN)
        return no_such_column(table, name, "--ignore");
    if (index >= 0 && index != table->target)
        table->columns[index].role = COLUMN_UNUSED;
    return TN_OK;
}

static tn_status leave_out_listed(Table *table, const char *list) {
    if (find_column(table, list) >= 0)
        return leave_out(table, list);
    for (list += strspn(list, ", "); *list; list += strspn(list, ", ")) {
        int length = (int)strcspn(list, ",");
        RETURN_IF_FAILED(leave_out(table, arena_printf(&table->opening->scratch, "%.*s", length, list)));
        list += length;
    }
    return TN_OK;
}

/* Row numbers would let a net learn the order of the file. pandas and R write them first, without a name. */
static void leave_out_row_numbers(Table *table) {
    for (int i = 0; i < table->header.count; i++) {
        Column *column = &table->columns[i];
        bool numbers_rows =
            is_one_of(column->name, "id #") || strcmp(column->name, "Unnamed: 0") == 0 || (i == 0 && column->unnamed) ||
            (i == 0 && is_one_of(column->name, "index row") && !table->memory && table_starts_with_names(table));
        if (column->role != COLUMN_NUMBER || !numbers_rows)
            continue;
        column->role = COLUMN_UNUSED;
        context_notice(
            table->opening->context,
            "%s: leaving out column %d (\"%s\"), which is taken for an index that names the rows; to use it, "
            "give it another name",
            table->path, i + 1, table->header.cells[i]);
    }
}

/* A model's column is either a number's, or "COLUMN=WORD" for one category. */
static tn_status place_model_column(Table *table, const char *name, int position) {
    Arena *arena = &table->opening->scratch;
    int index = find_column(table, name);
    if (index >= 0 && same_ignoring_case(table->columns[index].name, name) &&
        table->columns[index].role == COLUMN_UNUSED) {
        table->columns[index].role = COLUMN_NUMBER;
        table->columns[index].position = position;
        return TN_OK;
    }
    for (const char *mark = strchr(name, '='); mark; mark = strchr(mark + 1, '=')) {
        index = find_column(table, arena_printf(arena, "%.*s", (int)(mark - name), name));
        Column *column = index >= 0 ? &table->columns[index] : NULL;
        if (!column || (column->role != COLUMN_UNUSED && column->role != COLUMN_CATEGORY))
            continue;
        column->role = COLUMN_CATEGORY;
        if (name_set_add(&column->categories, mark + 1) == column->positions.count)
            LIST_PUSH(arena, column->positions, position);
        return TN_OK;
    }
    const char *suffix = strstr(name, " (column "); /* it had a namesake in the training table */
    if (suffix && !strchr(name, '='))
        return place_model_column(table, arena_printf(arena, "%.*s", (int)(suffix - name), name), position);
    return MALFORMED(table->opening, "%s: the model needs the column \"%.*s\", but the columns are %s",
                     table_place(table, table->header.line).text, (int)strcspn(name, "="), name, column_list(table));
}

static bool follows_model(const Table *table) {
    return table->opening->options->column_count > 0 && table->header.count > 0;
}

tn_status table_choose_columns(Table *table) {
    const tn_data_options *options = table->opening->options;
    for (int i = 0; i < table->width; i++)
        table->columns[i].role = follows_model(table) ? COLUMN_UNUSED : COLUMN_NUMBER;
    RETURN_IF_FAILED(choose_target(table));
    if (follows_model(table)) {
        if (options->column_count > ROWS_MAX_CELLS)
            return MALFORMED(table->opening, "a table gives at most %d values", ROWS_MAX_CELLS);
        for (int i = 0; i < options->column_count; i++)
            RETURN_IF_FAILED(place_model_column(table, options->columns[i], i));
        return TN_OK;
    }
    if (!has_only_inputs(table))
        leave_out_row_numbers(table);
    return options->ignore ? leave_out_listed(table, options->ignore) : TN_OK;
}

static bool mostly_differ(const Table *table, const Column *column) {
    return 2 * (int64_t)column->categories.names.count > table->row_count;
}

/* Words are categories. So are a few repeated values such as "1st" or "3+", but a stray word among numbers is a
 * mistake, as is any with --skip-corrupt. */
static bool holds_categories(const Table *table, const Column *column) {
    int64_t texts = column->words + column->garbled, count = column->categories.names.count;
    if (texts == 0 || column->numbers + column->garbled == 0)
        return texts > 0;
    if (column->has_dates || count > (column->numbers ? MOST_MIXED_CATEGORIES : MOST_CATEGORIES) ||
        (count > FEW_CATEGORIES && mostly_differ(table, column)))
        return false;
    if (column->has_bands || column->numbers == 0)
        return column->has_bands || count < texts;
    return texts > 1 && !mostly_differ(table, column) && !table->opening->options->skip_corrupt;
}

static tn_status make_category(Table *table, Column *column) {
    int count = column->categories.names.count;
    bool all_differ = count > FEW_CATEGORIES && mostly_differ(table, column);
    if (count > MOST_CATEGORIES || all_differ)
        return MALFORMED(table->opening,
                         "%s, column %d: \"%.100s\" has too many different words to be a category (%s); leave it out "
                         "with --ignore",
                         table->path, (int)(column - table->columns) + 1, column->name,
                         quote_names(&table->opening->scratch, column->categories.names.at, FEW_CATEGORIES / 2));
    warn_of_similar_names(table->opening, table->path, column->categories.names.at, count);
    column->role = COLUMN_CATEGORY;
    table->opening->source->guessed_categories = true;
    for (int i = 0; i < count; i++)
        LIST_PUSH(&table->opening->scratch, column->positions, table->value_count++);
    context_notice(table->opening->context, "%s: the column \"%s\" becomes one input for each of %s", table->path,
                   column->name, quote_names(&table->opening->scratch, column->categories.names.at, count));
    return TN_OK;
}

static void record_names(Table *table) {
    Source *source = table->opening->source;
    Arena *kept = table->opening->kept;
    source->column_count = table->value_count;
    source->columns = ARENA_NEW(kept, const char *, table->value_count);
    for (const Column *column = table->columns; column < table->columns + table->width; column++) {
        if (column->role == COLUMN_NUMBER)
            source->columns[column->position] = arena_printf(kept, "%s", column->name);
        for (int i = 0; i < column->positions.count; i++)
            source->columns[column->positions.at[i]] =
                arena_printf(kept, "%s=%s", column->name, column->categories.names.at[i]);
    }
}

tn_status table_place_columns(Table *table) {
    Source *source = table->opening->source;
    if (follows_model(table)) {
        source->columns = (const char **)source->options.columns;
        source->column_count = table->value_count = (int)source->options.column_count;
        return TN_OK;
    }
    /* A model that knows no columns knows no order of categories either. */
    const tn_data_options *options = table->opening->options;
    bool may_have_categories = table->header.count > 0 && (options->use == TN_DATA_TRAIN || options->shape.count == 0);
    for (Column *column = table->columns; column < table->columns + table->width; column++) {
        if (column->role != COLUMN_NUMBER)
            continue;
        if (!column->values && column->numbers + column->truths + column->words + column->garbled == 0) {
            column->role = COLUMN_UNUSED;
            if (!column->unnamed)
                context_notice(table->opening->context, "%s: leaving out the column \"%s\", which is empty",
                               table->path, column->name);
        } else if (may_have_categories && holds_categories(table, column)) {
            RETURN_IF_FAILED(make_category(table, column));
        } else {
            column->position = table->value_count++;
        }
    }
    if (table->value_count == 0)
        return MALFORMED(table->opening, "%s has no columns of inputs", table->path);
    if (table->header.count > 0)
        record_names(table);
    return TN_OK;
}

bool table_has_target(Opening *opening, const char *path) {
    Table table = {.opening = opening, .path = path};
    bool readable = rows_open(opening, path, &table.rows) == TN_OK && table_find_layout(&table) == TN_OK;
    error_clear(&opening->error);
    return !readable || find_column(&table, table_target_name(&table)) >= 0;
}
