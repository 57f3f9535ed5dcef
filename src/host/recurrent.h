/* An OP_RECURRENT one cell at a time, in double precision, for both the interpreter and the estimator. */
#ifndef TENON_HOST_RECURRENT_H
#define TENON_HOST_RECURRENT_H

#include "graph/recurrent.h"

/* Where a cell's numbers come from: the node's inputs, and what earlier steps have left in a part of its results. */
typedef struct LoopReader {
    double (*input)(void *user, int input, int64_t position);
    double (*result)(void *user, LoopPart part, int64_t position);
    void *user;
} LoopReader;

/* An element of any part but the progress. Each follows from the step before it alone. */
double loop_element(const Node *node, LoopPart part, int64_t position, const LoopReader *reader);

#endif
