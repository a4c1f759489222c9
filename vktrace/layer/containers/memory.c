/* Memory. Running out of it stops the capture, and never the program. */
#include "containers/containers.h"

void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) capture_stop(STOP_REASON_HOST_MEMORY, 0);
    return memory;
}

static _Alignas(16) char reserve[1 << 20];

void *allocate_essential(size_t bytes) {
    static size_t used_bytes;
    void *memory = allocate(bytes);
    if (memory) return memory;
    size_t rounded = (bytes + 15) & ~(size_t)15, end = ADD(used_bytes, rounded);
    return end <= sizeof reserve ? reserve + end - rounded : NULL;
}

void free_essential(void *memory) {
    if ((uintptr_t)memory - (uintptr_t)reserve >= sizeof reserve) free(memory);
}

void *grow(void *items, size_t *capacity, size_t needed, size_t item_bytes) {
    size_t larger = GREATER(GREATER(needed, 4), *capacity * 2);
    void *moved = realloc(items, larger * item_bytes);
    if (!moved) {
        capture_stop(STOP_REASON_HOST_MEMORY, 0);
        return items;
    }
    *capacity = larger;
    return moved;
}

void *scratch_copy(Scratch *scratch, const void *source, size_t bytes, size_t extra_bytes) {
    void *copy = RESERVE(*scratch, 1) ? allocate(bytes + extra_bytes) : NULL;
    if (!copy) return NULL;
    if (bytes) memcpy(copy, source, bytes);
    return scratch->items[scratch->count++] = copy;
}

void scratch_free(Scratch *scratch) {
    EACH(block, *scratch) free(*block);
    free(scratch->items);
}
