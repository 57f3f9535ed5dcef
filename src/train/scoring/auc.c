/* The area under the ROC curve: the chance that an example of a class scores higher for it than another does. */
#include "train/scoring/scores.h"

#include <math.h>
#include <stdlib.h>

static int compare_answers(const void *a, const void *b) {
    float x = ((const Answer *)a)->predicted, y = ((const Answer *)b)->predicted;
    return (x > y) - (x < y);
}

/* Ties count half. NaN unless both sides have examples. */
static double area(Answer *answers, int64_t count) {
    double positives = 0, negatives = 0, wins = 0;
    qsort(answers, (size_t)count, sizeof *answers, compare_answers);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        double tied = 0;
        for (; end < count && compare_answers(&answers[first], &answers[end]) == 0; end++)
            tied += answers[end].target;
        double others = (double)(end - first) - tied;
        wins += tied * (negatives + others / 2);
        positives += tied;
        negatives += others;
    }
    return positives > 0 && negatives > 0 ? wins / (positives * negatives) : NAN;
}

double scores_auc(const Scores *scores) {
    int64_t count = (int64_t)scores->totals.examples, known = 0;
    bool applies = scores->answers && scores_have_tallies(scores) && isfinite(scores->totals.loss);
    Answer *column = applies ? calloc((size_t)count, sizeof *column) : NULL;
    double sum = 0;
    /* Of two classes, the second tells all. */
    for (int64_t k = scores->has_classes && scores->outputs == 2; column && k < scores->outputs; k++) {
        for (int64_t i = 0; i < count; i++)
            column[i] = scores->answers[i * scores->outputs + k];
        double own = area(column, count);
        known += !isnan(own);
        sum += isnan(own) ? 0 : own;
    }
    free(column);
    return known ? sum / (double)known : NAN;
}
