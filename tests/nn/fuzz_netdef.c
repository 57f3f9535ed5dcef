/* Any text either builds a net or gives an error. */
#include "nn/params.h"
#include "tenon/net.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    tn_context *context = tn_open("host");
    tn_params *params = tn_params_create(context, 1);
    if (!text || !params)
        abort();
    memcpy(text, data, size);
    params->limit = 1000; /* a large net is no fault */
    bool built = tn_net(params, text, tn_full(context, TN_F32, TN_DIMS(1, 2, 9, 9), 0), 0) != NULL;
    if (built != (tn_error(context) == TN_OK))
        abort();
    tn_params_free(params);
    tn_close(context);
    free(text);
    return 0;
}
