/* A loop's insides, for the trainers within the library. */
#ifndef TENON_TRAIN_LOOP_H
#define TENON_TRAIN_LOOP_H

#include "base/number.h"
#include "tenon/loop.h"
#include "train/html/html.h"
#include "train/ranks/exchange.h"

/* Doubles only: a checkpoint holds these as a tensor. */
typedef struct EpochRecord {
    double train_loss, train_accuracy, loss, accuracy;
} EpochRecord;

enum { MAX_CURVE_POINTS = 512 };

/* Of training steps, but for the first burst, which warms up. */
typedef struct Timing {
    double seconds, examples;
    double epoch_seconds, epoch_waited; /* in this epoch, and of those for data */
} Timing;

struct tn_loop {
    tn_context *context;
    Error *error;
    tn_loop_options options;
    tn_params *params;
    Exchange exchange; /* with several ranks */

    int64_t epoch, step; /* epochs done, and steps done in the next */
    tn_progress progress;
    EpochRecord *history; /* of the last `recorded` epochs done */
    int64_t recorded;
    ChartPoint curve[MAX_CURVE_POINTS]; /* the training loss between looks at the device */
    int curve_points;

    /* A trainer may set these. */
    bool stop;                         /* after this step; with several ranks, after this burst */
    int64_t best_epoch, patience;      /* counted from 1, or 0; and the epochs to wait for a better one, or 0 */
    const double *waited;              /* seconds for data, in all */
    tn_status (*write_report)(void *); /* in place of the plain page; it gets the options' `user` */

    int64_t burst; /* steps between two looks */
    bool warm;
    Timing timing;
    double saved_at, reported_at;
    double loss_sum, examples_summed; /* in this epoch, at the curve's last point */
};

static inline bool loop_leads(const tn_loop *loop) {
    return tn_group_rank(loop->options.group) == 0;
}

/* tn_loop_create and tn_loop_free, for one that is part of another struct. `params` is to be set before it runs. */
void loop_open(tn_loop *loop, tn_context *context, tn_loop_options options);
void loop_close(tn_loop *loop);
tn_status loop_record(tn_loop *loop, EpochRecord record);

/* ---- report/page.c ---- */

#define REPORT_START "<!doctype html>"

/* The page's head, its heading, and the main figures. */
void report_begin(Text *page, const tn_loop *loop);
/* Nothing for a value that isn't finite. */
void report_add_figure(Text *page, const char *label, double value, NumberText text, const char *unit);
void report_add_charts(Text *page, const tn_loop *loop, bool has_accuracy, bool validates);
/* Writes the page, unless the context holds an error. */
tn_status report_end(Text *page, const tn_loop *loop);
/* Fails unless the plain page can be written, and would replace nothing but a report. */
tn_status report_check_plain(const tn_loop *loop);
tn_status report_write_plain(const tn_loop *loop);

#endif
