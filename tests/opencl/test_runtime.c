/* The OpenCL runtime on a healthy driver. tests/faults has it on faulty ones. */
#include "base/integer.h"
#include "base/os.h"
#include "opencl/pocl.h"
#include "support/support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char tanh_source[] = "#define PASTE(a, b) a##b\n"
                                  "kernel void run(global float *x, long n) {\n"
                                  "    size_t i = get_global_id(0);\n"
                                  "    vstore4(tanh(PASTE(vload, 4)(i, x)) + (float)n, i, x);\n"
                                  "}\n";

static void count_notice(void *user, const char *message) {
    print_message("notice: %s\n", message);
    ++*(int *)user;
}

static OclDevice *open_device(int *notices) {
    OclDevice *device;
    Error error = {0};
    ocl_open(test_device(), (OclNotifier){count_notice, notices}, &device, &error);
    assert_string_equal(error.message, "");
    assert_non_null(device);
    return device;
}

static void check_tanh_program(OclDevice *device, OclProgram *program, size_t group_size) {
    float values[32], expected[32];
    for (int i = 0; i < 32; i++) {
        values[i] = (float)i / 8 - 2;
        expected[i] = tanhf(values[i]) + 3;
    }
    Error error = {0};
    OclBuffer *buffer, *copy;
    OclKernel *kernel;
    assert_non_null(program);
    ocl_buffer_create(device, sizeof values, &buffer, &error);
    ocl_buffer_create(device, sizeof values, &copy, &error);
    ocl_kernel_create(device, program, &kernel, &error);
    ocl_write(device, buffer, 0, values, sizeof values, false, &error);
    ocl_set_buffer(device, kernel, 0, buffer, &error);
    ocl_set_long(device, kernel, 1, 3, &error);
    ocl_pace(device, &error);
    ocl_launch(device, kernel, 8, group_size, &error);
    ocl_pace(device, &error);
    ocl_copy(device, copy, 0, buffer, 0, sizeof values, &error);
    ocl_read(device, copy, 0, values, sizeof values, &error);
    assert_string_equal(error.message, "");
    assert_floats_close(values, expected, 32, 1e-5);
    ocl_kernel_release(device, kernel);
    ocl_buffer_release(device, buffer);
    ocl_buffer_release(device, copy);
}

static void build_and_check(OclDevice *device) {
    OclBuild build = {.source = tanh_source, .group_size = 4, .items = 8};
    ocl_build(device, &build, 1);
    assert_string_equal(build.failure.message, "");
    check_tanh_program(device, build.program, 4);
    ocl_program_release(device, build.program);
}

static void each_build_fails_alone(void **state) {
    (void)state;
    int notices = 0;
    test_set_environment("TENON_DUMP_DIR", test_path("dump"));
    OclDevice *device = open_device(&notices);
    OclBuild builds[] = {{.source = "kernel void run(global int *x) { x[0] = nonsense; }"},
                         {.source = tanh_source, .group_size = 4, .items = 8},
                         {.source = "kernel void other(global int *x) { x[0] = 1; }"},
                         {.source = OCL_HOPPER_MARK "kernel void run(global int *x) { x[0] = nonsense; }"},
                         {.source = tanh_source}};
    ocl_build(device, builds, COUNT_OF(builds));
    test_set_environment("TENON_DUMP_DIR", NULL);
    assert_contains(builds[0].failure.message, "nonsense");
    assert_contains(builds[2].failure.message, "clCreateKernel");
    assert_true(!builds[0].program && !builds[2].program && !builds[3].program);
    check_tanh_program(device, builds[1].program, 4);
    check_tanh_program(device, builds[1].program, 2);
    check_tanh_program(device, builds[4].program, 0);
    ocl_program_release(device, builds[1].program);
    ocl_program_release(device, builds[4].program);
    ocl_close(device);
    assert_int_equal(notices, 0);

    Arena arena = {0};
    Error error = {0};
    char **names;
    size_t count, logs_with_cause = 0;
    os_list_folder(test_path("dump"), &arena, &names, &count, &error);
    for (size_t i = 0; i < count; i++)
        logs_with_cause +=
            strstr(names[i], ".log") && strstr(test_read(test_path("dump/%s", names[i]), NULL), "nonsense");
    assert_int_equal(logs_with_cause, 2);
    arena_free(&arena);
}

static void a_device_works_after_reopening(void **state) {
    (void)state;
    int notices = 0;
    OclDevice *device = open_device(&notices);
    Error error = {0};
    build_and_check(device);
    assert_int_equal(ocl_reopen(device, &error), TN_OK);
    build_and_check(device);
    ocl_close(device);
}

static void facts_outlast_the_device(void **state) {
    (void)state;
    int notices = 0;
    OclDevice *device = open_device(&notices);
    int64_t fact = 42, recalled = 0;
    ocl_remember(device, 7, &fact, sizeof fact);
    ocl_close(device);
    device = open_device(&notices);
    assert_false(ocl_recall(device, 8, &recalled, sizeof recalled));
    assert_false(ocl_recall(device, 7, &recalled, 4));
    assert_true(ocl_recall(device, 7, &recalled, sizeof recalled));
    assert_int_equal(recalled, 42);
    ocl_close(device);
}

static void without_the_helper_it_works_with_a_notice(void **state) {
    (void)state;
    int notices = 0;
    test_set_environment("TENON_HELPER", test_path("missing"));
    test_set_environment("TENON_CACHE_MB", "0");
    OclDevice *device = open_device(&notices);
    build_and_check(device);
    ocl_close(device);
    test_set_environment("TENON_HELPER", NULL);
    test_set_environment("TENON_CACHE_MB", NULL);
    assert_int_equal(notices, 1);
}

static void a_missing_device_is_named(void **state) {
    (void)state;
    OclDevice *device;
    Error error = {0};
    assert_int_equal(ocl_open("abacus", (OclNotifier){0}, &device, &error), TN_ERROR_DEVICE);
    assert_null(device);
    assert_contains(error.message, "'abacus'; the devices are 0 (");
}

static Bytes bytes_of(const char *text) {
    return (Bytes){(const unsigned char *)text, strlen(text)};
}

static void hopper_instructions_are_revealed(void **state) {
    (void)state;
    Arena arena = {0};
    Bytes ptx = bytes_of(".version 7.8\n.target sm_90, texmode_independent\n// a.b\n\t" OCL_HIDDEN_PTX
                         "wgmma.fence;" OCL_HIDDEN_PTX "x;\n");
    assert_string_equal((const char *)reveal_hopper_ptx(ptx, &arena).data,
                        ".version 8.0\n.target sm_90a, texmode_independent\n// a.b\n\twgmma.fence;x;\n");
    assert_string_equal((const char *)reveal_hopper_ptx(bytes_of(".version 9.0\n.target sm_90\n"), &arena).data,
                        ".version 9.0\n.target sm_90a\n");
    ptx = bytes_of(".target sm_90\n.entry run(.param x)\n{ " OCL_REGISTERS_PTX "168\n");
    assert_string_equal((const char *)reveal_hopper_ptx(ptx, &arena).data,
                        ".target sm_90a\n.entry run(.param x) .maxnreg 168\n{ " OCL_REGISTERS_PTX "168\n");
    assert_int_equal(reveal_hopper_ptx(bytes_of(".target sm_80\n"), &arena).size, 0);
    arena_free(&arena);
}

static void pruning_keeps_all_overloads_of_a_name(void **state) {
    (void)state;
    Arena arena = {0};
    const char *header = "/* a; b */\n#if A && \\\n B\nfloat __ovld exp(float);\n// c\nfloat2 __ovld\nexp (float2);\n"
                         "float __ovld log(float);\n#endif\n";
    assert_string_equal(prune_builtins(header, "x = exp(y);", &arena),
                        "#if A && \\\n B\nfloat __ovld exp(float);\nfloat2 __ovld\nexp (float2);\n#endif\n");
    assert_null(prune_builtins("float __ovld\n#if A\nexp(float);\n#endif\n", "", &arena));
    arena_free(&arena);
}

static void only_known_versions_of_pocl_have_their_files_touched(void **state) {
    (void)state;
    const char *versions[] = {"3.1+debian", "6.0", "7.1", "1.8", "3.0-rc2", "7.2", "10.0", ""};
    OclInfo info = {.kind = OCL_CPU, .platform = "Portable Computing Language"};
    for (int i = 0; i < COUNT_OF(versions); i++) {
        snprintf(info.driver, sizeof info.driver, "%s", versions[i]);
        assert_int_equal(pocl_files_are_known(&info), i < 3);
    }
}

int main(void) {
    test_set_environment("XDG_CACHE_HOME", test_path("cache"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_known_versions_of_pocl_have_their_files_touched),
        cmocka_unit_test(each_build_fails_alone),
        cmocka_unit_test(a_device_works_after_reopening),
        cmocka_unit_test(facts_outlast_the_device),
        cmocka_unit_test(without_the_helper_it_works_with_a_notice),
        cmocka_unit_test(a_missing_device_is_named),
        cmocka_unit_test(hopper_instructions_are_revealed),
        cmocka_unit_test(pruning_keeps_all_overloads_of_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
