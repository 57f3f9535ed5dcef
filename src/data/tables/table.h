/* A table being read. Its layout is guessed from the first rows; one pass then surveys the columns, and another
 * converts them. */
#ifndef TENON_DATA_TABLES_TABLE_H
#define TENON_DATA_TABLES_TABLE_H

#include "base/names.h"
#include "base/number.h"
#include "data/pictures/image_search.h"
#include "data/text/cell.h"
#include "data/text/rows.h"
#include "data/text/strings.h"

/* A column that has numbers too is more likely to be numbers with mistakes, so it may have fewer. */
enum { FEW_CATEGORIES = 8, MOST_MIXED_CATEGORIES = 20, MOST_CATEGORIES = 256, MOST_NOTICES = 10 };
enum { MOST_EMBEDDED_CATEGORIES = 1 << 16 };

typedef enum ColumnRole {
    COLUMN_UNUSED,
    COLUMN_NUMBER,
    COLUMN_CATEGORY,
    COLUMN_EMBEDDED,
    COLUMN_DATE,
    COLUMN_TARGET
} ColumnRole;

/* Inputs that are worked out from a column, and are called "COLUMN:KIND". A date has one of the three kinds of days,
 * which records the order that it was written in. */
typedef enum Derived {
    DERIVED_BLANK,
    DERIVED_EMBEDDING,
    DERIVED_DAYS,
    DERIVED_DAYS_DMY,
    DERIVED_DAYS_MDY,
    DERIVED_YEAR_SINE,
    DERIVED_YEAR_COSINE,
    DERIVED_WEEK_SINE,
    DERIVED_WEEK_COSINE,
    DERIVED_DAY_SINE,
    DERIVED_DAY_COSINE,
    DERIVED_COUNT
} Derived;

typedef struct Column {
    const char *name; /* distinct; its number from 1 where the header has none */
    bool unnamed, is_kept;
    bool may_hold_ids; /* its whole numbers are counted as words are */
    ColumnRole role;
    const char *unit;           /* that all its numbers have, or NULL */
    int position;               /* of its value in an input */
    int derived[DERIVED_COUNT]; /* their positions plus 1; 0 for those that it lacks */
    NameSet categories;
    LIST(int) positions; /* of the categories in an input or an embedding; -1 for one that the model doesn't know */
    int embedded_words;
    bool has_plain_spellings; /* among its categories */
    const double *values;     /* of a column of numbers in memory */
    NumberText value_text;
    /* From the survey: */
    int64_t numbers, fractions, truths, words, garbled; /* garbled cells start as numbers do */
    int marks;                                          /* the decimal marks that its cells prove */
    int64_t filled, dates, times;                       /* the last without a date */
    int64_t numbered_days;                              /* numbers that may stand for dates */
    int64_t guesses, gaps;                              /* among the words and garbled cells: see cell_parse_quantity */
    int64_t measures;                                   /* cells with the unit of the first that has one */
    int measure_marks;
    Measure first_measure;
    int orders;       /* of day and month, that its cells prove */
    LIST(int) counts; /* of the words among its categories */
    bool beyond_bytes, has_bands, has_dates, has_times;
    double sums[2]; /* of its numbers, where the decimal mark is a point, and a comma */
    /* From the conversion: */
    int64_t blanks, steps_of_one;
    double last_value;
    bool told_of_reading;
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
    bool has_units;     /* in the row under the header */
    bool header_counts; /* it is 0, 1, 2 and so on */
    Column *columns;
    int width;
    NameTable column_of_name;
    int target; /* a column, or -1; the first of `targets` */
    LIST(int) targets, kept;
    int marks; /* of all the columns */
    int64_t row_count, notes, unseen;
    bool ambiguous;      /* a cell was, which is no reason to skip its row */
    int value_count;     /* in an input */
    ImageSearch *images; /* NULL unless the inputs are the files that `image_column` names */
    int image_column;
    const char *guessed_target; /* of such a table, where none was given and no column is called "label" */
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

/* After the layout: finds out whether a column names images, and then corrects the header. */
void table_find_images(Table *table);
/* After choosing the columns of such a table. */
void table_leave_out_inputs(Table *table);
tn_status table_has_tags(Table *table, bool *has_tags);
/* The path is in the source's arena. */
tn_status table_read_image(Table *table, Row row, const char **path);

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
/* The column with this name, in any case, or with this number: from 1, or from -1 at the end. -1 if there is none. */
int table_find_column(const Table *table, const char *name);
/* Finds the target, and the columns to leave out. The others are numbers for now. */
tn_status table_choose_columns(Table *table);
/* After the survey: decides which columns are categories, and where each goes in an input. */
tn_status table_place_columns(Table *table);

/* "customer_id", "Order No", "PassengerId" and "ZIP", but not "paid". */
bool is_name_of_id(const char *name);
/* "order_date" and "Date of birth", but not "updates". */
bool is_name_of_date(const char *name);
/* After the conversion: tells of blanks and IDs, and leaves an account of the columns in the source. */
void table_describe_columns(Table *table);

/* Fills one example's input. A blank number or date gives NaN. */
tn_status table_read_inputs(Table *table, Row row, float *values);
tn_status table_read_number(Table *table, Row row, int index, double *value);
/* Fails, naming the cell. */
tn_status table_bad_cell(const Table *table, Row row, int index, const char *problem);
/* What the user says, else what the column proves, else what the model was trained on; 0 if none tells. */
int table_date_order(const Table *table, const Column *column);

static inline const char *cell_text(Row row, int column) {
    return column < row.count ? row.cells[column] : "";
}

static inline bool holds_numeric_ids(const Column *column) {
    return column->may_hold_ids && column->numbers == column->filled && column->fractions == 0;
}

static inline const char *table_target_name(const Table *table) {
    const char *given = table->opening->options->target;
    return given ? given : table->guessed_target ? table->guessed_target : "label";
}

#endif
