/* Tests that get a context of their own as their state. */
#ifndef TENON_TESTS_NN_FIXTURE_H
#define TENON_TESTS_NN_FIXTURE_H

#include "base/integer.h"
#include "support/support.h"
#include "tenon/tenon.h"

static inline int open_host(void **state) {
    *state = test_open_host();
    return 0;
}

static inline int open_device(void **state) {
    *state = test_open_device();
    return 0;
}

static inline int close_context(void **state) {
    tn_close(*state);
    return 0;
}

#define ON_HOST(test) cmocka_unit_test_setup_teardown(test, open_host, close_context)
#define ON_DEVICE(test) cmocka_unit_test_setup_teardown(test, open_device, close_context)

static inline double mean_of(tn_array *x) {
    return tn_item(tn_mean(x, TN_NO_DIMS, false));
}

static inline double largest(tn_array *x) {
    return tn_item(tn_max(tn_abs(x), TN_NO_DIMS, false));
}

/* Stored normal numbers. */
static inline tn_array *noise(tn_params *params, const char *name, tn_dims shape) {
    tn_array *x = tn_param(params, name, shape, (tn_init){TN_INIT_NORMAL, 0, 1});
    tn_params_freeze(params, name, true);
    return x;
}

#endif
