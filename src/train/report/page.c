/* The page that any loop reports on: its figures and curves. It has no script, and loads nothing. */
#include "base/integer.h"
#include "model/model.h"
#include "train/loop.h"

#include <math.h>
#include <string.h>

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2330;--soft:#5d6878;--line:#dde2ea;--card:#fff;--page:#f4f6f9}"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6eaf0;--soft:#9aa5b5;--line:#333c4a;--card:#1b212b;"
    "--page:#12161d}}"
    "body{font:14px/1.4 system-ui,sans-serif;color:var(--ink);background:var(--page);max-width:1160px;margin:auto;"
    "padding:20px}"
    "h1{font-size:20px;margin:0;overflow-wrap:anywhere}h2{font-size:15px;margin:0 0 8px}"
    "p{margin:2px 0 0;color:var(--soft)}h2+p{margin:-6px 0 8px}"
    ".row{display:flex;flex-wrap:wrap;gap:14px;margin-top:14px}"
    ".row>*{flex:1 1 420px;min-width:0;margin:0;padding:14px;background:var(--card);border:1px solid var(--line);"
    "border-radius:8px;overflow:auto}"
    ".row>.figure{flex-basis:130px;color:var(--soft)}.figure b{display:block;font-size:24px;color:var(--ink)}"
    ".chart figcaption{display:flex;gap:14px}.chart h2{flex:1}.chart span::before{content:'\\25cf  '}"
    ".train,.steps{color:#2f6fde}.validation{color:#d9730d}.steps{opacity:.3}"
    "polyline{fill:none;stroke:currentColor;stroke-width:2}.steps polyline{stroke-width:1}circle{fill:currentColor}"
    "svg text{font-size:11px;fill:var(--soft)}.grid{stroke:var(--line)}.axis{stroke:var(--soft)}"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}td,th{padding:3px 6px}"
    "th{font-weight:400;color:var(--soft);text-align:left;max-width:130px;overflow:hidden;text-overflow:ellipsis;"
    "white-space:nowrap}"
    ".counts{width:100%;font-size:12px}.counts td,.counts thead th{text-align:center;padding:6px 3px}"
    ".vertical{writing-mode:vertical-rl;max-height:100px;overflow:hidden;text-overflow:ellipsis}"
    ".settings{columns:280px}.settings div{display:flex;gap:8px;overflow-wrap:anywhere}"
    ".settings span{flex:0 0 110px;color:var(--soft)}"
    ".mistakes{display:grid;grid-template-columns:repeat(auto-fill,minmax(76px,1fr));gap:8px}"
    ".mistakes figure{margin:0;font-size:12px;text-align:center;overflow-wrap:anywhere}"
    ".sheet{display:grid;gap:6px;margin-top:6px}"
    ".sheet img,.mistakes img{display:block;width:100%;aspect-ratio:1;object-fit:contain;image-rendering:pixelated;"
    "border-radius:4px}.mistakes small{display:block;font-size:inherit;color:var(--soft)}";

static bool is_over(const tn_loop *loop) {
    return loop->progress.event == TN_TRAIN_END;
}

static void add_heading(Text *page, const tn_loop *loop) {
    const char *title = loop->options.title ? loop->options.title : "Training";
    text_puts(page, REPORT_START "\n<html lang='en'><head><meta charset='utf-8'>"
                                 "<meta name='viewport' content='width=device-width,initial-scale=1'>"
                                 "<meta http-equiv='Content-Security-Policy' "
                                 "content=\"default-src 'none';style-src 'unsafe-inline';img-src data:\">");
    if (!is_over(loop))
        text_puts(page, "<meta http-equiv='refresh' content='5'>");
    text_puts(page, "<title>Tenon: ");
    html_text(page, title);
    text_printf(page, "</title><style>%s</style></head>\n<body><h1>", style);
    html_text(page, title);
    const char *state = !is_over(loop)                       ? "Training:"
                        : loop->epoch < loop->options.epochs ? "Stopped after"
                                                             : "Finished";
    text_printf(page, "</h1><p>%s %lld of %lld epochs", state, (long long)loop->epoch, (long long)loop->options.epochs);
    if (loop->best_epoch)
        text_printf(page, "; the model keeps epoch %lld", (long long)loop->best_epoch);
    text_puts(page, "</p>\n");
}

void report_add_figure(Text *page, const char *label, double value, NumberText text, const char *unit) {
    if (isfinite(value))
        text_printf(page, "<div class='figure'><b>%s%s</b>%s</div>", text.text, unit, label);
}

static void add_figures(Text *page, const tn_progress *now) {
    text_puts(page, "<div class='row'>");
    report_add_figure(page, "validation accuracy", now->accuracy, number_fixed(100 * now->accuracy, 2), "%");
    report_add_figure(page, "mean absolute error", now->absolute_error, number_rounded(now->absolute_error, 4), "");
    report_add_figure(page, "validation loss", now->loss, number_rounded(now->loss, 4), "");
    report_add_figure(page, "training accuracy", now->train_accuracy, number_fixed(100 * now->train_accuracy, 2), "%");
    report_add_figure(page, "training loss", now->train_loss, number_rounded(now->train_loss, 4), "");
    report_add_figure(page, "examples a second", now->examples_per_second, number_fixed(now->examples_per_second, 0),
                      "");
    text_puts(page, "</div>\n");
}

void report_begin(Text *page, const tn_loop *loop) {
    add_heading(page, loop);
    add_figures(page, &loop->progress);
}

void report_add_charts(Text *page, const tn_loop *loop, bool has_accuracy, bool validates) {
    int64_t count = loop->recorded, validated = validates ? count : 0,
            epochs = max64(loop->options.epochs, loop->epoch);
    ChartPoint *points = ARENA_NEW(page->arena, ChartPoint, 4 * count + 1);
    page->failed |= !points;
    if (!points)
        return;
    for (int64_t i = 0; i < count; i++) {
        EpochRecord record = loop->history[i];
        const double values[] = {record.train_loss, record.loss, record.train_accuracy, record.accuracy};
        for (int kind = 0; kind < COUNT_OF(values); kind++)
            points[kind * count + i] = (ChartPoint){(double)(loop->epoch - count + i + 1), values[kind]};
    }
    const Series losses[] = {{"steps", NULL, loop->curve, loop->curve_points},
                             {"train", "training", points, count},
                             {"validation", "validation", points + count, validated}};
    const Series accuracies[] = {{"train", "training", points + 2 * count, count},
                                 {"validation", "validation", points + 3 * count, validated}};
    text_puts(page, "<div class='row'>");
    html_chart(page, &(Chart){"Loss", epochs, .logarithmic = true, .series = losses, COUNT_OF(losses)});
    if (has_accuracy)
        html_chart(page, &(Chart){"Accuracy", epochs, .percent = true, .series = accuracies, COUNT_OF(accuracies)});
    text_puts(page, "</div>\n");
}

tn_status report_end(Text *page, const tn_loop *loop) {
    text_puts(page, "</body></html>\n");
    if (page->failed)
        error_out_of_memory(loop->error);
    if (!loop->error->status && !check_format_is_kept(loop->options.report, NULL, loop->error))
        os_write_file(loop->options.report, page->data, page->length, loop->error);
    return loop->error->status;
}

/* The loop doesn't know which files its callbacks read. */
tn_status report_check_plain(const tn_loop *loop) {
    const char *path = loop->options.report;
    MappedFile file = {0};
    size_t length = strlen(REPORT_START);
    if (os_path_kind(path) == PATH_FILE && !os_map_file(path, &file, loop->error) && file.size > 0 &&
        (file.size < length || memcmp(file.data, REPORT_START, length) != 0))
        error_set(loop->error, TN_ERROR_ARGUMENT, "the report would overwrite %s, which is not one; name another file",
                  path);
    os_unmap_file(&file);
    if (!loop->error->status)
        atomic_file_discard(atomic_file_open(path, loop->error));
    return loop->error->status;
}

tn_status report_write_plain(const tn_loop *loop) {
    const tn_progress *now = &loop->progress;
    Arena arena = {0};
    Text page = {.arena = &arena};
    report_begin(&page, loop);
    report_add_charts(&page, loop, isfinite(now->train_accuracy) || isfinite(now->accuracy),
                      isfinite(now->loss) || isfinite(now->accuracy));
    if (!report_check_plain(loop))
        report_end(&page, loop);
    arena_free(&arena);
    return loop->error->status;
}
