/* Programs that run on and on, have slow steps, or get stuck. */
#include <poll.h>

#include "rig.h"

static bool input_ended(void) { return poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) > 0; }

static void tell(const char *name, int64_t value) {
    report(name, value);
    fflush(stdout);
}

static void begin_label(Rig *rig, VkCommandBuffer commands, const char *text) {
    FN(rig, vkCmdBeginDebugUtilsLabelEXT)(commands, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = text));
}

static void end_label(Rig *rig, VkCommandBuffer commands) { FN(rig, vkCmdEndDebugUtilsLabelEXT)(commands); }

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
        if (step % 100 == 0) tell("reached", step);
        sleep_ms(1);
    }
    report("steps", step);
    rig_close(rig);
}
