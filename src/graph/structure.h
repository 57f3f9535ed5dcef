/* What two sets of assignments must share for one plan to serve both. Which arrays are stored in them never matters.
 * Their numbers and lengths may differ too, at the price of a more general plan. A number is a constant's value, or
 * where a slice or a padding starts. */
#ifndef TENON_GRAPH_STRUCTURE_H
#define TENON_GRAPH_STRUCTURE_H

#include "base/hash.h"
#include "graph/node.h"

typedef struct Key {
    uint64_t words[2];
} Key;

static inline void key_add(Key *key, uint64_t word) {
    key->words[0] = hash_mix(key->words[0], word);
    key->words[1] = hash_mix(key->words[1], ~word);
}
static inline bool keys_equal(Key a, Key b) {
    return a.words[0] == b.words[0] && a.words[1] == b.words[1];
}

typedef struct Structure {
    Key skeleton;                    /* of all but the lengths and numbers */
    Key key;                         /* of all but the numbers */
    NodeList order;                  /* oldest first; each node's `place` is its position, until the next walk */
    NodeList nodes, stored, numbers; /* in an order that follows from the skeleton alone */
    int axes;                        /* of all nodes */
} Structure;

/* The arena has an escape. */
NodeList assignments_order(Arena *arena, const Assignment *assignments, int count);
Structure structure_of(Arena *arena, const Assignment *assignments, int count);

Scalar number_of(const Node *node);
/* The type of a stored array that can hold it. */
tn_dtype number_type(const Node *node);

#endif
