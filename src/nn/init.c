#include "nn/init.h"

#include "base/hash.h"
#include "base/integer.h"
#include "nn/check.h"

#include <math.h>
#include <stdlib.h>

typedef struct Generator {
    uint64_t seed, draws;
    double spare; /* normal numbers come in pairs */
    bool has_spare;
} Generator;

static double draw_uniform(Generator *generator) {
    return (double)(int64_t)(hash_mix(generator->seed, generator->draws++) >> 11) * 0x1p-53;
}

/* Marsaglia's polar method. */
static double draw_normal(Generator *generator) {
    generator->has_spare = !generator->has_spare;
    if (!generator->has_spare)
        return generator->spare;
    for (;;) {
        double u = 2 * draw_uniform(generator) - 1, v = 2 * draw_uniform(generator) - 1, square = u * u + v * v;
        if (square > 0 && square < 1) {
            double scale = sqrt(-2 * log(square) / square);
            generator->spare = v * scale;
            return u * scale;
        }
    }
}

static double draw(Generator *generator, const tn_init *init) {
    if (init->kind == TN_INIT_CONSTANT)
        return init->a;
    if (init->kind == TN_INIT_UNIFORM)
        return init->a + (init->b - init->a) * draw_uniform(generator);
    double z = draw_normal(generator);
    while (init->kind == TN_INIT_TRUNCATED_NORMAL && fabs(z) > 2)
        z = draw_normal(generator);
    return init->a + init->b * z;
}

tn_init init_for_fan_in(int64_t fan_in) {
    double bound = 1 / sqrt((double)max64(fan_in, 1));
    return (tn_init){TN_INIT_UNIFORM, -bound, bound};
}

static double gain_of(tn_init init) {
    return init.a != 0 ? init.a : 1;
}

static tn_init uniform_of_variance(tn_init init, double variance) {
    double bound = gain_of(init) * sqrt(3 * variance);
    return (tn_init){TN_INIT_UNIFORM, -bound, bound};
}

static tn_init normal_of_variance(tn_init init, double variance) {
    return (tn_init){TN_INIT_NORMAL, 0, gain_of(init) * sqrt(variance)};
}

/* The plain distribution that `init` stands for on an array that is not empty. */
static tn_init resolve(tn_init init, const tn_array *array) {
    int64_t size = tn_size(array);
    int64_t inputs = tn_rank(array) > 1 ? size / tn_dim(array, 0) : size;
    int64_t outputs = tn_rank(array) > 1 ? size / tn_dim(array, 1) : size;
    double fan_in = (double)inputs, fan_out = (double)outputs;
    switch (init.kind) {
    case TN_INIT_DEFAULT: return init_for_fan_in(inputs);
    case TN_INIT_XAVIER_UNIFORM: return uniform_of_variance(init, 2 / (fan_in + fan_out));
    case TN_INIT_XAVIER_NORMAL: return normal_of_variance(init, 2 / (fan_in + fan_out));
    case TN_INIT_KAIMING_UNIFORM: return uniform_of_variance(init, 2 / fan_in);
    case TN_INIT_KAIMING_NORMAL: return normal_of_variance(init, 2 / fan_in);
    case TN_INIT_KAIMING_FAN_OUT: return normal_of_variance(init, 2 / fan_out);
    case TN_INIT_LECUN_UNIFORM: return uniform_of_variance(init, 1 / fan_in);
    case TN_INIT_LECUN_NORMAL: return normal_of_variance(init, 1 / fan_in);
    default: return init;
    }
}

static void put(void *data, tn_dtype dtype, int64_t at, double value) {
    if (dtype == TN_F64)
        ((double *)data)[at] = value;
    else
        ((float *)data)[at] = (float)value;
}

static double dot(const double *a, const double *b, int64_t length) {
    double sum = 0;
    for (int64_t i = 0; i < length; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Gram-Schmidt on random vectors, which are the rows or the columns, whichever are fewer. */
static bool fill_orthogonal(void *data, const tn_array *array, double gain, Generator *generator) {
    int64_t rows = max64(tn_dim(array, 0), 1), columns = tn_size(array) / rows;
    int64_t count = min64(rows, columns), length = max64(rows, columns);
    double *basis = calloc((size_t)tn_size(array), sizeof *basis);
    if (!basis)
        return false;
    for (int64_t i = 0; i < count; i++) {
        double *vector = basis + i * length;
        for (int64_t k = 0; k < length; k++)
            vector[k] = draw_normal(generator);
        for (const double *earlier = basis; earlier < vector; earlier += length) {
            double overlap = dot(vector, earlier, length);
            for (int64_t k = 0; k < length; k++)
                vector[k] -= overlap * earlier[k];
        }
        double norm = sqrt(dot(vector, vector, length));
        for (int64_t k = 0; k < length; k++) {
            vector[k] /= norm;
            put(data, tn_type(array), rows <= columns ? i * columns + k : k * columns + i, gain * vector[k]);
        }
    }
    free(basis);
    return true;
}

static bool fill(void *data, const tn_array *array, tn_init init, uint64_t seed) {
    Generator generator = {.seed = seed};
    if (init.kind == TN_INIT_ORTHOGONAL)
        return fill_orthogonal(data, array, gain_of(init), &generator);
    tn_init plain = resolve(init, array);
    tn_dtype dtype = tn_type(array);
    for (int64_t i = 0, size = tn_size(array); i < size; i++)
        put(data, dtype, i, draw(&generator, &plain));
    return true;
}

tn_array *init_array(tn_context *context, tn_dtype dtype, tn_dims shape, tn_init init, uint64_t seed) {
    if ((unsigned)init.kind > TN_INIT_ORTHOGONAL)
        return nn_fail(context, "there is no initialiser of kind %d", (int)init.kind);
    tn_array *array = tn_zeros(context, dtype, shape);
    if (!array || tn_size(array) == 0 || (init.kind == TN_INIT_CONSTANT && init.a == 0))
        return array;
    size_t bytes = (size_t)tn_size(array) * tn_dtype_size(dtype);
    void *data = malloc(bytes);
    tn_status status = data && fill(data, array, init, seed) ? tn_write(array, data, bytes)
                                                             : error_out_of_memory(context_error(context));
    free(data);
    return status == TN_OK ? array : NULL;
}

bool tn_init_from_name(const char *name, tn_init *init) {
    static const struct {
        const char *name;
        tn_init_kind kind;
    } kinds[] = {{"default", TN_INIT_DEFAULT},
                 {"xavier_uniform", TN_INIT_XAVIER_UNIFORM},
                 {"xavier_normal", TN_INIT_XAVIER_NORMAL},
                 {"kaiming_uniform", TN_INIT_KAIMING_UNIFORM},
                 {"kaiming_normal", TN_INIT_KAIMING_NORMAL},
                 {"kaiming_fan_out", TN_INIT_KAIMING_FAN_OUT},
                 {"lecun_uniform", TN_INIT_LECUN_UNIFORM},
                 {"lecun_normal", TN_INIT_LECUN_NORMAL},
                 {"orthogonal", TN_INIT_ORTHOGONAL}};
    for (int i = 0; name && init && i < COUNT_OF(kinds); i++) {
        if (strcmp(name, kinds[i].name) == 0) {
            *init = (tn_init){.kind = kinds[i].kind};
            return true;
        }
    }
    return false;
}
