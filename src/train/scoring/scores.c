#include "train/scoring/scores.h"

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
    double weight = scores->weights ? scores->weights[label] : 1;
    scores->totals.weight += weight;
    scores->totals.loss += weight * loss;
    for (int64_t i = 0; scores->answers && i < scores->outputs; i++)
        scores->answers[example * scores->outputs + i] = (Answer){logits[i], (float)(i == label)};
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
        double against = values[i] == 1 ? -outputs[i] : outputs[i];
        if (scores->has_labels)
            outputs[i] = (float)(1 / (1 + exp(-(double)outputs[i])));
        double error = (double)outputs[i] - values[i];
        double term = scores->has_labels ? fmax(against, 0) + log1p(exp(-fabs(against))) : error * error;
        bool present = values[i] == 1, predicted = outputs[i] >= 0.5F;
        loss += (scores->weights ? scores->weights[2 * i + present] : 1) * term / (double)scores->outputs;
        scores->moments[i].sum += values[i];
        scores->moments[i].squares += (double)values[i] * values[i];
        scores->moments[i].squared_error += error * error;
        scores->classes[i].examples += present;
        scores->classes[i].predicted += predicted;
        scores->classes[i].right += present && predicted;
        scores->totals.fractions += !present && values[i] != 0;
        if (scores->answers)
            scores->answers[example * scores->outputs + i] = (Answer){outputs[i], values[i]};
        scores->totals.absolute_error += fabs(error) / (double)scores->outputs;
    }
    scores->totals.examples++;
    scores->totals.weight++;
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
    sum_doubles(group, scores->moments, scores->outputs, sizeof(Moments), error);
    if (scores->answers && !error->status)
        group_sum(group, scores->answers, 2 * (int64_t)scores->totals.examples * scores->outputs, TN_F32, error);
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
    scores->has_labels = inference->has_labels;
    scores->has_classes = inference->model->target_kind == TN_TARGET_CLASS;
    bool has_confusion = scores->has_classes && outputs <= MAX_CONFUSION_CLASSES;
    scores->classes = ARENA_NEW(&scores->arena, ClassTally, outputs);
    scores->confusion = has_confusion ? ARENA_NEW(&scores->arena, double, (outputs * outputs)) : NULL;
    scores->mistakes = ARENA_NEW(&scores->arena, Mistake, (int64_t)tn_group_size(group) * MAX_MISTAKES);
    scores->moments = ARENA_NEW(&scores->arena, Moments, outputs);
    int64_t answers = tn_data_count(inference->data) * outputs;
    scores->answers = answers <= MAX_ANSWERS ? ARENA_NEW(&scores->arena, Answer, answers) : NULL;
    if (!scores->classes || !scores->mistakes || !scores->moments || (answers <= MAX_ANSWERS && !scores->answers) ||
        (has_confusion && !scores->confusion))
        return error_out_of_memory(error);
    scores->own_mistakes = scores->mistakes + (int64_t)tn_group_rank(group) * MAX_MISTAKES;
    if (inference_run(inference, scores->has_classes ? score_classes : score_values, scores))
        return error->status;
    return add_up_ranks(scores, group, error);
}

static double mean_f1(const Scores *scores) {
    double sum = 0, count = 0;
    for (int64_t i = 0; scores_have_tallies(scores) && i < scores->outputs; i++)
        if (!isnan(tally_f1(scores->classes[i]))) {
            sum += tally_f1(scores->classes[i]);
            count++;
        }
    return count > 0 ? sum / count : NAN;
}

static double target_variance(const Scores *scores, int64_t output) {
    double count = scores->totals.examples, mean = scores->moments[output].sum / count;
    double variance = scores->moments[output].squares / count - mean * mean;
    return variance > 1e-14 * mean * mean ? variance : 0;
}

/* NaN if a target never varies. */
static double mean_r2(const Scores *scores) {
    double sum = 0;
    for (int64_t i = 0; i < scores->outputs; i++) {
        double spread = target_variance(scores, i) * scores->totals.examples;
        sum += spread > 0 ? 1 - scores->moments[i].squared_error / spread : NAN;
    }
    return sum / (double)scores->outputs;
}

/* The cross-entropy of always guessing how often the label holds. */
static double label_entropy(const Scores *scores, int64_t output) {
    double share = scores->classes[output].examples / scores->totals.examples;
    return share > 0 && share < 1 ? -share * log(share) - (1 - share) * log1p(-share) : 0;
}

static double mean_squared_error(const Scores *scores) {
    double sum = 0;
    for (int64_t i = 0; i < scores->outputs; i++)
        sum += scores->moments[i].squared_error;
    return sum / scores->totals.examples / (double)scores->outputs;
}

static double baseline(const Scores *scores) {
    double most = 0, losses = 0;
    for (int64_t i = 0; i < scores->outputs; i++) {
        most = fmax(most, scores->classes[i].examples);
        losses += scores->has_labels ? label_entropy(scores, i) : target_variance(scores, i);
    }
    return scores->has_classes ? most / scores->totals.examples : losses / (double)scores->outputs;
}

tn_metrics scores_metrics(const Scores *scores) {
    Totals totals = scores->totals;
    return (tn_metrics){.size = sizeof(tn_metrics),
                        .examples = (int64_t)totals.examples,
                        .loss = totals.loss / totals.weight,
                        .f1 = mean_f1(scores),
                        .auc = NAN,
                        .r2 = scores_have_tallies(scores) ? NAN : mean_r2(scores),
                        .baseline = baseline(scores),
                        .squared_error = scores->has_classes ? NAN : mean_squared_error(scores),
                        .accuracy = scores->has_classes ? totals.right / totals.examples : NAN,
                        .absolute_error = scores->has_classes ? NAN : totals.absolute_error / totals.examples};
}

void scores_free(Scores *scores) {
    arena_free(&scores->arena);
    *scores = (Scores){.weights = scores->weights};
}

static void hand_over_scores(const Scores *scores, tn_metrics *metrics, tn_class_counts *classes, int64_t room) {
    tn_metrics measured = scores_metrics(scores);
    measured.auc = scores_auc(scores);
    measured.size = metrics->size;
    memcpy(metrics, &measured, (size_t)min64((int64_t)metrics->size, sizeof measured));
    for (int64_t i = 0; classes && i < room; i++) {
        ClassTally tally = scores_have_tallies(scores) ? scores->classes[scores->outputs - room + i] : (ClassTally){0};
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
