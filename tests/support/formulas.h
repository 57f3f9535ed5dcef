/* Seeded random formulas that cover every primitive. One list drives the tests of values, gradients and fusion. */
#ifndef TENON_TESTS_FORMULAS_H
#define TENON_TESTS_FORMULAS_H

#include "support/support.h"
#include "tenon/tenon.h"

enum { MOST_FORMULA_INPUTS = 16 };

typedef struct Formula {
    tn_context *context;
    uint64_t random;
    tn_dtype type;
    bool short_fractions; /* inputs that every precision holds exactly */
    int scale;            /* 1 for the smallest sizes; lengths grow with it */
    int growth;           /* above 0: about half of the lengths are this much longer, in the same formula */
    int input_count;
    tn_array *inputs[MOST_FORMULA_INPUTS];
    tn_array *value, *loss; /* the loss is a random weighted sum of the value */
} Formula;

typedef struct FormulaKind {
    const char *name;
    tn_array *(*build)(Formula *formula);
} FormulaKind;

extern const FormulaKind formula_kinds[];
extern const int formula_kind_count;

/* A new random input between -1 and 1, by which the loss is differentiated. */
tn_array *formula_input(Formula *f, tn_dims shape);
/* Fills in the inputs, the value and the loss. Equal settings give equal formulas on any context. */
void formula_build(Formula *formula, const FormulaKind *kind);

/* The elements as doubles, which the caller frees. */
double *read_doubles(tn_array *x);

/* Builds a formula on the host and on a device, and compares its value and gradients, each within `tolerance` of its
 * largest element. Fails if a kernel fell back. */
void formula_compare(const FormulaKind *kind, Formula settings, tn_context *device, double tolerance);

/* How many seeds a test tries: `usual`, or $TENON_TEST_SEEDS. */
int formula_seeds(int usual);

#endif
