/* How an operator is written: a function from a Call, one node being built, to its first output.
 *
 * Any function here may fail, and then doesn't return. Array functions pass NULL along as usual, and their error is
 * picked up with the result. */
#ifndef TENON_FORMATS_ONNX_OPERATOR_H
#define TENON_FORMATS_ONNX_OPERATOR_H

#include "base/integer.h"
#include "formats/onnx/build.h"
#include "tenon/nn.h"

typedef struct Call {
    Build *build;
    Job job;
    const Scope *scope;
    PbMessage node;
    const struct Operator *known;
    int opset;
    Value **inputs, **outputs; /* NULL for an input that is left out */
    int input_count, output_count;
    OnnxType type; /* of the first output, which is cast to it: the first input's, unless the operator sets it */
    Origin origin; /* of the outputs */
    bool costly;
    bool is_whole; /* outputs of integer types that are given as f32 are whole numbers which their type holds */
} Call;

enum {
    TAKES_SETTINGS = 1,   /* inputs after the first are never trained */
    READS_SHAPE_ONLY = 2, /* the result doesn't depend on the input's contents */
    GIVES_BOOL = 4
};

typedef struct Operator {
    const char *name;
    tn_array *(*build)(Call *call); /* NULL if it sets the first output itself */
    const char *attributes;         /* those that it understands, between spaces; a node with another is refused */
    int flags;
    /* For `build` functions that serve several operators. */
    tn_array *(*unary)(tn_array *x);
    tn_array *(*binary)(tn_array *a, tn_array *b);
    tn_array *(*reduce)(tn_array *x, tn_dims axes, bool keep);
} Operator;

/* Each list ends with a NULL name. */
extern const Operator activation_operators[], attention_operators[], control_operators[], convolution_operators[],
    creation_operators[], indexing_operators[], linear_operators[], loss_operators[], math_operators[],
    normalization_operators[], quantization_operators[], recurrent_operators[], reduction_operators[],
    resize_operators[], sampling_operators[], selection_operators[], shape_operators[], signal_operators[],
    stateful_operators[], unique_operators[];
/* Of the domain com.microsoft. */
extern const Operator microsoft_operators[];

/* NULL if there is none. */
const Operator *operator_for(PbMessage node);

#define CALL_MALFORMED(call, ...) JOB_MALFORMED((call)->job, __VA_ARGS__)
#define CALL_UNSUPPORTED(call, ...) JOB_UNSUPPORTED((call)->job, __VA_ARGS__)

typedef struct Ints {
    int64_t *at;
    int64_t count;
} Ints;

typedef struct Reals {
    double *at;
    int64_t count;
} Reals;

/* ---- Inputs and outputs ---- */

bool call_has_input(const Call *call, int index);
Value *call_value(Call *call, int index);
/* An input to compute with: 16-bit reals come as f32. */
tn_array *call_input(Call *call, int index);
/* Likewise, but integers come as f32 if they are at hand in that form, as packed weights are. */
tn_array *call_numbers(Call *call, int index);
/* The first input, likewise, for an operator that only moves its elements. */
tn_array *call_moved(Call *call);
/* As call_input, but NULL if it is left out. */
tn_array *call_optional(Call *call, int index);
/* As call_input, for an input that needs from `low` to `high` axes. */
tn_array *call_ranked(Call *call, int index, int low, int high);
/* The contents of an input, which must be known while the graph is built. */
Ints call_read_ints(Call *call, int index);
Reals call_read_reals(Call *call, int index);
/* Likewise for one number, or `otherwise` if the input is left out. */
int64_t call_read_int(Call *call, int index, int64_t otherwise);
double call_read_real(Call *call, int index, double otherwise);

bool call_wants_output(const Call *call, int index);
/* Sets an output, if the node has it, to x cast to `type`. */
void call_output(Call *call, int index, tn_array *x, OnnxType type);

/* ---- Attributes ---- */

/* Looks for `name` in a message's list of attributes. */
bool find_attribute(PbMessage owner, const char *list, const char *name, PbMessage *attribute);
/* For a node that is not being built. */
int64_t int_attribute(PbMessage node, const char *name, int64_t otherwise);
/* False if the node lacks it. A `type` of 0 accepts any. */
bool call_attribute(const Call *call, const char *name, AttributeType type, PbMessage *attribute);
bool call_has_attribute(const Call *call, const char *name);
int64_t call_int(Call *call, const char *name, int64_t otherwise);
/* For an attribute that must be there, and be from 1 to 2^31 - 1. */
int64_t call_positive(Call *call, const char *name);
double call_real(Call *call, const char *name, double otherwise);
const char *call_string(Call *call, const char *name, const char *otherwise);
/* The position of a string attribute's value among `choices`, which are between spaces. The first is the default. */
int call_choice(Call *call, const char *name, const char *choices);
/* These are empty if the node lacks the attribute. */
Ints call_ints(Call *call, const char *name);
Reals call_reals(Call *call, const char *name);
/* A list that is the attribute `name` in older opsets, and an input in newer ones. */
Ints call_list(Call *call, const char *name, int index);
/* An attribute that names an element type. */
OnnxType call_type(Call *call, const char *name, OnnxType otherwise);

/* ---- Helpers ---- */

/* The position of `word` among `words`, which are between spaces, or -1. */
int word_position(const char *words, const char *word);
/* x, which is not NULL. */
tn_array *call_check(Call *call, tn_array *x);
/* The axis counted from the first. */
int call_axis(Call *call, int64_t axis, int rank);
/* Likewise for several, which must differ. */
tn_dims call_axes(Call *call, Ints axes, int rank);
tn_dims call_dims(Call *call, Ints list);
void call_append(Call *call, tn_dims *dims, int64_t value);
/* Zeroed room for a table that is worked out on the host. */
Ints call_new_ints(Call *call, int64_t count);
Reals call_new_reals(Call *call, int64_t count);
/* x rounded as the node asks, if the call's type is a real of under 16 bits. Outputs are rounded to any other. */
tn_array *call_converted(Call *call, tn_array *x);
/* A stored i64 array, or f32 or f64 like `like`. */
tn_array *call_int_array(Call *call, const int64_t *values, tn_dims shape);
tn_array *call_real_array(Call *call, const double *values, tn_dims shape, tn_array *like);

bool is_real_array(const tn_array *x);
/* The axes from `first` up to, but without, `end`. */
tn_dims axis_range(int first, int end);
/* The product of those axes' lengths. */
int64_t length_of_axes(const tn_array *x, int first, int end);
/* x with a new axis of length 1, and without one. */
tn_array *insert_axis(Call *call, tn_array *x, int axis);
tn_array *remove_axis(tn_array *x, int axis);
/* x at one position of an axis, without that axis. */
tn_array *take_at(tn_array *x, int axis, int64_t position);
tn_array *move_axis(tn_array *x, int from, int to);
/* A vector shaped to broadcast along `axis` of an array with `rank` axes. */
tn_array *along_axis(tn_array *vector, int axis, int rank);
/* 0, 1, ... along an axis of x, as i64 that broadcast against it. */
tn_array *positions_along(tn_array *x, int axis);
/* Integer indices, with negative ones counted from the end. */
tn_array *wrap_indices(Call *call, tn_array *indices, int64_t length);
/* x where `condition` holds, else `otherwise`. */
tn_array *where_else(tn_array *condition, tn_array *x, double otherwise);
/* operation(x, number), such as with_number(tn_less, x, 0). */
static inline tn_array *with_number(tn_array *(*operation)(tn_array *, tn_array *), tn_array *x, double number) {
    return operation(x, tn_scalar_like(x, number));
}

/* A Conv node's work without its bias, for the quantised forms. */
tn_array *call_convolve(Call *call, tn_array *x, tn_array *weight);
/* Likewise an AveragePool node's work on x, and an LSTM node's on the call's inputs. */
tn_array *call_average_pool(Call *call, tn_array *x);
tn_array *call_lstm(Call *call);

#endif
