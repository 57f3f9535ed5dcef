/* Numbers as files store them. */
#ifndef TENON_DATA_SOURCE_ELEMENT_H
#define TENON_DATA_SOURCE_ELEMENT_H

#include "tenon/array.h"

typedef enum ElementKind {
    ELEMENT_UNSIGNED,
    ELEMENT_SIGNED,
    ELEMENT_REAL,
    ELEMENT_BOOL,
    ELEMENT_BYTES, /* text padded with zeros */
    ELEMENT_UTF32  /* likewise */
} ElementKind;

typedef struct Element {
    ElementKind kind;
    int size;
    bool big_endian;
} Element;

static inline bool element_is_byte(Element element) {
    return element.size == 1 && (element.kind == ELEMENT_UNSIGNED || element.kind == ELEMENT_BOOL);
}

static inline bool element_is_text(Element element) {
    return element.kind == ELEMENT_BYTES || element.kind == ELEMENT_UTF32;
}

double element_value(Element element, const unsigned char *bytes);
/* The number's own type, or the next wider one that Tenon has. */
tn_dtype element_type(Element element);

/* Writes the elements of `shape` in row-major order as `dtype`, which is TN_F32 or has room for them. `strides` says
 * how many elements apart the neighbours on each axis lie in `from`. Returns false if an integer doesn't fit. */
bool elements_convert(Element element, const unsigned char *from, tn_dims shape, tn_dims strides, tn_dtype dtype,
                      void *to);

/* The strides of a shape stored with its last axis fastest, or with `column_major` its first. */
tn_dims dense_strides(tn_dims shape, bool column_major);

/* Whether the element is stored as this machine stores `dtype`. */
bool element_is_native(Element element, tn_dtype dtype);
bool machine_is_big_endian(void);

#endif
