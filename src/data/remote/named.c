/* Well-known sets, by name: a system copy, else the cache, else a download. */
#include "api/context.h"
#include "base/integer.h"
#include "base/os.h"
#include "data/remote/checksum.h"
#include "data/remote/download.h"
#include "data/source/readers.h"
#include "data/text/strings.h"

#include <string.h>

enum { MOST_FILES = 4, PACKING_OVERHEAD = 1 << 16 };

typedef struct NamedFile {
    const char *name;
    int64_t bytes;
    const char *sha256;
} NamedFile;

typedef struct NamedSet {
    const char *name, *spellings, *home;
    bool hashed_unpacked; /* copies of the MNISTs differ in their compression, so size and hash are of the contents */
    NamedFile files[MOST_FILES];
} NamedSet;

static const NamedSet named_sets[] = {
    {"mnist",
     "mnist",
     "https://ossci-datasets.s3.amazonaws.com/mnist",
     true,
     {{"train-labels-idx1-ubyte.gz", 60008, "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"},
      {"t10k-labels-idx1-ubyte.gz", 10008, "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"},
      {"t10k-images-idx3-ubyte.gz", 7840016, "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"},
      {"train-images-idx3-ubyte.gz", 47040016, "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"}}},
    {"fashion-mnist",
     "fashion-mnist fashion_mnist fashionmnist",
     "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
     true,
     {{"train-labels-idx1-ubyte.gz", 60008, "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
      {"t10k-labels-idx1-ubyte.gz", 10008, "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"},
      {"t10k-images-idx3-ubyte.gz", 7840016, "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"},
      {"train-images-idx3-ubyte.gz", 47040016, "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"}}},
    {"cifar10",
     "cifar10 cifar-10",
     "https://www.cs.toronto.edu/~kriz",
     false,
     {{"cifar-10-binary.tar.gz", 170052171, "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}}},
};

static const char *find_system_copy(Arena *arena, const NamedSet *set) {
    const char *folders = os_environment("XDG_DATA_DIRS");
    for (folders = folders ? folders : "/usr/local/share:/usr/share"; *folders; folders += *folders == ':') {
        int length = (int)strcspn(folders, ":");
        const char *path = arena_printf(arena, "%.*s/datasets/%s", length, folders, set->name);
        if (length > 0 && os_path_kind(path) == PATH_FOLDER)
            return path;
        folders += length;
    }
    return NULL;
}

static tn_status verify(Opening *opening, const NamedSet *set, const NamedFile *file, const Store *store) {
    Stream *stream = stream_open_store(opening, "the file", store, set->hashed_unpacked);
    return check_sha256(opening, stream, file->bytes, file->sha256);
}

static tn_status fetch(Opening *opening, const NamedSet *set, const NamedFile *file, const char *folder) {
    Arena *arena = &opening->scratch;
    const char *mirror = opening->options->mirror ? opening->options->mirror : os_environment("TENON_MIRROR");
    const char *url = path_in(arena, mirror ? path_in(arena, mirror, set->name) : set->home, file->name);
    Store *store = opening_add_store(opening);
    RETURN_IF_FAILED(os_make_folders(folder, &opening->error));
    context_notice(opening->context, "downloading %s", url);
    tn_status status = download(opening, url, file->name, file->bytes + PACKING_OVERHEAD, store);
    if (status == TN_OK)
        status = verify(opening, set, file, store);
    if (status != TN_OK) {
        Error cause = opening->error;
        error_clear(&opening->error);
        return error_set(&opening->error, status, "can't download %s: %s. Put the file in %s, or set --mirror", url,
                         cause.message, folder);
    }
    status = download_save(opening, store, path_in(arena, folder, file->name));
    store_close(store);
    return status;
}

tn_status find_named_set(Opening *opening, const char *name, const char **path) {
    Arena *arena = &opening->scratch;
    const NamedSet *set = NULL;
    for (int i = 0; i < COUNT_OF(named_sets); i++)
        if (is_one_of(name, named_sets[i].spellings))
            set = &named_sets[i];
    *path = set ? find_system_copy(arena, set) : NULL;
    if (!set || *path)
        return TN_OK;
    const char *cache = os_cache_folder(arena);
    if (!cache)
        return error_set(&opening->error, TN_ERROR_FILE, "there is no cache folder for %s: set XDG_CACHE_HOME", name);
    *path = arena_printf(arena, "%s/data/%s", cache, set->name);
    for (int i = 0; i < MOST_FILES && set->files[i].name; i++)
        if (os_path_kind(path_in(arena, *path, set->files[i].name)) != PATH_FILE)
            RETURN_IF_FAILED(fetch(opening, set, &set->files[i], *path));
    return TN_OK;
}
