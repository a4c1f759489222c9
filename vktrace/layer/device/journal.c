/* Appends to the journal, and describes resources and barriers in it. */
#include "device/journal.h"

void journal(const Device *device, Entry entry, const uint64_t *words, size_t count,
             const void *tail, size_t tail_bytes) {
    if (!device->inspected) return;
    size_t whole = tail_bytes / WORD_BYTES, left_bytes = tail_bytes % WORD_BYTES;
    uint64_t length = count + whole + !!left_bytes, last = 0;
    uint64_t heading = entry | length << JOURNAL_LENGTH_SHIFT | (uint64_t)device->id << 32;
    if (left_bytes) memcpy(&last, (const char *)tail + whole * WORD_BYTES, left_bytes);
    lock(&capture_lock);
    if (capture_running()) {
        capture_append(STREAM_JOURNAL, &heading, 1);
        capture_append(STREAM_JOURNAL, words, count);
        capture_append(STREAM_JOURNAL, tail, whole);
        capture_append(STREAM_JOURNAL, &last, !!left_bytes);
    }
    unlock(&capture_lock);
}

/* Any structure but these may import the memory, which another handle can then reach too. */
static bool may_be_imported(const VkMemoryAllocateInfo *info) {
    for (const VkBaseInStructure *link = info->pNext; link; link = link->pNext) {
        switch (link->sType) {
        case VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO:
        case VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO:
        case VK_STRUCTURE_TYPE_MEMORY_PRIORITY_ALLOCATE_INFO_EXT:
        case VK_STRUCTURE_TYPE_MEMORY_OPAQUE_CAPTURE_ADDRESS_ALLOCATE_INFO: break;
        default: return true;
        }
    }
    return false;
}

#define ORIGIN now_ns(), thread_context.span_path

void journal_memory(const Device *device, const VkMemoryAllocateInfo *info, VkDeviceMemory memory) {
    VkMemoryType type = device->memory.memoryTypes[info->memoryTypeIndex];
    JOURNAL(MEMORY, KEY(memory), ORIGIN, info->allocationSize, type.propertyFlags, type.heapIndex,
            may_be_imported(info));
}

void journal_buffer(const Device *device, const VkBufferCreateInfo *info, VkBuffer buffer) {
    const VkBufferUsageFlags2CreateInfo *usage =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_BUFFER_USAGE_FLAGS_2_CREATE_INFO);
    JOURNAL(BUFFER, KEY(buffer), ORIGIN, info->size, usage ? usage->usage : info->usage);
}

/* An image whose planes are bound apart has no one size. */
void journal_image(const Device *device, const VkImageCreateInfo *info, VkImage image) {
    VkMemoryRequirements needs = {0};
    if (!(info->flags & VK_IMAGE_CREATE_DISJOINT_BIT))
        device->next.GetImageMemoryRequirements(device->handle, image, &needs);
    JOURNAL(IMAGE, KEY(image), ORIGIN, needs.size, info->usage, info->mipLevels, info->arrayLayers);
}

#define MASKS(barrier, from, to) \
    KEY(commands), from, (barrier)->srcAccessMask, to, (barrier)->dstAccessMask, !!(barrier)->pNext
#define CHANGES_OWNER(barrier) ((barrier)->srcQueueFamilyIndex != (barrier)->dstQueueFamilyIndex)
#define BUFFER_SCOPE(barrier, from, to) \
    JOURNAL(BUFFER_SCOPE, MASKS(barrier, from, to), CHANGES_OWNER(barrier), KEY(barrier->buffer), \
            barrier->offset, barrier->size)
#define IMAGE_SCOPE(barrier, from, to) \
    JOURNAL(IMAGE_SCOPE, MASKS(barrier, from, to), \
            CHANGES_OWNER(barrier) || barrier->oldLayout != barrier->newLayout, \
            KEY(barrier->image), barrier->subresourceRange.aspectMask, \
            barrier->subresourceRange.baseMipLevel, barrier->subresourceRange.levelCount, \
            barrier->subresourceRange.baseArrayLayer, barrier->subresourceRange.layerCount)

void journal_barrier(const Device *device, VkCommandBuffer commands, VkPipelineStageFlags from,
                     VkPipelineStageFlags to, uint32_t memory_count, const VkMemoryBarrier *memory,
                     uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                     uint32_t image_count, const VkImageMemoryBarrier *images) {
    const VkMemoryBarrier order_only = {0};
    if (!memory_count && !buffer_count && !image_count)
        JOURNAL(SCOPE, MASKS(&order_only, from, to));
    FOR(each, memory_count, memory) JOURNAL(SCOPE, MASKS(each, from, to));
    FOR(each, buffer_count, buffers) BUFFER_SCOPE(each, from, to);
    FOR(each, image_count, images) IMAGE_SCOPE(each, from, to);
}

void journal_dependency(const Device *device, VkCommandBuffer commands,
                        const VkDependencyInfo *info) {
    if (info->pNext) JOURNAL(SCOPE, KEY(commands), 0, 0, 0, 0, true);
    FOR(each, info->memoryBarrierCount, info->pMemoryBarriers)
        JOURNAL(SCOPE, MASKS(each, each->srcStageMask, each->dstStageMask));
    FOR(each, info->bufferMemoryBarrierCount, info->pBufferMemoryBarriers)
        BUFFER_SCOPE(each, each->srcStageMask, each->dstStageMask);
    FOR(each, info->imageMemoryBarrierCount, info->pImageMemoryBarriers)
        IMAGE_SCOPE(each, each->srcStageMask, each->dstStageMask);
}
