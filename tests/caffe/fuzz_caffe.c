/* Gives Caffe's readers a file. The first byte says which of the files of a small training run it stands for. */
#include "base/integer.h"
#include "formats/caffe/reader.h"
#include "support/support.h"
#include "tenon/tenon.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { NET, WEIGHTS, SOLVER, STATE, MEAN, IMAGE_LIST, DATABASE, KINDS };
enum { MAX_PORTS = 8, MAX_REPORTS = 20 };

#define LAYERS                                                                                                         \
    "layer { name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'fc' inner_product_param { num_output: 2 } }"            \
    "layer { type: 'SoftmaxWithLoss' bottom: 'fc' bottom: 'label' }"
#define DUMMY_DATA                                                                                                     \
    "layer { type: 'DummyData' top: ['x', 'label'] dummy_data_param { shape { dim: [1, 3] } shape { dim: 1 } } }"
#define SOLVER_FOR(net) "net_param {" net "} lr_policy: 'fixed' max_iter: 3 snapshot_after_train: false"

static tn_caffe_action stop_soon(const tn_caffe_report *report, void *count) {
    (void)report;
    return ++*(int *)count > MAX_REPORTS ? TN_CAFFE_STOP : TN_CAFFE_GO_ON;
}

static void train(tn_context *context, const char *solver, const char *weights, const char *snapshot) {
    int reports = 0;
    tn_caffe_options options = {sizeof options, weights, snapshot, .handler = stop_soon, .user = &reports};
    if (solver)
        os_write_file("solver", solver, strlen(solver), context_error(context));
    tn_caffe_train(context, solver ? "solver" : "input", &options);
}

/* Small files may ask for any amount of honest work, so the net is built and not computed. */
static void build_net(tn_context *context) {
    tn_model *model = tn_model_open(context, "input", NULL);
    tn_array *inputs[MAX_PORTS], *outputs[MAX_PORTS];
    int input_count = tn_model_input_count(model), output_count = tn_model_output_count(model);
    for (int training = 0; training < 2 && max64(input_count, output_count) <= MAX_PORTS; training++) {
        for (int i = 0; i < input_count; i++) {
            tn_dims shape = tn_model_input(model, i)->shape;
            shape = shape.count ? shape : TN_DIMS(2, 1, 5, 5);
            for (int axis = 0; axis < shape.count; axis++)
                shape.at[axis] = shape.at[axis] < 0 ? 2 : shape.at[axis];
            inputs[i] = tn_full(context, TN_F32, shape, 1);
        }
        tn_params_begin(tn_model_params(model), training);
        tn_model_apply(model, inputs, input_count, outputs, output_count);
    }
    tn_model_free(model);
}

/* Likewise, a solver is run unless it brings its own net, many batches, or a place to write to. */
static bool is_small_solver(const unsigned char *data, size_t size) {
    Arena arena = {0};
    Error error = {0};
    PbMessage solver;
    (caffe_is_text(data, size) ? pb_read_text : pb_read_wire)(&caffe_solver_schema, data, size, &arena, &solver,
                                                              &error);
    bool is_small = !pb_has(solver, "net_param") && !pb_has(solver, "train_net_param") &&
                    !pb_has(solver, "test_net_param") && pb_int(solver, "iter_size") <= 4 &&
                    !pb_has(solver, "snapshot_prefix");
    arena_free(&arena);
    return is_small;
}

static void use_input(tn_context *context, int kind) {
    switch (kind) {
    case NET: build_net(context); break;
    case WEIGHTS: train(context, SOLVER_FOR(DUMMY_DATA LAYERS), "input", NULL); break;
    case SOLVER: train(context, NULL, NULL, NULL); break;
    case STATE: train(context, SOLVER_FOR(DUMMY_DATA LAYERS), NULL, "input"); break;
    case MEAN:
        train(context,
              SOLVER_FOR("layer { type: 'ImageData' top: ['x', 'label'] image_data_param { source: 'list' } "
                         "transform_param { mean_file: 'input' } }" LAYERS),
              NULL, NULL);
        break;
    case IMAGE_LIST:
        train(context,
              SOLVER_FOR("layer { type: 'ImageData' top: ['x', 'label'] "
                         "image_data_param { source: 'input' new_height: 2 new_width: 3 shuffle: true } }" LAYERS),
              NULL, NULL);
        break;
    default:
        train(context,
              SOLVER_FOR("layer { type: 'Data' top: ['x', 'label'] data_param { source: 'input' backend: LMDB "
                         "batch_size: 4 } transform_param { crop_size: 2 mirror: true } }" LAYERS),
              NULL, NULL);
    }
}

/* The other files, in a scratch folder that becomes the working one. */
static void prepare(void) {
    static const char pixel[] = "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\0\0\0\0\x3a\x7e\x9b\x55\0\0\0\nIDAT"
                                "\x78\x9c\x63\x60\0\0\0\2\0\1\x48\xaf\xa4\x71\0\0\0\0IEND\xae\x42\x60\x82";
    static bool is_prepared;
    if (is_prepared)
        return;
    is_prepared = true;
    test_write("a.png", pixel, sizeof pixel - 1);
    test_write_text("list", "a.png 0");
    test_write_text("net", DUMMY_DATA LAYERS);
    test_write_text("weights", "\xa2\x06\x03\x0a\x01x");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char home[4096];
    static const char *scratch;
    prepare();
    scratch = scratch ? scratch : test_path(".");
    unsigned char *file = malloc(size + 1);
    if (size > 0 && file && getcwd(home, sizeof home) && chdir(scratch) == 0) {
        int kind = data[0] % KINDS;
        /* The paths in a file must stay in the scratch folder, so it may have no slash, even an escaped one. */
        for (size_t i = 1; i < size; i++)
            file[i - 1] = kind != DATABASE && (data[i] == '/' || data[i] == '\\') ? '_' : data[i];
        tn_context *context = tn_open("host");
        AtomicFile *input = atomic_file_open("input", context_error(context));
        atomic_file_write(input, file, size - 1);
        atomic_file_commit_unsynced(input, context_error(context));
        if (kind != SOLVER || is_small_solver(file, size - 1))
            use_input(context, kind);
        tn_close(context);
        if (chdir(home) != 0)
            abort();
    }
    free(file);
    return 0;
}
