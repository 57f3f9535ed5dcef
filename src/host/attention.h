/* An OP_ATTENTION one row at a time, in double precision, for both the interpreter and the estimator. */
#ifndef TENON_HOST_ATTENTION_H
#define TENON_HOST_ATTENTION_H

#include "graph/attention.h"

enum { LONGEST_ROW = 256 };

/* Reads `count` elements of an input, which are neighbours. */
typedef void (*RowReader)(void *user, int input, int64_t position, int count, double *values);

typedef struct AttentionRow {
    double values[LONGEST_ROW];
    double squares[LONGEST_ROW]; /* of the terms that make up each value, summed */
} AttentionRow;

/* The elements of a row: a head's, or the logarithm's one or two. */
int attention_row_length(const Node *node);
void attention_row(const Node *node, int64_t number, RowReader read, void *user, AttentionRow *row);

#endif
