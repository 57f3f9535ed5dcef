/* Decides what each column of a table is for. */
#include "api/context.h"
#include "data/source/readers.h"
#include "data/tables/table.h"
#include "data/text/cell.h"
#include "data/text/date.h"
#include "data/text/spelling.h"

#include <string.h>

enum { LONGEST_LISTED = 512 };

/* Saved models hold these. */
#define UNIT_MARK ":in "
static const char *const derived_names[DERIVED_COUNT] = {"blank",    "embedding", "days",     "days dmy",
                                                         "days mdy", "year sin",  "year cos", "week sin",
                                                         "week cos", "day sin",   "day cos"};

static const char *column_list(const Table *table) {
    Arena *arena = &table->opening->scratch;
    return quote_names(arena, (const char *const *)table->header.cells, table->header.count);
}

int table_find_column(const Table *table, const char *name) {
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

/* Calls `use` with each name in a list with commas. A column's name may hold commas too. */
static tn_status for_each_listed(Table *table, const char *list, tn_status (*use)(Table *table, const char *name)) {
    if (table_find_column(table, list) >= 0)
        return use(table, list);
    for (list += strspn(list, ", "); *list; list += strspn(list, ", ")) {
        char *name = arena_printf(&table->opening->scratch, "%.*s", LONGEST_LISTED, list), *comma;
        while (table_find_column(table, name) < 0 && (comma = strrchr(name, ',')))
            *comma = '\0';
        RETURN_IF_FAILED(use(table, name));
        list += strlen(name);
    }
    return TN_OK;
}

static tn_status keep_column(Table *table, const char *name) {
    int index = table_find_column(table, name);
    if (index < 0)
        return no_such_column(table, name, "--keep");
    table->columns[index].is_kept = true;
    LIST_PUSH(&table->opening->scratch, table->kept, index);
    return TN_OK;
}

static tn_status choose_target(Table *table, const char *name) {
    const tn_data_options *options = table->opening->options;
    table->target = has_only_inputs(table) ? -1 : table_find_column(table, name);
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
    LIST_PUSH(&table->opening->scratch, table->targets, table->target);
    table->target = table->targets.at[0];
    return TN_OK;
}

static tn_status leave_out(Table *table, const char *name) {
    int index = table_find_column(table, name);
    if (index < 0 && table->opening->options->use == TN_DATA_TRAIN)
        return no_such_column(table, name, "--ignore");
    if (index >= 0 && table->columns[index].role != COLUMN_TARGET)
        table->columns[index].role = COLUMN_UNUSED;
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

static void mark_ids_and_dates(Table *table) {
    const tn_data_options *options = table->opening->options;
    for (int i = 0; i < table->header.count; i++) {
        Column *column = &table->columns[i];
        bool is_declared = table->memory && table->memory->columns[i].is_categorical;
        column->may_hold_ids =
            column->role == COLUMN_NUMBER && (is_declared || (options->tidy_columns && is_name_of_id(column->name)));
        bool may_hold_dates = options->tidy_columns && is_name_of_date(column->name);
        if (column->role == COLUMN_NUMBER && (column->may_hold_ids || may_hold_dates))
            column->values = NULL; /* numbers in memory are then spelt out */
    }
}

/* The kind that a name ends with, after a colon; DERIVED_COUNT if there is none. */
static Derived derived_kind(const char *name) {
    const char *mark = strrchr(name, ':');
    int kind = mark ? 0 : DERIVED_COUNT;
    while (kind < DERIVED_COUNT && strcmp(mark + 1, derived_names[kind]) != 0)
        kind++;
    return (Derived)kind;
}

static bool place_derived(Table *table, const char *name) {
    Derived kind = derived_kind(name);
    if (kind == DERIVED_COUNT)
        return false;
    int index = table_find_column(
        table, arena_printf(&table->opening->scratch, "%.*s", (int)(strrchr(name, ':') - name), name));
    Column *column = index >= 0 ? &table->columns[index] : NULL;
    ColumnRole role = kind == DERIVED_EMBEDDING ? COLUMN_EMBEDDED : COLUMN_DATE;
    if (!column || (kind != DERIVED_BLANK && column->role != COLUMN_UNUSED && column->role != role))
        return false;
    column->role = kind == DERIVED_BLANK ? column->role : role;
    column->derived[kind] = ++table->value_count;
    return true;
}

static bool place_number(Table *table, const char *name, const char *unit) {
    int index = table_find_column(table, name);
    Column *column = index >= 0 ? &table->columns[index] : NULL;
    if (!column || !same_ignoring_case(column->name, name) || column->role != COLUMN_UNUSED)
        return false;
    column->role = COLUMN_NUMBER;
    column->position = table->value_count++;
    column->unit = unit;
    return true;
}

/* A model's column is a number's, perhaps with its unit; a derived one; or "COLUMN=WORD" for one category. The words of
 * embeddings come last, and have no place in an input. */
static tn_status place_model_column(Table *table, const char *name) {
    Arena *arena = &table->opening->scratch;
    const char *unit = strstr(name, UNIT_MARK);
    if (place_number(table, name, NULL) || place_derived(table, name) ||
        (unit && place_number(table, arena_printf(arena, "%.*s", (int)(unit - name), name), unit + strlen(UNIT_MARK))))
        return TN_OK;
    for (const char *mark = strchr(name, '='); mark; mark = strchr(mark + 1, '=')) {
        int index = table_find_column(table, arena_printf(arena, "%.*s", (int)(mark - name), name));
        Column *column = index >= 0 ? &table->columns[index] : NULL;
        bool embedded = column && column->role == COLUMN_EMBEDDED;
        if (!column || (column->role != COLUMN_UNUSED && column->role != COLUMN_CATEGORY && !embedded))
            continue;
        column->role = embedded ? COLUMN_EMBEDDED : COLUMN_CATEGORY;
        int position = embedded ? ++column->embedded_words : table->value_count++;
        if (name_set_add(&column->categories, mark + 1) == column->positions.count)
            LIST_PUSH(arena, column->positions, position);
        return TN_OK;
    }
    const char *suffix = strstr(name, " (column "); /* it had a namesake in the training table */
    if (suffix && !strchr(name, '='))
        return place_model_column(table, arena_printf(arena, "%.*s", (int)(suffix - name), name));
    size_t length = derived_kind(name) == DERIVED_COUNT ? strcspn(name, "=") : (size_t)(strrchr(name, ':') - name);
    length = unit ? (size_t)(unit - name) : length;
    return MALFORMED(table->opening, "%s: the model needs the column \"%.*s\", but the columns are %s",
                     table_place(table, table->header.line).text, (int)length, name, column_list(table));
}

static bool follows_model(const Table *table) {
    return table->opening->options->column_count > 0 && table->header.count > 0;
}

tn_status table_choose_columns(Table *table) {
    const tn_data_options *options = table->opening->options;
    for (int i = 0; i < table->width; i++)
        table->columns[i].role = follows_model(table) ? COLUMN_UNUSED : COLUMN_NUMBER;
    table->target = -1;
    RETURN_IF_FAILED(for_each_listed(table, table_target_name(table), choose_target));
    if (table->target < 0 && !has_only_inputs(table) && opening_wants_targets(table->opening))
        return no_such_column(table, table_target_name(table), "--target");
    if (options->keep)
        RETURN_IF_FAILED(for_each_listed(table, options->keep, keep_column));
    if (follows_model(table)) {
        for (int64_t i = 0; i < options->column_count && table->value_count <= ROWS_MAX_CELLS; i++)
            RETURN_IF_FAILED(place_model_column(table, options->columns[i]));
        if (table->value_count > ROWS_MAX_CELLS)
            return MALFORMED(table->opening, "a table gives at most %d values", ROWS_MAX_CELLS);
        return TN_OK;
    }
    if (!has_only_inputs(table) && !table->images)
        leave_out_row_numbers(table);
    if (options->shape.count == 0)
        mark_ids_and_dates(table);
    return options->ignore ? for_each_listed(table, options->ignore, leave_out) : TN_OK;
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

static void add_derived(Table *table, Column *column, Derived kind) {
    column->derived[kind] = ++table->value_count;
}

/* The spellings that go are found again as the rows are read. */
static void settle_categories(Table *table, Column *column) {
    Opening *opening = table->opening;
    Spellings spellings = {column->categories.names.at, column->counts.at, column->counts.count};
    const char *place = arena_printf(&opening->scratch, "%s, column \"%s\"", table->path, column->name);
    settle_spellings(opening->context, &opening->scratch, place, &spellings, opening->options->tidy_columns);
    column->categories = (NameSet){.arena = &opening->scratch};
    column->counts.count = spellings.count;
    for (int i = 0; i < spellings.count; i++)
        name_set_add(&column->categories, spellings.names[i]);
}

/* A word that comes once shares row 0 with blanks and unknown words, so that row is trained too. */
static void make_embedded(Table *table, Column *column) {
    settle_categories(table, column);
    column->role = COLUMN_EMBEDDED;
    add_derived(table, column, DERIVED_EMBEDDING);
    for (int i = 0; i < column->counts.count; i++)
        LIST_PUSH(&table->opening->scratch, column->positions,
                  column->counts.at[i] > 1 ? ++column->embedded_words : -1);
    context_notice(table->opening->context, "%s: the column \"%s\" has %d categories, and gets an embedding",
                   table->path, column->name, column->counts.count);
}

static void make_date(Table *table, Column *column) {
    int order = table_date_order(table, column);
    column->role = COLUMN_DATE;
    column->filled -= column->gaps;
    add_derived(table, column, order == ORDER_DAY_FIRST ? DERIVED_DAYS_DMY : order ? DERIVED_DAYS_MDY : DERIVED_DAYS);
    for (int kind = DERIVED_YEAR_SINE; kind < (column->has_times ? DERIVED_COUNT : DERIVED_DAY_SINE); kind++)
        add_derived(table, column, (Derived)kind);
    context_notice(table->opening->context, "%s: the dates in \"%s\" become a count of days and a place in the year%s",
                   table->path, column->name, column->has_times ? ", the week and the day" : " and the week");
}

static void make_time(Table *table, Column *column) {
    column->role = COLUMN_DATE;
    add_derived(table, column, DERIVED_DAYS);
    add_derived(table, column, DERIVED_DAY_SINE);
    add_derived(table, column, DERIVED_DAY_COSINE);
    context_notice(table->opening->context, "%s: the times in \"%s\" become a place in the day", table->path,
                   column->name);
}

static void make_measure(Table *table, Column *column) {
    column->unit = column->first_measure.unit;
    column->position = table->value_count++;
    column->filled -= column->gaps;
    context_notice(table->opening->context, "%s: the column \"%s\" is read as numbers of \"%s\"", table->path,
                   column->name, column->unit);
}

static void make_category(Table *table, Column *column) {
    settle_categories(table, column);
    int count = column->categories.names.count;
    column->role = COLUMN_CATEGORY;
    for (int i = 0; i < count; i++)
        LIST_PUSH(&table->opening->scratch, column->positions, table->value_count++);
    context_notice(table->opening->context, "%s: the column \"%s\" becomes one input for each of %s", table->path,
                   column->name, quote_names(&table->opening->scratch, column->categories.names.at, count));
}

/* Many different texts, such as names or "A/5 2117", are no mistakes among numbers, as "12 kg" is. */
static bool holds_codes(const Table *table, const Column *column) {
    int codes = 0, count = column->categories.names.count;
    for (int i = 0; i < count; i++)
        codes += cell_parse(column->categories.names.at[i]).kind != CELL_NUMBER &&
                 !is_measure(column->categories.names.at[i]);
    bool may_be_mistakes = column->numbers > 0 && (table->opening->options->skip_corrupt ? 2 : 10) * codes < count;
    return codes > FEW_CATEGORIES && !may_be_mistakes;
}

/* Returns false for a column of quantities, in which any words are mistakes. */
static bool place_words(Table *table, Column *column) {
    int count = column->categories.names.count;
    bool few = count <= FEW_CATEGORIES || (count <= MOST_CATEGORIES && !mostly_differ(table, column));
    bool has_ids = holds_numeric_ids(column);
    bool numbers_days = (column->dates || table->opening->options->tidy_columns) && is_name_of_date(column->name);
    int64_t dates = column->dates + (numbers_days ? column->numbered_days : 0);
    if (has_ids ? few && !mostly_differ(table, column) : few && holds_categories(table, column)) {
        make_category(table, column);
    } else if (2 * dates > column->filled) {
        make_date(table, column);
    } else if (column->times == column->filled) {
        make_time(table, column);
    } else if (column->measures && column->measures + column->gaps == column->filled && !is_name_of_id(column->name)) {
        make_measure(table, column);
    } else if (!has_ids && !holds_codes(table, column)) {
        return false;
    } else if (!mostly_differ(table, column) && count <= MOST_EMBEDDED_CATEGORIES) {
        make_embedded(table, column);
    } else {
        column->role = COLUMN_UNUSED;
        context_notice(table->opening->context,
                       "%s: leaving out the column \"%s\", which looks like an ID or free text, as its cells mostly "
                       "differ (%s); predict's --keep carries it through",
                       table->path, column->name,
                       quote_names(&table->opening->scratch, column->categories.names.at, FEW_CATEGORIES / 2));
    }
    table->opening->source->guessed_categories = true;
    return true;
}

static void record_names(Table *table) {
    Source *source = table->opening->source;
    Arena *kept = table->opening->kept;
    int64_t next_word = source->column_count = table->value_count;
    for (int i = 0; i < table->width; i++)
        source->column_count += table->columns[i].embedded_words;
    source->columns = ARENA_NEW(kept, const char *, source->column_count);
    for (const Column *column = table->columns; column < table->columns + table->width; column++) {
        if (column->role == COLUMN_NUMBER)
            source->columns[column->position] =
                column->unit ? arena_printf(kept, "%s" UNIT_MARK "%s", column->name, column->unit)
                             : arena_printf(kept, "%s", column->name);
        for (int kind = 0; kind < DERIVED_COUNT; kind++)
            if (column->derived[kind])
                source->columns[column->derived[kind] - 1] =
                    arena_printf(kept, "%s:%s", column->name, derived_names[kind]);
        for (int i = 0; i < column->positions.count; i++)
            if (column->positions.at[i] >= 0)
                source->columns[column->role == COLUMN_EMBEDDED ? next_word++ : column->positions.at[i]] =
                    arena_printf(kept, "%s=%s", column->name, column->categories.names.at[i]);
    }
}

tn_status table_place_columns(Table *table) {
    Source *source = table->opening->source;
    if (follows_model(table)) {
        source->columns = (const char **)source->options.columns;
        source->column_count = source->options.column_count;
        return TN_OK;
    }
    /* A model that knows no columns knows no order of categories either. */
    const tn_data_options *options = table->opening->options;
    bool may_have_categories = table->header.count > 0 && (options->use == TN_DATA_TRAIN || options->shape.count == 0);
    for (Column *column = table->columns; column < table->columns + table->width; column++) {
        if (column->role != COLUMN_NUMBER)
            continue;
        if (column->filled == 0) {
            column->role = COLUMN_UNUSED;
            if (!column->unnamed)
                context_notice(table->opening->context, "%s: leaving out the column \"%s\", which is empty",
                               table->path, column->name);
        } else if (!may_have_categories || !place_words(table, column)) {
            column->position = table->value_count++;
        }
        /* That a value is missing may tell as much as the value. A net of a fixed size has no room for it. */
        bool has_blanks = column->filled < table->row_count && !options->skip_corrupt;
        if (has_blanks && table->header.count > 0 && options->shape.count == 0 &&
            (column->role == COLUMN_NUMBER || column->role == COLUMN_DATE))
            add_derived(table, column, DERIVED_BLANK);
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
    if (readable)
        table_find_images(&table);
    return !readable || table.guessed_target || table_find_column(&table, table_target_name(&table)) >= 0;
}
