/* Resize and Upsample: one axis after another, each output is a weighted sum of neighbours worked out on the host. */
#include "formats/onnx/operator.h"

#include <math.h>

typedef enum Filter { NEAREST, LINEAR, CUBIC } Filter;
typedef enum Rounding { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, CEIL_IF_SHRINKING } Rounding;
typedef enum Mapping {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP_AND_RESIZE
} Mapping;

typedef struct Method {
    Filter filter;
    Rounding rounding;
    Mapping mapping;
    bool antialias, exclude_outside;
    double cubic_a;
} Method;

typedef struct AxisPlan {
    int axis;
    int64_t old_length, new_length;
    double scale;
    double start, end; /* of the crop, from 0 to 1 */
} AxisPlan;

static Method read_method(Call *call) {
    Method method = {(Filter)call_choice(call, "mode", "nearest linear cubic"),
                     (Rounding)call_choice(call, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"),
                     (Mapping)call_choice(call, "coordinate_transformation_mode",
                                          "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                                          "tf_half_pixel_for_nn tf_crop_and_resize"),
                     call_int(call, "antialias", 0) != 0,
                     call_int(call, "exclude_outside", 0) != 0,
                     call_real(call, "cubic_coeff_a", -0.75)};
    if (call->opset < 11) {
        method.mapping = ASYMMETRIC;
        method.rounding = CEIL_IF_SHRINKING;
    }
    return method;
}

/* Where output `position` lies in the input. */
static double source_of(const Method *method, const AxisPlan *plan, int64_t position) {
    double x = (double)position, last = (double)plan->old_length - 1, steps = (double)plan->new_length - 1;
    /* A scale such as 1/3 comes in f32, and only a quotient in f32 is whole again. */
    double centred = (method->filter == NEAREST ? (float)((x + 0.5) / plan->scale) : (x + 0.5) / plan->scale) - 0.5;
    switch (method->mapping) {
    case HALF_PIXEL_SYMMETRIC: return last / 2 + (x - steps / 2) / plan->scale;
    case PYTORCH_HALF_PIXEL: return steps > 0 ? centred : 0;
    case ALIGN_CORNERS: return steps > 0 ? x * last / steps : 0;
    case ASYMMETRIC: return x / plan->scale;
    case TF_HALF_PIXEL: return centred + 0.5;
    case CROP_AND_RESIZE: return last * (plan->start + (plan->end - plan->start) * (steps > 0 ? x / steps : 0.5));
    default: return centred;
    }
}

/* Rounding to f32 first keeps a position that should be whole, or half, from falling on the wrong side. */
static double round_position(Rounding rounding, double scale, double position) {
    double x = (float)position, tie = 1e-6;
    switch (rounding) {
    case PREFER_FLOOR: return ceil(x - 0.5 - tie);
    case PREFER_CEIL: return floor(x + 0.5 + tie);
    case FLOOR: return floor(x);
    case CEIL: return ceil(x);
    default: return scale < 1 ? ceil(x) : floor(x);
    }
}

static int64_t inside(double position, int64_t length) {
    return (int64_t)fmin(fmax(position, 0), (double)(length - 1));
}

static tn_array *resize_nearest(Call *call, tn_array *x, const Method *method, const AxisPlan *plan) {
    Ints sources = call_new_ints(call, plan->new_length);
    int64_t factor = plan->new_length / plan->old_length;
    bool repeats = factor * plan->old_length == plan->new_length && tn_rank(x) < TN_MAX_RANK;
    for (int64_t i = 0; i < sources.count; i++) {
        sources.at[i] =
            inside(round_position(method->rounding, plan->scale, source_of(method, plan, i)), plan->old_length);
        repeats = repeats && sources.at[i] == i / factor;
    }
    if (!repeats)
        return tn_gather(x, call_int_array(call, sources.at, TN_DIMS(sources.count)), plan->axis);
    tn_dims shape = tn_shape(x);
    x = insert_axis(call, x, plan->axis + 1);
    tn_dims repeated = tn_shape(x);
    repeated.at[plan->axis + 1] = factor;
    shape.at[plan->axis] = plan->new_length;
    return tn_reshape(tn_broadcast(x, repeated), shape);
}

static double filter_weight(const Method *method, double distance) {
    double a = method->cubic_a;
    if (method->filter == LINEAR)
        return fmax(1 - distance, 0);
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

static tn_array *resize_filtered(Call *call, tn_array *x, const Method *method, const AxisPlan *plan) {
    double narrowing = method->antialias ? fmin(plan->scale, 1) : 1;
    int64_t reach = (int64_t)fmin(ceil((method->filter == LINEAR ? 1 : 2) / narrowing), MAX_HOST_COUNT);
    int64_t neighbours = 2 * reach;
    Ints sources = call_new_ints(call, plan->new_length * neighbours);
    double *weights = ARENA_NEW(call->job.arena, double, sources.count);
    for (int64_t i = 0; i < plan->new_length; i++) {
        double centre = source_of(method, plan, i), total = 0;
        for (int64_t neighbour = 0; neighbour < neighbours; neighbour++) {
            double position = floor(centre) + (double)(neighbour + 1 - reach);
            int64_t at = i * neighbours + neighbour;
            sources.at[at] = inside(position, plan->old_length);
            if (!method->exclude_outside || (double)sources.at[at] == position)
                weights[at] = filter_weight(method, fabs(position - centre) * narrowing);
            total += weights[at];
        }
        for (int64_t neighbour = 0; neighbour < neighbours && total != 0; neighbour++)
            weights[i * neighbours + neighbour] /= total;
    }
    tn_array *values =
        tn_gather(x, call_int_array(call, sources.at, TN_DIMS(plan->new_length, neighbours)), plan->axis);
    tn_array *factors = call_real_array(call, weights, TN_DIMS(plan->new_length, neighbours), x);
    return tn_sum(tn_scale_bias(values, factors, NULL, plan->axis), TN_DIMS(plan->axis + 1), false);
}

/* Which outputs of an axis fall inside the input. */
static tn_array *within_input(Call *call, const Method *method, const AxisPlan *plan, int rank) {
    Ints within = call_new_ints(call, plan->new_length);
    for (int64_t i = 0; i < within.count; i++) {
        float position = (float)source_of(method, plan, i);
        within.at[i] = position >= 0 && position <= (float)(plan->old_length - 1);
    }
    return along_axis(call_int_array(call, within.at, TN_DIMS(within.count)), plan->axis, rank);
}

static Reals optional_reals(Call *call, int index) {
    return call_has_input(call, index) ? call_read_reals(call, index) : (Reals){0};
}

/* The scale that all axes share when the aspect ratio is kept; otherwise 0. */
static double common_scale(Call *call, tn_array *x, tn_dims axes, Reals sizes) {
    int policy = call_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    double common = 0;
    for (int i = 0; i < sizes.count && policy; i++) {
        double scale = sizes.at[i] / (double)tn_dim(x, (int)axes.at[i]);
        common = i == 0 ? scale : policy == 1 ? fmin(common, scale) : fmax(common, scale);
    }
    return common;
}

/* In the order of the axes. */
static int plan_axes(Call *call, tn_array *x, const Method *method, AxisPlan *plans) {
    Ints given = call_ints(call, "axes");
    tn_dims axes = given.count ? call_axes(call, given, tn_rank(x)) : axis_range(0, tn_rank(x));
    Reals scales = call->input_count == 1 ? call_reals(call, "scales") : optional_reals(call, call->opset < 11 ? 1 : 2);
    Reals sizes = optional_reals(call, 3),
          crop = method->mapping == CROP_AND_RESIZE ? optional_reals(call, 1) : (Reals){0};
    if ((sizes.count ? sizes.count : scales.count) != axes.count ||
        (crop.count && crop.count != 2 * (int64_t)axes.count))
        CALL_MALFORMED(call, "it needs a scale or a size for each of %d axes", axes.count);
    double common = common_scale(call, x, axes, sizes);
    for (int i = 0; i < axes.count; i++) {
        AxisPlan plan = {.axis = (int)axes.at[i], .old_length = tn_dim(x, (int)axes.at[i]), .end = 1};
        double old_length = (double)plan.old_length;
        if (crop.count) {
            plan.start = crop.at[i];
            plan.end = crop.at[axes.count + i];
        }
        plan.scale = !sizes.count ? scales.at[i] : common ? common : sizes.at[i] / old_length;
        double length = sizes.count ? round(old_length * plan.scale) : floorf((float)(old_length * plan.scale));
        if (plan.old_length == 0 && (sizes.count ? sizes.at[i] : 0) == 0)
            length = plan.scale = 0;
        else if (!(plan.scale > 0 && length <= MAX_HOST_COUNT))
            CALL_MALFORMED(call, "the scale or size of axis %d is out of range", plan.axis);
        plan.new_length = (int64_t)length;
        int place = 0;
        for (int j = 0; j < axes.count; j++)
            place += axes.at[j] < axes.at[i];
        plans[place] = plan;
    }
    return axes.count;
}

/* Rounds, and saturates where a cubic overshoots the call's type. */
static tn_array *to_integers(Call *call, tn_array *x) {
    TypeInfo info = onnx_type_info(call->type);
    float top = ldexpf(1, info.bits - info.is_signed);
    return tn_clamp(tn_floor(tn_add_scalar(x, 0.5)), info.is_signed ? -top : 0, floorf(nextafterf(top, 0)));
}

/* As in ONNX Runtime, a scale that changes no length mostly does nothing. */
static bool leaves_axis(const Method *method, const AxisPlan *plan, bool keeps_shape) {
    if (plan->start != 0 || plan->end != 1)
        return false;
    return plan->new_length == plan->old_length && (plan->scale == 1 || keeps_shape || method->antialias);
}

static tn_array *resize(Call *call) {
    tn_array *x = call_input(call, 0);
    Method method = read_method(call);
    AxisPlan plans[TN_MAX_RANK];
    int count = plan_axes(call, x, &method, plans);
    bool rounds = method.filter != NEAREST && !is_real_array(x), keeps_shape = true;
    for (int i = 0; i < count; i++)
        keeps_shape &= plans[i].new_length == plans[i].old_length;
    x = rounds ? tn_cast(x, TN_F32) : x;
    for (int i = count - 1; i >= 0; i--) {
        const AxisPlan *plan = &plans[i];
        if (plan->old_length > 0 && !leaves_axis(&method, plan, keeps_shape))
            x = call_check(call, (method.filter == NEAREST ? resize_nearest : resize_filtered)(call, x, &method, plan));
        /* Antialiasing follows Pillow, which keeps the rows as pixels before it resizes the columns. */
        x = rounds && (i == 0 || (method.antialias && call->type == ONNX_UINT8)) ? to_integers(call, x) : x;
    }
    for (int i = 0; i < count && method.mapping == CROP_AND_RESIZE; i++)
        x = where_else(within_input(call, &method, &plans[i], tn_rank(x)), x,
                       call_real(call, "extrapolation_value", 0));
    return x;
}

const Operator resize_operators[] = {
    {"Resize", resize,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     .flags = TAKES_SETTINGS},
    {"Upsample", resize, "mode scales", .flags = TAKES_SETTINGS},
    {.name = NULL},
};
