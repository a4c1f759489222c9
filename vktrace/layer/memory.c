/* Memory in each heap, and the facts about resources that size a transfer. */
#include "layer.h"

typedef struct {
    uint64_t bytes;
    uint32_t heap;
} Allocation;

static void write_heap(Device *device, uint32_t index) {
    HeapRecord *heap = &device->heaps[index];
    CAPTURE(STREAM_HEAP, HeapRecord, now_ns(), heap->allocated_bytes, heap->usage_bytes,
            heap->budget_bytes, device->id, index);
}

void sample_heaps(Device *device, bool unchanged_too) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                             .pNext = &budget};
    if (device->abilities & ABILITY_MEMORY_BUDGET)
        device->instance->next.GetPhysicalDeviceMemoryProperties2(device->physical, &all);
    for (uint32_t i = 0; i < device->memory.memoryHeapCount; i++) {
        HeapRecord *heap = &device->heaps[i];
        bool changed =
            heap->usage_bytes != budget.heapUsage[i] || heap->budget_bytes != budget.heapBudget[i];
        heap->usage_bytes = budget.heapUsage[i];
        heap->budget_bytes = budget.heapBudget[i];
        if (changed || unchanged_too) write_heap(device, i);
    }
}

static void count_bytes(Device *device, uint32_t heap, int64_t change_bytes) {
    bool tracing = tracing_at(now_ns());
    pthread_mutex_lock(&device->lock);
    if (tracing) note_window(device);
    device->heaps[heap].allocated_bytes += change_bytes;
    if (tracing) {
        write_heap(device, heap);
        sample_heaps(device, false);
    }
    pthread_mutex_unlock(&device->lock);
}

VkResult hook_AllocateMemory(VkDevice handle, const VkMemoryAllocateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    Device *device = find_device(handle);
    int64_t start_ns = now_ns();
    VkResult result = device->next.AllocateMemory(handle, info, allocator, memory);
    record_call(OPERATION_AllocateMemory, start_ns, result, info->allocationSize, 0);
    Allocation *allocation = result == VK_SUCCESS ? allocate(sizeof *allocation) : NULL;
    if (allocation) {
        *allocation = (Allocation){info->allocationSize,
                                   device->memory.memoryTypes[info->memoryTypeIndex].heapIndex};
        count_bytes(device, allocation->heap, allocation->bytes);
        keep_state(device, VK_OBJECT_TYPE_DEVICE_MEMORY, KEY(*memory), allocation);
    }
    return result;
}

void hook_FreeMemory(VkDevice handle, VkDeviceMemory memory,
                     const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    Allocation *allocation = TAKE_STATE(device, DEVICE_MEMORY, memory);
    int64_t start_ns = now_ns();
    device->next.FreeMemory(handle, memory, allocator);
    if (!allocation) return;
    record_call(OPERATION_FreeMemory, start_ns, VK_SUCCESS, 0, 0);
    count_bytes(device, allocation->heap, -(int64_t)allocation->bytes);
    free(allocation);
}

VkResult hook_CreateBuffer(VkDevice handle, const VkBufferCreateInfo *info,
                           const VkAllocationCallbacks *allocator, VkBuffer *buffer) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateBuffer(handle, info, allocator, buffer);
    if (result == VK_SUCCESS)
        keep_state(device, VK_OBJECT_TYPE_BUFFER, KEY(*buffer), (void *)(uintptr_t)info->size);
    return result;
}

void hook_DestroyBuffer(VkDevice handle, VkBuffer buffer, const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    TAKE_STATE(device, BUFFER, buffer);
    device->next.DestroyBuffer(handle, buffer, allocator);
}

VkResult hook_CreateImage(VkDevice handle, const VkImageCreateInfo *info,
                          const VkAllocationCallbacks *allocator, VkImage *image) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateImage(handle, info, allocator, image);
    Image *kept = result == VK_SUCCESS ? allocate(sizeof *kept) : NULL;
    if (kept) {
        *kept =
            (Image){info->format, info->extent, info->mipLevels, info->arrayLayers, info->samples};
        keep_state(device, VK_OBJECT_TYPE_IMAGE, KEY(*image), kept);
    }
    return result;
}

void hook_DestroyImage(VkDevice handle, VkImage image, const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    free(TAKE_STATE(device, IMAGE, image));
    device->next.DestroyImage(handle, image, allocator);
}
