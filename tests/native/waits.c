/* The ways in which a program waits. */
#include "spelling.h"

static VkCommandBuffer spinning(Rig *rig, uint32_t rounds) {
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    bind_kernel(rig, commands, rig->spin, (Push){0, rounds});
    vkCmdDispatch(commands, 1, 1, 1);
    barrier(commands);
    end(commands);
    return commands;
}

/* ALIASES: one submission for each kind of wait. */
CASE(kinds) {
    Rig *rig = open_spelled(argument(0, 0));
    VkDevice device = rig->device;
    VkCommandBuffer commands = spinning(rig, 1000);
    VkFence idle = new_fence(rig);
    VkSemaphore timelines[] = {new_timeline(rig), new_timeline(rig)};
    for (uint64_t i = 1, value; i <= 8; i++) {
        VkFence fence = i <= 3 ? new_fence(rig) : VK_NULL_HANDLE;
        /* The signal covers the kernel alone, and so none of what the layer adds after it. */
        CHECK(CALL(rig, vkQueueSubmit2)(rig->queues->handle, 1, INFO(VkSubmitInfo2, SUBMIT_INFO_2,
            .commandBufferInfoCount = 1, .signalSemaphoreInfoCount = i >= 4 && i <= 6,
            .pCommandBufferInfos = INFO(VkCommandBufferSubmitInfo, COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = commands),
            .pSignalSemaphoreInfos = INFO(VkSemaphoreSubmitInfo, SEMAPHORE_SUBMIT_INFO, .semaphore = timelines[0],
                                          .value = i, .stageMask = VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT)), fence));
        if (i == 1) CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
        if (i == 2) CHECK(vkWaitForFences(device, 2, (VkFence[]){idle, fence}, VK_FALSE, UINT64_MAX));
        if (i == 3) while (vkGetFenceStatus(device, fence) == VK_NOT_READY) {}
        if (i == 4 || i == 5)
            CHECK(CALL(rig, vkWaitSemaphores)(device, INFO(VkSemaphoreWaitInfo, SEMAPHORE_WAIT_INFO, NULL,
                i == 5 ? VK_SEMAPHORE_WAIT_ANY_BIT : 0, i - 3, timelines, (uint64_t[]){i, i}), UINT64_MAX));
        if (i == 6) do CHECK(CALL(rig, vkGetSemaphoreCounterValue)(device, timelines[0], &value)); while (value < i);
        if (i == 7) CHECK(vkQueueWaitIdle(rig->queues->handle));
        if (i == 8) CHECK(vkDeviceWaitIdle(device));
        commands = spinning(rig, 1000);
    }
    rig_finish(rig);
}

/* POLLS GAP_MS: polls a fence that many times before letting its batch go, then until it ends.
   It counts the pauses: the gaps between polls that may have been over 50 ms, as on a busy machine. */
CASE(polls) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = spinning(rig, 10);
    run(rig, rig->queues, commands);
    Batch batch = {&commands, 1, .wait = new_timeline(rig), .wait_value = 1, .fence = new_fence(rig)};
    submit(rig->queues, batch);
    int64_t polls = 0, pauses = 0, before_ns = now_ns(), after_first_ns = 0;
    for (VkResult status = VK_NOT_READY; status == VK_NOT_READY;) {
        if (++polls == argument(0, 0)) signal_timeline(rig, batch.wait, 1);
        if (argument(1, 0)) sleep_ms(argument(1, 0));
        int64_t before_previous_ns = before_ns;
        before_ns = now_ns();
        status = vkGetFenceStatus(rig->device, batch.fence);
        int64_t after_ns = now_ns();
        pauses += after_ns - before_previous_ns > 50000000;
        if (polls == 1) after_first_ns = after_ns;
    }
    report("after_first_ns", after_first_ns);
    report("before_last_ns", before_ns);
    report("pauses", pauses);
    report("polls", polls);
    rig_finish(rig);
}

/* WAY: eight rounds that wait through a query (0), polls of one (1) or polls of an event (2). */
CASE(without_fence) {
    Rig *rig = rig_open((Options){0});
    VkDevice device = rig->device;
    long way = argument(0, 0);
    REPEAT(round, 8) {
        VkQueryPool pool = new_queries(rig, VK_QUERY_TYPE_TIMESTAMP, 1);
        VkEvent event;
        CHECK(vkCreateEvent(device, INFO(VkEventCreateInfo, EVENT_CREATE_INFO), NULL, &event));
        rig_own(rig, VK_OBJECT_TYPE_EVENT, event);
        VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
        vkCmdResetQueryPool(commands, pool, 0, 1);
        end(commands);
        run(rig, rig->queues, commands);
        commands = begin_new(rig, rig->queues, 0);
        bind_kernel(rig, commands, rig->spin, (Push){0, 60000});
        REPEAT(i, 40) {
            vkCmdDispatch(commands, 1, 1, 1);
            barrier(commands);
        }
        vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 0);
        vkCmdSetEvent(commands, event, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
        end(commands);
        submit(rig->queues, (Batch){.buffers = &commands, .count = 1});
        uint64_t tick;
        VkQueryResultFlags flags = VK_QUERY_RESULT_64_BIT | (way == 0 ? VK_QUERY_RESULT_WAIT_BIT : 0);
        if (way == 2) while (vkGetEventStatus(device, event) == VK_EVENT_RESET) {}
        else while (vkGetQueryPoolResults(device, pool, 0, 1, 8, &tick, 8, flags) == VK_NOT_READY) {}
    }
    CHECK(vkDeviceWaitIdle(device));
    rig_close(rig);
}

/* After one free run, a short kernel is held for 100 ms with each wait stage mask. */
CASE(held) {
    static const VkPipelineStageFlags MASKS[] = {
        VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,     VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT,
        VK_PIPELINE_STAGE_VERTEX_SHADER_BIT,   VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT,
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,  VK_PIPELINE_STAGE_TRANSFER_BIT,
        VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,  VK_PIPELINE_STAGE_ALL_GRAPHICS_BIT,
        VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
    };
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = spinning(rig, 700);
    run(rig, rig->queues, commands);
    Batch batch = {&commands, 1, .wait = new_timeline(rig), .fence = new_fence(rig)};
    REPEAT(i, LENGTH(MASKS)) {
        batch.wait_value++;
        batch.wait_stages = MASKS[i];
        batch.submit2 = i % 2;
        submit(rig->queues, batch);
        sleep_ms(100);
        report("signal_ns", now_ns());
        signal_timeline(rig, batch.wait, batch.wait_value);
        wait_fence(rig, batch.fence);
    }
    rig_finish(rig);
}

static void idle(void) {
    report("idle_from_ns", now_ns());
    sleep_ms(100);
    report("idle_until_ns", now_ns());
}

/* A buffer that stays open for 100 ms before, between and after two runs of 200 dispatches. */
CASE(idle_recording) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    REPEAT(i, 2) {
        idle();
        count_up(rig, commands, 0, 200);
    }
    idle();
    end(commands);
    run(rig, rig->queues, commands);
    rig_finish(rig);
}
