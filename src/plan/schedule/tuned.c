#include "plan/schedule/tuned.h"

#include "base/integer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

extern const char skeleton_tuned[];

static const char *const passes[] = {"input-gradient", "weight-gradient", "forward"};

TunedText problem_text(const GemmProblem *p) {
    TunedText line;
    snprintf(line.text, sizeof line.text,
             "%s %s %s %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " along=%c%c window=%d",
             operands_name((Operands)p->operands), tn_dtype_name((tn_dtype)p->type), passes[p->role], p->groups,
             p->rows, p->columns, p->depth, p->a_along_k ? 'k' : 'm', p->b_along_k ? 'k' : 'n', p->window_size);
    return line;
}

TunedText schedule_text(const GemmSchedule *s) {
    TunedText line;
    int length =
        snprintf(line.text, sizeof line.text, "%s tile=%dx%dx%d part=%dx%d stages=%d splits=%d", s->instruction->name,
                 s->tile_m, s->tile_n, s->tile_k, s->part_m, s->part_n, s->stages, s->splits);
    if (s->producers)
        snprintf(line.text + length, sizeof line.text - (size_t)length, " producers=%d", s->producers);
    return line;
}

bool problem_parse(const char *text, GemmProblem *p) {
    char operands[8], type[8], pass[24], a, b;
    *p = (GemmProblem){0};
    if (sscanf(text, "%7s %7s %23s %" SCNd64 "x%" SCNd64 "x%" SCNd64 "x%" SCNd64 " along=%c%c window=%" SCNd32,
               operands, type, pass, &p->groups, &p->rows, &p->columns, &p->depth, &a, &b, &p->window_size) != 10)
        return false;
    p->a_along_k = a == 'k';
    p->b_along_k = b == 'k';
    while (p->operands < OPERANDS_COUNT && strcmp(operands, operands_name((Operands)p->operands)) != 0)
        p->operands++;
    while (p->type <= TN_BF16 && strcmp(type, tn_dtype_name((tn_dtype)p->type)) != 0)
        p->type++;
    while (p->role < COUNT_OF(passes) && strcmp(pass, passes[p->role]) != 0)
        p->role++;
    return p->operands < OPERANDS_COUNT && p->type <= TN_BF16 && p->role < COUNT_OF(passes) &&
           min64(min64(min64(p->groups, p->rows), min64(p->columns, p->depth)), p->window_size) > 0;
}

bool schedule_parse(const char *text, const GemmProblem *problem, GemmSchedule *s) {
    char name[16];
    s->producers = 0;
    if (sscanf(text, "%15s tile=%4dx%4dx%4d part=%4dx%4d stages=%1d splits=%6d producers=%1d", name, &s->tile_m,
               &s->tile_n, &s->tile_k, &s->part_m, &s->part_n, &s->stages, &s->splits, &s->producers) < 8)
        return false;
    s->instruction = instruction_find(name, (Operands)problem->operands);
    s->instruction = s->instruction ? s->instruction : instruction_find(name, OPERANDS_PLAIN);
    return s->instruction && min64(min64(s->part_m, s->part_n), min64(s->tile_k, min64(s->stages, s->splits))) > 0 &&
           s->tile_m >= s->part_m && s->tile_m % s->part_m == 0 && s->tile_n >= s->part_n && s->tile_n % s->part_n == 0;
}

bool tuned_lookup(const Card *card, const GemmProblem *problem, GemmSchedule *schedule) {
    char key[sizeof(TunedText) + 32];
    int length = snprintf(key, sizeof key, "\n%s %s : ", card->name, problem_text(problem).text);
    const char *line = strstr(skeleton_tuned, key);
    return line && schedule_parse(line + length, problem, schedule);
}

bool tuned_has_card(const Card *card) {
    char key[32];
    snprintf(key, sizeof key, "\n%s ", card->name);
    return strstr(skeleton_tuned, key);
}
