/* The lives of command buffers. */
#include "rig.h"

static VkCommandBuffer counting(Rig *rig, bool secondary, VkCommandBufferUsageFlags usage, uint32_t times) {
    VkCommandBuffer commands = new_commands(rig, rig->queues->pool, secondary);
    begin(commands, usage);
    count_up(rig, commands, 0, times);
    end(commands);
    return commands;
}

/* [DISPATCHES [RUNS [MINOR VERSION]]] */
CASE(resubmitted) {
    long minor = argument(2, -1);
    Rig *rig = rig_open((Options){.api = minor < 0 ? 0 : VK_MAKE_API_VERSION(0, 1, minor, 0), .bare = minor >= 0});
    VkCommandBuffer commands = counting(rig, false, 0, argument(0, 3));
    REPEAT(i, argument(1, 5)) run(rig, rig->queues, commands);
    rig_finish(rig);
}

/* Three runs of: 1 dispatch, ordinary secondaries of 2, 0 and 3, a shared one of 4 twice, then 1.
   One more secondary is recorded and never run, and so is a primary. */
CASE(secondaries) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer shared = counting(rig, true, SIMULTANEOUS, 4);
    VkCommandBuffer inner[] = {counting(rig, true, 0, 2), counting(rig, true, 0, 0), counting(rig, true, 0, 3),
                               shared, shared};
    counting(rig, true, 0, 7);
    counting(rig, false, 0, 7);
    VkCommandBuffer outer = begin_new(rig, rig->queues, 0);
    count_up(rig, outer, 0, 1);
    vkCmdExecuteCommands(outer, LENGTH(inner), inner);
    count_up(rig, outer, 0, 1);
    end(outer);
    REPEAT(i, 3) run(rig, rig->queues, outer);
    rig_finish(rig);
}

/* Two runs of a secondary with 1 dispatch on each side of another, which has 2. */
CASE(nested_secondaries) {
    Rig *rig = rig_open((Options){.extensions = {"VK_EXT_nested_command_buffer"},
        .chain = INFO(VkPhysicalDeviceNestedCommandBufferFeaturesEXT,
                      PHYSICAL_DEVICE_NESTED_COMMAND_BUFFER_FEATURES_EXT, .nestedCommandBuffer = VK_TRUE)});
    VkCommandBuffer inner = counting(rig, true, 0, 2), middle = new_commands(rig, rig->queues->pool, true);
    begin(middle, 0);
    count_up(rig, middle, 0, 1);
    vkCmdExecuteCommands(middle, 1, &inner);
    count_up(rig, middle, 0, 1);
    end(middle);
    VkCommandBuffer outer = begin_new(rig, rig->queues, 0);
    vkCmdExecuteCommands(outer, 1, &middle);
    end(outer);
    REPEAT(i, 2) run(rig, rig->queues, outer);
    rig_finish(rig);
}

/* [HELD]: one buffer runs 100 times in 75 batches, perhaps behind a signal that comes last. */
CASE(simultaneous) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = counting(rig, false, SIMULTANEOUS, 1), twice[] = {commands, commands};
    VkSemaphore gate = argument(0, 0) ? new_timeline(rig) : VK_NULL_HANDLE;
    VkFence fence = new_fence(rig);
    REPEAT(i, 75)
        submit(rig->queues, (Batch){twice, i % 3 ? 1 : 2, .wait = gate, .wait_value = !!gate,
                                    .fence = i == 74 ? fence : VK_NULL_HANDLE, .submit2 = i % 2});
    if (gate) {
        sleep_ms(30); /* time for the layer's own thread to get stuck, if it can */
        report("early", rig->data.words[0]);
        report("signal_ns", now_ns());
        signal_timeline(rig, gate, 1);
    }
    wait_fence(rig, fence);
    rig_finish(rig);
}

/* Recording number N has N dispatches of N workgroups, and each ends in a different way. */
CASE(resets) {
    Rig *rig = rig_open((Options){0});
    VkCommandPool pool = VK_NULL_HANDLE;
    VkCommandBuffer commands = NULL;
    for (uint32_t n = 1; n <= 9; n++) {
        if (!pool)
            CHECK(vkCreateCommandPool(rig->device, INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO,
                .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT), NULL, &pool));
        if (!commands) commands = new_commands(rig, pool, false);
        begin(commands, n % 2 ? 0 : ONE_TIME);
        bind_kernel(rig, commands, rig->count, (Push){0});
        REPEAT(i, n) {
            vkCmdDispatch(commands, n, 1, 1);
            barrier(commands);
        }
        end(commands);
        if (n == 3) vkTrimCommandPool(rig->device, pool, 0);
        run(rig, rig->queues, commands);
        if (n == 1 || n == 2) CHECK(vkResetCommandBuffer(commands, n - 1));
        if (n == 4 || n == 5) CHECK(vkResetCommandPool(rig->device, pool, n - 4));
        if (n == 6) vkFreeCommandBuffers(rig->device, pool, 2, (VkCommandBuffer[]){NULL, commands}), commands = NULL;
        if (n == 7 || n == 9) vkDestroyCommandPool(rig->device, pool, NULL), pool = VK_NULL_HANDLE, commands = NULL;
        if (n == 8) { /* a recording that is abandoned half way */
            begin(commands, 0);
            count_up(rig, commands, 0, 50);
            CHECK(vkResetCommandBuffer(commands, 0));
        }
    }
    rig_finish(rig);
}

/* A call without batches, then one with three: no buffers, an empty buffer, and 2 dispatches. */
CASE(empty) {
    Rig *rig = rig_open((Options){0});
    VkFence fence = new_fence(rig);
    CHECK(vkQueueSubmit(rig->queues->handle, 0, NULL, fence));
    wait_fence(rig, fence);
    VkCommandBuffer buffers[] = {counting(rig, false, 0, 0), counting(rig, false, 0, 2)};
    VkSubmitInfo batches[3];
    REPEAT(i, 3)
        batches[i] = *INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = i > 0, .pCommandBuffers = buffers + i / 2);
    CHECK(vkQueueSubmit(rig->queues->handle, 3, batches, fence));
    wait_fence(rig, fence);
    rig_finish(rig);
}

/* Three runs of 4 dispatches, the middle two inside the program's own stamps and statistics. */
CASE(own_queries) {
    Rig *rig = rig_open((Options){.features = &(VkPhysicalDeviceFeatures){.pipelineStatisticsQuery = VK_TRUE}});
    VkQueryPool stamps = new_queries(rig, VK_QUERY_TYPE_TIMESTAMP, 2);
    VkQueryPool statistics = new_queries(rig, VK_QUERY_TYPE_PIPELINE_STATISTICS, 1);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    vkCmdResetQueryPool(commands, stamps, 0, 2);
    vkCmdResetQueryPool(commands, statistics, 0, 1);
    count_up(rig, commands, 0, 1);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, 0);
    vkCmdBeginQuery(commands, statistics, 0, 0);
    count_up(rig, commands, 0, 2);
    vkCmdEndQuery(commands, statistics, 0);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, stamps, 1);
    count_up(rig, commands, 0, 1);
    end(commands);
    uint64_t ticks[2] = {0}, invocations;
    REPEAT(i, 3) {
        uint64_t earlier = ticks[1];
        run(rig, rig->queues, commands);
        CHECK(vkGetQueryPoolResults(rig->device, stamps, 0, 2, 16, ticks, 8, VK_QUERY_RESULT_64_BIT));
        CHECK(vkGetQueryPoolResults(rig->device, statistics, 0, 1, 8, &invocations, 8, VK_QUERY_RESULT_64_BIT));
        REQUIRE(earlier < ticks[0] && ticks[0] < ticks[1]);
        report("invocations", invocations);
    }
    rig_finish(rig);
}

/* The loader maps these read-only. The layer wants features that they leave off. */
CASE(read_only_chains) {
    static const VkPhysicalDeviceVulkan12Features FEATURES_1_2 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .timelineSemaphore = VK_TRUE};
    static const VkPhysicalDeviceFeatures2 FEATURES = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = (void *)&FEATURES_1_2};
    static const uint32_t MASKS[] = {1, 1};
    static const VkDeviceGroupSubmitInfo GROUP = {
        VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO, .commandBufferCount = 2, .pCommandBufferDeviceMasks = MASKS};
    static const VkProtectedSubmitInfo UNPROTECTED = {VK_STRUCTURE_TYPE_PROTECTED_SUBMIT_INFO, .pNext = &GROUP};
    Rig *rig = rig_open((Options){.bare = true, .chain = &FEATURES});
    VkCommandBuffer commands = counting(rig, false, SIMULTANEOUS, 3);
    CHECK(vkQueueSubmit(rig->queues->handle, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .pNext = &UNPROTECTED,
        .commandBufferCount = 2, .pCommandBuffers = (VkCommandBuffer[]){commands, commands}), VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(rig->queues->handle));
    rig_finish(rig);
}

/* Breaks a rule that only synchronisation validation knows, to show that it is on. */
CASE(hazard) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    REPEAT(i, 2) vkCmdFillBuffer(commands, rig->data.handle, 0, 4, i);
    end(commands);
    rig_finish(rig);
}

/* The program learns of each run's end in a way that the layer cannot see, as with a semaphore
   exported to another API. Every other run shares its batch with a buffer for simultaneous use. */
CASE(unseen_completions) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer buffers[] = {counting(rig, false, 0, 1), counting(rig, false, SIMULTANEOUS, 1)};
    uint32_t total = 0;
    REPEAT(i, 20) {
        submit(rig->queues, (Batch){buffers, .count = 1 + i % 2});
        total += 1 + i % 2;
        do sleep_ms(1); while (__atomic_load_n(rig->data.words, __ATOMIC_ACQUIRE) < total);
        sleep_ms(3);
    }
    CHECK(vkQueueWaitIdle(rig->queues->handle));
    rig_finish(rig);
}
