/* Memory, vectors, structure chains, and the table from handles to the layer's state. */
#pragma once
#include "capture/capture.h"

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

/* chain.c */
size_t structure_size(VkStructureType type);
const void *chain_find(const void *chain, VkStructureType type);
void *chain_edit(const void **chain, VkStructureType type, Scratch *scratch);
LoaderInfo *loader_info(const void *chain, VkStructureType type, int function);

/* handles.c: the layer's state for each Vulkan object. Lookups take no lock. */
#define KEY(handle) ((uint64_t)(uintptr_t)(handle))
typedef void (*Release)(void *state); /* NULL if there is nothing to release */
bool handle_add(const void *owner, VkObjectType type, uint64_t key, void *state, Release release);
void *handle_find(const void *owner, VkObjectType type, uint64_t key);
void *handle_take(const void *owner, VkObjectType type, uint64_t key);
void handle_drop(const void *owner, VkObjectType type, uint64_t key);
void handle_drop_all(const void *owner);
/* Adds the state, unless it is NULL, and releases it if that fails. */
void keep_state(const void *owner, VkObjectType type, uint64_t key, void *state, Release release);
extern Lock handles_lock;
