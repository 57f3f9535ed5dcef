/* The doctor's comparison of each kernel family with the host. */
#include "devices/doctor.h"

#include <math.h>
#include <string.h>

enum { MAX_VALUES = 4096 };

typedef struct Type {
    const char *name;
    tn_dtype dtype;
    tn_precision precision;
    double tolerance; /* a few roundings of the type, relative to the largest value */
} Type;

static const Type types[] = {{"f32", TN_F32, TN_PRECISION_FP32, 1e-4}, {"f64", TN_F64, TN_PRECISION_FP32, 1e-6},
                             {"f16", TN_F16, TN_PRECISION_FP16, 1e-2}, {"bf16", TN_BF16, TN_PRECISION_BF16, 5e-2},
                             {"i32", TN_I32, TN_PRECISION_FP32, 1e-4}, {"tf32", TN_F32, TN_PRECISION_TF32, 1e-2}};

/* Small whole numbers, which every type holds. */
static tn_array *sample(tn_context *context, tn_dtype dtype, tn_dims shape) {
    int32_t values[MAX_VALUES];
    size_t count = 1;
    for (int i = 0; i < shape.count; i++)
        count *= (size_t)shape.at[i];
    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)((i * i + count) % 31 % 7) - 3;
    /* The host converts them, so that the kernel under test is the device's only one. */
    unsigned char converted[MAX_VALUES * sizeof(double)];
    size_t bytes = count * tn_dtype_size(dtype);
    tn_context *host = tn_open("host");
    tn_status status =
        tn_read(tn_cast(tn_from_data(host, TN_I32, shape, values, count * sizeof *values), dtype), converted, bytes);
    tn_close(host);
    return status == TN_OK ? tn_from_data(context, dtype, shape, converted, bytes) : NULL;
}

static tn_array *elementwise(tn_context *context, tn_dtype dtype) {
    tn_array *x = sample(context, dtype, TN_DIMS(37, 29));
    return tn_add(tn_mul(tn_tanh(x), tn_exp(tn_neg(x))), tn_log(tn_sqrt(tn_add_scalar(tn_abs(x), 1))));
}

static tn_array *reduction(tn_context *context, tn_dtype dtype) {
    return tn_sum(sample(context, dtype, TN_DIMS(13, 301)), TN_DIMS(1), false);
}

static tn_array *product(tn_context *context, tn_dtype dtype) {
    return tn_matmul(sample(context, dtype, TN_DIMS(61, 64)), sample(context, dtype, TN_DIMS(64, 48)));
}

static tn_array *convolution(tn_context *context, tn_dtype dtype) {
    tn_conv_options options = {.padding = TN_DIMS(1)};
    return tn_conv(sample(context, dtype, TN_DIMS(2, 16, 9, 7)), sample(context, dtype, TN_DIMS(16, 16, 3, 3)),
                   &options);
}

static tn_array *indexing(tn_context *context, tn_dtype dtype) {
    tn_array *indices = tn_abs(sample(context, TN_I32, TN_DIMS(23, 19)));
    return tn_scatter_add(tn_gather_along(sample(context, dtype, TN_DIMS(5, 19)), indices, 0), indices, 0, 4);
}

/* A small net's gradients. They bring what single operations don't: all passes of a convolution, sums fused into
 * products, a pool's winners, and many small tasks merged into one kernel. Whole numbers keep the winners certain. */
static tn_array *training(tn_context *context, tn_dtype dtype) {
    tn_array *x = sample(context, dtype, TN_DIMS(8, 2, 12, 12)), *gradients[4];
    tn_array *weights[] = {sample(context, dtype, TN_DIMS(8, 2, 3, 3)), sample(context, dtype, TN_DIMS(8, 1, 1)),
                           sample(context, dtype, TN_DIMS(8, 8, 3, 3)), sample(context, dtype, TN_DIMS(72, 10))};
    tn_conv_options same = {.padding = TN_DIMS(1)}, halving = {.padding = TN_DIMS(1), .stride = TN_DIMS(2)};
    x = tn_max_pool(tn_relu(tn_add(tn_conv(x, weights[0], &same), weights[1])), TN_DIMS(2), NULL);
    x = tn_tanh(tn_mul_scalar(tn_conv(x, weights[2], &halving), 1.0 / 512));
    tn_array *scores = tn_mul_scalar(tn_matmul(tn_reshape(x, TN_DIMS(8, -1)), weights[3]), 0.125);
    tn_gradients(tn_cross_entropy(scores, tn_arange(context, TN_I32, 8), NULL), weights, 4, gradients);
    for (int i = 0; i < 4; i++)
        gradients[i] = tn_reshape(gradients[i], TN_DIMS(-1));
    return tn_concat(gradients, 4, 0);
}

typedef struct Family {
    const char *name;
    tn_array *(*make)(tn_context *context, tn_dtype dtype);
    bool contracts, only_f32; /* a family of many kernels takes too long to compile in every type */
} Family;

static const Family families[] = {{"elementwise", elementwise, false, false}, {"reduction", reduction, false, false},
                                  {"product", product, true, false},          {"convolution", convolution, true, false},
                                  {"indexing", indexing, false, false},       {"training", training, true, true}};

/* Gives the number of values, or 0 on failure. */
static int64_t compute(tn_context *context, const Family *family, const Type *type, float *values) {
    size_t mark = tn_scope_begin(context);
    tn_array *result = tn_cast(family->make(context, type->dtype), TN_F32);
    int64_t count = tn_size(result);
    tn_status status = tn_read(result, values, (size_t)count * sizeof *values);
    tn_scope_end(context, mark);
    return status == TN_OK ? count : 0;
}

static bool agree(const float *values, const float *expected, int64_t count, double tolerance) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(expected[i]));
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(values[i] - expected[i]) <= tolerance * largest))
            return false;
    return true;
}

static const char *check(tn_context *device, const Family *family, const Type *type, Health *health) {
    float values[MAX_VALUES], expected[MAX_VALUES];
    tn_context *host = tn_open("host");
    int64_t count = compute(host, family, type, expected), fallbacks = tn_count(device, TN_COUNT_FALLBACKS);
    tn_close(host);
    tn_set_precision(device, type->precision);
    bool ran = count && compute(device, family, type, values) == count;
    tn_set_precision(device, TN_PRECISION_FP32);
    *health = HEALTH_BAD;
    if (!ran || !agree(values, expected, count, type->tolerance))
        return ran ? "WRONG" : "FAILED";
    *health = tn_count(device, TN_COUNT_FALLBACKS) > fallbacks ? HEALTH_FALLS_BACK : HEALTH_GOOD;
    return *health == HEALTH_GOOD ? "ok" : "fallback";
}

/* What stands in the table in place of a check that doesn't apply, or NULL. */
static const char *excuse(tn_context *device, const tn_device_info *info, const Family *family, const Type *type) {
    if (family->only_f32 && type->dtype != TN_F32)
        return "-";
    if (type->dtype == TN_F64 && !info->has_f64)
        return "on host";
    if (type->precision == TN_PRECISION_TF32 && !(family->contracts && tn_has_matrix_units(device, type->precision)))
        return "-";
    return type->dtype == TN_I32 && family->contracts ? "-" : NULL;
}

Health doctor_check_kernels(Cli *cli, tn_context *device, const tn_device_info *info, cJSON *report) {
    const Type *types_end = types + sizeof types / sizeof *types;
    cJSON *checks = cJSON_AddObjectToObject(report, "checks");
    Health worst = HEALTH_GOOD;
    cli_print(cli, "  %-11s", "");
    for (const Type *type = types; type < types_end; type++)
        cli_print(cli, " %8s", type->name);
    for (const Family *family = families; family < families + sizeof families / sizeof *families; family++) {
        cJSON *row = cJSON_AddObjectToObject(checks, family->name);
        cli_print(cli, "\n  %-11s", family->name);
        for (const Type *type = types; type < types_end; type++) {
            Health health = HEALTH_GOOD;
            const char *result = excuse(device, info, family, type);
            result = result ? result : check(device, family, type, &health);
            worst = health > worst ? health : worst;
            cli_print(cli, " %8s", result);
            if (strcmp(result, "-") != 0)
                cJSON_AddStringToObject(row, type->name, result);
        }
    }
    cli_print(cli, "\n");
    return worst;
}
