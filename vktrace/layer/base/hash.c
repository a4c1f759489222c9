/* The hash of shader code, texts and keys. */
#include "base/base.h"

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 32) * 0x9E3779B97F4A7C15u;
    return value ^ value >> 29;
}

uint64_t hash_bytes(uint64_t seed, const void *data, size_t bytes) {
    uint64_t hash = mix(seed + bytes + 1);
    for (size_t at = 0; at < bytes; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, LESSER(bytes - at, 8));
        hash = mix(mix(hash ^ word) + 1);
    }
    return hash;
}
