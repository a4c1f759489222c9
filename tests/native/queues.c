/* Many threads, queues, devices, instances and processes. */
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

static Rig *shared;
static pthread_mutex_t queue_locks[MAX_QUEUES];

static void in_threads(uint32_t count, void *(*work)(void *)) {
    pthread_t threads[count];
    REPEAT(i, count) REQUIRE(!pthread_create(&threads[i], NULL, work, (void *)(uintptr_t)i));
    REPEAT(i, count) pthread_join(threads[i], NULL);
}

/* Records anew each round, on a queue that other threads may share. Where the queue can compute,
   every other round's buffer is for simultaneous use, which takes the layer's other route. */
static void *keep_busy(void *number) {
    Rig *rig = shared;
    uint32_t thread = (uintptr_t)number, place = thread % rig->queue_count, round = 0;
    const Queue *queue = &rig->queues[place];
    bool computes = queue->flags & VK_QUEUE_COMPUTE_BIT;
    VkCommandBuffer commands = new_commands(rig, new_pool(rig, queue), false);
    Buffer own = new_buffer(rig, 8);
    Batch batch = {&commands, 1, .fence = new_fence(rig)};
    for (int64_t until_ns = now_ns() + argument(2, 0) * 1000000000; round < argument(1, 0) || now_ns() < until_ns;) {
        begin(commands, ++round % 2 && computes ? SIMULTANEOUS : ONE_TIME);
        vkCmdFillBuffer(commands, own.handle, 0, 4, round);
        barrier(commands);
        vkCmdCopyBuffer(commands, own.handle, own.handle, 1, &(VkBufferCopy){0, 4, 4});
        barrier(commands);
        if (computes) count_up(rig, commands, thread, 2);
        end(commands);
        pthread_mutex_lock(&queue_locks[place]);
        submit(queue, batch);
        pthread_mutex_unlock(&queue_locks[place]);
        wait_fence(rig, batch.fence);
        REQUIRE(own.words[1] == round);
        if (argument(2, 0)) sleep_ms(20);
    }
    report("dispatches", rig->data.words[thread]);
    report("transfers", 2 * round);
    report("transfer_only", computes ? 0 : 2 * round);
    report("no_clock", queue->valid_bits ? 0 : 2 * round + rig->data.words[thread]);
    return NULL;
}

/* THREADS ROUNDS [SECONDS]: uses all queues at once. 0 threads means one for each. */
CASE(threads) {
    shared = rig_open((Options){0});
    in_threads(argument(0, 0) ? argument(0, 0) : shared->queue_count, keep_busy);
    report("queues", shared->queue_count);
    rig_close(shared);
}

static void count_on(Rig *rig, uint32_t times) {
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    uint32_t before = rig->data.words[0];
    count_up(rig, commands, 0, times);
    end(commands);
    run(rig, rig->queues, commands);
    report("dispatches", rig->data.words[0] - before);
}

static void count_alone(uint32_t times) {
    Rig *rig = rig_open((Options){0});
    count_on(rig, times);
    rig_close(rig);
}

/* Device N runs N dispatches. The first is gone, with its instance, before the others come.
   Then two share an instance while one has its own. */
CASE(devices) {
    count_alone(1);
    Rig *rigs[] = {rig_open((Options){0}), NULL, NULL};
    rigs[1] = rig_open((Options){.instance = rigs[0]->instance});
    rigs[2] = rig_open((Options){0});
    REPEAT(i, 3) count_on(rigs[i], 1);
    for (int i = 2; i >= 0; i--) {
        count_on(rigs[i], i + 1);
        rig_close(rigs[i]);
    }
}

static void *open_and_count(void *number) {
    count_alone((uintptr_t)number + 1);
    return NULL;
}

/* Four threads make, use and destroy an instance and a device each. */
CASE(opening_at_once) { in_threads(4, open_and_count); }

static void in_child(uint32_t times, bool executes) {
    pid_t child = fork();
    if (!child && executes) execl((const char *)getauxval(AT_EXECFN), "queues", "alone", "8", NULL);
    if (!child && times) count_alone(times);
    if (!child) _exit(0);
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && !status);
}

CASE(alone) { count_alone(argument(0, 0)); }

/* LATE_FORK: the parent runs 1 dispatch, then 2. A child that is forked first runs 4, one that
   executes runs 8, and one does nothing. If asked, one forked from the live parent runs 16. */
CASE(children) {
    in_child(4, false);
    Rig *rig = rig_open((Options){0});
    count_on(rig, 1);
    in_child(0, true);
    in_child(0, false);
    if (argument(0, 0)) in_child(16, false);
    count_on(rig, 2);
    rig_close(rig);
}

/* ORDERED: one buffer of 2 dispatches goes to two queues at once, and later to one alone. */
CASE(shared_buffer) {
    Rig *rig = rig_open((Options){0});
    REQUIRE(rig->queue_count > 1 && rig->queues[0].family == rig->queues[1].family);
    VkCommandBuffer commands = begin_new(rig, rig->queues, SIMULTANEOUS);
    count_up(rig, commands, 0, 2);
    end(commands);
    VkSemaphore gate = new_timeline(rig), first = new_timeline(rig);
    submit(&rig->queues[0], (Batch){&commands, 1, gate, first, .wait_value = 1, .signal_value = 1});
    submit(&rig->queues[1], (Batch){&commands, 1, argument(0, 0) ? first : gate, .wait_value = 1});
    signal_timeline(rig, gate, 1);
    CHECK(vkDeviceWaitIdle(rig->device));
    run(rig, &rig->queues[1], commands);
    rig_finish(rig);
}

/* The program learns that a buffer has finished only from another queue's fence, and at once runs
   it again, in every other round beside a buffer for simultaneous use. */
CASE(seen_from_another_queue) {
    Rig *rig = rig_open((Options){0});
    REQUIRE(rig->queue_count > 1);
    VkCommandBuffer buffers[2];
    REPEAT(i, 2) {
        buffers[i] = begin_new(rig, rig->queues, i ? SIMULTANEOUS : 0);
        count_up(rig, buffers[i], 0, 1);
        end(buffers[i]);
    }
    VkSemaphore timeline = new_timeline(rig);
    VkFence fence = new_fence(rig);
    REPEAT(i, 40) {
        submit(&rig->queues[0], (Batch){buffers, 1 + i % 2, .signal = timeline, .signal_value = i + 1});
        submit(&rig->queues[1], (Batch){.wait = timeline, .wait_value = i + 1, .fence = fence});
        wait_fence(rig, fence);
    }
    rig_finish(rig);
}

/* A fill for simultaneous use on a transfer-only queue, which can neither reset nor copy queries. */
CASE(shared_transfer) {
    Rig *rig = rig_open((Options){0});
    Queue *queue = find_queue(rig, VK_QUEUE_TRANSFER_BIT, VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT);
    REQUIRE(queue);
    VkCommandBuffer commands = begin_new(rig, queue, SIMULTANEOUS);
    vkCmdFillBuffer(commands, rig->data.handle, 0, 4, 1);
    barrier(commands);
    end(commands);
    submit(queue, (Batch){(VkCommandBuffer[]){commands, commands}, .count = 2});
    CHECK(vkQueueWaitIdle(queue->handle));
    report("transfers", 2 * rig->data.words[0]);
    rig_close(rig);
}

/* The value 2 of a timeline is promised before the value 1, by another queue. */
CASE(signals_out_of_order) {
    Rig *rig = rig_open((Options){0});
    REQUIRE(rig->queue_count > 1);
    VkCommandBuffer buffers[2];
    REPEAT(i, 2) {
        buffers[i] = begin_new(rig, &rig->queues[i], 0);
        count_up(rig, buffers[i], i, 1);
        end(buffers[i]);
    }
    VkSemaphore gate = new_timeline(rig), timeline = new_timeline(rig);
    submit(&rig->queues[0], (Batch){&buffers[0], 1, gate, timeline, .wait_value = 1, .signal_value = 2});
    submit(&rig->queues[1], (Batch){&buffers[1], 1, .signal = timeline, .signal_value = 1});
    wait_timeline(rig, timeline, 1);
    signal_timeline(rig, gate, 1);
    wait_timeline(rig, timeline, 2);
    report("dispatches", rig->data.words[0] + rig->data.words[1]);
    rig_close(rig);
}
