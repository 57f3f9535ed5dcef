/* How much each class counts in the loss. */
#include "base/number.h"
#include "data/set.h"
#include "data/text/strings.h"
#include "train/run.h"

#include <math.h>
#include <string.h>

/* The commonest class has this many times the examples of the rarest. */
#define IMBALANCE 10.0

/* With labels, each has two classes: 2 i where it is absent, and 2 i + 1 where it is present. */
static void count_classes(const Run *run, bool has_labels, double *counts) {
    const tn_data *data = run->train;
    int64_t width = data->source->target_size;
    for (int64_t i = 0; i < data->count; i++) {
        for (int64_t k = 0; has_labels && k < width; k++)
            if (data->source->values[set_source_index(data, i) * width + k] == 1)
                counts[2 * (data->classes ? data->classes->of_label[k] : k) + 1]++;
        if (!has_labels)
            counts[set_label(data, i)]++;
    }
    for (int64_t k = 0; has_labels && k < tn_data_target_size(data); k++)
        counts[2 * k] = (double)data->count - counts[2 * k + 1];
}

static void warn_of_imbalance(const Run *run, const double *counts, int64_t classes) {
    int64_t rarest = -1, commonest = 0;
    for (int64_t i = 0; i < classes; i++) {
        rarest = counts[i] > 0 && (rarest < 0 || counts[i] < counts[rarest]) ? i : rarest;
        commonest = counts[i] > counts[commonest] ? i : commonest;
    }
    double total = (double)tn_data_count(run->train);
    if (counts[commonest] >= IMBALANCE * counts[rarest])
        context_notice(run->context,
                       "the classes are imbalanced: \"%.60s\" has %s%% of the examples, and always guessing the "
                       "commonest scores %s%%; judge by recall and F1, and see --class-weights balanced",
                       tn_model_class_name(run->model, rarest), number_rounded(100 * counts[rarest] / total, 2).text,
                       number_fixed(100 * counts[commonest] / total, 1).text);
}

/* "NAME=WEIGHT,...". A name ends at an equals sign that has a number after it, so it may hold either mark. */
static tn_status parse_weights(Run *run, const char *text, double *weights, int64_t classes) {
    while (*(text += strspn(text, " "))) {
        const char *end = NULL;
        for (int64_t i = 0; i < classes && !end; i++) {
            const char *name = tn_model_class_name(run->model, i);
            if (strncmp(text, name, strlen(name)) != 0 || text[strlen(name)] != '=')
                continue;
            const char *number = text + strlen(name) + 1;
            size_t length = strcspn(number, ",");
            if (length && number_scan(number, length, &weights[i]) == length && weights[i] > 0 && weights[i] < 1e30)
                end = number + length;
        }
        if (!end)
            return error_set(
                run->error, TN_ERROR_ARGUMENT,
                "class weights are 'balanced', or classes with positive numbers such as '%.60s=5', not '%.60s'",
                tn_model_class_name(run->model, classes - 1), text);
        text = end + (*end == ',');
    }
    return TN_OK;
}

/* The mean over the examples becomes 1, so that the loss keeps its scale. */
static void normalize(double *weights, const double *counts, int64_t classes) {
    double examples = 0, sum = 0;
    for (int64_t i = 0; i < classes; i++) {
        examples += counts[i];
        sum += counts[i] * weights[i];
    }
    for (int64_t i = 0; i < classes; i++)
        weights[i] *= examples / sum;
}

tn_status run_weigh_classes(Run *run) {
    const char *given = run->options.class_weights;
    bool has_labels = run->model->ending == ENDING_SIGMOID && data_has_labels(run->train);
    bool is_balanced = given && same_ignoring_case(given, "balanced");
    if (run->model->target_kind != TN_TARGET_CLASS && !(has_labels && is_balanced))
        return !given ? TN_OK
                      : error_set(run->error, TN_ERROR_ARGUMENT,
                                  has_labels ? "several labels take only 'balanced' class weights"
                                             : "class weights are for classes, and the targets are values");
    int64_t classes = (has_labels ? 2 : 1) * tn_data_target_size(run->train), together = has_labels ? 2 : classes;
    double *counts = ARENA_NEW(&run->arena, double, 2 * classes);
    if (!counts)
        return error_out_of_memory(run->error);
    double *weights = counts + classes;
    count_classes(run, has_labels, counts);
    if (!given) {
        warn_of_imbalance(run, counts, classes);
        return TN_OK;
    }
    for (int64_t i = 0; i < classes; i++)
        weights[i] = is_balanced ? 1 / fmax(counts[i], 1) : 1;
    if (!is_balanced && parse_weights(run, given, weights, classes))
        return run->error->status;
    for (int64_t first = 0; first < classes; first += together)
        normalize(weights + first, counts + first, together);
    run->class_weights = run->scores.weights = weights;
    run->class_weight_count = classes;
    return TN_OK;
}
