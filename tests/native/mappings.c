/* Stands between the layer and the C library, to watch the layer's mappings. */
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rig.h"

#define POPULATE_WRITE 23

static atomic_uintptr_t faulting_address;
static atomic_int faults_ahead, unmapped_meanwhile;

/* As slow as on a busy disk, so that the program's thread moves on to another window. */
int madvise(void *address, size_t bytes, int advice) {
    if (advice == POPULATE_WRITE) {
        faulting_address = (uintptr_t)address;
        sleep_ms(20);
        faulting_address = 0;
        faults_ahead++;
    }
    return syscall(SYS_madvise, address, bytes, advice);
}

int munmap(void *address, size_t bytes) {
    unmapped_meanwhile += faulting_address - (uintptr_t)address < bytes;
    return syscall(SYS_munmap, address, bytes);
}

/* Fills the capture with distinct labels until the layer has taken FAULTS page faults ahead. */
CASE(moving_on) {
    Rig *rig = rig_open((Options){.labels = true});
    VkCommandBuffer commands = new_commands(rig, rig->queues->pool, false);
    VkFence fence = new_fence(rig);
    for (int step = 0; faults_ahead < argument(0, 1) && step < 20000; step++) {
        char text[1024];
        snprintf(text, sizeof text, "%-1000d", step);
        begin(commands, ONE_TIME);
        FN(rig, vkCmdBeginDebugUtilsLabelEXT)(
            commands, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = text));
        count_up(rig, commands, 0, 1);
        FN(rig, vkCmdEndDebugUtilsLabelEXT)(commands);
        end(commands);
        submit(rig->queues, (Batch){&commands, 1, .fence = fence});
        wait_fence(rig, fence);
    }
    rig_close(rig);
    report("faults_ahead", faults_ahead);
    report("unmapped_meanwhile", unmapped_meanwhile);
}
