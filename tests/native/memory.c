/* Programs that hold memory in known ways. */
#include <signal.h>
#include <unistd.h>

#include "rig.h"

#define MIB (1 << 20)
#define COPIES (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT)
#define STORAGE (COPIES | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)

static VkBuffer make_buffer(Rig *rig, const char *name, VkDeviceSize bytes, VkBufferUsageFlags usage) {
    VkBuffer buffer;
    CHECK(vkCreateBuffer(rig->device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = bytes, .usage = usage),
                         NULL, &buffer));
    set_name(rig, VK_OBJECT_TYPE_BUFFER, buffer, name);
    return buffer;
}

/* Of a type that suits `buffer`. */
static VkDeviceMemory allocate(Rig *rig, VkBuffer buffer, VkDeviceSize bytes, bool on_device) {
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(rig->device, buffer, &needs);
    VkPhysicalDeviceMemoryProperties types;
    vkGetPhysicalDeviceMemoryProperties(rig->physical, &types);
    REPEAT(i, types.memoryTypeCount)
        if (!!(types.memoryTypes[i].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != on_device)
            needs.memoryTypeBits &= ~(1u << i);
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(rig->device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = bytes,
        .memoryTypeIndex = memory_type(rig, needs.memoryTypeBits, 0)), NULL, &memory));
    return memory;
}

static VkBuffer place(Rig *rig, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset) {
    vkGetBufferMemoryRequirements(rig->device, buffer, &(VkMemoryRequirements){0});
    CHECK(vkBindBufferMemory(rig->device, buffer, memory, offset));
    return buffer;
}

static void zero(Rig *rig, VkBuffer buffer) {
    VkCommandBuffer commands = begin_new(rig, rig->queues, ONE_TIME);
    vkCmdFillBuffer(commands, buffer, 0, VK_WHOLE_SIZE, 0);
    barrier(commands);
    end(commands);
    run(rig, rig->queues, commands);
}

/* Arguments: whether the weights are in host memory, their MiB, and the runs of a kernel that reads them. */
CASE(planted) {
    Rig *rig = rig_open((Options){.labels = true});
    VkDeviceSize bytes = argument(1, 4) * MIB;
    VkBuffer weights = make_buffer(rig, "weights", bytes, STORAGE);
    VkDeviceMemory memory = allocate(rig, weights, bytes, !argument(0, 1));
    rig_own(rig, VK_OBJECT_TYPE_DEVICE_MEMORY, memory);
    rig_own(rig, VK_OBJECT_TYPE_BUFFER, weights);
    zero(rig, place(rig, weights, memory, 0));
    vkUpdateDescriptorSets(rig->device, 1, INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, .dstSet = rig->set,
        .descriptorCount = 1, .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .pBufferInfo = &(VkDescriptorBufferInfo){weights, 0, VK_WHOLE_SIZE}), 0, NULL);
    VkPipeline gather = new_kernel(rig, "gather.comp");
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, gather, "gather");
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    bind_kernel(rig, commands, gather, (Push){0});
    vkCmdDispatch(commands, rig->real_gpu && !getenv("FAULT_DISCRETE") ? 2048 : 64, 1, 1);
    barrier(commands);
    end(commands);
    REPEAT(i, argument(2, 20)) run(rig, rig->queues, commands);
    rig_close(rig);
}

/* An arena of 8 MiB, which is never freed, is at its peak beside 2 MiB of scratch.
   Argument: 1 to end by a signal, or 2 to add a command whose reach is unknown. */
CASE(arena) {
    Rig *rig = rig_open((Options){.labels = true});
    VkBuffer early = make_buffer(rig, "early", 9 * MIB, COPIES);
    VkDeviceMemory memory = allocate(rig, early, 9 * MIB, true);
    zero(rig, place(rig, early, memory, 0));
    vkDestroyBuffer(rig->device, early, NULL);
    vkFreeMemory(rig->device, memory, NULL);

    VkBuffer cache = make_buffer(rig, "cache", 3 * MIB, STORAGE);
    VkDeviceMemory arena = allocate(rig, cache, 8 * MIB, true);
    set_name(rig, VK_OBJECT_TYPE_DEVICE_MEMORY, arena, "arena");
    zero(rig, place(rig, cache, arena, 0));
    zero(rig, place(rig, make_buffer(rig, "alias", 2 * MIB, STORAGE), arena, 2 * MIB));
    place(rig, make_buffer(rig, "spare", MIB, STORAGE), arena, 6 * MIB);

    VkBuffer scratch = make_buffer(rig, "scratch", 2 * MIB, COPIES);
    memory = allocate(rig, scratch, 2 * MIB, true);
    zero(rig, place(rig, scratch, memory, 0));
    if (argument(0, 0) == 2) {
        VkQueryPool queries = new_queries(rig, VK_QUERY_TYPE_TIMESTAMP, 1);
        VkCommandBuffer commands = begin_new(rig, rig->queues, ONE_TIME);
        vkCmdResetQueryPool(commands, queries, 0, 1);
        vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, queries, 0);
        vkCmdCopyQueryPoolResults(commands, queries, 0, 1, scratch, 0, 4, VK_QUERY_RESULT_WAIT_BIT);
        end(commands);
        run(rig, rig->queues, commands);
    }
    vkDestroyBuffer(rig->device, scratch, NULL);
    vkFreeMemory(rig->device, memory, NULL);
    if (argument(0, 0) == 1) kill(getpid(), SIGKILL);
}
