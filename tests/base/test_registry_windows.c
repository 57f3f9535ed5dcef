/* Drivers in the registry. A scratch key of the user's stands in for HKEY_LOCAL_MACHINE. */
#include "base/os.h"
#include "support/support.h"

#include <windows.h>

#define SCRATCH L"Software\\TenonTest"
#define VENDORS L"SOFTWARE\\Khronos\\OpenCL\\Vendors"
#define ADAPTERS L"SYSTEM\\CurrentControlSet\\Control\\Class\\{4D36E968-E325-11CE-BFC1-08002BE10318}"
#define COMPONENTS L"SYSTEM\\CurrentControlSet\\Control\\Class\\{5C4C3332-344D-483C-8739-259E934C9CC8}"
#define SET(key, name, type, data)                                                                                     \
    assert_int_equal(RegSetKeyValueW(machine, key, name, type, data, sizeof(data)), ERROR_SUCCESS)

static HKEY machine;

static int replace_machine(void **state) {
    (void)state;
    return RegCreateKeyW(HKEY_CURRENT_USER, SCRATCH, &machine) || RegOverridePredefKey(HKEY_LOCAL_MACHINE, machine);
}

static int restore_machine(void **state) {
    (void)state;
    return RegOverridePredefKey(HKEY_LOCAL_MACHINE, NULL) || RegCloseKey(machine) ||
           RegDeleteTreeW(HKEY_CURRENT_USER, SCRATCH);
}

static void test_drivers_come_from_all_three_places(void **state) {
    (void)state;
    static const DWORD on[] = {0}, off[] = {1};
    const char *found[8];
    Arena arena = {0};
    assert_int_equal(os_registered_drivers(found, 8, &arena), 0);

    SET(ADAPTERS L"\\0000", L"DriverDesc", REG_SZ, L"A card without OpenCL");
    SET(ADAPTERS L"\\0001", L"OpenCLDriverName", REG_MULTI_SZ, L"C:\\first.dll\0C:\\second.dll\0");
    SET(COMPONENTS L"\\0007", L"OpenCLDriverName", REG_SZ, L"C:\\caf\u00e9.dll");
    SET(VENDORS, L"a-text.dll", REG_SZ, L"not a number");
    SET(VENDORS, L"c:\\FIRST.dll", REG_DWORD, on);
    SET(VENDORS, L"off.dll", REG_DWORD, off);
    SET(VENDORS, L"on.dll", REG_DWORD, on);
    assert_int_equal(os_registered_drivers(found, 8, &arena), 4);
    assert_string_equal(found[0], "C:\\first.dll");
    assert_string_equal(found[1], "C:\\second.dll");
    assert_string_equal(found[2], "C:\\caf\xc3\xa9.dll");
    assert_string_equal(found[3], "on.dll");
    assert_int_equal(os_registered_drivers(found, 1, &arena), 1);
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_drivers_come_from_all_three_places)};
    return cmocka_run_group_tests(tests, replace_machine, restore_machine);
}
