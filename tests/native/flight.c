/* Programs that run on and on, have slow steps, or get stuck. */
#include <fcntl.h>
#include <unistd.h>

#include "rig.h"

static void begin_label(Rig *rig, VkCommandBuffer commands, const char *text) {
    FN(rig, vkCmdBeginDebugUtilsLabelEXT)(commands, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = text));
}

static void end_label(Rig *rig, VkCommandBuffer commands) { FN(rig, vkCmdEndDebugUtilsLabelEXT)(commands); }

/* Arguments 1 and 2 may give where used_bytes and pause_bytes lie in the capture's control file.
   The program then waits while the capture is nearly full, so that it cannot outrun a recorder
   whose disk is busy. If that never makes room, it waits for good. */
static void wait_for_room(void) {
    if (!argument(1, 0)) return;
    char path[4096];
    snprintf(path, sizeof path, "%s/control", getenv("VKTRACE_CAPTURE"));
    int control = open(path, O_RDONLY);
    for (uint64_t used_bytes, pause_bytes;; sleep_ms(1)) {
        REQUIRE(pread(control, &used_bytes, 8, argument(1, 0)) == 8);
        REQUIRE(pread(control, &pause_bytes, 8, argument(2, 0)) == 8);
        if (used_bytes + (1 << 20) < pause_bytes) break;
    }
    close(control);
}

/* Until its input ends, each step runs a buffer that was recorded at the start, and a new one with a
   new label of about LENGTH letters. It reports every hundredth step. */
CASE(serving) {
    Rig *rig = rig_open((Options){.labels = true});
    Queue *queue = &rig->queues[0];
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->count, "tally");
    VkCommandBuffer buffers[] = {begin_new(rig, queue, 0), new_commands(rig, queue->pool, false)};
    begin_label(rig, buffers[0], "old");
    count_up(rig, buffers[0], 0, 1);
    end_label(rig, buffers[0]);
    end(buffers[0]);
    VkFence fence = new_fence(rig);
    int step = 0;
    for (; !input_ended(); step++) {
        char text[8192];
        snprintf(text, sizeof text, "step %d %*s", step, (int)argument(0, 1), "");
        begin(buffers[1], ONE_TIME);
        begin_label(rig, buffers[1], text);
        count_up(rig, buffers[1], 1, 2);
        end_label(rig, buffers[1]);
        end(buffers[1]);
        submit(queue, (Batch){buffers, 2, .fence = fence});
        wait_fence(rig, fence);
        if (step % 100 == 0) report("reached", step);
        sleep_ms(1);
        wait_for_room();
    }
    report("steps", step);
    rig_close(rig);
}

/* A named module, whose code differs from every other number's. */
static VkShaderModule numbered_module(Rig *rig, uint32_t number, const char *name) {
    static VkShaderModuleCreateInfo code;
    if (!code.pCode) code = load_shader("count.comp");
    ((uint32_t *)code.pCode)[2] = number; /* the generator's */
    VkShaderModule module;
    CHECK(vkCreateShaderModule(rig->device, &code, NULL, &module));
    set_name(rig, VK_OBJECT_TYPE_SHADER_MODULE, module, name);
    return module;
}

/* Until its input ends, each step makes a module and a pipeline, runs that between two old ones,
   and destroys both. One old pipeline has only the name of its module, which went at the start, and
   the other is renamed at each step. New names have about LENGTH letters. Two other devices
   come and go first. */
CASE(churning) {
    REPEAT(i, 2) rig_close(rig_open((Options){0}));
    Rig *rig = rig_open((Options){.labels = true});
    set_name(rig, VK_OBJECT_TYPE_QUEUE, rig->queues->handle, "only queue");
    VkShaderModule module = numbered_module(rig, 0, "veteran");
    VkPipeline pipelines[] = {new_pipeline(rig, module, "main", rig->layout), NULL, rig->count};
    vkDestroyShaderModule(rig->device, module, NULL);
    VkCommandBuffer commands = new_commands(rig, rig->queues->pool, false);
    VkFence fence = new_fence(rig);
    int step = 0;
    for (; !input_ended(); step++) {
        char name[8192];
        snprintf(name, sizeof name, "new %d %0*d", step, (int)argument(0, 1), 0);
        module = numbered_module(rig, step + 1, name);
        CHECK(vkCreateComputePipelines(rig->device, VK_NULL_HANDLE, 1,
            INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO, .layout = rig->layout,
                 .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO,
                                .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main")),
            NULL, &pipelines[1]));
        vkDestroyShaderModule(rig->device, module, NULL);
        memcpy(name, "old", 3);
        set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->count, name);
        begin(commands, ONE_TIME);
        REPEAT(i, 3) {
            bind_kernel(rig, commands, pipelines[i], (Push){0});
            vkCmdDispatch(commands, 1, 1, 1);
            barrier(commands);
        }
        end(commands);
        submit(rig->queues, (Batch){&commands, 1, .fence = fence});
        wait_fence(rig, fence);
        vkDestroyPipeline(rig->device, pipelines[1], NULL);
        if (step % 100 == 0) report("reached", step);
        sleep_ms(2);
        wait_for_room();
    }
    report("steps", step);
    rig_close(rig);
}

/* Each of STEPS steps records a label and ten dispatches anew. A number that goes round from 0 to
   KINDS - 1 picks the label by its lowest bit, and by its next two which dispatch has a base
   workgroup and which has a second barrier. Only the label changes the layer's key. */
CASE(recording_alike) {
    Rig *rig = rig_open((Options){.labels = true});
    VkCommandBuffer commands = new_commands(rig, rig->queues->pool, false);
    REPEAT(step, argument(0, 0)) {
        uint32_t kind = step % argument(1, 1);
        begin(commands, ONE_TIME);
        begin_label(rig, commands, kind % 2 ? "odd" : "even");
        bind_kernel(rig, commands, rig->count, (Push){0});
        REPEAT(i, 10) {
            if (i == (kind & 2)) FN(rig, vkCmdDispatchBase)(commands, 0, 0, 0, 1, 1, 1);
            else vkCmdDispatch(commands, 1, 1, 1);
            barrier(commands);
            if (i == (kind & 4)) barrier(commands);
        }
        end_label(rig, commands);
        end(commands);
        run(rig, rig->queues, commands);
    }
    rig_close(rig);
}

/* A dispatch of `spin` that ends by itself. It is sized by short ones, to take about `milliseconds`. */
static uint32_t groups_lasting(Rig *rig, Push push, long milliseconds) {
    for (uint32_t groups = 16;; groups *= 2) {
        int64_t least_ns = INT64_MAX;
        REPEAT(i, 2) {
            VkCommandBuffer commands = begin_new(rig, rig->queues, ONE_TIME);
            bind_kernel(rig, commands, rig->spin, push);
            vkCmdDispatch(commands, groups, 1, 1);
            end(commands);
            int64_t start_ns = now_ns();
            run(rig, rig->queues, commands);
            if (now_ns() - start_ns < least_ns) least_ns = now_ns() - start_ns;
        }
        if (least_ns > 30e6) return groups * (milliseconds * 1e6 / least_ns);
    }
}

static void run_with_culprit(Rig *rig, uint32_t place, uint32_t groups, Push push) {
    VkCommandBuffer commands = begin_new(rig, rig->queues, ONE_TIME);
    REPEAT(i, 20) {
        char text[32];
        snprintf(text, sizeof text, "part %u", i);
        begin_label(rig, commands, text);
        bool is_culprit = i == place;
        bind_kernel(rig, commands, is_culprit ? rig->spin : rig->count, push);
        vkCmdDispatch(commands, is_culprit ? groups : 1, 1, 1);
        barrier(commands);
        end_label(rig, commands);
    }
    end(commands);
    if (getenv("FAULT_LOSE_AFTER_MS")) ((int64_t(*)(void))rig_function(rig, "vkArmFaults"))();
    VkFence fence = new_fence(rig);
    submit(rig->queues, (Batch){&commands, 1, .fence = fence});
    report("submitted", 1);
    if (vkWaitForFences(rig->device, 1, &fence, VK_TRUE, UINT64_MAX)) _exit(0);
}

/* Of 20 labelled dispatches, number PLACE is `culprit` and takes MILLISECONDS. In each of
   the ROUNDS, it lies seven places on from the one before. */
CASE(stuck) {
    Rig *rig = rig_open((Options){.labels = true});
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->count, "tally");
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->spin, "culprit");
    Push push = {1, 60000};
    uint32_t groups = groups_lasting(rig, push, argument(1, 1000));
    report("groups", groups);
    REPEAT(round, argument(2, 1)) run_with_culprit(rig, (argument(0, 0) + 7 * round) % 20, groups, push);
    rig_close(rig);
}

/* Its second submission waits for a semaphore until its input ends. If EMPTY, one between them does. */
CASE(held) {
    Rig *rig = rig_open((Options){.labels = true});
    Queue *queue = rig->queues;
    VkSemaphore gate = new_timeline(rig);
    set_name(rig, VK_OBJECT_TYPE_SEMAPHORE, gate, "gate");
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->count, "tally");
    signal_timeline(rig, gate, 3);
    VkCommandBuffer buffers[2];
    REPEAT(i, 2) {
        buffers[i] = begin_new(rig, queue, 0);
        begin_label(rig, buffers[i], i ? "behind" : "ahead");
        count_up(rig, buffers[i], 0, 1);
        end_label(rig, buffers[i]);
        end(buffers[i]);
    }
    run(rig, queue, buffers[0]);
    bool empty = argument(0, 0);
    if (empty) submit(queue, (Batch){.wait = gate, .wait_value = 7});
    submit(queue, (Batch){buffers + 1, 1, .wait = empty ? NULL : gate, .wait_value = 7});
    report("submitted", 1);
    while (!input_ended()) sleep_ms(10);
    signal_timeline(rig, gate, 7);
    CHECK(vkQueueWaitIdle(queue->handle));
    rig_close(rig);
}

/* Of STEPS steps, SLOW are held up on the host for MILLISECONDS. It reports when each of those was. */
CASE(hitching) {
    Rig *rig = rig_open((Options){.labels = true});
    Queue *queue = rig->queues;
    VkCommandBuffer commands = begin_new(rig, queue, 0);
    count_up(rig, commands, 0, 1);
    end(commands);
    VkFence fence = new_fence(rig);
    long steps = argument(0, 0), apart = steps / argument(1, 1);
    REPEAT(step, steps) {
        FN(rig, vkQueueBeginDebugUtilsLabelEXT)(queue->handle, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = "step"));
        REPEAT(half, 2) {
            submit(queue, (Batch){&commands, 1, .fence = fence});
            wait_fence(rig, fence);
            if (half || step % apart != apart / 2) continue;
            report("slow_ns", now_ns());
            sleep_ms(argument(2, 0));
        }
        FN(rig, vkQueueEndDebugUtilsLabelEXT)(queue->handle);
    }
    rig_close(rig);
}
