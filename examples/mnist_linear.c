/* A linear classifier, trained in a loop of its own. Usage: mnist_linear DIR */
#include "example.h"

enum { BATCH = 128, STEPS = 2000 };

typedef struct Examples {
    tn_array *images, *labels;
} Examples;

/* A whole split, as arrays on the device. */
static Examples load(tn_context *context, const char *folder, tn_data_use use) {
    tn_data_options options = {.size = sizeof options, .use = use, .target_kind = TN_TARGET_CLASS};
    tn_data *data = tn_data_open(context, folder, &options);
    int64_t count = tn_data_count(data),
            pixels = (int64_t)(tn_data_input_bytes(data) / tn_dtype_size(tn_data_type(data)));
    size_t image_bytes = (size_t)count * tn_data_input_bytes(data), label_bytes = (size_t)count * sizeof(int32_t);
    void *images = malloc(image_bytes + 1), *labels = malloc(label_bytes + 1);
    Examples examples = {0};
    if (tn_data_read(data, NULL, count, images, labels) == TN_OK)
        examples = (Examples){tn_from_data(context, tn_data_type(data), TN_DIMS(count, pixels), images, image_bytes),
                              tn_from_data(context, TN_I32, TN_DIMS(count), labels, label_bytes)};
    free(images);
    free(labels);
    tn_data_free(data);
    return examples;
}

static tn_array *net(tn_params *params, tn_array *images) {
    return tn_layer_dense(params, "linear", tn_mul_scalar(images, 1.0 / 255), 10, true);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fputs("usage: mnist_linear DIR\n", stderr);
        return 2;
    }
    tn_context *context = open_device();
    Examples train = load(context, argv[1], TN_DATA_TRAIN), test = load(context, argv[1], TN_DATA_EVAL);
    tn_params *params = tn_params_create(context, 1);
    tn_optimizer *adam = tn_optimizer_create(params, "adam", 0.01);
    tn_optimizer_set_schedule(adam, TN_SCHEDULE_COSINE, STEPS, 0);

    /* Each run draws its own batch on the device, so the loop has nothing to send. */
    tn_array *draws = tn_random_uniform(tn_params_keys(params, BATCH), TN_DIMS(BATCH));
    tn_array *picks = tn_cast(tn_mul_scalar(draws, (double)tn_size(train.labels)), TN_I32);
    tn_array *logits = net(params, tn_gather(train.images, picks, 0));
    tn_step *step = tn_step_create(context);
    tn_minimize(adam, step, tn_cross_entropy(logits, tn_gather(train.labels, picks, 0), NULL));
    for (int i = 0; i < STEPS && tn_error(context) == TN_OK; i++)
        tn_step_run(step);

    double accuracy = tn_item(tn_accuracy(net(params, test.images), test.labels));
    tn_optimizer_free(adam);
    tn_params_free(params);
    return finish(context, "test accuracy", accuracy);
}
