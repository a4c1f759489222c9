/* The lives of a device's queues, and the program's labels on them. */
#include "submission/queue.h"

#define TEARDOWN_PATIENCE_NS (5 * SECOND_NS)

bool queues_create(Device *device, const VkDeviceCreateInfo *info) {
    PFN_vkGetPhysicalDeviceQueueFamilyProperties list_families =
        device->instance->next.GetPhysicalDeviceQueueFamilyProperties;
    list_families(device->physical, &device->family_count, NULL);
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++)
        device->queue_count += info->pQueueCreateInfos[i].queueCount;
    device->families = allocate(device->family_count * sizeof *device->families);
    Queue *queue = device->queues = allocate(device->queue_count * sizeof *queue);
    device->queues_in_family = allocate(device->family_count * sizeof(uint32_t));
    if (!device->families || !device->queues_in_family || !queue) return false;
    list_families(device->physical, &device->family_count, device->families);
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++) {
        const VkDeviceQueueCreateInfo *group = &info->pQueueCreateInfos[i];
        device->queues_in_family[group->queueFamilyIndex] += group->queueCount;
        for (uint32_t index = 0; index < group->queueCount; index++)
            *queue++ = (Queue){device, .family = group->queueFamilyIndex, .index = index,
                               .flags = group->flags};
    }
    return true;
}

/* The program's work has ended, but the layer's last fence may follow just behind it. */
static void queue_destroy(Queue *queue) {
    Device *device = queue->device;
    if (queue->markers.count) {
        VkFence last = queue->markers.items[queue->markers.count - 1].fence;
        device->next.WaitForFences(device->handle, 1, &last, VK_TRUE, TEARDOWN_PATIENCE_NS);
    }
    collect_queue(queue);
    while (queue->running.first) pending_free(queue, pending_pop(&queue->running));
    while (queue->collected.first) pending_free(queue, pending_pop(&queue->collected));
    EACH(marker, queue->markers) device->next.DestroyFence(device->handle, marker->fence, NULL);
    if (queue->courier_pool)
        device->next.DestroyCommandPool(device->handle, queue->courier_pool, NULL);
    EACH(fence, queue->idle_fences) device->next.DestroyFence(device->handle, *fence, NULL);
    free(queue->idle_fences.items);
    free(queue->values.items);
    free(queue->markers.items);
    free(queue->awaited.items);
    free(queue->holds.items);
    forget_contents(queue);
    if (!device->lost) capture_end_stall(queue->stalled_ns);
    free(queue->idle_couriers.items);
}

void queues_destroy(Device *device) {
    lock(&device->lock);
    for (uint32_t i = 0; i < device->queue_count; i++) queue_destroy(&device->queues[i]);
    unlock(&device->lock);
}

uint32_t queue_id(const Queue *queue) { return queue->id; }

static void note_queue(Device *device, uint32_t family, uint32_t index,
                       VkDeviceQueueCreateFlags flags, VkQueue handle) {
    lock(&device->lock);
    for (Queue *queue = device->queues; queue < device->queues + device->queue_count; queue++) {
        if (!handle || queue->handle) continue;
        if (queue->family != family || queue->index != index || queue->flags != flags) continue;
        queue->handle = handle;
        queue->id = new_object_id();
        keep_state(device, VK_OBJECT_TYPE_QUEUE, KEY(handle), queue, NULL);
        CAPTURE(STREAM_QUEUE, QueueRecord, .id = queue->id, .device = device->id, .family = family,
                .index = index, .flags = device->families[family].queueFlags,
                .valid_bits = device->families[family].timestampValidBits);
    }
    unlock(&device->lock);
}

void hook_GetDeviceQueue(VkDevice handle, uint32_t family, uint32_t index, VkQueue *queue) {
    Device *device = find_device(handle);
    device->next.GetDeviceQueue(handle, family, index, queue);
    note_queue(device, family, index, 0, *queue);
}

void hook_GetDeviceQueue2(VkDevice handle, const VkDeviceQueueInfo2 *info, VkQueue *queue) {
    Device *device = find_device(handle);
    device->next.GetDeviceQueue2(handle, info, queue);
    note_queue(device, info->queueFamilyIndex, info->queueIndex, info->flags, *queue);
}

/* Ends a label if given none. The lock is for llama.cpp, whose threads may label one queue at
   once, and only because vktrace asked it for names. Mesa would crash. */
static void label_queue(VkQueue handle, const VkDebugUtilsLabelEXT *label) {
    Device *device = find_device(handle);
    Queue *queue = STATE(device, QUEUE, handle);
    if (queue) lock(&queue->submit_lock);
    if (queue && tracing_at(now_ns()))
        CAPTURE(STREAM_QUEUE_LABEL, QueueLabelRecord,
                .next_serial = LOAD(queue->submitted_serial) + 1,
                .label_text = capture_passing_text(label ? label->pLabelName : NULL),
                .queue = queue->id, .begins = label != NULL);
    if (label && device->next.QueueBeginDebugUtilsLabelEXT)
        device->next.QueueBeginDebugUtilsLabelEXT(handle, label);
    if (!label && device->next.QueueEndDebugUtilsLabelEXT)
        device->next.QueueEndDebugUtilsLabelEXT(handle);
    if (queue) unlock(&queue->submit_lock);
}

void hook_QueueBeginDebugUtilsLabelEXT(VkQueue handle, const VkDebugUtilsLabelEXT *label) {
    label_queue(handle, label);
}

void hook_QueueEndDebugUtilsLabelEXT(VkQueue handle) { label_queue(handle, NULL); }
