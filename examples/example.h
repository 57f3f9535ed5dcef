/* What the examples share. Each runs on the device that $TENON_DEVICE names, or else on the best one. */
#ifndef TENON_EXAMPLES_EXAMPLE_H
#define TENON_EXAMPLES_EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

static inline tn_context *open_device(void) {
    return tn_open(getenv("TENON_DEVICE"));
}

/* Errors stick to the context, so one check at the end finds the first. Closes it, and gives the exit status. */
static inline int finish(tn_context *context, const char *label, double figure) {
    bool failed = tn_error(context) != TN_OK;
    if (failed)
        (void)fprintf(stderr, "error: %s\n", tn_error_message(context));
    else
        printf("%s %.4f\n", label, figure);
    tn_close(context);
    return failed;
}

#endif
