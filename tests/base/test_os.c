#include "base/os.h"
#include "support/support.h"

static size_t count_names(const char *folder) {
    Arena arena = {0};
    Error error = {0};
    char **names;
    size_t count;
    assert_int_equal(os_list_folder(folder, &arena, &names, &count, &error), TN_OK);
    arena_free(&arena);
    return count;
}

static void a_file_changes_only_at_the_commit(void **state) {
    (void)state;
    const char *path = test_write_text("atomic/modèle", "old");
    Error error = {0};
    AtomicFile *file = atomic_file_open(path, &error);
    atomic_file_write(file, "lost", 4);
    atomic_file_discard(file);
    file = atomic_file_open(path, &error);
    atomic_file_write(file, "new", 3);
    assert_string_equal(test_read(path, NULL), "old");
    assert_int_equal(atomic_file_commit(file, &error), TN_OK);
    assert_string_equal(test_read(path, NULL), "new");
    assert_int_equal(count_names(test_path("atomic")), 1);
}

static void failures_name_the_path(void **state) {
    (void)state;
    Error missing = {0}, folder = {0}, unwritable = {0}, blocked = {0};
    MappedFile file;
    assert_int_equal(os_map_file(test_path("nothing"), &file, &missing), TN_ERROR_FILE);
    assert_contains(missing.message, "nothing");
    assert_int_equal(os_map_file(test_path("."), &file, &folder), TN_ERROR_FILE);
    assert_contains(folder.message, "folder");
    assert_int_equal(os_write_file(test_path("nowhere/file"), "x", 1, &unwritable), TN_ERROR_FILE);
    assert_contains(unwritable.message, "nowhere/file");
    assert_int_equal(os_make_folders(test_write_text("plain", ""), &blocked), TN_ERROR_FILE);
    assert_contains(blocked.message, "plain");
}

static void a_full_disk_is_reported(void **state) {
    (void)state;
    if (os_path_kind("/dev/full") != PATH_OTHER)
        test_skip("there is no /dev/full");
    Error error = {0};
    assert_int_equal(os_write_file("/dev/full", "x", 1, &error), TN_ERROR_FILE);
    assert_int_equal(os_path_kind("/dev/full"), PATH_OTHER);
}

static void folders_are_listed_in_order(void **state) {
    (void)state;
    test_write_text("list/b", "");
    test_write_text("list/a/deep/file", "");
    test_write_text("list/C", "");
    Arena arena = {0};
    Error error = {0};
    char **names;
    size_t count;
    assert_int_equal(os_list_folder(test_path("list"), &arena, &names, &count, &error), TN_OK);
    assert_int_equal(count, 3);
    assert_string_equal(names[0], "C");
    assert_string_equal(names[2], "b");
    assert_int_equal(os_path_kind(test_path("list/a")), PATH_FOLDER);
    assert_string_equal(test_read(test_path("list/b"), NULL), "");
    arena_free(&arena);
}

typedef struct Signal {
    Monitor *monitor;
    int value;
} Signal;

static void send_signal(void *argument) {
    Signal *signal = argument;
    monitor_lock(signal->monitor);
    signal->value = 7;
    monitor_wake_all(signal->monitor);
    monitor_unlock(signal->monitor);
}

static void a_thread_wakes_another(void **state) {
    (void)state;
    Signal signal = {monitor_create(), 0};
    monitor_lock(signal.monitor);
    Thread *thread = thread_start(send_signal, &signal);
    assert_non_null(thread);
    while (!signal.value)
        monitor_wait(signal.monitor);
    monitor_unlock(signal.monitor);
    thread_join(thread);
    monitor_free(signal.monitor);
    assert_int_equal(signal.value, 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_changes_only_at_the_commit),
        cmocka_unit_test(failures_name_the_path),
        cmocka_unit_test(a_full_disk_is_reported),
        cmocka_unit_test(folders_are_listed_in_order),
        cmocka_unit_test(a_thread_wakes_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
