/* A program that brings its own OpenCL queue and buffer. It uses OpenCL's real headers, unlike the library. */
#include "base/os.h"
#include "support/support.h"
#include "tenon/tenon.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_icd.h>

typedef struct Own {
    void *library;
    cl_device_id device;
    cl_context context;
} Own;

#define CL(own, name) ((cl_api_##name)os_library_function((own).library, #name))

static Own open_own(void) {
    Own own = {.library = os_load_library("libOpenCL.so.1")};
    assert_non_null(own.library);
    cl_platform_id platforms[16];
    cl_uint count = 0;
    CL(own, clGetPlatformIDs)(16, platforms, &count);
    for (cl_uint i = 0; i < count && !own.context; i++)
        if (CL(own, clGetDeviceIDs)(platforms[i], CL_DEVICE_TYPE_ALL, 1, &own.device, NULL) == CL_SUCCESS)
            own.context = CL(own, clCreateContext)(NULL, 1, &own.device, NULL, NULL, NULL);
    assert_non_null(own.context);
    return own;
}

static void tenon_works_on_the_callers_buffer(void **state) {
    (void)state;
    Own own = open_own();
    cl_command_queue queue = CL(own, clCreateCommandQueue)(own.context, own.device, 0, NULL);
    float values[] = {1, 2, 3}, expected[] = {1, 4, 9};
    cl_mem buffer = CL(own, clCreateBuffer)(own.context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    tn_context *context = tn_open_queue(queue);
    assert_ok(context);
    assert_null(tn_from_buffer(context, TN_F32, TN_DIMS(4), buffer));
    assert_error(context, TN_ERROR_ARGUMENT, "holds 12 bytes");
    tn_array *x = tn_from_buffer(context, TN_F32, TN_DIMS(3), buffer);
    tn_assign(x, tn_square(x));
    assert_ok(context);
    assert_int_equal(tn_count(context, TN_COUNT_FALLBACKS), 0);
    tn_close(context);

    CL(own, clEnqueueReadBuffer)(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    assert_floats_close(values, expected, 3, 0);
    assert_int_equal(CL(own, clReleaseMemObject)(buffer), CL_SUCCESS);
    assert_int_equal(CL(own, clReleaseCommandQueue)(queue), CL_SUCCESS);
    assert_int_equal(CL(own, clReleaseContext)(own.context), CL_SUCCESS);
}

static void an_out_of_order_queue_is_refused(void **state) {
    (void)state;
    Own own = open_own();
    cl_command_queue queue =
        CL(own, clCreateCommandQueue)(own.context, own.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (!queue)
        test_skip("the driver has no such queues");
    tn_context *context = tn_open_queue(queue);
    assert_error(context, TN_ERROR_ARGUMENT, "in-order");
    tn_close(context);
    CL(own, clReleaseCommandQueue)(queue);
    CL(own, clReleaseContext)(own.context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(tenon_works_on_the_callers_buffer),
                                       cmocka_unit_test(an_out_of_order_queue_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
