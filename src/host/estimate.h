/* Single elements of a planned graph, each with a bound on how far a correct kernel may stray from it. */
#ifndef TENON_HOST_ESTIMATE_H
#define TENON_HOST_ESTIMATE_H

#include "host/attention.h"
#include "host/recurrent.h"

typedef struct Estimate {
    Scalar value;
    double error; /* infinite if rounding could change the result at will, as at a comparison that is too close */
} Estimate;

/* Gives true, and the element, for a node that is an input. */
typedef bool (*EstimateLookup)(const Node *node, int64_t position, Scalar *value, void *user);

typedef struct Estimator {
    EstimateLookup lookup;
    /* What the kernel has left in a part of a loop's results. A loop is checked step by step, as errors grow in it. */
    double (*result)(void *user, LoopPart part, int64_t position);
    void *user;
    tn_dtype operand_type; /* that a loop rounds its weights to */
    int64_t ticket;        /* of the launch */
    int f16_terms;         /* of a product, that are summed in f16 at a time; or 0 */
    bool approximates;     /* functions may have the errors of kernels/fast_math.cl */
    int64_t work;          /* nodes visited so far */
    double share_error;    /* of attention's shares, relative, as they enter their second product */
    struct {
        const Node *node;
        int64_t number;
        AttentionRow row;
    } attended;
    struct Recent {
        const Node *node;
        int64_t position;
        Estimate estimate;
    } recent[256];
} Estimator;

Estimate host_estimate(Estimator *estimator, const Node *node, int64_t position);

/* The largest relative error of rounding to a real type. */
double rounding_error(tn_dtype type);

#endif
