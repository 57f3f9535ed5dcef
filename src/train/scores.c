#include "train/scores.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

/* Keeps the list sorted, worst first. */
static void note_mistake(Mistake *worst, Mistake mistake) {
    int place = MAX_MISTAKES;
    while (place > 0 && mistake.loss > worst[place - 1].loss)
        place--;
    if (place == MAX_MISTAKES)
        return;
    memmove(worst + place + 1, worst + place, (size_t)(MAX_MISTAKES - 1 - place) * sizeof *worst);
    worst[place] = mistake;
}

static bool score_classes(int64_t example, float *logits, const void *target, void *user) {
    Scores *scores = user;
    int64_t label = *(const int32_t *)target, predicted = 0;
    for (int64_t i = 1; i < scores->outputs; i++)
        predicted = logits[i] > logits[predicted] ? i : predicted;
    double loss = probabilities_in_place(scores->ending, logits, scores->outputs, label);
    scores->totals.examples++;
    scores->totals.loss += loss;
    scores->totals.right += predicted == label;
    scores->classes[label].examples++;
    scores->classes[label].right += predicted == label;
    scores->classes[predicted].predicted++;
    if (scores->confusion)
        scores->confusion[label * scores->outputs + predicted]++;
    if (predicted != label)
        note_mistake(scores->own_mistakes,
                     (Mistake){loss, (double)example, (double)label, (double)predicted, logits[predicted]});
    return true;
}

static bool score_values(int64_t example, float *outputs, const void *target, void *user) {
    Scores *scores = user;
    const float *values = target;
    double loss = 0;
    for (int64_t i = 0; i < scores->outputs; i++) {
        double error = (double)outputs[i] - values[i];
        loss += error * error / (double)scores->outputs;
        scores->totals.absolute_error += fabs(error) / (double)scores->outputs;
    }
    scores->totals.examples++;
    scores->totals.loss += loss;
    note_mistake(scores->own_mistakes, (Mistake){loss, (double)example, values[0], outputs[0], NAN});
    return true;
}

static void sum_doubles(tn_group *group, void *items, int64_t count, size_t size, Error *error) {
    if (items && !error->status)
        group_sum(group, items, count * (int64_t)(size / sizeof(double)), TN_F64, error);
}

static tn_status add_up_ranks(Scores *scores, tn_group *group, Error *error) {
    int64_t mistakes = (int64_t)tn_group_size(group) * MAX_MISTAKES;
    sum_doubles(group, &scores->totals, 1, sizeof scores->totals, error);
    sum_doubles(group, scores->classes, scores->outputs, sizeof(ClassTally), error);
    sum_doubles(group, scores->confusion, scores->outputs * scores->outputs, sizeof(double), error);
    sum_doubles(group, scores->mistakes, mistakes, sizeof(Mistake), error);
    for (int64_t i = MAX_MISTAKES; i < mistakes; i++)
        note_mistake(scores->mistakes, scores->mistakes[i]);
    return error->status;
}

tn_status scores_measure(Scores *scores, Inference *inference, tn_group *group) {
    Error *error = model_error(inference->model);
    int64_t outputs = inference->outputs;
    scores_free(scores);
    scores->outputs = outputs;
    scores->ending = inference->ending;
    scores->has_classes = inference->model->target_kind == TN_TARGET_CLASS;
    bool has_confusion = scores->has_classes && outputs <= MAX_CONFUSION_CLASSES;
    scores->classes = ARENA_NEW(&scores->arena, ClassTally, outputs);
    scores->confusion = has_confusion ? ARENA_NEW(&scores->arena, double, (outputs * outputs)) : NULL;
    scores->mistakes = ARENA_NEW(&scores->arena, Mistake, (int64_t)tn_group_size(group) * MAX_MISTAKES);
    if (!scores->classes || !scores->mistakes || (has_confusion && !scores->confusion))
        return error_out_of_memory(error);
    scores->own_mistakes = scores->mistakes + (int64_t)tn_group_rank(group) * MAX_MISTAKES;
    if (inference_run(inference, scores->has_classes ? score_classes : score_values, scores))
        return error->status;
    return add_up_ranks(scores, group, error);
}

tn_metrics scores_metrics(const Scores *scores) {
    Totals totals = scores->totals;
    return (tn_metrics){.size = sizeof(tn_metrics),
                        .examples = (int64_t)totals.examples,
                        .loss = totals.loss / totals.examples,
                        .accuracy = scores->has_classes ? totals.right / totals.examples : NAN,
                        .absolute_error = scores->has_classes ? NAN : totals.absolute_error / totals.examples};
}

void scores_free(Scores *scores) {
    arena_free(&scores->arena);
    *scores = (Scores){0};
}

static void hand_over_scores(const Scores *scores, tn_metrics *metrics, tn_class_counts *classes, int64_t room) {
    tn_metrics measured = scores_metrics(scores);
    measured.size = metrics->size;
    memcpy(metrics, &measured, (size_t)min64((int64_t)metrics->size, sizeof measured));
    for (int64_t i = 0; classes && i < room; i++) {
        ClassTally tally = scores->classes[scores->outputs - room + i];
        classes[i] = (tn_class_counts){(int64_t)tally.examples, (int64_t)tally.predicted, (int64_t)tally.right};
    }
}

tn_status tn_evaluate(tn_model *model, tn_data *data, int64_t batch, tn_metrics *metrics, tn_class_counts *classes) {
    if (!model_and_data_are_usable(model, data))
        return model ? tn_error(model->context) : TN_ERROR_ARGUMENT;
    if (!metrics || metrics->size < sizeof metrics->size)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "tn_evaluate needs a tn_metrics with its `size` set");
    Inference inference;
    Scores scores = {0};
    if (!inference_open(&inference, model, data, batch, NULL, true) && !scores_measure(&scores, &inference, NULL)) {
        hand_over_scores(&scores, metrics, classes, classes ? tn_model_build(model) : 0);
        if (isnan(scores.totals.loss))
            error_set(model_error(model), TN_ERROR_NUMERIC,
                      "the model's outputs are NaN: its weights or the data hold values that aren't finite");
    }
    inference_close(&inference);
    scores_free(&scores);
    return tn_error(model->context);
}
