/* Operators that move elements, without computing. */
#include "formats/onnx/operator.h"

static tn_array *identity(Call *call) {
    call->outputs[0] = call_value(call, 0);
    return NULL;
}

static tn_array *reshape(Call *call) {
    tn_array *x = call_moved(call);
    tn_dims shape = call_dims(call, call_read_ints(call, 1));
    for (int axis = 0; axis < shape.count && !call_int(call, "allowzero", 0); axis++)
        if (shape.at[axis] == 0)
            shape.at[axis] = tn_dim(x, call_axis(call, axis, tn_rank(x)));
    const Build *build = call->build;
    if (build->batch && call->inputs[0]->origin == FROM_INPUTS && shape.at[0] == build->declared_batch)
        shape.at[0] = build->batch;
    return tn_reshape(x, shape);
}

static tn_array *flatten(Call *call) {
    tn_array *x = call_input(call, 0);
    int64_t given = call_int(call, "axis", 1);
    int rank = tn_rank(x), axis = given == rank ? rank : call_axis(call, given, rank);
    return tn_reshape(x, TN_DIMS(length_of_axes(x, 0, axis), length_of_axes(x, axis, rank)));
}

static bool lists(tn_dims axes, int axis) {
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i] == axis)
            return true;
    return false;
}

static tn_array *squeeze(Call *call) {
    tn_array *x = call_input(call, 0);
    tn_dims axes = call_axes(call, call_list(call, "axes", 1), tn_rank(x)), shape = {0};
    for (int axis = 0; axis < tn_rank(x); axis++) {
        bool goes = axes.count ? lists(axes, axis) : tn_dim(x, axis) == 1;
        if (!goes)
            call_append(call, &shape, tn_dim(x, axis));
        else if (tn_dim(x, axis) != 1)
            CALL_MALFORMED(call, "axis %d of %s doesn't have length 1", axis, dims_text(tn_shape(x)).text);
    }
    return tn_reshape(x, shape);
}

static tn_array *unsqueeze(Call *call) {
    tn_array *x = call_input(call, 0);
    Ints given = call_list(call, "axes", 1);
    int rank = tn_rank(x) + call_dims(call, given).count;
    tn_dims axes = call_axes(call, given, rank), shape = {0};
    for (int axis = 0, next = 0; axis < rank; axis++)
        call_append(call, &shape, lists(axes, axis) ? 1 : tn_dim(x, next++));
    return tn_reshape(x, shape);
}

static tn_array *transpose(Call *call) {
    tn_array *x = call_moved(call);
    tn_dims order = call_dims(call, call_ints(call, "perm"));
    if (order.count == 0)
        for (; order.count < tn_rank(x); order.count++)
            order.at[order.count] = tn_rank(x) - 1 - order.count;
    if (call->build->batch && call->origin == FROM_INPUTS && order.at[0] != 0)
        CALL_UNSUPPORTED(call, "the batch doesn't stay on the first axis");
    return tn_permute(x, order);
}

static tn_array *concat(Call *call) {
    int axis = call_axis(call, call_int(call, "axis", 1), tn_rank(call_input(call, 0))), count = 0;
    tn_array **parts = ARENA_NEW(call->job.arena, tn_array *, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        parts[count] = call_input(call, i);
        count += tn_dim(parts[count], axis) > 0 || tn_rank(parts[count]) <= axis; /* an empty part need not fit */
    }
    return tn_concat(parts, count ? count : 1, axis);
}

static tn_array *split(Call *call) {
    tn_array *x = call_input(call, 0);
    int axis = call_axis(call, call_int(call, "axis", 0), tn_rank(x));
    int64_t length = tn_dim(x, axis), start = 0;
    Ints sizes = call_list(call, "split", 1);
    if (sizes.count && sizes.count != call->output_count)
        CALL_MALFORMED(call, "it has %lld sizes for %d outputs", (long long)sizes.count, call->output_count);
    for (int i = 0; i < call->output_count; i++) {
        int64_t size = sizes.count ? sizes.at[i] : min64(ceil_div(length, call->output_count), length - start);
        if (size < 0 || size > length - start || (i == call->output_count - 1 && start + size != length))
            CALL_MALFORMED(call, "its sizes don't add up to the length %lld", (long long)length);
        call_output(call, i, tn_slice(x, axis, start, start + size, 1), call->type);
        start += size;
    }
    return NULL;
}

static tn_array *slice(Call *call) {
    tn_array *x = call_input(call, 0);
    Ints starts = call_list(call, "starts", 1), ends = call_list(call, "ends", 2), steps = call_list(call, "steps", 4);
    tn_dims axes = call_axes(call, call_list(call, "axes", 3), tn_rank(x));
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        CALL_MALFORMED(call, "its starts, ends, axes and steps differ in number");
    for (int i = 0; i < starts.count; i++) {
        int axis = axes.count ? (int)axes.at[i] : call_axis(call, i, tn_rank(x));
        int64_t length = tn_dim(x, axis), step = steps.count ? clamp64(steps.at[i], -length - 1, length + 1) : 1;
        /* Unlike Python, going backwards from before the first element still takes it. */
        x = call_check(call, tn_slice(x, axis, max64(starts.at[i], -length), ends.at[i], step));
    }
    return x;
}

static tn_array *expand(Call *call) {
    tn_array *x = call_input(call, 0);
    tn_dims given = call_dims(call, call_read_ints(call, 1));
    tn_dims shape = {.count = (int)max64(given.count, tn_rank(x))};
    for (int back = 1; back <= shape.count; back++) {
        int64_t length = back <= given.count ? given.at[given.count - back] : 1;
        shape.at[shape.count - back] = length == 1 && back <= tn_rank(x) ? tn_dim(x, -back) : length;
    }
    return tn_broadcast(x, shape);
}

static tn_array *tile(Call *call) {
    tn_array *x = call_input(call, 0);
    Ints repeats = call_read_ints(call, 1);
    if (repeats.count != tn_rank(x))
        CALL_MALFORMED(call, "it needs one number of repeats for each of %d axes", tn_rank(x));
    for (int axis = 0; axis < repeats.count; axis++) {
        if (repeats.at[axis] == 1)
            continue;
        tn_dims shape = tn_shape(x);
        x = insert_axis(call, x, axis);
        tn_dims repeated = tn_shape(x);
        repeated.at[axis] = repeats.at[axis];
        x = call_check(call, tn_broadcast(x, repeated));
        shape.at[axis] *= repeats.at[axis];
        x = tn_reshape(x, shape);
    }
    return x;
}

typedef enum PadMode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } PadMode;

static tn_array *pad_from_inside(Call *call, tn_array *x, int axis, int64_t before, int64_t after, PadMode mode) {
    x = call_check(call, tn_pad(x, axis, min64(before, 0), min64(after, 0), 0));
    before = max64(before, 0);
    int64_t length = tn_dim(x, axis), period = max64(2 * length - 2, 1);
    if (length == 0)
        CALL_MALFORMED(call, "axis %d is empty, so it has nothing to be padded with", axis);
    Ints sources = call_new_ints(call, before + length + max64(after, 0));
    for (int64_t i = 0; i < sources.count; i++) {
        int64_t phase = floor_mod(i - before, mode == PAD_WRAP ? length : period);
        sources.at[i] = mode == PAD_EDGE ? clamp64(i - before, 0, length - 1) : phase < length ? phase : period - phase;
    }
    return tn_gather(x, call_int_array(call, sources.at, TN_DIMS(sources.count)), axis);
}

static tn_array *pad(Call *call) {
    tn_array *x = call_input(call, 0);
    PadMode mode = (PadMode)call_choice(call, "mode", "constant edge reflect wrap");
    Ints pads = call_list(call, "pads", 1);
    tn_dims axes =
        call_has_input(call, 3) ? call_axes(call, call_read_ints(call, 3), tn_rank(x)) : axis_range(0, tn_rank(x));
    if (pads.count != 2 * (int64_t)axes.count)
        CALL_MALFORMED(call, "it has %lld pads for %d axes", (long long)pads.count, axes.count);
    double value = call_read_real(call, 2, call_real(call, "value", 0));
    for (int i = 0; i < axes.count; i++) {
        int64_t before = pads.at[i], after = pads.at[axes.count + i];
        if (min64(before, after) < INT32_MIN || max64(before, after) > INT32_MAX)
            CALL_MALFORMED(call, "a pad is out of range");
        if (mode != PAD_CONSTANT && (before > 0 || after > 0))
            x = pad_from_inside(call, x, (int)axes.at[i], before, after, mode);
        else
            x = tn_pad(x, (int)axes.at[i], before, after, value);
    }
    return x;
}

static tn_array *center_crop_pad(Call *call) {
    tn_array *x = call_input(call, 0);
    Ints sizes = call_read_ints(call, 1), given = call_ints(call, "axes");
    tn_dims axes = given.count ? call_axes(call, given, tn_rank(x)) : axis_range(0, tn_rank(x));
    if (sizes.count != axes.count || shape_count(call_dims(call, sizes)) < 0)
        CALL_MALFORMED(call, "it needs a length for each of %d axes", axes.count);
    for (int i = 0; i < axes.count; i++) {
        int64_t growth = sizes.at[i] - tn_dim(x, (int)axes.at[i]);
        x = tn_pad(x, (int)axes.at[i], growth / 2, growth - growth / 2, 0);
    }
    return x;
}

static tn_array *depth_to_space(Call *call) {
    tn_array *x = call_ranked(call, 0, 4, 4);
    int64_t block = call_positive(call, "blocksize"), batch = tn_dim(x, 0), height = tn_dim(x, 2), width = tn_dim(x, 3);
    int64_t planes = tn_dim(x, 1) / block / block;
    if (call_choice(call, "mode", "DCR CRD") == 0)
        x = tn_permute(tn_reshape(x, TN_DIMS(batch, block, block, planes, height, width)), TN_DIMS(0, 3, 4, 1, 5, 2));
    else
        x = tn_permute(tn_reshape(x, TN_DIMS(batch, planes, block, block, height, width)), TN_DIMS(0, 1, 4, 2, 5, 3));
    call_check(call, x);
    return tn_reshape(x, TN_DIMS(batch, planes, height * block, width * block));
}

static tn_array *space_to_depth(Call *call) {
    tn_array *x = call_ranked(call, 0, 4, 4);
    int64_t block = call_positive(call, "blocksize"), batch = tn_dim(x, 0), planes = tn_dim(x, 1);
    int64_t height = tn_dim(x, 2) / block, width = tn_dim(x, 3) / block;
    x = call_check(call, tn_reshape(x, TN_DIMS(batch, planes, height, block, width, block)));
    x = tn_permute(x,
                   call_choice(call, "mode", "DCR CRD") == 0 ? TN_DIMS(0, 3, 5, 1, 2, 4) : TN_DIMS(0, 1, 3, 5, 2, 4));
    return tn_reshape(x, TN_DIMS(batch, planes * block * block, height, width));
}

static tn_array *triangle(Call *call) {
    tn_array *x = call_ranked(call, 0, 2, TN_MAX_RANK);
    tn_array *offset = tn_sub(positions_along(x, tn_rank(x) - 1), positions_along(x, tn_rank(x) - 2));
    tn_array *limit = call_has_input(call, 1) ? call_input(call, 1) : tn_scalar_like(offset, 0);
    return where_else((call_int(call, "upper", 1) ? tn_greater_equal : tn_less_equal)(offset, limit), x, 0);
}

const Operator shape_operators[] = {
    {"Identity", .build = identity},
    {"Reshape", reshape, .attributes = "allowzero"},
    {"Flatten", flatten, .attributes = "axis"},
    {"Squeeze", squeeze, .attributes = "axes"},
    {"Unsqueeze", unsqueeze, .attributes = "axes"},
    {"Transpose", transpose, .attributes = "perm"},
    {"Concat", concat, .attributes = "axis"},
    {"Split", split, .attributes = "axis split num_outputs"},
    {"Slice", slice, .attributes = "starts ends axes"},
    {"Expand", .build = expand},
    {"Tile", .build = tile},
    {"Pad", pad, "mode pads value", .flags = TAKES_SETTINGS},
    {"CenterCropPad", center_crop_pad, .attributes = "axes"},
    {"DepthToSpace", depth_to_space, .attributes = "blocksize mode"},
    {"SpaceToDepth", space_to_depth, .attributes = "blocksize mode"},
    {"Trilu", triangle, .attributes = "upper"},
    {.name = NULL},
};
