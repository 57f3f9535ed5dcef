#include "base/os.h"
#include "opencl/cache.h"
#include "support/support.h"

#include <string.h>

static Arena arena;

static Cache open_fresh(const char *name, const char *megabytes) {
    test_set_environment("XDG_CACHE_HOME", test_path("%s", name));
    test_set_environment("TENON_CACHE_MB", megabytes);
    return cache_open(&arena);
}

static bool holds(const Cache *cache, uint64_t key) {
    Bytes entry;
    return cache_load(cache, key, &arena, &entry);
}

static const char *entry_path(const Cache *cache, int key) {
    return arena_printf(&arena, "%s/%016x", cache->folder, key);
}

static void any_damage_is_a_miss(void **state) {
    (void)state;
    Cache cache = open_fresh("damage", NULL);
    cache_store(&cache, 1, (Bytes){(const unsigned char *)"binary\0\0", 8});
    Bytes entry;
    assert_true(cache_load(&cache, 1, &arena, &entry));
    assert_int_equal(entry.size, 8);
    assert_string_equal((const char *)entry.data, "binary");

    size_t size;
    const char *path = entry_path(&cache, 1), *intact = test_read(path, &size);
    for (size_t i = 0; i < size; i++) {
        unsigned char *copy = arena_copy(&arena, intact, size);
        assert_true(write_unsynced(path, (Bytes){0}, (Bytes){copy, i}));
        assert_false(holds(&cache, 1));
        copy[i] ^= 4;
        assert_true(write_unsynced(path, (Bytes){0}, (Bytes){copy, size}));
        assert_false(holds(&cache, 1));
    }
    assert_true(write_unsynced(entry_path(&cache, 2), (Bytes){0}, (Bytes){(const unsigned char *)intact, size}));
    assert_false(holds(&cache, 2));
}

static void the_size_limit_holds(void **state) {
    (void)state;
    enum { ENTRY_BYTES = 30000, ENTRIES = 100 };
    Cache cache = open_fresh("limit", "1");
    for (int key = 0; key < ENTRIES; key++) {
        cache_store(&cache, (uint64_t)key, (Bytes){arena_alloc(&arena, ENTRY_BYTES, 1), ENTRY_BYTES});
        int64_t total = 0;
        for (int i = 0; i <= key; i++)
            total += os_path_info(entry_path(&cache, i)).bytes;
        assert_in_range(total, key < 25 ? key * ENTRY_BYTES : 25 * ENTRY_BYTES, 1 << 20);
    }
}

static void a_cache_that_is_off_or_blocked_holds_nothing(void **state) {
    (void)state;
    test_write_text("blocked", "a file, where a folder should be");
    Cache caches[] = {open_fresh("off", "0"), open_fresh("blocked", NULL)};
    for (int i = 0; i < 2; i++) {
        cache_store(&caches[i], 1, (Bytes){0});
        assert_false(holds(&caches[i], 1));
    }
    assert_int_equal(os_path_kind(test_path("off")), PATH_MISSING);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_damage_is_a_miss), cmocka_unit_test(the_size_limit_holds),
                                       cmocka_unit_test(a_cache_that_is_off_or_blocked_holds_nothing)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
