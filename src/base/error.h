/* A status with its cause in words. The first error is kept, since later ones tend to be its consequences. */
#ifndef TENON_BASE_ERROR_H
#define TENON_BASE_ERROR_H

#include "tenon/context.h"

#if defined(__MINGW32__)
#define PRINTF_LIKE(format_at, first) __attribute__((format(gnu_printf, format_at, first)))
#elif defined(__GNUC__)
#define PRINTF_LIKE(format_at, first) __attribute__((format(printf, format_at, first)))
#else
#define PRINTF_LIKE(format_at, first)
#endif

typedef struct Error {
    tn_status status;
    char message[1024];
} Error;

/* Records the error unless one is held already. Returns `status`, for `return error_set(...)`. */
tn_status error_set(Error *error, tn_status status, const char *format, ...) PRINTF_LIKE(3, 4);
tn_status error_out_of_memory(Error *error);
/* For a feature whose library was missing at the build. */
tn_status error_built_without(Error *error, const char *library);
/* Puts "<text>: " before the held message, to say where it happened. Returns the held status. */
tn_status error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_clear(Error *error);

#endif
