/* Tells what a path holds, and hands it to its reader. */
#include "api/context.h"
#include "base/integer.h"
#include "base/os.h"
#include "data/pictures/image.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

#include <string.h>

enum { MOST_FILES_TRIED = 256, MOST_DESCENT = 4 };

/* In the order of preference, where a folder holds several. */
typedef enum Format {
    FORMAT_IDX,
    FORMAT_NORB,
    FORMAT_KGS,
    FORMAT_MANIFEST,
    FORMAT_NPZ,
    FORMAT_NPY,
    FORMAT_CIFAR,
    FORMAT_TAR,
    FORMAT_TABLE,
    FORMAT_IMAGE,
    FORMAT_UNKNOWN
} Format;

typedef LIST(const char *) Paths;

static Format format_of(const FileHead *head, const char *path) {
    if (!head->gzip && image_format(head->bytes, head->length) != IMAGE_NONE)
        return FORMAT_IMAGE;
    if (is_npy(head))
        return FORMAT_NPY;
    if (is_zip(head))
        return FORMAT_NPZ;
    if (is_norb(head))
        return FORMAT_NORB;
    if (is_kgs(head))
        return FORMAT_KGS;
    if (is_manifest(head))
        return FORMAT_MANIFEST;
    if (is_tar(head))
        return FORMAT_TAR;
    if (is_idx(head) && !(has_cifar_name(path) && !strstr(path_name(path), "images") && is_cifar(head, path)))
        return FORMAT_IDX;
    if (is_cifar(head, path))
        return FORMAT_CIFAR;
    if (has_image_name(path))
        return FORMAT_IMAGE;
    return head->length > 0 && is_text(head) ? FORMAT_TABLE : FORMAT_UNKNOWN;
}

static tn_status unknown_file(Opening *opening, const char *path, const FileHead *head) {
    if (head->length == 0)
        return MALFORMED(opening, head->gzip ? "%s is empty, truncated or corrupt" : "%s is empty", path);
    const char *what = "not in a format that Tenon reads: idx, CSV, NumPy, CIFAR, NORB, kgsv2, " IMAGE_FORMATS;
    if (head->bytes[0] == 0x80 && head->bytes[1] <= 5)
        what = "a Python pickle: use the binary version of CIFAR, or save the arrays with numpy.savez";
    else if (memcmp(head->bytes, "\xd0\xcf\x11\xe0", 4) == 0)
        what = "a workbook: save its sheet as CSV";
    return MALFORMED(opening, "%s is %s", path, what);
}

static tn_status read_file(Opening *opening, const char *path) {
    FileHead head;
    RETURN_IF_FAILED(read_file_head(path, &head, &opening->error));
    opening->source->file = arena_printf(opening->kept, "%s", path);
    switch (format_of(&head, path)) {
    case FORMAT_IDX: return read_idx(opening, path);
    case FORMAT_NORB: return read_norb(opening, path);
    case FORMAT_KGS: return read_kgs(opening, path);
    case FORMAT_MANIFEST: return read_manifest(opening, path);
    case FORMAT_NPZ: return read_npz(opening, path);
    case FORMAT_NPY: return read_npy(opening, path);
    case FORMAT_CIFAR: return read_cifar(opening, &path, 1);
    case FORMAT_TAR: return read_cifar_archive(opening, path);
    case FORMAT_TABLE: return read_table(opening, path);
    case FORMAT_IMAGE: return read_image(opening, path);
    default: return unknown_file(opening, path, &head);
    }
}

/* Kaggle's copy of MNIST has each file in a folder of the same name. */
static const char *file_at(Opening *opening, const char *path) {
    if (os_path_kind(path) == PATH_FOLDER)
        path = path_in(&opening->scratch, path, path_name(path));
    return os_path_kind(path) == PATH_FILE ? path : NULL;
}

const char *find_partner(Opening *opening, const char *path, const char *old, const char *replacement) {
    Arena *arena = &opening->scratch;
    const char *own = path_name(path), *name = replace_last(arena, own, old, replacement);
    if (!name)
        return NULL;
    const char *names[] = {name, ends_ignoring_case(name, ".gz") ? replace_last(arena, name, ".gz", "")
                                                                 : arena_printf(arena, "%s.gz", name)};
    const char *folder = arena_printf(arena, "%.*s", (int)max64(own - path - 1, 0), path), *found = NULL;
    for (int i = 0; i < 2 && !found; i++)
        found = file_at(opening, path_beside(arena, path, names[i]));
    if (!found && strcmp(path_name(folder), own) == 0)
        found = file_at(opening, path_beside(arena, folder, name));
    return found;
}

/* Whether a run of letters in `name` is one of `words`. */
static bool has_word(Arena *arena, const char *name, const char *words) {
    while (*name) {
        int length = (int)strcspn(name, "-_. 0123456789");
        if (is_one_of(arena_printf(arena, "%.*s", length, name), words))
            return true;
        name += length + (name[length] != '\0');
    }
    return false;
}

Split split_of_file(Arena *arena, const char *name) {
    if (has_word(arena, name, "train training trainall trainx xtrain traindata") ||
        starts_ignoring_case(name, "data_batch"))
        return SPLIT_TRAIN;
    if (has_word(arena, name, "val valid validate validation dev eval valx xval valdata"))
        return SPLIT_VALIDATION;
    bool test = has_word(arena, name, "test testing testx xtest testdata") || starts_ignoring_case(name, "t10k");
    return test ? SPLIT_TEST : SPLIT_UNNAMED;
}

static Split split_of_folder(const char *name) {
    return is_one_of(name, "train training train_set training_set")                  ? SPLIT_TRAIN
           : is_one_of(name, "val valid validation val_set validation_set dev eval") ? SPLIT_VALIDATION
           : is_one_of(name, "test testing test_set")                                ? SPLIT_TEST
                                                                                     : SPLIT_UNNAMED;
}

/* Whether a file that nobody named holds inputs, and not labels or notes. */
static bool holds_inputs(Opening *opening, const char *path, const FileHead *head, Format format) {
    Arena *arena = &opening->scratch;
    const char *name = path_name(path);
    switch (format) {
    case FORMAT_IDX: return head->bytes[3] > 1 && !has_word(arena, name, "labels");
    case FORMAT_NORB: return head->bytes[4] > 1 && !has_word(arena, name, "info");
    case FORMAT_NPZ: return ends_ignoring_case(name, ".npz");
    case FORMAT_NPY:
        return !has_word(arena, name, "y ytrain trainy ytest testy yval valy labels label targets classes");
    case FORMAT_TAR: return starts_ignoring_case(name, "cifar");
    case FORMAT_TABLE: return has_word(arena, name, "csv tsv tab") && !has_word(arena, name, "submission");
    default: return format < FORMAT_TABLE;
    }
}

typedef struct Listing {
    const char *path;
    Paths folders;
    int images;        /* directly in it */
    int other_folders; /* not named as splits are */
    const char *split_folders[SPLIT_COUNT];
    Format format; /* the best of its files */
    Paths files[SPLIT_COUNT];
} Listing;

/* The same file unpacked, or with dots for dashes, is not a second one. */
static bool is_copy(const Paths *files, const char *path) {
    if (files->count == 0)
        return false;
    const char *a = path_name(files->at[files->count - 1]), *b = path_name(path);
    for (; *a && (*a == *b || (strchr("-.", *a) && *b && strchr("-.", *b))); a++)
        b++;
    return (!*a || strcmp(a, ".gz") == 0) && (!*b || strcmp(b, ".gz") == 0);
}

static void consider_file(Opening *opening, Listing *listing, const char *path) {
    FileHead head;
    Error ignored = {0};
    const char *name = path_name(path);
    /* A file with MNIST's name that can't be told is damaged, and its reader says how. */
    bool named_idx = strstr(name, "images") && strstr(name, "idx3");
    bool readable = read_file_head(path, &head, &ignored) == TN_OK;
    Format format = named_idx ? FORMAT_IDX : readable ? format_of(&head, path) : FORMAT_UNKNOWN;
    if (format > listing->format || (!named_idx && (!readable || !holds_inputs(opening, path, &head, format))))
        return;
    if (format < listing->format)
        memset(listing->files, 0, sizeof listing->files);
    listing->format = format;
    Paths *files = &listing->files[split_of_file(&opening->scratch, name)];
    if (!is_copy(files, path))
        LIST_PUSH(&opening->scratch, *files, path);
}

static tn_status list_folder(Opening *opening, const char *path, Listing *listing) {
    char **names;
    size_t count, tried = 0;
    *listing = (Listing){.path = path, .format = FORMAT_UNKNOWN};
    RETURN_IF_FAILED(os_list_folder(path, &opening->scratch, &names, &count, &opening->error));
    for (size_t i = 0; i < count; i++) {
        listing->images += !is_stray_name(names[i]) && has_image_name(names[i]);
        if (is_stray_name(names[i]) || has_image_name(names[i]))
            continue;
        const char *entry = path_in(&opening->scratch, path, names[i]);
        bool is_folder = os_path_kind(entry) == PATH_FOLDER;
        const char *file = !is_folder || strstr(names[i], "idx") ? file_at(opening, entry) : NULL;
        if (file && tried++ < MOST_FILES_TRIED)
            consider_file(opening, listing, file);
        if (is_folder && !file) {
            LIST_PUSH(&opening->scratch, listing->folders, entry);
            listing->split_folders[split_of_folder(names[i])] = entry;
            listing->other_folders += split_of_folder(names[i]) == SPLIT_UNNAMED;
        }
    }
    return TN_OK;
}

static int count_class_folders(Opening *opening, const Listing *listing) {
    int count = 0;
    for (int i = 0; i < listing->folders.count && count < 2; i++)
        count += has_images(opening, listing->folders.at[i]);
    return count;
}

/* Whether a folder called train or test holds labelled data, unlike a class of that name or unsorted images. */
static bool is_split_folder(Opening *opening, const char *path) {
    Listing listing;
    if (!path || list_folder(opening, path, &listing) != TN_OK) {
        error_clear(&opening->error);
        return false;
    }
    if (listing.format <= FORMAT_MANIFEST)
        return true;
    int classes = count_class_folders(opening, &listing);
    return classes > 1 || (listing.images == 0 && (classes == 1 || listing.format != FORMAT_UNKNOWN));
}

/* Competitions give their test files without targets. */
static bool lacks_targets(Opening *opening, const Listing *listing, const char *path) {
    if (!opening_wants_targets(opening))
        return false;
    if (listing->format == FORMAT_NPY)
        return !find_npy_targets(opening, path);
    return listing->format == FORMAT_TABLE && !table_has_target(opening, path);
}

static tn_status read_files(Opening *opening, const Listing *listing) {
    const Paths *files = listing->files, *first = &files[files[SPLIT_TRAIN].count ? SPLIT_TRAIN : SPLIT_UNNAMED];
    const Paths *second = &files[files[SPLIT_VALIDATION].count ? SPLIT_VALIDATION : SPLIT_TEST];
    bool both = first->count && second->count && !lacks_targets(opening, listing, second->at[0]);
    const Paths *chosen = !first->count || (both && opening->options->use != TN_DATA_TRAIN) ? second : first;
    opening->source->has_second_split |= both;
    if (listing->format == FORMAT_CIFAR)
        return read_cifar(opening, chosen->at, chosen->count);
    if (chosen->count == 1 && chosen == &files[SPLIT_UNNAMED])
        context_notice(opening->context, "reading %s", chosen->at[0]);
    if (chosen->count == 1)
        return read_file(opening, chosen->at[0]);
    for (int i = 0; i < chosen->count; i++)
        chosen->at[i] = path_name(chosen->at[i]);
    return MALFORMED(opening, "%s holds several sets; give the path of one: %s", listing->path,
                     quote_names(&opening->scratch, chosen->at, chosen->count));
}

/* The folder of the split that the options ask for, or NULL if the listing has no splits. */
static const char *choose_split_folder(Opening *opening, const Listing *listing) {
    const char *const *folders = listing->split_folders;
    bool has_train = is_split_folder(opening, folders[SPLIT_TRAIN]) ||
                     (listing->other_folders == 0 && listing->format == FORMAT_UNKNOWN);
    const char *first = has_train ? folders[SPLIT_TRAIN] : NULL;
    const char *second = is_split_folder(opening, folders[SPLIT_VALIDATION]) ? folders[SPLIT_VALIDATION]
                         : is_split_folder(opening, folders[SPLIT_TEST])     ? folders[SPLIT_TEST]
                                                                             : NULL;
    opening->source->has_second_split |= first && second;
    if (!first)
        return listing->folders.count <= 2 ? second : NULL;
    return second && opening->options->use != TN_DATA_TRAIN ? second : first;
}

/* Archives unpack into one folder, and torchvision keeps MNIST in MNIST/raw. */
static const char *only_inner_folder(Opening *opening, const Listing *listing) {
    const char *found = NULL;
    for (int i = 0; i < listing->folders.count; i++) {
        Listing inner;
        if (list_folder(opening, listing->folders.at[i], &inner) != TN_OK)
            error_clear(&opening->error);
        if (inner.format == FORMAT_UNKNOWN && inner.folders.count == 0)
            continue;
        if (found)
            return NULL;
        found = inner.path;
    }
    return found;
}

/* Beside a table, train_images and test_images are no classes. */
static bool has_folders_of_splits(Opening *opening, const Listing *listing) {
    int splits = 0;
    for (int i = 0; i < listing->folders.count; i++)
        splits += split_of_file(&opening->scratch, path_name(listing->folders.at[i])) != SPLIT_UNNAMED;
    return listing->format == FORMAT_TABLE && splits > 1;
}

static tn_status read_folder(Opening *opening, const char *path, int depth) {
    Listing listing;
    RETURN_IF_FAILED(list_folder(opening, path, &listing));
    if (!opening_wants_targets(opening) && listing.format >= FORMAT_TABLE && has_images(opening, path))
        return read_image_folder(opening, path);
    const char *inner =
        depth < MOST_DESCENT && listing.format > FORMAT_MANIFEST ? choose_split_folder(opening, &listing) : NULL;
    if (inner)
        return read_folder(opening, inner, depth + 1);
    int class_folders = listing.format > FORMAT_MANIFEST ? count_class_folders(opening, &listing) : 0;
    if ((class_folders < 2 && listing.format != FORMAT_UNKNOWN) || has_folders_of_splits(opening, &listing))
        return read_files(opening, &listing);
    /* For evaluation, one folder of images is one class, unless it has classes inside. */
    inner = class_folders < 2 && depth < MOST_DESCENT ? only_inner_folder(opening, &listing) : NULL;
    if (inner && (class_folders == 0 || is_split_folder(opening, inner)))
        return read_folder(opening, inner, depth + 1);
    if (class_folders > 0 || has_images(opening, path))
        return read_image_folder(opening, path);
    return MALFORMED(opening,
                     "%s holds no data that Tenon reads: a folder of images for each class, or idx, CSV, NumPy, CIFAR, "
                     "NORB or kgsv2 files",
                     path);
}

tn_status read_any(Opening *opening, void *unused) {
    (void)unused;
    const char *path = opening->source->path;
    if (opening->options->table)
        return read_table_in_memory(opening);
    if (os_path_kind(path) == PATH_MISSING) {
        const char *found, *packed = arena_printf(&opening->scratch, "%s.gz", path);
        RETURN_IF_FAILED(find_named_set(opening, path, &found));
        path = found ? found : os_path_kind(packed) == PATH_FILE ? packed : path;
        if (os_path_kind(path) == PATH_MISSING && !strpbrk(path, "./\\"))
            return error_set(&opening->error, TN_ERROR_FILE,
                             "%s is no file or folder, and not one of mnist, fashion-mnist and cifar10", path);
    }
    if (os_path_kind(path) != PATH_FOLDER)
        return read_file(opening, path);
    opening->source->folder = os_real_path(opening->kept, path);
    return read_folder(opening, path, 0);
}
