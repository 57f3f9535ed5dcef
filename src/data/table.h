/* A table being read. Its layout is guessed from the first rows; one pass then surveys the columns, and another
 * converts them. */
#ifndef TENON_DATA_TABLE_H
#define TENON_DATA_TABLE_H

#include "base/names.h"
#include "base/number.h"
#include "data/rows.h"
#include "data/strings.h"

/* A column that has numbers too is more likely to be numbers with mistakes, so it may have fewer. */
enum { FEW_CATEGORIES = 8, MOST_MIXED_CATEGORIES = 20, MOST_CATEGORIES = 256, MOST_NOTICES = 10 };

typedef enum ColumnRole { COLUMN_UNUSED, COLUMN_NUMBER, COLUMN_CATEGORY, COLUMN_TARGET } ColumnRole;

typedef struct Column {
    const char *name; /* distinct; its number from 1 where the header has none */
    bool unnamed;
    ColumnRole role;
    int position; /* of its value in an input */
    NameSet categories;
    LIST(int) positions;      /* of the categories in an input; -1 for one that the model doesn't know */
    bool has_plain_spellings; /* among its categories */
    const double *values;     /* of a column of numbers in memory */
    NumberText value_text;
    /* From the survey: */
    int64_t numbers, fractions, truths, words, garbled; /* garbled cells start as numbers do */
    int marks;                                          /* the decimal marks that its cells prove */
    bool beyond_bytes, has_bands, has_dates;
    double sums[2]; /* of its numbers, where the decimal mark is a point, and a comma */
} Column;

typedef struct Table {
    Opening *opening;
    const char *path;
    Rows *rows;             /* of a file */
    const tn_table *memory; /* or else this */
    int64_t next_row;       /* in `memory` */
    char **cells;           /* of that row */
    char separator;
    int64_t first_line; /* of the data; what is above is titles and the header */
    Row header;         /* no cells if there is none */
    const Row *sample;  /* the first rows of a file, from its top */
    int sample_count, titles;
    bool header_counts; /* it is 0, 1, 2 and so on */
    Column *columns;
    int width;
    NameTable column_of_name;
    int target; /* a column, or -1 */
    int marks;  /* of all the columns */
    int64_t row_count, notes, unseen;
    bool ambiguous;  /* a cell was, which is no reason to skip its row */
    int value_count; /* in an input */
} Table;

/* Finds the separator, the header and the width. */
tn_status table_find_layout(Table *table);
/* Says what was assumed about them. */
void table_report_layout(const Table *table);
/* Makes the columns, from the header and the width. */
void table_name_columns(Table *table);
/* Whether the first column's sampled cells are whole numbers or words that mostly differ, as the names of rows do. */
bool table_starts_with_names(const Table *table);
/* All that follows the layout. */
tn_status table_convert(Table *table);

/* Goes back to the first row of data. */
void table_restart(Table *table);
/* The next row of data, which has no cells at the end. With `report`, what is passed over is told in notices. */
tn_status table_next_row(Table *table, Row *row, bool report);
/* The same in memory, where a row's `line` is its index. */
Row table_next_row_in_memory(Table *table);
/* "PATH, line N" or its like, for a message. */
typedef struct TablePlace {
    char text[1024];
} TablePlace;
TablePlace table_place(const Table *table, int64_t line);

/* Counts the rows, and the kinds of cell in each column. */
tn_status table_survey(Table *table);
/* Finds the target, and the columns to leave out. The others are numbers for now. */
tn_status table_choose_columns(Table *table);
/* After the survey: decides which columns are categories, and where each goes in an input. */
tn_status table_place_columns(Table *table);

static inline const char *table_target_name(const Table *table) {
    return table->opening->options->target ? table->opening->options->target : "label";
}

#endif
