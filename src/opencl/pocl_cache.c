/* PoCL's own cache folder. */
#include "base/os.h"
#include "opencl/cache.h"
#include "opencl/pocl.h"

#include <string.h>

static const char *cache_base(Arena *arena) {
    const char *base = os_environment("XDG_CACHE_HOME"), *home = os_environment("HOME");
    return base ? base : home ? arena_printf(arena, "%s/.cache", home) : NULL;
}

static const char *cache_folder(Arena *arena) {
    const char *chosen = os_environment("POCL_CACHE_DIR"), *base = cache_base(arena);
    return chosen ? chosen : base ? arena_printf(arena, "%s/pocl/kcache", base) : NULL;
}

void pocl_ensure_cache(void) {
    Arena arena = {0};
    const char *folder = os_environment("POCL_CACHE_DIR") ? NULL : cache_folder(&arena);
    if (folder && os_path_kind(folder) != PATH_FOLDER)
        folder = cache_base(&arena);
    if (folder && !folder_is_writable(folder)) {
        const char *other = os_private_temporary_folder(&arena);
        other = other ? arena_printf(&arena, "%s/pocl", other) : NULL;
        if (other)
            os_set_environment("POCL_CACHE_DIR", other);
    }
    arena_free(&arena);
}

/* Takes a 32-bit length and that many bytes. */
static bool take_counted(Bytes *rest, Bytes *taken) {
    uint32_t size;
    if (rest->size < sizeof size)
        return false;
    memcpy(&size, rest->data, sizeof size);
    if (size > rest->size - sizeof size)
        return false;
    *taken = (Bytes){rest->data + sizeof size, size};
    *rest = (Bytes){taken->data + size, rest->size - sizeof size - size};
    return true;
}

static bool is_file_name(Bytes name) {
    if (name.size < 5 || name.size > 200 || name.data[0] != '/')
        return false;
    const unsigned char *ending = name.data + name.size - 3;
    return memcmp(ending, ".so", 3) == 0 || memcmp(ending, ".bc", 3) == 0;
}

/* The header names the program's folder, such as "NE/ENPP...". */
static const char *program_folder(Bytes binary, Arena *arena) {
    enum { HEADER_BYTES = 128, SHORTEST = 30 };
    const char *cache = cache_folder(arena);
    if (!cache || binary.size < HEADER_BYTES || memcmp(binary.data, "poclbin", 8) != 0)
        return NULL;
    char header[HEADER_BYTES + 1] = {0};
    memcpy(header, binary.data, HEADER_BYTES);
    for (const char *c = header + 2; c < header + HEADER_BYTES; c++)
        if (*c == '/' && strspn(c + 1, "ABCDEFGHIJKLMNOP") >= SHORTEST)
            return arena_printf(arena, "%s/%s", cache, c - 2);
    return NULL;
}

static void repair_file(const char *path, Bytes contents) {
    MappedFile file;
    Error ignored = {0};
    if (!path || os_map_file(path, &file, &ignored) != TN_OK)
        return;
    bool intact = file.size == contents.size && memcmp(file.data, contents.data, file.size) == 0;
    os_unmap_file(&file);
    if (!intact && !write_unsynced(path, (Bytes){0}, contents))
        os_remove(path);
}

/* The linker puts the table of sections last. */
static bool is_whole_library(MappedFile file) {
    enum { HEADER_BYTES = 64, CLASS_AT = 4, CLASS_64 = 2, TABLE_AT = 40, ENTRY_BYTES_AT = 58 };
    if (file.size < HEADER_BYTES || memcmp(file.data, "\177ELF", 4) != 0)
        return false;
    uint64_t table;
    uint16_t entries[2];
    memcpy(&table, file.data + TABLE_AT, sizeof table);
    memcpy(entries, file.data + ENTRY_BYTES_AT, sizeof entries);
    return file.data[CLASS_AT] != CLASS_64 || table + (uint64_t)entries[0] * entries[1] <= file.size;
}

/* Code that PoCL made later, for sizes that the binary lacks, has nothing to be compared with. */
static void remove_cut_libraries(const char *folder, Arena *arena) {
    const char *kernel = arena_printf(arena, "%s/run", folder);
    char **names;
    size_t count = 0;
    Error ignored = {0};
    if (kernel)
        os_list_folder(kernel, arena, &names, &count, &ignored);
    for (size_t i = 0; i < count; i++) {
        const char *path = arena_printf(arena, "%s/%s/run.so", kernel, names[i]);
        MappedFile file;
        if (!path || os_map_file(path, &file, &ignored) != TN_OK)
            continue;
        if (!is_whole_library(file))
            os_remove(path);
        os_unmap_file(&file);
    }
}

void pocl_repair_cache(Bytes binary) {
    Arena arena = {0};
    const char *folder = program_folder(binary, &arena);
    if (folder)
        remove_cut_libraries(folder, &arena);
    /* Files lie between records whose layout changes with the version, each as a counted name and counted contents. */
    while (folder && binary.size) {
        Bytes rest = binary, name, contents;
        if (take_counted(&rest, &name) && is_file_name(name) && take_counted(&rest, &contents)) {
            repair_file(arena_printf(&arena, "%s%.*s", folder, (int)name.size, (const char *)name.data), contents);
            binary = rest;
        } else {
            binary = (Bytes){binary.data + 1, binary.size - 1};
        }
    }
    arena_free(&arena);
}
