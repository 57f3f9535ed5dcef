#include "data/sha256.h"

#include "data/stream.h"

#include <math.h>
#include <stdio.h>

static bool is_prime(int number) {
    for (int divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return true;
}

static uint32_t fraction_bits(double value) {
    return (uint32_t)ldexp(value - floor(value), 32);
}

/* The standard defines its constants by the roots of the first primes. */
void sha256_start(Sha256 *hash) {
    hash->length = 0;
    for (int number = 2, count = 0; count < 64; number++) {
        if (!is_prime(number))
            continue;
        if (count < 8)
            hash->state[count] = fraction_bits(sqrt(number));
        hash->constants[count++] = fraction_bits(cbrt(number));
    }
}

static uint32_t rotate(uint32_t x, int bits) {
    return x >> bits | x << (32 - bits);
}

static void compress(Sha256 *hash) {
    uint32_t w[64], *state = hash->state;
    for (size_t i = 0; i < 16; i++)
        w[i] = (uint32_t)big_endian(hash->block + 4 * i, 4);
    for (int i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        uint32_t first =
            h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + hash->constants[i] + w[i];
        uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first;
        d = c, c = b, b = a, a = first + second;
    }
    const uint32_t mixed[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++)
        state[i] += mixed[i];
}

void sha256_add(Sha256 *hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) {
        hash->block[hash->length++ % 64] = ((const unsigned char *)data)[i];
        if (hash->length % 64 == 0)
            compress(hash);
    }
}

Digest sha256_finish(Sha256 *hash) {
    uint64_t bits = 8 * hash->length;
    sha256_add(hash, "\x80", 1);
    while (hash->length % 64 != 56)
        sha256_add(hash, "", 1);
    for (int shift = 56; shift >= 0; shift -= 8)
        sha256_add(hash, &(unsigned char){(unsigned char)(bits >> shift)}, 1);
    Digest digest;
    for (size_t i = 0; i < 8; i++)
        snprintf(digest.hex + 8 * i, 9, "%08x", (unsigned)hash->state[i]);
    return digest;
}
