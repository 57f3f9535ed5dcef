#include "train/ranks/exchange.h"

#include "api/context.h"

#include <stdlib.h>

/* Large enough to hide a network's latency, and small enough that sending starts early. */
enum { BUCKET_VALUES = 1 << 20 };

static Error *error_of(const Exchange *exchange) {
    return context_error(tn_params_context(exchange->params));
}

static int64_t values_of(const Exchange *exchange, int index) {
    return tn_params_learns(exchange->params, index) ? tn_size(tn_params_array(exchange->params, index)) : 0;
}

static void add_bucket(Exchange *exchange, int first, int last, int64_t values) {
    tn_context *context = tn_params_context(exchange->params);
    bool wide = tn_get_precision(context) == TN_PRECISION_FP64;
    tn_dtype dtype = exchange->as_bf16 ? TN_BF16 : wide ? TN_F64 : TN_F32;
    exchange->outgoing[exchange->count] = tn_keep(tn_zeros(context, dtype, TN_DIMS(values)));
    exchange->buckets[exchange->count++] = (Bucket){first, last, tn_keep(tn_zeros(context, dtype, TN_DIMS(values)))};
    exchange->bytes += values * (int64_t)tn_dtype_size(dtype);
}

static tn_status plan_buckets(Exchange *exchange, int count) {
    exchange->buckets = calloc((size_t)count, sizeof(Bucket));
    exchange->outgoing = calloc((size_t)count, sizeof(tn_array *));
    if (!exchange->buckets || !exchange->outgoing)
        return error_out_of_memory(error_of(exchange));
    int64_t values = 0;
    for (int i = count - 1, last = i; i >= 0; i--) {
        values += values_of(exchange, i);
        if (values == 0 || (i > 0 && values + values_of(exchange, i - 1) <= BUCKET_VALUES))
            continue;
        add_bucket(exchange, i, last, values);
        values = 0;
        last = i - 1;
    }
    return error_of(exchange)->status;
}

/* `list` has room for an array for each of the `count` parameters. */
static tn_status build_apply_step(Exchange *exchange, tn_array **list, int count) {
    for (int i = 0; i < count; i++)
        list[i] = NULL;
    for (const Bucket *bucket = exchange->buckets; bucket < exchange->buckets + exchange->count; bucket++)
        for (int64_t i = bucket->last, start = 0; i >= bucket->first; i--) {
            int64_t end = start + values_of(exchange, (int)i);
            if (end > start)
                list[i] = tn_reshape(tn_slice(bucket->summed, 0, start, end, 1),
                                     tn_shape(tn_params_array(exchange->params, (int)i)));
            start = end;
        }
    exchange->apply = tn_step_create(tn_params_context(exchange->params));
    if (!tn_optimizer_apply(exchange->optimizer, exchange->apply, list, count))
        tn_step_compile(exchange->apply);
    return error_of(exchange)->status;
}

static void fill_buckets(Exchange *exchange, tn_step *step, tn_array *const *gradients, tn_array **parts) {
    for (int b = 0; b < exchange->count; b++) {
        int count = 0;
        for (int i = exchange->buckets[b].last; i >= exchange->buckets[b].first; i--)
            if (values_of(exchange, i))
                parts[count++] = tn_reshape(gradients[i], TN_DIMS(-1));
        tn_step_assign(step, exchange->outgoing[b], count == 1 ? parts[0] : tn_concat(parts, count, 0));
    }
}

tn_status exchange_add_gradients(Exchange *exchange, tn_step *step, tn_array *loss) {
    int count = tn_params_count(exchange->params);
    tn_array **gradients = calloc(2 * (size_t)count + 1, sizeof(tn_array *));
    if (!gradients)
        return error_out_of_memory(error_of(exchange));
    tn_array **scratch = gradients + count;
    if (!tn_optimizer_gradients(exchange->optimizer, loss, gradients, count) &&
        (exchange->apply || (!plan_buckets(exchange, count) && !build_apply_step(exchange, scratch, count))))
        fill_buckets(exchange, step, gradients, scratch);
    free(gradients);
    return error_of(exchange)->status;
}

static tn_status sum_bucket(int index, void *values, void *user) {
    Exchange *exchange = user;
    tn_array *summed = exchange->buckets[index].summed;
    tn_status status = group_sum(exchange->group, values, tn_size(summed), tn_type(summed), error_of(exchange));
    return status ? status : tn_write(summed, values, node_bytes(summed));
}

tn_status exchange_run(Exchange *exchange, tn_step *step) {
    tn_status status = step_run_and_read(step, exchange->outgoing, exchange->count, sum_bucket, exchange);
    return status ? status : tn_step_run(exchange->apply);
}

void exchange_close(Exchange *exchange) {
    for (int b = 0; b < exchange->count; b++) {
        tn_release(exchange->outgoing[b]);
        tn_release(exchange->buckets[b].summed);
    }
    tn_step_free(exchange->apply);
    free(exchange->outgoing);
    free(exchange->buckets);
    *exchange = (Exchange){0};
}
