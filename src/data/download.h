/* HTTP and HTTPS, through a libcurl that is loaded when first needed. */
#ifndef TENON_DATA_DOWNLOAD_H
#define TENON_DATA_DOWNLOAD_H

#include "data/source.h"

/* Appends what `url` holds to `store`, and fails past `most_bytes`. Progress goes to the options' handler. */
tn_status download(Opening *opening, const char *url, const char *name, int64_t most_bytes, Store *store);

#endif
