/* What sets one kind of task apart: which nodes anchor it, what may join it, and how its kernel is written. Each kind
 * is one file in src/kernels, and a row of `task_kinds`. */
#ifndef TENON_PLAN_TASK_KIND_H
#define TENON_PLAN_TASK_KIND_H

#include "base/text.h"
#include "graph/node.h"

typedef struct Plan Plan;
typedef struct Task Task;
typedef struct Emitter Emitter;
typedef struct Program Program;

typedef struct TaskKind {
    const char *name;
    bool (*is_anchor)(const Node *node);
    bool streams;      /* it reads position by position: it can join its input's task, and share a launch */
    bool reads_memory; /* its anchor's inputs must be views of what lies in memory */
    int formulas;      /* but for this many first ones, which its kernel computes element by element */
    bool has_epilogue; /* elementwise users of its anchor can join it */
    bool has_barriers;
    /* Its work-groups exchange results through memory. So all members are written, and each launch has a last argument
     * `ticket`, by which they tell this launch's signals from what lay there before. */
    bool waits_for_groups;
    bool has_elements; /* values.c can compute one element of its anchor, which is all that the plain rung needs */
    /* One with a bit of Target's `fusions` has no lower rungs. If it fails, steps are planned without it, in the way
     * that `unfused` tells the user. */
    unsigned fusion;
    const char *unfused;
    /* Whether a reduction over the task's domain can join it; NULL for never. */
    bool (*takes_reduction)(const Plan *plan, const Task *task, const Node *node);
    /* Whether a node of this kind is a by-product of an anchor; NULL for never. */
    bool (*also_computes)(const Node *anchor, const Node *node);
    /* These two may be NULL, for its size and for none. */
    void (*describe)(Text *text, const Plan *plan, const Task *task);
    double (*operations)(const Task *task);
    /* One of these writes its loops, and gives the number of work-groups, or 0 if it can't. A body finds its place in
     * the variables `group` and `item`, and is tried with several widths of vector. A program stands alone. */
    int64_t (*write_body)(Emitter *e);
    int64_t (*write_program)(Program *program, const Task *task, Text *source);
} TaskKind;

extern const TaskKind task_map, task_reduce, task_scatter, task_gemm, task_matvec, task_transform, task_attention,
    task_correlation, task_recurrent, task_winograd, task_winograd_sums;

/* The kind of task that a node anchors; for most nodes, a map. */
const TaskKind *kind_of(const Node *node);
const TaskKind *kind_at(int row);
int kind_row(const TaskKind *kind);

#endif
