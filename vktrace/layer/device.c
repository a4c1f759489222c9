/* The layer's life with a device and its queues. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/resource.h>

#include "layer.h"

void release_state(VkObjectType type, void *state) {
    if (!state) return;
    switch (type) {
    case VK_OBJECT_TYPE_QUEUE:         /* part of the device */
    case VK_OBJECT_TYPE_BUFFER: break; /* a number, not a pointer */
    case VK_OBJECT_TYPE_PIPELINE:
    case VK_OBJECT_TYPE_SHADER_EXT: kernel_free(state); break;
    case VK_OBJECT_TYPE_UNKNOWN: slot_layout_destroy(state); break;
    case VK_OBJECT_TYPE_COMMAND_POOL:
        while (((Pool *)state)->buffers) buffer_free(((Pool *)state)->buffers);
        free_essential(state);
        break;
    case VK_OBJECT_TYPE_FENCE:
    case VK_OBJECT_TYPE_SEMAPHORE:
        free(((Signals *)state)->items);
        free(state);
        break;
    default: free(state);
    }
}

void keep_state(Device *device, VkObjectType type, uint64_t key, void *state) {
    if (state && !handle_add(device, type, key, state)) release_state(type, state);
}

static void device_free(Device *device) {
    free(device->families);
    free(device->queues);
    free(device->idle_fences.items);
    free(device->values.items);
    free(device);
}

static bool add_queues(Device *device, const VkDeviceCreateInfo *info) {
    PFN_vkGetPhysicalDeviceQueueFamilyProperties list_families =
        device->instance->next.GetPhysicalDeviceQueueFamilyProperties;
    list_families(device->physical, &device->family_count, NULL);
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++)
        device->queue_count += info->pQueueCreateInfos[i].queueCount;
    device->families = allocate(device->family_count * sizeof *device->families);
    Queue *queue = device->queues = allocate(device->queue_count * sizeof *queue);
    if (!device->families || !queue) return false;
    list_families(device->physical, &device->family_count, device->families);
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++) {
        const VkDeviceQueueCreateInfo *group = &info->pQueueCreateInfos[i];
        for (uint32_t index = 0; index < group->queueCount; index++)
            *queue++ = (Queue){device, .family = group->queueFamilyIndex, .index = index,
                               .flags = group->flags, .submit_lock = PTHREAD_MUTEX_INITIALIZER};
    }
    return true;
}

/* Lavapipe idles the whole device in vkGetQueryPoolResults, which can deadlock a valid program. */
static bool can_read_on_host(const Device *device, const VkPhysicalDeviceProperties *properties) {
    const char *route = getenv("VKTRACE_READBACK");
    bool wanted = route && *route ? !strcmp(route, "host")
                                  : properties->deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
    return wanted && device->abilities & ABILITY_HOST_RESET;
}

static void describe(Device *device, const VkPhysicalDeviceProperties *properties) {
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &driver};
    if (device->instance->has_properties2 && properties->apiVersion >= VK_API_VERSION_1_2)
        device->instance->next.GetPhysicalDeviceProperties2(device->physical, &all);
    /* Older lavapipes crash when a query begins with graphics state set but no pipeline for it. */
    int mesa_major;
    bool is_mesa = sscanf(driver.driverInfo, "Mesa %d", &mesa_major) == 1;
    device->fragile_queries =
        driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && is_mesa && mesa_major < 24;
    device->fragile_labels = is_mesa && mesa_major < 26;
    device->defers_stamps = driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
    /* Lavapipe keeps all memory in one file, and growing that past the limit raises SIGXFSZ. */
    struct rlimit files;
    bool in_file = driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && is_mesa && mesa_major >= 24;
    device->spare_bytes =
        in_file && !getrlimit(RLIMIT_FSIZE, &files) ? files.rlim_cur / 4 : UINT64_MAX;
    char text[sizeof driver.driverName + sizeof driver.driverInfo + 1];
    snprintf(text, sizeof text, "%s %s", driver.driverName, driver.driverInfo);
    void *validation = dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY | RTLD_NOLOAD);
    if (validation) dlclose(validation);
    device->validated = validation != NULL;
    CAPTURE(STREAM_DEVICE, DeviceRecord, .name_text = capture_text(properties->deviceName),
            .driver_text = capture_text(text), .id = device->id, .api_version = device->api_version,
            .period_ns = properties->limits.timestampPeriod, .wanted = wanted_abilities(),
            .abilities = device->abilities, .validated = device->validated);
}

VkResult hook_CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                           const VkAllocationCallbacks *allocator, VkDevice *handle) {
    VkStructureType loader_type = VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO;
    LoaderInfo *loader = loader_info(info->pNext, loader_type, LAYER_LINK_INFO);
    if (!loader) return VK_ERROR_INITIALIZATION_FAILED;
    DeviceLink *link = loader->device_link;
    Instance *instance = find_instance(physical);
    PFN_vkCreateDevice create =
        (PFN_vkCreateDevice)link->get_instance_proc(instance->handle, "vkCreateDevice");
    capture_open();

    VkPhysicalDeviceProperties properties;
    instance->next.GetPhysicalDeviceProperties(physical, &properties);
    const VkDeviceGroupDeviceCreateInfo *group =
        chain_find(info->pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO);
    Device *device = allocate(sizeof *device);
    if (!device) return VK_ERROR_OUT_OF_HOST_MEMORY;
    *device = (Device){
        .instance = instance,
        .physical = physical,
        .id = new_object_id(),
        .get_proc = link->get_device_proc,
        .api_version = LESSER(instance->api_version, properties.apiVersion),
        .push_bytes = LESSER(properties.limits.maxPushConstantsSize, PUSH_WORDS * sizeof(uint32_t)),
        .grouped = group && group->physicalDeviceCount > 1,
        .wants_shader_timing = wanted_abilities() & ABILITY_SHADER_CLOCK,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .store_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    instance->next.GetPhysicalDeviceMemoryProperties(physical, &device->memory);

    VkResult result = VK_ERROR_OUT_OF_HOST_MEMORY;
    if (add_queues(device, info)) {
        Scratch scratch = {0};
        VkDevice untouched = *handle;
        VkDeviceCreateInfo extended = *info;
        loader->device_link = link->next;
        device->abilities = add_abilities(device, &extended, &scratch);
        result = create(physical, &extended, allocator, handle);
        scratch_free(&scratch);
        if (result != VK_SUCCESS && device->abilities) {
            device->abilities = 0;
            *handle = untouched;
            loader->device_link = link->next;
            result = create(physical, info, allocator, handle);
        }
    }
    if (result == VK_SUCCESS) {
        device->handle = *handle;
        device->reads_on_host = can_read_on_host(device, &properties);
        device->times_shaders = can_time_shaders(device, info);
        fill_table(&device->next, DEVICE_SLOTS, device->api_version, instance, device);
        if (handle_add(NULL, VK_OBJECT_TYPE_DEVICE, DISPATCH_KEY(*handle), device)) {
            describe(device, &properties);
            monitor_start(device);
            return result;
        }
        device->next.DestroyDevice(*handle, allocator);
        result = VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    device_free(device);
    return result;
}

void hook_DestroyDevice(VkDevice handle, const VkAllocationCallbacks *allocator) {
    if (!handle) return;
    Device *device = handle_take(NULL, VK_OBJECT_TYPE_DEVICE, DISPATCH_KEY(handle));
    monitor_stop(device);
    /* A forked child shares the driver's objects with its parent, which still needs them. */
    if (!device->inherited) {
        for (uint32_t i = 0; i < device->queue_count; i++) queue_destroy(&device->queues[i]);
        EACH(fence, device->idle_fences) device->next.DestroyFence(handle, *fence, NULL);
        handle_take_all(device, release_state);
        store_destroy(device);
    }
    device->next.DestroyDevice(handle, allocator);
    if (!device->inherited) device_free(device);
}

static void note_queue(Device *device, uint32_t family, uint32_t index,
                       VkDeviceQueueCreateFlags flags, VkQueue handle) {
    pthread_mutex_lock(&device->lock);
    for (Queue *queue = device->queues; queue < device->queues + device->queue_count; queue++) {
        if (!handle || queue->handle) continue;
        if (queue->family != family || queue->index != index || queue->flags != flags) continue;
        queue->handle = handle;
        queue->id = new_object_id();
        keep_state(device, VK_OBJECT_TYPE_QUEUE, KEY(handle), queue);
        CAPTURE(STREAM_QUEUE, QueueRecord, queue->id, device->id, family, index,
                device->families[family].queueFlags, device->families[family].timestampValidBits);
    }
    pthread_mutex_unlock(&device->lock);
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
