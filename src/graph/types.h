/* The traits of each element type. */
#ifndef TENON_GRAPH_TYPES_H
#define TENON_GRAPH_TYPES_H

#include "tenon/array.h"

enum { TYPE_COUNT = TN_BOOL + 1 };

typedef struct TypeTraits {
    const char *name;
    size_t bytes;
    bool is_real;
    int rank;                /* of two types, operations take the higher */
    double rounding_error;   /* relative; for integers, that of the f32 that they turn into */
    const char *in_memory;   /* OpenCL C's name for an element in a buffer, */
    const char *in_register; /* and for what it is computed as */
} TypeTraits;

extern const TypeTraits type_traits[TYPE_COUNT];

static inline bool type_is_real(tn_dtype type) {
    return (unsigned)type < TYPE_COUNT && type_traits[type].is_real;
}
static inline bool type_is_half(tn_dtype type) {
    return type_is_real(type) && type_traits[type].bytes == 2;
}

#endif
