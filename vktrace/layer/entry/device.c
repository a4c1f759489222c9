/* The layer's life with a device. */
#include <stdio.h>

#include "device/slots.h"
#include "entry/entry.h"
#include "submission/submission.h"

static void device_free(Device *device) {
    free(device->families);
    free(device->queues_in_family);
    free(device->queues);
    free(device->store);
    free(device->monitor);
    free(device);
}

/* Lavapipe idles the whole device in vkGetQueryPoolResults, which can deadlock a valid program. */
static bool can_read_on_host(const Device *device) {
    const char *route = process_variable("VKTRACE_READBACK");
    bool wanted = route && *route ? !strcmp(route, "host") : !device->on_cpu;
    return wanted && device->abilities & ABILITY_HOST_RESET;
}

/* 0 where the driver does not say. A vendor's own structure is asked only of that vendor. */
static uint32_t count_compute_units(const Device *device,
                                    const VkPhysicalDeviceProperties *properties) {
    enum { NVIDIA = 0x10DE, AMD = 0x1002 };
    if (properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) return process_cores();
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCorePropertiesAMD amd = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    if (properties->vendorID == NVIDIA) all.pNext = &nvidia;
    if (properties->vendorID == AMD) all.pNext = &amd;
    if (all.pNext && device->instance->has_properties2)
        device->instance->next.GetPhysicalDeviceProperties2(device->physical, &all);
    uint32_t amd_arrays = amd.shaderEngineCount * amd.shaderArraysPerEngineCount;
    return nvidia.shaderSMCount + amd_arrays * amd.computeUnitsPerShaderArray;
}

/* Tests of a driver that executes nothing have its clock trusted. */
static Rewrite choose_rewriting(Device *device, const VkDeviceCreateInfo *info) {
    if (device->abilities & ABILITY_COUNTING) return REWRITE_DONE;
    if (wanted_abilities() & ABILITY_COUNTING) return REWRITE_DEVICE_CANNOT_COUNT;
    if (!(wanted_abilities() & ABILITY_SHADER_CLOCK)) return REWRITE_NOT_ASKED;
    if (!can_time_shaders(device, info)) return REWRITE_DEVICE_UNFIT;
    const char *clock = process_variable("VKTRACE_SHADER_CLOCK");
    return clock && !strcmp(clock, "trusted") ? REWRITE_DONE : prove_shader_clock(device, info);
}

static void describe(Device *device, const VkDeviceCreateInfo *info,
                     const VkPhysicalDeviceProperties *properties) {
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &driver};
    if (device->instance->has_properties2 && properties->apiVersion >= VK_API_VERSION_1_2)
        device->instance->next.GetPhysicalDeviceProperties2(device->physical, &all);
    device->quirks = find_quirks(&driver);
    if (device->quirks & QUIRK_NARROW_CLOCK) device->abilities |= ABILITY_NARROW_CLOCK;
    device->rewrite = choose_rewriting(device, info);
    device->times_shaders = device->rewrite == REWRITE_DONE;
    char text[sizeof driver.driverName + sizeof driver.driverInfo + 1];
    snprintf(text, sizeof text, "%s %s", driver.driverName, driver.driverInfo);
    device->validated = process_has_library("libVkLayer_khronos_validation.so");
    CAPTURE(STREAM_DEVICE, DeviceRecord, .name_text = capture_text(properties->deviceName),
            .driver_text = capture_text(text), .id = device->id, .api_version = device->api_version,
            .period_ns = properties->limits.timestampPeriod, .wanted = wanted_abilities(),
            .abilities = device->abilities, .quirks = device->quirks, .rewrite = device->rewrite,
            .validated = device->validated, .software = device->on_cpu,
            .discrete = properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
            .compute_units = count_compute_units(device, properties));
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
        .push_bytes = LESSER(properties.limits.maxPushConstantsSize, PUSH_WORDS * PUSH_WORD_BYTES),
        .has_vulkan_1_1 = instance->has_vulkan_1_1 && properties.apiVersion >= VK_API_VERSION_1_1,
        .on_cpu = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .inspected = LOAD(control->inspect),
        .grouped = group && group->physicalDeviceCount > 1,
        .store = allocate(sizeof(Store)),
        .monitor = allocate(sizeof(Monitor)),
    };
    instance->next.GetPhysicalDeviceMemoryProperties(physical, &device->memory);

    VkResult result = VK_ERROR_OUT_OF_HOST_MEMORY;
    if (device->store && device->monitor && queues_create(device, info)) {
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
        device->reads_on_host = can_read_on_host(device);
        fill_table(&device->next, DEVICE_ENTRIES, device->api_version, instance, device);
        if (handle_add(NULL, VK_OBJECT_TYPE_DEVICE, DISPATCH_KEY(*handle), device, NULL)) {
            describe(device, info, &properties);
            device->keeps_ranges = device->quirks & QUIRK_SIZED_BINARIES &&
                                   has_name(info->ppEnabledExtensionNames,
                                            info->enabledExtensionCount, "VK_EXT_shader_object");
            prepare_slots(device);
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
        queues_destroy(device);
        handle_drop_all(device);
        store_destroy(device);
        capture_destruction(device->id);
    }
    device->next.DestroyDevice(handle, allocator);
    if (!device->inherited) device_free(device);
}
