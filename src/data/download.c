#include "data/download.h"

#ifdef TN_HAVE_CURL
#include "base/integer.h"
#include "base/os.h"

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
    const char *name;
    Store *store;
    int64_t most_bytes;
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
    if (store_size(transfer->store) + (int64_t)(size * count) > transfer->most_bytes)
        error_set(error, TN_ERROR_FORMAT, "it is over %lld bytes, more than it should be",
                  (long long)transfer->most_bytes);
    return error->status == TN_OK && store_append(transfer->store, data, size * count, error) == TN_OK ? count : 0;
}

static int on_progress(void *argument, curl_off_t total, curl_off_t done, curl_off_t to_send, curl_off_t sent) {
    (void)to_send, (void)sent;
    const Transfer *transfer = argument;
    const tn_data_options *options = transfer->opening->options;
    if (!options->on_download || options->on_download(transfer->name, done, total, options->user))
        return 0;
    error_set(&transfer->opening->error, TN_ERROR_INTERRUPTED, "it was stopped");
    return 1;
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
}

tn_status download(Opening *opening, const char *url, const char *name, int64_t most_bytes, Store *store) {
    Curl curl;
    if (!load_curl(&curl))
        return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "libcurl is not installed");
    CURL *handle = curl.create();
    if (!handle)
        return error_out_of_memory(&opening->error);
    Transfer transfer = {opening, name, store, most_bytes};
    char cause[CURL_ERROR_SIZE] = "";
    configure(&curl, handle, &transfer);
    curl.set(handle, CURLOPT_URL, url);
    curl.set(handle, CURLOPT_ERRORBUFFER, cause);
    CURLcode result = curl.perform(handle);
    curl.destroy(handle);
    if (result != CURLE_OK)
        error_set(&opening->error, TN_ERROR_FILE, "%s", *cause ? cause : curl.describe(result));
    return opening->error.status;
}

#else
tn_status download(Opening *opening, const char *url, const char *name, int64_t most_bytes, Store *store) {
    (void)url, (void)name, (void)most_bytes, (void)store;
    return error_set(&opening->error, TN_ERROR_UNSUPPORTED, "this Tenon was built without libcurl");
}
#endif
