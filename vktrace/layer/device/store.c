/* Lends queries and device memory in chunks. Slabs are made on demand and kept for reuse. */
#include "device/store.h"

#include <errno.h>

#define LARGEST_SLOT_WORDS (SLOT_HEADER_WORDS + (SLOT_SAMPLE_WORDS << SLOT_MAX_SAMPLE_BITS))
#define IMPORTED_HANDLE VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
#define IMPORT_ALIGNMENT_BYTES 4096 /* lavapipe's, on every processor */

const uint32_t VALUES_PER_QUERY[VALUE_KINDS] = {
    [VALUE_KIND_STAMP] = 1,
    [VALUE_KIND_DISPATCH_STATISTIC] = 1,
    [VALUE_KIND_DRAW_STATISTIC] = 2,
    [VALUE_KIND_SLOT] = 1,
    [VALUE_KIND_LEAN_SLOT] = LEAN_ENTRY_WORDS,
};

static const struct {
    uint32_t chunk_size, chunks_per_slab;
    VkQueryPipelineStatisticFlags statistics;
} SHAPES[STORE_KINDS] = {
    [VALUE_KIND_STAMP] = {64, 64, 0},
    [VALUE_KIND_DISPATCH_STATISTIC] = {64, 64,
                                       VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT},
    [VALUE_KIND_DRAW_STATISTIC] = {64, 64,
                                   VK_QUERY_PIPELINE_STATISTIC_VERTEX_SHADER_INVOCATIONS_BIT |
                                       VK_QUERY_PIPELINE_STATISTIC_FRAGMENT_SHADER_INVOCATIONS_BIT},
    [VALUE_KIND_SLOT] = {2 * LARGEST_SLOT_WORDS, 64, 0},
    [VALUE_KIND_LEAN_SLOT] = {LEAN_SHEET_SLOTS, 64, 0}, /* a chunk is one sheet */
    [STORE_LANDING] = {128, 1024, 0},
};

uint32_t chunk_size(int kind) { return SHAPES[kind].chunk_size; }

static Slab *new_slab(Device *device, uint32_t chunk_count) {
    Slab *slab = allocate(sizeof *slab + chunk_count * (sizeof(Chunk) + LEAN_SHEET_STRIPS));
    if (!slab) return NULL;
    slab->strip_rows = (uint8_t *)((Chunk *)(slab + 1) + chunk_count);
    slab->next = device->store->slabs;
    return device->store->slabs = slab;
}

static uint32_t memory_type(const Device *device, uint32_t allowed, VkMemoryPropertyFlags needed) {
    for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++)
        if (allowed >> i & 1 && (device->memory.memoryTypes[i].propertyFlags & needed) == needed)
            return i;
    return NO_INDEX;
}

/* Lavapipe grows one file for all its memory, through a descriptor that the program may have closed
   or reused by then. Memory that it imports does not touch that file. */
static bool imports_memory(const Device *device) {
    return device->quirks & QUIRK_MEMORY_IN_FILE && device->abilities & ABILITY_HOST_MEMORY;
}

/* Stops the capture where the driver's growing file would end the program with SIGXFSZ. */
static bool may_allocate(Device *device, VkDeviceSize bytes) {
    if (!(device->quirks & QUIRK_MEMORY_IN_FILE) || imports_memory(device)) return true;
    bool fits = device->store->slab_bytes + bytes <= file_limit_bytes() / 4;
    if (fits) device->store->slab_bytes += bytes;
    else capture_stop(STOP_REASON_DISK, EFBIG);
    return fits;
}

/* All of it can be mapped. Slots are best near the shaders, though there may be little such room,
   and copies are best in the host's cache. Returns the memory's properties, or 0 on failure. */
static VkMemoryPropertyFlags allocate_memory(Device *device, Slab *slab, VkMemoryRequirements needs,
                                             bool for_shaders) {
    VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkMemoryPropertyFlags choices[] = {mappable | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                                       mappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, mappable};
    VkImportMemoryHostPointerInfoEXT import = {
        VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, .handleType = IMPORTED_HANDLE};
    if (imports_memory(device)) {
        needs.size += -needs.size % IMPORT_ALIGNMENT_BYTES;
        import.pHostPointer = slab->imported = aligned_alloc(IMPORT_ALIGNMENT_BYTES, needs.size);
        if (!slab->imported) return 0;
    }
    const void *chain = slab->imported ? &import : NULL;
    VkMemoryAllocateFlagsInfo addressed = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, chain,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    uint32_t untried = needs.memoryTypeBits;
    for (size_t i = for_shaders ? 0 : 1; i < LENGTH(choices); i++) {
        uint32_t type = memory_type(device, untried, choices[i]);
        if (type == NO_INDEX) continue;
        untried &= ~(1u << type);
        VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     for_shaders ? &addressed : chain, needs.size, type};
        VkDeviceMemory memory;
        if (device->next.AllocateMemory(device->handle, &info, NULL, &memory)) continue;
        slab->memory = memory;
        return device->memory.memoryTypes[type].propertyFlags;
    }
    return 0;
}

static bool create_memory(Device *device, Slab *slab, uint32_t words, bool for_shaders) {
    VkExternalMemoryBufferCreateInfo external = {
        VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = IMPORTED_HANDLE};
    VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, imports_memory(device) ? &external : NULL,
        .size = words * sizeof(uint64_t), .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    if (for_shaders)
        info.usage |= VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                      VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    VkBuffer buffer;
    if (device->next.CreateBuffer(device->handle, &info, NULL, &buffer)) return false;
    slab->buffer = buffer;

    VkMemoryRequirements needs;
    device->next.GetBufferMemoryRequirements(device->handle, buffer, &needs);
    if (!may_allocate(device, needs.size)) return false;
    VkMemoryPropertyFlags properties = allocate_memory(device, slab, needs, for_shaders);
    if (!properties || device->next.BindBufferMemory(device->handle, buffer, slab->memory, 0) ||
        device->next.MapMemory(device->handle, slab->memory, 0, VK_WHOLE_SIZE, 0,
                               (void **)&slab->mapped))
        return false;
    if (!for_shaders) return true;
    VkBufferDeviceAddressInfo which = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, buffer};
    slab->address = device->next.GetBufferDeviceAddress(device->handle, &which);

    /* A CPU device that is made to take a GPU's route takes all of it. */
    bool plays_gpu = device->on_cpu && device->reads_on_host;
    slab->mirror = slab;
    if (properties & VK_MEMORY_PROPERTY_HOST_CACHED_BIT && !plays_gpu) return true;
    Slab *mirror = new_slab(device, 0);
    slab->mirror = mirror;
    return mirror && create_memory(device, mirror, words, false);
}

static bool create_pool(Device *device, Slab *slab, uint32_t queries,
                        VkQueryPipelineStatisticFlags statistics) {
    VkQueryPoolCreateInfo info = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryCount = queries,
                                  .pipelineStatistics = statistics,
                                  .queryType = statistics ? VK_QUERY_TYPE_PIPELINE_STATISTICS
                                                          : VK_QUERY_TYPE_TIMESTAMP};
    VkQueryPool pool;
    if (device->next.CreateQueryPool(device->handle, &info, NULL, &pool)) return false;
    slab->pool = pool;
    return true;
}

static void add_slab(Device *device, int kind, FreeChunks *home) {
    ASSERT_HELD(&device->store->lock);
    uint32_t count = SHAPES[kind].chunks_per_slab, size = SHAPES[kind].chunk_size;
    Slab *slab = new_slab(device, count);
    if (!slab) return;
    uint32_t words_each = kind == VALUE_KIND_LEAN_SLOT ? LEAN_SLOT_WORDS : 1;
    bool created = is_query(kind) ? create_pool(device, slab, count * size, SHAPES[kind].statistics)
                                  : create_memory(device, slab, count * size * words_each,
                                                  kind != STORE_LANDING);
    if (!created) {
        capture_stop(STOP_REASON_DEVICE_MEMORY, 0);
        return;
    }
    Chunk *chunks = (Chunk *)(slab + 1);
    for (uint32_t i = 0; i < count; i++)
        chunks[i] = (Chunk){i + 1 < count ? &chunks[i + 1] : NULL, slab, i * size};
    *home = (FreeChunks){chunks, &chunks[count - 1]};
}

static bool add_chunk(Device *device, int kind, Space *space) {
    if (kind != STORE_LANDING) space->home = &device->store->free_chunks[kind];
    lock(&device->store->lock);
    if (!space->home->first && capture_running()) add_slab(device, kind, space->home);
    Chunk *chunk = space->home->first;
    if (chunk) space->home->first = chunk->next;
    unlock(&device->store->lock);
    if (!chunk) return false;
    chunk->next = space->chunks;
    space->chunks = chunk;
    space->room = SHAPES[kind].chunk_size;
    return true;
}

const Slab *store_reserve(Device *device, int kind) {
    FreeChunks *home = &device->store->free_chunks[kind];
    lock(&device->store->lock);
    add_slab(device, kind, home);
    const Slab *slab = home->first ? home->first->slab : NULL;
    unlock(&device->store->lock);
    return slab;
}

bool space_add_run(Space *space, Run run) {
    Run *last = space->runs.count ? &space->runs.items[space->runs.count - 1] : NULL;
    if (last && last->slab == run.slab && last->first + last->count == run.first) {
        last->count += run.count;
        last->padding = run.padding;
    } else if (!APPEND(space->runs, run)) {
        return false;
    }
    space->count += run.count;
    return true;
}

/* Takes `count` neighbours, which must fit in a chunk together with their padding. */
bool space_take(Device *device, int kind, Space *space, uint32_t count, uint32_t padding,
                Run *got) {
    if (space->room < count + padding && !add_chunk(device, kind, space)) return false;
    uint32_t first = space->chunks->first + SHAPES[kind].chunk_size - space->room;
    space->room -= count + padding;
    *got = (Run){space->chunks->slab, first, count, padding};
    return space_add_run(space, *got);
}

bool space_take_landing(Device *device, FreeChunks *home, Space *space, uint32_t words) {
    space->home = home;
    Run got;
    for (; words; words -= got.count) {
        uint32_t piece = LESSER(words, SHAPES[STORE_LANDING].chunk_size);
        if (!space_take(device, STORE_LANDING, space, piece, 0, &got)) return false;
    }
    return true;
}

/* Chunks go round in the order in which they were taken. Neighbours then stay neighbours, and one
   call resets or copies them all. */
void space_release(Device *device, Space *space) {
    free(space->runs.items);
    if (!space->chunks) return;
    Chunk *oldest = NULL;
    for (Chunk *chunk = space->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        chunk->next = oldest;
        oldest = chunk;
    }
    lock(&device->store->lock);
    *(space->home->first ? &space->home->last->next : &space->home->first) = oldest;
    space->home->last = space->chunks;
    unlock(&device->store->lock);
}

const Slab *store_add_slab(Device *device, uint32_t stamps, uint32_t words) {
    lock(&device->store->lock);
    Slab *slab = new_slab(device, 0);
    bool created =
        slab && create_pool(device, slab, stamps, 0) && create_memory(device, slab, words, true);
    unlock(&device->store->lock);
    return created ? slab : NULL;
}

VkCommandBuffer new_own_buffer(const Device *device, VkCommandPool pool) {
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, pool,
                                        VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkCommandBuffer commands;
    if (device->next.AllocateCommandBuffers(device->handle, &info, &commands)) return NULL;
    adopt(device, commands);
    return commands;
}

void store_destroy(Device *device) {
    for (Slab *slab = device->store->slabs, *next; slab; slab = next) {
        next = slab->next;
        if (slab->pool) device->next.DestroyQueryPool(device->handle, slab->pool, NULL);
        if (slab->buffer) device->next.DestroyBuffer(device->handle, slab->buffer, NULL);
        if (slab->memory) device->next.FreeMemory(device->handle, slab->memory, NULL);
        free(slab->imported);
        free(slab);
    }
}
