/* The planner turns assignments into a list of launches:
 *   lower        rewrites the graph with layouts chosen, and contractions as matrix products of views;
 *   materialise  picks the nodes that are computed once; the rest are inlined into their users;
 *   fuse         groups those nodes into tasks, each of them one pass over memory;
 *   order        orders the tasks, and lets small ones share a launch;
 *   memory       lets buffers share slots. */
#ifndef TENON_PLAN_PLAN_H
#define TENON_PLAN_PLAN_H

#include "graph/node.h"
#include "plan/target.h"
#include "plan/task_kind.h"

/* A reduction of at most this many elements is inlined like an elementwise operation. */
enum { SHORT_REDUCTION = 32 };

/* Matrix units cut tf32 operands short. Adding this to the bits first makes that round to the nearest, and other
 * readers subtract it again, so they lose nothing. */
enum { TF32_HALF_PLACE = 0x1000 };

typedef struct Buffer {
    Storage *storage; /* of a stored array; NULL for a padded one, and for all that lasts within a run */
    size_t bytes;
    int position, first_launch, last_launch, slot;
    int readers;    /* tasks */
    int reads_left; /* by tasks that have no launch yet */
    bool is_array;  /* a stored array's, even if padded */
    bool lasts, has_parts;
} Buffer;

/* What the planner knows about a node of the lowered graph. */
typedef struct Value {
    bool materialised;
    tn_dtype stored_type; /* in mixed precision, narrower than the node's */
    bool prerounded;      /* its bits lie in memory with TF32_HALF_PLACE added */
    NodeList leaves;      /* the materialised nodes that computing it reads */
    int operations;       /* a rough cost for each element, inlined nodes included */
    int moves;            /* views and concatenations among those, once for each use */
    Node *target;         /* the stored node that it is assigned to */
    uint64_t formula;     /* of a pack: a hash of how it is made, or 0 until the runtime needs that */
    Task *task;
    Buffer *buffer;
    bool has_offset; /* it is part of a buffer, at a position that kernels take as an argument */
    int64_t offset, alignment;
} Value;

/* Where a member is computed: for each element of the task's domain, as a reduction over it, or from those. */
typedef enum Stage { STAGE_WIDE, STAGE_REDUCTION, STAGE_AFTER } Stage;

typedef struct Member {
    Node *node;
    Stage stage;
    int phase;    /* a task over rows passes over each row again for members that need its reductions */
    bool written; /* to memory, as something outside the task needs it */
} Member;

typedef struct Input {
    Node *node;
    bool in_step; /* read only at the position being computed */
    bool by_row;  /* read only at the number of that position's row */
} Input;

typedef LIST(Task *) TaskList;
typedef LIST(Input) InputList;

struct Task {
    const TaskKind *kind;
    Node *anchor; /* the node that sets its kind; of several reductions, which all have one geometry, the first */
    int64_t size; /* elements of its domain */
    LIST(Member) members;
    InputList inputs;
    TaskList needs, feeds;
    bool prepares; /* it repacks weights that the step leaves alone, so it runs only when they have changed */
    int position, visit, waiting;
};

typedef struct Slot {
    size_t bytes;
    bool lasts; /* from one run to the next */
} Slot;

typedef struct Gemm {
    GemmProblem problem;
    GemmSchedule schedule; /* without splits for a thin product, which has no choices */
    Fusion fusion;         /* a fused kernel has schedules of its own */
} Gemm;

/* Independent tasks. A matrix product is alone. */
typedef struct Launch {
    TaskList tasks;
    struct Kernel *kernel; /* of the first rung, once it is generated */
} Launch;

/* run/saved_plan.c must know of each pointer in a plan. */
struct Plan {
    Arena arena;
    Graph graph;
    Target target;
    tn_precision precision;
    NodeList roots, root_targets, stored; /* `stored` are the graph's stored nodes */
    NodeList narrow;                      /* nodes to hold in 16 bits, if they are held */
    NodeList packs;                       /* copies of weights, in the order and type that a product wants */
    LIST(Gemm) gemms;                     /* by the `gemm` of each OP_GEMM */
    LIST(Value) values;                   /* by node id */
    TaskList tasks;
    LIST(Launch) launches;
    LIST(Buffer *) buffers;
    LIST(Slot) slots;
    int visits;
    TaskList scratch; /* for any walk over the tasks */
};

/* The plan's stored nodes borrow the storage of the assignments' graph, and need nothing else from it. */
tn_status plan_create(const Assignment *assignments, int count, const Target *target, tn_precision precision,
                      Plan **plan, Error *error);
/* Has `fill` fill an empty plan, whose arena has an escape meanwhile. NULL if that says no, or escapes. */
Plan *plan_build(const Target *target, tn_precision precision, bool (*fill)(Plan *plan, void *argument), void *argument,
                 Error *error);
/* Extends `values` to all of the graph's nodes. */
void grow_values(Plan *plan);
/* Gives its stored nodes other storage, in their order. */
void plan_point_at(Plan *plan, Storage *const *storages);
void plan_free(Plan *plan);

static inline Value *value_of(const Plan *plan, const Node *node) {
    return &plan->values.at[node->id];
}
static inline size_t stored_bytes(const Plan *plan, const Node *node) {
    return (size_t)node->size * tn_dtype_size(value_of(plan, node)->stored_type);
}
static inline const Gemm *gemm_of(const Plan *plan, const Node *node) {
    return &plan->gemms.at[node->attr.gemm];
}

/* Lowered reductions take [outer, length, inner] to [outer, runs, inner]. */
static inline int64_t reduction_run(const Node *node) {
    return node->attr.chunk ? node->attr.chunk : node->inputs[0]->shape.at[1];
}
static inline bool is_short_reduction(const Node *node) {
    return op_is_reduction(node->op) && !node->attr.chunk && reduction_run(node) <= SHORT_REDUCTION;
}
static inline bool is_in_place(const Node *node) {
    return node->attr.in_place;
}
static inline Node *under_reshapes(Node *node) {
    return node->op == OP_RESHAPE ? node->inputs[0] : node;
}
static inline Node *under_views(Node *node) {
    while (op_is_view(node->op) && !is_in_place(node))
        node = node->inputs[0];
    return node;
}

int task_reductions(const Task *task);
int task_phases(const Task *task);
bool task_reads(const Task *task, const Node *node);
/* Whether mixed precision rounds what it reads or writes, so that on a GPU its functions needn't be exact in f32. */
bool task_approximates(const Plan *plan, const Task *task);
/* Floating-point operations in its contraction. */
static inline double task_operations(const Task *task) {
    return task->kind->operations ? task->kind->operations(task) : 0;
}
/* Each input read once and each output written once. */
int64_t task_bytes(const Plan *plan, const Task *task);

#endif
