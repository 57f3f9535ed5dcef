/* What the files of the public array API share. They check arguments, and leave the rest to the graph's constructors.
 */
#ifndef TENON_API_INTERNAL_H
#define TENON_API_INTERNAL_H

#include "api/context.h"
#include "graph/build.h"
#include "run/runtime.h"

enum { MAX_HELD_NOTICES = 32, NOTICE_BYTES = 1024 };

struct tn_context {
    Error error, open_failure;
    Graph graph;
    Runtime *runtime; /* NULL if opening failed */
    tn_precision precision;
    tn_step *steps;
    Node *index_flag; /* stored: 1 more than the length that some index missed, or 0 */
    bool indices_unchecked;
    int bodies;          /* of functions, that are being built, */
    int64_t oldest_read; /* and the least id of the stored arrays that the innermost has read from */
    tn_notice_handler notice_handler;
    void *notice_user;
    int held_notice_count;
    char held_notices[MAX_HELD_NOTICES][NOTICE_BYTES];
};

static inline tn_context *owner(const Node *x) {
    return x->graph->owner;
}

/* Records a wrong argument, and gives NULL. */
Node *refuse(tn_context *context, const char *format, ...) PRINTF_LIKE(2, 3);
/* The status for a call that was handed NULL or has just been refused. */
tn_status failure_status(tn_context *context);

/* Each of these records an error if it gives false. `name` is the operation's. */
bool is_open(tn_context *context);
bool check_pair(const char *name, const Node *a, const Node *b);
bool check_dims(tn_context *context, const char *name, tn_dims dims);
bool check_shape(tn_context *context, const char *name, tn_dims shape);
bool check_type(tn_context *context, const char *name, tn_dtype type);
bool check_integers(const char *name, const Node *x);
/* Also makes a negative axis count from the first. */
bool check_axis(const char *name, const Node *x, int *axis);

tn_dtype common_type(tn_dtype a, tn_dtype b);
/* x, or as f32 if it holds integers. */
Node *as_real(Node *x);
/* The shape to which both broadcast, if there is one. */
bool common_shape(tn_dims a, tn_dims b, tn_dims *common);
/* x cast and broadcast, or an error if it doesn't fit. */
Node *fit_to(const char *name, Node *x, tn_dtype type, tn_dims shape);

/* Runs a step that has not been compiled, and frees it. The last two are NULL, or both receive results. */
tn_status step_run_once(tn_step *step, Recording **recording, bool *checks_indices);
/* Tells a function that its body has computed x, and so may depend on contents. */
void note_read(Node *x);

/* Fails if a step that ran since the last call met an index out of range. */
tn_status report_bad_indices(tn_context *context);
/* The stored array behind that, made on first use. */
Node *index_flag(tn_context *context);

#endif
