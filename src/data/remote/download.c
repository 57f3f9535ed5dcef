#include "data/remote/download.h"

#include "base/integer.h"
#include "base/os.h"

enum { CHUNK_BYTES = 1 << 16 };

#ifdef TN_HAVE_CURL
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

enum { CONNECT_SECONDS = 30, STALL_SECONDS = 60, MOST_REDIRECTS = 8 };

/* Linking libcurl would load some thirty libraries at every start. */
typedef struct Curl {
    CURL *(*create)(void);
    CURLcode (*set)(CURL *, CURLoption, ...);
    CURLcode (*perform)(CURL *);
    void (*destroy)(CURL *);
    const char *(*describe)(CURLcode);
} Curl;

typedef struct Transfer {
    Opening *opening;
    const Request *request;
    Store *store;
    int64_t resumed_at;
} Transfer;

static bool load_curl(Curl *curl) {
    static const char *const names[] = {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.4.dylib", "libcurl-4.dll",
                                        "libcurl.dll"};
    void *library = NULL;
    for (int i = 0; i < COUNT_OF(names) && !library; i++)
        library = os_load_library(names[i]);
    if (!library)
        return false;
    curl->create = (CURL * (*)(void)) os_library_function(library, "curl_easy_init");
    curl->set = (CURLcode(*)(CURL *, CURLoption, ...))os_library_function(library, "curl_easy_setopt");
    curl->perform = (CURLcode(*)(CURL *))os_library_function(library, "curl_easy_perform");
    curl->destroy = (void (*)(CURL *))os_library_function(library, "curl_easy_cleanup");
    curl->describe = (const char *(*)(CURLcode))os_library_function(library, "curl_easy_strerror");
    return curl->create && curl->set && curl->perform && curl->destroy && curl->describe;
}

static size_t on_data(char *data, size_t size, size_t count, void *argument) {
    Transfer *transfer = argument;
    Error *error = &transfer->opening->error;
    if (store_size(transfer->store) + (int64_t)(size * count) > transfer->request->most_bytes)
        error_set(error, TN_ERROR_FORMAT, "it is over %lld bytes, more than it should be",
                  (long long)transfer->request->most_bytes);
    return error->status == TN_OK && store_append(transfer->store, data, size * count, error) == TN_OK ? count : 0;
}

static int on_progress(void *argument, curl_off_t total, curl_off_t done, curl_off_t to_send, curl_off_t sent) {
    (void)to_send, (void)sent;
    const Transfer *transfer = argument;
    const tn_data_options *options = transfer->opening->options;
    int64_t before = transfer->resumed_at;
    if (!options->on_download || !transfer->store ||
        options->on_download(transfer->request->name, before + done, total ? before + total : 0, options->user))
        return 0;
    error_set(&transfer->opening->error, TN_ERROR_INTERRUPTED, "it was stopped");
    return 1;
}

static size_t on_header(char *line, size_t size, size_t count, void *argument) {
    const Request *request = ((const Transfer *)argument)->request;
    if (request->on_header)
        request->on_header(line, size * count, request->user);
    return size * count;
}

static void configure(const Curl *curl, CURL *handle, Transfer *transfer) {
    curl->set(handle, CURLOPT_USERAGENT, "tenon/" TN_VERSION);
    curl->set(handle, CURLOPT_NOSIGNAL, 1L);
    curl->set(handle, CURLOPT_FAILONERROR, 1L);
    curl->set(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl->set(handle, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
#if LIBCURL_VERSION_NUM >= 0x075500
    curl->set(handle, CURLOPT_PROTOCOLS_STR, "http,https,file");
#else
    curl->set(handle, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS | CURLPROTO_FILE));
#endif
    curl->set(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl->set(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl->set(handle, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl->set(handle, CURLOPT_WRITEFUNCTION, on_data);
    curl->set(handle, CURLOPT_WRITEDATA, transfer);
    curl->set(handle, CURLOPT_NOPROGRESS, 0L);
    curl->set(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl->set(handle, CURLOPT_XFERINFODATA, transfer);
    curl->set(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl->set(handle, CURLOPT_HEADERDATA, transfer);
    curl->set(handle, CURLOPT_NOBODY, (long)!transfer->store);
    curl->set(handle, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)transfer->resumed_at);
    if (transfer->request->token) {
        curl->set(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl->set(handle, CURLOPT_XOAUTH2_BEARER, transfer->request->token);
    }
}

tn_status download_with(Opening *opening, const Request *request, Store *store) {
    Curl curl;
    if (!load_curl(&curl))
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "libcurl is not installed");
    CURL *handle = curl.create();
    if (!handle)
        return error_out_of_memory(&opening->error);
    Transfer transfer = {opening, request, store, request->resumes ? store_size(store) : 0};
    char cause[CURL_ERROR_SIZE] = "";
    configure(&curl, handle, &transfer);
    curl.set(handle, CURLOPT_URL, request->url);
    curl.set(handle, CURLOPT_ERRORBUFFER, cause);
    CURLcode result = curl.perform(handle);
    curl.destroy(handle);
    if (result != CURLE_OK)
        error_set(&opening->error, TN_ERROR_FILE, "%s", *cause ? cause : curl.describe(result));
    return opening->error.status;
}

#else
tn_status download_with(Opening *opening, const Request *request, Store *store) {
    (void)request, (void)store;
    return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "this Tenon was built without libcurl");
}
#endif

tn_status download(Opening *opening, const char *url, const char *name, int64_t most_bytes, Store *store) {
    return download_with(opening, &(Request){.url = url, .name = name, .most_bytes = most_bytes}, store);
}

tn_status download_save(Opening *opening, const Store *store, const char *path) {
    unsigned char *chunk = arena_alloc(&opening->scratch, CHUNK_BYTES, 1);
    AtomicFile *file = atomic_file_open(path, &opening->error);
    if (!file)
        return TN_ERROR_FILE;
    for (int64_t offset = 0; offset < store_size(store); offset += CHUNK_BYTES) {
        size_t bytes = (size_t)min64(CHUNK_BYTES, store_size(store) - offset);
        if (span_read((Span){store, 0}, offset, chunk, bytes, &opening->error) != TN_OK) {
            atomic_file_discard(file);
            return TN_ERROR_FILE;
        }
        atomic_file_write(file, chunk, bytes);
    }
    return atomic_file_commit(file, &opening->error);
}
