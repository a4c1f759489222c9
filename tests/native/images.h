/* Square images that stay in the general layout. */
#pragma once
#include "rig.h"

#define SIDE 16
#define LAYERS 3
#define GENERAL VK_IMAGE_LAYOUT_GENERAL
#define RGBA VK_FORMAT_R8G8B8A8_UNORM
#define COLOUR VK_IMAGE_ASPECT_COLOR_BIT

static inline VkImageSubresourceRange whole(VkImageAspectFlags aspect) {
    return (VkImageSubresourceRange){aspect, 0, 1, 0, LAYERS};
}

static inline VkImage bare_image(Rig *rig, VkFormat format, VkSampleCountFlagBits samples,
                                 VkImageUsageFlags usage) {
    VkImage image;
    CHECK(vkCreateImage(rig->device, INFO(VkImageCreateInfo, IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D,
        .format = format, .extent = {SIDE, SIDE, 1}, .mipLevels = 1, .arrayLayers = LAYERS, .samples = samples,
        .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT | usage), NULL, &image));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(rig->device, image, &needs);
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(rig->device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
        .memoryTypeIndex = memory_type(rig, needs.memoryTypeBits, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)), NULL, &memory));
    rig_own(rig, VK_OBJECT_TYPE_DEVICE_MEMORY, memory);
    rig_own(rig, VK_OBJECT_TYPE_IMAGE, image);
    CHECK(vkBindImageMemory(rig->device, image, memory, 0));
    return image;
}

/* Records the change of layout in `commands`. */
static inline VkImage new_image(Rig *rig, VkCommandBuffer commands, VkFormat format,
                                VkSampleCountFlagBits samples) {
    bool depth = format == VK_FORMAT_D16_UNORM;
    VkImage image = bare_image(rig, format, samples, depth ? 0 : VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL,
        0, NULL, 1, INFO(VkImageMemoryBarrier, IMAGE_MEMORY_BARRIER, .newLayout = GENERAL, .image = image,
                         .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                         .subresourceRange = whole(depth ? VK_IMAGE_ASPECT_DEPTH_BIT : COLOUR)));
    return image;
}
