/* A text file as rows of cells in UTF-8, whatever its encoding and line ends. */
#ifndef TENON_DATA_TEXT_ROWS_H
#define TENON_DATA_TEXT_ROWS_H

#include "data/source/source.h"

#ifdef TN_FUZZING
/* Limits that short inputs reach, and whose buffers are quick to allocate. */
enum { ROWS_MAX_BYTES = 1 << 10, ROWS_MAX_CELLS = 1 << 7 };
#else
enum { ROWS_MAX_BYTES = 8 << 20, ROWS_MAX_CELLS = 1 << 18 };
#endif

/* Cells are unquoted and trimmed, and last until the next row. Empty cells at the end are left out. */
typedef struct Row {
    char **cells;
    int count;
    int64_t line; /* where it starts, from 1 */
} Row;

/* It lasts as long as its opening. */
typedef struct Rows Rows;

/* At first there is no separator: each line is one cell, and quotes mean nothing. */
tn_status rows_open(Opening *opening, const char *path, Rows **result);
/* Starts again from the top. A space as the separator stands for any run of spaces and tabs. */
void rows_restart(Rows *rows, char separator);
/* Reads the next row that isn't empty. At the end, the row has no cells. */
tn_status rows_next(Rows *rows, Row *row);
/* The encoding of what was read so far, unless it is certain. */
const char *rows_guessed_encoding(const Rows *rows);

#endif
