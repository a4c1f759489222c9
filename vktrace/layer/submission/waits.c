/* The program's waits. Whatever it has seen finish is in the capture before the wait returns. */
#include "submission/queue.h"

/* Reading queries takes a few microseconds, unless the driver waits for them. */
#define LONGEST_READ_NS 100000
/* A thread that spins must leave the device's lock free for those that submit. */
#define EARLY_COLLECTION_GAP_NS 10000

typedef struct {
    Device *device;
    Operation operation;
    bool blocking, patient;
    int64_t start_ns, end_ns;
    VkResult result;
    bool news; /* it showed the program the end of some submission */
} Wait;

/* What is collected while the device is still at work need not delay the end of the wait. */
static void collect_early(Device *device, int64_t time_ns) {
    if (time_ns - LOAD(device->collected_early_ns) < EARLY_COLLECTION_GAP_NS) return;
    STORE(device->collected_early_ns, time_ns);
    lock(&device->lock);
    collect(device);
    unlock(&device->lock);
}

static Wait begin_wait(const void *handle, Operation operation, uint64_t timeout_ns) {
    Device *device = find_device(handle);
    int64_t start_ns = now_ns();
    collect_early(device, start_ns);
    return (Wait){device, operation, timeout_ns > 0, timeout_ns >= SECOND_NS, .start_ns = start_ns};
}

/* Takes the device's lock, unless the call was a poll that found nothing. */
static bool wait_returned(Wait *wait, VkResult result) {
    wait->end_ns = now_ns();
    wait->result = result;
    if (result <= VK_SUCCESS) lock(&wait->device->lock);
    return result == VK_SUCCESS;
}

static VkResult end_wait(Wait *wait) {
    Device *device = wait->device;
    if (wait->result > VK_SUCCESS ||
        (wait->result == VK_SUCCESS && !wait->blocking && !wait->news)) {
        record_poll(wait->operation, wait->start_ns, wait->end_ns);
    } else {
        uint32_t call = record_wait(wait->operation, wait->start_ns, wait->end_ns, wait->result);
        for (Queue *queue = device->queues; queue < device->queues + device->queue_count; queue++) {
            if (call != NO_INDEX && queue->sighted_serial < queue->seen_serial)
                CAPTURE(STREAM_SIGHTING, SightingRecord, .serial = queue->seen_serial, .call = call,
                        .queue = queue->id);
            if (queue->sighted_serial < queue->seen_serial) journal_sighting(queue, wait->patient);
            queue->sighted_serial = queue->seen_serial;
        }
        note_result(device, wait->result);
        collect(device);
    }
    if (wait->result <= VK_SUCCESS) unlock(&device->lock);
    return wait->result;
}

VkResult hook_WaitForFences(VkDevice handle, uint32_t count, const VkFence *fences, VkBool32 all,
                            uint64_t timeout_ns) {
    Wait wait = begin_wait(handle, OPERATION_WaitForFences, timeout_ns);
    Device *device = wait.device;
    if (wait_returned(&wait, device->next.WaitForFences(handle, count, fences, all, timeout_ns))) {
        bool unsure = !all && count > 1;
        wait.patient &= !unsure;
        for (uint32_t i = 0; i < count; i++)
            if (!unsure || device->next.GetFenceStatus(handle, fences[i]) == VK_SUCCESS)
                wait.news |= signal_seen(device, VK_OBJECT_TYPE_FENCE, KEY(fences[i]), 0);
        if (unsure) wait.end_ns = now_ns();
    }
    return end_wait(&wait);
}

VkResult hook_GetFenceStatus(VkDevice handle, VkFence fence) {
    Wait wait = begin_wait(handle, OPERATION_GetFenceStatus, 0);
    if (wait_returned(&wait, wait.device->next.GetFenceStatus(handle, fence)))
        wait.news = signal_seen(wait.device, VK_OBJECT_TYPE_FENCE, KEY(fence), 0);
    return end_wait(&wait);
}

VkResult hook_WaitSemaphores(VkDevice handle, const VkSemaphoreWaitInfo *info,
                             uint64_t timeout_ns) {
    Wait wait = begin_wait(handle, OPERATION_WaitSemaphores, timeout_ns);
    Device *device = wait.device;
    if (wait_returned(&wait, device->next.WaitSemaphores(handle, info, timeout_ns))) {
        bool unsure = info->flags & VK_SEMAPHORE_WAIT_ANY_BIT && info->semaphoreCount > 1;
        wait.patient &= !unsure;
        for (uint32_t i = 0; i < info->semaphoreCount; i++) {
            uint64_t value = info->pValues[i];
            if (!unsure ||
                !device->next.GetSemaphoreCounterValue(handle, info->pSemaphores[i], &value))
                wait.news |=
                    signal_seen(device, VK_OBJECT_TYPE_SEMAPHORE, KEY(info->pSemaphores[i]), value);
        }
        if (unsure) wait.end_ns = now_ns();
    }
    return end_wait(&wait);
}

VkResult hook_GetSemaphoreCounterValue(VkDevice handle, VkSemaphore semaphore, uint64_t *value) {
    Wait wait = begin_wait(handle, OPERATION_GetSemaphoreCounterValue, 0);
    if (wait_returned(&wait, wait.device->next.GetSemaphoreCounterValue(handle, semaphore, value)))
        wait.news = signal_seen(wait.device, VK_OBJECT_TYPE_SEMAPHORE, KEY(semaphore), *value);
    return end_wait(&wait);
}

/* A query or an event proves no submission's end, but a program can wait for the GPU through one.
   Lavapipe waits for queries even when it is not asked to. */
VkResult hook_GetQueryPoolResults(VkDevice handle, VkQueryPool pool, uint32_t first, uint32_t count,
                                  size_t bytes, void *values, VkDeviceSize stride,
                                  VkQueryResultFlags flags) {
    Wait wait = begin_wait(handle, OPERATION_GetQueryPoolResults, 0);
    wait_returned(&wait, wait.device->next.GetQueryPoolResults(handle, pool, first, count, bytes,
                                                               values, stride, flags));
    wait.blocking = wait.end_ns - wait.start_ns > LONGEST_READ_NS;
    return end_wait(&wait);
}

VkResult hook_GetEventStatus(VkDevice handle, VkEvent event) {
    Wait wait = begin_wait(handle, OPERATION_GetEventStatus, 0);
    wait_returned(&wait, wait.device->next.GetEventStatus(handle, event));
    return end_wait(&wait);
}

VkResult hook_QueueWaitIdle(VkQueue handle) {
    Wait wait = begin_wait(handle, OPERATION_QueueWaitIdle, UINT64_MAX);
    Queue *queue = STATE(wait.device, QUEUE, handle);
    Use last = {queue, queue ? LOAD(queue->submitted_serial) : 0};
    if (wait_returned(&wait, wait.device->next.QueueWaitIdle(handle)) && queue) queue_seen(last);
    return end_wait(&wait);
}

VkResult hook_DeviceWaitIdle(VkDevice handle) {
    Wait wait = begin_wait(handle, OPERATION_DeviceWaitIdle, UINT64_MAX);
    Device *device = wait.device;
    Use last[device->queue_count + 1];
    for (uint32_t i = 0; i < device->queue_count; i++)
        last[i] = (Use){&device->queues[i], LOAD(device->queues[i].submitted_serial)};
    if (wait_returned(&wait, device->next.DeviceWaitIdle(handle)))
        for (uint32_t i = 0; i < device->queue_count; i++) queue_seen(last[i]);
    return end_wait(&wait);
}
