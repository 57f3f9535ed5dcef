/* SHA-256, for checking downloads. */
#ifndef TENON_DATA_SHA256_H
#define TENON_DATA_SHA256_H

#include <stddef.h>
#include <stdint.h>

typedef struct Sha256 {
    uint32_t state[8], constants[64];
    unsigned char block[64];
    uint64_t length;
} Sha256;

typedef struct Digest {
    char hex[65];
} Digest;

void sha256_start(Sha256 *hash);
void sha256_add(Sha256 *hash, const void *data, size_t bytes);
Digest sha256_finish(Sha256 *hash);

#endif
