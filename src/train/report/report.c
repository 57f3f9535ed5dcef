/* What the report of tn_train adds to the loop's curves: scores, mistakes, preprocessing and settings. */
#include "base/integer.h"
#include "base/number.h"
#include "data/set.h"
#include "train/html/html.h"
#include "train/run.h"

#include <math.h>

enum { WORST_CLASSES = 20, MOST_ROWS = 100, MOST_PLOTS = 4, MOST_DOTS = 1000 };

static void add_scores(Text *page, const Scores *scores) {
    tn_metrics metrics = scores_metrics(scores);
    double auc = scores_auc(scores);
    text_puts(page, "<div class='row'>");
    if (scores->has_classes)
        report_add_figure(page, "accuracy of always guessing the commonest class", metrics.baseline,
                          number_fixed(100 * metrics.baseline, 2), "%");
    else
        report_add_figure(page, "loss of always guessing the mean", metrics.baseline,
                          number_rounded(metrics.baseline, 4), "");
    report_add_figure(page, "mean F1", metrics.f1, number_fixed(100 * metrics.f1, 2), "%");
    report_add_figure(page, "AUC", auc, number_fixed(auc, 4), "");
    report_add_figure(page, "R&sup2;", metrics.r2, number_fixed(metrics.r2, 4), "");
    text_puts(page, "</div>\n");
}

static void add_class_heading(Text *page, const Run *run, int64_t index, bool vertical) {
    text_puts(page, "<th title='");
    html_text(page, tn_model_class_name(run->model, index));
    text_puts(page, vertical ? "'><span class='vertical'>" : "'><span>");
    html_text(page, tn_model_class_name(run->model, index));
    text_puts(page, "</span></th>");
}

/* The root makes rare mistakes visible. */
static void add_confusion_cell(Text *page, double count, double row_total, bool right) {
    if (count == 0)
        text_puts(page, "<td></td>");
    else
        text_printf(page, "<td style='background:rgba(%s,%s)'>%lld</td>", right ? "47,111,222" : "226,74,51",
                    number_fixed(0.55 * pow(count / row_total, right ? 1 : 0.35), 2).text, (long long)count);
}

static void add_confusion(Text *page, const Run *run) {
    const Scores *scores = &run->scores;
    text_puts(page, "<section><h2>Confusion matrix</h2><p>A row for each true class, a column for each prediction</p>"
                    "<table class='counts'><thead><tr><th></th>");
    for (int64_t column = 0; column < scores->outputs; column++)
        add_class_heading(page, run, column, run->model->classes.at != NULL);
    text_puts(page, "</tr></thead><tbody>");
    for (int64_t row = 0; row < scores->outputs; row++) {
        text_puts(page, "\n<tr>");
        add_class_heading(page, run, row, false);
        for (int64_t column = 0; column < scores->outputs; column++)
            add_confusion_cell(page, scores->confusion[row * scores->outputs + column], scores->classes[row].examples,
                               row == column);
        text_puts(page, "</tr>");
    }
    text_puts(page, "</tbody></table></section>\n");
}

static double missed(const Scores *scores, int64_t index) {
    return scores->classes[index].examples - scores->classes[index].right;
}

/* The class that comes after `previous` when they are ordered by mistakes, or -1. */
static int64_t next_worst_class(const Scores *scores, int64_t previous) {
    int64_t next = -1;
    for (int64_t i = 0; i < scores->outputs; i++) {
        bool is_later = previous < 0 || missed(scores, i) < missed(scores, previous) ||
                        (missed(scores, i) == missed(scores, previous) && i > previous);
        if (is_later && missed(scores, i) > (next < 0 ? 0 : missed(scores, next)))
            next = i;
    }
    return next;
}

/* In place of a matrix too large to read. */
static void add_worst_classes(Text *page, const Run *run) {
    text_puts(page, "<section><h2>Classes missed most</h2><table class='counts'><thead><tr><th></th><th>examples</th>"
                    "<th>missed</th><th>wrongly predicted</th></tr></thead><tbody>");
    for (int64_t shown = 0, index = -1; shown < WORST_CLASSES && (index = next_worst_class(&run->scores, index)) >= 0;
         shown++) {
        ClassTally tally = run->scores.classes[index];
        text_puts(page, "\n<tr>");
        add_class_heading(page, run, index, false);
        text_printf(page, "<td>%lld</td><td>%lld</td><td>%lld</td></tr>", (long long)tally.examples,
                    (long long)(tally.examples - tally.right), (long long)(tally.predicted - tally.right));
    }
    text_puts(page, "</tbody></table></section>\n");
}

static void add_share(Text *page, double part, double whole) {
    text_printf(page, "<td>%s%s</td>", whole > 0 ? number_fixed(100 * part / whole, 1).text : "-",
                whole > 0 ? "%" : "");
}

static void add_class_scores(Text *page, const Run *run) {
    text_puts(page, "<section><h2>Scores by class</h2><table class='counts'><thead><tr><th></th><th>precision</th>"
                    "<th>recall</th><th>F1</th><th>examples</th></tr></thead><tbody>");
    for (int64_t i = 0; i < run->scores.outputs; i++) {
        ClassTally tally = run->scores.classes[i];
        text_puts(page, "\n<tr>");
        add_class_heading(page, run, i, false);
        add_share(page, tally.right, tally.predicted);
        add_share(page, tally.right, tally.examples);
        add_share(page, 2 * tally.right, tally.examples + tally.predicted);
        text_printf(page, "<td>%lld</td></tr>", (long long)tally.examples);
    }
    text_puts(page, "</tbody></table></section>\n");
}

static void add_plots(Text *page, const Run *run) {
    const Scores *scores = &run->scores;
    int64_t examples = (int64_t)scores->totals.examples, count = min64(examples, MOST_DOTS);
    ChartPoint points[MOST_DOTS];
    for (int64_t output = 0; scores->answers && output < min64(scores->outputs, MOST_PLOTS); output++) {
        for (int64_t i = 0; i < count; i++) {
            Answer answer = scores->answers[i * examples / count * scores->outputs + output];
            points[i] = (ChartPoint){answer.target, answer.predicted};
        }
        const char *title = arena_printf(page->arena, "Predicted against true%s%s", scores->outputs > 1 ? ": " : "",
                                         scores->outputs > 1 ? tn_model_class_name(run->model, output) : "");
        html_scatter(page, title ? title : "", points, count);
    }
}

static void add_scaling(Text *page, const Scaling *scaling, int64_t index) {
    if (index >= 0 && index < scaling->count)
        text_printf(page, "<td>%s</td><td>%s</td></tr>", number_rounded(scaling->mean[index], 5).text,
                    number_rounded(scaling->deviation[index], 5).text);
    else
        text_puts(page, "<td></td><td></td></tr>");
}

/* A row for each column of a table; else for each plane or value that is normalised. */
static void add_preprocessing(Text *page, const Run *run) {
    const Source *source = run->train->source;
    const Scaling *scaling = &run->model->input_scaling;
    int64_t rows = source->uses.count ? source->uses.count : scaling->count;
    text_printf(page,
                "<div class='row'><section><h2>Preprocessing</h2><p>%s%s</p><table><thead><tr><th></th>%s"
                "<th>mean</th><th>deviation</th></tr></thead><tbody>",
                !source->files     ? ""
                : run->model->crop ? "Pictures are cropped and resized. "
                                   : "Pictures are resized. ",
                run->model->squashes ? "The net sees (value &minus; mean) / deviation, squashed beyond 3. For a long "
                                       "tail, those come from the median and quartiles"
                : scaling->count     ? "The net sees (value &minus; mean) / deviation"
                                     : "The net sees raw values",
                source->uses.count ? "<th>use</th><th>blanks</th>" : "");
    for (int64_t i = 0; i < min64(rows, MOST_ROWS); i++) {
        const ColumnUse *use = source->uses.count ? &source->uses.at[i] : NULL;
        text_puts(page, "\n<tr><td>");
        html_text(page, use ? use->name : rows == 1 ? "all" : number_text((double)i + 1).text);
        text_puts(page, "</td>");
        if (use)
            text_printf(page, "<td>%s</td><td>%lld</td>", use->use, (long long)use->blanks);
        int64_t position = !use ? i : use->embedding_rows ? -1 : use->position;
        add_scaling(page, scaling,
                    position < 0 ? -1 : position * scaling->count / (use ? example_values(run->train) : rows));
    }
    text_puts(page, "</tbody></table>");
    if (rows > MOST_ROWS)
        text_printf(page, "<p>And %lld more</p>", (long long)(rows - MOST_ROWS));
    text_puts(page, "</section></div>\n");
}

static void add_answers(Text *page, const Run *run, const Mistake *mistake) {
    bool classes = run->scores.has_classes;
    text_puts(page, "<bdi>");
    html_text(page, classes ? tn_model_class_name(run->model, (int64_t)mistake->target)
                            : number_rounded(mistake->target, 5).text);
    text_puts(page, "</bdi> &rarr; <bdi>");
    html_text(page, classes ? tn_model_class_name(run->model, (int64_t)mistake->predicted)
                            : number_rounded(mistake->predicted, 5).text);
    text_puts(page, "</bdi>");
    if (classes)
        text_printf(page, " <small>%s%%</small>", number_fixed(100 * mistake->probability, 1).text);
}

/* With room for `pixels`, as a picture; else as a row. */
static void add_mistake(Text *page, const Run *run, const Mistake *mistake, void *pixels) {
    int64_t example = (int64_t)mistake->example;
    text_puts(page, pixels ? "\n<figure title='" : "\n<tr><td>");
    html_text(page, tn_data_example_name(run->validation, example));
    text_puts(page, pixels ? "'>" : "</td><td>");
    if (pixels && !tn_data_read(run->validation, &example, 1, pixels, NULL))
        html_picture(page, pixels, tn_data_type(run->validation), tn_data_shape(run->validation),
                     model_takes_channels_last(run->model));
    add_answers(page, run, mistake);
    text_puts(page, pixels ? "</figure>" : "</td></tr>");
}

static void add_mistakes(Text *page, const Run *run) {
    const Mistake *worst = run->scores.mistakes;
    bool has_pictures = tn_data_shape(run->validation).count == 3;
    void *pixels = has_pictures ? arena_alloc(page->arena, 1, tn_data_input_bytes(run->validation)) : NULL;
    text_printf(page, "<section><h2>Worst mistakes</h2><p>%s</p>%s",
                worst->loss > 0 ? "Truth &rarr; prediction" : "None", pixels ? "<div class='mistakes'>" : "<table>");
    for (int i = 0; i < MAX_MISTAKES && worst[i].loss > 0; i++)
        add_mistake(page, run, &worst[i], pixels);
    text_puts(page, pixels ? "</div></section>\n" : "</table></section>\n");
}

static void add_setting(Text *page, const char *label, const char *value) {
    text_printf(page, "\n<div><span>%s</span>", label);
    html_text(page, value);
    text_puts(page, "</div>");
}

static void add_count(Text *page, const char *label, int64_t count) {
    text_printf(page, "\n<div><span>%s</span>%lld</div>", label, (long long)count);
}

static void add_optimizer_settings(Text *page, const tn_train_options *options) {
    static const char *const names[] = {"momentum",  "square decay", "epsilon",    "weight decay", "L1 decay",
                                        "clip norm", "clip value",   "accumulate", "warm-up"};
    add_setting(page, "optimiser", options->optimizer);
    add_setting(page, "learning rate", number_rounded(options->rate, 6).text);
    add_setting(page, "schedule", options->schedule);
    for (const tn_setting_value *given = options->settings; given && given < options->settings + options->setting_count;
         given++)
        if ((int)given->setting < COUNT_OF(names))
            add_setting(page, names[given->setting], number_rounded(given->value, 6).text);
}

static void add_augmentation(Text *page, const Augmentation *amounts) {
    const char *const names[] = {"crop area", "rotate", "color", "erase", "mixup", "cutmix"};
    const double values[] = {amounts->crop_area, amounts->rotate, amounts->color,
                             amounts->erase,     amounts->mixup,  amounts->cutmix};
    add_setting(page, "augment", amounts->preset);
    for (int i = 0; i < COUNT_OF(names); i++)
        if (values[i] > 0)
            add_setting(page, names[i], number_rounded(values[i], 6).text);
    add_count(page, "shift", amounts->shift);
    add_setting(page, "flip", amounts->flip ? "yes" : "no");
}

static void add_settings(Text *page, const Run *run) {
    static const char *const precisions[] = {"fp32", "tf32", "bf16", "fp16", "fp64"};
    const tn_train_options *options = &run->options;
    text_puts(page, "<div class='row'><section><h2>Settings</h2><div class='settings'>");
    add_setting(page, "input", dims_text(run->model->shape).text);
    add_count(page, "parameters", count_trainable(run->model->params));
    add_count(page, "training set", tn_data_count(run->train));
    add_count(page, "validation set", run->validation ? tn_data_count(run->validation) : 0);
    add_count(page, "batch", options->batch);
    add_optimizer_settings(page, options);
    add_setting(page, "smoothing", number_rounded(options->smoothing, 6).text);
    add_setting(page, "class weights", options->class_weights ? options->class_weights : "none");
    add_augmentation(page, &run->augmentation);
    add_count(page, "seed", (int64_t)options->seed);
    add_setting(page, "device", tn_device_name(run->context));
    add_setting(page, "precision", precisions[tn_get_precision(run->context)]);
    add_count(page, "ranks", tn_group_size(options->group));
    add_setting(page, "model file", options->out ? options->out : "none");
    text_puts(page, "</div></section></div>\n");
}

tn_status report_write(Run *run) {
    Arena arena = {0};
    Text page = {.arena = &arena};
    report_begin(&page, &run->loop);
    if (run->scores.totals.examples > 0)
        add_scores(&page, &run->scores);
    report_add_charts(&page, &run->loop, run->model->target_kind == TN_TARGET_CLASS, run->validation != NULL);
    if (run->scores.totals.examples > 0) {
        text_puts(&page, "<div class='row'>");
        if (run->scores.confusion)
            add_confusion(&page, run);
        else if (run->scores.has_classes)
            add_worst_classes(&page, run);
        add_mistakes(&page, run);
        if (!scores_have_tallies(&run->scores))
            add_plots(&page, run);
        else if (run->scores.outputs <= MOST_ROWS)
            add_class_scores(&page, run);
        text_puts(&page, "</div>\n");
    }
    add_preprocessing(&page, run);
    text_puts(&page, report_augmented(run));
    add_settings(&page, run);
    report_end(&page, &run->loop);
    arena_free(&arena);
    return run->error->status;
}
