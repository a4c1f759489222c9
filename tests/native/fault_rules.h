/* Part of fault_layer.c: follows queries through each submit, and aborts on a broken rule.
     - A copy of query results waits, reads only written queries, and has a host barrier after it.
     - No query command, barrier, fill or buffer copy runs while a render pass is suspended.
   It also finds the copied timestamps, to distort them before any wait shows that they landed. */

#include "fault_calls.h"

#define UNWRITTEN UINT64_MAX

typedef enum { RESET, WRITE, COPY, HOST_BARRIER, ACTION, SUSPEND, RESUME } StepKind;
typedef struct {
    StepKind kind;
    VkQueryPool pool;
    uint32_t first, count;
    VkBuffer buffer;
    VkDeviceSize offset;
} Step;

/* What is known of any handle. A reused handle starts afresh where that matters. */
typedef struct Object {
    struct Object *next;
    const void *handle;
    Step *steps; /* a command buffer's */
    size_t step_count, step_room;
    bool suspends;
    bool *written, holds_stamps; /* a query pool's */
    VkDeviceMemory memory; /* a buffer's */
    char *mapped; /* memory's */
} Object;

typedef struct Landing {
    struct Landing *next;
    uint64_t *ticks;
    uint32_t count;
} Landing;
static Landing *landings;

static void require(bool kept, const char *rule) {
    if (kept) return;
    fprintf(stderr, "fault layer: %s\n", rule);
    abort();
}

/* Locked, as are the other functions that are not hooks. */
static Object *object(const void *handle) {
    static Object *buckets[4093];
    Object **link = &buckets[(uintptr_t)handle % LENGTH(buckets)];
    while (*link && (*link)->handle != handle) link = &(*link)->next;
    if (!*link) (*link = calloc(1, sizeof **link))->handle = handle;
    return *link;
}

static void add_step(VkCommandBuffer commands, Step step) {
    Object *own = object(commands);
    if (own->step_count == own->step_room)
        own->steps = realloc(own->steps, (own->step_room = 2 * own->step_room + 8) * sizeof step);
    own->steps[own->step_count++] = step;
}
#define STEP(...) LOCKED(add_step(commands, (Step){.kind = __VA_ARGS__}))

static void expect_landing(Step copy) {
    Landing **link = &landings;
    while (*link) link = &(*link)->next;
    *link = malloc(sizeof **link);
    **link = (Landing){NULL, (void *)(object(object(copy.buffer)->memory)->mapped + copy.offset), copy.count};
    memset((*link)->ticks, 0xFF, copy.count * sizeof(uint64_t));
}

static void distort_landed(void) {
    for (Landing *first; (first = landings); free(first)) {
        REPEAT(i, first->count)
            if (__atomic_load_n(&first->ticks[i], __ATOMIC_ACQUIRE) == UNWRITTEN) return;
        distort(first->ticks, first->count);
        landings = first->next;
    }
}

static void play(VkCommandBuffer commands, bool *suspended) {
    const Object *own = object(commands);
    bool owes_barrier = false;
    for (const Step *step = own->steps; step < own->steps + own->step_count; step++) {
        const Object *pool = object(step->pool);
        require(!*suspended || step->kind == RESUME, "a command runs while a pass is suspended");
        *suspended = step->kind == SUSPEND;
        if (step->kind == RESET) memset(pool->written + step->first, 0, step->count);
        if (step->kind == WRITE) pool->written[step->first] = true;
        if (step->kind == HOST_BARRIER) owes_barrier = false;
        if (step->kind != COPY) continue;
        require(!memchr(pool->written + step->first, 0, step->count), "a copy waits for an unwritten query");
        owes_barrier = true;
        if (counter.odd && pool->holds_stamps) expect_landing(*step);
    }
    require(!owes_barrier, "no host barrier follows a copy of query results");
}

HOOK(VkResult, CreateQueryPool, VkDevice device, const VkQueryPoolCreateInfo *info,
     const VkAllocationCallbacks *allocator, VkQueryPool *pool) {
    MAY_REFUSE(CreateQueryPool);
    VkResult result = next_CreateQueryPool(device, info, allocator, pool);
    LOCKED(free(object(*pool)->written); object(*pool)->written = calloc(info->queryCount, 1);
           object(*pool)->holds_stamps = info->queryType == VK_QUERY_TYPE_TIMESTAMP);
    return result;
}

HOOK(VkResult, GetQueryPoolResults, VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count,
     size_t bytes, void *values, VkDeviceSize stride, VkQueryResultFlags flags) {
    MAY_REFUSE(GetQueryPoolResults);
    if (lost) return VK_ERROR_DEVICE_LOST;
    bool late;
    LOCKED(late = getenv("FAULT_LATE_COUNTS") && !has_waited && !object(pool)->holds_stamps);
    if (late) return VK_NOT_READY;
    VkResult result = next_GetQueryPoolResults(device, pool, first, count, bytes, values, stride, flags);
    LOCKED(if (!result && counter.odd && object(pool)->holds_stamps && !distort(values, count))
               result = VK_NOT_READY);
    return result;
}

HOOK(VkResult, BindBufferMemory, VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset) {
    MAY_REFUSE(BindBufferMemory);
    LOCKED(object(buffer)->memory = memory);
    return next_BindBufferMemory(device, buffer, memory, offset);
}

HOOK(VkResult, MapMemory, VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize bytes,
     VkMemoryMapFlags flags, void **mapped) {
    MAY_REFUSE(MapMemory);
    VkResult result = next_MapMemory(device, memory, offset, bytes, flags, mapped);
    LOCKED(object(memory)->mapped = *mapped);
    return result;
}

HOOK(VkResult, BeginCommandBuffer, VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
    MAY_REFUSE(BeginCommandBuffer);
    LOCKED(object(commands)->step_count = 0);
    log_call("begin");
    return next_BeginCommandBuffer(commands, info);
}

HOOK(void, CmdExecuteCommands, VkCommandBuffer commands, uint32_t count, const VkCommandBuffer *secondaries) {
    LOCKED(REPEAT(i, count) REPEAT(j, object(secondaries[i])->step_count)
               add_step(commands, object(secondaries[i])->steps[j]));
    next_CmdExecuteCommands(commands, count, secondaries);
}

HOOK(void, CmdResetQueryPool, VkCommandBuffer commands, VkQueryPool pool, uint32_t first, uint32_t count) {
    STEP(RESET, pool, first, count);
    next_CmdResetQueryPool(commands, pool, first, count);
}

HOOK(void, CmdWriteTimestamp, VkCommandBuffer commands, VkPipelineStageFlagBits stage, VkQueryPool pool,
     uint32_t query) {
    STEP(WRITE, pool, query);
    log_call("stamp");
    next_CmdWriteTimestamp(commands, stage, pool, query);
}

HOOK(void, CmdEndQuery, VkCommandBuffer commands, VkQueryPool pool, uint32_t query) {
    STEP(WRITE, pool, query);
    next_CmdEndQuery(commands, pool, query);
}

HOOK(void, CmdCopyQueryPoolResults, VkCommandBuffer commands, VkQueryPool pool, uint32_t first, uint32_t count,
     VkBuffer buffer, VkDeviceSize offset, VkDeviceSize stride, VkQueryResultFlags flags) {
    require(flags & VK_QUERY_RESULT_WAIT_BIT, "a copy of query results does not wait for them");
    STEP(COPY, pool, first, count, buffer, offset);
    next_CmdCopyQueryPoolResults(commands, pool, first, count, buffer, offset, stride, flags);
}

HOOK(void, CmdPipelineBarrier, VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to,
     VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier *memory, uint32_t buffer_count,
     const VkBufferMemoryBarrier *buffers, uint32_t image_count, const VkImageMemoryBarrier *images) {
    bool to_host = to & VK_PIPELINE_STAGE_HOST_BIT && count &&
                   memory->srcAccessMask & (VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_MEMORY_WRITE_BIT) &&
                   memory->dstAccessMask & (VK_ACCESS_HOST_READ_BIT | VK_ACCESS_MEMORY_READ_BIT);
    STEP(to_host ? HOST_BARRIER : ACTION);
    log_call("barrier %u %u %u", from, to, buffer_count ? buffers->srcAccessMask : 0);
    next_CmdPipelineBarrier(commands, from, to, flags, count, memory, buffer_count, buffers, image_count, images);
}

HOOK(void, CmdFillBuffer, VkCommandBuffer commands, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize bytes,
     uint32_t word) {
    STEP(ACTION);
    log_call("fill");
    next_CmdFillBuffer(commands, buffer, offset, bytes, word);
}

HOOK(void, CmdCopyBuffer, VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
     const VkBufferCopy *regions) {
    STEP(ACTION);
    log_call("copy");
    next_CmdCopyBuffer(commands, from, to, count, regions);
}

HOOK(void, CmdBeginRendering, VkCommandBuffer commands, const VkRenderingInfo *info) {
    STEP(info->flags & VK_RENDERING_RESUMING_BIT ? RESUME : ACTION);
    LOCKED(object(commands)->suspends = info->flags & VK_RENDERING_SUSPENDING_BIT);
    next_CmdBeginRendering(commands, info);
}

HOOK(void, CmdEndRendering, VkCommandBuffer commands) {
    STEP(object(commands)->suspends ? SUSPEND : ACTION);
    next_CmdEndRendering(commands);
}
