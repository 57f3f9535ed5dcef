/* A table being read. Its layout is guessed from the first rows; one pass then surveys the columns, and another
 * converts them. */
#ifndef TENON_DATA_TABLE_H
#define TENON_DATA_TABLE_H

#include "base/names.h"
#include "data/rows.h"
#include "data/strings.h"

enum { FEW_CATEGORIES = 8, MOST_CATEGORIES = 256 };

typedef enum ColumnRole { COLUMN_UNUSED, COLUMN_NUMBER, COLUMN_CATEGORY, COLUMN_TARGET } ColumnRole;

typedef struct Column {
    const char *name; /* distinct; its number from 1 where the header has none */
    bool unnamed;
    ColumnRole role;
    int position; /* of its value in an input */
    NameSet categories;
    LIST(int) positions; /* of the categories in an input */
    /* From the survey: */
    int64_t numbers, fractions, truths, words, garbled; /* garbled cells start as numbers do */
    int marks;                                          /* the decimal marks that its cells prove */
    bool beyond_bytes;
} Column;

typedef struct Table {
    Opening *opening;
    const char *path;
    Rows *rows;
    char separator;
    int64_t first_line; /* of the data; what is above is titles and the header */
    Row header;         /* no cells if there is none */
    Column *columns;
    int width;
    NameTable column_of_name;
    int target; /* a column, or -1 */
    int marks;  /* of all the columns */
    int64_t row_count, notes;
    bool ambiguous;  /* a cell was, which is no reason to skip its row */
    int value_count; /* in an input */
} Table;

/* Finds the separator, the header and the width. */
tn_status table_find_layout(Table *table);
/* Finds the target, and the columns to leave out. The others are numbers for now. */
tn_status table_choose_columns(Table *table);
/* After the survey: decides which columns are categories, and where each goes in an input. */
tn_status table_place_columns(Table *table);

static inline const char *table_target_name(const Table *table) {
    return table->opening->options->target ? table->opening->options->target : "label";
}

#endif
