/* A model of the time that work takes, in cycles. It need only rank the ways to do one piece of work. */
#ifndef TENON_PLAN_SCHEDULE_COST_H
#define TENON_PLAN_SCHEDULE_COST_H

#include "plan/target.h"

typedef struct Coefficients {
#define COEFFICIENT(name, value, meaning) double name;
#include "plan/schedule/coefficients.inc"
#undef COEFFICIENT
} Coefficients;

extern const Coefficients fitted_coefficients;

/* The product's own kernel. */
double kernel_cycles(const Coefficients *c, const Target *target, const GemmProblem *problem,
                     const GemmSchedule *schedule);
/* That, and adding up the parts of K. */
double product_cycles(const Coefficients *c, const Target *target, const GemmProblem *problem,
                      const GemmSchedule *schedule);
/* A launch that does little but move these bytes. */
double pass_cycles(const Coefficients *c, const Target *target, double bytes);

#endif
