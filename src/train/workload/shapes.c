/* The shapes of made-up inputs: what the model declares, what the caller says, and defaults for text models. */
#include "train/workload/workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_IMAGE = 3 * 128 * 128, USUAL_TOKENS = 128, STEP_TOKENS = 8192 };

typedef struct Search {
    const tn_model *model;
    InputShapes *shapes;
} Search;

typedef struct Pattern {
    char text[256];
} Pattern;

/* As the command takes it, for messages. */
static Pattern option_text(const tn_input_shape *given) {
    Pattern option = {""};
    if (given->name)
        snprintf(option.text, sizeof option.text, "%s=", given->name);
    for (int axis = 0; axis < given->shape.count; axis++) {
        size_t used = strlen(option.text);
        snprintf(option.text + used, sizeof option.text - used, "%s%lld", axis ? "x" : "",
                 (long long)given->shape.at[axis]);
    }
    return option;
}

static bool option_names(const tn_input_shape *given, const char *name) {
    return *name && strcmp(given->name, name) == 0;
}

#define REFUSE(model, ...) (error_set(model_error(model), TN_ERROR_ARGUMENT, __VA_ARGS__), false)

/* ---- What names tell ---- */

static const char *axis_name(const tn_port *port, int axis) {
    return port->axis_names && axis >= 0 && axis < port->shape.count ? port->axis_names[axis] : "";
}

bool is_mask(const tn_port *port) {
    return strstr(port->name, "mask");
}

const tn_builtin_net *token_net(const tn_model *model) {
    const tn_builtin_net *net = model->architecture == &netdef_architecture ? tn_builtin_find(model->net) : NULL;
    return net && net->words ? net : NULL;
}

static int find_tokens(const tn_model *model) {
    for (int i = 0; i < tn_model_input_count(model); i++) {
        const tn_port *port = tn_model_input(model, i);
        bool is_other = is_mask(port) || strstr(port->name, "type") || strstr(port->name, "position");
        if ((port->dtype == TN_I32 || port->dtype == TN_I64) && port->shape.count == 2 && !is_other)
            return i;
    }
    return -1;
}

/* `first` is the first input, or NULL for that one itself. */
static int find_batch_axis(const tn_port *port, const tn_port *first, int first_axis) {
    const char *batch_name = first ? axis_name(first, first_axis) : "";
    for (int axis = 0; axis < port->shape.count; axis++)
        if (strstr(axis_name(port, axis), "batch") || (*batch_name && strcmp(axis_name(port, axis), batch_name) == 0))
            return axis;
    if (!port->shape.count)
        return -1;
    if (!first)
        return 0;
    if (port->shape.at[0] >= 0)
        return first_axis >= 0 && port->shape.at[0] == first->shape.at[first_axis] ? 0 : -1;
    for (int axis = 0; *axis_name(port, 0) && axis < first->shape.count; axis++)
        if (strcmp(axis_name(port, 0), axis_name(first, axis)) == 0)
            return -1;
    return 0;
}

/* Such as "total_sequence_length" or "past_sequence_length + 1". */
static bool is_total(const char *name) {
    return strstr(name, "total") || strchr(name, '+');
}

/* The keys and values kept for cross-attention are as long as the encoder's text. */
static bool is_past(const tn_port *port, int axis) {
    const char *name = axis_name(port, axis);
    return (strstr(port->name, "past") || strstr(name, "past")) && !is_total(name) && !strstr(name, "encoder") &&
           !strstr(port->name, "encoder");
}

/* ---- Lengths. Those still to be found are -1 ---- */

static bool is_open(const InputShape *shape, int axis) {
    return axis != shape->batch_axis && shape->dims.at[axis] < 0;
}

/* Gives the length to the open axes of that name. */
static void spread(const Search *search, const char *name, int64_t length) {
    for (int i = 0; *name && i < search->shapes->count; i++) {
        InputShape *shape = &search->shapes->at[i];
        for (int axis = 0; axis < shape->dims.count; axis++)
            if (is_open(shape, axis) && strcmp(axis_name(tn_model_input(search->model, i), axis), name) == 0)
                shape->dims.at[axis] = length;
    }
}

/* False if the axis already has another length. */
static bool set_length(const Search *search, int index, int axis, int64_t length) {
    int64_t *own = &search->shapes->at[index].dims.at[axis];
    if (*own >= 0)
        return *own == length;
    *own = length;
    spread(search, axis_name(tn_model_input(search->model, index), axis), length);
    return true;
}

/* One example's shape, with the names of the open lengths, such as "3x<height>x32". */
static Pattern pattern_of(const Search *search, int index) {
    const InputShape *shape = &search->shapes->at[index];
    Pattern pattern = {""};
    for (int axis = 0; axis < shape->dims.count; axis++) {
        const char *name = axis_name(tn_model_input(search->model, index), axis);
        size_t used = strlen(pattern.text), room = sizeof pattern.text - used;
        if (is_open(shape, axis))
            snprintf(pattern.text + used, room, "%s<%s>", used ? "x" : "", *name ? name : "length");
        else if (axis != shape->batch_axis)
            snprintf(pattern.text + used, room, "%s%lld", used ? "x" : "", (long long)shape->dims.at[axis]);
    }
    return *pattern.text ? pattern : (Pattern){"one number"};
}

static bool lacks_rank(const Search *search, int index) {
    return !search->shapes->at[index].dims.count && !tn_model_input(search->model, index)->axis_names;
}

static bool set_example(const Search *search, int index, const tn_input_shape *option) {
    tn_dims example = option->shape;
    InputShape *shape = &search->shapes->at[index];
    if (lacks_rank(search, index)) {
        *shape = (InputShape){{.count = example.count + 1}, 0};
        for (int axis = 0; axis < shape->dims.count; axis++)
            shape->dims.at[axis] = -1;
    }
    Pattern expected = pattern_of(search, index);
    bool fits = example.count == shape->dims.count - (shape->batch_axis >= 0);
    for (int axis = 0, next = 0; fits && axis < shape->dims.count; axis++)
        fits = axis == shape->batch_axis || set_length(search, index, axis, example.at[next++]);
    return fits || REFUSE(search->model, "--input %s: in %s, one example of '%s' is %s", option_text(option).text,
                          search->model->net, tn_model_input(search->model, index)->name, expected.text);
}

static bool apply_option(const Search *search, const tn_input_shape *option) {
    const InputShapes *shapes = search->shapes;
    tn_dims given = option->shape;
    if (!option->name)
        return set_example(search, given.count == 1 && shapes->tokens >= 0 ? shapes->tokens : 0, option);
    for (int i = 0; i < shapes->count; i++)
        if (option_names(option, tn_model_input(search->model, i)->name))
            return set_example(search, i, option);
    const char *problem = "has no input or free length of that name";
    for (int i = 0; i < shapes->count; i++)
        for (int axis = 0; axis < shapes->at[i].dims.count; axis++) {
            if (!option_names(option, axis_name(tn_model_input(search->model, i), axis)))
                continue;
            if (axis == shapes->at[i].batch_axis)
                problem = "has its batch there, which is not part of an example";
            else if (given.count != 1 || !set_length(search, i, axis, given.at[0]))
                problem = "takes one length for that name";
            else
                return true;
        }
    return REFUSE(search->model, "--input %s: %s %s", option_text(option).text, search->model->net, problem);
}

static int64_t given_past(const Search *search) {
    for (int i = 0; i < search->shapes->count; i++) {
        const tn_port *port = tn_model_input(search->model, i);
        const InputShape *shape = &search->shapes->at[i];
        for (int axis = 0; axis < port->shape.count; axis++)
            if (port->shape.at[axis] < 0 && shape->dims.at[axis] > 0 && is_past(port, axis))
                return shape->dims.at[axis];
    }
    return 0;
}

/* The axis if there is just one, else -1. Several, as in a picture beside a text, are not ours to guess. */
static int sole_open_axis(const InputShape *shape) {
    int found = -1, count = 0;
    for (int axis = 0; axis < shape->dims.count; axis++)
        if (is_open(shape, axis)) {
            found = axis;
            count++;
        }
    return count == 1 ? found : -1;
}

/* Returns the number of tokens, with the past ones. */
static int64_t assume_text_lengths(const Search *search) {
    InputShapes *shapes = search->shapes;
    const InputShape *ids = &shapes->at[shapes->tokens];
    int along = ids->batch_axis == 1 ? 0 : 1;
    set_length(search, shapes->tokens, along, USUAL_TOKENS);
    int64_t tokens = ids->dims.at[along];
    shapes->past = given_past(search);
    for (int i = 0; i < shapes->count; i++) {
        const tn_port *port = tn_model_input(search->model, i);
        int axis = sole_open_axis(&shapes->at[i]);
        if (axis < 0)
            continue;
        bool sees_past = is_total(axis_name(port, axis)) || (is_mask(port) && !strstr(port->name, "encoder"));
        set_length(search, i, axis, sees_past ? shapes->past + tokens : is_past(port, axis) ? shapes->past : tokens);
    }
    return shapes->past + tokens;
}

static bool check_complete(const Search *search, int index) {
    const InputShape *shape = &search->shapes->at[index];
    const char *name = tn_model_input(search->model, index)->name;
    bool complete = !lacks_rank(search, index);
    for (int axis = 0; axis < shape->dims.count; axis++)
        complete &= !is_open(shape, axis);
    return complete ||
           REFUSE(search->model, "%s doesn't say what shape its input '%s' has: give --input %s=%s", search->model->net,
                  name, name, shape->dims.count ? pattern_of(search, index).text : "SHAPE");
}

/* ---- The batch ---- */

static int64_t fixed_batch(const InputShapes *shapes) {
    for (const InputShape *shape = shapes->at; shape < shapes->at + shapes->count; shape++)
        if (shape->batch_axis >= 0 && shape->dims.at[shape->batch_axis] > 0)
            return shape->dims.at[shape->batch_axis];
    return 0;
}

static int64_t usual_batch(const Search *search, int64_t tokens) {
    const InputShape *first = search->shapes->at;
    const tn_builtin_net *net = token_net(search->model);
    double size = 1;
    for (int axis = 0; axis < first->dims.count; axis++)
        size *= axis == first->batch_axis ? 1 : (double)first->dims.at[axis];
    if (net)
        return (int64_t)fmax(STEP_TOKENS / fmax(size, (double)net->length), 1);
    if (tokens)
        return (int64_t)fmax(fmin(STEP_TOKENS / (double)tokens, 128), 1);
    return size >= LARGE_IMAGE ? 64 : 128;
}

/* A fixed batch can only change if all inputs have it on their first axis. */
static bool set_batch(const Search *search, int64_t fixed) {
    InputShapes *shapes = search->shapes;
    for (InputShape *shape = shapes->at; shape < shapes->at + shapes->count; shape++) {
        if (fixed && shapes->batch != fixed && (shape->batch_axis != 0 || shape->dims.at[0] != fixed))
            return REFUSE(search->model, "%s only takes batches of %lld: leave out --batch", search->model->net,
                          (long long)fixed);
        if (shape->batch_axis >= 0)
            shape->dims.at[shape->batch_axis] = shapes->batch;
    }
    return true;
}

/* ---- All inputs ---- */

/* The last shape that is given wins, and becomes the model's. */
static bool find_sole_shape(tn_model *model, const tn_workload_options *options, InputShape *shape) {
    const tn_port *port = tn_model_input(model, 0);
    tn_dims example = TN_DIMS(1, 28, 28);
    for (int i = 0; i < options->shape_count; i++) {
        const tn_input_shape *given = &options->shapes[i];
        if (given->name && !option_names(given, port->name))
            return REFUSE(model, "--input %s: the only input of %s is '%s'", option_text(given).text, model->net,
                          port->name);
        example = given->shape;
    }
    if ((options->shape_count || tn_model_shape(model).count == 0) && tn_model_set_shape(model, example))
        return false;
    port = tn_model_input(model, 0);
    *shape = (InputShape){TN_DIMS(port->shape.count ? port->shape.at[0] : -1), 0};
    example = tn_model_shape(model);
    for (int axis = 0; axis < example.count; axis++)
        if ((shape->dims.at[shape->dims.count++] = example.at[axis]) < 1)
            return REFUSE(model, "%s doesn't say what shape its input has: give --input", model->net);
    return true;
}

static bool find_several_shapes(const Search *search, const tn_workload_options *options, int64_t *tokens) {
    InputShapes *shapes = search->shapes;
    shapes->tokens = find_tokens(search->model);
    for (int i = 0; i < shapes->count; i++) {
        const tn_port *port = tn_model_input(search->model, i), *first = i ? tn_model_input(search->model, 0) : NULL;
        shapes->at[i] = (InputShape){port->shape, find_batch_axis(port, first, shapes->at[0].batch_axis)};
    }
    for (int i = 0; i < options->shape_count; i++)
        if (!apply_option(search, &options->shapes[i]))
            return false;
    *tokens = shapes->tokens >= 0 ? assume_text_lengths(search) : 0;
    for (int i = 0; i < shapes->count; i++)
        if (!check_complete(search, i))
            return false;
    return true;
}

static bool check_lengths(const tn_model *model, tn_dims shape) {
    bool valid = shape.count >= 0 && shape.count < TN_MAX_RANK;
    for (int axis = 0; valid && axis < shape.count; axis++)
        valid = shape.at[axis] >= 1 && shape.at[axis] <= INT32_MAX;
    return valid || REFUSE(model, "an example has at most %d lengths, each from 1 to %d", TN_MAX_RANK - 1, INT32_MAX);
}

bool find_input_shapes(tn_model *model, const tn_workload_options *options, InputShapes *shapes) {
    int count = tn_model_input_count(model);
    *shapes = (InputShapes){calloc((size_t)count + 1, sizeof(InputShape)), count, .tokens = -1};
    if (!shapes->at) {
        error_out_of_memory(model_error(model));
        return false;
    }
    if (count == 0)
        return REFUSE(model, "%s has no inputs", model->net);
    for (int i = 0; i < options->shape_count; i++)
        if (!check_lengths(model, options->shapes[i].shape))
            return false;
    const Search search = {model, shapes};
    int64_t tokens = 0;
    if (!(count == 1 ? find_sole_shape(model, options, shapes->at) : find_several_shapes(&search, options, &tokens)))
        return false;
    int64_t fixed = fixed_batch(shapes),
            free_batch = options->kind == TN_WORKLOAD_LAYERS ? 1 : usual_batch(&search, tokens);
    shapes->batch = options->batch ? options->batch : fixed ? fixed : free_batch;
    return set_batch(&search, fixed);
}
