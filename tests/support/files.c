/* Scratch files, outside files and the environment. */
#include "base/os.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Arena strings;
static const char *scratch;
static int64_t scratch_owner;

static void remove_scratch(void) {
    if (scratch_owner == os_process_id())
        os_remove_tree(scratch);
}

static void require(tn_status status, const Error *error) {
    if (status != TN_OK)
        fail_msg("%s", error->message);
}

static void create_scratch(void) {
    const char *base = os_environment("TMPDIR");
    base = base ? base : os_environment("TEMP");
    scratch_owner = os_process_id();
    scratch = arena_printf(&strings, "%s/tenon-test-%lld-%llx", base ? base : "/tmp", (long long)scratch_owner,
                           (unsigned long long)(os_seconds() * 1e9));
    Error error = {0};
    require(os_make_folders(scratch, &error), &error);
    atexit(remove_scratch);
}

const char *test_path(const char *format, ...) {
    if (!scratch)
        create_scratch();
    va_list arguments;
    va_start(arguments, format);
    const char *name = arena_vprintf(&strings, format, arguments);
    va_end(arguments);
    return arena_printf(&strings, "%s/%s", scratch, name);
}

const char *test_write(const char *name, const void *data, size_t bytes) {
    const char *path = test_path("%s", name);
    Error error = {0};
    require(os_make_folders(arena_printf(&strings, "%.*s", (int)(strrchr(path, '/') - path), path), &error), &error);
    AtomicFile *file = atomic_file_open(path, &error);
    require(error.status, &error);
    atomic_file_write(file, data, bytes);
    require(atomic_file_commit_unsynced(file, &error), &error);
    return path;
}

const char *test_write_text(const char *name, const char *text) {
    return test_write(name, text, strlen(text));
}

const char *test_read(const char *path, size_t *bytes) {
    MappedFile file;
    Error error = {0};
    require(os_map_file(path, &file, &error), &error);
    char *copy = memcpy(arena_alloc(&strings, file.size + 1, 1), file.data, file.size);
    if (bytes)
        *bytes = file.size;
    os_unmap_file(&file);
    return copy;
}

const char *test_shared(const char *name) {
    const char *folder = os_environment("TENON_SHARED");
    const char *path = arena_printf(&strings, "%s/%s", folder ? folder : "../shared", name);
    if (os_path_kind(path) == PATH_MISSING)
        test_skip("%s is missing", path);
    return path;
}

void test_set_environment(const char *name, const char *value) {
    os_set_environment(name, value);
}

const char *test_device(void) {
    const char *device = os_environment("TENON_TEST_DEVICE");
    return device ? device : "cpu";
}

bool test_small(void) {
    return os_environment("TENON_TEST_SMALL") != NULL;
}

void test_report_skip(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message("skipping: %s\n", arena_vprintf(&strings, format, arguments));
    va_end(arguments);
}
