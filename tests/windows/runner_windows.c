#include "cmocka.h"

#include <setjmp.h>

enum { PASSED, FAILED, SKIPPED };

static jmp_buf end_of_test;
static const char *only;

void cmocka_set_test_filter(const char *name) {
    only = name;
}

void fail_test(const char *file, int line) {
    printf("\n%s:%d: failed\n", file, line);
    longjmp(end_of_test, FAILED);
}

void skip(void) {
    longjmp(end_of_test, SKIPPED);
}

static int run_test(const struct CMUnitTest *test, void **state) {
    switch (setjmp(end_of_test)) {
    case FAILED: return FAILED;
    case SKIPPED: return SKIPPED;
    default: break;
    }
    if (test->setup_func && test->setup_func(state) != 0)
        return FAILED;
    test->test_func(state);
    return test->teardown_func && test->teardown_func(state) != 0 ? FAILED : PASSED;
}

int run_tests(const struct CMUnitTest *tests, size_t count, CMFixtureFunction setup, CMFixtureFunction teardown) {
    static const char *const words[] = {"      OK", " FAILED ", " SKIPPED"};
    static void *group_state;
    if (setjmp(end_of_test) || (setup && setup(&group_state) != 0))
        return 1;
    static int failures;
    for (size_t i = 0; i < count; i++) {
        if (only && strcmp(only, tests[i].name) != 0)
            continue;
        void *state = group_state ? group_state : tests[i].initial_state;
        printf("[ RUN      ] %s\n", tests[i].name);
        int outcome = run_test(&tests[i], &state);
        printf("[ %s ] %s\n", words[outcome], tests[i].name);
        failures += outcome == FAILED;
    }
    return setjmp(end_of_test) || (teardown && teardown(&group_state) != 0) || failures;
}
