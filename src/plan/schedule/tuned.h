/* Problems and schedules as text: the lines of the shipped table, tuned.txt, and of the files that tuning writes. */
#ifndef TENON_PLAN_SCHEDULE_TUNED_H
#define TENON_PLAN_SCHEDULE_TUNED_H

#include "plan/target.h"

typedef struct TunedText {
    char text[128];
} TunedText;

/* Such as "bf16 bf16 forward 1x200704x64x576 along=kk window=9": the operands, their type in memory, and so on. */
TunedText problem_text(const GemmProblem *problem);
/* Such as "wgmma tile=128x64x64 part=64x64 stages=3 splits=1". */
TunedText schedule_text(const GemmSchedule *schedule);
/* These read the start of a text. */
bool problem_parse(const char *text, GemmProblem *problem);
bool schedule_parse(const char *text, const GemmProblem *problem, GemmSchedule *schedule);

/* The shipped table's schedule. */
bool tuned_lookup(const Card *card, const GemmProblem *problem, GemmSchedule *schedule);
bool tuned_has_card(const Card *card);

#endif
