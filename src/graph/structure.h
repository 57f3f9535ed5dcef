/* What two sets of assignments must share for one plan to serve both: everything but which arrays are stored in them,
 * and their numbers. A number is a constant's value, or where a slice or a padding starts. */
#ifndef TENON_GRAPH_STRUCTURE_H
#define TENON_GRAPH_STRUCTURE_H

#include "graph/node.h"

typedef struct Structure {
    uint64_t key[2];
    NodeList order;           /* oldest first; each node's `place` is its position, until the next walk */
    NodeList stored, numbers; /* in an order that follows from the structure alone */
} Structure;

/* The arenas have an escape. */
Structure structure_of(Arena *arena, const Assignment *assignments, int count);

Scalar number_of(const Node *node);
/* The type of a stored array that can hold it. */
tn_dtype number_type(const Node *node);

/* Rewrites the assignments so that each number with a stand-in, which is an array of one element, is read from that.
 * `stand_ins` go with the structure's numbers, and may be NULL. The graph holds the new nodes. Gives false on failure.
 */
bool replace_numbers(Arena *arena, const Structure *structure, Node *const *stand_ins, Assignment *assignments,
                     int count);

#endif
