/* How well a model does on a set. */
#ifndef TENON_TRAIN_SCORES_H
#define TENON_TRAIN_SCORES_H

#include "train/inference.h"

enum { MAX_MISTAKES = 24, MAX_CONFUSION_CLASSES = 40 };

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
} Totals;

typedef struct Scores {
    Arena arena;
    int64_t outputs;
    bool has_classes;
    Ending ending;
    Totals totals;
    ClassTally *classes;
    double *confusion;     /* [target][predicted]; NULL if there are too many classes */
    Mistake *mistakes;     /* the worst MAX_MISTAKES come first */
    Mistake *own_mistakes; /* this rank's part of them, while they are collected */
} Scores;

/* Replaces `scores`, which starts as {0}, with those over all ranks. */
tn_status scores_measure(Scores *scores, Inference *inference, tn_group *group);
tn_metrics scores_metrics(const Scores *scores);
void scores_free(Scores *scores);

#endif
