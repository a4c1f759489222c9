/* Vulkan's declarations, and the helpers that need nothing else. */
#pragma once
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include "vulkan.h"

#define EXPORT __attribute__((visibility("default")))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define MILLISECOND_NS 1000000ll
#define SECOND_NS 1000000000ll
#define WORD_BYTES sizeof(uint64_t) /* of a stamp, a slot or the journal */

/* For plain fields that other threads or processes share. */
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define ADD(field, amount) __atomic_add_fetch(&(field), amount, __ATOMIC_ACQ_REL)

/* Kernel names come from this hash, so it must never change. */
uint64_t hash_bytes(uint64_t seed, const void *data, size_t bytes);

static inline bool has_name(const char *const *names, uint32_t count, const char *name) {
    while (count && strcmp(names[count - 1], name)) count--;
    return count;
}
