/* HTTP and HTTPS, through a libcurl that is loaded when first needed. */
#ifndef TENON_DATA_REMOTE_DOWNLOAD_H
#define TENON_DATA_REMOTE_DOWNLOAD_H

#include "data/source/source.h"

/* Appends what `url` holds to `store`, and fails past `most_bytes`. Progress goes to the options' handler. */
tn_status download(Opening *opening, const char *url, const char *name, int64_t most_bytes, Store *store);

typedef struct Request {
    const char *url, *name;
    const char *token; /* or NULL; it doesn't follow a redirect to another host */
    int64_t most_bytes;
    bool resumes; /* the store has the start of the file already */
    /* Told of each line of each response's header. */
    void (*on_header)(const char *line, size_t length, void *user);
    void *user;
} Request;

/* The same, with more options. Without a store, only the header is asked for. */
tn_status download_with(Opening *opening, const Request *request, Store *store);
/* Writes what was downloaded to a file, atomically. */
tn_status download_save(Opening *opening, const Store *store, const char *path);

#endif
