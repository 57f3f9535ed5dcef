/* Integers of 1, 2, 4, 8, 16 or 32 bits, packed from the low bits of each byte up. */
#ifndef TENON_BASE_BITS_H
#define TENON_BASE_BITS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline int64_t bits_get(const void *packed, int64_t index, int bits, bool is_signed) {
    int64_t value = 0, range = (int64_t)1 << bits;
    memcpy(&value, (const char *)packed + index * bits / 8, (size_t)(bits + 7) / 8);
    value = value >> index * bits % 8 & (range - 1);
    return is_signed && value >= range / 2 ? value - range : value;
}

/* The place must hold zeros. */
static inline void bits_put(void *packed, int64_t index, int bits, int64_t value) {
    unsigned char *place = (unsigned char *)packed + index * bits / 8;
    if (bits < 8)
        *place |= (unsigned char)((value & ((1 << bits) - 1)) << index * bits % 8);
    else
        memcpy(place, &value, (size_t)bits / 8);
}

#endif
