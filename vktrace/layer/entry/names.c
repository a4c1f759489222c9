/* The program's names for its objects. The layer below may lack the call. */
#include "device/journal.h"
#include "kernels/kernels.h"
#include "recording/recording.h"
#include "submission/submission.h"

/* Returns the id under which the capture knows the object, or 0. */
static uint32_t name_object(Device *device, VkObjectType type, uint64_t key, const char *name) {
    if (type == VK_OBJECT_TYPE_COMMAND_BUFFER) name_buffer((VkCommandBuffer)(uintptr_t)key, name);
    if (type == VK_OBJECT_TYPE_SEMAPHORE) name_semaphore(device, (VkSemaphore)key, name);
    void *state = handle_find(device, type, key);
    if (!state) return 0;
    switch (type) {
    case VK_OBJECT_TYPE_QUEUE: return queue_id(state);
    case VK_OBJECT_TYPE_SHADER_MODULE: return ((Module *)state)->id;
    case VK_OBJECT_TYPE_PIPELINE:
    case VK_OBJECT_TYPE_SHADER_EXT: kernel_set_label(state, name); return ((Kernel *)state)->id;
    default: return 0;
    }
}

VkResult hook_SetDebugUtilsObjectNameEXT(VkDevice handle,
                                         const VkDebugUtilsObjectNameInfoEXT *info) {
    Device *device = find_device(handle);
    const char *name = info->pObjectName ? info->pObjectName : "";
    uint32_t id = name_object(device, info->objectType, info->objectHandle, name);
    /* An empty name removes the one before. */
    if (id) CAPTURE(STREAM_NAME, NameRecord, .name_text = capture_text(name), .object = id);
    VkObjectType type = info->objectType;
    if (type == VK_OBJECT_TYPE_BUFFER || type == VK_OBJECT_TYPE_IMAGE ||
        type == VK_OBJECT_TYPE_DEVICE_MEMORY)
        JOURNAL_WITH(NAME, name, strlen(name), type, info->objectHandle);
    if (!device->next.SetDebugUtilsObjectNameEXT) return VK_SUCCESS;
    return device->next.SetDebugUtilsObjectNameEXT(handle, info);
}
