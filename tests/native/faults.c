/* Programs for odd devices, failed allocations and bad endings. A round is three dispatches. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rig.h"

static Rig *rig;
static VkFence fence;

static void open_rig(void) {
    rig = rig_open((Options){.labels = true});
    fence = new_fence(rig);
}

/* From here on the fault layer, if there is one, refuses calls. Returns when its counter wraps. */
static int64_t arm(void) {
    int64_t (*arm_faults)(void) = (void *)vkGetDeviceProcAddr(rig->device, "vkArmFaults");
    return arm_faults ? arm_faults() : 0;
}

static VkCommandBuffer fill_round(VkCommandBuffer commands, uint32_t heavy_groups) {
    count_up(rig, commands, 0, 1);
    bind_kernel(rig, commands, rig->spin, (Push){0, heavy_groups > 1 ? 50000 : 100});
    vkCmdDispatch(commands, heavy_groups, 1, 1);
    barrier(commands);
    count_up(rig, commands, 0, 1);
    end(commands);
    return commands;
}

static VkCommandBuffer new_round(const Queue *queue, VkCommandBufferUsageFlags usage) {
    return fill_round(begin_new(rig, queue, usage), 1);
}

/* Tries again when a submit is refused, as a program may. */
static void play(const Queue *queue, VkCommandBuffer commands, uint32_t times) {
    REPEAT(i, times) {
        VkResult result;
        while ((result = try_submit(queue, (Batch){&commands, 1, .fence = fence})) == VK_ERROR_OUT_OF_DEVICE_MEMORY)
            report("refused", 1);
        CHECK(result);
        wait_fence(rig, fence);
    }
}

/* ROUNDS, PAUSE_MS after each. */
CASE(steady) {
    open_rig();
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    arm();
    fill_round(commands, 1);
    REPEAT(i, argument(0, 4)) {
        play(rig->queues, commands, 1);
        sleep_ms(argument(1, 0));
    }
    rig_finish(rig);
}

static void sleep_until(int64_t time_ns) {
    while (now_ns() < time_ns) sleep_ms(0.2);
}

/* Seven rounds. The fourth is long, and starts LEAD_MS before the counter wraps. */
CASE(around_the_wrap) {
    open_rig();
    int64_t wrap_ns = arm();
    VkCommandBuffer light = new_round(rig->queues, 0), heavy = fill_round(begin_new(rig, rig->queues, 0), 64);
    play(rig->queues, light, 3);
    sleep_until(wrap_ns - argument(0, 0) * 1000000);
    play(rig->queues, heavy, 1);
    sleep_until(wrap_ns);
    play(rig->queues, light, 3);
    rig_finish(rig);
}

/* Two rounds, then one buffer that needs a second query pool, then two rounds. */
CASE(growing) {
    open_rig();
    VkCommandBuffer small = begin_new(rig, rig->queues, 0), large = begin_new(rig, rig->queues, 0);
    arm();
    play(rig->queues, fill_round(small, 1), 2);
    count_up(rig, large, 0, 4200);
    end(large);
    play(rig->queues, large, 1);
    play(rig->queues, small, 2);
    rig_finish(rig);
}

/* Queries that are taken or near at hand, but never written. */
CASE(unwritten) {
    open_rig();
    VkCommandBuffer empty = begin_new(rig, rig->queues, 0), unused = new_commands(rig, rig->queues->pool, true);
    end(empty);
    begin(unused, 0);
    fill_round(unused, 1);
    new_round(rig->queues, 0);
    VkCommandBuffer batch[] = {empty, new_round(rig->queues, 0)};
    play(rig->queues, empty, 2);
    submit(rig->queues, (Batch){batch, 2, .fence = fence});
    wait_fence(rig, fence);
    submit(rig->queues, (Batch){.fence = fence});
    wait_fence(rig, fence);
    rig_finish(rig);
}

/* WRITES WAITS ORDERS: copies a query, and leaves out each step whose number is 0. */
CASE(copies_a_query) {
    open_rig();
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    VkQueryPool pool = new_queries(rig, VK_QUERY_TYPE_TIMESTAMP, 1);
    vkCmdResetQueryPool(commands, pool, 0, 1);
    if (argument(0, 1)) vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 0);
    vkCmdCopyQueryPoolResults(commands, pool, 0, 1, rig->data.handle, 0, 8, argument(1, 1) * VK_QUERY_RESULT_WAIT_BIT);
    if (argument(2, 1)) barrier(commands);
    end(commands);
    play(rig->queues, commands, 1);
}

/* On each queue, twice: a copy, and a round if the queue can dispatch. USAGE is the buffers'. */
CASE(every_queue) {
    open_rig();
    Buffer from = new_buffer(rig, 256), to = new_buffer(rig, 256);
    REPEAT(i, rig->queue_count) {
        const Queue *queue = &rig->queues[i];
        VkCommandBuffer commands = begin_new(rig, queue, argument(0, 0));
        vkCmdCopyBuffer(commands, from.handle, to.handle, 1, &(VkBufferCopy){0, 0, 256});
        barrier(commands);
        queue->flags & VK_QUEUE_COMPUTE_BIT ? (void)fill_round(commands, 1) : end(commands);
        from.words[0] = i + 1;
        play(queue, commands, 2);
        REQUIRE(to.words[0] == i + 1);
        report("transfers", 2);
    }
    rig_finish(rig);
}

/* One buffer is pending on two queues at once. If ORDERED, a semaphore keeps the runs apart.
   Then it runs on each queue alone. */
CASE(shared_by_queues) {
    open_rig();
    VkCommandBuffer commands = new_round(rig->queues, SIMULTANEOUS);
    VkSemaphore gate = new_timeline(rig), first = new_timeline(rig), second = new_timeline(rig);
    submit(&rig->queues[0], (Batch){&commands, 1, gate, first, 1, 1, .fence = fence});
    submit(&rig->queues[1], (Batch){&commands, 1, argument(0, 0) ? first : gate, second, .wait_value = 1, .signal_value = 1});
    signal_timeline(rig, gate, 1);
    wait_fence(rig, fence);
    wait_timeline(rig, second, 1);
    REPEAT(i, 2) play(&rig->queues[i], commands, 1);
    rig_finish(rig);
}

/* Two rounds finish. Two more, on queue number QUEUE, are in flight when the device is lost. */
CASE(losing) {
    open_rig();
    arm();
    const Queue *queue = &rig->queues[argument(0, 0)];
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->spin, "culprit");
    VkCommandBuffer rounds[] = {new_round(rig->queues, 0), new_round(queue, 0), new_round(queue, 0)};
    play(rig->queues, rounds[0], 2);
    submit(queue, (Batch){rounds + 1, .count = 1});
    VkResult result = try_submit(queue, (Batch){rounds + 2, 1, .fence = fence});
    if (!result) result = vkWaitForFences(rig->device, 1, &fence, VK_TRUE, UINT64_MAX);
    REQUIRE(result == VK_ERROR_DEVICE_LOST);
    rig_finish(rig);
}

/* The layer's allocations fail from number FIRST on, COUNT times. Others' never do. */
static _Atomic long allocations, first_failure, failure_count;
extern void *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static bool starves(void *caller) {
    Dl_info library;
    if (!first_failure || !dladdr(caller, &library) || !strstr(library.dli_fname, "VkLayer_vktrace")) return false;
    long past = ++allocations - first_failure;
    return past >= 0 && past < failure_count;
}

void *calloc(size_t count, size_t bytes) {
    return starves(__builtin_return_address(0)) ? NULL : __libc_calloc(count, bytes);
}

void *realloc(void *old, size_t bytes) {
    return starves(__builtin_return_address(0)) ? NULL : __libc_realloc(old, bytes);
}

CASE(starved) {
    open_rig();
    failure_count = argument(1, 1);
    first_failure = argument(0, 0);
    VkCommandPool pool = new_pool(rig, rig->queues);
    VkCommandBuffer primary = new_commands(rig, pool, false), secondary = new_commands(rig, pool, true);
    rig->spin = new_kernel(rig, "spin.comp");
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->spin, "spin");
    begin(secondary, 0);
    fill_round(secondary, 1);
    begin(primary, 0);
    FN(rig, vkCmdBeginDebugUtilsLabelEXT)(primary, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = "all"));
    vkCmdExecuteCommands(primary, 1, &secondary);
    FN(rig, vkCmdEndDebugUtilsLabelEXT)(primary);
    play(rig->queues, fill_round(primary, 1), 1);
    VkSemaphore done = new_timeline(rig);
    submit(rig->queues, (Batch){&primary, 1, .signal = done, .signal_value = 1, .submit2 = true});
    wait_timeline(rig, done, 1);
    rig_finish(rig);
    report("allocations", allocations);
}

/* Allocates more command buffers than the layer's reserve can follow, and uses the last. */
CASE(starved_for_long) {
    open_rig();
    failure_count = LONG_MAX;
    first_failure = 1;
    VkCommandBuffer buffers[4000];
    VkResult result = vkAllocateCommandBuffers(rig->device, INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = rig->queues->pool, .commandBufferCount = LENGTH(buffers)), buffers);
    report("result", result);
    if (!result) {
        begin(buffers[LENGTH(buffers) - 1], 0);
        play(rig->queues, fill_round(buffers[LENGTH(buffers) - 1], 1), 1);
    }
    rig_finish(rig);
}

/* Five rounds are awaited, each in another way. With STUCK, a sixth is submitted and never runs. */
static void work_before_the_end(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    open_rig();
    VkCommandBuffer commands = new_round(rig->queues, 0);
    VkSemaphore timeline = new_timeline(rig);
    play(rig->queues, commands, 1);
    submit(rig->queues, (Batch){&commands, .count = 1});
    CHECK(vkQueueWaitIdle(rig->queues->handle));
    submit(rig->queues, (Batch){&commands, .count = 1});
    CHECK(vkDeviceWaitIdle(rig->device));
    submit(rig->queues, (Batch){&commands, 1, .signal = timeline, .signal_value = 1});
    wait_timeline(rig, timeline, 1);
    submit(rig->queues, (Batch){&commands, 1, .fence = fence});
    while (vkGetFenceStatus(rig->device, fence) == VK_NOT_READY) {}
    if (argument(0, 0)) submit(rig->queues, (Batch){&commands, 1, .wait = timeline, .wait_value = 2});
}

CASE(exit) { work_before_the_end(), exit(3); }
CASE(_exit) { work_before_the_end(), _exit(3); }
CASE(abort) { work_before_the_end(), abort(); }
CASE(segfault) { work_before_the_end(), *(volatile int *)argument(9, 0) = 1; }
CASE(sigkill) { work_before_the_end(), raise(SIGKILL); }

static void last_round(void) {
    CHECK(vkResetFences(rig->device, 1, &fence));
    play(rig->queues, new_round(rig->queues, 0), 1);
    rig_finish(rig);
}

/* Like a static object's destructor, this handler is older than the layer's, so it runs later. */
CASE(destructor) { atexit(last_round), work_before_the_end(); }

/* Two rounds, the line "ready=1", a wait for a line or the end of its input, and two rounds. */
CASE(pausing) {
    open_rig();
    VkCommandBuffer commands = new_round(rig->queues, 0);
    play(rig->queues, commands, 2);
    report("ready", 1);
    getchar();
    play(rig->queues, commands, 2);
    rig_finish(rig);
}

/* Records once, then runs a round every 10 ms until its input ends. Reports the times around each. */
CASE(timed_rounds) {
    open_rig();
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->spin, "early name");
    VkCommandBuffer commands = new_round(rig->queues, 0);
    for (; !input_ended(); sleep_ms(10)) {
        report("before_ns", now_ns());
        play(rig->queues, commands, 1);
        report("after_ns", now_ns());
    }
    rig_finish(rig);
}

static int64_t resident_bytes(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fscanf(file, "%*d %ld", &pages) == 1 && !fclose(file));
    return pages * getpagesize();
}

/* Makes, runs and frees all that a round needs, ROUNDS times. Reports the growth after a warm-up. */
CASE(churning) {
    open_rig();
    VkSemaphore never_awaited = new_timeline(rig);
    int64_t heap_bytes = 0, resident = 0;
    REPEAT(i, argument(0, 0)) {
        if (i == i_end / 5) heap_bytes = mallinfo2().uordblks, resident = resident_bytes();
        VkCommandBuffer commands = begin_new(rig, rig->queues, ONE_TIME);
        count_up(rig, commands, 0, 1);
        end(commands);
        submit(rig->queues, (Batch){.signal = never_awaited, .signal_value = i + 1});
        run(rig, rig->queues, commands);
        vkFreeCommandBuffers(rig->device, rig->queues->pool, 1, &commands);
    }
    report("heap_growth", mallinfo2().uordblks - heap_bytes);
    report("resident_growth", resident_bytes() - resident);
    rig_finish(rig);
}

/* The variable TEXT names a kernel, a queue, a buffer and two labels. */
CASE(named) {
    open_rig();
    const char *text = getenv("TEXT");
    const VkDebugUtilsLabelEXT *label = INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = text);
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->spin, text);
    set_name(rig, VK_OBJECT_TYPE_QUEUE, rig->queues->handle, text);
    VkCommandBuffer commands = begin_new(rig, rig->queues, 0);
    set_name(rig, VK_OBJECT_TYPE_COMMAND_BUFFER, commands, text);
    FN(rig, vkCmdBeginDebugUtilsLabelEXT)(commands, label);
    vkCmdFillBuffer(commands, rig->data.handle, 64, 64, 1);
    barrier(commands);
    count_up(rig, commands, 0, 1);
    FN(rig, vkCmdEndDebugUtilsLabelEXT)(commands);
    FN(rig, vkQueueBeginDebugUtilsLabelEXT)(rig->queues->handle, label);
    play(rig->queues, fill_round(commands, 1), 4);
    FN(rig, vkQueueEndDebugUtilsLabelEXT)(rig->queues->handle);
    rig_finish(rig);
}

/* TIMES ONE_TIME: records a round anew each time, whose light and heavy dispatch may overlap.
   With TIMES below 0 it is recorded once. */
CASE(overlapping) {
    open_rig();
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->count, "light");
    set_name(rig, VK_OBJECT_TYPE_PIPELINE, rig->spin, "heavy");
    VkCommandBuffer commands = new_commands(rig, rig->queues->pool, false);
    REPEAT(i, labs(argument(0, 1))) {
        if (!i || argument(0, 1) > 0) {
            begin(commands, argument(1, 0) ? ONE_TIME : 0);
            count_up(rig, commands, 0, 1);
            bind_kernel(rig, commands, rig->spin, (Push){1, 20000});
            vkCmdDispatch(commands, 8, 1, 1);
            bind_kernel(rig, commands, rig->count, (Push){2, 0});
            vkCmdDispatch(commands, 1, 1, 1);
            barrier(commands);
            end(commands);
        }
        play(rig->queues, commands, 1);
    }
    report("dispatches", rig->data.words[1] + rig->data.words[2]);
    rig_finish(rig);
}

/* In the next case, the disk stalls when the layer's own thread grows a file. */
static _Atomic bool disk_stalls, disk_stalled;

int posix_fallocate(int file, off_t start, off_t bytes) {
    char thread[17] = "";
    prctl(PR_GET_NAME, thread);
    while (disk_stalls && !strcmp(thread, "vktrace")) {
        disk_stalled = true;
        sleep_ms(1);
    }
    return ((__typeof__(&posix_fallocate))dlsym(RTLD_NEXT, "posix_fallocate"))(file, start, bytes);
}

/* Leaves a round to that thread to collect, and runs two more while it is stalled. */
CASE(stalled_disk) {
    open_rig();
    VkCommandBuffer first = new_round(rig->queues, 0), second = new_round(rig->queues, 0);
    disk_stalls = true;
    /* On a busy machine the round could otherwise end in time for its own submit to collect it. */
    VkSemaphore gate = new_timeline(rig);
    submit(rig->queues, (Batch){&first, 1, .wait = gate, .wait_value = 1});
    signal_timeline(rig, gate, 1);
    while (!disk_stalled) sleep_ms(1);
    play(rig->queues, second, 2);
    disk_stalls = false;
    rig_finish(rig);
}
