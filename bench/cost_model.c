/* Lets fit_costs.py call the planner's own cost model, so that there is only one. */
#include "plan/schedule/cost.h"
#include "plan/schedule/tuned.h"

#include <string.h>

TN_API double predict_cycles(const double *values, const char *card, int compute_units, const char *problem_line,
                             const char *schedule_line);

/* `values` are in the order of coefficients.inc. Gives 0 for a line that this version doesn't understand. */
double predict_cycles(const double *values, const char *card, int compute_units, const char *problem_line,
                      const char *schedule_line) {
    Coefficients coefficients;
    GemmProblem problem;
    GemmSchedule schedule;
    if (!card_find(card) || compute_units < 1 || !problem_parse(problem_line, &problem) ||
        !schedule_parse(schedule_line, &problem, &schedule) || !card_rate(card_find(card), schedule.instruction))
        return 0;
    memcpy(&coefficients, values, sizeof coefficients);
    Target target = target_of_card(card_find(card));
    target.compute_units = compute_units;
    return kernel_cycles(&coefficients, &target, &problem, &schedule);
}
