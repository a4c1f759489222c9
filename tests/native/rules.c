/* Uncommon things that programs do, each of which the layer must allow for. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "images.h"

#define ALL_COMMANDS VK_PIPELINE_STAGE_ALL_COMMANDS_BIT

static VkCommandBuffer counting(Rig *rig, uint32_t dispatches) {
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    count_up(rig, commands, 0, dispatches);
    end(commands);
    return commands;
}

/* Destroys the instance before its device, which drivers put up with, and lives on. */
CASE(leaked_device) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = counting(rig, 2);
    run(rig, rig->queues, commands);
    report("dispatches", rig->data.words[0]);
    sleep_ms(200); /* for the driver's own threads to come to rest */
    vkDestroyInstance(rig->instance, NULL);
    sleep_ms(700);
}

static VkEvent new_event(Rig *rig) {
    VkEvent event;
    CHECK(vkCreateEvent(rig->device, INFO(VkEventCreateInfo, EVENT_CREATE_INFO), NULL, &event));
    rig_own(rig, VK_OBJECT_TYPE_EVENT, event);
    return event;
}

/* A secondary that only waits for the host, between two dispatches. */
CASE(wait_in_a_secondary) {
    Rig *rig = rig_open((Options){0});
    VkEvent event = new_event(rig);
    VkCommandBuffer waiting = new_commands(rig, rig->queues->pool, true);
    begin(waiting, 0);
    vkCmdWaitEvents(waiting, 1, &event, VK_PIPELINE_STAGE_HOST_BIT, ALL_COMMANDS, 0, NULL, 0, NULL, 0, NULL);
    end(waiting);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    count_up(rig, commands, 0, 1);
    vkCmdExecuteCommands(commands, 1, &waiting);
    count_up(rig, commands, 0, 1);
    end(commands);
    VkFence fence = new_fence(rig);
    submit(rig->queues, (Batch){&commands, 1, .fence = fence});
    while (!__atomic_load_n(rig->data.words, __ATOMIC_ACQUIRE)) sleep_ms(1);
    sleep_ms(200);
    report("set_ns", now_ns());
    CHECK(vkSetEvent(rig->device, event));
    wait_fence(rig, fence);
    rig_finish(rig);
}

/* A shader object that takes its descriptors from a heap, and so may have no push ranges. */
CASE(heap_shader) {
    const void *heap = INFO(VkPhysicalDeviceDescriptorHeapFeaturesEXT,
                            PHYSICAL_DEVICE_DESCRIPTOR_HEAP_FEATURES_EXT, .descriptorHeap = VK_TRUE);
    Rig *rig = rig_open((Options){
        .extensions = {"VK_EXT_descriptor_heap", "VK_EXT_shader_object"},
        .chain = INFO(VkPhysicalDeviceShaderObjectFeaturesEXT, PHYSICAL_DEVICE_SHADER_OBJECT_FEATURES_EXT,
                      (void *)heap, VK_TRUE)});
    VkShaderModuleCreateInfo code = load_shader("idle.comp");
    VkShaderEXT shader;
    CHECK(FN(rig, vkCreateShadersEXT)(rig->device, 1, INFO(VkShaderCreateInfoEXT, SHADER_CREATE_INFO_EXT,
        .flags = VK_SHADER_CREATE_DESCRIPTOR_HEAP_BIT_EXT, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
        .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT, .codeSize = code.codeSize, .pCode = code.pCode,
        .pName = "main"), NULL, &shader));
    rig_own(rig, VK_OBJECT_TYPE_SHADER_EXT, shader);
    VkCommandBuffer commands = counting(rig, 2);
    run(rig, rig->queues, commands);
    rig_finish(rig);
}

/* Exporting a sync file parts a fence from its batch. It is then made to stand for nothing. */
CASE(exported_fence) {
    const VkExternalFenceHandleTypeFlagBits SYNC_FILE = VK_EXTERNAL_FENCE_HANDLE_TYPE_SYNC_FD_BIT;
    Rig *rig = rig_open((Options){.extensions = {"VK_KHR_external_fence_fd"}});
    VkFence fence;
    CHECK(vkCreateFence(rig->device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO,
        INFO(VkExportFenceCreateInfo, EXPORT_FENCE_CREATE_INFO, .handleTypes = SYNC_FILE)), NULL, &fence));
    rig_own(rig, VK_OBJECT_TYPE_FENCE, fence);
    VkCommandBuffer commands = counting(rig, 2);
    submit(rig->queues, (Batch){&commands, 1, .fence = fence});
    int file;
    CHECK(FN(rig, vkGetFenceFdKHR)(rig->device,
        INFO(VkFenceGetFdInfoKHR, FENCE_GET_FD_INFO_KHR, .fence = fence, .handleType = SYNC_FILE), &file));
    if (file >= 0) close(file);
    CHECK(FN(rig, vkImportFenceFdKHR)(rig->device, INFO(VkImportFenceFdInfoKHR, IMPORT_FENCE_FD_INFO_KHR,
        .fence = fence, .flags = VK_FENCE_IMPORT_TEMPORARY_BIT, .handleType = SYNC_FILE, .fd = -1)));
    wait_fence(rig, fence);
    report("idle_ns", now_ns());
    CHECK(vkQueueWaitIdle(rig->queues->handle));
    rig_finish(rig);
}

/* A dispatch, and then an event that changes an image's layout. */
CASE(transition_in_an_event) {
    Rig *rig = rig_open((Options){0});
    VkEvent event = new_event(rig);
    const VkDependencyInfo *transition = INFO(VkDependencyInfo, DEPENDENCY_INFO, .imageMemoryBarrierCount = 1,
        .pImageMemoryBarriers = INFO(VkImageMemoryBarrier2, IMAGE_MEMORY_BARRIER_2, .newLayout = GENERAL,
            .srcStageMask = ALL_COMMANDS, .dstStageMask = ALL_COMMANDS,
            .image = bare_image(rig, RGBA, 1, 0), .subresourceRange = whole(COLOUR)));
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    count_up(rig, commands, 0, 1);
    FN(rig, vkCmdSetEvent2)(commands, event, transition);
    FN(rig, vkCmdWaitEvents2)(commands, 1, &event, transition);
    end(commands);
    run(rig, rig->queues, commands);
    rig_finish(rig);
}

/* One dispatch, on a device with the extension that the variable EXTENSION names. */
CASE(with_extension) {
    Rig *rig = rig_open((Options){.extensions = {getenv("EXTENSION")}});
    VkCommandBuffer commands = counting(rig, 1);
    run(rig, rig->queues, commands);
    rig_finish(rig);
}

/* Runs a plain pipeline, one that is kept for its binaries, and one that is made from a binary.
   Lavapipe has no binaries, and compiles all three alike. */
CASE(pipeline_binaries) {
    Rig *rig = rig_open((Options){.labels = true});
    const char *names[] = {"plain", "for binaries", "from a binary"};
    const void *chains[] = {
        NULL,
        INFO(VkPipelineCreateFlags2CreateInfo, PIPELINE_CREATE_FLAGS_2_CREATE_INFO,
             .flags = VK_PIPELINE_CREATE_2_CAPTURE_DATA_BIT_KHR),
        INFO(VkPipelineBinaryInfoKHR, PIPELINE_BINARY_INFO_KHR, NULL, 1, &(VkPipelineBinaryKHR){0}),
    };
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    REPEAT(i, LENGTH(chains)) {
        VkPipeline pipeline;
        CHECK(vkCreateComputePipelines(rig->device, VK_NULL_HANDLE, 1, INFO(VkComputePipelineCreateInfo,
            COMPUTE_PIPELINE_CREATE_INFO, chains[i], .layout = rig->layout,
            .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .pName = "main",
                           .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = new_module(rig, "count.comp"))),
            NULL, &pipeline));
        rig_own(rig, VK_OBJECT_TYPE_PIPELINE, pipeline);
        set_name(rig, VK_OBJECT_TYPE_PIPELINE, pipeline, names[i]);
        bind_kernel(rig, commands, pipeline, (Push){0});
        vkCmdDispatch(commands, 1, 1, 1);
        barrier(commands);
    }
    end(commands);
    run(rig, rig->queues, commands);
    rig_finish(rig);
}

/* Records for the second family. A fill stands in for the commands that lavapipe lacks. */
CASE(second_family) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = new_commands(rig, new_pool(rig, &(Queue){.family = 1}), false);
    begin(commands, 0);
    vkCmdFillBuffer(commands, rig->data.handle, 0, 4, 0);
    end(commands);
    rig_finish(rig);
}

/* The wait for one dispatch comes long after its end, so the layer's own thread sees that first. */
CASE(late_wait) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = counting(rig, 1);
    VkFence fence = new_fence(rig);
    submit(rig->queues, (Batch){&commands, 1, .fence = fence});
    while (!__atomic_load_n(rig->data.words, __ATOMIC_ACQUIRE)) sleep_ms(1);
    sleep_ms(200);
    wait_fence(rig, fence);
    rig_finish(rig);
}

static void *use_up_the_layers_queries(void *rig) {
    VkCommandBuffer commands = new_commands(rig, new_pool(rig, ((Rig *)rig)->queues), false);
    begin(commands, 0);
    count_up(rig, commands, 0, 5000);
    end(commands);
    return NULL;
}

/* Forks at SIGUSR1, which comes while another thread is recording. The child frees a buffer. */
CASE(fork_beside_recording) {
    sigset_t cue;
    sigemptyset(&cue);
    sigaddset(&cue, SIGUSR1);
    sigprocmask(SIG_BLOCK, &cue, NULL);
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = counting(rig, 1);
    rig_function(rig, "vkArmFaults")();
    pthread_t recorder;
    int status;
    REQUIRE(!pthread_create(&recorder, NULL, use_up_the_layers_queries, rig) && !sigwait(&cue, &status));
    if (!fork()) {
        alarm(20);
        vkFreeCommandBuffers(rig->device, rig->queues->pool, 1, &commands);
        _exit(0);
    }
    REQUIRE(wait(&status) > 0 && !pthread_join(recorder, NULL));
    report("child_status", status);
    rig_finish(rig);
}
