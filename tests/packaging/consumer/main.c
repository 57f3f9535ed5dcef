/* A user's program, which is built as C and as C++ against the installed library. */
#include <stdio.h>
#include <tenon/tenon.h>

/* Tenon has an internal function of this name. */
int error_set(void);
int error_set(void) {
    return 1;
}

static void print_notice(const char *message, void *stream) {
    fprintf((FILE *)stream, "%s\n", message);
}

int main(void) {
    tn_context *context = tn_open("cpu");
    tn_set_notice_handler(context, print_notice, stderr);
    tn_array *x = tn_store(tn_arange(context, TN_F32, 4));
    double sum = tn_item(tn_sum(tn_square(x), TN_DIMS(0), false));
    printf("%s %g%s\n", tn_version(), sum, tn_error_message(context));
    int status = tn_error(context) == TN_OK ? 0 : error_set();
    tn_close(context);
    return status;
}
