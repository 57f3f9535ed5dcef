/* The scores of a set, as eval and the summary of train show them. */
#ifndef TENON_CLI_COMMON_SCORES_H
#define TENON_CLI_COMMON_SCORES_H

#include "common/cli.h"

typedef struct SetScores {
    tn_metrics metrics;
    tn_class_counts *classes; /* the caller frees them */
    int64_t count;            /* of classes or labels; 0 for values */
} SetScores;

/* False with the context's error, or if memory lacks. */
bool measure_scores(tn_model *model, tn_data *data, int64_t batch, SetScores *scores);
/* Prints a row for each class, then the scores that go beyond accuracy and loss, and adds both to `summary`. */
void show_scores(Cli *cli, tn_model *model, const SetScores *scores, cJSON *summary);

#endif
