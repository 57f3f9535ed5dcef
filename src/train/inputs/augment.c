/* Pictures here are [batch, planes, height, width], and what is drawn for each example is [batch, 1, 1, 1]. */
#include "train/inputs/augment.h"

#include "base/integer.h"
#include "graph/build.h"
#include "model/model.h"
#include "nn/check.h"
#include "tenon/nn.h"

#include <math.h>

#define PI 3.141592653589793
/* These are torchvision's, for RandomResizedCrop and RandomErasing. */
#define CROP_ASPECT (4.0 / 3)
#define ERASED_ASPECT 3.3
#define LEAST_ERASED 0.02
#define MOST_ERASED 0.33

/* Positions are integers in these parts of a pixel. As reals, mixed precision might store them in 16 bits. */
enum { SUBPIXELS = 1 << 16 };
enum { PLANES = 1, ROWS = 2, COLUMNS = 3 };

/* ---- Draws ---- */

typedef struct Draws {
    tn_array *keys; /* [batch] */
    int made;
} Draws;

static tn_array *times_plus(tn_array *x, double factor, double term) {
    return tn_add_scalar(tn_mul_scalar(x, factor), term);
}

static tn_array *uniform(Draws *draws, double low, double high) {
    tn_array *keys = tn_random_key(draws->keys, tn_scalar_like(draws->keys, draws->made++));
    return times_plus(tn_random_uniform(keys, TN_DIMS(tn_dim(keys, 0), 1, 1, 1)), high - low, low);
}

static tn_array *chance(Draws *draws, double probability) {
    tn_array *drawn = uniform(draws, 0, 1);
    return tn_less(drawn, tn_scalar_like(drawn, probability));
}

/* Beta(alpha, alpha) with no rejection: it is a function of Student's t, which the polar method gives. */
static tn_array *beta(Draws *draws, double alpha) {
    tn_array *w = tn_pow_scalar(uniform(draws, 0, 1), 1 / alpha), *rest = times_plus(w, -1, 1);
    tn_array *side = tn_mul(tn_cos(uniform(draws, 0, PI)), tn_sqrt(rest));
    tn_array *length = tn_sqrt(tn_clamp(tn_add(w, tn_square(side)), 1e-30, INFINITY));
    return tn_clamp(times_plus(tn_div(side, length), 0.5, 0.5), 0, 1);
}

/* A rectangle's start and length along an axis, in shares of the picture. */
typedef struct Side {
    tn_array *start, *length;
} Side;

typedef struct Box {
    Side down, across;
} Box;

static Side anywhere(Draws *draws, tn_array *length) {
    return (Side){tn_mul(uniform(draws, 0, 1), times_plus(length, -1, 1)), length};
}

/* The aspect is relative to the picture's, and is drawn from those that fit, so nothing needs a second try. */
static Box draw_box(Draws *draws, double least_area, double most_area, double most_aspect) {
    tn_array *log_area = tn_log(uniform(draws, least_area, most_area));
    tn_array *log_aspect = tn_mul(uniform(draws, -1, 1), tn_clamp(tn_neg(log_area), 0, log(most_aspect)));
    Side down = anywhere(draws, tn_exp(tn_mul_scalar(tn_sub(log_area, log_aspect), 0.5)));
    return (Box){down, anywhere(draws, tn_exp(tn_mul_scalar(tn_add(log_area, log_aspect), 0.5)))};
}

/* ---- Cropping, mirroring and rotation, in one resampling ---- */

static tn_array *to_integers(tn_array *x) {
    return tn_cast(tn_round(x), TN_I32);
}

/* Each plane is a row of pixels, and works out its own positions. Were they shared, they would be stored, which costs
 * more than the pictures do. */
static tn_array *for_each_plane(tn_array *number, tn_dims shape) {
    return tn_reshape(tn_broadcast(to_integers(number), TN_DIMS(shape.at[0], shape.at[PLANES], 1, 1)), TN_DIMS(-1, 1));
}

/* The two stored pixels between which a position lies on one axis, and the weight of the second. */
typedef struct Neighbours {
    tn_array *at[2], *weight;
} Neighbours;

/* A row and a column of the result go `by_row` and `by_column` of its own pixels along this axis. Positions outside
 * the picture take its edge. */
static Neighbours locate(Side side, tn_array *by_row, tn_array *by_column, int axis, tn_dims from, tn_dims to) {
    double stored = (double)from.at[axis];
    tn_array *zoom = tn_mul_scalar(side.length, SUBPIXELS * stored / (double)to.at[axis]);
    by_row = tn_mul(by_row, zoom);
    by_column = tn_mul(by_column, zoom);
    tn_array *centre = tn_add(side.start, tn_mul_scalar(side.length, 0.5));
    tn_array *corner = tn_sub(times_plus(centre, stored * SUBPIXELS, -0.5 * SUBPIXELS),
                              tn_add(tn_mul_scalar(by_row, (double)(to.at[ROWS] - 1) / 2),
                                     tn_mul_scalar(by_column, (double)(to.at[COLUMNS] - 1) / 2)));
    tn_array *pixel = tn_arange(tn_context_of(corner), TN_I32, to.at[ROWS] * to.at[COLUMNS]);
    tn_array *width = tn_scalar_like(pixel, (double)to.at[COLUMNS]);
    tn_array *at = tn_add(tn_mul(tn_div(pixel, width), for_each_plane(by_row, to)),
                          tn_mul(tn_rem(pixel, width), for_each_plane(by_column, to)));
    at = tn_clamp(tn_add(at, for_each_plane(corner, to)), 0, (stored - 1) * SUBPIXELS);
    tn_array *first = tn_div(at, tn_scalar_like(at, SUBPIXELS));
    tn_array *fraction = tn_and(at, tn_scalar_like(at, SUBPIXELS - 1));
    return (Neighbours){{first, tn_clamp(tn_add_scalar(first, 1), -INFINITY, stored - 1)},
                        tn_mul_scalar(tn_cast(fraction, TN_F32), 1.0 / SUBPIXELS)};
}

static tn_array *lerp(tn_array *a, tn_array *b, tn_array *weight) {
    return tn_add(a, tn_mul(weight, tn_sub(b, a)));
}

/* The positions are in range, so this gather has no check. */
static tn_array *pixels_at(tn_array *x, tn_array *row, tn_array *column) {
    tn_array *at = tn_add(tn_mul_scalar(row, (double)tn_dim(x, COLUMNS)), column);
    return tn_cast(node_gather(tn_reshape(x, TN_DIMS(-1, tn_dim(x, ROWS) * tn_dim(x, COLUMNS))), at, 1), TN_F32);
}

static tn_array *crop_flip_and_rotate(const Augmentation *amounts, Draws *draws, tn_array *x, tn_dims to) {
    Box box = draw_box(draws, amounts->crop_area > 0 ? amounts->crop_area : 1, 1, CROP_ASPECT);
    tn_array *angle = uniform(draws, -amounts->rotate * PI / 180, amounts->rotate * PI / 180);
    tn_array *mirror = times_plus(tn_cast(chance(draws, amounts->flip ? 0.5 : 0), TN_F32), -2, 1);
    tn_array *sine = tn_sin(angle), *cosine = tn_cos(angle), *rows[2];
    Neighbours down = locate(box.down, cosine, tn_mul(mirror, sine), ROWS, tn_shape(x), to);
    Neighbours across = locate(box.across, tn_neg(sine), tn_mul(mirror, cosine), COLUMNS, tn_shape(x), to);
    for (int i = 0; i < 2; i++)
        rows[i] = lerp(pixels_at(x, down.at[i], across.at[0]), pixels_at(x, down.at[i], across.at[1]), across.weight);
    return tn_reshape(lerp(rows[0], rows[1], down.weight), to);
}

/* ---- Colour ---- */

static tn_array *grey(tn_array *x) {
    static const double weights[] = {0.2989, 0.587, 0.114};
    tn_array *sum = tn_scalar_like(x, 0);
    if (tn_dim(x, PLANES) != COUNT_OF(weights))
        return x;
    for (int plane = 0; plane < COUNT_OF(weights); plane++)
        sum = tn_add(sum, tn_mul_scalar(tn_slice(x, PLANES, plane, plane + 1, 1), weights[plane]));
    return sum;
}

/* Moves x towards or away from `plain`. Only bytes have a known range to stay in. */
static tn_array *vary(Draws *draws, double amount, tn_array *x, tn_array *plain, bool is_bytes) {
    x = lerp(plain, x, uniform(draws, 1 - amount, 1 + amount));
    return is_bytes ? tn_clamp(x, 0, 255) : x;
}

/* Brightness, contrast and saturation. */
static tn_array *jitter_color(Draws *draws, double amount, tn_array *x, bool is_bytes) {
    x = vary(draws, amount, x, tn_scalar_like(x, 0), is_bytes);
    x = vary(draws, amount, x, tn_mean(grey(x), TN_DIMS(PLANES, ROWS, COLUMNS), true), is_bytes);
    return tn_dim(x, PLANES) == 3 ? vary(draws, amount, x, grey(x), is_bytes) : x;
}

/* ---- Erasing and mixing ---- */

/* The same as a Side, in whole pixels. */
typedef struct Band {
    tn_array *inside, *share;
} Band;

static Band band(Side side, tn_array *x, int axis) {
    double count = (double)tn_dim(x, axis);
    tn_array *first = to_integers(tn_mul_scalar(tn_clamp(side.start, 0, 1), count));
    tn_array *end = to_integers(tn_mul_scalar(tn_clamp(tn_add(side.start, side.length), 0, 1), count));
    tn_array *at = nn_align(tn_arange(tn_context_of(x), TN_I32, tn_dim(x, axis)), axis, 4);
    return (Band){tn_and(tn_less_equal(first, at), tn_less(at, end)),
                  tn_mul_scalar(tn_cast(tn_sub(end, first), TN_F32), 1 / count)};
}

static tn_array *erase(Draws *draws, double probability, tn_array *x) {
    Box box = draw_box(draws, LEAST_ERASED, MOST_ERASED, ERASED_ASPECT);
    tn_array *inside = tn_and(band(box.down, x, ROWS).inside, band(box.across, x, COLUMNS).inside);
    return tn_where(tn_and(chance(draws, probability), inside), tn_mean(x, TN_DIMS(ROWS, COLUMNS), true), x);
}

tn_array *mixing_partners(tn_array *rows) {
    double count = (double)tn_dim(rows, 0);
    tn_array *before = tn_add_scalar(tn_arange(tn_context_of(rows), TN_I32, tn_dim(rows, 0)), count - 1);
    return tn_gather(rows, tn_rem(before, tn_scalar_like(before, count)), 0);
}

tn_array *mix_rows(tn_array *own_share, tn_array *own, tn_array *other) {
    return lerp(other, own, nn_align(own_share, 0, tn_rank(own)));
}

/* As in the CutMix paper, the patch's centre is anywhere, and what overhangs is lost. */
static Band patch(Draws *draws, tn_array *length, tn_array *x, int axis) {
    return band((Side){tn_sub(uniform(draws, 0, 1), tn_mul_scalar(length, 0.5)), length}, x, axis);
}

/* With both mixup and cutmix, each example gets one of them. */
static Augmented mix(const Augmentation *amounts, Draws *draws, tn_array *x) {
    tn_array *other = mixing_partners(x), *share = NULL, *mixed = NULL;
    if (amounts->mixup > 0) {
        share = beta(draws, amounts->mixup);
        mixed = lerp(other, x, share);
    }
    if (amounts->cutmix > 0) {
        tn_array *length = tn_sqrt(beta(draws, amounts->cutmix));
        Band down = patch(draws, length, x, ROWS), across = patch(draws, length, x, COLUMNS);
        tn_array *cut = tn_where(tn_and(down.inside, across.inside), other, x);
        tn_array *kept = times_plus(tn_mul(down.share, across.share), -1, 1), *cuts = chance(draws, 0.5);
        share = amounts->mixup > 0 ? tn_where(cuts, kept, share) : kept;
        mixed = amounts->mixup > 0 ? tn_where(cuts, cut, mixed) : cut;
    }
    return (Augmented){mixed, tn_reshape(share, TN_DIMS(-1))};
}

/* Keys are taken only by what is on, so a run that only shifts and flips draws as it always has. */
static Draws *new_draws(Draws *draws, tn_params *params, tn_array *x) {
    *draws = (Draws){tn_params_keys(params, tn_dim(x, 0)), 0};
    return draws;
}

Augmented augment_batch(const Augmentation *amounts, const tn_model *model, tn_params *params, tn_array *x) {
    bool transposes = model_takes_channels_last(model) && augmentation_is_on(amounts), is_bytes = tn_type(x) == TN_U8;
    const int64_t *size = model->shape.at + !transposes;
    bool resamples = amounts->crop_area > 0 || amounts->rotate > 0;
    Draws draws;
    x = transposes ? tn_permute(x, TN_DIMS(0, 3, 1, 2)) : x;
    if (resamples)
        x = crop_flip_and_rotate(amounts, new_draws(&draws, params, x), x,
                                 TN_DIMS(tn_dim(x, 0), tn_dim(x, PLANES), size[0], size[1]));
    x = amounts->shift ? tn_random_shift(params, x, amounts->shift) : x;
    x = amounts->flip && !resamples ? tn_random_flip(params, x, -1) : x;
    if (amounts->color > 0)
        x = jitter_color(new_draws(&draws, params, x), amounts->color, tn_cast(x, TN_F32), is_bytes);
    if (amounts->erase > 0)
        x = erase(new_draws(&draws, params, x), amounts->erase, tn_cast(x, TN_F32));
    Augmented result = {x, NULL};
    if (amounts->mixup > 0 || amounts->cutmix > 0)
        result = mix(amounts, new_draws(&draws, params, x), tn_cast(x, TN_F32));
    result.inputs = transposes ? tn_permute(result.inputs, TN_DIMS(0, 2, 3, 1)) : result.inputs;
    return result;
}
