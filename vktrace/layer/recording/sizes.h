/* The size of a command, for the generated hooks. An empty Size means unknown. */
#pragma once
#include "device/resources.h"
#include "recording/buffer.h"

#define UNKNOWN_BYTES UINT64_MAX

static inline Size groups(uint32_t x, uint32_t y, uint32_t z) {
    return (Size){COMMAND_FLAG_HAS_GROUPS, {x, y, z}};
}

static inline Size bytes(uint64_t count) {
    if (count == UNKNOWN_BYTES) return (Size){0};
    return (Size){COMMAND_FLAG_HAS_AMOUNT, {(uint32_t)count, count >> 32}};
}

static inline Size vertices(uint64_t each, uint32_t instances) {
    uint64_t count = each * instances;
    return (Size){COMMAND_FLAG_HAS_AMOUNT, {(uint32_t)count, count >> 32}};
}

/* Each draw's count of vertices or indices is its second word. */
static inline Size multi_draw(uint32_t draw_count, const void *draws, uint32_t stride,
                              uint32_t instances) {
    uint64_t each = 0;
    for (size_t i = 0; i < draw_count; i++)
        each += ((const uint32_t *)((const char *)draws + i * stride))[1];
    return vertices(each, instances);
}

static inline Size fill_size(Device *device, VkBuffer buffer, uint64_t offset, uint64_t size) {
    if (size != VK_WHOLE_SIZE) return bytes(size);
    uint64_t whole = (uintptr_t)STATE(device, BUFFER, buffer);
    return bytes(whole ? (whole - offset) & ~3ull : UNKNOWN_BYTES);
}

/* A swapchain's images are not known. */
static inline uint64_t texel_bytes(const Image *image, VkImageSubresourceLayers part,
                                   VkExtent3D extent) {
    VkFormat format = image ? image->format : VK_FORMAT_UNDEFINED;
    TexelBlock block = texel_block(format);
    if (!image || !block.bytes) return UNKNOWN_BYTES;
    if (part.layerCount == VK_REMAINING_ARRAY_LAYERS)
        part.layerCount = image->layers - part.baseArrayLayer;
    /* One aspect of a depth-stencil texel is copied at its own width. */
    bool short_depth = format == VK_FORMAT_D16_UNORM || format == VK_FORMAT_D16_UNORM_S8_UINT;
    if (part.aspectMask == VK_IMAGE_ASPECT_DEPTH_BIT) block.bytes = short_depth ? 2 : 4;
    if (part.aspectMask == VK_IMAGE_ASPECT_STENCIL_BIT) block.bytes = 1;
    uint64_t total = (uint64_t)block.bytes * part.layerCount * image->samples;
    uint32_t texels[] = {extent.width, extent.height, extent.depth};
    for (int i = 0; i < 3; i++) total *= (texels[i] + block.extent[i] - 1) / block.extent[i];
    return total;
}

static inline uint64_t range_bytes(const Image *image, VkImageSubresourceRange range) {
    if (!image || !texel_block(image->format).bytes) return UNKNOWN_BYTES;
    VkImageSubresourceLayers part = {range.aspectMask, 0, range.baseArrayLayer, range.layerCount};
    uint32_t end =
        range.baseMipLevel + LESSER(range.levelCount, image->levels - range.baseMipLevel);
    uint64_t total = 0;
    for (uint32_t level = range.baseMipLevel; level < end; level++)
        total += texel_bytes(image, part,
                             (VkExtent3D){GREATER(image->extent.width >> level, 1),
                                          GREATER(image->extent.height >> level, 1),
                                          GREATER(image->extent.depth >> level, 1)});
    return total;
}

static inline VkExtent3D between(const VkOffset3D corners[2]) {
    return (VkExtent3D){abs(corners[1].x - corners[0].x), abs(corners[1].y - corners[0].y),
                        abs(corners[1].z - corners[0].z)};
}

#define SUM_OF_REGIONS(count, expression) \
    __extension__({ \
        uint64_t total = 0; \
        for (uint32_t i = 0; i < (count); i++) \
            if (__builtin_add_overflow(total, expression, &total)) total = UNKNOWN_BYTES; \
        bytes(total); \
    })
#define BUFFER_REGIONS(count, regions) SUM_OF_REGIONS(count, (regions)[i].size)
#define IMAGE_REGIONS(image, count, regions, part, extent) \
    SUM_OF_REGIONS(count, texel_bytes(STATE(self->device, IMAGE, image), (regions)[i].part, \
                                      (regions)[i].extent))
/* Blits, resolves and clears count what they write. */
#define BLIT_REGIONS(image, count, regions) \
    SUM_OF_REGIONS(count, \
                   texel_bytes(STATE(self->device, IMAGE, image), (regions)[i].dstSubresource, \
                               between((regions)[i].dstOffsets)))
#define IMAGE_RANGES(image, count, ranges) \
    SUM_OF_REGIONS(count, range_bytes(STATE(self->device, IMAGE, image), (ranges)[i]))
#define TEXEL_REGIONS(image, count, regions) \
    IMAGE_REGIONS(image, count, regions, imageSubresource, imageExtent)
