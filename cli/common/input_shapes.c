/* The shapes of made-up inputs: what the model declares, what --input says, and defaults for text models. */
#include "common/stand_ins.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_IMAGE = 3 * 128 * 128, USUAL_TOKENS = 128 };

typedef struct Search {
    Cli *cli;
    const tn_model *model;
    InputShapes *shapes;
} Search;

/* ---- --input ---- */

/* Names may hold '=', and shapes don't. */
static const char *shape_part(const char *option) {
    const char *sign = strrchr(option, '=');
    return sign ? sign + 1 : option;
}

static bool option_names(const char *option, const char *name) {
    size_t length = strlen(name);
    return length && shape_part(option) == option + length + 1 && strncmp(option, name, length) == 0;
}

bool check_input_options(Cli *cli, Words given) {
    tn_dims shape;
    for (int i = 0; i < given.count; i++)
        if (!parse_shape(shape_part(given.at[i]), &shape)) {
            cli_usage_error(cli, "--input takes a shape such as 3x32x32, or NAME=SHAPE, not '%s'", given.at[i]);
            return false;
        }
    return true;
}

bool sole_input_shape(Cli *cli, const tn_model *model, Words given, tn_dims *shape) {
    const tn_port *port = tn_model_input(model, 0);
    for (int i = 0; i < given.count; i++) {
        const char *option = given.at[i];
        if (port && shape_part(option) != option && !option_names(option, port->name)) {
            cli_fail(cli, "--input %s: the only input of %s is '%s'", option, tn_model_net(model), port->name);
            return false;
        }
        parse_shape(shape_part(option), shape);
    }
    return true;
}

bool check_shape_is_known(Cli *cli, const tn_model *model) {
    tn_dims example = tn_model_shape(model);
    for (int axis = 0; axis < example.count; axis++)
        if (example.at[axis] < 1) {
            cli_fail(cli, "%s doesn't say what shape its input has: give --input", tn_model_net(model));
            return false;
        }
    return true;
}

/* ---- What names tell ---- */

static const char *axis_name(const tn_port *port, int axis) {
    return port->axis_names && axis >= 0 && axis < port->shape.count ? port->axis_names[axis] : "";
}

bool is_mask(const tn_port *port) {
    return strstr(port->name, "mask");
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

typedef struct Pattern {
    char text[256];
} Pattern;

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

static bool set_example(const Search *search, int index, tn_dims example, const char *option) {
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
    if (!fits)
        cli_fail(search->cli, "--input %s: in %s, one example of '%s' is %s", option, tn_model_net(search->model),
                 tn_model_input(search->model, index)->name, expected.text);
    return fits;
}

static bool apply_option(const Search *search, const char *option) {
    const InputShapes *shapes = search->shapes;
    tn_dims given;
    parse_shape(shape_part(option), &given);
    if (shape_part(option) == option)
        return set_example(search, given.count == 1 && shapes->tokens >= 0 ? shapes->tokens : 0, given, option);
    for (int i = 0; i < shapes->count; i++)
        if (option_names(option, tn_model_input(search->model, i)->name))
            return set_example(search, i, given, option);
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
    cli_fail(search->cli, "--input %s: %s %s", option, tn_model_net(search->model), problem);
    return false;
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
    if (!complete)
        cli_fail(search->cli, "%s doesn't say what shape its input '%s' has: give --input %s=%s",
                 tn_model_net(search->model), name, name, shape->dims.count ? pattern_of(search, index).text : "SHAPE");
    return complete;
}

/* ---- The batch ---- */

int64_t batch_for_size(double example_size) {
    return example_size >= LARGE_IMAGE ? 64 : 128;
}

static int64_t fixed_batch(const InputShapes *shapes) {
    for (const InputShape *shape = shapes->at; shape < shapes->at + shapes->count; shape++)
        if (shape->batch_axis >= 0 && shape->dims.at[shape->batch_axis] > 0)
            return shape->dims.at[shape->batch_axis];
    return 0;
}

static int64_t usual_batch(const InputShapes *shapes, int64_t tokens) {
    if (tokens)
        return (int64_t)fmax(fmin(STEP_TOKENS / (double)tokens, 128), 1);
    double size = 1;
    for (int axis = 0; axis < shapes->at[0].dims.count; axis++)
        size *= axis == shapes->at[0].batch_axis ? 1 : (double)shapes->at[0].dims.at[axis];
    return batch_for_size(size);
}

/* A fixed batch can only change if all inputs have it on their first axis. */
static bool set_batch(const Search *search, int64_t fixed) {
    InputShapes *shapes = search->shapes;
    for (InputShape *shape = shapes->at; shape < shapes->at + shapes->count; shape++) {
        if (fixed && shapes->batch != fixed && (shape->batch_axis != 0 || shape->dims.at[0] != fixed)) {
            cli_fail(search->cli, "%s only takes batches of %lld: leave out --batch", tn_model_net(search->model),
                     (long long)fixed);
            return false;
        }
        if (shape->batch_axis >= 0)
            shape->dims.at[shape->batch_axis] = shapes->batch;
    }
    return true;
}

bool find_input_shapes(Cli *cli, const tn_model *model, Words given, int64_t batch, int64_t free_batch,
                       InputShapes *shapes) {
    int count = tn_model_input_count(model);
    *shapes = (InputShapes){calloc((size_t)count, sizeof(InputShape)), count, .tokens = find_tokens(model)};
    if (!shapes->at) {
        cli_fail(cli, "out of host memory");
        return false;
    }
    const Search search = {cli, model, shapes};
    for (int i = 0; i < count; i++) {
        const tn_port *port = tn_model_input(model, i), *first = i ? tn_model_input(model, 0) : NULL;
        shapes->at[i] = (InputShape){port->shape, find_batch_axis(port, first, shapes->at[0].batch_axis)};
    }
    for (int i = 0; i < given.count; i++)
        if (!apply_option(&search, given.at[i]))
            return false;
    int64_t tokens = shapes->tokens >= 0 ? assume_text_lengths(&search) : 0, fixed = fixed_batch(shapes);
    for (int i = 0; i < count; i++)
        if (!check_complete(&search, i))
            return false;
    shapes->batch = batch ? batch : fixed ? fixed : free_batch ? free_batch : usual_batch(shapes, tokens);
    return set_batch(&search, fixed);
}
