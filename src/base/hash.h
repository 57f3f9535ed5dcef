/* 64-bit hashing for tables, cache keys and seeded random numbers. Not for resisting an attacker. */
#ifndef TENON_BASE_HASH_H
#define TENON_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Folds `value` into `hash`, with SplitMix64's finaliser. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
    uint64_t z = hash * 0x2545f4914f6cdd1dULL + value + 0x9e3779b97f4a7c15ULL;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
    return z ^ (z >> 31);
}

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
    const unsigned char *next = data;
    for (size_t left = bytes; left > 0;) {
        uint64_t word = 0;
        size_t taken = left < sizeof word ? left : sizeof word;
        memcpy(&word, next, taken);
        hash = hash_mix(hash, word);
        next += taken;
        left -= taken;
    }
    return hash_mix(hash, bytes);
}

static inline uint64_t hash_string(uint64_t hash, const char *string) {
    return hash_bytes(hash, string, strlen(string));
}

#endif
