#include "data/pictures/image_search.h"

#include "base/os.h"
#include "data/pictures/image.h"
#include "data/source/readers.h"
#include "data/text/spelling.h"
#include "data/text/strings.h"

#include <string.h>

/* A table may lie among many other things, so the listing gives up after that many that aren't images. */
enum { MOST_DEPTH = 4, MOST_OTHER_ENTRIES = 20000 };

typedef struct Entry {
    const char *path;
    Split split; /* of the innermost folder that is named as one */
    int next;    /* with the same key, or -1 */
} Entry;

struct ImageSearch {
    Arena *arena;
    const char *folder; /* the table's: empty, or ended by a separator */
    Split split;        /* the table's */
    bool is_listed;
    int others;
    LIST(Entry) entries;
    NameTable first_of_key;
    bool splits_share_names; /* as train/1.png and test/1.png do */
};

ImageSearch *image_search_start(Opening *opening, const char *table_path) {
    Arena *arena = &opening->scratch;
    ImageSearch *search = ARENA_NEW(arena, ImageSearch, 1);
    const char *name = path_name(table_path);
    Split split = strstr(name, "ubmission") ? SPLIT_TEST : split_of_file(arena, name);
    *search = (ImageSearch){arena, path_beside(arena, table_path, ""), split == SPLIT_UNNAMED ? SPLIT_TRAIN : split,
                            .first_of_key.arena = arena};
    return search;
}

static const char *stem_of(Arena *arena, const char *path) {
    const char *name = path_name(path);
    return has_image_name(name) ? arena_printf(arena, "%.*s", (int)(strrchr(name, '.') - name), name) : name;
}

/* A spreadsheet drops the zeros of "007", and macOS spells accents its own way. */
static const char *key_of(Arena *arena, const char *path) {
    return plain_spelling(arena, stem_of(arena, path));
}

static void add_entry(ImageSearch *search, const char *path, Split split) {
    const char *key = key_of(search->arena, path);
    Entry entry = {path, split, names_find(&search->first_of_key, key)};
    search->splits_share_names |= entry.next >= 0 && search->entries.at[entry.next].split != split;
    names_set(&search->first_of_key, key, search->entries.count);
    LIST_PUSH(search->arena, search->entries, entry);
}

static void list_folder(ImageSearch *search, const char *folder, Split split, int depth) {
    char **names;
    size_t count = 0;
    if (os_list_folder(*folder ? folder : ".", search->arena, &names, &count, &(Error){0}) != TN_OK)
        return;
    for (size_t i = 0; i < count; i++) {
        if (is_stray_name(names[i]))
            continue;
        const char *path = path_in(search->arena, folder, names[i]);
        if (has_image_name(path)) {
            add_entry(search, path, split);
        } else if (depth < MOST_DEPTH && search->others++ < MOST_OTHER_ENTRIES && os_path_kind(path) == PATH_FOLDER) {
            Split own = split_of_file(search->arena, names[i]);
            list_folder(search, path, own == SPLIT_UNNAMED ? split : own, depth + 1);
        }
    }
}

static bool ends_with_folders(const char *path, const char *end) {
    size_t before = strlen(path) - strlen(end);
    return ends_ignoring_case(path, end) && (!*end || before == 0 || path[before - 1] == '/');
}

/* 0 if the name isn't the entry's; more if it is spelled exactly so. The name may have fewer folders, or more, as a
 * path from another computer does. */
static int fit_of(const ImageSearch *search, const Entry *entry, const char *name) {
    Arena *arena = search->arena;
    const char *own = path_beside(arena, entry->path + strlen(search->folder), "");
    const char *given = path_beside(arena, name, "");
    if (!ends_with_folders(own, given) && !ends_with_folders(given, own))
        return 0;
    if (has_image_name(name) && !same_ignoring_case(strrchr(name, '.'), strrchr(entry->path, '.')))
        return 0;
    /* A missing picture must not be taken from the other split. Validation lists often draw on the training folder. */
    bool in_own_split = entry->split == search->split;
    if (!*given && search->splits_share_names && (entry->split == SPLIT_TEST) != (search->split == SPLIT_TEST))
        return 0;
    return 1 + in_own_split + 2 * (strcmp(stem_of(arena, name), stem_of(arena, entry->path)) == 0);
}

static bool is_image_file(const char *path) {
    FileHead head;
    return os_path_kind(path) == PATH_FILE &&
           (has_image_name(path) ||
            (read_file_head(path, &head, &(Error){0}) == TN_OK && image_format(head.bytes, head.length) != IMAGE_NONE));
}

ImageMatch image_search_find(ImageSearch *search, const char *cell) {
    char *name = arena_printf(search->arena, "%s", cell);
    for (char *mark = name; (mark = strchr(mark, '\\'));)
        *mark = '/';
    const char *starts[] = {search->folder, "", path_in(search->arena, search->folder, "../")};
    /* A bare name beside the working folder would be there by chance. */
    for (int i = 0; *name && i < (strchr(name, '/') ? 3 : 1); i++) {
        const char *path = path_in(search->arena, starts[i], name);
        if (is_image_file(path))
            return (ImageMatch){path, NULL};
    }
    if (!search->is_listed)
        list_folder(search, search->folder, SPLIT_UNNAMED, 0);
    search->is_listed = true;
    while (strncmp(name, "./", 2) == 0)
        name += 2;
    ImageMatch match = {0};
    int best = 1;
    for (int i = names_find(&search->first_of_key, key_of(search->arena, name)); i >= 0;) {
        const Entry *entry = &search->entries.at[i];
        int fit = fit_of(search, entry, name);
        if (fit >= best)
            match = (ImageMatch){entry->path, fit == best ? match.path : NULL};
        best = fit > best ? fit : best;
        i = entry->next;
    }
    return match;
}
