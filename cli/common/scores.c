#include "common/scores.h"

#include <math.h>
#include <stdlib.h>

static bool occurs(tn_class_counts counts) {
    return counts.examples > 0 || counts.predicted > 0;
}

static void print_share(Cli *cli, int64_t part, int64_t whole) {
    if (whole)
        cli_print(cli, " %9.2f%%", 100 * (double)part / (double)whole);
    else
        cli_print(cli, " %10s", "-");
}

static void print_classes(Cli *cli, tn_model *model, const tn_class_counts *classes, int64_t count) {
    int width = text_width("class");
    for (int64_t i = 0; i < count; i++)
        if (occurs(classes[i]) && text_width(tn_model_class_name(model, i)) > width)
            width = text_width(tn_model_class_name(model, i));
    cli_print(cli, "%-*s %10s %10s %10s %10s\n", width, "class", "precision", "recall", "F1", "examples");
    for (int64_t i = 0; i < count; i++) {
        if (!occurs(classes[i]))
            continue;
        cli_print_text(cli, tn_model_class_name(model, i), width);
        print_share(cli, classes[i].right, classes[i].predicted);
        print_share(cli, classes[i].right, classes[i].examples);
        print_share(cli, 2 * classes[i].right, classes[i].examples + classes[i].predicted);
        cli_print(cli, " %10lld\n", (long long)classes[i].examples);
    }
}

static void add_classes(cJSON *summary, tn_model *model, const tn_class_counts *classes, int64_t count) {
    cJSON *list = cJSON_AddArrayToObject(summary, "classes");
    for (int64_t i = 0; list && i < count; i++) {
        cJSON *entry = cJSON_CreateObject();
        double right = (double)classes[i].right;
        cJSON_AddStringToObject(entry, "name", tn_model_class_name(model, i));
        cJSON_AddNumberToObject(entry, "precision", classes[i].predicted ? right / (double)classes[i].predicted : NAN);
        cJSON_AddNumberToObject(entry, "recall", classes[i].examples ? right / (double)classes[i].examples : NAN);
        cJSON_AddNumberToObject(
            entry, "f1", occurs(classes[i]) ? 2 * right / (double)(classes[i].examples + classes[i].predicted) : NAN);
        cJSON_AddNumberToObject(entry, "examples", (double)classes[i].examples);
        cJSON_AddItemToArray(list, entry);
    }
}

/* A single output has the counts of class 1 only. */
static tn_class_counts other_class(tn_metrics all, tn_class_counts one) {
    return (tn_class_counts){all.examples - one.examples, all.examples - one.predicted,
                             llround(all.accuracy * (double)all.examples) - one.right};
}

bool measure_scores(tn_model *model, tn_data *data, int64_t batch, SetScores *scores) {
    int64_t count = tn_model_class_count(model);
    *scores =
        (SetScores){{.size = sizeof scores->metrics}, count ? calloc((size_t)count, sizeof *scores->classes) : NULL, 0};
    bool is_binary = scores->classes && count > tn_model_build(model);
    if (!scores->classes || tn_evaluate(model, data, batch, &scores->metrics, scores->classes + is_binary))
        return false;
    if (is_binary)
        scores->classes[0] = other_class(scores->metrics, scores->classes[1]);
    scores->count = isnan(scores->metrics.f1) ? 0 : count;
    return true;
}

void show_scores(Cli *cli, tn_model *model, const SetScores *scores, cJSON *summary) {
    tn_metrics metrics = scores->metrics;
    if (scores->count) {
        print_classes(cli, model, scores->classes, scores->count);
        add_classes(summary, model, scores->classes, scores->count);
        cJSON_AddNumberToObject(summary, "f1", metrics.f1);
        cJSON_AddNumberToObject(summary, "auc", metrics.auc);
        cli_print(cli, "Mean F1 %.2f%%", 100 * metrics.f1);
    } else {
        cJSON_AddNumberToObject(summary, "r2", metrics.r2);
        cli_print(cli, isnan(metrics.r2) ? "No R2, as a target never varies" : "R2 %.4f", metrics.r2);
    }
    if (!isnan(metrics.auc))
        cli_print(cli, ", AUC %.4f", metrics.auc);
    cJSON_AddNumberToObject(summary, "baseline", metrics.baseline);
    if (isnan(metrics.accuracy) && scores->count > 1)
        cli_print(cli, "; always guessing each label's share has a loss of %.4f\n", metrics.baseline);
    else if (isnan(metrics.accuracy))
        cli_print(cli, "; always guessing the mean has a root mean square error of %.5g\n", sqrt(metrics.baseline));
    else
        cli_print(cli, "; always guessing the commonest class scores %.2f%%\n", 100 * metrics.baseline);
}
