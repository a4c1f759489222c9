/* Part of fault_layer.c: pretended queues, which all feed lavapipe's one, and submits and waits. */

static const struct {
    VkQueueFlags flags;
    uint32_t queue_count;
    bool has_stamps;
} FAMILIES[] = {
    {VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, 2, true},
    {VK_QUEUE_TRANSFER_BIT, 1, true},
    {VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, 1, false},
};

static struct Pretended {
    void *dispatch;
    VkQueue real;
} pretended[LENGTH(FAMILIES)][2];

static VkQueue real_queue(VkQueue queue) {
    return getenv("FAULT_QUEUES") ? ((struct Pretended *)queue)->real : queue;
}

static void list_families(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *first, size_t stride);

HOOK(void, GetPhysicalDeviceQueueFamilyProperties, VkPhysicalDevice physical, uint32_t *count,
     VkQueueFamilyProperties *families) {
    list_families(physical, count, families, sizeof *families);
}

HOOK(void, GetPhysicalDeviceQueueFamilyProperties2, VkPhysicalDevice physical, uint32_t *count,
     VkQueueFamilyProperties2 *families) {
    list_families(physical, count, families ? &families->queueFamilyProperties : NULL, sizeof *families);
}

static void list_families(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *first, size_t stride) {
    uint32_t total = getenv("FAULT_QUEUES") ? LENGTH(FAMILIES) : 1;
    if (!first || *count > total) *count = total;
    REPEAT(i, first ? *count : 0) {
        VkQueueFamilyProperties *family = (void *)((char *)first + i * stride);
        next_GetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1}, family);
        family->timestampValidBits = FAMILIES[i].has_stamps * valid_bits();
        if (total > 1) family->queueFlags = FAMILIES[i].flags, family->queueCount = FAMILIES[i].queue_count;
        if (i == 1 && getenv("FAULT_FLOW_FAMILY")) family->queueFlags = VK_QUEUE_OPTICAL_FLOW_BIT_NV;
    }
}

HOOK(void, GetDeviceQueue, VkDevice device, uint32_t family, uint32_t index, VkQueue *queue) {
    next_GetDeviceQueue(device, 0, 0, queue);
    if (!getenv("FAULT_QUEUES")) return;
    /* The loader would have done this for a queue that it had seen. */
    *(void **)*queue = *(void **)device;
    pretended[family][index] = (struct Pretended){*(void **)device, *queue};
    *queue = (VkQueue)&pretended[family][index];
}

HOOK(VkResult, CreateCommandPool, VkDevice device, const VkCommandPoolCreateInfo *info,
     const VkAllocationCallbacks *allocator, VkCommandPool *pool) {
    MAY_REFUSE(CreateCommandPool);
    VkCommandPoolCreateInfo real = *info;
    real.queueFamilyIndex = 0;
    return next_CreateCommandPool(device, &real, allocator, pool);
}

HOOK(VkResult, CreateBuffer, VkDevice device, const VkBufferCreateInfo *info,
     const VkAllocationCallbacks *allocator, VkBuffer *buffer) {
    MAY_REFUSE(CreateBuffer);
    VkBufferCreateInfo real = *info;
    real.sharingMode = VK_SHARING_MODE_EXCLUSIVE;
    return next_CreateBuffer(device, &real, allocator, buffer);
}

/* Locked. Counts the submit if it holds work, and returns whether it is to reach the driver. */
static bool admit(uint32_t batch_count) {
    if (hung && batch_count && is_set("FAULT_LOSE_IN", "QueueSubmit")) lost = true;
    submit_count += armed && batch_count;
    if (armed && batch_count && submit_count == number("FAULT_RESTART_AT", 0)) counter.restart_ns = host_ns(CLOCK_MONOTONIC);
    if (submit_count >= number("FAULT_LOSE_AT", 1e18)) hung = true;
    return !hung;
}

#define SUBMIT(Name, buffer_count, buffer) \
    MAY_REFUSE(Name); \
    VkResult result = VK_SUCCESS; \
    LOCKED(if (admit(count)) { \
        REPEAT(i, count) { \
            bool suspended = false; \
            REPEAT(j, batches[i].buffer_count) play(batches[i].buffer, &suspended); \
        } \
        result = next_##Name(real_queue(queue), count, batches, fence); \
    }); \
    return lost ? VK_ERROR_DEVICE_LOST : result

HOOK(VkResult, QueueSubmit, VkQueue queue, uint32_t count, const VkSubmitInfo *batches, VkFence fence) {
    SUBMIT(QueueSubmit, commandBufferCount, pCommandBuffers[j]);
}

HOOK(VkResult, QueueSubmit2, VkQueue queue, uint32_t count, const VkSubmitInfo2 *batches, VkFence fence) {
    SUBMIT(QueueSubmit2, commandBufferInfoCount, pCommandBufferInfos[j].commandBuffer);
}

static VkResult waited(VkResult result) {
    LOCKED(distort_landed());
    return lost ? VK_ERROR_DEVICE_LOST : result;
}

HOOK(VkResult, WaitForFences, VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
     uint64_t timeout_ns) {
    has_waited = true;
    if (armed && getenv("FAULT_LOSE_AFTER_MS"))
        hung = next_WaitForFences(device, count, fences, all, number("FAULT_LOSE_AFTER_MS", 0) * 1e6) == VK_TIMEOUT;
    if (hung) lost = true;
    return waited(lost ? VK_SUCCESS : next_WaitForFences(device, count, fences, all, timeout_ns));
}

HOOK(VkResult, GetFenceStatus, VkDevice device, VkFence fence) { return waited(next_GetFenceStatus(device, fence)); }
HOOK(VkResult, QueueWaitIdle, VkQueue queue) { return waited(next_QueueWaitIdle(real_queue(queue))); }
HOOK(VkResult, DeviceWaitIdle, VkDevice device) { return waited(next_DeviceWaitIdle(device)); }

HOOK(VkResult, WaitSemaphores, VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout_ns) {
    return waited(next_WaitSemaphores(device, info, timeout_ns));
}

HOOK(VkResult, GetSemaphoreCounterValue, VkDevice device, VkSemaphore semaphore, uint64_t *value) {
    return waited(next_GetSemaphoreCounterValue(device, semaphore, value));
}
