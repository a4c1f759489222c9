/* The layer's entry points, and its life with an instance. */
#include "entry/entry.h"

/* Takes for each entry the first spelling that the version allows and the layer below offers. */
void fill_table(void *table, const TableEntry *entries, uint32_t api_version,
                const Instance *instance, const Device *device) {
    for (int version_matters = 1; version_matters >= 0; version_matters--) {
        for (const TableEntry *entry = entries; entry->name; entry++) {
            PFN_vkVoidFunction *function = (void *)((char *)table + entry->offset);
            if (*function || (version_matters && entry->core_version > api_version)) continue;
            if (device) *function = device->get_proc(device->handle, entry->name);
            /* Some loaders offer an instance extension's device functions only this way. */
            if (!*function && (!device || strstr(entry->name, "DebugUtils")))
                *function = instance->get_proc(instance->handle, entry->name);
        }
    }
}

VkResult hook_CreateInstance(const VkInstanceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkInstance *handle) {
    LoaderInfo *loader =
        loader_info(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO, LAYER_LINK_INFO);
    if (!loader) return VK_ERROR_INITIALIZATION_FAILED;
    InstanceLink *link = loader->instance_link;
    PFN_vkCreateInstance create =
        (PFN_vkCreateInstance)link->get_instance_proc(NULL, "vkCreateInstance");
    capture_open();
    Instance *instance = allocate(sizeof *instance);
    if (!instance) return VK_ERROR_OUT_OF_HOST_MEMORY;
    const VkApplicationInfo *application = info->pApplicationInfo;
    instance->api_version = GREATER(application ? application->apiVersion : 0, VK_API_VERSION_1_0);
    instance->get_proc = link->get_instance_proc;

    /* With debug utils on, some libraries name their objects. */
    const char *labels = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    const char *properties2 = VK_KHR_GET_PHYSICAL_DEVICE_PROPERTIES_2_EXTENSION_NAME;
    bool old = instance->api_version < VK_API_VERSION_1_1;
    uint32_t count = info->enabledExtensionCount;
    const char *names[count + 2];
    for (uint32_t i = 0; i < count; i++) names[i] = info->ppEnabledExtensionNames[i];
    if (!has_name(names, count, labels)) names[count++] = labels;
    if (old && !has_name(names, count, properties2)) names[count++] = properties2;
    VkInstanceCreateInfo extended = *info;
    extended.enabledExtensionCount = count;
    extended.ppEnabledExtensionNames = names;
    /* The probes use subgroups, which came with Vulkan 1.1. That took nothing away. */
    VkApplicationInfo raised = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO};
    if (application) raised = *application;
    raised.apiVersion = VK_API_VERSION_1_1;
    bool probes = wanted_abilities() & (ABILITY_SHADER_CLOCK | ABILITY_COUNTING);
    if (old && probes) extended.pApplicationInfo = &raised;

    VkInstance untouched = *handle;
    loader->instance_link = link->next;
    VkResult result = create(&extended, allocator, handle);
    if (result == VK_ERROR_EXTENSION_NOT_PRESENT || result == VK_ERROR_INCOMPATIBLE_DRIVER) {
        extended.pApplicationInfo = application;
        count = info->enabledExtensionCount;
        *handle = untouched;
        loader->instance_link = link->next;
        result = create(info, allocator, handle);
    }
    if (result == VK_SUCCESS) {
        instance->handle = *handle;
        instance->has_vulkan_1_1 = !old || extended.pApplicationInfo == &raised;
        instance->has_labels = has_name(names, count, labels);
        instance->has_properties2 = !old || has_name(names, count, properties2);
        fill_table(&instance->next, INSTANCE_ENTRIES, instance->api_version, instance, NULL);
        if (handle_add(NULL, VK_OBJECT_TYPE_INSTANCE, DISPATCH_KEY(*handle), instance, NULL))
            return result;
        instance->next.DestroyInstance(*handle, allocator);
        result = VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    free(instance);
    return result;
}

void hook_DestroyInstance(VkInstance handle, const VkAllocationCallbacks *allocator) {
    if (!handle) return;
    Instance *instance = handle_take(NULL, VK_OBJECT_TYPE_INSTANCE, DISPATCH_KEY(handle));
    /* Drivers put up with a leaked device, but the loader is about to unload its driver. */
    for (Device *leaked; (leaked = monitored_device(instance));) {
        handle_take(NULL, VK_OBJECT_TYPE_DEVICE, DISPATCH_KEY(leaked->handle));
        monitor_stop(leaked);
    }
    instance->next.DestroyInstance(handle, allocator);
    free(instance);
}

static PFN_vkVoidFunction hook_or(const Hook *hooks, const char *name, PFN_vkVoidFunction below) {
    for (const Hook *hook = hooks; hook->name; hook++)
        if (!strcmp(hook->name, name)) return hook->function;
    return below;
}

/* Names and labels are wanted even where nothing below takes them. */
static PFN_vkVoidFunction offer(const Instance *instance, const char *name,
                                PFN_vkVoidFunction below) {
    bool offered = below || (instance->has_labels && strstr(name, "DebugUtils"));
    return offered ? hook_or(HOOKS, name, below) : NULL;
}

PFN_vkVoidFunction hook_GetInstanceProcAddr(VkInstance handle, const char *name) {
    if (!strcmp(name, "vkCreateInstance") || !strcmp(name, "vkCreateDevice") ||
        !strcmp(name, "vkGetInstanceProcAddr"))
        return hook_or(HOOKS, name, NULL);
    Instance *instance = handle ? find_instance(handle) : NULL;
    return instance ? offer(instance, name, instance->get_proc(handle, name)) : NULL;
}

PFN_vkVoidFunction hook_GetDeviceProcAddr(VkDevice handle, const char *name) {
    Device *device = find_device(handle);
    PFN_vkVoidFunction function = offer(device->instance, name, device->get_proc(handle, name));
    return function && device->inspected ? hook_or(WATCHES, name, function) : function;
}

EXPORT VkResult vkNegotiateLoaderLayerInterfaceVersion(LayerInterface *interface) {
    if (interface->version < LAYER_INTERFACE_VERSION) return VK_ERROR_INITIALIZATION_FAILED;
    interface->version = LAYER_INTERFACE_VERSION;
    interface->get_instance_proc = hook_GetInstanceProcAddr;
    interface->get_device_proc = hook_GetDeviceProcAddr;
    interface->get_physical_device_proc = NULL;
    return VK_SUCCESS;
}
