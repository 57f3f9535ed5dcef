#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

tn_status error_set(Error *error, tn_status status, const char *format, ...) {
    if (error->status != TN_OK)
        return status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    return status;
}

tn_status error_out_of_memory(Error *error) {
    return error_set(error, TN_ERROR_MEMORY, "out of host memory");
}

tn_status error_built_without(Error *error, const char *library) {
    return error_set(error, TN_ERROR_UNSUPPORTED, "this Tenon was built without %s; install it and build again",
                     library);
}

tn_status error_prefix(Error *error, const char *format, ...) {
    if (error->status == TN_OK)
        return TN_OK;
    char place[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);
    Error cause = *error;
    error_clear(error);
    return error_set(error, cause.status, "%s: %s", place, cause.message);
}

void error_clear(Error *error) {
    error->status = TN_OK;
    error->message[0] = '\0';
}
