#include "data/remote/checksum.h"

#ifdef TN_HAVE_CRYPTO
#include "data/text/strings.h"

#include <openssl/evp.h>
#include <stdio.h>

enum { CHUNK_BYTES = 1 << 16 };

tn_status check_sha256(Opening *opening, Stream *stream, int64_t most_bytes, const char *expected) {
    unsigned char *chunk = arena_alloc(&opening->scratch, CHUNK_BYTES, 1), digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    tn_status status = TN_OK;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool hashed = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    for (size_t bytes = CHUNK_BYTES; hashed && bytes > 0 && most_bytes >= 0; most_bytes -= (int64_t)bytes) {
        status = stream_read_some(stream, chunk, &bytes);
        hashed = status == TN_OK && EVP_DigestUpdate(hash, chunk, bytes);
    }
    hashed = hashed && EVP_DigestFinal_ex(hash, digest, &length);
    EVP_MD_CTX_free(hash);
    if (!hashed)
        return status ? status : error_set(&opening->error, TN_ERROR_UNSUPPORTED, "OpenSSL gives no SHA-256");
    char hex[2 * sizeof digest + 1] = "";
    for (size_t i = 0; i < length; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    return most_bytes >= 0 && same_ignoring_case(hex, expected) ? TN_OK : MALFORMED(opening, "its checksum is wrong");
}

#else
tn_status check_sha256(Opening *opening, Stream *stream, int64_t most_bytes, const char *expected) {
    (void)stream, (void)most_bytes, (void)expected;
    return error_built_without(&opening->error, "OpenSSL");
}
#endif
