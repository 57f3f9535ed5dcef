/* GridSample and AffineGrid: reading images at positions that the model computes. */
#include "formats/onnx/operator.h"

typedef enum Filter { LINEAR, NEAREST, CUBIC } Filter;
typedef enum Outside { ZEROS, BORDER, REFLECTION } Outside;

enum { MAX_SPATIAL_AXES = 3, MOST_NEIGHBOURS = 4 };

typedef struct Sampler {
    Filter filter;
    Outside outside;
    bool align_corners;
} Sampler;

/* What one axis adds to each sample; every array is [batch, 1, samples]. */
typedef struct Neighbours {
    int count;
    int64_t length;
    tn_array *indices[MOST_NEIGHBOURS], *weights[MOST_NEIGHBOURS];
} Neighbours;

static tn_array *bring_inside(const Sampler *sampler, tn_array *position, double length) {
    double low = sampler->align_corners ? 0 : -0.5, span = sampler->align_corners ? length - 1 : length;
    if (sampler->outside == REFLECTION && span > 0) {
        tn_array *phase = with_number(tn_rem, tn_abs(tn_add_scalar(position, -low)), 2 * span);
        position = tn_add_scalar(tn_neg(tn_abs(tn_add_scalar(phase, -span))), low + span);
    }
    return tn_clamp(position, 0, length - 1);
}

/* Keys' kernel with a = -0.75, at a distance up to 1 for the two near neighbours, and from 1 to 2 for the far ones. */
static tn_array *cubic_weight(tn_array *distance, bool near) {
    static const double coefficients[2][4] = {{-0.75, 3.75, -6, 3}, {1.25, -2.25, 0, 1}};
    tn_array *sum = tn_scalar_like(distance, coefficients[near][0]);
    for (int i = 1; i < 4; i++)
        sum = tn_add_scalar(tn_mul(sum, distance), coefficients[near][i]);
    return sum;
}

static Neighbours find_neighbours(const Sampler *sampler, tn_array *coordinate, int64_t axis_length) {
    double length = (double)axis_length;
    tn_array *position =
        tn_mul_scalar(tn_add_scalar(coordinate, 1), (sampler->align_corners ? length - 1 : length) / 2);
    position = sampler->align_corners ? position : tn_add_scalar(position, -0.5);
    if (sampler->outside != ZEROS && sampler->filter != CUBIC)
        position = bring_inside(sampler, position, length);
    Neighbours neighbours = {.count = sampler->filter == NEAREST  ? 1
                                      : sampler->filter == LINEAR ? 2
                                                                  : 4,
                             .length = axis_length};
    tn_array *base = sampler->filter == NEAREST ? tn_round(position) : tn_floor(position);
    for (int i = 0; i < neighbours.count; i++) {
        int offset = i - (neighbours.count == 4);
        tn_array *neighbour = tn_add_scalar(base, offset), *inner = bring_inside(sampler, neighbour, length);
        tn_array *distance = offset > 0 ? tn_sub(neighbour, position) : tn_sub(position, neighbour);
        tn_array *weight = sampler->filter == NEAREST  ? tn_scalar_like(position, 1)
                           : sampler->filter == LINEAR ? tn_add_scalar(tn_neg(distance), 1)
                                                       : cubic_weight(distance, offset == 0 || offset == 1);
        neighbours.weights[i] = sampler->outside == ZEROS ? where_else(tn_equal(neighbour, inner), weight, 0) : weight;
        neighbours.indices[i] = tn_cast(inner, TN_I64);
    }
    return neighbours;
}

/* `planes` is [batch, channels, pixels]. `outer` is the place that the earlier axes lead to. */
static tn_array *sum_neighbours(tn_array *planes, const Neighbours *neighbours, int axes, tn_array *outer) {
    if (axes == 0)
        return tn_gather_along(planes, outer, 2);
    tn_array *sum = NULL;
    for (int i = 0; i < neighbours->count; i++) {
        tn_array *place = tn_add(tn_mul_scalar(outer, (double)neighbours->length), neighbours->indices[i]);
        tn_array *term = tn_mul(sum_neighbours(planes, neighbours + 1, axes - 1, place), neighbours->weights[i]);
        sum = i ? tn_add(sum, term) : term;
    }
    return sum;
}

static tn_array *grid_sample(Call *call) {
    static const Filter filters[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
    Sampler sampler = {filters[call_choice(call, "mode", "linear bilinear nearest cubic bicubic")],
                       (Outside)call_choice(call, "padding_mode", "zeros border reflection"),
                       call_int(call, "align_corners", 0) != 0};
    tn_array *x = call_ranked(call, 0, 3, 2 + MAX_SPATIAL_AXES), *grid = call_ranked(call, 1, tn_rank(x), tn_rank(x));
    int axes = tn_rank(x) - 2;
    tn_dims shape = tn_shape(x);
    for (int i = 0; i < axes; i++)
        shape.at[2 + i] = tn_dim(grid, 1 + i);
    grid = tn_reshape(grid, TN_DIMS(shape.at[0], 1, length_of_axes(grid, 1, 1 + axes), axes));
    Neighbours neighbours[MAX_SPATIAL_AXES] = {0};
    for (int i = 0; i < axes; i++) /* the grid lists the last axis first */
        neighbours[i] = find_neighbours(&sampler, take_at(grid, 3, axes - 1 - i), tn_dim(x, 2 + i));
    tn_array *planes = tn_reshape(x, TN_DIMS(shape.at[0], shape.at[1], length_of_axes(x, 2, 2 + axes)));
    return tn_reshape(sum_neighbours(planes, neighbours, axes, tn_full(call->job.context, TN_I64, TN_NO_DIMS, 0)),
                      shape);
}

static tn_array *affine_grid(Call *call) {
    tn_array *theta = call_ranked(call, 0, 3, 3);
    tn_dims size = call_dims(call, call_read_ints(call, 1));
    int axes = size.count - 2;
    if (axes < 1 || axes > MAX_SPATIAL_AXES || tn_dim(theta, 1) != axes || tn_dim(theta, 2) != axes + 1)
        CALL_MALFORMED(call, "theta of shape %s doesn't fit the size %s", dims_text(tn_shape(theta)).text,
                       dims_text(size).text);
    for (int i = 0; i < axes; i++)
        theta = insert_axis(call, theta, 1);
    tn_array *grid = take_at(theta, axes + 2, axes);
    for (int i = 0; i < axes; i++) {
        double length = (double)size.at[2 + i], span = call_int(call, "align_corners", 0) ? length - 1 : length;
        tn_array *steps = tn_arange(call->job.context, tn_type(theta), size.at[2 + i]);
        tn_array *coordinates =
            span > 0 ? tn_mul_scalar(tn_add_scalar(steps, (1 - length) / 2), 2 / span) : tn_add_scalar(steps, -1);
        grid = tn_add(grid, tn_mul(along_axis(coordinates, 1 + i, axes + 2), take_at(theta, axes + 2, axes - 1 - i)));
    }
    return grid;
}

const Operator sampling_operators[] = {
    {"GridSample", grid_sample, .attributes = "align_corners mode padding_mode"},
    {"AffineGrid", affine_grid, .attributes = "align_corners"},
    {.name = NULL},
};
