/* Containers and helpers that know nothing of tracing. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define VK_NO_PROTOTYPES
#include "vulkan.h"

#define EXPORT __attribute__((visibility("default")))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define MILLISECOND_NS 1000000ll
#define SECOND_NS 1000000000ll

/* For plain fields that other threads or processes share. */
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define ADD(field, amount) __atomic_add_fetch(&(field), amount, __ATOMIC_ACQ_REL)

static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* Both stop the capture when memory runs out, so callers need only keep the program going. */
void *allocate(size_t bytes);
void *grow(void *items, size_t *capacity, size_t needed, size_t item_bytes);
/* Falls back on a reserve, for the state that keeps rewritten kernels safe and counts exact
   after tracing has stopped. */
void *allocate_essential(size_t bytes);
void free_essential(void *memory);

/* `head` stays 0 unless the vector is used as a queue, with DROP_FIRST. */
#define VECTOR(Type) \
    struct { \
        Type *items; \
        size_t count, capacity, head; \
    }
#define FITS(v, extra) ((v).count + (extra) <= (v).capacity)
#define RESERVE(v, extra) \
    (FITS(v, extra) || \
     ((v).items = grow((v).items, &(v).capacity, (v).count + (extra), sizeof *(v).items), \
      FITS(v, extra)))
#define APPEND(v, ...) (RESERVE(v, 1) ? ((v).items[(v).count++] = (__VA_ARGS__), true) : false)
#define EACH(item, v) \
    for (__typeof__(&*(v).items) item = (v).count ? (v).items + (v).head : NULL; \
         item && item < (v).items + (v).count; item++)
#define DROP_FIRST(v) \
    do { \
        if (++(v).head * 2 < (v).count) break; \
        memmove((v).items, (v).items + (v).head, ((v).count - (v).head) * sizeof *(v).items); \
        (v).count -= (v).head; \
        (v).head = 0; \
    } while (0)

/* Memory that lasts for one Vulkan call. */
typedef VECTOR(void *) Scratch;
void *scratch_copy(Scratch *scratch, const void *source, size_t bytes, size_t extra_bytes);
void scratch_free(Scratch *scratch);

/* Kernel names come from this hash, so it must never change. */
uint64_t hash_bytes(uint64_t seed, const void *data, size_t bytes);

/* chain.c */
size_t structure_size(VkStructureType type);
const void *chain_find(const void *chain, VkStructureType type);
void *chain_edit(const void **chain, VkStructureType type, Scratch *scratch);
LoaderInfo *loader_info(const void *chain, VkStructureType type, int function);

/* handles.c: the layer's state for each Vulkan object. Lookups take no lock. */
#define KEY(handle) ((uint64_t)(uintptr_t)(handle))
bool handle_add(const void *owner, VkObjectType type, uint64_t key, void *state);
void *handle_find(const void *owner, VkObjectType type, uint64_t key);
void *handle_take(const void *owner, VkObjectType type, uint64_t key);
void handle_take_all(const void *owner, void (*release)(VkObjectType type, void *state));
extern pthread_mutex_t handles_lock;
