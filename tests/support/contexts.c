/* Contexts for tests. */
#include "support/support.h"

static void print_notice(const char *message, void *user) {
    (void)user;
    print_message("notice: %s\n", message);
}

static tn_context *open_checked(const char *device) {
    tn_context *context = tn_open(device);
    assert_non_null(context);
    tn_set_notice_handler(context, print_notice, NULL);
    assert_ok(context);
    return context;
}

tn_context *test_open_device(void) {
    return open_checked(test_device());
}

tn_context *test_open_host(void) {
    return open_checked("host");
}

void test_check_error(tn_context *context, tn_status status, const char *part, const char *file, int line) {
    if (tn_error(context) != status) {
        print_error("status %d should be %d; the message is \"%s\"\n", (int)tn_error(context), (int)status,
                    tn_error_message(context));
        _fail(file, line);
    }
    test_check_contains(tn_error_message(context), part, file, line);
    tn_clear_error(context);
}
