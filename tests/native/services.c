/* Programs that behave as daemons and servers do. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

#define OTHER_USER 4321

static void work(Rig *rig, VkPipeline kernel, uint32_t dispatches) {
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    VkFence fence = new_fence(rig);
    bind_kernel(rig, commands, kernel, (Push){0});
    vkCmdDispatch(commands, 1, 1, 1);
    barrier(commands);
    end(commands);
    REPEAT(i, dispatches) {
        submit(rig->queues, (Batch){&commands, 1, .fence = fence});
        wait_fence(rig, fence);
    }
    report("dispatches", dispatches);
}

/* DISPATCHES. Opens its device, closes all descriptors and changes its user, and only then makes a
   kernel. */
CASE(drops_user) {
    Rig *rig = rig_open((Options){0});
    VkShaderModule module = new_module(rig, "count.comp");
    closefrom(3); /* only some drivers have no descriptors of their own */
    REQUIRE(!setgid(OTHER_USER) && !setuid(OTHER_USER));
    work(rig, new_pipeline(rig, module, "main", rig->layout), argument(0, 10));
    rig_close(rig);
}

/* Closes all descriptors, the driver's among them, once it needs no more of the driver's memory.
   Files of its own then take their numbers. */
CASE(closes_descriptors) {
    Rig *rig = rig_open((Options){0});
    closefrom(3);
    FILE *files[16];
    REPEAT(i, LENGTH(files)) REQUIRE((files[i] = tmpfile()));
    work(rig, rig->count, 3);
    REPEAT(i, LENGTH(files)) REQUIRE(!lseek(fileno(files[i]), 0, SEEK_END));
    _exit(0);
}

/* Three dispatches. Then it prints "ready=1" and keeps its device until its input ends. */
CASE(lingering) {
    Rig *rig = rig_open((Options){0});
    work(rig, rig->count, 3);
    report("ready", 1);
    getchar();
    rig_close(rig);
}

/* Three dispatches, and no exit handlers. */
CASE(closes_and_quits) {
    Rig *rig = rig_open((Options){0});
    work(rig, rig->count, 3);
    rig_close(rig);
    _exit(0);
}

/* One dispatch, and COUNT recordings that never run but fill the capture's streams. */
CASE(recorded_once) {
    Rig *rig = rig_open((Options){0});
    VkCommandBuffer commands = new_commands(rig, rig->queues->pool, false);
    REPEAT(i, argument(0, 0)) begin(commands, 0), end(commands);
    work(rig, rig->count, 1);
    rig_close(rig);
}

CASE(only_an_instance) {
    VkInstance instance;
    CHECK(vkCreateInstance(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO), NULL, &instance));
    vkDestroyInstance(instance, NULL);
}

static void serve_request(uint32_t number) {
    Rig *rig = rig_open((Options){0});
    work(rig, rig->count, number);
    char name[32];
    snprintf(name, sizeof name, "answer-%u", number);
    FILE *answer = fopen(name, "w");
    REQUIRE(answer && fprintf(answer, "%u\n", rig->data.words[0]) > 0 && !fclose(answer));
    _exit(0); /* with its device open, as a forked worker does */
}

/* Works once itself. Then it forks a worker for each SIGUSR1, and ends by SIGTERM.
   It prints each signal that it gets. */
CASE(forking_server) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    Rig *rig = rig_open((Options){0});
    work(rig, rig->count, 1);
    rig_close(rig);
    report("ready", 1);
    for (int number, status, requests = 0; !sigwait(&all, &number);) {
        report("signal", number);
        if (number == SIGUSR1 && (requests++, !fork())) serve_request(requests);
        if (number == SIGCHLD && wait(&status) > 0) report("worker_status", status);
        if (number == SIGUSR2) return;
        if (number == SIGTERM) break;
    }
    raise(SIGTERM);
    sigprocmask(SIG_UNBLOCK, &all, NULL);
}
