/* FAULT_DISCRETE=1 makes it a discrete GPU, with a second heap and type for buffers in host memory. */

static void add_host_heap(VkPhysicalDeviceMemoryProperties *memory) {
    if (!getenv("FAULT_DISCRETE")) return;
    memory->memoryTypeCount = memory->memoryHeapCount = 2;
    memory->memoryHeaps[1] = (VkMemoryHeap){memory->memoryHeaps[0].size, 0};
    memory->memoryTypes[1] =
        (VkMemoryType){memory->memoryTypes[0].propertyFlags & ~VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 1};
}

HOOK(void, GetPhysicalDeviceMemoryProperties, VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *memory) {
    next_GetPhysicalDeviceMemoryProperties(physical, memory);
    add_host_heap(memory);
}

HOOK(void, GetPhysicalDeviceMemoryProperties2, VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties2 *all) {
    next_GetPhysicalDeviceMemoryProperties2(physical, all);
    add_host_heap(&all->memoryProperties);
}

HOOK(void, GetBufferMemoryRequirements, VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs) {
    next_GetBufferMemoryRequirements(device, buffer, needs);
    if (getenv("FAULT_DISCRETE")) needs->memoryTypeBits = 3;
}

HOOK(VkResult, AllocateMemory, VkDevice device, const VkMemoryAllocateInfo *info,
     const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    MAY_REFUSE(AllocateMemory);
    VkMemoryAllocateInfo real = *info;
    if (getenv("FAULT_DISCRETE")) real.memoryTypeIndex = 0;
    return next_AllocateMemory(device, &real, allocator, memory);
}
