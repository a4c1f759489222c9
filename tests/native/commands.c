/* Each kind of dispatch and transfer. The first argument chooses KHR aliases. */
#include "images.h"
#include "spelling.h"

#define THEN(call) call, barrier(commands)

/* Three runs. The indirect dispatch has 5, 10 and then 15 workgroups. */
CASE(dispatches) {
    Rig *rig = open_spelled(argument(0, 0));
    Buffer indirect = new_buffer(rig, 12);
    VkPipeline based;
    CHECK(vkCreateComputePipelines(rig->device, VK_NULL_HANDLE, 1, INFO(VkComputePipelineCreateInfo,
        COMPUTE_PIPELINE_CREATE_INFO, .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT, .layout = rig->layout,
        .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .pName = "main",
                       .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = new_module(rig, "based.comp"))), NULL, &based));
    rig_own(rig, VK_OBJECT_TYPE_PIPELINE, based);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    bind_kernel(rig, commands, based, (Push){0});
    THEN(vkCmdDispatch(commands, 2, 3, 4));
    THEN(vkCmdDispatchIndirect(commands, indirect.handle, 0));
    THEN(CALL(rig, vkCmdDispatchBase)(commands, 0, 0, 0, 7, 2, 1));
    /* Drivers disagree on whether this has a first invocation, so it counts in another word. */
    bind_kernel(rig, commands, based, (Push){1, 0});
    THEN(CALL(rig, vkCmdDispatchBase)(commands, 30, 1, 0, 2, 2, 1));
    end(commands);
    REPEAT(i, 3) {
        memcpy(indirect.words, (uint32_t[]){5, i + 1, 1}, 12);
        run(rig, rig->queues, commands);
    }
    report("dispatches", rig->data.words[0] + 3);
    report("shifted", rig->data.words[1]);
    report("furthest", rig->data.words[2]);
    rig_close(rig);
}

CASE(transfers) {
    Rig *rig = open_spelled(argument(0, 0));
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    VkBuffer from = new_buffer(rig, 4098).handle, to = rig->data.handle;
    VkImage a = new_image(rig, commands, RGBA, 1), b = new_image(rig, commands, RGBA, 1);
    VkImage sampled = new_image(rig, commands, RGBA, 4), depth = new_image(rig, commands, VK_FORMAT_D16_UNORM, 1);
    VkImageSubresourceRange colours = whole(COLOUR), depths = whole(VK_IMAGE_ASPECT_DEPTH_BIT);
    VkImageSubresourceLayers one = {COLOUR, 0, 0, 1}, two = {COLOUR, 0, 0, 2};
    VkClearColorValue red = {{1, 0, 0, 0}};

    THEN(vkCmdFillBuffer(commands, from, 0, 64, 1));
    THEN(vkCmdFillBuffer(commands, from, 96, VK_WHOLE_SIZE, 2));
    THEN(vkCmdUpdateBuffer(commands, from, 0, 12, (uint32_t[]){7, 8, 9}));
    THEN(vkCmdCopyBuffer(commands, from, to, 2, (VkBufferCopy[]){{0, 0, 100}, {200, 200, 23}}));
    THEN(CALL(rig, vkCmdCopyBuffer2)(commands, INFO(VkCopyBufferInfo2, COPY_BUFFER_INFO_2, NULL, from, to, 1,
        INFO(VkBufferCopy2, BUFFER_COPY_2, .size = 77))));
    THEN(vkCmdClearColorImage(commands, a, GENERAL, &red, 1, &colours));
    THEN(vkCmdClearColorImage(commands, sampled, GENERAL, &red, 1, &colours));
    THEN(vkCmdClearDepthStencilImage(commands, depth, GENERAL, &(VkClearDepthStencilValue){1, 0}, 1, &depths));
    THEN(vkCmdCopyBufferToImage(commands, from, b, GENERAL, 1,
        &(VkBufferImageCopy){.imageSubresource = two, .imageExtent = {3, 5, 1}}));
    THEN(CALL(rig, vkCmdCopyBufferToImage2)(commands, INFO(VkCopyBufferToImageInfo2, COPY_BUFFER_TO_IMAGE_INFO_2,
        NULL, from, b, GENERAL, 1,
        INFO(VkBufferImageCopy2, BUFFER_IMAGE_COPY_2, .imageSubresource = one, .imageExtent = {2, 2, 1}))));
    THEN(vkCmdCopyImage(commands, a, GENERAL, b, GENERAL, 1,
        &(VkImageCopy){.srcSubresource = one, .dstSubresource = one, .extent = {4, 4, 1}}));
    THEN(CALL(rig, vkCmdCopyImage2)(commands, INFO(VkCopyImageInfo2, COPY_IMAGE_INFO_2, NULL, a, GENERAL, b, GENERAL, 1,
        INFO(VkImageCopy2, IMAGE_COPY_2, .srcSubresource = two, .dstSubresource = two, .extent = {5, 5, 1}))));
    THEN(vkCmdBlitImage(commands, a, GENERAL, b, GENERAL, 1,
        &(VkImageBlit){one, {{0}, {4, 4, 1}}, one, {{8, 0, 0}, {0, 6, 1}}}, VK_FILTER_NEAREST));
    THEN(CALL(rig, vkCmdBlitImage2)(commands, INFO(VkBlitImageInfo2, BLIT_IMAGE_INFO_2, NULL, a, GENERAL, b, GENERAL, 1,
        INFO(VkImageBlit2, IMAGE_BLIT_2, NULL, two, {{0}, {8, 8, 1}}, two, {{1, 1, 0}, {4, 4, 1}}), VK_FILTER_NEAREST)));
    THEN(vkCmdResolveImage(commands, sampled, GENERAL, b, GENERAL, 1,
        &(VkImageResolve){.srcSubresource = one, .dstSubresource = one, .extent = {6, 6, 1}}));
    THEN(CALL(rig, vkCmdResolveImage2)(commands, INFO(VkResolveImageInfo2, RESOLVE_IMAGE_INFO_2, NULL, sampled, GENERAL,
        b, GENERAL, 1,
        INFO(VkImageResolve2, IMAGE_RESOLVE_2, .srcSubresource = one, .dstSubresource = one, .extent = {7, 7, 1}))));
    THEN(vkCmdCopyImageToBuffer(commands, depth, GENERAL, to, 1, &(VkBufferImageCopy){.bufferOffset = 1024,
        .imageSubresource = {VK_IMAGE_ASPECT_DEPTH_BIT, 0, 0, 1}, .imageExtent = {SIDE, SIDE, 1}}));
    THEN(CALL(rig, vkCmdCopyImageToBuffer2)(commands, INFO(VkCopyImageToBufferInfo2, COPY_IMAGE_TO_BUFFER_INFO_2,
        NULL, b, GENERAL, to, 1, INFO(VkBufferImageCopy2, BUFFER_IMAGE_COPY_2, .bufferOffset = 2048,
                                      .imageSubresource = one, .imageExtent = {1, 1, 1}))));
    end(commands);
    run(rig, rig->queues, commands);
    REQUIRE(rig->data.words[2] == 9 && rig->data.words[256] == UINT32_MAX && rig->data.words[512] == 0xFF);
    report("transfers", 18);
    rig_close(rig);
}

/* Two runs of groups of 1, 3, 1 and 4 dispatches with a barrier after each group. The barrier
   inside the last group holds back transfers only. */
CASE(groups) {
    Rig *rig = open_spelled(argument(0, 0));
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    bind_kernel(rig, commands, new_kernel(rig, "idle.comp"), (Push){0});
    REPEAT(i, 9) {
        vkCmdDispatch(commands, i + 1, 1, 1);
        VkPipelineStageFlags2 held = i == 6 ? VK_PIPELINE_STAGE_2_TRANSFER_BIT : VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT;
        if (i == 0 || i == 4) barrier(commands);
        if (i == 3 || i == 6)
            CALL(rig, vkCmdPipelineBarrier2)(commands, INFO(VkDependencyInfo, DEPENDENCY_INFO, .memoryBarrierCount = 1,
                .pMemoryBarriers = INFO(VkMemoryBarrier2, MEMORY_BARRIER_2,
                                        .srcStageMask = VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT, .dstStageMask = held)));
    }
    end(commands);
    REPEAT(i, 2) run(rig, rig->queues, commands);
    report("dispatches", 18);
    rig_close(rig);
}

/* Allocates 1, 2 and 4 MB, frees the second, allocates 8, then frees all. */
CASE(memory) {
    Rig *rig = rig_open((Options){0});
    VkDeviceMemory blocks[4];
    REPEAT(i, 4) {
        CHECK(vkAllocateMemory(rig->device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO,
            .allocationSize = 1 << 20 << i,
            .memoryTypeIndex = memory_type(rig, ~0u, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)), NULL, &blocks[i]));
        if (i == 2) vkFreeMemory(rig->device, blocks[1], NULL), blocks[1] = VK_NULL_HANDLE;
    }
    REPEAT(i, 4) vkFreeMemory(rig->device, blocks[i], NULL);
    rig_close(rig);
}

CASE(host_copies) {
    Rig *rig = rig_open((Options){.extensions = {"VK_EXT_host_image_copy"}, .chain = INFO(
        VkPhysicalDeviceHostImageCopyFeatures, PHYSICAL_DEVICE_HOST_IMAGE_COPY_FEATURES, .hostImageCopy = VK_TRUE)});
    VkImage image = bare_image(rig, RGBA, 1, VK_IMAGE_USAGE_HOST_TRANSFER_BIT);
    CHECK(FN(rig, vkTransitionImageLayoutEXT)(rig->device, 1, INFO(VkHostImageLayoutTransitionInfo,
        HOST_IMAGE_LAYOUT_TRANSITION_INFO, .image = image, .newLayout = GENERAL, .subresourceRange = whole(COLOUR))));
    uint32_t texel = 7, back = 0;
    CHECK(FN(rig, vkCopyMemoryToImageEXT)(rig->device, INFO(VkCopyMemoryToImageInfo, COPY_MEMORY_TO_IMAGE_INFO,
        .dstImage = image, .dstImageLayout = GENERAL, .regionCount = 1, .pRegions = INFO(VkMemoryToImageCopy,
        MEMORY_TO_IMAGE_COPY, .pHostPointer = &texel, .imageSubresource = {COLOUR, 0, 0, 1}, .imageExtent = {1, 1, 1}))));
    CHECK(FN(rig, vkCopyImageToMemoryEXT)(rig->device, INFO(VkCopyImageToMemoryInfo, COPY_IMAGE_TO_MEMORY_INFO,
        .srcImage = image, .srcImageLayout = GENERAL, .regionCount = 1, .pRegions = INFO(VkImageToMemoryCopy,
        IMAGE_TO_MEMORY_COPY, .pHostPointer = &back, .imageSubresource = {COLOUR, 0, 0, 1}, .imageExtent = {1, 1, 1}))));
    REQUIRE(back == texel);
    rig_close(rig);
}
