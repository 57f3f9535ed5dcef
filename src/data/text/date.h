/* Dates as people and spreadsheets write them. */
#ifndef TENON_DATA_TEXT_DATE_H
#define TENON_DATA_TEXT_DATE_H

/* Bits for the orders that a date can be read in. One that starts with its year, or names its month, has both. */
enum { ORDER_DAY_FIRST = 1, ORDER_MONTH_FIRST = 2, ORDER_EITHER = 3 };

typedef struct Date {
    int orders;                    /* 0 if the text is no date */
    double day_first, month_first; /* days since 1970, with the time as a fraction; they differ for "1/2/2024" */
} Date;

/* Reads such as "2024-01-31", "31.1.24", "1/31/2024 9:30 PM", "31-Jan-24", "January 31, 2024" and "2024-01". A time
 * zone is passed over, since it is the local time that tells a morning from a night. */
Date date_parse(const char *text);
/* The days since 1970 that a spreadsheet's serial number from 1927 to 2119 stands for, or such as 20240131; else NaN.
 */
double date_of_number(double number);
/* The part of a day that such as "9:30" or "9:30:15 PM" stands for; NaN for any other text. */
double time_parse(const char *text);

#endif
