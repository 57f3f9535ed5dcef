/* Pieces of a self-contained HTML page: text, charts and pictures. */
#ifndef TENON_TRAIN_HTML_HTML_H
#define TENON_TRAIN_HTML_HTML_H

#include "base/text.h"
#include "tenon/array.h"

/* Appends a user's text, safe in an element or a quoted attribute. */
void html_text(Text *page, const char *text);

typedef struct ChartPoint {
    double x, y;
} ChartPoint;

typedef struct Series {
    const char *style; /* a CSS class */
    const char *label; /* NULL to leave it out of the legend, and to draw no dots */
    const ChartPoint *points;
    int64_t count;
} Series;

typedef struct Chart {
    const char *title;
    int64_t epochs; /* the x axis runs from 0 to this */
    bool logarithmic, percent;
    const Series *series;
    int series_count;
} Chart;

/* Appends a figure. Points that aren't finite are left out. */
void html_chart(Text *page, const Chart *chart);

/* Appends a figure of predicted values, y, against true ones, x. */
void html_scatter(Text *page, const char *title, const ChartPoint *points, int64_t count);

/* Appends a thumbnail of an example with three axes, TN_U8 or TN_F32, as an <img> with its PNG. */
void html_picture(Text *page, const void *example, tn_dtype dtype, tn_dims shape, bool channels_last);

#endif
