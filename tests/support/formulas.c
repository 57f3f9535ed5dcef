#include "support/formulas.h"

#include "base/integer.h"
#include "base/number.h"
#include "base/os.h"
#include "graph/scalar.h"
#include "nn/norm.h"

#include <math.h>
#include <stdlib.h>

static int64_t between(Formula *f, int64_t low, int64_t high) {
    return test_random_between(&f->random, low, high);
}

/* Odd and prime lengths find edges; multiples of 8 find the vector paths. */
static int64_t length(Formula *f) {
    int64_t more = f->growth ? 1 + f->growth * between(f, 0, 1) : 0;
    return more + (between(f, 0, 2) ? between(f, 1, 5 * (int64_t)f->scale)
                                    : 8 * between(f, 1, f->scale) / (f->scale > 1 ? 1 : 2));
}

static tn_array *random_array(Formula *f, tn_dtype type, tn_dims shape, double low, double high) {
    int64_t size = dims_product(&shape, 0, shape.count);
    void *data = malloc((size_t)size * 8 + 1);
    uint64_t apart = f->random + (uint64_t)f->input_count;
    assert_non_null(data);
    for (int64_t i = 0; i < size; i++) {
        double value = test_random_real(f->growth ? &apart : &f->random, low, high);
        Scalar element = scalar_of(type, f->short_fractions ? floor(value * 8) / 8 : value);
        scalars_store(data, type, i, &element, 1);
    }
    tn_array *x = tn_from_data(f->context, type, shape, data, (size_t)size * tn_dtype_size(type));
    free(data);
    return x;
}

static tn_array *input_within(Formula *f, tn_dims shape, double low, double high) {
    return f->inputs[f->input_count++] = random_array(f, f->type, shape, low, high);
}

tn_array *formula_input(Formula *f, tn_dims shape) {
    return input_within(f, shape, -1, 1);
}

static tn_dims random_shape(Formula *f, int rank) {
    tn_dims shape = {0};
    for (int axis = 0; axis < rank; axis++)
        dims_append(&shape, axis < rank - 2 ? between(f, 1, 3) : length(f));
    return shape;
}

static tn_dims thinned(Formula *f, tn_dims shape) {
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = between(f, 0, 2) ? shape.at[axis] : 1;
    return shape;
}

static tn_array *unary(Formula *f) {
    static tn_array *(*const functions[])(tn_array *) = {tn_neg,  tn_abs,     tn_sign, tn_square, tn_sqrt, tn_rsqrt,
                                                         tn_exp,  tn_expm1,   tn_log,  tn_log1p,  tn_sin,  tn_cos,
                                                         tn_tanh, tn_sigmoid, tn_erf,  tn_floor,  tn_ceil, tn_round};
    tn_array *x = input_within(f, random_shape(f, 2), 0.2, 2), *parts[COUNT_OF(functions)];
    for (int i = 0; i < COUNT_OF(functions); i++)
        parts[i] = functions[i](x);
    return tn_concat(parts, COUNT_OF(functions), 0);
}

static tn_array *binary(Formula *f) {
    static tn_array *(*const functions[])(tn_array *, tn_array *) = {tn_add, tn_sub,   tn_mul,     tn_div,    tn_rem,
                                                                     tn_pow, tn_atan2, tn_maximum, tn_minimum};
    tn_dims shape = random_shape(f, 3);
    tn_array *a = input_within(f, shape, 0.3, 2), *b = input_within(f, thinned(f, shape), 0.3, 2);
    tn_array *sum =
        tn_where(tn_xor(tn_less(a, b), tn_greater_equal(a, tn_scalar_like(a, 1))), a, tn_clamp(b, 0.5, 1.5));
    for (int i = 0; i < COUNT_OF(functions); i++)
        sum = tn_add(tn_mul_scalar(sum, 0.75), functions[i](a, b));
    return sum;
}

static tn_array *integers(Formula *f) {
    static const tn_dtype types[] = {TN_I32, TN_I64, TN_U8, TN_BOOL};
    static tn_array *(*const functions[])(tn_array *, tn_array *) = {
        tn_add, tn_sub, tn_mul, tn_div,   tn_rem,        tn_maximum,    tn_minimum,
        tn_and, tn_or,  tn_xor, tn_equal, tn_less_equal, tn_integer_pow};
    tn_dims shape = random_shape(f, 2);
    tn_array *x = formula_input(f, shape), *sum = tn_random_uniform(tn_full(f->context, TN_I32, TN_NO_DIMS, 7), shape);
    tn_dtype type = types[between(f, 0, 3)];
    tn_array *a = tn_cast(random_array(f, TN_F32, shape, -20, 20), type), *b = random_array(f, type, shape, -3, 4);
    for (int i = 0; i < COUNT_OF(functions); i++)
        sum =
            tn_add(sum, tn_mul_scalar(tn_cast(functions[i](i % 2 ? tn_abs(a) : tn_not(tn_neg(a)), b), f->type), i + 1));
    return tn_mul(x, tn_add(sum, tn_arange(f->context, type, shape.at[1])));
}

static tn_array *moved(Formula *f, tn_array *x) {
    int axis = (int)between(f, 0, tn_rank(x) - 1);
    int64_t size = tn_dim(x, axis), window = between(f, 1, min64(size, 3));
    switch (between(f, 0, 7)) {
    case 0: return tn_transpose(x, axis, -1);
    case 1: return tn_slice(x, axis, between(f, 0, size / 2), INT64_MAX, window);
    case 2: return tn_slice(x, axis, -1, INT64_MIN, -window);
    case 3: return tn_pad(x, axis, window - 1, between(f, size > 1 ? -1 : 0, 4), 0.5);
    case 4: return tn_rank(x) > 4 ? x : tn_unfold(x, axis, window, between(f, 1, 3), size > 2 * window ? 2 : 1);
    case 5: return tn_concat((tn_array *[]){x, tn_square(x)}, 2, axis);
    case 6: return tn_replace_slice(x, TN_DIMS(0), TN_DIMS(INT64_MAX), TN_DIMS(2), tn_scalar_like(x, 3));
    default: return tn_reshape(x, TN_DIMS(-1, size));
    }
}

static tn_array *movement(Formula *f) {
    tn_array *x = formula_input(f, random_shape(f, 3));
    for (int i = 0; i < 4; i++)
        x = moved(f, x);
    return x;
}

static tn_array *indexing(Formula *f) {
    tn_dims shape = random_shape(f, 3), picks = shape;
    int axis = (int)between(f, 0, 2);
    picks.at[axis] = length(f);
    tn_array *x = formula_input(f, shape), *indices = random_array(f, TN_I64, picks, 0, (double)shape.at[axis] - 0.01);
    tn_array *back = tn_scatter_add(tn_square(tn_gather_along(x, indices, axis)), indices, axis, shape.at[axis]);
    return tn_gather(tn_add(x, back), random_array(f, TN_I32, TN_DIMS(2, 3), 0, (double)shape.at[1] - 0.01), 1);
}

static tn_dims random_axes(Formula *f, int rank) {
    tn_dims axes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (between(f, 0, 1))
            dims_append(&axes, axis);
    return axes;
}

static tn_array *reductions(Formula *f) {
    tn_array *x = tn_transpose(formula_input(f, random_shape(f, 4)), (int)between(f, 0, 3), -1);
    tn_dims axes = random_axes(f, 4);
    tn_array *y = tn_add(tn_mean(x, axes, true), tn_mul(tn_max(x, axes, true), tn_min(x, axes, true)));
    y = tn_add(y, tn_prod(tn_add_scalar(tn_mul_scalar(x, 0.03125), 1), axes, true));
    return tn_mul(y, tn_cast(tn_sub(tn_argmax(x, axes, true), tn_argmin(x, axes, true)), f->type));
}

static tn_array *long_reductions(Formula *f) {
    int64_t scale = f->scale, columns = length(f);
    tn_array *x = formula_input(f, TN_DIMS(between(f, 40, 50) * scale * scale * scale, columns));
    tn_array *y = tn_add(tn_mean(tn_square(x), TN_DIMS(0), false), tn_mean(x, TN_NO_DIMS, false));
    return tn_mul(y, tn_cast(tn_argmax(x, TN_NO_DIMS, false), f->type));
}

/* Rows too long to inline, and one long enough for a team of several sub-groups. */
static tn_array *rows(Formula *f) {
    int64_t width = (33 + length(f)) * (between(f, 0, 1) ? 1 : 8 * f->scale);
    tn_array *x = formula_input(f, TN_DIMS(2, between(f, 1, 9), width));
    x = tn_layer_norm(x, -1, formula_input(f, TN_DIMS(width)), formula_input(f, TN_DIMS(width)), 1e-5);
    return tn_add(tn_softmax(tn_mul_scalar(x, 3), -1), tn_log_softmax(x, -1));
}

static tn_array *pooling(Formula *f) {
    int64_t size = between(f, 2, 3), stride = between(f, 1, 3), padding = between(f, 0, 1);
    tn_array *x =
        tn_permute(formula_input(f, TN_DIMS(2, length(f) + 2, length(f) + 2, length(f))), TN_DIMS(0, 3, 1, 2));
    for (int axis = 2; axis < 4; axis++)
        x = tn_unfold(tn_pad(x, axis, padding, padding, -2), axis, size, stride, 1);
    return tn_add(tn_max(x, TN_DIMS(4, 5), false), tn_mean(x, TN_DIMS(4, 5), false));
}

static tn_array *matrix(Formula *f, tn_dims batch, int64_t rows, int64_t columns) {
    bool turned = between(f, 0, 1);
    dims_append(&batch, turned ? columns : rows);
    dims_append(&batch, turned ? rows : columns);
    return tn_transpose(formula_input(f, batch), -1, turned ? -2 : -1);
}

static tn_array *matmul(Formula *f) {
    tn_dims batch = between(f, 0, 2) ? TN_NO_DIMS : TN_DIMS(2, 3);
    int64_t rows = 3 * length(f), depth = length(f) * between(f, 1, 3 * (int64_t)f->scale), columns = 2 * length(f);
    tn_array *a = matrix(f, batch, rows, depth), *b = matrix(f, thinned(f, batch), depth, columns);
    return tn_add(tn_matmul(a, b), formula_input(f, TN_DIMS(columns)));
}

/* A few rows, and sizes that suit vectors half the time. The input's gradient reads the weights the other way. */
static tn_array *thin(Formula *f) {
    tn_dims batch = between(f, 0, 2) ? TN_NO_DIMS : TN_DIMS(3);
    int64_t unit = between(f, 0, 1) ? 8 : 1, rows = between(f, 1, 4),
            depth = unit * between(f, 33 / unit + 1, 40 * (int64_t)f->scale / unit);
    int64_t columns = unit * between(f, 33 / unit + 1, 40 * (int64_t)f->scale / unit);
    tn_array *a = matrix(f, batch, rows * between(f, 1, 2), depth), *b = matrix(f, batch, depth, columns);
    return tn_add(tn_matmul(a, b), formula_input(f, TN_DIMS(columns)));
}

static tn_array *convolve(Formula *f, int64_t groups, int64_t in_planes, int64_t out_planes, bool transposed) {
    int spatial = between(f, 0, 2) ? 2 : (int)between(f, 1, 3);
    tn_conv_options options = {.groups = groups};
    tn_dims image = TN_DIMS(between(f, 1, 3), groups * in_planes);
    tn_dims filter = transposed ? TN_DIMS(groups * in_planes, out_planes) : TN_DIMS(groups * out_planes, in_planes);
    for (int axis = 0; axis < spatial; axis++) {
        int64_t size = between(f, 1, spatial == 3 ? 2 : 4), dilation = between(f, 0, 3) ? 1 : 2;
        dims_append(&filter, size);
        dims_append(&image, (size - 1) * dilation + between(f, 3, 3 + f->scale * (spatial < 3 ? 2 : 0)));
        dims_append(&options.dilation, dilation);
        dims_append(&options.stride, between(f, 0, 1) ? 1 : between(f, 2, 3));
        dims_append(&options.padding, between(f, 0, 1));
        dims_append(&options.padding_after, between(f, 0, transposed ? 1 : 2));
    }
    tn_array *x = formula_input(f, image), *w = formula_input(f, filter);
    return (transposed ? tn_conv_transpose : tn_conv)(x, w, &options);
}

static tn_array *convolution(Formula *f) {
    int64_t groups = between(f, 0, 2) ? 1 : between(f, 2, 3), in_planes = length(f), out_planes = length(f);
    return convolve(f, groups, in_planes, out_planes, !between(f, 0, 3));
}

/* What Winograd's algorithm takes, with an epilogue. Filters of 3 and of 5 take turns by the seed. */
static tn_array *square(Formula *f) {
    int64_t size = f->random % 2 ? 3 : 5, in_planes = length(f), out_planes = length(f);
    tn_conv_options options = {.padding = TN_DIMS(between(f, 0, size), between(f, 0, 2))};
    tn_array *x =
        formula_input(f, TN_DIMS(2, in_planes, size + between(f, 0, f->scale), size + between(f, 0, 2 * f->scale)));
    tn_array *y = tn_conv(x, formula_input(f, TN_DIMS(out_planes, in_planes, size, size)), &options);
    return tn_square(tn_add(y, formula_input(f, TN_DIMS(out_planes, 1, 1))));
}

static tn_array *depthwise(Formula *f) {
    return convolve(f, length(f) + 1, 1, 1, false);
}

/* Depthwise filters large enough for their own kernel. */
static tn_array *large_filters(Formula *f) {
    int64_t planes = length(f) + 1, size = between(f, 6, 7);
    tn_conv_options options = {.groups = planes, .padding = TN_DIMS(between(f, 0, 7), 3)};
    tn_array *x = formula_input(f, TN_DIMS(2, planes, size + between(f, 0, 2), between(f, 1, 3 * (int64_t)f->scale)));
    return tn_tanh(tn_conv(x, formula_input(f, TN_DIMS(planes, 1, size, 7)), &options));
}

/* Rows wide enough to be scattered by a work-group, at repeated indices. */
static tn_array *embedding(Formula *f) {
    int64_t words = 4 * length(f);
    tn_array *table = formula_input(f, TN_DIMS(words, 32 + length(f)));
    return tn_gather(table, random_array(f, TN_I32, TN_DIMS(3, 4 * length(f)), 0, (double)words - 0.01), 0);
}

/* Statistics, activations and a residual, which fuse into the products around them. */
static tn_array *block(Formula *f) {
    int64_t planes = length(f) + 1, side = 2 + 2 * (int64_t)f->scale;
    tn_conv_options same = {.padding = TN_DIMS(1)};
    tn_array *x = formula_input(f, TN_DIMS(3, 2, side, side + 1)),
             *y = tn_conv(x, formula_input(f, TN_DIMS(planes, 2, 3, 3)), &same);
    Statistics batch = batch_statistics(y, NULL);
    tn_array *z = tn_cast(tn_tanh(tn_batch_norm(y, batch.mean, batch.variance, NULL, NULL, 1)), f->type);
    return tn_add(z, tn_conv(z, formula_input(f, TN_DIMS(planes, planes, 3, 3)), &same));
}

static tn_array *sequence(Formula *f) {
    enum { STEPS = 6 };
    int axis = (int)between(f, 0, 1);
    int64_t batch = length(f), width = length(f);
    tn_array *x = formula_input(f, axis ? TN_DIMS(batch, STEPS, width) : TN_DIMS(STEPS, batch, width));
    tn_array *w = input_within(f, TN_DIMS(width, width), -0.25, 0.25), *states[STEPS];
    for (int t = 0; t < STEPS; t++) {
        tn_array *step = tn_slice(x, axis, t, t + 1, 1);
        states[t] = tn_tanh(t ? tn_add(step, tn_matmul(states[t - 1], w)) : step);
    }
    return tn_concat(states, STEPS, axis);
}

/* Random graphs, in which values have several users. */
static tn_array *tangle(Formula *f) {
    tn_dims shape = TN_DIMS(2, length(f), length(f));
    tn_array *values[16] = {formula_input(f, shape), tn_broadcast(formula_input(f, thinned(f, shape)), shape)};
    for (int i = 2; i < COUNT_OF(values); i++) {
        tn_array *a = values[i - 1], *b = values[between(f, 0, i - 1)];
        int axis = (int)between(f, 0, 2);
        switch (between(f, 0, 5)) {
        case 0: values[i] = tn_sub(a, tn_mean(b, TN_DIMS(axis), true)); break;
        case 1: values[i] = tn_add(tn_slice(a, axis, -1, INT64_MIN, -1), b); break;
        case 2: values[i] = tn_mul(tn_sigmoid(a), b); break;
        case 3: values[i] = tn_sin(tn_matmul(a, tn_mul_scalar(tn_matmul(tn_transpose(b, 1, 2), a), 1.0 / 256))); break;
        default: values[i] = tn_add(tn_mul_scalar(a, 0.5), tn_tanh(b));
        }
    }
    return values[COUNT_OF(values) - 1];
}

const FormulaKind formula_kinds[] = {{"unary", unary},
                                     {"binary", binary},
                                     {"integers", integers},
                                     {"movement", movement},
                                     {"indexing", indexing},
                                     {"reductions", reductions},
                                     {"long", long_reductions},
                                     {"rows", rows},
                                     {"pooling", pooling},
                                     {"depthwise", depthwise},
                                     {"large_filters", large_filters},
                                     {"embedding", embedding},
                                     {"sequence", sequence},
                                     {"tangle", tangle},
                                     {"matmul", matmul},
                                     {"convolution", convolution},
                                     {"block", block},
                                     {"square", square},
                                     {"thin", thin}};
const int formula_kind_count = COUNT_OF(formula_kinds);

void formula_build(Formula *formula, const FormulaKind *kind) {
    formula->value = kind->build(formula);
    assert_ok(formula->context);
    tn_array *weights = random_array(formula, formula->type, tn_shape(formula->value), -1, 1);
    formula->loss = tn_sum(tn_mul(formula->value, weights), TN_NO_DIMS, false);
}

double *read_doubles(tn_array *x) {
    size_t size = (size_t)tn_size(x);
    Scalar *raw = malloc(size * sizeof *raw + 1);
    double *values = malloc(size * sizeof *values + 1);
    assert_true(raw && values);
    tn_read(x, raw, size * tn_dtype_size(tn_type(x)));
    assert_ok(tn_context_of(x));
    for (size_t i = 0; i < size; i++) {
        Scalar element = {0};
        scalars_load(raw, tn_type(x), (int64_t)i, &element, 1);
        values[i] = scalar_real(element, tn_type(x));
    }
    free(raw);
    return values;
}

static void run_formula(Formula *f, const FormulaKind *kind, tn_array **results) {
    formula_build(f, kind);
    results[f->input_count] = f->value;
    tn_gradients(f->loss, f->inputs, f->input_count, results);
    tn_step *step = tn_step_create(f->context);
    for (int i = 0; i <= f->input_count; i++)
        results[i] = tn_step_output(step, results[i]);
    tn_step_run(step);
    tn_step_free(step);
    assert_ok(f->context);
}

static double largest_difference(tn_array *found, tn_array *wanted) {
    double *a = read_doubles(found), *b = read_doubles(wanted), largest = 1, difference = 0;
    for (int64_t i = 0; i < tn_size(wanted); i++) {
        largest = fmax(largest, fabs(b[i]));
        difference = isnan(a[i] - b[i]) ? INFINITY : fmax(difference, fabs(a[i] - b[i]));
    }
    free(a);
    free(b);
    return difference / largest;
}

void formula_compare(const FormulaKind *kind, Formula settings, tn_context *device, double tolerance) {
    Formula on_host = settings, on_device = settings;
    tn_array *wanted[MOST_FORMULA_INPUTS + 1], *found[MOST_FORMULA_INPUTS + 1];
    on_host.context = test_open_host();
    on_device.context = device;
    size_t mark = tn_scope_begin(device);
    run_formula(&on_host, kind, wanted);
    run_formula(&on_device, kind, found);
    for (int i = 0; i <= on_host.input_count; i++) {
        double difference = largest_difference(found[i], wanted[i]);
        if (!(difference <= tolerance) || tn_count(device, TN_COUNT_FALLBACKS))
            fail_msg("%s, seed %d, result %d: off by %s, with %d fallbacks", kind->name, (int)settings.random, i,
                     number_rounded(difference, 3).text, (int)tn_count(device, TN_COUNT_FALLBACKS));
    }
    tn_scope_end(device, mark);
    tn_close(on_host.context);
}

int formula_seeds(int usual) {
    const char *text = os_environment("TENON_TEST_SEEDS");
    int64_t seeds = 0;
    return text && integer_parse(text, &seeds) ? (int)seeds : usual;
}
