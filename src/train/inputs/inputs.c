#include "train/inputs/inputs.h"

#include "base/integer.h"
#include "base/number.h"
#include "data/set.h"
#include "data/source/parts.h"
#include "graph/scalar.h"

#include <stdlib.h>
#include <string.h>

static const tn_part *find_part(const tn_data *data, const char *name) {
    const tn_part *part;
    for (int i = 0; (part = tn_data_part(data, i)); i++)
        if (strcmp(part->name, name) == 0)
            break;
    return part;
}

/* ---- Matching ---- */

static bool has_input(const tn_model *model, const char *name) {
    for (int i = 0; i < model->inputs.count; i++)
        if (strcmp(model->inputs.at[i].name, name) == 0)
            return true;
    return false;
}

static tn_status check_names(tn_model *model, const tn_data *data, Arena *arena) {
    const char *file = data->source->file;
    Text names = {.arena = arena};
    for (int i = 0; i < model->inputs.count; i++)
        text_printf(&names, "%s'%s'", i ? ", " : "", model->inputs.at[i].name);
    if (!has_parts(data))
        return error_set(model_error(model), TN_ERROR_ARGUMENT,
                         "%s has one input for each example, but %s takes %d. Give an .npz file, or in Python a dict, "
                         "with an array for each of %s",
                         file, model->net, model->inputs.count, text_string(&names));
    if (!model->architecture->import)
        return error_set(model_error(model), TN_ERROR_ARGUMENT, "%s has named arrays, but %s takes one plain array",
                         file, model->net);
    for (int i = 0; i < model->inputs.count; i++)
        if (!find_part(data, model->inputs.at[i].name))
            return error_set(model_error(model), TN_ERROR_ARGUMENT, "%s has no array called '%s'; %s takes %s", file,
                             model->inputs.at[i].name, model->net, text_string(&names));
    const tn_part *part;
    for (int i = 0; (part = tn_data_part(data, i)); i++)
        if (!has_input(model, part->name))
            return error_set(model_error(model), TN_ERROR_ARGUMENT,
                             "%s: the array '%s' is not an input of %s, which takes %s", file, part->name, model->net,
                             text_string(&names));
    return TN_OK;
}

/* The first axis is the batch, which may differ from one that the model fixes. */
static bool port_takes(const tn_port *port, tn_dims shape) {
    bool fits = port->shape.count == shape.count;
    for (int axis = 1; fits && axis < shape.count; axis++)
        fits = port->shape.at[axis] < 1 || port->shape.at[axis] == shape.at[axis];
    return fits || (!port->shape.count && !port->axis_names);
}

typedef struct Match {
    tn_model *model;
    const tn_data *data;
} Match;

static tn_status match(Arena *arena, void *argument) {
    tn_model *model = ((Match *)argument)->model;
    const tn_data *data = ((Match *)argument)->data;
    RETURN_IF_FAILED(check_names(model, data, arena));
    if (model->input_scaling.count && !type_is_real(model->inputs.at[0].dtype))
        return error_set(model_error(model), TN_ERROR_ARGUMENT,
                         "the input '%s' of %s holds whole numbers, such as token ids, which can't be normalised",
                         model->inputs.at[0].name, model->net);
    tn_dims *shapes = ARENA_NEW(arena, tn_dims, model->inputs.count);
    Text listed = {.arena = arena};
    for (int i = 0; i < model->inputs.count; i++) {
        const tn_port *port = &model->inputs.at[i];
        shapes[i] = find_part(data, port->name)->shape;
        tn_dims whole = dims_insert(shapes[i], 0, data->source->count);
        if (!port_takes(port, whole))
            return error_set(model_error(model), TN_ERROR_ARGUMENT,
                             "%s: the array '%s' has the shape %s, but %s takes %s, where the first axis must count "
                             "examples and -1 is any length",
                             data->source->file, port->name, dims_text(whole).text, model->net,
                             dims_text(port->shape).text);
        text_printf(&listed, "%s'%s' %s", i ? ", " : "", port->name, dims_text(whole).text);
    }
    if (model_set_input_shapes(model, shapes))
        return error_prefix(model_error(model), "%s, with %s", data->source->file, text_string(&listed));
    return TN_OK;
}

tn_status match_parts_to_inputs(tn_model *model, const tn_data *data) {
    return arena_call(match, &(Match){model, data}, model_error(model));
}

/* ---- Writing ---- */

tn_status inputs_open(Inputs *inputs, const tn_model *model, const tn_data *data, int64_t rows) {
    *inputs = (Inputs){model, data, calloc((size_t)model->inputs.count, sizeof(tn_array *)), 0};
    if (!inputs->at)
        return error_out_of_memory(model_error(model));
    for (; inputs->count < model->inputs.count; inputs->count++) {
        const tn_port *port = &model->inputs.at[inputs->count];
        const tn_part *part = find_part(data, port->name);
        tn_dims shape = dims_insert(part ? part->shape : tn_data_shape(data), 0, rows);
        inputs->at[inputs->count] = tn_keep(tn_zeros(model->context, part ? port->dtype : tn_data_type(data), shape));
    }
    return tn_error(model->context);
}

void inputs_close(Inputs *inputs) {
    for (int i = 0; i < inputs->count; i++)
        tn_release(inputs->at[i]);
    free(inputs->at);
    *inputs = (Inputs){0};
}

/* Reals are rounded; whole numbers must stay what they are. */
static tn_status convert(const Inputs *inputs, const tn_part *part, const void *from, tn_dtype type, void *to) {
    for (int64_t i = 0, count = shape_values(part->shape); i < count; i++) {
        Scalar given;
        scalars_load(from, part->dtype, i, &given, 1);
        Scalar taken = scalar_cast(given, part->dtype, type);
        if (!type_is_real(type) &&
            (type_is_real(part->dtype) ? given.real != (double)taken.integer : given.integer != taken.integer))
            return error_set(model_error(inputs->model), TN_ERROR_ARGUMENT,
                             "%s: the array '%s' holds %s, but %s takes it as %s", inputs->data->source->file,
                             part->name, number_text(scalar_real(given, part->dtype)).text, inputs->model->net,
                             tn_dtype_name(type));
        scalars_store(to, type, i, &taken, 1);
    }
    return TN_OK;
}

/* Padding repeats the last example: a row of zeros need not be one that the model can take. */
static tn_status write_part(const Inputs *inputs, int index, const char *examples, int64_t count) {
    tn_array *target = inputs->at[index];
    const tn_part *part = find_part(inputs->data, inputs->model->inputs.at[index].name);
    size_t rows = (size_t)tn_dim(target, 0), bytes = (size_t)shape_values(part->shape) * tn_dtype_size(tn_type(target));
    char *values = calloc(rows, bytes);
    if (!values)
        return error_out_of_memory(model_error(inputs->model));
    tn_status status = TN_OK;
    for (size_t row = 0; row < rows && !status; row++) {
        const char *from =
            examples + (size_t)min64((int64_t)row, count - 1) * tn_data_input_bytes(inputs->data) + part->offset;
        if (part->dtype == tn_type(target))
            memcpy(values + row * bytes, from, bytes);
        else
            status = convert(inputs, part, from, tn_type(target), values + row * bytes);
    }
    status = status ? status : tn_write(target, values, rows * bytes);
    free(values);
    return status;
}

tn_status inputs_write(const Inputs *inputs, const void *examples, int64_t count) {
    if (!has_parts(inputs->data))
        return tn_write(inputs->at[0], examples, (size_t)tn_dim(inputs->at[0], 0) * tn_data_input_bytes(inputs->data));
    for (int i = 0; i < inputs->count; i++)
        RETURN_IF_FAILED(write_part(inputs, i, examples, count));
    return TN_OK;
}
