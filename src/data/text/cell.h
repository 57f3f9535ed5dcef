/* Numbers as people and spreadsheets write them. */
#ifndef TENON_DATA_TEXT_CELL_H
#define TENON_DATA_TEXT_CELL_H

#include <stdbool.h>

typedef enum CellKind {
    CELL_MISSING, /* empty, or a mark such as "N/A" */
    CELL_TEXT,
    CELL_TRUTH, /* true, false, yes or no, as 1 or 0 */
    CELL_NUMBER
} CellKind;

/* Bits for the decimal marks that a number can be read with. */
enum { MARK_POINT = 1, MARK_COMMA = 2, MARK_EITHER = 3 };

typedef struct Cell {
    CellKind kind;
    int marks;
    double with_point, with_comma; /* they differ for "1,234" and "1.234" */
} Cell;

Cell cell_parse(const char *text);
/* The same where a number is expected: "about 12" is then 12, and "unknown" is missing. So is an infinity, as "#DIV/0!"
 * is. */
Cell cell_parse_quantity(const char *text);

typedef struct Measure {
    Cell number; /* of kind CELL_TEXT unless the text is a measure */
    char unit[24];
} Measure;
/* A number before its unit, or after a currency's code: "12 kg", "3,5cm", "USD 40". */
Measure measure_parse(const char *text);
/* What isn't finite is a missing value. */
Cell cell_of_number(double value);
/* Whether it is what a spreadsheet shows for a formula that failed, in any language: "#DIV/0!", "#WERT!", "Err:502". */
bool is_error_cell(const char *text);
/* Whether a text starts as a number does, such as "2O" and "1st". */
bool starts_as_number(const char *text);
/* Whether it is a range or a bound: "18-24", "3+", "<5". */
bool is_band(const char *text);
/* Whether it is a number and a short unit: "12 kg", "3.5cm". */
bool is_measure(const char *text);
/* Whether it starts with three numbers and two like marks: "2024-01-10", "1/2/24", "9:30:00". */
bool is_date(const char *text);

static inline bool cell_is_ambiguous(Cell cell) {
    return cell.marks == MARK_EITHER && cell.with_point != cell.with_comma;
}

/* The value of a cell that isn't ambiguous. */
static inline double cell_value(Cell cell) {
    return cell.marks & MARK_POINT ? cell.with_point : cell.with_comma;
}

#endif
