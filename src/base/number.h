/* Numbers to and from text, with a decimal point whatever the process's locale. */
#ifndef TENON_BASE_NUMBER_H
#define TENON_BASE_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These read a number from the start of `length` bytes, and give the bytes taken: 0 if there is no number. They skip no
 * spaces. A real is decimal, with optional sign, fraction and exponent, or "inf", "infinity" or "nan" in any case; one
 * that is too large reads as infinite. An integer that doesn't fit is no number. At most 2,047 bytes are read. */
size_t number_scan(const char *text, size_t length, double *value);
size_t integer_scan(const char *text, size_t length, int64_t *value);
/* Whether the whole string is such a number. */
bool number_parse(const char *text, double *value);
bool integer_parse(const char *text, int64_t *value);

/* Use as number_text(x).text, within one expression. What isn't finite is "nan", "inf" or "-inf". */
typedef struct NumberText {
    char text[48];
} NumberText;
/* Few digits that read back as the same double, or float: "0.1", "3", "1e-08". */
NumberText number_text(double value);
NumberText float_text(float value);
/* As "%.*f", up to 20 decimals; from 1e21 on, with an exponent. */
NumberText number_fixed(double value, int decimals);
/* As "%.*g", up to 17 digits. */
NumberText number_rounded(double value, int digits);

#endif
