/* Opens a weights.dat as a model, and builds it on a small image. */
#include "api/context.h"
#include "base/os.h"
#include "support/support.h"
#include "tenon/tenon.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *path;
    path = path ? path : test_path("weights.dat");
    tn_context *context = tn_open("host");
    AtomicFile *file = atomic_file_open(path, context_error(context));
    atomic_file_write(file, "ClCn", 4);
    atomic_file_write(file, data, size);
    atomic_file_commit_unsynced(file, context_error(context));
    tn_model *model = tn_model_open(context, path, NULL);
    tn_model_forward(model, tn_zeros(context, TN_U8, TN_DIMS(2, 1, 6, 6)));
    tn_model_free(model);
    tn_close(context);
    return 0;
}
