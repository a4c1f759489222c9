/* Queries and device memory, lent in chunks of large slabs. */
#pragma once
#include "device/bus.h"
#include "device/device.h"

/* Besides the ValueKinds, there is host-visible memory that device-side copies land in. */
enum { STORE_LANDING = VALUE_KINDS, STORE_KINDS };
static inline bool is_query(int kind) {
    return kind == VALUE_KIND_STAMP || kind == VALUE_KIND_DISPATCH_STATISTIC ||
           kind == VALUE_KIND_DRAW_STATISTIC;
}
#define EACH_QUERY_KIND(kind) \
    for (int kind = 0; kind < VALUE_KINDS; kind++) \
        if (is_query(kind))
#define EACH_SLOT_KIND(kind) \
    for (int kind = 0; kind < VALUE_KINDS; kind++) \
        if (!is_query(kind))

/* A lean slot is a column of a sheet: a start, and below it a word in each of its rows of ends.
   A strip is the neighbours that share each row's cache line, and so are read together. */
#define LEAN_SHEET_SLOTS LEAN_ROW_WORDS
#define LEAN_SLOT_WORDS (1 + LEAN_ROWS)
#define LEAN_STRIP_SLOTS (BUS_LINE_BYTES / sizeof(uint64_t))
#define LEAN_SHEET_STRIPS (LEAN_SHEET_SLOTS / LEAN_STRIP_SLOTS)

typedef struct Slab {
    struct Slab *next;
    VkQueryPool pool;
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkDeviceAddress address;
    uint64_t *mapped;
    void *imported; /* the layer's own allocation behind `memory`, if there is one */
    /* For slots: where the host reads them fastest. That is a copy, or else the slab itself. */
    const struct Slab *mirror;
    uint8_t *strip_rows; /* for lean slots: how many rows of ends each strip uses */
} Slab;
typedef struct Chunk {
    struct Chunk *next;
    const Slab *slab;
    uint32_t first;
} Chunk;
typedef struct {
    Chunk *first, *last;
} FreeChunks;
/* Neighbouring queries, lean slots or 64-bit words. Padding is reset but never read. */
typedef struct {
    const Slab *slab;
    uint32_t first, count, padding;
} Run;
typedef struct {
    VECTOR(Run) runs;
    Chunk *chunks;
    FreeChunks *home; /* where they came from */
    uint32_t room, count;
} Space;
typedef struct Store {
    Lock lock;
    Slab *slabs;
    uint64_t slab_bytes;   /* that a driver keeps in a file */
    size_t in_place_bytes; /* the most of one recording's slots that the host reads uncopied */
    FreeChunks free_chunks[VALUE_KINDS];
} Store;

#define MOST_VALUES_PER_QUERY 2
extern const uint32_t VALUES_PER_QUERY[VALUE_KINDS];
bool space_take(Device *device, int kind, Space *space, uint32_t count, uint32_t padding, Run *got);
uint32_t chunk_size(int kind);
bool space_add_run(Space *space, Run run);
bool space_take_landing(Device *device, FreeChunks *home, Space *space, uint32_t words);
void space_release(Device *device, Space *space);
/* Timestamps and words that shaders can reach, for the caller alone. NULL on failure. */
const Slab *store_add_slab(Device *device, uint32_t stamps, uint32_t words);
VkCommandBuffer new_own_buffer(const Device *device, VkCommandPool pool);
const Slab *store_reserve(Device *device, int kind); /* adds a slab early; NULL on failure */
void store_destroy(Device *device);
