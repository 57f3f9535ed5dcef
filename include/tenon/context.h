/* Contexts: a device, its arrays and its error state.
 *
 * The library never aborts, exits or prints, and has no global state. A context and everything made from it belong to
 * one thread at a time; separate contexts may work in separate threads. Every function accepts a NULL handle, and
 * then fails. */
#ifndef TENON_CONTEXT_H
#define TENON_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(TN_BUILDING)
#define TN_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define TN_API __attribute__((visibility("default")))
#else
#define TN_API
#endif

#define TN_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_context tn_context;

typedef enum tn_status {
    TN_OK = 0,
    TN_ERROR_ARGUMENT = 1,    /* a null handle, or a wrong shape, type, size, index or option */
    TN_ERROR_FILE = 2,        /* a file can't be read or written */
    TN_ERROR_FORMAT = 3,      /* a file or text is malformed */
    TN_ERROR_UNSUPPORTED = 4, /* well formed, but not something that Tenon does */
    TN_ERROR_DEVICE = 5,      /* the device is missing, or failed beyond recovery */
    TN_ERROR_MEMORY = 6,      /* the host or the device lacks memory */
    TN_ERROR_NUMERIC = 7,     /* a loss turned NaN or infinite */
    TN_ERROR_INTERRUPTED = 8  /* a callback asked to stop */
} tn_status;

/* How f32 matrix products and convolutions are computed. Sums and stored arrays keep their own type. Products of f16 or
 * bf16 arrays use matrix units in any precision. */
typedef enum tn_precision {
    TN_PRECISION_FP32 = 0, /* in f32 throughout, without matrix units */
    TN_PRECISION_TF32 = 1, /* matrix units, on operands rounded to 10-bit mantissas; fp32 on a device without them */
    TN_PRECISION_BF16 = 2, /* operands and activations in bf16 */
    TN_PRECISION_FP16 = 3, /* operands and activations in f16; optimisers scale the loss */
    TN_PRECISION_FP64 = 4  /* as FP32, and layers create their parameters in f64 */
} tn_precision;

/* The library's version, which TN_VERSION should equal. The string is static. */
TN_API const char *tn_version(void);

/* Opens a device: "auto" or NULL (the best GPU, else an OpenCL CPU, else the host), "gpu", "cpu", "host", or an index
 * or part of a name from the device list. If it fails, the context holds the error and is only good for reading that.
 * Returns NULL only when out of memory. The caller closes the context. */
TN_API tn_context *tn_open(const char *device);

/* Opens the device of the caller's in-order `cl_command_queue`, and puts all work on that queue. Tenon retains the
 * queue; the caller's reference stays the caller's. Otherwise as tn_open. */
TN_API tn_context *tn_open_queue(void *queue);

/* Waits for pending work, then frees the context with all its arrays and steps. Free other objects first. */
TN_API void tn_close(tn_context *context);

/* The first error since the context was opened or cleared. A function that returns a handle gives NULL on failure,
 * and gives NULL again when handed NULL, so one check after a run of calls finds the first cause. */
TN_API tn_status tn_error(const tn_context *context);

/* That error in words, or "". The context owns the string, until the error is cleared. */
TN_API const char *tn_error_message(const tn_context *context);

/* Forgets the error, so that the next one is recorded. */
TN_API void tn_clear_error(tn_context *context);

/* Receives one-line notices, such as a kernel stepping down to a slower form. `message` lasts for the call. */
typedef void (*tn_notice_handler)(const char *message, void *user);

/* Sets the receiver of notices, and hands it those that came before. NULL keeps them back. */
TN_API void tn_set_notice_handler(tn_context *context, tn_notice_handler handler, void *user);

/* Sets the precision of steps compiled and arrays read from now on. The default is TN_PRECISION_FP32. */
TN_API tn_status tn_set_precision(tn_context *context, tn_precision precision);

/* The precision last set. */
TN_API tn_precision tn_get_precision(const tn_context *context);

/* Whether the device has working matrix units for this precision. */
TN_API bool tn_has_matrix_units(tn_context *context, tn_precision precision);

/* A line for people: the family of cards that the device is planned as, and which of its instructions the driver gives.
 * "" on the host. The context owns the string, until the next call. */
TN_API const char *tn_hardware(tn_context *context);

/* In strict mode, a kernel that can't run as first planned is an error. TENON_STRICT=1 turns it on at tn_open. */
TN_API void tn_set_strict(tn_context *context, bool strict);

/* The device's name, or "host". The context owns the string. */
TN_API const char *tn_device_name(const tn_context *context);

/* Waits until all work queued so far is done, and reports any error that it met. */
TN_API tn_status tn_finish(tn_context *context);

typedef enum tn_counter {
    TN_COUNT_FALLBACKS = 0,  /* kernels not run as first planned */
    TN_COUNT_KERNELS = 1,    /* distinct kernels in use */
    TN_COUNT_BYTES = 2,      /* device memory held now */
    TN_COUNT_PEAK_BYTES = 3, /* the most device memory held at once */
    TN_COUNT_ARRAYS = 4,     /* live arrays */
    TN_COUNT_RECOVERIES = 5, /* times that work was redone after a device failure */
    TN_COUNT_PLANS = 6,      /* plans that were set up on the device */
    TN_COUNT_SAVED_PLANS = 7 /* of those, the ones that came from the disk cache, with no planning */
} tn_counter;

/* Reads one of the context's counters. */
TN_API int64_t tn_count(const tn_context *context, tn_counter counter);

/* Makes TN_COUNT_PEAK_BYTES start again, from what is held now. */
TN_API void tn_reset_peak(tn_context *context);

#ifdef __cplusplus
}
#endif
#endif
