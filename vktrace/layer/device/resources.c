/* The program's allocations, buffers and images. */
#include "device/resources.h"

typedef struct {
    uint64_t bytes;
    uint32_t heap;
} Allocation;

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
        count_allocated(device, allocation->heap, allocation->bytes);
        keep_state(device, VK_OBJECT_TYPE_DEVICE_MEMORY, KEY(*memory), allocation, free);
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
    count_allocated(device, allocation->heap, -(int64_t)allocation->bytes);
    free(allocation);
}

VkResult hook_CreateBuffer(VkDevice handle, const VkBufferCreateInfo *info,
                           const VkAllocationCallbacks *allocator, VkBuffer *buffer) {
    Device *device = find_device(handle);
    VkResult result = device->next.CreateBuffer(handle, info, allocator, buffer);
    if (result == VK_SUCCESS)
        keep_state(device, VK_OBJECT_TYPE_BUFFER, KEY(*buffer), (void *)(uintptr_t)info->size,
                   NULL);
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
        keep_state(device, VK_OBJECT_TYPE_IMAGE, KEY(*image), kept, free);
    }
    return result;
}

void hook_DestroyImage(VkDevice handle, VkImage image, const VkAllocationCallbacks *allocator) {
    Device *device = find_device(handle);
    DROP_STATE(device, IMAGE, image);
    device->next.DestroyImage(handle, image, allocator);
}
