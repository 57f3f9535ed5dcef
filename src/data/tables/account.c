/* Says what became of a table's columns: in notices, and in the source for the model and the report. */
#include "api/context.h"
#include "data/tables/table.h"

#include <string.h>

enum { LEAST_COUNTED_ROWS = 20 };

static const char *last_word(const char *name) {
    const char *word = name;
    for (const char *c = name; *c; c++)
        if (strchr(" _-.", *c) && c[1])
            word = c + 1;
        else if (*c >= 'a' && *c <= 'z' && c[1] >= 'A' && c[1] <= 'Z')
            word = c + 1;
    return word;
}

bool is_name_of_date(const char *name) {
    bool starts = starts_ignoring_case(name, "date") && (name[4] < 'a' || name[4] > 'z');
    return starts || is_one_of(last_word(name), "date datetime timestamp dob datum fecha");
}

bool is_name_of_id(const char *name) {
    const char *word = last_word(name);
    return is_one_of(word, "id uid uuid key code zip zipcode postcode") ||
           (word != name && is_one_of(word, "no no. nr"));
}

static void tell_of_id(const Table *table, const Column *column) {
    int64_t rows = table->opening->source->count;
    bool counts_rows = rows >= LEAST_COUNTED_ROWS && 10 * column->steps_of_one >= 9 * rows;
    if (column->role == COLUMN_NUMBER && !column->unit && !column->fractions && !column->may_hold_ids &&
        (counts_rows || is_name_of_id(column->name)))
        context_notice(table->opening->context,
                       "%s: the column \"%s\" looks like an ID, but is used as a number; --ignore leaves it out, and "
                       "predict's --keep carries it through",
                       table->path, column->name);
}

static const char *use_in_words(Arena *arena, const Column *column) {
    switch (column->role) {
    case COLUMN_NUMBER: return column->unit ? arena_printf(arena, "number of %s", column->unit) : "number";
    case COLUMN_CATEGORY: return "one input for each category";
    case COLUMN_EMBEDDED: return arena_printf(arena, "embedding of %d categories", column->embedded_words);
    case COLUMN_DATE: return "date";
    case COLUMN_TARGET: return "target";
    default: return "left out";
    }
}

static void record_use(const Table *table, const Column *column) {
    Source *source = table->opening->source;
    Arena *kept = table->opening->kept;
    ColumnUse use = {arena_printf(kept, "%s", column->name), use_in_words(kept, column), column->blanks,
                     column->role == COLUMN_NUMBER ? column->position : column->derived[DERIVED_EMBEDDING] - 1,
                     column->role == COLUMN_EMBEDDED ? column->embedded_words + 1 : 0};
    LIST_PUSH(kept, source->uses, use);
    for (int kind = 0; kind < DERIVED_COUNT; kind++)
        source->has_derived_inputs |= column->derived[kind] != 0 || column->unit;
    if (column->blanks && !source->blank_column && (column->role == COLUMN_NUMBER || column->role == COLUMN_DATE))
        source->blank_column = use.name;
}

void table_describe_columns(Table *table) {
    Opening *opening = table->opening;
    LIST(const char *) with_blanks = {0};
    int64_t blanks = 0;
    for (const Column *column = table->columns; column < table->columns + table->width; column++) {
        record_use(table, column);
        if (opening->options->use == TN_DATA_TRAIN && opening->options->column_count == 0 && table->header.count > 0)
            tell_of_id(table, column);
        if (column->blanks)
            LIST_PUSH(&opening->scratch, with_blanks, column->name);
        blanks += column->blanks;
    }
    if (blanks)
        context_notice(opening->context,
                       "%s has %lld blank cell%s, in %s; a blank number or date reads as its mean in training, and a "
                       "blank category as none",
                       table->path, (long long)blanks, blanks == 1 ? "" : "s",
                       quote_names(&opening->scratch, with_blanks.at, with_blanks.count));
}
