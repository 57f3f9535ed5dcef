/* Line charts and scatter plots, as inline SVG. */
#include "base/integer.h"
#include "base/number.h"
#include "train/html/html.h"

#include <math.h>

enum { WIDTH = 520, HEIGHT = 260, LEFT = 56, RIGHT = 508, TOP = 10, BOTTOM = 222, TICKS = 6, MAX_DOTS = 60 };

/* The y axis, in the chart's scale. */
typedef struct Axis {
    const Chart *chart;
    double low, high;
} Axis;

static double scaled(const Chart *chart, double y) {
    return chart->logarithmic ? log10(y) : y;
}

static Axis fit_axis(const Chart *chart) {
    double low = INFINITY, high = -INFINITY;
    for (const Series *series = chart->series; series < chart->series + chart->series_count; series++)
        for (int64_t i = 0; i < series->count; i++)
            if (isfinite(scaled(chart, series->points[i].y))) {
                low = fmin(low, scaled(chart, series->points[i].y));
                high = fmax(high, scaled(chart, series->points[i].y));
            }
    if (low > high)
        return (Axis){chart, 0, 1};
    double margin = fmax(0.06 * (high - low), chart->logarithmic ? 0.02 : 0.001);
    return (Axis){chart, low - margin, high + margin};
}

static NumberText x_at(const Chart *chart, double x) {
    return number_fixed(LEFT + (RIGHT - LEFT) * x / (double)chart->epochs, 1);
}

static NumberText y_at(const Axis *axis, double y) {
    return number_fixed(BOTTOM - (BOTTOM - TOP) * (scaled(axis->chart, y) - axis->low) / (axis->high - axis->low), 1);
}

/* 1, 2 or 5 times a power of ten, and at least `least`. */
static double round_step(double least) {
    double power = pow(10, floor(log10(least))), ratio = least / power;
    return power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
}

static void add_y_tick(Text *page, const Axis *axis, double y) {
    double place = scaled(axis->chart, y);
    if (!(place >= axis->low && place <= axis->high) || (axis->chart->percent && (y < 0 || y > 1.000001)))
        return;
    text_printf(page, "<path class='grid' d='M%d %sH%d'/><text x='%d' y='%s' dy='4' text-anchor='end'>%s%s</text>",
                LEFT, y_at(axis, y).text, RIGHT, LEFT - 6, y_at(axis, y).text,
                number_rounded(axis->chart->percent ? 100 * y : y, 5).text, axis->chart->percent ? "%" : "");
}

static void add_y_ticks(Text *page, const Axis *axis) {
    double span = axis->high - axis->low;
    if (axis->chart->logarithmic && span > 1) {
        static const double multiples[] = {1, 2, 5};
        for (int power = (int)floor(axis->low); power <= axis->high; power += 1 + (int)(span / TICKS))
            for (int i = 0; i < (span > 3 ? 1 : COUNT_OF(multiples)); i++)
                add_y_tick(page, axis, multiples[i] * pow(10, power));
        return;
    }
    double low = axis->chart->logarithmic ? pow(10, axis->low) : axis->low;
    double high = axis->chart->logarithmic ? pow(10, axis->high) : axis->high, step = round_step((high - low) / TICKS);
    for (int i = 0; i <= TICKS; i++)
        add_y_tick(page, axis, (ceil(low / step) + i) * step);
}

static void add_x_ticks(Text *page, const Chart *chart) {
    int64_t step = max64((int64_t)round_step((double)chart->epochs / (2 * TICKS)), 1);
    for (int64_t epoch = 0; epoch <= chart->epochs; epoch += step)
        text_printf(page, "<text x='%s' y='%d' text-anchor='middle'>%lld</text>", x_at(chart, (double)epoch).text,
                    BOTTOM + 16, (long long)epoch);
    text_printf(page, "<path class='axis' d='M%d %dH%d'/><text x='%d' y='%d' text-anchor='middle'>epoch</text>", LEFT,
                BOTTOM, RIGHT, (LEFT + RIGHT) / 2, HEIGHT - 4);
}

static void add_series(Text *page, const Axis *axis, const Series *series) {
    const Chart *chart = axis->chart;
    const ChartPoint *end = series->points + series->count;
    text_printf(page, "<g class='%s'><polyline points='", series->style);
    for (const ChartPoint *point = series->points; point < end; point++)
        if (isfinite(scaled(chart, point->y)))
            text_printf(page, "%s,%s ", x_at(chart, point->x).text, y_at(axis, point->y).text);
    text_puts(page, "'/>");
    for (const ChartPoint *point = series->points; series->label && series->count <= MAX_DOTS && point < end; point++)
        if (isfinite(scaled(chart, point->y)))
            text_printf(page, "<circle cx='%s' cy='%s' r='3'><title>%s, epoch %lld: %s%s</title></circle>",
                        x_at(chart, point->x).text, y_at(axis, point->y).text, series->label, (long long)point->x,
                        number_rounded(chart->percent ? 100 * point->y : point->y, 4).text, chart->percent ? "%" : "");
    text_puts(page, "</g>");
}

void html_chart(Text *page, const Chart *chart) {
    Axis axis = fit_axis(chart);
    text_printf(page, "<figure class='chart'><figcaption><h2>%s</h2>", chart->title);
    for (int i = 0; i < chart->series_count; i++)
        if (chart->series[i].label && chart->series[i].count)
            text_printf(page, "<span class='%s'>%s</span>", chart->series[i].style, chart->series[i].label);
    text_printf(page, "</figcaption><svg viewBox='0 0 %d %d' role='img' aria-label='%s by epoch'>", WIDTH, HEIGHT,
                chart->title);
    add_y_ticks(page, &axis);
    add_x_ticks(page, chart);
    for (int i = 0; i < chart->series_count; i++)
        add_series(page, &axis, &chart->series[i]);
    text_puts(page, "</svg></figure>\n");
}

static NumberText x_on(const Axis *axis, double x) {
    return number_fixed(LEFT + (RIGHT - LEFT) * (x - axis->low) / (axis->high - axis->low), 1);
}

/* Both axes have one range, so right answers lie on the diagonal. */
void html_scatter(Text *page, const char *title, const ChartPoint *points, int64_t count) {
    ChartPoint ends[] = {{0, INFINITY}, {0, -INFINITY}};
    for (int64_t i = 0; i < count; i++) {
        ends[0].y = fmin(ends[0].y, points[i].x);
        ends[1].y = fmax(ends[1].y, points[i].x);
    }
    const Series series[] = {{"", NULL, points, count}, {"", NULL, ends, 2}};
    Chart chart = {.series = series, .series_count = 2};
    Axis axis = fit_axis(&chart);
    text_puts(page, "<figure class='chart'><figcaption><h2>");
    html_text(page, title);
    text_printf(page, "</h2></figcaption><svg viewBox='0 0 %d %d' role='img' aria-label='predicted against true'>",
                WIDTH, HEIGHT);
    add_y_ticks(page, &axis);
    double step = round_step((axis.high - axis.low) / TICKS);
    for (int i = 0; i <= TICKS; i++) {
        double x = (ceil(axis.low / step) + i) * step;
        if (x <= axis.high)
            text_printf(page, "<text x='%s' y='%d' text-anchor='middle'>%s</text>", x_on(&axis, x).text, BOTTOM + 16,
                        number_rounded(x, 5).text);
    }
    text_printf(
        page,
        "<path class='axis' d='M%d %dH%dM%d %dL%d %d'/><text x='%d' y='%d' text-anchor='middle'>true value</text>"
        "<g class='validation' opacity='.6'>",
        LEFT, BOTTOM, RIGHT, LEFT, BOTTOM, RIGHT, TOP, (LEFT + RIGHT) / 2, HEIGHT - 4);
    for (int64_t i = 0; i < count; i++)
        if (isfinite(points[i].y))
            text_printf(page, "<circle cx='%s' cy='%s' r='2'/>", x_on(&axis, points[i].x).text,
                        y_at(&axis, points[i].y).text);
    text_puts(page, "</g></svg></figure>\n");
}
