/* How well a model does on a set. */
#ifndef TENON_TRAIN_SCORING_SCORES_H
#define TENON_TRAIN_SCORING_SCORES_H

#include "train/scoring/inference.h"

#include <math.h>

enum { MAX_MISTAKES = 24, MAX_CONFUSION_CLASSES = 40, MAX_ANSWERS = 1 << 22 };

/* All fields here are doubles, so that ranks can add their scores up. */
typedef struct Mistake {
    double loss; /* 0 in an unused entry */
    double example;
    double target, predicted; /* classes, or the first values */
    double probability;       /* of the predicted class */
} Mistake;

typedef struct ClassTally {
    double examples, predicted, right;
} ClassTally;

typedef struct Totals {
    double examples, loss, right, absolute_error;
    double weight;    /* of the examples */
    double fractions; /* targets other than 0 and 1 */
} Totals;

/* Of one output's targets, and of its errors. */
typedef struct Moments {
    double sum, squares, squared_error;
} Moments;

/* One output for one example. The target of a class is 0 or 1. */
typedef struct Answer {
    float predicted, target;
} Answer;

typedef struct Scores {
    Arena arena;
    int64_t outputs;
    bool has_classes, has_labels;
    Ending ending;
    Totals totals;
    /* Set by the caller, and kept: NULL, or one for each class, or for each label's absence and presence. */
    const double *weights;
    ClassTally *classes; /* or labels */
    Moments *moments;
    Answer *answers;       /* [example][output]; NULL if there are too many */
    double *confusion;     /* [target][predicted]; NULL if there are too many classes */
    Mistake *mistakes;     /* the worst MAX_MISTAKES come first */
    Mistake *own_mistakes; /* this rank's part of them, while they are collected */
} Scores;

/* Replaces `scores`, which starts as {0}, with those over all ranks. */
tn_status scores_measure(Scores *scores, Inference *inference, tn_group *group);
/* All but the AUC, which takes a sort. */
tn_metrics scores_metrics(const Scores *scores);
double scores_auc(const Scores *scores);
void scores_free(Scores *scores);

/* Whether there are classes, or labels: sigmoids with targets of 0 and 1. */
static inline bool scores_have_tallies(const Scores *scores) {
    return scores->has_classes || (scores->ending == ENDING_SIGMOID && scores->totals.fractions == 0);
}

/* NaN for a class that neither occurs nor is predicted. */
static inline double tally_f1(ClassTally tally) {
    return tally.examples + tally.predicted > 0 ? 2 * tally.right / (tally.examples + tally.predicted) : NAN;
}

#endif
