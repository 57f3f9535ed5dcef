/* Folders of images, with a folder for each class. */
#include "api/context.h"
#include "base/os.h"
#include "data/labels/targets.h"
#include "data/pictures/image_list.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

#include <string.h>

/* The search for any image gives up sooner than the listing, since it also meets folders of other things. */
enum { MOST_DEPTH = 32, MOST_DEPTH_SEARCHED = 6, MOST_ENTRIES_SEARCHED = 20000 };

typedef struct Walk {
    Opening *opening;
    ImageList list;
    const char *label;
    int64_t others; /* pictures in other formats */
    const char *first_other;
} Walk;

bool is_stray_name(const char *name) {
    return name[0] == '.' ||
           is_one_of(name, "__MACOSX __pycache__ @eaDir Thumbs.db desktop.ini $RECYCLE.BIN lost+found");
}

bool has_image_name(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && is_one_of(extension + 1, "jpg jpeg jpe jfif png webp tif tiff bmp gif");
}

/* A file named as an image counts as one, so that it is reported if it is corrupt. Decoding goes by content. */
static ImageFormat guess_format(const char *path, PathKind kind) {
    FileHead head;
    Error ignored = {0};
    if (kind != PATH_OTHER && has_image_name(path))
        return IMAGE_READABLE;
    if (kind != PATH_FILE || read_file_head(path, &head, &ignored) != TN_OK || head.gzip)
        return IMAGE_NONE;
    return image_format(head.bytes, head.length);
}

static bool search(Opening *opening, const char *folder, int depth, int *budget) {
    char **names;
    size_t count;
    Error ignored = {0};
    if (depth > MOST_DEPTH_SEARCHED || os_list_folder(folder, &opening->scratch, &names, &count, &ignored) != TN_OK)
        return false;
    for (size_t i = 0; i < count && --*budget > 0; i++) {
        if (is_stray_name(names[i]))
            continue;
        const char *path = path_in(&opening->scratch, folder, names[i]);
        PathKind kind = os_path_kind(path);
        if (kind == PATH_FOLDER ? search(opening, path, depth + 1, budget) : guess_format(path, kind) != IMAGE_NONE)
            return true;
    }
    return false;
}

bool has_images(Opening *opening, const char *path) {
    int budget = MOST_ENTRIES_SEARCHED;
    return search(opening, path, 0, &budget);
}

static void add_file(Walk *walk, const char *path, PathKind kind) {
    Opening *opening = walk->opening;
    ImageFormat format = guess_format(path, kind);
    if (format == IMAGE_OTHER && walk->others++ == 0)
        walk->first_other = arena_printf(&opening->scratch, "%s", path);
    if (format != IMAGE_READABLE)
        return;
    LIST_PUSH(opening->kept, walk->list.paths, arena_printf(opening->kept, "%s", path));
    if (walk->label)
        LIST_PUSH(&opening->scratch, walk->list.labels, walk->label);
}

static tn_status add_folder(Walk *walk, const char *folder, int depth) {
    Opening *opening = walk->opening;
    if (depth > MOST_DEPTH)
        return MALFORMED(opening, "%s has folders over %d deep, as a link to a parent makes: %s", opening->source->path,
                         MOST_DEPTH, folder);
    char **names;
    size_t count;
    RETURN_IF_FAILED(os_list_folder(folder, &opening->scratch, &names, &count, &opening->error));
    if (count > (size_t)(DATA_MAX_EXAMPLES / 2 - walk->list.paths.count))
        return MALFORMED(opening, "%s has over %d files", opening->source->path, DATA_MAX_EXAMPLES / 2);
    for (size_t i = 0; i < count; i++) {
        if (is_stray_name(names[i]))
            continue;
        const char *path = path_in(&opening->scratch, folder, names[i]);
        PathKind kind = os_path_kind(path);
        if (kind == PATH_FOLDER)
            RETURN_IF_FAILED(add_folder(walk, path, depth + 1));
        else
            add_file(walk, path, kind);
    }
    return TN_OK;
}

static tn_status add_classes(Walk *walk, const char *folder) {
    Opening *opening = walk->opening;
    char **names;
    size_t count, loose = 0;
    RETURN_IF_FAILED(os_list_folder(folder, &opening->scratch, &names, &count, &opening->error));
    for (size_t i = 0; i < count; i++) {
        if (is_stray_name(names[i]))
            continue;
        const char *path = path_in(&opening->scratch, folder, names[i]);
        if (os_path_kind(path) != PATH_FOLDER) {
            loose += has_image_name(path);
            continue;
        }
        int before = walk->list.paths.count;
        walk->label = names[i];
        RETURN_IF_FAILED(add_folder(walk, path, 1));
        if (walk->list.paths.count == before)
            context_notice(opening->context, "passing over %s, which has no " IMAGE_FORMATS " images", path);
    }
    if (loose && walk->list.paths.count == 0)
        return MALFORMED(opening, "the images in %s have no classes: put them in a folder for each class", folder);
    if (loose)
        context_notice(opening->context, "passing over %zu images in %s that are in no class's folder", loose, folder);
    return TN_OK;
}

tn_status read_image_folder(Opening *opening, const char *path) {
    Walk walk = {.opening = opening};
    opening->source->format = "images";
    RETURN_IF_FAILED(opening_wants_targets(opening) ? add_classes(&walk, path) : add_folder(&walk, path, 0));
    if (walk.others)
        context_notice(opening->context, "passing over %lld pictures in HEIC or AVIF, which aren't read, such as %s",
                       (long long)walk.others, walk.first_other);
    RETURN_IF_FAILED(image_list_use(opening, &walk.list, (ImageSize){0}));
    return opening_wants_targets(opening) ? targets_from_names(opening, path, walk.list.labels.at) : TN_OK;
}

tn_status read_image(Opening *opening, const char *path) {
    if (opening_wants_targets(opening))
        return MALFORMED(opening, "%s is one image, with no class: give a folder with a folder for each class", path);
    ImageList list = {0};
    LIST_PUSH(opening->kept, list.paths, arena_printf(opening->kept, "%s", path));
    opening->source->format = "images";
    return image_list_use(opening, &list, (ImageSize){0});
}
