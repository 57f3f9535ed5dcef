/* A model's folder in the cache has blobs/ETAG, snapshots/COMMIT/FILE as links to those, and refs/REVISION. */
#include "data/remote/hub.h"

#include "api/context.h"
#include "base/integer.h"
#include "base/os.h"
#include "base/text.h"
#include "data/remote/checksum.h"
#include "data/remote/download.h"
#include "data/text/strings.h"

#include <string.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum { COMMIT_LENGTH = 40, SHA256_LENGTH = 64, MAX_WORD = 200 };

struct Hub {
    Arena *arena;
    tn_context *context;
    const tn_data_options *options;
    const HubFile *files;
    const char *repository, *revision, *commit;
    const char *endpoint, *token, *folder;
    bool is_offline;
};

/* What the hub says of a file. Each is empty if it is missing, or unfit for a file's name. */
typedef struct Header {
    char commit[MAX_WORD + 1], linked_etag[MAX_WORD + 1], etag[MAX_WORD + 1];
} Header;

/* ---- Names and settings ---- */

/* Safe both in a URL and as a file's name. */
static bool is_word(const char *text) {
    size_t length = strspn(text, LETTERS_AND_DIGITS "._-");
    return length > 0 && length <= MAX_WORD && !text[length] && *text != '.';
}

static bool is_hash(const char *text, size_t length) {
    return strspn(text, "0123456789abcdef") == length && !text[length];
}

static bool parse_name(Hub *hub, const char *name) {
    char *owner = arena_printf(hub->arena, "%s", name), *at = strchr(owner, '@');
    if (at)
        *at = '\0';
    hub->revision = at ? at + 1 : "main";
    hub->repository = arena_printf(hub->arena, "%s", owner);
    char *slash = strchr(owner, '/');
    if (!slash)
        return false;
    *slash = '\0';
    hub->folder = arena_printf(hub->arena, "models--%s--%s", owner, slash + 1);
    return is_word(owner) && is_word(slash + 1) && is_word(hub->revision);
}

/* A variable's path, or else `part` in `parent`. */
static const char *place(Arena *arena, const char *variable, const char *parent, const char *part) {
    const char *path = os_environment(variable), *home = os_environment("HOME");
    if (path && home && path[0] == '~' && path[1] == '/')
        return arena_printf(arena, "%s%s", home, path + 1);
    return path || !parent ? path : arena_printf(arena, "%s/%s", parent, part);
}

static const char *first_line(Arena *arena, const char *path) {
    MappedFile file;
    char line[1024] = "";
    if (!path || os_map_file(path, &file, &(Error){0}))
        return NULL;
    memcpy(line, file.data, file.size < sizeof line ? file.size : sizeof line - 1);
    os_unmap_file(&file);
    return arena_printf(arena, "%.*s", (int)strcspn(line, " \r\n"), line);
}

static bool is_switched_on(const char *variable) {
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    const char *value = os_environment(variable);
    for (int i = 0; value && i < COUNT_OF(spellings); i++)
        if (strlen(value) == strlen(spellings[i]) && starts_ignoring_case(value, spellings[i]))
            return true;
    return false;
}

static tn_status read_settings(Hub *hub) {
    Arena *arena = hub->arena;
    const char *user = os_environment("HOME") ? os_environment("HOME") : os_environment("USERPROFILE");
    const char *home = place(arena, "HF_HOME", place(arena, "XDG_CACHE_HOME", user, ".cache"), "huggingface");
    const char *cache = place(arena, "HF_HUB_CACHE", home, "hub"), *endpoint = os_environment("HF_ENDPOINT");
    if (!cache)
        return error_set(context_error(hub->context), TN_ERROR_FILE, "there is no cache folder for %s: set HF_HOME",
                         hub->repository);
    hub->folder = arena_printf(arena, "%s/%s", cache, hub->folder);
    hub->endpoint = endpoint ? arena_printf(arena, "%.*s",
                                            (int)strlen(endpoint) - (endpoint[strlen(endpoint) - 1] == '/'), endpoint)
                             : "https://huggingface.co";
    hub->is_offline = is_switched_on("HF_HUB_OFFLINE");
    const char *token = os_environment("HF_TOKEN");
    token = token ? arena_printf(arena, "%.*s", (int)strcspn(token, " \r\n"), token)
                  : first_line(arena, place(arena, "HF_TOKEN_PATH", home, "token"));
    hub->token = token && *token ? token : NULL;
    return TN_OK;
}

static const char *url_of(const Hub *hub, const char *revision, const HubFile *file) {
    return arena_printf(hub->arena, "%s/%s/resolve/%s/%s", hub->endpoint, hub->repository, revision, file->name);
}

static const char *snapshot_path(const Hub *hub, const char *name) {
    return arena_printf(hub->arena, "%s/snapshots/%s/%s", hub->folder, hub->commit, name);
}

static const char *ref_path(const Hub *hub) {
    return arena_printf(hub->arena, "%s/refs/%s", hub->folder, hub->revision);
}

/* ---- Transfers ---- */

static void take_value(const char *line, const char *key, char value[MAX_WORD + 1]) {
    if (!starts_ignoring_case(line, key))
        return;
    const char *start = line + strlen(key) + strspn(line + strlen(key), " ");
    start += strncmp(start, "W/", 2) == 0 ? 2 : 0;
    start += *start == '"';
    size_t length = (size_t)min64((int64_t)strcspn(start, "\"\r\n"), MAX_WORD);
    memcpy(value, start, length);
    value[length] = '\0';
    if (!is_word(value))
        *value = '\0';
}

static void take_header(const char *data, size_t length, void *user) {
    Header *header = user;
    char line[256] = "";
    memcpy(line, data, length < sizeof line ? length : sizeof line - 1);
    take_value(line, "x-repo-commit:", header->commit);
    take_value(line, "x-linked-etag:", header->linked_etag);
    take_value(line, "etag:", header->etag);
}

static tn_status ask(const Hub *hub, Opening *opening, const char *revision, const HubFile *file, Header *header) {
    Request request = {url_of(hub, revision, file), file->name, hub->token, .on_header = take_header, .user = header};
    tn_status status = download_with(opening, &request, NULL);
    if (status && !*header->linked_etag)
        return status;
    error_clear(&opening->error); /* the hub has told all, whatever the store that it points to makes of a HEAD */
    if (!is_hash(header->commit, COMMIT_LENGTH) || (!*header->linked_etag && !*header->etag))
        return MALFORMED(opening, "the answer lacks the hub's X-Repo-Commit and ETag");
    return TN_OK;
}

/* The ETag of a large file is its SHA-256. */
static tn_status verify(Opening *opening, const Store *store, const char *etag) {
    if (!is_hash(etag, SHA256_LENGTH))
        return TN_OK;
    return check_sha256(opening, stream_open_store(opening, "the file", store, false), store_size(store), etag);
}

static void load_partial(const char *path, Store *store) {
    MappedFile file;
    if (os_map_file(path, &file, &(Error){0}))
        return;
    if (store_append(store, file.data, file.size, &(Error){0}))
        store_close(store);
    os_unmap_file(&file);
}

/* What came of a broken transfer is kept for the next, where a checksum can vouch for the whole. */
static tn_status transfer(Opening *opening, Request request, const char *etag, const char *blob, Store *store) {
    const char *partial = arena_printf(&opening->scratch, "%s.partial", blob);
    load_partial(partial, store);
    int64_t before = store_size(store);
    request.resumes = before > 0;
    tn_status status = download_with(opening, &request, store);
    if (status == TN_ERROR_FILE && before > 0 && store_size(store) == before) {
        /* The server may not serve parts. */
        error_clear(&opening->error);
        store_close(store);
        status = download_with(opening, &request, store);
    }
    if (status) {
        Error cause = opening->error;
        error_clear(&opening->error);
        if (status != TN_ERROR_FORMAT && is_hash(etag, SHA256_LENGTH) && store_size(store) > before)
            download_save(opening, store, partial);
        opening->error = cause;
        return status;
    }
    if (!verify(opening, store, etag))
        download_save(opening, store, blob);
    if (opening->error.status != TN_ERROR_FILE)
        os_remove(partial);
    return opening->error.status;
}

static tn_status fetch(const Hub *hub, Opening *opening, const HubFile *file, Store *store) {
    Header header = {0};
    RETURN_IF_FAILED(ask(hub, opening, hub->commit, file, &header));
    const char *etag = *header.linked_etag ? header.linked_etag : header.etag, *path = snapshot_path(hub, file->name);
    const char *blob = arena_printf(hub->arena, "%s/blobs/%s", hub->folder, etag);
    RETURN_IF_FAILED(os_make_folders(arena_printf(hub->arena, "%s/blobs", hub->folder), &opening->error));
    if (os_path_kind(blob) != PATH_FILE) {
        context_notice(hub->context, "downloading %s of %s", file->name, hub->repository);
        Request request = {url_of(hub, hub->commit, file), file->name, hub->token, .most_bytes = file->most_bytes};
        RETURN_IF_FAILED(transfer(opening, request, etag, blob, store));
    }
    RETURN_IF_FAILED(os_make_folders(snapshot_path(hub, "."), &opening->error));
    if (os_make_link(path, arena_printf(hub->arena, "../../blobs/%s", etag)) || os_path_kind(path) == PATH_FILE)
        return TN_OK;
    return os_copy_file(blob, path, &opening->error);
}

/* ---- Finding files ---- */

static void fail(const Hub *hub, const HubFile *file, const Error *cause) {
    Text urls = {.arena = hub->arena};
    for (const HubFile *each = hub->files; each->name; each++)
        text_printf(&urls, "%s%s", each == hub->files ? "" : " and ", url_of(hub, hub->revision, each));
    bool is_denied = strstr(cause->message, ": 401") || strstr(cause->message, ": 403");
    error_set(context_error(hub->context), cause->status,
              "can't get %s of %s: %s.%s Download %s into a folder, and give that folder in place of the name; or run "
              "`hf download %s` where there is a network, and copy the folder that it fills to %s",
              file->name, hub->repository, cause->message,
              is_denied ? " Check the name; a private or gated model needs HF_TOKEN." : "", text_string(&urls),
              hub->repository, hub->folder);
}

static const Error OFFLINE = {TN_ERROR_FILE, "it isn't in the cache, and HF_HUB_OFFLINE is set"};

/* The first file that the cache lacks of the commit that it has for the revision; NULL if it has all. */
static const HubFile *use_cached_commit(Hub *hub) {
    hub->commit = first_line(hub->arena, ref_path(hub));
    if (!hub->commit || !is_hash(hub->commit, COMMIT_LENGTH))
        return hub->files;
    const HubFile *file = hub->files;
    while (file->name && os_path_kind(snapshot_path(hub, file->name)) == PATH_FILE)
        file++;
    return file->name ? file : NULL;
}

static void choose_commit(Hub *hub) {
    Opening opening = {.context = hub->context, .options = hub->options};
    Header header = {0};
    if (!hub->is_offline && !ask(hub, &opening, hub->revision, hub->files, &header)) {
        hub->commit = arena_printf(hub->arena, "%s", header.commit);
        return;
    }
    const HubFile *missing = use_cached_commit(hub);
    if (missing)
        fail(hub, missing, hub->is_offline ? &OFFLINE : &opening.error);
    else if (!hub->is_offline)
        context_notice(hub->context, "using the cached %s, as the hub can't be asked: %s", hub->repository,
                       opening.error.message);
}

Hub *hub_open(Arena *arena, tn_context *context, const char *name, const HubFile *files,
              const tn_data_options *options) {
    Hub *hub =
        arena_copy(arena, &(Hub){.arena = arena, .context = context, .options = options, .files = files}, sizeof *hub);
    if (!parse_name(hub, name))
        error_set(context_error(context), TN_ERROR_ARGUMENT,
                  "'%.300s' is no file or folder, nor a name on the hub, which is OWNER/NAME or OWNER/NAME@REVISION",
                  name);
    else if (!read_settings(hub) && is_hash(hub->revision, COMMIT_LENGTH))
        hub->commit = hub->revision;
    else if (!tn_error(context))
        choose_commit(hub);
    return tn_error(context) ? NULL : hub;
}

const char *hub_file(Hub *hub, const HubFile *file) {
    const char *path = snapshot_path(hub, file->name);
    if (os_path_kind(path) == PATH_FILE)
        return path;
    Opening opening = {.context = hub->context, .options = hub->options, .scratch.escape = hub->arena->escape};
    Store store = {0};
    tn_status status = hub->is_offline ? OFFLINE.status : fetch(hub, &opening, file, &store);
    store_close(&store);
    arena_free(&opening.scratch);
    if (status)
        fail(hub, file, hub->is_offline ? &OFFLINE : &opening.error);
    return status ? NULL : path;
}

/* A cache that can't be written still serves. */
void hub_note_revision(Hub *hub) {
    const char *noted = first_line(hub->arena, ref_path(hub));
    Error ignored = {0};
    if (hub->commit != hub->revision && (!noted || strcmp(noted, hub->commit) != 0) &&
        !os_make_folders(arena_printf(hub->arena, "%s/refs", hub->folder), &ignored))
        os_write_file(ref_path(hub), hub->commit, COMMIT_LENGTH, &ignored);
}
