/* Rewrites assignments so that one plan serves other numbers and lengths too. The result is an ordinary graph, which
 * computes what the given one does: its numbers are read from arrays, its arrays are padded to their bounds, and each
 * operation that combines positions first masks the padding. So the planner, the kernels and their checks need to know
 * nothing of run-time lengths. */
#ifndef TENON_GRAPH_GENERALISE_H
#define TENON_GRAPH_GENERALISE_H

#include "graph/bounds.h"

/* What the bounds' `values` must hold. It has the arena's lifetime. */
typedef LIST(int32_t) RunTimeValues;
RunTimeValues run_time_values(const Bounds *bounds, const History *history, const Structure *structure);

/* `stand_ins` go with the structure's numbers: each is NULL, or an array of one element that replaces it. `stored`
 * receives what stands for each of the structure's stored nodes. That is the node itself, or one without storage that
 * has `is_padded`. The graph holds the new nodes. Gives false on failure. */
bool generalise(const Bounds *bounds, const Structure *structure, Node *const *stand_ins, Assignment *assignments,
                int count, Node **stored);

#endif
