/* Reads a safetensors file in each way that Tenon can: as a model, as weights, and as a checkpoint to resume. */
#include "base/os.h"
#include "tenon/tenon.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { EXAMPLES = 12, PIXELS = 64 };

/* The run behind the seed, files/version-1.safetensors. */
static void resume(tn_context *context, const char *path) {
    uint8_t pixels[EXAMPLES * PIXELS];
    int32_t labels[EXAMPLES];
    for (int i = 0; i < EXAMPLES * PIXELS; i++) {
        pixels[i] = (uint8_t)(i * 37 % 251);
        labels[i % EXAMPLES] = i % EXAMPLES % 3;
    }
    tn_data *data = tn_data_from_memory(context, TN_U8, TN_DIMS(EXAMPLES, 1, 8, 8), pixels, TN_TARGET_CLASS, labels, 0);
    tn_model *model = tn_model_open(context, "2c3-bn-relu-mp2-drop0.1-3n", NULL);
    tn_train_options options = {.size = sizeof options, .epochs = 1, .batch = 4, .out = path, .resume = true};
    tn_train(model, data, data, &options);
    tn_model_free(model);
    tn_data_free(data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char path[256];
    const char *folder = os_environment("TMPDIR");
    snprintf(path, sizeof path, "%s/tenon-fuzz-%lld", folder ? folder : "/tmp", (long long)os_process_id());
    FILE *file = fopen(path, "wb");
    if (!file)
        return 0;
    fwrite(data, 1, size, file);
    fclose(file);

    tn_context *context = tn_open("host");
    tn_model_free(tn_model_open(context, path, NULL));
    tn_clear_error(context);
    tn_model *model = tn_model_open(context, "2c3-3n", &(tn_model_options){sizeof(tn_model_options), .weights = path});
    tn_model_set_shape(model, TN_DIMS(1, 8, 8));
    tn_model_build(model);
    tn_model_free(model);
    tn_clear_error(context);
    resume(context, path);
    tn_close(context);
    remove(path);
    return 0;
}
