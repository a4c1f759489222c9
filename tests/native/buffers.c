/* The lives of command buffers. */
#include "rig.h"

CASE(resubmitted) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    count_up(rig, commands, 0, 3);
    end(commands);
    REPEAT(i, 5) run(rig, rig->queues, commands);
    report("dispatches", rig->data.words[0]);
    rig_close(rig);
}
