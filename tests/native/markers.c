/* What llama.cpp does under GGML_VK_DEBUG_MARKERS, which vktrace sets for it. */
#include <pthread.h>
#include <stdlib.h>

#include "rig.h"

enum { THREADS = 4, GRAPHS = 100000 };

static void *open_labels(void *shared) {
    Rig *rig = shared;
    PFN_vkQueueBeginDebugUtilsLabelEXT open_label = FN(rig, vkQueueBeginDebugUtilsLabelEXT);
    REPEAT(i, GRAPHS)
        open_label(rig->queues->handle, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = "graph"));
    return NULL;
}

/* In many of its releases, each thread opens queue labels without the lock that guards the queue. */
CASE(unlocked_labels) {
    Rig *rig = rig_open((Options){.labels = true});
    pthread_t threads[THREADS];
    if (getenv("GGML_VK_DEBUG_MARKERS")) {
        REPEAT(i, THREADS) pthread_create(&threads[i], NULL, open_labels, rig);
        REPEAT(i, THREADS) pthread_join(threads[i], NULL);
    }
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    count_up(rig, commands, 0, 1);
    end(commands);
    run(rig, rig->queues, commands);
    rig_finish(rig);
}
